"""Arithmetic on Python's ints, which follows their bounds.

Bounds are what make a kernel as quick as C's: they let indices be held in 32 bits, divisions be unsigned, and negative
indices be ruled out. A bound that would pass the widest integer stays there, as if the value never did. The exception
is an int that is known to fit the widest unsigned integer, as a masked hash does, which is held in that.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence

from baracuda._compiler import ir
from baracuda.dtypes import BOOL, INT32, DType
from baracuda.errors import RangeError
from baracuda.lang._front.builder import Builder, compare, fits, unsigned
from baracuda.lang._front.values import Bound, Scalar, Sources, Value, bounds, kind_of, limits, sources_of

Interval = tuple[int, int]

_ANY = (-1 << 64, 1 << 64)
_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*"}
_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "floor_divide": 1, "left_shift": 0, "right_shift": 0}
_NEED_HIGH_BITS = ("floor_divide", "remainder", "right_shift")
# Of operands that are not negative, these give no more bits than the longer has.
_NO_LONGER = (*_NEED_HIGH_BITS, "bitwise_and", "bitwise_or", "bitwise_xor", "minimum", "maximum", "absolute")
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


def is_long(builder: Builder, value: Value) -> bool:
    """Whether an int may be too large for the widest signed integer."""
    return bounds(value)[1] > limits(builder.dialect.integer)[1]


def _unstuck(builder: Builder, value: Value) -> Interval:
    """Return an int's bounds, without one that may have stayed at the widest signed integer."""
    (low, high), most = bounds(value), limits(builder.dialect.integer)[1]
    return (min(low, 0), 2 * most + 1) if isinstance(value, Scalar) and high == most else (low, high)


def of_code(builder: Builder, code: ir.Expression, low: int, high: int, sources: Sources) -> Scalar:
    """As ``Builder.integer``, but what only the widest unsigned integer can hold stays in it."""
    signed = builder.dialect.integer
    if code.type == unsigned(signed) and fits(low, high, code.type) and not fits(low, high, signed):
        return Scalar(builder.let(code), int, low, high, sources)
    return builder.integer(code, low, high, sources)


def low_bits(builder: Builder, value: Value, dtype: DType) -> ir.Expression:
    held = unsigned(builder.dialect.integer) if is_long(builder, value) else dtype
    return builder.cast(builder.convert(value, held), dtype)


def losses(builder: Builder, value: Value, dtype: DType) -> tuple[ir.Expression, ...]:
    """Return the conditions under which ``low_bits`` is not the whole of an int. Only a checked kernel knows any."""
    known = value.wrapped if isinstance(value, Scalar) else ()
    if builder.checked and dtype.kind == "i" and is_long(builder, value):
        return *known, compare("<", low_bits(builder, value, dtype), builder.literal(0, dtype))
    return known


def either(builder: Builder, conditions: Sequence[ir.Expression]) -> ir.Expression:
    if not conditions:
        return builder.literal(False, BOOL)
    return functools.reduce(lambda a, b: ir.Binary(BOOL, False, "|", a, b), conditions)


def _overflow_if(builder: Builder, condition: ir.Expression) -> None:
    bits = 8 * builder.dialect.integer.itemsize
    builder.fail_if(condition, RangeError, f"a Python int does not fit in {bits} bits; mask it, or use np.uint{bits}")


def require_whole(builder: Builder, *values: Value) -> None:
    """Make it an error if any is an int that has lost its high bits."""
    if wrapped := [condition for each in values if isinstance(each, Scalar) for condition in each.wrapped]:
        _overflow_if(builder, either(builder, wrapped))


def require_fit(builder: Builder, value: Value, dtype: DType) -> None:
    """In a checked kernel, make it an error if an int is beyond an integer dtype, as it is in NumPy."""
    if not (builder.checked and isinstance(value, Scalar) and value.kind is int and dtype.kind in "iu"):
        return
    (low, high), (least, most) = bounds(value), limits(dtype)
    tests = [("less", least)] * (low < least) + [("greater", most)] * (high > most)
    faults = [builder.convert(relate(builder, name, value, limit), BOOL) for name, limit in tests]
    if faults:
        message = f"Python integer {{}} out of bounds for {dtype}; mask it, or convert it with np.{dtype}() to wrap it"
        builder.fail_if(either(builder, faults), RangeError, message, value.code)


def _is_natural(value: Value) -> bool:
    """Whether an int is known to lie between zero and the most that 32 bits hold."""
    return isinstance(value, Scalar) and kind_of(value) is int and 0 <= value.low <= value.high <= limits(INT32)[1]


