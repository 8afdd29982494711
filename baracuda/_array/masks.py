"""Counting boolean arrays, and telling whether two are equal, with as few waits as possible."""

import functools
import math
import weakref
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray, record
from baracuda._array.transfer import read_item
from baracuda._compiler.by_size import Memo
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._compiler.liveness import PRECAUTION
from baracuda._compiler.site import Input, Kind, Site, Source
from baracuda._compiler.template import Template
from baracuda._engine.buffer import Buffer, Mark, TapeEntry
from baracuda._ops.reductions import SUM
from baracuda.dtypes import BOOL, DType

# How many pairs of entries are compared before it is left to the device to say whether two masks are equal.
_MAX_COMPARED = 32
_THINNING_FROM = 3  # masks in a row
_MAX_THINNED = 32  # selections by one mask. More are a loop that keeps its mask, and gains from fusing
_SETTINGS = attrgetter("kind", "fresh", "inputs", "result", "detail")


# Two masks with equal identities have equal elements: the buffer, its version, the shape, strides and offset, and any
# capture, since what is known outside a graph may not hold when it is replayed. The layout itself would not do, as a
# flush in the middle of a statement may forget it.
Identity = tuple[Buffer, int, Shape, Shape, int, Any]


def identify(mask: DeviceArray) -> Identity | None:
    """Return None if another library could write to the mask without our knowing."""
    buffer = mask._buffer
    if buffer.shared or buffer.note is Mark.BORROWED:
        return None
    layout = mask._layout
    return buffer, buffer.version, layout.shape, layout.strides, mask._offset, layout.engine.capture


class Thinning:
    """Recognizes a loop that keeps dropping elements: each mask is counted, and as long as the last one's count.

    Leaving its selections uncounted would save no wait, and it costs more than the selecting does.
    """

    def __init__(self) -> None:
        self._score = 0
        self._size = self._count = 0  # of the last mask that was counted
        self._uncounted = False  # whether a snapshot has been taken since
        self._selections = 0  # made at once since

    def note_snapshot(self) -> None:
        if self._uncounted:
            self._score = 0
        self._uncounted = True

    def note_selection(self) -> None:
        self._selections += 1
        if self._selections >= _MAX_THINNED:
            self._score = 0

    def note_count(self, size: int, count: int) -> None:
        self._selections = 0
        self._score = min(self._score + (1 if count < size else -1), 2 * _THINNING_FROM) if size == self._count else 0
        self._score, self._size, self._count, self._uncounted = max(self._score, 0), size, count, False

    def expects(self, mask: DeviceArray) -> bool:
        """Whether this is the loop's next mask, or its last one again."""
        if self._score < _THINNING_FROM or self._uncounted:
            return False
        size = mask._layout.size
        return size == self._count or (size == self._size and _known_count(identify(mask)) is not None)


thinning = Thinning()
_counts: weakref.WeakKeyDictionary[Buffer, tuple[Any, int]] = weakref.WeakKeyDictionary()


def count_true(mask: DeviceArray) -> int:
    """Return how many elements of a boolean array are true. This waits, unless it is unchanged since last time."""
    return _count(mask, identify(mask))


def _count(mask: DeviceArray, identity: Identity | None) -> int:
    if not (size := mask._layout.size):
        return 0
    if (count := _known_count(identity)) is not None:
        return count
    count = read_item(primitives.reduce(SUM, mask, tuple(range(mask.ndim)), primitives.counting_dtype(size)))
    if identity is not None:
        _counts[identity[0]] = identity[1:], count
    thinning.note_count(size, count)
    return count


def _known_count(identity: Identity | None) -> int | None:
    known = identity and _counts.get(identity[0])
    return known[1] if identity and known and known[0] == identity[1:] else None


def nonzero_positions(mask: DeviceArray) -> DeviceArray:
    """Return the flat int64 positions, in C order, at which a boolean array is true."""
    return primitives.compress(None, mask, count_true(mask))


def pad(mask: DeviceArray, axes: int) -> DeviceArray:
    """Return a view with more axes, of length one, at the end."""
    layout = mask._layout
    if not axes:
        return mask
    return mask._view(layout.restride(layout.shape + (1,) * axes, layout.strides + (0,) * axes), flags=READ_ONLY)


def frozen(array: DeviceArray, dense: Layout, seen_as: Layout) -> DeviceArray:
    """Return a copy, with the layout ``dense`` and then relabelled, that is made in case the array changes."""
    result = record(frozen_site[array._layout, dense], (array._buffer,), (0, array._offset), ())
    result._layout = seen_as
    return result


@Memo
def frozen_site(layout: Layout, dense: Layout) -> Site:
    return _freezing(dense.dtype, layout.dtype).site(dense, (layout,))


