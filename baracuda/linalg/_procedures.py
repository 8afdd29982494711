"""The factorizations that a library computes: NumPy's LAPACK on the CPU, and cuSOLVER or cuBLAS on a GPU.

Each function takes stacks that are not empty, and records one procedure. It returns views of what that fills, and
last LAPACK's status word for each matrix, which is zero for success. None of them waits.
"""

import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank, copy
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._routines.arguments import check_fits
from baracuda.dtypes import COMPLEX128, FLOAT64, INT32, UINT8, DType
from baracuda.linalg import _cpu
from baracuda.linalg._arguments import working_dtype
from baracuda.linalg._packing import column_major, offsets_of

_SMALL = 32  # the most rows and columns that cuSOLVER's batched Jacobi methods take


def _cuda() -> Any:
    return importlib.import_module("baracuda.linalg._cuda")


def _procedure(name: str, host_form: Callable[..., None]) -> Procedure:
    """The CUDA form is ``plan_<name>`` in ``_cuda``. The last setting is the layouts of the results and the status."""

    def on_host(out: np.ndarray, *arguments: Any) -> None:
        *operands, parts = arguments
        results: list[np.ndarray] = [
            np.ndarray(part.shape, part.dtype, out, offset, [step * part.dtype.itemsize for step in part.strides])
            for part, offset in zip(parts, offsets_of(parts), strict=False)
        ]
        results[-1][...] = 0
        try:
            host_form(*results, *operands)
        except np.linalg.LinAlgError:
            results[-1][...] = 1

    def on_cuda(gpu: Any, out: Layout, *arguments: Any) -> Task:
        *operands, parts = arguments
        task = getattr(_cuda(), f"plan_{name}")(gpu, *parts[:-1], *operands)
        *offsets, _ = offsets_of(parts)
        info_bytes = parts[-1].nbytes

        def run(start: int, *addresses: int) -> None:
            gpu.clear(start + offsets[-1], info_bytes)
            task.run(*[start + offset for offset in offsets], *addresses)

        return task._replace(run=run)

    return Procedure(name, on_host, on_cuda)


_SOLVE = _procedure("solve", _cpu.solve)
_SLOGDET = _procedure("slogdet", _cpu.slogdet)
_CHOLESKY = _procedure("cholesky", _cpu.cholesky)
_REFLECTORS = _procedure("reflectors", _cpu.reflectors)
_QR = _procedure("qr", _cpu.qr)
_SVD = _procedure("svd", _cpu.svd)
_SMALL_SVD = _procedure("small_svd", _cpu.small_svd)
_EIGH = _procedure("eigh", _cpu.eigh)
_SMALL_EIGH = _procedure("small_eigh", _cpu.eigh)
_EIG = _procedure("eig", _cpu.eig)


def _call(
    procedure: Procedure, parts: Sequence[Layout], operands: Sequence[DeviceArray], *settings: Any
) -> list[DeviceArray]:
    engine = operands[0]._layout.engine
    if hasattr(engine.backend, "gpu"):
        _cuda().check_possible(procedure.name, parts)
    parts = (*parts, _vectors(operands[0], INT32))
    *offsets, total = offsets_of(parts)
    packed = primitives.call(procedure, check_fits(intern(engine, UINT8, (total,))), operands, *settings, parts)
    return [packed._view(part, at) if part.size else blank(part) for part, at in zip(parts, offsets, strict=True)]


def _vectors(a: DeviceArray, dtype: DType, *length: int) -> Layout:
    return intern(a._layout.engine, dtype, a.shape[:-2] + length)


def _matrices(a: DeviceArray, shape: Shape, by_rows: bool = False) -> Layout:
    arrange = intern if by_rows else column_major
    return arrange(a._layout.engine, working_dtype(a.dtype), a.shape[:-2] + shape)


def _operand(a: DeviceArray, by_rows: bool = False) -> DeviceArray:
    layout = check_fits(_matrices(a, a.shape[-2:], by_rows))
    return a if a.dtype == layout.dtype and a._layout.same_elements(layout) else copy(a, layout)


def are_many_and_small(a: DeviceArray) -> bool:
    """Whether ``small_svd`` and ``eigh(..., small=True)`` take these matrices, and gain by doing them all at once."""
    return math.prod(a.shape[:-2]) > 1 and max(a.shape[-2:]) <= _SMALL


def solve(a: DeviceArray, b: DeviceArray) -> list[DeviceArray]:
    """Return the solutions, for stacks of one shape that are both real or both complex. A zero pivot is a failure."""
    return _call(_SOLVE, [_matrices(b, b.shape[-2:])], [_operand(a), _operand(b)])


def slogdet(a: DeviceArray) -> list[DeviceArray]:
    """Return the signs of the determinants, and the logarithms of their magnitudes. Neither depends on the status."""
    return _call(_SLOGDET, [_vectors(a, working_dtype(a.dtype)), _vectors(a, FLOAT64)], [_operand(a)])


def cholesky(a: DeviceArray) -> list[DeviceArray]:
    """Return matrices with the factor of each lower triangle in its place. A status counts the rows to a bad pivot."""
    return _call(_CHOLESKY, [_matrices(a, a.shape[-2:])], [_operand(a)])


def reflectors(a: DeviceArray) -> list[DeviceArray]:
    """Return matrices with R on and above the diagonal and Householder vectors below it, and those vectors' scales."""
    shape = a.shape[-2:]
    return _call(_REFLECTORS, [_matrices(a, shape), _vectors(a, working_dtype(a.dtype), min(shape))], [_operand(a)])


def qr(a: DeviceArray, columns: int) -> list[DeviceArray]:
    """Return Q with this many columns (as many as ``a`` has rows, or ``a``'s shorter side), and R as ``reflectors``."""
    return _call(_QR, [_matrices(a, (a.shape[-2], columns)), _matrices(a, a.shape[-2:])], [_operand(a)])


def svd(a: DeviceArray, left: int, right: int) -> list[DeviceArray]:
    """Return U, S and V's adjoint, with this many vectors on each side: none, one for each value, or all."""
    m, n = a.shape[-2:]
    # cuSOLVER takes no wide matrix, but one that is stored by rows is its tall transpose to it.
    wide = m < n
    parts = [_matrices(a, (m, left), wide), _vectors(a, FLOAT64, min(m, n)), _matrices(a, (right, n), wide)]
    return _call(_SVD, parts, [_operand(a, wide)])


def small_svd(a: DeviceArray, vectors: bool) -> list[DeviceArray]:
    """Return U, S and V itself, with all vectors or none."""
    m, n = a.shape[-2:]
    parts = [_matrices(a, (m, m * vectors)), _vectors(a, FLOAT64, min(m, n)), _matrices(a, (n, n * vectors))]
    return _call(_SMALL_SVD, parts, [_operand(a)])


def eigh(a: DeviceArray, vectors: bool, upper: bool, small: bool) -> list[DeviceArray]:
    """Return the ascending eigenvalues of Hermitian matrices, and all of their eigenvectors or none."""
    n = a.shape[-1]
    parts = [_vectors(a, FLOAT64, n), _matrices(a, (n, n * vectors))]
    return _call(_SMALL_EIGH if small else _EIGH, parts, [_operand(a)], upper)


def eig(a: DeviceArray, vectors: bool) -> list[DeviceArray]:
    """Return complex eigenvalues, and all right eigenvectors or none.

    For a real matrix, the columns of a conjugate pair hold the real and the imaginary part of the first one's vector.
    """
    n = a.shape[-1]
    return _call(_EIG, [_vectors(a, COMPLEX128, n), _matrices(a, (n, n * vectors))], [_operand(a)])
