"""Linear systems, inverses and determinants: all that comes of an LU factorization."""

import math
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._routines.arguments import as_axis, as_int, as_ints, layout_like
from baracuda._routines.conversion import as_array, as_arrays, asarray
from baracuda._routines.manipulation import ravel, reshape, transpose
from baracuda._routines.product_ufuncs import matmul
from baracuda.errors import ArgumentError, LinAlgError
from baracuda.linalg._arguments import arranged, as_result, result_dtype
from baracuda.solver import _elimination
from baracuda.solver._arguments import as_columns, as_square_matrices, double_dtype, real_dtype, with_dtype
from baracuda.solver._factorization import SlogdetResult
from baracuda.solver._stacks import identities
from baracuda.solver._systems import as_vectors


def solve(a: Any, b: Any) -> DeviceArray:
    """Return the ``x`` for which ``a @ x == b``, where ``b`` is one vector, or matrices that broadcast with ``a``.

    Waits, to raise LinAlgError if a matrix is singular.
    """
    a, b = as_arrays(a, b)
    a = as_square_matrices(a)
    dtype, columns = result_dtype(a, b), as_columns(b, a.shape)
    x = _elimination.solve(with_dtype(a, dtype), with_dtype(columns, dtype), double_dtype(dtype))
    return arranged(as_vectors(x) if b.ndim == 1 else x, a, columns)


def inv(a: Any) -> DeviceArray:
    """Return the inverse of each matrix. Waits, to raise LinAlgError if one is singular."""
    a = as_square_matrices(a)
    dtype = result_dtype(a)
    return arranged(_elimination.inverse(with_dtype(a, dtype), double_dtype(dtype)), a)


def slogdet(a: Any) -> SlogdetResult:
    """Return the sign of each determinant, and the logarithm of its magnitude: 0 and -inf if it is singular."""
    a = as_square_matrices(a)
    dtype = result_dtype(a)
    sign, logarithm = _elimination.slogdet(with_dtype(a, dtype), double_dtype(dtype))
    return SlogdetResult(as_result(sign, dtype, a), as_result(logarithm, real_dtype(dtype), a))


def det(a: Any) -> DeviceArray:
    """Return the determinant of each matrix."""
    a = as_square_matrices(a)
    dtype = result_dtype(a)
    return arranged(_elimination.det(with_dtype(a, dtype), double_dtype(dtype), dtype), a)


def tensorsolve(a: Any, b: Any, axes: Any = None) -> DeviceArray:
    """Return the ``x`` for which ``tensordot(a, x, x.ndim) == b``, after moving ``axes`` of ``a`` to its end."""
    a, b = as_arrays(a, b)
    if axes is not None:
        order = list(range(a.ndim))
        for axis in as_ints(axes):
            order.append(order.pop(order.index(as_axis(axis, a.ndim))))
        a = transpose(a, order)
    shape = a.shape[b.ndim - a.ndim :]
    n = math.prod(shape)
    if a.size != n * n:
        raise LinAlgError(f"a has shape {a.shape}: its first {b.ndim} axes must hold as many elements as the others")
    return reshape(solve(reshape(a, (n, n)), ravel(b)), shape)


def tensorinv(a: Any, ind: int = 2) -> DeviceArray:
    """Return the inverse of ``a`` under ``tensordot(..., ind)``: its first ``ind`` axes are taken for rows."""
    a, ind = as_array(a), as_int(ind)
    if ind <= 0:
        raise ArgumentError(f"Invalid ind argument: it must be positive, not {ind}")
    return reshape(inv(reshape(a, (math.prod(a.shape[ind:]), -1))), a.shape[ind:] + a.shape[:ind])


def matrix_power(a: Any, n: int) -> DeviceArray:
    """Return each matrix to a whole power, by repeated squaring. A negative one inverts first, which waits."""
    a, n = as_square_matrices(asarray(a)), as_int(n)
    if n == 0:
        return copy(identities(a.shape, a.dtype, a.device), layout_like(a._layout, a.dtype, "K"))
    if n < 0:
        a, n = inv(a), -n
    if n == 3:  # NumPy's order of the factors
        return matmul(matmul(a, a), a)
    while n % 2 == 0:
        a, n = matmul(a, a), n // 2
    power = a
    while n := n // 2:
        a = matmul(a, a)
        if n % 2:
            power = matmul(power, a)
    return power
