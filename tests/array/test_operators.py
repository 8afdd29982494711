import array
import collections
import operator

import numpy as np
import pytest

import baracuda as bc
from tests.compare import DTYPES, assert_same, cases, compare, sample

pytestmark = pytest.mark.usefixtures("device")

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]


def operands(dtype):
    return abs(sample((2, 3), dtype)) + dtype(1), abs(sample(3, dtype, 1)) + dtype(1)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
def test_binary_operators(name, dtype):
    function = getattr(operator, f"__{name}__")

    def forms(xp, a, b):
        # The second round takes the short path.
        return [(function(a, b), function(a, 3), function(3, a)) for _ in range(2)]

    compare(forms, *operands(dtype), raises=None, ulps=4 * (name == "pow"))


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
@pytest.mark.parametrize("name", ARITHMETIC)
def test_in_place_operators(name, dtype):
    function = getattr(operator, f"__i{name}__")

    def forms(xp, a, b):
        return [(function(c, other) is c, c) for other in (b, b, 2, 2) for c in [a.copy()]]

    compare(forms, *operands(dtype), raises=None, ulps=4 * (name == "pow"))


@pytest.mark.parametrize("function", [operator.neg, operator.pos, operator.abs, operator.invert])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float64])
def test_unary_operators(function, dtype):
    compare(lambda xp, a: (function(a), function(a), function(a[0])), sample(5, dtype), raises=None)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_promotion(dtype):
    others = [True, 2, 2.5, 1j, np.float32(2), np.int16(2), *(sample(3, each) for each in DTYPES)]
    host = sample(3, dtype)
    array = bc.asarray(host)
    for other in others:
        # Only the dtype is read, so nothing need be compiled.
        assert (array * other).dtype == (host * other).dtype, other


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (a + np.ones(3), np.ones(3) + a, np.float32(2) * a, np.ones((2, 1)) < a, np.int64(1) == a),
        lambda xp, a: (a * [1, 2, 3], (1, 2, 3) - a, a + range(3), divmod(a, 3), divmod(7, a + 9)),
        lambda xp, a: (a.T + 1, a.T + a.T, a.T + a.T.copy(), a[:, ::-1] * 2, a[:0] + 1),
        lambda xp, a: (a[0, 0] + 1, xp.asarray(2.0) * a[0, 0], sum(a), max(a[0])),
        lambda xp, a: (operator.iadd(a[0], a[0, ::-1]), operator.imul(a, a[0]), operator.iadd(a[0, 0], 1)),
    ),
)
def test_operands(function):
    compare(function, sample((2, 3), np.float32))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: a + a.T,
        lambda xp, a: a + 300,
        lambda xp, a: a**-1,
        lambda xp, a: a**a,
        lambda xp, a: operator.iadd(a, 0.5),
        lambda xp, a: operator.iadd(a[0], a),
        lambda xp, a: bool(a),
        lambda xp, a: float(a),
        lambda xp, a: hash(a),
        lambda xp, a: len(a[0, 0, ...]),
    ),
)
def test_errors(function):
    compare(function, sample((2, 3), np.int8), raises=True)


def test_operators_give_way_to_a_class_that_asks():
    class Other:
        __array_ufunc__ = None

        def __radd__(self, array):
            return "add"

        def __rmatmul__(self, array):
            return "matmul"

    assert (bc.ones(2) + Other(), bc.ones(2) @ Other()) == ("add", "matmul")
    with pytest.raises(TypeError):
        bc.ones(2) @ object()


@pytest.mark.parametrize(
    "function",
    cases(
        lambda a: np.square(a),
        lambda a: np.sum(a),
        lambda a: np.sum(a, axis=1, keepdims=True, where=np.array([True, False, True, True])),
        lambda a: np.mean(a, 0),
        lambda a: np.var(a, 1),
        lambda a: np.max(a, 1, initial=2),
        lambda a: np.any(a, 0),
        lambda a: np.all(a),
        lambda a: np.argmin(a, 1),
        lambda a: np.cumsum(a),
        lambda a: np.sort(a),
        lambda a: np.argsort(a, kind="stable"),
        lambda a: np.reshape(a, -1),
        lambda a: np.transpose(a),
        lambda a: np.moveaxis(a, 0, 1),
        lambda a: np.squeeze(a[:1]),
        lambda a: np.clip(a, 1, 2),
        lambda a: np.round(a, 1),
        lambda a: np.take(a, [1, 2]),
        lambda a: np.real(a),
        lambda a: np.nonzero(a)[1],
        lambda a: np.concatenate([a, a]),
    ),
)
def test_numpys_own_functions_give_the_right_answer(function):
    host = sample((2, 4))
    assert_same(np.asarray(function(bc.asarray(host))), np.asarray(function(host)))


@pytest.mark.parametrize("other", [None, "a", b"a", object()], ids=["None", "str", "bytes", "object"])
def test_no_element_equals_what_is_not_a_number(other):
    compare(lambda xp, a: (a == other, a != other, other == a, a[a > 0] != other), sample((2, 3)))


@pytest.mark.parametrize("other", [collections.deque([1, 2]), array.array("f", [1, 2]), bytearray(b"ab"), range(2)])
def test_any_sequence_is_an_operand(other):
    compare(lambda xp, a: (a * other, other - a, a == other, a @ other, other @ a), sample((2, 2), np.int16))


def test_an_integer_scalar_repeats_any_sequence():
    compare(lambda xp, a: a[2] * collections.deque([1]), np.arange(3))


def test_a_class_that_wraps_an_array():
    class Wrapper:
        def __init__(self, wrapped):
            self.wrapped = wrapped

        def __array__(self, dtype=None, copy=None):
            return self.wrapped

    class Preferred(Wrapper):
        __array_priority__ = 1

        def __radd__(self, other):
            return "reflected"

        __rmatmul__ = __gt__ = __radd__

    a = sample(3)
    compare(lambda xp, a: (a + Wrapper(a), xp.cumsum(Wrapper(a)), xp.sum(Wrapper(a)), xp.stack([Wrapper(a), a])), a)
    compare(lambda xp, a: (a + Preferred(a), a @ Preferred(a), a < Preferred(a), Preferred(a) - a), a)


def test_squared_booleans_are_int8():
    if (np.ones(1, bool) ** 2).dtype != np.int8 or (np.ones(1, bool) ** 2.0).dtype != np.float64:
        pytest.skip("this version of NumPy does not square them, or does so for a float's power too")
    compare(lambda xp, a: (a**2, a[a] ** 2, a[0] ** 2, a**3, a**2.0, xp.power(a, 2)), sample(5, bool))
