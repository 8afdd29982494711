"""The singular value decomposition, and the least squares that come of it."""

from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import is_captured, raise_if
from baracuda._array.elementwise import full
from baracuda._array.operands import runs_kernels
from baracuda._compiler.layout import intern
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import as_choice, check_cast
from baracuda._routines.conversion import as_array, as_arrays, cast
from baracuda._routines.manipulation import broadcast_to
from baracuda._routines.matrices import triu
from baracuda._routines.product_ufuncs import matmul
from baracuda._routines.searching import where
from baracuda._routines.statistics import squared_magnitude
from baracuda.dtypes import FLOAT64, INT32
from baracuda.errors import LinAlgError, ShapeError
from baracuda.solver import _methods, _procedures
from baracuda.solver._arguments import (
    as_columns,
    as_matrices,
    fresh,
    in_own_dtype,
    not_finite_error,
    own_dtype,
    real_dtype,
    require_finite,
    with_dtype,
)
from baracuda.solver._methods import JACOBI, POLAR, STANDARD, as_method
from baracuda.solver._stacks import Tamed, adjoint, any_of_each, identities, tame, unconverged, unfilled


class SVDResult(NamedTuple):
    U: DeviceArray
    S: DeviceArray
    Vh: DeviceArray


def vector_counts(a: DeviceArray, full_matrices: bool, compute_uv: bool) -> tuple[int, int]:
    """Return how many singular vectors are wanted on the left, and on the right."""
    m, n = a.shape[-2:]
    return (0, 0) if not compute_uv else (m, n) if full_matrices else (min(m, n), min(m, n))


def decompose(a: DeviceArray, left: int, right: int, refusal: Exception | None, method: str | None = None) -> SVDResult:
    """Waits, to raise ``refusal`` for inf or NaN. If that is None, the values of such a matrix are NaN."""
    tamed = tame(a)
    u, s, vh, again = _attempt(tamed.matrices, left, right, method)
    if is_captured(a):  # a graph cannot try another method
        if refusal is not None:
            raise_if(reductions.any(tamed.not_finite), refusal)
        raise_if(reductions.any(again), LinAlgError("SVD did not converge"))
        return SVDResult(u, tamed.values(s), vh)
    not_finite, failed = any_of_each(tamed.not_finite, again)
    if not_finite and refusal is not None:
        raise refusal
    if failed:
        u, s, vh = _completed(tamed, [u, s, vh], again, left, right)
    return SVDResult(u, tamed.values(s), vh)


def _completed(
    tamed: Tamed, results: list[DeviceArray], again: DeviceArray, left: int, right: int
) -> list[DeviceArray]:
    """Give the matrices that another method failed on to the standard one."""
    u, s, vh = map(fresh, results)
    u[again], s[again], vh[again], failed = _attempt(tamed.matrices[again], left, right, STANDARD)
    if reductions.any(failed):
        raise LinAlgError("SVD did not converge")
    return [u, s, vh]


def _attempt(a: DeviceArray, left: int, right: int, method: str | None) -> list[DeviceArray]:
    """Return U, S, V's adjoint, and which matrices failed, for any shape."""
    *batch, m, n = a.shape
    if not a.size:
        u, vh = (identities((*batch, *shape), a.dtype, a.device) for shape in ((m, left), (right, n)))
        s = unfilled(a, (*batch, min(m, n)), real_dtype(a.dtype))
        return [u, s, vh, full(intern(a._layout.engine, INT32, tuple(batch)), 0)]
    if method is None and not runs_kernels(a):
        u, s, vh, info = _procedures.svd(a, left, right, STANDARD)
        return [u, s, vh, info != 0]
    if m < n:
        v, s, uh, failed = _attempt(adjoint(a), right, left, method)
        return [adjoint(uh), s, adjoint(v), failed]
    if m >= 2 * n and left <= n and _methods.squares_first(a.shape):
        factors, q = _procedures.qr(a, n, None)[:2] if left else _procedures.reflectors(a, None)[:2]
        u, s, vh, failed = _attempt(triu(factors[..., :n, :]), left, right, method)
        return [matmul(q, u) if left else a[..., :0], s, vh, failed]
    method = method or _methods.for_svd(a.shape, left > 0, is_captured(a))
    u, s, v, info = _procedures.svd(a, left, right, method)
    failed = unconverged(info, u, s, v) if method in (JACOBI, POLAR) else info != 0
    return [u, s, v if method == STANDARD else adjoint(v), failed]


def _refusal(check_finite: bool) -> Exception:
    return not_finite_error() if check_finite else LinAlgError("SVD did not converge: the matrix holds inf or NaN")


