"""Mirroring, transposing, resizing and warping. A pixel's centre is at whole coordinates, with x to the right."""

import ctypes
import math
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._routines import ufuncs as u
from baracuda._routines.conversion import ascontiguousarray, beside, on_host
from baracuda._routines.manipulation import broadcast_to
from baracuda.bindings.npp import Axis, Interpolation, Status
from baracuda.dtypes import FLOAT32, kind
from baracuda.errors import ArgumentError, DTypeError, ShapeError, SingularError
from baracuda.image._framing import as_direction
from baracuda.image._layout import CONSTANT, as_option, as_size, saturate_on_host
from baracuda.image._matrices import as_matrix
from baracuda.image._parameters import as_number
from baracuda.image.npp._frames import Source, as_source, each_frame, measures, padded, ready, symbol_for

_MOVED, _SAMPLED, _WARPED = "8u 16u 16s 32s 32f", "8u 16u 16s 32f", "8u 16u 32f"
_AXES = {"horizontal": Axis.VERTICAL_AXIS, "vertical": Axis.HORIZONTAL_AXIS, "both": Axis.BOTH_AXIS}
_INTERPOLATIONS = {"nearest": Interpolation.NN, "linear": Interpolation.LINEAR, "bilinear": Interpolation.LINEAR}
# NPP leaves alone a pixel that maps to outside its source, by rules that vary within a pixel of the edge. With this
# margin of the fill around the source, and the fill in the result beforehand, those rules make no difference.
_MARGIN = 2
_NOTHING_TO_DRAW = (
    Status.WRONG_INTERSECTION_ROI_ERROR,
    Status.WRONG_INTERSECTION_ROI_WARNING,
    Status.WRONG_INTERSECTION_QUAD_WARNING,
)


def flip(image: Any, direction: Any = "horizontal", *, layout: str = "hwc") -> DeviceArray:
    """Return a mirrored copy. ``direction`` is "horizontal", "vertical" or "both", or OpenCV's 1, 0 or -1."""
    axis = _AXES[as_direction(direction)]
    source = as_source(image, layout, _MOVED)
    return _record(_MIRROR, "Mirror", source, source.frames.shape[1:3], axis)


def transpose(image: Any, *, layout: str = "hwc") -> DeviceArray:
    """Return a copy with rows and columns exchanged."""
    source = as_source(image, layout, _MOVED)
    return _record(_TRANSPOSE, "Transpose", source, source.frames.shape[2:0:-1])


def resize(image: Any, size: Any, interpolation: str = "linear", *, layout: str = "hwc") -> DeviceArray:
    """Return the image at ``size``, (height, width), by "nearest" or "linear" interpolation with no antialiasing.

    Pixel ``x`` is taken from ``(x + 0.5) * old_width / new_width - 0.5``, and the edges are repeated.
    """
    mode = _as_interpolation(interpolation)
    if np.ndim(size) != 1 or len(size) != 2:  # since one number is the shorter side for bc.image.resize
        raise ArgumentError(f"size must be (height, width), not {size!r}")
    source = as_source(image, layout, _SAMPLED)
    count, height, width, channels = source.frames.shape
    if 1 in (height, width):  # which NPP refuses
        source = source._replace(frames=broadcast_to(source.frames, (count, max(height, 2), max(width, 2), channels)))
    return _record(_RESIZE, "ResizeSqrPixel", source, as_size(size), mode)


def rotate(
    image: Any, angle: float, interpolation: str = "linear", *, fill: float = 0, layout: str = "hwc"
) -> DeviceArray:
    """Return the image turned anticlockwise about its centre by ``angle`` degrees, at the same size."""
    radians = math.radians(as_number(angle, "angle") % 360)
    source = as_source(image, layout, _WARPED)
    size = source.frames.shape[1:3]
    cos, sin, y, x = math.cos(radians), math.sin(radians), (size[0] - 1) / 2, (size[1] - 1) / 2
    back = np.array([[cos, -sin, x - cos * x + sin * y], [sin, cos, y - sin * x - cos * y], [0, 0, 1]])
    return _warp("WarpAffineBack", source, back, size, interpolation, fill)


