"""Changing an array's shape or the order of its axes. Nearly all of these give views."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array import elementwise, primitives
from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._compiler.layout import broadcast_shapes as common_shape
from baracuda._ops.table import OPS
from baracuda._routines.arguments import (
    CACHE_SIZE,
    as_axes,
    as_axis,
    as_ints,
    as_order,
    as_shape,
    axes_in_order,
    check_cast,
    layout_like,
    ordered_layout,
    relabel,
)
from baracuda._routines.conversion import as_array, as_arrays, as_mask, as_operands, asarray
from baracuda._routines.data_types import result_type
from baracuda.errors import ArgumentError, ShapeError

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "copyto",
    "expand_dims",
    "flip",
    "matrix_transpose",
    "moveaxis",
    "ndim",
    "permute_dims",
    "ravel",
    "reshape",
    "roll",
    "shape",
    "size",
    "squeeze",
    "swapaxes",
    "transpose",
]


def shape(a: Any) -> Shape:
    """Return the length of each axis."""
    return a.shape if isinstance(a, DeviceArray | np.ndarray | np.generic) else as_array(a).shape


def ndim(a: Any) -> int:
    """Return the number of axes."""
    return len(shape(a))


def size(a: Any, axis: Any = None) -> int:
    """Return the number of elements, in all or along the given axes."""
    lengths = shape(a)
    return math.prod(lengths if axis is None else [lengths[each] for each in as_axes(axis, len(lengths))])


def copyto(dst: DeviceArray, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    """Write ``src``, broadcast, to ``dst``, where ``where`` is true."""
    elementwise.check_writable(dst)
    src, _ = as_operands(src, dst)
    if hasattr(src, "dtype"):
        check_cast(src.dtype, dst.dtype, casting)
    else:
        check_cast(result_type(src, dst.dtype), dst.dtype, casting)
    if where is not True:
        mask = as_mask(where, dst._layout.engine)
        mask._layout.broadcast(dst.shape)
        src = elementwise.apply(OPS["where"], (mask, src, dst), None, dst.dtype, "unsafe")
    elementwise.assign(dst, src)


def _view(a: DeviceArray, layout: Layout) -> DeviceArray:
    """Return a view. A scalar that gains no axes stays itself, as NumPy's do."""
    return a if a._flags & SCALAR and not layout.shape else a._view(layout)


def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> DeviceArray:
    """Return the same elements in another shape: a view if strides can describe it, and otherwise a copy."""
    a = as_array(a)
    if order != "C":
        order = as_order(order, "C", "CFA")
        if order == "A":
            order = "F" if a._layout.f_contiguous and not a._layout.c_contiguous else "C"
    viewed, packed = _reshaped(a._layout, as_ints(shape), order)
    if viewed is not None and not copy:
        return _view(a, viewed)
    if copy is not None and not copy:
        raise ArgumentError(f"Unable to avoid creating a copy while reshaping strides {a.strides} to {packed.shape}")
    return elementwise.copy(a, layout_like(a._layout, a.dtype, order))._view(packed)


