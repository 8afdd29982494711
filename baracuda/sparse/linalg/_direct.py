"""The direct solvers: Cholesky, QR and LU, each of which can take new values for its pattern, and ``spsolve``."""

import contextlib
import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._array.exchange import card_of
from baracuda._compiler.layout import intern
from baracuda._engine.devices import get_engine
from baracuda._routines.arguments import as_choice
from baracuda._routines.conversion import as_array
from baracuda._routines.joining import concatenate
from baracuda._routines.ranges import arange
from baracuda.errors import ArgumentError, OutOfMemoryError, ShapeError, SingularError
from baracuda.sparse._formats import as_sparse, coo_array, csc_array, is_any_sparse, sparray
from baracuda.sparse.linalg._arguments import (
    as_count,
    as_matrix,
    as_real,
    as_tolerance,
    check_square,
    engine_of,
    working_dtype,
)
from baracuda.sparse.linalg._factor import Factor, Method, inverts
from baracuda.sparse.linalg._superlu import NOT_DEFINITE, HostCholesky, HostLeastSquares, HostLU

_ORDERINGS = (None, "NATURAL", "MMD_ATA", "MMD_AT_PLUS_A", "COLAMD")
_ROUNDINGS_OF_ASYMMETRY = 100
_CORNER = 1e-3


def _on_gpu(module: str) -> Any:
    return importlib.import_module(f"baracuda.sparse.linalg.{module}")


def _is_hermitian(matrix: sparray) -> bool:
    """Whether it is, but for the rounding of entries that are small beside their diagonal's."""
    difference = (matrix - matrix.T.conj()).tocoo()
    rows, columns = difference._pattern().coords
    scales = abs(matrix.diagonal()) ** 0.5
    bound = _ROUNDINGS_OF_ASYMMETRY * np.finfo(matrix.dtype).eps
    return bool((abs(difference._values()) <= bound * scales[rows] * scales[columns]).all())


def _has_positive_diagonal(matrix: sparray) -> bool:
    return bool((matrix.diagonal().real > 0).all())


class Cholesky(Factor):
    """What ``cholesky`` returns."""

    def _check_values(self, matrix: sparray) -> None:
        if not _has_positive_diagonal(matrix):
            raise SingularError(NOT_DEFINITE)
        if not _is_hermitian(matrix):
            raise SingularError("the matrix is not symmetric or Hermitian; store both triangles, or use splu or qr")

    def _prepare(self, matrix: sparray) -> Method:
        return _on_gpu("_cusolver").DeviceCholesky(matrix) if self._on_gpu else HostCholesky()


def cholesky(A: Any, *, check: bool = True) -> Cholesky:
    """Factorize a Hermitian positive definite matrix. The result has ``solve(b)`` and ``refactor(new)``.

    Any other matrix raises SingularError. ``check=False`` skips the trial solves that find a nearly singular one.

    >>> factor = cholesky([[4.0, 0.0], [0.0, 16.0]])
    >>> factor.solve([4.0, 8.0]).tolist()
    [1.0, 0.5]
    """
    return Cholesky(_square(A), check)


class _LeastNorm:
    """Solves a wide system through the square one ``[[a * I, A.H], [A, 0]]``, with the rows of ``A`` scaled alike."""

    def __init__(self, prepare: Callable[[sparray], Method]) -> None:
        self._prepare = prepare
        self._method: Any = None

    def factorize(self, matrix: sparray) -> None:
        (m, n), entries = matrix.shape, matrix.tocoo()
        rows, columns = (each.astype(np.int64) for each in entries._pattern().coords)
        self._sizes = abs(matrix).sum(axis=1)
        if not self._sizes.all():
            raise SingularError(f"the matrix lacks full rank, since its row {int(self._sizes.argmin())} is zero")
        values, diagonal = entries._values() / self._sizes[rows], arange(n, device=matrix.device)
        corner = full(intern(values._layout.engine, values.dtype, (n,)), _CORNER)
        coords = concatenate([diagonal, columns, rows + n]), concatenate([diagonal, rows + n, columns])
        square = coo_array((concatenate([corner, values.conj(), values]), coords), shape=(m + n, m + n))
        self.square = square.tocsr()._canonical()
        self._method = self._method or self._prepare(self.square)
        self._method.factorize(self.square)

    def has_full_rank(self) -> bool:
        return inverts(self._method.solve, self.square)

    def solve(self, columns: DeviceArray) -> DeviceArray:
        m, count = columns.shape
        zeros = full(intern(columns._layout.engine, columns.dtype, (self.square.shape[0] - m, count)), 0)
        right = concatenate([zeros, columns / self._sizes[:, None]])
        found = self._method.solve(right)
        return (found + self._method.solve(right - self.square @ found))[:-m].copy()


