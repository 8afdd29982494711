"""NumPy's functions on huge arrays. A case takes the most elements that its largest array may have."""

import math
import pickle
import tempfile
from pathlib import Path

import numpy as np

import baracuda as bc
from baracuda import lang
from tests.array import test_large_arrays
from tests.stress.periodic import (
    PERIOD,
    assert_at,
    assert_close,
    beside,
    periodic,
    probes,
    ramp,
    random_block,
    stored,
)

TOTAL = sum(range(PERIOD))


def _columns_assigned(x):
    out = bc.empty((len(x), 3), x.dtype, device=x.device)
    out[:, 0], out[:, 1], out[:, 2] = x, x + 1, x * 2
    return out


def _stencil_in_place(x):
    x[1:-1, 1:-1] = x[:-2, 1:-1] + x[2:, 1:-1] - x[1:-1, :-2] + x[1:-1, 2:]
    return x


def _shifted_in_place(x):
    x[1:] += x[:-1]
    return x


def _under_a_mask(x):
    x[x > 50] -= 7
    return x


def _placed(x):
    chosen = x > 50
    x[chosen] = stored(x[chosen][::1].copy()) // 2
    return x


def _put_along(x):
    bc.put_along_axis(x, beside(x, (1, 3), np.int64) % 7 + 10 * bc.arange(3, device=x.device), -1, 1)
    return x


def _added_at(x):
    bc.add.at(x, (slice(None), beside(x, (40,), np.int64) % 30), 1)
    return x


def _subtracted_at(x):
    bc.subtract.at(x, (slice(None), beside(x, (3,), np.int64) % 30), 1)
    return x


def _sorted_by_indices(x):
    return bc.take_along_axis(x, bc.argpartition(x, 5, axis=1)[:, 5:6], 1)


