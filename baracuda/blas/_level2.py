"""Level 2: products of matrices with vectors."""

import math
from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.replaying import replayed
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Layout
from baracuda._ops.reductions import SUM
from baracuda._routines.arguments import as_flag, deliver, relabel
from baracuda._routines.conversion import cast
from baracuda._routines.product_ufuncs import matvec
from baracuda._routines.searching import where
from baracuda.blas._arguments import (
    Scalar,
    as_operands,
    as_scalar,
    as_trans,
    check_addend,
    checked_output,
    converted,
    matrix_shape,
    result_layout,
    square_size,
    vector_length,
    working_dtype,
)
from baracuda.blas._expressions import combination, numbering, operated, real_diagonal
from baracuda.blas._gemm import symmetric_product
from baracuda.blas._procedures import GEMV
from baracuda.blas._storage import (
    column_operand,
    dense,
    is_matrix,
    leans_to_columns,
    stacked,
    suits_level_2,
    transposed,
)
from baracuda.blas._triangular import as_triangle
from baracuda.dtypes import DType, kind


@replayed
def gemv(alpha: Any, a: Any, x: Any, beta: Any = 0, y: Any = None, *, trans: Any = "N", out: Any = None) -> DeviceArray:
    """Return ``alpha * op(a) @ x + beta * y``. Pass ``out=y`` to update ``y`` in place."""
    alpha, a, x, beta, y, result, out = _checked(alpha, a, x, beta, y, trans, out)
    dtype, batch, trans = result.dtype, result.shape[:-1], as_trans(trans, result.dtype)
    if not x.shape[-1] or not result.size:
        product = None
    elif a.dtype == dtype and is_matrix(a._layout) and suits_level_2(result.engine, math.prod(a.shape[-2:]), batch):
        product = _by_library(a, x, result, trans)
    else:
        product = _general(a, x, dtype, trans)
    return deliver(combination(alpha, product, beta, y, result), out)


@replayed
def symv(
    alpha: Any, a: Any, x: Any, beta: Any = 0, y: Any = None, *, lower: bool = False, out: Any = None
) -> DeviceArray:
    """Return ``alpha * a @ x + beta * y``, given one triangle of a symmetric ``a``."""
    return _mirrored_product(alpha, a, x, beta, y, lower, False, out)


@replayed
def hemv(
    alpha: Any, a: Any, x: Any, beta: Any = 0, y: Any = None, *, lower: bool = False, out: Any = None
) -> DeviceArray:
    """As ``symv``, for a Hermitian ``a``. The imaginary parts of its diagonal are ignored."""
    return _mirrored_product(alpha, a, x, beta, y, lower, True, out)


@replayed
def trmv(
    a: Any, x: Any, *, lower: bool = False, trans: Any = "N", unit_diagonal: bool = False, out: Any = None
) -> DeviceArray:
    """Return ``op(a) @ x`` for a triangular ``a``."""
    _, a, x, _, _, result, out = _checked(1, a, x, 0, None, trans, out)
    square_size(a, "a")
    _, lower, trans, unit_diagonal = as_triangle("left", lower, trans, unit_diagonal, result.dtype)
    return deliver(_triangular(a, x, result.dtype, lower, trans, unit_diagonal), out)


def _checked(
    alpha: Any, a: Any, x: Any, beta: Any, y: Any, trans: Any, out: Any
) -> tuple[Scalar, DeviceArray, DeviceArray, Scalar, DeviceArray | None, Layout, DeviceArray | None]:
    a, x, y = as_operands(a, x, y, out=out)
    alpha, beta = as_scalar(alpha, "alpha", a), as_scalar(beta, "beta", a)
    check_addend(beta, y, "y")
    dtype = working_dtype((a, x, y), alpha, beta)
    rows, columns = matrix_shape(a, "a", as_trans(trans, dtype))
    vector_length(x, "x", columns)
    result = result_layout(dtype, (rows,), (a, 2), (x, 1), addend=y)
    return converted(alpha, dtype), a, x, converted(beta, dtype), y, result, checked_output(out, result)


def _mirrored_product(
    alpha: Any, a: Any, x: Any, beta: Any, y: Any, lower: Any, hermitian: bool, out: Any
) -> DeviceArray:
    alpha, a, x, beta, y, result, out = _checked(alpha, a, x, beta, y, "N", out)
    n, dtype, batch, lower = square_size(a, "a"), result.dtype, result.shape[:-1], as_flag(lower, "lower")
    hermitian = hermitian and kind(a.dtype) == "c"
    if result.size and suits_level_2(result.engine, n * n, batch):
        product = relabel(symmetric_product(a, x[..., None], dtype, batch, lower, hermitian), result)
    else:
        product = _mirrored(a, x, dtype, lower, hermitian)
    return deliver(combination(alpha, product, beta, y, result), out)


def _by_library(a: DeviceArray, x: DeviceArray, result: Layout, trans: str) -> DeviceArray:
    a, turned = column_operand(a, result.dtype, may_transpose=True)
    # The library cannot conjugate a matrix without transposing it, so the vectors are conjugated instead.
    conjugate, batch = turned and trans == "C", result.shape[:-1]
    if turned:
        trans = "T" if trans == "N" else "N"
    x, _ = column_operand((x.conj() if conjugate else x)[..., None], result.dtype, may_transpose=False)
    columns = dense(result.engine, result.dtype, (*result.shape, 1), True)
    product = relabel(primitives.call(GEMV, columns, (stacked(a, batch), stacked(x, batch)), trans), result)
    return product.conj() if conjugate else product


@traced
def _general(a: DeviceArray, x: DeviceArray, dtype: DType, trans: str) -> DeviceArray:
    return matvec(operated(cast(a, dtype, copy=False), trans), cast(x, dtype, copy=False))


def _over_triangle(a: DeviceArray, x: DeviceArray, lower: bool, diagonal: bool) -> DeviceArray:
    """The terms outside the triangle are dropped, not multiplied by zero, so an infinity in ``x`` does not spread."""
    rows, columns = numbering(a)
    axis, x = -1, x[..., None, :]
    if leans_to_columns(a._layout):  # the sum should walk the matrix in its order in memory
        a, x, rows, columns, axis = transposed(a), transposed(x), columns, rows, -2
    first, last = (columns, rows) if lower else (rows, columns)
    terms = where(first <= last if diagonal else first < last, a * x, 0)
    return primitives.reduce(SUM, terms, (terms.ndim + axis,), terms.dtype)


@traced
def _mirrored(a: DeviceArray, x: DeviceArray, dtype: DType, lower: bool, hermitian: bool) -> DeviceArray:
    # Each sum reads the matrix in its own order in memory, where one sum over both halves could not.
    a, x = cast(a, dtype, copy=False), cast(x, dtype, copy=False)
    own = _over_triangle(real_diagonal(a) if hermitian else a, x, lower, diagonal=True)
    return own + _over_triangle(operated(a, "C" if hermitian else "T"), x, not lower, diagonal=False)


@traced
def _triangular(
    a: DeviceArray, x: DeviceArray, dtype: DType, lower: bool, trans: str, unit_diagonal: bool
) -> DeviceArray:
    a, x = operated(cast(a, dtype, copy=False), trans), cast(x, dtype, copy=False)
    product = _over_triangle(a, x, lower == (trans == "N"), diagonal=not unit_diagonal)
    return product + x if unit_diagonal else product
