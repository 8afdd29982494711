"""Statistics of the regions of a labelled array.

With no ``labels``, a function measures the whole input; with no ``index``, the elements whose label is positive, as
one region; with one number as ``index``, that label's; and with a sequence, each of those labels'.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, full
from baracuda._compiler.layout import Shape, broadcast_shapes, intern
from baracuda._ops.reductions import MAX, MIN, SUM, Reduction
from baracuda._routines import histograms, quantiles
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import as_int, check_count
from baracuda._routines.conversion import as_array, as_arrays, cast, on_host
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT64, INT64, as_dtype, kind
from baracuda.errors import ArgumentError, DTypeError
from baracuda.ndimage._arguments import as_real
from baracuda.ndimage._places import coordinates, take
from baracuda.ndimage._regions import Regions, tally

Array = DeviceArray


class _Selection:
    """The input, broadcast against the labels, and which of its elements are measured: ``regions``, or else one."""

    def __init__(self, input: Any, labels: Any, index: Any) -> None:
        self.regions: Regions | None = None
        self._mask: Array | None = None
        if labels is None:
            self.values = as_array(input)
            return
        arrays = as_arrays(input, labels)
        shape = broadcast_shapes([each.shape for each in arrays])
        self.values, labels = (each._view(each._layout.broadcast(shape)) for each in arrays)
        if index is None:
            self._mask = labels > 0
        elif np.isscalar(index) or getattr(index, "ndim", 1) == 0:
            self._mask = labels == index
        else:
            self.regions = Regions(labels, index)

    def only(self, values: Array) -> Array:
        """Return the one region's part of an array like the input."""
        return values if self._mask is None else values[self._mask]

    def sums(self, values: Array) -> Array:
        if self.regions is not None:
            return self.regions.of_index(self.regions.sums(values))
        return (values if self._mask is None else where(self._mask, values, values.dtype.type(0))).sum()

    def size(self) -> Any:
        """Return the number of elements in the one region, as a float64."""
        return np.float64(self.values.size) if self._mask is None else cast(self._mask.sum(), FLOAT64)

    def places(self) -> Array:
        return primitives.positions(self.values._layout.engine, self.values.shape)

    def extreme(self, op: Reduction, with_places: bool) -> tuple[Array, Any]:
        values, regions = as_real(self.values), self.regions
        if regions is not None:
            table = regions.extremes(op, values)
            places = regions.of_index(regions.first_places(values, table)) if with_places else None
            return regions.of_index(table), None if places is None else _unraveled(places, values.shape)
        own = self.only(values)
        found = own.min() if op is MIN else own.max()
        if not with_places:
            return found, None
        place = own.argmin() if op is MIN else own.argmax()
        return found, _unraveled(take(self.only(self.places()).reshape(-1), place), values.shape)[0]


def _unraveled(places: Array, shape: Shape) -> list[tuple[int, ...]]:
    flat = on_host(places).reshape(-1)
    if not shape or 0 in shape:
        return [(0,) * len(shape)] * len(flat)
    return list(zip(*[each.tolist() for each in np.unravel_index(flat, shape)], strict=True))


def sum_labels(input: Any, labels: Any = None, index: Any = None) -> Array:
    """Return the sum of each region: in float64 if ``index`` is a sequence, and otherwise as ``sum`` has it."""
    selection = _Selection(input, labels, index)
    return selection.sums(selection.values)


def sum(input: Any, labels: Any = None, index: Any = None) -> Array:
    """The older name of ``sum_labels``."""
    return sum_labels(input, labels, index)


def mean(input: Any, labels: Any = None, index: Any = None) -> Array:
    """Return the mean of each region, which is NaN if it is empty."""
    selection = _Selection(input, labels, index)
    if (regions := selection.regions) is not None:
        return regions.of_index(regions.means(selection.values))
    return selection.sums(selection.values) / selection.size()


def variance(input: Any, labels: Any = None, index: Any = None) -> Array:
    """Return the mean squared distance of each region's elements from their mean."""
    selection = _Selection(input, labels, index)
    if (regions := selection.regions) is not None:
        distances = selection.values - take(regions.means(selection.values), regions.slots)
        return regions.of_index(regions.means(distances * distances))
    values = selection.values
    middle = selection.sums(values) / selection.size()
    distances = values - (cast(middle, values.dtype) if kind(values.dtype) in "fc" else middle)
    return selection.sums(distances * distances.conj()) / selection.size()


