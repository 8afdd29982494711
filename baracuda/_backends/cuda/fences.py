"""Ordering against other libraries' streams, which we are not told of, or which may since have been destroyed."""

from baracuda._backends.protocol import Block
from baracuda._driver.device import Context, driver_version
from baracuda._driver.status import check

# A fence takes as long as several launches. So returned blocks wait for one until just after the next export has
# launched its work, when the host has time to spare, or until they are this many, or this part of the device.
_BATCH_BLOCKS = 16
_BATCH_SHARE = 32
_SMALL_BYTES = 64 << 10


class Fences:
    """Fences between one of our streams and all of a context's. Before CUDA 12.5 they make the host wait."""

    def __init__(self, context: Context, total_memory: int) -> None:
        self._context = context
        self._batch_bytes = total_memory // _BATCH_SHARE
        context.reclaimers.append(self._wait_for_others)
        self._on_device = driver_version() >= (12, 5) and hasattr(context.cuda, "cuCtxRecordEvent")
        self._returned: list[Block] = []

    def take_back(self, block: Block, at_once: bool) -> None:
        """Keep a block from the pool until its stream waits for whatever a consumer has queued. Safe in a finalizer.

        With ``at_once``, the wait also comes before our next launch.
        """
        self._returned.append(block)
        if at_once or len(self._returned) >= _BATCH_BLOCKS or self._returned_bytes() > self._batch_bytes:
            self._context.chores.append(self._wait_for_others)

    def settle(self) -> None:
        """Give the pool any large blocks that are waiting. The context is current."""
        if self._returned and self._returned_bytes() > _SMALL_BYTES:
            self._context.chores.append(self._wait_for_others)
            self._context.tidy()

    def _returned_bytes(self) -> int:
        return sum([block.nbytes for block in self._returned.copy()])

    def _wait_for_others(self) -> None:
        context = self._context
        # Finalizers may append meanwhile. Chores run on one thread at a time, so nothing else takes from it.
        blocks = [self._returned.pop() for _ in range(len(self._returned))]
        if not blocks:
            return
        if not self._on_device:
            context.synchronize()
            return
        event = context.ordering_event
        with context.stream_lock:
            check(context.cuda.cuCtxRecordEvent(context.handle, event.handle), "recording the work of every stream")
            for stream in {block.stream for block in blocks}:
                stream.wait_event(event)

    def hand_over(self) -> None:
        """Make later work on every stream wait for the work now queued on the current one."""
        context = self._context
        stream = context.activate()
        if not self._on_device:
            stream.synchronize()
            return
        event = context.ordering_event
        with context.stream_lock:
            event.record(stream)
            check(context.cuda.cuCtxWaitEvent(context.handle, event.handle), "making every stream wait")
