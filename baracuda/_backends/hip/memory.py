"""An AMD GPU's memory: a caching pool.

All work goes to one stream, and runs in order, so the next allocation can take a dropped block without waiting.
"""

import ctypes
from typing import Any

from baracuda import _counters
from baracuda._driver.memory import rounded
from baracuda._interrupts import uninterrupted
from baracuda._shortage import advice, collect_garbage, describe
from baracuda.bindings import hip
from baracuda.errors import OutOfMemoryError

_CACHED_SHARE = 4  # before asking the runtime for more, the cache is emptied if it is above this fraction of the device


class Block:
    """Pooled memory, which returns to the pool when the last reference is dropped."""

    __slots__ = ("_home", "nbytes", "ptr", "stream")

    def __init__(self, ptr: int, nbytes: int, home: list[int]) -> None:
        self.ptr = ptr
        self.nbytes = nbytes
        self.stream = None
        self._home = home

    def __del__(self, counters: Any = _counters) -> None:  # bound early, since globals vanish at exit
        self._home.append(self.ptr)
        if counters.listeners:
            counters.report("memory", -self.nbytes)


class Pool:
    """Each block is its own ``hipMalloc``. Callers hold the device's lock; a block that is dropped needs none."""

    def __init__(self, name: str, total: int) -> None:
        self.limit: int | None = None
        self._name = name
        self._total = total
        self._reserved = 0
        self._free: dict[int, list[int]] = {}  # addresses, by size
        self._runtime = hip.library()

    @uninterrupted
    def allocate(self, nbytes: int) -> Block:
        size = rounded(nbytes)
        home = self._free.setdefault(size, [])
        block = Block(home.pop() if home else self._obtain(nbytes, size), nbytes, home)
        if _counters.listeners:
            _counters.report("memory", nbytes)
        return block

    def cached_bytes(self) -> int:
        return sum(size * len(addresses) for size, addresses in self._free.copy().items())

    def used_bytes(self) -> int:
        return self._reserved - self.cached_bytes()

    @uninterrupted
    def release(self) -> None:
        """Give the runtime every free block. ``hipFree`` waits for the work that is queued."""
        for size, addresses in self._free.copy().items():
            while addresses:
                self._reserved -= size
                hip.check(self._runtime.hipFree(addresses.pop()), "freeing device memory")

    def _obtain(self, nbytes: int, size: int) -> int:
        if size <= self._total:
            if self._reserved > self._total // _CACHED_SHARE and self.cached_bytes() > self._total // _CACHED_SHARE:
                self.release()
            if ptr := self._reserve(size):
                return ptr
            self.release()
            if ptr := self._reserve(size):
                return ptr
            collect_garbage()
            self.release()
            if ptr := self._reserve(size):
                return ptr
        raise OutOfMemoryError(
            f"cannot allocate {describe(nbytes)} on {self._name}: it has {describe(self._total)}, and "
            f"{advice(self.used_bytes(), self.limit)}"
        )

    def _reserve(self, size: int) -> int:
        """Return an address, or 0 if there is no memory."""
        if self.limit is not None and self._reserved + size > self.limit:
            return 0
        ptr = ctypes.c_void_p()
        status = self._runtime.hipMalloc(ctypes.byref(ptr), size)
        if status == hip.Status.OutOfMemory:
            self._runtime.hipGetLastError()  # or another library in this process would take it for its own
            return 0
        hip.check(status, f"allocating {size} bytes")
        self._reserved += size
        return ptr.value or 0