CASES = {
    "map": periodic(lambda x: x * 3 + 1, (None,), "i1"),
    "map in float32": periodic(lambda x: bc.sqrt(x) * 2 + x, (None,), "f4"),
    "map with two results": periodic(lambda x: divmod(x, 7), (None,), "i1"),
    "map reversed": periodic(lambda x: x[::-1] - x, (None,), "i1"),
    "map of columns": periodic(lambda x: x[:, 0] + x[:, 2], (None, 3), "i1"),
    "map into columns": periodic(_columns_assigned, (None,), "i1", growth=3),
    "map of rows reversed": periodic(lambda x: x[:, ::-1] + x[::-1], (None, 67), "i1"),
    "map of ragged rows": periodic(lambda x: x[:, 1:] - x[:, :-1], (None, 1000), "i1"),
    "map broadcast over rows": periodic(lambda x: x + beside(x, (1001,)), (None, 1001), "i1"),
    "map broadcast over long rows": periodic(lambda x: x * beside(x, (3, 1)), (3, None), "i1"),
    "map outer": periodic(lambda x: x[:, None] + beside(x, (999,)), (None,), "i1", growth=999),
    "map in four axes": periodic(lambda x: x[:, ::-1, :, ::-1] + x[:, :1], (None, 5, 6, 7), "i1"),
    "map in place, overlapping": periodic(_shifted_in_place, (None,), "i1"),
    "map under a mask": periodic(_under_a_mask, (None,), "i1"),
    "stencil": periodic(_stencil_in_place, (None, 2048), "i1"),
    "stencil in float32": periodic(_stencil_in_place, (None, 1001), "f4"),
    "stencil of long rows": periodic(_stencil_in_place, (9, None), "i1"),
    "cast": periodic(lambda x: x.astype("f2"), (None,), "i1"),
    "view as another dtype": periodic(lambda x: x.view("u2") >> 3, (None, 2), "u1"),
    "transpose of bytes": periodic(lambda x: x.T.copy(), (None, 1024), "i1", out_axis=1),
    "transpose of odd bytes": periodic(lambda x: x.T.copy(), (1001, None), "i1", out_axis=0),
    "transpose of float32": periodic(lambda x: x.T.copy(), (None, 999), "f4", out_axis=1),
    "transpose of a few columns": periodic(lambda x: x.T.copy(), (None, 3), "i1", out_axis=1),
    "transpose of a few rows": periodic(lambda x: x.T.copy(), (3, None), "i2", out_axis=0),
    "transpose of a stack": periodic(lambda x: x + x.mT, (None, 40, 40), "i1"),
    "transpose of short axes": periodic(lambda x: x.transpose(0, 5, 3, 1, 4, 2).copy(), (None, *[4] * 5), "i2"),
    "tensor.permute": periodic(lambda x: bc.tensor.permute("abcdef->afdbec", x), (None, *[4] * 5), "f4"),
    "roll": periodic(lambda x: bc.roll(x, 7), (None,), "i1"),
    "roll of two axes": periodic(lambda x: bc.roll(x, (-3, 5), (0, 1)), (None, 70), "i1"),
    "pad": periodic(lambda x: bc.pad(x, ((0, 0), (2, 3)), "reflect"), (None, 5), "i1", growth=2),
    "pad of a vector": periodic(lambda x: bc.pad(x, 3, "wrap")[:-6], (None,), "i1"),
    "diff": periodic(lambda x: bc.diff(x, prepend=x[:1]), (None,), "i1"),
    "gradient": periodic(bc.gradient, (None,), "f2", 1e-2),
    "repeat": periodic(lambda x: bc.repeat(x, 3), (None,), "i1", growth=3),
    "repeat unevenly": periodic(lambda x: bc.repeat(x, [1000, 0, 24], 1), (None, 3), "i1", growth=342),
    "tile": periodic(lambda x: bc.tile(x, (1, 5)), (None, 7), "i1", growth=5),
    "kron": periodic(lambda x: bc.kron(x, beside(x, (5,))), (None,), "i1", growth=5),
    "concatenate": periodic(lambda x: bc.concatenate([x[5:], x[:5]]), (None,), "i1"),
    "concatenate short rows": periodic(lambda x: bc.hstack([x, x[:, :1] + 1]), (None, 1, 2), "i1", growth=2),
    "concatenate uneven rows": periodic(lambda x: bc.hstack([x[:, 1:], x[:, :1]]), (None, 4), "i1"),
    "stack": periodic(lambda x: bc.stack([x, -x], 1), (None,), "i1", growth=2),
    "delete and insert": periodic(lambda x: bc.insert(bc.delete(x, [1, 4], 1), [0, 3], 9, 1), (None, 9), "i1"),
    "packbits": periodic(bc.packbits, (None, 8), "?"),
    "unpackbits": periodic(bc.unpackbits, (None,), "u1", growth=8),
    "isin": periodic(lambda x: bc.isin(x, bc.arange(0, 99, 2, "i1", device=x.device)), (None,), "i1"),
    "interp": periodic(lambda x: bc.interp(x, [0, 0.3, 1], [5, 2, 7]).astype("f2"), (None,), "f2", 1e-2),
    "choose": periodic(lambda x: bc.choose(x % 3, [x, -x, x + 1]), (None,), "i1"),
    "sum of short rows": periodic(lambda x: x.sum(1, dtype="i1"), (None, 3), "i1"),
    "sum of rows of one": periodic(lambda x: x.sum(1, dtype="i1"), (None, 1), "i1"),
    "sum of odd rows": periodic(lambda x: x.sum(1), (None, 67), "i1"),
    "sum of long rows": periodic(lambda x: x.sum(1), (None, 5000), "f4", 1e-5),
    "sum of a few long rows": periodic(lambda x: x.sum(0, dtype="i1"), (2, None), "i1", out_axis=0),
    "sum of many long rows": periodic(lambda x: x.sum(0), (300, None), "i1", out_axis=0),
    "sum of a middle axis": periodic(lambda x: x.sum(1), (None, 70, 3), "i1"),
    "sum of two axes": periodic(lambda x: x.sum((0, 2)), (33, None, 35), "i1", out_axis=0),
    "argmax of rows": periodic(lambda x: x.argmax(1), (None, 300), "i1"),
    "argmin of columns": periodic(lambda x: x.argmin(0), (300, None), "i1", out_axis=0),
    "variance of rows": periodic(lambda x: x.var(1), (None, 100), "f4", 1e-4),
    "rows less their maxima": periodic(lambda x: x - x.max(1, keepdims=True), (None, 700), "i1"),
    "short rows less their maxima": periodic(lambda x: x - x.max(1, keepdims=True), (None, 5), "f4"),
    "reduce in order": periodic(lambda x: bc.subtract.reduce(x, 1, "i1"), (None, 2), "i1"),
    "accumulate in order": periodic(lambda x: bc.subtract.accumulate(x, 1, "i1"), (None, 9), "i1"),
    "reduceat of rows": periodic(lambda x: bc.add.reduceat(x, [0, 3, 90], 1, "i1"), (None, 100), "i1"),
    "scan of short rows": periodic(lambda x: x.cumsum(1, "i1"), (None, 3), "i1"),
    "scan of long rows": periodic(lambda x: x.cumsum(1, "i2"), (None, 9001), "i1"),
    "scan of columns": periodic(lambda x: bc.maximum.accumulate(x, 0), (300, None), "i1"),
    "gather of columns": periodic(lambda x: x[:, [4, 0, 0, 3, 1]], (None, 5), "i1"),
    "gather from a table": periodic(lambda x: beside(x, (100,))[x], (None,), "u1"),
    "gather along rows": periodic(lambda x: bc.take_along_axis(x, x, 1), (None, 100), "i1"),
    "scatter along rows": periodic(_put_along, (None, 30), "i1"),
    "scatter that adds": periodic(_added_at, (None, 40), "i4"),
    "scatter in order": periodic(_subtracted_at, (None, 100), "i1"),
    "scatter by a mask": periodic(_placed, (None,), "i1"),
    "mask of rows": periodic(lambda x: x[x[:, 0] > 3], (None, 5), "i1"),
    "mask of a transpose": periodic(lambda x: x.T[x.T > 3], (7, None), "i1", out_axis=0),
    "sort of short rows": periodic(bc.sort, (None, 3), "i1"),
    "sort of rows": periodic(bc.sort, (None, 500), "i2"),
    "sort of long rows": periodic(bc.sort, (None, 9001), "i2"),
    "sort of columns": periodic(lambda x: bc.sort(x, 0), (40, None), "i1"),
    "argsort of rows": periodic(lambda x: bc.argsort(x, stable=True), (None, 500), "i1"),
    "argsort of long rows": periodic(lambda x: bc.argsort(x, stable=True), (None, 9001), "i1"),
    "partition of rows": periodic(lambda x: bc.partition(x, 5, 1)[:, 5], (None, 9001), "f4"),
    "argpartition of rows": periodic(_sorted_by_indices, (None, 9001), "f4"),
    "median of short rows": periodic(lambda x: bc.median(x, 1), (None, 9), "f2"),
    "median of long rows": periodic(lambda x: bc.median(x, 1), (None, 9001), "i1"),
    "searchsorted of many": periodic(lambda x: bc.searchsorted(bc.sort(beside(x, (50,))), x), (None,), "i1"),
    "convolve": periodic(lambda x: bc.convolve(x, beside(x, (20,)), "same"), (None,), "f4", 1e-5),
    "convolve of integers": periodic(lambda x: bc.convolve(x, beside(x, (3,)), "same"), (None,), "i1"),
}


