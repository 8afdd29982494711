import pickle

import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases, compare, noise, sample
from tests.conftest import open_device
from tests.driver.support import run_python

P, Q = np.array([2, 0, -3, 1, 5]), np.array([0.0, 4, -1.5])


def unwrapped(xp, value):
    if isinstance(value, tuple):
        return tuple(unwrapped(xp, each) for each in value)
    return ("poly1d", value.coeffs, value.variable) if isinstance(value, xp.poly1d) else value


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, p, q: (xp.polyval(p, q), xp.polyval([1, 2.5], p), xp.polyval(p, 3), xp.polyval([], q)),
        lambda xp, p, q: (xp.polyval(P, q.astype("f4")), xp.polyval(xp.ones((2, 3)), q), xp.polyval(Q, np.inf)),
        lambda xp, p, q: (xp.polyadd(p, q), xp.polysub(q, p), xp.polyadd(1, p), xp.polysub(p, p)),
        lambda xp, p, q: (xp.polymul(p, q), xp.polymul([0, 0], p), xp.polymul(2, [0, 1, 2])),
        lambda xp, p, q: (xp.polydiv(p, q[1:]), xp.polydiv(q, p), xp.polydiv(xp.polymul(p, q), p), xp.polydiv(p, 2)),
        lambda xp, p, q: (xp.polyder(p), xp.polyder(q, 2), xp.polyder(p, 0), xp.polyder(p, 9)),
        lambda xp, p, q: (xp.polyint(p), xp.polyint(p, 2, 3), xp.polyint(p, 3, q), xp.polyint(p, 0)),
        lambda xp, p, q: (xp.poly(p), xp.poly(q.astype("f4")), xp.poly([1j, 2, -1j]), xp.poly([1j, 2]), xp.poly([])),
        lambda xp, p, q: (xp.polyadd(xp.poly1d(p), q), xp.polydiv(p, xp.poly1d(q)), xp.polyval(p, xp.poly1d(q))),
        lambda xp, p, q: (xp.poly1d(q, variable="z"), xp.poly1d(p, True), xp.poly1d([0, 0]), xp.poly1d(xp.poly1d(3))),
    ),
)
def test_functions(device, function):
    compare(lambda xp, p, q: unwrapped(xp, function(xp, p, q)), P, Q, atol=1e-300)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda p, q: (p + q, p - p, 1 - p, p + [1, 2], -p, +p),  # noqa: RUF005
        lambda p, q: (p * q, p * 0, 2.5 * p, [1, 1] * p, p**3, p**0, p * q[0]),
        lambda p, q: (p / q, p / 2, 2 / q, [1, 2, 3] / q),
        lambda p, q: (p(2), p([1, 2.5]), p(q), p.deriv(2), p.integ(k=1), p.c, p.o),
        lambda p, q: (p[0], p[4], p[5], p[-1], len(p), tuple(q), str(p), repr(q), bool(p == q), p != p, p == 1),
        lambda p, q: (p.__setitem__(1, 7), q.__setitem__(3, 2), p, q),
    ),
)
def test_objects(device, function):
    compare(lambda xp: unwrapped(xp, function(xp.poly1d(P.copy()), xp.poly1d(Q.copy()))), atol=1e-300)


def test_an_object_converts_pickles_and_changes_in_place(device):
    p = bc.poly1d(np.poly1d(P))
    p.coeffs *= 2
    assert np.asarray(pickle.loads(pickle.dumps(p))).tolist() == (2 * P).tolist()
    with pytest.raises(AttributeError, match="cannot be replaced"):
        p.coeffs = p.coeffs + 1


def test_roots(device):
    def found(xp):
        polynomials = [0, 1, -3, 2, 0], np.float32([1, -5, 4]), [1j, 2], [0, 0], [3, 0], [3]
        return [xp.sort(xp.roots(each)) for each in polynomials], xp.sort(xp.poly1d([1, 0, 4]).r.imag)

    compare(found, ulps=64)
    compare(lambda xp, a: xp.poly(a + a.T), sample((3, 3)), atol=1e-11)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, x, y: (xp.polyfit(x, y[:, 0], 2), xp.polyfit(x, y, 0), xp.polyfit([0, 1, 2], [1, 3, 5], 1)),
        lambda xp, x, y: (xp.polyfit(x, y, 2, w=x), xp.polyfit(x, y, 2, 1e-9, True), xp.polyfit(x, y * 1j, 1)),
        lambda xp, x, y: (xp.polyfit(x, y, 1, cov=True), xp.polyfit(x, y[:, 0], 1, w=x, cov="unscaled")),
    ),
)
def test_polyfit(device, function):
    compare(function, noise(20), noise((20, 2), seed=1), atol=1e-11)


def test_a_deficient_rank_is_warned_of(device):
    with pytest.warns(np.exceptions.RankWarning):
        bc.polyfit([1, 1, 2], [1, 2, 3], 2)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, p: xp.polyval(p[0], p),
        lambda xp, p: xp.polydiv(p, []),
        lambda xp, p: xp.polyder(p, -1),
        lambda xp, p: xp.polyint(p, 3, [1, 2]),
        lambda xp, p: xp.poly(p[None]),
        lambda xp, p: xp.roots(p[None]),
        lambda xp, p: xp.poly1d(p[None]),
        lambda xp, p: xp.poly1d(p) ** -1,
        lambda xp, p: xp.poly1d(p).__setitem__(-1, 1),
        lambda xp, p: xp.polyfit(p, p, -1),
        lambda xp, p: xp.polyfit(p[:0], p[:0], 1),
        lambda xp, p: xp.polyfit(p, p[1:], 1),
        lambda xp, p: xp.polyfit(p, p, 1, w=p[1:]),
        lambda xp, p: xp.polyfit(p, p, 4, cov=True),
    ),
)
def test_errors(device, function):
    compare(function, P, raises=True)


@pytest.mark.parametrize("on_device", [False, True])
def test_evaluation_is_one_kernel(on_device):
    planned, host, coefficients = open_device("planned"), noise(20_000), noise(30)
    x, p = bc.asarray(host, device=planned), bc.asarray(coefficients, device=planned) if on_device else coefficients
    with bc.profile() as profile:
        values = bc.polyval(p, x).get()
    assert (profile.launches, profile.transfers) == (1, 1)
    np.testing.assert_array_equal(values, np.polyval(coefficients, host))


def test_linalg_is_imported_only_when_needed():
    program = "import sys, baracuda as bc; bc.poly1d([1, 2])(3); assert 'baracuda.linalg' not in sys.modules"
    run_python(program)
