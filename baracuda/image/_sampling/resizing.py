"""Resizing by ``kernels/image/resize.h``, or by NumPy where the CPU does not compile."""

import ctypes
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._backends.launching import instance
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._rounding import ceil_div, power_of_two, round_up
from baracuda.dtypes import FLOAT32, FLOAT64, INT32, UINT8, DType, kind
from baracuda.image._layout import Form, compute_dtype, saturate_on_host
from baracuda.image._sampling.filters import NEAREST, Filter, clipped, goes_down_first, taps_of
from baracuda.image._sampling.launching import THREADS, Tiles, launcher, procedure, resampled
from baracuda.image._sampling.sources import Images, Listing

_FRACTION_BITS = 22  # Pillow's
# Past this many taps, neither those bits nor float32's hold a sum well.
_MOST_SHORT_SUM = 4096
# A thread that makes a pixel from this many, when there are few to make, would leave a GPU idle.
_LONG_THREAD, _FEW_PIXELS = 1 << 10, 1 << 16


class _Rule(NamedTuple):
    filter: Filter
    taps: tuple[int, int]  # the most down a column, and along a row
    weights: DType
    rounds: bool  # whether the first pass gives pixels of the image's dtype, as Pillow's does


def resized(
    images: Images,
    size: tuple[int, int],
    how: Filter,
    dtype: DType,
    extents: tuple[float, float],
    named: dict[str, DeviceArray],
) -> DeviceArray:
    """``extents`` bounds the height and the width of what is resized. ``named`` may hold "boxes" and "indices"."""
    down, across = (
        how.taps(extent / n, int(extent) + 2 * bool(named)) for extent, n in zip(extents, size, strict=True)
    )
    rounds = how.stretches and dtype == images.dtype and kind(dtype) != "f"
    if min(down, across) > 8 and down * across >= _LONG_THREAD and images.table is None and not named:
        height, width = images.sizes
        if images.length * size[0] * size[1] < _FEW_PIXELS and height != size[0] and width != size[1]:
            halfway = (size[0], width) if rounds and goes_down_first(images.sizes, size) else (height, size[1])
            between = dtype if rounds else np.promote_types(compute_dtype(images.dtype), dtype)
            part = resized(images._replace(form=Form(4, False)), halfway, how, between, extents, named)
            return resized(images._replace(arrays=(part,)), size, how, dtype, halfway, named)
    if images.table is None and not named:
        down, across = (1 if n == m else taps for taps, n, m in zip((down, across), extents, size, strict=True))
    elif max(down, across) > 12:
        # These are part of a plan, and would otherwise differ with each list, or each set of boxes.
        down, across = (power_of_two(taps) for taps in (down, across))
    if max(down, across) > _MOST_SHORT_SUM or FLOAT64 in (images.dtype, dtype):
        weights: DType = FLOAT64
    else:
        weights = INT32 if rounds and dtype == UINT8 else FLOAT32
    rule = _Rule(how, (down, across), weights, rounds)
    return resampled(_RESIZE, images, size, dtype, named, rule, down * across)


def _plan(
    gpu: Any, out: Layout, layouts: Mapping[str, Layout], image: Layout, listing: Listing | None, rule: _Rule
) -> Task:
    boxes = layouts.get("boxes")
    box_step = 0 if boxes is None or boxes.shape[0] == 1 else 4
    sets = out.shape[0] if listing is not None or box_step else 1
    starts, scratch = [], 8 * sets
    most, across = max(rule.taps), rule.taps[1]
    for length, taps in zip(out.shape[1:3], (2, 2) if most == 2 else rule.taps, strict=True):
        starts.append((scratch, scratch + 8 * sets * length, length, taps))
        scratch += sets * length * (8 + round_up(taps * rule.weights.itemsize, 8))

    how, sizes = rule.filter, image.shape[1:3] if listing is None else (0, 0)
    weighing = (ctypes.c_int64 * 18)()
    struct.pack_into("6qd", weighing, 88, box_step, *sizes, sets, how.code, how.stretches, how.reach)
    weigh = launcher(gpu, "resize.h", "Weighing", instance("weigh", rule.weights), weighing)
    blocks = ceil_div(sets * sum(out.shape[1:3]), THREADS)

    unrolled = most if most <= 2 else next((n for n in (4, 6, 8, 12) if across <= n), 0)
    moves = most == 1 and image.dtype == out.dtype
    function = "resize", rule.weights, unrolled, rule.rounds and not moves
    wide = most * max(out.shape[1:3]) >= 1 << 31
    tiles = Tiles(gpu, "resize.h", "Resizing", function, (*(0,) * 9, sets > 1), out, image, listing, moves, wide)

    def run(out: int, named: Mapping[str, int], images: Sequence[int], _: Any, scratch: int) -> None:
        axes = [word for spans, weights, *rest in starts for word in (scratch + spans, scratch + weights, *rest)]
        weighing[:11] = [*axes, scratch, named.get("table", 0), named.get("boxes", 0)]
        weigh(blocks)
        tiles.words[Tiles.FIELDS : Tiles.FIELDS + 9] = [*axes, scratch]
        tiles.run(out, named, images)

    return Task(run, scratch, 1 + tiles.launches)


def _in_numpy(out: np.ndarray, named: Mapping[str, np.ndarray], images: Any, _: Any, rule: _Rule) -> None:
    boxes = named["boxes"].tolist() if "boxes" in named else [None]
    if isinstance(images, np.ndarray) and len(boxes) == 1:
        _resize_in_numpy(out, images, boxes[0], rule)
    else:
        for number, image in enumerate(images):
            _resize_in_numpy(out[number], image, boxes[number % len(boxes)], rule)


def _resize_in_numpy(out: np.ndarray, pixels: np.ndarray, box: list[float] | None, rule: _Rule) -> None:
    fixed = rule.weights == INT32
    sides = [clipped(n, *(box[i::2] if box else (0, n))) for i, n in enumerate(pixels.shape[-3:-1])]
    down_first = rule.rounds and goes_down_first([side.size for side in sides], out.shape[-3:-1])
    for axis in (-3, -2) if down_first else (-2, -3):
        first, counts, weights = taps_of(rule.filter, sides[axis + 3], out.shape[axis], rule.taps[axis + 3])
        if rule.filter in NEAREST or weights.shape[1] == 1:
            pixels = pixels.take(first, axis)
            continue
        if fixed:
            weights = weights * (1 << _FRACTION_BITS) + np.copysign(0.5, weights)
        weights, after = weights.astype(rule.weights), (-1, *(1,) * (-axis - 1))
        total: Any = None
        for tap in range(weights.shape[1]):
            term = pixels.take(first + np.minimum(tap, counts - 1), axis) * weights[:, tap].reshape(after)
            total = term if total is None else np.add(total, term, out=total, where=(tap < counts).reshape(after))
        if fixed:
            total = (total + (1 << (_FRACTION_BITS - 1))) >> _FRACTION_BITS
        pixels = saturate_on_host(total, out.dtype) if rule.rounds else total
    out[...] = saturate_on_host(pixels, out.dtype)


_RESIZE = procedure("resize", _plan, _in_numpy)
