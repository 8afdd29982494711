"""Recording a spline's coefficients, and its values at the places that some mapping gives."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank
from baracuda._array.operands import runs_kernels
from baracuda._compiler.layout import Shape, intern
from baracuda._routines.arguments import check_fits, relabel
from baracuda._routines.conversion import cast
from baracuda._routines.padding import pad
from baracuda.dtypes import FLOAT16, FLOAT32, FLOAT64, DType, kind
from baracuda.errors import UnsupportedError
from baracuda.ndimage import _splines_cpu as cpu
from baracuda.ndimage import _splines_cuda as cuda
from baracuda.ndimage._arguments import Output, scipy_ndimage
from baracuda.ndimage._operands import dense

# SciPy's margin for the modes whose prefilter has no rule at the edge.
_PADDING = 12
_MOST_WORDS = 500  # of a kernel's arguments, which have 4 KB


class Spline(NamedTuple):
    order: int
    mode: str
    cval: complex
    prefilter: bool


class Mapping(NamedTuple):
    """From the result's indices to places in the input, as the kernel takes it, and as a call of SciPy's."""

    kind: str
    numbers: Sequence[float]  # "Affine" has rows that end in an offset; "Scaled" has (a, b, c) of (i + a) * b + c
    function: str
    arguments: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()
    carried: Shape = ()
    coordinates: DeviceArray | None = None


def at_coordinates(coordinates: DeviceArray) -> Mapping:
    return Mapping("Given", (), "map_coordinates", coordinates=_readable(coordinates))


def _is_taken(dtype: DType, kernels: bool) -> bool:
    return kind(dtype) != "f" or dtype.itemsize >= 4 or (kernels and dtype == FLOAT16)


def _readable(x: DeviceArray) -> DeviceArray:
    return x if _is_taken(x.dtype, runs_kernels(x)) else cast(x, FLOAT32)


def by_parts(real: Callable[[DeviceArray, DType, bool], DeviceArray], x: DeviceArray, dtype: DType) -> DeviceArray:
    """Return a new array from ``real(part, dtype, is_imaginary)``, which gets only dtypes that the device takes."""
    if kind(x.dtype) != "c":
        taken = kind(dtype) != "c" and _is_taken(dtype, runs_kernels(x))
        return cast(real(_readable(x), dtype if taken else FLOAT64, False), dtype, copy=False)
    part = np.finfo(dtype).dtype
    return Output(dtype).joined(real(x.real, part, False), real(x.imag, part, True))


def coefficients(x: DeviceArray, axes: Iterable[int], order: int, mode: str, dtype: DType) -> DeviceArray:
    """Return a new array, filtered along each axis in turn and rounded to ``dtype`` after each."""
    out, given, kernels = check_fits(intern(x._layout.engine, dtype, x.shape)), x, runs_kernels(x)
    if not kernels:
        scipy_ndimage()
    for axis in axes:
        if x.shape[axis] > 1:
            procedure, x = (cuda.PREFILTER, dense(x)) if kernels else (cpu.PREFILTER, x)
            x = primitives.call(procedure, out, (x,), axis, order, mode)
    return cast(x, dtype, "C") if x is given else x


def evaluated(x: DeviceArray, mapping: Mapping, shape: Shape, dtype: DType, spline: Spline) -> DeviceArray:
    """Return a new array of the spline's values."""
    engine = x._layout.engine
    out = check_fits(intern(engine, dtype, shape))
    if not out.size:
        return blank(out)
    if not x.size:
        # Every place is outside. One that is lost gives cval as it is converted elsewhere.
        x = blank(intern(engine, x.dtype, (1,)))
        assign(x, 0)
        lost = cast(primitives.positions(engine, (1, *shape)), FLOAT32) * np.nan
        mapping, spline = at_coordinates(lost), spline._replace(order=0)
    way = _by_kernels if runs_kernels(x) else _by_scipy

    def real(part: DeviceArray, dtype: DType, imaginary: bool) -> DeviceArray:
        return way(part, mapping, shape, dtype, spline, spline.cval.imag if imaginary else spline.cval.real)

    return by_parts(real, x, dtype)


def _by_scipy(x: DeviceArray, mapping: Mapping, shape: Shape, dtype: DType, spline: Spline, cval: float) -> DeviceArray:
    scipy_ndimage()
    keywords = (("order", spline.order), ("mode", spline.mode), ("prefilter", spline.prefilter), *mapping.keywords)
    arrays = (x,) if mapping.coordinates is None else (x, mapping.coordinates)
    out = intern(x._layout.engine, dtype, shape)
    settings = mapping.function, mapping.arguments, keywords
    return primitives.call(cpu.INTERPOLATE, out, arrays, *settings, scalars=(np.float64(cval),))


def _by_kernels(
    x: DeviceArray, mapping: Mapping, shape: Shape, dtype: DType, spline: Spline, cval: float
) -> DeviceArray:
    order, mode, numbers, carried = spline.order, spline.mode, mapping.numbers, mapping.carried
    filters = spline.prefilter and order > 1
    if len(numbers) + 4 * len(shape) + 2 * x.ndim + 14 > _MOST_WORDS:
        raise UnsupportedError(f"a GPU cannot interpolate this from {x.ndim} axes to {len(shape)}; use the CPU for it")
    finite = kind(x.dtype) != "f" and math.isfinite(cval)  # or SciPy's taps of no weight would spread NaNs
    if mapping.kind == "Scaled" and (filters or not order or (order == 1 and finite)):
        # A spline passes through its samples, so there is nothing to do along an axis such as a picture's channels.
        steps = [tuple(numbers[3 * axis : 3 * axis + 3]) for axis in range(x.ndim)]
        still = [axis for axis, (a, b, c) in enumerate(steps) if b == 1 and a == -c and shape[axis] == x.shape[axis]]
        carried = tuple(still[: x.ndim - 1])
        numbers = [number for axis, step in enumerate(steps) if axis not in carried for number in step]
    padding = _PADDING if filters and mode in ("nearest", "grid-constant") else 0
    if padding:
        widths = [(0, 0) if axis in carried else (padding, padding) for axis in range(x.ndim)]
        x = pad(x, widths, "edge") if mode == "nearest" else pad(x, widths, constant_values=cval)
    if filters:
        x = coefficients(x, [axis for axis in range(x.ndim) if axis not in carried], order, mode, FLOAT64)
    out = whole = intern(x._layout.engine, dtype, shape)
    arrays = [x]
    if mapping.coordinates is not None:
        out = intern(out.engine, dtype, (out.size // shape[-1], shape[-1]))
        arrays.append(mapping.coordinates.reshape(x.ndim, *out.shape))
    rule = cuda.Rule(mapping.kind, order, mode, padding, carried)
    scalars = [np.float64(each) for each in (cval, *numbers)]
    return relabel(primitives.call(cuda.INTERPOLATE, out, arrays, rule, scalars=scalars), whole)
