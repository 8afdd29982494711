"""Level 3: products of general, symmetric and Hermitian matrices."""

import math
from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, copy
from baracuda._array.primitives import accumulator
from baracuda._array.replaying import replayed
from baracuda._backends.cuda.small_matmul import is_small_stack
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._interrupts import uninterrupted
from baracuda._routines.arguments import as_flag, deliver, relabel
from baracuda.blas._arguments import (
    Scalar,
    as_operands,
    as_scalar,
    as_trans,
    check_addend,
    check_aligned,
    checked_output,
    converted,
    is_number,
    is_right,
    matrix_shape,
    on_host,
    result_layout,
    square_size,
    working_dtype,
)
from baracuda.blas._expressions import combination, mirrored
from baracuda.blas._procedures import GEMM, SYMM
from baracuda.blas._storage import (
    column_operand,
    dense,
    flipped,
    leading,
    on_gpu,
    readable,
    stacked,
    suits_level_2,
    takes_result,
    transposed,
    unrepeated,
)
from baracuda.dtypes import FLOAT32, FLOAT64, DType

_NARROW = 16  # rows of a symmetric matrix for each column that it multiplies

# Matrices, and whether they are to be conjugated.
Factor = tuple[DeviceArray, bool]


@replayed
def gemm(
    alpha: Any,
    a: Any,
    b: Any,
    beta: Any = 0,
    c: Any = None,
    *,
    trans_a: Any = "N",
    trans_b: Any = "N",
    tf32: bool = False,
    out: Any = None,
) -> DeviceArray:
    """Return ``alpha * op(a) @ op(b) + beta * c``. Pass ``out=c`` to update ``c`` in place.

    If all the arrays are float16, or all bfloat16, so is the result, and the sums are kept in float32. ``tf32`` lets
    a GPU round float32 and complex64 operands to 11 significant bits, for its tensor cores.
    """
    a, b, c = as_operands(a, b, c, out=out)
    alpha, beta = as_scalar(alpha, "alpha", a), as_scalar(beta, "beta", a)
    check_addend(beta, c, "c")
    dtype = working_dtype((a, b, c), alpha, beta)
    trans_a, trans_b = as_trans(trans_a, dtype, "trans_a"), as_trans(trans_b, dtype, "trans_b")
    (m, k), (inner, n) = matrix_shape(a, "a", trans_a), matrix_shape(b, "b", trans_b)
    check_aligned(a, k, b, inner)
    if _operand_dtype(a, b, dtype) != dtype and (c is None or c.dtype == a.dtype):
        dtype = a.dtype
    result = result_layout(dtype, (m, n), (a, 2), (b, 2), addend=c)
    left, right = ((x if trans == "N" else transposed(x), trans == "C") for x, trans in ((a, trans_a), (b, trans_b)))
    return multiply(alpha, left, right, beta, c, result, checked_output(out, result), as_flag(tf32, "tf32"))


@replayed
def symm(
    alpha: Any,
    a: Any,
    b: Any,
    beta: Any = 0,
    c: Any = None,
    *,
    side: str = "left",
    lower: bool = False,
    out: Any = None,
) -> DeviceArray:
    """Return ``alpha * a @ b + beta * c``, given one triangle of a symmetric ``a``; or ``b @ a``, on the right side."""
    return _mirrored_product(alpha, a, b, beta, c, side, lower, False, out)


@replayed
def hemm(
    alpha: Any,
    a: Any,
    b: Any,
    beta: Any = 0,
    c: Any = None,
    *,
    side: str = "left",
    lower: bool = False,
    out: Any = None,
) -> DeviceArray:
    """As ``symm``, for a Hermitian ``a``. The imaginary parts of its diagonal are ignored."""
    return _mirrored_product(alpha, a, b, beta, c, side, lower, True, out)


