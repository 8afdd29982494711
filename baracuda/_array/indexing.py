"""``array[key]`` and ``array[key] = value``. Basic keys are handled here; those with arrays are passed on."""

import functools
import operator
from typing import Any

import numpy as np

from baracuda._array import advanced_indexing, late, primitives, routes, scalar_keys, selection
from baracuda._array.basic_keys import locate
from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray, record, record_write
from baracuda._array.elementwise import assign, check_writable, copy, copy_site, is_disturbed, new_copy_site
from baracuda._array.masks import pad
from baracuda._array.operands import PYTHON_SCALARS
from baracuda._array.reach import extend_reach, pass_on_reach
from baracuda._array.scalar_keys import read_index
from baracuda._array.transfer import upload
from baracuda._compiler.by_size import Memo, remember
from baracuda._compiler.layout import Layout, may_overlap
from baracuda._compiler.site import Site
from baracuda._engine.buffer import Mark
from baracuda.dtypes import BOOL, to_argument
from baracuda.errors import ArgumentTypeError, ShapeError, translate

__all__ = ["getitem", "read_index", "setitem"]

_ALL = slice(None)
_MAX_DISTANCES = 1 << 14
_new = object.__new__
_NUMBERS = (*PYTHON_SCALARS, np.generic, np.ndarray)

_writes: dict[tuple[Layout, Layout | None], Site] = {}


class SequenceError(ShapeError, ArgumentTypeError):
    """A sequence was assigned to one element. Which class NumPy raises depends on the dtype."""


def getitem(array: DeviceArray, key: Any) -> DeviceArray:
    """Return ``array[key]``."""
    place = locate(array._layout, array._offset, key)
    if place is None:
        return _get_advanced(array, key)
    layout, offset, element = place
    if element:
        scalar = record(copy_site(layout, layout), (array._buffer,), (0, offset), ())
        return pass_on_reach(array, scalar) if layout.dtype.kind == "i" else scalar
    if array._flags & SCALAR:
        return array._view(layout, offset)
    view = _new(DeviceArray)  # ``_view``, spelled out for the common case
    view._buffer = array._buffer
    view._layout = layout
    view._base = array if array._base is None else array._base
    view._offset = offset
    view._flags = array._flags & READ_ONLY
    return view


def _selects(array: DeviceArray, key: Any, first: int = 0) -> bool:
    """Whether ``key`` is a mask on a device, of the axes from ``first`` on, that ``selection`` can take."""
    if type(key) is not DeviceArray and not (type(key) is selection.Selection and key.dtype.kind == "b"):
        return False
    return _is_mask_of[array._layout, key._layout, first]


@Memo
def _is_mask_of(layout: Layout, mask: Layout, first: int) -> bool:
    fits = mask.shape == layout.shape[first : first + len(mask.shape)]
    return fits and mask.dtype.kind == "b" and mask.size > 1 and layout.size > 0


def _leading_mask(array: DeviceArray, key: Any) -> tuple[DeviceArray, DeviceArray] | None:
    """Return a view and a mask of its first axes, for the commonest keys: ``[m]``, ``[m, 0]``, ``[0, m, :]``."""
    if type(key) is not tuple:
        return (array, key) if _selects(array, key) else None
    for place, item in enumerate(key):
        if type(item) is not int:
            if type(item) is not DeviceArray or item._layout.dtype.kind != "b":
                return None
            basic = key[:place] + (_ALL,) * len(item._layout.shape) + key[place + 1 :]
            found = locate(array._layout, array._offset, basic)
            if found is None or not _is_mask_of[found[0], item._layout, 0]:
                return None
            return array._view(found[0], found[1]), item
    return None


def _integers(key: Any) -> tuple[Any, ...] | None:
    """Return the items of a key if all are ints or scalars of integers, and some are on the device."""
    items, found = key if type(key) is tuple else (key,), False
    for item in items:
        if type(item) is not int:
            if type(item) is not DeviceArray or not item._flags & SCALAR or item._layout.dtype.kind not in "iu":
                return None
            found = True
    return items if found else None


def _lone_mask(view: DeviceArray, key: advanced_indexing.Key) -> advanced_indexing.Index | None:
    if len(key.indices) != 1:
        return None
    (index,) = key.indices
    return index if _selects(view, index.array, index.axis) else None


def _get_advanced(array: DeviceArray, key: Any) -> DeviceArray:
    if leading := _leading_mask(array, key):
        return selection.select(leading[0], leading[1])
    if type(key) is DeviceArray:
        if array.ndim == key.ndim == 1 and key.size and key.dtype.kind in "iu":
            return advanced_indexing.take(array, key)
    elif type(key) is selection.Selection and (chosen := late.selection_indexing.pick(array, key)) is not None:
        return chosen
    if items := _integers(key):
        if (element := scalar_keys.gather_element(array, items)) is not None:
            return element
        if locate(array._layout, array._offset, read := tuple(map(operator.index, items))) is not None:
            return getitem(array, read)
    name, offset, indices = _name_route(array, key, "read")
    if (route := routes.known.get(name)) is not None:
        picked = primitives.gather(*route.operands(array, offset, indices, READ_ONLY))
        picked._layout = route.picked
        return picked
    parsed = advanced_indexing.parse(key, array.shape)
    picked = getitem(array, parsed.basic)
    if lone := _lone_mask(picked, parsed):
        return selection.select(picked, lone.array, lone.axis, parsed.position)
    if parsed.indices:
        return advanced_indexing.read(picked, parsed, name)
    if parsed.copies and picked.base is not None:
        picked = copy(picked)
        picked._flags = 0
    return picked


