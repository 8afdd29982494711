"""Copying stored arrays to the host and back, in the middle of an allocation if need be.

So nothing here records an operation, or needs device memory to copy out. The caller holds the engine's lock.
"""

import math
import mmap
from collections import deque
from functools import partial

import numpy as np

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._backends.protocol import Block
from baracuda._driver.device import Context
from baracuda._driver.event import Event
from baracuda._driver.memory import rounded
from baracuda._driver.status import check
from baracuda._driver.stream import Stream
from baracuda._engine.engine import Engine
from baracuda._rounding import round_up
from baracuda.dask._host_copy import Form, HostCopy, span

_ROOM_FROM = 1 << 20
_PORTABLE = 1


class Mover:
    """Copies through ordinary memory, and waits for each copy."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def overlaps(self, array: DeviceArray) -> bool:
        """Whether a copy out would go on while the host and the device do other work."""
        return False

    def copy_out(self, array: DeviceArray) -> HostCopy:
        return self._download(array, np.empty(span(array._layout), np.uint8))

    def _download(self, array: DeviceArray, data: np.ndarray) -> HostCopy:
        backend, block = self._engine.backend, array._buffer.block
        if data.size:
            if backend.activate() is not block.stream:
                backend.acquire(block)
            backend.download(data, block, array._offset + array._layout.low)
        return HostCopy(Form.of(array), data)

    def copy_in(self, copy: HostCopy) -> DeviceArray:
        return copy.to_device(self._engine)

    def fence(self, array: DeviceArray) -> None:
        """Keep what next uses the array's memory from starting before the copies out of it have ended."""

    def has_spare(self) -> bool:
        return False

    def free_spare(self) -> int:
        """Give the system back some host memory that holds no value, and return how much."""
        return 0


class _Room:
    """Host memory for one array at a time. Once it is pinned, ``copied`` marks the end of its last copy."""

    copied: Event | None = None

    def __init__(self, context: Context, nbytes: int) -> None:
        self.context = context
        self.nbytes = nbytes
        self.copies = 0
        self._memory = np.empty(nbytes + mmap.PAGESIZE, np.uint8)
        self.ptr = round_up(self._memory.ctypes.data, mmap.PAGESIZE)  # two rooms must not share a page

    def pin(self) -> bool:
        copied = Event(self.context)
        if self.context.cuda.cuMemHostRegister(self.ptr, self.nbytes, _PORTABLE)[0]:
            return False
        self.copied = copied
        return True

    def __del__(self) -> None:
        if self.copied is not None:
            self.context.chores.append(partial(_unpin, self.context, self.ptr, self._memory))


def _unpin(context: Context, ptr: int, memory: np.ndarray) -> None:
    context.synchronize()  # a copy may still be using it
    check(context.cuda.cuMemHostUnregister(ptr), "unpinning host memory")


class _Lease:
    """The base of an array in a room, which is spare again once nothing views it."""

    def __init__(self, room: _Room, nbytes: int, spare: deque[_Room]) -> None:
        self.room = room
        self._spare = spare
        self.__array_interface__ = {"version": 3, "shape": (nbytes,), "typestr": "|u1", "data": (room.ptr, False)}

    def wait(self) -> None:
        if self.room.copied is not None:
            self.room.context.bind()
            self.room.copied.synchronize()

    def __del__(self) -> None:
        self._spare.append(self.room)


class PinnedMover(Mover):
    """Copies through rooms, which are used again, and take at most ``most`` bytes together.

    Pinning a room takes as long as several staged copies do, so it waits until ``pin_after`` have been made there. From
    then on copies are only queued, and those to the host have a stream of their own.
    """

    def __init__(self, engine: Engine, most: int, pin_after: int = 3) -> None:
        super().__init__(engine)
        card = card_of(engine)
        assert card is not None
        self._context = card.context
        card.context.activate()
        self._outward = Stream.create(card.context)
        self._most = most
        self._pin_after: float = pin_after
        self._taken = 0
        self._spare: deque[_Room] = deque()
        self._reading: dict[int, Event] = {}  # by a block's address, the last copy out of it that has no fence yet

    def overlaps(self, array: DeviceArray) -> bool:
        room = self._best_spare(rounded(span(array._layout)))
        return room is not None and (room.copied is not None or room.copies >= self._pin_after)

    def copy_out(self, array: DeviceArray) -> HostCopy:
        nbytes = span(array._layout)
        self._engine.backend.activate()
        room = self._take_room(rounded(nbytes)) if nbytes >= _ROOM_FROM else None
        if room is None:
            return super().copy_out(array)
        data = np.asarray(_Lease(room, nbytes, self._spare))
        if (copied := self._count_copy(room)) is None:
            return self._download(array, data)
        block, stream = array._buffer.block, self._outward
        stream.wait_stream(block.stream)
        stream.wait_event(copied)
        source = array._address() + array._layout.low
        check(self._context.cuda.cuMemcpyDtoHAsync(room.ptr, source, nbytes, stream.handle), "spilling an array")
        copied.record(stream)
        self._reading[block.ptr] = copied
        return HostCopy(Form.of(array), data)

    def copy_in(self, copy: HostCopy) -> DeviceArray:
        lease, nbytes = copy.data.base, copy.data.nbytes
        self._engine.backend.activate()
        if not isinstance(lease, _Lease) or (copied := self._count_copy(lease.room)) is None:
            return super().copy_in(copy)
        return copy.form.build(self._engine, nbytes, lambda: self._upload(lease.room.ptr, nbytes, copied))

    def fence(self, array: DeviceArray) -> None:
        block = array._buffer.block
        if block is not None and (copied := self._reading.pop(block.ptr, None)) is not None:
            self._context.bind()
            block.stream.wait_event(copied)

    def has_spare(self) -> bool:
        return bool(self._spare)

    def free_spare(self) -> int:
        if not self._spare:
            return 0
        nbytes = self._spare.popleft().nbytes
        self._taken -= nbytes
        self._context.activate()  # which unpins it
        return nbytes

    def _upload(self, source: int, nbytes: int, copied: Event) -> Block:
        block = self._engine.allocate(nbytes)
        stream = block.stream
        stream.wait_event(copied)
        with _counters.timed("transfer", "upload", nbytes):
            queued = self._context.cuda.cuMemcpyHtoDAsync(block.ptr, source, nbytes, stream.handle)
        check(queued, "restoring a spilled array")
        copied.record(stream)
        return block

    def _count_copy(self, room: _Room) -> Event | None:
        """Pin the room if that is due, and return its event if it is pinned."""
        if room.copied is None and room.copies >= self._pin_after and not room.pin():
            self._pin_after = math.inf  # the system will pin no more
        room.copies += 1
        return room.copied

    def _best_spare(self, size: int) -> _Room | None:
        fitting = [room for room in self._spare.copy() if room.nbytes == size]
        return max(fitting, key=lambda room: room.copies, default=None)

    def _take_room(self, size: int) -> _Room | None:
        if (room := self._best_spare(size)) is not None:
            self._spare.remove(room)
            return room
        while self._taken + size > self._most and self.free_spare():
            pass
        if self._taken + size > self._most:
            return None
        room = _Room(self._context, size)
        self._taken += size
        return room
