"""Eigenvalues and eigenvectors."""

from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines.conversion import cast
from baracuda.dtypes import COMPLEX128
from baracuda.errors import ArgumentError
from baracuda.linalg._arguments import as_result, in_double, result_dtype
from baracuda.solver._arguments import as_square_matrices, complex_dtype, real_dtype
from baracuda.solver._general import spectrum
from baracuda.solver._hermitian import diagonalize

# Older versions of NumPy return real arrays for a real matrix whose eigenvalues are all real.
_ALWAYS_COMPLEX = np.linalg.eigvals(np.eye(1)).dtype.kind == "c"


class EigResult(NamedTuple):
    eigenvalues: DeviceArray
    eigenvectors: DeviceArray


class EighResult(NamedTuple):
    eigenvalues: DeviceArray
    eigenvectors: DeviceArray


def eigvals(a: Any) -> DeviceArray:
    """Return the eigenvalues of each matrix, in no particular order. Waits, to raise LinAlgError for inf or NaN."""
    return _general(a, vectors=False)[0]


def eig(a: Any) -> EigResult:
    """Return the eigenvalues as ``eigvals`` does, and right eigenvectors of length one as the columns of matrices."""
    return EigResult(*_general(a, vectors=True))


def _general(a: Any, vectors: bool) -> list[DeviceArray]:
    a = as_square_matrices(a)
    dtype = result_dtype(a)
    w, v, all_real = spectrum(in_double(a), vectors)
    results = [w, v] if vectors else [w]
    if _ALWAYS_COMPLEX or not all_real:
        return [as_result(each, complex_dtype(dtype), a) for each in results]
    return [cast(as_result(each, COMPLEX128, a).real, dtype, copy=False) for each in results]


def eigvalsh(a: Any, UPLO: str = "L") -> DeviceArray:
    """Return the ascending eigenvalues of Hermitian matrices, of which one triangle is read. Waits, as ``eigh``."""
    return _hermitian(a, UPLO, vectors=False)[0]


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    """Return the eigenvalues as ``eigvalsh`` does, and orthonormal eigenvectors as the columns of matrices.

    Waits, to raise LinAlgError for NaN. A matrix with an infinity gives NaN.
    """
    return EighResult(*_hermitian(a, UPLO, vectors=True))


def _hermitian(a: Any, triangle: Any, vectors: bool) -> list[DeviceArray]:
    if not isinstance(triangle, str) or triangle not in ("L", "U", "l", "u"):
        raise ArgumentError(f"UPLO argument must be 'L' or 'U', not {triangle!r}")
    a = as_square_matrices(a)
    dtype = result_dtype(a)
    w, v = diagonalize(in_double(a), triangle in "Ll", vectors)
    w = as_result(w, real_dtype(dtype), a)
    return [w, as_result(v, dtype, a)] if vectors else [w]
