"""Erosion, dilation, and what is made of them."""

import math
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.operands import common_engine
from baracuda._array.repeating import repeatable
from baracuda._routines.arguments import as_int
from baracuda._routines.conversion import cast, on_host
from baracuda.dtypes import BOOL, INT32, UINT8, DType, kind
from baracuda.errors import ArgumentError
from baracuda.image._layout import CONSTANT, DTYPES, REPLICATE, as_batch, as_option, as_size, saturate
from baracuda.image._pixels import handed_over
from baracuda.image._windows import WIDEST_WINDOW, Frame, Size, as_anchor, as_frame, as_kernels, as_sizes, grouped
from baracuda.ndimage import maximum_filter, minimum_filter

_OPERATIONS = ("erode", "dilate", "open", "close", "gradient", "tophat", "blackhat")


class _Element(NamedTuple):
    size: Size
    anchor: Size
    mask: bytes  # empty for a whole rectangle


def structuring_element(shape: str, ksize: Any) -> np.ndarray:
    """Return OpenCV's "rect", "cross" or "ellipse" of (height, width), as an ndarray of uint8.

    It stays on the host because it decides which kernel runs.
    """
    shape, (height, width) = as_option(shape, "shape", ("rect", "cross", "ellipse")), as_size(ksize, "ksize")
    if max(height, width) > WIDEST_WINDOW:
        raise ArgumentError(f"ksize must be at most {WIDEST_WINDOW}, not {ksize!r}")
    down, across = abs(np.arange(height) - height // 2)[:, None], abs(np.arange(width) - width // 2)
    if shape == "ellipse":
        # OpenCV's ellipse of one row is its middle pixel alone.
        rest = ((height // 2) ** 2 - down**2) * (1 / (height // 2) ** 2 if height > 1 else 0)
        return (across <= np.rint(width // 2 * np.sqrt(rest))).astype(UINT8)
    return ((down == 0) | (across == 0) | (shape == "rect")).astype(UINT8)


def _as_elements(kernel: Any, anchor: Any, batch: DeviceArray) -> list[_Element]:
    if not (any(map(np.ndim, kernel)) if isinstance(kernel, list | tuple) else np.ndim(kernel) > 1):
        return [_Element(size, as_anchor(anchor, size), b"") for size in as_sizes(kernel, batch, "kernel")]
    kernels = as_kernels(kernel, batch, "kernel")
    common_engine((batch, *(kernels if isinstance(kernels, list) else [kernels])))
    elements = []
    for each in map(on_host, kernels) if isinstance(kernels, list) else on_host(kernels):
        mask, size = each != 0, (each.shape[0], each.shape[1])
        if not mask.any():
            raise ArgumentError("a structuring element must have an entry that is not zero")
        elements.append(_Element(size, as_anchor(anchor, size), b"" if mask.all() else mask.tobytes()))
    return elements


def _neutral(dtype: DType, erodes: bool) -> float:
    if kind(dtype) == "f":
        return math.inf if erodes else -math.inf
    return np.iinfo(dtype).max if erodes else np.iinfo(dtype).min


def _extreme(x: DeviceArray, erodes: bool, element: _Element, rounds: int, frame: Frame, bounded: bool) -> DeviceArray:
    """With ``bounded``, nothing outside the image counts."""
    if not rounds:
        return copy(x)
    function, mode, fill = minimum_filter if erodes else maximum_filter, frame.border.scipy, frame.fill
    if element.mask:
        mode, fill = (CONSTANT.scipy, _neutral(x.dtype, erodes)) if bounded else (mode, fill)
        footprint = np.frombuffer(element.mask, bool).reshape(element.size)
        origin = [place - side // 2 for place, side in zip(element.anchor, element.size, strict=True)]
        for _ in range(rounds):
            x = function(x, footprint=footprint, origin=origin, axes=frame.axes, mode=mode, cval=fill)
        return x
    # Rounds with a rectangle are one with a larger rectangle. Beyond twice the image, that meets nothing new.
    sizes, origin = [], []
    for place, side, axis in zip(element.anchor, element.size, frame.axes, strict=True):
        before, after = (min(rounds * reach, 2 * x.shape[axis]) for reach in (place, side - 1 - place))
        sizes.append(before + 1 + after)
        origin.append(before - sizes[-1] // 2)
    return function(x, size=sizes, origin=origin, axes=frame.axes, mode=mode, cval=fill)


def _difference(a: DeviceArray, b: DeviceArray) -> DeviceArray:
    return a - b if kind(a.dtype) == "f" else saturate(cast(a, INT32) - b, a.dtype)


@repeatable()
def morphology(
    image: Any,
    op: str,
    kernel: Any = 3,
    iterations: int = 1,
    *,
    anchor: Any = None,
    border: str | None = None,
    fill: float = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """Apply "erode", "dilate", "open", "close", "gradient", "tophat" or "blackhat", as OpenCV's ``morphologyEx`` does.

    ``kernel`` is the size of a rectangle, or a 2-D array whose entries that are not zero count, or a list of N arrays.
    ``anchor`` is its (row, column) that lies on the pixel. Each erosion and dilation is repeated ``iterations`` times.
    With no ``border``, what is outside the image is ignored. Masks of bool are taken too.
    """
    batch, form = as_batch(image, layout, dtypes=(BOOL, *DTYPES))
    op = as_option(op.replace("_", "") if isinstance(op, str) else op, "op", _OPERATIONS)
    rounds, pixels = as_int(iterations), batch.view(UINT8) if batch.dtype == BOOL else batch
    if rounds < 0:
        raise ArgumentError(f"iterations must not be negative, and is {iterations}")
    # A rectangle holds its own pixel, so copies of the edge add nothing.
    frame = as_frame(pixels, form, REPLICATE.name if border is None else border, fill)

    def run(x: DeviceArray, element: _Element, _: Any) -> DeviceArray:
        def step(values: DeviceArray, erodes: bool) -> DeviceArray:
            return _extreme(values, erodes, element, rounds, frame, border is None)

        if op == "gradient":
            return _difference(step(x, False), step(x, True))
        erodes = op in ("erode", "open", "tophat")
        result = step(x, erodes) if op in ("erode", "dilate") else step(step(x, erodes), not erodes)
        return _difference(x, result) if op == "tophat" else _difference(result, x) if op == "blackhat" else result

    result = grouped(pixels, frame, _as_elements(kernel, anchor, batch), run)
    return handed_over(result != 0 if batch.dtype == BOOL else result, form)


def erode(
    image: Any,
    kernel: Any = 3,
    iterations: int = 1,
    *,
    anchor: Any = None,
    border: str | None = None,
    fill: float = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """Return the least value under the kernel. The arguments are those of ``morphology``."""
    return morphology(image, "erode", kernel, iterations, anchor=anchor, border=border, fill=fill, layout=layout)


def dilate(
    image: Any,
    kernel: Any = 3,
    iterations: int = 1,
    *,
    anchor: Any = None,
    border: str | None = None,
    fill: float = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """Return the greatest value under the kernel, which as in OpenCV is not mirrored."""
    return morphology(image, "dilate", kernel, iterations, anchor=anchor, border=border, fill=fill, layout=layout)
