"""Variances that read their input once."""

import math
import warnings

import numpy as np
import pytest

import baracuda as bc
from tests.compare import assert_same
from tests.schedules.support import check_tiers, run, signed_noise

on_gpu = pytest.param("cuda", marks=pytest.mark.gpu)
on_cuda_kernels = pytest.mark.parametrize("compiled_device", ["emulated", on_gpu], indirect=True)
only_on_gpu = pytest.mark.parametrize("compiled_device", [on_gpu], indirect=True)

LENGTH = 40003


def _variance(xp, a):
    return a.var(axis=0)


def _exact(column):
    wide = column.astype(np.longdouble) - column[0]
    return float(np.square(wide - wide.mean()).mean())


def _hard_columns(dtype, length):
    noise, limits = signed_noise(length, np.float64), np.finfo(dtype)
    steps, positions = np.round(noise), np.arange(length)
    columns = {
        "noise": noise,
        "a large mean": noise + 0.01 / limits.eps,
        "a spread of a few last bits": 1 + steps * limits.eps,
        "an outlier first": np.where(positions == 0, 1e7, noise),
        "an outlier last": np.where(positions == length - 1, 1e7, noise),
        "a trend": positions + 1e6,
        "a jump": np.where(positions < length // 3, 1e6, 1e6 + 1),
        "tiny": noise * math.sqrt(limits.tiny) * 1e4,
    }
    return {name: column.astype(dtype) for name, column in columns.items()}


def _assert_accurate(device, dtype, length):
    for name, column in _hard_columns(dtype, length).items():
        got = run(device, _variance, column)[0]
        assert got.dtype == dtype
        assert abs(got / _exact(column) - 1) <= 4 * np.finfo(dtype).eps, name


@on_cuda_kernels
def test_accuracy_does_not_depend_on_the_mean(compiled_device):
    _assert_accurate(compiled_device, np.float32, LENGTH)


@only_on_gpu
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_accuracy_of_many_blocks(compiled_device, dtype):
    _assert_accurate(compiled_device, dtype, 3_000_001)
    for width in (3, 5, 8):
        columns = list(_hard_columns(dtype, LENGTH).values())[:width]
        got = run(compiled_device, _variance, np.stack(columns, axis=1))[0]
        assert (abs(got / [_exact(each) for each in columns] - 1) <= 4 * np.finfo(dtype).eps).all()


def _special_columns(dtype, length):
    large = np.finfo(dtype).max
    for value in (np.nan, np.inf, -np.inf, large, 4 * math.sqrt(large)):
        for place in (0, 1, length // 2, length - 1):
            column = np.ones(length, dtype)
            column[place] = value
            yield column
    for value in (0, -0.0, 0.25, large / 2, np.inf):
        yield np.full(length, value, dtype)
    yield np.pad(np.array([large, -large], dtype), (0, length - 2))  # only their difference overflows


def _assert_special(device, dtype):
    for column in _special_columns(dtype, LENGTH):
        with warnings.catch_warnings(action="ignore"):
            assert_same(run(device, _variance, column)[0], np.asarray(column.var()))


@on_cuda_kernels
def test_special_values(compiled_device):
    _assert_special(compiled_device, np.float32)
    assert run(compiled_device, _variance, np.full(LENGTH, 0.1, np.float32))[0] == 0


@only_on_gpu
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_special_values_of_other_types(compiled_device, dtype):
    _assert_special(compiled_device, dtype)


@only_on_gpu
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "complex64"])
def test_types(compiled_device, dtype):
    values = np.random.default_rng(0).integers(0, 2, (LENGTH, 3)).astype(dtype)
    values = values * (1 + 2j) if dtype == "complex64" else values
    got = run(compiled_device, lambda xp, a: a.var(axis=0, ddof=1), values)[0]
    assert got.dtype == values[:2].var().dtype
    np.testing.assert_allclose(got, values.T.astype(complex, "C").var(axis=1, ddof=1), rtol=4 * np.finfo(got.dtype).eps)


@on_cuda_kernels
def test_tiers_give_the_same_bits(compiled_device):
    shapes = [(LENGTH,)] + [(70001, 2), (9001, 33), (5000, 64)] * (compiled_device != "emulated")
    for shape in shapes:
        check_tiers(compiled_device, _variance, signed_noise(shape), tiers=["generic"])


@pytest.mark.parametrize("compiled_device", ["planned", on_gpu], indirect=True)
def test_mean_and_deviation_share_one_pass(compiled_device):
    host = signed_noise((LENGTH, 4))
    x = bc.asarray(host)
    with bc.profile() as profile:
        scores = ((x - x.mean(axis=0)) / x.std(axis=0)).get()
    assert profile.launches == 2
    wide = host.astype(float)
    np.testing.assert_allclose(scores, (wide - wide.mean(axis=0)) / wide.std(axis=0), atol=1e-5)
