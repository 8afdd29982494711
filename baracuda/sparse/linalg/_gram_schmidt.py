"""Orthogonalizing a vector against the first rows of a basis.

Most of a Krylov vector usually lies along the last two rows, so those parts go first. One classical pass over all the
rows is then enough, unless it removes over half of what was left, and so a second follows (Daniel, Gragg, Kaufman and
Stewart). The device decides that by itself. The number of rows is a scalar, so one plan serves every step, where
array code would be planned and compiled for each.
"""

from typing import Any

import numpy as np

from baracuda._backends.launching import instance
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._backends.sections import carving
from baracuda._compiler.layout import Layout
from baracuda._rounding import ceil_div
from baracuda.sparse._launching import THREADS, launcher

_PER_WARP = 256  # as in the kernel
_STAGES = 4


def _on_host(basis: np.ndarray, given: np.ndarray, *rest: Any) -> None:
    *weighted, count = rest
    length = len(given)
    vectors, duals = basis[:count, :length], (weighted[0] if weighted else basis)[:count, :length]
    w, coefficients = basis[count, :length], basis[count, length : length + count + 1]
    w[...], coefficients[...] = given, 0

    def remove(first: int) -> float:
        parts = (duals[first:] @ w.conj()).conj()
        w[...] -= parts @ vectors[first:]
        coefficients[first:count] += parts
        return np.vdot(parts, parts).real

    remove(max(count - 2, 0))
    squared = np.vdot(w, w).real
    if 2 * remove(0) > squared or weighted:
        remove(0)
    coefficients[count] = norm = np.sqrt(np.vdot(w, w).real)
    if not weighted:
        w *= 1 / norm if norm > 0 else 0


def _on_cuda(gpu: Any, basis: Layout, given: Layout, *weighted: Layout) -> Task:
    rows, warps = basis.shape[0], ceil_div(given.size, _PER_WARP)
    fields = (*[0] * 7, given.size, basis.strides[0], rows, warps, len(weighted))
    sweep, add_up, finish = (
        launcher(gpu, "gram_schmidt", instance("Sweep", basis.dtype), function, threads, fields)
        for function, threads in (("sweep", 32 * warps), ("add_up", THREADS * rows), ("finish", 32 * warps))
    )

    def run(vectors: int, w: int, *rest: Any) -> None:
        *duals, count, sums, partials = rest
        job = (int(count), vectors, duals[0] if duals else vectors, w, sums, partials)
        for stage in range(_STAGES):
            sweep(stage, *job)
            add_up(stage, *job)
        finish(_STAGES, *job)

    return carving(run, [rows * count * basis.dtype.itemsize for count in (_STAGES, warps)], 2 * _STAGES + 1)


# It takes the basis, the vector, for a weighted product the weighted rows, and the number of the row to fill. That row
# gets the vector, normalized unless the product is weighted, then its part along each earlier row, then its norm.
GRAM_SCHMIDT = Procedure("gram-schmidt", _on_host, _on_cuda)
