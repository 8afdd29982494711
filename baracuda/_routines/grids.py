"""Making index arrays and grids."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import index_exp, s_

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import Fixed, apply, blank, copy, full
from baracuda._array.operands import PYTHON_SCALARS, common_engine
from baracuda._array.reach import promise_reach
from baracuda._compiler.layout import Layout, intern
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._ops.table import OPS
from baracuda._routines.arguments import ZeroStepError, as_int, as_shape, check_count, check_fits, line_shape
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.creation import ones
from baracuda._routines.data_types import result_type
from baracuda._routines.index_arguments import as_numbers
from baracuda._routines.joining import concatenate
from baracuda._routines.manipulation import reshape, swapaxes, transpose, with_rank
from baracuda._routines.matrices import diagonal_numbers
from baracuda._routines.ranges import arange, linspace
from baracuda._routines.searching import nonzero
from baracuda._routines.taking import check_cubical
from baracuda.dtypes import INT64, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError, translate

__all__ = [
    "c_",
    "diag_indices",
    "diag_indices_from",
    "index_exp",
    "indices",
    "ix_",
    "mask_indices",
    "mgrid",
    "ogrid",
    "r_",
    "s_",
    "tril_indices",
    "tril_indices_from",
    "triu_indices",
    "triu_indices_from",
]


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    """Return each place's index along each axis: stacked, or with ``sparse`` as arrays that broadcast together.

    Fused, they need no memory.
    """
    if not np.iterable(dimensions):
        raise ArgumentTypeError(f"dimensions must be a sequence of lengths, not {type(dimensions).__name__}")
    engine, dtype, shape = get_engine(), as_dtype(dtype), as_shape(tuple(dimensions))
    whole = None if sparse else intern(engine, dtype, (len(shape), *shape))
    lines = [reshape(arange(n, dtype=dtype), line_shape(n, axis, len(shape))) for axis, n in enumerate(shape)]
    return tuple(lines) if whole is None else _stacked(lines, whole)


def _stacked(lines: Sequence[DeviceArray], layout: Layout) -> DeviceArray:
    """Broadcast and stack, as an expression rather than by writes, so that the result need never be stored."""
    if not check_fits(layout).size:
        return blank(layout)
    plane = primitives.positions(layout.engine, line_shape(len(lines), 0, len(layout.shape)))
    *others, result = [cast(line, layout.dtype, copy=False) for line in lines]
    for axis, line in enumerate(others):
        result = apply(OPS["where"], (apply(OPS["equal"], (plane, Fixed(axis))), line, result))
    return copy(result, layout)


def _bounds(item: Any) -> tuple[Any, Any, Any, bool]:
    """Return a slice's start, stop and step, and whether that step was imaginary, and so is a number of points."""
    if not isinstance(item, slice):
        raise ArgumentTypeError(f"a grid is made of slices, such as 0:5 or 0:1:10j, not of {type(item).__name__}")
    step = item.step.get()[()] if isinstance(item.step, DeviceArray) else 1 if item.step is None else item.step
    counted = isinstance(step, complex | np.complexfloating)
    return 0 if item.start is None else item.start, item.stop, abs(step) if counted else step, counted


def _engine_of(items: Sequence[Any]) -> Engine:
    ends = [end for item in items if isinstance(item, slice) for end in (item.start, item.stop, item.step)]
    return common_engine((*items, *ends))


