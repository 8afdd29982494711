"""Laying one image over another, and painting over parts of one."""

from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.repeating import repeatable
from baracuda._ops.reductions import OR
from baracuda._routines.conversion import as_array, as_arrays, cast, where_it_is
from baracuda._routines.searching import where
from baracuda.dtypes import BOOL, INT32, INT64, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError
from baracuda.image._layout import DTYPES, MAX_SIDE, Form, as_batch, compute_dtype, stacked
from baracuda.image._parameters import as_numbers, as_pixels, by_channel, on_device, per_image
from baracuda.image._pixels import (
    channelwise,
    check_channels,
    clamp,
    finished,
    handed_over,
    joined,
    places,
    planes,
    ratio,
    white,
    widen,
)

_BITS = 31


def as_pair(first: Any, second: Any, layout: str, *names: str) -> tuple[DeviceArray, DeviceArray, Form]:
    """Return two images of one size and dtype as batches of one length. A single image goes with each of a batch."""
    given = as_arrays(stacked(first, layout), stacked(second, layout))
    (a, form), (b, other) = (as_batch(each, layout, name) for each, name in zip(given, names, strict=True))
    if a.dtype != b.dtype:
        raise DTypeError(f"{' and '.join(names)} must have one dtype, not {a.dtype} and {b.dtype}. Use convert_dtype")
    if a.shape[1:] != b.shape[1:] or (len(a) != len(b) and 1 not in (len(a), len(b))):
        raise ShapeError(f"{' and '.join(names)} must have one shape, not {given[0].shape} and {given[1].shape}")
    shape = a.shape if len(b) == 1 else b.shape
    return a._view(a._layout.broadcast(shape)), b._view(b._layout.broadcast(shape)), max(form, other)


def as_mask(mask: Any, batch: DeviceArray, form: Form) -> DeviceArray:
    """Return as (N or 1, H, W, C or 1) a mask in the layout of the image, or without its axis of channels."""
    given = as_array(mask, batch._layout.engine)
    if form.ndim == 4 and given.shape == batch.shape[:3]:
        viewed, _ = as_batch(given[..., None], "hwc", "mask", (BOOL, *DTYPES))
    else:
        viewed, _ = as_batch(given, "chw" if form.planar else "hwc", "mask", (BOOL, *DTYPES))
    count, *size, depth = viewed.shape
    if tuple(size) != batch.shape[1:3] or count not in (1, len(batch)) or depth not in (1, batch.shape[3]):
        raise ShapeError(f"a mask of shape {given.shape} does not fit an image of shape {form.restore(batch).shape}")
    return viewed


@repeatable(3)
def composite(foreground: Any, background: Any, mask: Any, *, layout: str = "hwc") -> DeviceArray:
    """Return the foreground where the mask is white or True, the background where it is 0, and between them a mix.

    The mask has one channel or the images' own, and may be (H, W) or (N, H, W).
    """
    if isinstance(mask, DeviceArray):
        foreground, background, mask = as_arrays(stacked(foreground, layout), stacked(background, layout), mask)
    front, back, form = as_pair(foreground, background, layout, "foreground", "background")
    mask = as_mask(mask, front, form)
    if mask.dtype == BOOL:
        return handed_over(where(mask, front, back), form)

    def mixed(front: DeviceArray, back: DeviceArray, mask: DeviceArray) -> DeviceArray:
        share = cast(mask, compute_dtype(front.dtype)) * (1 / white(mask.dtype))
        values = widen(front) * share + widen(back) * (1 - share)
        if kind(front.dtype) != "f":
            return values
        return where(mask == 0, back, where(mask == white(mask.dtype), front, values))  # so a hidden NaN is hidden

    return channelwise(mixed, (front, back, mask), front.dtype, form)


@repeatable(2)
def alpha_composite(background: Any, foreground: Any, *, layout: str = "hwc") -> DeviceArray:
    """Lay an RGBA image over an RGBA or an RGB one, in the order of Pillow's arguments. Alpha is not premultiplied."""
    given = as_arrays(stacked(background, layout), stacked(foreground, layout))
    (below, below_form), (above, above_form) = as_batch(given[0], layout, "background"), as_batch(given[1], layout)
    check_channels(below, below_form, (3, 4), "the background")
    check_channels(above, above_form, (4,), "the foreground")
    back, front, _ = as_pair(below[..., :3], above[..., :3], "hwc", "background", "foreground")
    top = white(back.dtype)
    share, alpha = widen(above[..., 3:]) * (1 / top), []
    if below.shape[3] == 4:
        alpha = [widen(above[..., 3:]) + widen(below[..., 3:]) * (1 - share)]
        share = ratio(widen(above[..., 3:]), alpha[0])
    colours = [widen(a) * share + widen(b) * (1 - share) for a, b in zip(planes(front), planes(back), strict=True)]
    return joined(colours + alpha, back.dtype, max(below_form, above_form))


