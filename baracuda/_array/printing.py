"""``repr``, ``str`` and ``format``. NumPy does the printing, from as little of the array as it will show."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import SCALAR, DeviceArray
from baracuda._array.peeking import corners_of, peek
from baracuda._compiler.layout import Shape
from baracuda.errors import ArgumentTypeError, translated


class _Summary(np.ndarray):
    """The edge items of an array, claiming its whole shape. NumPy finds the last items by negative indices."""

    whole: Shape

    @property  # type: ignore[misc]
    def shape(self) -> Shape:
        return self.whole

    @property
    def size(self) -> int:
        return math.prod(self.whole)


_Summary.__name__ = "array"  # what NumPy prints for a subclass


def array_repr(array: DeviceArray) -> str:
    return as_text(array, repr)


def array_str(array: DeviceArray) -> str:
    return as_text(array, str)


def array_format(array: DeviceArray, spec: str) -> str:
    if array.ndim and spec:
        raise ArgumentTypeError(f"only a 0-dimensional array takes a format such as {spec!r}, not shape {array.shape}")
    with translated():
        return as_text(array, lambda host: format(host, spec))


def as_text(array: DeviceArray, show: Callable[[Any], str]) -> str:
    if array._flags & SCALAR:
        return show(array.get()[()])
    options = np.get_printoptions()
    edge = options["edgeitems"]
    long = [n > 2 * edge for n in array.shape]
    # With no edge items NumPy takes its widths from every element, and a user's own repr may read any.
    if array.size <= options["threshold"] or not any(long) or edge < 1 or options.get("override_repr"):
        return show(array.get())
    summary = _edges(array, edge, long).view(_Summary)
    summary.whole = array.shape
    return show(summary)


def _edges(array: DeviceArray, edge: int, long: list[bool]) -> np.ndarray:
    """Download the first and last ``edge`` items along each long axis, in one copy."""
    (host,) = peek(array, [(corners_of(array._layout, edge, long), array._offset)])
    return host.reshape([min(n, 2 * edge) for n in array.shape])
