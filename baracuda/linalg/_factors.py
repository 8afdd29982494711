"""The Cholesky and QR factorizations."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy, full
from baracuda._compiler.layout import intern
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import layout_like
from baracuda._routines.matrices import tril, triu
from baracuda._routines.searching import where
from baracuda.errors import ArgumentError, LinAlgError
from baracuda.linalg import _procedures
from baracuda.linalg._arguments import as_matrices, as_result, as_square_matrices, result_dtype
from baracuda.linalg._stacks import hermitian_from_lower, identities, transposed

_DEPRECATED_MODES = {"f": "reduced", "full": "reduced", "e": "economic", "economic": "economic"}


class QRResult(NamedTuple):
    Q: DeviceArray
    R: DeviceArray


def cholesky(a: Any, /, *, upper: bool = False) -> DeviceArray:
    """Return the lower triangular ``L`` for which ``L @ L.conj().mT == a``, or with ``upper``, its adjoint.

    Only that triangle of ``a`` is read. Waits, to raise LinAlgError if a matrix is not positive definite.
    """
    a = as_square_matrices(a)
    dtype = result_dtype(a)
    if not a.size:
        return as_result(a, dtype, a)
    matrices = hermitian_from_lower(transposed(a) if upper else a)
    factor, info = _procedures.cholesky(matrices)
    if reductions.any(info):
        factor = _spread_nan(matrices, factor, info)
    factor = tril(factor)
    return as_result(transposed(factor) if upper else factor, dtype, a)


def _spread_nan(a: DeviceArray, factor: DeviceArray, info: DeviceArray) -> DeviceArray:
    """Raise, unless each factorization stopped at a NaN from its input, which NumPy passes on to the result."""
    spoiled = reductions.cumsum(reductions.any(ufuncs.isnan(tril(a)), -1), -1) > 0
    stopped_at = primitives.positions(a._layout.engine, a.shape[-1:]) == info[..., None] - 1
    if reductions.any(stopped_at & ~spoiled):
        raise LinAlgError("Matrix is not positive definite")
    return where(spoiled[..., None], np.nan, factor)


def qr(a: Any, mode: str = "reduced") -> Any:
    """Return an orthonormal ``Q`` and an upper triangular ``R`` for which ``Q @ R == a``.

    ``Q`` is square if ``mode`` is "complete". "r" returns only ``R``, and "raw" LAPACK's reflectors and their scales.
    """
    if mode not in ("reduced", "complete", "r", "raw"):
        if not isinstance(mode, str) or mode not in _DEPRECATED_MODES:
            raise ArgumentError(f"Unrecognized mode {mode!r}: use 'reduced', 'complete', 'r' or 'raw'")
        warnings.warn(f"the mode {mode!r} is deprecated; use 'reduced' or 'raw'", DeprecationWarning, stacklevel=2)
        mode = _DEPRECATED_MODES[mode]
    a = as_matrices(a)
    dtype = result_dtype(a)
    *batch, m, n = a.shape
    columns = m if mode == "complete" else min(m, n)
    if mode in ("reduced", "complete"):
        q, factors = (
            _procedures.qr(a, columns)[:2] if a.size else (identities((*batch, m, columns), dtype, a.device), a)
        )
    else:
        factors, tau = (
            _procedures.reflectors(a)[:2]
            if a.size
            else (a, full(intern(a._layout.engine, dtype, (*batch, columns)), 0))
        )
    # NumPy factorizes a copy of the input in place, and the order of R in memory follows from that.
    factors = copy(factors, layout_like(a._layout, dtype, "K"))
    if mode == "economic":
        return factors
    if mode == "raw":
        return transposed(factors), as_result(tau, dtype, a)
    r = triu(factors[..., :columns, :])
    return r if mode == "r" else QRResult(as_result(q, dtype, a), r)
