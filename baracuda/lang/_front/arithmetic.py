"""Operators, ufuncs and conversions on numbers, with the meaning that they have for NumPy's scalars and Python's."""

import enum
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._compiler import ir
from baracuda._ops.power import specialize_power
from baracuda._ops.table import OPS, Op
from baracuda._ops.typing_rules import Loop, resolve
from baracuda.dtypes import BOOL, UINT64, DType
from baracuda.errors import ArgumentError, ArgumentTypeError
from baracuda.lang._front import integers
from baracuda.lang._front.builder import compare, fits, negation, unsigned
from baracuda.lang._front.flow import Flow
from baracuda.lang._front.integers import COMPARISONS
from baracuda.lang._front.values import (
    Array,
    Kind,
    Member,
    Mixed,
    Refusal,
    Scalar,
    Value,
    bounds,
    describe,
    is_literal,
    is_number,
    is_weak,
    kind_of,
    kinds_of,
    letter,
    limits,
    promoted,
    sources_of,
)

# Python's operators, by their rows in the operation table.
OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "negative": operator.neg,
    "positive": operator.pos,
    "invert": operator.invert,
    "absolute": operator.abs,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
_FOLDS = OPERATORS | {"minimum": min, "maximum": max}
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
_NONE = ("constant", None)


def present(flow: Flow, value: Value, checked: bool = True) -> Value:
    """Return a value that may be None as one that is not. It is an error at run time if it is."""
    if not isinstance(value, Mixed) or _NONE not in value.options:
        return value
    builder = flow.builder
    if checked:
        builder.fail_if(value.tag.equals(builder.tag(_NONE)), ArgumentTypeError, "a value that is needed is None")
    options = {key: option for key, option in value.options.items() if option is not None}
    return Mixed(value.tag, options, None, value.sources) if len(options) > 1 else next(iter(options.values()))


def pick(flow: Flow, position: Value, items: Sequence[Value]) -> Value:
    """Return the item at a position that is known to be valid."""
    if not isinstance(position, Scalar):
        return items[position]

    def among(start: int, stop: int) -> Value:
        if stop - start == 1:
            return items[start]
        middle = (start + stop) // 2
        below = integers.relate(flow.builder, "less", position, middle)
        return flow.choose(below, lambda: among(start, middle), lambda: among(middle, stop))

    return among(0, len(items))


def number(flow: Flow, value: Value) -> Value:
    """Return a value as a number, which 0-d arrays and the members of an IntEnum are too."""
    if is_number(value := present(flow, value)):
        return value
    if isinstance(value, Array) and not value.shape:
        return flow.builder.scalar(ir.element(value.memory, flow.builder.convert(value.offset, value.index)))
    if isinstance(value, enum.Enum) and isinstance(value, int | float):
        return value.value
    if isinstance(value, Member) and issubclass(value.cls, int | float):
        return pick(flow, value.position, [each.value for each in value.cls])
    if isinstance(value, Mixed):
        return flow.split(value, lambda option: number(flow, option))
    advice = "; a kernel computes on one element at a time, so index it" * isinstance(value, Array)
    raise Refusal(f"a number is needed here, not {describe(value)}{advice}")


def single(flow: Flow, value: Value) -> Value:
    """Return a number with one type: the widest that it may have."""
    value = number(flow, value)
    if not isinstance(value, Mixed):
        return value
    kind = promoted(list(value.options))
    return flow.builder.scalar(flow.builder.convert(value, flow.builder.storage(kind)), kind, value.sources)


def integer(flow: Flow, value: Value, what: str) -> Value:
    """Return any integer as a Python int."""
    value = number(flow, value)
    if any(letter(kind) not in "iu" and kind is not bool for kind in kinds_of(value)):
        raise Refusal(f"{what} must be an integer, not {describe(value)}")
    return to_int(flow, value)


def to_int(flow: Flow, value: Value) -> Value:
    builder = flow.builder
    if is_literal(value):
        return int(value)
    if isinstance(value, Scalar) and value.kind is int:
        return value
    options = value.options.values() if isinstance(value, Mixed) else [value]
    if any(letter(kind_of(each)) in "fc" for each in options):
        return builder.scalar(convert(flow, value, builder.dialect.integer), int, value.sources)
    low, high = min(bounds(each)[0] for each in options), max(bounds(each)[1] for each in options)
    longest = unsigned(builder.dialect.integer)
    dtype = longest if low >= 0 and high == limits(longest)[1] else builder.storage(int, low, high)
    return integers.of_code(builder, builder.convert(value, dtype), low, high, value.sources)


