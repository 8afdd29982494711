"""The singular value decomposition, and the ranks, pseudo-inverses and least squares that come of it."""

from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank, full
from baracuda._array.methods import NO_VALUE
from baracuda._compiler.layout import intern
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import check_cast
from baracuda._routines.conversion import as_array, as_arrays, beside, cast
from baracuda._routines.matrices import triu
from baracuda._routines.products import matmul
from baracuda._routines.searching import where
from baracuda._routines.sorting import argsort, sort
from baracuda._routines.statistics import squared_magnitude
from baracuda._routines.taking import pick_along
from baracuda.dtypes import FLOAT64, INT32, DType
from baracuda.errors import ArgumentError, LinAlgError, ShapeError
from baracuda.linalg import _procedures
from baracuda.linalg._arguments import (
    as_matrices,
    as_result,
    check_two_dimensional,
    is_inexact,
    real_dtype,
    result_dtype,
    working_dtype,
)
from baracuda.linalg._eigen import eigh, eigvalsh
from baracuda.linalg._stacks import adjoint, any_of_each, identities, tame, unconverged

_EPSILON = float(np.finfo(FLOAT64).eps)


class SVDResult(NamedTuple):
    U: DeviceArray
    S: DeviceArray
    Vh: DeviceArray


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """Return ``U``, the descending singular values ``S``, and ``Vh``, whose product is ``a``; or only ``S``.

    Waits, to raise LinAlgError for inf or NaN.
    """
    a = as_matrices(a)
    if hermitian:
        return _from_eigenvectors(a) if compute_uv else sort(abs(eigvalsh(a)))[..., ::-1]
    dtype = result_dtype(a)
    m, n = a.shape[-2:]
    left, right = (0, 0) if not compute_uv else (m, n) if full_matrices else (min(m, n),) * 2
    u, s, vh = _converged(a, left, right, only_finite=True)
    s = as_result(s, real_dtype(dtype), a)
    return SVDResult(as_result(u, dtype, a), s, as_result(vh, dtype, a)) if compute_uv else s


def svdvals(x: Any, /) -> DeviceArray:
    """Return the descending singular values of each matrix. Waits, as ``svd``."""
    return svd(x, compute_uv=False)


def svdvals_or_nan(a: DeviceArray) -> DeviceArray:
    """As ``svdvals``, but give NaN for a matrix that is not finite."""
    dtype = real_dtype(result_dtype(a))
    return as_result(_converged(a, 0, 0, only_finite=False)[1], dtype, a)


def _converged(a: DeviceArray, left: int, right: int, only_finite: bool) -> list[DeviceArray]:
    tamed = tame(a)
    small = a.size > 0 and _procedures.are_many_and_small(a)
    u, s, vh, again = (_decompose_small if small else _decompose)(tamed.matrices, left, right)
    not_finite, failed = any_of_each(tamed.not_finite, again)
    if not_finite and only_finite:
        raise LinAlgError("SVD did not converge: the matrix holds inf or NaN")
    if failed and small:
        u[again], s[again], vh[again], info = _procedures.svd(tamed.matrices[again], left, right)
        failed = bool(reductions.any(info))
    if failed:
        raise LinAlgError("SVD did not converge")
    return [u, tamed.values(s), vh]


def _decompose_small(a: DeviceArray, left: int, right: int) -> list[DeviceArray]:
    u, s, v, info = _procedures.small_svd(a, left > 0)
    u, v = u[..., :left], v[..., :right]
    return [u, s, adjoint(v), unconverged(info, u, s, v)]


def _decompose(a: DeviceArray, left: int, right: int) -> list[DeviceArray]:
    """As ``_procedures.svd``, for any shape."""
    *batch, m, n = a.shape
    k = min(m, n)
    if not a.size:
        u, vh = (identities((*batch, *shape), a.dtype, a.device) for shape in ((m, left), (right, n)))
        s = blank(intern(a._layout.engine, FLOAT64, (*batch, k)))
        return [u, s, vh, full(intern(a._layout.engine, INT32, tuple(batch)), 0)]
    if max(m, n) < 2 * k or max(left, right) > k:
        return _procedures.svd(a, left, right)

    # A long matrix is first made square, as in LAPACK. cuSOLVER's workspace can grow as the long side's square.
    tall = a if m > n else adjoint(a)
    if left:
        q, factors, _ = _procedures.qr(tall, k)
    else:
        factors = _procedures.reflectors(tall)[0]
    r = triu(factors[..., :k, :])
    u, s, vh, info = _procedures.svd(r if m > n else adjoint(r), left, right)
    if left:
        u, vh = (matmul(q, u), vh) if m > n else (u, matmul(vh, adjoint(q)))
    return [u, s, vh, info]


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
    cutoff = _relative_cutoff(_EPSILON * max(m, n) if rcond is None else rcond, a)

    tamed = tame(a)
    u, s, vh, info = _decompose(tamed.matrices, min(m, n), min(m, n))
    kept = ~(s <= cutoff * s[:1])
    rank = reductions.sum(kept, dtype=INT32)
    not_finite, failed, deficient = any_of_each(tamed.not_finite, info, rank != n)
    if not_finite or failed:
        raise LinAlgError(
            "SVD did not converge in Linear Least Squares" + (": a holds inf or NaN" if not_finite else "")
        )

    s, columns = tamed.values(s), cast(columns, working_dtype(dtype), copy=False)
    coordinates = matmul(adjoint(u), columns)
    x = matmul(adjoint(vh), where(kept[:, None], coordinates / s[:, None], 0))
    residuals = s[:0] if deficient or m <= n else reductions.sum(squared_magnitude(columns - matmul(u, coordinates)), 0)
    real = real_dtype(dtype)
    return cast(x[:, 0] if b.ndim == 1 else x, dtype), cast(residuals, real), rank, cast(s, real)


def _relative_cutoff(rcond: Any, a: DeviceArray) -> DeviceArray:
    cutoff = as_array(rcond, a._layout.engine)
    check_cast(cutoff.dtype, FLOAT64, "same_kind")
    if cutoff.ndim:
        raise ShapeError(f"rcond must be one number, not an array of shape {cutoff.shape}")
    # LAPACK takes any value outside of (0, 1) to mean the unit roundoff.
    return where((cutoff <= 0) | (cutoff >= 1), _EPSILON / 2, cast(cutoff, FLOAT64))


def _for_each_matrix(tolerance: Any, s: DeviceArray) -> DeviceArray:
    return as_array(tolerance, s._layout.engine)[..., None]


def _default_tolerance(a: DeviceArray, dtype: DType) -> Any:
    if not is_inexact(dtype):
        raise ArgumentError(f"the default tolerance needs a floating-point or complex dtype, not {dtype}")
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
        rcond = 1e-15 if rtol is NO_VALUE else _default_tolerance(a, a.dtype) if rtol is None else rtol
    *batch, m, n = a.shape
    if not m or not n:
        return blank(intern(a._layout.engine, a.dtype, (*batch, n, m)))
    u, s, vh = svd(a, full_matrices=False, hermitian=hermitian)
    kept = s > _for_each_matrix(rcond, s) * s[..., :1]
    if kept.shape != s.shape:
        raise ShapeError(f"the tolerances must broadcast to the stack's shape, {tuple(batch)}, not {kept.shape[:-1]}")
    return matmul(adjoint(vh), where(kept, 1 / s, 0)[..., None] * adjoint(u))
