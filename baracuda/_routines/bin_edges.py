"""Choosing a histogram's bins. Their number is a shape, so the few statistics that decide it come to the host."""

import functools
import math
import operator
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import intern
from baracuda._engine.engine import Engine
from baracuda._routines import reductions
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import as_array, asnumpy, cast
from baracuda._routines.joining import stack
from baracuda._routines.quantiles import percentile
from baracuda._routines.ranks import search, sort_rows
from baracuda._routines.searching import where
from baracuda._routines.statistics import mean, std
from baracuda.dtypes import FLOAT64, DType, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, translate

ESTIMATORS = ("auto", "fd", "doane", "scott", "stone", "rice", "sturges", "sqrt")

# Working on this many edges on the host costs mostly NumPy's calls, so the results are kept for the next histogram.
FEW_EDGES = 1024

# The two ends of a range. Each is a Python or a NumPy scalar, and which it is decides the dtype of the edges.
Limits = tuple[Any, Any]


def given_limits(limits: Any) -> Limits:
    """Check the argument ``range``."""
    try:
        first, last = (asnumpy(each)[()] if hasattr(each, "ndim") else each for each in limits)
        reverse, finite = bool(first > last), bool(np.isfinite(first) and np.isfinite(last))
    except (TypeError, ValueError) as error:
        raise translate(type(error)(f"range must be a pair of numbers, not {limits!r}")) from None
    if reverse:
        raise ArgumentError(f"max must be larger than min in range parameter, which is [{first}, {last}]")
    if not finite:
        raise ArgumentError(f"supplied range of [{first}, {last}] is not finite")
    return _with_width(first, last)


def found_limits(columns: Sequence[DeviceArray]) -> list[Limits]:
    """Return the range of each of some vectors of one size and dtype, with one wait."""
    if not columns or not columns[0].size:
        return [(0, 1)] * len(columns)
    return [_finite_limits(*pair) for pair in _extremes(columns)]


def _extremes(columns: Sequence[DeviceArray]) -> np.ndarray:
    return stack([each for column in columns for each in (column.min(), column.max())]).get().reshape(-1, 2)


def _finite_limits(first: Any, last: Any) -> Limits:
    if not (np.isfinite(first) and np.isfinite(last)):
        raise ArgumentError(f"autodetected range of [{first}, {last}] is not finite; pass range=, or drop those values")
    return _with_width(first, last)


def _with_width(first: Any, last: Any) -> Limits:
    return (first - 0.5, last + 0.5) if first == last else (first, last)


def distance(first: Any, last: Any) -> Any:
    """Return ``last - first`` as a NumPy scalar, which is unsigned if they are integers, so as not to overflow."""
    dtype = np.result_type(first, last)
    if dtype.kind in "iu":
        return np.dtype(f"u{dtype.itemsize}").type(int(last) - int(first))
    return np.subtract(last, first)


def as_count(bins: Any) -> int:
    try:
        count = operator.index(bins)
    except TypeError:
        raise ArgumentTypeError(f"`bins` must be an integer, an array or an estimator's name, not {bins!r}") from None
    if count < 1:
        raise ArgumentError(f"`bins` must be positive, when an integer, and is {count}")
    return count


def check_rising(edges: Any) -> None:
    if edges.ndim != 1:
        raise ArgumentError(f"`bins` must be 1d, when an array, and has shape {edges.shape}")
    if (edges[:-1] > edges[1:]).any():
        raise ArgumentError("`bins` must increase monotonically, when an array; sort the edges")


def edge_dtype(limits: Limits, values: DType) -> DType:
    dtype = as_dtype(np.result_type(*limits, values))
    return FLOAT64 if kind(dtype) in "iu" else dtype


def even_edges(limits: Limits, count: int, dtype: DType | None, engine: Engine) -> np.ndarray:
    check_fits(intern(engine, FLOAT64, (count + 1,)))
    if count < FEW_EDGES and all(map(np.isscalar, limits)):
        return _known_edges(*limits, count, dtype, repr(limits))
    try:
        return _spaced(*limits, count, dtype)
    except MemoryError as error:
        raise translate(error) from None