def calculate(builder: Builder, name: str, *operands: Value) -> Value:
    """Apply a row of the operation table to ints or bools, of which one at least is not a constant."""
    first, last = operands[0], operands[-1]
    if type(last) is int and _NEUTRAL.get(name) == last and kind_of(first) is int:
        return first
    if type(first) is int and name in ("add", "multiply") and _NEUTRAL[name] == first and kind_of(last) is int:
        return last
    if name == "maximum" and type(last) is int and last == 0 and _is_natural(first):
        return first
    widest = unsigned(builder.dialect.integer)
    if name == "remainder" and type(last) is int and is_long(builder, last) and last.bit_count() == 1:
        return calculate(builder, "bitwise_and", first, last - 1)
    if name in _NEED_HIGH_BITS and is_long(builder, first) and bounds(last)[0] < 0:
        dtype = builder.dialect.integer
        _overflow_if(builder, compare("<", builder.convert(last, dtype), builder.literal(0, dtype)))
        operands = first, calculate(builder, "maximum", last, 0)
    intervals = [bounds(each) for each in operands]
    long = any(is_long(builder, each) for each in operands)
    if long and name == "bitwise_and":
        intervals = [_unstuck(builder, each) for each in operands]
    low, high = _RULES[name](*intervals) if name in _RULES else _ANY
    dtype = _holder(builder, (low, high), *intervals)
    if name in ("floor_divide", "remainder") and min(intervals)[0] >= 0:
        dtype = unsigned(dtype)
    if long:
        if name == "bitwise_and" or (name in _NO_LONGER and min(intervals)[0] >= 0):
            dtype = widest
        elif name in _NO_LONGER and not name.startswith("bitwise"):
            _overflow_if(builder, either(builder, [each for one in operands for each in losses(builder, one, dtype)]))
    codes = [low_bits(builder, each, dtype) for each in operands]
    if name in _SYMBOLS and fits(low, high, dtype):
        # Unlike the table's functions, C's operators tell the compiler that nothing overflows.
        code: ir.Expression = ir.Binary(dtype, False, _SYMBOLS[name], *codes)
    else:
        code = builder.call(dtype, f"op::{name}", *codes)
    result = of_code(builder, code, low, high, sources_of(*operands))
    return _watched(builder, name, operands, result, dtype, fits(low, high, dtype)) if builder.checked else result


def _watched(
    builder: Builder, name: str, operands: Sequence[Value], result: Scalar, dtype: DType, exact: bool
) -> Scalar:
    """A product that wraps is harmless if it is only masked, as in a hash. Dividing it is an error."""
    wrapped = tuple(condition for each in operands for condition in losses(builder, each, dtype))
    last = operands[-1]
    if name == "bitwise_and" and any(bounds(each)[0] >= 0 and not getattr(each, "wrapped", ()) for each in operands):
        return result
    if name == "remainder" and type(last) is int and last > 0 and not last & (last - 1):
        return result
    bits = 8 * builder.dialect.integer.itemsize
    if name in _NEED_HIGH_BITS:
        require_whole(builder, last)
        if dividend := losses(builder, operands[0], dtype):
            lost = either(builder, dividend)
            if name == "remainder" and isinstance(last, Scalar):  # it may be a power of two
                others = calculate(builder, "bitwise_and", last, calculate(builder, "subtract", last, 1)).code
                lost &= compare("!=", others, builder.literal(0, others.type))
            _overflow_if(builder, lost)
        return result
    if name == "left_shift" and not exact:
        before, count = (low_bits(builder, each, dtype) for each in operands)
        back = builder.call(dtype, "op::right_shift", builder.cast(result.code, dtype), count)
        wrapped += (builder.let(compare("!=", back, before)),)
    elif name in ("multiply", "power") and not exact:
        real = builder.dialect.real
        product = builder.call(real, f"op::{name}", *(builder.convert(each, real) for each in operands))
        size, limit = builder.call(real, "op::absolute", product), builder.literal(2.0 ** (bits - 1), real)
        wrapped += (
            builder.let(builder.call(BOOL, "op::greater_equal" if name == "power" else "op::greater", size, limit)),
        )
    return dataclasses.replace(result, wrapped=tuple({id(each): each for each in wrapped}.values()))


def relate(builder: Builder, name: str, a: Value, b: Value) -> Value:
    """Compare ints or bools, and note what either answer shows of them."""
    require_whole(builder, a, b)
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
    if is_long(builder, a) or is_long(builder, b):
        codes = (builder.convert(each, unsigned(dtype) if bounds(each)[0] >= 0 else dtype) for each in (a, b))
        return builder.scalar(builder.call(BOOL, f"op::{name}", *codes), bool, sources_of(a, b))
    code = compare(COMPARISONS[name], builder.convert(a, dtype), builder.convert(b, dtype))
    return Scalar(builder.let(code), bool, sources=sources_of(a, b), if_true=if_true, if_false=if_false)


def _ordered(builder: Builder, small: Value, large: Value, gap: int) -> tuple[Bound, ...]:
    least, most = limits(builder.dialect.integer)
    known = (small, least, bounds(large)[1] - gap), (large, bounds(small)[0] + gap, most)
    return tuple(Bound(value.code, low, high) for value, low, high in known if isinstance(value, Scalar))
