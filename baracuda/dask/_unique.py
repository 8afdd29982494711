"""``dask.array.unique`` for our chunks. Dask's own keeps its indices and counts in a structured array."""

from typing import Any

import numpy as np
from dask.array import Array, from_delayed
from dask.delayed import delayed

from baracuda._array.core import DeviceArray
from baracuda._routines.conversion import asarray
from baracuda._routines.creation import zeros_like

# The distinct values, where each first comes, and how often. The last two are None unless they are wanted.
_Found = tuple[Any, Any, Any]


def unique(ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    meta = ar._meta
    detailed = bool(return_index or return_counts)
    parts = [delayed(_search, pure=True)(each, meta, detailed) for each in ar.ravel().to_delayed(optimize_graph=False)]
    merged = delayed(_merge, pure=True)(parts, detailed)

    def column(place: int, dtype: Any) -> Array:
        return from_delayed(merged[place], (np.nan,), meta=zeros_like(meta, dtype, shape=0))

    results = [column(0, ar.dtype)]
    if return_index:
        results.append(column(1, np.intp))
    if return_inverse:
        results.append(ar.map_blocks(_places, merged[0], dtype=np.intp, meta=meta.astype(np.intp)))
    if return_counts:
        results.append(column(2, np.intp))
    return results[0] if len(results) == 1 else tuple(results)


def _search(chunk: Any, meta: DeviceArray, detailed: bool) -> tuple[int, _Found]:
    """The size is returned because the graph may not know it."""
    chunk = asarray(chunk, like=meta)
    found = np.unique(chunk, return_index=True, return_counts=True) if detailed else (np.unique(chunk), None, None)
    return chunk.size, found


def _merge(parts: list[tuple[int, _Found]], detailed: bool) -> _Found:
    sizes, found = zip(*parts, strict=True)
    values, firsts, counts = zip(*found, strict=True)
    if not detailed:
        return np.unique(np.concatenate(values)), None, None
    distinct, earliest, groups = np.unique(np.concatenate(values), return_index=True, return_inverse=True)
    starts = np.cumsum((0, *sizes[:-1])).tolist()
    indices = np.concatenate([each + start for each, start in zip(firsts, starts, strict=True)])
    totals: Any = zeros_like(earliest)
    np.add.at(totals, groups, np.concatenate(counts))
    return distinct, indices[earliest], totals


def _places(chunk: Any, distinct: DeviceArray) -> Any:
    # All NaNs count as one, the last, though complex ones differ in their order.
    return np.where(chunk != chunk, distinct.size - 1, np.searchsorted(distinct, chunk))
