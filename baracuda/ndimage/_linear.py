"""Correlation and convolution, and the smoothing filters and derivatives that are made of them."""

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.operands import common_engine
from baracuda._array.repeating import repeatable
from baracuda._routines.arguments import ZeroStepError, as_axis, as_int, check_count
from baracuda._routines.conversion import as_array, beside, check_numeric, where_it_is
from baracuda.dtypes import BOOL, UINT8
from baracuda.errors import ArgumentError
from baracuda.ndimage._arguments import (
    Output,
    UsageError,
    as_mode,
    as_number,
    as_output,
    as_size,
    chosen_axes,
    lead_of,
    per_axis,
)
from baracuda.ndimage._operands import Table, as_weights
from baracuda.ndimage._passes import Pass, sum_passes, weighted
from baracuda.ndimage._windows import as_window, sum_window

Array = DeviceArray
RealFilter = Callable[[Array, Output, float], Array]

_NO_SIGMA = 1e-15


def _linear(x: Array, output: Output, cval: Any, real_filter: RealFilter) -> Array:
    """Apply a filter with real weights, to each part of the input if that is complex."""
    if x.dtype.kind == "c":
        real, imaginary = _parts(cval)
        part = Output(np.finfo(output.dtype).dtype)
        return output.joined(real_filter(x.real, part, real), real_filter(x.imag, part, imaginary))
    cval = as_number(cval, "cval")
    if output.dtype.kind == "c" or output.dtype == BOOL:
        # SciPy stores into a bool as into a byte.
        part = Output(UINT8 if output.dtype == BOOL else np.finfo(output.dtype).dtype)
        return output.deliver(real_filter(x, part, cval))
    return real_filter(x, output, cval)


def _parts(cval: Any) -> tuple[float, float]:
    return as_number(getattr(cval, "real", cval), "cval"), as_number(getattr(cval, "imag", 0), "cval")


def _with_weights(x: Array, weights: Any, output: Any, cval: Any, filter_of: Callable[[Any], RealFilter]) -> Array:
    """Apply the filter of some weights. Complex ones take two filters, or four."""
    target = as_output(output, x, complex_result="c" in (x.dtype.kind, weights.dtype.kind))
    if weights.dtype.kind != "c":
        return _linear(x, target, cval, filter_of(as_weights(weights)))
    by_real, by_imaginary = filter_of(as_weights(weights.real)), filter_of(as_weights(weights.imag))
    part, (real, imaginary) = Output(np.finfo(target.dtype).dtype), _parts(cval)
    if x.dtype.kind != "c":
        if np.iscomplexobj(cval):
            raise ArgumentError("Cannot provide a complex-valued cval when the input is real")
        return target.joined(by_real(x, part, real), by_imaginary(x, part, real))
    own = Output(x.real.dtype)
    return target.joined(
        by_real(x.real, part, real) - by_imaginary(x.imag, own, imaginary),
        by_imaginary(x.real, part, real) + by_real(x.imag, own, imaginary),
    )


def _operands(input: Any, weights: Any, convolution: bool) -> tuple[Array, Any]:
    """Return the input, and the weights as they multiply it. Those of the host stay there."""
    weights = where_it_is(weights)
    x = beside(input, weights)
    if isinstance(weights, DeviceArray):
        common_engine((x, weights))
    else:
        weights = weights.astype(check_numeric(weights.dtype), copy=False)
    if convolution:
        return x, weights[(*[slice(None, None, -1)] * weights.ndim, ...)]
    return x, weights.conj() if weights.dtype.kind == "c" else weights


@repeatable(images=2)
def _along_axis(
    input: Any, weights: Any, axis: Any, output: Any, mode: Any, cval: Any, origin: Any, convolution: bool
) -> Array:
    x, weights = _operands(input, weights, convolution)
    if weights.ndim != 1 or not weights.size:
        raise UsageError(f"no filter weights given: they must be a vector, not empty, and have shape {weights.shape}")
    axis, mode, lead = as_axis(axis, x.ndim), as_mode(mode), lead_of(as_size(weights.size), origin)
    lead = weights.size - 1 - lead if convolution else lead

    def filter_of(part: Any) -> RealFilter:
        return lambda x, output, cval: sum_passes(x, (weighted(axis, part, lead, mode),), (part,), output, cval)

    return _with_weights(x, weights, output, cval, filter_of)


@repeatable(images=2)
def _over_window(
    input: Any, weights: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any, convolution: bool
) -> Array:
    x, weights = _operands(input, weights, convolution)
    window = as_window(weights.shape, chosen_axes(axes, x.ndim), x.ndim, origin, mode, "weights")
    window = window.reflected() if convolution else window

    def filter_of(part: Any) -> RealFilter:
        return lambda x, output, cval: sum_window(x, part, window, output, cval)

    return _with_weights(x, weights, output, cval, filter_of)


def correlate1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    """Correlate along one axis with a vector of weights, which are conjugated if they are complex."""
    return _along_axis(input, weights, axis, output, mode, cval, origin, False)


def convolve1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    """Convolve along one axis with a vector of weights."""
    return _along_axis(input, weights, axis, output, mode, cval, origin, True)


