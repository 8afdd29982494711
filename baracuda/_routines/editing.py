"""Adding, removing and repeating elements."""

import math
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import assign, blank, copy, full
from baracuda._array.tracing import traced
from baracuda._compiler.layout import intern
from baracuda._ops.reductions import MIN, SUM
from baracuda._rounding import ceil_div
from baracuda._routines.arguments import (
    as_axes,
    as_axis,
    as_shape,
    check_cast,
    check_fits,
    is_fortran,
    layout_along,
    line_shape,
    never_scalar,
    relabel,
    with_length,
)
from baracuda._routines.conversion import array, as_array, as_arrays, asarray, beside, cast, where_it_is
from baracuda._routines.joining import concatenate, stack, tile
from baracuda._routines.manipulation import broadcast_to, flat_or_along, moveaxis, narrow, reshape, transpose
from baracuda._routines.searching import pick, where
from baracuda.dtypes import BOOL, FLOAT64, INT64
from baracuda.errors import ArgumentError, ArgumentTypeError, IndexingError, ShapeError, translated

__all__ = ["append", "delete", "insert", "repeat", "resize", "trim_zeros"]

# An argument that decides the result's shape. It stays on the host if it came from there, to be read with no wait.
Control = np.ndarray | DeviceArray


def repeat(a: Any, repeats: Any, axis: Any = None) -> DeviceArray:
    """Return each element, or each slice along ``axis``, ``repeats`` times in a row.

    ``repeats`` is one count for all, or one for each. If it is on the device, this waits for the total.
    """
    a, axis = flat_or_along(beside(a, repeats), axis)
    if type(repeats) is int and repeats >= 0:
        return _repeated_evenly(a, None, repeats, axis)
    counts = where_it_is(repeats, None if hasattr(repeats, "ndim") and repeats.ndim else INT64)
    if isinstance(repeats, np.ndarray | DeviceArray):
        check_cast(repeats.dtype, INT64, "safe")
    if counts.ndim > 1 or counts.size not in (1, a.shape[axis]):
        raise ShapeError(f"repeats must be one count or {a.shape[axis]} of them, not of shape {counts.shape}")
    total = _total(counts) if a.shape[axis] else 0
    if counts.size <= 1:
        return _repeated_evenly(a, None, total, axis)
    engine = a._layout.engine
    result = check_fits(intern(engine, a.dtype, with_length(a.shape, axis, total)))
    if not result.size:
        return blank(result)
    return pick(a, _run_numbers(cast(as_array(counts, engine), INT64, copy=False), total), axis)


@traced
def _repeated_evenly(a: DeviceArray, _: None, count: int, axis: int) -> DeviceArray:
    layout = a._layout
    result = check_fits(intern(layout.engine, layout.dtype, with_length(a.shape, axis, count * a.shape[axis])))
    if not result.size:
        return blank(result)
    after = axis + 1
    shape, strides = (*a.shape[:after], count, *a.shape[after:]), (*layout.strides[:after], 0, *layout.strides[after:])
    repeated = a._view(layout.restride(shape, strides), flags=READ_ONLY)
    return relabel(copy(repeated, intern(layout.engine, layout.dtype, shape)), result)


def _total(counts: Control) -> int:
    # A sum in float64 is exact for any length that could be stored, and cannot wrap round to a small one.
    if isinstance(counts, np.ndarray):
        least, total = counts.min(), counts.sum(dtype=FLOAT64)
    else:
        flat = reshape(counts, -1)
        least, total = stack([primitives.reduce(op, flat, (0,), FLOAT64) for op in (MIN, SUM)]).tolist()
    if least < 0:
        raise ArgumentError(f"repeats may not contain negative values, and has {int(least)}")
    return int(total)


def _run_numbers(counts: DeviceArray, total: int) -> DeviceArray:
    """Return ``repeat(arange(len(counts)), counts)``, in a time that does not depend on how the counts are spread.

    Each run adds its number where it starts and takes it away where it ends, and a running sum fills the gaps.
    """
    engine, n = counts._layout.engine, counts.size
    dtype = primitives.counting_dtype(n)
    numbers = primitives.positions(engine, (n,))
    ends = primitives.scan(SUM, counts, 0, INT64)
    steps = full(intern(engine, dtype, (max(total, n) + 1,)), 0)
    # Empty runs add zero at places of their own, since atomic additions to one place would queue.
    used = counts > 0
    for places, change in (ends - counts, numbers), (ends, -numbers):
        primitives.scatter_to(steps, where(used, places, numbers), where(used, change, 0), SUM)
    return primitives.scan(SUM, narrow(steps, 0, 0, total), 0, dtype)


def append(arr: Any, values: Any, axis: Any = None) -> DeviceArray:
    """Return a copy with ``values`` joined on along ``axis``; by default, with both flattened."""
    return concatenate(as_arrays(arr, values), axis)


