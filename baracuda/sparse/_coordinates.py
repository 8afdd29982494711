"""Algorithms on arrays of indices, in array code. Every index is known to be in range, so none is checked."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import full
from baracuda._backends.folds import REDUCE_SEGMENTS, Step, tree_levels
from baracuda._backends.procedures import Procedure
from baracuda._compiler.layout import Shape, intern
from baracuda._ops.table import OPS
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import asarray, cast
from baracuda._routines.joining import concatenate, stack
from baracuda._routines.ranks import order_rows, search, sort_rows
from baracuda._routines.searching import flatnonzero, pick
from baracuda._routines.sorting import order_by_keys
from baracuda.dtypes import BOOL, FLOAT64, INT32, INT64, DType
from baracuda.errors import ShapeError

# One vector of indices for each axis, all of one length.
Coords = tuple[DeviceArray, ...]

MAX_INDEX = (1 << 63) - 1
# From this many entries on, the CPU leaves the array code for whatever is much quicker there.
HOST_FROM = 1 << 14


def suits_host(array: DeviceArray, count: int) -> bool:
    return count >= HOST_FROM and array.device == "cpu"


def index_dtype(greatest: int, *given: DType) -> DType:
    """Return int32, unless a count or the indices that it is to be used with need more."""
    return INT32 if greatest < 1 << 31 and all(np.can_cast(each, INT32) for each in given) else INT64


def typed(array: DeviceArray, dtype: DType) -> DeviceArray:
    return array if array.dtype == dtype else cast(array, dtype)


def numbers(beside: DeviceArray, count: int) -> DeviceArray:
    """Return ``arange(count)`` on another array's device."""
    engine = beside._layout.engine
    check_fits(intern(engine, INT32, (count,)))
    return primitives.positions(engine, (count,))


def filled(beside: DeviceArray, shape: Shape, value: Any = 0, dtype: DType | None = None) -> DeviceArray:
    """Return a constant array on another's device, and by default with its dtype."""
    return full(check_fits(intern(beside._layout.engine, beside.dtype if dtype is None else dtype, shape)), value)


def fetch(*scalars: Any) -> list[int]:
    """Return whole numbers and booleans as ints, with one wait for all that are on a device."""
    pending = [typed(each, INT64) for each in scalars if isinstance(each, DeviceArray)]
    arrived = iter(stack(pending).tolist() if pending else ())
    return [next(arrived) if isinstance(each, DeviceArray) else int(each) for each in scalars]


def picked(coords: Sequence[DeviceArray], places: DeviceArray | None) -> Coords:
    return tuple(each if places is None else pick(each, places) for each in coords)


def put(target: DeviceArray, indices: Sequence[DeviceArray], values: Any) -> DeviceArray:
    """Write ``target[indices] = values``, for vectors of indices that name no place twice, and return the target."""
    layout, rank, count = target._layout, len(indices), indices[0].size
    if count and target.size:
        rest = layout.shape[rank:]
        loop = layout.restride(
            (count, *rest, *layout.shape[:rank]), (0, *layout.strides[rank:], *layout.strides[:rank])
        )
        columns = [each.reshape((count,) + (1,) * len(rest)) for each in indices]
        primitives.scatter(target._view(loop), columns, values, unique=True)
    return target


def elements_at(dense: DeviceArray, coords: Coords) -> DeviceArray:
    """Return ``dense[coords]``, as if the array were broadcast. It has more than one element."""
    layout, coords = dense._layout, coords[len(coords) - dense.ndim :]
    axes = [axis for axis, n in enumerate(layout.shape) if n != 1]
    source = layout.restride(
        (coords[0].size, *[layout.shape[axis] for axis in axes]), (0, *[layout.strides[axis] for axis in axes])
    )
    return primitives.gather(dense._view(source, flags=READ_ONLY), [coords[axis] for axis in axes])


def spread(values: DeviceArray, indices: Sequence[DeviceArray], shape: Shape) -> DeviceArray:
    """Return an array that is zero except at these places."""
    return put(filled(values, shape), indices, values)


def raveled(coords: Sequence[DeviceArray], shape: Shape) -> DeviceArray:
    """Return positions in C order. The dtype follows from the shape."""
    if (size := math.prod(shape)) > MAX_INDEX:
        raise ShapeError(f"an array of shape {shape} has too many elements to number them with 64-bit integers")
    flat = typed(coords[0], dtype := index_dtype(size))
    for index, length in zip(coords[1:], shape[1:], strict=True):
        flat = flat * (length if size else 0) + typed(index, dtype)
    return flat


def unraveled(flat: DeviceArray, shape: Shape, dtype: DType) -> Coords:
    coords = []
    flat = typed(flat, index_dtype(max(math.prod(shape), *shape)))
    for length in shape[:0:-1]:
        quotient = flat // max(length, 1)
        coords.append(flat - quotient * length)
        flat = quotient
    return tuple(typed(each, dtype) for each in (flat, *coords[::-1]))


