"""Events, which mark points in a stream's work."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Self

from baracuda import _counters
from baracuda._driver import event as driver
from baracuda._driver.capturing import refusal
from baracuda._driver.status import check
from baracuda._driver.watcher import watch
from baracuda.cuda import _ordering
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import CountedHandle, lasting, raw_address
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, DriverError

if TYPE_CHECKING:
    from baracuda.cuda._stream import Stream

EXTERNAL = 1  # in a capture, makes a node of a record or a wait
_INVALID_HANDLE = 400


class Event(CountedHandle[driver.Event]):
    """A mark in a stream's work. ``await event`` waits for it, and ``with event:`` closes it.

    Without ``timing`` it is cheaper to record and wait for. With ``blocking``, a thread that waits for it sleeps.
    """

    _captured_in: int | None = None  # the capture in which it was last recorded

    def __init__(self, device: DeviceLike = None, *, timing: bool = True, blocking: bool = False) -> None:
        self.device = Device(device)
        self._timing = timing
        self._recorded = False
        self._resource = driver.Event(_ordering.activate(self.device.ordinal), bool(timing), bool(blocking))

    @classmethod
    def wrap(cls, event: Any, device: DeviceLike = None, owner: object = None) -> "Event":
        """Use an event made elsewhere: PyTorch's, CuPy's, or a raw ``CUevent`` or ``cudaEvent_t``.

        An object is kept alive, and so is ``owner``. Without either, a raw value must stay valid while the result is
        open. Closing does not destroy it. An Event is returned as it is.
        """
        if isinstance(event, Event):
            return event
        if hasattr(event, "__cuda_stream__"):  # CuPy's streams have a ``ptr`` too
            raise ArgumentTypeError(f"this {type(event).__name__} is a stream, not an event; see Stream.wrap")
        if getattr(event, "cuda_event", None) == 0:
            raise ArgumentError("PyTorch creates an event when it is first recorded; record it before wrapping it")
        spellings = (getattr(event, name, None) for name in ("cuda_event", "ptr", "handle"))
        raw = raw_address(next((each for each in spellings if each is not None), event), "CUevent")
        wrapped = Event.__new__(Event)
        wrapped.device, wrapped._timing, wrapped._recorded = Device(device), True, True
        context = _ordering.activate(wrapped.device.ordinal)
        wrapped._resource = driver.Event.borrow(context, raw, (event, lasting(owner)))
        return wrapped

    @property
    def raw(self) -> int:
        """The ``CUevent``, which is also a ``cudaEvent_t``."""
        return int(self._open().handle)

    def record(self, stream: "Stream | None" = None) -> Self:
        """Mark the end of the work queued so far on ``stream``, by default the current one, and return the event."""
        from baracuda.cuda._stream import resolve

        event, target = self._open(), resolve(stream, self.device)._issued()
        if (capture := target.capture) is None:
            event.record(target)
        else:
            capture.check_allows("an event")
            capture.keep(event)
            check(
                event.context.cuda.cuEventRecordWithFlags(event.handle, target.handle, EXTERNAL), "capturing an event"
            )
        self._recorded, self._captured_in = True, capture and capture.number
        return self

    def query(self) -> bool:
        """Tell whether the marked work is done, without waiting."""
        return self._activated().query()

    def synchronize(self) -> None:
        """Wait for the marked work."""
        with _counters.timed("wait", "wait for an event"):
            self._activated().synchronize()
        _ordering.after_wait(self.device.ordinal)

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        event = self._activated()
        if not event.query():
            yield from asyncio.wrap_future(watch(event)).__await__()
        _ordering.after_wait(self.device.ordinal)

    def elapsed_time(self, end: "Event") -> float:
        """Wait for both events, and return the milliseconds from this one to ``end``."""
        if not isinstance(end, Event):
            raise ArgumentTypeError(f"time is measured up to an Event, not up to {type(end).__name__}")
        if end.device != self.device:
            raise DeviceError(f"cannot time from an event on {self.device} to one on {end.device}")
        untimed = ArgumentError("to be timed, both events must be made with timing=True, and recorded")
        for event in (self, end):
            if not (event._timing and event._recorded):
                raise untimed
            event.synchronize()
        try:
            return end._open().milliseconds_since(self._open())
        except DriverError as error:  # of a wrapped event, or one that a graph records, only the driver knows
            raise (untimed if error.status == _INVALID_HANDLE else error) from None

    def _activated(self) -> driver.Event:
        event = self._open()
        if event.context.activate().capture is not None:
            raise refusal("waiting for an event")
        return event

    def __repr__(self) -> str:
        return f"<Event {'closed' if self.closed else hex(self.raw)} on {self.device}>"