class QR(Factor):
    """What ``qr`` returns."""

    def _prepare(self, matrix: sparray) -> Method:
        m, n = matrix.shape
        if m < n:
            return _LeastNorm(self._prepare)
        if self._on_gpu:
            return _on_gpu("_cusolver").DeviceQR(matrix)
        return HostLU() if m == n else HostLeastSquares()

    def _has_full_rank(self, matrix: sparray) -> bool:
        return self._method.has_full_rank() if isinstance(self._method, _LeastNorm) else super()._has_full_rank(matrix)


def qr(A: Any, *, check: bool = True) -> QR:
    """Factorize a matrix of full rank and any shape. The result has ``solve(b)`` and ``refactor(new)``.

    A tall system gets its least-squares solution, and a wide one the solution of least norm. ``check`` is as for
    ``cholesky``.

    >>> qr([[1.0], [1.0]]).solve([1.0, 3.0]).round(9).tolist()
    [2.0]
    """
    return QR(A, check)


class SuperLU(Factor):
    """What ``splu`` and ``spilu`` return. With rows and columns at ``perm_r`` and ``perm_c``, A is ``L @ U``."""

    def __init__(self, A: Any, check: bool, **options: Any) -> None:
        self._options = options
        super().__init__(A, check)

    def _prepare(self, matrix: sparray) -> Method:
        return (_on_gpu("_device_lu").DeviceLU if self._on_gpu else HostLU)(**self._options)

    def solve(self, rhs: Any, trans: str = "N") -> DeviceArray:
        """Return the solution for a vector or a matrix of columns. ``trans`` is "N", "T", or "H" for the adjoint."""
        as_choice(trans, "trans", ("N", "T", "H"))
        return self._solve(rhs, lambda columns: self._method.solve(columns, trans))

    def _triangle(self, name: str) -> sparray:
        found = self.shape if self._method is None else self._method.triangle(name)
        return csc_array(found, dtype=self.dtype, device=self.device)

    def _permutation(self, name: str) -> DeviceArray:
        return as_array(np.empty(0, np.int32) if self._method is None else self._method.permutation(name), self._engine)

    L = property(lambda self: self._triangle("L"), doc="The lower triangular factor, with ones on its diagonal.")
    U = property(lambda self: self._triangle("U"), doc="The upper triangular factor.")
    perm_r = property(lambda self: self._permutation("perm_r"), doc="The new place of each row.")
    perm_c = property(lambda self: self._permutation("perm_c"), doc="The new place of each column.")
    nnz = property(lambda self: self.L.nnz + self.U.nnz, doc="The number of entries in both factors.")


def splu(
    A: Any,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: dict[str, Any] | None = None,
    *,
    check: bool = True,
) -> SuperLU:
    """Factorize a square matrix as SciPy does, with its options. ``check`` is as for ``cholesky``.

    The first factorization runs on the host. On a GPU, ``solve`` and ``refactor`` then run on the device.
    """
    return SuperLU(_square(A), check, **_settings(permc_spec, diag_pivot_thresh, relax, panel_size, options))


