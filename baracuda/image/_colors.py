"""Converting between colour spaces, and multiplying colours by a matrix."""

import functools
import re
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.repeating import repeatable
from baracuda._routines import ufuncs as u
from baracuda._routines.searching import where
from baracuda.dtypes import UINT8, DType, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError
from baracuda.image import _color_spaces as spaces
from baracuda.image import _subsampled
from baracuda.image._color_spaces import Planes, mix
from baracuda.image._layout import as_batch, as_option, compute_dtype, saturate
from baracuda.image._parameters import as_numbers, on_device
from baracuda.image._pixels import check_channels, clamp, handed_over, joined, planes, ratio, white, widen

_ORDERS = ("rgb", "bgr", "rgba", "bgra")
_HUES = ("hsv", "hls", "hsv_full", "hls_full")
_SPACES = (*_ORDERS, "gray", *_HUES, "yuv", "ycrcb", "ycbcr", "xyz", "lab", "luv", *_subsampled.FORMATS)
# For each channel, the least value and the span that an integer's range holds.
_CIE_RANGES = {"lab": ((0, 100), (-128, 255), (-128, 255)), "luv": ((0, 100), (-134, 354), (-140, 262))}
_MOST_TWISTED = 16  # channels. Each product is an argument of the kernel


@repeatable()
def convert_color(
    image: Any, code: str, *, standard: str = "bt601", full_range: bool = False, layout: str = "hwc"
) -> DeviceArray:
    """Convert between colour spaces, with the ranges of OpenCV's ``cvtColor``. ``code`` is such as "rgb2hsv".

    Either side is rgb, bgr, rgba, bgra, gray, hsv, hls, hsv_full, hls_full, yuv, ycrcb, ycbcr, xyz, lab or luv, or a
    format of video: nv12, nv21, i420, yv12, yuyv, yvyu or uyvy. OpenCV's own spellings, such as "COLOR_YUV2BGR_NV12",
    are taken too. ``standard`` ("bt601", "bt709" or "bt2020") gives the weights of luma. Video has black at 16 and
    white at 235, unless ``full_range``. One grey image is (H, W). A planar one, or a batch, keeps its channel.
    """
    if not isinstance(code, str):
        raise ArgumentTypeError(f"code must be a name such as 'rgb2gray' or 'COLOR_BGR2HSV', not {code!r}")
    source, target = _parsed(code)
    standard = as_option(standard, "standard", spaces.STANDARDS)
    batch, form = as_batch(image, layout)
    dtype = batch.dtype
    alpha: Any = white(dtype)
    out_form = form.shortest()
    if source in _subsampled.FORMATS:
        if target == "gray":
            return handed_over(copy(_subsampled.luma_of(batch, form, source)), out_form)
        rgb = _subsampled.decoded(batch, form, source, standard, full_range)
    else:
        counts = (1,) if source == "gray" else (3, 4) if source in _ORDERS[:2] else (4,) if source in _ORDERS else (3,)
        check_channels(batch, form, counts, f"converting from {source}")
        given = planes(batch)
        if source == target and source not in _ORDERS:
            return handed_over(copy(batch), out_form)
        if source == "gray":
            rgb = given * 3
        elif source in _ORDERS:
            rgb, alpha = given[:3] if source[0] == "r" else given[2::-1], (*given, alpha)[3]
        else:
            rgb = _to_rgb([widen(each) for each in given], source, dtype, standard)
    if target in _ORDERS:
        return joined([*(rgb if target[0] == "r" else rgb[::-1]), alpha][: len(target)], dtype, out_form)
    if rgb[0].dtype != dtype and kind(dtype) != "f":
        rgb = [clamp(each, 0, white(dtype)) for each in rgb]
    if target in _subsampled.FORMATS:
        return _subsampled.encoded(rgb, dtype, out_form, target, standard, full_range)
    if target == "gray":
        return handed_over(saturate(spaces.luma(rgb, standard), dtype), out_form)
    return joined(_from_rgb([widen(each) for each in rgb], target, dtype, standard), dtype, out_form)


@functools.lru_cache(256)
def _parsed(code: str) -> tuple[str, str]:
    text = code.lower().removeprefix("color_").replace("grey", "gray").replace("ycr_cb", "ycrcb")
    names = "|".join(_SPACES)
    if found := re.fullmatch(f"({names})(?:2|_to_)({names})(?:_(full|{names}))?", text):
        source, target, suffix = found.groups()
        if suffix is None:
            return source, target
        # OpenCV puts at the end what qualifies either side.
        if suffix == "full" and {source, target} & {"hsv", "hls"}:
            source, target = (f"{each}_full" if each in ("hsv", "hls") else each for each in (source, target))
            return source, target
        if suffix in _subsampled.FORMATS and "yuv" in (source, target):
            return (suffix, target) if source == "yuv" else (source, suffix)
    raise ArgumentError(f"code must be two of {', '.join(_SPACES)}, joined as in 'rgb2gray', not {code!r}")


