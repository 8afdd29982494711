"""The QR factorization."""

from collections.abc import Callable
from typing import Any

from baracuda import blas
from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import is_captured, raise_if
from baracuda._array.elementwise import assign, copy, full
from baracuda._array.operands import stamp
from baracuda._compiler.layout import broadcast_shapes, intern
from baracuda._routines import reductions
from baracuda._routines.arguments import as_choice, check_fits, deliver
from baracuda._routines.conversion import as_arrays
from baracuda._routines.manipulation import broadcast_to, with_rank
from baracuda._routines.matrices import triu
from baracuda._routines.searching import where
from baracuda._routines.sorting import argsort
from baracuda._routines.taking import pick_along
from baracuda.blas._arguments import as_trans, is_right
from baracuda.blas._storage import transposed
from baracuda.dtypes import INT32
from baracuda.errors import LinAlgError
from baracuda.solver import _procedures
from baracuda.solver._arguments import (
    MATRIX_AXES,
    as_columns,
    as_matrices,
    fresh,
    in_own_dtype,
    own_dtype,
    require_finite,
    with_dtype,
)
from baracuda.solver._factorization import Factorization, SlogdetResult, log_product, parity_sign
from baracuda.solver._methods import as_method
from baracuda.solver._stacks import by_shared_matrix, diagonals, identities, unfilled


def reflectors(a: DeviceArray, method: str | None = None, pivoting: bool = False) -> list[DeviceArray]:
    """As ``_procedures.reflectors``, for any shape, and with no status."""
    if a.size:
        return _procedures.reflectors(a, method, pivoting)[:3]
    engine, (*batch, m, n) = a._layout.engine, a.shape
    order = copy(primitives.positions(engine, (n,)), intern(engine, INT32, (*batch, n)))
    return [unfilled(a, a.shape, a.dtype), unfilled(a, (*batch, min(m, n)), a.dtype), order]


def factors_and_basis(a: DeviceArray, columns: int, method: str | None = None) -> list[DeviceArray]:
    """As ``_procedures.qr``, for any shape, and with no status."""
    if a.size:
        return _procedures.qr(a, columns, method)[:2]
    return [a, identities((*a.shape[:-1], columns), a.dtype, a.device)]


def _rows_in_order(x: DeviceArray, order: DeviceArray) -> DeviceArray:
    x = broadcast_to(x, broadcast_shapes((x.shape[:-2], order.shape[:-1])) + x.shape[-2:])
    return pick_along(x, with_rank(order[..., None], x.ndim), x.ndim - 2)


def _is_deficient(factors: DeviceArray) -> bool:
    return bool(reductions.any(diagonals(factors) == 0))


