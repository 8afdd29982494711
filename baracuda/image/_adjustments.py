"""Brightness, contrast, gamma, saturation, hue, and other changes of each pixel by itself.

The ``adjust_`` functions are torchvision's, but round integers to nearest. They keep floats between 0 and 1, and leave
the fourth channel of four, which is alpha.
"""

import math
from collections.abc import Callable
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.repeating import repeatable
from baracuda._ops.reductions import SUM
from baracuda._routines import ufuncs as u
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda.dtypes import INT32, UINT8, kind
from baracuda.errors import ArgumentError
from baracuda.image import _color_spaces as spaces
from baracuda.image._layout import Form, as_batch, compute_dtype, saturate
from baracuda.image._lookup import looked_up
from baracuda.image._parameters import as_numbers, as_operand, by_image, per_image
from baracuda.image._pixels import (
    check_channels,
    clamp,
    finished,
    finite_range,
    handed_over,
    joined,
    over_pixels,
    places,
    planes,
    white,
    widen,
)


def keeping_alpha(values: DeviceArray, batch: DeviceArray, form: Form) -> DeviceArray:
    """Return new values as the result, but with the alpha that the batch has, if it has one."""
    result = saturate(values, batch.dtype)
    return handed_over(where(places(batch, 4) < 3, result, batch) if batch.shape[3] == 4 else result, form)


def in_range(values: DeviceArray, batch: DeviceArray) -> DeviceArray:
    """Keep floats between black and white. Integers saturate in any case."""
    return clamp(values, 0, 1) if kind(batch.dtype) == "f" else values


@repeatable()
def adjust_brightness(image: Any, factor: Any, *, layout: str = "hwc") -> DeviceArray:
    """Multiply by ``factor``: 0 gives black, and 1 the image."""
    batch, form = as_batch(image, layout)
    return keeping_alpha(in_range(widen(batch) * per_image(factor, batch, form, "factor", 0), batch), batch, form)


@repeatable()
def adjust_contrast(image: Any, factor: Any, *, layout: str = "hwc") -> DeviceArray:
    """Multiply the distance from each image's mean grey by ``factor``."""
    batch, form = as_batch(image, layout)
    check_channels(batch, form, (1, 3, 4), "adjust_contrast")
    factor = per_image(factor, batch, form, "factor", 0)
    means = over_pixels(SUM, widen(batch)) / (batch.shape[1] * batch.shape[2])
    grey = means if batch.shape[3] == 1 else spaces.luma(planes(means)[:3])
    return keeping_alpha(in_range(widen(batch) * factor + grey * (1 - factor), batch), batch, form)


def _recoloured(
    image: Any, amount: Any, layout: str, change: Callable[..., spaces.Planes], name: str, least: float, most: float
) -> DeviceArray:
    batch, form = as_batch(image, layout)
    check_channels(batch, form, (1, 3, 4), "adjusting colours")
    amount = per_image(amount, batch, form, name, least, most, channels=False)
    if batch.shape[3] == 1:
        return handed_over(copy(batch), form)
    given = planes(batch)
    changed = change([widen(each) for each in given[:3]], amount)
    return joined([in_range(each, batch) for each in changed] + given[3:], batch.dtype, form)


@repeatable()
def adjust_saturation(image: Any, factor: Any, *, layout: str = "hwc") -> DeviceArray:
    """Multiply the distance from each pixel's grey by ``factor``."""

    def change(rgb: spaces.Planes, factor: Any) -> spaces.Planes:
        grey = spaces.luma(rgb) * (1 - factor)
        return [each * factor + grey for each in rgb]

    return _recoloured(image, factor, layout, change, "factor", 0, math.inf)


@repeatable()
def adjust_hue(image: Any, shift: Any, *, layout: str = "hwc") -> DeviceArray:
    """Turn the hue by ``shift``, from -0.5 to 0.5 of the circle. A third takes red to green."""

    def change(rgb: spaces.Planes, shift: Any) -> spaces.Planes:
        hue, least, greatest = spaces.hue_and_extremes(rgb)
        return spaces.from_hue(hue + 6 * shift, greatest, greatest - least)

    return _recoloured(image, shift, layout, change, "shift", -0.5, 0.5)


