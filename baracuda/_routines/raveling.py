"""Converting between flat positions and an index for each axis."""

import functools
import math
import operator
from typing import Any

from baracuda._array.advanced_indexing import unravel
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.operands import common_engine
from baracuda._array.reach import promise_reach
from baracuda._compiler.layout import MAX_DIMENSIONS, Shape, broadcast_shapes, intern
from baracuda._routines.arguments import as_order, as_shape, check_fits
from baracuda._routines.conversion import as_array
from baracuda._routines.index_arguments import as_mode, as_numbers, find_outside, in_range
from baracuda._routines.searching import interleave
from baracuda.dtypes import INT64
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError

__all__ = ["ravel_multi_index", "unravel_index"]


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> DeviceArray:
    """Return the flat positions, in an array of shape ``dims``, of the places given by an index for each axis.

    An index out of range is an error, which takes a wait to find, unless the axis' ``mode`` is "wrap" or "clip".
    """
    lengths, order = _as_lengths(dims), as_order(order, "C", "CF")
    if not hasattr(multi_index, "__len__"):
        raise ArgumentTypeError(f"multi_index must be a sequence of indices, not {type(multi_index).__name__}")
    modes = list(map(as_mode, mode)) if isinstance(mode, tuple | list) else [as_mode(mode)] * len(lengths)
    if not len(multi_index) == len(modes) == len(lengths):
        raise ArgumentError(
            f"shape {lengths} needs {len(lengths)} indices and as many modes, not {len(multi_index)} and {len(modes)}"
        )
    indices = [_as_integers(each) for each in multi_index]
    engine = common_engine((multi_index, *indices))
    if check_fits(intern(engine, INT64, broadcast_shapes([each.shape for each in indices]))).size:
        if 0 in lengths:
            raise ShapeError(f"an array of shape {lengths} is empty, so no index is valid")
        checks = [(index, n) for index, n, each in zip(indices, lengths, modes, strict=True) if each == "raise"]
        if (found := find_outside(checks)) is not None:
            raise ArgumentError(f"invalid entry in coordinates array: {found[0]} is outside an axis of size {found[1]}")

    step, terms = 1, []
    for index, n, each in list(zip(indices, lengths, modes, strict=True))[:: -1 if order == "C" else 1]:
        terms.append((as_array(index, engine) if each == "raise" else in_range(index, n, each, engine)) * step)
        step *= n
    return promise_reach(functools.reduce(operator.add, terms) if terms else copy(as_array(0, engine)), step)


def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[DeviceArray, ...]:
    """Return the index along each axis of flat positions in an array of this shape.

    Finding whether positions on the device are in range takes a wait.
    """
    lengths, order, positions = _as_lengths(shape), as_order(order, "C", "CF"), _as_integers(indices)
    if not lengths and positions.ndim:
        raise ShapeError(f"an array with no axes takes one index, not an array of shape {positions.shape}")
    if (found := find_outside([(positions, math.prod(lengths))])) is not None:
        raise ArgumentError(f"index {found[0]} is out of bounds for array with size {found[1]}")
    if not lengths:
        return ()
    way = 1 if order == "C" else -1
    parts = unravel(as_array(positions), lengths[::way])[::way]
    return interleave(parts, lengths) if positions.ndim else tuple(map(promise_reach, map(copy, parts), lengths))


def _as_lengths(shape: Any) -> Shape:
    lengths = as_shape(shape)
    if len(lengths) > MAX_DIMENSIONS or math.prod(n or 1 for n in lengths) >= 1 << 63:
        raise ShapeError(f"shape {lengths} is past the largest that an array can have")
    return lengths


def _as_integers(value: Any) -> Any:
    indices = as_numbers(value)
    if indices.dtype.kind not in "biu":
        raise DTypeError(f"only int indices permitted, not {indices.dtype}; an empty list needs a dtype too")
    return indices.astype(INT64, copy=False)
