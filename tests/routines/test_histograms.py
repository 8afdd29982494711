import numpy as np
import pytest

import baracuda as bc
from baracuda._routines.bin_edges import ESTIMATORS
from tests.compare import NUMPY_DTYPES, cases, compare, noise, sample

NAN, INF = np.nan, np.inf


def around(edges):
    """Return the edges and their nearest neighbours."""
    return np.concatenate([np.nextafter(edges, -INF), edges, np.nextafter(edges, INF)]).astype(edges.dtype)


@pytest.mark.parametrize(
    ("dtype", "limits", "bins"),
    [
        (np.float64, (-0.7, 2.3), 30),
        (np.float32, (0.1, 0.9), 1000),
        (np.float32, (np.float64(0.1), 0.9), 7),
        (np.float32, (1, 1.00001), 60),
        (np.float64, (0, 1e-320), 100),
        (np.float16, (0, 1), 10),
        (np.float16, (np.float16(-1), np.float16(1)), 900),
    ],
)
def test_values_at_the_edges(device, dtype, limits, bins):
    host = np.append(around(np.linspace(*limits, bins + 1).astype(dtype)), dtype([NAN, INF, -INF]))
    compare(lambda xp, a: xp.histogram(a, bins, limits), host)


def test_a_range_whose_width_overflows(device):
    counts, _ = bc.histogram(np.float32([-3e38, -1, 1, 2e38, 3e38]), 4, (-3e38, 3e38))
    assert counts.tolist() == [1, 1, 1, 2]


def test_every_dtype(device):
    for dtype in NUMPY_DTYPES if device == "cpu" else [bool, np.int8, np.float32]:
        compare(lambda xp, a: (xp.histogram(a.real, 4), xp.histogram(a, [-2, 0, 1, 3.5])), sample((5, 9), dtype).T)


@pytest.mark.parametrize(
    "edges", [[0, 1, 2, 3], [-INF, 0, 0, 1, 1], [0, 2, NAN], [1], [], np.linspace(-1, 1, 21)], ids=str
)
def test_given_edges(device, edges):
    def counts(xp, a, moved):
        return xp.histogram(a, edges), xp.histogram(a, moved)[0], xp.histogram(a, edges, weights=xp.ones(a.size, "i1"))

    host = np.append(around(np.linspace(-1, 3, 41)), [NAN, INF, -INF])
    compare(counts, host, np.array(edges))


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.complex128])
def test_weights(device, dtype):
    def totals(xp, a, w):
        return xp.histogram(a, 5, weights=w), xp.histogram(a.T, [1, 1.2, 1.9], weights=w.T)

    compare(totals, noise((6, 9)), sample((6, 9), dtype))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_estimators(device, estimator):
    skewed = np.random.default_rng(0).gamma(2, size=300)
    for host in skewed, (skewed * 20).astype(np.int16), np.ones(5), skewed[:0]:
        compare(lambda xp, a: (xp.histogram(a, estimator), xp.histogram_bin_edges(a, estimator, (1, 30))), host)


def test_warnings(device):
    with pytest.warns(RuntimeWarning, match="bool"):
        bc.histogram([True, False])
    with pytest.warns(RuntimeWarning, match="suboptimal"):
        bc.histogram_bin_edges([0, 1] * 50, "stone")


FUNCTIONS = cases(
    lambda xp, a: (xp.histogram(a, density=True), xp.histogram(a, [-4, 0, 1], density=True, weights=abs(a))),
    lambda xp, a: (xp.histogram(3), xp.histogram(a[:0]), xp.histogram(a, 1), xp.histogram(a, 2, (1, 1))),
    lambda xp, a: (xp.histogram(a, np.int8(3), (a.min(), a.max())), xp.histogram(a, 3, xp.asarray([0, 2]))),
    lambda xp, a: (xp.histogram_bin_edges(a), xp.histogram_bin_edges(a, [1, 2]), xp.histogram(a, range(3))),
    lambda xp, a: (xp.histogramdd(a, 2), xp.histogramdd(a[:, 0]), xp.histogramdd(list(a.T), [2, [0, 1, 4], 3])),
    lambda xp, a: (xp.histogramdd(a, (2, 3, 1), [None, (0, 2), (-9, 9)], weights=a[:, 0]), xp.histogramdd(a[:0], 2)),
    lambda xp, a: (xp.histogramdd([[1, 2, 3], [0, 5, 5]], 2), xp.histogramdd(a[:, :2], [[1], 2])),
    lambda xp, a: (xp.histogram2d(a[:, 0], a[:, 1]), xp.histogram2d(a[:, 0], a[:, 1] / 2, [-2, 0, 0.5, 2])),
    lambda xp, a: xp.histogram2d(a[:, 0], a[:, 1], (4, xp.asarray([-4, 0, 4])), density=True),
    lambda xp, a: (xp.digitize(a, [-1, 0, 0, 2]), xp.digitize(a.T, [2, 0, -1], True), xp.digitize(1, [3, 2])),
    lambda xp, a: (xp.digitize(a, xp.arange(3), True), xp.digitize(a, -xp.arange(3)), xp.digitize(a, [])),
    lambda xp, a: (xp.digitize(a, [1, 1]), xp.digitize([NAN, 1], [3, 2, 1])),
)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_functions(device, function):
    # NumPy's histogramdd is a view into a larger table.
    compare(function, sample((30, 3)), layout=False)