def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Correlate with weights that have a dimension for each of ``axes``, and are conjugated if they are complex."""
    return _over_window(input, weights, output, mode, cval, origin, axes, False)


def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Convolve with weights that have a dimension for each of ``axes``."""
    return _over_window(input, weights, output, mode, cval, origin, axes, True)


def _separable(x: Array, passes: Sequence[Pass], weights: Sequence[Table], output: Any, cval: Any) -> Array:
    target = as_output(output, x, complex_result=x.dtype.kind == "c")
    if not passes:
        return target.copy_of(x)
    return _linear(x, target, cval, lambda x, output, cval: sum_passes(x, passes, weights, output, cval))


def centred_passes(x: Array, steps: Sequence[tuple[int, Table, Any]], output: Any, cval: Any) -> Array:
    """Correlate along each ``(axis, weights, mode)`` in turn."""
    passes = [weighted(axis, weights, weights.shape[0] // 2, as_mode(mode)) for axis, weights, mode in steps]
    return _separable(x, passes, [each[1] for each in steps], output, cval)


def _gaussian(sigma: Any, order: Any, truncate: Any, radius: Any) -> Table:
    width = as_number(sigma, "sigma")
    if radius is None:
        reach = as_number(truncate, "truncate") * width + 0.5
        radius = int(reach) if math.isfinite(reach) else reach
    if not isinstance(radius, numbers.Integral) or radius < 0:
        raise ArgumentError(f"Radius must be a nonnegative integer, and is {radius!r} for a sigma of {width}")
    if (order := as_int(order)) < 0:
        raise ArgumentError(f"order must be non-negative, and is {order}")
    if not width * width:
        raise ZeroStepError(f"the square of sigma must not be zero, and sigma is {width}")
    as_size(2 * int(radius) + 1)
    check_count(order, "terms of a derivative")
    # A float32 sigma is squared as one, as in SciPy.
    make = _gaussian_weights if radius < 1 << 12 else _gaussian_weights.__wrapped__
    return make(sigma if isinstance(sigma, np.floating) else width, order, int(radius))


@functools.lru_cache(256, typed=True)
def _gaussian_weights(sigma: Any, order: int, radius: int) -> Table:
    """A derivative of the bell is the bell times a polynomial p, and the next has p' - p x / sigma²."""
    places, variance = np.arange(-radius, radius + 1), sigma * sigma
    bell = np.exp(-0.5 / variance * places**2)
    bell /= bell.sum()
    if order:
        powers, slope = np.arange(order + 1), 1.0 / -float(variance)
        coefficients = (powers == 0).astype(float)
        for _ in range(order):
            coefficients = np.roll(coefficients * powers, -1) + np.roll(coefficients, 1) * slope
        bell *= np.dot(places[:, None].astype(float) ** powers, coefficients)
    return Table.of(bell[::-1])


@repeatable()
def gaussian_filter1d(
    input: Any,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Array:
    """Convolve along one axis with a Gaussian, or its derivative of some ``order``.

    The window reaches ``radius`` elements to each side, or else ``truncate`` standard deviations.
    """
    x = as_array(input)
    return centred_passes(x, [(as_axis(axis, x.ndim), _gaussian(sigma, order, truncate, radius), mode)], output, cval)


@repeatable()
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Array:
    """Apply ``gaussian_filter1d`` along each axis whose sigma is not zero. Each pass is cast to the output's dtype.

    ``sigma``, ``order``, ``mode`` and ``radius`` are each one value, or one for each of ``axes``.
    """
    x = as_array(input)
    axes = chosen_axes(axes, x.ndim)
    named = (sigma, "sigma"), (order, "order"), (mode, "mode"), (radius, "radius")
    steps = [
        (axis, _gaussian(width, derivative, truncate, reach), edge)
        for axis, width, derivative, edge, reach in zip(
            axes, *[per_axis(value, len(axes), name) for value, name in named], strict=True
        )
        if as_number(width, "sigma") > _NO_SIGMA
    ]
    return centred_passes(x, steps, output, cval)


@repeatable()
def uniform_filter1d(
    input: Any, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: int = 0
) -> Array:
    """Return the mean of ``size`` neighbours along one axis."""
    x, size = as_array(input), as_size(size)
    step = Pass("mean", as_axis(axis, x.ndim), size, lead_of(size, origin), as_mode(mode))
    return _separable(x, (step,), (), output, cval)


def box_passes(operation: str, axes: Sequence[int], size: Any, origin: Any, mode: Any) -> list[Pass]:
    """Return a pass for each axis along which a box is longer than one element."""
    count, passes = len(axes), []
    each = per_axis(size, count, "size"), per_axis(origin, count, "origin"), per_axis(mode, count, "mode")
    for axis, length, shift, edge in zip(axes, *each, strict=True):
        if (number := as_number(length, "size")) > 1:
            taps = as_size(int(min(number, 1 << 62)))
            passes.append(Pass(operation, axis, taps, lead_of(taps, shift), as_mode(edge)))
    return passes


@repeatable()
def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Return the mean over a box, an axis at a time. Each pass is cast to the output's dtype.

    ``size``, ``mode`` and ``origin`` are each one value, or one for each of ``axes``.
    """
    x = as_array(input)
    return _separable(x, box_passes("mean", chosen_axes(axes, x.ndim), size, origin, mode), (), output, cval)
