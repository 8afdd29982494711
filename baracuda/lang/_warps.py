"""Warps: groups of 32 consecutive threads of a block, which can exchange values with no memory."""

import dataclasses
import operator
from typing import Any

import numpy as np

from baracuda.dtypes import BOOL, INT32, UINT32
from baracuda.lang._front import arithmetic, integers, operators
from baracuda.lang._front.builder import unsigned
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import intrinsic
from baracuda.lang._front.values import Member, Struct, Value, is_constant, is_literal, kind_of, limits
from baracuda.lang._threads import block_size, thread_index

warp_size = 32
FULL_MASK = 0xFFFFFFFF


def thread_rank() -> int:
    """Return the thread's position in its block as one number, in which x changes fastest."""
    return (thread_index(2) * block_size(1) + thread_index(1)) * block_size(0) + thread_index(0)


def lane_index() -> int:
    """Return the thread's position in its warp."""
    return thread_rank() % warp_size


def warp_index() -> int:
    """Return the position of the thread's warp in its block."""
    return thread_rank() // warp_size


def _mask(t: Interpreter, mask: Value) -> Any:
    return t.builder.convert(arithmetic.integer(t, mask, "a mask"), UINT32, wraps=True)


def _moved(t: Interpreter, function: str, value: Value, operand: Value, mask: Value) -> Value:
    """Shuffle each number in a value."""
    builder = t.builder
    if isinstance(value, tuple):
        return tuple(_moved(t, function, each, operand, mask) for each in value)
    if isinstance(value, Struct):
        fields = {name: _moved(t, function, each, operand, mask) for name, each in value.fields.items()}
        return Struct(value.cls, fields, frozenset([t.frame.node]))
    if isinstance(value, Member):
        position = arithmetic.operate(
            t, "remainder", _moved(t, function, value.position, operand, mask), len(value.cls)
        )
        return dataclasses.replace(value, position=position)
    if is_constant(value) and not is_literal(value):
        return value
    # Another thread's int may lie outside the bounds that are known of this one's, so it has the full width.
    kind = kind_of(value := arithmetic.single(t, value))
    dtype = builder.storage(kind)
    if kind is int and integers.is_long(builder, value):
        dtype = unsigned(dtype)
    lanes = builder.convert(arithmetic.operate(t, "bitwise_and", arithmetic.integer(t, operand, "a lane"), 31), INT32)
    moved = builder.call(dtype, function, _mask(t, mask), builder.convert(value, dtype), lanes)
    return integers.of_code(builder, moved, *limits(dtype), None) if kind is int else builder.scalar(moved, kind)


@intrinsic("warps")
def shuffle(t: Interpreter, value: Any, lane: Any, mask: Any = FULL_MASK) -> Any:
    """Return the value that a lane gives. It may be a number, a tuple or a struct.

    Every thread in ``mask``, which has a bit for each lane, must make the same call, unless it has returned.
    """
    return _moved(t, "lang::shuffle", value, lane, mask)


@intrinsic("warps")
def shuffle_up(t: Interpreter, value: Any, delta: Any, mask: Any = FULL_MASK) -> Any:
    """Return the value of the lane ``delta`` lower, or this one's own if there is none."""
    return _moved(t, "lang::shuffle_up", value, delta, mask)


@intrinsic("warps")
def shuffle_down(t: Interpreter, value: Any, delta: Any, mask: Any = FULL_MASK) -> Any:
    """Return the value of the lane ``delta`` higher, or this one's own if that is past lane 31."""
    return _moved(t, "lang::shuffle_down", value, delta, mask)


@intrinsic("warps")
def shuffle_xor(t: Interpreter, value: Any, bits: Any, mask: Any = FULL_MASK) -> Any:
    """Return the value of the lane ``lane_index() ^ bits``."""
    return _moved(t, "lang::shuffle_xor", value, bits, mask)


@intrinsic("warps")
def ballot(t: Interpreter, condition: Any, mask: Any = FULL_MASK) -> Any:
    """Return a uint32 with a bit set for each lane whose condition is true."""
    vote = t.builder.convert(operators.truth(t, condition), BOOL)
    return t.builder.scalar(t.builder.call(UINT32, "lang::ballot", _mask(t, mask), vote))


@intrinsic("warps")
def sync_warp(t: Interpreter, mask: Any = FULL_MASK) -> None:
    """Wait for the warp's other threads. Each then sees what the others wrote."""
    t.builder.run("lang::sync_warp", _mask(t, mask))


@intrinsic()
def _one_type(t: Interpreter, value: Any) -> Any:
    """Threads that combine values must agree on their type, whichever paths they took."""
    if isinstance(value, tuple):
        return tuple(t.call(_one_type, each) for each in value)
    if isinstance(value, Struct):
        return Struct(value.cls, {name: t.call(_one_type, each) for name, each in value.fields.items()}, value.origins)
    return value if isinstance(value, Member) or is_constant(value) else arithmetic.single(t, value)


def warp_any(condition: Any, mask: Any = FULL_MASK) -> bool:
    """Return whether any lane's condition is true."""
    return bool(ballot(condition, mask))


def warp_all(condition: Any, mask: Any = FULL_MASK) -> bool:
    """Return whether every lane's condition is true."""
    return not ballot(not condition, mask)


def warp_reduce(value: Any, function: Any, mask: Any = FULL_MASK) -> Any:
    """Combine the lanes' values by a function of two, which is associative and commutative. Each gets the result.

    Lanes that are not in ``mask``, that have returned, or that lie past the end of the block, are left out.
    """
    value = _one_type(value)
    present = ballot(True, mask)
    if present == FULL_MASK:
        for bits in (16, 8, 4, 2, 1):
            value = _one_type(function(value, shuffle_xor(value, bits)))
        return value
    result, rest = shuffle(value, _lowest(present), present), present & (present - 1)
    while rest:
        result = _one_type(function(result, shuffle(value, _lowest(rest), present)))
        rest &= rest - 1
    return result


def _lowest(bits: Any) -> Any:
    return np.bitwise_count(~bits & (bits - 1))


def warp_sum(value: Any, mask: Any = FULL_MASK) -> Any:
    """Return the sum of the lanes' values, in their dtype. See ``warp_reduce``."""
    value = _one_type(value)
    return warp_reduce(int(value) if isinstance(value, (bool, np.bool_)) else value, operator.add, mask)


def warp_min(value: Any, mask: Any = FULL_MASK) -> Any:
    """Return the ``minimum`` of the lanes' values."""
    return warp_reduce(value, np.minimum, mask)


def warp_max(value: Any, mask: Any = FULL_MASK) -> Any:
    """Return the ``maximum`` of the lanes' values."""
    return warp_reduce(value, np.maximum, mask)
