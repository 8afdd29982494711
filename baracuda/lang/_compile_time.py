"""Steering the compiler, and the arithmetic that Python has no spelling for."""

import dataclasses
from typing import Any

from baracuda.dtypes import FLOAT32, FLOAT64
from baracuda.lang._front import arithmetic, attributes, loops, values
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import intrinsic
from baracuda.lang._front.values import Refusal, is_weak, promoted


@intrinsic()
def constant(t: Interpreter, value: Any) -> Any:
    """Return a value as one that is known at compile time. The kernel is compiled anew whenever it changes."""
    return values.constant(value, "the argument of constant()")


@intrinsic()
def unroll(t: Interpreter, iterable: Any) -> Any:
    """Have a ``for`` loop written out round by round, so that the items of a range are known at compile time."""
    return dataclasses.replace(loops.series(t, iterable), unrolled=True)


@intrinsic()
def static_assert(t: Interpreter, condition: Any, message: str = "a static_assert failed") -> None:
    """Refuse to compile unless a condition holds, which must be known at compile time."""
    if not values.constant(condition, "the condition of static_assert()"):
        raise Refusal(str(values.constant(message, "a message")))


@intrinsic()
def fma(t: Interpreter, a: Any, b: Any, c: Any) -> Any:
    """Return ``a * b + c`` with one rounding, in float32 or float64. Ordinary arithmetic is never contracted so."""
    builder, numbers = t.builder, [arithmetic.number(t, each) for each in (a, b, c)]
    kind = promoted([kind for each in numbers for kind in values.kinds_of(each)])
    kind = float if is_weak(kind) and kind is not complex else kind
    if (dtype := builder.storage(kind)) not in (FLOAT32, FLOAT64):
        raise Refusal(f"fma works in float32 and float64, not in {dtype}; convert its operands")
    return builder.scalar(builder.call(dtype, "lang::fma", *(builder.convert(each, dtype) for each in numbers)), kind)


@intrinsic()
def bit_cast(t: Interpreter, value: Any, dtype: Any) -> Any:
    """Return the number of another dtype that has the same bits."""
    return attributes.bit_cast(t, value, dtype)
