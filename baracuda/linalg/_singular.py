"""The singular value decomposition, and the ranks, pseudo-inverses and least squares that come of it."""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.methods import NO_VALUE
from baracuda._routines import reductions, ufuncs
from baracuda._routines.conversion import as_array, as_arrays, beside, cast
from baracuda._routines.product_ufuncs import matmul
from baracuda._routines.searching import where
from baracuda._routines.sorting import argsort, sort
from baracuda._routines.taking import pick_along
from baracuda.dtypes import FLOAT64, DType
from baracuda.errors import ArgumentError, LinAlgError, ShapeError
from baracuda.linalg._arguments import as_result, check_two_dimensional, in_double, is_inexact, result_dtype
from baracuda.linalg._eigen import eigh, eigvalsh
from baracuda.solver._arguments import as_matrices, double_dtype, real_dtype, with_dtype
from baracuda.solver._singular import SVDResult, decompose, fit, vector_counts
from baracuda.solver._stacks import adjoint, unfilled

_EPSILON = float(np.finfo(FLOAT64).eps)


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """Return ``U``, the descending singular values ``S``, and ``Vh``, whose product is ``a``; or only ``S``.

    Waits, to raise LinAlgError for inf or NaN.
    """
    a = as_matrices(a)
    if hermitian:
        return _from_eigenvectors(a) if compute_uv else sort(abs(eigvalsh(a)))[..., ::-1]
    dtype = result_dtype(a)
    refusal = LinAlgError("SVD did not converge: the matrix holds inf or NaN")
    u, s, vh = decompose(in_double(a), *vector_counts(a, full_matrices, compute_uv), refusal)
    s = as_result(s, real_dtype(dtype), a)
    return SVDResult(as_result(u, dtype, a), s, as_result(vh, dtype, a)) if compute_uv else s


def svdvals(x: Any, /) -> DeviceArray:
    """Return the descending singular values of each matrix. Waits, as ``svd``."""
    return svd(x, compute_uv=False)


def svdvals_or_nan(a: DeviceArray) -> DeviceArray:
    """As ``svdvals``, but give NaN for a matrix that is not finite."""
    dtype = real_dtype(result_dtype(a))
    return as_result(decompose(in_double(a), 0, 0, None).S, dtype, a)


def _from_eigenvectors(a: DeviceArray) -> SVDResult:
    w, v = eigh(a)
    order = argsort(abs(w))[..., ::-1]
    w, u = pick_along(w, order, w.ndim - 1), pick_along(v, order[..., None, :], w.ndim)
    return SVDResult(u, abs(w), adjoint(where(ufuncs.signbit(w)[..., None, :], -u, u)))


def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[DeviceArray, DeviceArray, DeviceArray, DeviceArray]:
    """Return the shortest ``x`` that minimizes ``|b - a @ x|``, the squared residuals, the rank, and singular values.

    Those up to ``rcond`` times the greatest count as zero. There are no residuals unless ``a`` is tall and of full
    rank. Waits, for the rank and to raise LinAlgError if ``a`` holds inf or NaN.
    """
    a, b = as_arrays(a, b)
    columns = b[:, None] if b.ndim == 1 else b
    check_two_dimensional(a, columns)
    m, n = a.shape
    if columns.shape[0] != m:
        raise LinAlgError(f"Incompatible dimensions: a has shape {a.shape}, and b has shape {b.shape}")
    dtype = result_dtype(a, b)
    a, columns = (with_dtype(each, double_dtype(dtype)) for each in (a, columns))
    refusal = LinAlgError("SVD did not converge in Linear Least Squares: a holds inf or NaN")
    x, residuals, rank, s, deficient = fit(a, columns, _EPSILON * max(m, n) if rcond is None else rcond, refusal)
    residuals = s[:0] if deficient else residuals
    real = real_dtype(dtype)
    return cast(x[:, 0] if b.ndim == 1 else x, dtype), cast(residuals, real), rank, cast(s, real)


def _for_each_matrix(tolerance: Any, s: DeviceArray) -> DeviceArray:
    return as_array(tolerance, s._layout.engine)[..., None]


def _default_tolerance(a: DeviceArray, dtype: DType) -> Any:
    return max(a.shape[-2:]) * np.finfo(dtype).eps


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """Return how many singular values of each matrix exceed ``tol``, or ``rtol`` times the greatest. Waits, as ``svd``.

    By default, ``rtol`` is the dtype's epsilon times the longer side.
    """
    if tol is not None and rtol is not None:
        raise ArgumentError("`tol` and `rtol` can't be both set.")
    a = beside(A, tol, rtol)
    if a.ndim < 2:
        return int(reductions.any(a))
    s = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return reductions.count_nonzero(s > _for_each_matrix(tol, s), -1)
    relative = _for_each_matrix(_default_tolerance(a, s.dtype) if rtol is None else rtol, s)
    return reductions.count_nonzero(s > s[..., :1] * relative, -1)


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = NO_VALUE) -> DeviceArray:
    """Return the Moore-Penrose pseudo-inverse of each matrix. Waits, as ``svd``.

    Singular values up to ``rcond`` (or ``rtol``; 1e-15 by default) times the greatest count as zero. ``rtol=None``
    means the dtype's epsilon times the longer side.
    """
    if rcond is not None and rtol is not NO_VALUE:
        raise ArgumentError("`rtol` and `rcond` can't be both set.")
    a = as_matrices(beside(a, rcond, rtol))
    if rcond is None:
        rcond = (
            1e-15
            if rtol is NO_VALUE
            else _default_tolerance(a, a.dtype if is_inexact(a.dtype) else FLOAT64)
            if rtol is None
            else rtol
        )
    *batch, m, n = a.shape
    if not m or not n:
        return unfilled(a, (*batch, n, m), a.dtype)
    u, s, vh = svd(a, full_matrices=False, hermitian=hermitian)
    kept = s > _for_each_matrix(rcond, s) * s[..., :1]
    if kept.shape != s.shape:
        raise ShapeError(f"the tolerances must broadcast to the stack's shape, {tuple(batch)}, not {kept.shape[:-1]}")
    return matmul(adjoint(vh), where(kept, 1 / s, 0)[..., None] * adjoint(u))
