"""Short rows that pass through shared memory."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._backends.cuda import short_rows
from tests.compare import DTYPES, sample
from tests.schedules.support import check, check_tiers, signed_noise

on_gpu = pytest.param("cuda", marks=pytest.mark.gpu)
on_cuda_kernels = pytest.mark.parametrize("compiled_device", ["emulated", on_gpu], indirect=True)
only_on_gpu = pytest.mark.parametrize("compiled_device", [on_gpu], indirect=True)

ROWS = short_rows._MIN_WORK + 77


def _centre_in_place(xp, a):
    a -= a.max(axis=1, keepdims=True)
    return ()


def _centre_into_a_part(xp, a):
    """The rows before and after, and for the second store the last column, must be left alone."""
    whole, part = xp.ones_like(a), xp.ones_like(a)
    if xp is bc:
        bc.synchronize()
    whole[1:-1] = a[2:] - a[2:].max(axis=1, keepdims=True)
    part[1:-1, :-1] = a[2:, 1:] - a[2:, 1:].max(axis=1, keepdims=True)
    return whole, part


CASES = {
    "centred": lambda xp, a: a - a.max(axis=1, keepdims=True),
    "backwards": lambda xp, a: a[:0:-1, 1:] - a[:0:-1].max(axis=1, keepdims=True),
    "slabs": lambda xp, a: a[1:].reshape(-1, 4, a.shape[1]).max(axis=1),
    "into_a_part": _centre_into_a_part,
    "in_place": _centre_in_place,
    "neighbours": lambda xp, a: (a[1:] * a[:-1]).argmax(axis=1),
    "stepped": lambda xp, a: a[:, ::-2].max(axis=1),
    "with_vectors": lambda xp, a: (a * a[5]).max(axis=1) + a[:, 0],
}


@on_cuda_kernels
def test_cases(compiled_device):
    few = compiled_device == "emulated"
    for case in ["backwards", "slabs", "into_a_part"] if few else CASES:
        for length, dtype in [(5, np.int16)] + [(31, np.int32), (16, np.int64)] * (not few):
            check(compiled_device, CASES[case], sample((ROWS, length), dtype))
    check(compiled_device, CASES["centred"], sample((ROWS, 8), np.int64))  # with gaps
    for length, dtype in [(33, np.int32)] + [(37, np.int8), (35, np.int64), (65, np.int16)] * (not few):
        check(compiled_device, CASES["backwards" if length != 33 else "centred"], sample((ROWS, length), dtype))
    assert "fetch_span" in str(bc.explain(bc.asarray(sample((ROWS, 5), np.int16)).max(axis=1)))


@only_on_gpu
def test_types(compiled_device):
    for dtype in DTYPES:
        check(compiled_device, lambda xp, a: a[1:].argmax(axis=1), sample((ROWS, 13), dtype))


@only_on_gpu
def test_tiers_give_the_same_bits(compiled_device):
    for length in (3, 10, 32, 33):
        check_tiers(compiled_device, lambda xp, a: a / (a * a).sum(axis=1, keepdims=True), signed_noise((ROWS, length)))
