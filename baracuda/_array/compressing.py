"""Giving a selection its own elements, side by side, once its mask has been counted."""

from __future__ import annotations  # or each closure would build and keep its own

import math
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import blank
from baracuda._array.masks import count_true, frozen, pad
from baracuda._array.operands import stamp
from baracuda._compiler import liveness
from baracuda._compiler.by_size import Memo
from baracuda._compiler.layout import Layout, dense_strides, intern
from baracuda._engine.buffer import Buffer, Mark, new_buffer
from baracuda.dtypes import BOOL

if TYPE_CHECKING:
    from baracuda._array.selection import Deferred

# Compressing visits every element, where a gather skips the rows that are not selected.
_MAX_COMPRESSED_ROW = 32
_new = object.__new__

_latest: list[Callable[[], Buffer | None]] = [lambda: None]  # the buffer of the selection that was compressed last


def compressed(owner: DeviceArray, state: Deferred) -> tuple[Buffer, Layout]:
    """Return a buffer of the selected elements, and their layout. The state's ``values`` may then be gone."""
    whole, axis = state.values._layout, state.axis
    order = _memory_order[whole,]
    _run_earlier_work(state)

    def pack(values: DeviceArray, condition: DeviceArray) -> tuple[Buffer, Layout]:
        shape = (*whole.shape[:axis], state.mask.count(), *whole.shape[axis + 1 :])
        layout = intern(state.engine, whole.dtype, shape, dense_strides(shape, order))
        buffer = _packed(owner, values, condition, layout.size)
        _latest[0] = weakref.ref(buffer)
        return buffer, layout

    def in_order(array: DeviceArray) -> DeviceArray:
        axes = [(array.shape[each], array._layout.strides[each]) for each in order]
        return array._view(array._layout.restride(*zip(*axes, strict=True)), flags=READ_ONLY)

    if (source := _original(state)) is not None:
        masked = source.ndim - state.after
        condition = state.mask.flat._view(intern(state.engine, BOOL, source.shape[:masked]))
        try:
            state.values = blank(whole)  # with the copy gone, no flush stores it or keeps track of it
            return pack(source, pad(condition, source.ndim - masked))
        except BaseException:
            state.values = frozen(source, intern(state.engine, whole.dtype, source.shape), whole)
            raise
    buffer = state.values._buffer
    if buffer.block is None and buffer.note is None and whole.size >= liveness.PARK_FROM:
        # The count's flush would store a value that nothing has read yet. This unused reader lets it stay pending, so
        # that the compress reads its sources instead.
        frozen(state.values, intern(state.engine, whole.dtype, whole.shape), whole)
    return pack(in_order(state.values), in_order(state.condition()))


def select_now(array: DeviceArray, mask: DeviceArray) -> DeviceArray:
    """Return the rows of a C-contiguous array that a vector picks, as an ordinary array."""
    whole = array._layout
    layout = intern(whole.engine, whole.dtype, (count_true(mask), *whole.shape[1:]))
    result = _new(DeviceArray)
    result._buffer = _packed(result, array, pad(mask, len(whole.shape) - 1), layout.size)
    result._layout, result._base = layout, None
    result._offset = result._flags = 0
    return result


@Memo
def _memory_order(layout: Layout) -> list[int]:
    """Where strides tie, the axis of length one is the inner."""
    return sorted(range(len(layout.shape)), key=lambda each: (-layout.strides[each], layout.shape[each] == 1))


def _run_earlier_work(state: Deferred) -> None:
    """Launch the start of the tape, if it reads the selection that was compressed last, and this one needs none of it.

    In a loop over groups that work has a new size each time. The rest, which counts the mask, then keeps one plan.
    """
    engine = state.engine
    tape = engine.tape[:]
    if not tape or _latest[0]() not in tape[0][2] or not engine.backend.target.queued:
        return
    needed, first = {state.values._buffer, state.mask.flat._buffer}, 0
    for place in range(len(tape) - 1, -1, -1):
        if tape[place][1] in needed:
            needed.update(tape[place][2])
            first = place
    del tape, needed  # which would keep the memory of the flush alive
    if first:
        engine.flush(count=first)


def _packed(owner: DeviceArray, values: DeviceArray, condition: DeviceArray, size: int) -> Buffer:
    """Return a buffer of the ``size`` values, in C order, at which a condition that broadcasts to them is true."""
    layout = values._layout
    if not size:
        return new_buffer(owner, intern(layout.engine, layout.dtype, (0,)), note=Mark.BLANK)
    if condition._layout.shape == layout.shape:
        return primitives.compress_for(owner, values, condition, size)
    if condition.size != len(condition) or layout.size <= _MAX_COMPRESSED_ROW * condition.size:
        spread = condition._view(condition._layout.broadcast(layout.shape), flags=READ_ONLY)
        return primitives.compress_for(owner, values, spread, size)
    (length, *row), (step, *steps) = layout.shape, layout.strides
    picks = pad(primitives.compress(None, condition, size // math.prod(row)), len(row))
    site = primitives.gather_site(layout.restride((len(picks), *row, length), (0, *steps, step)), picks._layout)
    buffer = new_buffer(owner, site.out)
    layout.engine.record((site, buffer, (values._buffer, picks._buffer), (0, values._offset, picks._offset), ()))
    return buffer


def _original(state: Deferred) -> DeviceArray | None:
    """Return the array that the values are a copy of, if both are unchanged and nothing else uses the copy."""
    if state.origin is None or state.values._buffer.version or any(each() is not None for each in state.views):
        return None
    reference, version, layout, offset = state.origin
    buffer = reference()
    if buffer is None or buffer.version != version:
        return None
    owner = buffer()
    if owner is None or owner._buffer is not buffer or not stamp(owner):
        return None
    return owner._view(layout, offset, READ_ONLY)