def resize(a: Any, new_shape: Any) -> DeviceArray:
    """Return an array of the given shape that cycles through the elements of ``a``, or holds zeros if it has none."""
    flat, shape = reshape(a, -1), as_shape(new_shape)
    layout = check_fits(intern(flat._layout.engine, flat.dtype, shape))
    if not flat.size or not layout.size:
        return full(layout, 0)
    cycles = tile(narrow(flat, 0, 0, layout.size), ceil_div(layout.size, flat.size))
    return reshape(narrow(cycles, 0, 0, layout.size), shape)


def _along(a: DeviceArray, axis: Any) -> tuple[DeviceArray, int]:
    return flat_or_along(a, None) if axis is None else (a, as_axis(axis, a.ndim))


def _picked(a: DeviceArray, indices: DeviceArray, axis: int) -> DeviceArray:
    """Return the slices at ``indices``, in the layout that ``layout_along`` gives."""
    if not is_fortran(a._layout):
        return pick(a, indices, axis)
    return relabel(pick(transpose(a), indices, a.ndim - 1 - axis), layout_along(a._layout, a.dtype, axis, indices.size))


def _slice_range(obj: slice, n: int) -> range:
    with translated():
        return range(n)[obj]


def _as_indices(obj: Any) -> Control:
    indices = where_it_is(obj)
    if not indices.size and not hasattr(obj, "dtype"):
        return indices.astype(INT64)
    if indices.dtype.kind not in "biu":
        raise IndexingError(f"indices must be integers or booleans, not {indices.dtype}")
    return indices


def _check_range(indices: Control, n: int, last: int, axis: int) -> None:
    if indices.size:
        on_host = isinstance(indices, np.ndarray)
        for index in (int(indices.min()), int(indices.max())) if on_host else primitives.value_range(as_array(indices)):
            if not -n <= index <= last:
                raise IndexingError(f"index {index} is out of bounds for axis {axis} with size {n}")


def _marked(places: DeviceArray, n: int) -> DeviceArray:
    """Return ``n`` booleans that are true at ``places``, which are in range."""
    marks = full(intern(places._layout.engine, BOOL, (n,)), False)
    primitives.scatter_to(marks, places, True)
    return marks


def delete(arr: Any, obj: Any, axis: Any = None) -> DeviceArray:
    """Return a copy without the slices along ``axis`` that an index, a slice, indices or a mask picks.

    By default the array is flattened. If ``obj`` is on the device, this waits to check it and to count.
    """
    a, axis = _along(beside(arr, obj), axis)
    engine, n = a._layout.engine, a.shape[axis]
    if isinstance(obj, slice):
        return _without_range(a, _slice_range(obj, n), axis)
    indices = _as_indices(obj)
    if indices.dtype == BOOL:
        if indices.shape != (n,):
            raise ShapeError(f"a mask to delete by must have shape ({n},), like axis {axis}, not {indices.shape}")
        length = n - int(indices.sum())
        dropped = as_array(indices, engine)
    else:
        _check_range(indices, n, n - 1, axis)
        if isinstance(indices, np.ndarray) and indices.size <= 1:
            index = indices.item() % n if indices.size else 0
            return _without_range(a, range(index, index + indices.size), axis)
        dropped = _marked(reshape(as_array(indices, engine), -1), n)
        on_host = isinstance(indices, np.ndarray)
        length = n - (np.unique(indices.astype(INT64) % n).size if on_host else int(dropped.sum()))
    if a.ndim == 1:
        return primitives.compress(a, ~dropped, length)
    return _picked(a, primitives.compress(None, ~dropped, length), axis)


