"""``repr``, ``str`` and ``format`` are NumPy's, to the character."""

import math

import ml_dtypes
import numpy as np
import pytest

import baracuda as bc

DTYPES = [bool, np.int8, np.int64, np.uint64, np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.complex64]


def sample(shape, dtype=np.float32):
    return (np.random.default_rng(0).random(shape) * 100 + np.zeros(shape)).astype(dtype)


def assert_prints_alike(array, host):
    assert repr(array) == repr(host)
    assert str(array) == str(host)
    assert f"{array}" == f"{host}"


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(device, dtype):
    for host in sample((2, 3), dtype), sample(2000, dtype):
        assert_prints_alike(bc.asarray(host), host)
    array = bc.asarray(host)
    assert_prints_alike(array[1], host[1])
    assert_prints_alike(array[1, ...], host[1, ...])


@pytest.mark.parametrize("shape", [(0,), (2, 0), (1000,), (1001,), (40, 50), (6, 7, 30), (2, 1, 600), (4,) * 5])
def test_every_shape(device, shape):
    host = sample(shape)
    array = bc.asarray(host)
    assert_prints_alike(array, host)
    assert_prints_alike(array.T[::-1], host.T[::-1])


@pytest.mark.parametrize(
    "options",
    [
        {"precision": 2, "suppress": True},
        {"threshold": 5, "edgeitems": 1},
        {"threshold": 5, "edgeitems": 0},
        {"threshold": 5, "edgeitems": 5},
        {"threshold": math.inf},
        {"threshold": 5, "linewidth": 30, "sign": "+"},
        {"threshold": 5, "formatter": {"float": "<{:.1f}>".format}},
        {"threshold": 5, "legacy": "1.25"},
        {"threshold": 5, "legacy": "1.13"},
        {"threshold": 5, "override_repr": lambda array: str(array.tolist())},
    ],
)
def test_print_options(device, options):
    host = sample((9, 12))
    host[0, :3] = np.nan, -np.inf, -0.0
    host[4, 6] = 1e30
    with np.printoptions(**options):
        assert_prints_alike(bc.asarray(host), host)


def test_a_summary_downloads_only_what_it_shows(device):
    host = np.broadcast_to(sample(50), (10**6, 10**5, 50))
    array = bc.broadcast_to(bc.asarray(sample(50)), host.shape)
    with bc.profile() as profile:
        assert repr(array) == repr(host)
    assert (profile.transfers, profile.transferred_bytes) == (1, 6**3 * 4)


@pytest.mark.parametrize(
    ("dtype", "spec"), [(np.float32, "8.3f"), (np.int64, "#x"), (np.complex64, ".1e"), (bool, "d")]
)
def test_formats_of_one_number(device, dtype, spec):
    host = sample(2, dtype)
    array = bc.asarray(host)
    assert format(array[0], spec) == format(host[0], spec)
    assert format(array[0, ...], spec) == format(host[0, ...], spec)


def test_formats_that_do_not_apply(device):
    array = bc.ones(2)
    with pytest.raises(TypeError, match="0-dimensional"):
        format(array, ".2f")
    with pytest.raises(ValueError, match="format code"):
        format(array[0], "d")
