"""Joining, splitting and tiling arrays."""

import functools
import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from baracuda._array import elementwise
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.operands import PYTHON_SCALARS, common_engine
from baracuda._compiler.layout import MAX_DIMENSIONS, Layout, Shape, dense_strides, intern
from baracuda._engine.engine import Engine
from baracuda._routines.arguments import (
    CACHE_SIZE,
    ZeroStepError,
    as_axis,
    as_int,
    as_ints,
    as_shape,
    check_cast,
    check_count,
    check_fits,
    deliver,
    ordered_layout,
    relabel,
    with_length,
)
from baracuda._routines.assembly import are_alike, assemble, pile, with_axis
from baracuda._routines.conversion import as_array, asarray, check_numeric, where_it_is
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import check_rank, moveaxis, narrow, with_rank
from baracuda.dtypes import DType, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError, translate

__all__ = [
    "array_split",
    "block",
    "column_stack",
    "concat",
    "concatenate",
    "dsplit",
    "dstack",
    "hsplit",
    "hstack",
    "row_stack",
    "split",
    "stack",
    "tile",
    "unstack",
    "vsplit",
    "vstack",
]


# What is to be joined. Host data stays there for now, so that neighbours can be uploaded together.
Part = DeviceArray | np.ndarray

_FEW = 16  # the layouts of a longer list would make too large a key for a cache


def _items(arrays: Any) -> list[Any]:
    if not hasattr(arrays, "__getitem__"):
        raise ArgumentTypeError(f"the arrays to join must be a sequence, such as a list, not {type(arrays).__name__}")
    try:
        items = list(arrays)
    except TypeError as error:
        raise translate(error) from None
    if not items:
        raise ArgumentError("need at least one array to join")
    return items


def _as_part(item: Any) -> Part:
    if isinstance(item, DeviceArray):
        return item
    part = where_it_is(item)
    check_numeric(part.dtype)
    return part


def _shaped(part: Part, shape: Shape) -> Part:
    """Give a part more axes of length one."""
    if isinstance(part, DeviceArray) and not part.ndim:
        # A view of a scalar that could be written to would be of a copy.
        return part._view(intern(part._layout.engine, part.dtype, shape), flags=READ_ONLY)
    return part.reshape(shape)


def _parts(arrays: Any, rank: int = 0) -> list[Part]:
    """Return the items of a sequence, with leading axes of length one for those that have fewer than ``rank``."""
    parts = map(_as_part, _items(arrays))
    return [part if part.ndim >= rank else _shaped(part, (1,) * (rank - part.ndim) + part.shape) for part in parts]


def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> DeviceArray:
    """Join arrays along an existing axis, or with ``axis=None``, flattened."""
    if out is not None:
        if dtype is not None:
            raise ArgumentTypeError("concatenate() only takes `out` or `dtype` as an argument, but both were provided")
        elementwise.check_writable(out)
        dtype = out.dtype
    items = _items(arrays)
    plain = dtype is None and casting == "same_kind" and type(axis) is int
    if plain and len(items) <= _FEW and all(type(item) is DeviceArray for item in items):
        common_engine(items)
        return assemble(items, *_plain_join(axis, *[item._layout for item in items]))
    parts = _parts(items)
    if axis is not None:
        axis = _check_shapes([part.shape for part in parts], axis)
    weak = [item for item in items if type(item) in PYTHON_SCALARS]
    strong = {part.dtype for part, item in zip(parts, items, strict=True) if type(item) not in PYTHON_SCALARS}
    dtype = as_dtype(result_type(*strong, *weak) if dtype is None else dtype)
    for each in (*strong, *{result_type(number, dtype) for number in weak}):
        check_cast(each, dtype, casting)
    if axis is None:
        parts, axis = [part.reshape(-1) for part in parts], 0

    engine = common_engine((*parts, out))
    joined: list[DeviceArray] = []
    for on_host, group in itertools.groupby(parts, lambda part: isinstance(part, np.ndarray)):
        neighbours: list[Any] = list(group)
        joined += [_uploaded(neighbours, axis, dtype, engine)] if on_host else neighbours
    if len(joined) == 1 and isinstance(parts[0], np.ndarray):
        return deliver(joined[0], out)
    return deliver(assemble(joined, axis, _joined([part._layout for part in joined], axis, dtype)), out)


concat = concatenate


