"""Bounding an integer array by the pending operations that compute it, such as ``(i + 1) % n``, with no wait."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.masks import last_write
from baracuda._backends.ordering import SEARCH
from baracuda._compiler.layout import Layout
from baracuda._compiler.site import Kind, Source
from baracuda._engine.buffer import Buffer, Mark, TapeEntry
from baracuda.dtypes import DType, from_argument

Interval = tuple[int, int]  # the least and the greatest

_MAX_ENTRIES = 24


def _products(a: Interval, b: Interval) -> Interval:
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)


def _quotients(a: Interval, b: Interval) -> Interval | None:
    corners = [x // y for x in a for y in b] if b[0] > 0 else []
    return (min(corners), max(corners)) if corners else None


def _masked(a: Interval, b: Interval) -> Interval | None:
    limits = [high for low, high in (a, b) if low >= 0]
    return (0, min(limits)) if limits else None


def _least(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), min(a[1], b[1])


def _greatest(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), max(a[1], b[1])


_RULES: dict[str, Callable[..., Interval | None]] = {
    "copy": lambda a: a,
    "negative": lambda a: (-a[1], -a[0]),
    "absolute": lambda a: (0, max(-a[0], a[1])),
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "multiply": _products,
    "floor_divide": _quotients,
    "remainder": lambda _, b: (0, b[1] - 1) if b[0] > 0 else None,
    "bitwise_and": _masked,
    "minimum": _least,
    "maximum": _greatest,
    "clip": lambda a, low, high: _least(_greatest(a, low), high),
    "where": lambda _, a, b: (min(a[0], b[0]), max(a[1], b[1])),
}


def interval(array: DeviceArray, known: Callable[[Buffer], Interval | None]) -> Interval:
    """Return bounds on the elements. ``known`` may give some for the present contents of a whole buffer."""
    engine = array._layout.engine
    with engine.lock:
        tape = list(engine.tape)
        return _Search(tape, known).read(array._buffer, array._layout, len(tape))


@functools.cache
def limits(dtype: DType) -> Interval:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _within(found: Interval | None, dtype: DType) -> Interval:
    """What does not fit wraps round, and so may be anything."""
    low, high = limits(dtype)
    return found if found is not None and low <= found[0] and found[1] <= high else (low, high)


class _Search:
    def __init__(self, tape: list[TapeEntry], known: Callable[[Buffer], Interval | None]) -> None:
        self._tape = tape
        self._known = known
        self._left = _MAX_ENTRIES

    def read(self, buffer: Buffer, layout: Layout, place: int) -> Interval:
        """Return bounds on what the entry at this place reads through an integer view."""
        dtype, tape = layout.dtype, self._tape
        if dtype != buffer.layout.dtype or dtype.kind == "b" or buffer.shared or buffer.note is Mark.BORROWED:
            return limits(dtype)
        written = last_write(tape, buffer, place)
        found = self._written(tape[written], written) if written >= 0 else None
        low, high = _within(found, dtype)
        if written == last_write(tape, buffer, len(tape)) and (known := self._known(buffer)):
            return max(low, known[0]), min(high, known[1])
        return low, high

    def _written(self, entry: TapeEntry, place: int) -> Interval | None:
        site, out, inputs, _, scalars = entry
        self._left -= 1
        whole = site.out.dense and site.out.size == out.layout.size and site.out.dtype == out.layout.dtype
        if self._left < 0 or not whole:
            return None
        if site.kind is Kind.GATHER:
            return self.read(inputs[0], site.layouts[0], place)
        if site.kind is Kind.REDUCE and site.op.positional:
            return 0, site.work // site.out.size - 1
        if site.op is SEARCH:
            return 0, site.layouts[0].shape[-1]
        if site.kind is not Kind.MAP or site.op.name not in _RULES or site.result.kind not in "iu":
            return None
        if any(each.dtype.kind not in "biu" for each in site.inputs):
            return None
        arrays, numbers = zip(inputs, site.layouts, strict=True), iter(scalars)
        operands = []
        for source, dtype, fixed in site.inputs:
            found: Any = None
            if source is Source.ARRAY:
                buffer, layout = next(arrays)
                found = self.read(buffer, layout, place) if layout.dtype.kind in "biu" else None
            elif source is Source.POSITION:
                found = 0, site.work - 1
            else:
                found = (int(from_argument(fixed if source is Source.FIXED else next(numbers), dtype)),) * 2
            operands.append(_within(found, dtype))
        return _within(_RULES[site.op.name](*operands), site.result)
