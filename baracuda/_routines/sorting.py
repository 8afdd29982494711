"""Sorting, partitioning, and searching what is sorted."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import is_captured, refuse_indices
from baracuda._array.elementwise import assign, check_writable, copy, full
from baracuda._array.reach import promise_reach
from baracuda._backends.ordering import ARGPARTITION, MAX_RANKS, PARTITION
from baracuda._compiler.layout import Shape, intern
from baracuda._routines import ufuncs
from baracuda._routines.arguments import as_axis, as_int, layout_like, relabel
from baracuda._routines.conversion import as_array, as_arrays, asnumpy, cast, host_data
from baracuda._routines.manipulation import flat_or_along, moveaxis, reshape, swapaxes
from baracuda._routines.ranks import as_keys, key_dtype, order_rows, pick_in_rows, search, sort_rows
from baracuda._routines.searching import pick
from baracuda.dtypes import COMPLEX64, COMPLEX128, INT64, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError

__all__ = ["argpartition", "argsort", "lexsort", "partition", "searchsorted", "sort", "sort_complex", "top_k"]

# More keys than this are merged in pairs, all at once, instead of being sorted one after another.
_MAX_KEYS = 16

_RowFunction = Callable[[DeviceArray], DeviceArray]


def sort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: Any = None
) -> DeviceArray:
    """Return a copy sorted along ``axis``, or flattened and sorted. NaNs go last, even if ``descending``."""
    _check_method(kind, order, stable, descending)
    return _rearranged(_sort_down if descending else sort_rows, as_array(a), axis)


def sort_in_place(a: DeviceArray, axis: int, kind: Any, order: Any, stable: Any, descending: Any = None) -> None:
    _check_method(kind, order, stable, descending)
    check_writable(a)
    assign(a, _along(_sort_down if descending else sort_rows, a, axis))


def argsort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: Any = None
) -> DeviceArray:
    """Return the indices that sort along ``axis``, or the flattened array. Every ``kind`` is stable, either way."""
    _check_method(kind, order, stable, descending)
    a = as_array(a)
    return _indices(order_rows, _mirrored(a) if descending else a, axis)


def sort_complex(a: Any) -> DeviceArray:
    """Return a complex copy, sorted along the last axis by real and then imaginary part."""
    ordered = sort(a)
    if kind(ordered.dtype) == "c":
        return ordered
    return cast(ordered, COMPLEX64 if kind(ordered.dtype) in "iu" and ordered.itemsize <= 2 else COMPLEX128)


def _check_no_fields(order: Any) -> None:
    if order is not None:
        raise ArgumentError("Cannot specify order when the array has no fields.")


def _check_method(method: Any, order: Any, stable: Any, descending: Any) -> None:
    _check_no_fields(order)
    if method is None:
        return
    if not isinstance(method, str):
        raise ArgumentTypeError(f"sort kind must be str, not {type(method).__name__}")
    if method[:1].lower() not in ("q", "h", "m", "s"):
        raise ArgumentError(f"sort kind must be one of 'quick', 'heap', or 'stable' (got {method!r})")
    if stable is not None or descending is not None:
        raise ArgumentError(
            "`kind` can't be provided with `stable` or `descending`. Leave it out: every sort is stable."
        )


def _mirrored(a: DeviceArray) -> DeviceArray:
    """Return values in the opposite order, with the same ties and NaNs. Doing so twice restores them."""
    return ~a if kind(a.dtype) in "biu" else -cast(a, key_dtype(a.dtype), copy=False)


def _downward(rearrange: _RowFunction, rows: DeviceArray) -> DeviceArray:
    return cast(_mirrored(rearrange(_mirrored(rows))), rows.dtype, copy=False)


_sort_down = functools.partial(_downward, sort_rows)


def _along(function: _RowFunction, a: DeviceArray, axis: Any) -> DeviceArray:
    axis = as_axis(axis, a.ndim)
    return function(a) if axis == a.ndim - 1 else swapaxes(function(swapaxes(a, axis, -1)), axis, -1)


def _rearranged(function: _RowFunction, a: DeviceArray, axis: Any) -> DeviceArray:
    """Apply a function that returns each row's own elements, and lay them out as a copy of ``a`` would be."""
    if axis is None:
        a, axis = reshape(a, -1), 0
    result = _along(function, a, axis)
    wanted = layout_like(a._layout, a.dtype, "K")
    return result if result.base is None and wanted.c_contiguous else copy(result, wanted)


