"""Distinct elements, membership, and the operations of sets."""

from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank, full
from baracuda._array.masks import count_true, nonzero_positions
from baracuda._array.operands import runs_kernels
from baracuda._array.reach import promise_reach
from baracuda._compiler.layout import intern
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import as_axis, check_fits, never_scalar, one_or_all
from baracuda._routines.conversion import as_array, as_arrays, beside, cast, host_data
from baracuda._routines.data_types import result_type
from baracuda._routines.joining import concatenate
from baracuda._routines.manipulation import moveaxis, reshape
from baracuda._routines.ranks import common_dtype, index_dtype, order_rows, search, sort_rows
from baracuda._routines.searching import pick, where
from baracuda._routines.sorting import order_by_keys
from baracuda._routines.statistics import bincount
from baracuda.dtypes import BOOL, INT64, UINT64, kind
from baracuda.errors import ArgumentError, Error

__all__ = [
    "intersect1d",
    "isin",
    "setdiff1d",
    "setxor1d",
    "union1d",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]

# From this many integers on, a pass to find their range costs little beside the sort that it may save.
_COUNT_FROM = 1 << 16
# Comparing with this many members, in the kernel that makes the elements, costs less than a search.
_MAX_COMPARED = 16
_LOOK_FROM = 1 << 16
# A table of members may take this many bytes for each element of the two operands.
_TABLE_BYTES = 6


class TableOverflowError(Error, RuntimeError):
    """The integers span more than their own dtype holds, for which NumPy refuses to make a table."""


class UniqueAllResult(NamedTuple):
    values: DeviceArray
    indices: DeviceArray
    inverse_indices: DeviceArray
    counts: DeviceArray


class UniqueCountsResult(NamedTuple):
    values: DeviceArray
    counts: DeviceArray


class UniqueInverseResult(NamedTuple):
    values: DeviceArray
    inverse_indices: DeviceArray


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
    if flat and not return_index and (counted := _by_counting(items, return_inverse, return_counts)):
        if return_inverse:
            counted[1] = promise_reach(reshape(counted[1], ar.shape), len(counted[0]))
        return one_or_all(counted)

    if flat and not return_index and not return_inverse:
        ordered = sort_rows(items)
    else:
        permutation = order_rows(items) if flat else _order_slices(items)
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
        primitives.scatter_to(inverse, permutation, reductions.cumsum(starts) - 1, unique=True)
        results.append(promise_reach(reshape(inverse, ar.shape) if flat else inverse, count))
    if return_counts:
        first = primitives.compress(None, starts, count)
        is_last = primitives.positions(first._layout.engine, (count,)) == count - 1
        results.append(where(is_last, len(items), primitives.roll(first, (-1,))) - first)
    return one_or_all(results)


def _by_counting(values: DeviceArray, return_inverse: bool, return_counts: bool) -> list[DeviceArray] | None:
    """Find distinct integers with a table and no sort, if they lie close enough together. Otherwise return None."""
    if values.size < _COUNT_FROM or kind(values.dtype) not in "iu":
        return None
    least, greatest = primitives.value_range(values)
    span = greatest - least + 1
    if span > values.size // 4 or greatest >= 1 << 63:
        return None

    def offsets() -> DeviceArray:  # with no name, they are never stored
        return ufuncs.subtract(values, least, dtype=INT64, casting="unsafe")

    if return_counts:
        table = bincount(offsets())
    else:
        table = full(intern(values._layout.engine, BOOL, (span,)), False)
        primitives.scatter_to(table, offsets(), True)
    occurs = cast(table, BOOL, copy=False)
    present = nonzero_positions(occurs)
    results = [cast(present + least, values.dtype, copy=False)]
    if return_inverse:
        results.append(pick(reductions.cumsum(occurs) - 1, offsets()))
    if return_counts:
        results.append(pick(table, present))
    return results


def _order_slices(slices: DeviceArray) -> DeviceArray:
    """Return the indices that order slices as words are ordered."""
    if not slices.size:
        return primitives.positions(slices._layout.engine, slices.shape[:1])
    return order_by_keys(reshape(slices, (len(slices), -1)).T[::-1])


def _run_starts(ordered: DeviceArray, equal_nan: bool) -> DeviceArray:
    """Return which of the sorted items differ from the one before."""
    previous = primitives.roll(ordered, (1,) + (0,) * (ordered.ndim - 1))
    differs = ordered != previous
    if ordered.ndim > 1:
        differs = reductions.any(differs, tuple(range(1, ordered.ndim)))
    elif equal_nan and kind(ordered.dtype) in "fc":
        differs = differs & ~ufuncs.isnan(previous)
    return differs | (primitives.positions(ordered._layout.engine, differs.shape) == 0)


