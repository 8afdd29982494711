"""Counting values in bins."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._compiler.layout import MAX_DIMENSIONS, Shape, intern
from baracuda._routines import reductions
from baracuda._routines.arguments import check_cast, check_fits
from baracuda._routines.bin_edges import (
    ESTIMATORS,
    as_count,
    check_rising,
    edge_dtype,
    estimate_bins,
    even_edges,
    found_limits,
    given_limits,
)
from baracuda._routines.binning import Bins, Placed, place, tally
from baracuda._routines.conversion import as_array, as_arrays, beside, cast
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import atleast_2d, ravel, reshape
from baracuda._routines.ranks import checkable, search
from baracuda.dtypes import BOOL, FLOAT64, INT64, UINT8, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, IndexingError, ShapeError

__all__ = ["digitize", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> DeviceArray:
    """Return the edges that ``histogram`` would use."""
    values, weights = _as_sample(a, bins, weights)
    return _choose_bins(values, bins, range, weights).edges


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[DeviceArray, DeviceArray]:
    """Return how many values, or how much weight, lies in each bin, and the edges. The last bin includes its end.

    ``bins`` is a number of equal bins, the name of a rule for that number, or the edges. This waits unless it is a
    number and ``range`` is given, or it is edges on the host.
    """
    values, weights = _as_sample(a, bins, weights)
    chosen = _choose_bins(values, bins, range, weights)
    count = max(chosen.edges.size - 1, 0)
    if not count:
        totals = full(intern(values._layout.engine, INT64, (0,)), 0)
    else:
        totals = tally(place(values, chosen, counts_nan=True), weights, count)
    if weights is not None:
        totals = cast(totals, weights.dtype, copy=False)
    if density:
        totals = totals / cast(_widths(chosen.edges), FLOAT64) / reductions.sum(totals)
    return totals, chosen.edges


def _as_sample(a: Any, bins: Any, weights: Any) -> tuple[DeviceArray, DeviceArray | None]:
    a = beside(a, bins, weights)
    if a.dtype == BOOL:
        warnings.warn("Converting input from bool to uint8 for compatibility.", RuntimeWarning, stacklevel=3)
        a = cast(a, UINT8)
    if weights is None:
        return ravel(a, "K"), None
    a, weights = as_arrays(a, weights)
    if weights.shape != a.shape:
        raise ShapeError(f"weights should have the same shape as a, {a.shape}, not {weights.shape}")
    return reshape(a, -1), reshape(weights, -1)


def _choose_bins(values: DeviceArray, bins: Any, given: Any, weights: DeviceArray | None) -> Bins:
    engine = values._layout.engine
    if isinstance(bins, str):
        if bins not in ESTIMATORS:
            raise ArgumentError(f"{bins!r} is not a valid estimator for `bins`. Use one of: {', '.join(ESTIMATORS)}")
        if weights is not None:
            raise ArgumentTypeError("the number of bins cannot be estimated for weighted data; pass a number or edges")
        limits, count = estimate_bins(values, bins, given)
    elif (chosen := _given_edges(bins, values)) is not None:
        return chosen
    else:
        count = as_count(bins)
        limits = found_limits([values])[0] if given is None else given_limits(given)
    even = even_edges(limits, count, edge_dtype(limits, values.dtype), engine)
    if not (even[:-1] < even[1:]).all():
        raise ArgumentError(
            f"Too many bins for data range. Cannot create {count} finite-sized bins of {even.dtype} "
            f"from {limits[0]} to {limits[1]}."
        )
    return Bins(as_array(even, engine), even, limits)


def _given_edges(bins: Any, values: DeviceArray) -> Bins | None:
    """Return the checked edges, or None if ``bins`` is not an array of them."""
    if not isinstance(bins, list | tuple | range) and not getattr(bins, "ndim", 0) and not np.ndim(bins):
        return None
    edges = checkable(bins, values)
    check_rising(edges)
    return Bins(as_array(edges, values._layout.engine), edges if isinstance(edges, np.ndarray) else None)


def _widths(edges: DeviceArray) -> DeviceArray:
    return edges[1:] != edges[:-1] if edges.dtype == BOOL else edges[1:] - edges[:-1]


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
    """Return the histogram of the points ``(x, y)``, with ``x`` along its first axis, and the edges of each axis."""
    x, y = as_arrays(beside(x, y, weights, *_items(bins)), y)
    if x.ndim != 1 or x.shape != y.shape:
        raise ShapeError(f"x and y must be vectors of the same length, and have shapes {x.shape} and {y.shape}")
    totals, edges = histogramdd([x, y], bins if _length(bins) in (None, 1, 2) else [bins] * 2, range, density, weights)
    return totals, edges[0], edges[1]


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[DeviceArray, list[DeviceArray]]:
    """Return the float64 histogram of points, and the edges of each axis. Waits as ``histogram`` does.

    ``sample`` is an array with a row for each point, or a sequence with the coordinates along each axis.
    """
    columns = _as_columns(sample, weights, *_items(bins))
    axes = _choose_axes(columns, bins, range)
    if weights is not None:
        weights = as_arrays(columns[0], weights)[1]
        check_cast(weights.dtype, FLOAT64, "safe")
        if weights.shape != columns[0].shape:
            raise ShapeError(f"the weights have shape {weights.shape}, and there are {columns[0].size} points")
        weights = cast(weights, FLOAT64, copy=False)
    shape = tuple(each.edges.size - 1 for each in axes)
    layout = check_fits(intern(columns[0]._layout.engine, FLOAT64, shape))
    if layout.size:
        totals = cast(reshape(tally(_place_points(columns, axes, shape), weights, layout.size), shape), FLOAT64)
    else:
        totals = full(layout, 0)
    if density:
        whole = reductions.sum(totals)
        for axis, each in enumerate(axes):
            totals = totals / reshape(_widths(each.edges), (shape[axis],) + (1,) * (len(shape) - axis - 1))
        totals = totals / whole
    return totals, [each.edges for each in axes]


def _length(value: Any) -> int | None:
    try:
        return len(value)
    except TypeError:
        return None


def _items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else (value,)


def _as_columns(sample: Any, *others: Any) -> list[DeviceArray]:
    listed = _items(sample)
    if 0 < len(listed) <= MAX_DIMENSIONS and all(isinstance(each, DeviceArray) for each in listed):
        vectors = as_arrays(*listed)
        if {each.shape for each in vectors} == {(vectors[0].size,)}:
            return [cast(each, result_type(*vectors), copy=False) for each in vectors]
    points = beside(sample, *others)
    columns = points.T if getattr(sample, "ndim", 0) == 2 else atleast_2d(points)
    if columns.ndim != 2 or not 0 < len(columns) <= MAX_DIMENSIONS:
        raise ShapeError(f"the sample must be points with 1 to {MAX_DIMENSIONS} coordinates, not shape {points.shape}")
    return list(columns)


def _choose_axes(columns: list[DeviceArray], bins: Any, ranges: Any) -> list[Bins]:
    engine, rank = columns[0]._layout.engine, len(columns)
    if _length(bins) is None:
        bins = [bins] * rank
    if ranges is None:
        ranges = [None] * rank
    if _length(ranges) is None:
        raise ArgumentTypeError(f"range must be a sequence with an entry for each dimension, not {ranges!r}")
    if len(bins) != rank or len(ranges) != rank:
        raise ShapeError(f"the sample has {rank} dimensions, but bins has {len(bins)} entries and range {len(ranges)}")

    given = [_given_edges(each, columns[0]) for each in bins]
    for axis, each in enumerate(bins):
        # Unlike histogram, NumPy looks here at the value before the type.
        if given[axis] is None and isinstance(each, float | np.floating | DeviceArray) and each < 1:
            raise ArgumentError(f"`bins[{axis}]` must be a positive integer, and is {each}")
    counts = {axis: as_count(bins[axis]) for axis, chosen in enumerate(given) if chosen is None}
    unknown = [axis for axis in counts if ranges[axis] is None]
    found = dict(zip(unknown, found_limits([columns[axis] for axis in unknown]), strict=True))
    axes = []
    for axis, chosen in enumerate(given):
        if chosen is None:
            even = even_edges(found.get(axis) or given_limits(ranges[axis]), counts[axis], None, engine)
            chosen = Bins(as_array(even, engine), even)
        elif not chosen.edges.size:
            raise IndexingError(f"`bins[{axis}]` has no edges")
        axes.append(chosen)
    return axes


def _place_points(columns: Sequence[DeviceArray], axes: Sequence[Bins], shape: Shape) -> Placed:
    first, *others = (place(column, bins, counts_nan=False) for column, bins in zip(columns, axes, strict=True))
    index, inside = cast(first.number, INT64, copy=False), first.inside
    for placed, count in zip(others, shape[1:], strict=True):
        index, inside = index * count + placed.number, inside & placed.inside
    return Placed(index, inside)


def digitize(x: Any, bins: Any, right: bool = False) -> DeviceArray:
    """Return the number of the bin that each value is in, where bin ``i`` ends at ``bins[i]``.

    The edges rise or fall. A bin includes its lower edge, or with ``right`` its upper. Edges on the device take a wait.
    """
    x = beside(x, bins)
    edges = checkable(bins, x)
    if "c" in (kind(x.dtype), kind(edges.dtype)):
        raise DTypeError(f"x and bins may not be complex, and are {x.dtype} and {edges.dtype}")
    if edges.ndim != 1:
        raise ShapeError(f"bins must be 1-dimensional, and has shape {edges.shape}")
    if edges.size < 2 or _rises(edges):
        return search(as_array(edges, x._layout.engine), x, not right)
    return edges.size - search(as_array(edges[::-1], x._layout.engine), x, not right)


def _rises(edges: Any) -> bool:
    """The first step decides, and as in NumPy, one to or from a NaN is a fall."""
    before, after = edges[:-1], edges[1:]
    up, moves = before < after, before != after
    rising = ~moves.any() | up.any() & (up.argmax() == moves.argmax())
    verdict = int(rising + 2 * (rising & (before > after).any() | ~rising & up.any()))
    if verdict > 1:
        raise ArgumentError("bins must be monotonically increasing or decreasing; sort them")
    return bool(verdict)
