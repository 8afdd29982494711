import pickle

import numpy as np
import pytest

import baracuda as bc
from baracuda.errors import ExchangeError
from tests.compare import cases, compare, noise
from tests.conftest import open_device

pytestmark = pytest.mark.filterwarnings("ignore:.*runs on the host")

BASES = {
    "poly": ("polynomial", "Polynomial"),
    "cheb": ("chebyshev", "Chebyshev"),
    "leg": ("legendre", "Legendre"),
    "lag": ("laguerre", "Laguerre"),
    "herm": ("hermite", "Hermite"),
    "herme": ("hermite_e", "HermiteE"),
}
X, Y, C = noise(20) - 1.5, noise(20, seed=1) - 1.5, noise((4, 3, 2), seed=2)


@pytest.fixture(params=BASES)
def prefix(request):
    return request.param


def lookup(xp, prefix):
    """Return the function that finds, say, ``chebval`` from "val"."""
    return lambda name: getattr(getattr(xp.polynomial, BASES[prefix][0]), prefix + name)


@pytest.mark.parametrize("module", [*(name for name, _ in BASES.values()), "polyutils"])
def test_every_name_of_numpys_exists(module):
    assert not set(getattr(np.polynomial, module).__all__) - set(getattr(bc.polynomial, module).__all__)


def test_evaluation(device, prefix):
    def values(xp, x, y, c):
        f = lookup(xp, prefix)
        vectors = [f("val")(x, each) for each in (c[:, 0, 0], [1, 2, 3, 4, 5, 6], [2], 2.5, [1, 1j])]
        others = f("val")(0.3, [1, 2, 3]), f("val")(x, c), f("val")(x[:2], c, False), f("val")([], c[0])
        several = f("val2d")(x, y, c[0]), f("val3d")(x, y, x, c), f("grid2d")(x, [1, 2], c), f("grid3d")(x, y, 2, c)
        return vectors, others, several

    # Before 2.3, NumPy rounds a Legendre series in another order.
    compare(values, X, Y, C, atol=1e-13 if prefix == "leg" else 1e-300)


def test_vandermonde_matrices(device, prefix):
    def tables(xp, x, y):
        f = lookup(xp, prefix)
        single = f("vander")(x, 5), f("vander")(x.astype("f4").reshape(4, 5), 1), f("vander")(2, 0), f("vander")([], 2)
        return single, f("vander2d")(x, y, [1, 2]), f("vander3d")(x, y, x, (1, 0, 2))

    compare(tables, X, Y)


@pytest.mark.parametrize("prefix", list(BASES)[1:])
def test_weights(device, prefix):
    compare(lambda xp, x: lookup(xp, prefix)("weight")(x), X, ulps=4)


def test_fitting(device, prefix):
    def fits(xp, x, y):
        fit = lookup(xp, prefix)("fit")
        return fit(x, y, 2), fit(x, xp.stack((y, x), 1), [2, 0], w=y + 1), fit(x, y, 1, 1e-9, True)

    compare(fits, X, Y, atol=1e-11)


def test_algebra_takes_and_gives_device_arrays(device, prefix):
    def results(xp, c):
        f = lookup(xp, prefix)
        return f("mul")(c, [1, 2]), f("div")(c, c[:2]), f("der")(c, m=2), f("int")(c, k=[c[0]]), f("roots")(c[:2])

    compare(results, C[:, 0, 0], layout=False)


@pytest.mark.parametrize(
    "algebra",
    cases(
        lambda P, c: P.legendre.legder(c),
        lambda P, c: P.polynomial.polyint([1, 2], k=[c[0]]),
        lambda P, c: P.Hermite(c),
        lambda P, c: P.Polynomial([1, 2]) / c[0],
        lambda P, c: P.Polynomial([1, 2]) + c,
        lambda P, c: P.chebyshev.chebval(P.Polynomial([1, 2]), c),
        lambda P, c: P.chebyshev.chebinterpolate(bc.exp, 2),
    ),
)
def test_algebra_says_once_that_it_leaves_the_device(device, first_warning, algebra):
    c = bc.arange(1.0, 4.0)
    with bc.config.set_host_copies("error"), pytest.raises(ExchangeError):
        algebra(bc.polynomial, c)
    with pytest.warns(UserWarning, match="runs on the host") as caught:
        for _ in range(2):
            algebra(bc.polynomial, c)
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_fitting_evaluating_and_host_coefficients_are_quiet(device, first_warning):
    x = bc.asarray(X)
    with bc.config.set_host_copies("error"):
        bc.polynomial.Chebyshev.fit(x, x * x, 2).deriv()(x)
        bc.polynomial.polynomial.polyder([1, 2, 3])


