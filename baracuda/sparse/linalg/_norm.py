"""Norms of sparse arrays."""

import numbers
from typing import Any

import numpy as np

from baracuda import linalg
from baracuda._array.core import DeviceArray
from baracuda._routines.arguments import as_axes
from baracuda.dtypes import FLOAT64, INT64, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from baracuda.sparse._formats import as_sparse, is_any_sparse, sparray
from baracuda.sparse.linalg._arguments import working_dtype
from baracuda.sparse.linalg._eigen import eigsh
from baracuda.sparse.linalg._matrices import MatrixOperator

_FROBENIUS = (None, "fro", "f")


def norm(x: Any, ord: Any = None, axis: Any = None) -> DeviceArray:
    """Return a matrix norm of a sparse array, by default Frobenius's, or with one ``axis`` the norms of its vectors.

    The orders are those of ``bc.linalg.norm``, but for "nuc" and -2 of a matrix. A matrix's 2-norm takes ``eigsh``.
    """
    if not is_any_sparse(x):
        raise ArgumentTypeError(f"{type(x).__name__} is not sparse; use bc.linalg.norm")
    if not isinstance(ord, str | numbers.Real | None):
        raise ArgumentError(f"invalid norm order {ord!r}")
    x = as_sparse(x)._canonical()
    if axis is None and ord in _FROBENIUS:
        return linalg.norm(x._values().ravel())
    axes = tuple(range(x.ndim)) if axis is None else as_axes(axis, x.ndim)
    if x.ndim > 2 or len(axes) not in (1, 2):
        raise ArgumentError(f"a norm of order {ord!r} is over one or two axes of a vector or matrix")
    x = x.tocsr() if x.format == "bsr" else x
    return _matrix_norm(x, ord, *axes) if len(axes) == 2 else _vector_norms(x, ord, axes[0])


def _matrix_norm(x: sparray, ord: Any, rows: int, columns: int) -> DeviceArray:
    if ord in _FROBENIUS:
        return linalg.norm(x._values())
    if ord == 2:
        return _largest_singular_value(x.astype(working_dtype(x.dtype), copy=False))
    if ord == -2:
        raise UnsupportedError("the least singular value of a sparse matrix is not implemented")
    if ord not in (1, -1, np.inf, -np.inf):
        raise ArgumentError(f"invalid norm order for matrices: {ord!r}")
    sums = abs(x).sum(axis=rows if abs(ord) == 1 else columns)
    return sums.max() if ord > 0 else sums.min()


def _largest_singular_value(x: sparray) -> DeviceArray:
    largest = abs(x._values()).max(initial=0)
    if min(x.shape) < 2 or not 0 < float(largest) < np.inf:
        return linalg.norm(x._values())
    A = MatrixOperator(x._with_data(x._values() / largest))  # so that no square overflows
    gram = A.H @ A if x.shape[1] <= x.shape[0] else A @ A.H
    return eigsh(gram, 1, which="LA", return_eigenvectors=False)[0] ** 0.5 * largest


def _vector_norms(x: sparray, ord: Any, axis: int) -> DeviceArray:
    if isinstance(ord, str):
        raise ArgumentError(f"invalid norm order for vectors: {ord!r}")
    sizes = abs(x._values())
    if ord in (np.inf, -np.inf):
        extremes = x._with_data(sizes).max(axis=axis) if ord > 0 else x._with_data(sizes).min(axis=axis)
        return extremes.toarray() if isinstance(extremes, sparray) else extremes
    if ord in (0, 1):
        return x._with_data(sizes if ord else (sizes != 0).astype(INT64)).sum(axis=axis)
    power = 2 if ord is None else ord
    sizes = sizes if kind(sizes.dtype) == "f" else sizes.astype(FLOAT64)
    return x._with_data(sizes**power).sum(axis=axis) ** (1 / power)
