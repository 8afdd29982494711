"""Finding the view that a key of integers, slices, None and Ellipsis picks."""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._compiler.by_size import remember
from baracuda._compiler.layout import MAX_DIMENSIONS, Layout, Shape, intern
from baracuda.errors import IndexingError, translate

# A layout, a byte offset, and whether that is one element rather than a view.
Place = tuple[Layout, int, bool]

# A longer step selects one element at most, and could overflow a stride.
_MAX_STEP = 1 << 40
_INTEGERS = frozenset((int, np.int64, np.int32))
# What an integer, None and Ellipsis do to the axes.
_DROP, _INSERT, _WHOLE = "drop", "insert", "whole"

# By a layout and what a key picks of each axis. Where a slice starts is left out, so that a moving window hits.
_picked: dict[tuple[Any, ...], tuple[Layout, int, bool]] = {}
# By a layout and the bounds of two slices, or marks: the same, after the bytes that the slices skip.
_by_bounds: dict[tuple[Any, ...], tuple[Layout, int, int, bool]] = {}


def locate(layout: Layout, offset: int, key: Any) -> Place | None:
    """Return what a key picks, or None if it has anything but integers, slices, None and Ellipsis.

    Most keys are one or two integers and plain slices. Those are looked up by the slices' bounds as they were written,
    which takes half as long as clipping them does. The types are checked first, since ``1.0`` equals ``1``.
    """
    shape = layout.shape
    if type(key) is int and shape and -shape[0] <= key < shape[0]:
        found, scale, element = _picked.get((layout, _DROP)) or _pick(layout, _DROP)
        return found, offset + key % shape[0] * layout.strides[0] * scale, element
    if type(key) is tuple:
        if len(key) != 2 or (len(shape) < 2 and key[1] is not None):
            return _work_out(layout, offset, key)
        first, second = key
        if type(first) is DeviceArray:
            return None
        shift = 0
        if type(second) is slice and second.step is None:
            left, right = second.start, second.stop
            if not ((left is None or type(left) is int) and (right is None or type(right) is int)):
                return _work_out(layout, offset, key)
        elif type(second) is int and -shape[1] <= second < shape[1]:
            left = right = _DROP
            shift = second % shape[1] * layout.strides[1]
        elif second is None:
            left = right = _INSERT
        else:
            return _work_out(layout, offset, key)
    else:
        first, shift = key, 0
        left = right = _WHOLE
    if type(first) is slice and first.step is None:
        top, bottom = first.start, first.stop
        if not ((top is None or type(top) is int) and (bottom is None or type(bottom) is int)):
            return _work_out(layout, offset, key)
    elif type(first) is int and shape and -shape[0] <= first < shape[0]:
        top = bottom = _DROP
        shift += first % shape[0] * layout.strides[0]
    else:
        return None if type(first) is DeviceArray else _work_out(layout, offset, key)
    name = layout, top, bottom, left, right
    if (known := _by_bounds.get(name)) is None:
        if not 0 < len(shape) < MAX_DIMENSIONS:
            return _work_out(layout, offset, key)
        known = remember(_by_bounds, name, _clip(layout, first, _WHOLE if first is key else second))
    found, start, scale, element = known
    return found, offset + start + shift * scale, element


def _clip(layout: Layout, first: Any, second: Any) -> tuple[Layout, int, int, bool]:
    """Return an entry of ``_by_bounds``, in half the time of ``_work_out``. A loop over ``a[k:]`` needs one a step."""
    shape, strides = layout.shape, layout.strides
    skipped = 0
    if second is _WHOLE:
        rest, steps = shape[1:], strides[1:]
    elif second is None:
        rest, steps = (1,) + shape[1:], (0,) + strides[1:]  # noqa: RUF005 (unpacking takes twice as long)
    elif type(second) is slice:
        start, stop, _ = second.indices(shape[1])
        rest, steps = (stop - start if stop > start else 0,) + shape[2:], strides[1:]  # noqa: RUF005
        skipped = start * strides[1]
    else:
        rest, steps = shape[2:], strides[2:]
    if type(first) is slice:
        start, stop, _ = first.indices(shape[0])
        skipped += start * strides[0]
        shape, strides = (stop - start if stop > start else 0,) + rest, (strides[0],) + steps  # noqa: RUF005
    else:
        shape, strides = rest, steps
    found = intern(layout.engine, layout.dtype, shape, strides)
    scale = layout.dtype.itemsize if found.size else 0
    return found, skipped * scale, scale, not shape


def _work_out(layout: Layout, offset: int, key: Any) -> Place | None:
    shape, strides = layout.shape, layout.strides
    rank = len(shape)
    picks: list[Any] = [layout]
    axis = shift = 0
    for item in key if type(key) is tuple else (key,):
        if type(item) is slice and axis < rank:
            try:
                start, stop, step = item.indices(shape[axis])
            except (TypeError, ValueError) as error:
                raise translate(error) from None
            picks.append(stop - start if step == 1 and stop > start else (len(range(start, stop, step)), step))
            shift += start * strides[axis]
            axis += 1
        elif type(item) in _INTEGERS and axis < rank and -shape[axis] <= item < shape[axis]:
            picks.append(_DROP)
            shift += int(item) % shape[axis] * strides[axis]
            axis += 1
        elif item is None:
            picks.append(_INSERT)
        elif item is Ellipsis and _WHOLE not in picks:
            indexed = len([each for each in key if each is not None]) - 1 if type(key) is tuple else 0
            end = axis + max(rank - indexed, 0)
            picks += (_WHOLE, *[(n, 0) for n in shape[axis:end]])
            axis = end
        else:
            return None  # ``parse`` converts the key, or says what is wrong with it
    found, scale, element = _picked.get(tuple(picks)) or _pick(*picks)
    return found, offset + shift * scale, element


def _pick(*name: Any) -> tuple[Layout, int, bool]:
    """Return the layout of a view, the bytes by which an element's shift moves it, and whether it is one element.

    After the layout, each pick is a mark, or what is kept of the next axis: a length, or one and a step (0 for all).
    """
    layout, picks = name[0], name[1:]
    shape: Shape = ()
    strides: Shape = ()
    axis = 0
    for pick in picks:
        if type(pick) is int:
            shape += (pick,)
            strides += (layout.strides[axis],)
        elif pick is not _DROP:
            if type(pick) is not tuple:
                if pick is _INSERT:
                    shape += (1,)
                    strides += (0,)
                continue
            count, step = pick
            shape += (count,)
            strides += (layout.strides[axis] * (step if count and 0 < abs(step) < _MAX_STEP else 1),)
        axis += 1
    if axis < len(layout.shape):
        shape += layout.shape[axis:]
        strides += layout.strides[axis:]
    if len(shape) > MAX_DIMENSIONS:
        raise IndexingError(f"the result of indexing would have more than {MAX_DIMENSIONS} dimensions")
    dtype = layout.dtype
    found = intern(layout.engine, dtype, shape, strides)
    return remember(_picked, name, (found, dtype.itemsize if found.size else 0, not (shape or _WHOLE in picks)))
