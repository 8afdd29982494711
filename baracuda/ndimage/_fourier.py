"""Filters that multiply a Fourier transform.

The input is a complex transform, unless ``n`` is not negative: then it is a real one along ``axis``, of that length.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import as_axis, as_int
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.searching import where
from baracuda.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64
from baracuda.errors import ArgumentError, UnsupportedError
from baracuda.ndimage._arguments import UsageError, as_number, as_output, per_axis
from baracuda.ndimage._operands import dense
from baracuda.ndimage._places import coordinates
from baracuda.special import j1

Array = DeviceArray


def _multiplied(
    input: Any,
    widths: Any,
    n: Any,
    axis: Any,
    output: Any,
    factor: Callable[[list[Array]], Array],
    rotates: bool = False,
) -> Array:
    """``factor`` takes, for each axis, the frequencies times π and that axis's width."""
    x, n = as_array(input), as_int(n)
    axis, angles = as_axis(axis, x.ndim), []
    dtypes = (COMPLEX128, COMPLEX64) if rotates or x.dtype.kind == "c" else (FLOAT64, FLOAT32, COMPLEX128, COMPLEX64)
    target = as_output((x.dtype if x.dtype in dtypes else dtypes[0]) if output is None else output, x)
    if target.dtype not in dtypes:
        raise UsageError(f"output type not supported: it is {target.dtype}, not one of {', '.join(map(str, dtypes))}")
    if not n:
        raise ArgumentError("n must be the length of the signal, or negative, and is 0")
    for each, (length, width) in enumerate(zip(x.shape, per_axis(widths, x.ndim), strict=True)):
        cycles, is_real = coordinates(x, each), each == axis and n > 0
        if not is_real:
            cycles = where(cycles < (length + 1) // 2, cycles, cycles - length)
        angles.append(cycles * (np.pi * as_number(width, "a width") / (n if is_real else length or 1)))
    return target.deliver(dense(cast(x, np.promote_types(x.dtype, FLOAT64), copy=False) * factor(angles)))


def _sinc(angle: Array) -> Array:
    return where(angle == 0, 1, u.sin(angle) / angle)


def _squares(angles: list[Array]) -> Array:
    return functools.reduce(operator.add, [each * each for each in angles])


def _ball(angles: list[Array]) -> Array:
    if len(angles) == 1:
        return _sinc(angles[0])
    if len(angles) > 3:
        raise UnsupportedError(f"Only 1d, 2d and 3d inputs are supported, not one of {len(angles)} dimensions")
    r = u.sqrt(_squares(angles))
    inside = 2 * j1(r) / r if len(angles) == 2 else 3 * (u.sin(r) - r * u.cos(r)) / (r * r * r)
    return where(r > 0, inside, 1)


def fourier_gaussian(input: Any, sigma: Any, n: int = -1, axis: int = -1, output: Any = None) -> Array:
    """Multiply by the transform of a Gaussian, with one ``sigma`` or one for each axis."""
    return _multiplied(input, sigma, n, axis, output, lambda angles: u.exp(-2 * _squares(angles)))


def fourier_uniform(input: Any, size: Any, n: int = -1, axis: int = -1, output: Any = None) -> Array:
    """Multiply by the transform of a box, with one ``size`` or one for each axis."""
    return _multiplied(input, size, n, axis, output, lambda angles: functools.reduce(operator.mul, map(_sinc, angles)))


def fourier_ellipsoid(input: Any, size: Any, n: int = -1, axis: int = -1, output: Any = None) -> Array:
    """Multiply by the transform of an ellipsoid, in up to three dimensions."""
    return _multiplied(input, size, n, axis, output, _ball)


def fourier_shift(input: Any, shift: Any, n: int = -1, axis: int = -1, output: Any = None) -> Array:
    """Multiply by the phases that shift the signal, by one amount or one for each axis."""

    def phases(angles: list[Array]) -> Array:
        return u.exp(-2j * functools.reduce(operator.add, angles))

    return _multiplied(input, shift, n, axis, output, phases, rotates=True)