def _indices(function: _RowFunction, a: DeviceArray, axis: Any) -> DeviceArray:
    """Apply a function that returns positions in each row, and lay them out in C order."""
    a, axis = flat_or_along(a, axis)
    result = _along(function, a, axis)
    return promise_reach(result if result.base is None else cast(result, INT64, "C"), a.shape[axis])


def partition(
    a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None, descending: Any = None
) -> DeviceArray:
    """Return a copy in which each ``kth`` element along ``axis`` is where a sort would put it.

    Nothing before it is greater, and nothing after it is less; or the reverse if ``descending``, with NaNs still last.
    The order is otherwise unspecified.
    """
    upward = functools.partial(_partition_rows, _as_kth(kth, kind, order), False)
    return _rearranged(functools.partial(_downward, upward) if descending else upward, as_array(a), axis)


def argpartition(
    a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None, descending: Any = None
) -> DeviceArray:
    """Return indices that partition along ``axis``, or the flattened array."""
    upward = functools.partial(_partition_rows, _as_kth(kth, kind, order), True)
    return _indices(upward, _mirrored(as_array(a)) if descending else as_array(a), axis)


def top_k(
    a: Any, k: Any, /, *, axis: Any = -1, mode: str = "largest", sorted: bool = True
) -> tuple[DeviceArray, DeviceArray]:
    """Return the ``k`` largest or smallest elements along ``axis``, or of the flattened array, and their indices.

    NaNs are chosen last. Which of several equal elements is chosen is unspecified.
    """
    if (k := as_int(k)) < 0:
        raise ArgumentError(f"k must not be negative, and it is {k}")
    if not isinstance(mode, str) or mode not in ("largest", "smallest"):
        raise ArgumentError(f"mode must be 'largest' or 'smallest', not {mode!r}")
    a, largest = reshape(a, -1) if axis is None else as_array(a), mode == "largest"
    axis = 0 if axis is None else as_axis(axis, a.ndim)
    rows = swapaxes(a, axis, -1)
    indices = argpartition(rows, k - 1 if k else np.empty(0, INT64), descending=largest)[..., :k]
    if sorted:
        indices = pick_in_rows(indices, argsort(pick_in_rows(rows, indices), descending=largest))
    values, indices = (
        cast(swapaxes(each, axis, -1), each.dtype, "C") for each in (pick_in_rows(rows, indices), indices)
    )
    return values, promise_reach(indices, a.shape[axis])


def _as_kth(kth: Any, method: Any, order: Any) -> np.ndarray:
    _check_no_fields(order)
    if not isinstance(method, str):
        raise ArgumentTypeError(f"select kind must be str, not {type(method).__name__}")
    if method != "introselect":
        raise ArgumentError(f"select kind must be 'introselect' (got {method!r})")
    ranks = asnumpy(kth)
    if ranks.ndim > 1:
        raise ShapeError(f"kth must be an integer or a sequence of them, and has shape {ranks.shape}")
    if ranks.dtype.kind == "b":
        raise ArgumentError("Booleans unacceptable as partition index")
    if ranks.dtype.kind not in "iu":
        raise DTypeError(f"Partition index must be integer, not {ranks.dtype}")
    return ranks.reshape(-1)


def _partition_rows(kth: np.ndarray, indices: bool, rows: DeviceArray) -> DeviceArray:
    length = rows.shape[-1]
    if rows.size and kth.size:
        for rank in int(kth.min()), int(kth.max()):
            if not -length <= rank < length:
                raise ArgumentError(f"kth(={rank}) out of bounds ({length})")
    if not rows.size or not 0 < kth.size <= MAX_RANKS:
        return order_rows(rows) if indices else sort_rows(rows)
    keys, ranks = as_keys(rows), as_array(np.sort(kth.astype(INT64) % length), rows._layout.engine)
    out = intern(rows._layout.engine, INT64 if indices else keys.dtype, rows.shape)
    result = primitives.call(ARGPARTITION if indices else PARTITION, out, (keys, ranks))
    return result if indices else cast(result, rows.dtype, copy=False)


