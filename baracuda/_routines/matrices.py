"""Building matrices and grids, and taking diagonals."""

from typing import Any

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import assign, blank, copy, full
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Layout, intern
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._ops.reductions import PROD
from baracuda._routines import reductions
from baracuda._routines.arguments import (
    as_axis,
    as_int,
    as_ints,
    as_order,
    as_shape,
    check_fits,
    line_shape,
    ordered_layout,
)
from baracuda._routines.conversion import as_array, as_arrays, cast, device_like
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import broadcast_arrays, broadcast_to, flip, narrow, reshape, without_axes
from baracuda._routines.searching import where
from baracuda.dtypes import INT64, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError

__all__ = ["diag", "diagflat", "diagonal", "eye", "identity", "meshgrid", "trace", "tri", "tril", "triu", "vander"]


def diagonal_numbers(engine: Engine, rows: int, columns: int) -> DeviceArray:
    """Return which diagonal each element of a matrix is on: zero for the main one, and positive above it."""
    return primitives.positions(engine, (columns,)) - primitives.positions(engine, (rows, 1))


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = float,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> DeviceArray:
    """Return a matrix with ones on diagonal ``k``, and zeros elsewhere. Fused, it needs no memory."""
    engine = get_engine(device_like(like, device))
    shape = as_shape((N, N if M is None else M))
    layout = check_fits(ordered_layout(engine, as_dtype(dtype), shape, as_order(order, "C", "CF")))
    return _eye(layout, as_int(k))


@replayed
def _eye(layout: Layout, k: int) -> DeviceArray:
    engine, (rows, columns) = layout.engine, layout.shape
    if k:
        return copy(diagonal_numbers(engine, rows, columns) == k, layout)
    return copy(primitives.positions(engine, (columns,)) == primitives.positions(engine, (rows, 1)), layout)


def identity(n: int, dtype: Any = None, *, device: Any = None, like: Any = None) -> DeviceArray:
    """Return the identity matrix."""
    return eye(n, dtype=dtype, device=device, like=like)


def tri(
    N: int, M: int | None = None, k: int = 0, dtype: Any = float, *, like: Any = None, device: Any = None
) -> DeviceArray:
    """Return a matrix with ones on and below diagonal ``k``, and zeros elsewhere. Fused, it needs no memory."""
    engine = get_engine(device_like(like, device))
    rows, columns = (max(n, 0) for n in as_ints((N, N if M is None else M)))
    layout = check_fits(intern(engine, as_dtype(dtype), (rows, columns)))
    return copy(diagonal_numbers(engine, rows, columns) <= as_int(k), layout)


def _triangle(m: Any) -> tuple[DeviceArray, DeviceArray]:
    m = as_array(m)
    if not m.ndim:
        raise ArgumentTypeError("a triangle needs an array of at least one dimension")
    return m, diagonal_numbers(m._layout.engine, m.shape[-2:][0], m.shape[-1])


@replayed
def tril(m: Any, k: int = 0) -> DeviceArray:
    """Return a copy with zeros above diagonal ``k`` of the last two axes."""
    m, diagonals = _triangle(m)
    return where(diagonals <= as_int(k), m, m.dtype.type(0))


@replayed
def triu(m: Any, k: int = 0) -> DeviceArray:
    """Return a copy with zeros below diagonal ``k`` of the last two axes."""
    m, diagonals = _triangle(m)
    return where(diagonals >= as_int(k), m, m.dtype.type(0))


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> DeviceArray:
    """Return a read-only view of a diagonal of two axes, which becomes the last axis."""
    a = as_array(a)
    if a.ndim < 2:
        raise ShapeError(f"diag requires an array of at least two dimensions, not {a.ndim}")
    axis1, axis2 = as_axis(axis1, a.ndim), as_axis(axis2, a.ndim)
    if axis1 == axis2:
        raise ArgumentError(f"axis1 and axis2 cannot be the same, and both are {axis1}")
    return _diagonal(a, as_int(offset), axis1, axis2, READ_ONLY)


def _diagonal(a: DeviceArray, offset: int, axis1: int, axis2: int, flags: int) -> DeviceArray:
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(a.shape[axis1] - row, a.shape[axis2] - column), 0)
    down, across = a._layout.strides[axis1], a._layout.strides[axis2]
    others = without_axes(a._layout, (axis1, axis2))
    layout = others.restride((*others.shape, length), (*others.strides, down + across))
    return a._view(layout, a._offset + ((row * down + column * across) * a.itemsize if length else 0), flags)


def diag(v: Any, k: int = 0) -> DeviceArray:
    """Return diagonal ``k`` of a matrix, or the matrix that has a vector as that diagonal."""
    v, k = as_array(v), as_int(k)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ShapeError(f"Input must be 1- or 2-d, not of shape {v.shape}")
    matrix = full(check_fits(intern(v._layout.engine, v.dtype, (v.size + abs(k),) * 2)), 0)
    assign(_diagonal(matrix, k, 0, 1, 0), v)
    return matrix


def diagflat(v: Any, k: int = 0) -> DeviceArray:
    """Return the matrix that has the flattened ``v`` as diagonal ``k``."""
    return diag(reshape(v, -1), k)


@replayed
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> DeviceArray:
    """Return the sum along a diagonal of two axes."""
    return reductions.sum(diagonal(a, offset, axis1, axis2), -1, dtype, out)


def vander(x: Any, N: int | None = None, increasing: bool = False) -> DeviceArray:
    """Return the Vandermonde matrix, whose ``N`` columns are the powers of ``x``: by default, highest first."""
    x = as_array(x)
    if x.ndim != 1:
        raise ShapeError(f"x must be a one-dimensional array or sequence, not of shape {x.shape}")
    rows, columns = as_shape((x.size, x.size if N is None else N))
    matrix = blank(check_fits(intern(x._layout.engine, as_dtype(result_type(x, INT64)), (rows, columns))))
    rising = matrix if increasing else flip(matrix, 1)
    assign(narrow(rising, 1, 0, 1), 1)
    if columns > 1:
        factors = broadcast_to(reshape(x, (rows, 1)), (rows, columns - 1))
        assign(narrow(rising, 1, 1, None), primitives.scan(PROD, factors, 1, matrix.dtype))
    return matrix


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[DeviceArray, ...]:
    """Return the coordinates of each point of the grid that the given vectors span. Fused, they need no memory."""
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f"Valid values for `indexing` are 'xy' and 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = tuple(
        reshape(vector, line_shape(vector.size, axis, len(xi)))
        for vector, axis in zip(as_arrays(*xi), axes, strict=True)
    )
    if not sparse:
        grids = broadcast_arrays(*grids)
    return tuple(cast(grid, grid.dtype, "C") for grid in grids) if copy else grids