@functools.cache
def _freezing(*dtypes: DType) -> Template:
    return Template(PRECAUTION, (Input(Source.ARRAY, dtypes[0]),), dtypes)


@Memo
def _flattening(mask: Layout) -> tuple[Site, Layout]:
    return frozen_site[mask, intern(mask.engine, BOOL, mask.shape)], intern(mask.engine, BOOL, (mask.size,))


class Snapshot:
    """A mask as it was at one moment, flattened. The copy is only recorded, and is seldom stored."""

    __slots__ = ("__weakref__", "_count", "_identity", "flat")

    def __init__(self, mask: DeviceArray, identity: Identity | None) -> None:
        site, flat = _flattening[mask._layout,]
        self.flat = record(site, (mask._buffer,), (0, mask._offset), ())
        self.flat._layout = flat
        self._identity = identity
        self._count: int | None = None

    def count(self) -> int:
        if self._count is None:
            mask = self.flat
            if self._identity is not None:
                buffer, _, shape, strides, offset, _ = self._identity
                owner, layout = buffer(), mask._layout.restride(shape, strides)
                if owner is not None and self.is_of(original := owner._view(layout, offset, READ_ONLY)):
                    mask = original  # which is read in its own order
            self._count = _count(mask, self._identity)
        return self._count

    def along(self, axis: int, ndim: int) -> DeviceArray:
        """Return a view with ``ndim`` axes, of which all but ``axis`` have length one."""
        flat = self.flat
        if ndim == 1:
            return flat
        shape = (1,) * axis + flat.shape + (1,) * (ndim - axis - 1)
        return flat._view(intern(flat._layout.engine, BOOL, shape), flags=READ_ONLY)

    def is_of(self, mask: DeviceArray) -> bool:
        """Whether it was taken of this very mask, which has not changed since."""
        return self._identity is not None and self._identity == identify(mask)

    def equals(self, other: "Snapshot") -> bool:
        """This waits, unless both were computed in the same way, as in ``x[x < 0] = -x[x < 0]``.

        Either way the answer follows from the elements alone, so that it is the same whenever the tape was cut.
        """
        if self is other or (self._identity is not None and self._identity == other._identity):
            return True
        mine, theirs = self.flat, other.flat
        engine = mine._layout.engine
        if mine.shape != theirs.shape or theirs._layout.engine is not engine:
            return False
        with engine.lock:
            if _computed_alike(list(engine.tape), mine._buffer, theirs._buffer):
                return True
        return not primitives.reduce(SUM, mine != theirs, (0,), BOOL)


_latest: list[Callable[[], Snapshot | None]] = [lambda: None]


def snapshot(mask: DeviceArray) -> Snapshot:
    """The selections in one expression share a snapshot, if their mask is the same array."""
    found, identity = _latest[0](), identify(mask)
    if found is None or identity is None or found._identity != identity:
        found = Snapshot(mask, identity)
        _latest[0] = weakref.ref(found)
        thinning.note_snapshot()
    return found


def last_write(tape: list[TapeEntry], buffer: Buffer, before: int) -> int:
    """Return the place of the last entry before that one to write to a buffer, or -1."""
    for place in range(before - 1, -1, -1):
        if tape[place][1] is buffer:
            return place
    return -1


def _computed_alike(tape: list[TapeEntry], a: Buffer, b: Buffer) -> bool:
    pairs = [(a, len(tape), b, len(tape))]
    for _ in range(_MAX_COMPARED):
        if not pairs:
            return True
        a, a_read, b, b_read = pairs.pop()
        a_written, b_written = last_write(tape, a, a_read), last_write(tape, b, b_read)
        if a is b and a_written == b_written:
            continue
        if min(a_written, b_written) < 0:
            return False
        site, _, inputs, offsets, scalars = tape[a_written]
        other = tape[b_written]
        if not site.fresh or site.kind is Kind.CALL or (site is not other[0] and not _same_work(site, other[0])):
            return False
        if offsets != other[3] or not all(map(_same_scalar, scalars, other[4])):
            return False
        pairs += ((mine, a_written, theirs, b_written) for mine, theirs in zip(inputs, other[2], strict=True))
    return False


def _same_work(a: Site, b: Site) -> bool:
    """Whether one site is the other, made again after a flush forgot it."""
    if a.op is not b.op or _SETTINGS(a) != _SETTINGS(b):
        return False
    return a.out.equals(b.out) and all(map(Layout.equals, a.reads, b.reads))


def _same_scalar(a: Any, b: Any) -> bool:
    """The two zeros are equal, but differ. A number reaches the tape as it was written, or converted."""
    if isinstance(a, int | float) and isinstance(b, int | float):
        return a == b and math.copysign(1, a) == math.copysign(1, b)
    return repr(a) == repr(b)