def lexsort(keys: Any, axis: int = -1) -> DeviceArray:
    """Return the indices that sort stably along ``axis`` by the last key, then by the one before it, and so on."""
    is_array = hasattr(keys, "shape")
    if not (keys.shape[:1] > (0,) if is_array else isinstance(keys, Sequence) and len(keys)):
        raise ArgumentTypeError("need sequence of keys with len > 0 in lexsort")
    keys = as_array(keys) if is_array else as_arrays(*keys)
    shapes: set[Shape] = {keys.shape[1:]} if is_array else {key.shape for key in keys}
    if len(shapes) > 1:
        raise ShapeError(f"all keys need to be the same shape, and have shapes {sorted(shapes)}")
    (shape,) = shapes
    if not shape and as_int(axis) in (0, -1):
        scalar = intern(keys[0]._layout.engine, INT64, ())
        return relabel(full(scalar, 0), scalar)
    axis = as_axis(axis, len(shape))
    rows = moveaxis(keys, axis + 1, -1) if is_array else [moveaxis(key, axis, -1) for key in keys]
    permutation = order_by_keys(rows)
    if axis != len(shape) - 1:
        permutation = cast(moveaxis(permutation, -1, axis), INT64, "C")
    return promise_reach(permutation, shape[axis])


def order_by_keys(keys: DeviceArray | list[DeviceArray]) -> DeviceArray:
    """As ``lexsort`` along the last axis, for at least one key."""
    while isinstance(keys, DeviceArray) and len(keys) > _MAX_KEYS and keys.shape[-1] < 1 << 31:
        # A rank is less than the length, so two fit in one integer. An odd key out is paired with itself.
        ranks = search(sort_rows(keys), keys, right=False)
        minor = primitives.positions(keys._layout.engine, ((len(keys) + 1) // 2,)) * 2
        major = ufuncs.minimum(minor + 1, len(keys) - 1)
        keys = pick(ranks, major) * keys.shape[-1] + pick(ranks, minor)
    first, *others = keys
    permutation = order_rows(first)
    for key in others:
        permutation = pick_in_rows(permutation, order_rows(pick_in_rows(key, permutation)))
    return permutation


def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> DeviceArray:
    """Return where each of ``v`` would go in the sorted vector ``a``: before its equals, or on their right.

    ``sorter`` holds the indices that sort ``a``. If it is on the device, checking its range takes a wait.
    """
    if not isinstance(side, str):
        raise ArgumentTypeError(f"search side must be str, not {type(side).__name__}")
    if side not in ("left", "right"):
        raise ArgumentError(f"search side must be 'left' or 'right' (got {side!r})")
    a, v, *indices = as_arrays(a, v) if sorter is None else as_arrays(a, v, sorter)
    if a.ndim != 1:
        raise ShapeError(f"searchsorted looks in a 1-dimensional array, not one of shape {a.shape}")
    if indices:
        _check_sorter(indices[0], sorter, a.size)
        a = pick(a, indices[0])
    return search(a, v, side == "right")


def _check_sorter(indices: DeviceArray, given: Any, length: int) -> None:
    if indices.ndim != 1 or kind(indices.dtype) not in "iu":
        raise DTypeError(f"sorter must be a vector of integers, not {indices.dtype} of shape {indices.shape}")
    if indices.size != length:
        raise ShapeError(f"sorter.size must equal a.size, and they are {indices.size} and {length}")
    host = host_data(given)
    if length and host is None and is_captured(indices):
        error = ArgumentError(f"Sorter index out of range, for {length} elements")
        refuse_indices(((indices < 0) | (indices >= length)).any(), error)
    elif length:
        least, greatest = primitives.value_range(indices) if host is None else (host.min(), host.max())
        if least < 0 or greatest >= length:
            raise ArgumentError(f"Sorter index out of range: they span {least} to {greatest}, for {length} elements")
