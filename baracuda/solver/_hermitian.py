"""Eigenvalues and eigenvectors of Hermitian matrices, and of such pairs."""

from typing import Any

import numpy as np

from baracuda import blas
from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import is_captured, raise_if
from baracuda._routines import reductions
from baracuda._routines.arguments import as_choice, as_flag, as_ints
from baracuda._routines.conversion import on_host
from baracuda._routines.searching import where
from baracuda.errors import ArgumentError, LinAlgError, ShapeError
from baracuda.solver import _methods, _procedures, _spreading
from baracuda.solver._arguments import (
    as_square_matrices,
    check_same_size,
    fresh,
    not_finite_error,
    own_dtype,
    real_dtype,
    require_finite,
    with_dtype,
)
from baracuda.solver._cholesky import triangle
from baracuda.solver._methods import JACOBI, STANDARD, as_method
from baracuda.solver._stacks import any_of_each, hermitian_from, identities, tame, unconverged, unfilled

_DRIVERS = (None, "ev", "evd", "evr", "evx", "gv", "gvd", "gvx")


def diagonalize(
    a: DeviceArray, lower: bool, vectors: bool, finite: bool = False, method: str | None = None, gpus: Any = ()
) -> tuple[DeviceArray, DeviceArray]:
    """Return the eigenvalues of one triangle, and eigenvectors that mean nothing unless they were asked for.

    Waits, to raise LinAlgError for NaN, or with ``finite`` to refuse it and inf. An infinity otherwise gives NaN.
    """
    if not a.size:
        return unfilled(a, a.shape[:-1], real_dtype(a.dtype)), a
    if a.shape[-1] == 1:
        if finite:
            require_finite(a.real)
        return a.real[..., 0], identities(a.shape, a.dtype, a.device)
    method = STANDARD if gpus else method or _methods.for_eigh(a.shape, vectors, is_captured(a))
    if not gpus and not is_captured(a):
        # Taming costs more than diagonalizing a small stack does, and is seldom needed.
        v, w, doubt = _procedures.screened_eigh(hermitian_from(a, lower), vectors, lower, method)
        if not doubt:
            return w, v
    return _with_care(hermitian_from(a, lower), lower, vectors, finite, method, gpus)


def _unconverged_error() -> LinAlgError:
    return LinAlgError("Eigenvalues did not converge")


def _with_care(
    a: DeviceArray, lower: bool, vectors: bool, finite: bool, method: str, gpus: Any
) -> tuple[DeviceArray, DeviceArray]:
    tamed = tame(a)
    if gpus:
        v, w, info = _spreading.eigh(tamed.matrices, vectors, gpus)
    else:
        v, w, info = _procedures.eigh(tamed.matrices, vectors, lower, method)
    again = info != 0 if method == STANDARD else unconverged(info, w, *[v] * vectors)
    if is_captured(a):  # a graph cannot try another method
        raise_if(reductions.any(tamed.not_finite), not_finite_error() if finite else _unconverged_error())
        raise_if(reductions.any(again), _unconverged_error())
        return tamed.values(w), v
    not_finite, failed = any_of_each(tamed.not_finite, again)
    if not_finite:
        if finite:
            raise not_finite_error()
        # LAPACK has a formula for two rows, so there is no iteration for a NaN to stop.
        if a.shape[-1] > 2 and reductions.any(tamed.has_nan):
            raise LinAlgError("Eigenvalues did not converge: the matrix holds NaN")
    if failed and method != STANDARD:
        v[again], w[again], info = _procedures.eigh(tamed.matrices[again], vectors, lower, STANDARD)
        failed = bool(reductions.any(info))
    if failed:
        raise _unconverged_error()
    return tamed.values(w), where(tamed.not_finite, np.nan, v) if not_finite else v


def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
    method: str | None = None,
    devices: Any = None,
) -> Any:
    """Return the ascending eigenvalues ``w`` of Hermitian matrices, and their eigenvectors as the columns of ``v``.

    With a positive definite ``b``, the problem of ``type`` 1 is ``a @ v == w * b @ v``, that of 2 is
    ``a @ b @ v == w * v``, and that of 3 is ``b @ a @ v == w * v``. One triangle of each is read. A subset is from one
    index to another, or of the values in ``(low, high]``. ``method`` may also be "jacobi". Waits.
    """
    arrays, gpus, home = _spreading.place(devices, method, *([a] if b is None else [a, b]))
    dtype = own_dtype(*arrays)
    a, *others = (with_dtype(as_square_matrices(each), dtype) for each in arrays)
    lower, problem, method = as_flag(lower, "lower"), as_choice(type, "type", (1, 2, 3)), as_method(method, JACOBI)
    as_choice(driver, "driver", _DRIVERS)
    for each in others:
        check_same_size(a, each)
    if subset_by_index is not None and subset_by_value is not None:
        raise ArgumentError("Either index or value subset can be requested.")
    chosen = _by_index(subset_by_index, a.shape[-1])
    bounds = _as_bounds(subset_by_value, max(each.ndim for each in arrays))

    if others:
        factor = triangle(hermitian_from(others[0], lower), True, dtype, check_finite, None, gpus)
        a = _reduced(hermitian_from(a, lower), factor, problem)
    w, v = diagonalize(a, lower, not eigvals_only, check_finite, method, gpus)
    if bounds is not None:
        chosen = slice(*[int(reductions.sum(w <= bound)) for bound in bounds])
    w, v = fresh(w[..., chosen]).to_device(home), v[..., chosen]
    if eigvals_only:
        return w
    if others:
        v = blas.trmm(1, factor, v, lower=True) if problem == 3 else blas.trsm(1, factor, v, lower=True, trans="C")
    return w, fresh(v).to_device(home)


def _reduced(a: DeviceArray, factor: DeviceArray, problem: int) -> DeviceArray:
    """Return the standard problem with the same eigenvalues, given the lower Cholesky factor of ``b``."""
    step, (left, right) = (blas.trsm, "NC") if problem == 1 else (blas.trmm, "CN")
    return step(1, factor, step(1, factor, a, lower=True, trans=left), side="right", lower=True, trans=right)


def _by_index(subset: Any, n: int) -> slice:
    if subset is None:
        return slice(None)
    ends = as_ints(subset)
    if len(ends) != 2 or not 0 <= ends[0] <= ends[1] < n:
        raise ArgumentError(f"subset_by_index must be a first and a last index from 0 to {n - 1}, not {ends}")
    return slice(ends[0], ends[1] + 1)


def _as_bounds(subset: Any, ndim: int) -> np.ndarray | None:
    if subset is None:
        return None
    bounds = on_host(subset)
    if bounds.shape != (2,) or bounds.dtype.kind not in "iuf" or not bounds[0] < bounds[1]:
        raise ArgumentError(f"subset_by_value must be a lower and a higher number, not {subset!r}")
    if ndim > 2:
        raise ShapeError("subset_by_value takes one matrix, since each of a stack could have a different count")
    return bounds


def eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
    method: str | None = None,
    devices: Any = None,
) -> DeviceArray:
    """Return the eigenvalues that ``eigh`` does."""
    return eigh(
        a,
        b,
        lower=lower,
        eigvals_only=True,
        type=type,
        check_finite=check_finite,
        subset_by_index=subset_by_index,
        subset_by_value=subset_by_value,
        driver=driver,
        method=method,
        devices=devices,
    )
