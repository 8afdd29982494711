"""Changing an array's shape or the order of its axes. Nearly all of these give views."""

import functools
import math
from typing import Any

import numpy as np

from baracuda._array import elementwise, primitives
from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray
from baracuda._array.host_copies import changes_first
from baracuda._array.sparse_operands import Sparse, is_sparse
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._compiler.layout import broadcast_shapes as common_shape
from baracuda._ops.table import OPS
from baracuda._routines.arguments import (
    CACHE_SIZE,
    are_ints,
    as_axes,
    as_axis,
    as_int,
    as_ints,
    as_order,
    as_shape,
    axes_in_order,
    check_cast,
    is_fortran,
    layout_like,
    one_or_all,
    ordered_layout,
    relabel,
    with_length,
)
from baracuda._routines.conversion import as_array, as_arrays, as_mask, as_operands, asarray, on_host, where_it_is
from baracuda._routines.data_types import result_type
from baracuda.errors import ArgumentError, AxisError, ShapeError, translate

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
    "fliplr",
    "flipud",
    "matrix_transpose",
    "moveaxis",
    "ndim",
    "permute_dims",
    "ravel",
    "reshape",
    "roll",
    "rollaxis",
    "rot90",
    "shape",
    "size",
    "squeeze",
    "swapaxes",
    "transpose",
]


def shape(a: Any) -> Shape:
    """Return the length of each axis."""
    return (a if is_sparse(a) else where_it_is(a)).shape


def ndim(a: Any) -> int:
    """Return the number of axes."""
    return len(shape(a))


def size(a: Any, axis: Any = None) -> int:
    """Return the number of elements, in all or along the given axes."""
    if axis is None and is_sparse(a):
        return a.size  # the stored ones, as in NumPy
    lengths = shape(a)
    return math.prod(lengths if axis is None else [lengths[each] for each in as_axes(axis, len(lengths))])


@changes_first
def copyto(dst: DeviceArray, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    """Write ``src``, broadcast, to ``dst``, where ``where`` is true."""
    elementwise.check_writable(dst)
    src, _ = as_operands(src, dst)
    if hasattr(src, "dtype"):
        check_cast(src.dtype, dst.dtype, casting)
    else:  # a bool, unlike Python's other numbers, has a type of its own
        check_cast(result_type(src) if type(src) is bool else result_type(src, dst.dtype), dst.dtype, casting)
        if type(src) in (float, complex):
            src = np.asarray(src)[()]  # these are cast as arrays are, where an assignment would refuse some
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
            order = "F" if is_fortran(a._layout) else "C"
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
    order = as_order(order, "C")
    walked = a._layout if order == "C" else _permuted(a._layout, tuple(axes_in_order(a._layout, order)))
    if walked.c_contiguous:
        return a._view(intern(walked.engine, walked.dtype, (walked.size,)))
    return flatten(a, order)


def flat_or_along(a: DeviceArray, axis: Any) -> tuple[DeviceArray, int]:
    """Return an array and one of its axes, counted from the front. With no axis, or none to choose, it is flattened."""
    if a.ndim != 1 and (axis is None or not a.ndim):
        a = reshape(a, -1)
    return a, 0 if axis is None else as_axis(axis, a.ndim)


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
        if isinstance(a, Sparse):
            return a.transpose(axes)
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


def rollaxis(a: Any, axis: int, start: int = 0) -> DeviceArray:
    """Return a view with ``axis`` moved to just before the axis that is now at ``start``."""
    a = as_array(a)
    axis, start = as_axis(axis, a.ndim), as_int(start)
    if not -a.ndim <= start <= a.ndim:
        raise AxisError(f"'start' must be from {-a.ndim} to {a.ndim}, not {start}")
    place = start + a.ndim if start < 0 else start
    return moveaxis(a, axis, place - (axis < place))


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
    lengths = with_length(layout.shape, axis, len(kept))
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


def check_rank(a: Any, rank: int, name: str) -> DeviceArray:
    """Return an argument of the function ``name`` as an array, which must have ``rank`` axes or more."""
    a = as_array(a)
    if a.ndim < rank:
        raise ShapeError(f"{name} only works on arrays of {rank} or more dimensions, not {a.ndim}")
    return a


def flipud(m: Any) -> DeviceArray:
    """Return a view reversed along the first axis."""
    return flip(check_rank(m, 1, "flipud"), 0)


def fliplr(m: Any) -> DeviceArray:
    """Return a view reversed along the second axis."""
    return flip(check_rank(m, 2, "fliplr"), 1)


def rot90(m: Any, k: float = 1, axes: Any = (0, 1)) -> DeviceArray:
    """Return a view turned by ``k`` right angles, from the first of ``axes`` towards the second."""
    m, plane = as_array(m), as_ints(axes)
    if len(plane) != 2:
        raise ArgumentError(f"len(axes) must be 2, not {len(plane)}")
    first, second = as_axes(plane, m.ndim)
    turns = as_int(int(k) if isinstance(k, float) and k.is_integer() else k) % 4
    flipped = flip(m, ((), (second,), (first, second), (first,))[turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def roll(a: Any, shift: Any, axis: Any = None) -> DeviceArray:
    """Return a copy whose elements are shifted, with those that leave one end entering at the other."""
    a = as_array(a)
    if axis is None:
        return reshape(roll(a if a.ndim == 1 else ravel(a), shift, 0), a.shape)
    return (_plain_roll if are_ints(shift) and are_ints(axis) else _roll)(a, None, shift, axis)


def _roll(a: DeviceArray, _: None, shift: Any, axis: Any) -> DeviceArray:
    shifts, axes = _as_shifts(shift), [as_axis(each, a.ndim) for each in as_ints(axis)]
    (count,) = common_shape([(len(shifts),), (len(axes),)])
    totals = [0] * a.ndim
    for position in range(count):
        totals[axes[position % len(axes)]] += shifts[position % len(shifts)]
    return primitives.roll(a, tuple(totals))


_plain_roll = traced(_roll)


def _as_shifts(shift: Any) -> Shape:
    """NumPy takes any numbers here, and truncates them."""
    if type(shift) is int:
        return (shift,)
    values = on_host(shift)
    if values.ndim > 1:
        raise ShapeError(f"shift must be a number or a sequence of them, not of shape {values.shape}")
    try:
        return tuple(map(int, values.reshape(-1).tolist()))
    except (TypeError, ValueError, OverflowError) as error:
        raise translate(error) from None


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


def atleast_1d(*arys: Any) -> Any:
    """Return each array with at least one axis."""
    return one_or_all([with_rank(as_array(each), 1) for each in arys])


def atleast_2d(*arys: Any) -> Any:
    """Return each array with at least two axes. A vector becomes a row."""
    return one_or_all([with_rank(as_array(each), 2) for each in arys])


def atleast_3d(*arys: Any) -> Any:
    """Return each array with at least three axes. A matrix gains a last one."""
    arrays = [with_rank(as_array(each), 2) for each in arys]
    return one_or_all([expand_dims(each, 2) if each.ndim == 2 else each for each in arrays])
