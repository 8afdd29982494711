"""How an array lies in memory: its bytes as another dtype or shape, and what it shares with another."""

from typing import Any

import numpy as np

from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray
from baracuda._array.elementwise import assign, blank, check_writable, copy
from baracuda._array.number_methods import MissingAttributeError
from baracuda._array.operands import common_engine, distance_between
from baracuda._compiler.layout import Layout, intern
from baracuda._engine.buffer import Mark, new_buffer
from baracuda._interrupts import uninterrupted
from baracuda._routines.arguments import (
    as_int,
    as_ints,
    as_native_dtype,
    as_order,
    as_shape,
    check_fits,
    layout_like,
    ordered_layout,
)
from baracuda._routines.flags import Flags, UnknownFlagError  # noqa: F401 (older pickles look for them here)
from baracuda._routines.manipulation import reshape
from baracuda.dtypes import BOOL, DType, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError

__all__ = ["may_share_memory", "shares_memory"]


def view(a: DeviceArray, dtype: Any) -> DeviceArray:
    """Return the same bytes as ``dtype``."""
    return _view_as(a, _reinterpreted(a._layout, a.dtype if dtype is None else as_native_dtype(dtype)), 0)


def field(a: DeviceArray, dtype: Any, offset: int) -> DeviceArray:
    """Return a view, as ``dtype``, of the bytes at an offset in each element."""
    dtype, offset = as_native_dtype(dtype), as_int(offset)
    if not 0 <= offset <= a.itemsize - dtype.itemsize:
        raise ArgumentError(f"a field of {dtype} at offset {offset} does not lie within an element of {a.dtype}")
    strides = tuple(stride // dtype.itemsize for stride in a.strides)
    return _view_as(a, intern(a._layout.engine, dtype, a.shape, strides), offset)


def _view_as(a: DeviceArray, layout: Layout, skipped: int) -> DeviceArray:
    dtype, offset = layout.dtype, a._offset + skipped
    # Kernels take every bool to be 0 or 1, so no other bytes may be read as one, or written over one.
    holds_booleans = a._buffer.layout.dtype == BOOL
    if dtype == BOOL and not holds_booleans:
        raise DTypeError(f"{a.dtype} cannot be viewed as bool, whose bytes must be 0 or 1; use astype(bool)")
    block = a._buffer.block
    start = offset + (0 if block is None else block.ptr)
    if layout.size and (skipped % dtype.itemsize or (dtype.itemsize > a.itemsize and start % dtype.itemsize)):
        raise ArgumentError(f"a view as {dtype} must start at a multiple of {dtype.itemsize} bytes; copy it first")
    if a._flags & SCALAR:
        return copy(a._view(layout, offset, READ_ONLY))
    return a._view(layout, offset, READ_ONLY if holds_booleans and dtype != BOOL else 0)


def _reinterpreted(layout: Layout, dtype: DType) -> Layout:
    old, new = layout.dtype.itemsize, dtype.itemsize
    if old == new:
        return intern(layout.engine, dtype, layout.shape, layout.strides)
    if not layout.shape:
        raise ArgumentError("Changing the dtype of a 0d array is only supported if the itemsize is unchanged")
    *outer, last = layout.shape
    if last != 1 and layout.size and layout.strides[-1] != 1:
        raise ArgumentError("To change to a dtype of a different size, the last axis must be contiguous")
    if last * old % new:
        raise ArgumentError(f"the last axis has {last * old} bytes, which is not a multiple of the size of {dtype}")
    if layout.size and any(n > 1 and stride * old % new for n, stride in zip(outer, layout.strides, strict=False)):
        raise ArgumentError(f"a view as {dtype} needs strides that are multiples of {new} bytes; copy the array first")
    strides = tuple(stride * old // new for stride in layout.strides[:-1])
    return intern(layout.engine, dtype, (*outer, last * old // new), (*strides, 1))


@uninterrupted
def byteswap(a: DeviceArray, in_place: bool) -> DeviceArray:
    """Reverse the bytes of each element, or of each part of a complex one."""
    if in_place:
        if a._flags & SCALAR:
            raise ArgumentError("cannot byteswap a scalar in place")
        check_writable(a)
    result = a if in_place else blank(layout_like(a._layout, a.dtype, "A"))
    width = a.itemsize // 2 if a.dtype.kind == "c" else a.itemsize
    if width == 1:
        assign(result, a)
    for offset in range(0, a.itemsize if width > 1 else 0, width):
        words = field(a, f"u{width}", offset)
        bits = 8
        while bits < 8 * width:  # swap neighbouring bytes, then pairs of them, then fours
            low = ((1 << 8 * width) - 1) // ((1 << bits) + 1)
            words = (words & low) << bits | (words >> bits) & low
            bits *= 2
        assign(field(result, words.dtype, offset), words)
    return copy(result) if a._flags & SCALAR else result


def set_shape(a: DeviceArray, shape: Any) -> None:
    """Reshape in place."""
    if a._flags & SCALAR:
        raise MissingAttributeError("the shape of a scalar cannot be set; use reshape")
    reshaped = reshape(a, shape)
    if reshaped._buffer is not a._buffer:
        raise MissingAttributeError(f"strides {a.strides} cannot take shape {reshaped.shape} in place; use reshape")
    a._layout = reshaped._layout


@uninterrupted
def resize(a: DeviceArray, shape: Any) -> None:
    """Change the shape and size in place."""
    old, buffer = a._layout, a._buffer
    if a._flags & SCALAR or not (old.c_contiguous or old.f_contiguous):
        raise ArgumentError("only a contiguous array can be resized in place; use baracuda.resize")
    layout = check_fits(ordered_layout(old.engine, old.dtype, as_shape(shape), "C" if old.c_contiguous else "F"))
    if layout.size != old.size:
        if a._base is not None or buffer.shared or buffer.note in (Mark.BORROWED, Mark.CAPTURED):
            raise ArgumentError("cannot resize this array: it does not own its data, or shares it. Copy it first")
        count = min(old.size, layout.size)
        head, tail = intern(old.engine, old.dtype, (count,)), intern(old.engine, old.dtype, (layout.size - count,))
        kept, flags = a._view(head), a._flags
        _own_new_buffer(a, layout)
        assign(a._view(head), kept)
        assign(a._view(tail, head.nbytes), 0)
        a._flags = flags
    a._layout = layout


def _own_new_buffer(a: DeviceArray, layout: Layout) -> None:
    a._buffer, a._layout = new_buffer(a, layout, note=Mark.BLANK), layout
    a._base, a._offset, a._flags = None, 0, 0


def construct(a: DeviceArray, shape: Any, dtype: Any, buffer: Any, offset: int, strides: Any, order: Any) -> None:
    """Fill in ``DeviceArray(shape, dtype, ...)``."""
    dtype = as_dtype(dtype) if buffer is None else as_native_dtype(dtype)
    layout = ordered_layout(common_engine((buffer,)), dtype, as_shape(shape), as_order(order, "C", "CF"))
    if buffer is None and strides is None:
        _own_new_buffer(a, check_fits(layout))
        return
    if buffer is None:
        buffer, offset = blank(check_fits(layout)), 0
    if not isinstance(buffer, DeviceArray) or buffer._flags & SCALAR:
        raise ArgumentTypeError(f"buffer must be a DeviceArray, not {type(buffer).__name__}; frombuffer copies one")
    if not buffer.flags.forc:
        raise ArgumentError(f"the buffer must be contiguous, and has strides {buffer.strides}")
    if strides is not None:
        steps = as_ints(strides)
        if len(steps) != len(layout.shape) or any(step % dtype.itemsize for step in steps):
            raise ArgumentError(f"shape {layout.shape} needs a multiple of {dtype.itemsize} for each axis, not {steps}")
        layout = layout.restride(layout.shape, tuple(step // dtype.itemsize for step in steps))
    offset = as_int(offset)
    if offset + layout.low < 0 or offset + layout.high > buffer.nbytes:
        error = ArgumentTypeError if strides is None else ArgumentError
        raise error(f"a buffer of {buffer.nbytes} bytes lacks bytes {offset + layout.low} to {offset + layout.high}")
    made = _view_as(buffer, layout, offset)
    a._buffer, a._layout, a._base, a._offset, a._flags = made._buffer, layout, made._base, made._offset, made._flags


def shares_memory(a: Any, b: Any, /, max_work: Any = -1) -> bool:
    """Return whether two arrays have a byte in common."""
    shadows = _shadows(a, b)
    return shadows is not None and np.shares_memory(*shadows, max_work=max_work)


def may_share_memory(a: Any, b: Any, /, max_work: Any = 0) -> bool:
    """Return whether the spans of memory of two arrays meet."""
    shadows = _shadows(a, b)
    return shadows is not None and np.may_share_memory(*shadows, max_work=max_work)


class _Shadow:
    """Describes an array to NumPy at an address that is never read, so that NumPy can solve for an overlap."""

    def __init__(self, array: DeviceArray, address: int) -> None:
        self.__array_interface__ = {
            "version": 3,
            "shape": array.shape,
            "strides": array.strides,
            "typestr": f"|S{array.itemsize}",  # NumPy 2.1.0 crashes on a void type here
            "data": (address, True),
        }


def _shadows(a: Any, b: Any) -> tuple[np.ndarray, np.ndarray] | None:
    if not (isinstance(a, DeviceArray) and isinstance(b, DeviceArray)) or a.device != b.device:
        return None
    distance = distance_between(a._buffer, b._buffer)
    if distance is None or (a._flags | b._flags) & SCALAR:
        return None
    origin = 1 << 60
    return np.asarray(_Shadow(a, origin + a._offset)), np.asarray(_Shadow(b, origin + distance + b._offset))
