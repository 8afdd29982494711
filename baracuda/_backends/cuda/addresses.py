"""The lists of addresses that the vendors' batched routines take. The kernel is ``kernels/addresses.cuh``."""

import ctypes
import math
from collections.abc import Callable, Sequence

from baracuda._backends.cuda.gpu import Gpu
from baracuda._rounding import ceil_div

ADDRESS_BYTES = 8
_THREADS = 128


def split_stack(count: int, elements: int, most_matrices: int, most_elements: int) -> list[tuple[int, int]]:
    """Return the first matrix and the number of matrices for each call of a batched routine with these limits."""
    most = max(1, min(most_matrices, most_elements // elements))
    return [(first, min(most, count - first)) for first in range(0, count, most)]


def address_lister(gpu: Gpu, step: int | Sequence[int], count: int | Sequence[int]) -> Callable[[int, int], None]:
    """Return ``run(out, first)``, which writes the addresses of ``count`` matrices that are ``step`` bytes apart.

    For a stack with several axes, give a step and a count for each. The list is then in C order. No count is zero.
    """
    steps = [step] if isinstance(step, int) else list(step) or [0]
    lengths = [count] if isinstance(count, int) else list(count) or [1]
    source = (
        '#include "addresses.cuh"\n'
        f'extern "C" __global__ void run(addresses::Stack<{len(steps)}> stack) {{ addresses::list(stack); }}\n'
    )
    total = math.prod(lengths)
    arguments = (ctypes.c_int64 * (3 + 2 * len(steps)))(0, 0, total, *lengths, *steps)
    launch = gpu.launcher(gpu.build([source])[0], ceil_div(total, _THREADS), _THREADS, arguments)

    def run(out: int, first: int) -> None:
        arguments[0], arguments[1] = out, first
        launch()

    return run
