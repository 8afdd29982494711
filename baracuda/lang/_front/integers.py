"""Arithmetic on Python's ints, which follows their bounds.

Bounds are what make a kernel as quick as C's: they let indices be held in 32 bits, divisions be unsigned, and negative
indices be ruled out. A bound that would pass the widest integer stays there, as if the value never did.
"""

import dataclasses
import operator
from collections.abc import Callable

from baracuda._compiler import ir
from baracuda.dtypes import BOOL, INT32, DType
from baracuda.errors import RangeError
from baracuda.lang._front.builder import Builder, compare, fits, unsigned
from baracuda.lang._front.values import Bound, Scalar, Value, bounds, kind_of, limits, sources_of

Interval = tuple[int, int]

_ANY = (-1 << 64, 1 << 64)
_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*"}
_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "floor_divide": 1, "left_shift": 0, "right_shift": 0}
COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!="}


def _corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    values = [function(x, y) for x in a for y in b]
    return min(values), max(values)


def _quotient(a: Interval, b: Interval) -> Interval:
    if b[0] > 0:
        return _corners(operator.floordiv, a, b)
    size = max(-a[0], a[1])
    return (min(a[0], 0), max(a[1], 0)) if b[0] == 0 else (-size, size)


def _bits(a: Interval, b: Interval) -> Interval:
    size = 1 << max((~each if each < 0 else each).bit_length() for each in (*a, *b))
    return (0 if min(a[0], b[0]) >= 0 else -size), size - 1


def _masked(a: Interval, b: Interval) -> Interval:
    masks = [high for low, high in (a, b) if low >= 0]
    return (0, min(masks)) if masks else _bits(a, b)


def _counts(b: Interval) -> Interval:
    return (0, 64) if b[0] < 0 else (min(b[0], 64), min(b[1], 64))


_RULES: dict[str, Callable[..., Interval]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "multiply": lambda a, b: _corners(operator.mul, a, b),
    "floor_divide": _quotient,
    "remainder": lambda a, b: (min(b[0] + 1, 0), max(b[1] - 1, 0)),
    "bitwise_and": _masked,
    "bitwise_or": _bits,
    "bitwise_xor": _bits,
    "left_shift": lambda a, b: _corners(operator.lshift, a, _counts(b)),
    "right_shift": lambda a, b: _corners(operator.rshift, a, _counts(b)),
    "minimum": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "maximum": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "negative": lambda a: (-a[1], -a[0]),
    "positive": lambda a: a,
    "invert": lambda a: (~a[1], ~a[0]),
    "absolute": lambda a: (0, max(-a[0], a[1])),
    "power": lambda a, b: (0, _ANY[1]) if a[0] >= 0 else _ANY,
    "gcd": lambda a, b: (0, max(-a[0], a[1], -b[0], b[1])),
}


def _holder(builder: Builder, *intervals: Interval) -> DType:
    return INT32 if all(fits(*each, INT32) for each in intervals) else builder.dialect.integer


def calculate(builder: Builder, name: str, *operands: Value) -> Value:
    """Apply a row of the operation table to ints or bools, of which one at least is not a constant."""
    first, last = operands[0], operands[-1]
    if type(last) is int and _NEUTRAL.get(name) == last and kind_of(first) is int:
        return first
    if type(first) is int and name in ("add", "multiply") and _NEUTRAL[name] == first and kind_of(last) is int:
        return last
    intervals = [bounds(each) for each in operands]
    low, high = _RULES[name](*intervals) if name in _RULES else _ANY
    dtype = _holder(builder, (low, high), *intervals)
    if name in ("floor_divide", "remainder") and min(intervals)[0] >= 0:
        dtype = unsigned(dtype)
    codes = [builder.convert(each, dtype) for each in operands]
    if name in _SYMBOLS and fits(low, high, dtype):
        # Unlike the table's functions, C's operators tell the compiler that nothing overflows.
        code: ir.Expression = ir.Binary(dtype, False, _SYMBOLS[name], *codes)
    else:
        code = builder.call(dtype, f"op::{name}", *codes)
    result = builder.integer(code, low, high, sources_of(*operands))
    return _watched(builder, name, operands, result, fits(low, high, dtype)) if builder.checked else result


def _watched(builder: Builder, name: str, operands: tuple[Value, ...], result: Scalar, exact: bool) -> Scalar:
    """A product that wraps is harmless if it is only masked, as in a hash. Dividing it is an error."""
    wrapped = tuple(condition for each in operands if isinstance(each, Scalar) for condition in each.wrapped)
    last = operands[-1]
    if name == "bitwise_and" and any(bounds(each)[0] >= 0 and not getattr(each, "wrapped", ()) for each in operands):
        return result
    if name == "remainder" and type(last) is int and last > 0 and not last & (last - 1):
        return result
    bits = 8 * builder.dialect.integer.itemsize
    if name in ("floor_divide", "remainder", "right_shift"):
        for condition in wrapped:
            builder.fail_if(condition, RangeError, f"a product of Python ints does not fit in {bits} bits")
        return result
    if name == "multiply" and not exact:
        real = builder.dialect.real
        product = builder.call(real, "op::multiply", *(builder.convert(each, real) for each in operands))
        size, limit = builder.call(real, "op::absolute", product), builder.literal(2.0 ** (bits - 1), real)
        wrapped += (builder.let(builder.call(BOOL, "op::greater", size, limit)),)
    return dataclasses.replace(result, wrapped=tuple({id(each): each for each in wrapped}.values()))


def relate(builder: Builder, name: str, a: Value, b: Value) -> Value:
    """Compare ints or bools, and note what either answer shows of them."""
    dtype = _holder(builder, bounds(a), bounds(b))
    if name in ("equal", "not_equal"):
        low, high = max(bounds(a)[0], bounds(b)[0]), min(bounds(a)[1], bounds(b)[1])
        if low > high:
            return name == "not_equal"
        same = tuple(Bound(each.code, low, high) for each in (a, b) if isinstance(each, Scalar))
        if_true, if_false = (same, ()) if name == "equal" else ((), same)
    else:
        small, large = (a, b) if name.startswith("less") else (b, a)
        gap = int(not name.endswith("equal"))
        if bounds(small)[0] + gap > bounds(large)[1]:
            return False
        if bounds(small)[1] + gap <= bounds(large)[0]:
            return True
        if_true, if_false = _ordered(builder, small, large, gap), _ordered(builder, large, small, 1 - gap)
    code = compare(COMPARISONS[name], builder.convert(a, dtype), builder.convert(b, dtype))
    return Scalar(builder.let(code), bool, sources=sources_of(a, b), if_true=if_true, if_false=if_false)


def _ordered(builder: Builder, small: Value, large: Value, gap: int) -> tuple[Bound, ...]:
    least, most = limits(builder.dialect.integer)
    known = (small, least, bounds(large)[1] - gap), (large, bounds(small)[0] + gap, most)
    return tuple(Bound(value.code, low, high) for value, low, high in known if isinstance(value, Scalar))