def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
    *,
    method: str | None = None,
) -> Any:
    """Return ``U``, the descending singular values ``S``, and ``Vh``, whose product is ``a``; or only ``S``. Waits.

    ``method`` may also be "jacobi" or "polar". The driver "gesvd" means the method "standard".
    """
    a, method = in_own_dtype(as_matrices(a)), as_method(method, JACOBI, POLAR)
    if as_choice(lapack_driver, "lapack_driver", ("gesdd", "gesvd")) == "gesvd":
        method = method or STANDARD
    u, s, vh = decompose(a, *vector_counts(a, full_matrices, compute_uv), _refusal(check_finite), method)
    return SVDResult(fresh(u), fresh(s), fresh(vh)) if compute_uv else fresh(s)


def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True, *, method: str | None = None) -> DeviceArray:
    """Return the descending singular values of each matrix. Waits."""
    return svd(a, compute_uv=False, check_finite=check_finite, method=method)


class Fit(NamedTuple):
    x: DeviceArray
    residuals: DeviceArray  # squared, for each column; they mean nothing unless the matrix is tall and of full rank
    rank: DeviceArray
    singular_values: DeviceArray
    deficient: bool  # whether any rank is less than the number of columns


def fit(a: DeviceArray, columns: DeviceArray, cutoff: Any, refusal: Exception, method: str | None = None) -> Fit:
    """Singular values up to ``cutoff`` times the greatest count as zero. Waits, to raise ``refusal`` for inf or NaN."""
    cutoff, k = _relative_cutoff(cutoff, a), min(a.shape[-2:])
    tamed = tame(a)
    u, s, vh, again = _attempt(tamed.matrices, k, k, method)
    kept = s > cutoff * s[..., :1]
    rank = reductions.sum(kept, -1, INT32)
    not_finite, failed, deficient = any_of_each(tamed.not_finite, again, rank != a.shape[-1])
    if not_finite:
        raise refusal
    if failed:
        u, s, vh = _completed(tamed, [u, s, vh], again, k, k)
        kept = s > cutoff * s[..., :1]
        rank = reductions.sum(kept, -1, INT32)
        deficient = bool(reductions.any(rank != a.shape[-1]))
    coordinates = matmul(adjoint(u), columns)
    # The singular values of the original may overflow, or be subnormal, when the solution is neither.
    x = matmul(adjoint(vh), where(kept[..., None], coordinates / s[..., None] * tamed.factor, 0))
    tall = a.shape[-2] > k
    residuals = reductions.sum(squared_magnitude(columns - matmul(u, coordinates)), -2) if tall else s[..., :0]
    return Fit(x, residuals, rank, tamed.values(s), deficient)


def _relative_cutoff(value: Any, a: DeviceArray) -> DeviceArray:
    cutoff = as_array(value, a._layout.engine)
    check_cast(cutoff.dtype, FLOAT64, "same_kind")
    if cutoff.ndim:
        raise ShapeError(f"the cutoff for singular values must be one number, not an array of shape {cutoff.shape}")
    # LAPACK takes any number outside of (0, 1) to mean the unit roundoff, and for NaN drops nothing.
    roundoff = float(np.finfo(a.dtype).eps) / 2
    return where((cutoff <= 0) | (cutoff >= 1), roundoff, ufuncs.fmax(cast(cutoff, FLOAT64), 0))


def lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
    *,
    method: str | None = None,
) -> tuple[DeviceArray, DeviceArray, DeviceArray, DeviceArray]:
    """Return the shortest ``x`` that minimizes ``|b - a @ x|``, the squared residuals, the rank, and singular values.

    Those up to ``cond`` times the greatest count as zero: by default, epsilon times the longer side. The residuals
    are empty unless ``a`` is tall and of full rank, but in a stack those of a deficient matrix are NaN. Waits.
    ``method`` is that of ``svd``.
    """
    a, b = as_arrays(a, b)
    a, dtype = as_matrices(a), own_dtype(a, b)
    a, columns = with_dtype(a, dtype), with_dtype(as_columns(b, a.shape), dtype)
    as_choice(lapack_driver, "lapack_driver", (None, "gelsd", "gelsy", "gelss"))
    method, (m, n) = as_method(method, JACOBI, POLAR), a.shape[-2:]
    if check_finite:
        require_finite(b)
    cutoff = float(np.finfo(dtype).eps) * max(m, n) if cond is None else cond
    x, residuals, rank, s, deficient = fit(a, columns, cutoff, _refusal(check_finite), method)
    batch = x.shape[:-2]
    if m <= n or (deficient and not batch):
        residuals = unfilled(a, (*batch, 0), s.dtype)
    else:
        residuals = where(rank[..., None] == n, residuals, np.nan)
        residuals = residuals[..., 0] if b.ndim == 1 else residuals
    rank, s = broadcast_to(rank, batch), broadcast_to(s, batch + s.shape[-1:])
    return fresh(x[..., 0] if b.ndim == 1 else x), fresh(residuals), fresh(rank), fresh(s)
