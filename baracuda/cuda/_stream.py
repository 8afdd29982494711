"""Streams: queues of a device's work."""

import contextlib
import contextvars
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, Self

from baracuda import _counters
from baracuda._driver import stream as driver
from baracuda._driver.capturing import refusal
from baracuda._driver.device import Context, get_context
from baracuda._driver.status import check, process
from baracuda._interrupts import guarded, uninterrupted
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _callbacks, _ordering
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._event import EXTERNAL, Event
from baracuda.cuda._handle import Handle, lasting, raw_address
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}  # by ordinal


# Innermost last. Each thread has its own, and so does each of asyncio's tasks.
_entered: contextvars.ContextVar[tuple["Stream", ...]] = contextvars.ContextVar("entered", default=())
_defaults: dict[int, "Stream"] = {}
_per_thread = _PerThread()


@guarded
class Stream(Handle[driver.Stream]):
    """A queue of work on one device, which may run at the same time as other streams' work.

    ``with stream:`` makes it the current stream of this thread or asyncio task. Leaving the block launches what was
    recorded in it, but neither waits nor closes, so the stream can be entered again. Arrays move between streams safely
    by themselves. ``await stream`` waits for the work queued so far.

    Kernels of a stream with a lower ``priority`` number start first. See ``priority_range``.
    """

    device: Device

    def __init__(self, device: DeviceLike = None, *, priority: int = 0) -> None:
        priority = checked_priority(priority, device)
        self.device = Device(device)
        self._resource = driver.Stream.create(_ordering.activate(self.device.ordinal), priority)

    @staticmethod
    def priority_range(device: DeviceLike = None) -> range:
        """Return the priorities that a device has, most urgent first. The last is the default, 0."""
        context = _ordering.activate(Device(device).ordinal)
        least, greatest = check(context.cuda.cuCtxGetStreamPriorityRange(), "reading the range of priorities")
        return range(greatest, least + 1)

    @property
    def priority(self) -> int:
        """One of ``priority_range``. A lower number starts first."""
        stream = self._open()
        stream.context.activate()
        return int(check(stream.context.cuda.cuStreamGetPriority(stream.handle), "reading a stream's priority"))

    @classmethod
    def _adopt(cls, device: Device, stream: driver.Stream) -> "Stream":
        adopted = cls.__new__(cls)
        adopted.device = device
        adopted._resource = stream
        return adopted

    @classmethod
    def default(cls, device: DeviceLike = None) -> "Stream":
        """Return CUDA's legacy default stream, which is current outside any ``with`` block. It cannot be closed."""
        device = Device(device)
        legacy = get_context(device.ordinal).legacy
        known = _defaults.get(device.ordinal)
        if known is None or known._resource is not legacy:  # the device may have been reset
            known = _defaults[device.ordinal] = Stream._adopt(device, legacy)
        return known

    @classmethod
    def per_thread(cls, device: DeviceLike = None) -> "Stream":
        """Return this thread's ``cudaStreamPerThread``. It and the legacy stream wait for each other."""
        device = Device(device)
        known = _per_thread.streams.get(device.ordinal)
        if known is None or known.closed:
            stream = driver.PerThreadStream(_ordering.activate(device.ordinal))
            known = _per_thread.streams[device.ordinal] = Stream._adopt(device, stream)
        return known

    @classmethod
    def current(cls, device: DeviceLike = None) -> "Stream":
        """Return the stream on which this thread's or task's work is queued. In a capture, that is the graph's."""
        device = Device(device)
        active = get_context(device.ordinal).current.get()
        if active.capture is not None:
            _ordering.issue(device.ordinal)  # another library is about to launch on it
            return _Capturing._adopt(device, active)
        entered = _innermost(device)
        return cls.default(device) if entered is None or entered.closed else entered

    @classmethod
    def wrap(cls, stream: Any, device: DeviceLike = None, owner: object = None) -> "Stream":
        """Use a stream made elsewhere: PyTorch's, CuPy's, anything with ``__cuda_stream__``, or a raw ``CUstream``.

        An object is kept alive, and so is ``owner``. Without either, a raw value must stay valid while the result is
        open. Closing does not destroy it. A Stream is returned as it is.
        """
        if isinstance(stream, Stream):
            return stream
        raw = _raw_value(stream)
        if raw == driver.PER_THREAD:
            return cls.per_thread(device)
        if raw in (0, driver.LEGACY):
            return cls.default(device)
        device = Device(device)
        kept = None if owner is None and hasattr(stream, "__index__") else (stream, lasting(owner))
        return cls._adopt(device, driver.Stream.borrow(_ordering.activate(device.ordinal), raw, kept))

    @property
    def raw(self) -> int:
        """The ``CUstream``, which is also a ``cudaStream_t``. The default stream's is 1."""
        return self._open().raw

    def __cuda_stream__(self) -> tuple[int, int]:
        return self._open().__cuda_stream__()

    def synchronize(self) -> None:
        """Wait for the stream's work, and raise ``CallbackError`` if a callback has failed unnoticed."""
        stream = self._issued()
        with _counters.timed("wait", "wait for a stream"):
            stream.synchronize()
        self._raise_failures()
        _ordering.after_wait(self.device.ordinal)

    def __await__(self) -> Generator[Any, None, None]:
        if self._issued().capture is not None:
            raise refusal("waiting for a stream")
        yield from Event(self.device, timing=False).record(self).__await__()
        self._raise_failures()

    def add_callback(self, function: Callable[..., Any], *arguments: Any, blocking: bool = True) -> Future[Any]:
        """Call a function on another thread after the work queued so far, and return a future that can be awaited.

        If ``blocking``, later work waits for it, and it cannot use Baracuda or CUDA. Otherwise it can do anything.
        """
        call, stream = _callbacks.bound(function, arguments), self._issued()
        failures = self.__dict__.setdefault("_failures", _callbacks.Failures())
        if not blocking:
            if stream.capture is not None:
                raise refusal("a callback with blocking=False")
            follower: _callbacks.Follower = self.__dict__.setdefault("_follower", _callbacks.Follower(failures))
            return follower.queue(stream, call)
        host = _callbacks.HostFunction(stream.context, call, _callbacks.Failures() if stream.capture else failures)
        host.queue(stream)
        return host.first

    def _raise_failures(self) -> None:
        if (failures := self.__dict__.get("_failures")) is not None:
            failures.raise_first()

    def query(self) -> bool:
        """Tell whether all of the stream's work is done, without waiting."""
        return self._issued().query()

    def record(self) -> Event:
        """Return a new event that marks the end of the work queued so far."""
        return Event(self.device).record(self)

    def wait(self, other: "Event | Stream") -> None:
        """Make later work on this stream wait for an event, or for what another stream holds now. Does not block."""
        if not isinstance(other, Event | Stream):
            raise ArgumentTypeError(f"a stream waits for an Event or a Stream, not for {type(other).__name__}")
        stream = self._issued()
        if (capture := stream.capture) is None:
            event = (Event(other.device, timing=False).record(other) if isinstance(other, Stream) else other)._open()
            stream.context.bind()  # the other may be another device's, and a default stream is the current context's
            stream.wait_event(event)
        elif isinstance(other, Stream) and other.device != self.device:
            raise refusal("waiting for another device's stream")
        elif isinstance(other, Event) and other._captured_in != capture.number:  # a capture's work is in order anyway
            capture.check_allows("an event")
            capture.keep(event := other._open())
            check(stream.context.cuda.cuStreamWaitEvent(stream.handle, event.handle, EXTERNAL), "capturing a wait")

    @uninterrupted
    def close(self) -> None:
        """Give up the stream. Its queued work still finishes, and arrays that used it stay valid."""
        if self.closed or process.forked:
            super().close()
        elif (stream := self._open()) is not stream.context.legacy and not isinstance(stream, driver.PerThreadStream):
            self._issued()
            with _ordering.access(self.device.ordinal):  # another thread may be launching on it
                super().close()

    def _release(self, resource: driver.Stream) -> None:
        resource.close()

    def _issued(self) -> driver.Stream:
        """Return the stream that takes this one's work, after the pending array operations. A capture takes all."""
        stream = self._open()
        active = _ordering.issue(self.device.ordinal).current.get()
        return stream if active.capture is None else active

    def __enter__(self) -> Self:
        stream = self._issued()
        _entered.set((*_entered.get(), self))
        stream.context.current.stream = stream
        return self

    def __exit__(self, *exception: object) -> None:
        context = get_context(self.device.ordinal)
        try:
            _ordering.issue(self.device.ordinal)
        finally:
            # Generators can leave their blocks in any order.
            streams = list(_entered.get())
            if self in streams:
                del streams[-1 - streams[::-1].index(self)]
                _entered.set(tuple(streams))
            if context.current.get().capture is None:
                context.current.stream = _driver_stream(_innermost(self.device), context)

    def __del__(self) -> None:
        if self._resource is not None and self._resource is not self._resource.context.legacy:
            self._resource.context.chores.append(self._resource.close)

    def __repr__(self) -> str:
        return f"<Stream {'closed' if self.closed else hex(self.raw)} on {self.device}>"