def _check_shapes(shapes: Sequence[Shape], axis: Any) -> int:
    """Return the axis, counted from the front, along which these shapes can be joined."""
    first = shapes[0]
    if not first:
        raise ShapeError("zero-dimensional arrays cannot be concatenated")
    axis = as_axis(axis, len(first))
    for shape in dict.fromkeys(shapes):
        if len(shape) != len(first) or with_length(shape, axis, first[axis]) != first:
            raise ShapeError(
                f"all the input arrays must have the same shape except along axis {axis}, "
                f"but array 0 has shape {first} and array {shapes.index(shape)} has shape {shape}"
            )
    return axis


def _uploaded(parts: list[np.ndarray], axis: int, dtype: DType, engine: Engine) -> DeviceArray:
    check_fits(intern(engine, dtype, with_length(parts[0].shape, axis, sum(part.shape[axis] for part in parts))))
    with np.errstate(all="ignore"):
        return as_array(np.concatenate(parts, axis, dtype=dtype, casting="unsafe"), engine)


@functools.lru_cache(CACHE_SIZE)
def _plain_join(axis: int, *layouts: Layout) -> tuple[int, Layout]:
    axis = _check_shapes([layout.shape for layout in layouts], axis)
    return axis, _joined(layouts, axis, as_dtype(result_type(*{layout.dtype for layout in layouts})))


def _joined(layouts: Sequence[Layout], axis: int, dtype: DType) -> Layout:
    shape = with_length(layouts[0].shape, axis, sum(layout.shape[axis] for layout in layouts))
    order = _joined_order(set(layouts), len(shape))
    return check_fits(intern(layouts[0].engine, dtype, shape, dense_strides(shape, order)))


def _joined_order(layouts: set[Layout], rank: int) -> list[int]:
    """Return the result's axes from slowest to fastest. Unlike in a ufunc, a broadcast axis counts as the fastest."""
    order: list[int] = []
    for axis in range(rank):
        place = len(order)
        for position, other in reversed(list(enumerate(order))):
            voters = [each.strides for each in layouts if 1 not in (each.shape[axis], each.shape[other])]
            if any(abs(strides[axis]) <= abs(strides[other]) for strides in voters):
                break
            if voters:
                place = position
        order.insert(place, axis)
    return order


def stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind") -> DeviceArray:
    """Join arrays of one shape along a new axis."""
    plain = out is None and dtype is None and casting == "same_kind" and type(axis) is int
    if plain and type(arrays) in (list, tuple) and are_alike(arrays):
        return pile(arrays, *_plain_stack(axis, arrays[0]._layout, len(arrays)))
    parts = _parts(arrays)
    shapes = {part.shape for part in parts}
    if len(shapes) > 1:
        raise ShapeError(f"all input arrays must have the same shape, not {sorted(shapes)}")
    (shape,) = shapes
    axis = as_axis(axis, len(shape) + 1)
    expanded = (*shape[:axis], 1, *shape[axis:])
    return concatenate([_shaped(part, expanded) for part in parts], axis, out, dtype=dtype, casting=casting)


@functools.lru_cache(CACHE_SIZE)
def _plain_stack(axis: int, layout: Layout, count: int) -> tuple[int, Layout]:
    axis = as_axis(axis, len(layout.shape) + 1)
    return axis, _joined([with_axis(layout, axis)] * count, axis, layout.dtype)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[DeviceArray, ...]:
    """Return the views at each position along an axis. Those of a vector are scalars."""
    return tuple(moveaxis(check_rank(x, 1, "unstack"), as_int(axis), 0))


def _are_vectors(arrays: Any) -> bool:
    return type(arrays) in (list, tuple) and are_alike(arrays) and arrays[0].ndim == 1


def hstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> DeviceArray:
    """Join arrays along their second axis, or vectors along their only one."""
    parts = _parts(tup, 1)
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype, casting=casting)


def vstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> DeviceArray:
    """Join arrays along their first axis. Vectors are rows."""
    if _are_vectors(tup):
        return stack(tup, 0, dtype=dtype, casting=casting)
    return concatenate(_parts(tup, 2), 0, dtype=dtype, casting=casting)


def row_stack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> DeviceArray:
    """The deprecated name of ``vstack``."""
    warnings.warn("row_stack is deprecated; use vstack", DeprecationWarning, stacklevel=2)
    return vstack(tup, dtype=dtype, casting=casting)


def dstack(tup: Any) -> DeviceArray:
    """Join arrays along their third axis."""
    return concatenate([part if part.ndim > 2 else part.reshape(*part.shape, 1) for part in _parts(tup, 2)], 2)


def column_stack(tup: Any) -> DeviceArray:
    """Join arrays along their second axis. Vectors are columns."""
    if _are_vectors(tup):
        return stack(tup, 1)
    return concatenate([part if part.ndim > 1 else part.reshape(part.size, 1) for part in _parts(tup)], 1)


