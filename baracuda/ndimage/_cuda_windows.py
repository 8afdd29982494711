"""Choosing the kernel of ``kernels/ndimage/windows.cuh`` or ``ranks.cuh`` for a filter that is not separable."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from baracuda._backends.launching import instance
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda.dtypes import DType
from baracuda.ndimage import _launching
from baracuda.ndimage._arguments import MODES
from baracuda.ndimage._cuda_passes import plan_series
from baracuda.ndimage._launching import (
    LONGEST_AXIS,
    MOST_CHANNELS,
    MOST_THREADS,
    SHARED_BYTES,
    THREADS,
    TILE_ROWS,
    Columns,
    bits_of,
    ceil_div,
    cut_columns,
    divisor,
    index_type,
    launcher,
    register_type,
    whole_warps,
)
from baracuda.ndimage._passes import Pass, Series
from baracuda.ndimage._windows import Filter

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_MOST_FIXED_TAPS = 15  # up to which a kernel is compiled for the width of its window
_MOST_CHUNK = 8
_MOST_HALO = 192
_NARROWEST = 9
_MOST_SORTED = {4: 128, 8: 81}  # by the size of a key: what a thread's registers hold
_MOST_RUNS = 384  # a kernel's arguments take at most 4 KiB
_MOST_LINES = 256
_ORDERS = {"minimum": "Least", "maximum": "Greatest", "erosion": "Least", "dilation": "Greatest"}

Launch = Callable[..., None]


class _Axis(NamedTuple):
    length: int
    taps: int
    lead: int


_ABSENT = _Axis(1, 1, 0)


class _Problem(NamedTuple):
    gpu: "Gpu"
    out: DType
    x: Layout
    settings: Filter
    axes: tuple[_Axis, ...]
    channels: int = 1

    @property
    def taps(self) -> int:
        return math.prod(self.settings.window.shape)

    @property
    def per_set(self) -> int:
        return self.x.size // self.x.shape[0] if self.settings.sets else 0

    @property
    def width(self) -> int:
        return self.axes[-1].length * self.channels

    @property
    def halo(self) -> int:
        return (self.axes[-1].taps - 1) * self.channels

    def in_tiles(self) -> "_Problem | None":
        """Return the problem with at least two axes, and its channels apart from them, if tiles suit it."""
        axes, channels = self.axes, 1
        if len(axes) > 1 and axes[-1].taps == 1 and axes[-1].length <= MOST_CHANNELS:
            axes, channels = axes[:-1], axes[-1].length
        tiled = self._replace(axes=(_ABSENT,) * (2 - len(axes)) + axes, channels=channels)
        plane = tiled.width * tiled.axes[-2].length
        large = self.x.size * self.taps >= _launching.TILED_FROM and tiled.width >= _NARROWEST
        fits = max(tiled.width, tiled.axes[-2].length, self.x.size // plane, self.taps) < LONGEST_AXIS
        return tiled if large and fits and not self.per_set % plane else None

    def launcher(
        self,
        function: str,
        columns: Columns | None = None,
        rows: int = TILE_ROWS,
        most_threads: int = THREADS,
        ranks: Sequence[int] = (),
    ) -> Launch:
        """Without ``columns``, there is a thread for each element. ``ranks`` are the further fields of that job."""
        size, tiles, blocks, threads = self.x.size, (0,) * 9, ceil_div(self.x.size, THREADS), THREADS
        if columns:
            row_tiles, threads = ceil_div(self.axes[-2].length, rows), columns.threads
            tiles = self.width, columns.each, rows, *divisor(columns.tiles), *divisor(row_tiles)
            blocks = size // (self.width * self.axes[-2].length) * row_tiles * columns.tiles
        common = *(0,) * 5, MODES.index(self.settings.window.mode), size, self.taps, self.per_set
        fields = *common, *tiles, *[field for axis in self.axes for field in axis], *ranks
        if ranks:
            header, job = "ranks.cuh", instance("Ranks", len(self.axes), len(ranks) - 4)
        else:
            header, job = "windows.cuh", instance("Windows", len(self.axes))
        return launcher(self.gpu, header, job, function, fields, blocks, threads, most_threads)


def _merged(x: Layout, settings: Filter) -> tuple[_Axis, ...]:
    """Return the axes, with neighbours along which the window does not extend as one."""
    axes: list[_Axis] = []
    for axis in map(_Axis, x.shape, settings.window.shape, settings.window.leads):
        if axis.taps == 1 and axes and axes[-1].taps == 1:
            axes[-1] = axis._replace(length=axis.length * axes[-1].length)
        elif axis != _ABSENT:
            axes.append(axis)
    return tuple(axes) or (_ABSENT,)


def _step(settings: Filter) -> str:
    working = register_type(settings.working)
    if settings.operation == "weights":
        return instance("Products", working)
    return instance("Extremes", working, _ORDERS[settings.operation])


def _plan_steps(problem: _Problem) -> Launch:
    settings = problem.settings
    types = problem.x.dtype, problem.out, _step(settings), settings.rounded
    tiled = problem.in_tiles()
    if tiled is None or tiled.halo > _MOST_HALO:
        return problem.launcher(instance("any_window", *types, index_type(problem.x.size, problem.taps)))
    down, across = tiled.axes[-2:]
    columns = cut_columns(tiled.width, tiled.halo, tiled.channels)
    fixed = across.taps if across.taps <= _MOST_FIXED_TAPS else 0
    chunk = ceil_div(down.taps, ceil_div(down.taps, _MOST_CHUNK))
    sizes = fixed, chunk, tiled.channels, columns.most_threads
    function = instance("tiled_window", *types, settings.window.mode == "constant", *sizes)
    return tiled.launcher(function, columns, most_threads=columns.most_threads)


def _rank_tile(problem: _Problem, key_bytes: int) -> tuple[Columns, int] | None:
    """Return the columns and rows of the largest tile whose windows fit in shared memory."""
    down, halo = problem.axes[-2], problem.halo
    planes = problem.taps // (down.taps * problem.axes[-1].taps)
    for most_threads, most_rows in (MOST_THREADS, 8), (160, 8), (96, 8), (64, 8), (64, 4), (64, 2), (32, 2):
        rows = min(most_rows, down.length + down.length % 2 if down.length > 1 else 1)
        if 4 * halo <= most_threads:
            columns = cut_columns(problem.width, halo, problem.channels, most_threads)
        else:
            each = min(whole_warps(problem.width), most_threads)
            columns = Columns(each, ceil_div(problem.width, each), each)
        lines = planes * (rows + down.taps - 1)
        if lines <= _MOST_LINES and lines * (columns.each + halo) * key_bytes <= SHARED_BYTES - 8 * _MOST_LINES:
            return columns, rows
    return None


def _runs(places: list[int], step: int) -> list[int]:
    """Return the runs of places a step apart, each as its first with its length in the upper half."""
    runs: list[int] = []
    for before, place in zip([None, *places], places, strict=False):
        if before == place - step:
            runs[-1] += 1 << 32
        else:
            runs.append(place + (1 << 32))
    return runs


def _plan_tiled_rank(problem: _Problem) -> Launch | None:
    settings, key_bytes = problem.settings, max(problem.x.dtype.itemsize, 4)
    assert settings.footprint is not None
    if (tile := _rank_tile(problem, key_bytes)) is None:
        return None
    (columns, rows), (down, across) = tile, problem.axes[-2:]
    footprint = settings.footprint.array.reshape(-1, down.taps, across.taps)
    pitch, per_plane = columns.each + problem.halo, rows + down.taps - 1
    plane, row, pixel = np.nonzero(footprint)
    places = ((plane * per_plane + row) * pitch + pixel * problem.channels).tolist()
    if len(places) <= _MOST_SORTED[key_bytes]:
        upper, lower = set(places), {place + pitch for place in places}
        common = upper & lower if rows > 1 and upper & lower else upper
        way = instance("Network", settings.rank, len(common), len(upper - common))
        places = sorted(common) + (sorted(upper - common) + sorted(lower - common) if common != upper else [])
        listed = places
    else:
        way, places = instance("Bisection", problem.channels), _runs(places, problem.channels)
        if len(places) > _MOST_RUNS:
            return None
        listed = places + [0] * ((32 if len(places) <= 32 else _MOST_RUNS) - len(places))
    lines = len(footprint) * per_plane
    room = next(
        each for each in (14 << 10, 26 << 10, SHARED_BYTES - 8 * _MOST_LINES) if lines * pitch * key_bytes <= each
    )
    function = instance("tiled_rank", problem.x.dtype, way, problem.channels, room // key_bytes, _MOST_LINES)
    ranks = settings.rank, len(footprint), pitch, len(places), *listed
    return problem.launcher(function, columns, rows, columns.most_threads, ranks)


def _plan_rank(problem: _Problem) -> Launch:
    tiled = problem.in_tiles()
    if tiled is not None and (launch := _plan_tiled_rank(tiled)) is not None:
        return launch
    function = instance("any_rank", problem.x.dtype, index_type(problem.x.size, problem.taps))
    return problem.launcher(function, ranks=(problem.settings.rank, 0, 0, 0, 0))


def plan_window(gpu: "Gpu", out: Layout, x: Layout, *rest: Any) -> Task:
    settings: Filter = rest[-1]
    problem, window = _Problem(gpu, out.dtype, x, settings, _merged(x, settings)), settings.window
    if settings.operation in ("erosion", "dilation"):
        types = x.dtype, out.dtype, _ORDERS[settings.operation], index_type(x.size, problem.taps)
        launch = problem.launcher(instance("with_heights", *types))
        return Task(lambda out, x, flags, heights, cval, _: launch(out, x, flags, heights, bits_of(cval)))
    extended = [axis for axis, taps in enumerate(window.shape) if taps > 1]
    if settings.operation != "rank" and len(extended) == 1:
        step = Pass(_step(settings), extended[0], problem.taps, window.leads[extended[0]], window.mode)
        return plan_series(gpu, out, x, Series((step,), settings.working, settings.rounded), 1, problem.per_set)
    launch = _plan_rank(problem) if settings.operation == "rank" else _plan_steps(problem)
    return Task(lambda out, x, entries, cval, _: launch(out, x, entries, 0, bits_of(cval)))