class _Capturing(Stream):
    """The stream of a capture, for other libraries to launch on. It ends with the capture."""

    def close(self) -> None:
        pass

    def __del__(self) -> None:
        pass


def checked_priority(priority: int, device: DeviceLike) -> int:
    priority = whole_number(priority, "a stream's priority", -(1 << 31))
    if priority and priority not in (allowed := Stream.priority_range(device)):
        raise ArgumentError(f"priorities on {Device(device)} are from {allowed[0]} (first) to 0, not {priority}")
    return priority


def _innermost(device: Device) -> Stream | None:
    return next((each for each in reversed(_entered.get()) if each.device == device), None)


def _driver_stream(stream: Stream | None, context: Context) -> driver.Stream:
    return context.legacy if stream is None or stream.closed else stream._open()


def using(stream: Stream | None, device: Device) -> AbstractContextManager[Any]:
    """Check a ``stream=`` argument, and return a context in which it is current."""
    if stream is None or resolve(stream, device)._open() is get_context(device.ordinal).current.get():
        return contextlib.nullcontext()
    return stream


def resolve(stream: Stream | None, device: Device) -> Stream:
    """Check a ``stream=`` argument for work on ``device``."""
    if stream is None:
        return Stream.current(device)
    if not isinstance(stream, Stream):
        raise ArgumentTypeError(f"stream must be a Stream, not {type(stream).__name__}; see Stream.wrap")
    if stream.device != device:
        raise DeviceError(f"the stream is on {stream.device}, but the work is for {device}")
    return stream


def _raw_value(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        version, raw = stream.__cuda_stream__()
        if version != 0:
            raise ArgumentError(f"version {version} of __cuda_stream__ is not supported; pass the raw value")
    else:  # PyTorch and CuPy, before they took up the protocol
        raw = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if type(raw).__module__.startswith("cuda.bindings"):
        raw = int(raw)
    number = whole_number(raw, "a stream's raw value")
    return number if number <= driver.PER_THREAD else raw_address(number, "CUstream")
