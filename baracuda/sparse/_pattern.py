"""Which places of a sparse array are stored.

A pattern's indices are valid, and nothing ever writes to them: users only see copies. So arrays may share a pattern,
and whatever is worked out from it holds for as long as it lives.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import outside_capture
from baracuda._array.masks import count_true
from baracuda._compiler.layout import Shape
from baracuda._routines.conversion import asarray
from baracuda._routines.ranks import search
from baracuda._routines.searching import flatnonzero, pick
from baracuda.sparse._coordinates import (
    Coords,
    Runs,
    fetch,
    filled,
    heads,
    index_dtype,
    keys_of,
    numbers,
    order_of,
    owners,
    picked,
    put,
    spread,
    typed,
)

_Known = TypeVar("_Known")
# Or else a loop of ``B = B.tocsc().tocsr()`` would chain all of its patterns to the first.
_MAX_DEPTH = 3


class Plan(NamedTuple):
    """A new pattern, and how to get its values from the old one's: take them in an order, and add up runs."""

    pattern: Any
    order: DeviceArray | None = None
    runs: Runs | None = None

    def apply(self, values: DeviceArray) -> DeviceArray:
        values = values if self.order is None else pick(values, self.order)
        return values if self.runs is None else self.runs.reduce("add", values)


class Pattern:
    """``sorted`` and ``canonical`` are what is known already. What is not is found when asked, which waits."""

    __slots__ = (
        *("__weakref__", "_cache", "_canonical", "_failures", "_holder", "_sorted"),
        *("arrays", "dtype", "nnz", "shape"),
    )

    def __init__(
        self, arrays: Sequence[DeviceArray], shape: Shape, sorted: bool | None = None, canonical: bool | None = None
    ) -> None:
        self.nnz = arrays[0].size
        self.dtype = index_dtype(max(self.nnz, *shape), *[each.dtype for each in arrays])
        self.arrays = tuple(asarray(each, self.dtype, "C") for each in arrays)
        self.shape = shape
        self._canonical = True if self.nnz < 2 else False if sorted is False else canonical
        self._sorted = True if self._canonical else sorted
        self._cache: dict[Any, Any] = {}
        self._failures = _counters.failures
        self._holder: weakref.ref[Pattern] | None = None

    @property
    def cache(self) -> dict[Any, Any]:
        """What has been worked out since any array last failed. Take it before making what is to be kept in it."""
        if self._failures != _counters.failures:
            self._cache, self._failures = {}, _counters.failures
        return self._cache

    @property
    def coords(self) -> Coords:
        """The place of each entry."""
        return self.arrays

    @property
    def sorted(self) -> bool:
        """Whether the entries are in C order."""
        if self._sorted is None:
            self._inspect()
        return bool(self._sorted)

    @property
    def canonical(self) -> bool:
        """Whether the entries are in C order, and no two have the same place."""
        if self._canonical is None:
            self._inspect()
        return bool(self._canonical)

    def _inspect(self) -> None:
        with outside_capture(*self.arrays):
            *outer, last = self.coords
            falls, repeats = last[1:] < last[:-1], last[1:] == last[:-1]
            for each in reversed(outer):
                level = each[1:] == each[:-1]
                falls, repeats = (each[1:] < each[:-1]) | (level & falls), level & repeats
            fell, repeated = fetch(falls.any(), repeats.any())
        self._sorted, self._canonical = not fell, not fell and not repeated

    def order_kept(self) -> dict[str, Any]:
        """Return what is known of a pattern that has some of these entries, in the same order."""
        return {"sorted": self._sorted or None, "canonical": self._canonical or None}

    def remember(self, key: Hashable, make: Callable[[], _Known]) -> _Known:
        """Return what ``make`` gave the first time. It must not refer to this pattern, or both would outlive use."""
        cache = self.cache
        known = cache.get(key)
        if known is None:
            with outside_capture(*self.arrays):
                known = make()
            derived = known.pattern if isinstance(known, Plan) else known
            if isinstance(derived, Pattern):
                if self._depth() >= _MAX_DEPTH:
                    return known
                derived._holder = weakref.ref(self)
            cache[key] = known
        return known

    def _depth(self) -> int:
        """Return how many patterns keep this one alive, each in the cache of the next."""
        holder = self._holder and self._holder()
        return 1 + holder._depth() if holder else 0

    @classmethod
    def of(cls, coords: Coords, shape: Shape, **known: Any) -> Self:
        """Return the pattern with these places, which are sorted along the first axis if it is to be compressed."""
        return cls(coords, shape, **known)

    def _taken(self, places: DeviceArray) -> Sequence[DeviceArray]:
        return picked(self.arrays, places)

    def _interleaved(self, other: Self, slots: Coords) -> Sequence[DeviceArray]:
        return [_interleaved(pair, slots) for pair in zip(self.arrays, other.arrays, strict=True)]

    def kept(self, mask: DeviceArray) -> Plan:
        """Drop the entries where a mask is false. Waits."""
        if count_true(mask) == self.nnz:
            return Plan(self)
        places = flatnonzero(mask)
        return Plan(type(self)(self._taken(places), self.shape, **self.order_kept()), places)

    def tidied(self, merge: bool = True) -> Plan:
        """Sort the entries, and with ``merge``, join those that have the same place."""
        if self.canonical if merge else self.sorted:
            return Plan(self)
        coords, runs = self.coords, None
        order = None if self._sorted else order_of(coords, self.shape)
        coords = picked(coords, order)
        if merge and (starts := flatnonzero(heads(coords))).size < self.nnz:
            coords, runs = picked(coords, starts), Runs.at(starts, self.nnz)
        return Plan(self.of(coords, self.shape, sorted=True, canonical=merge or None), order, runs)

    def merged(self, other: Self) -> tuple[Self, DeviceArray, DeviceArray]:
        """Return a pattern as long as two canonical ones together, and the slot in it of each one's entries.

        Entries with the same place share a slot and leave the next one unused, so the result is only fit for ``kept``.
        """
        mine, theirs = keys_of(self.shape, self.coords, other.coords)
        slots = (
            search(theirs, mine, False) + numbers(mine, mine.size),
            search(mine, theirs, False) + numbers(mine, theirs.size),
        )
        return type(self)(self._interleaved(other, slots), self.shape, canonical=True), *slots


