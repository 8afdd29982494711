"""Sums, extremes and counts, over the whole array or along some axes."""

import math
from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._array.operands import runs_kernels
from baracuda._array.primitives import accumulator, scatter
from baracuda._compiler.layout import Shape
from baracuda._ops.reductions import SUM
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import as_axes, as_int, deliver
from baracuda._routines.nan_functions import nanmax, nanmin
from baracuda._routines.searching import flatnonzero, pick, where
from baracuda.dtypes import FLOAT64, INT64, UINT64, DType, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError
from baracuda.sparse._arithmetic import Arithmetic
from baracuda.sparse._conversion import from_entries
from baracuda.sparse._coordinates import (
    MAX_INDEX,
    Coords,
    Runs,
    filled,
    numbers,
    offsets_of,
    order_of,
    owners,
    picked,
    raveled,
    spread,
    suits_host,
    typed,
)
from baracuda.sparse._storage import FORMATS

_PRODUCT_FROM = 1 << 14  # entries; for fewer, its kernel is not worth compiling


class _Lines(NamedTuple):
    """The entries, grouped by the element of a reduction's result that each goes to."""

    shape: Shape  # of the result
    coords: Coords  # of the elements that have any
    order: DeviceArray | None
    runs: Runs

    def ordered(self, values: DeviceArray) -> DeviceArray:
        return values if self.order is None else pick(values, self.order)

    def reduce(self, name: str, values: DeviceArray) -> DeviceArray:
        return self.runs.reduce(name, self.ordered(values))

    def dense(self, results: DeviceArray) -> DeviceArray:
        return spread(results, self.coords, self.shape)


def _sum_dtype(dtype: DType) -> DType:
    return UINT64 if kind(dtype) == "u" else INT64 if kind(dtype) in "bi" else dtype


