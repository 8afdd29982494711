"""Medians and quantiles. They select instead of sorting, and never use their leave to overwrite the input."""

import math
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Layout, Shape, dense_strides, intern
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import (
    as_axes,
    as_output,
    axes_in_order,
    check_cast,
    check_fits,
    deliver,
    never_scalar,
    relabel,
)
from baracuda._routines.conversion import as_array, beside, cast
from baracuda._routines.data_types import result_type
from baracuda._routines.joining import concatenate
from baracuda._routines.manipulation import broadcast_to, moveaxis, reshape, transpose
from baracuda._routines.quantile_methods import METHODS, locate
from baracuda._routines.ranks import checkable, order_rows, pick_in_rows, search, select
from baracuda._routines.searching import where
from baracuda._routines.statistics import mean, spread_weights
from baracuda.dtypes import BOOL, FLOAT64, kind
from baracuda.errors import ArgumentError, DTypeError, IndexingError, ShapeError

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]


def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> DeviceArray:
    """Return the middle element over the given axes, or the mean of the middle two, or NaN if there is one."""
    return _median(beside(a, out), axis, out, keepdims, skip_nan=False)


def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> DeviceArray:
    """As ``median``, of the elements that are not NaN."""
    return _median(beside(a, out), axis, out, keepdims, skip_nan=True)


def quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> DeviceArray:
    """Return the value below which the fraction ``q`` of the elements lie, over the given axes, or NaN if there is one.

    The axes of ``q`` come first in the result. Only the method "inverted_cdf" takes ``weights``. Checking ``q`` or
    ``weights`` takes a wait if they are on the device.
    """
    return _quantile(a, q, axis, out, method, keepdims, weights, whole=1, skip_nan=False)


def percentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> DeviceArray:
    """As ``quantile``, with ``q`` from 0 to 100."""
    return _quantile(a, q, axis, out, method, keepdims, weights, whole=100, skip_nan=False)


def nanquantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> DeviceArray:
    """As ``quantile``, of the elements that are not NaN. With ``weights``, it waits to check what remains of them."""
    return _quantile(a, q, axis, out, method, keepdims, weights, whole=1, skip_nan=True)


def nanpercentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> DeviceArray:
    """As ``nanquantile``, with ``q`` from 0 to 100."""
    return _quantile(a, q, axis, out, method, keepdims, weights, whole=100, skip_nan=True)


def _as_axes(axis: Any, ndim: int) -> Shape:
    return tuple(range(ndim)) if axis is None else as_axes(axis, ndim)


def _as_rows(a: DeviceArray, kept: list[int], axes: list[int]) -> DeviceArray:
    """Return ``a`` with the ``kept`` axes in that order, and then one for all of ``axes``."""
    length = math.prod([a.shape[axis] for axis in axes])
    return reshape(transpose(a, kept + axes), (*[a.shape[axis] for axis in kept], length))


def _count_numbers(rows: DeviceArray) -> DeviceArray:
    return reductions.sum(~ufuncs.isnan(rows), -1, keepdims=True)


def _finish(fresh: DeviceArray, layout: Layout, keepdims: bool, out: Any, casting: str = "unsafe") -> DeviceArray:
    result = relabel(fresh, layout)
    return deliver(never_scalar(result) if keepdims else result, out, casting)


def _median(a: DeviceArray, axis: Any, out: Any, keepdims: bool, skip_nan: bool) -> DeviceArray:
    axes = _as_axes(axis, a.ndim)
    if not a.size:
        return mean(a, axes, None, out, keepdims)
    skip_nan = skip_nan and kind(a.dtype) in "fc"
    if out is None:
        return _plain_median(a, None, axes, bool(keepdims), skip_nan)
    return _middle(a, axes, as_output(out), keepdims, skip_nan)


@traced
def _plain_median(a: DeviceArray, _: None, axes: Shape, keepdims: bool, skip_nan: bool) -> DeviceArray:
    return _middle(a, axes, None, keepdims, skip_nan)


