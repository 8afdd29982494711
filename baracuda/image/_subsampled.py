"""The formats of video, in which neighbouring pixels share their chroma: NV12, I420, YUYV and their kin."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank
from baracuda._routines import ufuncs as u
from baracuda.dtypes import UINT8, DType
from baracuda.errors import DTypeError, ShapeError
from baracuda.image._color_spaces import mix, ycbcr_matrix
from baracuda.image._layout import Form, saturate
from baracuda.image._pixels import check_channels, handed_over, widen

# The places of U and V among the two planes, or in each pair, that follow the luma.
_PLANAR = {"i420": (0, 1), "iyuv": (0, 1), "yv12": (1, 0)}
_PAIRED = {"nv12": (0, 1), "nv21": (1, 0)}
# The channel that holds luma, and the places of U and V in a pair of pixels.
_PACKED = {"yuyv": (0, 0, 1), "yuy2": (0, 0, 1), "yvyu": (0, 1, 0), "uyvy": (1, 0, 1)}
FORMATS = (*_PAIRED, *_PLANAR, *_PACKED)


def _coding(dtype: DType, standard: str, full_range: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix from RGB to YUV, and what is then added. Samples of 16 bits fill the high bits, as in P010."""
    if dtype not in (UINT8, np.uint16):
        raise DTypeError(f"frames of video must be uint8 or uint16, not {dtype}. Use convert_dtype")
    top, step = np.iinfo(dtype).max, 1 if dtype == UINT8 else 256
    spans = np.ones(3) if full_range else np.array([219, 224, 224]) * step / top
    return ycbcr_matrix(standard) * spans[:, None], np.array([0 if full_range else 16, 128, 128]) * step


def _samples(frames: DeviceArray, name: str) -> list[DeviceArray]:
    """View Y as (N, H / k, k, W / 2, 2), where k rows share chroma, and U and V with ones in place of k and 2."""
    count, rows, width, _ = frames.shape
    if name in _PACKED:
        channel, *order = _PACKED[name]
        pairs = frames.reshape(count, rows, 1, width // 2, 2, 2)
        return [pairs[..., channel], *(pairs[..., each : each + 1, 1 - channel] for each in order)]
    height = rows // 3 * 2
    luma, chroma = frames[:, :height].reshape(count, height // 2, 2, width // 2, 2), frames[:, height:]
    if name in _PAIRED:
        pairs = chroma.reshape(count, height // 2, 1, width // 2, 2)
        return [luma, *(pairs[..., each : each + 1] for each in _PAIRED[name])]
    halves = chroma.reshape(count, 2, height // 2, 1, width // 2, 1)
    return [luma, *(halves[:, each] for each in _PLANAR[name])]


def _checked_samples(frames: DeviceArray, form: Form, name: str) -> list[DeviceArray]:
    packed = name in _PACKED
    check_channels(frames, form, (1 + packed,), name.upper())
    if frames.shape[2] % 2 or (not packed and frames.shape[1] % 3):
        rows = "" if packed else ", and 3 / 2 times as many rows as its picture"
        raise ShapeError(f"{name.upper()} has an even width{rows}, unlike shape {form.restore(frames).shape}")
    return _samples(frames, name)


def _whole(blocks: DeviceArray) -> DeviceArray:
    count, groups, rows, pairs, _ = blocks.shape
    return blocks.reshape(count, groups * rows, 2 * pairs, 1)


def luma_of(frames: DeviceArray, form: Form, name: str) -> DeviceArray:
    return _whole(_checked_samples(frames, form, name)[0])


def decoded(frames: DeviceArray, form: Form, name: str, standard: str, full_range: bool) -> list[DeviceArray]:
    """Return the red, green and blue planes, as floats that may be out of range."""
    matrix, offsets = _coding(frames.dtype, standard, full_range)
    samples = _checked_samples(frames, form, name)
    y, *chroma = (widen(each) - int(offset) for each, offset in zip(samples, offsets, strict=True))
    return [_whole(each) for each in mix(np.linalg.inv(matrix), [u.maximum(y, 0), *chroma])]


def encoded(rgb: Sequence[Any], dtype: DType, form: Form, name: str, standard: str, full_range: bool) -> DeviceArray:
    """As in OpenCV, a pair of pixels has its mean chroma, but a square of four has that of its first."""
    matrix, offsets = _coding(dtype, standard, full_range)
    (count, height, width, _), packed = rgb[0].shape, name in _PACKED
    if width % 2 or (height % 2 and not packed):
        sides = "width" if packed else "height and width"
        raise ShapeError(f"{name.upper()} needs an even {sides}, and the image is {height} by {width}")
    shape = (count, height, width, 2) if packed else (count, height // 2 * 3, width, 1)
    frames = blank(form.dense(rgb[0]._layout.engine, dtype, shape))
    targets = _samples(frames, name)
    blocks = [each.reshape(targets[0].shape) for each in rgb]
    shared = [
        (widen(each[..., :1]) + widen(each[..., 1:])) * 0.5 if packed else widen(each[:, :, :1, :, :1])
        for each in blocks
    ]
    values = mix(matrix[:1], [widen(each) for each in blocks], offsets) + mix(matrix[1:], shared, offsets[1:])
    for target, each in zip(targets, values, strict=True):
        assign(target, saturate(each, dtype))
    return handed_over(frames, form)
