"""Which routine suits a stack on a GPU. The thresholds come from ``tests/benchmarks/solver.py`` on an H200.

"standard" gives the whole card to one matrix after another. "batched" gives each matrix a small part of it, and so
wins when there are enough matrices for their size.
"""

import math
from typing import Any

from baracuda._compiler.layout import Shape
from baracuda._routines.arguments import as_choice

STANDARD, BATCHED, JACOBI, POLAR = "standard", "batched", "jacobi", "polar"
TINY = 8  # the most rows of a matrix that one thread holds in its registers
JACOBI_BATCHED = 32  # the most rows and columns that cuSOLVER's batched Jacobi methods take


def as_method(method: Any, *others: str) -> str | None:
    return None if method is None else as_choice(method, "method", (None, STANDARD, BATCHED, *others))


def _split(shape: Shape) -> tuple[int, int, int]:
    """Return the number of matrices, their long side and their short one."""
    return math.prod(shape[:-2]), max(shape[-2:]), min(shape[-2:])


def for_elimination(shape: Shape) -> str:
    """For LU and Cholesky."""
    count, long, _ = _split(shape)
    return BATCHED if count > 1 and long <= min(512, 64 * count) else STANDARD


def carries_sides(shape: Shape, sides: Shape) -> bool:
    """Whether right-hand sides join a matrix as further columns, so that factorizing it substitutes forward too."""
    return len(shape) == len(sides) == 2 and 8 * sides[-1] <= shape[-1] >= 1024


def for_qr(shape: Shape) -> str:
    count, long, short = _split(shape)
    return BATCHED if long * short <= min(512**2, 8192 * count) else STANDARD


def squares_first(shape: Shape) -> bool:
    """Whether a long matrix is made square by QR. cuSOLVER's workspace can grow as the long side's square."""
    return max(shape[-2:]) > 32


def for_svd(shape: Shape, vectors: bool, captured: bool = False) -> str:
    """cuSOLVER's Jacobi methods are never chosen: they gain little, and their errors are ten times as large."""
    count, long, short = _split(shape)
    most = 6144 * count if vectors else 64 + 4096 * (count - 1)
    if captured and long * short <= 512**2:  # the other methods wait for the device
        return BATCHED
    if long * short <= min(512**2, most) and long <= 256 * min(count, 8):
        return BATCHED
    return POLAR if short >= (64 if vectors else 192) and long < 2 * short else STANDARD


def for_eigh(shape: Shape, vectors: bool, captured: bool = False) -> str:
    count, n, _ = _split(shape)
    if captured and n <= 4096 and (count == 1 or n > JACOBI_BATCHED):  # only the batched routines never wait
        return BATCHED
    if count == 1:
        return BATCHED if not vectors and 128 <= n <= 4096 else STANDARD
    return JACOBI if n <= JACOBI_BATCHED else BATCHED if n <= max(128, min(512, 24 * count)) else STANDARD


def for_eig(shape: Shape) -> str:
    count, n, _ = _split(shape)
    return BATCHED if n * n <= min(256**2, 3072 * count) else STANDARD
