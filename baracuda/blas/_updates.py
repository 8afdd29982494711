"""Updates of low rank: an outer product, or a matrix times its own transpose, added to a matrix."""

from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy, full
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Layout
from baracuda._routines.arguments import as_flag, deliver
from baracuda._routines.conversion import cast
from baracuda.blas._arguments import (
    Scalar,
    as_operands,
    as_scalar,
    as_trans,
    check_addend,
    check_real,
    checked_output,
    converted,
    is_number,
    matrix_shape,
    on_host,
    result_layout,
    vector_length,
    working_dtype,
)
from baracuda.blas._expressions import combination, deliver_triangle, write_triangle
from baracuda.blas._gemm import multiply
from baracuda.blas._procedures import SYR, SYRK
from baracuda.blas._storage import (
    column_operand,
    dense,
    leading,
    on_gpu,
    stacked,
    suits_level_2,
    takes_result,
    transposed,
)
from baracuda.dtypes import kind
from baracuda.errors import ArgumentError

# Below this many rows, one batched gemm of whole matrices is faster than a syrk for each.
_SYRK_ROWS = 1536


@replayed
def ger(alpha: Any, x: Any, y: Any, a: Any = None, *, out: Any = None) -> DeviceArray:
    """Return ``a + alpha * outer(x, y)``, with nothing conjugated. Pass ``out=a`` to update ``a`` in place."""
    return _outer(alpha, x, y, a, False, out)


@replayed
def gerc(alpha: Any, x: Any, y: Any, a: Any = None, *, out: Any = None) -> DeviceArray:
    """As ``ger``, with ``y`` conjugated."""
    return _outer(alpha, x, y, a, True, out)


@replayed
def syr(alpha: Any, x: Any, a: Any = None, *, lower: bool = False, out: Any = None) -> DeviceArray:
    """Return ``a`` with ``alpha * outer(x, x)`` added to one triangle. Only that triangle of ``out`` changes."""
    return _outer_triangle(alpha, x, a, lower, False, out)


@replayed
def her(alpha: Any, x: Any, a: Any = None, *, lower: bool = False, out: Any = None) -> DeviceArray:
    """As ``syr``, for ``outer(x, conj(x))``. ``alpha`` is real, and so is the diagonal of the result."""
    return _outer_triangle(alpha, x, a, lower, True, out)


def _checked(
    alpha: Any, x: Any, y: Any, a: Any, out: Any
) -> tuple[Scalar, DeviceArray, DeviceArray, DeviceArray | None, Layout, DeviceArray | None]:
    x, y, a = as_operands(x, y, a, out=out)
    alpha = as_scalar(alpha, "alpha", x)
    dtype = working_dtype((x, y, a), alpha)
    result = result_layout(dtype, (vector_length(x, "x"), vector_length(y, "y")), (x, 1), (y, 1), addend=a)
    return alpha, cast(x, dtype, copy=False), cast(y, dtype, copy=False), a, result, checked_output(out, result)


def _with_outer(alpha: Scalar, x: DeviceArray, y: DeviceArray, a: DeviceArray | None, result: Layout) -> DeviceArray:
    return combination(converted(alpha, result.dtype), x[..., None] * y[..., None, :], 1, a, result)


def _outer(alpha: Any, x: Any, y: Any, a: Any, conjugate: bool, out: Any) -> DeviceArray:
    alpha, x, y, a, result, out = _checked(alpha, x, y, a, out)
    return deliver(_with_outer(alpha, x, y.conj() if conjugate else y, a, result), out)


def _outer_triangle(alpha: Any, x: Any, a: Any, lower: Any, hermitian: bool, out: Any) -> DeviceArray:
    x, a = as_operands(x, a, out=out)
    alpha, x, _, a, result, out = _checked(alpha, x, x, a, out)
    if hermitian:
        check_real(alpha, "alpha")
    dtype, batch, lower = result.dtype, result.shape[:-2], as_flag(lower, "lower")
    alpha, hermitian = converted(alpha, dtype), hermitian and kind(dtype) == "c"
    # In place, the library moves half as much memory.
    in_place = out is not None and out is a and result.size and on_host(alpha) and alpha != 0
    if a is not None and in_place and takes_result(a, dtype) and suits_level_2(result.engine, x.shape[-1] ** 2, batch):
        by_columns = a
        if not leading(a._layout):
            by_columns, lower, x = transposed(a), not lower, x.conj() if hermitian else x
        column = copy(x[..., None], dense(result.engine, dtype, (*x.shape, 1), True))
        primitives.call_into(SYR, by_columns, (stacked(column, batch),), lower, hermitian, scalars=(alpha,))
        return a
    total = _with_outer(alpha, x, x.conj() if hermitian else x, a, result)
    return deliver_triangle(total, a, lower, hermitian, out)


