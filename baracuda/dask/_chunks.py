"""DeviceArray as a chunk type of ``dask.array``: its rows in Dask's tables.

A table that is not named here, such as that for ``concatenate`` or ``einsum``, falls back on NumPy's function, which
comes to ours by NumPy's protocols.
"""

import importlib
import math
from typing import Any

import numpy as np
from dask.array import dispatch
from dask.array.backends import percentile
from dask.array.chunk_types import register_chunk_type
from numpy.lib.array_utils import normalize_axis_tuple

from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._routines.creation import empty, full
from baracuda._routines.manipulation import broadcast_to


def _count(x: DeviceArray, axis: Any = None, keepdims: bool = False, dtype: Any = np.float64, **_: Any) -> DeviceArray:
    """Return how many elements go into each result of a reduction. It is one number, so only one is stored."""
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    shape = [1 if each in axes else n for each, n in enumerate(x.shape) if keepdims or each not in axes]
    return broadcast_to(full((), math.prod(x.shape[each] for each in axes), dtype, device=x.device), shape)


def _to_numpy(chunk: DeviceArray) -> np.ndarray:
    return chunk.get()


def _to_cupy(chunk: DeviceArray) -> Any:
    cupy = importlib.import_module("cupy")
    # Shared memory would make the chunk's other readers run unfused.
    return cupy.from_dlpack(chunk.copy()) if card_of(chunk._layout.engine) else cupy.asarray(chunk.get())


register_chunk_type(DeviceArray)
dispatch.numel_lookup.register(DeviceArray, _count)
dispatch.empty_lookup.register(DeviceArray, empty)
dispatch.percentile_lookup.register(DeviceArray, percentile)
dispatch.to_numpy_dispatch.register(DeviceArray, _to_numpy)
dispatch.to_cupy_dispatch.register(DeviceArray, _to_cupy)