def case(function):
    CASES[function.__name__.replace("_", " ")] = function
    return function


def _of_large_arrays(check):
    def run(n):
        n -= n % test_large_arrays.ROW
        check(stored((bc.arange(n) % PERIOD).astype(np.int8)), n, probes(n))

    return run


CASES |= {f"whole {each.__name__}": _of_large_arrays(each) for each in test_large_arrays.CHECKS}


@case
def creation(n):
    assert_at(bc.arange(n, dtype=np.int64)[::-1].astype("u1"), lambda i: (n - 1 - i) % 256)
    assert_at(((bc.arange(5, 5 + 3 * n, 3) >> 7) % PERIOD).astype("i1"), lambda i: ((5 + 3 * i) >> 7) % PERIOD)
    assert_at((bc.linspace(0, n - 1, n) % PERIOD).astype("i1"), lambda i: i % PERIOD)
    assert int(stored(bc.ones(n, bool)).sum()) == n
    side = math.isqrt(n)
    assert_at(bc.eye(side, dtype="i1").ravel(), lambda i: i // side == i % side)
    lower = stored(bc.tri(side, dtype="i1"))
    assert (int(lower.sum()), int(lower.trace()), int(bc.triu(lower).sum())) == (side * (side + 1) // 2, side, side)
    bc.fill_diagonal(lower, 3)
    assert int(lower.sum()) == side * (side + 5) // 2
    assert_at(bc.diag(stored(lower.diagonal().copy())).ravel(), lambda i: 3 * (i // side == i % side))


@case
def flat_indices(n):
    places, shape = probes(n // 77 * 77), (7, n // 77, 11)
    index = bc.unravel_index(bc.asarray(places), shape)
    assert_close(bc.stack(index), np.stack(np.unravel_index(places, shape)))
    assert bc.ravel_multi_index(index, shape).tolist() == places
    x = bc.zeros(shape, "i1")
    x.flat[places] = 5
    assert bc.flatnonzero(stored(x)).tolist() == places
    assert x.T.flat[x.size - 1] == x.item(x.size - 1) == 5
    assert bc.trim_zeros(x.ravel()[2:-2]).shape == (places[-3] - places[2] + 1,)


@case
def an_axis_for_each_bit(n):
    rank = n.bit_length() - 1
    x = stored((bc.arange(1 << rank) % PERIOD).astype("i1")).reshape((2,) * rank)
    order = np.random.default_rng(0).permutation(rank).tolist()

    def moved(i):
        return sum((i >> rank - 1 - place & 1) << rank - 1 - axis for place, axis in enumerate(order))

    y = x.transpose(order)
    assert_at(y.flatten(), lambda i: moved(i) % PERIOD)
    assert_at(stored(bc.subtract(x, y, order="C")).ravel(), lambda i: i % PERIOD - moved(i) % PERIOD)
    assert_at(stored(y.cumsum(-1, "u1")).ravel(), lambda i: moved(i) % PERIOD + i % 2 * (moved(i & ~1) % PERIOD))
    halved = stored(y.sum(tuple(range(0, rank, 2))))
    assert int(halved.sum()) == test_large_arrays.total_before(x.size)
    assert int(halved[(1,) * halved.ndim]) == int(y[(slice(None), 1) * (rank // 2)].get().sum())
    assert (int(y.ravel()[y.argmax()]), y[y == 0].shape) == (100, (len(range(0, x.size, PERIOD)),))


@case
def sums(n):
    x = ramp(n)
    count = x.size // PERIOD
    assert int(x.sum()) == int(x[::-1].sum()) == count * TOTAL
    assert float(x.mean()) == 50
    assert math.isclose(float(x.var()), np.arange(PERIOD).var(), rel_tol=1e-12)
    assert math.isclose(float(x.sum(dtype="f4")), count * TOTAL, rel_tol=1e-5)
    assert math.isclose(float(bc.nanmean(bc.where(x == 100, np.nan, x.astype("f4")))), 49.5, rel_tol=1e-5)
    assert math.isclose(float(x.astype("f4").std()), np.arange(PERIOD).std(), rel_tol=1e-5)
    assert int(x.sum(where=x > 98)) == count * 199
    assert x.reshape(-1, PERIOD).sum(0).tolist() == [count * i for i in range(PERIOD)]
    assert (x.all().item(), (x < PERIOD).all().item(), bc.array_equal(x, x[::-1])) == (False, True, False)
    assert int(bc.einsum("i,i", x, x, dtype="i8")) == count * sum(i * i for i in range(PERIOD))


@case
def sums_of_a_broadcast(n):
    x = bc.broadcast_to(bc.arange(PERIOD, dtype="i1"), (n // PERIOD, PERIOD))
    assert int(x.sum()) == int(x.T.sum(1).sum()) == n // PERIOD * TOTAL
    assert int(bc.broadcast_to(bc.asarray(True), n).sum()) == n
    assert bc.bincount(bc.broadcast_to(bc.asarray(2, "i1"), n)).tolist() == [0, 0, n]


@case
def positions_of_extremes(n):
    x = stored(bc.zeros(n // 2 * 2, "f2"))
    for number, place in enumerate(probes(x.size)):
        x[place] = number + 1
        assert (int(x.argmax()), int(bc.nanargmin(-x)), int(x[::-1].argmax())) == (place, place, x.size - 1 - place)
        assert x.reshape(-1, 2).argmax(0)[place % 2] == place // 2
        assert x.reshape(2, -1).argmax(1)[place // (x.size // 2)] == place % (x.size // 2)
    x[-1] = np.nan
    assert (int(x.argmin()), int(bc.nanargmax(x))) == (x.size - 1, x.size - 2)


@case
def one_row_less_its_maximum(n):
    x = ramp(n)
    assert_at(x - x.max(), lambda i: i % PERIOD - 100)


@case
def scan_of_one_row(n):
    x = ramp(n)
    assert_at(bc.cumsum(x[::-1], dtype="u1"), lambda i: ((i + 1) * 100 - test_large_arrays.total_before(i + 1)) % 256)
    columns = bc.cumsum(x.reshape(-1, PERIOD), 0, "u1")
    assert_at(stored(columns).ravel(), lambda i: (i // PERIOD + 1) * (i % PERIOD) % 256)


@case
def scan_past_32_bits(n):
    assert_at(bc.cumsum(stored(bc.ones(n, bool))), lambda i: i + 1)


@case
def reduceat_of_one_row(n):
    x = ramp(n)
    edges = probes(x.size)
    expected = np.diff([test_large_arrays.total_before(each) for each in (*edges, x.size)])
    assert bc.add.reduceat(x, edges, dtype="i8").tolist() == expected.tolist()


@case
def nonzero_of_all(n):
    assert_at(bc.flatnonzero(stored(bc.ones(n, bool))), lambda i: i)


@case
def gather_of_rows(n):
    x = ramp(n).reshape(-1, PERIOD)
    x[:, 0] = (bc.arange(len(x)) % 97).astype("i1")
    rows = [each // PERIOD for each in probes(x.size)]
    for dtype in "i4", "u4", "i8":  # the index fits in 32 bits, but not its product with the stride
        index = bc.asarray(rows, dtype)
        assert x[index][:, :2].tolist() == x.take(index, 0)[:, :2].tolist() == [[each % 97, 1] for each in rows]
        x[index, 2] = 55
        bc.add.at(x, (index[-1:], 2), 1)
        assert (int(x[-1, 2]), int((x[:, 2] != 2).sum())) == (56, len(set(rows)))
    flat = x.ravel()
    assert flat[bc.asarray([-1, -2], "i4")].tolist() == flat.take(bc.asarray([-1, -2], "i1"), mode="wrap").tolist()
    assert flat[bc.asarray([-1, -2], "i1")].tolist() == [100, 99]
    assert flat.take(bc.asarray([2 * n]), mode="clip").tolist() == [100]


@case
def scatter_where_the_last_wins(n):
    places, out = ramp(n), bc.zeros(PERIOD, "i8")
    out[places] = bc.arange(places.size)
    assert out.tolist() == list(range(places.size - PERIOD, places.size))


@case
def scatter_of_everything(n):
    x = ramp(n)
    out = bc.empty_like(x)
    out[x.size - 1 - bc.arange(x.size)] = x
    assert_at(out, lambda i: 100 - i % PERIOD)


@case
def put_and_place(n):
    x, values = ramp(n), [-1, -2, -3]
    bc.putmask(x, x > 0, values)
    assert_at(x, lambda i: values[i % 3] if i % PERIOD else 0)
    bc.place(x, x < 0, values)
    assert_at(x, lambda i: values[(i - i // PERIOD - 1) % 3] if i % PERIOD else 0)


@case
def delete_from_one_row(n):
    x = ramp(n)
    assert_at(bc.delete(x, [0, 1, x.size - 1]), lambda i: (i + 2) % PERIOD)
    assert_at(bc.insert(x[:-2], [0, 0], 100), lambda i: (i - 2) % PERIOD if i > 1 else 100)
    assert_at(bc.resize(x[:PERIOD], n), lambda i: i % PERIOD)


@case
def repeat_by_counts(n):
    assert_at(bc.repeat(bc.asarray([3, 4, 5], "i1"), [n - 3, 1, 2]), lambda i: 3 + (i >= n - 3) + (i >= n - 2))


@case
def bincount(n):
    x = ramp(n)
    count = x.size // PERIOD
    assert bc.bincount(x).tolist() == [count] * PERIOD
    assert bc.bincount(x > 0).tolist() == [count, 100 * count]
    assert bc.bincount(x, x).tolist() == [count * i for i in range(PERIOD)]


@case
def bincount_into_many_bins(n):
    counts = bc.bincount(bc.asarray(probes(n)))
    assert (counts.shape, bc.flatnonzero(counts).tolist()) == ((n,), probes(n))


@case
def histograms(n):
    x, block = ramp(n), np.arange(PERIOD, dtype="i1")
    for bins in 7, 1, [0, 3, 50, 100]:
        assert_close(bc.histogram(x, bins)[0], np.histogram(block, bins)[0] * (x.size // PERIOD))
    assert_close(bc.histogram2d(x, x[::-1], 3)[0], np.histogram2d(block, block[::-1], 3)[0] * (x.size // PERIOD))


@case
def sort_of_one_row(n):
    x = ramp(n, "i2")
    x *= 301
    assert_at(bc.sort(x), lambda i: i // (x.size // PERIOD) * 301)


@case
def argsort_of_one_row(n):
    x = ramp(n)
    count = x.size // PERIOD
    assert_at(bc.argsort(x, stable=True), lambda i: i % count * PERIOD + i // count)


@case
def argsort_in_two_passes(n):
    x = ramp(n, "i2")
    x *= 301
    count = x.size // PERIOD
    assert_at(bc.argsort(x, stable=True), lambda i: i % count * PERIOD + i // count)


@case
def lexsort(n):
    x = ramp(n)
    count = x.size // PERIOD
    assert_at(bc.lexsort((x, x >= 0)), lambda i: i % count * PERIOD + i // count)


@case
def quantiles(n):
    x = ramp(n, "f4")
    assert float(bc.median(x)) == 50
    assert bc.quantile(x, [0, 0.25, 0.999, 1], method="lower").tolist() == [0, 25, 100, 100]
    x[-1] = 1000
    assert float(bc.quantile(x, 1.0)) == float(bc.nanquantile(x, 1)) == 1000


@case
def partition_of_one_row(n):
    x = ramp(n, "f4")
    rank = x.size - x.size // PERIOD - 1
    parts = stored(bc.partition(x, rank))
    assert (float(parts[:rank].max()), float(parts[rank]), float(parts[rank + 1 :].min())) == (99, 99, 100)


@case
def unique(n):
    x = ramp(n)
    x[-1] = -5
    values, counts = bc.unique(x, return_counts=True)
    count = x.size // PERIOD
    assert (values.tolist(), counts.tolist()) == ([-5, *range(PERIOD)], [1, *[count] * 100, count - 1])
    assert bc.unique(x.astype("f2")).tolist() == values.tolist()


@case
def unique_with_indices(n):
    x = ramp(n)
    x[-1] = -5
    assert bc.unique(x, return_index=True)[1].tolist() == [x.size - 1, *range(PERIOD)]


@case
def searchsorted_in_one_row(n):
    step = n // 100
    x = stored((bc.arange(n) // step).astype("i1"))
    wanted = bc.asarray([0, 1, 49, 50, 99, 127], "i1")
    assert bc.searchsorted(x, wanted).tolist() == [min(each * step, n) for each in wanted.tolist()]
    assert bc.searchsorted(x, wanted, "right").tolist() == [min(each * step + step, n) for each in wanted.tolist()]


@case
def convolve_two_long_vectors(n):
    x = ramp(n)
    expected = [int(np.roll(np.arange(PERIOD), -lag) @ np.arange(PERIOD)) * (x.size // PERIOD - 1) for lag in range(3)]
    assert bc.correlate(x[: 2 - PERIOD], x[:-PERIOD]).tolist() == np.array(expected).astype("i1").tolist()


def _draws(draw, mean, deviation):
    def run(n):
        x, window = stored(draw(bc.random.default_rng(5), n)), min(1000, n // 8)
        assert_close(x[:window], draw(bc.random.default_rng(5, device="cpu"), window), 1e-2)
        assert abs(float(x.mean(dtype="f8")) - mean) < 6 * deviation / math.sqrt(n) + 1e-4 * mean
        for start in {min(each, n - window) for each in probes(n)[2:]}:
            assert float((x[start : start + window] == x[:window]).mean()) < 0.5, f"the stream repeats at {start:,}"
            assert abs(float(x[start : start + window].mean(dtype="f8")) - mean) < 6 * deviation / math.sqrt(window)

    return run


CASES |= {
    "random integers": _draws(lambda rng, n: rng.integers(0, 100, n, "i1"), 49.5, 29),
    "random floats": _draws(lambda rng, n: rng.random(n, "f4"), 0.5, 0.29),
    "random normals": _draws(lambda rng, n: rng.standard_normal(n, "f4"), 0, 1),
    "random gammas": _draws(lambda rng, n: rng.standard_gamma(3, n, "f4"), 3, 1.74),
}


@case
def random_shuffle(n):
    x = ramp(n)
    bc.random.default_rng(1).shuffle(x)
    assert bc.bincount(x).tolist() == [x.size // PERIOD] * PERIOD
    assert float((x[-PERIOD:] == bc.arange(PERIOD)).mean()) < 0.2


@case
def random_choice(n):
    for replace in True, False:
        chosen = bc.random.default_rng(1).choice(n, 4000, replace).get()
        assert 0 <= chosen.min() < n // 100 and n - n // 100 < chosen.max() < n


@case
def transfers(n):
    host = ramp(n).get()
    assert [host[each] for each in probes(host.size)] == [each % PERIOD for each in probes(host.size)]
    x = bc.asarray(host)
    assert_at(x, lambda i: i % PERIOD)
    assert int(x.sum()) == host.size // PERIOD * TOTAL
    assert x[:: host.size - 1].get().tolist() == bc.asarray(host[:: host.size - 1]).tolist() == [0, 100]


@case
def dlpack(n):
    x = ramp(n)
    y = bc.from_dlpack(x)
    assert_at(y + 1, lambda i: i % PERIOD + 1)
    far = bc.from_dlpack(x[x.size - 1 :: 1 - x.size])
    far += 1
    assert (far.tolist(), int(y[-1]), int(y[0])) == ([101, 1], 101, 1)


@case
def save_and_load(n):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "huge.npy"
        bc.save(path, ramp(n))
        mapped = np.load(path, "r")
        assert [mapped[each] for each in probes(mapped.size)] == [each % PERIOD for each in probes(mapped.size)]
        assert_at(bc.load(path), lambda i: i % PERIOD)
        del mapped


@case
def pickling(n):
    buffers = []
    data = pickle.dumps(ramp(n), 5, buffer_callback=buffers.append)
    assert_at(pickle.loads(data, buffers=buffers), lambda i: i % PERIOD)


@lang.kernel
def _each_thread(x):
    i = lang.grid(1)
    if i < x.size:
        x[i] += i % 7


@lang.kernel
def _striding(x):
    for i in range(lang.grid(1), x.shape[0], lang.gridsize(1)):
        for j in range(x.shape[1]):
            x[i, j] += 1


@lang.kernel
def _at(x, places, place):
    lang.atomic_add(x, places[lang.grid(1)], 1)
    x[place] = -1


@lang.kernel
def _copy_matrix(x, out):
    for i in range(x.shape[0]):
        out[i, lang.grid(1)] = x[i, lang.grid(1)]


@case
def kernel_with_a_thread_each(n):
    x = ramp(n)
    _each_thread[-(-x.size // 256), 256](x)
    assert_at(x, lambda i: i % PERIOD + i % 7)


@case
def kernel_that_strides(n):
    x = ramp(n)
    _striding[1024, 256](x.reshape(-1, PERIOD))
    assert int(x.sum()) == x.size // PERIOD * TOTAL + x.size


@case
def kernel_with_atomics(n):
    x, places = stored(bc.zeros(n, "i4")), probes(n)
    _at[1, len(places)](x, bc.asarray(places), n - 3)
    assert bc.flatnonzero(x).tolist() == sorted([*places, n - 3])


def _copied_by_a_kernel(x):
    out = bc.empty(x.shape, x.dtype, device=x.device)
    _copy_matrix[1, x.shape[1]](x, out)
    return out


def _updated(x):
    x[::-1] += x * 2
    x[x > 1] = 0.5
    x[[0, -1], [1, 2]] = 7
    bc.add.at(x, ([-1, -1], 0), 1)
    return x.copy()


ON_VIEWS = {
    "map": lambda x: x[::-1] * 2 + x,
    "transpose": lambda x: x.T.copy(),
    "sums": lambda x: x.sum() + x.sum(0) + x.sum(1)[:, None],
    "argmax": lambda x: x.argmax() + x.argmax(0),
    "scans": lambda x: x.cumsum(0) + x.cumsum(1),
    "mask": lambda x: x[x > 0.5],
    "gather": lambda x: x[[-1, 0, 1]] + x[:, [3, 2]].sum(),
    "sort": lambda x: bc.sort(x, 0) + bc.median(x),
    "joins": lambda x: bc.concatenate([bc.roll(x, 1, 0), bc.pad(x, ((1, 1), (0, 0)), "edge"), *[x] * 40]),
    "folds": lambda x: bc.subtract.accumulate(x, 0),
    "convolve": lambda x: bc.convolve(x[0], x[:, 0]) + bc.convolve(x[:, 1], x[-1]),
    "matmul": lambda x: x @ x.T,
    "matmul transposed": lambda x: x.T @ x + x.T @ x[:, 0],
    "stacked matmul": lambda x: x.reshape(-1, 8, 8) @ x.reshape(-1, 8, 8),
    "integer matmul": lambda x: x.view("i4").T @ x.view("i4"),
    "gemm": lambda x: bc.blas.gemm(2, x, x, trans_b="T"),
    "blas.matmul": lambda x: bc.blas.matmul(x, x.T, activation="relu"),
    "gemv": lambda x: bc.blas.gemv(2, x, x[0]),
    "syrk": lambda x: bc.blas.syrk(2, x),
    "trmm": lambda x: bc.blas.trmm(2, x[:, : len(x)], x),
    "trsm": lambda x: bc.blas.trsm(1, x[:2, :2], x[:2], unit_diagonal=True),
    "svd": lambda x: bc.linalg.svdvals(x),
    "fft": lambda x: bc.fft.fft2(x) + bc.fft.fft(x, axis=0),
    "contract": lambda x: bc.tensor.contract("ab,cb->ac", x, x),
    "filter": lambda x: bc.ndimage.gaussian_filter(x, 1) + bc.ndimage.median_filter(x, 3),
    "shift": lambda x: bc.ndimage.shift(x, 0.25, order=1, mode="nearest"),
    "resize": lambda x: bc.image.resize(x, (5, 40)),
    "warp": lambda x: bc.image.warp_affine(x, [[1, 0, 0.5], [0, 1, 0.5]]),
    "bilateral": lambda x: bc.image.bilateral_filter(x, 3, 1.0, 1.0),
    "npp": lambda x: bc.image.npp.flip(x),
    "pool": lambda x: bc.dnn.max_pool2d(x[None, None], 2) + bc.dnn.avg_pool2d(x[None, None], 2),
    "conv": lambda x: bc.dnn.conv1d(x[:, None], beside(x, (2, 1, 3))),
    "grid_sample": lambda x: bc.dnn.grid_sample(x[None, None], beside(x, (1, 4, 4, 2)), align_corners=True),
    "attention": lambda x: bc.dnn.scaled_dot_product_attention(*[x[None, None]] * 3),
    "sparse": lambda x: bc.sparse.csr_array(beside(x, (5, len(x)))) @ x,
    "kernel": _copied_by_a_kernel,
    "update": _updated,
}


def _on_views(function):
    """The views are small, but their strides or offsets are not."""

    def run(n):
        memory = stored(bc.empty(max(n, 1 << 13), "f4"))
        for rows, backwards in (2, False), (64, False), (2, True), (0, False):
            step = (memory.size - 64) // (rows - 1) // 8 * 8 if rows else 64
            start = 0 if rows else memory.size - 64 * 64
            view = bc.lib.stride_tricks.as_strided(memory[start:], (rows or 64, 64), (4 * step, 4))
            view = view[::-1] if backwards else view
            values = random_block(view.shape, "f4")
            view[...] = bc.asarray(values)
            expected = function(bc.asarray(values, device="cpu"))
            assert_close(function(stored(view)), expected, 2e-3 if expected.dtype.kind in "fc" else 0)

    return run


CASES |= {f"far apart: {name}": _on_views(function) for name, function in ON_VIEWS.items()}
