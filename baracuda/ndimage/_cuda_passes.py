"""Choosing the kernels of ``kernels/ndimage/passes.cuh`` for a series of passes. Two may share one."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from baracuda._backends.launching import instance
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, Shape
from baracuda._rounding import ceil_div, round_up
from baracuda.dtypes import INT32, DType
from baracuda.ndimage import _launching
from baracuda.ndimage._arguments import MODES
from baracuda.ndimage._launching import (
    LONGEST_AXIS,
    MOST_CHANNELS,
    MOST_THREADS,
    RUN_LENGTH,
    THREADS,
    TILE_ROWS,
    Columns,
    bits_of,
    cut_columns,
    entries_type,
    even_columns,
    index_type,
    launcher,
    passes_fields,
    register_type,
    whole_warps,
)
from baracuda.ndimage._passes import Pass, Series

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_MOST_FIXED_TAPS = 25  # up to which a kernel is compiled for the length of its window
_MOST_TAPS_FIRST = 5  # of passes across and then down that share a kernel
_MOST_HALO = 128  # elements, in a tile
_MOST_TAPS_IN_TILE = 256
_MOST_TAPS_DOWN = 2048
_PIECES = (2688, 6144)  # the elements of a row that shared memory may hold
_NARROWEST = 9  # of rows that are worth a warp each
_SELECTIONS = {"minimum": "Least", "maximum": "Greatest"}


class _Step(NamedTuple):
    """A pass, with the array seen as planes of ``length`` rows of ``inner`` elements."""

    of: Pass
    length: int
    inner: int
    table: int  # which of the operands holds its weights
    entries: str = ""  # and their type

    @property
    def halo(self) -> int:
        return (self.of.taps - 1) * self.inner

    @property
    def fields(self) -> tuple[int, ...]:
        return self.length, self.of.taps, self.of.lead, MODES.index(self.of.mode), self.of.symmetry or 0

    @property
    def fits_tile(self) -> bool:
        width = self.length * self.inner
        return self.inner <= MOST_CHANNELS and self.halo <= _MOST_HALO and _NARROWEST <= width < LONGEST_AXIS


def _untouched(length: int, inner: int) -> _Step:
    return _Step(Pass("none", 0, 1, 0, "nearest"), length, inner, 0)


def _operation(along: _Step, fixes: bool = True) -> str:
    step = along.of
    fixed = step.taps if fixes and step.taps <= _MOST_FIXED_TAPS else 0
    if step.operation == "none":
        return "Untouched"
    if step.operation == "mean":
        return instance("Mean", fixed)
    if step.operation in _SELECTIONS:
        return instance("Folded", _SELECTIONS[step.operation], fixed)
    if step.operation == "weights":
        pairing = "undecided" if step.symmetry is None else "paired" if step.symmetry else "unpaired"
        return instance("Weighted", along.entries, fixed, pairing)
    return instance("Stepped", step.operation, fixed)


def _commute(series: Series, out: DType) -> bool:
    """Whether the order of the passes makes no difference: between them, integer sums only wrap."""
    operation = series.passes[0].operation
    if operation in _SELECTIONS:
        return True
    exact = series.rounded or (operation == "weights" and series.working == INT32 and out.kind in "iu")
    return exact and all(each.mode != "constant" for each in series.passes)


def _groups(steps: list[_Step], tiled: bool) -> Iterator[tuple[_Step, ...]]:
    """Yield the passes in ones and twos."""
    while steps:
        first, second = steps[0], steps[min(1, len(steps) - 1)]
        down, across = (first, second) if first.of.axis < second.of.axis else (second, first)
        most_taps = _MOST_TAPS_IN_TILE if down is first else _MOST_TAPS_FIRST
        pairs = (
            tiled
            and down.of.axis != across.of.axis
            and down.inner == across.length * across.inner
            and across.fits_tile
            and max(down.of.taps, across.of.taps) <= most_taps
            and TILE_ROWS // 2 <= down.length < LONGEST_AXIS
        )
        yield tuple(steps[: 1 + pairs])
        steps = steps[1 + pairs :]


class _Planner(NamedTuple):
    gpu: "Gpu"
    shape: Shape
    types: str
    itemsize: int
    per_set: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def launcher(
        self, function: str, down: _Step, across: _Step, columns: Columns, most_threads: int, rows: int = TILE_ROWS
    ) -> Callable[..., None]:
        width, row_tiles = down.inner, ceil_div(down.length, rows)
        fields = passes_fields(down.fields, across.fields, width, columns, rows, self.itemsize, self.per_set)
        blocks = self.size // (down.length * width) * row_tiles * columns.tiles
        return launcher(self.gpu, "passes.cuh", "Passes", function, fields, blocks, columns.threads, most_threads)

    def down_rows(self, down: _Step, across: _Step) -> Callable[..., None]:
        operations = _operation(down), _operation(across)
        function = instance("down_rows", self.types, *operations, across.inner, _MOST_TAPS_DOWN)
        return self.launcher(function, down, across, even_columns(down.inner), THREADS)

    def down_and_across(self, down: _Step, across: _Step) -> Callable[..., None]:
        columns = cut_columns(down.inner, across.halo, across.inner, MOST_THREADS)
        operations = _operation(down), _operation(across)
        sizes = across.inner, _MOST_TAPS_IN_TILE, columns.most_threads
        function = instance("down_and_across", self.types, *operations, *sizes)
        return self.launcher(function, down, across, columns, columns.most_threads)

    def across_row(self, across: _Step, capacity: int) -> Callable[..., None]:
        width, run = across.length * across.inner, RUN_LENGTH * across.inner
        runs = ceil_div(width, run * ceil_div(width, THREADS // across.inner * run))
        columns = Columns(runs * run, ceil_div(width, runs * run), whole_warps(runs * across.inner))
        function = instance("across_row", self.types, _operation(across), across.inner, capacity)
        return self.launcher(function, _untouched(1, width), across, columns, THREADS, rows=1)

    def down_any(self, down: _Step) -> Callable[..., None]:
        index = index_type(self.size, down.of.taps)
        function = instance("down_any", self.types, _operation(down, fixes=False), index)
        fields = *(0,) * 5, *down.fields, *(0,) * 5, down.inner, 0, self.per_set, *(0,) * 7, self.size
        return launcher(self.gpu, "passes.cuh", "Passes", function, fields, ceil_div(self.size, THREADS), THREADS)

    def plan(self, group: tuple[_Step, ...], tiled: bool) -> tuple[Callable[..., None], int, int]:
        """Return a launcher, and the operands that hold the weights of its passes down and across."""
        step = group[0]
        if len(group) == 2:
            down, across = sorted(group, key=lambda each: each.of.axis)
            kernel = self.down_and_across if down is step else self.down_rows
            return kernel(down, across), down.table, across.table
        return self.plan_one(step, tiled), step.table, step.table

    def plan_one(self, step: _Step, tiled: bool) -> Callable[..., None]:
        width = step.length * step.inner
        if not tiled or max(step.length, step.inner) >= LONGEST_AXIS:
            return self.down_any(step)
        if step.inner > MOST_CHANNELS:
            fits = step.of.taps <= _MOST_TAPS_DOWN
            return self.down_rows(step, _untouched(1, 1)) if fits else self.down_any(step)
        rows = (self.per_set or self.size) // width
        if step.fits_tile and TILE_ROWS <= rows < LONGEST_AXIS:
            return self.down_and_across(_untouched(rows, width), step)
        capacity = next((each for each in _PIECES if THREADS * RUN_LENGTH + step.halo <= each), None)
        return self.across_row(step, capacity) if capacity and 32 <= width < LONGEST_AXIS else self.down_any(step)


def plan_passes(gpu: "Gpu", out: Layout, x: Layout, *rest: Any) -> Task:
    *weights, series = rest
    per_set = x.size // x.shape[0] if any(len(each.shape) == 2 for each in weights) else 0
    return plan_series(gpu, out, x, series, [entries_type(series.working, each) for each in weights], per_set)


def plan_series(gpu: "Gpu", out: Layout, x: Layout, series: Series, entries: list[str], per_set: int) -> Task:
    """The task takes the output, the input, an address for each of ``entries``, the constant, and scratch memory."""
    shape, passes, tables = x.shape, series.passes, len(entries)
    steps = [
        _Step(
            each, shape[each.axis], math.prod(shape[each.axis + 1 :]), *((index, entries[index]) if tables else (0, ""))
        )
        for index, each in enumerate(passes)
    ]
    if _commute(series, out.dtype):
        steps.sort(key=lambda each: each.of.axis)
    tiled = x.size * max(each.taps for each in passes) >= _launching.TILED_FROM
    groups = list(_groups(steps, tiled))
    working = register_type(series.working)
    between = series.working if series.rounded else out.dtype

    launches = []
    for index, group in enumerate(groups):
        source, target = between if index else x.dtype, out.dtype if index == len(groups) - 1 else between
        has_constant = any(each.of.mode == "constant" for each in group)
        types = instance("Types", source, target, working, series.rounded, has_constant)
        launches.append(_Planner(gpu, shape, types, source.itemsize, per_set).plan(group, tiled))
    room = round_up(x.size * between.itemsize, 256)

    def run(out: int, source: int, *rest: Any) -> None:
        cval, scratch = bits_of(rest[tables]), rest[tables + 1]
        for index, (launch, down, across) in enumerate(launches):
            target = out if index == len(launches) - 1 else scratch + index % 2 * room
            launch(target, source, *((rest[down], rest[across]) if tables else (0, 0)), cval)
            source = target

    return Task(run, min(len(groups) - 1, 2) * room, len(groups))