def keys_of(shape: Shape, *sets: Sequence[DeviceArray]) -> list[DeviceArray]:
    """Return a number for each place in several sets, such that the numbers compare as the places do in C order."""
    if math.prod(shape) <= MAX_INDEX:
        return [raveled(coords, shape) for coords in sets]
    together = [concatenate(axis) for axis in zip(*sets, strict=True)]
    order = order_of(together, shape)
    ranks = spread(heads(picked(together, order)).cumsum(), (order,), order.shape)
    ends = np.cumsum([coords[0].size for coords in sets]).tolist()
    return [ranks[end - coords[0].size : end] for coords, end in zip(sets, ends, strict=True)]


def order_of(coords: Sequence[DeviceArray], shape: Shape) -> DeviceArray:
    """Return the permutation that sorts places into C order, stably."""
    size, count = math.prod(shape), coords[0].size
    if size > MAX_INDEX:
        return order_by_keys(list(coords[::-1]))
    keys, bits = raveled(coords, shape), count.bit_length()
    if suits_host(keys, count) and size << bits <= MAX_INDEX:
        # NumPy has vector instructions for sorting values, and none for finding a stable order.
        return sort_rows(typed(keys, INT64) << bits | numbers(keys, count)) & (1 << bits) - 1
    return order_rows(keys)


def heads(coords: Sequence[DeviceArray]) -> DeviceArray:
    """Return which places differ from the one before."""
    differs = numbers(coords[0], coords[0].size) == 0
    for each in coords:
        differs = differs | (each != primitives.roll(each, (1,)))
    return differs


def offsets_of(counts: DeviceArray) -> DeviceArray:
    """Return where runs of these lengths start, and where the last ends, as int64."""
    return concatenate((filled(counts, (1,), 0, INT64), counts.cumsum(dtype=INT64)))


def _repeat_on_host(out: np.ndarray, offsets: np.ndarray) -> None:
    out[...] = np.repeat(np.arange(offsets.size - 1, dtype=out.dtype), np.diff(offsets))


_REPEAT = Procedure("repeat", _repeat_on_host, NotImplemented)


def owners(offsets: DeviceArray, total: int, dtype: DType = INT64) -> DeviceArray:
    """Return the number of the run that each of ``total`` places lies in."""
    if suits_host(offsets, total):
        return primitives.call(_REPEAT, check_fits(intern(offsets._layout.engine, dtype, (total,))), (offsets,))
    return search(offsets[1:], typed(numbers(offsets, total), offsets.dtype), True, dtype)


def expanded(starts: DeviceArray, counts: DeviceArray) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
    """Lay ranges end to end. Return their offsets, and for each element its range's number and its value. Waits."""
    offsets = offsets_of(counts)
    total = int(counts.sum(dtype=FLOAT64))  # exact for any length that could be stored, and cannot wrap round
    runs = owners(offsets, total)
    return offsets, runs, pick(starts - offsets[:-1], runs) + numbers(starts, total)


def joined(left: Coords, right: Coords, shape: Shape) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
    """Return the pairs of equal places, in order: where each left one's pairs start, and the positions on each side."""
    keys, others = keys_of(shape, left, right)
    order = order_rows(others)
    ordered = pick(others, order)
    if (size := math.prod(shape)) <= keys.size:  # then it is less work to search once for each possible place
        bounds = search(ordered, numbers(keys, size + 1), False)
        first, stop = pick(bounds, keys), pick(bounds[1:], keys)
    else:
        first, stop = search(ordered, keys, False), search(ordered, keys, True)
    offsets, lefts, rights = expanded(first, stop - first)
    return offsets, lefts, pick(order, rights)


def found_in(ordered: DeviceArray, keys: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    """Return where each key is in a sorted vector, and whether it is there at all. If not, the place is only valid."""
    if not ordered.size:
        return filled(keys, keys.shape, 0, INT64), filled(keys, keys.shape, False, BOOL)
    places = search(ordered[:-1], keys, False)
    return places, pick(ordered, places) == keys


class Runs(NamedTuple):
    """A division of a vector into runs, none of them empty."""

    starts: DeviceArray
    lengths: DeviceArray
    levels: int  # of the tree that the longest is reduced by

    @staticmethod
    def at(starts: DeviceArray, total: int) -> "Runs":
        lengths = concatenate((starts[1:], filled(starts, (min(starts.size, 1),), total))) - starts
        longest = total - starts.size + 1
        return Runs(starts, lengths, tree_levels(longest) and tree_levels(int(lengths.max())))

    @staticmethod
    def of(coords: Sequence[DeviceArray]) -> "Runs":
        """Return the runs of equal places. Waits."""
        return Runs.at(flatnonzero(heads(coords)), coords[0].size)

    def reduce(self, name: str, values: DeviceArray) -> DeviceArray:
        """Reduce each run along the first axis with the ufunc of this name, in an order that is always the same."""
        wide, inner = primitives.accumulator(values.dtype), math.prod(values.shape[1:])
        rows = asarray(values, wide, "C").reshape(1, values.shape[0], inner)
        out = intern(values._layout.engine, wide, (1, self.starts.size, inner))
        result = primitives.call(REDUCE_SEGMENTS, out, (rows, self.starts), Step(OPS[name], wide), self.levels)
        return typed(result, values.dtype).reshape(self.starts.size, *values.shape[1:])
