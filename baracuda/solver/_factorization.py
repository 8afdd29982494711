"""What the three reusable factorizations have in common."""

import abc
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._compiler.layout import Shape, broadcast_shapes, intern
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import deliver
from baracuda._routines.conversion import as_arrays
from baracuda._routines.searching import where
from baracuda.blas._arguments import as_trans
from baracuda.dtypes import FLOAT64, DType
from baracuda.errors import LinAlgError
from baracuda.solver._arguments import as_columns, double_dtype, fresh, own_dtype, with_dtype
from baracuda.solver._stacks import identities, unfilled


class SlogdetResult(NamedTuple):
    sign: DeviceArray
    logabsdet: DeviceArray


def singular_error() -> LinAlgError:
    return LinAlgError("Singular matrix")


def log_product(pivots: DeviceArray, sign: Any = 1, singular: Any = None) -> SlogdetResult:
    """Return ``sign`` times the product along the last axis, in double precision. It is zero where ``singular``."""
    if not pivots.size:
        ones = full(intern(pivots._layout.engine, double_dtype(pivots.dtype), pivots.shape[:-1]), 1)
        return SlogdetResult(ones, full(intern(ones._layout.engine, FLOAT64, ones.shape), 0))
    pivots = with_dtype(pivots, double_dtype(pivots.dtype))
    directions = ufuncs.sign(pivots) if pivots.dtype.kind == "c" else where(pivots < 0, -1.0, 1.0)
    sign, logarithm = reductions.prod(directions, -1) * sign, reductions.sum(ufuncs.log(abs(pivots)), -1)
    if singular is None:
        return SlogdetResult(sign, logarithm)
    return SlogdetResult(fresh(where(singular, 0, sign)), fresh(where(singular, -np.inf, logarithm)))


def parity_sign(swaps: DeviceArray, axes: Any) -> DeviceArray:
    """Return -1 where an odd number of these booleans is true, and otherwise 1."""
    return 1 - 2 * (reductions.sum(swaps, axes) & 1)


class Factorization(abc.ABC):
    """A stack of factorized matrices. It keeps nothing of its input, and nothing that it returns shares its memory."""

    _factors: DeviceArray

    @property
    def shape(self) -> Shape:
        """That of the matrices."""
        return self._factors.shape

    @property
    def dtype(self) -> DType:
        """That of the factors."""
        return self._factors.dtype

    @property
    def device(self) -> str:
        """The name of the device that holds the factors."""
        return self._factors.device

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of shape {self.shape} and dtype {self.dtype} on {self.device}>"

    def solve(self, b: Any, trans: Any = "N", *, out: Any = None) -> DeviceArray:
        """Return the ``x`` for which ``op(a) @ x == b``, where ``b`` is one vector, or matrices that broadcast.

        ``trans`` is "N", "T" or "C" (the adjoint), or 0, 1 or 2. The first use may wait, to raise LinAlgError if a
        matrix is singular. Later ones never do.
        """
        b = as_arrays(self._factors, b)[1]
        trans = as_trans(trans, self.dtype)
        batch, (m, n) = self.shape[:-2], self.shape[-2:] if trans == "N" else self.shape[:-3:-1]
        columns = with_dtype(as_columns(b, (*batch, m, n)), own_dtype(self._factors, b))
        self._check_solvable()
        shape = (*broadcast_shapes((batch, columns.shape[:-2])), n, columns.shape[-1])
        if 0 in shape:
            x = unfilled(b, shape, columns.dtype)
        else:
            x = self._solve(columns, trans) if m else full(intern(b._layout.engine, columns.dtype, shape), 0)
        return deliver(fresh(x[..., 0] if b.ndim == 1 else x), out, "same_kind")

    def inv(self) -> DeviceArray:
        """Return the inverses. It may wait, as ``solve``."""
        self._check_square()
        return self.solve(identities(self.shape, self.dtype, self.device))

    def slogdet(self) -> SlogdetResult:
        """Return the signs of the determinants and the logarithms of their magnitudes, in double precision."""
        self._check_square()
        return self._slogdet()

    def det(self) -> DeviceArray:
        """Return the determinants, in double precision."""
        sign, logarithm = self.slogdet()
        return sign * ufuncs.exp(logarithm)

    def _check_square(self) -> None:
        if self.shape[-2] != self.shape[-1]:
            raise LinAlgError(f"this needs square matrices, and those that were factorized have shape {self.shape}")

    @abc.abstractmethod
    def _check_solvable(self) -> None: ...

    @abc.abstractmethod
    def _solve(self, columns: DeviceArray, trans: str) -> DeviceArray:
        """Nothing is empty, and the dtype of ``columns`` holds that of the factors."""

    @abc.abstractmethod
    def _slogdet(self) -> SlogdetResult: ...
