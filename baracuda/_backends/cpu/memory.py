"""Aligned host memory. A block's bytes stay valid while the block, or any NumPy view of its array, is alive."""

import contextlib
import itertools
import re
import weakref
from collections.abc import Callable
from ctypes import addressof, c_char
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from baracuda._counters import listeners, report
from baracuda._host import total_memory
from baracuda._shortage import advice, collect_garbage, describe
from baracuda.errors import OutOfMemoryError

_ALIGNMENT = 64
_LARGE = 128 << 10  # from here up, malloc may take fresh pages from the system, and each one faults
_MAX_IDLE_BLOCKS = 128
_IDLE_SHARE = 8  # idle blocks hold at most one part in this many of the machine's memory
_MEMORY_FACTS = Path("/proc/meminfo")
_ASK_FROM = 64 << 20  # for a block this large, asking the system what is free costs nothing beside touching it
_BYTE = np.dtype(np.uint8)
_first_byte: Any = c_char.from_buffer  # with addressof, several times as fast as ndarray.ctypes.data

# Keyed by (capacity, serial number), oldest first. Finalizers write to it at any moment and take no lock, so it
# is only iterated as a copy, and an entry belongs to whoever pops it.
_idle: dict[tuple[int, int], np.ndarray] = {}
_serial_numbers = itertools.count()
_capacity = itemgetter(0)


class HostBlock:
    """``nbytes`` bytes at ``ptr``. ``array`` is the same bytes as a uint8 array."""

    __slots__ = ("array", "nbytes", "ptr", "stream")

    def __init__(self, ptr: int, nbytes: int, array: np.ndarray) -> None:
        self.ptr = ptr
        self.nbytes = nbytes
        self.array = array
        self.stream: Any = None


class _Pool:
    """The count of what blocks hold."""

    def __init__(self) -> None:
        self.limit: int | None = None
        # A callback written in C removes each entry, so that no Ctrl-C can put the count out.
        self.live: dict[weakref.ref[HostBlock], int] = {}
        self.at_most = 0  # used and cached: a running total, which is counted anew when it passes the limit
        # Each moves one value out of the pool when memory runs short, or returns False if it has none to move.
        self.spillers: list[Callable[[], bool]] = []

    def used_bytes(self) -> int:
        return sum(self.live.copy().values())

    def cached_bytes(self) -> int:
        return sum(map(_capacity, _idle.copy()))


pool = _Pool()


class _OwnBlock(HostBlock):
    __slots__ = ("__weakref__",)

    def __del__(self) -> None:
        if listeners:
            report("memory", -getattr(self, "nbytes", 0))  # unset if Ctrl-C stopped __init__


class _Span:
    """The base of an array over memory that ``owner`` keeps alive."""

    __slots__ = ("__array_interface__", "owner")

    def __init__(self, ptr: int, nbytes: int, owner: Any) -> None:
        self.owner = owner
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (nbytes,), "data": (ptr, False)}


class _Lease(_Span):
    """A span whose owner becomes idle when the last view goes, which may be later than the block does."""

    __slots__ = ()

    def __del__(self) -> None:
        # At exit, this module's names may have been cleared already.
        if _retire is not None and hasattr(self, "owner"):
            _retire(self.owner)


def allocate(nbytes: int) -> HostBlock:
    """Return uninitialized memory aligned to 64 bytes, or raise OutOfMemoryError."""
    try:
        storage = _storage(nbytes)
    except (MemoryError, ValueError):
        storage = _last_resort(nbytes)
    start = addressof(_first_byte(storage))
    skip = -start % _ALIGNMENT
    array = storage[skip : skip + nbytes] if nbytes < _LARGE else np.asarray(_Lease(start + skip, nbytes, storage))
    if listeners:
        report("memory", nbytes)
    block = _OwnBlock(start + skip, nbytes, array)
    pool.live[weakref.ref(block, pool.live.pop)] = storage.size
    return block


def wrap(ptr: int, nbytes: int, owner: Any) -> HostBlock:
    """Return a block over foreign memory, which keeps ``owner`` alive."""
    address = ptr if nbytes else ptr or _ALIGNMENT  # NumPy takes no null pointer, even to nothing
    return HostBlock(ptr, nbytes, np.asarray(_Span(address, nbytes, owner)))


def release() -> None:
    """Give idle memory back to the system."""
    _idle.clear()


def _storage(nbytes: int) -> np.ndarray:
    if nbytes < _LARGE:
        return _fresh(nbytes + _ALIGNMENT)
    step = 1 << (nbytes.bit_length() - 4)  # eight sizes an octave, so that sizes which drift still find a block
    capacity = -(-nbytes // step) * step + _ALIGNMENT
    for key in reversed(_idle.copy()):
        if key[0] == capacity and (storage := _idle.pop(key, None)) is not None:
            return storage
    return _fresh(capacity)


def _fresh(capacity: int) -> np.ndarray:
    if pool.limit is not None and pool.at_most + capacity > pool.limit:
        used = pool.used_bytes()
        if used + pool.cached_bytes() + capacity > pool.limit:
            release()
        pool.at_most = used + pool.cached_bytes()
        if pool.at_most + capacity > pool.limit:
            raise MemoryError
    if capacity >= _ASK_FROM and capacity > _room():
        raise MemoryError
    pool.at_most += capacity
    return np.empty(capacity, _BYTE)  # NumPy asks the system for huge pages


def _room() -> float:
    """Return the bytes that can still be had. Linux promises more, and then kills the process that touches them."""
    try:
        facts = {name: int(size) << 10 for name, size in re.findall(r"(\w+):\s+(\d+) kB", _MEMORY_FACTS.read_text())}
        ours = total_memory() - pool.used_bytes() - pool.cached_bytes()
        return min(facts["MemAvailable"], ours) + facts["SwapFree"]
    except (OSError, KeyError):
        return float("inf")


def _retire(storage: np.ndarray) -> None:
    room = total_memory() // _IDLE_SHARE
    if storage.size > room:
        return
    _idle[storage.size, next(_serial_numbers)] = storage
    keys = list(_idle.copy())
    excess, surplus = sum(map(_capacity, keys)) - room, len(keys) - _MAX_IDLE_BLOCKS
    for dropped, key in enumerate(keys):
        if excess <= 0 and dropped >= surplus:
            break
        _idle.pop(key, None)
        excess -= key[0]


def _last_resort(nbytes: int) -> np.ndarray:
    while pool.limit is not None and nbytes < pool.limit and any(spill() for spill in pool.spillers):
        with contextlib.suppress(MemoryError):
            return _storage(nbytes)
    collect_garbage()
    release()
    try:
        return _fresh(nbytes + _ALIGNMENT)
    except (MemoryError, ValueError):
        raise OutOfMemoryError(
            f"cannot allocate {nbytes:,} bytes on the CPU, which has {describe(total_memory())} in all: "
            f"{advice(pool.used_bytes(), pool.limit)}"
        ) from None
