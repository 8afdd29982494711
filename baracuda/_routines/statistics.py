"""Averages, spreads and counts."""

import math
import warnings
from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import Fixed, apply, full
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Shape, intern
from baracuda._ops.reductions import SUM
from baracuda._ops.table import OPS
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import as_axis, as_int, as_output, check_cast, check_fits, deliver, relabel
from baracuda._routines.conversion import as_array, as_mask, cast
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import broadcast_to, without_axes
from baracuda.dtypes import COMPLEX128, FLOAT32, FLOAT64, INT64, DType, kind
from baracuda.errors import ArgumentError, ShapeError

__all__ = ["bincount", "mean", "ptp", "std", "var"]


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> DeviceArray:
    """Return the greatest element less the least, over the given axes."""
    a = as_array(a)
    # The least comes first, since ``out`` may overlap the input.
    least = reductions.min(a, axis, None, keepdims)
    return ufuncs.subtract(reductions.max(a, axis, out, keepdims), least, out)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> DeviceArray:
    """Return the average over the given axes. Integers are summed in float64, and half precision in float32."""
    if dtype is None and out is None and where is True and reductions.is_plain(axis, keepdims):
        return _plain_mean(as_array(a), None, axis, keepdims)
    return _mean(as_array(a), axis, dtype, out, keepdims, where)


@traced
def _plain_mean(a: DeviceArray, _: None, axis: int | None, keepdims: bool) -> DeviceArray:
    return _mean(a, axis, None, None, keepdims, True)


def _mean(a: DeviceArray, axis: Any, dtype: Any, out: Any, keepdims: bool, where: Any) -> DeviceArray:
    axes = _axes(a, axis)
    count = _count(a, axes, where)
    if type(count) is int and not count:
        warnings.warn("Mean of empty slice", RuntimeWarning, stacklevel=3)
    narrow = dtype is None and kind(a.dtype) == "f" and a.itemsize < 4
    total = kept_sum(a, axes, FLOAT32 if narrow else _sum_dtype(a, dtype), out, where)
    if narrow and out is None:
        # NumPy rounds an array of means to float32 first, and a scalar straight to half precision.
        scalar = len(axes) == a.ndim and not keepdims
        result = cast(divide_by_count(total, count, a.dtype if scalar else FLOAT32), a.dtype, copy=False)
    else:
        result = divide_by_count(total, count, total.dtype)
    return finish_reduction(result, axes, keepdims, out)


def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> DeviceArray:
    """Return the variance over the given axes: the squared distances from the mean, over the count less ``ddof``."""
    a = as_array(a)
    ddof = lost_degrees(ddof, correction)
    plain = dtype is None and out is None and where is True and mean is None and reductions.is_plain(axis, keepdims)
    # With too few degrees of freedom it must warn, which a trace would not.
    if plain and type(ddof) is int and (not ddof or _count(a, _axes(a, axis), True) > ddof):
        return _plain_variance(a, None, axis, ddof, keepdims)
    return _variance(a, axis, dtype, out, ddof, keepdims, where, mean)


@traced
def _plain_variance(a: DeviceArray, _: None, axis: int | None, ddof: int, keepdims: bool) -> DeviceArray:
    return _variance(a, axis, None, None, ddof, keepdims, True, None)


def _variance(
    a: DeviceArray, axis: Any, dtype: Any, out: Any, ddof: Any, keepdims: bool, where: Any, mean: Any
) -> DeviceArray:
    axes = _axes(a, axis)
    count = _count(a, axes, where)
    if mean is None:
        total = kept_sum(a, axes, _sum_dtype(a, dtype), None, where)
        mean = divide_by_count(total, count, total.dtype)
    squares = squared_magnitude(ufuncs.subtract(a, mean))
    total = kept_sum(squares, axes, _sum_dtype(a, dtype), out, where)
    freedom = count - ddof
    if isinstance(freedom, DeviceArray):
        freedom = ufuncs.maximum(freedom, 0)
    elif freedom <= 0:
        warnings.warn("Degrees of freedom <= 0 for slice", RuntimeWarning, stacklevel=3)
        freedom = 0
    return finish_reduction(divide_by_count(total, freedom, total.dtype), axes, keepdims, out)


def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> DeviceArray:
    """Return the standard deviation over the given axes: the square root of ``var``."""
    return deviation(var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction), out)


