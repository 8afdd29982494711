"""Thresholds: given, found from a histogram, or following the mean of each neighbourhood."""

from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.repeating import repeatable
from baracuda._routines import ufuncs as u
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda._routines.taking import pick_along
from baracuda.dtypes import FLOAT64, INT32, kind
from baracuda.errors import ArgumentError
from baracuda.image._filters import averaged, blurred
from baracuda.image._histograms import as_levels, by_form, counted, first_greatest, running_totals
from baracuda.image._layout import REPLICATE, Form, as_batch, as_option, saturate
from baracuda.image._parameters import Operand, as_limit, as_numbers, as_pixels, by_image
from baracuda.image._pixels import handed_over, places, white, widen
from baracuda.image._windows import Frame, as_sizes

_TYPES = ("binary", "binary_inv", "trunc", "tozero", "tozero_inv")


def _otsu(counts: DeviceArray) -> DeviceArray:
    """Return the first level at which the variance between the two classes is greatest."""
    sizes = cast(running_totals(counts), FLOAT64)
    sums = cast(running_totals(counts * places(counts, counts.shape[-1])), FLOAT64)
    size, total = sizes[..., -1:], sums[..., -1:]
    gap, pairs = total * sizes - sums * size, sizes * (size - sizes)
    return first_greatest(where(pairs > 0, gap * gap / pairs, 0))


def _triangle(counts: DeviceArray) -> DeviceArray:
    """Return the level next to that which is furthest below the line from the peak to the end of its longer tail."""
    last, level = counts.shape[-1] - 1, places(counts, counts.shape[-1])
    peak = first_greatest(counts)
    before = peak - u.maximum(first_greatest(counts > 0) - 1, 0)
    after = u.minimum(last + 1 - first_greatest(counts[..., ::-1] > 0), last) - peak
    flipped, tail = before < after, u.maximum(before, after)
    # From here on the tail is on the left, and begins at ``start``.
    start = where(flipped, last - peak, peak) - tail
    distance = pick_along(counts, peak, 2) * level - tail * where(flipped, counts[..., ::-1], counts)
    distance = where((level > start) & (level <= start + tail), u.maximum(distance, 0), -1)
    found = first_greatest(where(level == start, 0, distance)) - 1
    return where(flipped, last - found, found)


_METHODS = {"otsu": _otsu, "triangle": _triangle}


def _found(batch: DeviceArray, method: Callable[[DeviceArray], DeviceArray]) -> DeviceArray:
    """Return thresholds as (N, 1, 1, C) floats."""
    levels = as_levels(batch)
    level = method(counted(levels.numbers, levels.bins))[:, None, None, :, 0]
    if kind(batch.dtype) != "f":
        return cast(level + levels.origin, np.float32)
    return levels.origin + (cast(level, levels.step.dtype) + 0.5) * levels.step


@repeatable()
def threshold_otsu(image: Any, *, layout: str = "hwc") -> DeviceArray:
    """Return Otsu's threshold of each channel of each image, as floats of shape (), (C,) or (N, C)."""
    batch, form = as_batch(image, layout)
    return by_form(_found(batch, _otsu)[:, 0, 0], form)


@repeatable()
def threshold_triangle(image: Any, *, layout: str = "hwc") -> DeviceArray:
    """As ``threshold_otsu``, by Zack's triangle method, which suits a histogram with one peak."""
    batch, form = as_batch(image, layout)
    return by_form(_found(batch, _triangle)[:, 0, 0], form)


def _as_maxval(maxval: Any, batch: DeviceArray, form: Form) -> Operand:
    numbers = as_numbers(white(batch.dtype) if maxval is None else maxval, "maxval")
    return as_pixels(by_image(numbers, batch, form, "maxval"), batch)


def _marked(chosen: DeviceArray, maxval: Operand, batch: DeviceArray, form: Form) -> DeviceArray:
    return handed_over(where(chosen, maxval, batch.dtype.type(0)), form)


@repeatable()
def threshold(image: Any, thresh: Any, maxval: Any = None, type: str = "binary", *, layout: str = "hwc") -> DeviceArray:
    """Treat the values above ``thresh`` and the others differently, as OpenCV's function does.

    ``thresh`` is in the pixels' units, or is "otsu" or "triangle". ``maxval`` is white by default.

    ============  ==========  ==========
    ``type``      above       otherwise
    ============  ==========  ==========
    "binary"      ``maxval``  0
    "binary_inv"  0           ``maxval``
    "trunc"       ``thresh``  the value
    "tozero"      the value   0
    "tozero_inv"  0           the value
    ============  ==========  ==========
    """
    batch, form = as_batch(image, layout)
    type, maxval = as_option(type, "type", _TYPES), _as_maxval(maxval, batch, form)
    if isinstance(thresh, str):
        numbers: Any = _found(batch, _METHODS[as_option(thresh, "thresh", _METHODS)])
    else:
        numbers = by_image(as_numbers(thresh, "thresh"), batch, form, "thresh")
    whole = kind(batch.dtype) != "f"
    values, limit = cast(batch, INT32) if whole else widen(batch), as_limit(numbers, batch, whole)
    if type == "trunc":
        return handed_over(saturate(u.minimum(values, limit), batch.dtype), form)
    chosen = values <= limit if type.endswith("_inv") else values > limit
    return _marked(chosen, maxval if type.startswith("binary") else batch, batch, form)


@repeatable()
def adaptive_threshold(
    image: Any,
    block_size: Any,
    c: Any = 0.0,
    method: str = "mean",
    type: str = "binary",
    maxval: Any = None,
    *,
    layout: str = "hwc",
) -> DeviceArray:
    """Threshold each pixel at the "mean" or the "gaussian" mean of the block around it, less ``c``.

    ``block_size`` is odd, and ``type`` is "binary" or "binary_inv". Integers are rounded as OpenCV rounds them.
    """
    batch, form = as_batch(image, layout)
    method, inverted = (
        as_option(method, "method", ("mean", "gaussian")),
        as_option(type, "type", _TYPES[:2]) != "binary",
    )
    sizes, maxval = as_sizes(block_size, batch, "block_size", odd=True), _as_maxval(maxval, batch, form)
    if (1, 1) in sizes:
        raise ArgumentError(f"block_size must be at least 3, not {block_size!r}")
    offset, whole = by_image(as_numbers(c, "c"), batch, form, "c"), kind(batch.dtype) != "f"
    frame = Frame(form.planar, REPLICATE, 0)
    given = batch if whole else widen(batch)
    mean = averaged(given, sizes, frame) if method == "mean" else blurred(given, sizes, np.zeros((1, 2)), frame)
    excess = cast(batch, INT32) - mean if whole else given - mean
    if inverted:
        return _marked(excess <= -as_limit(offset, batch, whole), maxval, batch, form)
    return _marked(excess > as_limit(-1.0 * offset, batch, whole), maxval, batch, form)
