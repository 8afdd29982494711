"""Factorizations on the host, all of them by SciPy's SuperLU."""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._optional import optional_module
from baracuda._routines.conversion import as_array
from baracuda.errors import SingularError, translated
from baracuda.sparse._formats import sparray
from baracuda.sparse._scipy import scipy_sparse

NOT_DEFINITE = "the matrix is not positive definite; use splu or qr"
# The corner of the augmented matrix, beside entries up to one, and how far over the least singular value it may be.
_FIRST_CORNER, _SLACK = 1e-3, 100.0


def superlu(matrix: Any, incomplete: bool = False, **options: Any) -> Any:
    """Return SciPy's factorization of one of its own matrices."""
    factorize = getattr(optional_module("scipy.sparse.linalg"), "spilu" if incomplete else "splu")
    try:
        with translated():
            return factorize(matrix.tocsc(), **options)
    except RuntimeError as error:
        if "singular" not in str(error) and "failed to factorize" not in str(error):
            raise
        if incomplete:
            raise SingularError("the incomplete factors are singular; lower drop_tol, or raise fill_factor") from None
        raise SingularError("the matrix is exactly singular; lsqr gives a least-squares solution") from None


class HostLU:
    def __init__(self, **options: Any) -> None:
        self._options = options

    def factorize(self, matrix: sparray) -> None:
        self.factors = superlu(matrix.get(), **self._options)

    def solve(self, columns: DeviceArray, trans: str = "N") -> DeviceArray:
        return as_array(self.factors.solve(columns.get(), trans), columns._layout.engine)

    def triangle(self, name: str) -> Any:
        return getattr(self.factors, name)

    def permutation(self, name: str) -> Any:
        return getattr(self.factors, name).copy()


class HostCholesky(HostLU):
    """Elimination down the diagonal of a Hermitian matrix is Cholesky's, but for the square roots."""

    def __init__(self) -> None:
        super().__init__(permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})

    def factorize(self, matrix: sparray) -> None:
        try:
            super().factorize(matrix)
        except SingularError:
            raise SingularError(NOT_DEFINITE) from None
        if (self.factors.perm_r != self.factors.perm_c).any() or not (self.factors.U.diagonal().real > 0).all():
            raise SingularError(NOT_DEFINITE)


class HostLeastSquares:
    """SciPy has no sparse QR. A tall ``A`` is solved in double precision by ``[[a * I, A], [A.H, 0]]``.

    With ``a`` near the least singular value, that is as well conditioned as ``A`` itself (Björck).
    """

    def factorize(self, matrix: sparray) -> None:
        sparse = scipy_sparse()
        tall = matrix.get().astype(np.promote_types(matrix.dtype, np.float64))
        largest = abs(tall).max(axis=0).toarray().ravel()
        if not largest.all():
            raise SingularError(f"the matrix lacks full rank, since its column {largest.argmin()} is zero")
        self._scales = 1 / largest[:, None]
        tall = tall @ sparse.diags_array(self._scales[:, 0])
        self._augment(tall, _FIRST_CORNER)
        least = self._least_singular_value(tall)
        if not least > np.finfo(matrix.dtype).eps:
            raise SingularError("the matrix lacks full rank; lsqr gives a least-squares solution")
        if least * _SLACK < _FIRST_CORNER:
            self._augment(tall, least)

    def _augment(self, tall: Any, corner: float) -> None:
        sparse = scipy_sparse()
        self._augmented = sparse.block_array(
            [[corner * sparse.eye_array(tall.shape[0]), tall], [tall.T.conj(), None]], format="csc"
        )
        self._factors = superlu(self._augmented)

    def _least_singular_value(self, tall: Any) -> float:
        """Return an upper bound, by inverse iteration."""
        m, n = tall.shape
        v = np.random.default_rng(0).standard_normal(n).astype(tall.dtype)
        with np.errstate(all="ignore"):
            for _ in range(3):
                v = self._factors.solve(np.concatenate([np.zeros(m), v]))[m:]
                v /= np.linalg.norm(v)
        return float(np.linalg.norm(tall @ v))

    def solve(self, columns: DeviceArray) -> DeviceArray:
        m, count = columns.shape
        right = np.zeros((self._augmented.shape[0], count), self._augmented.dtype)
        right[:m] = columns.get()
        with np.errstate(all="ignore"):
            found = self._factors.solve(right)
            found += self._factors.solve(right - self._augmented @ found)
            return as_array((found[m:] * self._scales).astype(columns.dtype), columns._layout.engine)
