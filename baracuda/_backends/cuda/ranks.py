"""Searching, selecting and partitioning rows. The kernels are ``kernels/search.cuh`` and ``select.cuh``."""

import ctypes

from baracuda._backends.cuda.gpu import Gpu
from baracuda._backends.cuda.sort import (
    IN_BLOCK,
    RADIX,
    Tile,
    instantiate,
    kernel_source,
    key_order,
    plan_sort,
)
from baracuda._backends.protocol import Task
from baracuda._backends.sections import carving
from baracuda._compiler.layout import Layout, intern
from baracuda._rounding import ceil_div
from baracuda.dtypes import FACTS, UINT8, DType, kind

_SEARCHING = Tile(256, 4, 4)
_NARROW_SIZE = 1 << 31

_SELECTING = Tile(512, 16, 2)  # with half as many items of 64 bits
_MEETING_BYTES = 8 * (5 + 3 * 32)
_KEPT_SHARE = 8  # there is room to set aside one element in this many


def plan_search(gpu: Gpu, out: Layout, ordered: Layout, values: Layout, compared: DType, side: str) -> Task:
    """Plan ``run(out, ordered, values, scratch)``, as ``ordering.SEARCH`` describes it."""
    length = ordered.shape[-1]
    rows = ordered.size // length
    names = (FACTS[dtype].c_name for dtype in (compared, ordered.dtype, values.dtype, out.dtype))
    types = [name if name == "bool" else f"bc::{name}" for name in names]
    index = "u32" if max(ordered.size, out.size) < _NARROW_SIZE else "u64"
    call = instantiate("search", key_order(compared), *types, index, f"Side::{side}", rows > 1, *_SEARCHING[:2])
    (kernel,) = gpu.build([kernel_source("search.cuh", "Searches", _SEARCHING, call)])
    arguments = (ctypes.c_uint64 * 6)(0, 0, 0, length, out.size, out.size // rows)
    launch = gpu.launcher(kernel, ceil_div(out.size, _SEARCHING.size), _SEARCHING.threads, arguments)

    def run(out: int, ordered: int, values: int, scratch: int) -> None:
        arguments[:3] = [out, ordered, values]
        launch()

    return Task(run)


def plan_select(gpu: Gpu, values: Layout, ranks: Layout) -> Task:
    """Plan ``run(out, values, ranks, scratch)``, as ``ordering.SELECT`` describes it."""
    length, count, width = values.shape[-1], ranks.shape[-1], values.dtype.itemsize
    rows = values.size // length
    tile = _SELECTING._replace(items=_SELECTING.items // 2) if width == 8 else _SELECTING
    # Enough blocks to fill the machine, and for the 32-bit counters of each not to overflow.
    slices = min(ceil_div(4 * gpu.multiprocessors, rows), length // (2 * tile.size))
    slices = max(slices, ceil_div(length, 1 << 30))
    blocks, passes = rows * slices, width if slices > 1 else 1
    capacity = length // slices // _KEPT_SHARE if width > 2 else 0

    call = instantiate("select_ranks", key_order(values.dtype), "u64" if width == 8 else "u32", *tile[:2])
    (kernel,) = gpu.build([kernel_source("select.cuh", "Selection", tile, call)])
    rank_stride = count if ranks.size > count else 0
    arguments = (ctypes.c_uint64 * 13)(*[0] * 7, length, count, rank_stride, slices, capacity)
    launch = gpu.launcher(kernel, blocks, tile.threads, arguments)

    # The offsets of the parts of the scratch memory, in the order of Selection.
    totals = kept_sizes = kept = 0
    if slices > 1:
        totals = rows * _MEETING_BYTES
        kept_sizes = totals + rows * count * RADIX * 8
        kept = kept_sizes + blocks * 8

    def run(out: int, values: int, ranks: int, scratch: int) -> None:
        if kept:
            gpu.clear(scratch, kept)
        arguments[:7] = [out, values, ranks, scratch, scratch + totals, scratch + kept_sizes, scratch + kept]
        for number in range(passes):
            arguments[-1] = number
            launch()

    return Task(run, kept + blocks * capacity * width, passes)


def plan_argpartition(gpu: Gpu, values: Layout, ranks: Layout) -> Task:
    """Plan ``run(out, values, ranks, scratch)``, as ``ordering.ARGPARTITION`` describes it.

    It selects the pivots, grades each element against them in a byte, and sorts the grades, which takes one pass.
    """
    dtype, length = values.dtype, values.shape[-1]
    rows = values.size // length
    if length <= IN_BLOCK.size or dtype.itemsize <= 2 or kind(dtype) == "c":
        return plan_as_sort(gpu, values, indices=True)
    pivots, grades = intern(values.engine, dtype, (rows, ranks.size)), intern(values.engine, UINT8, values.shape)
    select = plan_select(gpu, values, ranks)
    grade = plan_search(gpu, grades, pivots, values, dtype, "graded")
    sort = plan_sort(gpu, UINT8, rows, length, True)
    sizes = (max(select.scratch, sort.scratch), pivots.nbytes, grades.nbytes)

    def run(out: int, values: int, ranks: int, scratch: int, pivots: int, grades: int) -> None:
        select.run(pivots, values, ranks, scratch)
        grade.run(grades, pivots, values, scratch)
        sort.run(out, grades, scratch)

    return carving(run, sizes, select.launches + grade.launches + sort.launches)


def plan_as_sort(gpu: Gpu, values: Layout, indices: bool) -> Task:
    """Plan a partition that ignores its ranks: a sorted row is partitioned at all of them."""
    length = values.shape[-1]
    sort = plan_sort(gpu, values.dtype, values.size // length, length, indices)
    return sort._replace(run=lambda out, values, ranks, scratch: sort.run(out, values, scratch))
