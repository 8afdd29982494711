"""Joining many small arrays, or a few with short rows, in one launch. The kernels are ``kernels/join.cuh``."""

import ctypes
import itertools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

from baracuda._backends.cuda.gpu import Gpu
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._rounding import ceil_div
from baracuda.dtypes import kind

_THREADS = 256
_WORDS_PER_THREAD = 8
_TILE_BYTES = 12 << 10  # these two as in kernels/join.cuh
_MOST_INTERLEAVED = 32
_WORD_TYPES = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "unsigned long long"}


def _as_matrices(out: Layout, pieces: Sequence[Layout], axis: int) -> tuple[int, int, list[int]]:
    """Return the bytes in a word, the number of rows, and the column of words at which each piece begins."""
    # Another library's complex numbers may be aligned only as their parts are.
    word = out.dtype.itemsize // (2 if kind(out.dtype) == "c" else 1)
    rows = math.prod(out.shape[:axis])
    return word, rows, list(itertools.accumulate((piece.nbytes // word // rows for piece in pieces), initial=0))


def plan_join(gpu: Gpu, out: Layout, pieces: Sequence[Layout], axis: int, capacity: int) -> Task:
    """Plan the joining of at most ``capacity`` C-contiguous arrays of one dtype, by ``run(out, *pieces, scratch)``.

    The result is not empty, and has fewer than 2**31 elements.
    """
    word, rows, edges = _as_matrices(out, pieces, axis)
    blocks_per_piece = ceil_div(max(piece.nbytes for piece in pieces), word * _THREADS * _WORDS_PER_THREAD)
    kernel = _build(gpu, f"Pieces<{capacity}>", f"join<{_WORD_TYPES[word]}>")
    arguments = (ctypes.c_uint64 * (1 + capacity + (capacity + 5) // 2))()
    struct.pack_into(f"{3 + len(edges)}I", arguments, 8 * (1 + capacity), rows, edges[-1], blocks_per_piece, *edges)
    launch = gpu.launcher(kernel, len(pieces) * blocks_per_piece, _THREADS, arguments)
    return _task(launch, arguments)


def plan_join_rows(gpu: Gpu, out: Layout, pieces: Sequence[Layout], axis: int) -> Task:
    """The same for up to 32 arrays of any size, none empty, where a row of the result has at most a few kilobytes."""
    word, rows, edges = _as_matrices(out, pieces, axis)
    rows_per_block = _TILE_BYTES // (word * edges[-1])
    kernel = _build(gpu, "Rows", f"join_rows<{_WORD_TYPES[word]}, {_THREADS}>")
    arguments = (ctypes.c_uint64 * (2 + _MOST_INTERLEAVED + (_MOST_INTERLEAVED + 4) // 2))()
    settings = rows, rows_per_block, len(pieces), *edges
    struct.pack_into(f"Q{2 + len(edges)}i", arguments, 8 * (1 + _MOST_INTERLEAVED), *settings)
    return _task(gpu.launcher(kernel, ceil_div(rows, rows_per_block), _THREADS, arguments), arguments)


def _build(gpu: Gpu, job: str, function: str) -> Any:
    entry = f'extern "C" __global__ void __launch_bounds__({_THREADS}) run(const joining::{job} job)'
    return gpu.build([f'#include "join.cuh"\n{entry} {{ joining::{function}(job); }}\n'])[0]


def _task(launch: Callable[[], None], arguments: ctypes.Array[ctypes.c_uint64]) -> Task:
    def run(*addresses: int) -> None:
        arguments[: len(addresses) - 1] = list(addresses[:-1])
        launch()

    return Task(run)