def _middle(a: DeviceArray, axes: Shape, out: DeviceArray | None, keepdims: bool, skip_nan: bool) -> DeviceArray:
    engine, order = a._layout.engine, axes_in_order(a._layout, "K")
    kept = [axis for axis in order if axis not in axes]
    rows = _as_rows(a, kept, [axis for axis in order if axis in axes])
    inexact = kind(a.dtype) in "fc"
    dtype = result_type(a.dtype, out.dtype) if inexact and out is not None and out.dtype != a.dtype else None
    if skip_nan:
        count, side = _count_numbers(rows), primitives.positions(engine, (2,))
        middle = select(rows, ufuncs.maximum(count - 1 + side, 0) >> 1)
        result = mean(middle, -1, dtype, where=(count & 1) + side < 2)
    else:
        # A NaN sorts last, so selecting the last element too finds one with no further pass.
        length = rows.shape[-1]
        taken = 2 - length % 2
        side = primitives.positions(engine, (taken + inexact,))
        found = select(rows, where(side == taken, length - 1, side + (length - 1) // 2))
        result = mean(found[..., :taken], -1, dtype)
        if inexact:
            result = where(ufuncs.isnan(found[..., -1]), found[..., -1], result)

    shape = tuple(1 if axis in axes else n for axis, n in enumerate(a.shape))
    shown = [axis for axis in range(a.ndim) if keepdims or axis not in axes]
    strides = dense_strides(shape, order)
    layout = intern(engine, result.dtype, tuple(shape[axis] for axis in shown), tuple(strides[axis] for axis in shown))
    return _finish(cast(result, result.dtype, "C", copy=False), layout, keepdims, out)


def _quantile(
    a: Any, q: Any, axis: Any, out: Any, method: str, keepdims: bool, weights: Any, whole: int, skip_nan: bool
) -> DeviceArray:
    a = beside(a, q, weights, out)
    if kind(a.dtype) == "c":
        raise DTypeError(f"a must be an array of real numbers, not of {a.dtype}")
    weak = type(q) in (int, float)
    q = _as_fractions(q, whole, a)
    if not isinstance(method, str) or method not in METHODS:
        raise ArgumentError(f"{method!r} is not a valid method. Use one of: {', '.join(METHODS)}")
    if weights is not None and method != "inverted_cdf":
        raise ArgumentError(f"Only method 'inverted_cdf' supports weights. Got: {method}.")
    axes = _as_axes(axis, a.ndim)
    if skip_nan and not a.size:
        return mean(a, axes, None, out, keepdims)
    if 0 in [a.shape[each] for each in axes]:
        raise IndexingError(f"there is no quantile of no elements: the shape is {a.shape}, and the axes are {axes}")
    out = None if out is None else as_output(out)
    shape = q.shape + tuple(1 if each in axes else n for each, n in enumerate(a.shape) if keepdims or each not in axes)
    check_fits(intern(a._layout.engine, a.dtype, shape))

    casting = "unsafe" if skip_nan or weights is not None else "same_kind"
    skip_nan = skip_nan and kind(a.dtype) == "f"
    kept = [each for each in range(a.ndim) if each not in axes]
    reduced = [each for each in axes_in_order(a._layout, "K") if each in axes]
    rows = _as_rows(a, kept, reduced)
    if weights is None:
        result = _unweighted(rows, q.reshape(-1), method, weak, None if casting == "unsafe" else out, skip_nan)
    else:
        spread = _as_weights(weights, a, None if axis is None else axes, skip_nan)
        result = _weighted(rows, _as_rows(spread, kept, reduced), q.reshape(-1), skip_nan)
    result = cast(moveaxis(result, -1, 0), result.dtype, "C")
    return _finish(result, intern(a._layout.engine, result.dtype, shape), keepdims, out, casting)


def _as_fractions(q: Any, whole: int, a: DeviceArray) -> Any:
    q = checkable(q, a)
    if kind(q.dtype) == "c":
        raise DTypeError(f"q must be real, not {q.dtype}")
    if q.ndim > 2:
        raise ShapeError(f"q must be a scalar or 1d, and has shape {q.shape}")
    fractions = q if whole == 1 else q / whole
    if not ((fractions >= 0) & (fractions <= 1)).all():
        name = "Quantiles" if whole == 1 else "Percentiles"
        raise ArgumentError(f"{name} must be in the range [0, {whole}], and they span {q.min()} to {q.max()}")
    return fractions


def _unweighted(rows: DeviceArray, q: Any, method: str, weak: bool, out: Any, skip_nan: bool) -> DeviceArray:
    """Return the quantiles of each row, along the last axis."""
    engine, length, count = rows._layout.engine, rows.shape[-1], q.size
    with np.errstate(all="ignore"):
        if skip_nan:
            below, above, fraction = locate(method, as_array(q, engine), _count_numbers(rows))
        else:
            below, above, fraction = locate(method, q, length)
    ranks = [below] if fraction is None else [below, above]
    spreads_nan = kind(rows.dtype) == "f" and not skip_nan
    if spreads_nan:
        ranks.append(np.array([length - 1]))
    join: Any = concatenate if isinstance(below, DeviceArray) else np.concatenate
    found = select(rows, as_array(join(ranks, -1), engine))
    result = found[..., :count]
    if fraction is not None:
        result = _interpolate(result, found[..., count : 2 * count], fraction, weak, out)
    return _with_nans(result, found[..., -1:]) if spreads_nan else result


def _with_nans(result: DeviceArray, greatest: DeviceArray) -> DeviceArray:
    return where(ufuncs.isnan(greatest), cast(greatest, result.dtype, copy=False), result)


def _interpolate(low: DeviceArray, high: DeviceArray, fraction: Any, weak: bool, out: Any) -> DeviceArray:
    """Step from the nearer end, as NumPy does, which makes both ends exact."""
    if low.dtype == BOOL:
        raise DTypeError("booleans cannot be interpolated; cast them, or use a method such as 'nearest'")
    if weak:
        fraction = fraction.astype(FLOAT64)
    dtype = result_type(low.dtype, 1.0 if weak else fraction.dtype)
    if isinstance(fraction, np.ndarray):
        # One fraction is passed as a scalar, which takes no upload.
        fraction = fraction[0] if fraction.size == 1 else as_array(fraction, low._layout.engine)
    with np.errstate(all="ignore"):
        ahead, behind = fraction.astype(dtype), (1 - fraction).astype(dtype)
    gap = high - low
    from_above = ufuncs.subtract(high, gap * behind, dtype=dtype if out is None else out.dtype, casting="unsafe")
    from_below = low + gap * ahead
    if out is not None:
        check_cast(dtype, out.dtype, "same_kind")
    return where(fraction >= 0.5, from_above, cast(from_below, from_above.dtype, copy=False))


def _as_weights(weights: Any, a: DeviceArray, axes: Shape | None, skip_nan: bool) -> DeviceArray:
    """Return the checked weight of each element of ``a``, which is zero for a NaN that is skipped."""
    weights = checkable(weights, a)
    if kind(weights.dtype) == "c":
        raise DTypeError(f"weights must be real, not {weights.dtype}")
    weights = spread_weights(weights, a.shape, axes)
    negative = (weights < 0).any()
    exempt: Any = False
    if skip_nan:
        missing = ufuncs.isnan(a)
        weights, exempt = where(missing, False, weights), missing.all(axes)
    with np.errstate(all="ignore"):
        totals = weights.sum(axes, FLOAT64)
    if negative | ~((totals > 0) & (totals < np.inf) | exempt).all():
        raise ArgumentError(
            "Weights must be non-negative." if negative else "Weights included NaN, inf or were all zero."
        )
    return broadcast_to(as_array(weights, a._layout.engine), a.shape)


def _weighted(rows: DeviceArray, weights: DeviceArray, q: Any, skip_nan: bool) -> DeviceArray:
    """Return the first element of each sorted row at which the share of the weight so far reaches each ``q``."""
    permutation = order_rows(rows)
    weights = pick_in_rows(weights, permutation)
    running = reductions.cumsum(weights, -1, FLOAT64)
    shares = cast(running / running[..., -1:], q.dtype if kind(q.dtype) == "f" else FLOAT64, copy=False)
    q = broadcast_to(as_array(q, rows._layout.engine), (*rows.shape[:-1], q.size))
    places = ufuncs.minimum(search(where(shares == 0, -1, shares), q, right=False), rows.shape[-1] - 1)
    # A parallel sum may round differently on the two sides of a zero weight, so step back over any that are zero.
    weighty = reductions.cumsum(weights != 0, -1)
    places = search(weighty, pick_in_rows(weighty, places), right=False)
    result = pick_in_rows(rows, pick_in_rows(permutation, places))
    if skip_nan or kind(rows.dtype) != "f":
        return result
    return _with_nans(result, pick_in_rows(rows, permutation[..., -1:]))
