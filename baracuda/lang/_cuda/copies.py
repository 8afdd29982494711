"""A thread's asynchronous copies to shared memory."""

import dataclasses
from typing import Any

from baracuda.dtypes import INT32
from baracuda.errors import IndexingError
from baracuda.lang._cuda import operands
from baracuda.lang._front import arithmetic, arrays, attributes
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import intrinsic
from baracuda.lang._front.values import Refusal, constant

_HEADER = "lang/copies.h"


@intrinsic("async copies", 80)
def copy_async(t: Interpreter, destination: Any, source: Any, count: int | None = None) -> None:
    """Start copying 4, 8 or 16 bytes from a global array to a shared one, each aligned to that size.

    They are the first ``count`` elements, by default all of the destination's. A shorter source is padded with zeros.
    """
    builder = t.builder
    to = operands.array_in(t, destination, "the destination of copy_async", "shared")
    origin = operands.array_in(t, source, "the source of copy_async", "global")
    if to.dtype != origin.dtype:
        raise Refusal(f"copy_async cannot convert {origin.dtype} to {to.dtype}")
    room, given = operands.dense_size(t, to, "the destination"), operands.dense_size(t, origin, "the source")
    length = room if count is None else arithmetic.integer(t, count, "count")
    length = constant(length, "the size of the destination of copy_async, or else its count=,")
    if (nbytes := length * to.dtype.itemsize) not in (4, 8, 16):
        raise Refusal(f"copy_async copies 4, 8 or 16 bytes, not {nbytes}")
    text = "a copy of {} elements is out of bounds for a destination with size {}"
    operands.forbid(t, arithmetic.operate(t, "less", room, length), text, length, room, error=IndexingError)
    operands.require_aligned(t, to, nbytes, "the destination of copy_async")

    def start() -> None:
        operands.require_aligned(t, origin, nbytes, "the source of copy_async")
        read = arithmetic.operate(t, "multiply", arithmetic.operate(t, "minimum", given, length), to.dtype.itemsize)
        ends = arrays.element(builder, to), arrays.element(builder, origin)
        builder.run("lang::copy_async", *ends, builder.convert(read, INT32), generics=(nbytes,))

    builder.headers[_HEADER] = None
    cleared = dataclasses.replace(to, shape=(length,), strides=(1,))
    # An empty view may have any address.
    t.choose(arithmetic.operate(t, "greater", given, 0), start, lambda: attributes.store(t, cleared, 0))


@intrinsic("async copies", 80)
def commit_copies(t: Interpreter) -> None:
    """Make a group of the copies that this thread has started with ``copy_async`` since the last one."""
    t.builder.headers[_HEADER] = None
    t.builder.run("lang::commit_copies")


@intrinsic("async copies", 80)
def wait_copies(t: Interpreter, pending: int | None = None) -> None:
    """Wait for all of this thread's copies, or for all but its latest ``pending`` groups.

    Other threads see what was copied after a barrier.
    """
    t.builder.headers[_HEADER] = None
    if pending is None:
        t.call(commit_copies)
    t.builder.run("lang::wait_copies", generics=(0 if pending is None else operands.count_of_groups(t, pending),))