def convert(flow: Flow, value: Value, dtype: DType, wraps: bool = False) -> ir.Expression:
    """Convert as assigning to an array does. Unless it ``wraps``, an int must fit."""
    value = number(flow, value)
    if not wraps:
        integers.require_fit(flow.builder, value, dtype)
    if letter(dtype) not in "bc" and any(letter(kind) == "c" for kind in kinds_of(value)):
        raise Refusal(f"converting {describe(value)} to {dtype} would discard the imaginary part; use .real or abs()")
    if letter(dtype) not in "iu":
        integers.require_whole(flow.builder, value)
    return flow.builder.convert(value, dtype)


def cast(flow: Flow, value: Value, kind: Kind) -> Value:
    """Call a scalar type, of NumPy's or Python's."""
    value = number(flow, value)
    if is_literal(value):
        with np.errstate(all="ignore"):
            return kind(value) if is_weak(kind) else kind.type(value)
    if kind is int:
        return to_int(flow, value)
    return flow.builder.scalar(convert(flow, value, flow.builder.storage(kind), wraps=True), kind, value.sources)


def truth(flow: Flow, value: Value) -> Value:
    """Return a number as a Python bool."""
    if isinstance(value, Scalar) and value.kind is bool:
        return value
    if isinstance(value, Scalar) and value.kind is int:
        return integers.relate(flow.builder, "not_equal", value, 0)
    return cast(flow, value, bool)


def negate(flow: Flow, condition: Value) -> Value:
    if not isinstance(condition, Scalar):
        return not condition
    code = flow.builder.let(negation(condition.code))
    return Scalar(code, bool, sources=condition.sources, if_true=condition.if_false, if_false=condition.if_true)


def fail_if(flow: Flow, fault: Value, error: type[Exception], text: str, *details: ir.Expression) -> None:
    """As ``Builder.fail_if``, for a Python bool, which may be known at compile time."""
    if fault is not False:
        flow.builder.fail_if(flow.builder.convert(fault, BOOL), error, text, *details)


def operate(flow: Flow, name: str, *operands: Value) -> Value:
    """Apply one of Python's operators, whose result is a Python number if its operands are."""
    operands = tuple(number(flow, each) for each in operands)
    if all(map(is_literal, operands)):
        with np.errstate(all="ignore"):
            try:
                return _FOLDS[name](*operands)
            except ZeroDivisionError:  # the line may never be reached, so it gives what it would at run time
                return OPS[name].twin(operands[0] * (1.0 if name == "power" else 1), operands[1]).item()
    if not all(any(map(is_weak, kinds_of(each))) for each in operands):
        return apply(flow, OPS[name], *operands)
    if any(isinstance(each, Mixed) for each in operands):
        return _for_each_type(flow, operands, functools.partial(operate, flow, name))
    return _on_python_numbers(flow, name, operands)


def _for_each_type(flow: Flow, operands: tuple[Value, ...], use: Callable[..., Value]) -> Value:
    """Split on the first operand that is mixed, wherever it stands."""
    mixed = next(each for each in operands if isinstance(each, Mixed))
    return flow.split(mixed, lambda option: use(*(option if each is mixed else each for each in operands)))


def _on_python_numbers(flow: Flow, name: str, operands: tuple[Value, ...]) -> Value:
    builder, kind = flow.builder, promoted([kind_of(each) for each in operands])
    if kind is bool and name in _BITWISE:
        return weakened(flow, apply(flow, OPS[name], *operands))
    if kind in (bool, int):
        if name in COMPARISONS:
            return integers.relate(builder, name, *operands)
        if name == "power":
            return _whole_power(flow, *operands)
        if name != "divide":
            return integers.calculate(builder, name, *operands)
        kind = float
    elif kind is complex and name in COMPARISONS and name not in ("equal", "not_equal"):
        raise Refusal("Python's complex numbers have no order; compare their parts, or their abs()")
    return weakened(flow, _call(flow, OPS[name], _loop(OPS[name], *[builder.storage(kind)] * len(operands)), operands))


