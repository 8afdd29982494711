"""Reading what is between the brackets."""

import operator
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.reach import check_indices, check_range
from baracuda._compiler.layout import Shape, broadcast_shapes
from baracuda._routines.conversion import asarray, where_it_is
from baracuda._routines.manipulation import broadcast_to
from baracuda._routines.searching import nonzero, where
from baracuda.dtypes import BOOL, INT64
from baracuda.errors import Error, IndexingError, ShapeError, translated
from baracuda.sparse._coordinates import Coords, typed


class Key(NamedTuple):
    items: tuple[Any, ...]  # for each axis an int, a range or an int64 DeviceArray; all in bounds, and not negative
    shape: Shape  # of the selection
    places: tuple[int, ...]  # for each axis, the first axis of the selection that it gives
    block: Shape  # the shape that the arrays broadcast to

    @property
    def array_axes(self) -> list[int]:
        return [axis for axis, item in enumerate(self.items) if isinstance(item, DeviceArray)]

    def points(self) -> Coords:
        """Return the arrays, broadcast and flat."""
        return tuple(broadcast_to(self.items[axis], self.block).flatten() for axis in self.array_axes)


def _converted(item: Any, sparse: Any) -> Any:
    """Return None, an ellipsis, a slice, an int, or an array of integers or booleans, which may be sparse."""
    if item is None or item is ... or isinstance(item, slice):
        return item
    if (array := sparse(item)) is not None:
        if array.dtype != BOOL:
            raise IndexingError(f"a sparse index must be boolean, not {array.dtype}")
        return array
    if not getattr(item, "ndim", 0) and hasattr(item, "__index__") and getattr(item, "dtype", INT64).kind in "iu":
        return operator.index(item)
    try:
        array = where_it_is(item)
    except Error as error:
        raise IndexingError(f"invalid index: {error}") from None
    if not array.ndim or (array.size and array.dtype.kind not in "biu"):
        raise IndexingError(f"an index is an integer, a slice, or an array of integers or booleans, not {array.dtype}")
    return array


def _width(item: Any) -> int:
    """Return how many axes an item takes."""
    return 0 if item is None or item is ... else item.ndim if getattr(item, "dtype", None) == BOOL else 1


def _resolved(item: Any, lengths: Shape, axis: int, device: str) -> list[Any]:
    """Return the entries in ``Key.items`` of one item, which takes axes of these lengths."""
    if isinstance(item, slice):
        with translated():
            span = range(*item.indices(lengths[0]))
        return [span if len(span) > 1 else range(span.start, span.start + 1) if span else range(0)]
    if isinstance(item, int):
        check_range(item, item, lengths[0], axis)
        return [item % lengths[0]]
    if item.dtype == BOOL:
        if item.shape != lengths:
            raise IndexingError(f"bool index has shape {item.shape} instead of {lengths}")
        if isinstance(item, np.ndarray | DeviceArray):
            return list(nonzero(asarray(item, device=device)))
        return [typed(each, INT64) for each in item._as("coo")._canonical().nonzero()]
    check_indices([(item, lengths[0], axis)])
    indices = asarray(item, INT64, device=device)
    return [where(indices < 0, indices + lengths[0], indices)]


def read_key(key: Any, shape: Shape, device: str, sparse: Any) -> Key:
    """``sparse`` returns its argument as one of our sparse arrays, or None if it is not sparse."""
    given = [_converted(each, sparse) for each in (key if isinstance(key, tuple) else (key,))]
    ellipses = [place for place, each in enumerate(given) if each is ...]
    if len(ellipses) > 1:
        raise IndexingError("an index can only have a single ellipsis")
    if (spare := len(shape) - sum(map(_width, given))) < 0:
        raise IndexingError(
            f"Too many indices: the array has {len(shape)} dimensions, and {len(shape) - spare} were given"
        )
    place = ellipses[0] if ellipses else len(given)
    given[place : place + 1] = [slice(None)] * spare

    items: list[Any] = []
    lengths: list[int] = []
    places: list[int] = []
    for item in given:
        axis, width = len(items), _width(item)
        places += [len(lengths)] * width
        items += _resolved(item, shape[axis : axis + width], axis, device) if width else []
        if item is None or isinstance(item, slice):
            lengths.append(1 if item is None else len(items[-1]))
    shapes = [each.shape for each in items if isinstance(each, DeviceArray)]
    try:
        block = broadcast_shapes(shapes) if shapes else ()
    except ShapeError:
        raise IndexingError(f"shape mismatch: indexing arrays could not be broadcast together: {shapes}") from None
    # As in NumPy, the arrays' axes stay where they are if nothing lies between them, and otherwise come first.
    stops = {place for place, item in zip(places, items, strict=True) if not isinstance(item, range)}
    start = stops.pop() if len(stops) == 1 else 0
    places = [
        place + len(block) * (place >= start) if isinstance(item, range) else start
        for place, item in zip(places, items, strict=True)
    ]
    return Key(tuple(items), (*lengths[:start], *block, *lengths[start:]), tuple(places), block)