@repeatable(2)
def blend(first: Any, second: Any, alpha: Any, *, layout: str = "hwc") -> DeviceArray:
    """Return ``first * (1 - alpha) + second * alpha``."""
    a, b, form = as_pair(first, second, layout, "first", "second")
    share = per_image(alpha, a, form, "alpha")
    return finished(widen(a) * (1 - share) + widen(b) * share, a.dtype, form)


def add_weighted(
    first: Any, alpha: Any, second: Any, beta: Any, gamma: Any = 0.0, *, layout: str = "hwc"
) -> DeviceArray:
    """Return ``first * alpha + second * beta + gamma``."""
    a, b, form = as_pair(first, second, layout, "first", "second")
    values = widen(a) * per_image(alpha, a, form, "alpha") + widen(b) * per_image(beta, a, form, "beta")
    return finished(values + per_image(gamma, a, form, "gamma"), a.dtype, form)


@repeatable()
def erase(image: Any, boxes: Any, fill: Any = 0, *, layout: str = "hwc") -> DeviceArray:
    """Return a copy in which rectangles are filled.

    A box is (top, left, height, width), and may be empty or reach outside. One image takes (4,) or (K, 4). A batch
    takes (4,) for all of its images, (N, 4) for one in each, or (N or 1, K, 4). ``fill`` is a number, one for each
    channel, (N, C), or an array of the image's own shape, such as noise.
    """
    batch, form = as_batch(image, layout)
    top, left, bottom, right = _edges(boxes, batch, form)
    row, column = places(batch, batch.shape[1], 2), places(batch, batch.shape[2], 1)
    inside = _in_any((row >= top) & (row < bottom), (column >= left) & (column < right))
    values = as_numbers(fill, "fill", nan=True)
    if values.shape == form.restore(batch).shape:
        paint = as_pixels(values, batch)
        paint = as_batch(paint, layout)[0] if isinstance(paint, DeviceArray) else paint
    else:
        paint = as_pixels(by_channel(values, batch, form, "fill"), batch)
    return handed_over(copy(batch) if inside is False else where(inside, paint, batch), form)


def _in_any(rows: DeviceArray, columns: DeviceArray) -> Any:
    """Return where a box has both the row and the column. With a bit for each, a pixel tests many boxes at once."""
    if rows.shape[3] == 1:
        return rows & columns
    shared: Any = 0
    for first in range(0, rows.shape[3], _BITS):
        parts = (cast(each[..., first : first + _BITS], INT32) for each in (rows, columns))
        a, b = (primitives.reduce(OR, each << places(each, each.shape[3]), (3,), INT32, True) for each in parts)
        shared = shared | (a & b)
    return shared != 0


def _edges(boxes: Any, batch: DeviceArray, form: Form) -> list[DeviceArray]:
    """Return the top, left, bottom and right edges, each as (N or 1, 1, 1, K)."""
    numbers = where_it_is(boxes)
    if not isinstance(numbers, DeviceArray) and numbers.shape == (0,):
        numbers = np.zeros((1, 0, 4), int)
    if numbers.dtype.kind not in "iu":
        raise ArgumentTypeError(f"boxes must be whole numbers of pixels, not {numbers.dtype}")
    shape = numbers.shape
    if len(shape) == 2:
        numbers = numbers[:, None] if form.ndim == 4 else numbers[None]
    elif len(shape) == 1:
        numbers = numbers[None, None]
    if numbers.ndim != 3 or shape[-1] != 4 or len(numbers) not in (1, len(batch)):
        shapes = f"(4,), ({len(batch)}, 4) or ({len(batch)}, K, 4)" if form.ndim == 4 else "(4,) or (K, 4)"
        raise ShapeError(f"boxes must have shape {shapes}, as (top, left, height, width), not {shape}")
    if not isinstance(numbers, DeviceArray) and (numbers[..., 2:] < 0).any():
        raise ArgumentError("a box is (top, left, height, width), and its height and width must not be negative")
    if isinstance(numbers, DeviceArray):
        numbers = cast(on_device(numbers, batch, numbers.dtype), INT64)
        corners = [clamp(each, 0, MAX_SIDE) for each in (numbers[..., :2], numbers[..., :2] + numbers[..., 2:])]
        first, last = (cast(each, INT32) for each in corners)
    else:
        ends = np.stack([numbers[..., :2], numbers[..., :2].astype(float) + numbers[..., 2:]])
        first, last = on_device(ends.clip(0, MAX_SIDE), batch, INT32)
    return [corner[:, None, None, :, axis] for corner in (first, last) for axis in (0, 1)]
