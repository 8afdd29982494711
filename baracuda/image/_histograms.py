"""Histograms of images, and their equalization."""

from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.repeating import repeatable
from baracuda._compiler.layout import intern
from baracuda._ops.reductions import ARGMAX, SUM
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import as_int, relabel
from baracuda._routines.bin_edges import edge_dtype, even_edges, given_limits
from baracuda._routines.binning import Bins, place
from baracuda._routines.conversion import cast
from baracuda._routines.padding import pad
from baracuda._routines.searching import where
from baracuda._routines.taking import pick_along
from baracuda.dtypes import FLOAT16, FLOAT32, INT32, INT64, UINT8, DType, kind
from baracuda.errors import ArgumentError
from baracuda.image._compositing import as_mask
from baracuda.image._counting import count_levels
from baracuda.image._layout import Form, as_batch, as_size, saturate
from baracuda.image._lookup import from_zero, looked_up, lowest
from baracuda.image._parameters import as_number, on_device
from baracuda.image._pixels import clamp, finite_range, handed_over, joined, places, planes, ratio, widen

_UINT16 = np.dtype(np.uint16)
_NO_BIN = 65535
_Neighbours = list[tuple[DeviceArray, DeviceArray]]  # the two nearest tiles along an axis, each with its share


class Levels(NamedTuple):
    """A batch as whole numbers from zero: an integer's own values, or 256 steps over a float channel's finite range."""

    numbers: DeviceArray
    bins: int
    origin: Any  # the value at level zero, and the step to the next
    step: Any


def as_levels(batch: DeviceArray) -> Levels:
    """A NaN gets a number that has no bin."""
    if kind(batch.dtype) != "f":
        return Levels(from_zero(batch), 1 << 8 * batch.itemsize, lowest(batch), 1)
    least, greatest = (widen(each) for each in finite_range(batch))
    origin = where(least <= greatest, least, 0)
    step = where(least < greatest, greatest / 255 - least / 255, 0)
    numbers = clamp(u.rint((widen(batch) - origin) * where(step > 0, 1 / step, 1)), 0, 255)
    return Levels(cast(where(u.isnan(batch), _NO_BIN, numbers), _UINT16), 256, origin, step)


def counted(numbers: DeviceArray, bins: int, mask: DeviceArray | None = None) -> DeviceArray:
    """Return (N, C, bins) counts of a batch of levels, where the mask is not zero."""
    if mask is None:
        return count_levels(numbers[:, None, None], bins)[:, 0, 0]
    if bins <= _NO_BIN:
        return counted(where(mask != 0, cast(numbers, _UINT16), _NO_BIN), bins)
    # No number is spare, so what is masked out is counted as level zero, and then taken off.
    counts = counted(where(mask != 0, numbers, 0), bins)
    hidden = primitives.reduce(SUM, mask == 0, (1, 2), INT64)
    return counts - where(places(counts, bins) == 0, hidden[..., None], 0)


def running_totals(counts: DeviceArray) -> DeviceArray:
    return primitives.scan(SUM, counts, counts.ndim - 1, counts.dtype)


def first_greatest(values: DeviceArray) -> DeviceArray:
    """Return the place of the first maximum along the last axis, which is kept."""
    return primitives.reduce(ARGMAX, values, (values.ndim - 1,), values.dtype, True)


def by_form(values: DeviceArray, form: Form) -> DeviceArray:
    """Return a new (N, C, ...) result without the axes that the image did not have."""
    whole = cast(values, values.dtype, "C", copy=False)
    owner = whole if whole._base is None else whole._base
    return relabel(owner, intern(whole._layout.engine, whole.dtype, whole.shape[4 - form.ndim :]))


