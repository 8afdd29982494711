"""Resizing whole images, and boxes cut from them."""

from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.repeating import repeatable
from baracuda._routines.conversion import as_array, ascontiguousarray, on_host, where_it_is
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT64, INT64, DType, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, IndexingError, ShapeError
from baracuda.image._layout import DTYPES, MAX_SIDE, Form, as_option, as_size, check_dtype
from baracuda.image._parameters import as_numbers, on_device
from baracuda.image._sampling.filters import FILTERS, NEAREST, Filter
from baracuda.image._sampling.resizing import resized
from baracuda.image._sampling.sources import MOVABLE, Images, as_images


@repeatable()
def resize(
    image: Any,
    size: Any = None,
    interpolation: str = "linear",
    *,
    antialias: bool = True,
    scale: Any = None,
    dtype: Any = None,
    layout: str = "hwc",
) -> DeviceArray:
    """Resize an image, a batch, or a list of images of any sizes, which becomes one batch.

    ``size`` is ``(height, width)``, or one number for the shorter side. Instead, ``scale`` may give a factor, or one
    for the height and one for the width. ``interpolation`` is "nearest", "nearest-exact", "linear", "cubic", "lanczos",
    "area", "box" or "hamming". With ``antialias`` the filters are Pillow's, and without it OpenCV's. A floating
    ``dtype`` gives the result unrounded, in the image's own range.
    """
    images, how, dtype = _arguments(image, interpolation, antialias, dtype, layout)
    if (size is None) == (scale is None):
        raise ArgumentTypeError("give either size or scale")
    if scale is not None:
        factors = on_host(as_numbers(scale, "scale", 0, MAX_SIDE))
        if factors.shape not in ((), (2,)) or not (np.isfinite(factors) & (factors > 0)).all():
            raise ArgumentError(f"scale must be a positive number, or one for the height and the width, not {scale!r}")
        sides = np.multiply(images.one_size("give size=(height, width), not a scale"), factors)
        size = [max(round(side), 1) for side in sides.tolist()]
    elif on_host(size).size == 1:
        shorter, (height, width) = as_size(size)[0], images.one_size("size must be (height, width)")
        size = [shorter * side // min(height, width) for side in (height, width)]
    return resized(images, as_size(size), how, dtype, _largest(images), {})


def crop_and_resize(
    image: Any,
    boxes: Any,
    size: Any,
    interpolation: str = "linear",
    *,
    indices: Any = None,
    antialias: bool = True,
    dtype: Any = None,
    layout: str = "hwc",
) -> DeviceArray:
    """Cut boxes out, and resize each to ``size`` as ``resize`` would.

    A box is ``(top, left, height, width)`` in pixels, which need not be whole, and is first clipped to its image.
    ``boxes`` is one for all the images, or (K, 4): one for each image, any number from a single image, or any number
    from the images that ``indices`` names. They may be on the device.
    """
    images, how, dtype = _arguments(image, interpolation, antialias, dtype, layout)
    size, extents = as_size(size), _largest(images)
    named: dict[str, DeviceArray] = {}
    boxes = as_numbers(boxes, "boxes")
    if boxes.shape == (0,):
        boxes = boxes.reshape(0, 4)
    if boxes.ndim not in (1, 2) or boxes.shape[-1] != 4:
        raise ShapeError(f"boxes must be (top, left, height, width) or have shape (K, 4), not {boxes.shape}")
    if indices is not None:
        images, named = _chosen(images, indices)
    if boxes.ndim == 2 and (len(boxes) != 1 or images.form.ndim < 4):
        if indices is not None and len(boxes) != images.length:
            raise ShapeError(f"there are {len(boxes)} boxes, and {images.length} indices")
        images = images.repeated(len(boxes), "boxes")
    boxes = boxes.reshape(-1, 4)
    if isinstance(boxes, np.ndarray) and boxes.size:
        wrong = ~np.isfinite(boxes).all(1) | (boxes[:, 2:] < 0).any(1)
        if wrong.any():
            raise ArgumentError(
                f"a box is (top, left, height, width), finite and of no negative size, not {boxes[wrong][0].tolist()}"
            )
        extents = min(extents[0], float(boxes[:, 2].max())), min(extents[1], float(boxes[:, 3].max()))
    named["boxes"] = ascontiguousarray(on_device(boxes, images.arrays[0], FLOAT64))
    return resized(images, size, how, dtype, extents, named)


def _arguments(image: Any, interpolation: Any, antialias: Any, dtype: Any, layout: Any) -> tuple[Images, Filter, DType]:
    how = FILTERS[as_option(interpolation, "interpolation", FILTERS)][bool(antialias)]
    images = as_images(image, layout, MOVABLE if how in NEAREST else DTYPES)
    if dtype is None or (dtype := as_dtype(dtype)) == images.dtype:
        return images, how, images.dtype
    check_dtype(dtype, name="dtype")
    check_dtype(images.dtype, name="an image that changes its dtype")
    return images, how, dtype


def _largest(images: Images) -> tuple[float, float]:
    height, width = images.sizes
    return (height, width) if images.table is None else (int(height.max()), int(width.max()))


def _chosen(images: Images, indices: Any) -> tuple[Images, dict[str, DeviceArray]]:
    """Return the images that these name. A batch keeps its array, and the kernel follows the indices."""
    indices = where_it_is(indices) if images.table is None else on_host(indices)
    if indices.ndim != 1 or (indices.size and (indices.dtype.kind in "OSUMm" or kind(indices.dtype) not in "iu")):
        raise ArgumentTypeError(f"indices must be a sequence of integers, not {indices.dtype} of shape {indices.shape}")
    if indices.size:
        on_card = isinstance(indices, DeviceArray)
        low, high = primitives.value_range(indices) if on_card else (indices.min(), indices.max())
        if low < -images.length or high >= images.length:
            raise IndexingError(
                f"index {high if high >= images.length else low} is out of bounds for {images.length} images"
            )
    indices = indices.astype(INT64)
    if images.table is not None:
        return images.picked(indices), {}
    indices = as_array(indices, images.engine)
    chosen = images._replace(length=len(indices), form=Form(4, images.form.planar))
    return chosen, {"indices": ascontiguousarray(where(indices < 0, indices + images.length, indices))}
