"""What the direct solvers share: their arguments, refactorization, and the test for a singular matrix."""

import math
import threading
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._array.exchange import card_of
from baracuda._compiler.layout import intern
from baracuda._engine.devices import get_engine
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.joining import hstack
from baracuda._routines.ufuncs import isfinite
from baracuda.dtypes import DType, kind
from baracuda.errors import ArgumentTypeError, DTypeError, Error, ShapeError, SingularError
from baracuda.rand import default_rng
from baracuda.solver._arguments import not_finite_error, real_dtype
from baracuda.sparse._formats import as_sparse, is_any_sparse, sparray
from baracuda.sparse._new_values import values_on
from baracuda.sparse.linalg._arguments import as_matrix, engine_of, working_dtype

_INDEX_LIMIT = 2**31 - 1
_TRIALS = 4


class Method(Protocol):
    """One way to factorize matrices of one pattern. They are canonical CSR, finite, and not empty."""

    def factorize(self, matrix: sparray) -> None:
        """Raise SingularError for a pivot that cannot be used."""

    def solve(self, columns: DeviceArray) -> DeviceArray:
        """Return a new matrix, for one in the factors' dtype."""


class Factor:
    """A factorization that holds its own copy of the values. ``shape`` and ``dtype`` are the matrix's."""

    _method: Any = None

    def __init__(self, A: Any, check: bool) -> None:
        given = as_sparse(as_matrix(A, None))
        if max(*given.shape, given.nnz) > _INDEX_LIMIT:
            raise ShapeError(f"a direct solver takes under 2**31 rows and entries, not {given.shape} and {given.nnz}")
        self.shape: tuple[int, ...] = given.shape
        self.dtype: DType = working_dtype(given.dtype)
        self.device: str = given.device
        self._engine, self._check, self._lock = get_engine(given.device), check, threading.RLock()
        self._on_gpu = card_of(self._engine) is not None
        self._given = given._with_data(given._values().copy())
        self._matrix = self._by_rows(self._given)
        self._factorize(self._matrix)

    def _by_rows(self, A: sparray) -> sparray:
        rows = A.tocsr()._canonical()
        values = cast(rows._values(), self.dtype)
        if not isfinite(values).all():
            raise not_finite_error()
        return rows._with_data(values)

    def _prepare(self, matrix: sparray) -> Method:
        """Return the method for matrices of this pattern."""
        raise NotImplementedError

    def _check_values(self, matrix: sparray) -> None:
        """Refuse a matrix that is not of the kind that the factorization needs."""

    def _factorize(self, matrix: sparray) -> None:
        if 0 in self.shape:
            return
        if matrix.nnz < min(self.shape):
            raise SingularError(f"a matrix of shape {self.shape} with {matrix.nnz} entries is singular")
        self._check_values(matrix)
        self._method = self._method or self._prepare(matrix)
        self._method.factorize(matrix)
        if self._check and not self._has_full_rank(matrix):
            raise SingularError(
                f"the matrix is singular, or lacks full rank, to the precision of {self.dtype}, so that a solution "
                "would have no correct digit. Use lsqr, or pass check=False to factorize it all the same"
            )

    def _has_full_rank(self, matrix: sparray) -> bool:
        return inverts(self._method.solve, matrix)

    def refactor(self, A: Any) -> None:
        """Factorize new values, with the ordering and analysis of the old. After an error, the old factors remain.

        ``A`` is a sparse matrix within the first one's pattern, or an array to stand for the first one's ``data``.
        """
        values = values_on(self._matrix._pattern(), self._given, A)
        if kind(values.dtype) == "c" and self.dtype.kind != "c":
            raise DTypeError(f"a factorization in {self.dtype} cannot take complex values; make a new one")
        matrix = self._by_rows(self._matrix._with_data(values))
        with self._lock:
            try:
                self._factorize(matrix)
            except (Error, KeyboardInterrupt):
                self._factorize(self._matrix)
                raise
            self._matrix = matrix

    def solve(self, b: Any) -> DeviceArray:
        """Return the solution for a vector, or for each column of a matrix."""
        return self._solve(b, lambda columns: self._method.solve(columns))

    def _solve(self, b: Any, solve: Callable[[DeviceArray], DeviceArray]) -> DeviceArray:
        engine_of(self, b)
        b = as_sparse(b, self.device).toarray() if is_any_sparse(b) else as_array(b, self._engine)
        m, n = self.shape
        if b.ndim not in (1, 2) or b.shape[0] != m:
            raise ShapeError(f"b must be a vector or a matrix with {m} rows, as A has, but its shape is {b.shape}")
        split = kind(b.dtype) == "c" and self.dtype.kind != "c"
        dtype = np.promote_types(self.dtype, np.complex64) if split else self.dtype
        if not b.size or not n:
            return full(intern(self._engine, dtype, (n, *b.shape[1:])), 0)
        columns = b if b.ndim == 2 else b[:, None]
        with self._lock:
            x = solve(cast(hstack([columns.real, columns.imag]) if split else columns, self.dtype, copy=False))
        if split:
            count = columns.shape[1]
            parts, x = x, cast(x[:, :count], dtype)
            x.imag = parts[:, count:]
        return x if b.ndim == 2 else x.reshape(n)

    def __reduce__(self) -> Any:
        raise ArgumentTypeError("a factorization cannot be pickled or copied; keep the matrix, and factorize it again")

    def __repr__(self) -> str:
        return f"<sparse {type(self).__name__} of shape {self.shape} and dtype {self.dtype} on {self.device}>"


def trial_column(matrix: sparray) -> DeviceArray:
    """Return the same numbers each time, one for each of the matrix's columns."""
    numbers = default_rng(0, device=matrix.device).standard_normal((matrix.shape[1], 1), real_dtype(matrix.dtype))
    return cast(numbers, matrix.dtype)


def inverts(solve: Callable[[DeviceArray], DeviceArray], matrix: sparray) -> bool:
    """Whether solving undoes the matrix, to at least one digit. Rounding seldom leaves a singular one a zero pivot.

    This is the power method on ``I - solve(matrix)``. A null vector has eigenvalue one there, and otherwise all are
    about the relative error of a solution. Scaling rows or columns does not change them.
    """
    error, ratios = trial_column(matrix), []
    size = float(abs(error).max())
    for trial in range(_TRIALS):
        # A null vector of round numbers could come back exactly, as a ratio of two rounding errors.
        length = math.exp(0.1 * (trial + 1))
        error = error * (length / size)
        error = error - solve(matrix @ error)
        if not math.isfinite(size := float(abs(error).max())):
            return False
        ratios.append(size / length)
        # A random vector may hold little of the null vector, but what is left after one round is mostly that.
        if ratios[-1] < (1e-3 if trial else 1e-7):
            return True
    return math.prod(ratios[1:]) < 0.1 ** (_TRIALS - 1)
