"""Sorting, and finding distinct elements."""

from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank, check_writable, copy, full
from baracuda._array.selection import count_true, nonzero_positions
from baracuda._compiler.layout import intern
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import as_axis, layout_like
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.manipulation import moveaxis, reshape, swapaxes
from baracuda._routines.searching import pick, where
from baracuda._routines.statistics import bincount
from baracuda.dtypes import BOOL, INT64, kind
from baracuda.errors import ArgumentError, ArgumentTypeError

__all__ = ["argsort", "sort", "unique"]

# From this many integers on, a pass to find their range costs little beside the sort that it may save.
_COUNT_FROM = 1 << 16


def sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> DeviceArray:
    """Return a copy sorted along ``axis``, or flattened and sorted. NaNs go last."""
    _check_method(kind, order, stable)
    a = as_array(a)
    if axis is None:
        a, axis = reshape(a, -1), 0
    result = _along(a, as_axis(axis, a.ndim), indices=False)
    wanted = layout_like(a._layout, a.dtype, "K")
    return result if result.base is None and wanted.c_contiguous else copy(result, wanted)


def sort_in_place(a: DeviceArray, axis: int, kind: Any, order: Any, stable: Any) -> None:
    _check_method(kind, order, stable)
    check_writable(a)
    assign(a, _along(a, as_axis(axis, a.ndim), indices=False))


def argsort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> DeviceArray:
    """Return the indices that sort along ``axis``, or the flattened array. Every ``kind`` is stable."""
    _check_method(kind, order, stable)
    a = as_array(a)
    if axis is None or not a.ndim:
        a = reshape(a, -1)
    result = _along(a, 0 if axis is None else as_axis(axis, a.ndim), indices=True)
    return result if result.base is None else cast(result, INT64, "C")


def _check_method(method: Any, order: Any, stable: Any) -> None:
    if order is not None:
        raise ArgumentError("Cannot specify order when the array has no fields.")
    if method is None:
        return
    if not isinstance(method, str):
        raise ArgumentTypeError(f"sort kind must be str, not {type(method).__name__}")
    if method[:1].lower() not in ("q", "h", "m", "s"):
        raise ArgumentError(f"sort kind must be one of 'quick', 'heap', or 'stable' (got {method!r})")
    if stable is not None:
        raise ArgumentError("`kind` and `stable` parameters can't be provided at the same time. Use only one of them.")


def _along(a: DeviceArray, axis: int, indices: bool) -> DeviceArray:
    if axis == a.ndim - 1:
        return primitives.sort(a, indices)
    return swapaxes(primitives.sort(swapaxes(a, axis, -1), indices), axis, -1)


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """Return the distinct elements, or slices along ``axis``, in order. Waits for their count.

    As asked, also return where each first occurs, which of them each element is, and how often each occurs.
    """
    ar = as_array(ar)
    if axis is not None:
        axis = as_axis(axis, ar.ndim)
    flat = axis is None or ar.ndim == 1
    items = reshape(ar, -1) if flat else moveaxis(ar, axis, 0)
    if flat and not return_index and not return_inverse and (counted := _by_counting(items, return_counts)) is not None:
        return counted

    if flat and not return_index and not return_inverse:
        ordered = primitives.sort(items)
    else:
        permutation = primitives.sort(items, indices=True) if flat else _sort_slices(items)
        ordered = pick(items, permutation)
    starts = _run_starts(ordered, equal_nan and flat)
    count = count_true(starts)

    if flat:
        results = [primitives.compress(ordered, starts, count)]
    else:
        results = [moveaxis(pick(ordered, primitives.compress(None, starts, count)), 0, axis)]
    if return_index:
        results.append(primitives.compress(permutation, starts, count))
    if return_inverse:
        inverse = blank(permutation._layout)
        _place(inverse, permutation, reductions.cumsum(starts) - 1, unique=True)
        results.append(reshape(inverse, ar.shape) if flat else inverse)
    if return_counts:
        first = primitives.compress(None, starts, count)
        is_last = primitives.positions(first._layout.engine, (count,)) == count - 1
        results.append(where(is_last, len(items), primitives.roll(first, (-1,))) - first)
    return results[0] if len(results) == 1 else tuple(results)


def _place(target: DeviceArray, indices: DeviceArray, values: Any, unique: bool = False) -> None:
    """Record ``target[indices] = values`` for vectors, whose indices are known to be in range."""
    looped = target._view(target._layout.broadcast(indices.shape + target.shape))
    primitives.scatter(looped, (indices,), values, unique=unique)


def _by_counting(values: DeviceArray, return_counts: bool) -> Any:
    """Find distinct integers with a table and no sort, if they lie close enough together. Otherwise return None."""
    if values.size < _COUNT_FROM or kind(values.dtype) not in "iu":
        return None
    least, greatest = primitives.value_range(values)
    span = greatest - least + 1
    if span > values.size // 4 or greatest >= 1 << 63:
        return None
    if return_counts:
        table = bincount(ufuncs.subtract(values, least, dtype=INT64, casting="unsafe"))
    else:
        table = full(intern(values._layout.engine, BOOL, (span,)), False)
        _place(table, ufuncs.subtract(values, least, dtype=INT64, casting="unsafe"), True)
    present = nonzero_positions(cast(table, BOOL, copy=False))
    distinct = cast(present + least, values.dtype, copy=False)
    return (distinct, pick(table, present)) if return_counts else distinct


def _sort_slices(slices: DeviceArray) -> DeviceArray:
    """Return the indices that order slices as words are ordered, by a stable sort on each element from the last."""
    permutation = primitives.positions(slices._layout.engine, slices.shape[:1])
    if slices.size:
        columns = reshape(slices, (len(slices), -1)).T
        for column in reversed(columns):
            permutation = pick(permutation, primitives.sort(pick(column, permutation), indices=True))
    return permutation


def _run_starts(ordered: DeviceArray, equal_nan: bool) -> DeviceArray:
    """Return which of the sorted items differ from the one before."""
    previous = primitives.roll(ordered, (1,) + (0,) * (ordered.ndim - 1))
    differs = ordered != previous
    if ordered.ndim > 1:
        differs = reductions.any(differs, tuple(range(1, ordered.ndim)))
    elif equal_nan and kind(ordered.dtype) in "fc":
        differs = differs & ~ufuncs.isnan(previous)
    return differs | (primitives.positions(ordered._layout.engine, differs.shape) == 0)