def standard_deviation(input: Any, labels: Any = None, index: Any = None) -> Array:
    """Return the root of ``variance``."""
    return u.sqrt(variance(input, labels, index))


def minimum(input: Any, labels: Any = None, index: Any = None) -> Array:
    """Return the least element of each region. In a sequence, an empty region gives zero."""
    return _Selection(input, labels, index).extreme(MIN, False)[0]


def maximum(input: Any, labels: Any = None, index: Any = None) -> Array:
    """Return the greatest element of each region. In a sequence, an empty region gives zero."""
    return _Selection(input, labels, index).extreme(MAX, False)[0]


def minimum_position(input: Any, labels: Any = None, index: Any = None) -> Any:
    """Return the index of a region's first least element, as a tuple of integers, or a list of those. This waits."""
    return _Selection(input, labels, index).extreme(MIN, True)[1]


def maximum_position(input: Any, labels: Any = None, index: Any = None) -> Any:
    """Return the index of a region's first greatest element, as a tuple of integers, or a list of those. This waits."""
    return _Selection(input, labels, index).extreme(MAX, True)[1]


def extrema(input: Any, labels: Any = None, index: Any = None) -> tuple[Array, Array, Any, Any]:
    """Return ``minimum``, ``maximum``, ``minimum_position`` and ``maximum_position``."""
    selection = _Selection(input, labels, index)
    (least, least_at), (greatest, greatest_at) = selection.extreme(MIN, True), selection.extreme(MAX, True)
    return least, greatest, least_at, greatest_at


