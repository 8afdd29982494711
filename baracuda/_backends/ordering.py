"""The procedures that search, select and partition along the last axis, in the order of a sort.

Every operand is C-contiguous and not empty.

- ``SEARCH(ordered, values, right)`` gives the place of each value in the sorted row of the same number, as any integer
  dtype that holds it. If there is one sorted row, the values have any shape.
- ``SELECT(values, ranks)`` gives the elements that a sort of each row of real numbers would put at ``ranks``. Those are
  at most ``MAX_RANKS`` int64 positions in range: one row of them, or one for each row of values.
- ``PARTITION(values, ranks)`` and ``ARGPARTITION`` are NumPy's, with the ranks as a setting.
"""

from typing import TYPE_CHECKING

import numpy as np

from baracuda._backends.procedures import ARGSORT, SORT, Procedure, sortable
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

MAX_RANKS = 32


def _search_on_host(out: np.ndarray, ordered: np.ndarray, values: np.ndarray, right: bool) -> None:
    ordered, values = sortable(ordered), sortable(values)
    length = ordered.shape[-1]
    if ordered.size == length:
        out[...] = np.searchsorted(ordered.reshape(-1), values, "right" if right else "left")
        return
    # NumPy searches only one row. In a stable sort of both, a value's place is the number of elements before it.
    merged = np.argsort(np.concatenate((ordered, values) if right else (values, ordered), -1), kind="stable")
    is_value = merged >= length if right else merged < values.shape[-1]
    columns = merged[is_value].reshape(out.shape) - (length if right else 0)
    np.put_along_axis(out, columns, np.cumsum(~is_value, -1)[is_value].reshape(out.shape), -1)


def _search_on_cuda(gpu: "Gpu", out: Layout, ordered: Layout, values: Layout, right: bool) -> Task:
    from baracuda._backends.cuda.ranks import plan_search

    return plan_search(gpu, out, ordered, right)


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


def _partition_on_host(out: np.ndarray, values: np.ndarray, ranks: tuple[int, ...]) -> None:
    out[...] = np.partition(sortable(values), ranks)


def _argpartition_on_host(out: np.ndarray, values: np.ndarray, ranks: tuple[int, ...]) -> None:
    out[...] = np.argpartition(sortable(values), ranks)


SEARCH = Procedure("search", _search_on_host, _search_on_cuda)
SELECT = Procedure("select", _select_on_host, _select_on_cuda)
# A sorted row is partitioned at every rank, and a radix sort moves little more memory than a partition would.
PARTITION = Procedure("partition", _partition_on_host, lambda gpu, out, values, _: SORT.on_cuda(gpu, out, values))
ARGPARTITION = Procedure(
    "argpartition", _argpartition_on_host, lambda gpu, out, values, _: ARGSORT.on_cuda(gpu, out, values)
)
