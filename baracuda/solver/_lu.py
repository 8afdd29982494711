"""The LU factorization."""

from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import is_captured, raise_if
from baracuda._array.elementwise import copy, full
from baracuda._array.reach import checked_pivots
from baracuda._compiler.layout import broadcast_shapes, intern
from baracuda._routines import reductions
from baracuda._routines.conversion import as_arrays, cast
from baracuda._routines.manipulation import broadcast_to
from baracuda._routines.matrices import tril, triu
from baracuda._routines.product_ufuncs import matmul
from baracuda._routines.searching import where
from baracuda._routines.taking import pick_along
from baracuda.blas._arguments import as_trans
from baracuda.dtypes import BOOL, INT32
from baracuda.errors import DTypeError, ShapeError
from baracuda.solver import _procedures
from baracuda.solver._arguments import (
    MATRIX_AXES,
    as_columns,
    as_matrices,
    as_pair,
    as_square_matrices,
    fresh,
    in_own_dtype,
    own_dtype,
    real_dtype,
    require_finite,
    with_dtype,
)
from baracuda.solver._factorization import Factorization, SlogdetResult, log_product, parity_sign, singular_error
from baracuda.solver._methods import as_method
from baracuda.solver._stacks import any_failed, by_shared_matrix, diagonals, failures, identities, unfilled


def eliminate(a: DeviceArray, method: str | None) -> list[DeviceArray]:
    """As ``_procedures.lu``, for any shape. The factors of a singular matrix may be wrong."""
    if a.size:
        return _procedures.lu(a, method)
    pivots = unfilled(a, (*a.shape[:-2], min(a.shape[-2:])), INT32)
    return [unfilled(a, a.shape, a.dtype), pivots, full(intern(a._layout.engine, INT32, a.shape[:-2]), 0)]


def substitute(
    factors: DeviceArray, pivots: DeviceArray, columns: DeviceArray, trans: str, method: str | None
) -> DeviceArray:
    factors = with_dtype(factors, columns.dtype)
    return by_shared_matrix(
        factors.shape[:-2], columns, lambda b: _procedures.substitution(factors, pivots, b, trans, method)
    )


def log_determinants(factors: DeviceArray, pivots: DeviceArray, info: DeviceArray) -> SlogdetResult:
    swapped = pivots != primitives.positions(pivots._layout.engine, pivots.shape[-1:])
    return log_product(diagonals(factors), parity_sign(swapped, -1), cast(info, BOOL))


