import numpy as np
import pytest

import baracuda as bc
from baracuda._engine import devices
from tests.compare import cases, compare, noise, sample
from tests.conftest import open_device

UNEVEN = np.cumsum(noise(6, seed=3))
POINTS = np.array([-np.inf, -1, 0, 0.3, 1, 1.1, 2, 2.9, 4, 4.5, 7, 8, np.inf, np.nan])
KNOTS = np.array([0.0, 1, 2, 2, 4, 7])

FUNCTIONS = cases(
    lambda xp, a, t: (xp.diff(a), xp.diff(a, 2, 0), xp.diff(a, 0), xp.diff(t, 20), xp.diff(a > 1.5)),
    lambda xp, a, t: (xp.diff(a.T, axis=0, prepend=0), xp.diff(t, append=[1.5, 2])),
    lambda xp, a, t: (xp.ediff1d(a.T), xp.ediff1d(t, 1, [[2, 3]]), xp.ediff1d(t[:0], to_begin=t), xp.ediff1d(5)),
    lambda xp, a, t: (xp.gradient(a), xp.gradient(a.T, 0.3), xp.gradient(a, 2, np.float32(0.1), edge_order=2)),
    lambda xp, a, t: (xp.gradient(a, t, axis=1), xp.gradient(a.T, t, axis=0, edge_order=2), xp.gradient(t[:2], t[:2])),
    lambda xp, a, t: xp.gradient(a, UNEVEN, [0, 3, 6, 9], axis=(1, 0), edge_order=2),
    lambda xp, a, t: (xp.gradient(a.astype("f4"), t, axis=1), xp.gradient((t * 20).astype("u1")[::-1], t[0])),
    lambda xp, a, t: [xp.gradient([1, 2, np.inf, 4, 5, 6], x) for x in (xp.arange(6) * 3, np.arange(6), t)],
    lambda xp, a, t: (xp.unwrap(a * 9), xp.unwrap(a.T * 9, 4, 0), xp.unwrap(t[:1]), xp.unwrap(t[:0])),
    lambda xp, a, t: [xp.unwrap([0, 2, 0, 3, 9, 4, -8], period=period) for period in (4, 5, 2.5, np.int8(6))],
)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_differences(device, function):
    # A running sum of corrections may be added in another order. The rest is exact.
    compare(function, noise((4, 6)), UNEVEN, atol=1e-14 if "unwrap" in function.__code__.co_names else 0)


def test_trapezoid(device):
    def integrals(xp, a, t):
        plain = xp.trapezoid(a), xp.trapezoid(a, dx=0.1, axis=0), xp.trapezoid(t[:1]), xp.trapezoid([1, 2], [4, 8])
        return plain, xp.trapezoid(a, t), xp.trapezoid(a.T, t, axis=0), xp.trapezoid(t, a.cumsum(1))

    compare(integrals, noise((4, 6)), UNEVEN, ulps=4)


def interpolations(xp, x, knots, values):
    return (
        xp.interp(x, knots, values),
        xp.interp(x.reshape(2, 7).T, knots, values, -5, knots[1]),
        xp.interp(x, knots[:1], values[:1], right=9),
        xp.interp(x, knots[-2:], values[-2:]),
        xp.interp(x, knots[[4, 0, 5, 2]], values[:4], left=3, period=-5.5),
        xp.interp(0.7, knots, values),
        xp.interp([], knots, values),
    )


@pytest.mark.parametrize(
    "values",
    [noise(6), noise(6, np.complex64), sample(6, np.int8), np.array([1, np.inf, np.inf, np.nan, 2, -np.inf])],
    ids=["real", "complex", "integer", "special"],
)
def test_interp_rounds_as_numpy_does(device, values, monkeypatch):
    compare(interpolations, POINTS, KNOTS, values)
    if device == "cpu":  # which is NumPy itself, so try the GPU's formula too
        monkeypatch.setattr(devices, "_default", open_device("planned"))
        compare(interpolations, POINTS, KNOTS, values)


def test_interp_between_infinite_knots(device):
    compare(lambda xp, x: xp.interp(x, [-np.inf, 1, np.inf], [2, 2, 3]), POINTS)


def test_interp_stays_in_range_whatever_the_knots_are(planned_device):
    compare(interpolations, POINTS, KNOTS, noise(6))
    assert bc.interp(POINTS, [5, np.nan, 1, -np.inf], [1, 1, 1, 1])[:-1].tolist() == [1] * 13


def test_planned(planned_device):
    def several(xp, a, t):
        return xp.gradient(a, 0.5, t, edge_order=2), xp.unwrap(a * 9), xp.ediff1d(t, 1, 2)

    compare(several, noise((4, 6)), UNEVEN, atol=1e-14)


def test_nothing_waits_and_results_stay_on_the_operands_device():
    t = bc.asarray(UNEVEN, device=open_device("planned"))
    with bc.profile() as profile:
        results = [bc.gradient(t, t), bc.interp(t, t, t, period=3), bc.unwrap(t), bc.trapezoid(t, t)]
    assert profile.transfers == 0
    results += [bc.gradient(UNEVEN, t), bc.interp(1, UNEVEN, t), bc.diff([1], prepend=t), bc.trapezoid(UNEVEN, dx=t[0])]
    assert {each.device for each in results} == {"planned"}


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, t: xp.diff(a, -1),
        lambda xp, a, t: xp.diff(t[0]),
        lambda xp, a, t: xp.ediff1d(t, 1j),
        lambda xp, a, t: xp.ediff1d(t > 3),
        lambda xp, a, t: xp.gradient(a, t),
        lambda xp, a, t: xp.gradient(a, t, t),
        lambda xp, a, t: xp.gradient(t, a),
        lambda xp, a, t: xp.gradient(t[:2], edge_order=2),
        lambda xp, a, t: xp.gradient(t, edge_order=3),
        lambda xp, a, t: xp.gradient(t, 0, edge_order=2),
        lambda xp, a, t: xp.gradient(a, axis=(0, 0)),
        lambda xp, a, t: xp.trapezoid(a, t, axis=0),
        lambda xp, a, t: xp.trapezoid(t[0]),
        lambda xp, a, t: xp.unwrap(t * 1j),
        lambda xp, a, t: xp.interp(a, t, t[1:]),
        lambda xp, a, t: xp.interp(t, a, a),
        lambda xp, a, t: xp.interp(t, [], []),
        lambda xp, a, t: xp.interp(t * 1j, t, t),
        lambda xp, a, t: xp.interp(t, t, t, left=1j),
        lambda xp, a, t: xp.interp(t, t, t, right=t),
        lambda xp, a, t: xp.interp(t, t, t, period=0),
    ),
)
def test_errors(device, function):
    compare(function, noise((4, 6)), UNEVEN, raises=True)


@pytest.mark.parametrize("dtype", [bc.bfloat16, bc.float8_e4m3fn])
def test_the_gradient_of_a_type_from_ml_dtypes_is_float64(device, dtype):
    compare(lambda xp, a: xp.gradient(a), np.array([1, 2, 5, 7], dtype))


def test_interp_is_one_pass_on_the_cpu():
    x = np.linspace(-1, 9, 140_000).reshape(2, -1)
    arrays = [bc.asarray(each, device="cpu") for each in (x, KNOTS, noise(6))]
    with bc.profile() as profile:
        found = bc.interp(*arrays, left=-1)
    assert profile.launches <= 3
    np.testing.assert_array_equal(found.get(), np.interp(x, KNOTS, noise(6), left=-1))
