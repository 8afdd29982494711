"""``grid_sample`` and its gradients in array code, for the back ends that run none of our CUDA kernels."""

import functools
import math
import operator
from collections.abc import Sequence

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.primitives import accumulator
from baracuda._compiler.layout import Shape
from baracuda._ops.reductions import SUM
from baracuda._routines.joining import stack
from baracuda.dnn._arguments import narrow, widen
from baracuda.dnn._pooling.windows import Picked
from baracuda.dnn._results import over, owning, zeros_beside
from baracuda.dnn._sampling.taps import TAPS, Rule, Taps, taps

Array = DeviceArray


class ArrayCode:
    """Loops over samples, channels, points and each axis's taps. With ``channels_last``, the channels are last."""

    def __init__(self, x: Array, grid: Array, rule: Rule, channels_last: bool) -> None:
        rank, batch, points = grid.shape[-1], len(x), math.prod(grid.shape[1:-1])
        self._x, self._grid, self._channels_last = x, grid, channels_last
        self._channel = rank + 2 if channels_last else 1
        first = 2 if channels_last else 3
        self._tap_axes = tuple(range(first, first + rank))
        self._spatial = range(first - 1, first - 1 + rank)
        self._batch, self._points, self._channels = batch, points, x.shape[-1 if channels_last else 1]
        self._loop = self._shape(self._channels, points, (TAPS[rule.mode],) * rank)
        self._taps = []
        grid = grid.reshape(batch, points, rank)
        for number, axis in enumerate(self._spatial):
            # A grid's coordinates begin with that of the last axis.
            found = taps(widen(grid[..., rank - 1 - number, None]), x.shape[axis], rule)
            self._taps.append(Taps(*[None if each is None else self._placed(each, number) for each in found]))  # type: ignore[arg-type]

    def _shape(self, channels: int, points: int, counts: Sequence[int]) -> Shape:
        return (
            (self._batch, points, *counts, channels)
            if self._channels_last
            else (self._batch, channels, points, *counts)
        )

    def _placed(self, table: Array, number: int) -> Array:
        counts = [table.shape[-1] if each == number else 1 for each in range(len(self._tap_axes))]
        if table.ndim == 1:
            return table.reshape(1, *self._shape(1, 1, counts)[1:])
        return table.reshape(self._shape(1, self._points, counts))

    def _per_point(self, grad: Array) -> Array:
        return widen(grad.reshape(self._shape(self._channels, self._points, (1,) * len(self._tap_axes))))

    def _picked(self, image: Array) -> Picked:
        layout = image._layout
        strides = [layout.strides[0]] + [0] * (len(self._loop) - 1)
        strides[self._channel] = layout.strides[-1 if self._channels_last else 1]
        shape = (*self._loop, *[layout.shape[axis] for axis in self._spatial])
        view = image._view(layout.restride(shape, (*strides, *[layout.strides[axis] for axis in self._spatial])))
        return Picked(view, [each.places for each in self._taps], self._tap_axes)

    def _values(self, image: Array) -> Array:
        picked = self._picked(image)
        return picked.masked(widen(picked.values()), 0)

    def _weighted(self, values: Array, sloped: int | None = None) -> Array:
        """Multiply by each axis's weights, or for one axis by its slopes."""
        for number, each in enumerate(self._taps):
            if each.weights is not None:
                values = values * (each.slopes if number == sloped else each.weights)
        return values

    def interpolated(self) -> Array:
        x, points = self._x, self._grid.shape[1:-1]
        shape = (len(x), *points, self._channels) if self._channels_last else (len(x), self._channels, *points)
        return owning(narrow(over(self._weighted(self._values(x)), self._tap_axes), x.dtype).reshape(shape))

    def of_grid(self, grad: Array) -> Array:
        grid, products = self._grid, over(self._values(self._x) * self._per_point(grad), (self._channel,))
        parts = [
            narrow(over(self._weighted(products, number), self._tap_axes), grid.dtype).reshape(grid.shape[:-1])
            for number in reversed(range(grid.shape[-1]))
        ]
        return owning(stack(parts, -1))

    def of_input(self, grad: Array, deterministic: bool) -> Array:
        """The CPU scatters in order, so its sums are always the same."""
        total = zeros_beside(grad, self._x.shape, accumulator(grad.dtype))
        target, tables, _ = self._picked(total)
        inside = functools.reduce(operator.and_, [table >= 0 for table in tables])
        primitives.scatter(target, tables, self._weighted(self._per_point(grad)), SUM, where=inside)
        return narrow(total, grad.dtype)
