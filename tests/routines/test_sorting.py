import numpy as np
import pytest

import baracuda as bc
from baracuda.dtypes import BFLOAT16, FLOAT16
from tests.compare import FLOAT8_DTYPES, NUMPY_DTYPES, assert_same, cases, compare, noise, sample
from tests.conftest import open_device

pytestmark = pytest.mark.usefixtures("device")

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("axis", [0, 1, -1, None])
def test_sorts_along_each_axis(axis):
    def sorts(xp, a):
        return [(xp.sort(b, axis), xp.argsort(b, axis, kind="stable")) for b in (a, a.T, a[:, ::-1], a[:0])]

    compare(sorts, sample((3, 4, 5), np.int32))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (a.sort(), a.copy(), a.T[::-1].sort(), a.sort(0, kind="stable")),
        lambda xp, a: (xp.sort([3, 1, 2]), xp.argsort(5), a.argsort(stable=True), xp.sort(a[0, 0], None)),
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
        lambda xp, a: xp.sort_complex(3),
        lambda xp, a: xp.partition(a, 5),
        lambda xp, a: xp.argpartition(a, [0, -6]),
        lambda xp, a: xp.partition(a, 1.0),
        lambda xp, a: xp.partition(a, []),
        lambda xp, a: xp.partition(a, [[1]]),
        lambda xp, a: xp.partition(a, 1, 2),
        lambda xp, a: xp.partition(a, 1, kind="quick"),
        lambda xp, a: xp.partition(a, 1, order="x"),
        lambda xp, a: xp.partition(3, 0),
        lambda xp, a: xp.lexsort(()),
        lambda xp, a: xp.lexsort(3),
        lambda xp, a: xp.lexsort(a[:0]),
        lambda xp, a: xp.lexsort(a[0, 0, ...]),
        lambda xp, a: xp.lexsort((a[0], a[:, 0])),
        lambda xp, a: xp.lexsort(a, 1),
        lambda xp, a: xp.lexsort(a, None),
        lambda xp, a: xp.searchsorted(a, 1),
        lambda xp, a: xp.searchsorted(3, 1),
        lambda xp, a: xp.searchsorted(a[0], 1, "middle"),
        lambda xp, a: xp.searchsorted(a[0], 1, None),
        lambda xp, a: xp.searchsorted(a[0], 1, sorter=[0]),
        lambda xp, a: xp.searchsorted(a[0], 1, sorter=[5] * 5),
        lambda xp, a: xp.searchsorted(a[0], 1, sorter=a[0] * 0 - 1),
        lambda xp, a: xp.searchsorted(a[0], 1, sorter=a[0] * 0.0),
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


def test_descending_sorts_are_stable_and_keep_nans_last():
    a = bc.asarray([1, NAN, -0.0, INF, 0.0, 1, -NAN, -INF])
    assert bc.argsort(a, descending=True).tolist() == [3, 0, 5, 2, 4, 7, 1, 6]
    assert_same(bc.sort(a[:4], descending=True).get(), np.array([INF, 1, -0.0, NAN]))
    extremes = bc.asarray([0, -128, 127, -128], np.int8)
    assert bc.argsort(extremes, descending=True, stable=True).tolist() == [2, 0, 1, 3]
    with pytest.raises(bc.errors.ArgumentError, match="descending"):
        bc.sort(a, kind="stable", descending=True)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, np.complex64])
def test_descending_along_an_axis(dtype):
    host = sample((6, 5), dtype)
    assert_same(bc.sort(host, 0, descending=True).get(), np.sort(host, 0)[::-1])
    assert_same(bc.argsort(host, 0, descending=True).get(), 5 - np.argsort(host[::-1], 0, "stable")[::-1])


@pytest.mark.parametrize("dtype", [bool, np.int16, np.uint32, np.float32, np.complex64])
def test_sort_complex(dtype):
    compare(lambda xp, a: (xp.sort_complex(a), xp.sort_complex(a.T)), sample((3, 6), dtype))


@pytest.mark.parametrize("kth", [0, -1, [7, 2, 2], np.arange(-20, 20), np.uint8(3)], ids=range(5))
@pytest.mark.parametrize(("shape", "axis"), [((40, 3), 0), ((3, 40), -1), ((5, 8), None), ((2, 9000), 1)])
def test_partitions(shape, axis, kth):
    host = sample(shape, np.float32) + np.float32(0.5)
    host.flat[::11] = NAN
    along = 0 if axis is None else axis
    source = host.ravel() if axis is None else host
    indices = bc.argpartition(host, kth, axis).get()
    assert_same(np.sort(indices, along), np.argsort(np.zeros_like(source), along, "stable"))
    for result in bc.partition(host, kth, axis).get(), np.take_along_axis(source, indices, along):
        ordered, rows = (np.moveaxis(each, along, -1) for each in (np.sort(source, along), result))
        for rank in np.ravel(kth).tolist():
            assert_same(rows[..., rank], ordered[..., rank])
            assert_same(np.sort(rows[..., :rank]), ordered[..., :rank])


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (xp.partition(a.T, range(5), 0), xp.partition(a, xp.arange(5)), xp.partition(3, 0, None)),
        lambda xp, a: (xp.partition(a[:0], 9), xp.argpartition(a[:, :0], 9), xp.argpartition(3, 0)),
        lambda xp, a: (xp.lexsort(a), xp.lexsort(a.T), xp.lexsort((a, a[::-1] * 0.5), 0), xp.lexsort([a > 0])),
        lambda xp, a: (xp.lexsort(a[:, :0]), xp.lexsort(a[0]), xp.lexsort(([2, 1, 1, 0, 1], a[0] > 0))),
        lambda xp, a: (xp.searchsorted(xp.sort(a[0]), a.T), xp.searchsorted([-1, 0, 0, 2], a, "right")),
        lambda xp, a: (xp.searchsorted(a[0, :0], a), xp.searchsorted(a[0, :0], 1), xp.searchsorted([1], a[:0])),
        lambda xp, a: (xp.searchsorted(a[0], 0.5, sorter=xp.argsort(a[0])), xp.searchsorted([3, 1], a, sorter=[1, 0])),
        lambda xp, a: (xp.searchsorted(np.float32([0.1]), 0.1, "right"), xp.searchsorted(np.uint8([1]), [300, -1])),
    ),
)
def test_ordering_functions(function):
    compare(function, sample((4, 5), np.int32))


