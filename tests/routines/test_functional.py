import math
import warnings

import numpy as np
import pytest

import baracuda as bc
from tests.compare import assert_same, cases, compare, noise, sample

pytestmark = pytest.mark.usefixtures("device")

SCALE = 3


def _twice(x, offset=1):
    return 2 * x + offset


def _steps(x, y):
    if x > y:
        return x - y
    elif x == 0 or y < -2:
        return 7
    total = x + y
    return total * SCALE


LIFTED = cases(
    lambda x, y: x * y + 1,
    lambda x, y: 2.5,
    lambda x, y: (x + 100) * 100 // 99,
    lambda x, y: (x / 4, y // 2, x % 3),
    lambda x, y: x / y if y else 0.0,
    lambda x, y: max(x, y, 0) - min(abs(x), 2),
    lambda x, y: -1 < x < y,
    lambda x, y: (x > 0) & (y > 0),
    lambda x, y: math.sqrt(x) if x >= 0 else -(y**2) / 1,
    lambda x, y: np.hypot(x, y) + math.pi,
    lambda x, y: int(x / 3) + round(y / 2) + math.floor(float(x) / 2),
    lambda x, y: _twice(x) + _twice(y, offset=0.5),
    _steps,
)


@pytest.mark.parametrize("function", LIFTED)
def test_vectorize_keeps_plain_functions_on_the_device(function):
    for dtype in np.int8, np.float32:
        with bc.config.set_host_copies("error"):
            compare(lambda xp, a, b: xp.vectorize(function)(a, b), sample((5, 4), dtype), sample(4, dtype, 1), ulps=2)


def test_vectorized_arithmetic_is_one_kernel_with_no_wait():
    x = bc.asarray(noise(1 << 16))
    with bc.profile() as profile:
        y = bc.vectorize(lambda x: x * x - 2 * x + 1)(x)
    assert (profile.launches, profile.transfers) == (1, 0)
    assert y.shape == x.shape


def _collatz(n):
    count = 0
    while n > 1:
        n, count = 3 * n + 1 if n % 2 else n // 2, count + 1
    return count


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (_collatz, [3, 7, 27]),
        (lambda x: len(str(x)), [1, 22, 333]),
        (lambda x: isinstance(x, int), [1, 2]),
        (lambda x: x * x % 1000, [3, 2**40 + 1]),
        (lambda x: x == 2.0**53, [1, 2**53 + 1]),
        (lambda x: x // 2, np.array([1, 2**64 - 1], np.uint64)),
        (lambda x: x * 1j, [1.0, 2.0]),
        (lambda x: 2**x, [1, -1]),
        (lambda x: (x > 0) + (x > 1), [0, 1, 2]),
    ],
)
def test_vectorize_gives_pythons_answer_where_arrays_would_not(function, values):
    compare(lambda xp, a: xp.vectorize(function)(a), np.array(values))


@pytest.mark.parametrize(
    ("function", "otypes", "error"),
    [
        (lambda x: 1 / x, None, ZeroDivisionError),
        (math.log, None, ValueError),
        (lambda x: 10.0 ** (400 - 400 * x), None, OverflowError),
        (lambda x: 300 * x, "b", OverflowError),
        (lambda x: math.nan * x, "l", ValueError),
    ],
)
@pytest.mark.filterwarnings("ignore:vectorize")
def test_vectorize_raises_what_python_does(function, otypes, error):
    for xp in np, bc:
        with pytest.raises(error):
            xp.vectorize(function, otypes)(xp.asarray([1.0, 0.0]))


def test_side_effects_happen_for_each_element_after_one_warning(first_warning):
    seen = []
    function = bc.vectorize(lambda x: seen.append(x) or x, otypes=[float])
    with pytest.warns(UserWarning, match="runs on the host") as caught:
        function(bc.arange(3))
        function(bc.arange(2))
    assert seen == [0, 1, 2, 0, 1]
    assert [each.filename for each in caught] == [__file__]
    with bc.config.set_host_copies("error"), pytest.raises(bc.errors.ExchangeError):
        function(bc.arange(3))


