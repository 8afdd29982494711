"""Pooling in array code. A gradient gathers from the windows that hold an element, so it needs no atomics."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Shape, intern
from baracuda._ops.reductions import MAX
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda.dnn._arguments import narrow, widen
from baracuda.dnn._pooling.windows import Frame, Picked
from baracuda.dnn._results import over, owning, zeros_beside
from baracuda.dtypes import INT64, DType

Array = DeviceArray


class _Order:
    """Views arrays with their axes in the frame's ``memory_order``, and back."""

    def __init__(self, x: Array, frame: Frame) -> None:
        check_fits(intern(x._layout.engine, x.dtype, frame.result_shape(x.shape)))
        self._axes, first = frame.memory_order(x._layout)
        self.frame = frame._replace(first=first)

    def enter(self, array: Array) -> Array:
        return array.transpose(self._axes)

    def leave(self, result: Array, shape: Shape, dtype: DType) -> Array:
        """Return a new array, whose pairs of axes are still apart, as the caller is to have it."""
        result = narrow(result, dtype).reshape([shape[axis] for axis in self._axes])
        return owning(result.transpose(np.argsort(self._axes).tolist()))


def _flat_places(frame: Frame, tables: Sequence[Array], ndim: int) -> Array:
    """Given places along each axis, return those within a channel."""
    flat: Any = 0
    for number, (axis, table) in enumerate(zip(frame.axes, tables, strict=True)):
        flat = flat * axis.length + frame.placed(cast(table, frame.place_dtype), number, ndim)
    return flat


@replayed
def greatest(x: Array, frame: Frame, indices: bool, places: bool) -> tuple[Array, ...]:
    """Return the maxima, then if asked their indices as int64, and then if asked what the backward pass needs."""
    order, shape = _Order(x, frame), frame.result_shape(x.shape)
    dtypes = [INT64] * indices + [frame.place_dtype] * places
    if 0 in shape:
        return tuple(zeros_beside(x, shape, dtype) for dtype in (x.dtype, *dtypes))
    frame = order.frame
    members = frame.members(order.enter(x))
    # Tables are recorded first, or their kernel would come between the two reductions, which can share one.
    place = _flat_places(frame, [each.members(x._layout.engine) for each in frame.axes], x.ndim) if dtypes else None
    peak = over(members.masked(widen(members.values()), -math.inf), frame.member_axes, MAX)
    best = None if place is None else _place_of(peak, members, place, frame)
    found = [cast(best, dtype) for dtype in dtypes if best is not None]
    return tuple(
        order.leave(each, shape, dtype) for each, dtype in zip((peak, *found), (x.dtype, *dtypes), strict=True)
    )


def _place_of(peak: Array, members: Picked, place: Array, frame: Frame) -> Array:
    """Return the place of the last NaN in each window, or else of the first maximum, or -1 if all of it is padding."""
    values, never = widen(members.values()), np.iinfo(place.dtype).min
    merit = where(u.isnan(values), place, where(values == peak, ~place, never))
    best = over(members.masked(merit, never), frame.member_axes, MAX)
    return where(best == never, -1, u.maximum(best, ~best))


@replayed
def greatest_backward(grad: Array, x: Array, frame: Frame, places: Array) -> Array:
    if not grad.size:
        return zeros_beside(x, x.shape, x.dtype)
    order = _Order(x, frame)
    frame, engine = order.frame, x._layout.engine
    flows, chosen = frame.holders(order.enter(grad)), frame.holders(order.enter(places))
    pairs = flows.source.shape[frame.first :]
    own = [
        primitives.positions(engine, (axis.length, 1) if second in flows.table_axes else pairs[2 * i : 2 * i + 2])
        for i, (axis, second) in enumerate(zip(frame.axes, frame.member_axes, strict=True))
    ]
    taken = where(chosen.values() == _flat_places(frame, own, x.ndim), widen(flows.values()), 0)
    return order.leave(over(flows.masked(taken, 0), flows.table_axes), x.shape, x.dtype)


def _counts(x: Array, frame: Frame, with_padding: bool, divisor: int | None) -> Any:
    """Return what each window's sum is divided by: a number, or an array with two axes for each of the frame's."""
    if divisor is not None:
        return float(divisor)
    product: Any = 1.0
    for number, axis in enumerate(frame.axes):
        count = axis.counts(x._layout.engine, with_padding)
        if isinstance(count, DeviceArray):
            count = frame.placed(cast(count, primitives.accumulator(x.dtype)), number, x.ndim)
        product = product * count
    return product


@replayed
def average(x: Array, frame: Frame, with_padding: bool, divisor: int | None) -> Array:
    order, shape = _Order(x, frame), frame.result_shape(x.shape)
    if 0 in shape:
        return zeros_beside(x, shape, x.dtype)
    frame = order.frame
    members, counts = frame.members(order.enter(x)), _counts(x, frame, with_padding, divisor)
    total = over(members.masked(widen(members.values()), 0), frame.member_axes)
    return order.leave(total / counts, shape, x.dtype)


@replayed
def average_backward(grad: Array, x: Array, frame: Frame, with_padding: bool, divisor: int | None) -> Array:
    if not grad.size:
        return zeros_beside(x, x.shape, x.dtype)
    order = _Order(x, frame)
    frame, grad = order.frame, order.enter(grad)
    counts = _counts(x, frame, with_padding, divisor)
    if isinstance(counts, DeviceArray):
        paired = frame.with_lengths(grad.shape, [n for each in frame.axes for n in (each.windows, 1)])
        grad, counts = (widen(grad).reshape(paired) / counts).reshape(grad.shape), 1.0
    flows = frame.holders(grad)
    total = over(flows.masked(widen(flows.values()), 0), flows.table_axes)
    return order.leave(cast(total / counts, x.dtype, "C"), x.shape, x.dtype)
