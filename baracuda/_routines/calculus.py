"""Differences, derivatives and integrals of sampled values, and interpolation between them."""

import math
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply, assign, blank, copy
from baracuda._array.methods import NO_VALUE
from baracuda._array.tracing import traced
from baracuda._compiler.layout import intern
from baracuda._ops.table import OPS
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import (
    ZeroStepError,
    as_axes,
    as_axis,
    as_int,
    check_cast,
    check_number,
    layout_like,
    line_shape,
    one_or_all,
    with_length,
)
from baracuda._routines.conversion import as_array, as_arrays, as_operands, beside, cast, host_data
from baracuda._routines.data_types import result_type
from baracuda._routines.joining import concatenate
from baracuda._routines.manipulation import narrow, ravel, reshape
from baracuda.dtypes import BOOL, FLOAT64, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError

__all__ = ["diff", "ediff1d", "gradient", "trapezoid", "unwrap"]

_WHERE = OPS["where"]


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = NO_VALUE, append: Any = NO_VALUE) -> DeviceArray:
    """Return the differences of neighbours along ``axis``, taken ``n`` times."""
    a, n = beside(a, prepend, append), as_int(n)
    if n == 0:
        return a
    if n < 0:
        raise ArgumentError(f"order must be non-negative but got {n}")
    if not a.ndim:
        raise ShapeError("diff requires input that is at least one dimensional")
    axis = as_axis(axis, a.ndim)
    if prepend is not NO_VALUE or append is not NO_VALUE:
        engine, edge = a._layout.engine, with_length(a.shape, axis, 1)
        parts = [as_array(part, engine) for part in (prepend, a, append) if part is not NO_VALUE]
        a = concatenate([part if part.ndim else copy(part, intern(engine, part.dtype, edge)) for part in parts], axis)
    return _differences(a, None, n, axis)


@traced
def _differences(a: DeviceArray, _: None, n: int, axis: int) -> DeviceArray:
    difference = ufuncs.not_equal if a.dtype == BOOL else ufuncs.subtract
    for _order in range(min(n, a.shape[axis] + 1)):
        a = difference(narrow(a, axis, 1, None), narrow(a, axis, None, -1))
    return a


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> DeviceArray:
    """Return the differences of neighbours in the flattened array, after ``to_begin`` and before ``to_end``."""
    ary, *ends = as_arrays(ary, *(each for each in (to_begin, to_end) if each is not None))
    for each in ends:
        check_cast(each.dtype, ary.dtype, "same_kind")
    flat = ravel(ary)
    differences = ufuncs.subtract(flat[1:], flat[:-1])
    if not ends:
        return differences
    ends.insert(to_begin is not None, differences)
    return concatenate(ends, None, dtype=ary.dtype)


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """Return the derivative along each of the given axes: by central differences, and one-sided at the edges.

    ``varargs`` is one spacing for all of those axes, or for each a spacing or the samples' coordinates.
    """
    f = beside(f, *varargs)
    axes = range(f.ndim) if axis is None else as_axes(axis, f.ndim)
    if not varargs or (len(varargs) == 1 and not _control(varargs[0], f).ndim):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise ArgumentTypeError(f"give one spacing, or one for each of the {len(axes)} axes, not {len(varargs)}")
    check_number(edge_order, "edge_order")
    if edge_order > 2:
        raise ArgumentError(f"'edge_order' must be 1 or 2, not {edge_order}")
    if f.dtype.kind in "iu":
        f = cast(f, FLOAT64)
    results = [
        _even_derivative(f, None, each, spacing, edge_order == 1)
        if type(spacing) in (int, float) and spacing
        else _derivative(f, each, spacing, edge_order == 1)
        for each, spacing in zip(axes, varargs, strict=True)
    ]
    return one_or_all(results)


def _control(spacing: Any, f: DeviceArray) -> Any:
    """Return the spacing as an array, which stays on the host if it is there."""
    host = host_data(spacing)
    return as_array(spacing, f._layout.engine) if host is None else host


@traced
def _even_derivative(f: DeviceArray, _: None, axis: int, spacing: float, first_order: bool) -> DeviceArray:
    return _derivative(f, axis, spacing, first_order)


def _derivative(f: DeviceArray, axis: int, spacing: Any, first_order: bool) -> DeviceArray:
    length, needed = f.shape[axis], 2 if first_order else 3
    coordinates = _control(spacing, f)
    as_dtype(coordinates.dtype)
    if coordinates.ndim and coordinates.shape != (length,):
        raise ShapeError(f"axis {axis} takes one spacing or {length} coordinates, not shape {coordinates.shape}")
    if length < needed:
        raise ShapeError(f"axis {axis} is too small for a gradient: it has {length} elements, and needs {needed}")

    if not coordinates.ndim:
        parts = _even_differences(f, axis, as_operands(spacing, f)[0], first_order)
    else:
        if coordinates.dtype.kind in "iu":
            coordinates = coordinates.astype(FLOAT64)
        with np.errstate(all="ignore"):
            steps = diff(coordinates) if isinstance(coordinates, DeviceArray) else np.diff(coordinates)
        # NumPy treats even coordinates as one spacing, which rounds otherwise and leaves the middle sample out.
        even = (steps == steps[0]).all()
        if isinstance(even, DeviceArray):
            pairs = _even_differences(f, axis, steps[0], first_order), _uneven_differences(f, axis, steps, first_order)
            parts = [apply(_WHERE, (even, *pair)) for pair in zip(*pairs, strict=True)]
        elif even:
            parts = _even_differences(f, axis, steps[0], first_order)
        else:
            parts = _uneven_differences(f, axis, as_array(steps, f._layout.engine), first_order)

    result = blank(layout_like(f._layout, f.dtype if np.issubdtype(f.dtype, np.inexact) else FLOAT64, "K"))
    for part, (start, stop) in zip(parts, ((1, -1), (0, 1), (-1, None)), strict=True):
        assign(narrow(result, axis, start, stop), part)
    return result