def _mirrored_product(
    alpha: Any, a: Any, b: Any, beta: Any, c: Any, side: Any, lower: Any, hermitian: bool, out: Any
) -> DeviceArray:
    a, b, c = as_operands(a, b, c, out=out)
    alpha, beta = as_scalar(alpha, "alpha", a), as_scalar(beta, "beta", a)
    check_addend(beta, c, "c")
    right, lower = is_right(side), as_flag(lower, "lower")
    check_aligned(a, square_size(a, "a"), b, matrix_shape(b, "b")[right])
    result = result_layout(working_dtype((a, b, c), alpha, beta), b.shape[-2:], (a, 2), (b, 2), addend=c)
    out = checked_output(out, result)
    n, others = a.shape[-1], b.shape[-2 if right else -1]
    # Otherwise, filling in the other triangle and calling gemm is at least as fast.
    narrow = result.dtype == FLOAT64 and result.size and others * _NARROW <= n
    if narrow and suits_level_2(result.engine, n * n, result.shape[:-2]):
        product = symmetric_product(a, transposed(b) if right else b, result.dtype, result.shape[:-2], lower, False)
        product = relabel(product, flipped(product._layout)) if right else product
        alpha, beta = converted(alpha, FLOAT64), converted(beta, FLOAT64)
        return deliver(combination(alpha, product, beta, c, result), out)
    whole = mirrored(unrepeated(a), None, result.dtype, lower, hermitian)
    first, second = (b, whole) if right else (whole, b)
    return multiply(alpha, (first, False), (second, False), beta, c, result, out)


def symmetric_product(
    a: DeviceArray, b: DeviceArray, dtype: DType, batch: Shape, lower: bool, hermitian: bool
) -> DeviceArray:
    """Return ``a @ b``, stored by columns, from the library's routine that reads one triangle."""
    a, turned = column_operand(a, dtype, may_transpose=True)
    # The transpose of a Hermitian matrix is its conjugate.
    conjugate = turned and hermitian
    b, _ = column_operand(b.conj() if conjugate else b, dtype, may_transpose=False)
    layout = dense(a._layout.engine, dtype, batch + b.shape[-2:], True)
    product = primitives.call(SYMM, layout, (stacked(a, batch), stacked(b, batch)), lower != turned, hermitian)
    return product.conj() if conjugate else product


@uninterrupted
def multiply(
    alpha: Scalar,
    left: Factor,
    right: Factor,
    beta: Scalar,
    c: DeviceArray | None,
    result: Layout,
    out: DeviceArray | None = None,
    tf32: bool = False,
) -> DeviceArray:
    """Do the work of ``gemm`` on arguments that have been checked."""
    wide = accumulator(result.dtype)
    alpha, beta = converted(alpha, wide), converted(beta, wide)
    if not result.size or not left[0].shape[-1] or is_number(alpha, 0):
        return deliver(combination(alpha, None, beta, c, result), out)
    *batch, m, n = result.shape
    if is_small_stack(result.dtype, m, n, left[0].shape[-1], math.prod(batch)):
        a, b = stacked(left[0], result.shape[:-2]), stacked(right[0], result.shape[:-2])
        return deliver(combination(alpha, primitives.matmul(a, b, wide), beta, c, result), out)
    if not on_host(alpha, beta):
        product = multiply(1, left, right, 0, None, intern(result.engine, wide, result.shape), None, tf32)
        return deliver(combination(alpha, product, beta, c, result), out)

    on_gpu(result.engine)
    dtype = _operand_dtype(left[0], right[0], wide)
    left, right = ((readable(x, dtype), conjugate) for x, conjugate in (left, right))
    if out is not None and takes_result(out, result.dtype, left[0], right[0]):
        target = out
        if c is not None and beta != 0:
            assign(out, c)
    elif c is not None and beta != 0:
        target = copy(c, result)
    else:
        operands, conjugates = _arranged(left, right, result)
        return deliver(primitives.call(GEMM, result, operands, *conjugates, tf32, scalars=(alpha, beta)), out)

    by_rows = target
    if not leading(flipped(target._layout)):
        by_rows, left, right = transposed(target), (transposed(right[0]), right[1]), (transposed(left[0]), left[1])
    operands, conjugates = _arranged(left, right, result)
    primitives.call_into(GEMM, by_rows, operands, *conjugates, tf32, scalars=(alpha, beta))
    return target if target is out else deliver(target, out)


def _operand_dtype(a: DeviceArray, b: DeviceArray, wide: DType) -> DType:
    """Half precision is read as it is."""
    halves = wide == FLOAT32 and a.dtype == b.dtype and a.itemsize == 2 and accumulator(a.dtype) == wide
    return a.dtype if halves else wide


def _arranged(left: Factor, right: Factor, result: Layout) -> tuple[list[DeviceArray], list[bool]]:
    """Return the operands of ``GEMM``, and which it conjugates. It can do that only to what is not stored by rows."""
    operands, conjugates = [], []
    for x, conjugate in left, right:
        if conjugate and leading(flipped(x._layout)):
            x, conjugate = readable(unrepeated(x).conj(), x.dtype), False
        operands.append(stacked(x, result.shape[:-2]))
        conjugates.append(conjugate)
    return operands, conjugates
