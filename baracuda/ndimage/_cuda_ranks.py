"""Choosing the kernel of ``kernels/ndimage/ranks.cuh`` for a rank filter."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from baracuda._backends.launching import instance
from baracuda._rounding import ceil_div
from baracuda.dtypes import DType, kind
from baracuda.ndimage._launching import (
    MOST_THREADS,
    SHARED_BYTES,
    Columns,
    cut_columns,
    index_type,
    whole_warps,
)
from baracuda.ndimage._window_jobs import Launch, Problem

_MOST_SORTED = {4: 128, 8: 81}  # by the size of a key: what a thread's registers hold
_HISTOGRAM_FROM = 82  # elements
_HISTOGRAM_THREADS = 64
_MOST_RUNS = 384  # a kernel's arguments take at most 4 KiB
_MOST_LINES = 256
_MOST_BYTES = SHARED_BYTES - 4 * _MOST_LINES
# The threads and rows of a tile, from the best to the smallest.
_TILES = (MOST_THREADS, 8), (160, 8), (96, 8), (64, 8), (64, 4), (64, 2), (32, 2)
_HISTOGRAM_TILES = [(_HISTOGRAM_THREADS, rows) for rows in (64, 32, 16, 8)]


class _Tile(NamedTuple):
    columns: Columns
    rows: int
    pitch: int
    planes: int
    capacity: int  # keys
    upper: set[int]  # the places of a window's elements
    lower: set[int]  # and of the next one's


def _tile(
    problem: Problem, shapes: Iterable[tuple[int, int]], key_bytes: int, most_bytes: int, halves: int = 1
) -> _Tile | None:
    """Return the first tile whose windows fit in shared memory. A key may hold an element of each of its halves."""
    assert problem.settings.footprint is not None
    (down, across), halo = problem.axes[-2:], problem.halo
    footprint = problem.settings.footprint.array.reshape(-1, down.taps, across.taps)
    width = ceil_div(problem.width, halves)
    for most_threads, most_rows in shapes:
        rows = min(most_rows, down.length + down.length % 2 if down.length > 1 else 1)
        if 4 * halo <= most_threads and most_threads > _HISTOGRAM_THREADS:
            columns = cut_columns(width, halo, problem.channels, most_threads)
        else:
            each = min(whole_warps(width), most_threads)
            columns = Columns(each, ceil_div(width, each), each)
        pitch, per_plane = columns.each + halo, rows + down.taps - 1
        lines = len(footprint) * per_plane
        if lines <= _MOST_LINES and (needed := lines * pitch * key_bytes) <= most_bytes:
            room = min(each for each in (7 << 10, 14 << 10, 26 << 10, most_bytes) if needed <= each)
            plane, row, pixel = np.nonzero(footprint)
            places = (plane * per_plane + row) * pitch + pixel * problem.channels
            windows = set(places.tolist()), set((places + pitch).tolist())
            columns = columns._replace(each=columns.each * halves)
            return _Tile(columns, rows, pitch, len(footprint), room // key_bytes, *windows)
    return None


def _runs(places: set[int], step: int) -> list[int]:
    """Return the runs of places a step apart, each as its first with its length in the upper half."""
    runs: list[int] = []
    for place in sorted(places):
        if runs and place == (runs[-1] & 0xFFFFFFFF) + (runs[-1] >> 32) * step:
            runs[-1] += 1 << 32
        else:
            runs.append(place + (1 << 32))
    return runs


def _launcher(problem: Problem, tile: _Tile, key: str, way: str, counts: Sequence[int], listed: list[int]) -> Launch:
    sizes, has_constant = (problem.channels, tile.capacity, _MOST_LINES), problem.settings.window.mode == "constant"
    function = instance("tiled_rank", problem.x.dtype, key, way, has_constant, *sizes)
    fields = problem.settings.rank, tile.planes, tile.pitch, *counts, *listed
    job = instance("Ranks", len(problem.axes), len(listed))
    return problem.launcher(function, tile.columns, tile.rows, tile.columns.most_threads, ("ranks.cuh", job, fields))


def _by_runs(problem: Problem, tile: _Tile, key: str, way: str, *parts: set[int]) -> Launch | None:
    runs = [_runs(each, problem.channels) for each in parts]
    listed = [run for each in runs for run in each]
    if len(listed) > _MOST_RUNS:
        return None
    listed += [0] * ((64 if len(listed) <= 64 else _MOST_RUNS) - len(listed))
    return _launcher(problem, tile, key, way, list(map(len, runs)), listed)


def _is_byte(dtype: DType) -> bool:
    return dtype.itemsize == 1 and kind(dtype) != "f"


def _by_histogram(problem: Problem, count: int) -> Launch | None:
    dtype, bits = problem.x.dtype, 8 if count < 256 else 16
    if not _is_byte(dtype) or not _HISTOGRAM_FROM <= count < 1 << 16:
        return None
    tile = _tile(problem, _HISTOGRAM_TILES, 1, _MOST_BYTES - 32 * bits * _HISTOGRAM_THREADS)
    # It pays only if a window keeps most of its elements from one row to the next.
    if tile is None or tile.rows < 4 or 2 * len(tile.upper & tile.lower) < count:
        return None
    key, way = "i8" if kind(dtype) == "i" else "u8", instance("Histogram", problem.channels, bits, _HISTOGRAM_THREADS)
    return _by_runs(problem, tile, key, way, tile.upper, tile.upper - tile.lower, tile.lower - tile.upper)


def _by_comparing(problem: Problem, count: int) -> Launch | None:
    key, key_bytes = instance("Key", problem.x.dtype), max(problem.x.dtype.itemsize, 4)
    sorts = count <= _MOST_SORTED[key_bytes]
    key, halves = ("TwoBytes", 2) if sorts and _is_byte(problem.x.dtype) else (key, 1)
    if (tile := _tile(problem, _TILES, key_bytes, _MOST_BYTES, halves)) is None:
        return None
    if not sorts:
        return _by_runs(problem, tile, key, instance("Bisection", problem.channels), tile.upper, set(), set())
    common = tile.upper & tile.lower
    parts = [common, tile.upper - common, tile.lower - common] if common and tile.rows > 1 else [tile.upper]
    way = instance("Network", problem.settings.rank, len(parts[0]), count - len(parts[0]))
    return _launcher(problem, tile, key, way, (0, 0, 0), [place for each in parts for place in sorted(each)])


def plan_rank(problem: Problem) -> Launch:
    assert problem.settings.footprint is not None
    tiled, count = problem.in_tiles(), int(np.count_nonzero(problem.settings.footprint.array))
    if tiled is not None and (launch := _by_histogram(tiled, count) or _by_comparing(tiled, count)):
        return launch
    function = instance("any_rank", problem.x.dtype, index_type(problem.x.size, problem.taps))
    job = instance("Ranks", len(problem.axes), 1)
    return problem.launcher(function, extended=("ranks.cuh", job, (problem.settings.rank, *(0,) * 6)))