@pytest.mark.parametrize("function", FUNCTIONS[::2])
def test_planned(planned_device, function):
    compare(function, sample((30, 3)), layout=False)


def test_points_that_are_nan_are_in_no_bin(device):
    compare(lambda xp, a: xp.histogramdd(a, [[0, 2, NAN]]), np.array([1, 3, NAN]), layout=False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("planned_device", ["planned"], indirect=True)
def test_even_bins_are_counted_in_one_pass(planned_device, dtype):
    a = bc.asarray(sample(50_000, dtype))
    for arguments in (100, (-3, 3)), (np.linspace(0, 1, 9),):
        with bc.profile() as profile:
            result = bc.histogram(a, *arguments)
            bc.synchronize()
        assert (profile.launches, profile.transfers) == (2, 1)  # clearing and counting; the edges go up
        assert profile.peak_bytes < 4 * result[1].nbytes


def test_compiled(compiled_device):
    host = np.append(around(np.linspace(-1, 3, 999, dtype=np.float32)), np.float32([NAN, INF, -INF]))
    compare(lambda xp, a: xp.histogram(a, 998, (-1, 3)), host)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.histogram(a, 0),
        lambda xp, a: xp.histogram(a, 2.5),
        lambda xp, a: xp.histogram(a, None),
        lambda xp, a: xp.histogram(a, "best"),
        lambda xp, a: xp.histogram(a, "auto", weights=a),
        lambda xp, a: xp.histogram(a * 1j, "sqrt"),
        lambda xp, a: xp.histogram(a, [2, 1]),
        lambda xp, a: xp.histogram(a, -xp.arange(3)),
        lambda xp, a: xp.histogram(a, [[1, 2]]),
        lambda xp, a: xp.histogram(a, 1 << 50),
        lambda xp, a: xp.histogram(a, 3, (2, 1)),
        lambda xp, a: xp.histogram(a, 3, (0, INF)),
        lambda xp, a: xp.histogram(a, 3, (1, 2, 3)),
        lambda xp, a: xp.histogram(a, 3, 2),
        lambda xp, a: xp.histogram(a * NAN),
        lambda xp, a: xp.histogram(a, weights=a[0]),
        lambda xp, a: xp.histogramdd(a, [2, 2]),
        lambda xp, a: xp.histogramdd(a, 2, [(0, 1)]),
        lambda xp, a: xp.histogramdd(a, -1.5),
        lambda xp, a: xp.histogramdd(a, 1.5),
        lambda xp, a: xp.histogramdd(a, [2, 2, []]),
        lambda xp, a: xp.histogramdd(a[None]),
        lambda xp, a: xp.histogramdd(a[:, :0]),
        lambda xp, a: xp.histogramdd(a, 1 << 16),
        lambda xp, a: xp.histogramdd(a, weights=a[0]),
        lambda xp, a: xp.histogramdd(a, weights=a[:, 0] * 1j),
        lambda xp, a: xp.histogram2d(a[0], a[:, 0]),
        lambda xp, a: xp.digitize(a, [1, 3, 2]),
        lambda xp, a: xp.digitize(a, xp.asarray([2, 1, 3])),
        lambda xp, a: xp.digitize(a, 1),
        lambda xp, a: xp.digitize(a * 1j, [1]),
    ),
)
def test_errors(device, function):
    compare(function, sample((30, 3)), raises=True)


def test_more_bins_than_the_dtype_can_tell_apart(device):
    with pytest.raises(bc.errors.ArgumentError, match="Too many bins"):
        bc.histogram(np.float32([1, 1.000001]), 100)


def test_ranges_that_only_compare_equal_keep_their_own_edges(device):
    for limits in [(-2, 0), (-2, -0.0), (-2, 0.0), (np.float32(-2), np.float32(0)), (-2, 0)]:
        compare(lambda xp, x, limits: xp.histogram(x, 3, limits), sample(9, np.int8), limits)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.6.0", reason="NumPy now refuses a NaN among the bins")
def test_a_nan_may_be_the_last_bin(device):
    compare(lambda xp, a: (xp.digitize(a, [1, 2, NAN]), xp.digitize([NAN, 1], [NAN, 2, 1])), sample(9), layout=False)
