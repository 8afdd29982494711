"""Sorting, searching and selecting along the last axis, for routines that have checked their arguments."""

from typing import Any

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import copy, full
from baracuda._backends.ordering import MAX_RANKS, SEARCH, SELECT
from baracuda._compiler.layout import intern
from baracuda._routines.arguments import check_fits, relabel
from baracuda._routines.conversion import as_arrays, cast, host_data
from baracuda._routines.data_types import result_type
from baracuda.dtypes import FLOAT32, INT64, UINT8, DType, as_dtype, kind

# A block sorts shorter rows, several at a time, faster than it selects from one.
_SELECT_FROM = 4096


def checkable(value: Any, other: DeviceArray) -> Any:
    """Return host data as an ndarray, which can be checked with no wait, and else an array on ``other``'s device."""
    host = host_data(value)
    return as_arrays(other, value)[1] if host is None else host.astype(as_dtype(host.dtype), copy=False)


def key_dtype(dtype: DType) -> DType:
    """Return the dtype in which to compare. The kernels know a NaN by its lying beyond infinity, which float8 lacks."""
    return FLOAT32 if kind(dtype) == "f" and dtype.itemsize == 1 else dtype


def common_dtype(a: DeviceArray, b: DeviceArray) -> DType:
    """Return the dtype in which the elements of two arrays are compared."""
    return as_dtype(result_type(key_dtype(a.dtype), key_dtype(b.dtype)))


def as_keys(a: DeviceArray) -> DeviceArray:
    """Return ``a`` as the procedures take it: C-contiguous, and in a dtype that they can compare."""
    dtype = key_dtype(a.dtype)
    if a.dtype == dtype and a._layout.c_contiguous:
        return a
    return copy(a, check_fits(intern(a._layout.engine, dtype, a.shape)))


def sort_rows(a: DeviceArray) -> DeviceArray:
    """Return, C-ordered, each row sorted."""
    return cast(primitives.sort(as_keys(a)), a.dtype, copy=False)


def order_rows(a: DeviceArray) -> DeviceArray:
    """Return, C-ordered, the indices that sort each row stably."""
    return primitives.sort(as_keys(a), indices=True)


def pick_in_rows(a: DeviceArray, indices: DeviceArray) -> DeviceArray:
    """Return the elements of each row at its own indices, or at one row of them. They must be in range."""
    *outer, step = a._layout.strides
    source = a._layout.restride((*a.shape[:-1], indices.shape[-1], a.shape[-1]), (*outer, 0, step))
    return primitives.gather(a._view(source, flags=READ_ONLY), (indices,))


def index_dtype(greatest: int) -> DType:
    """Return a narrow dtype for the result of a search that only a kernel will read."""
    return UINT8 if greatest < 1 << 8 else primitives.counting_dtype(greatest)


def search(ordered: DeviceArray, values: DeviceArray, right: bool, dtype: DType = INT64) -> DeviceArray:
    """Return the place of each value in a sorted vector, or of each row of values in its own sorted row."""
    out = check_fits(intern(ordered._layout.engine, dtype, values.shape))
    if not ordered.size:
        return relabel(full(out, 0), out)
    operands = as_keys(ordered), as_keys(values)
    return primitives.call(SEARCH, out, operands, common_dtype(ordered, values), "right" if right else "left")


def select(a: DeviceArray, ranks: DeviceArray) -> DeviceArray:
    """Return the elements that a sort would put at the int64 ``ranks``, which are as ``pick_in_rows`` takes them."""
    if a.shape[-1] < _SELECT_FROM or ranks.shape[-1] > MAX_RANKS or kind(a.dtype) == "c":
        return pick_in_rows(sort_rows(a), ranks)
    keys = as_keys(a)
    out = intern(a._layout.engine, keys.dtype, a.shape[:-1] + ranks.shape[-1:])
    return cast(primitives.call(SELECT, out, (keys, as_keys(ranks))), a.dtype, copy=False)
