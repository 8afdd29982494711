"""Indexing again by integer arrays on the device, without working out the gather's or scatter's axes again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.reach import check_indices
from baracuda._compiler.layout import Layout

_MAX_ROUTES = 1024
_ALL = slice(None)


class Route(NamedTuple):
    """What follows from the layouts alone."""

    limits: list[tuple[int, int]]  # for each index, the length and number of its axis
    array: Layout  # these two as a gather or scatter takes them
    indices: list[Layout]
    picked: Layout  # of what is read. For a write, only its shape counts

    def operands(
        self, array: DeviceArray, offset: int, indices: Sequence[DeviceArray], flags: int
    ) -> tuple[DeviceArray, list[DeviceArray]]:
        """Check the indices, and return the views to gather from or scatter to."""
        check_indices([(index, *limit) for index, limit in zip(indices, self.limits, strict=True)])
        views = [index._view(layout, None, READ_ONLY) for index, layout in zip(indices, self.indices, strict=True)]
        return array._view(self.array, offset, flags), views


known: dict[Any, Route] = {}


def split(key: Any) -> tuple[tuple[Any, ...], tuple[Any, ...], list[DeviceArray]]:
    """Return a key with whole slices in place of its integer arrays, a description of its items, and those arrays."""
    basic, indices = [], []
    described: list[Any] = []
    for item in key if type(key) is tuple else (key,):
        if type(item) is DeviceArray and item._layout.shape and item._layout.dtype.kind in "iu":
            basic.append(_ALL)
            described.append(item._layout)
            indices.append(item)
        else:
            basic.append(item)
            described.append(type(item))
    return tuple(basic), tuple(described), indices


def remember(
    name: Any, checks: list[tuple[Any, int, int]], view: DeviceArray, indices: list[DeviceArray], picked: Layout
) -> None:
    """Keep a route under ``name``, unless that is None."""
    if name is not None:
        if len(known) >= _MAX_ROUTES:
            known.clear()
        known[name] = Route([check[1:] for check in checks], view._layout, [each._layout for each in indices], picked)
