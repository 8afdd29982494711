"""Linear systems, inverses and determinants: all that comes of an LU factorization."""

import math
from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank, copy, full
from baracuda._compiler.layout import broadcast_shapes, intern
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import as_int, as_ints, check_fits, layout_like
from baracuda._routines.conversion import as_array, as_arrays, asarray, cast
from baracuda._routines.manipulation import broadcast_to, moveaxis, ravel, reshape, transpose
from baracuda._routines.products import matmul
from baracuda.dtypes import BOOL, FLOAT64
from baracuda.errors import ArgumentError, LinAlgError, ShapeError
from baracuda.linalg import _procedures
from baracuda.linalg._arguments import as_result, as_square_matrices, real_dtype, result_dtype, working_dtype
from baracuda.linalg._stacks import identities, transposed


class SlogdetResult(NamedTuple):
    sign: DeviceArray
    logabsdet: DeviceArray


def solve(a: Any, b: Any) -> DeviceArray:
    """Return the ``x`` for which ``a @ x == b``, where ``b`` is one vector, or matrices that broadcast with ``a``.

    Waits, to raise LinAlgError if a matrix is singular.
    """
    a, b = as_arrays(a, b)
    a = as_square_matrices(a)
    dtype = result_dtype(a, b)
    columns = b[:, None] if b.ndim == 1 else b
    if not b.ndim or columns.shape[-2] != a.shape[-1]:
        raise ShapeError(f"solve: for a of shape {a.shape}, b must be a vector or matrices of as many rows: {b.shape}")
    shape = broadcast_shapes((a.shape[:-2], columns.shape[:-2])) + columns.shape[-2:]
    layout = check_fits(intern(a._layout.engine, working_dtype(dtype), shape))
    if layout.size:
        x = _solve_broadcast(
            cast(a, layout.dtype, copy=False), broadcast_to(cast(columns, layout.dtype, copy=False), shape)
        )
    else:
        x = blank(layout)
        if 0 not in shape[:-1]:
            _check_regular(slogdet(cast(a, layout.dtype, copy=False)).sign == 0)
    return as_result(x[..., 0] if b.ndim == 1 else x, dtype, a, columns)


def _solve_broadcast(a: DeviceArray, b: DeviceArray) -> DeviceArray:
    """Factorize each matrix once, by taking all the right-hand sides that share it for the columns of one."""
    lengths = (1,) * (b.ndim - a.ndim) + a.shape[:-2]
    shared = [axis for axis, length in enumerate(lengths) if length == 1]
    own = [length for length in lengths if length != 1]
    places = range(len(own), len(lengths))
    n = a.shape[-1]
    rows = moveaxis(transposed(b), shared, places)
    x, info = _procedures.solve(reshape(a, (*own, n, n)), transposed(reshape(rows, (*own, -1, n))))
    _check_regular(info)
    return transposed(moveaxis(reshape(transposed(x), rows.shape), places, shared))


def _check_regular(singular: DeviceArray) -> None:
    if reductions.any(singular):
        raise LinAlgError("Singular matrix")


def inv(a: Any) -> DeviceArray:
    """Return the inverse of each matrix. Waits, to raise LinAlgError if one is singular."""
    a = as_square_matrices(a)
    dtype = result_dtype(a)
    if not a.size:
        return as_result(a, dtype, a)
    inverse, singular = try_inverting(a)
    _check_regular(singular)
    return as_result(inverse, dtype, a)


def try_inverting(a: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    """Return the inverses in double precision, and which of them mean nothing because the matrix is singular."""
    inverse, info = _procedures.solve(a, identities(a.shape, working_dtype(a.dtype), a.device))
    return inverse, cast(info, BOOL)


def _signs_and_logarithms(a: DeviceArray) -> list[DeviceArray]:
    if a.size:
        return _procedures.slogdet(a)[:2]
    layout = check_fits(intern(a._layout.engine, FLOAT64, a.shape[:-2]))
    return [full(layout, 1), full(layout, 0)]


def slogdet(a: Any) -> SlogdetResult:
    """Return the sign of each determinant, and the logarithm of its magnitude: 0 and -inf if it is singular."""
    a = as_square_matrices(a)
    dtype = result_dtype(a)
    sign, logarithm = _signs_and_logarithms(a)
    return SlogdetResult(as_result(sign, dtype, a), as_result(logarithm, real_dtype(dtype), a))


def det(a: Any) -> DeviceArray:
    """Return the determinant of each matrix."""
    a = as_square_matrices(a)
    dtype = result_dtype(a)
    sign, logarithm = _signs_and_logarithms(a)
    return as_result(sign * ufuncs.exp(logarithm), dtype, a)


def tensorsolve(a: Any, b: Any, axes: Any = None) -> DeviceArray:
    """Return the ``x`` for which ``tensordot(a, x, x.ndim) == b``, after moving ``axes`` of ``a`` to its end."""
    a, b = as_arrays(a, b)
    if axes is not None:
        order = list(range(a.ndim))
        for axis in as_ints(axes):
            if axis not in order:
                raise ArgumentError(f"axes must be from 0 to {a.ndim - 1}, and one is {axis}")
            order.append(order.pop(order.index(axis)))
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
