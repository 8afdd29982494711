"""Indexing again by integer arrays, without working out the gather's or scatter's axes again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.reach import check_indices
from baracuda._array.transfer import upload
from baracuda._compiler.layout import Layout
from baracuda.dtypes import INT64

_MAX_ROUTES = 1024
_MAX_LISTED = 256  # past this many indices on the host, the route is a small part of the cost
_ALL = slice(None)


class Route(NamedTuple):
    """What follows from the layouts alone."""

    limits: list[tuple[int, int]]  # for each index, the length and number of its axis
    array: Layout  # these two as a gather or scatter takes them
    indices: list[Layout]
    picked: Layout  # of what is read. For a write, only its shape counts

    def operands(
        self, array: DeviceArray, offset: int, indices: Sequence[Any], flags: int
    ) -> tuple[DeviceArray, list[DeviceArray]]:
        """Check the indices, and return the views to gather from or scatter to."""
        check_indices([(index, *limit) for index, limit in zip(indices, self.limits, strict=True)])
        views = [
            (index if type(index) is DeviceArray else upload(index, layout.engine))._view(layout, None, READ_ONLY)
            for index, layout in zip(indices, self.indices, strict=True)
        ]
        return array._view(self.array, offset, flags), views

    def are_distinct(self, indices: Sequence[Any]) -> bool:
        """Whether checked indices are all on the host, and pick no place twice."""
        if DeviceArray in map(type, indices):
            return False
        count = max(map(len, indices))
        columns = [(index % limit[0]).tolist() for index, limit in zip(indices, self.limits, strict=True)]
        return len(set(zip(*[each for each in columns if len(each) == count], strict=True))) == count


known: dict[Any, Route] = {}


def split(key: Any) -> tuple[tuple[Any, ...], tuple[Any, ...], list[Any]]:
    """Return a key with whole slices in place of its integer arrays, a description of its items, and those arrays."""
    basic: list[Any] = []
    indices: list[Any] = []
    described: list[Any] = []
    for item in key if type(key) is tuple else (key,):
        if type(item) is DeviceArray and item._layout.shape and item._layout.dtype.kind in "iu":
            basic.append(_ALL)
            described.append(item._layout)
            indices.append(item)
        elif (vector := _short_vector(item)) is not None:
            basic.append(_ALL)
            described.append(len(vector))
            indices.append(vector)
        else:
            basic.append(item)
            described.append(type(item))
    return tuple(basic), tuple(described), indices


def _short_vector(item: Any) -> np.ndarray | None:
    if type(item) is list and len(item) <= _MAX_LISTED and set(map(type, item)) == {int}:
        item = np.array(item)
    plain = type(item) is np.ndarray and item.ndim == 1 and item.dtype == INT64 and item.flags.c_contiguous
    return item if plain and 0 < item.size <= _MAX_LISTED else None


def remember(
    name: Any, checks: list[tuple[Any, int, int]], view: DeviceArray, indices: list[DeviceArray], picked: Layout
) -> None:
    """Keep a route under ``name``, unless that is None."""
    if name is not None:
        if len(known) >= _MAX_ROUTES:
            known.clear()
        known[name] = Route([check[1:] for check in checks], view._layout, [each._layout for each in indices], picked)
