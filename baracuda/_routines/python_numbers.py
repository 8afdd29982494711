"""Whole arrays that stand for one Python number each, for ``vectorize``.

Python's integers do not overflow, and its floats raise where NumPy's give inf or NaN. So each operation also notes
the elements for which it may not have done what Python would.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs
from baracuda._routines.conversion import cast
from baracuda.dtypes import BOOL, FLOAT64, INT64, UINT64, DType, kind

_EXACT = 2**53  # a float64 holds every integer up to this
_SAFE = 2.0**62
_DTYPES = {"b": BOOL, "i": INT64, "u": INT64, "f": FLOAT64}
CONSTANTS = (bool, int, float, np.int64, np.float64)


class Unprovable(Exception):
    """The function does something for which whole arrays cannot stand in."""


def _cast(values: Any, dtype: DType) -> Any:
    return cast(values, dtype, copy=False) if isinstance(values, DeviceArray) else values.astype(dtype)


class Run:
    """One pass through a function, which takes the given ``choices`` at its branches, and after those, False."""

    def __init__(self, choices: list[bool], max_branches: int) -> None:
        self.choices = choices
        self.branches = 0
        self.reached: DeviceArray | None = None  # which elements take this path; None if all do
        self.doubts: list[DeviceArray] = []
        self._max_branches = max_branches

    def choose(self, condition: DeviceArray) -> bool:
        if self.branches == self._max_branches:
            raise Unprovable
        if self.branches == len(self.choices):
            self.choices.append(False)
        choice = self.choices[self.branches]
        self.branches += 1
        self.reached = self._within(condition if choice else ~condition)
        return choice

    def doubt(self, elements: Any) -> None:
        if isinstance(elements, DeviceArray):
            self.doubts.append(self._within(elements))
        elif elements:
            raise Unprovable

    def _within(self, elements: DeviceArray) -> DeviceArray:
        return elements if self.reached is None else self.reached & elements

    def number(self, array: DeviceArray) -> "Number":
        """Return an argument as the bool, int or float that Python would see."""
        if kind(array.dtype) not in _DTYPES:
            raise Unprovable
        values = _cast(array, _DTYPES[kind(array.dtype)])
        if array.dtype == UINT64:
            self.doubt(values < 0)
        return Number(self, values)

    def values(self, number: Any) -> Any:
        """Return an array, or for a constant, a NumPy scalar."""
        if type(number) is Number:
            return number._values
        if type(number) not in CONSTANTS:
            raise Unprovable
        return _DTYPES[np.dtype(type(number)).kind].type(number)

    def result(self, number: Any, dtype: DType) -> Any:
        """Convert as storing a Python number in an array does, which refuses what an integer dtype cannot hold."""
        values = self.values(number)
        if kind(dtype) in "iu" and values.dtype != BOOL and not np.can_cast(values.dtype, dtype):
            limits = np.iinfo(dtype)
            self.doubt(~((values >= max(limits.min, -_EXACT)) & (values <= min(limits.max, _EXACT))))
        elif kind(dtype) in "fc":
            values = _cast(values, FLOAT64)
        return _cast(values, dtype)

    def exact(self, number: Any) -> Any:
        """Return the values as floats, doubting the integers that are rounded."""
        values = self.values(number)
        if values.dtype == INT64:
            self.doubt((values > _EXACT) | (values < -_EXACT))
        return _cast(values, FLOAT64)

    def finite(self, result: DeviceArray, *operands: DeviceArray) -> "Number":
        """Doubt a NaN or an infinity that no NaN explains, since Python raises for most."""
        doubtful = ~ufuncs.isfinite(result)
        for each in operands:
            doubtful = doubtful & (each == each)
        self.doubt(doubtful)
        return Number(self, result)


def _binary(compute: Callable[[Run, Any, Any], "Number"]) -> tuple[Callable[..., "Number"], Callable[..., "Number"]]:
    return lambda a, b: compute(a._run, a, b), lambda b, a: compute(b._run, a, b)


def _pair(run: Run, a: Any, b: Any) -> tuple[Any, Any, bool]:
    """Return two operands in their common dtype, and whether that is int64."""
    x, y = run.values(a), run.values(b)
    if x.dtype == y.dtype == BOOL:
        raise Unprovable  # Python's bools add as integers, and NumPy's, which a ufunc gives, do not
    whole = FLOAT64 not in (x.dtype, y.dtype)
    return _cast(x, INT64 if whole else FLOAT64), _cast(y, INT64 if whole else FLOAT64), whole


def _ring(ufunc: Any) -> Callable[[Run, Any, Any], "Number"]:
    def compute(run: Run, a: Any, b: Any) -> "Number":
        x, y, whole = _pair(run, a, b)
        if whole:
            run.doubt(abs(ufunc(x, y, dtype=FLOAT64)) >= _SAFE)
        return Number(run, ufunc(x, y))

    return compute


def _division(ufunc: Any) -> Callable[[Run, Any, Any], "Number"]:
    def compute(run: Run, a: Any, b: Any) -> "Number":
        x, y, whole = _pair(run, a, b)
        run.doubt(y == 0)
        if whole and ufunc is ufuncs.divide:
            x, y = run.exact(a), run.exact(b)
        elif whole:
            run.doubt(x == np.iinfo(INT64).min)
        return Number(run, ufunc(x, y))

    return compute


def _power(run: Run, a: Any, b: Any) -> "Number":
    x, y, whole = _pair(run, a, b)
    if whole:
        run.doubt(y < 0)
        run.doubt(ufuncs.float_power(abs(_cast(x, FLOAT64)), y) >= _SAFE)
        # An unsigned power has the same bits, and does not wait to check its exponents.
        return Number(run, _cast(_cast(x, UINT64) ** _cast(y, UINT64), INT64))
    # A constant 0.5 becomes a root, which unlike Python's power keeps the sign of a zero.
    return run.finite(x**y + 0.0 if type(b) is not Number and b == 0.5 else x**y, x, y)


def _bitwise(ufunc: Any) -> Callable[[Run, Any, Any], "Number"]:
    return lambda run, a, b: Number(run, ufunc(run.values(a), run.values(b)))


def _comparison(ufunc: Any) -> Callable[..., Any]:
    def compare(a: "Number", b: Any) -> "Number":
        run = a._run
        x, y = run.values(a), run.values(b)
        return Number(run, ufunc(x, y) if x.dtype == y.dtype else ufunc(run.exact(a), run.exact(b)))

    return compare


class Number:
    """Every element's bool, int or float at once. Testing its truth asks the run which way to go."""

    __slots__ = ("_run", "_values")
    __array_ufunc__ = None  # so that NumPy's scalars give way

    def __init__(self, run: Run, values: DeviceArray) -> None:
        self._run = run
        self._values = values

    def __bool__(self) -> bool:
        return self._run.choose(_cast(self._values, BOOL))

    def __repr__(self) -> str:
        raise Unprovable

    __add__, __radd__ = _binary(_ring(ufuncs.add))
    __sub__, __rsub__ = _binary(_ring(ufuncs.subtract))
    __mul__, __rmul__ = _binary(_ring(ufuncs.multiply))
    __truediv__, __rtruediv__ = _binary(_division(ufuncs.divide))
    __floordiv__, __rfloordiv__ = _binary(_division(ufuncs.floor_divide))
    __mod__, __rmod__ = _binary(_division(ufuncs.remainder))
    __pow__, __rpow__ = _binary(_power)
    __and__, __rand__ = _binary(_bitwise(ufuncs.bitwise_and))
    __or__, __ror__ = _binary(_bitwise(ufuncs.bitwise_or))
    __xor__, __rxor__ = _binary(_bitwise(ufuncs.bitwise_xor))
    __lt__ = _comparison(ufuncs.less)
    __le__ = _comparison(ufuncs.less_equal)
    __gt__ = _comparison(ufuncs.greater)
    __ge__ = _comparison(ufuncs.greater_equal)
    __eq__ = _comparison(ufuncs.equal)
    __ne__ = _comparison(ufuncs.not_equal)

    def __neg__(self) -> "Number":
        return self._signed(ufuncs.negative)

    def __abs__(self) -> "Number":
        return self._signed(ufuncs.absolute)

    def _signed(self, ufunc: Any) -> "Number":
        if self._values.dtype == BOOL:
            raise Unprovable
        if self._values.dtype == INT64:
            self._run.doubt(self._values == np.iinfo(INT64).min)
        return Number(self._run, ufunc(self._values))


