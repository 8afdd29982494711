"""Streams, and the events that mark points in them."""

import threading
from collections import defaultdict
from typing import Any, Self

from baracuda import _counters
from baracuda._driver import event as driver_event
from baracuda._driver import stream as driver
from baracuda._driver.device import get_context
from baracuda.cuda import _ordering
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import Handle, whole_number
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError


class _Entered(threading.local):
    def __init__(self) -> None:
        self.streams: defaultdict[int, list[Stream]] = defaultdict(list)  # by ordinal, innermost last


_entered = _Entered()
_defaults: dict[int, "Stream"] = {}


class Stream(Handle[driver.Stream]):
    """A queue of work on one device, which may run at the same time as other streams' work.

    ``with stream:`` makes it this thread's current stream for its device. Leaving the block launches what was recorded
    in it, but neither waits nor closes, so the stream can be entered again. Arrays move between streams safely by
    themselves.
    """

    device: Device

    def __init__(self, device: DeviceLike = None) -> None:
        self.device = Device(device)
        self._resource = driver.Stream.create(_ordering.activate(self.device.ordinal))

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
        return _defaults.get(device.ordinal) or _defaults.setdefault(device.ordinal, Stream._adopt(device, legacy))

    @classmethod
    def current(cls, device: DeviceLike = None) -> "Stream":
        """Return the stream on which this thread's work is queued."""
        streams = _entered.streams[Device(device).ordinal]
        return streams[-1] if streams and not streams[-1].closed else cls.default(device)

    @classmethod
    def wrap(cls, stream: Any, device: DeviceLike = None) -> "Stream":
        """Use a stream made elsewhere: PyTorch's, CuPy's, anything with ``__cuda_stream__``, or a raw ``CUstream``.

        An object is kept alive. A raw value must stay valid while the result is open. Closing does not destroy it.
        A Stream is returned as it is.
        """
        if isinstance(stream, Stream):
            return stream
        raw = _raw_value(stream)
        if raw == driver.PER_THREAD:
            raise ArgumentError("the per-thread default stream cannot be wrapped; make a Stream for each thread")
        if raw in (0, driver.LEGACY):
            return cls.default(device)
        device = Device(device)
        owner = None if hasattr(stream, "__index__") else stream
        return cls._adopt(device, driver.Stream.borrow(_ordering.activate(device.ordinal), raw, owner))

    @property
    def raw(self) -> int:
        """The ``CUstream``, which is also a ``cudaStream_t``. The default stream's is 1."""
        return self._open().raw

    def __cuda_stream__(self) -> tuple[int, int]:
        return self._open().__cuda_stream__()

    def synchronize(self) -> None:
        """Wait for the stream's work."""
        stream = self._issued()
        with _counters.timed("wait", "wait for a stream"):
            stream.synchronize()

    def query(self) -> bool:
        """Tell whether all of the stream's work is done, without waiting."""
        return self._issued().query()

    def record(self) -> "Event":
        """Return a new event that marks the end of the work queued so far."""
        return Event(self.device).record(self)

    def wait(self, other: "Event | Stream") -> None:
        """Make later work on this stream wait for an event, or for what another stream holds now. Does not block."""
        event = other.record() if isinstance(other, Stream) else other
        if not isinstance(event, Event):
            raise ArgumentTypeError(f"a stream waits for an Event or a Stream, not for {type(other).__name__}")
        self._issued().wait_event(event._open())

    def close(self) -> None:
        """Give up the stream. Its queued work still finishes, and arrays that used it stay valid."""
        if self._resource is not None and self._resource.raw != driver.LEGACY:
            self._issued()
            with _ordering.access(self.device.ordinal):  # another thread may be launching on it
                super().close()

    def _release(self, resource: driver.Stream) -> None:
        resource.close()

    def _issued(self) -> driver.Stream:
        stream = self._open()
        _ordering.issue(self.device.ordinal)
        return stream

    def __enter__(self) -> Self:
        stream = self._issued()
        _entered.streams[self.device.ordinal].append(self)
        stream.context.current.stream = stream
        return self

    def __exit__(self, *exception: object) -> None:
        context = get_context(self.device.ordinal)
        try:
            _ordering.issue(self.device.ordinal)
        finally:
            # Generators and coroutines can leave their blocks in any order.
            streams = _entered.streams[self.device.ordinal]
            if self in streams:
                del streams[-1 - streams[::-1].index(self)]
            context.current.stream = (streams[-1]._resource if streams else None) or context.legacy

    def __del__(self) -> None:
        if self._resource is not None:
            self._resource.context.chores.append(self._resource.close)

    def __repr__(self) -> str:
        return f"<Stream {'closed' if self.closed else hex(self.raw)} on {self.device}>"


class Event(Handle[driver_event.Event]):
    """A mark in a stream's work. ``with event:`` closes it. Without ``timing`` it is cheaper to record and wait for."""

    def __init__(self, device: DeviceLike = None, *, timing: bool = True) -> None:
        self.device = Device(device)
        self._timing = timing
        self._recorded = False
        self._resource = driver_event.Event(_ordering.activate(self.device.ordinal), timing)

    @property
    def raw(self) -> int:
        """The ``CUevent``, which is also a ``cudaEvent_t``."""
        return int(self._open().handle)

    def record(self, stream: Stream | None = None) -> Self:
        """Mark the end of the work queued so far on ``stream``, by default the current one, and return the event."""
        self._open().record(resolve(stream, self.device)._issued())
        self._recorded = True
        return self

    def query(self) -> bool:
        """Tell whether the marked work is done, without waiting."""
        return self._activated().query()

    def synchronize(self) -> None:
        """Wait for the marked work."""
        with _counters.timed("wait", "wait for an event"):
            self._activated().synchronize()

    def elapsed_time(self, end: "Event") -> float:
        """Wait for both events, and return the milliseconds from this one to ``end``."""
        if not isinstance(end, Event):
            raise ArgumentTypeError(f"time is measured up to an Event, not up to {type(end).__name__}")
        if end.device != self.device:
            raise DeviceError(f"cannot time from an event on {self.device} to one on {end.device}")
        for event in (self, end):
            if not (event._timing and event._recorded):
                raise ArgumentError("to be timed, both events must be made with timing=True, and recorded")
            event.synchronize()
        return end._open().milliseconds_since(self._open())

    def _activated(self) -> driver_event.Event:
        event = self._open()
        event.context.activate()
        return event

    def _release(self, resource: driver_event.Event) -> None:
        resource.context.activate()
        resource.close()

    def __repr__(self) -> str:
        return f"<Event {'closed' if self.closed else hex(self.raw)} on {self.device}>"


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
    return whole_number(raw, "a stream's raw value")
