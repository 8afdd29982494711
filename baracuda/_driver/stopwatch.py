"""Timing stretches of a stream's work with events, which are read later so that the host need not wait."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from baracuda._driver.capture import capture_of
from baracuda._driver.device import Context
from baracuda._driver.event import Event
from baracuda._driver.status import check
from baracuda._driver.stream import Stream
from baracuda.errors import Error

# Finished laps are read whenever this many more have gathered, and their events used again.
_BATCH = 256
# The driver queues about a thousand launches before it holds the host back, so this bound alone never does.
_MAX_UNREAD = 4096
# The driver gives elapsed time as float32, and the two clocks drift, so no lap is placed by an older anchor.
_ANCHOR_SECONDS = 1.0

# Takes when the work began, by ``time.perf_counter``, and how many seconds it took.
Receiver = Callable[[float, float], None]


class _Anchor(NamedTuple):
    """One moment on both clocks."""

    event: Event
    host_time: float


class _Lap(NamedTuple):
    anchor: _Anchor
    start: Event
    end: Event
    receive: Receiver


class Stopwatch:
    """It never raises: work that cannot be timed, in a capture or on a failed device, must go on as it would have."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = threading.RLock()
        self._unread: deque[_Lap] = deque()
        self._spare: list[Event] = []
        self._anchor: _Anchor | None = None
        self._idle: Stream | None = None  # has no work, so an event on it is stamped at once

    def start(self, stream: Stream) -> tuple[_Anchor, Event] | None:
        """Mark the start of some work. Return what ``stop`` needs, or None if it cannot be timed."""
        try:
            # An event recorded in a capture would become part of the graph.
            if capture_of(stream) is not None:
                return None
            with self._lock:
                if self._anchor is None or time.perf_counter() - self._anchor.host_time > _ANCHOR_SECONDS:
                    self._anchor = self._new_anchor()
                return self._anchor, self._mark(stream)
        except Error:
            return None

    def stop(self, started: tuple[_Anchor, Event], stream: Stream, receive: Receiver) -> None:
        """Mark the end of that work. ``receive`` is called once its time has been read."""
        with contextlib.suppress(Error):
            self._unread.append(_Lap(*started, self._mark(stream), receive))
            if len(self._unread) % _BATCH == 0:
                self._read(len(self._unread) - _MAX_UNREAD)

    def settle(self) -> None:
        """Wait for all that is being timed, and hand over its times."""
        self._read(len(self._unread))

    def _read(self, least: int) -> None:
        """Read the laps that have finished, waiting for the ``least`` oldest."""
        with self._lock:
            unread = self._unread
            if not unread:
                return
            try:
                with self._beside_captures():
                    while unread and (least > 0 or unread[0].end.query()):
                        unread[0].end.synchronize()
                        anchor, start, end, receive = unread.popleft()
                        least -= 1
                        began = anchor.host_time + start.milliseconds_since(anchor.event) / 1e3
                        receive(began, end.milliseconds_since(start) / 1e3)
                        if len(self._spare) < 4 * _BATCH:
                            self._spare += (start, end)
            except Error:
                unread.clear()

    def _mark(self, stream: Stream) -> Event:
        try:
            event = self._spare.pop()
        except IndexError:
            event = Event(self._context, timing=True)
        event.record(stream)
        return event

    def _new_anchor(self) -> _Anchor:
        with self._beside_captures():
            self._idle = self._idle or Stream.create(self._context)
            event = self._mark(self._idle)
            event.synchronize()
            return _Anchor(event, time.perf_counter())

    @contextlib.contextmanager
    def _beside_captures(self) -> Iterator[None]:
        """Asking about an event would otherwise end any capture that is under way, even on another stream."""
        cuda = self._context.cuda
        self._context.bind()
        relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        mode = check(cuda.cuThreadExchangeStreamCaptureMode(relaxed), "timing kernels")
        try:
            yield
        finally:
            cuda.cuThreadExchangeStreamCaptureMode(mode)