def test_classes(device, prefix):
    ours, theirs = (getattr(xp.polynomial, BASES[prefix][1]) for xp in (bc, np))
    x = bc.asarray(X)
    p, wanted = ours.fit(x, bc.asarray(Y), 3), theirs.fit(X, Y, 3)
    np.testing.assert_array_equal(p.domain, wanted.domain)
    np.testing.assert_allclose(p.coef, wanted.coef, atol=1e-11)
    wanted = theirs(p.coef, p.domain)
    for change in (lambda s: s, lambda s: (s * s - 2).deriv(), lambda s: s.convert(), lambda s: s(s)):
        changed = change(p)
        assert type(changed) is ours
        np.testing.assert_allclose(changed(x).get(), change(wanted)(X), atol=1e-14)
    assert pickle.loads(pickle.dumps(p)) == p
    assert repr(ours(bc.asarray([1, 2]))) == repr(theirs([1, 2]))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda P, x, y: (P.polynomial.polyvalfromroots(x, [1, 2]), P.polynomial.polyvalfromroots(x, y[:3])),
        lambda P, x, y: (P.polynomial.polyvalfromroots(2, y[:3]), P.polynomial.polyvalfromroots(x, y[None], False)),
        lambda P, x, y: (P.polyutils.getdomain(x), P.polyutils.getdomain(x + 1j * y), P.polyutils.getdomain([1, 2])),
        lambda P, x, y: (P.polyutils.mapdomain(x, y[:2], [0, 1]), P.Polynomial([1, 2], [0, 3])(0.5)),
        lambda P, x, y: (P.Legendre([1, 2, 3]).linspace(5), (P.Polynomial([1, 2]) * x[0] / y[0])(x)),
        lambda P, x, y: (P.chebyshev.chebinterpolate(lambda t, k: t * t * k, 3, (x[0],)), P.legendre.leggauss(3)),
        lambda P, x, y: P.Chebyshev.interpolate(lambda t: t * t, 2, [0, 3])(x),
        lambda P, x, y: (P.Polynomial.fit(x, y, 2, [], full=True)[1][:3], P.Polynomial.fit([2, 2], [1, 3], 0)(x)),
        lambda P, x, y: P.chebyshev.chebval(P.Polynomial([1, 2]), y[:3])(x),
    ),
)
def test_the_rest(device, function):
    compare(lambda xp, x, y: function(xp.polynomial, x, y), X, Y, atol=1e-12)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda P, x: P.chebyshev.chebval(x, []),
        lambda P, x: P.chebyshev.chebval2d(x, x[1:], [[1]]),
        lambda P, x: P.chebyshev.chebvander(x, -1),
        lambda P, x: P.chebyshev.chebvander(x, 1.5),
        lambda P, x: P.chebyshev.chebvander(x, 10**13),
        lambda P, x: P.chebyshev.chebvander2d(x, x, [1]),
        lambda P, x: P.chebyshev.chebfit(x, x, [-1]),
        lambda P, x: P.chebyshev.chebfit(x, x, 1.5),
        lambda P, x: P.chebyshev.chebfit(x, x[1:], 1),
        lambda P, x: P.chebyshev.chebdiv(x, [0]),
        lambda P, x: P.chebyshev.chebder(x, -1),
        lambda P, x: P.polynomial.polyvalfromroots(x, x, False),
        lambda P, x: P.Polynomial([]),
        lambda P, x: P.Polynomial.fit([], [], 1),
    ),
)
def test_errors(device, function):
    compare(lambda xp, x: function(xp.polynomial, x), X, raises=True)


def test_a_series_is_evaluated_in_one_kernel(prefix):
    host, name = noise(20_000), BASES[prefix][1]
    x = bc.asarray(host, device=open_device("planned"))
    with bc.profile() as profile:
        values = getattr(bc.polynomial, name)(X[:10], [1, 2])(x).get()
    assert (profile.launches, profile.transfers) == (1, 1)
    np.testing.assert_allclose(values, getattr(np.polynomial, name)(X[:10], [1, 2])(host), atol=1e-13)
