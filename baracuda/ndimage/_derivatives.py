"""Edge detectors, Laplacians and the magnitudes of gradients."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.repeating import repeatable
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import as_axis
from baracuda._routines.conversion import as_array, cast
from baracuda.ndimage import _cuda_laplace
from baracuda.ndimage._arguments import Output, as_mode, as_number, as_output, chosen_axes, per_axis, spread
from baracuda.ndimage._linear import centred_passes, gaussian_filter
from baracuda.ndimage._operands import Table

Array = DeviceArray

_DIFFERENCE, _SECOND_DIFFERENCE, _EVEN, _PEAKED = (
    Table.of(np.array(each, float)) for each in ([-1, 0, 1], [1, -2, 1], [1, 1, 1], [1, 2, 1])
)


def _edges(input: Any, axis: Any, smoothing: Table, output: Any, mode: Any, cval: Any) -> Array:
    x = as_array(input)
    axis, modes = as_axis(axis, x.ndim), per_axis(mode, x.ndim, "mode")
    across = [(other, smoothing, modes[other]) for other in range(x.ndim) if other != axis]
    return centred_passes(x, [(axis, _DIFFERENCE, modes[axis]), *across], output, cval)


@repeatable()
def prewitt(input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Array:
    """Correlate with [-1, 0, 1] along ``axis``, and with [1, 1, 1] along every other."""
    return _edges(input, axis, _EVEN, output, mode, cval)


@repeatable()
def sobel(input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Array:
    """Correlate with [-1, 0, 1] along ``axis``, and with [1, 2, 1] along every other.

    An integer result wraps, as SciPy's does, so give an unsigned image a signed or floating ``output``.
    """
    return _edges(input, axis, _PEAKED, output, mode, cval)


def _terms(x: Array, output: Output, axes: Any, mode: Any, term: Callable[[int, Any], Any]) -> Iterator[Array]:
    axes = chosen_axes(axes, x.ndim)
    for axis, edge in zip(axes, per_axis(mode, len(axes), "mode") if axes else (), strict=True):
        yield cast(as_array(term(axis, edge), x._layout.engine), output.dtype, copy=False)


def _sum(terms: Iterator[Array]) -> Array | None:
    """Return a new array, since a caller's function may return one of its own."""
    total, count = next(terms, None), 1
    for term in terms:
        total, count = term + total, count + 1
    return total if total is None or count > 1 else total.copy()


def generic_laplace(
    input: Any,
    derivative2: Callable[..., Any],
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: Any = None,
) -> Array:
    """Sum ``derivative2(input, axis, output, mode, cval, *extra_arguments, **extra_keywords)`` over ``axes``.

    It is given a dtype as its ``output``, and returns an array.
    """
    x = as_array(input)
    target = as_output(output, x)

    def term(axis: int, edge: Any) -> Any:
        return derivative2(x, axis, target.dtype, edge, cval, *extra_arguments, **(extra_keywords or {}))

    total = _sum(_terms(x, target, axes, mode, term))
    return target.copy_of(x) if total is None else target.deliver(total)


@repeatable()
def laplace(input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None) -> Array:
    """Sum the second differences, [1, -2, 1], along ``axes``."""
    x = as_array(input)
    target, axes = as_output(output, x), chosen_axes(axes, x.ndim)
    if _cuda_laplace.suits(x, target, axes):
        modes = tuple(map(as_mode, per_axis(mode, len(axes), "mode")))
        return _cuda_laplace.laplace(x, target, axes, modes, as_number(cval, "cval"))

    def second_difference(x: Array, axis: int, output: Any, mode: Any, cval: Any) -> Array:
        return centred_passes(x, [(axis, _SECOND_DIFFERENCE, mode)], output, cval)

    return generic_laplace(x, second_difference, output, mode, cval, axes=axes)


def _gaussian_derivative(x: Array, order: int, sigma: Any, axes: Any, options: Any) -> Callable[..., Array]:
    """``sigma`` has a value for each of ``axes``, or for every axis."""
    if axes is not None:
        chosen = chosen_axes(axes, x.ndim)
        if len(chosen) < x.ndim:
            sigma = spread(per_axis(sigma, len(chosen), "sigma"), chosen, x.ndim, 0)

    def derivative(x: Array, axis: int, output: Any, mode: Any, cval: Any) -> Array:
        return gaussian_filter(x, sigma, spread((order,), (axis,), x.ndim, 0), output, mode, cval, **options)

    return derivative


@repeatable()
def gaussian_laplace(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> Array:
    """Sum the second derivatives, along ``axes``, of the input smoothed along those. See ``gaussian_filter``."""
    x = as_array(input)
    return generic_laplace(x, _gaussian_derivative(x, 2, sigma, axes, kwargs), output, mode, cval, axes=axes)


def generic_gradient_magnitude(
    input: Any,
    derivative: Callable[..., Any],
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: Any = None,
) -> Array:
    """Return the root of the sum, over ``axes``, of the squares of ``derivative``. See ``generic_laplace``.

    The squares and their sum are in the output's dtype.
    """
    x = as_array(input)
    target = as_output(output, x)

    def term(axis: int, edge: Any) -> Any:
        return derivative(x, axis, target.dtype, edge, cval, *extra_arguments, **(extra_keywords or {}))

    total = _sum(each * each for each in _terms(x, target, axes, mode, term))
    return target.copy_of(x) if total is None else target.deliver(u.sqrt(total))


@repeatable()
def gaussian_gradient_magnitude(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> Array:
    """Return the length of the gradient, along ``axes``, of the smoothed input. See ``gaussian_filter``.

    As in SciPy, the smoothing is along every axis, so a sequence of sigmas has one for each.
    """
    x = as_array(input)
    derivative = _gaussian_derivative(x, 1, sigma, None, kwargs)
    return generic_gradient_magnitude(x, derivative, output, mode, cval, axes=axes)