class Reductions(Arithmetic):
    def _axes(self, axis: Any) -> Shape:
        """Return the sorted axes to reduce."""
        if axis is None:
            return tuple(range(self.ndim))
        if isinstance(axis, list) or getattr(axis, "shape", ()) != ():
            raise ArgumentTypeError(f"axis must be an integer or a tuple of them, not {type(axis).__name__}")
        if not (axes := tuple(sorted(as_axes(axis, self.ndim)))):
            raise ArgumentError("sparse arrays do not take axis=(); use toarray() or copy()")
        return axes

    def _lines(self, axes: Shape) -> _Lines:
        """Group the entries for a reduction. With no axis left, the result has one of length one."""
        kept = [axis for axis in range(self.ndim) if axis not in axes]
        pattern = self._pattern()

        def group() -> _Lines:
            if (self.format, kept) in (("csr", [0]), ("csc", [1])):
                used = flatnonzero(pattern.indptr[1:] != pattern.indptr[:-1])
                runs = Runs.at(typed(pick(pattern.indptr, used), INT64), pattern.nnz)
                return _Lines(pattern.shape[:1], (typed(used, pattern.dtype),), None, runs)
            every, values = self._entries()
            coords = tuple(every[axis] for axis in kept) or (filled(values, values.shape, 0, pattern.dtype),)
            shape = tuple(self._shape[axis] for axis in kept) or (1,)
            grouped = not kept or (self.format == "coo" and kept == list(range(len(kept))) and pattern.sorted)
            order = None if grouped else order_of(coords, shape)
            coords = picked(coords, order)
            runs = Runs.of(coords)
            return _Lines(shape, picked(coords, runs.starts), order, runs)

        return pattern.remember(("lines", self.format, self._shape, axes), group) if self.ndim <= 2 else group()

    def _total(self, axes: Shape, values: DeviceArray) -> DeviceArray:
        """Add up a value for each stored element."""
        if len(axes) == self.ndim:
            return values.sum(dtype=values.dtype)
        across = (self.format, axes) in (("csr", (0,)), ("csc", (1,)))
        if across and kind(values.dtype) != "c" and suits_host(values, values.size):
            # The CPU adds in order, so it needs no sort to give the same sums each time.
            pattern, wide = self._pattern(), FLOAT64 if kind(values.dtype) == "f" else values.dtype
            sums = filled(values, pattern.shape[1:], 0, wide)
            each_time = sums._view(sums._layout.broadcast((values.size, sums.size)))
            scatter(each_time, (pattern.indices,), typed(values, wide), SUM)
            return typed(sums, values.dtype)
        if (self.format, axes) in (("csr", (1,)), ("csc", (0,))) and kind(values.dtype) != "c" and runs_kernels(values):
            # A product needs no list of the rows that have entries. Complex ones would turn an inf into a NaN.
            pattern = self._pattern()
            if values.size >= max(_PRODUCT_FROM, pattern.shape[1]):
                return FORMATS["csr"]._of(values, pattern, pattern.shape) @ filled(values, pattern.shape[1:], 1)
        lines = self._lines(axes)
        return lines.dense(lines.reduce("add", values.reshape(-1)))

    def sum(self, axis: Any = None, dtype: Any = None, out: Any = None) -> DeviceArray:
        """Return the sum of all elements, or a dense array of the sums along ``axis``."""
        axes, wide = self._axes(axis), _sum_dtype(self.dtype)
        if len(axes) == self.ndim:
            exact = kind(self.dtype) in "fc" and dtype is None
            return deliver((self if exact else self._canonical())._stored().sum(dtype=dtype), out)
        total = self._total(axes, typed(self._stored(), accumulator(wide)))
        return deliver(typed(total, wide if dtype is None else as_dtype(dtype)), out)

    def mean(self, axis: Any = None, dtype: Any = None, out: Any = None) -> DeviceArray:
        """Return the mean of all elements, zeros included, or a dense array of the means along ``axis``."""
        axes, own = self._axes(axis), self.dtype if kind(self.dtype) in "fc" else FLOAT64
        count = math.prod(self._shape[each] for each in axes)
        # Scaling first, as SciPy does, keeps a sum of large values finite.
        mean = self._total(axes, typed(self._stored(), accumulator(own)) * (1 / count if count else 0.0))
        return deliver(typed(mean if count else mean * math.nan, own if dtype is None else as_dtype(dtype)), out)

    def count_nonzero(self, axis: Any = None) -> DeviceArray:
        """Return how many elements are not zero, in all or along ``axis``. Unlike ``nnz``, this looks at the values."""
        canonical = self._canonical()
        return canonical._total(self._axes(axis), typed(canonical._stored() != 0, INT64))

    def diagonal(self, k: int = 0) -> DeviceArray:
        """Return, dense, the elements ``A[i, i + k]``."""
        return self._sample(self._diagonal_places(as_int(k)))

    def _diagonal_places(self, k: int, limit: int = MAX_INDEX) -> Coords:
        if self.ndim != 2:
            raise ShapeError(f"a diagonal requires two dimensions, and the array has shape {self._shape}")
        length = max(0, min(self._shape[0] + min(k, 0), self._shape[1] - max(k, 0), limit))
        steps = numbers(self._data, length)
        return (steps - min(k, 0), steps + max(k, 0)) if length else (steps, steps)

    def trace(self, offset: int = 0) -> DeviceArray:
        """Return the sum of a diagonal."""
        return self.diagonal(offset).sum()

    def _extent(self, axes: Shape, out: Any, name: str) -> int:
        """Return how many elements go into each extreme."""
        if out is not None:
            raise ArgumentError(f"sparse {name} does not support an 'out' parameter")
        if not (extent := math.prod(self._shape[axis] for axis in axes)):
            raise ShapeError(f"zero-size array to reduction operation {name}, which has no identity")
        return extent

    def _extremes(self, function: Any, overall: Any, axis: Any, out: Any, explicit: bool) -> Any:
        axes, canonical = self._axes(axis), self._canonical()
        extent, values, zero = self._extent(axes, out, function.__name__), canonical._stored(), self.dtype.type(0)
        if len(axes) == self.ndim:
            best = overall(values if values.size else filled(values, (1,)))
            return best if explicit or values.size == extent else function(best, zero)
        lines = canonical._lines(axes)
        best = lines.reduce(function.__name__, values.reshape(-1))
        if not explicit:
            best = where(lines.runs.lengths < extent, function(best, zero), best)
        return from_entries(best, lines.coords, lines.shape, canonical=True)._without_zeros()

    def max(self, axis: Any = None, out: Any = None, *, explicit: bool = False) -> Any:
        """Return the greatest element, or a COO array of those along ``axis``. ``explicit`` counts only stored ones."""
        return self._extremes(ufuncs.maximum, reductions.max, axis, out, explicit)

    def min(self, axis: Any = None, out: Any = None, *, explicit: bool = False) -> Any:
        """As ``max``, for the least."""
        return self._extremes(ufuncs.minimum, reductions.min, axis, out, explicit)

    def nanmax(self, axis: Any = None, out: Any = None, *, explicit: bool = False) -> Any:
        """As ``max``, ignoring NaNs."""
        return self._extremes(ufuncs.fmax, nanmax, axis, out, explicit)

    def nanmin(self, axis: Any = None, out: Any = None, *, explicit: bool = False) -> Any:
        """As ``min``, ignoring NaNs."""
        return self._extremes(ufuncs.fmin, nanmin, axis, out, explicit)

    def _positions(self, name: str, axis: Any, out: Any, explicit: bool) -> DeviceArray:
        axes = self._axes(axis)
        whole, extent = len(axes) == self.ndim, self._extent(axes, out, f"arg{name[:3]}")
        # Within each line, the entries must come in the order of their positions.
        canonical = self._compressed(("csr", "coo") if whole else ("csr", "csc", "coo"))._canonical()
        coords, values = canonical._entries()
        if whole and explicit:
            if not values.size:
                raise ShapeError(f"cannot apply arg{name[:3]} to an array with no entries when explicit=True")
            return values.argmax() if name == "maximum" else values.argmin()
        lines = canonical._lines(axes)
        runs, values = lines.runs, lines.ordered(values)
        places = lines.ordered(raveled([coords[each] for each in axes], tuple(self._shape[each] for each in axes)))
        line = owners(offsets_of(runs.lengths), values.size)
        best = runs.reduce(name, values)
        first = runs.reduce("minimum", where((values == pick(best, line)) | (values != values), places, extent))
        if not explicit:
            # The entries before the first gap in a line are those whose position is their rank.
            gap = runs.reduce("add", typed(places == numbers(values, values.size) - pick(runs.starts, line), INT64))
            wins = (best > 0 if name == "maximum" else best < 0) | (best != best) | (runs.lengths == extent)
            first = where(wins | ((best == 0) & (first < gap)), first, gap)
        result = lines.dense(typed(first, INT64))
        return result[0] if whole else result

    def argmax(self, axis: Any = None, out: Any = None, *, explicit: bool = False) -> DeviceArray:
        """Return the position of the first greatest element, in the flattened array or along ``axis``.

        ``explicit`` counts only stored elements. With no axis it gives, as SciPy does, a position among those.
        """
        return self._positions("maximum", axis, out, explicit)

    def argmin(self, axis: Any = None, out: Any = None, *, explicit: bool = False) -> DeviceArray:
        """As ``argmax``, for the least."""
        return self._positions("minimum", axis, out, explicit)
