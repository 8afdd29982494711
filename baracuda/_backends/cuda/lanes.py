"""The pinned memory through which one host thread feeds a card, from an array or a file."""

from baracuda._backends.extents import CHUNK_BYTES
from baracuda._driver.device import Context
from baracuda._driver.event import Event
from baracuda._driver.pinned import PinnedBlock


class Lane:
    """Two pinned buffers, so that the host works on one while the bus has the other."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._memory = PinnedBlock(context, 2 * CHUNK_BYTES)
        self._buffers = [(self._memory.ptr + half * CHUNK_BYTES, Event(context)) for half in range(2)]

    def next_buffer(self) -> tuple[int, Event]:
        """Take the other buffer once it is free. Return its address, and the event to record after copying it."""
        self._buffers.reverse()
        address, copied = self._buffers[0]
        copied.synchronize()
        return address, copied