def _polynomial(coefficients, x):
    return sum(each * x**power for power, each in enumerate(coefficients))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (xp.vectorize(_twice)(a.T), xp.vectorize(_twice)(1.5), xp.vectorize(_twice)([1, 2.5])),
        lambda xp, a: (xp.vectorize(_twice, "b")(a, offset=a[0]), xp.vectorize(_twice, [bool])(a[:0])),
        lambda xp, a: (xp.vectorize(math.fabs)(a), xp.vectorize(xp.negative)(a), xp.vectorize(len)(["a", "bc"])),
        lambda xp, a: xp.vectorize(_twice, excluded=["offset"], cache=True)(a, offset=2),
        lambda xp, a: xp.vectorize(_polynomial, excluded={0})([1, 2, 3], a),
        lambda xp, a: xp.vectorize(otypes=[np.float32])(_twice)(a),
        lambda xp, a: (xp.vectorize(_twice, doc="text").__doc__, xp.vectorize(_twice).__name__),
        lambda xp, a: xp.vectorize(lambda: 3)(),
        lambda xp, a: xp.vectorize(lambda m, v: m @ v, signature="(m, n), (n) -> (m)")(a, a[:, None]),
        lambda xp, a: xp.vectorize(lambda v, k: (v[1:] * k, 2), "fi", signature="(n),()->(k),()")(a, a[:, 0]),
        lambda xp, a: xp.vectorize(lambda v: v, "f", signature="(n)->(n)")(a[:0]),
        lambda xp, a: [xp.apply_along_axis(f, axis, a) for f in (xp.sum, np.sort, xp.flip) for axis in (0, 1)],
        lambda xp, a: xp.apply_along_axis(lambda v, k, by: xp.outer(v, v[:k]) * by, 0, a, 1, by=2),
        lambda xp, a: (xp.apply_along_axis(lambda v: [v[0], 1], -1, a), xp.apply_along_axis(xp.max, 0, a[0])),
        lambda xp, a: (xp.apply_over_axes(xp.sum, a, [0, -1]), xp.apply_over_axes(xp.cumsum, a, 1)),
        lambda xp, a: xp.piecewise(a, [a < 0, a > 1], [lambda v: -v, 2.5, lambda v: v - v.max()]),
        lambda xp, a: xp.piecewise(a[0], a[0] < 0, [lambda v, k, by: v * k + by], 2, by=1),
        lambda xp, a: xp.piecewise(a[0], [True, False, True], [1, 2]),
        lambda xp, a: xp.piecewise(a, xp.stack([a > 9, a > 0]), [lambda v: v.max(), 1]),
        lambda xp, a: (xp.piecewise(2.0, [False, True], [1, lambda v: v * 3]), xp.piecewise(2, True, [5])),
    ),
)
def test_keywords(function):
    compare(function, sample((2, 3)))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.vectorize(3),
        lambda xp, a: xp.vectorize(_twice, otypes="z"),
        lambda xp, a: xp.vectorize(_twice, otypes=3),
        lambda xp, a: xp.vectorize(_twice)(a[:0]),
        lambda xp, a: xp.vectorize(_twice)(a, a.T),
        lambda xp, a: xp.vectorize(_twice, signature="(n)"),
        lambda xp, a: xp.vectorize(_twice, signature="(n),(n)->(n)")(a),
        lambda xp, a: xp.vectorize(_twice, signature="(n),(n)->(n)")(a, a.T),
        lambda xp, a: xp.vectorize(_twice, signature="(m,n)->(m,n)")(a[0]),
        lambda xp, a: xp.vectorize(_twice, signature="(n)->(n),(n)")(a),
        lambda xp, a: xp.vectorize(_twice, "f", signature="(n)->(k)")(a[:0]),
        lambda xp, a: xp.apply_along_axis(xp.sum, 2, a),
        lambda xp, a: xp.apply_along_axis(xp.sum, 1, a[:0]),
        lambda xp, a: xp.apply_over_axes(lambda a, axis: a.sum(), a, 0),
        lambda xp, a: xp.piecewise(a, [a < 0], [1, 2, 3]),
        lambda xp, a: xp.piecewise(a, [a.T > 9], [abs]),
        lambda xp, a: xp.frompyfunc(3, 1, 1),
        lambda xp, a: xp.setbufsize(10**9),
        lambda xp, a: xp.seterrcall(3),
    ),
)
def test_errors(function):
    compare(function, sample((2, 3)), raises=True)


def test_results_that_are_not_numbers_are_refused():
    with warnings.catch_warnings(action="ignore"), pytest.raises(bc.errors.DTypeError):
        bc.vectorize(lambda x: "yes" if x else "no")(bc.arange(2))


def test_frompyfunc_gives_objects_on_the_host(first_warning):
    with pytest.warns(UserWarning, match="runs on the host"):
        result = bc.frompyfunc(hex, 1, 1)(bc.arange(9, 11))
    assert type(result) is np.ndarray and result.tolist() == ["0x9", "0xa"]


def test_a_known_function_takes_all_rows_at_once():
    host = sample((500, 4))
    x = bc.asarray(host)
    with bc.profile() as profile:
        result = bc.apply_along_axis(np.max, 1, x)
    assert profile.launches <= 2
    assert_same(result.get(), host.max(1))


def test_the_error_callback_and_buffer_size_are_numpys():
    with np.errstate():
        assert bc.seterrcall(print) is None
        assert bc.geterrcall() is np.geterrcall() is print
        assert bc.setbufsize(4096) == 8192
        assert bc.getbufsize() == np.getbufsize() == 4096
