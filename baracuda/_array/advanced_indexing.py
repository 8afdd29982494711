"""Indexing by integer arrays and boolean masks: a key becomes a view, and a gather from it or a scatter to it."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import late, masks, primitives, routes, selection
from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray
from baracuda._array.elementwise import blank
from baracuda._array.operands import common_engine
from baracuda._array.reach import check_indices, check_range, pass_on_reach
from baracuda._array.transfer import upload
from baracuda._compiler.layout import MAX_DIMENSIONS, Shape, broadcast_shapes, intern, memory_order
from baracuda.dtypes import INT64
from baracuda.errors import ArgumentTypeError, IndexingError, RangeError, ShapeError

# Past this many indices, sorting them on the host costs more than settling repeats on the device.
_MAX_SORTED = 1 << 14
_ALL = slice(None)


class Index(NamedTuple):
    """An array in a key. It is on the host or on the device, and holds integers or is a mask."""

    array: Any
    axis: int  # the first that it indexes in the view
    named: int  # that axis in the user's array, for messages


class Key(NamedTuple):
    basic: tuple[Any, ...]  # picks the view: it has whole slices in place of the arrays
    indices: list[Index]
    position: int  # where the indices' axes go among the result's others
    copies: bool  # NumPy takes a 0-d array as an integer, but does not return a view for it


def parse(key: Any, shape: Shape) -> Key:
    """Take any key apart, and check all of it but the values in its integer arrays."""
    given = key if isinstance(key, tuple) else (key,)
    items = [_convert(item) for item in given]
    if sum(item is Ellipsis for item in items) > 1:
        raise IndexingError("an index can only have a single ellipsis ('...')")
    indexed = sum(map(_width, items))
    if indexed > len(shape):
        raise IndexingError(
            f"too many indices for array: array is {len(shape)}-dimensional, but {indexed} were indexed"
        )

    basic: list[Any] = []
    indices: list[Index] = []
    advanced: list[int] = []  # beside arrays, integers count as advanced
    axis = view_axis = position = 0
    for place, item in enumerate(items):
        width = len(shape) - indexed if item is Ellipsis else _width(item)
        if item is None or item is Ellipsis or type(item) is slice:
            basic.append(item)
            view_axis += 1 if item is None else width
            axis += width
            continue
        if not advanced:
            position = view_axis
        advanced.append(place)
        if type(item) is int:
            if 1 << 63 <= item < 1 << 64:
                raise RangeError(f"index {item} is too large for int64")
            check_range(item, item, shape[axis], axis)
            basic.append(item)
        elif not item.ndim:
            # A lone True or False masks a new axis of length one.
            basic.append(None)
            indices.append(Index(item.reshape(1), view_axis, axis))
            view_axis += 1
        else:
            if item.dtype.kind == "b":
                _check_mask(item.shape, shape, axis)
            basic += [_ALL] * width
            indices.append(Index(item, view_axis, axis))
            view_axis += width
        axis += width
    if advanced and advanced[-1] - advanced[0] >= len(advanced):
        position = 0
    return Key(tuple(basic), indices, position, any(map(is_array, given)))


def is_array(item: Any) -> bool:
    """Whether NumPy would see an ndarray here, rather than a scalar or a list."""
    return isinstance(item, np.ndarray) or (isinstance(item, DeviceArray) and not item._flags & SCALAR)


def _convert(item: Any) -> Any:
    """Return None, Ellipsis, a slice, an int, or an array of integers or booleans. Only a host mask is 0-d."""
    if item is None or item is Ellipsis or type(item) in (slice, int):
        return item
    if isinstance(item, np.integer):
        return int(item)
    array: Any = item
    if not isinstance(item, DeviceArray | np.ndarray):
        if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_):
            try:
                return operator.index(item)
            except TypeError:
                pass  # another library's array
        if (array := late.conversion.host_data(item)) is None:
            array = late.conversion.as_array(item)
        if not array.size and array.dtype.kind != "b":
            array = array.astype(INT64)
    if array.dtype.kind not in "biu":
        raise IndexingError(
            "only integers, slices (`:`), ellipsis (`...`), newaxis (`None`) and integer or boolean arrays are valid "
            f"indices, not {type(item).__name__} of {array.dtype}"
        )
    if array.ndim:
        return array
    return np.asarray(bool(array)) if array.dtype.kind == "b" else operator.index(array)


def _width(item: Any) -> int:
    """Return how many axes an item indexes, counting none for an ellipsis."""
    if item is None or item is Ellipsis:
        return 0
    return 1 if type(item) in (slice, int) or item.dtype.kind != "b" else item.ndim


def _check_mask(mask: Shape, shape: Shape, first: int) -> None:
    for axis, length in enumerate(mask, first):
        if length not in (0, shape[axis]):  # NumPy lets an empty mask index any axis
            raise IndexingError(
                f"boolean index did not match indexed array along axis {axis}; size of axis is {shape[axis]} "
                f"but size of corresponding boolean axis is {length}"
            )


class Picks(NamedTuple):
    """A key's arrays as integers, one array for each axis that they index."""

    arrays: list[Any]
    axes: list[int]
    shape: Shape  # that they broadcast to
    others: list[int]  # the view's remaining axes
    unique: bool  # whether a mask ensures that no place is picked twice
    unchecked: list[tuple[Any, int, int]]  # as ``check_indices`` takes them

    def lengths(self, view: Shape, axes: Sequence[int]) -> Shape:
        """Return those of some axes, which are numbered as in ``arrange``."""
        return tuple([self.shape[axis] if axis < 0 else view[axis] for axis in axes])


