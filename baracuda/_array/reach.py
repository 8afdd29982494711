"""Checking that integer arrays are in range as indices, with as few waits as possible.

An array's reach is the shortest axis that it can index: one more than the greatest of ``i`` and ``-1 - i``. A
buffer keeps bounds on it for one version: that of a view by its layout and offset, and that of all of it by None.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.data_errors import is_captured, raise_if, refuse_indices
from baracuda._array.elementwise import apply, assign, blank
from baracuda._array.intervals import Interval, interval
from baracuda._array.operands import stamp
from baracuda._compiler.layout import intern
from baracuda._engine.buffer import Buffer, Mark
from baracuda._ops.reductions import MAX
from baracuda._ops.table import OPS
from baracuda.dtypes import INT64, UINT64
from baracuda.errors import IndexingError

_MAX_VIEWS = 16
_FEW = 64  # Python finds the extremes of so few sooner than NumPy begins to
# A table that indices keep coming from is measured whole, once that many waits have cost about as much as doing so.
_WAITS_FOR_A_TABLE, _ELEMENTS_FOR_A_WAIT = 3, 1 << 16

_waits: weakref.WeakKeyDictionary[Buffer, tuple[int, int]] = weakref.WeakKeyDictionary()  # a version, and a count


def check_indices(checks: Sequence[tuple[Any, int, int]]) -> None:
    """Given indices on the host or the device, each with the length and number of its axis, raise if any is outside.

    This waits once, unless all are on the host, are in range by the way that they are computed, or have not changed
    since their reach was last known.
    """
    unknown = []
    for check in checks:
        index, length, axis = check
        if not index.size:
            continue
        if isinstance(index, np.ndarray):
            few = index.ravel().tolist() if index.size <= _FEW else (int(index.min()), int(index.max()))
            check_range(min(few), max(few), length, axis)
        elif not fits(index, length):
            unknown.append(check)
    if unknown and is_captured(unknown[0][0]):
        for index, length, axis in unknown:
            error = IndexingError(f"an index is out of bounds for axis {axis} with size {length}")
            if not length:
                raise error
            refuse_indices(_farthest(index) >= length, error)
    elif unknown:
        arrays = [check[0] for check in unknown]
        arrays += _tables_to_measure(arrays)
        versions = [each._buffer.version for each in arrays]
        reaches = _measure(arrays)
        for array, reach, version in zip(arrays, reaches, versions, strict=True):
            promise_reach(array, reach, version)
        for (index, length, axis), reach in zip(unknown, reaches, strict=False):
            if reach > length:
                check_range(*primitives.value_range(_signed(index)), length, axis)


def _tables_to_measure(indices: list[DeviceArray]) -> list[DeviceArray]:
    """Count a wait against each table that these are parts of, or are computed from. Return those that are now due."""
    tables: dict[Buffer, None] = {}

    def note(buffer: Buffer) -> Interval | None:
        known = _known_interval(buffer)
        if known is None and buffer.block is not None and buffer.note is None and buffer.layout.dtype.kind == "i":
            tables[buffer] = None
        return known

    for index in indices:
        interval(index, note)
    due = []
    for buffer in tables:
        version, count = _waits.get(buffer, (-1, 0))
        count = count + 1 if version == buffer.version else 1
        _waits[buffer] = buffer.version, count
        owner, layout = buffer(), buffer.layout
        enough = max(_WAITS_FOR_A_TABLE, layout.size // _ELEMENTS_FOR_A_WAIT)
        if count == enough and type(owner) is DeviceArray and owner._buffer is buffer:
            due.append(owner._view(layout, 0, READ_ONLY))
    return due


def fits(index: DeviceArray, length: int) -> bool:
    """Whether it is certain, with no wait, that an array can index an axis of this length."""
    return _is_known_within(index, length) or is_computed_within(index, -length, length)


def checked_pivots(pivots: DeviceArray, n: int) -> DeviceArray:
    """Raise unless all are rows of a matrix that has ``n``. Return pivots that a library may be given in any case."""
    if is_captured(pivots):
        valid = (pivots >= 0) & (pivots < n)
        raise_if(~valid.all(), IndexingError(f"the pivots must be rows from 0 to {n - 1}"))
        return pivots * valid
    least, greatest = primitives.value_range(pivots)
    if least < 0 or greatest >= n:
        raise IndexingError(f"the pivots must be rows from 0 to {n - 1}, and they range from {least} to {greatest}")
    return pivots


def check_range(least: int, greatest: int, length: int, axis: int) -> None:
    if least < -length or greatest >= length:
        culprit = greatest if greatest >= length else least
        raise IndexingError(f"index {culprit} is out of bounds for axis {axis} with size {length}")


def promise_reach(index: DeviceArray, length: int, version: int | None = None) -> DeviceArray:
    """Return ``index``, noting that it can index an axis of this length, so that doing so needs no wait.

    If another thread could have written to it since that was found, give its buffer's ``version`` from before.
    """
    buffer, layout = index._buffer, index._layout
    if version is None:
        version = buffer.version
    if not buffer.shared and buffer.note is not Mark.BORROWED:
        known = getattr(buffer, "reach", None)
        if known is None or known[0] != version or len(known[1]) >= _MAX_VIEWS:
            known = buffer.reach = version, {}
        whole = layout.dense and layout.size == buffer.layout.size and layout.dtype == buffer.layout.dtype
        known[1][None if whole else (layout, index._offset)] = length
    return index


def pass_on_reach(source: DeviceArray, picked: DeviceArray) -> DeviceArray:
    """Return ``picked``, a new array of some of the source's signed integers, with their reach if that is known."""
    if reach := _whole_reach(source, source._buffer.version):
        picked._buffer.reach = 0, {None: reach}
    return picked