class Grid:
    """Index it with a slice for each axis to get the coordinates of a grid. Fused, they need no memory.

    A step such as ``5j`` asks for five points, the last of which is the slice's stop. ``mgrid`` stacks the
    coordinates, and ``ogrid`` gives arrays that broadcast together.
    """

    __slots__ = ("sparse",)

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple | list) else (key,)
        engine, bounds = _engine_of(items), [_bounds(item) for item in items]
        if items is not key and not bounds[0][3]:
            return arange(*bounds[0][:3], device=engine.name)
        if any(stop is None for _, stop, _, _ in bounds):
            raise ArgumentTypeError(f"each slice of a grid needs a stop, unlike those in {key}")
        dtype = as_dtype(result_type(0, *(number for each in bounds for number in each[:3])))
        lines, spacings = [], [_spacing(*each) for each in bounds]
        if not self.sparse:  # NumPy finds the whole too big before it finds that a line does not fit
            intern(engine, dtype, tuple(max(count, 0) for _, count, _ in spacings))
        for axis, (start, count, step) in enumerate(spacings):
            if count < 0 and items is key and not self.sparse:
                raise ShapeError(f"negative dimensions are not allowed: {items[axis]} has {count} points")
            line = arange(count, dtype=dtype, device=engine.name)
            lines.append(reshape(line, line_shape(line.size, axis, len(items))) * step + start)
        if items is not key:
            return lines[0]
        if self.sparse:
            return tuple(lines)
        return _stacked(lines, intern(engine, dtype, (len(lines), *(line.size for line in lines))))


def _spacing(start: Any, stop: Any, step: Any, counted: bool) -> tuple[Any, int, Any]:
    """Return the first point, the number of points, and the step."""
    try:
        if counted:
            count = int(step)
            return start, count, 1 if count == 1 else (stop - start) / float(count - 1)
        return start, math.ceil((stop - start) / step), step
    except ZeroDivisionError:
        raise ZeroStepError("the step of a grid must not be zero") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise translate(error) from None


mgrid = Grid(sparse=False)
ogrid = Grid(sparse=True)


class Concatenator:
    """Index it with arrays, scalars and slices, which stand for ranges as in ``mgrid``, to join them.

    ``r_`` joins along the first axis, and ``c_`` along the last, with vectors as columns. A first item such as
    ``"0,2,-1"`` gives the axis, the least number of dimensions, and where the axes of an item that has fewer begin.
    """

    __slots__ = ("_settings",)

    def __init__(self, axis: int, rank: int, first: int) -> None:
        self._settings = (axis, rank, first)

    def __getitem__(self, key: Any) -> DeviceArray:
        items = list(key) if isinstance(key, tuple) else [key]
        given = _directive(items.pop(0)) if items and isinstance(items[0], str) else ()
        axis, rank, first = given + self._settings[len(given) :]
        if any(isinstance(item, str) for item in items):
            raise ArgumentError("special directives must be the first entry")
        if not items:
            raise ArgumentError("need at least one array to join")
        engine = _engine_of(items)
        parts = [_part(item, rank, first, engine) for item in items]
        dtype = as_dtype(result_type(*parts))
        cell = intern(engine, dtype, (1,) * rank)
        parts = [part if isinstance(part, DeviceArray) else full(cell, part) for part in parts]
        return concatenate(parts, axis, dtype=dtype, casting="unsafe")

    def __len__(self) -> int:
        return 0


def _directive(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(field) for field in text.split(",", 2))
    except ValueError:
        raise ArgumentError(
            f"unknown special directive {text!r}: give up to three integers, such as '0,2,-1'. There is no matrix "
            "class, so for 'r' write '1,2', and for 'c' write '0,2,0'"
        ) from None


def _part(item: Any, rank: int, first: int, engine: Engine) -> Any:
    """Return an item as a scalar on the host, or as an array of at least this rank."""
    if isinstance(item, (*PYTHON_SCALARS, np.generic)):
        return item
    if isinstance(item, slice):
        start, stop, step, counted = _bounds(item)
        make: Any = linspace if counted else arange
        line = with_rank(make(start, stop, int(step) if counted else step, device=engine.name), rank)
        return swapaxes(line, -1, first) if rank > 1 else line
    array = as_array(item, engine)
    added = rank - array.ndim
    if added <= 0 or first == -1:
        return with_rank(array, rank)
    axes = list(range(rank))
    before = first + added + 1 if first < 0 else first
    return transpose(with_rank(array, rank), axes[:before] + axes[added:] + axes[before:added])


r_ = Concatenator(0, 1, -1)
c_ = Concatenator(-1, 2, 0)


