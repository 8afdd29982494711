"""The filters of ``resize``, and their taps in NumPy. ``weigh`` in ``kernels/image/resize.h`` finds the same taps."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

_MOST_STEPPED = 1 << 14
_EMPTY = 1e-12  # a scale below which a box is one pixel


def _sinc(x: np.ndarray) -> np.ndarray:
    return np.where(x == 0, 1, np.sin(x * np.pi) / (x * np.pi))


def cubic(x: np.ndarray, a: float = -0.75) -> np.ndarray:
    x = abs(x)
    return np.where(x < 1, ((a + 2) * x - (a + 3)) * x * x + 1, np.where(x < 2, (((x - 5) * x + 8) * x - 4) * a, 0))


def lanczos(x: np.ndarray, lobes: int = 4) -> np.ndarray:
    return np.where(abs(x) < lobes, _sinc(x) * _sinc(x / lobes), 0)


def triangle(x: np.ndarray) -> np.ndarray:
    return np.maximum(1 - abs(x), 0)


def _hamming(x: np.ndarray) -> np.ndarray:
    window = float(np.float32(0.54)) + float(np.float32(0.46)) * np.cos(x * np.pi)  # Pillow's constants are floats
    return np.where(x == 0, 1, np.where(abs(x) < 1, _sinc(x) * window, 0))


class Filter(NamedTuple):
    code: int  # in the enum of resize.h
    reach: float = 0  # from the middle, in pixels
    curve: Callable[[np.ndarray], np.ndarray] | None = None
    # As Pillow's do, it widens to cover what is shrunk, and ends at the edge. OpenCV's repeat the edge.
    stretches: bool = False

    def taps(self, scale: float, size: int) -> int:
        """Return the most pixels that one result takes, along an axis of ``size`` that shrinks by at most ``scale``."""
        width = scale if self is AREA else 2 * self.reach * (max(scale, 1) if self.stretches else 1)
        # Where a filter ends abruptly, rounding may bring one more pixel in.
        return min(max(math.ceil(width), 1) + (self is AREA or self is BOX), size)


CORNER = Filter(0)  # OpenCV's nearest: the pixel under the result's top left corner
CENTRE = Filter(1)
STEPPED = Filter(2)  # Pillow's nearest: that under the centre, found by a running sum whose rounding breaks ties
AREA = Filter(3)
BOX = Filter(4, 0.5, lambda x: ((x > -0.5) & (x <= 0.5)) * 1.0, True)
_HAMMING = Filter(6, 1, _hamming, True)
NEAREST = (CORNER, CENTRE, STEPPED)

# Without antialiasing, and with it.
FILTERS = {
    "nearest": (CORNER, STEPPED),
    **dict.fromkeys(("nearest-exact", "nearest_exact"), (CENTRE, CENTRE)),
    **dict.fromkeys(("linear", "bilinear"), (Filter(5, 1, triangle), Filter(5, 1, triangle, True))),
    **dict.fromkeys(("cubic", "bicubic"), (Filter(8, 2, cubic), Filter(7, 2, lambda x: cubic(x, -0.5), True))),
    "lanczos": (Filter(10, 4, lanczos), Filter(9, 3, lambda x: lanczos(x, 3), True)),
    "area": (AREA, AREA),
    "box": (BOX, BOX),
    "hamming": (_HAMMING, _HAMMING),
}


class Side(NamedTuple):
    """What is resized along an axis: ``size`` pixels from ``base``, and within those ``extent`` from ``start``."""

    base: int
    size: int
    start: float
    extent: float


def clipped(size: int, start: float, extent: float) -> Side:
    """Return what an axis of ``size`` pixels has of a box."""
    low = min(start, size) if start > 0 else 0
    high = min(start + extent, size) if start + extent > low else low
    base = min(int(low), size - 1)
    return Side(base, max(math.ceil(high) - base, 1), low - base, high - low)


def goes_down_first(before: Sequence[int], after: Sequence[int]) -> bool:
    """Whether Pillow 13 resizes columns before rows. It rounds in between, so its order shows in its results."""
    return before[0] > after[0] and before[0] - after[0] > 2 * (before[1] - after[1])


def taps_of(how: Filter, side: Side, length: int, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each result's first pixel and count of pixels, and (length, taps) weights."""
    base, size, start, extent = side
    scale, i = extent / length, np.arange(length)
    middle = start + (i + 0.5) * scale
    unchanged = start == 0 and extent == length
    if how in NEAREST or unchanged or scale < _EMPTY:
        if scale < _EMPTY:
            middle[:] = 0
        elif how is CORNER:
            middle = start + i * (1 / (length / extent))
        elif how is STEPPED and length <= _MOST_STEPPED:
            middle = np.cumsum(np.where(i == 0, start + scale * 0.5, scale))
        return base + np.minimum(middle.astype(np.int64), size - 1), np.ones_like(i), np.ones((length, 1))

    stretch = max(scale, 1) if how.stretches else 1
    left, right = start + i * scale, start + (i + 1) * scale
    if how is AREA:
        margin = 1e-7 * min(scale, 1)
        lows, highs = np.floor(left + margin), np.ceil(right - margin)
    else:
        lows, highs = np.floor(middle - how.reach * stretch + 0.5), np.floor(middle + how.reach * stretch + 0.5)
    if how.stretches:
        lows, highs = np.clip(lows, 0, size - 1), np.minimum(highs, size)
    first, highs = np.clip(lows, 0, size - 1), np.maximum(highs, lows + 1)
    highs = np.where(np.minimum(highs, size) - first > most, first + most, highs)
    j = lows[:, None] + np.arange((highs - lows).max())
    if how.curve is None:
        raw = np.minimum(right[:, None], j + 1) - np.maximum(left[:, None], j)
    else:
        raw = how.curve((j - middle[:, None] + 0.5) * (1 / stretch))
    raw[j >= highs[:, None]] = 0
    total = np.cumsum(raw, axis=1)[:, -1:]
    raw = np.where(total != 0, raw / total, j == lows[:, None])
    # A tap outside the image adds to that of the edge.
    slots = (np.clip(np.minimum(j, highs[:, None] - 1), 0, size - 1) - first[:, None]).astype(np.int64)
    weights = np.zeros((length, slots.max() + 1))
    np.add.at(weights, (i[:, None], slots), raw)
    return base + first.astype(np.int64), slots[:, -1] + 1, weights