def block(arrays: Any) -> DeviceArray:
    """Assemble nested lists of blocks: the innermost lists join along the last axis, and so on outwards.

    Each block is copied once, however deep the lists are.
    """
    leaves, depth = _leaves(arrays, 0)
    if not depth:
        return asarray(arrays, order="C", copy=True)
    parts = _parts(leaves)
    parts = _parts(parts, max(depth, *(part.ndim for part in parts)))
    engine, dtype = common_engine(parts), as_dtype(result_type(*{part.dtype for part in parts}))
    shape, corners = _arranged(arrays, iter(parts), parts[0].ndim - depth)
    fortran = all(part.flags.f_contiguous for part in parts) and not all(part.flags.c_contiguous for part in parts)
    layout = check_fits(ordered_layout(engine, dtype, shape, "F" if fortran else "C"))
    on_host = all(isinstance(part, np.ndarray) for part in parts)
    result: Any = np.empty(shape, dtype, "F" if fortran else "C") if on_host else elementwise.blank(layout)
    for part, corner in zip(parts, corners, strict=True):
        place = tuple(slice(start, start + n) for start, n in zip(corner, part.shape[-depth:], strict=True))
        result[(..., *place)] = part.reshape(())[()] if isinstance(part, np.ndarray) and part.size == 1 else part
    return as_array(result, engine)


def _leaves(arrays: Any, level: int) -> tuple[list[Any], int]:
    """Return the blocks in order, and how many lists deep they all are."""
    if isinstance(arrays, tuple):
        raise ArgumentTypeError("blocks are arranged by lists only, and a tuple could also mean an array; use either")
    if not isinstance(arrays, list):
        return [arrays], level
    if not arrays or level == MAX_DIMENSIONS:
        raise ShapeError(f"a list of blocks cannot be empty, or be nested more than {MAX_DIMENSIONS} deep")
    inner = [_leaves(each, level + 1) for each in arrays]
    depths = {depth for _, depth in inner}
    if len(depths) > 1:
        raise ShapeError(f"List depths are mismatched: there are blocks at depths {sorted(depths)}")
    return [leaf for leaves, _ in inner for leaf in leaves], depths.pop()


def _arranged(arrays: Any, parts: Iterator[Part], axis: int) -> tuple[Shape, list[Shape]]:
    """Return the shape that a list makes along ``axis``, and where each of its blocks starts from that axis on."""
    if not isinstance(arrays, list):
        return next(parts).shape, [()]
    inner = [_arranged(each, parts, axis + 1) for each in arrays]
    _check_shapes([shape for shape, _ in inner], axis)
    start, corners = 0, []
    for shape, within in inner:
        corners += [(start, *corner) for corner in within]
        start += shape[axis]
    return with_length(shape, axis, start), corners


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
        length, longer = divmod(ary.shape[axis], check_count(sections, "sections"))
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


def hsplit(ary: Any, indices_or_sections: Any) -> list[DeviceArray]:
    """Split along the second axis, or a vector along its only one."""
    ary = check_rank(ary, 1, "hsplit")
    return split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


def vsplit(ary: Any, indices_or_sections: Any) -> list[DeviceArray]:
    """Split along the first axis."""
    return split(check_rank(ary, 2, "vsplit"), indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[DeviceArray]:
    """Split along the third axis."""
    return split(check_rank(ary, 3, "dsplit"), indices_or_sections, 2)


def tile(A: Any, reps: Any) -> DeviceArray:
    """Return ``A`` repeated whole, ``reps`` times along each axis."""
    reps = as_shape(reps)
    source = with_rank(as_array(A), len(reps))
    if all(count == 1 for count in reps):
        return asarray(source, copy=True)
    layout = source._layout
    reps = (1,) * (source.ndim - len(reps)) + reps
    # Each axis becomes two: the repeat, which does not move in the source, and the position within it.
    axes = zip(reps, layout.shape, layout.strides, strict=True)
    pairs = [pair for count, n, stride in axes for pair in ((count, 0), (n, stride)) if pair[0] != 1]
    paired, strides = zip(*pairs, strict=True)
    shape = tuple(count * n for count, n in zip(reps, layout.shape, strict=True))
    result = check_fits(intern(layout.engine, layout.dtype, shape))
    if not result.size:
        return elementwise.blank(result)
    repeated = source._view(layout.restride(paired, strides), flags=READ_ONLY)
    return relabel(elementwise.copy(repeated, intern(layout.engine, layout.dtype, paired)), result)
