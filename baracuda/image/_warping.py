"""Rotations, affine and perspective warps, and remapping."""

import math
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.repeating import repeatable
from baracuda._routines.conversion import as_array, ascontiguousarray, cast, on_host
from baracuda.dtypes import FLOAT32, FLOAT64, kind
from baracuda.errors import ArgumentError, DTypeError, ShapeError
from baracuda.image._layout import DTYPES, as_border, as_option, as_size
from baracuda.image._matrices import Matrix, about, as_centre, as_matrix, inverted, packed, per_matrix, together, turn
from baracuda.image._parameters import as_fill, on_device
from baracuda.image._sampling.sources import MOVABLE, Images, as_images
from baracuda.image._sampling.warping import TAPS, Sampling, warped


@repeatable()
def warp_affine(
    image: Any,
    matrix: Any,
    size: Any = None,
    interpolation: str = "linear",
    *,
    border: str = "constant",
    fill: Any = 0,
    inverse: bool = False,
    layout: str = "hwc",
) -> DeviceArray:
    """Move each point ``(x, y)`` of the image to ``matrix @ (x, y, 1)``, as OpenCV's ``warpAffine`` does.

    ``matrix`` is (2, 3), or (N, 2, 3) with one for each image, on the host or the device. With ``inverse``, it takes
    points of the result to the image instead. ``size`` is the result's ``(height, width)``, by default the image's.
    ``interpolation`` is "nearest", "linear", "cubic" or "lanczos". ``fill`` is a number, or one for each channel.
    """
    return _warp(image, as_matrix(matrix, False), size, interpolation, border, fill, inverse, layout, False)


@repeatable()
def warp_perspective(
    image: Any,
    matrix: Any,
    size: Any = None,
    interpolation: str = "linear",
    *,
    border: str = "constant",
    fill: Any = 0,
    inverse: bool = False,
    layout: str = "hwc",
) -> DeviceArray:
    """As ``warp_affine``, for a (3, 3) or (N, 3, 3) matrix, whose last row gives the divisor of the other two."""
    return _warp(image, as_matrix(matrix, True), size, interpolation, border, fill, inverse, layout, True)