@functools.lru_cache(CACHE_SIZE)
def _reshaped(layout: Layout, wanted: Shape, order: str) -> tuple[Layout | None, Layout]:
    """Return the layout of the view, if there is one, and that of a copy."""
    unknown = [axis for axis, n in enumerate(wanted) if n < 0]
    known = math.prod(n for n in wanted if n >= 0)
    if len(unknown) > 1:
        raise ShapeError(f"can only specify one unknown dimension, not {wanted}")
    if (not known or layout.size % known) if unknown else known != layout.size:
        raise ShapeError(f"cannot reshape array of size {layout.size} into shape {wanted}")
    wanted = tuple(layout.size // known if n < 0 else n for n in wanted)
    packed = ordered_layout(layout.engine, layout.dtype, wanted, order)
    if layout.c_contiguous if order == "C" else layout.f_contiguous:
        return packed, packed
    way = 1 if order == "C" else -1
    strides = view_strides(layout.shape[::way], layout.strides[::way], wanted[::way])
    return None if strides is None else layout.restride(wanted, strides[::way]), packed


def view_strides(old_shape: Shape, old_strides: Shape, new_shape: Shape) -> Shape | None:
    """Return the strides that walk the same elements in C order, if there are any. The array is not empty."""
    runs: list[tuple[int, int]] = []  # the length and stride of each evenly spaced run of axes
    for n, stride in zip(old_shape, old_strides, strict=True):
        if n > 1 and runs and runs[-1][1] == n * stride:
            runs[-1] = (runs[-1][0] * n, stride)
        elif n > 1:
            runs.append((n, stride))
    strides = []
    left, step = 1, 1
    for n in reversed(new_shape):
        if left == 1 and runs:
            left, step = runs.pop()
        if left % n:
            return None
        strides.append(step)
        left, step = left // n, step * n
    return tuple(reversed(strides))


def ravel(a: Any, order: Any = "C") -> DeviceArray:
    """Return the elements along one contiguous axis, copying only if needed."""
    a = as_array(a)
    walked = _permuted(a._layout, tuple(axes_in_order(a._layout, as_order(order, "C"))))
    if walked.c_contiguous:
        return a._view(intern(walked.engine, walked.dtype, (walked.size,)))
    return flatten(a, order)


def flatten(a: DeviceArray, order: Any = "C") -> DeviceArray:
    packed = layout_like(a._layout, a.dtype, as_order(order, "C"))
    return relabel(elementwise.copy(a, packed), intern(packed.engine, packed.dtype, (packed.size,)))


@functools.lru_cache(CACHE_SIZE)
def _permuted(layout: Layout, axes: Shape | None) -> Layout:
    """Return the layout of only these axes, in this order; by default, all of them reversed."""
    if axes is None:
        return layout.restride(layout.shape[::-1], layout.strides[::-1])
    return layout.restride(tuple(layout.shape[axis] for axis in axes), tuple(layout.strides[axis] for axis in axes))


def transpose(a: Any, axes: Any = None) -> DeviceArray:
    """Return a view with the axes in the given order; by default, reversed."""
    if type(a) is not DeviceArray:
        a = as_array(a)
    if axes is not None:
        axes = as_ints(axes)
        if len(axes) != a.ndim:
            raise ShapeError(f"axes {axes} don't match an array of {a.ndim} dimensions")
        axes = as_axes(axes, a.ndim)
    return _view(a, _permuted(a._layout, axes))


permute_dims = transpose


def matrix_transpose(x: Any, /) -> DeviceArray:
    """Return a view with the last two axes swapped."""
    x = as_array(x)
    if x.ndim < 2:
        raise ShapeError(f"a matrix transpose needs at least 2 dimensions, not {x.ndim}")
    return swapaxes(x, -1, -2)


def swapaxes(a: Any, axis1: int, axis2: int) -> DeviceArray:
    """Return a view with two axes swapped."""
    a = as_array(a)
    axes = list(range(a.ndim))
    first, second = as_axis(axis1, a.ndim), as_axis(axis2, a.ndim)
    axes[first], axes[second] = second, first
    return a._view(_permuted(a._layout, tuple(axes)))


def moveaxis(a: Any, source: Any, destination: Any) -> DeviceArray:
    """Return a view with some axes in new places, and the others in their old order."""
    a = as_array(a)
    source, destination = as_axes(source, a.ndim), as_axes(destination, a.ndim)
    if len(source) != len(destination):
        raise ArgumentError(f"source {source} and destination {destination} must have the same number of elements")
    axes = [axis for axis in range(a.ndim) if axis not in source]
    for place, axis in sorted(zip(destination, source, strict=True)):
        axes.insert(place, axis)
    return _view(a, _permuted(a._layout, tuple(axes)))


def expand_dims(a: Any, axis: Any) -> DeviceArray:
    """Return a view with axes of length one at the given places."""
    a = as_array(a)
    places = as_ints(axis)
    lengths = list(a.shape)
    for place in sorted(as_axes(places, a.ndim + len(places))):
        lengths.insert(place, 1)
    return reshape(a, lengths)


def squeeze(a: Any, axis: Any = None) -> DeviceArray:
    """Return a view without the given axes of length one; by default, without any."""
    a = as_array(a)
    if axis is None or (not a.ndim and axis in (0, -1)):
        dropped = tuple(each for each, n in enumerate(a.shape) if n == 1)
    else:
        dropped = as_axes(axis, a.ndim)
    if any(a.shape[each] != 1 for each in dropped):
        raise ShapeError(f"cannot squeeze out axis {axis} of shape {a.shape}, whose length is not one")
    return _view(a, without_axes(a._layout, dropped))


@functools.lru_cache(CACHE_SIZE)
def without_axes(layout: Layout, axes: Shape) -> Layout:
    return _permuted(layout, tuple(axis for axis in range(len(layout.shape)) if axis not in axes))


def narrow(a: DeviceArray, axis: int, start: int | None, stop: int | None) -> DeviceArray:
    """Return the view ``start:stop`` along one axis."""
    layout = a._layout
    kept = range(layout.shape[axis])[start:stop]
    lengths = (*layout.shape[:axis], len(kept), *layout.shape[axis + 1 :])
    skipped = kept.start * layout.strides[axis] * layout.dtype.itemsize if kept else 0
    return a._view(layout.restride(lengths, layout.strides), a._offset + skipped)


def flip(m: Any, axis: Any = None) -> DeviceArray:
    """Return a view reversed along the given axes; by default, along all."""
    m = as_array(m)
    axes = range(m.ndim) if axis is None else as_axes(axis, m.ndim)
    if not m.ndim:
        return elementwise.copy(m)
    strides, offset = list(m._layout.strides), m._offset
    for each in axes:
        offset += max(m.shape[each] - 1, 0) * strides[each] * m.itemsize
        strides[each] = -strides[each]
    return m._view(m._layout.restride(m.shape, tuple(strides)), offset)


def roll(a: Any, shift: Any, axis: Any = None) -> DeviceArray:
    """Return a copy whose elements are shifted, with those that leave one end entering at the other."""
    a = as_array(a)
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), a.shape)
    shifts, axes = as_ints(shift), [as_axis(each, a.ndim) for each in as_ints(axis)]
    (count,) = common_shape([(len(shifts),), (len(axes),)])
    totals = [0] * a.ndim
    for position in range(count):
        totals[axes[position % len(axes)]] += shifts[position % len(shifts)]
    return primitives.roll(a, tuple(totals))


