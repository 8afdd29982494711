"""Counting the values in each channel of each image, or of each tile of one."""

import math
from typing import TYPE_CHECKING

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy, full
from baracuda._array.operands import runs_kernels
from baracuda._backends.launching import instance, job_launcher, kernel_only
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, dense_strides, intern
from baracuda._ops.reductions import SUM
from baracuda._rounding import ceil_div
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import check_fits
from baracuda.dtypes import INT64, UINT8

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_THREADS = 256  # as in kernels/image/counting.cuh
_CHUNK = 16  # bytes
_FEW_SLOTS, _MANY_SLOTS = 1024, 8192
_MOST_INTERLEAVED = 4
_CHUNKS_PER_SLOT = 4  # in a block's share, so that passing its counts on takes little of its time


def count_levels(levels: DeviceArray, bins: int) -> DeviceArray:
    """Return as (N, Y, X, C, bins) how often each value is in each of (N, Y, X) tiles of (H, W, C).

    The levels are uint8, and then there are 256 bins, or uint16. Those that have no bin are left out.
    """
    engine, shape = levels._layout.engine, levels.shape
    out = check_fits(intern(engine, INT64, (*shape[:3], shape[5], bins)))
    if not out.size or not runs_kernels(levels):
        return _scattered(levels, out)
    # A generated scatter has one histogram in shared memory, where a batch needs one for each image.
    if not _is_interleaved(levels._layout) and levels._layout.strides[4] != 1:
        levels = copy(levels, intern(engine, levels.dtype, shape, dense_strides(shape, (0, 1, 2, 5, 3, 4))))
    return primitives.call(_COUNT, out, (levels,))


def _scattered(levels: DeviceArray, out: Layout) -> DeviceArray:
    counts, bins = full(out, 0), out.shape[-1]
    if out.size:
        target = counts._view(counts[:, :, :, None, None]._layout.broadcast((*levels.shape, bins)))
        if bins >> 8 * levels.itemsize:
            primitives.scatter(target, (levels,), 1, SUM)
        else:
            primitives.scatter(target, (u.minimum(levels, bins - 1),), 1, SUM, where=levels < bins)
    return counts


def _is_interleaved(levels: Layout) -> bool:
    return 1 < levels.shape[5] <= _MOST_INTERLEAVED and levels.strides[4:] == (levels.shape[5], 1)


def _plan(gpu: "Gpu", out: Layout, levels: Layout) -> Task:
    (*tiles, rows, width, depth), (*steps, row_stride, _, channel_stride) = levels.shape, levels.strides
    channels = depth if _is_interleaved(levels) else 1
    groups, length, bins = (*tiles, depth // channels), width * channels, out.shape[-1]
    if row_stride == length:
        rows, length = 1, rows * length
    slots = _FEW_SLOTS if channels * bins <= _FEW_SLOTS else _MANY_SLOTS
    assert levels.dtype != UINT8 or bins == 256
    windows, chunks = ceil_div(channels * bins, slots), (length * levels.dtype.itemsize + 2 * _CHUNK - 2) // _CHUNK
    wanted = ceil_div(2 * gpu.multiprocessors, math.prod(groups) * windows)
    shares = max(ceil_div(rows * chunks, slots * _CHUNKS_PER_SLOT), min(wanted, ceil_div(rows * chunks, _THREADS)))
    per_share = ceil_div(rows * chunks, shares * _THREADS) * _THREADS
    fields = 0, 0, *groups, *steps, channel_stride, rows, row_stride, length, chunks, bins, windows, shares, per_share
    function, blocks = instance("count", levels.dtype, channels, slots), math.prod(groups) * shares * windows
    launch = job_launcher(gpu, "image/counting.cuh", "counting", "Job", function, fields, blocks, _THREADS)

    def run(counts: int, source: int, scratch: int) -> None:
        gpu.clear(counts, out.nbytes)
        launch(counts, source)

    return Task(run)


_COUNT = kernel_only("image histogram", _plan)