@repeatable()
def rotate(
    image: Any,
    angle: Any,
    interpolation: str = "linear",
    *,
    expand: bool = False,
    center: Any = None,
    border: str = "constant",
    fill: Any = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """Turn anticlockwise by ``angle`` degrees, or by one angle for each image, about the middle or ``center=(x, y)``.

    With ``expand``, the result is large enough to hold the whole of every image, and each is in its middle.
    """
    images, sampling = sampled(image, interpolation, border, fill, layout)
    angle = per_matrix(angle, "angle")
    height, width = images.sizes
    pivot: Any = ((width - 1) / 2, (height - 1) / 2)
    if expand:
        size = _expanded(*together(height, width, angle if type(angle) is float else on_host(angle)))
        moved: Any = ((size[1] - 1) / 2, (size[0] - 1) / 2)
    else:
        size = images.one_size("pass expand=True, or resize them first")
        moved = pivot = pivot if center is None else as_centre(center)
    if type(angle) is not float or type(pivot[0]) is not float:
        angle, *points = together(angle, *moved, *pivot)
        moved, pivot = (points[0], points[1]), points[2:]
    cosine, sine = turn(angle)
    return by_matrix(images, about(cosine, -sine, moved, pivot), size, sampling._replace(ties_to_even=False), "angle")


def remap(
    image: Any,
    map_x: Any,
    map_y: Any = None,
    interpolation: str = "linear",
    *,
    border: str = "constant",
    fill: Any = 0,
    relative: bool = False,
    layout: str = "hwc",
) -> DeviceArray:
    """Return the image's values at the columns ``map_x`` and rows ``map_y``, as OpenCV's ``remap`` does.

    The maps have the result's shape (H, W), or (N, H, W) with one for each image. Without ``map_y``, ``map_x`` has a
    last axis of ``(x, y)``. With ``relative``, they are distances from each pixel's own place, as in optical flow.
    """
    images, sampling = sampled(image, interpolation, border, fill, layout)
    x = as_array(map_x, images.engine)
    if map_y is not None:
        y = as_array(map_y, images.engine)
    elif x.ndim in (3, 4) and x.shape[-1] == 2:
        x, y = x[..., 0], x[..., 1]
    else:
        raise ShapeError(f"without map_y, map_x must have shape (H, W, 2) or (N, H, W, 2), not {x.shape}")
    if x.shape != y.shape or x.ndim not in (2, 3):
        raise ShapeError(f"the maps must both have shape (H, W) or (N, H, W), not {x.shape} and {y.shape}")
    if {kind(x.dtype), kind(y.dtype)} - set("iuf"):
        raise DTypeError(f"the maps must hold real numbers, not {x.dtype} and {y.dtype}")
    height, width = size = as_size(x.shape[-2:], "the size of the maps")
    if x.ndim == 3 and (len(x) != 1 or images.form.ndim < 4):
        images = images.repeated(len(x), "the map")
    exact = all(each.itemsize <= 2 or each.dtype == FLOAT32 for each in (x, y))
    x, y = (cast(each, FLOAT32 if exact and not relative else FLOAT64, copy=False) for each in (x, y))
    if relative:
        x, y = x + primitives.positions(images.engine, (width,)), y + primitives.positions(images.engine, (height, 1))
    x, y = (each._view(each._layout.broadcast((images.length, *size)), flags=READ_ONLY) for each in (x, y))
    return warped(images, size, sampling, {"x": x, "y": y})


def sampled(image: Any, interpolation: Any, border: Any, fill: Any, layout: Any) -> tuple[Images, Sampling]:
    """Check the arguments that all warps take."""
    taps = TAPS[as_option(interpolation, "interpolation", TAPS)]
    images = as_images(image, layout, MOVABLE if taps == 1 else DTYPES)
    return images, Sampling(taps, as_border(border), as_fill(fill, images.dtype, images.channels))


def by_matrix(
    images: Images, back: Matrix, size: tuple[int, int], sampling: Sampling, name: str, perspective: bool = False
) -> DeviceArray:
    """``back`` takes points of the result to the images. The argument ``name`` decided how many matrices it is."""
    entries = [entry for row in back for entry in row]
    if all(isinstance(entry, float) for entry in entries):
        return warped(images, size, sampling, {}, [float(entry) for entry in entries], perspective)
    matrices = packed(back)
    if matrices.ndim == 3 and (len(matrices) != 1 or images.form.ndim < 4):
        images = images.repeated(len(matrices), name)
    matrices = ascontiguousarray(on_device(matrices.reshape(-1, 9), images.arrays[0], FLOAT64))
    return warped(images, size, sampling, {"matrices": matrices}, (), perspective)


def _warp(
    image: Any,
    matrix: Matrix,
    size: Any,
    how: Any,
    border: Any,
    fill: Any,
    inverse: Any,
    layout: Any,
    perspective: bool,
) -> DeviceArray:
    images, sampling = sampled(image, how, border, fill, layout)
    size = images.one_size("give the result's size") if size is None else as_size(size)
    return by_matrix(images, matrix if inverse else inverted(matrix), size, sampling, "matrix", perspective)


def _expanded(height: Any, width: Any, angle: Any) -> tuple[int, int]:
    """Return Pillow's size: whole pixels are added on both sides, except at a right angle, where the sides swap."""
    cosine, sine = map(np.abs, turn(angle))
    sides = []
    for side, other in ((height, width), (width, height)):
        extent = side * cosine + other * sine
        covering = np.ceil((side + extent) / 2) - np.floor((side - extent) / 2)
        most = float(np.max(np.where(cosine == 0, other, covering), initial=1))
        if not math.isfinite(most):
            raise ArgumentError("with expand=True, every angle must be finite")
        sides.append(int(most))
    return as_size(sides)
