"""Products with triangular matrices, and solutions of triangular systems."""

from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, copy, full
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Layout
from baracuda._interrupts import uninterrupted
from baracuda._routines.arguments import as_flag, deliver, relabel
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda.blas._arguments import (
    Scalar,
    as_operands,
    as_scalar,
    as_trans,
    check_aligned,
    checked_output,
    converted,
    is_number,
    is_right,
    matrix_shape,
    on_host,
    result_layout,
    square_size,
    vector_length,
    working_dtype,
)
from baracuda.blas._expressions import combination, triangular
from baracuda.blas._gemm import multiply
from baracuda.blas._procedures import TRMM, TRSM, Triangle
from baracuda.blas._storage import (
    column_operand,
    dense,
    flipped,
    leading,
    leans_to_columns,
    on_gpu,
    readable,
    stacked,
    takes_result,
    transposed,
    unrepeated,
)
from baracuda.dtypes import DType

# Below this many rows, one batched gemm with the zeros filled in is faster than a trmm for each matrix.
_TRMM_ROWS = 1024


def as_triangle(side: Any, lower: Any, trans: Any, unit_diagonal: Any, dtype: DType) -> Triangle:
    return Triangle(
        is_right(side), as_flag(lower, "lower"), as_trans(trans, dtype), as_flag(unit_diagonal, "unit_diagonal")
    )


def _checked(
    alpha: Any, a: Any, b: Any, options: tuple[Any, Any, Any, Any], out: Any
) -> tuple[Scalar, DeviceArray, DeviceArray, Triangle, Layout, DeviceArray | None]:
    a, b = as_operands(a, b, out=out)
    alpha = as_scalar(alpha, "alpha", a)
    dtype = working_dtype((a, b), alpha)
    triangle = as_triangle(*options, dtype)
    check_aligned(a, square_size(a, "a"), b, matrix_shape(b, "b")[triangle.right])
    result = result_layout(dtype, b.shape[-2:], (a, 2), (b, 2))
    return converted(alpha, dtype), a, b, triangle, result, checked_output(out, result)


@replayed
def trmm(
    alpha: Any,
    a: Any,
    b: Any,
    *,
    side: str = "left",
    lower: bool = False,
    trans: Any = "N",
    unit_diagonal: bool = False,
    out: Any = None,
) -> DeviceArray:
    """Return ``alpha * op(a) @ b`` for a triangular ``a``, or on the right side ``alpha * b @ op(a)``."""
    alpha, a, b, triangle, result, out = _checked(alpha, a, b, (side, lower, trans, unit_diagonal), out)
    if a.shape[-1] < _TRMM_ROWS or not result.size or is_number(alpha, 0):
        whole = triangular(unrepeated(a), None, result.dtype, triangle.lower, triangle.unit_diagonal)
        factor = whole if triangle.trans == "N" else transposed(whole), triangle.trans == "C"
        first, second = ((b, False), factor) if triangle.right else (factor, (b, False))
        return multiply(alpha, first, second, 0, None, result, out)

    on_gpu(result.engine)
    b = stacked(readable(b, result.dtype), result.shape[:-2])
    a, b, arranged = _by_columns(a, b, triangle)
    layout = dense(result.engine, result.dtype, b.shape, True)
    number = alpha if on_host(alpha) else result.dtype.type(1)
    product = primitives.call(TRMM, layout, (a, b), arranged, scalars=(number,))
    layout = layout if arranged.right == triangle.right else flipped(layout)
    product = relabel(product, layout)
    return deliver(product if on_host(alpha) else combination(alpha, product, 0, None, layout), out)


@replayed
def trsm(
    alpha: Any,
    a: Any,
    b: Any,
    *,
    side: str = "left",
    lower: bool = False,
    trans: Any = "N",
    unit_diagonal: bool = False,
    out: Any = None,
) -> DeviceArray:
    """Return the ``x`` for which ``op(a) @ x``, or on the right side ``x @ op(a)``, is ``alpha * b``.

    ``a`` is triangular. A zero on its diagonal is not looked for, and gives infinities or NaN. Pass ``out=b`` to
    solve in place.
    """
    return _solve(*_checked(alpha, a, b, (side, lower, trans, unit_diagonal), out))


@replayed
def trsv(
    a: Any, x: Any, *, lower: bool = False, trans: Any = "N", unit_diagonal: bool = False, out: Any = None
) -> DeviceArray:
    """Return the vector that ``op(a)``, which is triangular, multiplies to give ``x``. See ``trsm``."""
    a, x = as_operands(a, x, out=out)
    dtype = working_dtype((a, x))
    triangle = as_triangle("left", lower, trans, unit_diagonal, dtype)
    result = result_layout(dtype, (vector_length(x, "x", square_size(a, "a")),), (a, 2), (x, 1))
    out = checked_output(out, result)
    columns = dense(result.engine, dtype, (*result.shape, 1), False)
    return deliver(relabel(_solve(dtype.type(1), a, x[..., None], triangle, columns, None), result), out)


@uninterrupted
def _solve(
    alpha: Scalar, a: DeviceArray, b: DeviceArray, triangle: Triangle, result: Layout, out: DeviceArray | None
) -> DeviceArray:
    if not result.size or is_number(alpha, 0):
        return deliver(full(result, 0), out)
    on_gpu(result.engine)
    # The library solves in place, and the copy that this needs scales at no cost.
    sides = b if is_number(alpha, 1) else cast(b, result.dtype, copy=False) * alpha
    if out is not None and on_host(alpha) and takes_result(out, result.dtype, a):
        x = out
        assign(x, sides)
    else:
        x = copy(sides, dense(result.engine, result.dtype, result.shape, leans_to_columns(b._layout)))
    a, by_columns, triangle = _by_columns(a, x, triangle)
    primitives.call_into(TRSM, by_columns, (a,), triangle)
    if x is out:
        return x
    return deliver(x if on_host(alpha) else where(alpha == 0, 0, x), out)


def _by_columns(a: DeviceArray, b: DeviceArray, triangle: Triangle) -> tuple[DeviceArray, DeviceArray, Triangle]:
    """Return the same problem, or its transpose, with both operands stored by columns. ``b`` is only viewed."""
    right, lower, trans, unit_diagonal = triangle
    # One row is better taken as one column, which is what the routines for vectors are given.
    one_row = right and b.shape[-2] == 1 and leading(flipped(b._layout))
    if one_row or not leading(b._layout):
        a, b, right, lower = transposed(a), transposed(b), not right, not lower
    a, turned = column_operand(a, b.dtype, may_transpose=trans != "C")
    if turned:
        lower, trans = not lower, "T" if trans == "N" else "N"
    return stacked(a, b.shape[:-2]), b, Triangle(right, lower, trans, unit_diagonal)
