"""``array[key]`` and ``array[key] = value``. Basic keys are handled here; those with arrays are passed on."""

from typing import Any

import numpy as np

from baracuda._array import advanced_indexing, late, selection
from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray, record_write
from baracuda._array.elementwise import assign, check_writable, copy
from baracuda._array.operands import PYTHON_SCALARS
from baracuda._array.selection import count_true, nonzero_positions
from baracuda._array.transfer import upload
from baracuda._compiler.layout import MAX_DIMENSIONS, Layout, intern
from baracuda._compiler.site import Input, Kind, Site, Source
from baracuda._engine.buffer import Mark
from baracuda._ops.table import OPS
from baracuda.dtypes import BOOL, to_argument
from baracuda.errors import ArgumentTypeError, IndexingError, ShapeError, translate

__all__ = ["count_true", "getitem", "nonzero_positions", "setitem"]

_MAX_CACHED = 4096
# A longer step selects one element at most, and could overflow a stride.
_MAX_STEP = 1 << 40

_NUMBERS = (*PYTHON_SCALARS, np.generic, np.ndarray)

_rows: dict[Layout, Layout] = {}
_writes: dict[tuple[Layout, Layout | None], Site] = {}


class SequenceError(ShapeError, ArgumentTypeError):
    """A sequence was assigned to one element. Which class NumPy raises depends on the dtype."""


def getitem(array: DeviceArray, key: Any) -> DeviceArray:
    """Return ``array[key]``."""
    place = _locate(array._layout, array._offset, key)
    if place is None:
        return _get_advanced(array, key)
    layout, offset, element = place
    if element:
        return copy(array._view(layout, offset, READ_ONLY), layout)
    return array._view(layout, offset)


def _get_advanced(array: DeviceArray, key: Any) -> DeviceArray:
    if selection.can_select(array, key):
        return selection.select(array, key)
    if type(key) is DeviceArray and array.ndim == key.ndim == 1 and key.size and key.dtype.kind in "iu":
        return advanced_indexing.take(array, key)
    parsed = advanced_indexing.parse(key, array.shape)
    picked = getitem(array, parsed.basic)
    if parsed.indices:
        return advanced_indexing.read(picked, parsed)
    if parsed.copies and picked.base is not None:
        picked = copy(picked)
        picked._flags = 0
    return picked


def setitem(array: DeviceArray, key: Any, value: Any) -> None:
    """Record ``array[key] = value``."""
    if array._flags:
        if array._flags == SCALAR and isinstance(key, DeviceArray) and key.dtype == BOOL:
            _replace_scalar(array, key, value)
            return
        check_writable(array)
    place = _locate(array._layout, array._offset, key)
    if place is None:
        _set_advanced(array, key, value)
        return
    layout, offset, element = place
    buffer = array._buffer
    if type(value) is DeviceArray:
        other = value._buffer
        if other is not buffer and not other.shared and other.note is not Mark.BORROWED:
            site = _writes.get((layout, value._layout)) or _write_site(layout, value._layout)
            if site is not None:
                record_write(site, buffer, (other,), (offset, value._offset), ())
                return
    elif type(value) in (float, int, bool, complex):
        argument = to_argument(value, layout.dtype)
        site = _writes.get((layout, None)) or _write_site(layout, None)
        if site is not None:
            record_write(site, buffer, (), (offset,), (argument,))
        return
    elif isinstance(value, np.number) and layout.dtype.kind == "i":
        to_argument(value.real.item(), layout.dtype)  # NumPy checks its range here, though not for advanced keys
    is_sequence = isinstance(value, list | tuple | range)
    if element and is_sequence and layout.dtype.kind == "b":
        value = bool(value)
    value = _as_value(value, layout)
    # An array may have more axes than its target if their length is one. A list may not.
    if value.ndim > len(layout.shape) and (is_sequence or (element and (layout.dtype.kind != "b" or value.size != 1))):
        raise SequenceError(
            f"setting an array element with a sequence: the value has shape {value.shape}, the target {layout.shape}"
        )
    assign(array._view(layout, offset), value)


def _replace_scalar(scalar: DeviceArray, key: Any, value: Any) -> None:
    """Give a scalar a new value, in new memory. SciPy's Array API code assigns to results under a mask."""
    written = getitem(scalar, Ellipsis)
    setitem(written, key, value)
    scalar._base = written if written._base is None else written._base
    scalar._buffer, scalar._offset = written._buffer, written._offset


