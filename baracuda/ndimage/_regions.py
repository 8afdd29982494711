"""Reductions over the regions of a labelled array that an ``index`` names."""

import math
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._compiler.layout import intern
from baracuda._ops.reductions import MAX, MIN, SUM, Reduction
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import as_array, cast, check_numeric, where_it_is
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT64, DType, kind
from baracuda.errors import DTypeError
from baracuda.ndimage._places import take

Array = DeviceArray

_SMALL_TABLE = 1 << 16
_SPREAD_FROM = 6001  # slots. Fewer are tallied in shared memory


def tally(op: Reduction, slots: Array, count: int, values: Any, chosen: Array, dtype: DType, start: Any) -> Array:
    """Return ``count`` results, each of the chosen values that have its slot. Every slot is in range."""
    lanes = 1 << min(max(slots.size // (4 * count or 1), 1).bit_length() - 1, 5)
    if lanes == 1 or count < _SPREAD_FROM or not slots._layout.engine.backend.target.queued:
        return _tally(op, slots, count, values, chosen, dtype, start)
    # Neighbours mostly have one label, and atomics at one address take turns. So each slot is spread over several.
    spread = slots * lanes + (primitives.positions(slots._layout.engine, slots.shape) & (lanes - 1))
    table = _tally(op, spread, count * lanes, values, chosen, dtype, start)
    return primitives.reduce(op, table.reshape(count, lanes), (1,), dtype)


def _tally(op: Reduction, slots: Array, count: int, values: Any, chosen: Array, dtype: DType, start: Any) -> Array:
    table = full(check_fits(intern(slots._layout.engine, dtype, (count,))), start)
    if slots.size:
        primitives.scatter(
            table._view(table._layout.broadcast((*slots.shape, count))), (slots,), values, op, where=chosen
        )
    return table


def _is_whole(dtype: DType) -> bool:
    return kind(dtype) in "biu" and dtype != UINT64


class Regions:
    """Gives each wanted label a slot in a table. The elements of other labels, often most of them, are left out."""

    def __init__(self, labels: Array, index: Any) -> None:
        found = where_it_is(index)
        if "c" in (labels.dtype.kind, check_numeric(found.dtype).kind):
            raise DTypeError(f"labels and index must be real, and are {labels.dtype} and {found.dtype}")
        wanted = as_array(found, labels._layout.engine)
        low, high = 0, 0 if not found.size else math.inf
        if found.size and _is_whole(found.dtype) and _is_whole(labels.dtype):
            on_host = isinstance(found, np.ndarray)
            low, high = (
                (int(found.min()), int(found.max()))
                if on_host
                else primitives.value_range(cast(wanted, INT64, copy=False))
            )
        if high - low < max(_SMALL_TABLE, 4 * found.size):
            whole = cast(labels, INT64, copy=False)
            self.count = int(high) - low + 1
            self.chosen = (whole >= low) & (whole <= high)
            self.slots = where(self.chosen, whole - low, 0)
            self.wanted = cast(wanted, INT64) - low
        else:
            keys = primitives.sort(wanted.reshape(-1))
            self.count = keys.size
            self.slots, self.wanted = (keys.searchsorted(each).clip(0, keys.size - 1) for each in (labels, wanted))
            self.chosen = take(keys, self.slots) == labels

    def of_index(self, table: Array) -> Array:
        """Return, from a result for each slot, one for each element of the index."""
        return take(table, self.wanted)

    def sizes(self) -> Array:
        return tally(SUM, self.slots, self.count, 1, self.chosen, INT64, 0)

    def sums(self, values: Array) -> Array:
        if values.dtype.kind == "c":
            raise DTypeError(f"with a sequence as index, the input must be real, and is {values.dtype}")
        return tally(SUM, self.slots, self.count, cast(values, FLOAT64, copy=False), self.chosen, FLOAT64, 0)

    def means(self, values: Array) -> Array:
        return self.sums(values) / self.sizes()

    def extremes(self, op: Reduction, values: Array) -> Array:
        """As in a sort, NaN is the greatest. An empty region gives zero."""
        floats = kind(values.dtype) == "f"
        # Atomics take nothing narrower than four bytes.
        wide: DType = values.dtype if values.itemsize >= 4 else FLOAT32 if floats else INT32
        limits = (-np.inf, np.inf) if floats else (np.iinfo(wide).min, np.iinfo(wide).max)
        ordered = self.chosen & (values == values) if floats else self.chosen
        found = tally(op, self.slots, self.count, cast(values, wide, copy=False), ordered, wide, limits[op is MIN])
        sizes = self.sizes()
        if floats:
            nans = tally(SUM, self.slots, self.count, 1, self.chosen & (values != values), INT64, 0)
            found = where(nans > 0 if op is MAX else nans == sizes, np.nan, found)
        return cast(where(sizes > 0, found, 0), values.dtype, copy=False)

    def first_places(self, values: Array, targets: Array) -> Array:
        """Return the flat index of each region's first element that equals its target. An empty region gives zero."""
        target = take(targets, self.slots)
        equal = self.chosen & ((values == target) | ((values != values) & (target != target)))
        places = primitives.positions(values._layout.engine, values.shape)
        found = tally(MIN, self.slots, self.count, places, equal, INT64, values.size)
        return where(found < values.size, found, 0)

    def gathered(self, order: Array | None = None) -> tuple[Array, Array, Array]:
        """Return flat indices with each region's together, and where each region starts and ends among them.

        Within a region they keep their ``order``, which is by default C's.
        """
        slots = where(self.chosen, self.slots, self.count).reshape(-1)
        places = primitives.sort(slots if order is None else take(slots, order), indices=True)
        sizes = self.sizes()
        ends = sizes.cumsum()
        return places if order is None else take(order, places), ends - sizes, ends
