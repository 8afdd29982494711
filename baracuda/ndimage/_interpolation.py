"""SciPy's interpolation by splines: at coordinates, and under affine maps, shifts, zooms and rotations."""

import importlib
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.repeating import repeatable
from baracuda._array.transfer import upload
from baracuda._compiler.layout import Shape, intern
from baracuda._routines.arguments import as_axis, as_int, as_shape, check_fits
from baracuda._routines.conversion import as_array, as_arrays, cast, on_host
from baracuda._routines.joining import stack
from baracuda._routines.manipulation import broadcast_to
from baracuda.dtypes import FLOAT64, DType, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError
from baracuda.ndimage._arguments import Output, UsageError, as_number, as_output, is_sequence, per_axis
from baracuda.ndimage._splines import Mapping, Spline, at_coordinates, by_parts, coefficients, evaluated
from baracuda.ndimage._splines_cpu import HUGE

_MODES = {name: name for name in ("constant", "grid-constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap")}
_MODES["grid-mirror"] = "reflect"


@repeatable()
def spline_filter1d(
    input: Any, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> DeviceArray:
    """Return the coefficients of the B-splines, of an order from 0 to 5, that pass through each line along an axis."""
    order, x = _as_order(order), as_array(input)
    wanted = as_output(output, x, None, kind(x.dtype) == "c")
    return wanted.copy_of(x) if order < 2 else _filtered(x, (as_axis(axis, x.ndim),), order, mode, wanted)


@repeatable()
def spline_filter(input: Any, order: int = 3, output: Any = np.float64, mode: str = "mirror") -> DeviceArray:
    """Return the coefficients of a spline of an order from 2 to 5, by ``spline_filter1d`` along every axis.

    The other functions take these with ``prefilter=False``.
    """
    order, x = _as_order(order, 2), as_array(input)
    return _filtered(x, range(x.ndim), order, mode, as_output(output, x, None, kind(x.dtype) == "c"))


@repeatable(2)
def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> DeviceArray:
    """Return the input's values at places whose indices, which need not be whole, lie along the first axis.

    A place that is NaN gives ``cval``. So does one of 2**52 or more in size, except in the mode "nearest".
    """
    x, places = as_arrays(input, coordinates)
    spline = _as_spline(x, order, mode, cval, prefilter)
    if kind(places.dtype) == "c":
        raise DTypeError(f"Complex type not supported: coordinates must be real, not {places.dtype}")
    shape = _checked(places.shape[1:])
    if len(places) != x.ndim:
        raise UsageError(
            f"invalid shape for coordinate array: {places.shape} must begin with the input's rank, {x.ndim}"
        )
    return _delivered(x, at_coordinates(places), shape, as_output(output, x, shape, kind(x.dtype) == "c"), spline)


def geometric_transform(
    input: Any,
    mapping: Callable[..., Sequence[float]],
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
    extra_arguments: tuple[Any, ...] = (),
    extra_keywords: dict[str, Any] | None = None,
) -> DeviceArray:
    """Return the input's values at ``mapping(index)``. Python calls that for each element, so this is slow."""
    x = as_array(input)
    spline = _as_spline(x, order, mode, cval, prefilter)
    shape = _checked(x.shape if output_shape is None else as_shape(output_shape))
    wanted = as_output(output, x, shape, kind(x.dtype) == "c")
    if not callable(mapping):
        raise UsageError(f"mapping must be a Python function, not {type(mapping).__name__}")
    places = np.empty(check_fits(intern(x._layout.engine, FLOAT64, (x.ndim, *shape))).shape)
    for index in np.ndindex(shape) if places.size else ():
        place = mapping(index, *extra_arguments, **(extra_keywords or {}))
        if np.shape(place) != (x.ndim,):
            raise UsageError(f"mapping must return a number for each of the input's {x.ndim} axes, not {place!r}")
        places[:, *index] = place
    return _delivered(x, at_coordinates(upload(places, x._layout.engine)), shape, wanted, spline)


@repeatable()
def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> DeviceArray:
    """Return the input's values at ``matrix @ index + offset``.

    The matrix may be only a diagonal, or may hold the offset as one more column, with or without a homogeneous row.
    """
    x = as_array(input)
    spline, rank = _as_spline(x, order, mode, cval, prefilter), x.ndim
    if output_shape is None:
        output_shape = output.shape if isinstance(output, DeviceArray) else x.shape
    shape = _checked(as_shape(output_shape))
    wanted = as_output(output, x, shape, kind(x.dtype) == "c")
    matrix = on_host(matrix)
    if matrix.ndim not in (1, 2) or not len(matrix) or matrix.dtype.kind in "OSUMmc":
        raise UsageError(f"no proper affine matrix provided: it is {matrix.dtype} of shape {matrix.shape}")
    matrix = matrix.astype(FLOAT64)
    if matrix.shape in ((rank, rank + 1), (rank + 1, rank + 1)):
        if len(matrix) > rank and matrix[rank].tolist() != (bottom := [0] * rank + [1]):
            raise ArgumentError(
                f"Expected homogeneous transformation matrix with shape {matrix.shape} for image shape {x.shape}, "
                f"but bottom row was not equal to {bottom}"
            )
        matrix, offset = matrix[:rank, :rank], matrix[:rank, rank]
    if len(matrix) != rank:
        raise UsageError(f"affine matrix has wrong number of rows: {len(matrix)}, for an input with {rank} axes")
    if matrix.shape[-1] != len(shape):
        raise UsageError(
            f"affine matrix has wrong number of columns: {matrix.shape[-1]}, for a result of shape {shape}"
        )
    offsets = _numbers(offset, rank, "offset")
    square = np.diag(matrix) if matrix.ndim == 1 else matrix
    rows = [[*row, last] for row, last in zip(square.tolist(), offsets, strict=True)]
    # SciPy divides the offset by a diagonal.
    scales = matrix.tolist() if matrix.ndim == 1 else [0.0]
    if all(b and abs(a / b) < math.inf for a, b in zip(offsets, scales, strict=False)):
        steps = [number for a, b in zip(offsets, scales, strict=True) for number in (a / b, b, 0)]
        mapping = Mapping("Scaled", steps, "affine_transform", (tuple(scales), offsets, shape))
    else:
        flat = [number for row in rows for number in row]
        mapping = Mapping("Affine", flat, "affine_transform", (tuple(map(tuple, square.tolist())), offsets, shape))
    return _delivered(x, _tamed(mapping, rows, x, shape), shape, wanted, spline)


@repeatable()
def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> DeviceArray:
    """Move the input towards higher indices by a distance, or by one for each axis."""
    x = as_array(input)
    spline = _as_spline(x, order, mode, cval, prefilter)
    wanted, shifts = as_output(output, x, None, kind(x.dtype) == "c"), _numbers(shift, x.ndim, "shift")
    mapping = Mapping("Scaled", [number for each in shifts for number in (-each, 1, 0)], "shift", (shifts,))
    rows = [[*(float(i == axis) for i in range(x.ndim)), -each] for axis, each in enumerate(shifts)]
    return _delivered(x, _tamed(mapping, rows, x, x.shape), x.shape, wanted, spline)


def zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> DeviceArray:
    """Enlarge by a factor, or by one for each axis.

    The first and last samples stay at the ends. With ``grid_mode``, the outer edges of their cells do instead.
    """
    if grid_mode and mode in ("constant", "wrap"):
        warnings.warn(
            f"It is recommended to use mode = grid-{mode} instead of {mode} when grid_mode is True.", stacklevel=2
        )
    return _zoomed(input, zoom, output, order, mode, cval, prefilter, grid_mode)


@repeatable()
def _zoomed(
    input: Any, zoom: Any, output: Any, order: Any, mode: Any, cval: Any, prefilter: Any, grid_mode: Any
) -> DeviceArray:
    x = as_array(input)
    spline = _as_spline(x, order, mode, cval, prefilter)
    # A float32 stays one, since SciPy rounds the new lengths in its precision.
    factors: Any = tuple(
        [each if type(each) is np.float32 else as_number(each, "zoom") for each in per_axis(zoom, x.ndim, "zoom")]
    )
    if not all(0 <= n * factor < math.inf for n, factor in zip(x.shape, factors, strict=True)):
        raise ArgumentError(f"zoom must be finite and not negative, and is {zoom!r}")
    shape = tuple([round(n * factor) for n, factor in zip(x.shape, factors, strict=True)])
    wanted = as_output(output, x, shape, kind(x.dtype) == "c")
    if prefilter and all(factor == 1 for factor in factors):
        return wanted.copy_of(x)
    half, less = (0.5, 0) if grid_mode else (0.0, 1)
    scales = [(n - less) / (m - less) if m != less else 1 for n, m in zip(x.shape, shape, strict=True)]
    steps = [number for scale in scales for number in (half, scale, -half)]
    mapping = Mapping("Scaled", steps, "zoom", (factors,), (("grid_mode", bool(grid_mode)),))
    return _delivered(x, mapping, shape, wanted, spline)


@repeatable()
def rotate(
    input: Any,
    angle: float,
    axes: Sequence[int] = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> DeviceArray:
    """Turn by ``angle`` degrees in the plane of two axes. With ``reshape``, the result holds the whole input."""
    x = as_array(input)
    if x.ndim < 2:
        raise ArgumentError(f"input array should be at least 2D, and has shape {x.shape}")
    given = [as_number(axis, "an axis") for axis in (axes if is_sequence(axes) else [axes])]
    if len(given) != 2 or not all(axis.is_integer() for axis in given):
        raise ArgumentError(f"axes should contain exactly two values, which are integers, and is {axes!r}")
    plane = sorted({int(axis) % x.ndim for axis in given if -x.ndim <= axis < x.ndim})
    if len(plane) != 2:
        raise ArgumentError(f"invalid rotation plane specified: {axes!r} is not two of {x.ndim} axes")
    spline, angle = _as_spline(x, order, mode, cval, prefilter), as_number(angle, "angle")
    if not math.isfinite(angle):
        raise ArgumentError(f"angle must be finite, not {angle}")
    cosine, sine = _turn(angle)
    matrix, (height, width) = np.array([[cosine, sine], [-sine, cosine]]), (x.shape[axis] for axis in plane)
    sides = height, width
    if reshape:
        sides = (
            int(abs(cosine * height) + abs(sine * width) + 0.5),
            int(abs(sine * height) + abs(cosine * width) + 0.5),
        )
    down, across = (matrix @ [(side - 1) / 2 for side in sides]).tolist()
    numbers = cosine, sine, (height - 1) / 2 - down, -sine, cosine, (width - 1) / 2 - across
    shape = tuple([sides[plane.index(axis)] if axis in plane else n for axis, n in enumerate(x.shape)])
    carried = tuple([axis for axis in range(x.ndim) if axis not in plane])
    mapping = Mapping("Affine", numbers, "rotate", (angle, tuple(plane), bool(reshape)), carried=carried)
    return _delivered(x, mapping, shape, as_output(output, x, shape, kind(x.dtype) == "c"), spline)


def _as_order(order: Any, least: int = 0) -> int:
    if not least <= (order := as_int(order)) <= 5:
        raise UsageError(f"spline order not supported: it must be from {least} to 5, and is {order}")
    return order


def _as_mode(mode: Any) -> str:
    if not isinstance(mode, str) or mode not in _MODES:
        raise UsageError(f"boundary mode not supported: {mode!r} is not one of {', '.join(_MODES)}")
    return _MODES[mode]


def _checked(shape: Shape) -> Shape:
    if not shape:
        raise UsageError("input and output rank must be > 0")
    return shape


def _as_spline(x: DeviceArray, order: Any, mode: Any, cval: Any, prefilter: Any) -> Spline:
    order = _as_order(order)
    _checked(x.shape)
    if np.iscomplexobj(cval) and kind(x.dtype) != "c":
        raise ArgumentTypeError(f"cval must be real when the input is, not {cval!r}")
    cval = complex(cval) if np.iscomplexobj(cval) else as_number(cval, "cval")
    return Spline(order, _as_mode(mode), cval, bool(prefilter))


def _numbers(value: Any, count: int, name: str) -> tuple[float, ...]:
    return tuple([as_number(each, name) for each in per_axis(value, count, name)])


def _turn(degrees: float) -> tuple[float, float]:
    """Return the cosine and the sine. SciPy's own last bits decide whether a place on the edge is inside."""
    try:
        special = importlib.import_module("scipy.special")
    except ImportError:
        radians = math.radians(degrees % 360)
        return math.cos(radians) * (degrees % 180 != 90), math.sin(radians) * (degrees % 180 != 0)
    return float(special.cosdg(degrees)), float(special.sindg(degrees))


def _tamed(mapping: Mapping, rows: list[list[float]], x: DeviceArray, shape: Shape) -> Mapping:
    """Return an affine mapping as it is, or as coordinates if any may be huge or NaN, which have rules of their own."""
    if all(sum(abs(a) * n for a, n in zip(row, (*shape, 1), strict=True)) < HUGE / 2 for row in rows):
        return mapping
    engine, rank = x._layout.engine, len(shape)
    indices = [cast(primitives.positions(engine, (n, *(1,) * (rank - 1 - i))), FLOAT64) for i, n in enumerate(shape)]
    places = [sum((a * index for a, index in zip(row, indices, strict=False)), row[-1]) for row in rows]
    return at_coordinates(stack([broadcast_to(each, shape) for each in places]))


def _delivered(x: DeviceArray, mapping: Mapping, shape: Shape, wanted: Output, spline: Spline) -> DeviceArray:
    return wanted.deliver(evaluated(x, mapping, shape, wanted.dtype, spline))


def _filtered(x: DeviceArray, axes: Sequence[int], order: int, mode: Any, wanted: Output) -> DeviceArray:
    mode = _as_mode(mode)

    def real(part: DeviceArray, dtype: DType, _: bool) -> DeviceArray:
        return coefficients(part, axes, order, mode, dtype)

    return wanted.deliver(by_parts(real, x, wanted.dtype))