def _turn(space: str, dtype: DType, forward: bool) -> float:
    """Return the hue of a whole turn."""
    if kind(dtype) == "f":
        return 360
    if dtype != UINT8:
        return white(dtype) + 1
    return 180 if not space.endswith("full") else 256 if forward else 255  # as in OpenCV


def _luma_chroma(space: str, dtype: DType, standard: str) -> tuple[np.ndarray, np.ndarray, tuple[float, ...]]:
    """Return the matrices from RGB and back, and the values of black."""
    middle = 0.5 if kind(dtype) == "f" else (white(dtype) + 1) / 2
    if space == "ycbcr":
        forward = spaces.ycbcr_matrix(standard)
        return forward, np.linalg.inv(forward), (0, middle, middle)
    return *spaces.luma_chroma_matrices(space, standard), (0, middle, middle)


def _from_rgb(rgb: Planes, space: str, dtype: DType, standard: str) -> Planes:
    top, whole = white(dtype), kind(dtype) != "f"
    if space in _HUES:
        sixths, least, greatest = spaces.hue_and_extremes(rgb)
        turn = _turn(space, dtype, True)
        hue = u.rint(sixths * (turn / 6)) if whole else sixths * (turn / 6)
        hue, spread = where(hue < 0, hue + turn, hue), (greatest - least) * top
        if space.startswith("hsv"):
            return hue, ratio(spread, abs(greatest)), greatest
        total = greatest + least
        return hue, total * 0.5, ratio(spread, u.minimum(total, 2 * top - total))
    if space in _CIE_RANGES:
        values = (spaces.to_lab if space == "lab" else spaces.to_luv)(rgb, top)
        ranges = zip(values, _CIE_RANGES[space], strict=True)
        return [(each - low) * (top / span) for each, (low, span) in ranges] if whole else values
    if space == "xyz":
        return mix(spaces.RGB_TO_XYZ, rgb)
    forward, _, black = _luma_chroma(space, dtype, standard)
    return mix(forward, rgb, black)


def _to_rgb(values: Planes, space: str, dtype: DType, standard: str) -> list[DeviceArray]:
    top = white(dtype)
    if space in _HUES:
        hue = values[0] * (6 / _turn(space, dtype, False))
        if space.startswith("hsv"):
            return spaces.from_hue(hue, values[2], values[2] * values[1] * (1 / top))
        half = u.minimum(values[1], top - values[1]) * values[2] * (1 / top)
        return spaces.from_hue(hue, values[1] + half, 2 * half)
    if space in _CIE_RANGES:
        if kind(dtype) != "f":
            values = [each * (span / top) + low for each, (low, span) in zip(values, _CIE_RANGES[space], strict=True)]
        return (spaces.from_lab if space == "lab" else spaces.from_luv)(values, top)
    if space == "xyz":
        return mix(spaces.XYZ_TO_RGB, values)
    _, backward, black = _luma_chroma(space, dtype, standard)
    return mix(backward, [each - offset for each, offset in zip(values, black, strict=True)])


@repeatable()
def color_twist(image: Any, matrix: Any, *, layout: str = "hwc") -> DeviceArray:
    """Multiply each pixel by a matrix, or by one of (N, ...) matrices for each image.

    A matrix of (K, C) gives K channels. With a column more, the last is added, in the units of the pixels. A matrix of
    (3, 3) or (3, 4) transforms the colours of an RGBA image, and leaves its alpha.
    """
    batch, form = as_batch(image, layout)
    numbers = as_numbers(matrix, "matrix")
    given, kept = planes(batch), []
    if len(given) == 4 and numbers.shape[-2:] in ((3, 3), (3, 4)):
        kept = [given.pop()]
    depth, shape = len(given), numbers.shape
    if len(shape) < 2 or shape[:-2] not in ((), (1,), batch.shape[:1]) or shape[-1] not in (depth, depth + 1):
        raise ShapeError(
            f"matrix must have shape (K, {depth}) or (K, {depth + 1}), or be {len(batch)} of those, not {shape}"
        )
    if not 0 < shape[-2] <= _MOST_TWISTED or depth > _MOST_TWISTED:
        raise ShapeError(f"color_twist takes and gives from 1 to {_MOST_TWISTED} channels, not {depth} and {shape[-2]}")
    values = [widen(each) for each in given]
    if isinstance(numbers, np.ndarray) and numbers.ndim == 2:
        twisted = mix(numbers[:, :depth], values, numbers[:, depth] if shape[1] > depth else None)
    else:
        table = on_device(
            numbers.reshape(*(shape[:-2] or (1,)), 1, 1, 1, *shape[-2:]), batch, compute_dtype(batch.dtype)
        )
        twisted = []
        for row in range(shape[-2]):
            first, *others = (each * table[..., row, column] for column, each in enumerate(values))
            twisted.append(sum([*others, table[..., row, depth]] if shape[-1] > depth else others, first))
    return joined(twisted + kept, batch.dtype, form)