class LU(Factorization):
    """``a == p @ l @ u``, with partial pivoting, for solving with the same matrices many times.

    >>> lu = LU([[1.0, 2], [3, 4]])
    >>> x, y = lu.solve([1, 0]), lu.solve([1, 0], trans="T")

    This waits. A singular matrix is factorized too, and raises LinAlgError from ``solve`` and ``inv``.
    """

    def __init__(self, a: Any, *, check_finite: bool = True, method: str | None = None) -> None:
        a, self._method = in_own_dtype(as_matrices(a)), as_method(method)
        if check_finite:
            require_finite(a)
        self._factors, self._pivots, self._info = eliminate(a, self._method)
        if a.size and is_captured(a):  # the factors of a singular matrix would need the second look below
            raise_if(failures(self._info), singular_error())
        self._singular = a.size > 0 and not is_captured(a) and any_failed(self._info)
        # cuBLAS goes astray after a zero pivot, and cuSOLVER has been seen to. The kernel is slow for a large matrix.
        if self._singular and not self._reproduces(a):
            self._factors, self._pivots, _ = eliminate(a, _procedures.EXACTLY)

    def _reproduces(self, a: DeviceArray) -> bool:
        lower, upper = self.factors(permute_l=True)
        rounding = 4 * min(a.shape[-2:]) * np.finfo(a.dtype).eps
        allowed = rounding * reductions.max(abs(upper), MATRIX_AXES, keepdims=True)
        return bool(reductions.all(abs(matmul(lower, upper) - a) <= allowed))

    def factors(self, permute_l: bool = False, p_indices: bool = False) -> tuple[DeviceArray, ...]:
        """Return ``p, l, u``, or with ``permute_l``, ``p @ l, u``. With ``p_indices``, ``a == l[p] @ u``."""
        *batch, m, n = self.shape
        k = min(m, n)
        unit = identities((m, k), self.dtype, self.device)
        lower = fresh(where(unit != 0, unit, tril(self._factors[..., :k])))
        upper = fresh(triu(self._factors[..., :k, :]))
        if permute_l:
            return fresh(pick_along(lower, self._places()[..., None], len(batch))), upper
        if p_indices:
            return fresh(self._places()), lower, upper
        rows = primitives.positions(lower._layout.engine, (m,))
        return fresh(self._places()[..., None] == rows, real_dtype(self.dtype)), lower, upper

    def _places(self) -> DeviceArray:
        if self._factors.size:
            return _procedures.row_places(self._factors, self._pivots)
        engine = self._factors._layout.engine
        return copy(primitives.positions(engine, self.shape[-2:-1]), intern(engine, INT32, self.shape[:-1]))

    def _check_solvable(self) -> None:
        self._check_square()
        if self._singular:
            raise singular_error()

    def _solve(self, columns: DeviceArray, trans: str) -> DeviceArray:
        return substitute(self._factors, self._pivots, columns, trans, self._method)

    def _slogdet(self) -> SlogdetResult:
        return log_determinants(self._factors, self._pivots, self._info)


def lu(
    a: Any,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
    *,
    method: str | None = None,
) -> tuple[DeviceArray, ...]:
    """Return the factors of ``a == p @ l @ u``. See ``LU.factors``. This waits."""
    return LU(a, check_finite=check_finite, method=method).factors(permute_l, p_indices)


def lu_factor(
    a: Any, overwrite_a: bool = False, check_finite: bool = True, *, method: str | None = None
) -> tuple[DeviceArray, DeviceArray]:
    """Return ``l`` and ``u`` in one matrix, and the row that each row was swapped with. This waits."""
    factorization = LU(a, check_finite=check_finite, method=method)
    return factorization._factors, factorization._pivots


def lu_solve(
    lu_and_piv: Any,
    b: Any,
    trans: Any = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    method: str | None = None,
) -> DeviceArray:
    """Solve as ``LU.solve`` does, with what ``lu_factor`` returned. Singular factors give inf or NaN.

    This waits to check the pivots, the first time that it sees them.
    """
    factors, pivots, b = as_arrays(*as_pair(lu_and_piv, "lu_and_piv"), b)
    factors, method = as_square_matrices(factors), as_method(method)
    dtype, n = own_dtype(factors, b), factors.shape[-1]
    trans, columns = as_trans(trans, dtype), with_dtype(as_columns(b, factors.shape), dtype)
    if pivots.dtype.kind not in "iu":
        raise DTypeError(f"piv must hold integers, not {pivots.dtype}")
    if pivots.shape[-1:] != (n,):
        raise ShapeError(f"piv must have a row for each of {n}, and has shape {pivots.shape}")
    batch = broadcast_shapes((factors.shape[:-2], pivots.shape[:-1]))
    shape = broadcast_shapes((batch, columns.shape[:-2])) + columns.shape[-2:]
    if check_finite:
        require_finite(b)
    if 0 in shape:
        x = unfilled(b, shape, dtype)
    else:
        pivots = checked_pivots(pivots, n)
        if not factors.shape[:-2] == pivots.shape[:-1] == batch:
            factors, pivots = broadcast_to(factors, (*batch, n, n)), broadcast_to(pivots, (*batch, n))
        x = substitute(factors, pivots, columns, trans, method)
    return fresh(x[..., 0] if b.ndim == 1 else x)