def spilu(
    A: Any,
    drop_tol: float | None = None,
    fill_factor: float | None = None,
    drop_rule: str | None = None,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: dict[str, Any] | None = None,
) -> SuperLU:
    """Return SciPy's incomplete factorization. As a preconditioner, pass ``LinearOperator(A.shape, result.solve)``.

    Each factorization runs on the host. On a GPU, ``solve`` then runs on the device.
    """
    settings = _settings(permc_spec, diag_pivot_thresh, relax, panel_size, options)
    if drop_tol is not None:
        settings["drop_tol"] = as_tolerance(drop_tol, "drop_tol")
    if fill_factor is not None:
        settings["fill_factor"] = as_real(fill_factor, "fill_factor")
        if not 1 <= settings["fill_factor"] < np.inf:  # SuperLU sizes its memory by it
            raise ArgumentError(f"fill_factor must be finite and at least 1, not {fill_factor}")
    return SuperLU(_square(A), False, incomplete=True, drop_rule=drop_rule, **settings)


def _settings(permc_spec: Any, diag_pivot_thresh: Any, relax: Any, panel_size: Any, options: Any) -> dict[str, Any]:
    sizes = {"relax": relax, "panel_size": panel_size}
    settings: dict[str, Any] = {name: as_count(size, name, 1) for name, size in sizes.items() if size is not None}
    return settings | {
        "permc_spec": _as_ordering(permc_spec),
        "diag_pivot_thresh": diag_pivot_thresh,
        "options": options,
    }


class _Solver:
    """A function that solves, and that takes new values through ``refactor``."""

    def __init__(self, factor: SuperLU) -> None:
        self._solve, self.refactor = factor.solve, factor.refactor

    def __call__(self, rhs: Any, trans: str = "N") -> DeviceArray:
        return self._solve(rhs, trans)


def factorized(A: Any) -> _Solver:
    """Return ``splu(A).solve``, as a function that also has ``refactor``."""
    return _Solver(splu(A))


def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Any:
    """Return the ``x`` of ``A @ x = b``, for a vector or a dense or sparse matrix ``b``, or raise SingularError.

    A GPU uses ``cholesky`` if it can, and no ``permc_spec`` is given. Otherwise this is ``splu``.

    >>> spsolve([[0.0, 2.0], [4.0, 0.0]], [2.0, 2.0]).tolist()
    [0.5, 1.0]
    """
    engine, permc_spec = engine_of(A, b) or get_engine(), _as_ordering(permc_spec)
    A = as_sparse(_square(A, engine))
    b = as_sparse(b, engine.name) if is_any_sparse(b) else as_array(b, engine)
    if b.ndim not in (1, 2) or b.shape[0] != A.shape[0]:
        raise ShapeError(f"matrix - rhs dimension mismatch ({A.shape} - {b.shape})")
    dtype = working_dtype(np.promote_types(working_dtype(A.dtype), b.dtype))
    by_rows = A.format == "csr"
    # A real matrix stays real, and solves a complex b part by part.
    A = A.tocsr()._canonical().astype(dtype if A.dtype.kind == "c" else np.finfo(dtype).dtype, copy=False)
    x = _solver(A, permc_spec, by_rows)(b)
    if b.ndim == 2 and b.shape[1] == 1:
        return x.reshape(-1)
    return csc_array(x) if isinstance(b, sparray) and b.ndim == 2 else x


def _solver(A: sparray, permc_spec: str | None, by_rows: bool) -> Callable[[Any], DeviceArray]:
    """cuSOLVER's QR would stay on a GPU too, but its analysis alone takes longer than SuperLU does."""
    if card_of(get_engine(A.device)) is not None and permc_spec is None:
        with contextlib.suppress(SingularError, OutOfMemoryError):
            return cholesky(A).solve
    # SciPy factorizes the transpose of a CSR matrix, so that the scales of its rows do not choose the pivots.
    return functools.partial(splu(A.T, permc_spec).solve, trans="T") if by_rows else splu(A, permc_spec).solve


def _square(A: Any, engine: Any = None) -> Any:
    matrix = as_matrix(A, engine)
    check_square(matrix.shape)
    return matrix


def _as_ordering(permc_spec: Any) -> str | None:
    return as_choice(permc_spec.upper() if isinstance(permc_spec, str) else permc_spec, "permc_spec", _ORDERINGS)
