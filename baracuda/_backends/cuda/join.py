"""Joining many small arrays in one launch. The kernel is ``kernels/join.cuh``."""

import ctypes
import itertools
import math
import struct
from collections.abc import Sequence

from baracuda._backends.cuda.gpu import Gpu
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda.dtypes import kind

_THREADS = 256
_WORDS_PER_THREAD = 8
_WORD_TYPES = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "unsigned long long"}


def plan_join(gpu: Gpu, out: Layout, pieces: Sequence[Layout], axis: int, capacity: int) -> Task:
    """Plan the joining of at most ``capacity`` C-contiguous arrays of one dtype, by ``run(out, *pieces, scratch)``.

    The result is not empty, and has fewer than 2**31 elements.
    """
    # Another library's complex numbers may be aligned only as their parts are.
    word = out.dtype.itemsize // (2 if kind(out.dtype) == "c" else 1)
    rows = math.prod(out.shape[:axis])
    edges = list(itertools.accumulate((piece.nbytes // word // rows for piece in pieces), initial=0))
    blocks_per_piece = -(-max(piece.nbytes for piece in pieces) // (word * _THREADS * _WORDS_PER_THREAD))
    (kernel,) = gpu.build(
        [
            '#include "join.cuh"\n'
            f'extern "C" __global__ void run(joining::Pieces<{capacity}> job) {{\n'
            f"    joining::join<{_WORD_TYPES[word]}>(job);\n"
            "}\n"
        ]
    )
    arguments = (ctypes.c_uint64 * (1 + capacity + (capacity + 5) // 2))()
    struct.pack_into(f"{3 + len(edges)}I", arguments, 8 * (1 + capacity), rows, edges[-1], blocks_per_piece, *edges)
    launch = gpu.launcher(kernel, len(pieces) * blocks_per_piece, _THREADS, arguments)

    def run(*addresses: int) -> None:
        arguments[: len(addresses) - 1] = list(addresses[:-1])
        launch()

    return Task(run)