def _interleaved(pair: Sequence[DeviceArray], slots: Coords) -> DeviceArray:
    dtype = index_dtype(0, pair[0].dtype, pair[1].dtype)
    first = spread(typed(pair[0], dtype), slots[:1], (pair[0].size + pair[1].size,))
    return put(first, slots[1:], typed(pair[1], dtype))


class Compressed(Pattern):
    """The pattern of CSR, of CSC's transpose, or of BSR's blocks. Its arrays are ``indices`` and ``indptr``."""

    __slots__ = ("indices", "indptr")

    def __init__(
        self, arrays: Sequence[DeviceArray], shape: Shape, sorted: bool | None = None, canonical: bool | None = None
    ) -> None:
        super().__init__(arrays, shape, sorted, canonical)
        self.indices, self.indptr = self.arrays

    @property
    def coords(self) -> Coords:
        if self.shape[0] == 1:
            return filled(self.indices, (self.nnz,)), self.indices
        return owners(self.indptr, self.nnz, self.dtype), self.indices

    @classmethod
    def of(cls, coords: Coords, shape: Shape, **known: Any) -> Self:
        majors, indices = coords
        dtype = index_dtype(max(majors.size, *shape), majors.dtype, indices.dtype)
        indptr = search(majors, typed(numbers(majors, shape[0] + 1), dtype), False, dtype)
        return cls((indices, indptr), shape, **known)

    @classmethod
    def grouping(cls, coords: Coords, shape: Shape, **known: Any) -> Plan:
        """Gather entries by their first index. Those that share it keep their order."""
        order = order_of(coords[:1], shape[:1])
        return Plan(cls.of(picked(coords, order), shape, **known), order)

    def transposed(self) -> Plan:
        return self.remember(
            "transposed",
            lambda: self.grouping(self.coords[::-1], self.shape[::-1], sorted=True, canonical=self._canonical or None),
        )

    def _taken(self, places: DeviceArray) -> Sequence[DeviceArray]:
        return pick(self.indices, places), search(places, self.indptr, False, self.dtype)

    def _interleaved(self, other: Self, slots: Coords) -> Sequence[DeviceArray]:
        dtype = index_dtype(self.nnz + other.nnz, self.dtype, other.dtype)
        return _interleaved((self.indices, other.indices), slots), typed(self.indptr, dtype) + other.indptr
