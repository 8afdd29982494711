"""Device memory: a caching, stream-ordered pool, and blocks that other libraries own.

A dropped block goes on a free list of the stream that used it last. Work on that stream runs in order, so the next
allocation there can take it without waiting. The fast paths take no lock: ``list.pop`` and ``append`` are atomic.
"""

import bisect
import contextlib
import sys
import threading
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from baracuda import _counters
from baracuda._driver import status
from baracuda._driver.status import check
from baracuda._driver.stream import LEGACY, Stream, take_all
from baracuda._interrupts import Hold, rerunnable, uninterrupted
from baracuda._shortage import advice, collect_garbage, describe
from baracuda.errors import OutOfMemoryError

if TYPE_CHECKING:
    from baracuda._driver.device import Context

ALIGNMENT = 256
LARGEST_CARVED = 1 << 20
SLAB_BYTES = 4 << 20

_DRIVER_PAGE = 2 << 20
_COARSEST_STEP = 64 << 20
_CACHED_SHARE = 4  # before asking the driver for more, the cache is cut to this fraction of the device


def _step(bits: int) -> int:
    """Eight sizes to each doubling, so that sizes that keep changing still meet cached blocks."""
    finest = ALIGNMENT if 1 << bits <= LARGEST_CARVED else _DRIVER_PAGE
    return min(max((1 << bits) // 16, finest), _COARSEST_STEP)


_MASKS = tuple(_step(bits) - 1 for bits in range(65))


def rounded(nbytes: int) -> int:
    """Return the size of the block that serves a request."""
    last = max(nbytes, 1) - 1
    return (last | _MASKS[min(last.bit_length(), 64)]) + 1


class Block:
    """Pooled memory, which returns to the pool when the last reference is dropped."""

    __slots__ = ("_size", "nbytes", "ptr", "stream")

    # ``Pool.allocate`` sets these, the address last.
    nbytes: int
    stream: Stream
    _size: int
    ptr: int

    def __del__(self, counters: Any = _counters) -> None:  # bound early, since globals vanish at exit
        try:
            self.stream.free_lists[self._size].append(self.ptr)
        except AttributeError:  # it never got an address
            return
        if counters.listeners:
            counters.report("memory", -self.nbytes)


class ForeignBlock:
    """Another library's memory. Its owner outlives both this object and the work that was queued on it."""

    __slots__ = ("nbytes", "ptr", "stream")

    # Not an attribute of the block: the collector finalizes all that a dead cycle refers to, in no set order.
    _owners: ClassVar[dict[int, object]] = {}

    def __init__(self, ptr: int, nbytes: int, stream: Stream, owner: object) -> None:
        self.ptr = ptr
        self.nbytes = nbytes
        self.stream = stream
        self._owners[id(self)] = owner

    @rerunnable
    def __del__(self, exiting: Any = sys.is_finalizing) -> None:
        if exiting() or status.process.forked or id(self) not in self._owners:
            return
        context = self.stream.context
        # Any other stream could be closed by another thread in the middle of the query.
        if self.stream.raw != LEGACY or not context.legacy_is_idle():
            context.chores.append(partial(context.hold, self._owners[id(self)], self.stream))
        del self._owners[id(self)]


class Pool:
    """One device's memory. Small blocks are carved from slabs; each large one is its own ``cuMemAlloc``."""

    def __init__(self, context: "Context", total: int) -> None:
        self.cache_limit = total // _CACHED_SHARE
        self.limit: int | None = None  # on reserved_bytes
        self.reserved_bytes = 0
        self.peak_bytes = 0  # the most that reserved_bytes has been
        # Each moves one value off the device when memory runs short, or returns False if it has none to move.
        self.spillers: list[Callable[[], bool]] = []
        self._context = context
        self._total = total
        self._lock = threading.RLock()
        self._carved: dict[int, int] = {}  # bytes handed out so far, by the slab's address
        self._open_slab: int | None = None

    def allocate(self, nbytes: int, stream: Stream) -> Block:
        """Return memory that work queued on ``stream`` from now on may use."""
        block = Block()
        block.nbytes, block.stream = nbytes, stream
        try:
            last = nbytes - 1
            block._size = size = (last | _MASKS[last.bit_length()]) + 1  # rounded(nbytes), without the call
            (block.ptr,) = map(list.pop, (stream.free_lists[size],))  # after a call of pop, Ctrl-C could lose it
        except LookupError:
            if stream.capture is not None:  # such a stream has no free memory but the graph's
                return stream.capture.allocate(nbytes)
            with Hold():
                block._size = size = rounded(nbytes)
                block.ptr = self._obtain(nbytes, size, stream)
        if _counters.listeners:
            _counters.report("memory", nbytes)
        return block

    def cached_bytes(self) -> int:
        """Return the bytes that are reserved from the driver, and in no live block."""
        with self._lock:
            uncarved = sum(SLAB_BYTES - carved for carved in self._carved.values())
            return uncarved + sum(size * len(addresses) for _, size, addresses in self._free_lists())

    def used_bytes(self) -> int:
        with self._lock:
            return self.reserved_bytes - self.cached_bytes()

    @uninterrupted
    def release(self) -> None:
        """Give the driver every free large block, and every slab with no live block. Waits for the device."""
        self._context.chores.extend(self._context.reclaimers)
        self._context.tidy()
        with self._lock:
            taken = [(stream, size, take_all(addresses)) for stream, size, addresses in self._free_lists()]
            self._context.synchronize()
            for _, size, addresses in taken:
                if size > LARGEST_CARVED:
                    for ptr in addresses:
                        self._free(ptr, size)
            self._release_slabs([entry for entry in taken if entry[1] <= LARGEST_CARVED])

    def committed_bytes(self) -> int:
        """Return what is in use, and the slabs' free space, which no large block can have."""
        spare = sum(size * len(addresses) for _, size, addresses in self._free_lists() if size > LARGEST_CARVED)
        return self.reserved_bytes - spare

    def _free_lists(self) -> list[tuple[Stream, int, list[int]]]:
        streams = self._context.streams.copy()
        return [(stream, *entry) for stream in streams for entry in stream.free_lists.copy().items()]

    def _release_slabs(self, taken: list[tuple[Stream, int, list[int]]]) -> None:
        slabs = sorted(self._carved)

        def slab_of(ptr: int) -> int:
            return slabs[bisect.bisect_right(slabs, ptr) - 1]

        free: Counter[int] = Counter()
        for _, size, addresses in taken:
            for ptr in addresses:
                free[slab_of(ptr)] += size
        for slab in slabs:
            if free[slab] == self._carved[slab]:
                del self._carved[slab]
                if slab == self._open_slab:
                    self._open_slab = None
                self._free(slab, SLAB_BYTES)
        for stream, size, addresses in taken:
            kept = [ptr for ptr in addresses if slab_of(ptr) in self._carved]
            stream.free_lists[size].extend(kept)

    def _obtain(self, nbytes: int, size: int, stream: Stream) -> int:
        if size <= self._total:
            if ptr := self._try_obtain(size, stream):
                return ptr
            if self.spillers and (ptr := self._obtain_by_spilling(size, stream)):
                return ptr
            self.release()
            if ptr := self._try_obtain(size, stream):
                return ptr
            collect_garbage()
            self._context.bind()
            self._context.synchronize()
            self._context.tidy()
            self.release()
            if ptr := self._try_obtain(size, stream):
                return ptr
        free, total = self._context.memory_info()
        raise OutOfMemoryError(
            f"cannot allocate {describe(nbytes)} on cuda:{self._context.ordinal}: {describe(free)} of its "
            f"{describe(total)} are free, and {advice(self.used_bytes(), self.limit)}"
        )

    def _obtain_by_spilling(self, size: int, stream: Stream) -> int:
        """A pool that spills is full as a rule, so it avoids ``release``, which also drops the libraries' handles."""
        needed = size if size > LARGEST_CARVED else SLAB_BYTES
        if self.limit is not None and needed > self.limit:
            return 0
        if not self._trim(needed) and self.cached_bytes() > max(needed, self.reserved_bytes // _CACHED_SHARE):
            self.release()  # slabs hold it
        while not (ptr := self._try_obtain(size, stream)):
            if not self._trim(needed) and not any(spill() for spill in self.spillers):
                break
        return ptr

    def _trim(self, needed: int) -> bool:
        """Give the driver just enough free large blocks to reserve ``needed`` more bytes, if there are enough."""
        with self._lock:
            excess = 0 if self.limit is None else self.reserved_bytes + needed - self.limit
            if excess <= 0:
                excess = needed  # it is the driver that has no more
            large = [(size, addresses) for _, size, addresses in self._free_lists() if size > LARGEST_CARVED]
            if sum(size * len(addresses) for size, addresses in large) < excess:
                return False
            taken = []
            for size, addresses in sorted(large, key=lambda entry: entry[0]):
                with contextlib.suppress(IndexError):
                    while excess > 0:
                        taken.append((addresses.pop(), size))
                        excess -= size
            self._context.synchronize()
            for ptr, size in taken:
                self._free(ptr, size)
            return True

    def _try_obtain(self, size: int, stream: Stream) -> int:
        """Return an address, or 0 if the driver has no memory."""
        if ptr := _pop(stream, size):
            return ptr
        # Memory ends on the last stream of a pipeline, and closed streams leave theirs to the legacy one. It is taken
        # only from one that is idle, since waiting would undo the point of a second stream.
        for other in self._context.streams.copy():
            if ptr := _pop(other, size):
                if other.is_known_idle():
                    return ptr
                other.free_lists[size].append(ptr)
        with self._lock:
            return self._carve(size) if size <= LARGEST_CARVED else self._reserve(size)

    def _carve(self, size: int) -> int:
        slab = self._open_slab
        if slab is None or self._carved[slab] + size > SLAB_BYTES:
            slab = self._reserve(SLAB_BYTES)
            if not slab:
                return 0
            self._carved[slab] = 0
            self._open_slab = slab
        self._carved[slab] += size
        return slab + self._carved[slab] - size

    def _reserve(self, size: int) -> int:
        if self.reserved_bytes > self.cache_limit and self.cached_bytes() > self.cache_limit:
            self.release()
        if self.limit is not None and self.reserved_bytes + size > self.limit:
            return 0
        result = self._context.cuda.cuMemAlloc(size)
        if result[0] == status.OUT_OF_MEMORY:
            return 0
        ptr = int(check(result, f"allocating {size} bytes"))
        self.reserved_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.reserved_bytes)
        return ptr

    def _free(self, ptr: int, size: int) -> None:
        self.reserved_bytes -= size
        check(self._context.cuda.cuMemFree(ptr), "freeing device memory")


def _pop(stream: Stream, size: int) -> int:
    try:
        return stream.free_lists.get(size, []).pop()
    except IndexError:
        return 0
