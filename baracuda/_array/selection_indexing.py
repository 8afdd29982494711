"""Indexing a selection, or by one, in the ways that do not need its length."""

from typing import Any

import numpy as np

from baracuda._array import indexing, selection
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply
from baracuda._array.operands import PYTHON_SCALARS
from baracuda._array.selection import Deferred, defer, deferred
from baracuda._ops.table import OPS
from baracuda.errors import Error

_ALL = slice(None)
# What a selection of indices picks is looked up for the unselected too, so it must be small.
_MAX_PICKED_ROW = 4
# Each view of an uncounted selection is taken again when that is counted, and so is each view of a view.
_MAX_VIEWS = 32
_MAX_NESTED_VIEWS = 8


def getitem(array: DeviceArray, key: Any) -> DeviceArray:
    if (state := deferred(array)) is not None:
        with state.engine.lock:
            if deferred(array) is state and (result := _get(array, state, key)) is not None:
                return result
    del state
    return indexing.getitem(array, key)


def setitem(array: DeviceArray, key: Any, value: Any) -> None:
    if (state := deferred(array)) is not None:
        with state.engine.lock:
            if deferred(array) is state and _set(state, key, value):
                return
    del state
    indexing.setitem(array, key, value)


def pick(table: DeviceArray, index: DeviceArray) -> DeviceArray | None:
    """Return ``table[index]`` for a selection of integers, or None if that is better done after compressing it."""
    state = deferred(index)
    if state is None or state.values.dtype.kind not in "iu":
        return None
    if not table.ndim or not 0 < table.size <= _MAX_PICKED_ROW * len(table):
        return None
    with state.engine.lock:
        if deferred(index) is not state:
            return None
        chosen = apply(OPS["where"], (state.condition(), state.values, 0))
    return defer(table[chosen], state.mask, state.axis)


def _get(array: DeviceArray, state: Deferred, key: Any) -> DeviceArray | None:
    if (mask := _narrowed(state, key)) is not None:
        return selection.select(state.values, mask)
    items = key if type(key) is tuple else (key,)
    lists = [each for each in items if not _is_basic(each)]
    if lists and (len(lists) > 1 or int in map(type, items) or not _is_host_vector(lists[0])):
        return None
    if (axis := _new_axis(state, items)) is None or not (lists or _has_room_for_view(state)):
        return None
    try:
        values = state.values[key]
    except Error:
        return None  # the ordinary path raises it again, with the right shape in its message
    if not values.size or values.size > state.values.size * _MAX_PICKED_ROW:
        return None
    return defer(values, state.mask, axis, None if lists else (array, key))


def _has_room_for_view(state: Deferred | None) -> bool:
    for _ in range(_MAX_NESTED_VIEWS):
        if state is None or len(state.views) >= _MAX_VIEWS:
            return False
        if state.viewed is None:
            return True
        state = deferred(state.viewed[0])
    return False


def _set(state: Deferred, key: Any, value: Any) -> bool:
    if (mask := _narrowed(state, key)) is not None:
        state.values[mask] = value
        return True
    items = key if type(key) is tuple else (key,)
    if not all(map(_is_basic, items)) or (axis := _new_axis(state, items)) is None:
        return False
    try:
        target = state.values[key]
        if (other := deferred(value)) is not None:
            if other.after != target.ndim - axis - 1 or not state.mask.equals(other.mask):
                return False
            value = other.values
        elif type(value) not in PYTHON_SCALARS:
            return False
        target[...] = value
    except Error:
        return False
    return True


def _narrowed(state: Deferred, key: Any) -> DeviceArray | None:
    """Return the mask that picks from the values what this key picks from the selection, if the key is a mask."""
    inner = deferred(key)
    if inner is None or inner.values.dtype.kind != "b" or inner.values.ndim != 1 or state.axis:
        return None
    return state.mask.flat & inner.values if state.mask.equals(inner.mask) else None


def _is_basic(item: Any) -> bool:
    if type(item) is slice:
        return all(each is None or type(each) is int for each in (item.start, item.stop, item.step))
    return item is None or item is Ellipsis or type(item) is int


def _is_host_vector(item: Any) -> bool:
    if type(item) is list:
        return all(type(each) is int for each in item)
    return type(item) is np.ndarray and item.ndim == 1 and item.dtype.kind in "iu"


def _new_axis(state: Deferred, items: tuple[Any, ...]) -> int | None:
    """Return where a key puts the selected axis, if it takes all of it."""
    axis = place = 0
    for item in items:
        if item is None:
            place += 1
        elif item is Ellipsis:
            width = state.values.ndim - sum(each is not None and each is not Ellipsis for each in items)
            if state.axis < axis + width:
                break
            axis, place = axis + width, place + width
        elif axis == state.axis:
            return place if type(item) is slice and item == _ALL else None
        else:
            axis, place = axis + 1, place + (type(item) is not int)
    return place + state.axis - axis
