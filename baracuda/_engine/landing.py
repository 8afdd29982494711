"""Host memory in which a kernel stores a small result that is about to be read, so that no copy has to follow it."""

import weakref
from typing import Any

from baracuda._backends.protocol import Backend, Block
from baracuda._engine.buffer import Buffer
from baracuda.errors import OutOfMemoryError


class Landing:
    """Lends the back end's ``landing``, if it has one, to one buffer at a time. The caller holds the device's lock.

    Kernels can use that block like any other, only slowly. So the next flush, with which every use of memory begins,
    moves the value to the device. Most such values are gone by then.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend: Any = backend
        self.block: Block | None = getattr(backend, "landing", None)
        self.awaited: Buffer | None = None  # what the flush under way is to be read from
        self.tenant: weakref.ref[Buffer] | None = None

    def holds(self, nbytes: int) -> bool:
        return self.block is not None and nbytes <= self.block.nbytes

    def lend(self, buffer: Buffer, stream: Any) -> Block:
        """Return memory for the awaited buffer, ordered on the current stream."""
        block = self.block
        if block is None or self.tenant is not None:
            return self._backend.allocate(buffer.layout.nbytes)
        if block.stream is not stream:
            self._backend.acquire(block)
        self.tenant = weakref.ref(buffer)
        return block

    def vacate(self) -> None:
        """Give the tenant memory of its own, if anything can still read it. If the device has none, it keeps this."""
        buffer = None if self.tenant is None else self.tenant()
        block = self.block
        if buffer is None or block is None or buffer.block is not block:
            self.tenant = None
            return
        backend = self._backend
        stream = backend.activate()
        try:
            own = backend.allocate(buffer.layout.nbytes)
        except OutOfMemoryError:
            # This flush may export the address, or hand the block to another buffer, so it can never be taken back.
            self.block = self.tenant = None
            return
        if block.stream is not stream:
            backend.acquire(block)
        backend.copy_landed(own)
        buffer.block, self.tenant = own, None