def _spaced(first: Any, last: Any, count: int, dtype: DType | None) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.linspace(first, last, count + 1, dtype=dtype)


@functools.lru_cache(32, typed=True)
def _known_edges(first: Any, last: Any, count: int, dtype: DType | None, spelled: str) -> np.ndarray:
    """The spelling of the limits tells the two zeros apart."""
    edges = _spaced(first, last, count, dtype)
    edges.flags.writeable = False
    return edges


def estimate_bins(values: DeviceArray, estimator: str, given: Any) -> tuple[Limits, int]:
    """Return the range and the number of bins that an estimator chooses, for the values that are in ``given``."""
    if kind(values.dtype) == "c":
        raise DTypeError(f"the number of bins cannot be estimated for {values.dtype}; pass a number or edges")
    limits = None if given is None else given_limits(given)
    if limits is not None:
        values = values[(values >= limits[0]) & (values <= limits[1])]
    if not values.size:
        return limits or (0, 1), 1
    ((least, greatest),) = _extremes([values])
    limits = limits or _finite_limits(least, greatest)
    with np.errstate(all="ignore"):
        width = _bin_width(estimator, values, distance(least, greatest), limits)
        if not width:
            return limits, 1
        count = np.ceil(distance(*limits) / (max(width, 1) if kind(values.dtype) in "iu" else width))
    if not 0 < count < np.inf:
        raise ArgumentError(f"the estimator {estimator!r} overflows {values.dtype} here; pass a number of bins")
    return limits, int(count)


def _bin_width(estimator: str, values: DeviceArray, spread: Any, limits: Limits) -> Any:
    n = values.size
    if estimator == "auto":
        fd, sqrt, sturges = (_bin_width(each, values, spread, limits) for each in ("fd", "sqrt", "sturges"))
        return min(max(fd, sqrt / 2), sturges)
    if estimator == "fd":
        lower, upper = percentile(values, [25, 75]).get()
        return 2.0 * (upper - lower) * n ** (-1 / 3)
    if estimator == "doane":
        sigma = std(values)
        deviation, skewness = stack([sigma, mean(((values - mean(values)) / sigma) ** 3)]).get()
        if n <= 2 or not deviation > 0:
            return 0
        error = np.sqrt(6.0 * (n - 2) / ((n + 1.0) * (n + 3)))
        return spread / (1.0 + np.log2(n) + np.log2(1.0 + abs(skewness) / error))
    if estimator == "scott":
        return (24 * math.pi**0.5 / n) ** (1 / 3) * std(values).get()[()]
    if estimator == "stone":
        return spread and spread / _cross_validated_count(values, spread, limits)
    return spread / {"rice": 2.0 * n ** (1 / 3), "sturges": np.log2(n) + 1.0, "sqrt": np.sqrt(n)}[estimator]


def _cross_validated_count(values: DeviceArray, spread: Any, limits: Limits) -> int:
    """Score every number of bins at once, by looking for all of their edges in the sorted values."""
    engine, n = values._layout.engine, values.size
    most = max(100, math.isqrt(n))
    working = as_dtype(np.linspace(*limits, 2).dtype)
    first, last = map(working.type, limits)
    counts, index = primitives.positions(engine, (most, 1)) + 1, primitives.positions(engine, (most + 1,))
    edges = cast(index, working) * ((last - first) / cast(counts, working)) + first
    edges = cast(edges, edge_dtype(limits, values.dtype), copy=False)
    places = where(index < counts, search(sort_rows(values), edges, right=False), n)
    shares = (places[:, 1:] - places[:, :-1]) / n
    widths = as_array(np.array([spread / count for count in range(1, most + 1)]), engine)
    best = int(reductions.argmin((2 - (n + 1) * reductions.sum(shares * shares, 1)) / widths)) + 1
    if best == most:
        warnings.warn("The number of bins estimated may be suboptimal.", RuntimeWarning, stacklevel=6)
    return best
