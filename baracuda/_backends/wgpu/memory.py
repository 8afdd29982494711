"""WebGPU's buffers as blocks. A buffer has no address, so each block gets a range of made-up ones."""

import itertools
from typing import Any, NamedTuple

from baracuda import _counters
from baracuda._backends.wgpu.adapter import Adapter
from baracuda._interrupts import uninterrupted
from baracuda._shortage import advice, collect_garbage, describe
from baracuda.errors import OutOfMemoryError

_RANGE = 1 << 34
_ALIGNMENT = 16
_SMALLEST = 256
_MAX_IDLE_BLOCKS = 128
_MAX_IDLE_BYTES = 1 << 30


class Allocation(NamedTuple):
    buffer: Any
    nbytes: int  # that shaders may reach, which is whole words


class Block:
    __slots__ = ("_pool", "nbytes", "ptr", "stream")

    def __init__(self, ptr: int, nbytes: int, pool: "Pool") -> None:
        self.ptr = ptr
        self.nbytes = nbytes
        self.stream = None
        self._pool = pool

    def __del__(self) -> None:
        buffer = self._pool.live[self.ptr].buffer
        del self._pool.live[self.ptr]  # Ctrl-C could land after a call of pop
        self._pool.idle.append(buffer)
        if _counters is not None and _counters.listeners:
            _counters.report("memory", -self.nbytes)


class Pool:
    """There is one queue, so a buffer may be used again as soon as its block is dropped."""

    def __init__(self, adapter: Adapter) -> None:
        self.limit: int | None = None
        self._adapter = adapter
        # By address. A block does not hold its buffer, or the garbage collector might finalize the two together.
        self.live: dict[int, Allocation] = {}
        self.idle: list[Any] = []  # oldest first. Finalizers append at any moment; only the lock's holder removes
        self._numbers = itertools.count(1)

    def used_bytes(self) -> int:
        return sum(each.buffer.size for each in self.live.copy().values())

    def cached_bytes(self) -> int:
        return sum(buffer.size for buffer in self.idle[:])

    def release(self) -> None:
        self._trim(0, 0)

    def locate(self, address: int) -> tuple[Allocation, int]:
        """Return the memory that an address is in or near, and the offset from its start."""
        start = (address + _RANGE // 2) & -_RANGE
        return self.live[start], address - start

    @uninterrupted
    def allocate(self, nbytes: int) -> Block:
        largest = self._adapter.largest_buffer
        if nbytes > largest:
            raise OutOfMemoryError(
                f"cannot allocate {nbytes:,} bytes on wgpu, where one array may take {describe(largest)}; "
                "work in smaller pieces"
            )
        step = max(_SMALLEST, 1 << max(nbytes.bit_length() - 4, 0))  # eight sizes an octave
        size = min(max(1, -(-nbytes // step)) * step, largest)
        buffer = self._reused(size) or self._created(size)
        if buffer is None:
            collect_garbage()
            self.release()
            buffer = self._created(size)
        if buffer is None:
            raise OutOfMemoryError(f"cannot allocate {nbytes:,} bytes on wgpu: {advice(self.used_bytes(), self.limit)}")
        start = next(self._numbers) * _RANGE
        self.live[start] = Allocation(buffer, max(_ALIGNMENT, nbytes + -nbytes % _ALIGNMENT))
        block = Block(start, nbytes, self)
        if _counters.listeners:
            _counters.report("memory", nbytes)
        return block

    def _reused(self, size: int) -> Any:
        for place in range(len(self.idle) - 1, -1, -1):
            if self.idle[place].size == size:
                return self.idle.pop(place)
        self._trim(_MAX_IDLE_BLOCKS, _MAX_IDLE_BYTES)
        return None

    def _trim(self, blocks: int, nbytes: int) -> None:
        cached = self.cached_bytes()
        while self.idle and (len(self.idle) > blocks or cached > nbytes):
            cached -= self.idle.pop(0).size

    def _created(self, size: int) -> Any:
        if self.limit is not None:
            if (room := self.limit - self.used_bytes() - size) < 0:
                return None
            self._trim(_MAX_IDLE_BLOCKS, room)
        try:
            return self._adapter.device.create_buffer(size=size, usage="STORAGE|COPY_SRC|COPY_DST")
        except self._adapter.failures:
            return None
