"""The elementwise special functions as ufuncs: their dtypes, keywords and errors."""

import pickle

import numpy as np
import pytest

import baracuda as bc
from baracuda._backends.cpu import toolchain
from baracuda.errors import DTypeError, UnavailableError
from tests.compare import DTYPES, FLOAT8_DTYPES, assert_same, cases, compare, noise
from tests.driver.support import run_python

scipy = pytest.importorskip("scipy.special")
UFUNCS = [name for name in bc.special.__all__ if isinstance(getattr(scipy, name), np.ufunc)]


def special(xp):
    return scipy if xp is np else bc.special


@pytest.mark.parametrize("name", UFUNCS)
def test_result_dtypes_are_scipys(name):
    ours, theirs = getattr(bc.special, name), getattr(scipy, name)
    assert (ours.__name__, ours.nin, ours.nout) == (theirs.__name__, theirs.nin, theirs.nout)
    assert pickle.loads(pickle.dumps(ours)) is ours
    # The order of SciPy's loops has changed between its versions, and decides what narrow operands become.
    same_order = ours.types[0] == theirs.types[0]
    for first in [*DTYPES, FLOAT8_DTYPES[3]] if same_order else map(np.dtype, "lfd"):
        for second in (first, np.dtype("f"), float, int) if same_order else (first,):
            operands = (first, second)[: ours.nin]
            if first.kind == "c" and not name.startswith("xlog"):
                with pytest.raises(DTypeError, match="not defined for complex"):
                    ours.resolve_dtypes((*operands, None))
            else:
                assert ours.resolve_dtypes((*operands, None)) == theirs.resolve_dtypes((*operands, None)), operands


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (special(xp).gamma(a.T), special(xp).gamma(a[::2, ::-1]), special(xp).gamma(a[:0])),
        lambda xp, a: (special(xp).gamma(a[0, 0]), special(xp).gamma(4), special(xp).gamma([1, 2.5])),
        lambda xp, a: (special(xp).beta(a, a[0]), special(xp).beta(2, a), special(xp).beta.outer(a[0], a[1])),
        lambda xp, a: (
            special(xp).erf(a.astype(int)),
            special(xp).erf(a, dtype=np.float32),
            special(xp).erf(a, order="F"),
        ),
        lambda xp, a: special(xp).gamma(a[::-1], out=a),
        lambda xp, a: special(xp).xlogy(a, 2, signature="dd->d"),
        lambda xp, a: special(xp).expit.at(a, ([0, 0, 1], [1, 1, 2])),
        lambda xp, a: special(xp).xlogy.reduce(a + 2),
        lambda xp, a: special(xp).xlogy.reduce(a + 2, 1, initial=2),
        lambda xp, a: (special(xp).xlogy.accumulate(a + 2, 1), special(xp).xlogy.reduceat(a + 2, [0, 2, 1], 1)),
        lambda xp, a: special(xp).beta.at(a[0], [0, 3, 0], a[1, :3]),
        lambda xp, a: (special(xp).xlogy(a - 1j, a * 1j), special(xp).xlog1py(a, a * (1e-9 + 2e-9j))),
        lambda xp, a: special(xp).xlogy(a * 0j, a * 0j),
    ),
)
def test_calls_are_scipys(device, function):
    compare(function, noise((3, 4)), ulps=8)


def test_where_leaves_the_rest_of_out(device):
    # SciPy's own ufuncs write out of bounds under a mask.
    host = noise(9)
    x = bc.asarray(host)
    assert bc.special.expit(x, x, where=x > 1.5) is x
    assert_same(x.get(), np.where(host > 1.5, scipy.expit(host), host), ulps=8)


def test_scipys_ufuncs_stay_on_the_device(device):
    assert isinstance(scipy.digamma(bc.ones(3)), bc.DeviceArray)


def test_complex_operands_compile(compiled_device):
    compare(lambda xp, z: (special(xp).xlogy(z, z), special(xp).xlog1py(z, z / 1e9)), noise(9, np.complex128), ulps=8)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: special(xp).gammaln(a * 1j),
        lambda xp, a: special(xp).erf(a, dtype=np.int32),
        lambda xp, a: special(xp).erf(a, dtype=np.float32, casting="safe"),
        lambda xp, a: special(xp).erf(a, out=a.astype(int)),
        lambda xp, a: special(xp).erf(a, casting="careful"),
        lambda xp, a: special(xp).erf(a, signature="dd->d"),
        lambda xp, a: special(xp).beta(a, a[:2]),
        lambda xp, a: special(xp).beta(a),
        lambda xp, a: special(xp).erf("one"),
    ),
)
def test_bad_calls_raise_what_scipy_does(device, function):
    compare(function, noise(3), raises=True)


def test_functions_fuse_with_their_neighbours(planned_device):
    host = noise(1000)
    x = bc.asarray(host)
    with bc.profile() as profile:
        result = (x * bc.special.erf(x / 2) + bc.special.expit(x)).get()
    assert profile.launches == 1
    assert_same(result, host * scipy.erf(host / 2) + scipy.expit(host), ulps=8)


def test_without_a_compiler_the_call_itself_says_what_to_install(monkeypatch):
    monkeypatch.setattr(toolchain, "find_compiler", lambda: None)
    monkeypatch.delenv("BARACUDA_CPU_JIT", raising=False)
    x = bc.asarray([0.0], device="cpu")
    assert (bc.special.erf(x).tolist(), bc.special.expit(x).tolist()) == ([0], [0.5])
    for call in (lambda: bc.special.gamma(x), lambda: bc.special.gamma.at(x, [0])):
        with pytest.raises(UnavailableError, match=r"install g\+\+"):
            call()


def test_scipy_is_not_imported():
    script = "import sys, baracuda as bc; bc.special.erf([1.0]).get(); assert 'scipy' not in sys.modules"
    run_python(script)
