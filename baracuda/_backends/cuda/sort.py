"""Stable sorts along the last axis, in NumPy's order. The kernels are ``kernels/sort_*.cuh``."""

import ctypes
from typing import NamedTuple

import numpy as np

from baracuda import dtypes
from baracuda._backends.cuda.gpu import Gpu
from baracuda._backends.protocol import Task
from baracuda._backends.sections import carving
from baracuda._rounding import ceil_div
from baracuda.dtypes import DType


class Tile(NamedTuple):
    threads: int
    items: int  # of each thread
    resident: int  # blocks that should fit on a multiprocessor, which limits their registers

    @property
    def size(self) -> int:
        return self.threads * self.items


RADIX = 256
_SHARED_BYTES = 48 << 10
_PROGRESS_BYTES = 68
_NARROW_LENGTH = 1 << 30  # shorter rows leave two bits of a 32-bit word for a tile's state
_LOOK_BACK_WINDOW = 4

_COMPARING = Tile(256, 4, 4)
IN_BLOCK = Tile(256, 32, 3)
_COUNTING = Tile(512, 8, 2)
_MOVING = Tile(256, 28, 3)  # with fewer items where they would not fit


def plan_sort(gpu: Gpu, dtype: DType, rows: int, length: int, indices: bool) -> Task:
    """Plan the sorting of each row of a C-contiguous array that is not empty, by ``run(out, source, scratch)``.

    ``out`` takes the sorted values or, with ``indices``, the int64 positions that they came from. It must not
    overlap the source, which is left unchanged.
    """
    # Comparing costs an element a few instructions for each neighbour; a radix pass, about a dozen times as many.
    if length <= min(max(12 * dtype.itemsize, IN_BLOCK.size // RADIX), 128):
        return _plan_short(gpu, "sort_by_comparing", _COMPARING, dtype, rows, length, indices)
    if length <= IN_BLOCK.size:
        return _plan_short(gpu, "sort_in_block", IN_BLOCK, dtype, rows, length, indices)
    return _plan_long(gpu, dtype, rows, length, indices)


def _plan_short(gpu: Gpu, function: str, tile: Tile, dtype: DType, rows: int, length: int, indices: bool) -> Task:
    rows_per_block = min(tile.size // length, ceil_div(rows, gpu.multiprocessors))
    call = instantiate(function, key_order(dtype), indices, tile.threads, tile.items)
    (kernel,) = gpu.build([kernel_source("sort_short.cuh", "ShortRows", tile, call)])
    arguments = (ctypes.c_uint64 * 5)(0, 0, rows, length, rows_per_block)
    launch = gpu.launcher(kernel, ceil_div(rows, rows_per_block), tile.threads, arguments)

    def run(out: int, source: int, scratch: int) -> None:
        arguments[0] = out
        arguments[1] = source
        launch()

    return Task(run)


def _plan_long(gpu: Gpu, dtype: DType, rows: int, length: int, indices: bool) -> Task:
    places = dtype.itemsize
    count_bytes = 4 if length < _NARROW_LENGTH else 8
    order, count = key_order(dtype), f"u{8 * count_bytes}"
    moving = _moving_tile(places, count_bytes, indices)
    tiles = rows * ceil_div(length, moving.size)
    # Enough blocks to fill the machine, and for the 32-bit counters of each not to overflow.
    slices = max(ceil_div(4 * gpu.multiprocessors, rows), length >> 30)
    slices = min(slices, ceil_div(length, _COUNTING.size))

    move = instantiate("move_by_digit", order, count, indices, moving.threads, moving.items, _LOOK_BACK_WINDOW)
    steps = (
        (_COUNTING, rows * slices, instantiate("count_digits", order, count, _COUNTING.threads, _COUNTING.items)),
        (Tile(RADIX, 1, 1), rows * places, instantiate("find_starts", count, places)),
        (moving, min(tiles, moving.resident * gpu.multiprocessors), move),
    )
    kernels = gpu.build([kernel_source("sort_long.cuh", "LongRows", tile, call) for tile, _, call in steps])
    arguments = (ctypes.c_uint64 * 12)(*[0] * 8, rows, length, slices)
    count_digits, find_starts, move_by_digit = (
        gpu.launcher(kernel, blocks, tile.threads, arguments)
        for kernel, (tile, blocks, _) in zip(kernels, steps, strict=True)
    )

    # In the order of LongRows. A sort of single bytes takes one pass, straight from the source to the output.
    spare_elements = rows * length if places > 1 else 0
    sizes = (
        _PROGRESS_BYTES,
        rows * places * RADIX * count_bytes,
        tiles * RADIX * count_bytes,
        spare_elements * places if indices else 0,
        spare_elements * places,
        spare_elements * count_bytes if indices else 0,
    )

    def run(out: int, source: int, *parts: int) -> None:
        progress, starts, statuses, even_keys, odd_keys, odd_indices = parts
        gpu.clear(progress, even_keys - progress)
        arguments[:8] = [out, source, progress, starts, statuses, even_keys if indices else out, odd_keys, odd_indices]
        count_digits()
        find_starts()
        for place in range(places):
            arguments[-1] = place
            move_by_digit()

    return carving(run, sizes, 2 + places)


def _moving_tile(key_bytes: int, count_bytes: int, indices: bool) -> Tile:
    counters = _MOVING.threads // 32 * RADIX * 2 + RADIX * count_bytes + 128
    element_bytes = key_bytes + (count_bytes if indices else 0)
    by_shared_memory = (_SHARED_BYTES - counters) // (_MOVING.threads * element_bytes)
    words = 2 * _MOVING.items - (4 if indices else 0)
    by_registers = words // (1 + ceil_div(key_bytes, 4))  # an item is a key and one more word
    return _MOVING._replace(items=min(by_shared_memory, by_registers))


def key_order(dtype: DType) -> str:
    kind = dtypes.kind(dtype)
    if kind in "bui":
        return f"{'Signed' if kind == 'i' else 'Unsigned'}<u{8 * dtype.itemsize}>"
    if dtype.name.endswith("fnuz"):
        return "UnsignedZeroFloat"
    if dtype.name.endswith("fnu"):
        return "Unsigned<u8>"  # the codes are exponents, and the last is NaN
    if dtype.name.endswith("fn"):
        return "Float<u8, 0x7e>"  # with no infinity, the largest number is the last before NaN
    infinity = np.array(np.inf, dtype).real
    bits = infinity.view(f"u{infinity.itemsize}").item()
    return f"{'Complex' if kind == 'c' else 'Float'}<u{8 * infinity.itemsize}, {bits:#x}>"


def instantiate(template: str, *parameters: str | int) -> str:
    spelled = (str(parameter).lower() if isinstance(parameter, bool) else str(parameter) for parameter in parameters)
    return f"{template}<{', '.join(spelled)}>"


def kernel_source(header: str, arguments: str, tile: Tile, function: str) -> str:
    return (
        f'#include "{header}"\n'
        "using namespace sorting;\n"
        f'extern "C" __global__ void __launch_bounds__({tile.threads}, {tile.resident}) run({arguments} job) {{\n'
        f"    {function}(job);\n"
        "}\n"
    )