def _name_route(array: DeviceArray, key: Any, use: str) -> tuple[Any, int, list[Any]]:
    """Return a route's name, the offset that the key's basic part gives, and its arrays.

    There is a name only if those are all integer arrays on the device, or short vectors of int64 on the host.
    """
    basic, described, indices = routes.split(key)
    place = locate(array._layout, array._offset, basic) if indices else None
    if place is None:
        return None, 0, indices
    return (use, place[0], described), place[1], indices


def setitem(array: DeviceArray, key: Any, value: Any) -> None:
    """Record ``array[key] = value``."""
    if array._flags:
        if array._flags == SCALAR and isinstance(key, DeviceArray) and key.dtype == BOOL:
            _replace_scalar(array, key, value)
            return
        check_writable(array)
    place = locate(array._layout, array._offset, key)
    if place is None:
        _set_advanced(array, key, value)
        return
    layout, offset, element = place
    buffer = array._buffer
    if type(value) is DeviceArray:
        if value._flags and value._layout.dtype is not layout.dtype and scalar_keys.may_overflow(value, layout.dtype):
            scalar_keys.check_no_overflow(value, layout.dtype)
        other = value._buffer
        if other is buffer and value._offset == offset and (value._layout is layout or value._layout.equals(layout)):
            return  # the second half of ``x[i:j] += y``, before which a flush may have forgotten the layout
        site = _writes.get((layout, value._layout)) or _write_site(layout, value._layout)
        if site is not None:
            if other is buffer:
                disturbed = _disturbs(layout, value._layout, value._offset - offset)
            else:
                foreign = other.shared or other.note is Mark.BORROWED
                disturbed = bool(foreign) and is_disturbed(value, array._view(layout, offset))
            if disturbed:
                setitem(array, key, copy(value))
            else:
                record_write(site, buffer, (other,), (offset, value._offset), ())
                if layout.dtype.kind == "i":
                    extend_reach(array, value)
            return
    elif type(value) in PYTHON_SCALARS or type(value) is layout.dtype.type:
        argument = to_argument(value, layout.dtype)
        site = _writes.get((layout, None)) or _write_site(layout, None)
        if site is not None:
            record_write(site, buffer, (), (offset,), (argument,))
            if type(argument) is int:
                extend_reach(array, argument)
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


@functools.lru_cache(_MAX_DISTANCES)
def _disturbs(target: Layout, value: Layout, distance: int) -> bool:
    """As ``is_disturbed``, for two views of one buffer."""
    return bool(distance or not value.same_elements(target)) and may_overlap(target, 0, value, distance)


def _replace_scalar(scalar: DeviceArray, key: Any, value: Any) -> None:
    """Give a scalar a new value, in new memory. SciPy's Array API code assigns to results under a mask."""
    written = getitem(scalar, Ellipsis)
    setitem(written, key, value)
    scalar._base = written if written._base is None else written._base
    scalar._buffer, scalar._offset = written._buffer, written._offset


def _set_advanced(array: DeviceArray, key: Any, value: Any) -> None:
    if leading := _leading_mask(array, key):
        view, mask = leading
        if type(value) in PYTHON_SCALARS:
            selection.blend(view, pad(mask, len(view._layout.shape) - len(mask._layout.shape)), value)
            return
        if selection.put(view, mask, value):
            return
    if items := _integers(key):
        if scalar_keys.scatter_element(array, items, value):
            return
        plain = type(value) is DeviceArray or type(value) in PYTHON_SCALARS
        if plain and locate(array._layout, array._offset, read := tuple(map(operator.index, items))) is not None:
            setitem(array, read, value)
            return
    name, offset, indices = _name_route(array, key, "write")
    if (route := routes.known.get(name)) is not None:
        value = advanced_indexing.fit(_as_value(value, array._layout), route.picked.shape)
        target, views = route.operands(array, offset, indices, 0)
        primitives.scatter(target, views, value, unique=route.are_distinct(indices))
        return
    parsed = advanced_indexing.parse(key, array.shape)
    if parsed.indices:
        view = getitem(array, parsed.basic)
        lone = None if leading else _lone_mask(view, parsed)
        if not (lone and selection.put(view, lone.array, value, lone.axis, parsed.position)):
            advanced_indexing.write(view, parsed, _as_value(value, array._layout), name)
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
    return remember(_writes, (target, value), new_copy_site(value, target, False))