def picks_of(view: DeviceArray, key: Key) -> Picks:
    common_engine((view, *(index.array for index in key.indices)))
    arrays: list[Any] = []
    axes: list[int] = []
    unchecked, mask_shapes = [], []
    for array, axis, named in key.indices:
        if array.dtype.kind == "b":
            found = _coordinates(array)
            mask_shapes.append(found[0].shape)
        else:
            found = [array if isinstance(array, DeviceArray) else np.asarray(array, INT64)]
            unchecked.append((found[0], view.shape[axis], named))
        arrays += found
        axes += range(axis, axis + len(found))
    try:
        shape = broadcast_shapes([each.shape for each in arrays])
    except ShapeError:
        shapes = " ".join(str(each.shape) for each in arrays)
        raise IndexingError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
        ) from None
    if view.ndim + len(shape) > MAX_DIMENSIONS:
        raise IndexingError(f"an array and its indices can have at most {MAX_DIMENSIONS} dimensions between them")
    others = [axis for axis in range(view.ndim) if axis not in axes]
    return Picks(arrays, axes, shape, others, shape in mask_shapes, [] if 0 in shape else unchecked)


def _coordinates(mask: Any) -> list[Any]:
    if isinstance(mask, np.ndarray):
        return list(np.asarray(mask).nonzero())
    return unravel(masks.nonzero_positions(mask), mask.shape)


def unravel(positions: DeviceArray, shape: Shape) -> list[DeviceArray]:
    """Return the index along each axis of flat int64 positions in C order. A negative one counts from the end."""
    found = []
    for length in reversed(shape[1:]):
        found.append(positions % (length or 1))
        positions = positions // (length or 1)
    return [positions, *reversed(found)]


def arrange(
    view: DeviceArray, picks: Picks, loop: Sequence[int], flags: int = 0
) -> tuple[DeviceArray, list[DeviceArray]]:
    """Return the view and the indices as a gather or scatter takes them.

    ``loop`` lists the loop's axes: the view's by their numbers, and the picks' counted from the end, as negatives.
    """
    layout = view._layout
    shape = picks.lengths(layout.shape, (*loop, *picks.axes))
    strides = [0 if axis < 0 else layout.strides[axis] for axis in (*loop, *picks.axes)]
    indices = []
    for array in picks.arrays:
        index = array if isinstance(array, DeviceArray) else upload(array, layout.engine)
        own = index._layout
        lengths = tuple(own.shape[axis] if -len(own.shape) <= axis < 0 else 1 for axis in loop)
        steps = tuple(own.strides[axis] if -len(own.shape) <= axis < 0 else 0 for axis in loop)
        indices.append(index._view(own.restride(lengths, steps), flags=READ_ONLY))
    return view._view(layout.restride(shape, tuple(strides)), flags=flags), indices


def result_axes(picks: Picks, position: int) -> list[int]:
    return [*picks.others[:position], *range(-len(picks.shape), 0), *picks.others[position:]]


