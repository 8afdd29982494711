"""Interpolating an image at a grid's points, in array code, and the gradients of that."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import Shape
from baracuda._ops.reductions import SUM
from baracuda._routines import ufuncs as u
from baracuda._routines.conversion import cast
from baracuda._routines.joining import stack
from baracuda._routines.searching import where
from baracuda.blas._replay import replayed
from baracuda.dnn._arguments import compute_dtype, narrow, widen
from baracuda.dnn._results import over, owning, zeros_beside
from baracuda.dnn._taps import TAPS, Rule, Taps, taps
from baracuda.dnn._windows import Picked
from baracuda.dtypes import FLOAT64

Array = DeviceArray


class _Loop:
    """Over samples, channels, points and each axis's taps, or with ``channels_last`` the channels after the taps."""

    def __init__(self, x: Array, grid: Array, rule: Rule, channels_last: bool, with_slopes: bool) -> None:
        rank, batch, points = grid.shape[-1], len(x), math.prod(grid.shape[1:-1])
        self.channels_last = channels_last
        self.channel = rank + 2 if channels_last else 1
        first = 2 if channels_last else 3
        self.tap_axes = tuple(range(first, first + rank))
        self._spatial = range(first - 1, first - 1 + rank)
        self._batch, self._points, self._channels = batch, points, x.shape[-1 if channels_last else 1]
        self.shape = self._shape(self._channels, points, (TAPS[rule.mode],) * rank)
        self.taps = []
        grid = grid.reshape(batch, points, rank)
        for number, axis in enumerate(self._spatial):
            # A grid's coordinates begin with that of the last axis.
            found = taps(widen(grid[..., rank - 1 - number, None]), x.shape[axis], rule, with_slopes)
            self.taps.append(Taps(*[None if each is None else self._placed(each, number) for each in found]))  # type: ignore[arg-type]

    def _shape(self, channels: int, points: int, counts: Sequence[int]) -> Shape:
        return (
            (self._batch, points, *counts, channels) if self.channels_last else (self._batch, channels, points, *counts)
        )

    def _placed(self, table: Array, number: int) -> Array:
        counts = [table.shape[-1] if each == number else 1 for each in range(len(self.tap_axes))]
        if table.ndim == 1:
            return table.reshape(1, *self._shape(1, 1, counts)[1:])
        return table.reshape(self._shape(1, self._points, counts))

    def per_point(self, grad: Array) -> Array:
        return widen(grad.reshape(self._shape(self._channels, self._points, (1,) * len(self.tap_axes))))

    def picked(self, image: Array) -> Picked:
        layout = image._layout
        strides = [layout.strides[0]] + [0] * (len(self.shape) - 1)
        strides[self.channel] = layout.strides[-1 if self.channels_last else 1]
        shape = (*self.shape, *[layout.shape[axis] for axis in self._spatial])
        view = image._view(layout.restride(shape, (*strides, *[layout.strides[axis] for axis in self._spatial])))
        return Picked(view, [each.places for each in self.taps], self.tap_axes)

    def values(self, image: Array) -> Array:
        picked = self.picked(image)
        return picked.masked(widen(picked.values()), 0)

    def weighted(self, values: Array, sloped: int | None = None) -> Array:
        """Multiply by each axis's weights, or for one axis by its slopes."""
        for number, each in enumerate(self.taps):
            if each.weights is not None:
                values = values * (each.slopes if number == sloped else each.weights)
        return values


@replayed
def sample(x: Array, grid: Array, rule: Rule, channels_last: bool, shape: Shape) -> Array:
    if 0 in shape:
        return zeros_beside(x, shape, x.dtype)
    loop = _Loop(x, grid, rule, channels_last, False)
    return owning(narrow(over(loop.weighted(loop.values(x)), loop.tap_axes), x.dtype).reshape(shape))


@replayed
def sample_backward(
    grad: Array, x: Array, grid: Array, rule: Rule, channels_last: bool, wanted: tuple[bool, bool], deterministic: bool
) -> tuple[Array, ...]:
    """Return the gradients of those of the input and the grid that are wanted."""
    if not grad.size:
        return tuple(zeros_beside(x, each.shape, each.dtype) for each in itertools.compress((x, grid), wanted))
    loop, gradients = _Loop(x, grid, rule, channels_last, wanted[1]), []
    if wanted[0]:
        exact = deterministic and not x._layout.engine.backend.ordered_scatter
        total = _spread_exactly(grad, x, loop) if exact else _spread(loop.weighted(loop.per_point(grad)), x, loop)
        gradients.append(narrow(total, x.dtype))
    if wanted[1]:
        gradients.append(
            zeros_beside(x, grid.shape, grid.dtype) if rule.mode == "nearest" else _of_grid(grad, x, grid, loop)
        )
    return tuple(gradients)


def _of_grid(grad: Array, x: Array, grid: Array, loop: _Loop) -> Array:
    products = over(loop.values(x) * loop.per_point(grad), (loop.channel,))
    parts = [
        narrow(over(loop.weighted(products, number), loop.tap_axes), grid.dtype).reshape(grid.shape[:-1])
        for number in reversed(range(grid.shape[-1]))
    ]
    return owning(stack(parts, -1))


def _spread(flows: Array, x: Array, loop: _Loop) -> Array:
    """Add up each tap's flow at its element."""
    total = zeros_beside(x, x.shape, compute_dtype(flows.dtype))
    target, tables, _ = loop.picked(total)
    inside = functools.reduce(operator.and_, [table >= 0 for table in tables])
    primitives.scatter(target, tables, flows, SUM, where=inside)
    return total


def _spread_exactly(grad: Array, x: Array, loop: _Loop) -> Array:
    """As ``_spread``, with sums that are exact, so that their order cannot matter.

    Adding and subtracting a float64 well above any sum in a channel rounds each flow to a multiple of that number's
    last place. For float64, what that leaves is summed in the same way.
    """
    size = abs(loop.per_point(grad))
    points = tuple(axis for axis in range(1, len(loop.shape)) if axis != loop.channel)
    bound = over(cast(where(u.isfinite(size), size, 0), FLOAT64), points)
    anchor = u.minimum(bound * 8, 2.0**1022)

    def flows() -> Array:
        return cast(loop.weighted(loop.per_point(grad)), FLOAT64)

    total = _spread((flows() + anchor) - anchor, x, loop)
    if x.dtype != FLOAT64:
        return total
    rest = flows() - ((flows() + anchor) - anchor)
    anchor = anchor * (math.prod(loop.shape[axis] for axis in points) * 2.0**-50)
    return total + _spread((where(u.isfinite(rest), rest, 0) + anchor) - anchor, x, loop)
