"""Choosing elements: by a condition, by being non-zero, or by position."""

from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import apply, blank
from baracuda._array.selection import nonzero_positions
from baracuda._compiler.layout import intern
from baracuda._ops.table import OPS
from baracuda._routines import ufuncs
from baracuda._routines.arguments import as_axis, check_cast, deliver, never_scalar
from baracuda._routines.conversion import as_array, as_operands, cast
from baracuda._routines.joining import stack
from baracuda._routines.manipulation import ravel, reshape
from baracuda.dtypes import BOOL, INT64
from baracuda.errors import ArgumentError, IndexingError, ShapeError

__all__ = ["argwhere", "flatnonzero", "nonzero", "take", "where"]

_WHERE = OPS["where"]


def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    """Return ``x`` where ``condition`` is true and ``y`` elsewhere; or, given neither, ``nonzero(condition)``."""
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ArgumentError("either both or neither of x and y should be given")
    return never_scalar(apply(_WHERE, as_operands(condition, x, y)))


def flatnonzero(a: Any) -> DeviceArray:
    """Return the positions of the non-zero elements in the flattened array. Waits for their count."""
    a = as_array(a)
    return nonzero_positions(cast(a if a.ndim else ravel(a), BOOL, copy=False))


def nonzero(a: Any) -> tuple[DeviceArray, ...]:
    """Return the indices of the non-zero elements, as one array for each axis. Waits for their count."""
    a = as_array(a)
    if not a.ndim:
        raise ShapeError("Calling nonzero on 0d arrays is not allowed. Use atleast_1d(scalar).nonzero() instead")
    rest = flatnonzero(a)
    indices = []
    for n in a.shape[:0:-1]:
        indices.append(rest % (n or 1))
        rest = rest // (n or 1)
    return (rest, *reversed(indices))


def argwhere(a: Any) -> DeviceArray:
    """Return the indices of the non-zero elements, as one row for each. Waits for their count."""
    a = as_array(a)
    if not a.ndim:
        return blank(intern(a._layout.engine, INT64, (int(bool(a)), 0)))
    return stack(nonzero(a), axis=1)


def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> DeviceArray:
    """Return the elements at ``indices`` along ``axis``, or in the flattened array.

    An index out of range is an error, which takes a wait to find, unless ``mode`` is "wrap" or "clip".
    """
    if mode not in ("raise", "wrap", "clip"):
        raise ArgumentError(f"mode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    a = as_array(a)
    if axis is None or not a.ndim:
        a = reshape(a, -1)
    axis = 0 if axis is None else as_axis(axis, a.ndim)
    n = a.shape[axis]
    given, indices = indices, as_array(indices, a._layout.engine)
    if hasattr(given, "dtype"):
        check_cast(indices.dtype, INT64, "same_kind")
    if indices.dtype.kind != "i":
        indices = cast(indices, INT64)
    if indices.size and mode == "raise":
        known = isinstance(given, int | np.ndarray)  # on the host, where the range costs no wait
        extremes = (int(np.min(given)), int(np.max(given))) if known else primitives.value_range(indices)
        for index in extremes:
            if not -n <= index < n:
                raise IndexingError(f"index {index} is out of bounds for axis {axis} with size {n}")
    elif indices.size and not n and 0 not in a.shape[:axis] + a.shape[axis + 1 :]:
        raise IndexingError("cannot do a non-empty take from an empty axes.")
    elif mode == "wrap":
        indices = ufuncs.remainder(indices, n, dtype=INT64)
    elif mode == "clip":
        indices = apply(OPS["clip"], (indices, 0, n - 1), None, INT64)
    if out is not None and isinstance(out, DeviceArray):
        check_cast(out.dtype, a.dtype, "safe")
    return deliver(pick(a, indices, axis), out)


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
