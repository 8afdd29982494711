"""Joining, splitting and tiling arrays."""

import itertools
from collections.abc import Sequence
from typing import Any

from baracuda._array import elementwise
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._compiler.layout import Layout, Shape, dense_strides, intern, memory_order
from baracuda._routines.arguments import (
    ZeroStepError,
    as_axis,
    as_ints,
    as_shape,
    check_cast,
    check_fits,
    deliver,
    relabel,
)
from baracuda._routines.conversion import as_array, as_arrays, as_operands, asarray
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import atleast_3d, expand_dims, narrow, reshape, with_rank
from baracuda.dtypes import as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError

__all__ = [
    "array_split",
    "column_stack",
    "concat",
    "concatenate",
    "dsplit",
    "dstack",
    "hsplit",
    "hstack",
    "split",
    "stack",
    "tile",
    "vsplit",
    "vstack",
]


def _items(arrays: Any) -> list[Any]:
    if not hasattr(arrays, "__getitem__"):
        raise ArgumentTypeError(f"the arrays to join must be a sequence, such as a list, not {type(arrays).__name__}")
    items = list(arrays)
    if not items:
        raise ArgumentError("need at least one array to join")
    return items


def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> DeviceArray:
    """Join arrays along an existing axis, or with ``axis=None``, flattened."""
    if out is not None:
        if dtype is not None:
            raise ArgumentTypeError("concatenate() only takes `out` or `dtype` as an argument, but both were provided")
        elementwise.check_writable(out)
        dtype = out.dtype
    operands = as_operands(*_items(arrays))
    dtype = as_dtype(result_type(*operands) if dtype is None else dtype)
    for each in operands:
        check_cast(each.dtype if hasattr(each, "dtype") else result_type(each, dtype), dtype, casting)
    parts = as_arrays(*operands)
    if axis is None:
        parts, axis = [reshape(part, -1) for part in parts], 0
    first = parts[0]
    if not first.ndim:
        raise ShapeError("zero-dimensional arrays cannot be concatenated")
    axis = as_axis(axis, first.ndim)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for position, part in enumerate(parts):
        if part.ndim != first.ndim or part.shape[:axis] != before or part.shape[axis + 1 :] != after:
            raise ShapeError(
                f"all the input arrays must have the same shape except along axis {axis}, "
                f"but array 0 has shape {first.shape} and array {position} has shape {part.shape}"
            )
    edges = [0, *itertools.accumulate(part.shape[axis] for part in parts)]
    shape = (*before, edges[-1], *after)
    order = memory_order(shape, [_voting(layout) for layout in {part._layout for part in parts}])
    result = elementwise.blank(check_fits(intern(first._layout.engine, dtype, shape, dense_strides(shape, order))))
    for part, (start, stop) in zip(parts, itertools.pairwise(edges), strict=True):
        elementwise.assign(narrow(result, axis, start, stop), part)
    return deliver(result, out)


concat = concatenate


def _voting(layout: Layout) -> Layout:
    """Return the layout with no stride along axes of length one, which have no say in the result's memory order."""
    strides = tuple(0 if n == 1 else stride for n, stride in zip(layout.shape, layout.strides, strict=True))
    return layout.restride(layout.shape, strides)


def stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind") -> DeviceArray:
    """Join arrays of one shape along a new axis."""
    parts = as_arrays(*_items(arrays))
    shapes = {part.shape for part in parts}
    if len(shapes) > 1:
        raise ShapeError(f"all input arrays must have the same shape, not {sorted(shapes)}")
    axis = as_axis(axis, parts[0].ndim + 1)
    return concatenate([expand_dims(part, axis) for part in parts], axis, out, dtype=dtype, casting=casting)


def hstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> DeviceArray:
    """Join arrays along their second axis, or vectors along their only one."""
    parts = [with_rank(part, 1) for part in as_arrays(*_items(tup))]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype, casting=casting)


def vstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> DeviceArray:
    """Join arrays along their first axis. Vectors are rows."""
    return concatenate([with_rank(part, 2) for part in as_arrays(*_items(tup))], 0, dtype=dtype, casting=casting)


def dstack(tup: Any) -> DeviceArray:
    """Join arrays along their third axis."""
    return concatenate([atleast_3d(part) for part in as_arrays(*_items(tup))], 2)


def column_stack(tup: Any) -> DeviceArray:
    """Join arrays along their second axis. Vectors are columns."""
    return concatenate(
        [part if part.ndim > 1 else reshape(part, (part.size, 1)) for part in as_arrays(*_items(tup))], 1
    )


def _is_count(indices_or_sections: Any) -> bool:
    return not isinstance(indices_or_sections, Sequence) and getattr(indices_or_sections, "ndim", 0) == 0


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[DeviceArray]:
    """Return views that divide an axis: at the given indices, or into that many nearly equal parts."""
    ary = as_array(ary)
    axis = as_axis(axis, ary.ndim)
    if _is_count(indices_or_sections):
        sections = int(indices_or_sections)
        if sections <= 0:
            raise ArgumentError(f"number sections must be larger than 0, not {sections}")
        length, longer = divmod(ary.shape[axis], sections)
        cuts: Shape = tuple(part * length + min(part, longer) for part in range(1, sections))
    else:
        cuts = as_ints(indices_or_sections)
    return [narrow(ary, axis, start, stop) for start, stop in itertools.pairwise((0, *cuts, None))]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[DeviceArray]:
    """Return views that divide an axis: at the given indices, or into that many equal parts."""
    ary = as_array(ary)
    if _is_count(indices_or_sections):
        length = ary.shape[as_axis(axis, ary.ndim)]
        if indices_or_sections == 0:
            raise ZeroStepError("an array cannot be split into zero sections")
        if length % indices_or_sections:
            raise ShapeError(f"array split does not result in an equal division: {length} by {indices_or_sections}")
    return array_split(ary, indices_or_sections, axis)


def _of_rank(ary: Any, rank: int, name: str) -> DeviceArray:
    ary = as_array(ary)
    if ary.ndim < rank:
        raise ShapeError(f"{name} only works on arrays of {rank} or more dimensions, not {ary.ndim}")
    return ary


def hsplit(ary: Any, indices_or_sections: Any) -> list[DeviceArray]:
    """Split along the second axis, or a vector along its only one."""
    ary = _of_rank(ary, 1, "hsplit")
    return split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


def vsplit(ary: Any, indices_or_sections: Any) -> list[DeviceArray]:
    """Split along the first axis."""
    return split(_of_rank(ary, 2, "vsplit"), indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[DeviceArray]:
    """Split along the third axis."""
    return split(_of_rank(ary, 3, "dsplit"), indices_or_sections, 2)


def tile(A: Any, reps: Any) -> DeviceArray:
    """Return ``A`` repeated whole, ``reps`` times along each axis."""
    reps = as_shape(reps)
    source = with_rank(as_array(A), len(reps))
    if all(count == 1 for count in reps):
        return asarray(source, copy=True)
    layout = source._layout
    reps = (1,) * (source.ndim - len(reps)) + reps
    # Each axis becomes two: the repeat, which does not move in the source, and the position within it.
    paired = tuple(itertools.chain.from_iterable(zip(reps, layout.shape, strict=True)))
    strides = tuple(itertools.chain.from_iterable((0, stride) for stride in layout.strides))
    shape = tuple(count * n for count, n in zip(reps, layout.shape, strict=True))
    result = check_fits(intern(layout.engine, layout.dtype, shape))
    repeated = source._view(layout.restride(paired, strides), flags=READ_ONLY)
    return relabel(elementwise.copy(repeated, intern(layout.engine, layout.dtype, paired)), result)