def ix_(*args: Any) -> tuple[DeviceArray, ...]:
    """Return vectors of indices, or masks, as indices that broadcast together and so pick every combination."""
    engine = common_engine(args)
    lines = []
    for axis, given in enumerate(args):
        vector = as_numbers(given)
        if vector.ndim != 1:
            raise ShapeError(f"Cross index must be 1 dimensional, not of shape {vector.shape}")
        if not vector.size and not hasattr(given, "dtype"):
            vector = vector.astype(INT64)
        if vector.dtype.kind == "b":
            (vector,) = vector.nonzero()
        line = as_array(vector, engine)
        if isinstance(vector, np.ndarray) and vector.size and vector.dtype.kind in "iu":
            promise_reach(line, max(int(vector.max()) + 1, -int(vector.min())))
        lines.append(reshape(line, line_shape(line.size, axis, len(args))))
    return tuple(lines)


def diag_indices(n: int, ndim: int = 2) -> tuple[DeviceArray, ...]:
    """Return the indices of the main diagonal of an array with ``ndim`` axes of length ``n``."""
    return _diagonal(n, check_count(as_int(ndim), "axes"), get_engine())


def diag_indices_from(arr: Any) -> tuple[DeviceArray, ...]:
    """Return the indices of the main diagonal of an array whose axes have one length."""
    arr = as_numbers(arr)
    check_cubical(arr.shape)
    return _diagonal(arr.shape[0], arr.ndim, common_engine((arr,)))


def _diagonal(length: Any, rank: int, engine: Engine) -> tuple[DeviceArray, ...]:
    line = arange(length, device=engine.name)
    return (promise_reach(line, line.size),) * rank


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[DeviceArray, DeviceArray]:
    """Return the rows and columns of the elements on and below diagonal ``k`` of an ``n`` by ``m`` matrix."""
    return _triangle(n, n if m is None else m, k, get_engine(), lower=True)


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[DeviceArray, DeviceArray]:
    """Return the rows and columns of the elements on and above diagonal ``k`` of an ``n`` by ``m`` matrix."""
    return _triangle(n, n if m is None else m, k, get_engine(), lower=False)


def tril_indices_from(arr: Any, k: int = 0) -> tuple[DeviceArray, DeviceArray]:
    """As ``tril_indices``, for the shape and device of a matrix."""
    return _triangle_of(arr, k, lower=True)


def triu_indices_from(arr: Any, k: int = 0) -> tuple[DeviceArray, DeviceArray]:
    """As ``triu_indices``, for the shape and device of a matrix."""
    return _triangle_of(arr, k, lower=False)


def _triangle_of(arr: Any, k: int, lower: bool) -> tuple[DeviceArray, DeviceArray]:
    arr = as_numbers(arr)
    if arr.ndim != 2:
        raise ShapeError(f"input array must be 2-d, not of shape {arr.shape}")
    return _triangle(arr.shape[0], arr.shape[1], k, common_engine((arr,)), lower)


def _triangle(rows: int, columns: int, k: int, engine: Engine, lower: bool) -> tuple[DeviceArray, DeviceArray]:
    rows, columns = max(as_int(rows), 0), max(as_int(columns), 0)
    last = min(max(as_int(k) - (not lower), -rows), columns)  # the highest diagonal of the lower part
    # That part is a triangle, less the two corners of it that lie above the matrix and to the right of it.
    sides = (rows + last, last, rows + last - columns)
    whole, above, beyond = (max(side, 0) * (side + 1) // 2 for side in sides)
    count = whole - above - beyond if lower else rows * columns - (whole - above - beyond)
    check_fits(intern(engine, INT64, (2, count)))
    diagonals = diagonal_numbers(engine, rows, columns)
    places = primitives.compress(None, diagonals <= last if lower else diagonals > last, count)
    return promise_reach(places // (columns or 1), rows), promise_reach(places % (columns or 1), columns)


def mask_indices(n: int, mask_func: Callable[..., Any], k: int = 0) -> tuple[DeviceArray, ...]:
    """Return the indices at which ``mask_func(ones((n, n), int), k)`` is not zero. Waits for their count."""
    return nonzero(mask_func(ones((n, n), int), k))
