"""Sums of exponentials, taken relative to the largest so that none overflows."""

import math
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Shape, broadcast_shapes
from baracuda._ops.reductions import MAX, SUM, Reduction
from baracuda._routines import ufuncs as u
from baracuda._routines.conversion import as_array, as_arrays, cast
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import broadcast_to, reshape
from baracuda._routines.reductions import reduced_axes
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT64, kind


def softmax(x: Any, axis: Any = None) -> DeviceArray:
    """Return ``exp(x) / sum(exp(x))``, summing over the given axes, or over all."""
    x = as_array(x)
    return _softmax(x, None, reduced_axes(axis, x.ndim), False)


def log_softmax(x: Any, axis: Any = None) -> DeviceArray:
    """Return ``log(softmax(x, axis))``, accurately even where the softmax underflows."""
    x = as_array(x)
    return _softmax(x, None, reduced_axes(axis, x.ndim), True)


def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    """Return ``log(sum(b * exp(a)))`` over the given axes. An element whose weight in ``b`` is zero adds nothing.

    A negative sum gives NaN. With ``return_sign``, return instead the logarithm of the sum's size, and its sign.
    """
    given = [a] if b is None else [a, b]
    arrays = as_arrays(*given)
    weak = [each if type(each) in (int, float, complex) else array for each, array in zip(given, arrays, strict=True)]
    dtype = result_type(*weak)
    dtype = dtype if kind(dtype) in "fc" else FLOAT64
    shape = broadcast_shapes([(1,), *(each.shape for each in arrays)])
    a, *weights = (broadcast_to(cast(each, primitives.accumulator(dtype), copy=False), shape) for each in arrays)
    axes = reduced_axes(axis, a.ndim)
    result_shape = [1 if each in axes else n for each, n in enumerate(shape) if keepdims or each not in axes]

    if a.size:
        logarithm, total = _log_of_sum(a, weights[0] if weights else None, axes, bool(return_sign))
    else:
        logarithm = total = _over(SUM, a, axes) - math.inf

    def finished(result: DeviceArray) -> DeviceArray:
        # The real logarithm of a complex sum has the precision of its parts.
        wanted = result.dtype if kind(dtype) == "c" else dtype
        result = cast(reshape(result, result_shape), wanted)
        return result if result_shape else result[()]

    return (finished(logarithm), finished(u.sign(total))) if return_sign else finished(logarithm)


def _over(op: Reduction, x: DeviceArray, axes: Shape) -> DeviceArray:
    return primitives.reduce(op, x, axes, x.dtype, True) if axes else x


@traced
def _softmax(x: DeviceArray, _: None, axes: Shape, logarithm: bool) -> DeviceArray:
    dtype = np.exp.resolve_dtypes((x.dtype, None))[0]
    x = cast(x, primitives.accumulator(dtype), copy=False)
    peak = _over(MAX, x, axes)
    shifted = x - (where(u.isfinite(peak), peak, 0) if logarithm else peak)
    terms = u.exp(shifted)
    total = _over(SUM, terms, axes)
    return cast(shifted - u.log(total) if logarithm else terms / total, dtype, copy=False)


def _log_of_sum(a: DeviceArray, b: DeviceArray | None, axes: Shape, of_size: bool) -> tuple[DeviceArray, DeviceArray]:
    """Return the logarithm, and a positive multiple of the sum."""
    if b is not None:
        a = where(b == 0, -math.inf, a)
    peak = _over(MAX, a.real, axes)
    peak = where(u.isfinite(peak), peak, 0)
    shifted = a - peak
    terms = u.exp(shifted) if b is None else b * u.exp(shifted)
    if kind(a.dtype) == "c":
        total = _over(SUM, terms, axes)
        return u.log(abs(total) if of_size else total) + peak, total

    # The largest terms are summed apart, so that the rest count even when they are below its last digit.
    largest = shifted == 0
    lead, rest = _over(SUM, where(largest, terms, 0), axes), _over(SUM, where(largest, 0, terms), axes)
    total = lead + rest
    dominant = abs(rest) < 0.5 * abs(lead)
    base = where(dominant, lead, total)
    return u.log1p(where(dominant, rest / lead, 0)) + u.log(abs(base) if of_size else base) + peak, total
