"""Interpolating at the places that matrices or maps give, by ``kernels/image/warp.h`` or by NumPy."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.transfer import upload
from baracuda._backends.launching import instance
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._rounding import ceil_div
from baracuda.image._layout import CONSTANT, REFLECT, REPLICATE, WRAP, Border, compute_dtype, saturate_on_host
from baracuda.image._sampling.filters import cubic, lanczos, triangle
from baracuda.image._sampling.launching import Tiles, procedure, resampled
from baracuda.image._sampling.sources import Images, Listing

# Along each axis.
TAPS = {"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4, "lanczos": 8}
_CURVES = {2: triangle, 4: cubic, 8: lanczos}
_FIXED_POINT = 1.5 * 2**20  # as in the kernel, to which a place within 2**-33 of a tie is one
_NUMPY_PIXELS = 1 << 16  # at a time, since each has some hundred bytes of temporaries


class Sampling(NamedTuple):
    taps: int
    border: Border
    fill: np.ndarray  # of the image's dtype: one value, or one for each channel
    ties_to_even: bool = True  # between two nearest pixels, as in OpenCV. Pillow takes the later


class _Rule(NamedTuple):
    taps: int
    border: Border
    fill: bytes  # up to four values
    ties_to_even: bool
    perspective: bool


def warped(
    images: Images,
    size: tuple[int, int],
    sampling: Sampling,
    named: dict[str, DeviceArray],
    matrix: Sequence[float] = (),
    perspective: bool = False,
) -> DeviceArray:
    """The places come from the nine numbers of ``matrix``, or from ``named``.

    That may hold (N or 1, 9) contiguous float64 "matrices", or (N, H, W) maps "x" and "y" of float32 or float64.
    """
    taps, border, fill, ties_to_even = sampling
    if len(fill) > 4:
        named, fill = {**named, "fills": upload(fill, images.engine)}, fill[:1]
    rule = _Rule(taps, border, fill.tobytes(), ties_to_even or taps > 1, perspective)
    return resampled(_WARP, images, size, images.dtype, named, rule, 4 * taps * taps, matrix)


def _plan(
    gpu: Any, out: Layout, layouts: Mapping[str, Layout], image: Layout, listing: Listing | None, rule: _Rule
) -> Task:
    if "x" in layouts:
        mapping, maps = instance("ByMaps", layouts["x"].dtype), (0, *layouts["x"].strides, 0, *layouts["y"].strides)
    else:
        mapping, maps = instance("ByMatrix", rule.perspective), (0,) * 8
    step = 9 if "matrices" in layouts and layouts["matrices"].shape[0] > 1 else 0
    fill = np.resize(np.frombuffer(rule.fill, f"i{out.dtype.itemsize}"), 4).tolist()
    function = "warp", mapping, rule.taps, rule.border.name, rule.ties_to_even
    tiles = Tiles(
        gpu, "warp.h", "Warping", function, (*(0,) * 10, step, *maps, *fill, 0), out, image, listing, rule.taps == 1
    )
    words, start = tiles.words, Tiles.FIELDS
    places = [(start + place, name) for name, place in (("matrices", 9), ("x", 11), ("y", 15), ("fills", 23))]
    places = [(place, name) for place, name in places if name in layouts]

    def run(out: int, named: Mapping[str, int], images: Sequence[int], matrix: Sequence[float], _: int) -> None:
        if matrix:
            struct.pack_into("9d", words, 8 * start, *matrix)
        for place, name in places:
            words[place] = named[name]
        tiles.run(out, named, images)

    return Task(run, 0, tiles.launches)


def _in_numpy(out: np.ndarray, named: Mapping[str, np.ndarray], images: Any, matrix: Any, rule: _Rule) -> None:
    fill = named.get("fills", np.frombuffer(rule.fill, out.dtype))
    matrices = named.get("matrices", [matrix])
    height, width = out.shape[1:3]
    step, columns = ceil_div(_NUMPY_PIXELS, width), np.arange(width)
    for number, image in enumerate(images):
        for top in range(0, height, step):
            part = slice(top, top + step)
            if "x" in named:
                x, y = (named[name][number, part].astype(np.float64) for name in "xy")
            else:
                m, rows = matrices[number % len(matrices)], np.arange(height)[part, None]
                x, y, w = (m[i + 1] * rows + (m[i] * columns + m[i + 2]) for i in (0, 3, 6))
                if rule.perspective:
                    x, y = x * (1 / w), y * (1 / w)
            out[number, part] = _interpolated(image, x, y, fill, rule)


def _interpolated(image: np.ndarray, x: np.ndarray, y: np.ndarray, fill: np.ndarray, rule: _Rule) -> np.ndarray:
    lost_y, down = _taps(y, image.shape[0], rule)
    lost_x, across = _taps(x, image.shape[1], rule)
    if rule.taps == 1:
        result = image[down[0][0], across[0][0]]
    else:
        dtype = compute_dtype(image.dtype)

        def term(weight: np.ndarray, values: np.ndarray) -> np.ndarray:
            return np.where(weight == 0, 0, weight.astype(dtype) * values)

        total: Any = 0
        for rows, row_inside, row_weight in down:
            terms = (
                term(w, np.where(row_inside & inside, image[rows, columns], fill)) for columns, inside, w in across
            )
            total = total + term(row_weight, sum(terms))  # type: ignore[arg-type]
        result = saturate_on_host(total, image.dtype)
    return np.where((lost_x | lost_y)[..., None], fill, result)


def _taps(places: np.ndarray, size: int, rule: _Rule) -> tuple[np.ndarray, list[tuple[Any, ...]]]:
    """Return where the result is simply the fill, and for each tap its pixels, which are inside, and its weights."""
    count, border = rule.taps, rule.border
    period = size if border is WRAP else 2 * size if border is REFLECT else max(2 * size - 2, 1)
    periodic = border not in (CONSTANT, REPLICATE)
    places = np.fmod(places, 2 * period) if periodic else np.clip(places, -count - 1, size + count)
    lost = np.isnan(places)
    places[lost] = 0
    whole = np.floor(places) if count > 1 else np.rint(places := places + _FIXED_POINT - _FIXED_POINT)
    rest = places - whole
    if count == 1:
        whole += (rest == 0.5) & (not rule.ties_to_even)
        weights: Any = [None]
    else:
        steps = np.arange(1 - count // 2, 1 + count // 2).reshape(-1, 1, 1)
        weights = np.where(rest < 1e-15, steps == 0, _CURVES[count](rest - steps))
        weights = (weights / weights.sum(0))[..., None]
    first = whole.astype(np.int64) - max(count // 2 - 1, 0)
    if border is CONSTANT:
        lost |= (first <= -count) | (first >= size)
    taps = []
    for tap, weight in enumerate(weights):
        pixels = first + tap
        inside = ((pixels >= 0) & (pixels < size))[..., None] if border is CONSTANT else True
        if periodic:
            pixels %= period
            pixels = np.where(pixels < size, pixels, period - pixels - (border is REFLECT))
        taps.append((np.clip(pixels, 0, size - 1), inside, weight))
    return lost, taps


_WARP = procedure("warp", _plan, _in_numpy)
