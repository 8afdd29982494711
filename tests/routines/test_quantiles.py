import numpy as np
import pytest

import baracuda as bc
from baracuda._routines.quantile_methods import METHODS
from tests.compare import NUMPY_DTYPES, assert_same, cases, compare, noise, sample

NAN, INF = np.nan, np.inf
EIGHTHS = np.linspace(0, 1, 9)
NEEDS_WEAK_Q = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.3", reason="q was rounded to a's dtype")


def with_nans(host):
    """Give the rows none, some, and only NaNs."""
    host[1, ::3] = host[2, 1] = host[3] = NAN
    return host


@pytest.mark.parametrize("axis", [None, 0, -1, (2, 0), ()], ids=str)
@pytest.mark.parametrize("keepdims", [False, True])
def test_axes(device, axis, keepdims):
    host = noise((4, 3, 5))
    compare(lambda xp, a: (xp.median(a, axis, keepdims=keepdims), xp.quantile(a, 0.3, axis, keepdims=keepdims)), host)

    def others(xp, a):
        quantiles = xp.percentile(a, [[10], [90]], axis, keepdims=keepdims)
        return quantiles, xp.nanmedian(a, axis, keepdims=keepdims), xp.nanquantile(a, [0.3], axis, keepdims=keepdims)

    host[1, 1, ::2] = NAN
    compare(others, host.T, layout=False)


def test_median_keeps_the_order_of_axes_in_memory(device):
    compare(lambda xp, a: (xp.median(a.T, 1), xp.median(a.T, 0, keepdims=True)), noise((4, 3, 5)))


def test_every_dtype(device):
    for dtype in NUMPY_DTYPES if device == "cpu" else [np.int8, np.float16, np.complex64]:
        host = sample((3, 6), dtype)
        compare(lambda xp, a: (xp.median(a, 0), xp.median(a, 1), xp.nanmedian(a)), host)
        for q in 1, [0.3, 0.8], np.float32([0.3]):
            compare(lambda xp, a, q=q: xp.quantile(a, q, 1), host, raises=None, layout=False)


@pytest.mark.parametrize("method", METHODS)
def test_methods(device, method):
    def quantiles(xp, a, q):
        plain = [xp.quantile(a[:, :n], EIGHTHS, 1, method=method) for n in (1, 4, 7)]
        return plain, xp.nanquantile(a, EIGHTHS, 1, method=method), xp.percentile(a[0], q, method=method)

    compare(quantiles, with_nans(noise((5, 12))), np.arange(0, 101, 5), layout=False)


@NEEDS_WEAK_Q
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
def test_python_numbers_are_weak(device, dtype):
    def quantiles(xp, a):
        return xp.quantile(a, 0.7), xp.percentile(a, 33), xp.nanpercentile(a, 12.5), xp.quantile(a, np.float32(0.7))

    compare(quantiles, (noise(30) * 50).astype(dtype))


@pytest.mark.parametrize("row", [[1, INF, INF, -INF], [INF, -INF], [-0.0, -0.0, -0.0], [1e308, 1.7e308], [NAN, 1]])
def test_special_values(device, row):
    def middles(xp, a):
        return xp.median(a), xp.nanmedian(a), xp.quantile(a, EIGHTHS), xp.quantile(a, 0.5, method="lower")

    compare(middles, np.array(row))


def test_integers_wrap_as_numpys_do(device):
    compare(lambda xp, a: (xp.median(a), xp.quantile(a, [0.25, 0.75])), np.int8([-128, 127]))


def test_complex_nans(device):
    compare(lambda xp, a: (xp.median(a), xp.nanmedian(a)), np.array([2, complex(1, NAN), 1j, 1 + 1j, 5]))


def long_rows(xp, a):
    few = xp.median(a, 1), xp.nanmedian(a, 1), xp.median(a[0]), xp.nanpercentile(a, [0, 40, 100], 1)
    return few, xp.quantile(a[0], np.linspace(0, 1, 50))


def test_long_rows(device):
    compare(long_rows, with_nans(noise((4, 5000))), layout=False)


def weighted(xp, a, w):
    keywords = {"method": "inverted_cdf", "weights": w}
    plain = xp.quantile(a, EIGHTHS, 1, **keywords), xp.percentile(a[0], 30, method="inverted_cdf", weights=w[0])
    return plain, xp.nanquantile(a, EIGHTHS, 1, keepdims=True, **keywords), xp.nanpercentile(a, 50, **keywords)


def test_weights(device):
    compare(weighted, with_nans(noise((5, 12))), sample((5, 12), np.uint8), layout=False)