def _whole_power(flow: Flow, base: Value, exponent: Value) -> Value:
    if type(exponent) is int and 2 <= exponent <= 4:
        return functools.reduce(functools.partial(operate, flow, "multiply"), [base] * exponent)
    return flow.choose(
        operate(flow, "less", exponent, 0),
        lambda: operate(flow, "power", cast(flow, base, float), exponent),
        lambda: integers.calculate(flow.builder, "power", base, exponent),
    )


def weakened(flow: Flow, value: Value) -> Value:
    """Return a number as the Python number that its ``item`` method gives."""
    if isinstance(value, Mixed):
        return flow.split(value, functools.partial(weakened, flow))
    return cast(flow, value, {"b": bool, "f": float, "c": complex}.get(letter(kind_of(value)), int))


@functools.lru_cache(4096, typed=True)
def _loop(op: Op, *kinds: Kind) -> Loop:
    return resolve(op, kinds)


def apply(flow: Flow, op: Op, *operands: Value) -> Value:
    """Apply a ufunc, whose result is one of NumPy's scalars."""
    operands = tuple(number(flow, each) for each in operands)
    loops = {_loop(op, *kinds) for kinds in itertools.product(*map(kinds_of, operands))}
    if len(loops) > 1:
        return _for_each_type(flow, operands, functools.partial(apply, flow, op))
    (loop,) = loops
    builder = flow.builder
    if all(is_weak(kind) for each in operands for kind in kinds_of(each)):
        held = {np.dtype(kind): builder.storage(kind) for kind in (int, float)}
        loop = tuple(held.get(each, each) for each in loop)
    if op.name in COMPARISONS and letter(loop[0]) in "iu" and not all(map(_is_exact, operands, loop)):
        return _compare_exactly(flow, op, operands)
    if op.name == "power" and letter(loop[1]) == "i":
        _refuse_negative(flow, operands[1], loop[1])
    if op.cost <= OPS["sqrt"].cost and all(map(is_literal, operands)) and isinstance(op.twin, np.ufunc):
        with np.errstate(all="ignore"):  # these are exact, so NumPy and the device agree
            return op.twin(*operands).astype(loop[-1])
    return _call(flow, op, loop, operands)


def _is_exact(operand: Value, dtype: DType) -> bool:
    options = operand.options.values() if isinstance(operand, Mixed) else [operand]
    return all(kind_of(each) is not int or fits(*bounds(each), dtype) for each in options)


def _compare_exactly(flow: Flow, op: Op, operands: tuple[Value, ...]) -> Value:
    """NumPy compares a Python int by its value, even with a dtype that cannot hold it."""
    if any(isinstance(each, Mixed) for each in operands):
        return _for_each_type(flow, operands, functools.partial(apply, flow, op))
    if any(kind_of(each) is UINT64 for each in operands):
        a, b = (UINT64 if bounds(each)[0] >= 0 else flow.builder.dialect.integer for each in operands)
        return _call(flow, op, (a, b, BOOL), operands)
    return cast(flow, operate(flow, op.name, *(to_int(flow, each) for each in operands)), BOOL)


def _refuse_negative(flow: Flow, exponent: Value, dtype: DType) -> None:
    builder, message = flow.builder, "Integers to negative integer powers are not allowed"
    if isinstance(exponent, Mixed) or bounds(exponent)[0] < 0:
        if is_literal(exponent):
            raise Refusal(message)
        builder.fail_if(
            compare("<", builder.convert(exponent, dtype), builder.literal(0, dtype)), ArgumentError, message
        )


def _call(flow: Flow, op: Op, loop: Loop, operands: Sequence[Value]) -> Scalar:
    builder = flow.builder
    if op.name == "power" and is_literal(operands[1]) and (special := specialize_power(loop[-1], operands[1])):
        op, operands = special, operands[:1]
    if letter(loop[0]) in "fc":
        integers.require_whole(builder, *operands)
    if not all(is_weak(kind) for each in operands for kind in kinds_of(each)):
        for each, dtype in zip(operands, loop, strict=False):
            integers.require_fit(builder, each, dtype)
    codes = [builder.convert(each, dtype) for each, dtype in zip(operands, loop, strict=False)]
    result = builder.supported(loop[-1])
    builder.ops[op.name] = op
    if op.header:
        builder.headers[op.header] = None
    return builder.scalar(builder.call(result, f"op::{op.name}", *codes), sources=sources_of(*operands))
