"""Convolution by Fourier transforms."""

import math
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Shape, intern
from baracuda._rounding import ceil_div, power_of_two
from baracuda._routines.arguments import as_choice, check_fits
from baracuda._routines.conversion import as_arrays
from baracuda._routines.manipulation import narrow
from baracuda.dtypes import FLOAT32, FLOAT64, DType, kind
from baracuda.errors import ArgumentError, ShapeError
from baracuda.fft._arguments import scipy_passes
from baracuda.fft._lengths import next_fast_len
from baracuda.fft._recording import from_real, to_complex, to_real
from baracuda.fft._terms import laid_out, precision_of, resized, scaled


def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> DeviceArray:
    """Return the convolution of two arrays of equal rank along ``axes``, by default all. The other axes broadcast.

    ``mode`` keeps every overlap ("full"), the middle with the shape of ``in1`` ("same"), or the whole overlaps
    ("valid"). As in ``scipy.signal``, the result is empty if either array is.
    """
    a, b = as_arrays(in1, in2)
    as_choice(mode, "mode", ("full", "same", "valid"))
    if a.ndim != b.ndim:
        raise ShapeError(f"in1 and in2 must have the same number of axes, but have shapes {a.shape} and {b.shape}")
    if not a.ndim:
        return a * b
    if not a.size or not b.size:
        return blank(intern(a._layout.engine, FLOAT64, (0,)))
    chosen = range(a.ndim) if axes is None else [axis for axis, _ in scipy_passes(a.shape, None, axes)]
    if not chosen:
        raise ArgumentError("axes cannot be empty; leave it out to convolve along all")
    return _convolved(a, b, mode, tuple([axis for axis in sorted(chosen) if a.shape[axis] > 1 and b.shape[axis] > 1]))


@traced
def _convolved(a: DeviceArray, b: DeviceArray, mode: str, axes: Shape) -> DeviceArray:
    whole, kept = _shapes(a.shape, b.shape, mode, axes)
    starts = [(n - m) // 2 for n, m in zip(whole, kept, strict=True)]
    # A circular convolution may wrap round into the terms that are dropped.
    lengths = {axis: _fast_length(whole[axis] - starts[axis]) for axis in axes}
    result = _circular(a, b, lengths) if axes else a * b
    for axis, (start, n) in enumerate(zip(starts, kept, strict=True)):
        if n < result.shape[axis]:
            result = narrow(result, axis, start, start + n)
    return laid_out(result, check_fits(intern(a._layout.engine, result.dtype, kept)))


def _shapes(first: Shape, second: Shape, mode: str, axes: Shape) -> tuple[Shape, Shape]:
    """Return the shapes of the full convolution, and of the part that is kept."""
    pairs = list(enumerate(zip(first, second, strict=True)))
    if any(axis not in axes and n != m and 1 not in (n, m) for axis, (n, m) in pairs):
        raise ShapeError(f"shapes {first} and {second} do not broadcast along the axes that are not convolved")
    whole = tuple([n + m - 1 if axis in axes else max(n, m) for axis, (n, m) in pairs])
    if mode != "valid":
        return whole, whole if mode == "full" else first
    if any(first[axis] < second[axis] for axis in axes) and any(first[axis] > second[axis] for axis in axes):
        raise ShapeError(f'mode "valid" needs one array to be as long as the other along each axis: {first}, {second}')
    return whole, tuple([abs(n - m) + 1 if axis in axes else max(n, m) for axis, (n, m) in pairs])


def _fast_length(least: int) -> int:
    """Even lengths suit real transforms. On an H200, a power of two costs about a quarter less for each point."""
    smooth, power = 2 * next_fast_len(ceil_div(least, 2), real=True), power_of_two(least)
    return power if power <= 1.15 * smooth else smooth


def _circular(a: DeviceArray, b: DeviceArray, lengths: dict[int, int]) -> DeviceArray:
    precision: DType = FLOAT32 if precision_of(a.dtype) == precision_of(b.dtype) == FLOAT32 else FLOAT64
    axes, scale = list(lengths), 1 / math.prod(lengths.values())
    a, b = resized(a, lengths), resized(b, lengths)
    if kind(a.dtype) == "c" or kind(b.dtype) == "c":
        product = to_complex(a, axes, precision, False) * to_complex(b, axes, precision, False)
        return to_complex(scaled(product, scale), axes, precision, True)
    product = from_real(a, axes, axes[-1], precision, False) * from_real(b, axes, axes[-1], precision, False)
    return to_real(product, lengths, axes[-1], precision, scale, True)