def test_weights_along_axes(device):
    a, w = noise((4, 3, 5)), sample((5, 4), np.uint8)
    compare(lambda xp, a: weigh(xp, a, [0, 2, 1], 1), a, layout=False)
    rows = a.transpose(1, 2, 0).reshape(3, -1)
    assert_same(weigh(bc, a, w, (2, 0)).get(), weigh(np, rows, w.ravel(), 1))


def test_a_zero_weight_is_never_chosen(device):
    weights = noise(20_000)
    weights[:5000] = weights[12_345:] = 0
    found = bc.quantile(bc.arange(weights.size), [0, 1], method="inverted_cdf", weights=weights)
    assert found.tolist() == [5000, 12_344]


def test_planned(planned_device):
    compare(long_rows, with_nans(noise((4, 5000))), layout=False)
    compare(weighted, with_nans(noise((5, 12))), sample((5, 12), np.uint8), layout=False)
    for method in "weibull", "closest_observation":
        compare(lambda xp, a, m=method: xp.nanquantile(a, [0, 1], 1, method=m), with_nans(noise((5, 6))), layout=False)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, out: xp.median(a, 0, out) is out,
        lambda xp, a, out: xp.median(a.astype(np.float32), 0, out[None], keepdims=True),
        lambda xp, a, out: xp.nanmedian(a, None, out[0, ...]),
        lambda xp, a, out: xp.quantile(a, 0.7, 0, out) is out,
        lambda xp, a, out: xp.quantile(a, [0.1, 0.7], None, out[:2], method="nearest"),
        lambda xp, a, out: xp.nanpercentile(a, 70, 0, out.astype(int)),
        lambda xp, a, out: xp.quantile(a, 0.7, 0, out.astype(np.float32)),
        lambda xp, a, out: (xp.median(a.copy(), overwrite_input=True), xp.median(3), xp.median(3, keepdims=True)),
        lambda xp, a, out: (xp.quantile(3, 0.5), xp.quantile(a, []), xp.quantile([1, 2], xp.asarray(0.5))),
        lambda xp, a, out: (xp.median(a[:0]), xp.median(a[:0], 0), xp.median(a[:0], 1), xp.nanmedian(a[:0], 0)),
        lambda xp, a, out: (xp.quantile(a[:0], [0.5], 1), xp.nanquantile(a[:0], [0.1, 0.5], 0)),
    ),
)
def test_outputs_and_small_inputs(device, function):
    compare(function, noise((4, 5)), np.zeros(5))


def test_an_empty_median_warns(device):
    with pytest.warns(RuntimeWarning, match="empty"):
        bc.median([])


def test_nothing_waits_and_a_median_moves_no_data(device):
    a = bc.asarray(noise(9000, np.float32))
    for _ in range(3):
        with bc.profile() as profile:
            results = bc.median(a), bc.nanmedian(a)
            bc.synchronize()
        assert profile.transfers == 0
        assert_same(results[0].get(), np.asarray(np.median(a.get())))


def weigh(xp, a, weights, axis=None):
    return xp.quantile(a, 0.5, axis, method="inverted_cdf", weights=weights)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.median(a, 2),
        lambda xp, a: xp.median(a, (0, 0)),
        lambda xp, a: xp.median(a, 0, a[0, :3]),
        lambda xp, a: xp.quantile(a, 1.5),
        lambda xp, a: xp.quantile(a, [0.5, NAN]),
        lambda xp, a: xp.quantile(a, a[0]),
        lambda xp, a: xp.nanpercentile(a, -1),
        lambda xp, a: xp.quantile(a, [[[0.5]]]),
        lambda xp, a: xp.quantile(a, 0.5, method="cubic"),
        lambda xp, a: xp.quantile(a * 1j, 0.5),
        lambda xp, a: xp.quantile(a > 1, 0.5),
        lambda xp, a: xp.quantile(a[:0], 0.5),
        lambda xp, a: xp.quantile(a, 0.5, 0, a[0].astype(int)),
        lambda xp, a: xp.quantile(a, 0.5, weights=a),
        lambda xp, a: weigh(xp, a, -a),
        lambda xp, a: weigh(xp, a, [1, 1, -1, 1], 0),
        lambda xp, a: weigh(xp, a, a[0]),
        lambda xp, a: weigh(xp, a, a[0], 0),
    ),
)
def test_errors(device, function):
    compare(function, noise((4, 5)), raises=True)


@pytest.mark.parametrize("weights", [[0, 0], [1, INF], [NAN, 1]])
def test_weights_must_have_a_finite_positive_sum(device, weights):
    for given in weights, bc.asarray(weights):
        with pytest.raises(bc.errors.ArgumentError, match="NaN, inf or were all zero"):
            weigh(bc, [1, 2], given)