@repeatable()
def adjust_gamma(image: Any, gamma: Any, gain: Any = 1.0, *, layout: str = "hwc") -> DeviceArray:
    """Return ``gain * image ** gamma``, on the scale in which white is 1. What is below black counts as black."""
    batch, form = as_batch(image, layout)
    gamma, gain = per_image(gamma, batch, form, "gamma", 0), per_image(gain, batch, form, "gain", 0)
    top = white(batch.dtype)

    def curve(pixels: DeviceArray) -> DeviceArray:
        return in_range((u.maximum(pixels, 0) / top) ** gamma * (gain * top), batch)

    if batch.dtype != UINT8:
        return keeping_alpha(curve(widen(batch)), batch, form)
    # A power takes several times as long as its pixel's trip through memory.
    table = saturate(curve(cast(places(batch, 256, 4), compute_dtype(UINT8))), UINT8)
    return keeping_alpha(looked_up(batch, table[:, :, 0, 0].transpose(1, 2, 0)), batch, form)


@repeatable()
def brightness_contrast(
    image: Any,
    brightness: Any = 1.0,
    contrast: Any = 1.0,
    brightness_shift: Any = 0.0,
    contrast_center: Any = None,
    *,
    layout: str = "hwc",
) -> DeviceArray:
    """Return ``brightness_shift + brightness * (contrast_center + contrast * (image - contrast_center))``.

    This is CV-CUDA's operator. The centre is by default 128 for uint8, 0.5 for floats, and likewise. Floats are not
    clamped, and alpha is a channel like the others.
    """
    batch, form = as_batch(image, layout)
    if contrast_center is None:
        contrast_center = 0.5 if kind(batch.dtype) == "f" else (white(batch.dtype) + 1) / 2
    gain, slope = per_image(brightness, batch, form, "brightness"), per_image(contrast, batch, form, "contrast")
    shift = per_image(brightness_shift, batch, form, "brightness_shift")
    centre = per_image(contrast_center, batch, form, "contrast_center")
    return finished(widen(batch) * (gain * slope) + (shift + gain * centre * (1 - slope)), batch.dtype, form)


@repeatable()
def autocontrast(image: Any, *, layout: str = "hwc") -> DeviceArray:
    """Stretch each channel of each image from black to white. A channel of one value stays as it is."""
    batch, form = as_batch(image, layout)
    least, greatest = (widen(each) for each in finite_range(batch))
    flat = ~(least < greatest)
    scale = where(flat, 1, white(batch.dtype) / (greatest - least))
    return keeping_alpha(in_range((widen(batch) - where(flat, 0, least)) * scale, batch), batch, form)


def _inverted(batch: DeviceArray) -> DeviceArray:
    return white(batch.dtype) - (cast(batch, INT32) if kind(batch.dtype) == "i" else batch)


@repeatable()
def invert(image: Any, *, layout: str = "hwc") -> DeviceArray:
    """Return white less the image."""
    batch, form = as_batch(image, layout)
    return keeping_alpha(_inverted(batch), batch, form)


@repeatable()
def solarize(image: Any, threshold: Any, *, layout: str = "hwc") -> DeviceArray:
    """Invert the values that are at least ``threshold``."""
    batch, form = as_batch(image, layout)
    bright = widen(batch) >= per_image(threshold, batch, form, "threshold")
    return keeping_alpha(where(bright, _inverted(batch), batch), batch, form)


@repeatable()
def posterize(image: Any, bits: Any, *, layout: str = "hwc") -> DeviceArray:
    """Keep only the highest ``bits`` of each value. Floats are rounded down to one of ``2 ** bits`` levels."""
    batch, form = as_batch(image, layout)
    floats = kind(batch.dtype) == "f"
    most = 16 if floats else int(white(batch.dtype)).bit_length()
    numbers = as_numbers(bits, "bits", 0, most)
    if not isinstance(numbers, DeviceArray) and (numbers % 1).any():
        raise ArgumentError(f"bits must be whole, not {bits!r}")
    bits = as_operand(by_image(numbers, batch, form, "bits"), batch, INT32)
    if not floats:
        return keeping_alpha(cast(batch, INT32) & (-1 << most - bits), batch, form)
    levels = cast(1 << bits, compute_dtype(batch.dtype)) if isinstance(bits, DeviceArray) else 1 << bits
    return keeping_alpha(clamp(u.floor(widen(batch) * levels), 0, levels - 1) / levels, batch, form)
