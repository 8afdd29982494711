"""Convolution on the CPU: the windows of a few outputs at a time become a matrix, which BLAS multiplies."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from baracuda._compiler.layout import Shape
from baracuda.dnn._convolution.geometry import Geometry, reach

# The elements in the matrix of windows: few enough to stay in cache, unless BLAS would then get too few outputs.
_USUAL_ELEMENTS = 1 << 19
_MOST_ELEMENTS = 1 << 24
_ENOUGH_OUTPUTS = 256
_LONG_RUN = 8  # the channels in a group from which copying along them is as quick as copying along a row

Box = tuple[range, ...]  # of the batch and the spatial axes


def convolve(out: np.ndarray, a: np.ndarray, b: np.ndarray, direction: str, geometry: Geometry) -> None:
    """Fill ``out`` in one of the three directions. All are float32 or all float64, and none is empty."""
    x, w, y = {"forward": (a, b, out), "input": (out, a, b), "weight": (a, out, b)}[direction]
    work = _Work(x, y, geometry)
    groups, kernel = geometry.groups, w.shape[2:]
    # By groups, w is (group, filter, taps..., channel), and as matrices, (group, filter, taps and channels).
    by_groups = np.moveaxis(w.reshape(groups, -1, w.shape[1], *kernel), 2, -1)
    if direction == "weight":
        total = np.zeros((groups, by_groups.shape[1], work.terms), w.dtype)
        for box in work.boxes():
            total += work.outputs(box) @ work.gather(box).mT
        by_groups[...] = total.reshape(by_groups.shape)
        return
    filters = np.ascontiguousarray(by_groups).reshape(groups, -1, work.terms)
    if direction == "forward":
        for box in work.boxes():
            work.store(box, filters, work.gather(box))
    else:
        x[...] = 0
        for box in work.boxes():
            work.scatter(box, filters.mT, work.outputs(box))


class _Work:
    """Moves data between the arrays and stacks of matrices, one for each group, with a column for each output."""

    def __init__(self, x: np.ndarray, y: np.ndarray, geometry: Geometry) -> None:
        self.geometry = geometry
        self.x, self.y = _by_groups(x, geometry.groups), _by_groups(y, geometry.groups)
        self.terms = math.prod(geometry.w[1:])
        self.rows = (geometry.groups, *geometry.w[2:], geometry.w[1])
        self.channels_last = geometry.w[1] >= _LONG_RUN and x.strides[1] == x.itemsize
        height = geometry.groups * max(self.terms, self.y.shape[1])
        self.width = max(_USUAL_ELEMENTS // height, min(_ENOUGH_OUTPUTS, _MOST_ELEMENTS // height), 1)
        self._room = np.empty(math.prod(self.rows) * min(self.width, math.prod(self.y.shape[2:])), x.dtype)

    def boxes(self) -> Iterator[Box]:
        """Cover the outputs with boxes of at most ``width`` of them."""
        axes, room = [], self.width
        for length in reversed(self.y.shape[2:]):
            step = math.ceil(length / math.ceil(length / room))
            axes.append([range(start, min(start + step, length)) for start in range(0, length, step)])
            room = max(room // length, 1)
        return itertools.product(*reversed(axes))

    def outputs(self, box: Box) -> np.ndarray:
        """Return a box of ``y`` as matrices (group, filter, output)."""
        part = self.y[_index(box)]
        if part.strides[1] == part.itemsize:
            return np.moveaxis(part, 1, -1).reshape(len(part), -1, part.shape[1]).mT
        return part.reshape(*part.shape[:2], -1)

    def store(self, box: Box, a: np.ndarray, b: np.ndarray) -> None:
        part = self.y[_index(box)]
        product = (b.mT @ a.mT).mT if part.strides[1] == part.itemsize else a @ b
        part[...] = product.reshape(part.shape)

    def gather(self, box: Box) -> np.ndarray:
        """Return the windows of a box as matrices (group, taps and channels, output)."""
        matrices, windows = self._windows(box)
        if (inside := self._inside(box)) is not None:
            windows[...] = inside
            return matrices
        matrices[...] = 0
        for in_windows, in_x in self._pairs(box):
            windows[in_windows] = self.x[in_x]
        return matrices

    def scatter(self, box: Box, a: np.ndarray, b: np.ndarray) -> None:
        """Add the windows ``a @ b`` to ``x``."""
        matrices, windows = self._windows(box)
        if self.channels_last:
            np.matmul(b.mT, a.mT, out=matrices.mT)
        else:
            np.matmul(a, b, out=matrices)
        for in_windows, in_x in self._pairs(box):
            part = self.x[in_x]
            part += windows[in_windows]

    def _windows(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Return room for windows as matrices, and with the axes (group, taps..., channel, batch, outputs...)."""
        lengths, groups = tuple(map(len, box)), self.rows[0]
        room = self._room[: math.prod(self.rows + lengths)]
        if self.channels_last:
            matrices = room.reshape(groups, -1, self.terms).mT
        else:
            matrices = room.reshape(groups, self.terms, -1)
        return matrices, matrices.reshape(self.rows + lengths)

    def _pairs(self, box: Box) -> Iterator[tuple[Any, Any]]:
        every, batch = slice(None), slice(box[0].start, box[0].stop)
        for tap, in_box, in_x in self.geometry.taps(box[1:]):
            yield (every, *tap, every, every, *in_box), (every, every, batch, *in_x)

    def _inside(self, box: Box) -> np.ndarray | None:
        """Return a box's windows as a view of ``x``, if none of them meets the padding."""
        _, (_, _, *kernel), _, stride, dilation, before = self.geometry
        spans = [
            range(outputs[0] * s - p, outputs[-1] * s - p + reach(taps, d))
            for outputs, taps, s, d, p in zip(box[1:], kernel, stride, dilation, before, strict=True)
        ]
        if any(span.start < 0 or span.stop > length for span, length in zip(spans, self.x.shape[3:], strict=True)):
            return None
        part = self.x[_index((box[0], *spans))]
        group, channel, sample, *steps = part.strides
        strides = (group, *_times(steps, dilation), channel, sample, *_times(steps, stride))
        return as_strided(part, self.rows + tuple(map(len, box)), strides, writeable=False)


def _by_groups(array: np.ndarray, groups: int) -> np.ndarray:
    """View (N, C, ...) as (group, channel, N, ...). Splitting an axis never copies."""
    return np.moveaxis(array.reshape(len(array), groups, -1, *array.shape[2:]), 0, 2)


def _index(box: Box) -> tuple[slice, ...]:
    return (slice(None), slice(None), *[slice(each.start, each.stop) for each in box])


def _times(steps: list[int], factors: Shape) -> list[int]:
    return [step * factor for step, factor in zip(steps, factors, strict=True)]
