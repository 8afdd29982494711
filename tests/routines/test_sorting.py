import numpy as np
import pytest

from tests.compare import cases, compare, noise, sample

pytestmark = pytest.mark.usefixtures("device")

EVERYTHING = {"return_index": True, "return_inverse": True, "return_counts": True}


@pytest.mark.parametrize("axis", [0, 1, -1, None])
def test_sorts_along_each_axis(axis):
    def sorts(xp, a):
        return [(xp.sort(b, axis), xp.argsort(b, axis, kind="stable")) for b in (a, a.T, a[:, ::-1], a[:0])]

    compare(sorts, sample((3, 4, 5), np.int32))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32, np.complex64])
def test_unique_of_each_kind(dtype):
    compare(lambda xp, a: (xp.unique(a, return_counts=True), xp.unique(a, **EVERYTHING)), sample((6, 7), dtype))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_unique_slices(axis):
    compare(lambda xp, a: xp.unique(a, axis=axis, **EVERYTHING), sample((9, 2, 2), bool).astype(int), layout=False)


@pytest.mark.parametrize("equal_nan", [True, False])
def test_unique_nans(equal_nan):
    host = np.array([np.nan, 2, np.inf, np.nan, 2, -1, np.nan])
    compare(lambda xp, a: xp.unique(a, equal_nan=equal_nan, **EVERYTHING), host)
    compare(lambda xp, a: xp.unique(a[:1], equal_nan=equal_nan), host)


@pytest.mark.parametrize(("dtype", "scale"), [(np.int8, 31), (np.uint64, 9), (np.uint64, 2**61), (np.int32, 10**6)])
def test_unique_of_many_integers(dtype, scale):
    host = sample(70_000, dtype) * dtype(scale)
    compare(lambda xp, a: (xp.unique(a), xp.unique(a, return_counts=True)), host)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (a.sort(), a.copy(), a.T[::-1].sort(), a.sort(0, kind="stable")),
        lambda xp, a: (xp.sort([3, 1, 2]), xp.argsort(5), a.argsort(stable=True), xp.sort(a[0, 0], None)),
        lambda xp, a: (xp.unique(a[:0], **EVERYTHING), xp.unique(3, **EVERYTHING), xp.unique(a[0], axis=0)),
        lambda xp, a: (xp.unique(a[:0], axis=0), xp.unique(a[:, :0], axis=0, return_counts=True)),
        lambda xp, a: (xp.nonzero(a), a.T.nonzero(), xp.where(a > 1), xp.nonzero(a[0]), xp.nonzero(a[:, :0])),
        lambda xp, a: (xp.nonzero(a.reshape(2, 2, 5)), xp.nonzero(a > 9), xp.flatnonzero(a.T), xp.flatnonzero(2)),
        lambda xp, a: (xp.argwhere(a), xp.argwhere(a[0] > 9), xp.argwhere(1), xp.argwhere(0)),
        lambda xp, a: (xp.bincount(abs(a[0])), xp.bincount(abs(a).ravel(), minlength=9), xp.bincount(a[0] > 0)),
        lambda xp, a: (xp.bincount(abs(a[0]), a[1]), xp.bincount([2, 2], [0.5, 1]), xp.bincount(a[0, :0], None, 2)),
    ),
)
def test_functions(function):
    # NumPy's indices are strided views of one matrix, which is not worth copying.
    compare(function, sample((4, 5), np.int32), layout=False)


def test_weighted_counts_accumulate_in_double_precision():
    compare(lambda xp, x, w: xp.bincount(x, w), sample(500, np.uint8), noise(500, np.float32))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.sort(a, 2),
        lambda xp, a: xp.sort(a[0, 0]),
        lambda xp, a: xp.sort(a, kind="bubble"),
        lambda xp, a: xp.sort(a, kind="stable", stable=True),
        lambda xp, a: xp.argsort(a, order="x"),
        lambda xp, a: a.sort(None),
        lambda xp, a: xp.broadcast_to(a, (4, 5)).sort(),
        lambda xp, a: xp.unique(a, axis=2),
        lambda xp, a: xp.nonzero(a[0, 0]),
        lambda xp, a: xp.bincount(a),
        lambda xp, a: xp.bincount(a.ravel()),
        lambda xp, a: xp.bincount(a[0] * 0.5),
        lambda xp, a: xp.bincount([1], minlength=-1),
        lambda xp, a: xp.bincount([1], [1, 2]),
        lambda xp, a: xp.bincount([1], [1j]),
        lambda xp, a: xp.bincount([1 << 56]),
    ),
)
def test_errors(function):
    compare(function, sample((4, 5), np.int32), raises=True)