def extend_reach(target: DeviceArray, value: DeviceArray | int) -> None:
    """Keep the reach of signed integers across the one write, of this value, that has just been recorded.

    A table of positions that is filled a row at a time can then be followed with no wait.
    """
    buffer = target._buffer
    version = buffer.version
    if before := _whole_reach(target, version - 1):
        if isinstance(value, DeviceArray):
            added = _whole_reach(value, version - 1 if value._buffer is buffer else value._buffer.version)
        else:
            added = max(value + 1, -value)
        if 0 < added <= 1 << (8 * target._layout.dtype.itemsize - 1):  # or a cast has changed it
            buffer.reach = version, {None: max(before, added)}


def _whole_reach(array: DeviceArray, version: int) -> int:
    """Return a bound for all of the buffer at this version, if the array reads it as signed integers; or else zero."""
    buffer, layout = array._buffer, array._layout
    known = getattr(buffer, "reach", None)
    if known is None or known[0] != version or buffer.shared or buffer.note is Mark.BORROWED:
        return 0
    plain = layout.dtype is buffer.layout.dtype and layout.dtype.kind == "i" and layout.engine.capture is None
    return known[1].get(None, 0) if plain else 0


def _is_known_within(index: DeviceArray, length: int) -> bool:
    buffer, layout = index._buffer, index._layout
    if 1 << (8 * layout.dtype.itemsize - (layout.dtype.kind == "i")) <= length:
        return True
    if (section := layout.engine.capture) is not None and buffer not in section.made:
        return False  # it may hold anything at a replay
    known = getattr(buffer, "reach", None)
    if known is None or known[0] != buffer.version or buffer.shared or buffer.note is Mark.BORROWED:
        return False
    if layout.dtype == buffer.layout.dtype and known[1].get(None, length + 1) <= length:
        return True
    return known[1].get((layout, index._offset), length + 1) <= length


def is_computed_within(index: DeviceArray, start: int, stop: int) -> bool:
    """Whether the operations that are to compute an array, if they are still pending, keep it in this range."""
    if index._layout.engine.capture is not None or not stamp(index):
        return False
    version = index._buffer.version
    least, greatest = interval(index, _known_interval)
    if start <= least and greatest < stop:
        promise_reach(index, max(greatest + 1, -least), version)
        return True
    return False


def _known_interval(buffer: Buffer) -> Interval | None:
    known = getattr(buffer, "reach", None)
    if known is None or known[0] != buffer.version or buffer.shared or buffer.note is Mark.BORROWED:
        return None
    reach = known[1].get(None)
    # A reach says nothing of the largest uint64s, which count as negative.
    return None if reach is None or buffer.layout.dtype == UINT64 else (-reach, reach - 1)


def _signed(index: DeviceArray) -> DeviceArray:
    # Indices are cast to int64, here as in NumPy, which makes the largest uint64s negative.
    return apply(OPS["copy"], (index,), None, INT64, "unsafe") if index.dtype == UINT64 else index


def _farthest(index: DeviceArray) -> DeviceArray:
    layout = index._layout
    if 0 in layout.strides:
        shape = tuple(n if stride else 1 for n, stride in zip(layout.shape, layout.strides, strict=True))
        index = index._view(layout.restride(shape, layout.strides), flags=READ_ONLY)
    index = _signed(index)
    if index.dtype.kind == "i":
        index = apply(OPS["maximum"], (index, ~index))
    return primitives.reduce(MAX, index, tuple(range(index.ndim)), index.dtype)


def _measure(indices: list[DeviceArray]) -> list[int]:
    if len(indices) == 1:
        return [int(_farthest(indices[0])) + 1]
    engine = indices[0]._layout.engine
    together = blank(intern(engine, INT64, (len(indices),)))
    for position, index in enumerate(indices):
        assign(together._view(intern(engine, INT64, ()), position * INT64.itemsize), _farthest(index))
    return [each + 1 for each in together.get().tolist()]