def read(view: DeviceArray, key: Key, name: Any = None) -> DeviceArray:
    """Return what the key's arrays pick from the view that its basic part gave. ``name`` is for its route, if any."""
    picks = picks_of(view, key)
    check_indices(picks.unchecked)
    layout = view._layout
    axes = result_axes(picks, key.position)
    shape = picks.lengths(layout.shape, axes)
    if 0 in shape:
        return blank(intern(layout.engine, layout.dtype, shape))

    # In memory NumPy puts the indices' axes first, and then the others in the order that they had.
    order: Sequence[int] = range(len(picks.shape))
    if len(order) > 1 and math.prod(shape) == math.prod(picks.shape):
        arrays = [each if isinstance(each, DeviceArray) else upload(each, layout.engine) for each in picks.arrays]
        picks = picks._replace(arrays=arrays)
        order = memory_order(picks.shape, [each._layout.broadcast(picks.shape) for each in arrays])
    loop = [axis - len(order) for axis in order] + sorted(picks.others, key=lambda axis: -abs(layout.strides[axis]))
    operands = arrange(view, picks, loop, READ_ONLY)
    result = primitives.gather(*operands)
    if loop != axes:
        strides = dict(zip(loop, result._layout.strides, strict=True))
        result._layout = result._layout.restride(shape, tuple(strides[axis] for axis in axes))
    routes.remember(name, picks.unchecked, *operands, result._layout)
    return result


def take(vector: DeviceArray, index: DeviceArray) -> DeviceArray:
    """The commonest case of ``read``: one axis, and a vector of integers that is not empty."""
    layout = vector._layout
    check_indices([(index, layout.size, 0)])
    source = layout.restride((index.size, layout.size), (0, *layout.strides))
    picked = primitives.gather(vector._view(source, flags=READ_ONLY), (index,))
    return pass_on_reach(vector, picked) if layout.dtype.kind == "i" else picked


def write(view: DeviceArray, key: Key, value: Any, name: Any = None) -> None:
    """Record the writing of a DeviceArray or a NumPy scalar to what the key's arrays pick from the view."""
    common_engine((view, value))
    (first, axis, _), *more = key.indices
    lone_mask = not more and first.dtype.kind == "b"
    if lone_mask and value.ndim > 1 and first.shape == view.shape and key.basic in ((_ALL,) * view.ndim, (None,)):
        raise ArgumentTypeError(
            f"boolean array indexing assignment requires a 0 or 1-dimensional input, input has {value.ndim} dimensions"
        )
    if lone_mask and isinstance(first, DeviceArray) and first.shape == view.shape[axis : axis + first.ndim]:
        after = view.ndim - axis - first.ndim
        fits_after = value.ndim <= after and key.position == axis
        if fits_after or value.size == 1:
            # The value is the same wherever the mask is true, so their number is not needed.
            value = fit(value, view.shape[view.ndim - after :] if fits_after else ())
            selection.blend(view, masks.pad(first, after), value)
            return

    picks = picks_of(view, key)
    loop = result_axes(picks, key.position)
    shape = picks.lengths(view.shape, loop)
    value = fit(value, shape)
    check_indices(picks.unchecked)
    if 0 not in shape:
        unique = picks.unique or (value.size > 1 and _distinct_on_host(picks, view.shape))
        target, indices = arrange(view, picks, loop)
        primitives.scatter(target, indices, value, unique=unique)
        routes.remember(name, picks.unchecked, target, indices, target._layout.restride(shape, (0,) * len(shape)))


def fit(value: Any, shape: Shape) -> Any:
    """Check that a value broadcasts to ``shape``, and return it without the leading ones that it has in excess."""
    if not value.ndim or value.shape == shape:
        return value
    layout = value._layout
    extra = max(value.ndim - len(shape), 0)
    wanted = (layout.shape[:extra] if 0 in layout.shape[extra:] else (1,) * extra) + shape
    if any(n not in (1, m) for n, m in zip(reversed(layout.shape), reversed(wanted), strict=False)):
        raise ShapeError(
            f"shape mismatch: value array of shape {layout.shape} could not be broadcast to indexing result "
            f"of shape {shape}"
        )
    if not extra:
        return value
    return value._view(layout.restride(layout.shape[extra:], layout.strides[extra:]), flags=READ_ONLY)


def _distinct_on_host(picks: Picks, shape: Shape) -> bool:
    """Whether the indices are on the host and can cheaply be seen to pick no place twice."""
    if not all(isinstance(each, np.ndarray) for each in picks.arrays):
        return False
    places = np.ravel_multi_index(picks.arrays, [shape[axis] for axis in picks.axes], mode="wrap").ravel()
    if places.size <= _MAX_SORTED:
        places = np.sort(places)
    return bool((places[1:] > places[:-1]).all())
