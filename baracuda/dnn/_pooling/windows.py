"""Windows that slide over some neighbouring axes of an array, as views or gathers that fuse with a reduction.

Each axis becomes two: one for the window, and one for its members. No kernel grows with the size of a window.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import Layout, Shape
from baracuda._engine.engine import Engine
from baracuda._rounding import ceil_div
from baracuda._routines import ufuncs as u
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda.dtypes import INT32, INT64, DType

Array = DeviceArray


def _rows(engine: Engine, count: int) -> Array:
    return primitives.positions(engine, (count, 1))


def _columns(engine: Engine, count: int) -> Array:
    return primitives.positions(engine, (1, count))


class Sliding(NamedTuple):
    """``windows`` windows of ``size`` members along an axis of ``length``. The first starts at ``-padding``."""

    length: int
    windows: int
    size: int
    stride: int
    padding: int = 0
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def inside(self) -> bool:
        """Whether no window reaches past an end."""
        return not self.padding and (self.windows - 1) * self.stride + self.span <= self.length

    @property
    def tiles(self) -> bool:
        """Whether each element is in just one window."""
        apart = self.windows == 1 or self.stride == self.size
        return self.inside and apart and self.span == self.size and self.windows * self.size == self.length

    def starts(self, engine: Engine) -> Array:
        return _rows(engine, self.windows) * self.stride - self.padding

    def members(self, engine: Engine) -> Array:
        """Return a row for each window, of its members' places. One that is outside the array is -1."""
        starts = self.starts(engine)
        if self.size > self.length:  # skip the padding, so that the work is bounded by the array and not the window
            taps = u.maximum(-(starts // self.dilation), 0) + _columns(engine, self.length)
            places = starts + taps * self.dilation
            return where((taps < self.size) & (places < self.length), places, -1)
        places = starts + _columns(engine, self.size) * self.dilation
        return places if self.inside else where((places >= 0) & (places < self.length), places, -1)

    def holders(self, engine: Engine) -> Array:
        """Return a row for each element, of the windows that hold it, filled out with -1."""
        place = _rows(engine, self.length) + self.padding
        if self.dilation > 1 and self.size > self.windows:
            window = _columns(engine, self.windows)
            along = place - window * self.stride
            return where((along >= 0) & (along < self.span) & (along % self.dilation == 0), window, -1)
        if self.dilation > 1:
            start = place - _columns(engine, self.size) * self.dilation
            window = start // self.stride
            return where((start >= 0) & (window < self.windows) & (window * self.stride == start), window, -1)
        most = min(self.windows, ceil_div(self.size, self.stride))
        window = u.minimum(place // self.stride, self.windows - 1) - _columns(engine, most)
        return where((window >= 0) & (place - window * self.stride < self.size), window, -1)

    def counts(self, engine: Engine, with_padding: bool) -> Any:
        """Return the number of members of each window, as a column, or as an int if all have the same."""
        margin = self.padding if with_padding else 0
        if margin == self.padding and (self.windows - 1) * self.stride + self.size <= self.length + 2 * margin:
            return self.size
        starts = self.starts(engine)
        return u.minimum(starts + self.size, self.length + margin) - u.maximum(starts, -margin)


class Adaptive(NamedTuple):
    """``windows`` windows, each of the elements that its equal share of the axis touches."""

    length: int
    windows: int

    @property
    def size(self) -> int:
        return (self.length + self.windows - math.gcd(self.length, self.windows) - 1) // self.windows + 1

    def _bounds(self, engine: Engine) -> tuple[Array, Array]:
        share = _rows(engine, self.windows) * self.length
        return share // self.windows, (share + (self.length + self.windows - 1)) // self.windows

    def members(self, engine: Engine) -> Array:
        start, end = self._bounds(engine)
        places = start + _columns(engine, self.size)
        return where(places < end, places, -1)

    def holders(self, engine: Engine) -> Array:
        # An element's share of the axis touches a window's just when that touches the element's.
        return Adaptive(self.windows, self.length).members(engine)

    def counts(self, engine: Engine, with_padding: bool) -> Any:
        start, end = self._bounds(engine)
        return end - start


Windows = Sliding | Adaptive


def adaptive(length: int, windows: int) -> Windows:
    if not windows or length % windows == 0:
        size = length // max(windows, 1)
        return Sliding(length, windows, size, size)
    return Adaptive(length, windows)


class Frame(NamedTuple):
    """The windows along each of the axes that begin at ``first``."""

    first: int
    axes: tuple[Windows, ...]

    @property
    def member_axes(self) -> Shape:
        return tuple(range(self.first + 1, self.first + 2 * len(self.axes), 2))

    @property
    def place_dtype(self) -> DType:
        """Of an element's flat place within its channel."""
        return INT32 if math.prod(each.length for each in self.axes) < (1 << 31) - 1 else INT64

    def memory_order(self, x: Layout) -> tuple[list[int], int]:
        """Return the order in which to take an array's axes, and where the frame's then begin.

        A (N, C, ...) whose channels are neighbours in memory is taken as (N, ..., C), so that loads are contiguous.
        """
        ndim, channel = len(x.shape), self.first - 1
        is_first = self.first + len(self.axes) == ndim
        if is_first and x.shape[channel] > 1 and x.strides[channel] == 1 and not x.c_contiguous:
            return [*range(channel), *range(self.first, ndim), channel], channel
        return list(range(ndim)), self.first

    def with_lengths(self, shape: Shape, lengths: Sequence[int]) -> Shape:
        return (*shape[: self.first], *lengths, *shape[self.first + len(self.axes) :])

    def result_shape(self, shape: Shape) -> Shape:
        return self.with_lengths(shape, [each.windows for each in self.axes])

    def placed(self, table: Array, number: int, ndim: int) -> Array:
        """Return one axis's table so that it broadcasts against the windows of an array with ``ndim`` axes."""
        return table.reshape(table.shape + (1,) * (ndim + len(self.axes) - self.first - 2 * number - 2))

    def members(self, array: Array) -> "Picked":
        """Return the members of each window."""
        engine = array._layout.engine
        ways = [
            _Steps((each.windows, each.size), (each.stride, each.dilation))
            if isinstance(each, Sliding) and each.inside
            else each.members(engine)
            for each in self.axes
        ]
        return self._pick(array, ways)

    def holders(self, array: Array) -> "Picked":
        """Given a value for each window, return for each element those of the windows that hold it.

        Along an axis that the windows tile, the two axes are still the window and the member, with nothing to sum.
        """
        engine = array._layout.engine
        ways = [
            _Steps((each.windows, each.size), (1, 0))
            if isinstance(each, Sliding) and each.tiles
            else each.holders(engine)
            for each in self.axes
        ]
        return self._pick(array, ways)

    def _pick(self, array: Array, ways: "list[_Steps | Array]") -> "Picked":
        layout, end = array._layout, self.first + len(self.axes)
        shape, strides = list(layout.shape[: self.first]), list(layout.strides[: self.first])
        indexed, tables, table_axes = [], [], []
        for number, way in enumerate(ways):
            axis = self.first + number
            shape += way.shape
            if isinstance(way, _Steps):
                strides += [step * layout.strides[axis] for step in way.steps]
            else:
                strides += [0, 0]
                indexed.append(axis)
                table_axes.append(len(shape) - 1)
                tables.append(
                    self.placed(cast(way, INT32) if layout.shape[axis] < 1 << 31 else way, number, array.ndim)
                )
        shape += [*layout.shape[end:], *[layout.shape[axis] for axis in indexed]]
        strides += [*layout.strides[end:], *[layout.strides[axis] for axis in indexed]]
        return Picked(array._view(layout.restride(tuple(shape), tuple(strides))), tables, tuple(table_axes))


class _Steps(NamedTuple):
    shape: Shape
    steps: Shape


class Picked(NamedTuple):
    """An array with two axes for each of a frame's. It is recorded anew for each use, so that it is never stored."""

    source: Array
    tables: list[Array]
    table_axes: Shape  # the second of each pair that goes through a table

    def values(self) -> Array:
        """Return the array, with garbage where a table has -1."""
        return primitives.gather(self.source, self.tables) if self.tables else self.source

    def masked(self, values: Array, fill: Any) -> Array:
        for table in self.tables:
            values = where(table >= 0, values, fill)
        return values
