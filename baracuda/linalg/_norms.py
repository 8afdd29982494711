"""Norms of vectors and matrices, and condition numbers."""

import math
import numbers
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Shape
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import as_axes, as_axis
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.manipulation import moveaxis
from baracuda._routines.searching import where
from baracuda._routines.selected import reduce_selection
from baracuda._routines.statistics import squared_magnitude
from baracuda.dtypes import FLOAT16, FLOAT32, FLOAT64
from baracuda.errors import ArgumentError, ArgumentTypeError, LinAlgError
from baracuda.linalg._arguments import as_result, in_double, is_inexact, result_dtype
from baracuda.linalg._singular import svdvals, svdvals_or_nan
from baracuda.solver._arguments import MATRIX_AXES, as_matrices, as_square_matrices, real_dtype
from baracuda.solver._elimination import inverse_if_any

_FROBENIUS = (None, "fro", "f")


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> DeviceArray:
    """Return a vector norm over one axis, or a matrix norm over two. By default, the 2-norm of all the elements.

    The matrix orders 2, -2 and "nuc" need singular values, and so wait. The others fuse with what computes ``x``.
    """
    if ord is None and type(x) is DeviceArray and x._layout.dtype.char in "fde" and keepdims is False:
        if axis is None:
            return _length(x, None)
        if type(axis) is int:
            return _of_order(x, None, 2.0, (as_axis(axis, len(x._layout.shape)),))
    x, ord = _as_inexact(x), _as_order(ord)
    if axis is None:
        axes = tuple(range(x.ndim))
        if ord is None or (x.ndim == 1 and ord == 2) or (x.ndim == 2 and ord in _FROBENIUS):
            return _keeping(_length(x, None), x, axes, keepdims)
    else:
        axes = as_axes(axis if isinstance(axis, tuple) else _as_one_axis(axis), x.ndim)
    if len(axes) not in (1, 2):
        raise ArgumentError(f"Improper number of dimensions to norm: it takes one axis or two, not {len(axes)}")
    return _keeping(_of_vectors(x, ord, axes) if len(axes) == 1 else _of_matrices(x, ord, axes), x, axes, keepdims)


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> DeviceArray:
    """Return the norm of the vectors that the given axes, or all of them, hold together."""
    x = _as_inexact(x)
    axes = (
        tuple(range(x.ndim))
        if axis is None
        else as_axes(axis if isinstance(axis, tuple) else _as_one_axis(axis), x.ndim)
    )
    return _keeping(_of_vectors(x, _as_order(ord), axes), x, axes, keepdims)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> DeviceArray:
    """Return the norm of the matrices in the last two axes."""
    return norm(x, ord, MATRIX_AXES, keepdims)


def _as_inexact(value: Any) -> DeviceArray:
    x = as_array(value)
    return x if is_inexact(x.dtype) else cast(x, FLOAT64)


def _as_order(ord: Any) -> Any:
    if getattr(ord, "ndim", None) == 0:
        ord = ord.item()
    if ord is not None and not isinstance(ord, str | numbers.Real):
        raise ArgumentTypeError(f"the order of a norm is a real number, a string or None, not {type(ord).__name__}")
    return ord


def _as_one_axis(axis: Any) -> int:
    try:
        return int(axis)
    except (TypeError, ValueError, OverflowError):
        raise ArgumentTypeError(f"'axis' must be None, an integer or a tuple of integers, not {axis!r}") from None


def _keeping(result: DeviceArray, x: DeviceArray, axes: Shape, keepdims: bool) -> DeviceArray:
    if not keepdims or not axes:
        return result
    return result[tuple(None if axis in axes else slice(None) for axis in range(x.ndim))]


@traced
def _length(x: DeviceArray, _: None) -> DeviceArray:
    """NumPy takes this one for a dot product, which does not round each square to half precision."""
    wide = cast(x, FLOAT32) if x.dtype == FLOAT16 else x
    return ufuncs.sqrt(cast(reductions.sum(squared_magnitude(wide)), real_dtype(x.dtype), copy=False))


def _of_vectors(x: DeviceArray, ord: Any, axes: Shape) -> DeviceArray:
    if isinstance(ord, str):
        raise ArgumentError(f"Invalid norm order {ord!r} for vectors")
    ord = 2.0 if ord is None else float(ord)
    rows = reduce_selection(x, axes, False, lambda values, axes: _of_order(values, None, ord, axes))
    return _of_order(x, None, ord, axes) if rows is None else rows


@traced
def _of_order(x: DeviceArray, _: None, ord: float, axes: Shape) -> DeviceArray:
    if ord == 2:
        return ufuncs.sqrt(reductions.sum(squared_magnitude(x), axes))
    if ord == math.inf:
        return reductions.max(abs(x), axes, initial=0)
    if ord == -math.inf:
        return reductions.min(abs(x), axes)
    if ord == 0:
        return reductions.sum(x != 0, axes, real_dtype(x.dtype))
    if ord == 1:
        return reductions.sum(abs(x), axes)
    total = reductions.sum(abs(x) ** ord, axes)
    with np.errstate(all="ignore"):
        return total ** float(np.reciprocal(ord, dtype=total.dtype))


def _of_matrices(x: DeviceArray, ord: Any, axes: Shape) -> DeviceArray:
    if ord in _FROBENIUS:
        return _of_vectors(x, 2, axes)
    if ord not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ArgumentError(f"Invalid norm order for matrices: {ord!r} is none of 'fro', 'nuc', ±1, ±2 and ±inf")
    x = moveaxis(x, axes, MATRIX_AXES)
    if ord == "nuc":
        return reductions.sum(svdvals(x), -1)
    sizes = svdvals(x) if abs(ord) == 2 else reductions.sum(abs(x), -2 if abs(ord) == 1 else -1)
    return reductions.max(sizes, -1, initial=0) if ord > 0 else reductions.min(sizes, -1)


def _norm_or_nan(x: DeviceArray, ord: Any) -> DeviceArray:
    return reductions.sum(svdvals_or_nan(x), -1) if ord == "nuc" else matrix_norm(x, ord=ord)


def cond(x: Any, p: Any = None) -> DeviceArray:
    """Return the condition number of each matrix in the norm of order ``p``, by default 2: inf if it is singular."""
    x, p = as_matrices(x), _as_order(p)
    if 0 in x.shape[-2:]:
        raise LinAlgError(f"cond is not defined on empty arrays, and the shape is {x.shape}")
    if p in (None, 2, -2):
        s = svdvals_or_nan(x)
        dtype = s.dtype
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        dtype = real_dtype(result_dtype(as_square_matrices(x)))
        ratio = _norm_or_nan(x, p)
        if x.size:
            inverse = inverse_if_any(in_double(x))
            regular = reductions.all(ufuncs.isfinite(inverse), MATRIX_AXES, keepdims=True)
            ratio = ratio * _norm_or_nan(where(regular, inverse, np.nan), p)
    undefined = ufuncs.isnan(ratio) & ~reductions.any(ufuncs.isnan(x), MATRIX_AXES)
    return as_result(where(undefined, np.inf, ratio), dtype, x)
