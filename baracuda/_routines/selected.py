"""Reducing ``x[mask]`` without compressing it, wherever that cannot change a bit of the result."""

import math
from collections.abc import Callable
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.selection import defer, deferred
from baracuda._compiler.layout import Shape
from baracuda._compiler.target import SHORT_REDUCTION
from baracuda._routines.arguments import as_axes

# NumPy adds fewer real numbers than this in order, as a generated kernel does.
_NUMPY_PAIRS_FROM = 8


def reduce_selection(
    a: DeviceArray,
    axis: Any,
    keepdims: Any,
    reducer: Callable[[DeviceArray, Shape], DeviceArray],
    masked: Callable[[DeviceArray, Shape, DeviceArray], DeviceArray] | None = None,
) -> DeviceArray | None:
    """Return the reduction of a selection, or None if it must be compressed first.

    ``reducer`` takes values and axes. ``masked`` takes a ``where`` too, and is given only if the result is exact:
    the rounding of a sum follows from how many elements it has.
    """
    state = deferred(a)
    if state is None or type(keepdims) is not bool or not (axis is None or type(axis) in (int, tuple)):
        return None
    with state.engine.lock:
        if deferred(a) is not state:
            return None  # another thread has compressed it
        values = state.values
    axes = tuple(range(values.ndim)) if axis is None else tuple(sorted(as_axes(axis, values.ndim)))
    if state.axis in axes:
        return None if masked is None else masked(values, axes, state.condition())
    if not axes or not _has_one_order(values, axes, exact=masked is not None):
        return None
    place = state.axis if keepdims else state.axis - sum(each < state.axis for each in axes)
    return defer(reducer(values, axes), state.mask, place)


def _has_one_order(values: DeviceArray, axes: Shape, exact: bool) -> bool:
    """Whether the result is the same however many results there are. On a CPU, few of them are left to NumPy."""
    length = math.prod(values.shape[each] for each in axes)
    if exact or values._layout.engine.backend.target.queued:
        return length <= SHORT_REDUCTION
    return len(axes) == 1 and length * (2 if values.dtype.kind == "c" else 1) < _NUMPY_PAIRS_FROM