def warp_affine(
    image: Any,
    matrix: Any,
    size: Any = None,
    interpolation: str = "linear",
    *,
    fill: float = 0,
    inverse: bool = False,
    layout: str = "hwc",
) -> DeviceArray:
    """Move each pixel ``(x, y)`` to ``matrix @ (x, y, 1)``, in a result of ``size``. All around the image is ``fill``.

    The matrix has shape (2, 3). With ``inverse``, it takes the result's pixels to the image's instead.
    """
    source = as_source(image, layout, _WARPED)
    return _warp("WarpAffineBack", source, _backward(matrix, 2, inverse), size, interpolation, fill)


def warp_perspective(
    image: Any,
    matrix: Any,
    size: Any = None,
    interpolation: str = "linear",
    *,
    fill: float = 0,
    inverse: bool = False,
    layout: str = "hwc",
) -> DeviceArray:
    """As ``warp_affine``, for a (3, 3) matrix in homogeneous coordinates."""
    source = as_source(image, layout, _WARPED)
    return _warp("WarpPerspectiveBack", source, _backward(matrix, 3, inverse), size, interpolation, fill)


def remap(
    image: Any, map_x: Any, map_y: Any, interpolation: str = "linear", *, fill: float = 0, layout: str = "hwc"
) -> DeviceArray:
    """Return the image sampled at these positions, which have the result's height and width. Outside it is ``fill``."""
    source, mode = as_source(image, layout, _SAMPLED), _as_interpolation(interpolation)
    maps = [beside(each, source.frames) for each in (map_x, map_y)]
    if maps[0].ndim != 2 or maps[0].shape != maps[1].shape or not maps[0].size:
        raise ShapeError(
            f"map_x and map_y must have one shape, (height, width), not {maps[0].shape} and {maps[1].shape}"
        )
    if any(kind(each.dtype) == "c" for each in maps):
        raise DTypeError("map_x and map_y must be real")
    source.out(maps[0].shape, FLOAT32)  # which checks that NPP can address a map
    out, value = source.out(maps[0].shape), source.fill(fill)
    frames = padded(source.frames, _MARGIN, _MARGIN, CONSTANT, value)
    # NaN, and whatever is far outside, goes to the margin. Every pixel is then written.
    maps = [
        ascontiguousarray(u.fmin(u.fmax(each.astype(FLOAT32) + _MARGIN, 0.75), length - 1.75))
        for each, length in zip(maps, frames.shape[2:0:-1], strict=True)
    ]
    frames = ready(frames, symbol_for("Remap", frames._layout))
    return source.restore(primitives.call(_REMAP, out, (frames, *maps), mode))


def _as_interpolation(name: Any) -> Interpolation:
    return _INTERPOLATIONS[as_option(name, "interpolation", _INTERPOLATIONS)]


def _record(procedure: Procedure, stem: str, source: Source, size: Any, *settings: Any) -> DeviceArray:
    out = source.out(size)
    frames = ready(source.frames, symbol_for(stem, source.frames._layout))
    return source.restore(primitives.call(procedure, out, (frames,), *settings))


def _backward(matrix: Any, rows: int, inverse: bool) -> np.ndarray:
    """Return the (3, 3) matrix that takes the result's pixels to the image's."""
    given = on_host(matrix)
    if given.ndim != 2:
        raise ShapeError(f"NPP takes one matrix, of shape ({rows}, 3), not {given.shape}")
    square: np.ndarray = np.array(as_matrix(given, rows == 3))
    with np.errstate(all="ignore"):
        usable = 0 < abs(np.linalg.det(square)) < math.inf
        if not usable or not np.isfinite(inverted := np.linalg.inv(square)).all():
            raise SingularError(f"the matrix has no inverse: {given.tolist()}")
    return square if inverse else inverted


def _warp(stem: str, source: Source, back: np.ndarray, size: Any, interpolation: Any, fill: Any) -> DeviceArray:
    mode, value = _as_interpolation(interpolation), source.fill(fill)
    out = source.out(source.frames.shape[1:3] if size is None else as_size(size))
    frames = padded(source.frames, _MARGIN, _MARGIN, CONSTANT, value)
    frames = ready(frames, symbol_for(stem, frames._layout))
    back = np.array([[1, 0, _MARGIN], [0, 1, _MARGIN], [0, 0, 1]]) @ back
    result = full(out, value)
    primitives.call_into(_WARP, result, (frames,), stem, mode, scalars=list(back.flat))
    return source.restore(result)


