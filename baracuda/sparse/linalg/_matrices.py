"""Matrices as operators, and the Jacobi preconditioner."""

import functools
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import outside_capture
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._routines.conversion import as_array
from baracuda._routines.manipulation import atleast_2d
from baracuda.dtypes import DType
from baracuda.errors import ArgumentTypeError, SingularError
from baracuda.sparse._formats import is_any_sparse, sparray
from baracuda.sparse.linalg._arguments import (
    Matrix,
    announce_host_work,
    as_matrix,
    check_square,
    engine_of,
    working_dtype,
)
from baracuda.sparse.linalg._operator import LinearOperator


class MatrixOperator(LinearOperator):
    _repeatable = True

    def __init__(self, A: Matrix) -> None:
        super().__init__(A.dtype, A.shape)
        self.A, self.args = A, (A,)

    @property
    def _engine(self) -> Engine | None:
        return engine_of(self.A)

    def _matvec(self, x: DeviceArray) -> DeviceArray:
        return self.A @ x

    def _rmatvec(self, x: DeviceArray) -> DeviceArray:
        return (self.A.T @ x.conj()).conj() if self.dtype.kind == "c" else self.A.T @ x

    _matmat, _rmatmat = _matvec, _rmatvec  # type: ignore[assignment]


class _Prepared(MatrixOperator):
    """A matrix that will be multiplied many times, and not changed meanwhile."""

    def __init__(self, A: Matrix, dtype: DType) -> None:
        super().__init__(_by_rows(A).astype(dtype, copy=False))

    @functools.cached_property
    def _conjugate_transpose(self) -> Matrix:
        with outside_capture(self.A if isinstance(self.A, DeviceArray) else self.A._values()):
            return _by_rows(self.A.T.conj() if self.dtype.kind == "c" else self.A.T)

    def _rmatvec(self, x: DeviceArray) -> DeviceArray:
        return self._conjugate_transpose @ x


def _by_rows(A: Matrix) -> Matrix:
    return A.tocsr() if isinstance(A, sparray) and A.format != "bsr" else A


class _Diagonal(LinearOperator):
    _repeatable = True

    def __init__(self, diagonal: DeviceArray) -> None:
        super().__init__(diagonal.dtype, diagonal.shape * 2)
        self._diagonal = diagonal

    @property
    def _engine(self) -> Engine | None:
        return engine_of(self._diagonal)

    def _matvec(self, x: DeviceArray) -> DeviceArray:
        return x * (self._diagonal if x.ndim == 1 else self._diagonal[:, None])

    _matmat = _matvec  # type: ignore[assignment]

    def _adjoint(self) -> LinearOperator:
        return _Diagonal(self._diagonal.conj())


def aslinearoperator(A: Any) -> LinearOperator:
    """Return an operator for a dense or sparse matrix, or for any object that has ``shape`` and ``matvec``.

    NumPy's and SciPy's matrices are copied to the default device.
    """
    return as_operator(A, None)


def as_operator(A: Any, engine: Engine | None) -> LinearOperator:
    """As ``aslinearoperator``, with host data put on ``engine``."""
    if isinstance(A, LinearOperator):
        return A
    if is_any_sparse(A):
        return MatrixOperator(as_matrix(A, engine))
    if hasattr(A, "shape") and hasattr(A, "matvec"):
        if any(each.__module__.startswith("scipy.") for each in type(A).__mro__):
            reason, advice = "it multiplies NumPy's arrays", "One from bc.sparse.linalg would stay on the device"
            announce_host_work(engine or get_engine(), "SciPy's LinearOperator", reason, advice)
            A = _OnHost(A)
        optional = {name: getattr(A, name, None) for name in ("rmatvec", "matmat", "rmatmat", "dtype")}
        return LinearOperator(A.shape, A.matvec, **optional)
    if isinstance(A, DeviceArray | np.ndarray) or hasattr(A, "__dlpack__"):
        return MatrixOperator(as_matrix(atleast_2d(as_array(A, engine)), engine))
    raise ArgumentTypeError(f"expected a dense or sparse matrix or a LinearOperator, not {type(A).__name__}")


class _OnHost:
    """One of SciPy's operators, whose products are given copies on the host."""

    def __init__(self, operator: Any) -> None:
        self._operator, self.shape, self.dtype = operator, operator.shape, operator.dtype

    def matvec(self, x: DeviceArray) -> np.ndarray:
        return self._operator.matvec(x.get().ravel())

    def rmatvec(self, x: DeviceArray) -> np.ndarray:
        return self._operator.rmatvec(x.get().ravel())


def prepared(operator: LinearOperator, dtype: DType) -> LinearOperator:
    """Return the operator for a solver's loop: a matrix is converted once, to ``dtype`` and to rows."""
    return _Prepared(operator.A, dtype) if type(operator) is MatrixOperator else operator


def jacobi(A: Any) -> LinearOperator:
    """Return the Jacobi preconditioner of a dense or sparse matrix: the inverse of its diagonal, to pass as ``M``.

    It waits once, to refuse a zero on the diagonal.

    >>> (jacobi([[2.0, 1.0], [1.0, 4.0]]) @ [1.0, 1.0]).tolist()
    [0.5, 0.25]
    """
    matrix = as_matrix(A, None)
    check_square(matrix.shape)
    diagonal = matrix.diagonal().astype(working_dtype(matrix.dtype))
    if (zeros := diagonal == 0).any():
        raise SingularError(f"the diagonal has a zero in row {int(zeros.argmax())}, so it has no inverse")
    return _Diagonal(1 / diagonal)