def _floats(run: Run, numbers: tuple[Any, ...]) -> list[DeviceArray]:
    return [_cast(run.values(each), FLOAT64) for each in numbers]


def _real_function(ufunc: Any) -> Callable[..., Number]:
    def compute(run: Run, *numbers: Any) -> Number:
        if len(numbers) != ufunc.nin:
            raise Unprovable
        operands = _floats(run, numbers)
        return run.finite(ufunc(*operands), *operands)

    return compute


def _predicate(ufunc: Any) -> Callable[..., Number]:
    return lambda run, number: Number(run, ufunc(*_floats(run, (number,))))


def _to_int(rounding: Any) -> Callable[..., Number]:
    def compute(run: Run, number: Any) -> Number:
        values = run.values(number)
        return Number(run, run.result(Number(run, rounding(values)) if values.dtype == FLOAT64 else number, INT64))

    return compute


def numpy_function(ufunc: Any) -> Callable[..., Number]:
    """Return what stands for a ufunc. Its result must be a float64, which then behaves as Python's float does."""

    def compute(run: Run, *numbers: Any) -> Number:
        result = ufunc(*map(run.values, numbers)) if len(numbers) == ufunc.nin and ufunc.nout == 1 else None
        if result is None or result.dtype != FLOAT64 or BOOL in [run.values(each).dtype for each in numbers]:
            raise Unprovable
        return Number(run, result)

    return compute


_REAL = (
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "hypot", "pow", "fabs", "fmod"),
    "copysign",
)
# What stands for each of Python's functions when an argument is a Number. It is given the run first.
FUNCTIONS: dict[Any, Callable[..., Number]] = {
    **{getattr(math, name): _real_function(getattr(ufuncs, name)) for name in _REAL},
    **{getattr(math, name): _predicate(getattr(ufuncs, name)) for name in ("isnan", "isinf", "isfinite")},
    **{getattr(math, name): _to_int(getattr(ufuncs, name)) for name in ("floor", "ceil", "trunc")},
    round: _to_int(ufuncs.rint),
    int: _to_int(ufuncs.trunc),
    float: lambda run, number: Number(run, *_floats(run, (number,))),
}
