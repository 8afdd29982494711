"""Cropping, padding and flipping, which move pixels and change none. They take masks and labels too."""

import numbers
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.operands import runs_kernels
from baracuda._array.repeating import repeatable
from baracuda._routines.arguments import as_int
from baracuda._routines.conversion import as_array, cast, on_host, where_it_is
from baracuda._routines.padding import pad as pad_array
from baracuda._routines.searching import where as select
from baracuda.dtypes import BOOL, FLOAT64, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError
from baracuda.image._layout import as_batch, as_option, as_size
from baracuda.image._matrices import together
from baracuda.image._pixels import handed_over
from baracuda.image._sampling.sources import MOVABLE, Images
from baracuda.image._sampling.warping import Sampling
from baracuda.image._warping import by_matrix, sampled

# The steps down and across. The numbers are OpenCV's.
_FLIPS: dict[Any, tuple[int, int]] = {"horizontal": (1, -1), "vertical": (-1, 1), "both": (-1, -1)}
_FLIP_CODES = {1: "horizontal", 0: "vertical", -1: "both"}


@repeatable()
def crop(
    image: Any,
    top: Any,
    left: Any,
    height: int,
    width: int,
    *,
    border: str = "constant",
    fill: Any = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """Return a copy of a box, which may reach outside the image.

    ``top`` and ``left`` may have an entry for each image, on the host or the device; or several for a single image.
    """
    images, sampling = sampled(image, "nearest", border, fill, layout)
    return _window(images, _corner(top, "top"), _corner(left, "left"), as_size((height, width)), sampling)


@repeatable()
def center_crop(image: Any, size: Any, *, border: str = "constant", fill: Any = 0, layout: str = "hwc") -> DeviceArray:
    """Return the middle ``(height, width)`` of each image, padded where that is larger. One number gives a square."""
    images, sampling = sampled(image, "nearest", border, fill, layout)
    size = as_size(size)
    # An odd pixel goes where torchvision puts it.
    top, left = (
        np.where(n < m, -((m - n) // 2), np.rint((n - m) / 2)) for n, m in zip(images.sizes, size, strict=True)
    )
    return _window(images, top, left, size, sampling)


@repeatable()
def pad(image: Any, padding: Any, *, border: str = "constant", fill: Any = 0, layout: str = "hwc") -> DeviceArray:
    """Add a border. ``padding`` is one width, ``(rows, columns)``, or ``((top, bottom), (left, right))``."""
    widths = on_host(padding)
    if widths.shape not in ((), (2,), (2, 2)):
        raise ArgumentError(
            f"padding must be a number, (rows, columns) or ((top, bottom), (left, right)), not {padding!r}"
        )
    top, bottom, left, right = np.broadcast_to(widths.T, (2, 2)).T.ravel().tolist()
    return copy_make_border(image, top, bottom, left, right, border=border, fill=fill, layout=layout)


@repeatable()
def copy_make_border(
    image: Any,
    top: int,
    bottom: int,
    left: int,
    right: int,
    border: str = "constant",
    fill: Any = 0,
    *,
    layout: str = "hwc",
) -> DeviceArray:
    """``pad``, with OpenCV's name and arguments."""
    images, sampling = sampled(image, "nearest", border, fill, layout)
    top, bottom, left, right = widths = [as_int(each) for each in (top, bottom, left, right)]
    if min(widths) < 0:
        raise ArgumentError(
            f"a border cannot have a negative width, and these are {widths}. To remove pixels, use crop"
        )
    height, width = images.one_size("use pad_and_stack")
    size, mode = as_size((top + height + bottom, left + width + right)), sampling.border.numpy
    if images.table is None and len(sampling.fill) == 1 and not runs_kernels(images.arrays[0]):
        # A CPU copies whole rows much faster than it finds each pixel. A GPU does not.
        options = {"constant_values": sampling.fill[0]} if mode == "constant" else {}
        pairs = [(0, 0), (top, bottom), (left, right), (0, 0)]
        order = (0, 3, 1, 2) if images.form.planar else (0, 1, 2, 3)
        padded = pad_array(images.arrays[0].transpose(order), [pairs[axis] for axis in order], mode, **options)
        return handed_over(padded.transpose(0, 2, 3, 1) if images.form.planar else padded, images.form)
    return _window(images, -top, -left, size, sampling)


def pad_and_stack(
    images: Any,
    size: Any = None,
    *,
    top: Any = 0,
    left: Any = 0,
    border: str = "constant",
    fill: Any = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """Return a list of images of any sizes as one batch, with each one's corner at ``top`` and ``left``.

    Those may have an entry for each image. By default, ``size`` is the least that holds them all; a smaller one crops.
    """
    sources, sampling = sampled(images, "nearest", border, fill, layout)
    top, left = _corner(top, "top"), _corner(left, "left")
    if size is None:
        ends = [sum(together(on_host(start), n)) for start, n in zip((top, left), sources.sizes, strict=True)]
        size = [int(np.max(end, initial=1)) for end in ends]
    return _window(sources.repeated(sources.length, "images"), -top, -left, as_size(size), sampling)


@repeatable()
def flip(image: Any, direction: Any = "horizontal", *, where: Any = None, layout: str = "hwc") -> DeviceArray:
    """Return a mirrored copy. ``direction`` is "horizontal", "vertical" or "both", or OpenCV's 1, 0 or -1.

    ``where`` may say for each image of a batch whether to flip it.
    """
    batch, form = as_batch(image, layout, dtypes=MOVABLE)
    down, across = _FLIPS[as_direction(direction)]
    flipped = batch[:, ::down, ::across]
    if where is None:
        flipped = copy(flipped, form.dense(batch._layout.engine, batch.dtype, batch.shape))
    else:
        chosen = as_array(where, batch._layout.engine)
        if chosen.shape not in ((), (len(batch),)):
            raise ShapeError(f"where must have an entry for each of {len(batch)} images, not shape {chosen.shape}")
        flipped = select(cast(chosen, BOOL, copy=False).reshape(-1, 1, 1, 1), flipped, batch)
    return handed_over(flipped, form)


def as_direction(direction: Any) -> str:
    if isinstance(direction, numbers.Integral):
        direction = _FLIP_CODES.get(int(direction), direction)
    return as_option(direction, "direction", _FLIPS)


def _corner(value: Any, name: str) -> Any:
    """Return whole numbers as floats, which is what a matrix holds."""
    if type(value) is int and abs(value) < 1 << 53:
        return float(value)
    places = where_it_is(value)
    if places.ndim > 1 or (places.size and (places.dtype.kind in "OSUMm" or kind(places.dtype) not in "iu")):
        raise ArgumentTypeError(f"{name} must be an integer, or one for each image, not {value!r}")
    return places.astype(FLOAT64)


def _window(images: Images, top: Any, left: Any, size: tuple[int, int], sampling: Sampling) -> DeviceArray:
    top, left = together(top, left)
    if type(top) is type(left) is float and images.table is None:
        (batch,), rows, columns = (
            images.arrays,
            slice(int(top), int(top) + size[0]),
            slice(int(left), int(left) + size[1]),
        )
        if min(top, left) >= 0 and rows.stop <= batch.shape[1] and columns.stop <= batch.shape[2]:
            # As array code, it fuses with whatever reads it.
            dense = images.form.dense(images.engine, batch.dtype, (images.length, *size, images.channels))
            return handed_over(copy(batch[:, rows, columns], dense), images.form)
    return by_matrix(images, [[1.0, 0.0, left], [0.0, 1.0, top], [0.0, 0.0, 1.0]], size, sampling, "top or left")