def _set_advanced(array: DeviceArray, key: Any, value: Any) -> None:
    if selection.can_select(array, key):
        if type(value) in PYTHON_SCALARS:
            selection.blend(array, selection.pad(key, array.ndim - key.ndim), _as_value(value, array._layout))
            return
        if selection.put(array, key, value):
            return
    parsed = advanced_indexing.parse(key, array.shape)
    if parsed.indices:
        advanced_indexing.write(getitem(array, parsed.basic), parsed, _as_value(value, array._layout))
    else:
        setitem(array, parsed.basic, value)


def _as_value(value: Any, target: Layout) -> Any:
    """Return what is to be assigned as a DeviceArray or a NumPy scalar."""
    if isinstance(value, DeviceArray):
        return value
    if not isinstance(value, _NUMBERS):
        # A list may hold device arrays, and another library's array may be on the device already.
        return late.conversion.asarray(value, target.dtype, device=target.engine.name)
    try:
        with np.errstate(all="ignore"):
            host = np.asarray(value, target.dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise translate(error) from None
    return upload(host, target.engine) if host.ndim else host[()]


def _write_site(target: Layout, value: Layout | None) -> Site | None:
    """Return the site that writes an array or a scalar to ``target``, or None if the case is not a plain one."""
    if not target.size:
        return None
    if value is not None and (value.engine is not target.engine or len(value.shape) > len(target.shape)):
        return None
    inputs = (Input(Source.SCALAR if value is None else Source.ARRAY, target.dtype),)
    layouts = () if value is None else (value.broadcast(target.shape),)
    if len(_writes) >= _MAX_CACHED:
        _writes.clear()
    site = _writes[target, value] = Site(Kind.MAP, OPS["copy"], target, inputs, layouts, fresh=False)
    return site


def _locate(layout: Layout, offset: int, key: Any) -> tuple[Layout, int, bool] | None:
    """Return the layout and offset that a key picks, and whether that is one element rather than a view.

    Return None if the key has anything but Python integers, slices, None and Ellipsis.
    """
    shape, strides = layout.shape, layout.strides
    if type(key) is not tuple:
        if type(key) is int and layout.size and shape and -shape[0] <= key < shape[0]:
            row = _rows.get(layout) or _row_layout(layout)
            return row, offset + key % shape[0] * strides[0] * layout.dtype.itemsize, not row.shape
        key = (key,)

    new_shape: list[int] = []
    new_strides: list[int] = []
    axis = shift = 0
    rank = len(shape)
    ellipsis = False
    for item in key:
        if type(item) is slice and axis < rank:
            try:
                start, stop, step = item.indices(shape[axis])
            except (TypeError, ValueError) as error:
                raise translate(error) from None
            count = len(range(start, stop, step))
            new_shape.append(count)
            new_strides.append(strides[axis] * step if count and abs(step) < _MAX_STEP else strides[axis])
            shift += start * strides[axis]
            axis += 1
        elif type(item) is int and axis < rank and -shape[axis] <= item < shape[axis]:
            shift += item % shape[axis] * strides[axis]
            axis += 1
        elif item is None:
            new_shape.append(1)
            new_strides.append(0)
        elif item is Ellipsis and not ellipsis:
            ellipsis = True
            indexed = len([each for each in key if each is not None]) - 1
            end = axis + max(rank - indexed, 0)
            new_shape += shape[axis:end]
            new_strides += strides[axis:end]
            axis = end
        else:
            return None  # ``parse`` converts the key, or says what is wrong with it
    if len(new_shape) + rank - axis > MAX_DIMENSIONS:
        raise IndexingError(f"the result of indexing would have more than {MAX_DIMENSIONS} dimensions")
    dtype = layout.dtype
    found = intern(layout.engine, dtype, (*new_shape, *shape[axis:]), (*new_strides, *strides[axis:]))
    return found, offset + shift * dtype.itemsize if found.size else offset, not (found.shape or ellipsis)


def _row_layout(layout: Layout) -> Layout:
    if len(_rows) >= _MAX_CACHED:
        _rows.clear()
    row = _rows[layout] = layout.restride(layout.shape[1:], layout.strides[1:])
    return row