@pytest.mark.parametrize("keys", [17, 40])
def test_many_keys_are_merged_in_pairs(keys):
    host = np.where(noise((keys, 2, 30)) < 1.05, NAN, 1.0)
    compare(lambda xp, a: (xp.lexsort(a), xp.lexsort(a, 0)), host, layout=False)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_puts_nans_last(side):
    reals = np.array([-INF, -1, -0.0, 0.0, 1, INF, NAN, -NAN])
    pairs = np.stack(np.meshgrid(reals, reals), -1).view(complex).ravel()
    for values in reals, reals.astype(np.float16), pairs:
        compare(lambda xp, a, v: xp.searchsorted(a, v, side), np.sort(values), values[::-1])


def test_searchsorted_in_every_dtype():
    for dtype, other in zip(NUMPY_DTYPES, NUMPY_DTYPES[::-1], strict=True):
        compare(lambda xp, a, v: xp.searchsorted(a, v), np.sort(sample(9, dtype)), sample(7, other))


# float8_e8m0fnu has no negative numbers.
@pytest.mark.parametrize(
    "dtype", [FLOAT16, BFLOAT16, *(each for each in FLOAT8_DTYPES if each.name != "float8_e8m0fnu")], ids=str
)
def test_narrow_floats_are_ordered_as_wide_ones(dtype):
    host = np.array([2, NAN, -1, 0.5, 2], dtype)
    wide = host.astype(np.float32)
    assert_same(bc.sort(host).get().astype(np.float32), np.sort(wide))
    assert_same(bc.sort(host, descending=True).get().astype(np.float32), -np.sort(-wide))
    assert_same(bc.searchsorted(bc.sort(host), host).get(), np.searchsorted(np.sort(wide), wide))
    assert bc.partition(host, 1)[1] == 0.5
    assert bc.nanmedian(host) == np.array(1.25).astype(dtype)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda a: (bc.searchsorted([1, 2], a), bc.partition(a, 1), bc.lexsort(([1, 2, 3], a))),
        lambda a: (bc.isin([1], a), bc.setdiff1d([1], a), bc.setxor1d(a, [1]), bc.intersect1d([1], a)),
        lambda a: (bc.median([a, a]), bc.quantile([1, 2], a / 2), bc.nanquantile(a * 0.5, [0.1, 0.2])),
        lambda a: (bc.quantile([1, 2, 3], 0.5, method="inverted_cdf", weights=a), bc.digitize(1, a)),
        lambda a: (*bc.histogram([1], a), *bc.histogram(a, "stone"), *bc.histogram2d([1], [1], [a, 2])),
        lambda a: (bc.histogramdd([a, [1, 2, 3]])[0], bc.histogramdd([1, 2, 3], weights=a)[0]),
    ),
)
@pytest.mark.filterwarnings("ignore:The number of bins")
def test_results_stay_on_the_device_of_an_operand(function):
    a = bc.arange(3, device=open_device("planned"))
    assert {each.device for each in function(a)} == {"planned"}


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16, np.float64, np.complex64])
def test_descending_partitions_and_top_k(device, dtype):
    host = sample((3, 9, 4), dtype)
    if host.dtype.kind in "fc":
        host[0, :8, 1] = np.nan
    a = bc.asarray(host)
    for axis, descending in (1, True), (1, False), (None, True):
        ordered = bc.sort(a, axis, descending=descending).get()
        along, source = axis or 0, host.ravel() if axis is None else host
        parted = bc.partition(a, 3, axis, descending=descending)
        placed = np.take_along_axis(source, a.argpartition(3, axis, descending=descending).get(), along)
        for each in parted.get(), placed:
            np.testing.assert_array_equal(each.take(3, along), ordered.take(3, along), strict=True)
        for k in 0, 3, 9:
            values, indices = bc.top_k(a, k, axis=axis, mode="largest" if descending else "smallest")
            np.testing.assert_array_equal(values.get(), ordered.take(range(k), along), strict=True)
            np.testing.assert_array_equal(np.take_along_axis(source, indices.get(), along), values.get())
    assert sorted(bc.top_k([5, 1, 7, 6], 2, sorted=False)[1].tolist()) == [2, 3]
    for k, options in (-1, {}), (5, {}), (1, {"mode": "least"}):
        with pytest.raises(ValueError, match=r"must|out of bounds"):
            bc.top_k(a, k, **options)
