"""Eigenvalues and eigenvectors."""

from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank
from baracuda._compiler.layout import intern
from baracuda._routines import reductions
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda.dtypes import COMPLEX64, COMPLEX128, DType
from baracuda.errors import ArgumentError, LinAlgError
from baracuda.linalg import _procedures
from baracuda.linalg._arguments import as_result, as_square_matrices, real_dtype, result_dtype
from baracuda.linalg._stacks import adjoint, any_of_each, hermitian_from_lower, identities, tame, unconverged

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
    has_pairs = False
    if a.size:
        tamed = tame(a)
        w, v, info = _procedures.eig(tamed.matrices, vectors)
        not_finite, failed, has_pairs = any_of_each(tamed.not_finite, info, w.imag)
        if not_finite:
            raise LinAlgError("Array must not contain infs or NaNs")
        if failed:
            raise LinAlgError("Eigenvalues did not converge")
        if vectors and has_pairs and dtype.kind != "c":
            v = _unpack_pairs(w, v)
        w = tamed.values(w)
    else:
        w, v = _no_values(a, COMPLEX128), a
    if has_pairs or _ALWAYS_COMPLEX:
        dtype = np.promote_types(dtype, COMPLEX64)
    results = [w, v] if vectors else [w]
    if dtype.kind == "c":
        return [as_result(each, dtype, a) for each in results]
    return [cast(as_result(each, COMPLEX128, a).real, dtype, copy=False) for each in results]


def _no_values(a: DeviceArray, dtype: DType) -> DeviceArray:
    return blank(intern(a._layout.engine, dtype, a.shape[:-1]))


def _unpack_pairs(w: DeviceArray, packed: DeviceArray) -> DeviceArray:
    first, second = w.imag[..., None, :] > 0, w.imag[..., None, :] < 0
    before, after = (primitives.roll(packed, (0,) * (packed.ndim - 1) + (shift,)) for shift in (1, -1))
    v = blank(intern(w._layout.engine, w.dtype, packed.shape))
    assign(v.real, where(second, before, packed))
    assign(v.imag, where(first, after, where(second, -packed, 0.0)))
    return v


def eigvalsh(a: Any, UPLO: str = "L") -> DeviceArray:
    """Return the ascending eigenvalues of Hermitian matrices, of which one triangle is read. Waits, as ``eigh``."""
    return _hermitian(a, UPLO, vectors=False)[0]


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    """Return the eigenvalues as ``eigvalsh`` does, and orthonormal eigenvectors as the columns of matrices.

    Waits, to raise LinAlgError for NaN. A matrix with an infinity gives NaN.
    """
    return EighResult(*_hermitian(a, UPLO, vectors=True))


def _hermitian(a: Any, triangle: Any, vectors: bool) -> list[DeviceArray]:
    if triangle not in ("L", "U", "l", "u"):
        raise ArgumentError(f"UPLO argument must be 'L' or 'U', not {triangle!r}")
    a = as_square_matrices(a)
    dtype = result_dtype(a)
    if not a.size:
        w, v = _no_values(a, real_dtype(dtype)), a
    elif a.shape[-1] == 1:
        w, v = a.real[..., 0], identities(a.shape, dtype, a.device)
    else:
        w, v = _diagonalize(a, triangle in "Uu", vectors)
    w = as_result(w, real_dtype(dtype), a)
    return [w, as_result(v, dtype, a)] if vectors else [w]


def _diagonalize(a: DeviceArray, upper: bool, vectors: bool) -> tuple[DeviceArray, DeviceArray]:
    tamed = tame(hermitian_from_lower(adjoint(a) if upper else a))
    small = _procedures.are_many_and_small(a)
    w, v, info = _procedures.eigh(tamed.matrices, vectors, upper, small)
    again = unconverged(info, w, v) if small else info
    has_nan, failed = any_of_each(tamed.has_nan, again)
    # LAPACK has a formula for two rows, so there is no iteration for a NaN to stop.
    has_nan &= a.shape[-1] > 2
    if failed and small and not has_nan:
        w[again], v[again], info = _procedures.eigh(tamed.matrices[again], vectors, upper, small=False)
        failed = bool(reductions.any(info))
    if has_nan or failed:
        raise LinAlgError("Eigenvalues did not converge" + (": the matrix holds NaN" if has_nan else ""))
    return tamed.values(w), where(tamed.not_finite[..., None, None], np.nan, v)