@repeatable()
def histogram(image: Any, bins: int = 256, range: Any = None, *, mask: Any = None, layout: str = "hwc") -> DeviceArray:
    """Count each channel of each image, as int64 of shape (bins,), (C, bins) or (N, C, bins).

    The bins divide ``range`` evenly as ``np.histogram``'s do, so the last includes its end. By default the range is
    (0, 1) for floats, and all of the dtype for integers: (0, 256) for uint8. Only what ``mask`` marks is counted.
    """
    batch, form = as_batch(image, layout)
    bins = as_int(bins)
    if not 0 < bins <= 1 << 16:
        raise ArgumentError(f"bins must be from 1 to 65536, not {bins}")
    chosen = None if mask is None else as_mask(mask, batch, form)
    floats, levels = kind(batch.dtype) == "f", 1 << 8 * batch.itemsize
    whole = (0, 1) if floats else (lowest(batch), lowest(batch) + levels)
    limits = given_limits(whole if range is None else range)
    if floats or limits != whole or levels % bins:
        values = cast(batch, FLOAT32) if batch.dtype == FLOAT16 else batch
        edges = even_edges(limits, bins, edge_dtype(limits, values.dtype), batch._layout.engine)
        if not (edges[:-1] < edges[1:]).all():
            raise ArgumentError(f"the range {limits} is too narrow for {bins} bins of {edges.dtype}")
        number, inside = place(values, Bins(on_device(edges, batch, edges.dtype), edges, limits), False)
        counts = counted(cast(number, _UINT16), bins, inside if chosen is None else inside & (chosen != 0))
    elif batch.dtype == UINT8:
        counts = counted(batch, levels, chosen)
        if bins < levels:
            counts = primitives.reduce(SUM, counts.reshape(*counts.shape[:2], bins, levels // bins), (3,), INT64)
    else:
        shift = (levels // bins).bit_length() - 1
        counts = counted(from_zero(batch) >> shift if shift else from_zero(batch), bins, chosen)
    return by_form(counts, form)


def _as_pixels(levels: DeviceArray, dtype: DType, origin: Any) -> DeviceArray:
    """Spread fractional levels over the dtype's range."""
    return cast(levels / 255, dtype) if kind(dtype) == "f" else saturate(levels + origin if origin else levels, dtype)


def _index(levels: Levels, batch: DeviceArray) -> DeviceArray:
    return u.minimum(levels.numbers, levels.bins - 1) if kind(batch.dtype) == "f" else levels.numbers


@repeatable()
def equalize_hist(image: Any, *, layout: str = "hwc") -> DeviceArray:
    """Spread each channel of each image evenly over the dtype's range, or for floats from 0 to 1.

    This is OpenCV's ``equalizeHist``. A channel of one value stays as it is, and so does a NaN.
    """
    batch, form = as_batch(image, layout)
    levels = as_levels(batch)
    counts = counted(levels.numbers, levels.bins)
    totals = running_totals(counts)
    above = totals - pick_along(counts, first_greatest(counts > 0), 2)  # of the darkest value
    spread = cast(above, FLOAT32) * ratio(levels.bins - 1, cast(above[..., -1:], FLOAT32))
    flat = above[..., -1:] == 0
    if kind(batch.dtype) != "f":
        table = _as_pixels(where(flat, cast(places(batch, levels.bins), FLOAT32), spread), batch.dtype, levels.origin)
        return handed_over(looked_up(levels.numbers, table), form)
    result = looked_up(_index(levels, batch), _as_pixels(u.minimum(spread, 255), batch.dtype, 0))
    return handed_over(where(u.isnan(batch) | flat[:, None, None, :, 0], batch, result), form)


@repeatable()
def clahe(image: Any, clip_limit: float = 40.0, tiles: Any = (8, 8), *, layout: str = "hwc") -> DeviceArray:
    """Equalize each of (rows, columns) ``tiles``, and interpolate between them: OpenCV's CLAHE, for each channel.

    No bin keeps more than ``clip_limit`` times the mean count, which limits the contrast. With 0 there is no limit.
    """
    batch, form = as_batch(image, layout)
    limit, (down, across) = as_number(clip_limit, "clip_limit", 0), as_size(tiles, "tiles")
    (count, height, width, channels), levels = batch.shape, as_levels(batch)
    if down * across > max(1 << 12, height * width):
        raise ArgumentError(f"tiles is how many there are, and {down} by {across} is too many for {height} by {width}")
    numbers, bins = levels.numbers, levels.bins
    if height % down or width % across:
        # OpenCV then extends both axes, even one that the tiles divide.
        numbers = _extended(numbers, down - height % down, across - width % across, form)
    tall, wide = numbers.shape[1] // down, numbers.shape[2] // across
    tiled = numbers.reshape(count, down, tall, across, wide, channels).transpose(0, 1, 3, 2, 4, 5)
    counts = count_levels(tiled, bins)
    if limit:
        counts = _clipped(counts, max(int(min(limit, bins) * tall * wide / bins), 1))
    tables = cast(running_totals(counts), FLOAT32) * float(np.float32(bins - 1) / np.float32(tall * wide))
    floats = kind(batch.dtype) == "f"
    tables = u.minimum(tables, bins - 1) if floats else saturate(tables, numbers.dtype)
    rows, columns = (
        _neighbours(places(batch, height, 2), down, tall),
        _neighbours(places(batch, width, 1), across, wide),
    )
    results = []
    for channel, (pixels, index) in enumerate(zip(planes(batch), planes(_index(levels, batch)), strict=True)):
        values = _as_pixels(_between_tiles(tables[:, :, :, channel], index, rows, columns), batch.dtype, levels.origin)
        results.append(where(u.isnan(pixels), pixels, u.minimum(values, 1)) if floats else values)
    return joined(results, batch.dtype, form)


def _extended(numbers: DeviceArray, below: int, right: int, form: Form) -> DeviceArray:
    if form.planar:
        return pad(numbers.transpose(0, 3, 1, 2), {2: (0, below), 3: (0, right)}, "reflect").transpose(0, 2, 3, 1)
    return pad(numbers, {1: (0, below), 2: (0, right)}, "reflect")


def _clipped(counts: DeviceArray, most: int) -> DeviceArray:
    """Share what is over the limit among all the bins, and its remainder among evenly spaced ones."""
    bins, kept = counts.shape[-1], u.minimum(counts, most)
    excess = primitives.reduce(SUM, counts - kept, (counts.ndim - 1,), INT64, True)
    remainder, level = cast(excess % bins, INT32), places(counts, bins)
    step = bins // u.maximum(remainder, 1)
    return kept + excess // bins + ((level % step == 0) & (level < step * remainder))


def _neighbours(pixels: DeviceArray, tiles: int, size: int) -> _Neighbours:
    position = cast(pixels, FLOAT32) * float(np.float32(1) / size) - 0.5
    first = u.floor(position)
    share, tile = position - first, cast(first, INT32)
    return [(clamp(tile, 0, tiles - 1), 1 - share), (clamp(tile + 1, 0, tiles - 1), share)]


def _between_tiles(tables: DeviceArray, plane: DeviceArray, rows: _Neighbours, columns: _Neighbours) -> DeviceArray:
    """Look each pixel up in the (N, Y, X, bins) tables of the four nearest tiles, and weigh the answers."""
    spread = tables[:, None, None, None]._layout.broadcast((*plane.shape, *tables.shape[1:]))
    source = tables._view(spread, flags=READ_ONLY)

    def along(row: DeviceArray) -> DeviceArray:
        left, right = (primitives.gather(source, (row, column, plane)) * share for column, share in columns)
        return left + right

    upper, lower = (along(row) * share for row, share in rows)
    return upper + lower