def unique_all(x: Any) -> UniqueAllResult:
    """Return all four results of ``unique``, with every NaN distinct."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Any) -> UniqueCountsResult:
    """Return the distinct elements and how often each occurs, with every NaN distinct."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any) -> UniqueInverseResult:
    """Return the distinct elements and which of them each element is, with every NaN distinct."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Any) -> DeviceArray:
    """Return the distinct elements, with every NaN distinct."""
    return unique(x, equal_nan=False)


def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> DeviceArray:
    """Return whether each element equals one of ``test_elements``, or with ``invert`` none.

    On a GPU, only ``kind="table"`` waits, for the range of ``test_elements`` if they are on the device.
    """
    if kind not in (None, "sort", "table"):
        raise ArgumentError(f"Invalid kind: {kind!r}. Please use None, 'sort' or 'table'.")
    host = host_data(test_elements)
    element, members = as_arrays(element, test_elements if host is None else host)
    found = _membership(element, reshape(members, -1), host, kind)
    return never_scalar(cast(~found if invert else found, BOOL, "C", copy=False))


def _membership(values: DeviceArray, members: DeviceArray, host: np.ndarray | None, method: Any) -> DeviceArray:
    integers = kind(values.dtype) in "biu" and kind(members.dtype) in "biu"
    if method == "table" and not integers:
        raise ArgumentError(
            f"The 'table' method is only supported for boolean or integer arrays, not {values.dtype} and "
            f"{members.dtype}. Please select 'sort' or None for kind."
        )
    if not members.size:
        return full(intern(values._layout.engine, BOOL, values.shape), False)
    on_cpu = not runs_kernels(values)
    if on_cpu and host is None and values.size >= _LOOK_FROM:
        host = members.get()  # which costs little there, and may allow a table
    limits = _limits(members, host, method == "table") if integers and method != "sort" else None
    if members.size <= _MAX_COMPARED:
        return reductions.any(values[..., None] == members, -1)
    if limits is not None and limits[1] - limits[0] <= _TABLE_BYTES * (values.size + members.size):
        return _in_table(values, members, *limits)
    if integers and kind(common_dtype(values, members)) == "f":
        # No integer holds both uint64 and negative numbers, but only what int64 holds can be in both.
        signed = cast(values, INT64, copy=False)
        return _find(sort_rows(cast(members, INT64, copy=False)), signed)[1] & (signed >= 0)
    return _find(sort_rows(members), values)[1]


def _limits(members: DeviceArray, host: np.ndarray | None, insist: bool) -> tuple[int, int] | None:
    """Return bounds on some integers if that takes no wait, or if a table is insisted on."""
    own = (0, 1) if members.dtype == BOOL else (np.iinfo(members.dtype).min, np.iinfo(members.dtype).max)
    if host is None and not insist:
        return own
    least, greatest = primitives.value_range(members) if host is None else (int(host.min()), int(host.max()))
    if insist and greatest - least > own[1]:
        raise TableOverflowError(
            f"kind='table' cannot be used, since the values from {least} to {greatest} span more than "
            f"{members.dtype} holds. Please set kind to None or 'sort'."
        )
    return least, greatest


def _in_table(values: DeviceArray, members: DeviceArray, least: int, greatest: int) -> DeviceArray:
    def offsets(integers: DeviceArray) -> DeviceArray:
        return cast(integers, UINT64, copy=False) - least % (1 << 64)

    table = full(check_fits(intern(values._layout.engine, BOOL, (greatest - least + 1,))), False)
    primitives.scatter_to(table, offsets(members), True)
    values = cast(values, INT64) if values.dtype == BOOL else values
    inside = (values >= least) & (values <= greatest)
    return inside & pick(table, where(inside, offsets(values), 0))


def _find(ordered: DeviceArray, values: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    """Return where each value first occurs in a sorted vector, and whether it does at all."""
    if not ordered.size:
        places = search(ordered, values, right=False)
        return places, places != 0
    # Leaving the last element out keeps every place in range.
    places = search(ordered[:-1], values, False, index_dtype(ordered.size))
    return places, pick(ordered, places) == values


def _as_vectors(ar1: Any, ar2: Any) -> list[DeviceArray]:
    """Return both arguments flattened, in their common dtype."""
    arrays = as_arrays(ar1, ar2)
    return [reshape(cast(each, result_type(*arrays), copy=False), -1) for each in arrays]


def _kept(values: DeviceArray, mask: DeviceArray) -> DeviceArray:
    return primitives.compress(values, mask, count_true(mask))


def union1d(ar1: Any, ar2: Any) -> DeviceArray:
    """Return, in order, the distinct elements that are in either array. Waits for their count."""
    return unique(concatenate((ar1, ar2), axis=None))


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """Return, in order, the distinct elements that are in both arrays. Waits for their count.

    With ``return_indices``, also return where each first occurs in each flattened array.
    """
    vectors = _as_vectors(ar1, ar2)
    if return_indices:
        permutations = [order_rows(each) for each in vectors]
        first, second = map(pick, vectors, permutations)
    else:
        first, second = map(sort_rows, vectors)
    places, found = _find(second, first)
    shared = found & _run_starts(first, equal_nan=False)
    count = count_true(shared)
    values = primitives.compress(first, shared, count)
    if not return_indices:
        return values
    in_first, in_second = (primitives.compress(each, shared, count) for each in (permutations[0], places))
    return values, in_first, pick(permutations[1], in_second)


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> DeviceArray:
    """Return, in order, the distinct elements of ``ar1`` that are not in ``ar2``. Waits for their count.

    With ``assume_unique``, they stay in the order that they had.
    """
    values = reshape(beside(ar1, ar2), -1)
    if assume_unique:
        return _kept(values, isin(values, ar2, invert=True))
    values = sort_rows(values)
    return _kept(values, isin(values, ar2, invert=True) & _run_starts(values, equal_nan=True))


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> DeviceArray:
    """Return, in order, the distinct elements that are in just one of the arrays. Waits for their count."""
    pair = [sort_rows(each) for each in _as_vectors(ar1, ar2)]
    alone = [_run_starts(own, not assume_unique) & ~_find(other, own)[1] for own, other in (pair, pair[::-1])]
    return sort_rows(_kept(concatenate(pair), concatenate(alone)))
