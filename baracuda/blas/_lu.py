"""LU factors of stacks of small matrices, and what they solve."""

import math
import weakref
from typing import Any, NamedTuple

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import is_captured
from baracuda._array.elementwise import assign, blank, copy, full
from baracuda._array.reach import checked_pivots
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._engine.buffer import Buffer, Mark
from baracuda._routines import ufuncs
from baracuda._routines.arguments import check_fits, deliver, never_scalar, relabel
from baracuda._routines.conversion import as_array
from baracuda.blas._arguments import (
    as_operands,
    as_trans,
    check_aligned,
    checked_output,
    matrix_shape,
    result_layout,
    square_size,
    vector_length,
    working_dtype,
)
from baracuda.blas._procedures import GETRF, GETRI, GETRS
from baracuda.blas._storage import column_operand, dense, leading, on_gpu, repacked, stacked
from baracuda.dtypes import INT32, DType, kind
from baracuda.errors import DTypeError, ShapeError

_MAX_ELEMENTS = 2**31 - 1

# The pivots that ``getrf`` made need no check, and so no wait, until they are written to.
_sound_pivots: weakref.WeakKeyDictionary[Buffer, tuple[int, int]] = weakref.WeakKeyDictionary()


class Factors(NamedTuple):
    lu: DeviceArray
    piv: DeviceArray
    info: DeviceArray


class Inverse(NamedTuple):
    inverse: DeviceArray
    info: DeviceArray


def getrf(a: Any) -> Factors:
    """Return ``lu, piv, info``: the LU factors of square matrices, with partial pivoting. This never waits.

    Row ``i`` was exchanged with row ``piv[i]``, counting from zero as SciPy does. ``info`` is zero, or for a singular
    matrix the number, from one, of the first column with no pivot; its factors are then unspecified.
    """
    a = as_array(a)
    n, batch, dtype, engine = square_size(a, "a"), a.shape[:-2], working_dtype((a,)), a._layout.engine
    factors = check_fits(dense(engine, dtype, a.shape, True))
    pivots, statuses = intern(engine, INT32, (*batch, n)), intern(engine, INT32, batch)
    if not a.size:
        return Factors(blank(factors), blank(pivots), full(statuses, 0))
    _check_size(factors)
    # A procedure has one output, so the three share it.
    whole = blank(intern(engine, dtype, (factors.size - (pivots.nbytes + statuses.nbytes) // -dtype.itemsize,)))
    lu = whole._view(factors)
    assign(lu, a)
    primitives.call_into(GETRF, whole, (), statuses.size, n)
    piv = _confined(whole._view(pivots, factors.nbytes) - 1, n)
    _sound_pivots[piv._buffer] = piv._buffer.version, n
    return Factors(lu, piv, never_scalar(copy(whole._view(statuses, factors.nbytes + pivots.nbytes))))


def getrs(lu: Any, piv: Any, b: Any, *, trans: Any = "N", out: Any = None) -> DeviceArray:
    """Return the ``x`` for which ``op(a) @ x`` is ``b``, given the factors of ``a``. ``b`` is matrices, or one vector.

    This waits to check the pivots, unless they are as ``getrf`` returned them.
    """
    lu, piv, b = as_operands(lu, piv, b, out=out)
    dtype, n = working_dtype((lu, b)), _order(lu, piv)
    trans = as_trans(trans, dtype)
    is_vector = b is not None and b.ndim == 1
    sides = b[:, None] if is_vector else b
    check_aligned(lu, n, b, matrix_shape(sides, "b")[0])
    result = result_layout(dtype, b.shape[-2:], (lu, 2), (piv, 1), (sides, 2))
    out = checked_output(out, result)
    if not result.size:
        return deliver(blank(result), out)
    batch = result.shape[: -1 if is_vector else -2]
    factors = _library_factors(lu, piv, dtype, batch)
    x = copy(sides, dense(result.engine, dtype, batch + sides.shape[-2:], True))
    primitives.call_into(GETRS, x, factors, trans)
    return deliver(relabel(x, result) if is_vector else x, out)


def getri(lu: Any, piv: Any, *, out: Any = None) -> DeviceArray:
    """Return the inverses of the matrices that have these factors. The pivots are checked as in ``getrs``."""
    lu, piv = as_operands(lu, piv, out=out)
    dtype, n = working_dtype((lu,)), _order(lu, piv)
    result = result_layout(dtype, (n, n), (lu, 2), (piv, 1))
    out = checked_output(out, result)
    if not result.size:
        return deliver(blank(result), out)
    factors = _library_factors(lu, piv, dtype, result.shape[:-2])
    return deliver(primitives.call(GETRI, dense(result.engine, dtype, result.shape, True), factors), out)


def matinv(a: Any, *, out: Any = None) -> Inverse:
    """Return ``inverse, info`` for square matrices, with no wait. An inverse is unspecified where ``info`` is not 0."""
    (a,) = as_operands(a, out=out)
    lu, piv, info = getrf(a)
    return Inverse(getri(lu, piv, out=out), info)


def _order(lu: DeviceArray, piv: DeviceArray) -> int:
    n = vector_length(piv, "piv", square_size(lu, "lu"))
    if kind(piv.dtype) not in "iu":
        raise DTypeError(f"piv must hold integers, and has dtype {piv.dtype}")
    return n


def _library_factors(lu: DeviceArray, piv: DeviceArray, dtype: DType, batch: Shape) -> tuple[DeviceArray, DeviceArray]:
    """Return the factors by columns, and dense pivots that count from one, with these leading axes."""
    n = lu.shape[-1]
    _check_size(lu._layout)
    piv = _checked_pivots(piv, n)
    lu, _ = column_operand(lu, dtype, may_transpose=False)
    if leading(lu._layout) * n > _MAX_ELEMENTS:
        lu = repacked(lu, dtype, True)
    return stacked(lu, batch), _confined(copy(piv, intern(lu._layout.engine, INT32, (*batch, n))), n) + 1


def _confined(piv: DeviceArray, n: int) -> DeviceArray:
    """The library exchanges whichever rows the pivots name, even past the end of a matrix."""
    return ufuncs.minimum(ufuncs.maximum(piv, 0), n - 1)


def _check_size(factors: Layout) -> None:
    if on_gpu(factors.engine) and math.prod(factors.shape[-2:]) > _MAX_ELEMENTS:
        raise ShapeError(
            f"cuBLAS factorizes matrices of under 2**31 elements, and these have shape {factors.shape[-2:]}; "
            "use baracuda.solver"
        )


def _checked_pivots(piv: DeviceArray, n: int) -> DeviceArray:
    buffer = piv._buffer
    ours = not buffer.shared and buffer.note is not Mark.BORROWED and piv.dtype == INT32
    if ours and _sound_pivots.get(buffer) == (buffer.version, n) and not is_captured(piv):
        return piv
    return checked_pivots(piv, n)