def _without_range(a: DeviceArray, dropped: range, axis: int) -> DeviceArray:
    if dropped.step < 0:
        dropped = dropped[::-1]
    count = len(dropped)
    length = a.shape[axis] - count
    if count > 1 and dropped.step > 1:
        places = primitives.positions(a._layout.engine, (length,))
        skipped = ((places - dropped.start) // (dropped.step - 1) + 1).clip(0, count)
        return _picked(a, places + skipped, axis)
    start = dropped.start if count else 0
    result = blank(layout_along(a._layout, a.dtype, axis, length))
    assign(narrow(result, axis, 0, start), narrow(a, axis, 0, start))
    assign(narrow(result, axis, start, None), narrow(a, axis, start + count, None))
    return result


def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> DeviceArray:
    """Return a copy with ``values`` before the places along ``axis`` that an index, a slice, indices or a mask picks.

    By default the array is flattened. If ``obj`` is on the device, this waits to check it.
    """
    a, axis = _along(beside(arr, obj, values), axis)
    engine, n = a._layout.engine, a.shape[axis]
    indices = _insertion_points(obj, a, axis)
    values = asarray(values, a.dtype, device=None if isinstance(values, DeviceArray) else engine.name)
    if indices.size != 1:
        return _interleaved(a, cast(as_array(indices, engine), INT64, copy=False), values, axis)

    index = indices.item()
    start = index + n if index < 0 else index
    values = array(values, copy=None, ndmin=a.ndim)
    if not indices.ndim:
        values = moveaxis(values, 0, axis)
    stop = start + values.shape[axis]
    result = blank(layout_along(a._layout, a.dtype, axis, n + stop - start))
    assign(narrow(result, axis, 0, start), narrow(a, axis, 0, start))
    assign(narrow(result, axis, start, stop), values)
    assign(narrow(result, axis, stop, None), narrow(a, axis, start, None))
    return result


def _insertion_points(obj: Any, a: DeviceArray, axis: int) -> Control:
    n = a.shape[axis]
    if isinstance(obj, slice):
        chosen = _slice_range(obj, n)
        if len(chosen) <= 1:
            return np.array(chosen, INT64)
        return primitives.positions(a._layout.engine, (len(chosen),)) * chosen.step + chosen.start
    given = where_it_is(obj)
    if given.ndim > 1 or (given.dtype == BOOL and not given.ndim):
        raise ShapeError(f"the places to insert at must be an index, or one-dimensional, not of shape {given.shape}")
    if given.size == 1 and given.dtype.kind not in "biu":
        raise ArgumentTypeError(f"the place to insert at must be an integer, not {given.dtype}")
    indices = _as_indices(obj if isinstance(given, np.ndarray) else given)
    if indices.dtype == BOOL:
        indices = indices.nonzero()[0]
    _check_range(indices, n, n, axis)
    return indices


def _interleaved(a: DeviceArray, indices: DeviceArray, values: DeviceArray, axis: int) -> DeviceArray:
    engine, n, count = a._layout.engine, a.shape[axis], indices.size
    layout = layout_along(a._layout, a.dtype, axis, n + count)
    inserted = with_length(a.shape, axis, count)
    extra = max(values.ndim - a.ndim, 0)
    if math.prod(values.shape[:extra]) == 1:
        values = reshape(values, values.shape[extra:])
    values = broadcast_to(values, inserted)
    if not count or not layout.size:
        return copy(a, layout) if layout.size else blank(layout)

    # Each value moves on by the number of those that go before it.
    indices = where(indices < 0, indices + n, indices)
    order = primitives.sort(indices, indices=True)
    places = blank(intern(engine, INT64, (count,)))
    primitives.scatter_to(places, order, primitives.positions(engine, (count,)), unique=True)
    places = places + indices
    if n:
        before = primitives.scan(SUM, _marked(places, n + count), 0, primitives.counting_dtype(count))
        result = _picked(a, (primitives.positions(engine, (n + count,)) - before).clip(0, None), axis)
    else:
        result = blank(layout)
    strides = result._layout.strides
    target = result._view(layout.restride((*inserted, n + count), (*with_length(strides, axis, 0), strides[axis])))
    primitives.scatter(target, (reshape(places, line_shape(count, axis, a.ndim)),), values, unique=True)
    return never_scalar(result)


def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Any:
    """Return a view without the slices of zeros at the front ("f") and back ("b") of the given axes; by default, all.

    A list or tuple stays one. For an array on the device, this waits for the bounds.
    """
    if not isinstance(trim, str) or trim.lower() not in ("fb", "bf", "f", "b"):
        raise ArgumentError(f"trim must be 'f', 'b' or 'fb', not {trim!r}")
    values = where_it_is(filt)
    axes = range(values.ndim) if axis is None else as_axes(axis, values.ndim)
    source: Any = filt if isinstance(filt, list | tuple) and values.ndim == 1 else as_array(filt)
    if not axes:
        return source
    key = [slice(None)] * values.ndim
    for each, (front, back) in zip(axes, _zero_margins(values, axes), strict=True):
        n = values.shape[each]
        key[each] = slice(front if front == n or "f" in trim.lower() else 0, n - back if "b" in trim.lower() else n)
    return source[key[0] if len(key) == 1 else tuple(key)]


def _zero_margins(values: Control, axes: Any) -> list[tuple[int, int]]:
    """Return how many slices of zeros lead and trail along each axis. If all are zero, they all lead."""
    found: list[Any] = [False]
    if values.size:
        nonzero = values != 0
        lines = [nonzero.any(tuple(other for other in range(values.ndim) if other != axis)) for axis in axes]
        found = [lines[0].any(), *(each.argmax() for line in lines for each in (line, line[::-1]))]
        found = (np.array(found) if isinstance(values, np.ndarray) else stack(found)).tolist()
    return list(zip(found[1::2], found[2::2], strict=True)) if found[0] else [(values.shape[each], 0) for each in axes]
