"""Streams: queues of device work, each with the free memory that is safe to reuse on it."""

from typing import TYPE_CHECKING

from baracuda._driver.status import NOT_READY, check
from baracuda.errors import DeviceError

if TYPE_CHECKING:
    from baracuda._driver.device import Context
    from baracuda._driver.event import Event

LEGACY = 1
PER_THREAD = 2

_NON_BLOCKING = 1


class Stream:
    """A ``CUstream``: ours if made by ``create``, else borrowed and kept valid by ``owner``, if there is one.

    Its context keeps it until ``close``. From then on it is another name for the legacy stream, which has been made to
    wait for it, so a block or a thread that still refers to it stays correctly ordered.
    """

    __slots__ = ("_owned", "_owner", "context", "free_lists", "handle", "raw")

    def __init__(self, context: "Context", raw: int, owner: object = None) -> None:
        self.context = context
        self.raw = raw
        self.handle = context.cuda.CUstream(raw)
        self.free_lists: dict[int, list[int]] = {}  # the pool's addresses, by rounded size
        self._owner = owner
        self._owned = False
        context.streams.add(self)

    @classmethod
    def create(cls, context: "Context") -> "Stream":
        """Return a new stream, which does not implicitly wait for the legacy one."""
        stream = cls(context, int(check(context.cuda.cuStreamCreate(_NON_BLOCKING), "creating a stream")))
        stream._owned = True
        return stream

    @classmethod
    def borrow(cls, context: "Context", raw: int, owner: object) -> "Stream":
        """Return a stream that another library made in this context."""
        home = check(context.cuda.cuStreamGetCtx(context.cuda.CUstream(raw)), f"inspecting stream {raw:#x}")
        if int(home) != int(context.handle):
            raise DeviceError(f"stream {raw:#x} is not of cuda:{context.ordinal}'s primary context; name its device")
        return cls(context, raw, owner)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.raw

    def query(self) -> bool:
        result = self.context.cuda.cuStreamQuery(self.handle)
        if result[0] == NOT_READY:
            return False
        check(result, "querying a stream")
        return True

    def synchronize(self) -> None:
        check(self.context.cuda.cuStreamSynchronize(self.handle), "waiting for a stream")

    def wait_event(self, event: "Event") -> None:
        check(self.context.cuda.cuStreamWaitEvent(self.handle, event.handle, 0), "making a stream wait")

    def wait_stream(self, other: "Stream") -> None:
        """Make later work on this stream wait for the work now queued on ``other``, of the same device."""
        with self.context.stream_lock:
            order(self.context, other.raw, self.raw)

    def close(self) -> None:
        context = self.context
        legacy = context.legacy
        with context.stream_lock:
            if self.raw == LEGACY:
                return
            if self._owned or self._owner is not None:
                legacy.wait_stream(self)
            else:
                context.synchronize()  # a bare handle may have been destroyed by now

            handle, free_lists = self.handle, self.free_lists
            self.raw, self.handle, self.free_lists = LEGACY, legacy.handle, legacy.free_lists
            self._owner = None
            context.streams.discard(self)
            for size, addresses in list(free_lists.items()):
                legacy.free_lists.setdefault(size, []).extend(take_all(addresses))
            if self._owned:
                check(context.cuda.cuStreamDestroy(handle), "destroying a stream")


def order(context: "Context", first: int, then: int) -> None:
    """Make later work on the raw stream ``then`` wait for the work now queued on ``first``."""
    if first == then:
        return
    cuda = context.cuda
    event = context.ordering_event.handle
    # A wait refers to the event as it was recorded at that moment, so one event serves for all.
    with context.stream_lock:
        check(cuda.cuEventRecord(event, cuda.CUstream(first)), f"recording an event on stream {first:#x}")
        check(cuda.cuStreamWaitEvent(cuda.CUstream(then), event, 0), f"making stream {then:#x} wait")


def take_all(addresses: list[int]) -> list[int]:
    """Empty a free list that finalizers and other threads may be using, and return what it held."""
    taken = []
    try:
        while True:
            taken.append(addresses.pop())
    except IndexError:
        return taken