class QR(Factorization):
    """``a == q @ r``, or with ``pivoting``, ``a[..., p] == q @ r``. It keeps the reflections that make up ``q``.

    >>> fit = QR([[1.0, 0], [1, 1], [1, 2]]).solve([1, 3, 4])

    For a tall ``a`` of full rank, ``solve`` gives least squares, and with ``trans``, the shortest solution of the
    wide system.
    """

    def __init__(self, a: Any, pivoting: bool = False, *, check_finite: bool = True, method: str | None = None) -> None:
        a, self._method = in_own_dtype(as_matrices(a)), as_method(method)
        if check_finite:
            require_finite(a)
        self._pivoting = bool(pivoting)
        self._factors, self._tau, self._order = reflectors(a, self._method, self._pivoting)
        self._known: dict[Any, tuple[Any, Any]] = {}

    def factors(self, mode: str = "full") -> tuple[Any, ...]:
        """Return what ``qr`` does for this mode."""
        mode = as_choice(mode, "mode", ("full", "r", "economic", "raw"))
        m, k = self.shape[-2], min(self.shape[-2:])
        columns = m if mode in ("full", "r") else k
        results: tuple[Any, ...] = (fresh(triu(self._factors[..., :columns, :])),)
        if mode == "raw":
            results = ((fresh(self._factors), fresh(self._tau)), *results)
        elif mode != "r":
            results = (self.apply_q(identities((*self.shape[:-1], columns), self.dtype, self.device)), *results)
        return (*results, fresh(self._order)) if self._pivoting else results

    def apply_q(self, c: Any, trans: Any = "N", side: str = "left", *, out: Any = None) -> DeviceArray:
        """Return ``op(q) @ c``, or on the right side ``c @ op(q)``, for the square ``q``, without forming that.

        ``c`` is one vector, or matrices that broadcast with the stack.
        """
        c = as_arrays(self._factors, c)[1]
        trans, right = as_trans(trans, self.dtype), is_right(side)
        columns = as_columns(transposed(c) if right and c.ndim > 1 else c, self.shape)
        columns = with_dtype(columns, own_dtype(self._factors, c))
        # On the right, this is the transpose of the product of the transposes.
        adjoint, conjugate = (trans != "N") != right, (trans == "T") != right
        x = self._reflect(columns.conj(), adjoint).conj() if conjugate else self._reflect(columns, adjoint)
        return deliver(fresh(x[..., 0] if c.ndim == 1 else transposed(x) if right else x), out, "same_kind")

    def _reflect(self, columns: DeviceArray, adjoint: bool) -> DeviceArray:
        batch = self.shape[:-2]
        if not self._factors.size or not columns.size:
            return broadcast_to(columns, broadcast_shapes((batch, columns.shape[:-2])) + columns.shape[-2:])
        factors, tau = with_dtype(self._factors, columns.dtype), with_dtype(self._tau, columns.dtype)
        return by_shared_matrix(
            batch, columns, lambda b: _procedures.reflection(factors, tau, b, adjoint, self._method)
        )

    def _derived(self, compute: Callable[[DeviceArray], Any], source: DeviceArray) -> Any:
        """Return ``compute(source)``, kept until that changes, as it does if a graph made it and is launched again."""
        state, known = stamp(source), self._known.get(compute)
        if known is None or known[0] != state:
            known = self._known[compute] = state, compute(source)
        return known[1]

    def _check_solvable(self) -> None:
        if self.shape[-2] < self.shape[-1]:
            raise LinAlgError(
                f"solving needs tall or square matrices, not {self.shape}; use QR(a.mT).solve(b, 'T'), or lstsq"
            )
        error = LinAlgError("Singular matrix: a column depends on the others; use lstsq")
        if self._factors.size and is_captured(self._factors):
            raise_if(reductions.any(diagonals(self._factors) == 0), error)
        elif self._factors.size and self._derived(_is_deficient, self._factors):
            raise error

    def _solve(self, columns: DeviceArray, trans: str) -> DeviceArray:
        m, n = self.shape[-2:]
        r = self._factors[..., :n, :]
        if trans == "N":
            x = blas.trsm(1, r, self._reflect(columns, True)[..., :n, :])
            return _rows_in_order(x, self._derived(argsort, self._order)) if self._pivoting else x
        if trans == "T":
            return self._solve(columns.conj(), "C").conj()
        top = blas.trsm(1, r, _rows_in_order(columns, self._order) if self._pivoting else columns, trans="C")
        x = full(check_fits(intern(r._layout.engine, top.dtype, (*top.shape[:-2], m, top.shape[-1]))), 0)
        assign(x[..., :n, :], top)
        return self._reflect(x, False)

    def _slogdet(self) -> SlogdetResult:
        pivots, tau = diagonals(self._factors), self._tau
        # The determinant of a reflection is -tau / conj(tau), and a tau of zero stands for the identity.
        sign = reductions.prod(where(tau == 0, 1, -tau / tau.conj()), -1)
        if self._pivoting:
            sign = sign * parity_sign(triu(self._order[..., :, None] > self._order[..., None, :]), MATRIX_AXES)
        return log_product(pivots, sign, reductions.any(pivots == 0, -1))


def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: Any = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
    *,
    method: str | None = None,
) -> tuple[Any, ...]:
    """Return an orthonormal ``q`` and an upper triangular ``r`` for which ``q @ r == a``.

    ``q`` is square, unless ``mode`` is "economic". "r" leaves it out, and "raw" puts LAPACK's reflectors and their
    scales in its place. With ``pivoting``, the diagonal of ``r`` falls in magnitude, and the order of the columns
    comes last.
    """
    mode = as_choice(mode, "mode", ("full", "qr", "r", "economic", "raw"))
    if pivoting or mode in ("r", "raw"):
        return QR(a, pivoting, check_finite=check_finite, method=method).factors("full" if mode == "qr" else mode)
    a, method = in_own_dtype(as_matrices(a)), as_method(method)
    if check_finite:
        require_finite(a)
    columns = min(a.shape[-2:]) if mode == "economic" else a.shape[-2]
    factors, q = factors_and_basis(a, columns, method)
    return fresh(q), fresh(triu(factors[..., :columns, :]))
