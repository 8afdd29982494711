"""Streams: queues of device work, each with the free memory that is safe to reuse on it."""

import threading
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from baracuda._driver.owned import Owned
from baracuda._driver.status import NOT_READY, check
from baracuda._interrupts import uninterrupted
from baracuda.errors import CaptureError, DeviceError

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

    __slots__ = ("_owned", "_owner", "_priority", "capture", "context", "free_lists", "handle", "lent", "raw")

    def __init__(self, context: "Context", raw: int, owner: object = None) -> None:
        self.context = context
        self.raw = raw
        self.handle = context.cuda.CUstream(raw)
        self.free_lists: dict[int, list[int]] = defaultdict(list)  # the pool's addresses, by rounded size
        self.capture: Any = None  # the ``Capture`` that takes this stream's work, if it is one of theirs
        self._owner = owner
        self._owned = False
        self._priority = 0
        self.lent = False  # whether a vendor's library has been given it
        context.streams.add(self)

    @classmethod
    def create(cls, context: "Context", priority: int = 0) -> "Stream":
        """Return a new stream, which does not implicitly wait for the legacy one."""
        try:
            stream = cls(context, context.retired_streams[priority].pop())
            stream.lent = True
        except (KeyError, IndexError):
            handle = check(context.cuda.cuStreamCreateWithPriority(_NON_BLOCKING, priority), "creating a stream")
            stream = cls(context, int(handle))
        stream._owned, stream._priority = True, priority
        return stream

    @classmethod
    def borrow(cls, context: "Context", raw: int, owner: object) -> "Stream":
        """Return a stream that another library made in this context."""
        home = check(context.cuda.cuStreamGetCtx(context.cuda.CUstream(raw)), f"inspecting stream {raw:#x}")
        if int(home) != int(context.handle) and not _is_green(context, raw, home):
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

    def is_known_idle(self) -> bool:
        """As ``query``, but false for a stream that may no longer exist, or that someone else may be capturing."""
        with self.context.stream_lock:
            if self.raw == LEGACY:
                return self.query()
            return self._owned and not self.context.cuda.cuStreamIsCapturing(self.handle)[1] and self.query()

    def synchronize(self) -> None:
        check(self.context.cuda.cuStreamSynchronize(self.handle), "waiting for a stream")

    def wait_event(self, event: "Event") -> None:
        check(self.context.cuda.cuStreamWaitEvent(self.handle, event.handle, 0), "making a stream wait")

    def wait_stream(self, other: "Stream") -> None:
        """Make later work on this stream wait for the work now queued on ``other``, of the same device."""
        with self.context.stream_lock:
            order(self.context, other.raw, self.raw)

    @uninterrupted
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

            handle = self.handle
            if self._owned or isinstance(self._owner, Owned):  # it is about to be destroyed, under its wrappers too
                for wrapper in [each for each in context.streams.copy() if each.raw == self.raw and each is not self]:
                    wrapper._join_legacy()
            self._join_legacy()
            if self._owned and self.lent:
                # A library's object may remember the stream, and use it as late as its own destruction.
                context.retired_streams.setdefault(self._priority, []).append(int(handle))
            elif self._owned:
                check(context.cuda.cuStreamDestroy(handle), "destroying a stream")

    def _join_legacy(self) -> None:
        legacy, free_lists = self.context.legacy, self.free_lists
        self.raw, self.handle, self.free_lists = LEGACY, legacy.handle, legacy.free_lists
        self._owner = None
        self.context.streams.discard(self)
        if free_lists is not legacy.free_lists:
            for size, addresses in list(free_lists.items()):
                legacy.free_lists[size].extend(take_all(addresses))


class PerThreadStream(Stream):
    """The per-thread default stream of the thread that made it.

    No other thread can name that stream. But it and the legacy one wait for each other, so for them it is that one.
    """

    __slots__ = ("_names",)

    def __init__(self, context: "Context") -> None:
        self._names = threading.local()
        super().__init__(context, PER_THREAD)

    @property
    def raw(self) -> int:
        return getattr(self._names, "raw", LEGACY)

    @raw.setter
    def raw(self, raw: int) -> None:
        self._names.raw = raw

    @property
    def handle(self) -> Any:
        return getattr(self._names, "handle", self.context.legacy.handle)

    @handle.setter
    def handle(self, handle: Any) -> None:
        self._names.handle = handle

    def close(self) -> None:
        with self.context.stream_lock:
            self._names = threading.local()
            self._join_legacy()


def _is_green(context: "Context", raw: int, home: Any) -> bool:
    """Whether a stream is of a green context of the same device, which shares the primary one's memory and code."""
    cuda = context.cuda
    try:
        result = cuda.cuStreamGetGreenCtx(cuda.CUstream(raw))
    except (AttributeError, RuntimeError):
        return False
    if result[0] or not int(result[1]):
        return False
    check(cuda.cuCtxPushCurrent(home), "inspecting a stream")
    try:
        return int(check(cuda.cuCtxGetDevice(), "inspecting a stream")) == context.ordinal
    finally:
        cuda.cuCtxPopCurrent()


def order(context: "Context", first: int, then: int) -> None:
    """Make later work on the raw stream ``then`` wait for the work now queued on ``first``."""
    if first == then:
        return
    if (capture := context.capture) is not None and capture.stream.raw in (first, then):
        raise CaptureError(
            "an array cannot pass to or from another library's stream while a graph is being captured; exchange it "
            "beforehand, or make that library use `baracuda.cuda.Stream.current()`"
        )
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