def _sample(out: np.ndarray, frames: np.ndarray, x: np.ndarray, y: np.ndarray, mode: Interpolation) -> None:
    """Interpolate at positions that broadcast to the result's height and width. Outside is the nearest edge."""
    x, y = (np.fmin(np.fmax(each, 0.0), n - 1) for each, n in zip((x, y), frames.shape[2:0:-1], strict=True))
    if mode is Interpolation.NN:
        out[...] = frames[:, (y + 0.5).astype(np.intp), (x + 0.5).astype(np.intp)]
        return
    left, top = x.astype(np.intp), y.astype(np.intp)
    right, bottom = np.minimum(left + 1, frames.shape[2] - 1), np.minimum(top + 1, frames.shape[1] - 1)
    across, down = (x - left)[..., None], (y - top)[..., None]
    with np.errstate(all="ignore"):
        upper, lower = (frames[:, row, left] * (1 - across) + frames[:, row, right] * across for row in (top, bottom))
        out[...] = saturate_on_host(upper * (1 - down) + lower * down, out.dtype)


def _mirror_on_host(out: np.ndarray, frames: np.ndarray, axis: Axis) -> None:
    out[...] = np.flip(frames, (1, 2) if axis is Axis.BOTH_AXIS else 1 + axis)


def _transpose_on_host(out: np.ndarray, frames: np.ndarray) -> None:
    out[...] = frames.swapaxes(1, 2)


def _resize_on_host(out: np.ndarray, frames: np.ndarray, mode: Interpolation) -> None:
    y, x = ((np.arange(out.shape[i]) + 0.5) * frames.shape[i] / out.shape[i] - 0.5 for i in (1, 2))
    _sample(out, frames, x[None], y[:, None], mode)


def _warp_on_host(out: np.ndarray, frames: np.ndarray, *arguments: Any) -> None:
    *back, _, mode = arguments
    rows, columns = np.ogrid[: out.shape[1], : out.shape[2]]
    with np.errstate(all="ignore"):
        x, y, w = (a * columns + b * rows + c for a, b, c in np.reshape(back, (3, 3)))
        _sample(out, frames, x / w, y / w, mode)


def _move_on_cuda(gpu: Any, out: Layout, frames: Layout, *axis: Axis) -> Task:
    (step, size, _), out_step = measures(frames), measures(out)[0]
    stem = "Mirror" if axis else "Transpose"
    return each_frame(gpu, stem, out, frames, lambda target, source, _: (source, step, target, out_step, size, *axis))


def _resize_on_cuda(gpu: Any, out: Layout, frames: Layout, mode: Interpolation) -> Task:
    # Not nppiResize, which shifts the image by up to half a pixel.
    (step, old, whole), (out_step, new, region) = measures(frames), measures(out)
    scaling = new.width / old.width, new.height / old.height, 0.0, 0.0

    def arguments(target: int, source: int, _: int) -> tuple[Any, ...]:
        return source, old, step, whole, target, out_step, region, *scaling, mode

    return each_frame(gpu, "ResizeSqrPixel", out, frames, arguments)


def _warp_on_cuda(gpu: Any, out: Layout, frames: Layout, stem: str, mode: Interpolation) -> Task:
    (step, size, whole), (out_step, _, region) = measures(frames), measures(out)

    def arguments(target: int, source: int, *rest: Any) -> tuple[Any, ...]:
        return source, size, step, whole, target, out_step, region, (ctypes.c_double * 9)(*rest[:9]), mode

    return each_frame(gpu, stem, out, frames, arguments, harmless=_NOTHING_TO_DRAW)


def _remap_on_cuda(gpu: Any, out: Layout, frames: Layout, map_x: Layout, map_y: Layout, mode: Interpolation) -> Task:
    (step, size, whole), (out_step, out_size, _) = measures(frames), measures(out)
    map_step = map_x.shape[1] * map_x.dtype.itemsize

    def arguments(target: int, source: int, x: int, y: int, _: int) -> tuple[Any, ...]:
        return source, size, step, whole, x, map_step, y, map_step, target, out_step, out_size, mode

    return each_frame(gpu, "Remap", out, frames, arguments)


_MIRROR = Procedure("npp_mirror", _mirror_on_host, _move_on_cuda)
_TRANSPOSE = Procedure("npp_transpose", _transpose_on_host, _move_on_cuda)
_RESIZE = Procedure("npp_resize", _resize_on_host, _resize_on_cuda)
_WARP = Procedure("npp_warp", _warp_on_host, _warp_on_cuda)
_REMAP = Procedure("npp_remap", _sample, _remap_on_cuda)
