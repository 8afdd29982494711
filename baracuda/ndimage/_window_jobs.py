"""An array and a window as the job of ``kernels/ndimage/windows.cuh``."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from baracuda._backends.launching import divisor, instance
from baracuda._compiler.layout import Layout
from baracuda._rounding import ceil_div
from baracuda.dtypes import DType
from baracuda.ndimage import _launching
from baracuda.ndimage._arguments import MODES
from baracuda.ndimage._launching import (
    LONGEST_AXIS,
    MOST_CHANNELS,
    THREADS,
    TILE_ROWS,
    Columns,
    launcher,
)
from baracuda.ndimage._windows import Filter

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_NARROWEST = 9

Launch = Callable[..., None]


class _Axis(NamedTuple):
    length: int
    taps: int
    lead: int


_ABSENT = _Axis(1, 1, 0)


class Problem(NamedTuple):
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

    def in_tiles(self) -> "Problem | None":
        """Return the problem with at least two axes, and its channels apart from them, if tiles suit it."""
        axes, channels = self.axes, 1
        if len(axes) > 1 and axes[-1].taps == 1 and axes[-1].length <= MOST_CHANNELS:
            axes, channels = axes[:-1], axes[-1].length
        tiled = self._replace(axes=(_ABSENT,) * (2 - len(axes)) + axes, channels=channels)
        plane = tiled.width * tiled.axes[-2].length
        large = self.x.size * self.taps >= _launching.TILED_FROM and tiled.width >= _NARROWEST
        fits = max(tiled.width, self.x.size // tiled.width, self.taps) < LONGEST_AXIS
        return tiled if large and fits and not self.per_set % plane else None

    def launcher(
        self,
        function: str,
        columns: Columns | None = None,
        rows: int = TILE_ROWS,
        most_threads: int = THREADS,
        extended: tuple[str, str, Sequence[int]] | None = None,
    ) -> Launch:
        """Without ``columns``, there is a thread for each element. A job that has further fields is ``extended``."""
        size, tiles, blocks, threads = self.x.size, (0,) * 9, ceil_div(self.x.size, THREADS), THREADS
        if columns:
            row_tiles, threads = ceil_div(self.axes[-2].length, rows), columns.threads
            tiles = self.width, columns.each, rows, *divisor(columns.tiles), *divisor(row_tiles)
            blocks = size // (self.width * self.axes[-2].length) * row_tiles * columns.tiles
        common = *(0,) * 5, MODES.index(self.settings.window.mode), size, self.taps, self.per_set
        header, job, further = extended or ("windows.cuh", instance("Windows", len(self.axes)), ())
        fields = *common, *tiles, *[field for axis in self.axes for field in axis], *further
        return launcher(self.gpu, header, job, function, fields, blocks, threads, most_threads)


def merged_axes(x: Layout, settings: Filter) -> tuple[_Axis, ...]:
    """Return the axes, with neighbours along which the window does not extend as one."""
    axes: list[_Axis] = []
    for axis in map(_Axis, x.shape, settings.window.shape, settings.window.leads):
        if axis.taps == 1 and axes and axes[-1].taps == 1:
            axes[-1] = axis._replace(length=axis.length * axes[-1].length)
        elif axis != _ABSENT:
            axes.append(axis)
    return tuple(axes) or (_ABSENT,)