def _weighted(f: DeviceArray, axis: int, start: int, count: int, weights: tuple[Any, Any, Any]) -> DeviceArray:
    """Return ``count`` weighted sums of three neighbours, of which the first begins at ``start``."""
    start %= f.shape[axis]
    a, b, c = (narrow(f, axis, start + shift, start + shift + count) * each for shift, each in enumerate(weights))
    return a + b + c


def _edge_slopes(f: DeviceArray, axis: int, first_step: Any, last_step: Any) -> list[DeviceArray]:
    return [
        (narrow(f, axis, 1, 2) - narrow(f, axis, 0, 1)) / first_step,
        (narrow(f, axis, -1, None) - narrow(f, axis, -2, -1)) / last_step,
    ]


def _even_differences(f: DeviceArray, axis: int, step: Any, first_order: bool) -> list[DeviceArray]:
    """Return the derivative inside, at the first sample and at the last."""
    inside = (narrow(f, axis, 2, None) - narrow(f, axis, None, -2)) / (2.0 * step)
    if first_order:
        return [inside, *_edge_slopes(f, axis, step, step)]
    if isinstance(step, int | float | complex) and not isinstance(step, np.generic) and not step:
        raise ZeroStepError("the spacing of a gradient with edge_order=2 must not be zero")
    with np.errstate(all="ignore"):
        near, middle, far = 1.5 / step, 2.0 / step, 0.5 / step
    return [inside, _weighted(f, axis, 0, 1, (-near, middle, -far)), _weighted(f, axis, -3, 1, (far, -middle, near))]


def _uneven_differences(f: DeviceArray, axis: int, steps: DeviceArray, first_order: bool) -> list[DeviceArray]:
    """As ``_even_differences``, by the slope of the parabola through three neighbours."""
    steps = reshape(steps, (-1,) + (1,) * (f.ndim - axis - 1))
    left, right = steps[:-1], steps[1:]
    span = left + right
    weights = -right / (left * span), (right - left) / (left * right), left / (right * span)
    inside = _weighted(f, axis, 0, f.shape[axis] - 2, weights) if f.shape[axis] > 2 else narrow(f, axis, 0, 0)
    if first_order:
        return [inside, *_edge_slopes(f, axis, steps[:1], steps[-1:])]
    left, right = steps[:1], steps[1:2]
    span = left + right
    opening = -(2.0 * left + right) / (left * span), span / (left * right), -left / (right * span)
    left, right = steps[-2:-1], steps[-1:]
    span = left + right
    closing = right / (left * span), -span / (left * right), (2.0 * right + left) / (right * span)
    return [inside, _weighted(f, axis, 0, 1, opening), _weighted(f, axis, -3, 1, closing)]


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> DeviceArray:
    """Return the integral along ``axis`` by the trapezoidal rule, for samples that are at ``x`` or ``dx`` apart."""
    if x is None:
        y, widths = as_operands(y, dx)
        y = as_array(y)
    else:
        y, x = as_arrays(y, x)
        widths = diff(x, axis=0 if x.ndim == 1 else axis)
    along = as_axis(axis, y.ndim)
    if x is not None and x.ndim == 1:
        widths = reshape(widths, line_shape(widths.size, along, y.ndim))
    return reductions.sum(widths * (narrow(y, along, 1, None) + narrow(y, along, None, -1)) / 2.0, axis)


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = math.tau) -> DeviceArray:
    """Return ``p`` with whole periods added along ``axis``, so that no step exceeds half a period or ``discont``."""
    p = as_array(p)
    steps = diff(p, axis=axis)
    axis = as_axis(axis, p.ndim)
    period = as_operands(period, p)[0]
    dtype = as_dtype(result_type(steps, period))
    whole = kind(dtype) in "iu"
    half = period // 2 if whole else period / 2
    wrapped = ufuncs.remainder(steps - -half, period) + -half
    # A step of exactly half a period keeps its sign. An odd whole period has no such step.
    tied = (wrapped == -half) & (steps > 0) & (period % 2 == 0 if whole else True)
    wrapped = apply(_WHERE, (tied, half, wrapped), None, wrapped.dtype, "unsafe")
    small = abs(steps) < (period / 2 if discont is None else discont)
    corrections = reductions.cumsum(apply(_WHERE, (small, 0, wrapped - steps)), axis)
    result = blank(layout_like(p._layout, dtype, "K"))
    assign(narrow(result, axis, 0, 1), narrow(p, axis, 0, 1))
    assign(narrow(result, axis, 1, None), narrow(p, axis, 1, None) + corrections)
    return result
