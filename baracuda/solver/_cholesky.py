"""The Cholesky factorization."""

from typing import Any

import numpy as np

from baracuda import blas
from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import is_captured, raise_if
from baracuda._array.elementwise import full
from baracuda._compiler.layout import intern
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import as_flag
from baracuda._routines.conversion import as_arrays, asnumpy
from baracuda._routines.matrices import tril
from baracuda._routines.searching import where
from baracuda.dtypes import DType
from baracuda.errors import ArgumentError, LinAlgError
from baracuda.solver import _direct, _procedures, _spreading
from baracuda.solver._arguments import (
    as_columns,
    as_pair,
    as_square_matrices,
    double_dtype,
    fresh,
    in_own_dtype,
    require_finite,
    with_dtype,
)
from baracuda.solver._factorization import Factorization, SlogdetResult, log_product
from baracuda.solver._methods import as_method
from baracuda.solver._stacks import adjoint, any_failed, diagonals, hermitian_from


def indefinite_error() -> LinAlgError:
    return LinAlgError("Matrix is not positive definite")


def triangle(
    a: DeviceArray, lower: bool, working: DType, finite: bool = False, method: str | None = None, gpus: Any = ()
) -> DeviceArray:
    """Return the C-ordered factor of one triangle, in the dtype of ``a``. Waits. ``finite`` refuses inf and NaN."""
    if not a.size:
        return fresh(a)
    if method is None and not gpus and _direct.takes(a):
        return _direct.checked(_direct.cholesky(a, working, lower), finite, indefinite_error)
    matrices = hermitian_from(with_dtype(a, working), lower)
    if finite or gpus:
        require_finite(matrices)
    factor, info = _spreading.cholesky(matrices, gpus) if gpus else _procedures.cholesky(matrices, method)
    if is_captured(info) or any_failed(info):
        factor = _spread_nan(matrices, factor, info)
    return fresh(tril(factor) if lower else adjoint(tril(factor)), a.dtype)


def _spread_nan(a: DeviceArray, factor: DeviceArray, info: DeviceArray) -> DeviceArray:
    """Raise, unless each factorization stopped at a NaN from its input, which NumPy passes on to the result."""
    spoiled = reductions.cumsum(reductions.any(ufuncs.isnan(tril(a)), -1), -1) > 0
    stopped_at = primitives.positions(a._layout.engine, a.shape[-1:]) == info[..., None] - 1
    raise_if(reductions.any(stopped_at & ~spoiled), indefinite_error())
    return where(spoiled[..., None], np.nan, factor)


def solve_with(factor: DeviceArray, lower: bool, columns: DeviceArray) -> DeviceArray:
    first, second = "NC" if lower else "CN"
    return blas.trsm(1, factor, blas.trsm(1, factor, columns, lower=lower, trans=first), lower=lower, trans=second)


class Cholesky(Factorization):
    """``a == l @ l.conj().mT``, for solving with the same positive definite matrices many times.

    >>> x = Cholesky([[4.0, 2], [2, 3]]).solve([1, 0])

    One triangle is read, as by ``cholesky``. This waits, to raise LinAlgError if a matrix is not positive definite.
    """

    def __init__(self, a: Any, lower: bool = False, *, check_finite: bool = True, method: str | None = None) -> None:
        self._lower = as_flag(lower, "lower")
        self._factors = cholesky(a, lower, check_finite=check_finite, method=method)

    def factor(self, lower: bool | None = None) -> DeviceArray:
        """Return ``l``, or its adjoint if not ``lower``. By default, the one in the triangle that was read."""
        same = lower is None or as_flag(lower, "lower") == self._lower
        return fresh(self._factors if same else adjoint(self._factors))

    def _check_solvable(self) -> None:
        """It would not have been made otherwise."""

    def _solve(self, columns: DeviceArray, trans: str) -> DeviceArray:
        if trans == "T":
            return solve_with(self._factors, self._lower, columns.conj()).conj()
        return solve_with(self._factors, self._lower, columns)

    def _slogdet(self) -> SlogdetResult:
        logarithm = log_product(diagonals(self._factors).real).logabsdet
        return SlogdetResult(
            full(intern(logarithm._layout.engine, double_dtype(self.dtype), logarithm.shape), 1), 2 * logarithm
        )


def cholesky(
    a: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    method: str | None = None,
    devices: Any = None,
) -> DeviceArray:
    """Return the upper triangular ``u`` for which ``u.conj().mT @ u == a``, or with ``lower``, its adjoint.

    Only that triangle of ``a`` is read. Waits, to raise LinAlgError if a matrix is not positive definite.
    """
    (a,), gpus, home = _spreading.place(devices, method, a)
    a = in_own_dtype(as_square_matrices(a))
    return triangle(a, as_flag(lower, "lower"), a.dtype, check_finite, as_method(method), gpus).to_device(home)


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True, *, method: str | None = None
) -> tuple[DeviceArray, bool]:
    """Return what ``cholesky`` does, and ``lower``: the pair that ``cho_solve`` takes."""
    return cholesky(a, lower, check_finite=check_finite, method=method), bool(lower)


def cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> DeviceArray:
    """Solve ``a @ x == b``, with what ``cho_factor`` returned. The other triangle of the factor is not read."""
    factor, lower = as_pair(c_and_lower, "c_and_lower")
    factor, b = as_arrays(factor, b)
    factor, lower = as_square_matrices(factor), _one_flag(lower)
    columns = as_columns(b, factor.shape)
    if check_finite:
        require_finite(tril(factor if lower else factor.mT), b)
    x = solve_with(factor, lower, columns)
    return fresh(x[..., 0] if b.ndim == 1 else x)


def _one_flag(lower: Any) -> bool:
    """SciPy's ``cho_factor`` gives one for each matrix of a stack."""
    if not hasattr(lower, "ndim"):
        return as_flag(lower, "lower")
    flags = asnumpy(lower)
    if flags.any() and not flags.all():
        raise ArgumentError("lower must be the same for all the matrices of a stack")
    return bool(flags.any())