def lost_degrees(ddof: Any, correction: Any) -> Any:
    """Return whichever of the two names for the lost degrees of freedom was used."""
    if correction is None:
        return ddof
    if ddof != 0:
        raise ArgumentError(f"ddof and correction can't be provided simultaneously, and are {ddof} and {correction}")
    return correction


def deviation(variance: DeviceArray, out: Any) -> DeviceArray:
    """Return the root of a variance in its own dtype: in place, if it was written to ``out``."""
    if out is not None:
        return ufuncs.sqrt(variance, variance)
    root = ufuncs.sqrt(variance)
    return (
        root
        if root.dtype == variance.dtype
        else cast(root, variance.dtype, "K", "same_kind" if root.ndim else "unsafe")
    )


def _axes(a: DeviceArray, axis: Any) -> Shape:
    if not a.ndim and axis is not None and type(axis) is not tuple:
        as_axis(axis, 0)  # a sum lets a 0-d array have an axis, and a mean does not
    return reductions.reduced_axes(axis, a.ndim)


def _count(a: DeviceArray, axes: Shape, where: Any) -> Any:
    if where is True:
        return math.prod([a.shape[axis] for axis in axes])
    return reductions.sum(broadcast_to(as_mask(where, a._layout.engine), a.shape), axes, keepdims=True)


def _sum_dtype(a: DeviceArray, dtype: Any) -> Any:
    return FLOAT64 if dtype is None and a.dtype.kind in "biu" else dtype


def kept_sum(a: DeviceArray, axes: Shape, dtype: Any, out: Any, where: Any) -> DeviceArray:
    """Return the sum with its axes kept, in the dtype of ``out`` if there is one: NumPy divides it there."""
    if out is None:
        return reductions.sum(a, axes, dtype, keepdims=True, where=where)
    out = as_output(out)
    total = reductions.sum(a, axes, result_type(a, out) if dtype is None else dtype, keepdims=True, where=where)
    return cast(total, out.dtype, copy=False)


def divide_by_count(total: DeviceArray, count: Any, dtype: DType) -> DeviceArray:
    """Divide as NumPy does, whose count is an int64: in double precision, and then rounded to ``dtype``."""
    divisor = Fixed(count) if type(count) is int else count
    # Rounding twice changes no quotient of two float32s, so a count that is one needs no double precision.
    if total.dtype == dtype == FLOAT32 and type(count) is int and count <= (count & -count) << 24:
        return apply(OPS["divide"], (total, divisor))
    wide = COMPLEX128 if kind(total.dtype) == "c" else FLOAT64
    quotient = apply(OPS["divide"], (total, divisor), None, wide, "unsafe")
    return quotient if dtype == wide else cast(quotient, dtype)


def squared_magnitude(x: DeviceArray) -> DeviceArray:
    if kind(x.dtype) != "c":
        return ufuncs.square(x)
    return ufuncs.square(apply(OPS["real"], (x,))) + ufuncs.square(apply(OPS["imag"], (x,)))


def finish_reduction(result: DeviceArray, axes: Shape, keepdims: bool, out: Any) -> DeviceArray:
    # The axes are dropped last, so that a mean is the same recorded work with or without them, and inside ``var``.
    return deliver(result if keepdims else relabel(result, without_axes(result._layout, axes)), out)


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> DeviceArray:
    """Return how often each non-negative integer occurs, or the sum of its weights. Waits for the greatest."""
    listed = isinstance(x, list | tuple)
    x = as_array(x)
    engine = x._layout.engine
    if x.ndim != 1:
        raise ShapeError(f"bincount takes a 1-dimensional array, not one of shape {x.shape}")
    if x.size or not listed:
        check_cast(x.dtype, INT64, "same_kind")
    length = as_int(minlength)
    if length < 0:
        raise ArgumentError(f"'minlength' must not be negative, and is {length}")
    if not x.size:
        return full(check_fits(intern(engine, INT64, (length,))), 0)
    if weights is not None:
        weights = as_array(weights, engine)
        check_cast(weights.dtype, FLOAT64, "safe")
        if weights.shape != x.shape:
            raise ShapeError(f"the weights have shape {weights.shape}, and the values {x.shape}")
    least, greatest = primitives.value_range(x)
    if least < 0:
        raise ArgumentError(f"bincount takes no negative elements, and was given {least}")
    length = max(length, greatest + 1)
    bins = full(check_fits(intern(engine, INT64 if weights is None else FLOAT64, (length,))), 0)
    target = bins._view(bins._layout.broadcast((x.size, length)))
    primitives.scatter(target, (x,), 1 if weights is None else weights, SUM)
    return bins
