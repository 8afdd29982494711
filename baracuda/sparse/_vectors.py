"""A sparse vector with a dense one. These are array code, and so fuse with their neighbours."""

from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, check_writable
from baracuda._routines.conversion import as_arrays, cast
from baracuda._routines.searching import pick
from baracuda.blas import _level1
from baracuda.blas._arguments import as_scalar, check_holds, is_number
from baracuda.errors import ArgumentTypeError, ShapeError
from baracuda.sparse._coordinates import Coords, put
from baracuda.sparse._formats import sparray
from baracuda.sparse._products import operator, scaled, scaled_dtype, sparse_argument


def _checked(x: Any, y: Any) -> tuple[sparray, Coords, DeviceArray]:
    """Return ``x`` without duplicates, its indices, and ``y`` as an array."""
    x = sparse_argument(x, "x", y)
    _, y = as_arrays(x._values(), y)
    if x.ndim != 1 or x.shape != y.shape:
        raise ShapeError(f"x and y must be vectors of one length, and have shapes {x.shape} and {y.shape}")
    x = x._canonical()
    return x, x._pattern().arrays[:1], y


def dot(x: Any, y: Any, *, conjugate: bool = False) -> DeviceArray:
    """Return the sum of ``x * y`` over the stored entries of ``x``, whose values are first conjugated if asked."""
    x, _, y = _checked(x, y)
    return operator(x.conj() if conjugate else x, y)


def gather(y: Any, x: Any) -> sparray:
    """Return a new sparse vector that has the elements of ``y`` where ``x`` has stored entries."""
    x, indices, y = _checked(x, y)
    return x._with_data(pick(y, indices[0]))


def scatter(x: Any, y: DeviceArray) -> DeviceArray:
    """Write the stored entries of ``x`` into ``y``, leave its other elements, and return it."""
    check_writable(y)
    x, indices, y = _checked(x, y)
    check_holds(y.dtype, x.dtype)
    put(y, indices, x._values())
    return y


def axpby(alpha: Any, x: Any, beta: Any, y: DeviceArray) -> DeviceArray:
    """Set ``y`` to ``alpha * x + beta * y`` and return it. A zero ``alpha`` or ``beta`` ignores its term."""
    check_writable(y)
    x, indices, y = _checked(x, y)
    alpha, beta = as_scalar(alpha, "alpha", y), as_scalar(beta, "beta", y)
    check_holds(y.dtype, x.dtype)
    check_holds(y.dtype, scaled_dtype(y.dtype, alpha, beta))
    sums = scaled(alpha, cast(x._values(), scaled_dtype(x.dtype, y.dtype)), beta, pick(y, indices[0]))
    if not is_number(beta, 1):
        assign(y, scaled(beta, y, 0, None))
    put(y, indices, sums)
    return y


def rot(x: sparray, y: DeviceArray, c: Any, s: Any) -> tuple[sparray, DeviceArray]:
    """Rotate the stored entries of ``x``, and the elements of ``y`` there, in place as ``blas.rot`` does.

    Any duplicates in ``x`` are summed first. Return ``x`` and ``y``.
    """
    if not isinstance(x, sparray):
        raise ArgumentTypeError(f"x is changed in place, so it must be a baracuda.sparse array, not {type(x).__name__}")
    check_writable(y)
    summed, indices, y = _checked(x, y)
    check_writable(summed.data)
    new_x, new_y = _level1.rot(summed._values().copy(), pick(y, indices[0]), c, s)
    x.sum_duplicates()
    assign(x._stored(), new_x)
    put(y, indices, new_y)
    return x, y
