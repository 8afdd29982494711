"""What instructions ask of their operands. A GPU that is given anything else loses its context."""

import math
from collections.abc import Sequence
from typing import Any

from baracuda._compiler import ir
from baracuda.dtypes import BOOL, INT32, UINT32, UINT64
from baracuda.errors import ArgumentError
from baracuda.lang._front import arithmetic, arrays
from baracuda.lang._front.builder import compare
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.values import Array, Refusal, Scalar, Struct, Value, as_tuple, constant, describe, is_constant

_SPACES = {"cluster": "another block's shared"}


def forbid(t: Interpreter, fault: Value, text: str, *details: Value, error: type[Exception] = ArgumentError) -> None:
    """Refuse a fault that is certain, and have a checked kernel test for any other. ``text`` shows the ``details``."""
    builder = t.builder
    if not isinstance(fault, Scalar):
        if fault:
            raise Refusal(text.format(*(each if is_constant(each) else "?" for each in details)))
    elif t.request.checked:
        codes = (builder.convert(each, builder.dialect.integer) for each in details)
        builder.fail_if(builder.convert(fault, BOOL), error, text, *codes)


def within(t: Interpreter, value: Value, low: int, high: int, what: str) -> ir.Expression:
    """Return an integer as an int32."""
    value = arithmetic.integer(t, value, what)
    for fault in (arithmetic.operate(t, "less", value, low), arithmetic.operate(t, "greater", value, high)):
        forbid(t, fault, f"{what} must be from {low} to {high}, not {{}}", value)
    return t.builder.convert(value, INT32, wraps=True)


def integers(t: Interpreter, given: Value, count: int, what: str) -> tuple[Value, ...]:
    items = given if isinstance(given := as_tuple(given), tuple) else (given,)
    if len(items) != count:
        raise Refusal(f"{what} must be {count} {'integer' if count == 1 else 'integers'}, not {len(items)}")
    return tuple(arithmetic.integer(t, each, what) for each in items)


def array_in(t: Interpreter, value: Value, what: str, *spaces: str) -> Array:
    if not isinstance(array := arithmetic.present(t, value), Array):
        raise Refusal(f"{what} must be an array, not {describe(array)}")
    if array.space not in spaces:
        wanted = " or ".join(_SPACES.get(each, each) for each in spaces)
        raise Refusal(f"{what} must be in {wanted} memory, not in {_SPACES.get(array.space, array.space)} memory")
    return array


def fields_of(t: Interpreter, value: Value, cls: type, what: str) -> dict[str, Any]:
    if not isinstance(value := arithmetic.present(t, value), Struct) or value.cls is not cls:
        raise Refusal(f"{what} must be of the type {cls.__name__}, not {describe(value)}")
    return value.fields


def struct(t: Interpreter, cls: type, **fields: Value) -> Struct:
    return Struct(cls, fields, frozenset([t.frame.node]))


def dense_size(t: Interpreter, array: Array, what: str) -> Value:
    """Return the number of elements of an array that must have no gaps."""
    if not array.contiguous:
        dense = arrays.dense_strides(t.builder, array.shape, array.index)
        for length, stride, wanted in zip(array.shape, array.strides, dense, strict=True):
            gaps = arithmetic.operate(t, "not_equal", stride, wanted)
            if gaps is not False and (long := arithmetic.operate(t, "greater", length, 1)) is not False:
                forbid(t, arithmetic.operate(t, "bitwise_and", gaps, long), f"{what} must be contiguous")
    return arrays.product(t.builder, array.shape, array.index)


def address(t: Interpreter, array: Array, in_window: bool = False) -> ir.Expression:
    """Return where a view begins: as a generic address, or as one in the ``window`` of shared memory."""
    t.builder.headers["lang/addresses.h"] = None
    dtype, function = (UINT32, "lang::shared_address") if in_window else (UINT64, "lang::address")
    code: ir.Expression = t.builder.call(dtype, function, arrays.element(t.builder, array))
    return code


def require_aligned(t: Interpreter, array: Array, alignment: int, what: str) -> None:
    builder = t.builder
    if t.request.checked:
        low_bits = builder.cast(address(t, array), UINT32) & builder.literal(alignment - 1, UINT32)
        fault = compare("!=", low_bits, builder.literal(0, UINT32))
        advice = f"; give shared_array alignment={alignment}" * (alignment > arrays.ALIGNMENT)
        builder.fail_if(fault, ArgumentError, f"{what} must begin at a multiple of {alignment} bytes{advice}")


def require_whole(t: Interpreter, threads: int, what: str) -> None:
    """Require blocks that are made of whole groups of so many threads."""
    if t.request.scalar:
        raise Refusal(f"this function works on single numbers, so it has no threads for {what}")
    if t.request.shape is not None and (count := math.prod(t.request.shape.block)) % threads:
        raise Refusal(f"{what} needs a block of a multiple of {threads} threads, not of {count}")
    t.inputs.require_once(f"shape.block[0] * shape.block[1] * shape.block[2] % {threads} == 0")


def count_of_groups(t: Interpreter, pending: Value) -> int:
    count: int = constant(arithmetic.integer(t, pending, "pending"), "the number of pending groups")
    if not 0 <= count < 64:
        raise Refusal(f"the number of pending groups must be from 0 to 63, not {count}")
    return count


def assemble(t: Interpreter, text: str, operands: Sequence[tuple[str, ir.Expression]]) -> None:
    """Write PTX. Each operand comes with its constraint, as in CUDA C++, and those that are set come first."""
    constraints, codes = tuple(each for each, _ in operands), tuple(each for _, each in operands)
    t.builder.add(ir.Evaluate(ir.Assembly(None, False, "lang::ptx", (), codes, None, text, constraints)))


def variable(t: Interpreter, first: ir.Expression) -> ir.Local:
    """Return a local for one instruction to set."""
    local = t.builder.fresh(first.type)
    t.builder.add(ir.Declare(local, first, mutable=True))
    return local
