"""Sums, products, extremes and truth over axes, and running sums and products."""

from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply, copy
from baracuda._array.methods import NO_VALUE
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Shape
from baracuda._ops.reductions import ARGMAX, ARGMIN, MAX, MIN, PROD, SUM, Reduction
from baracuda._ops.table import OPS
from baracuda._routines.arguments import as_axes, as_axis, as_output, deliver, layout_like
from baracuda._routines.conversion import as_array, as_mask, cast
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import ravel
from baracuda.dtypes import BOOL, INT64, UINT64, DType, as_dtype, from_argument, to_argument
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "max",
    "min",
    "prod",
    "sum",
]

_WIDENED = {"b": INT64, "i": INT64, "u": UINT64}


def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> DeviceArray:
    """Return the sum over the given axes, at least as accurately as pairwise summation."""
    return _reduction(SUM, a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> DeviceArray:
    """Return the product over the given axes."""
    return _reduction(PROD, a, axis, dtype, out, keepdims, initial, where)


def max(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = NO_VALUE, where: Any = True
) -> DeviceArray:
    """Return the greatest element over the given axes, or NaN if there is one."""
    return _reduction(MAX, a, axis, None, out, keepdims, initial, where)


def min(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = NO_VALUE, where: Any = True
) -> DeviceArray:
    """Return the least element over the given axes, or NaN if there is one."""
    return _reduction(MIN, a, axis, None, out, keepdims, initial, where)


amax, amin = max, min


def any(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> DeviceArray:
    """Return whether any element is true, over the given axes."""
    return _reduction(SUM, a, axis, BOOL, out, keepdims, NO_VALUE, where)


def all(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> DeviceArray:
    """Return whether every element is true, over the given axes."""
    return _reduction(PROD, a, axis, BOOL, out, keepdims, NO_VALUE, where)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> DeviceArray:
    """Return the number of elements that are not zero, over the given axes."""
    return sum(cast(as_array(a), BOOL, copy=False), axis, keepdims=keepdims)


def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> DeviceArray:
    """Return the position of the first greatest element or NaN: along ``axis``, or in the flattened array."""
    return _position(ARGMAX, as_array(a), axis, out, keepdims)


def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> DeviceArray:
    """Return the position of the first least element or NaN: along ``axis``, or in the flattened array."""
    return _position(ARGMIN, as_array(a), axis, out, keepdims)


def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> DeviceArray:
    """Return the running sum along ``axis``, or of the flattened array."""
    return _running(SUM, as_array(a), axis, dtype, out)


def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> DeviceArray:
    """Return the running product along ``axis``, or of the flattened array."""
    return _running(PROD, as_array(a), axis, dtype, out)


def reduced_axes(axis: Any, ndim: int) -> Shape:
    """Return the sorted axes that the ``axis`` argument of a reduction names."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is tuple:
        return tuple(sorted(as_axes(axis, ndim)))
    if type(axis) is bool:
        raise ArgumentTypeError(f"axis must be an integer, not {axis}; to keep the axes, pass keepdims={axis}")
    return () if not ndim and axis in (0, -1) else (as_axis(axis, ndim),)


def _working_dtype(op: Reduction, own: DType, dtype: Any, out: Any) -> DType:
    if dtype is not None:
        return as_dtype(dtype)
    if out is not None:
        return as_dtype(result_type(own, as_output(out).dtype))
    return own if op.identity is None else _WIDENED.get(own.kind, own)


def is_plain(axis: Any, keepdims: Any) -> bool:
    """Whether these arguments can key a trace: ``True`` and ``1.0`` equal the axis ``1``, but are refused."""
    return (axis is None or type(axis) is int) and type(keepdims) is bool


@traced
def _plain_reduction(a: DeviceArray, _: None, op: Reduction, axis: int | None, keepdims: bool) -> DeviceArray:
    return _reduce(op, a, reduced_axes(axis, a.ndim), _working_dtype(op, a.dtype, None, None), keepdims)


@traced
def _plain_position(a: DeviceArray, _: None, op: Reduction, axis: int | None, keepdims: bool) -> DeviceArray:
    return primitives.reduce(op, a, reduced_axes(axis, a.ndim), a.dtype, keepdims)


def _reduction(
    op: Reduction, a: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, initial: Any, where: Any
) -> DeviceArray:
    if type(a) is not DeviceArray:
        a = as_array(a)
    if dtype is None and out is None and initial is NO_VALUE and where is True and is_plain(axis, keepdims):
        return _plain_reduction(a, None, op, axis, keepdims)
    layout = a._layout
    axes = reduced_axes(axis, len(layout.shape))
    dtype = _working_dtype(op, layout.dtype, dtype, out)
    if initial is NO_VALUE and where is True:
        return deliver(_reduce(op, a, axes, dtype, keepdims), out)

    empty = 0 in [layout.shape[each] for each in axes]
    if initial is None or (initial is NO_VALUE and op.identity is None):
        if where is not True:
            raise ArgumentError(f"reduction {op.name!r} has no identity, so to use a where mask, specify 'initial'")
        if empty:
            raise ShapeError(f"zero-size array to reduction operation {op.name} which has no identity")
        return deliver(_reduce(op, a, axes, dtype, keepdims), out)
    if initial is not NO_VALUE:
        initial = _as_initial(initial, dtype)
    if where is not True:
        mask = as_mask(where, layout.engine)
        mask._layout.broadcast(layout.shape)
        neutral = initial if op.identity is None else dtype.type(op.identity)
        a = apply(OPS["where"], (mask, a, neutral), None, dtype, "unsafe")
    if initial is NO_VALUE:
        return deliver(_reduce(op, a, axes, dtype, keepdims), out)
    if empty:
        nothing = _reduce(SUM, a, axes, dtype, keepdims)
        return deliver(apply(OPS["where"], (True, initial, nothing)), out)
    return deliver(apply(OPS[op.twin.__name__], (initial, _reduce(op, a, axes, dtype, keepdims))), out)


def _as_initial(initial: Any, dtype: DType) -> Any:
    if np.ndim(initial):
        raise ArgumentError(f"initial must be a scalar, not an array of shape {np.shape(initial)}")
    if isinstance(initial, DeviceArray):
        return cast(initial, dtype, copy=False)
    return from_argument(to_argument(initial, dtype), dtype)


def _reduce(op: Reduction, a: DeviceArray, axes: Shape, dtype: DType, keepdims: bool) -> DeviceArray:
    if not axes:
        return copy(a, layout_like(a._layout, dtype, "K"))
    return primitives.reduce(op, a, axes, dtype, keepdims)


def _position(op: Reduction, a: DeviceArray, axis: Any, out: Any, keepdims: bool) -> DeviceArray:
    if out is None and a._layout.shape and is_plain(axis, keepdims):
        return _plain_position(a, None, op, axis, keepdims)
    if type(axis) is tuple:
        raise ArgumentTypeError(f"{op.name} takes one axis, not {axis}")
    if out is not None and not np.can_cast(as_output(out).dtype, INT64):
        raise ArgumentTypeError(f"the output of {op.name} must hold integers, not {as_output(out).dtype}")
    axes = reduced_axes(axis, a.ndim)
    if not a.ndim:
        a, axes, keepdims = ravel(a), (0,), False
    return deliver(primitives.reduce(op, a, axes, a.dtype, keepdims), out)


def _running(op: Reduction, a: DeviceArray, axis: Any, dtype: Any, out: Any) -> DeviceArray:
    if a.ndim == 0 or (axis is None and a.ndim > 1):
        a = ravel(a)
    axis = 0 if axis is None else as_axis(axis, a.ndim)
    return deliver(primitives.scan(op, a, axis, _working_dtype(op, a.dtype, dtype, out)), out)