@replayed
def syrk(
    alpha: Any, a: Any, beta: Any = 0, c: Any = None, *, trans: Any = "N", lower: bool = False, out: Any = None
) -> DeviceArray:
    """Return ``c`` with one triangle replaced by that of ``alpha * a @ a.T + beta * c``; with "T", ``a.T @ a``.

    Without ``c``, the other triangle is zero. Only the one triangle of ``out`` changes.
    """
    return _rank_update(alpha, a, beta, c, trans, lower, False, out)


@replayed
def herk(
    alpha: Any, a: Any, beta: Any = 0, c: Any = None, *, trans: Any = "N", lower: bool = False, out: Any = None
) -> DeviceArray:
    """As ``syrk``, for ``a @ a.conj().T``, or with "C", ``a.conj().T @ a``. The scalars and the diagonal are real."""
    return _rank_update(alpha, a, beta, c, trans, lower, True, out)


def _rank_update(
    alpha: Any, a: Any, beta: Any, c: Any, trans: Any, lower: Any, hermitian: bool, out: Any
) -> DeviceArray:
    a, c = as_operands(a, c, out=out)
    alpha, beta = as_scalar(alpha, "alpha", a), as_scalar(beta, "beta", a)
    check_addend(beta, c, "c")
    if hermitian:
        check_real(alpha, "alpha")
        check_real(beta, "beta")
    dtype = working_dtype((a, c), alpha, beta)
    trans, lower, hermitian = as_trans(trans, a.dtype), as_flag(lower, "lower"), hermitian and kind(dtype) == "c"
    if kind(a.dtype) == "c" and trans == ("T" if hermitian else "C"):
        name, allowed = ("herk", "C") if hermitian else ("syrk", "T")
        raise ArgumentError(f"for complex matrices, the trans of {name} is 'N' or {allowed!r}, not {trans!r}")
    n, k = matrix_shape(a, "a", trans)
    result = result_layout(dtype, (n, n), (a, 2), addend=c)
    out = checked_output(out, result)
    alpha, beta, inner = converted(alpha, dtype), converted(beta, dtype), trans != "N"

    if n < _SYRK_ROWS or not k or not result.size or is_number(alpha, 0):
        first, second = ((a, False), (transposed(a), hermitian))[:: -1 if inner else 1]
        product = None if is_number(alpha, 0) else multiply(1, first, second, 0, None, result)
    elif on_host(alpha, beta) and (out is None or takes_result(out, dtype, a)):
        if out is None:
            out = full(result, 0) if c is None else copy(c, result)
        elif c is not None and c is not out and beta != 0:
            write_triangle(out, c, lower)
        return _update(out, alpha, a, beta, inner, lower, hermitian)
    else:
        product = _update(full(result, 0), dtype.type(1), a, dtype.type(0), inner, lower, hermitian)
    return deliver_triangle(combination(alpha, product, beta, c, result), c, lower, hermitian, out)


def _update(
    c: DeviceArray, alpha: Scalar, a: DeviceArray, beta: Scalar, inner: bool, lower: bool, hermitian: bool
) -> DeviceArray:
    """Have the library update ``c``. ``inner`` says that the transposed factor comes first."""
    layout = c._layout
    on_gpu(layout.engine)
    by_columns = c
    if not leading(layout):
        by_columns, a, inner, lower = transposed(c), transposed(a), not inner, not lower
    a, turned = column_operand(a, c.dtype, may_transpose=not hermitian)
    operands = (stacked(a, c.shape[:-2]),)
    primitives.call_into(SYRK, by_columns, operands, inner != turned, lower, hermitian, scalars=(alpha, beta))
    return c
