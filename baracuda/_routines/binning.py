"""Finding the bin of each value, and adding up each bin."""

import functools
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply, from_parts, full, parts_of
from baracuda._compiler.layout import intern
from baracuda._ops.reductions import SUM
from baracuda._ops.table import OPS
from baracuda._routines import ufuncs
from baracuda._routines.arguments import check_fits
from baracuda._routines.bin_edges import FEW_EDGES, Limits, distance
from baracuda._routines.conversion import cast
from baracuda._routines.ranks import common_dtype, index_dtype, search
from baracuda._routines.searching import pick
from baracuda.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, kind


class Bins(NamedTuple):
    edges: DeviceArray  # at least two, by the time that values are placed
    host: np.ndarray | None = None  # the same edges, if they came from the host
    limits: Limits | None = None  # the range that they divide evenly, if NumPy would count by arithmetic


class Placed(NamedTuple):
    number: DeviceArray  # of a bin, even for a value that is in none
    inside: DeviceArray


def place(values: DeviceArray, bins: Bins, counts_nan: bool) -> Placed:
    """Find each value's bin. With ``counts_nan``, a last edge that is NaN takes in the values that are."""
    edges, host, limits = bins
    common = common_dtype(values, edges)
    keys, count = cast(values, common, copy=False), edges.size - 1
    scale = None
    if host is not None:
        scale = _known_scale(host.tobytes(), host.dtype, common) if host.size <= FEW_EDGES else _scale(host, common)
    if limits is not None and _is_finite_span(host):
        inside = (values >= limits[0]) & (values <= limits[1])
        # Among bins that are a few roundings wide, NumPy's counts stray from its own edges.
        if scale is None or 8 * count * float(ml_dtypes.finfo(edges.dtype).eps) > 1:
            return Placed(_as_numpy_does(keys, edges, limits), inside)
    elif host is not None and scale is not None:
        inside = (keys >= host[0].astype(common)) & (keys <= host[-1].astype(common))
    else:
        after, last = search(edges[:-1], values, True, index_dtype(count)), cast(edges[-1], common)
        within = (keys <= last) | (ufuncs.isnan(last) & (counts_nan | ~ufuncs.isnan(keys)))
        return Placed(ufuncs.maximum(after, 1) - 1, (after > 0) & within)

    # The planner stores an index that is used twice, unless it is as wide as what it is computed from.
    narrow = values.itemsize <= 4 and count < 1 << 30
    nearest = _clip(cast(_in_bins(keys, *scale) + 0.5, INT32 if narrow else INT64), count)
    return Placed(_clip(nearest - (keys < cast(pick(edges, nearest), common, copy=False)), count - 1), inside)


def _is_finite_span(edges: Any) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.isfinite(edges[-1] - edges[0]))


def _clip(index: DeviceArray, greatest: int) -> DeviceArray:
    return apply(OPS["clip"], (index, 0, greatest))


def _in_bins(keys: Any, origin: np.floating, factor: np.floating) -> Any:
    return (keys.astype(origin.dtype, copy=False) - origin) * factor


@functools.lru_cache(32)
def _known_scale(edges: bytes, dtype: DType, common: DType) -> tuple[Any, Any] | None:
    return _scale(np.frombuffer(edges, dtype), common)


def _scale(edges: np.ndarray, common: DType) -> tuple[Any, Any] | None:
    """Return the origin and factor that take each edge close to its own number, if the edges are even enough.

    Rounding keeps order, so they then take every value near one of the two edges of its bin.
    """
    if kind(common) == "c":
        return None
    working = FLOAT32 if kind(common) == "f" and common.itemsize <= 4 and edges.size < 1 << 20 else FLOAT64
    with np.errstate(all="ignore"):
        keys = edges.astype(common)
        first, last = keys[[0, -1]].astype(working)
        scale = first, working.type(edges.size - 1) / (last - first)
        numbers = _in_bins(keys, *scale)
        return scale if (abs(numbers - np.arange(edges.size)) < 0.25).all() else None


def _as_numpy_does(keys: DeviceArray, edges: DeviceArray, limits: Limits) -> DeviceArray:
    last_bin = edges.size - 2
    guess = (keys - limits[0]) / distance(*limits) * (last_bin + 1)
    index = _clip(cast(apply(OPS["real"], (guess,)), INT64), last_bin)
    return _clip(index - (keys < pick(edges, index)) + (keys >= pick(edges[1:], index)), last_bin)


def tally(placed: Placed, weights: DeviceArray | None, count: int) -> DeviceArray:
    """Return the number of values, or their weight, in each of ``count`` bins, in 64 bits."""
    if weights is not None and kind(weights.dtype) == "c":
        return from_parts(tally(placed, part, count) for part in parts_of(weights))
    dtype = FLOAT64 if weights is not None and kind(weights.dtype) == "f" else INT64
    totals = full(check_fits(intern(placed.number._layout.engine, dtype, (count,))), 0)
    primitives.scatter_to(totals, placed.number, 1 if weights is None else weights, SUM, where=placed.inside)
    return totals
