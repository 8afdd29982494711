"""Copying stored arrays to the host and back, in the middle of an allocation if need be.

So nothing here records an operation, or needs device memory to copy out. The caller holds the engine's lock.
"""

import contextlib
from collections import deque
from typing import Any

import numpy as np

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._backends.protocol import Block
from baracuda._driver.event import Event
from baracuda._driver.memory import rounded
from baracuda._driver.pinned import PinnedBlock
from baracuda._driver.status import check
from baracuda._driver.stream import Stream
from baracuda._engine.engine import Engine
from baracuda.dask._host_copy import Form, HostCopy, span
from baracuda.errors import OutOfMemoryError

_PIN_FROM = 1 << 20


class Mover:
    """Copies through ordinary memory, and waits for each copy."""

    overlaps = False

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def copy_out(self, array: DeviceArray) -> HostCopy:
        backend, block = self._engine.backend, array._buffer.block
        data = np.empty(span(array._layout), np.uint8)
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
    """Pinned memory, and the end of the last copy to or from it."""

    def __init__(self, context: Any, nbytes: int) -> None:
        self.memory = PinnedBlock(context, nbytes)
        self.copied = Event(context)


class _Lease:
    """The base of an array in a room, which is spare again once nothing views it."""

    def __init__(self, room: _Room, nbytes: int, spare: deque[_Room]) -> None:
        self.room = room
        self._spare = spare
        self.__array_interface__ = {**room.memory.__array_interface__, "shape": (nbytes,)}

    def wait(self) -> None:
        self.room.memory.context.bind()
        self.room.copied.synchronize()

    def __del__(self) -> None:
        self._spare.append(self.room)


class PinnedMover(Mover):
    """Queues copies through pinned memory, and does not wait. Those to the host have a stream of their own.

    Pinning takes far longer than copying, so rooms are used again. They take at most ``most`` bytes together.
    """

    overlaps = True

    def __init__(self, engine: Engine, most: int) -> None:
        super().__init__(engine)
        card = card_of(engine)
        assert card is not None
        self._context = card.context
        card.activate()
        self._outward = Stream.create(card.context)
        self._most = most
        self._pinned = 0
        self._spare: deque[_Room] = deque()
        self._reading: dict[int, Event] = {}  # by a block's address, the last copy out of it that has no fence yet

    def copy_out(self, array: DeviceArray) -> HostCopy:
        nbytes = span(array._layout)
        self._engine.backend.activate()
        room = self._take_room(nbytes) if nbytes >= _PIN_FROM else None
        if room is None:
            return super().copy_out(array)
        data = np.asarray(_Lease(room, nbytes, self._spare))
        block, stream = array._buffer.block, self._outward
        stream.wait_stream(block.stream)
        stream.wait_event(room.copied)
        source = array._address() + array._layout.low
        check(self._context.cuda.cuMemcpyDtoHAsync(room.memory.ptr, source, nbytes, stream.handle), "spilling an array")
        room.copied.record(stream)
        self._reading[block.ptr] = room.copied
        return HostCopy(Form.of(array), data)

    def copy_in(self, copy: HostCopy) -> DeviceArray:
        lease, nbytes = copy.data.base, copy.data.nbytes
        if not isinstance(lease, _Lease):
            return super().copy_in(copy)
        return copy.form.build(self._engine, nbytes, lambda: self._upload(lease.room, nbytes))

    def _upload(self, room: _Room, nbytes: int) -> Block:
        block = self._engine.allocate(nbytes)
        stream = block.stream
        stream.wait_event(room.copied)
        with _counters.timed("transfer", "upload", nbytes):
            queued = self._context.cuda.cuMemcpyHtoDAsync(block.ptr, room.memory.ptr, nbytes, stream.handle)
        check(queued, "restoring a spilled array")
        room.copied.record(stream)
        return block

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
        nbytes = self._spare.popleft().memory.nbytes
        self._pinned -= nbytes
        self._context.activate()  # which frees it
        return nbytes

    def _take_room(self, nbytes: int) -> _Room | None:
        size = rounded(nbytes)
        for room in self._spare.copy():
            if room.memory.nbytes == size:
                self._spare.remove(room)
                return room
        while self._pinned + size > self._most and self.free_spare():
            pass
        if self._pinned + size <= self._most:
            with contextlib.suppress(OutOfMemoryError):
                room = _Room(self._context, size)
                self._pinned += size
                return room
            self._most = self._pinned  # each refusal costs a collection of garbage
        return None
