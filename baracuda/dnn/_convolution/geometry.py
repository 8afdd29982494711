"""The shapes of a convolution, and which elements meet each tap of its kernel.

Three arrays take part: ``x`` of shape (N, C, ...), ``w`` of (K, C / groups, ...) and ``y`` of (N, K, ...). The
direction "forward" computes ``y``, "input" computes ``x``, and "weight" computes ``w``, each from the other two in that
order. The last two are the gradients of the first, and "input" is also the transposed convolution.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from baracuda._compiler.layout import Layout, Shape, dense_strides

DIRECTIONS = ("input", "weight", "forward")  # in the order of what they compute
Slices = tuple[slice, ...]


class Geometry(NamedTuple):
    """``y[n, k, o] = sum(w[k, c, f] * x[n, c, o * stride + f * dilation - before])``, where ``x`` has that element."""

    x: Shape
    w: Shape
    y: Shape
    stride: Shape
    dilation: Shape
    before: Shape

    @property
    def groups(self) -> int:
        return self.x[1] // self.w[1]

    @property
    def after(self) -> Shape:
        """The zeros that the last window needs after ``x``. A negative count is of elements that no window reaches."""
        axes = zip(self.x[2:], self.w[2:], self.y[2:], self.stride, self.dilation, self.before, strict=True)
        return tuple((outputs - 1) * s + reach(taps, d) - p - length for length, taps, outputs, s, d, p in axes)

    def result(self, direction: str) -> Shape:
        return (self.x, self.w, self.y)[DIRECTIONS.index(direction)]

    def taps(self, box: Sequence[range] | None = None) -> Iterator[tuple[Shape, Slices, Slices]]:
        """Yield each tap that meets ``x`` in a box of ``y``'s spatial axes, with the slices of the box and of ``x``."""
        box = box or [range(n) for n in self.y[2:]]
        axes = map(_taps_along, box, self.x[2:], self.w[2:], self.stride, self.dilation, self.before)
        for tap in itertools.product(*axes):
            yield tuple(zip(*tap, strict=True))


def _taps_along(
    outputs: range, length: int, taps: int, stride: int, dilation: int, before: int
) -> Iterator[tuple[int, slice, slice]]:
    for tap in range(taps):
        shift = tap * dilation - before
        first, last = max(outputs.start, -(shift // stride)), min(outputs.stop - 1, (length - 1 - shift) // stride)
        if first <= last:
            within = slice(first - outputs.start, last + 1 - outputs.start)
            yield tap, within, slice(first * stride + shift, last * stride + shift + 1, stride)


def reach(taps: int, dilation: int) -> int:
    """Return the length of a window."""
    return (taps - 1) * dilation + 1


def strides_of(shape: Shape, channels_last: bool) -> Shape:
    """Return the dense strides of a shape (N, C, ...)."""
    return dense_strides(shape, (0, *range(2, len(shape)), 1) if channels_last else range(len(shape)))


def leans_to_channels_last(layout: Layout) -> bool:
    """Whether neighbouring channels are closer in memory than neighbouring positions. It is false if that is moot."""
    steps = [abs(stride) if n > 1 else 0 for n, stride in zip(layout.shape, layout.strides, strict=True)]
    return 0 < steps[1] < min(filter(None, steps[2:]), default=0)
