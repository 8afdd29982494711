"""The procedures that sort, search, select and partition along the last axis, all in the order of NumPy's sort.

Every operand is C-contiguous and not empty.

- ``SORT(values)`` and ``ARGSORT`` are stable.
- ``SEARCH(ordered, values, compared, side)`` gives the place of each value in the sorted row of the same number, as any
  integer dtype that holds it. Both are read as the dtype ``compared``. With one sorted row, the values have any shape.
- ``SELECT(values, ranks)`` gives the elements that a sort of each row of real numbers would put at ``ranks``. Those are
  at most ``MAX_RANKS`` int64 positions in range: one row of them, or one for each row of values.
- ``PARTITION(values, ranks)`` and ``ARGPARTITION`` are NumPy's, for a rising vector of such ranks.
"""

from typing import TYPE_CHECKING

import numpy as np

from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda.dtypes import DType, kind

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

MAX_RANKS = 32


def sortable(values: np.ndarray) -> np.ndarray:
    """Widen the floats that NumPy's sorts do not treat as they do float32's, whose NaNs go last."""
    return values.astype(np.float32) if kind(values.dtype) == "f" and values.itemsize < 4 else values


def _sort_on_host(out: np.ndarray, values: np.ndarray) -> None:
    from baracuda._backends.cpu.sorting import sort

    keys = sortable(values)
    if keys is values:
        sort(out, keys)
    else:
        sort(keys, keys)
        out[...] = keys


def _argsort_on_host(out: np.ndarray, values: np.ndarray) -> None:
    from baracuda._backends.cpu.sorting import argsort

    argsort(out, sortable(values))


def _sort_on_cuda(gpu: "Gpu", out: Layout, values: Layout, indices: bool = False) -> Task:
    from baracuda._backends.cuda.sort import plan_sort

    length = values.shape[-1]
    return plan_sort(gpu, values.dtype, values.size // length, length, indices)


def _search_on_host(out: np.ndarray, ordered: np.ndarray, values: np.ndarray, compared: DType, side: str) -> None:
    ordered, values = (sortable(each.astype(compared, copy=False)) for each in (ordered, values))
    length, right = ordered.shape[-1], side == "right"
    if ordered.size == length:
        from baracuda._backends.cpu.sorting import search

        search(out, ordered.reshape(-1), values, right)
        return
    # NumPy searches only one row. In a stable sort of both, a value's place is the number of elements before it.
    merged = np.argsort(np.concatenate((ordered, values) if right else (values, ordered), -1), kind="stable")
    is_value = merged >= length if right else merged < values.shape[-1]
    columns = merged[is_value].reshape(out.shape) - (length if right else 0)
    np.put_along_axis(out, columns, np.cumsum(~is_value, -1)[is_value].reshape(out.shape), -1)


def _search_on_cuda(gpu: "Gpu", out: Layout, ordered: Layout, values: Layout, compared: DType, side: str) -> Task:
    from baracuda._backends.cuda.ranks import plan_search

    return plan_search(gpu, out, ordered, values, compared, side)


def _select_on_host(out: np.ndarray, values: np.ndarray, ranks: np.ndarray) -> None:
    keys = np.array(sortable(values))
    distinct = np.unique(ranks)
    if distinct.size > MAX_RANKS:
        keys.sort()
    else:
        _partition_by_halves(keys, distinct)
    out[...] = np.take_along_axis(keys, np.broadcast_to(ranks, out.shape), -1)


def _partition_by_halves(keys: np.ndarray, ranks: np.ndarray) -> None:
    """NumPy partitions with vector instructions only when it is given one rank."""
    if ranks.size:
        middle = ranks.size // 2
        rank = ranks[middle]
        keys.partition(rank)
        _partition_by_halves(keys[..., :rank], ranks[:middle])
        _partition_by_halves(keys[..., rank + 1 :], ranks[middle + 1 :] - rank - 1)


def _select_on_cuda(gpu: "Gpu", out: Layout, values: Layout, ranks: Layout) -> Task:
    from baracuda._backends.cuda.ranks import plan_select

    return plan_select(gpu, values, ranks)


def _partition_on_host(out: np.ndarray, values: np.ndarray, ranks: np.ndarray) -> None:
    keys = sortable(values)
    if keys is values:
        out[...] = keys
        out.partition(ranks)
    else:
        out[...] = np.partition(keys, ranks)


def _argpartition_on_host(out: np.ndarray, values: np.ndarray, ranks: np.ndarray) -> None:
    out[...] = np.argpartition(sortable(values), ranks)


def _partition_on_cuda(gpu: "Gpu", out: Layout, values: Layout, ranks: Layout) -> Task:
    from baracuda._backends.cuda.ranks import plan_as_sort

    # Without indices to carry, a radix sort moves little more memory than selecting and then partitioning would.
    return plan_as_sort(gpu, values, indices=False)


def _argpartition_on_cuda(gpu: "Gpu", out: Layout, values: Layout, ranks: Layout) -> Task:
    from baracuda._backends.cuda.ranks import plan_argpartition

    return plan_argpartition(gpu, values, ranks)


SORT = Procedure("sort", _sort_on_host, _sort_on_cuda)
ARGSORT = Procedure("argsort", _argsort_on_host, lambda gpu, out, values: _sort_on_cuda(gpu, out, values, True))
SEARCH = Procedure("search", _search_on_host, _search_on_cuda)
SELECT = Procedure("select", _select_on_host, _select_on_cuda)
PARTITION = Procedure("partition", _partition_on_host, _partition_on_cuda)
ARGPARTITION = Procedure("argpartition", _argpartition_on_host, _argpartition_on_cuda)
