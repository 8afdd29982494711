"""Choosing elements: by a condition, by being non-zero, or by position."""

from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.advanced_indexing import unravel
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import apply, apply_again, assign, blank
from baracuda._array.masks import nonzero_positions
from baracuda._array.reach import promise_reach
from baracuda._compiler.layout import Shape, dense_strides, intern, memory_order
from baracuda._ops.table import OPS
from baracuda._routines.arguments import as_output, check_fits, deliver, never_scalar
from baracuda._routines.conversion import as_array, as_operands, cast
from baracuda._routines.index_arguments import as_indices, as_mode, in_range
from baracuda._routines.manipulation import flat_or_along, ravel
from baracuda.dtypes import BOOL, INT64
from baracuda.errors import ArgumentError, IndexingError, RangeError, ShapeError, translate

__all__ = ["argwhere", "flatnonzero", "nonzero", "take", "where"]

_WHERE = OPS["where"]


def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    """Return ``x`` where ``condition`` is true and ``y`` elsewhere; or, given neither, ``nonzero(condition)``."""
    if (chosen := apply_again(_WHERE, (condition, x, y))) is not None:
        return never_scalar(chosen)
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ArgumentError("either both or neither of x and y should be given. An array cannot hold None; use nan")
    condition, x, y = as_operands(condition, x, y)
    try:
        return never_scalar(apply(_WHERE, (condition, x, y)))
    except RangeError:
        return never_scalar(apply(_WHERE, (condition, _narrowed(x, y), _narrowed(y, x))))


def _narrowed(value: Any, other: Any) -> Any:
    """Let the installed NumPy say what becomes of an int that is out of range: it wraps, or it raises."""
    if type(value) is not int:
        return value
    try:
        return np.where(True, value, np.zeros((), other.dtype) if isinstance(other, DeviceArray) else other)[()]
    except OverflowError as error:
        raise translate(error) from None


def flatnonzero(a: Any) -> DeviceArray:
    """Return the positions of the non-zero elements in the flattened array. Waits for their count."""
    a = as_array(a)
    return promise_reach(nonzero_positions(cast(a if a.ndim else ravel(a), BOOL, copy=False)), a.size)


def nonzero(a: Any) -> tuple[DeviceArray, ...]:
    """Return the indices of the non-zero elements, as one array for each axis. Waits for their count."""
    a = as_array(a)
    if not a.ndim:
        raise ShapeError("Calling nonzero on 0d arrays is not allowed. Use atleast_1d(scalar).nonzero() instead")
    positions = flatnonzero(a)
    return (positions,) if a.ndim == 1 else interleave(unravel(positions, a.shape), a.shape)


def interleave(indices: list[DeviceArray], lengths: Shape) -> tuple[DeviceArray, ...]:
    """Return copies of an index for each of these axes, lying side by side in one array as NumPy's do."""
    model = indices[0]._layout
    shape = (*model.shape, len(indices))
    strides = dense_strides(shape, [*memory_order(model.shape, [model]), len(model.shape)])
    table = blank(check_fits(intern(model.engine, INT64, shape, strides)))
    column = table._layout.restride(model.shape, strides[:-1])
    columns = [table._view(column, axis * INT64.itemsize if column.size else 0) for axis in range(len(indices))]
    for target, index in zip(columns, indices, strict=True):
        assign(target, index)
    return tuple(map(promise_reach, columns, lengths))


def argwhere(a: Any) -> DeviceArray:
    """Return the indices of the non-zero elements, as one row for each. Waits for their count."""
    a = as_array(a)
    engine = a._layout.engine
    if not a.ndim:
        return blank(intern(engine, INT64, (int(bool(a)), 0)))
    positions = flatnonzero(a)
    table = blank(check_fits(intern(engine, INT64, (a.ndim, positions.size))))
    for axis, index in enumerate(unravel(positions, a.shape)):
        table[axis] = index
    return table.T


def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> DeviceArray:
    """Return the elements at ``indices`` along ``axis``, or in the flattened array.

    An index out of range is an error, which takes a wait to find, unless ``mode`` is "wrap" or "clip".
    """
    mode, indices = as_mode(mode), as_indices(indices, "same_kind")
    a, axis = flat_or_along(as_source(a, indices), axis)
    engine, length = a._layout.engine, a.shape[axis]
    if not length and indices.size and 0 not in a.shape[:axis] + a.shape[axis + 1 :]:
        raise IndexingError(f"cannot take {indices.size} elements from axis {axis}, which is empty")
    # NumPy looks at the indices once for each place along the earlier axes.
    unread = 0 in a.shape[:axis] or (not length and mode != "raise")
    indices = as_array(indices, engine) if unread else in_range(indices, length, mode, engine, axis)
    return deliver_taken(pick(a, indices, axis), out)


def as_source(a: Any, indices: Any) -> DeviceArray:
    """Return the array to take from. Host data goes to the device of ``indices``, if they have one."""
    return as_array(a, indices._layout.engine if isinstance(indices, DeviceArray) else None)


def deliver_taken(result: DeviceArray, out: Any) -> DeviceArray:
    check_fits(result._layout)
    # Before 2.5, NumPy's rule was backwards: ``out`` had to cast safely to the result. Both rules are honoured.
    backwards = out is not None and np.can_cast(as_output(out).dtype, result.dtype)
    return deliver(result, out, "unsafe" if backwards else "same_kind")


def pick(a: DeviceArray, indices: DeviceArray, axis: int = 0) -> DeviceArray:
    """As ``take``, for indices that are known to be in range."""
    lengths, strides = a.shape, a._layout.strides
    after = a.ndim - axis - 1
    source = a._layout.restride(
        lengths[:axis] + indices.shape + lengths[axis + 1 :] + (lengths[axis],),
        strides[:axis] + (0,) * indices.ndim + strides[axis + 1 :] + (strides[axis],),
    )
    spread = indices._layout.restride(indices.shape + (1,) * after, indices._layout.strides + (0,) * after)
    return primitives.gather(a._view(source, flags=READ_ONLY), (indices._view(spread, flags=READ_ONLY),))