def broadcast_shapes(*args: Any) -> Shape:
    """Return the shape that all of the given ones broadcast to."""
    return common_shape([as_shape(each) for each in args])


def broadcast_to(array: Any, shape: Any, subok: bool = False) -> DeviceArray:
    """Return a read-only view stretched to ``shape``."""
    array = as_array(array)
    return array._view(array._layout.broadcast(as_shape(shape)), flags=READ_ONLY)


def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[DeviceArray, ...]:
    """Return the arrays stretched to one shape. Those that had another shape become read-only views."""
    arrays = as_arrays(*args)
    lengths = common_shape([each.shape for each in arrays])
    return tuple(asarray(each) if each.shape == lengths else broadcast_to(each, lengths) for each in arrays)


def with_rank(a: DeviceArray, rank: int) -> DeviceArray:
    """Return the array with leading axes of length one, if it has fewer than ``rank``."""
    return a if a.ndim >= rank else reshape(a, (1,) * (rank - a.ndim) + a.shape)


def _one_or_all(arrays: Sequence[DeviceArray]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def atleast_1d(*arys: Any) -> Any:
    """Return each array with at least one axis."""
    return _one_or_all([with_rank(as_array(each), 1) for each in arys])


def atleast_2d(*arys: Any) -> Any:
    """Return each array with at least two axes. A vector becomes a row."""
    return _one_or_all([with_rank(as_array(each), 2) for each in arys])


def atleast_3d(*arys: Any) -> Any:
    """Return each array with at least three axes. A matrix gains a last one."""
    arrays = [with_rank(as_array(each), 2) for each in arys]
    return _one_or_all([expand_dims(each, 2) if each.ndim == 2 else each for each in arrays])