def median(input: Any, labels: Any = None, index: Any = None) -> Array:
    """Return the median of each region, which is NaN if it is empty."""
    selection = _Selection(input, labels, index)
    values, regions = as_real(selection.values), selection.regions
    if regions is None:
        return quantiles.median(selection.only(values))
    dtype = values.dtype if kind(values.dtype) == "f" else FLOAT64
    if not values.size:
        return full(intern(values._layout.engine, dtype, regions.wanted.shape), np.nan)
    flat = values.reshape(-1)
    order, starts, ends = regions.gathered(primitives.sort(flat, indices=True))
    middles = [where(ends > starts, (starts + ends - side) // 2, 0) for side in (1, 0)]
    lower, upper = (cast(take(flat, take(order, each)), dtype) for each in middles)
    return regions.of_index(where(ends > starts, (lower + upper) / 2, np.nan))


def center_of_mass(input: Any, labels: Any = None, index: Any = None) -> Any:
    """Return a region's mean index, weighted by the input, as a tuple of floats, or a list of those. This waits."""
    selection = _Selection(input, labels, index)
    values = selection.values
    mass = selection.sums(values)
    moments = [selection.sums(values * cast(coordinates(values, axis), FLOAT64)) / mass for axis in range(values.ndim)]
    centres = list(zip(*[on_host(each).reshape(-1).tolist() for each in moments], strict=True))
    return centres if selection.regions is not None else centres[0] if centres else ()


def _as_sequence(index: Any) -> tuple[Any, bool]:
    single = index is not None and (np.isscalar(index) or getattr(index, "ndim", 1) == 0)
    return on_host(index).reshape(1) if single else index, single


def histogram(input: Any, min: float, max: float, bins: int, labels: Any = None, index: Any = None) -> Any:
    """Count a region's elements in equal bins from ``min`` to ``max``. An empty region of ``index`` gives None.

    For a sequence, return a NumPy array of objects, each of which is one histogram.
    """
    if labels is None and index is not None:
        raise ArgumentError("index without defined labels")
    if (bins := as_int(bins)) < 1 or not min <= max:
        raise ArgumentError(f"bins must be positive, and min at most max; got {bins} bins from {min} to {max}")
    index, single = _as_sequence(index)
    selection, edges = (
        _Selection(input, labels, index),
        np.linspace(float(min), float(max), check_count(bins, "bins") + 1),
    )
    values, regions = as_real(selection.values), selection.regions
    if regions is None:
        return histograms.histogram(selection.only(values), edges)[0]
    own = (as_array(edges, values._layout.engine).searchsorted(values, "right") - 1).clip(0, bins - 1)
    counted = regions.chosen & (values >= edges[0]) & (values <= edges[-1])
    table = tally(SUM, regions.slots * bins + own, regions.count * bins, 1, counted, INT64, 0).reshape(-1, bins)
    sizes, slots = on_host(regions.sizes()), on_host(regions.wanted)
    results = np.full(slots.shape, None, object)
    for place, slot in np.ndenumerate(slots):
        if sizes[slot]:
            results[place] = table[int(slot)]
    return results[0] if single else results


def labeled_comprehension(
    input: Any,
    labels: Any,
    index: Any,
    func: Callable[..., Any],
    out_dtype: Any,
    default: Any,
    pass_positions: bool = False,
) -> Any:
    """Return ``func(elements)`` for each region, or ``default`` for an empty one.

    With ``pass_positions``, it is also given their flat indices. If ``out_dtype`` is ``object``, the results are in a
    NumPy array. Each region costs a call and its launches, so prefer the other functions where they serve.
    """
    if labels is None and index is not None:
        raise ArgumentError("index without defined labels")
    index, single = _as_sequence(index)
    selection = _Selection(input, labels, index)
    values, regions = selection.values, selection.regions
    if regions is None:
        return func(*[selection.only(each).reshape(-1) for each in (values, selection.places())[: 1 + pass_positions]])
    order, starts, ends = regions.gathered()
    operands = (take(values.reshape(-1), order), order)[: 1 + pass_positions]
    shape = regions.wanted.shape
    results: Any
    if np.dtype(out_dtype) == object:
        results = np.empty(shape, object)
        results.fill(default)
    else:
        results = full(intern(values._layout.engine, as_dtype(out_dtype), shape), 0)
        results[...] = default
    bounds = [on_host(regions.of_index(each)) for each in (starts, ends)]
    for place in np.ndindex(shape):
        if (start := int(bounds[0][place])) < (end := int(bounds[1][place])):
            results[place] = func(*[each[start:end] for each in operands])
    return results[0] if single else results


def _as_integers(input: Any, name: str) -> Array:
    x = as_real(input)
    if kind(x.dtype) not in "biu":
        raise DTypeError(f"{name} takes an array of integers, not of {x.dtype}")
    return x


def find_objects(input: Any, max_label: int = 0) -> list[tuple[slice, ...] | None]:
    """Return, for the labels from 1 to ``max_label``, the slices of the least box that holds each, or None. This waits.

    By default ``max_label`` is the greatest label.
    """
    x, count = as_real(input), as_int(max_label)
    if count < 1:
        count = int(_as_integers(x, "without max_label, find_objects").max())
    if count < 1 or not x.size:
        return [None] * count
    labels = cast(x, INT64, copy=False)
    if not x.ndim:
        found = int(labels)
        return [() if each == found else None for each in range(1, count + 1)]
    chosen = (labels > 0) & (labels <= count)
    slots = where(chosen, labels - 1, 0)
    bounds = full(intern(x._layout.engine, INT64, (x.ndim, 2, count)), 0)
    for axis, length in enumerate(x.shape):
        places = coordinates(x, axis)
        for side, (op, shift, edge) in enumerate([(MIN, 1, 0), (MAX, -1, length - 1)]):
            # Only the end of a run can be a region's bound, which spares most of the atomics.
            beside = primitives.roll(x, tuple([shift * (each == axis) for each in range(x.ndim)]))
            ends = chosen & ((x != beside) | (places == edge))
            assign(bounds[axis, side], tally(op, slots, count, places + side, ends, INT64, 0 if side else length))
    known = on_host(bounds)
    boxes = zip(*[map(slice, starts, stops) for starts, stops in known.tolist()], strict=True)
    return [box if box[0].stop else None for box in boxes]


def value_indices(arr: Any, *, ignore_value: Any = None) -> dict[Any, tuple[Array, ...]]:
    """Return, for each distinct integer in an array, the indices of its elements as ``nonzero`` gives them."""
    x = as_array(arr)
    if kind(x.dtype) not in "iu":
        raise ArgumentError(f"Parameter 'arr' must be an integer array, and is {x.dtype}")
    if not x.size:
        return {}
    order = primitives.sort(x.reshape(-1), indices=True)
    ordered = take(x.reshape(-1), order)
    (starts,) = ((ordered != primitives.roll(ordered, (1,))) | (coordinates(ordered, 0) == 0)).nonzero()
    bounds = [*starts.tolist(), x.size]
    strides = intern(x._layout.engine, x.dtype, x.shape).strides
    indices = [order // stride % n for stride, n in zip(strides, x.shape, strict=True)]
    return {
        value: tuple([each[start:end] for each in indices])
        for value, start, end in zip(on_host(take(ordered, starts)), bounds, bounds[1:], strict=False)
        if ignore_value is None or value != ignore_value
    }
