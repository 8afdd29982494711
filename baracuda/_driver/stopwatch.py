"""Timing stretches of a stream's work. The times are read later, so that the host need not wait.

Events tell when a stretch is over. They also time it, gaps included, unless CUPTI has a record of its kernels.
"""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from baracuda._driver.capture import beside_captures, capture_of
from baracuda._driver.device import Context
from baracuda._driver.event import Event
from baracuda._driver.kernel_times import kernel_times
from baracuda._driver.stream import Stream
from baracuda.errors import Error

# Finished laps are read whenever this many more have gathered, and their events used again.
_BATCH = 256
# The driver queues about a thousand launches before it holds the host back, so this bound alone never does.
_MAX_UNREAD = 4096
# The driver gives elapsed time as float32, and the two clocks drift, so no lap is placed by an older anchor.
_ANCHOR_SECONDS = 1.0
# Kernels that outlast a profile by more than this are left to events, which are close when the device is that busy.
_LINGER_SECONDS = 0.1
_POLL_SECONDS = 1e-4

# Takes when the work began, by ``time.perf_counter``, how many seconds it took, and whether CUPTI says so.
Receiver = Callable[[float, float, bool], None]


class _Anchor(NamedTuple):
    """One moment on both clocks."""

    event: Event
    host_time: float


class Started(NamedTuple):
    anchor: _Anchor
    start: Event
    tag: int | None  # CUPTI's


class _Lap(NamedTuple):
    anchor: _Anchor
    start: Event
    tag: int | None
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

    def start(self, stream: Stream, by_cupti: bool) -> Started | None:
        """Mark the start of some work. Return what ``stop`` needs, or None if it cannot be timed."""
        try:
            # An event recorded in a capture would become part of the graph.
            if capture_of(stream) is not None:
                return None
            # Now, and not as a lap stops, since its own work would then still be running.
            if self._unread and len(self._unread) % _BATCH == 0:
                self._read(len(self._unread) - _MAX_UNREAD)
            with self._lock:
                if self._anchor is None or time.perf_counter() - self._anchor.host_time > _ANCHOR_SECONDS:
                    self._anchor = self._new_anchor()
                anchor = self._anchor
            if by_cupti and not kernel_times.tried:
                with beside_captures(self._context):
                    kernel_times.start()
            return Started(anchor, self._mark(stream), kernel_times.begin() if by_cupti else None)
        except Error:
            return None

    def stop(self, started: Started, stream: Stream, receive: Receiver | None) -> None:
        """Mark the end of that work. ``receive``, which is None if it failed, is called once its time has been read."""
        if started.tag is not None:
            kernel_times.end()
        if receive is None:
            return
        with contextlib.suppress(Error):
            self._unread.append(_Lap(*started, self._mark(stream), receive))

    def settle(self) -> None:
        """Wait for all that is being timed, and hand over its times."""
        self._read(len(self._unread))

    def linger(self) -> None:
        """Give the kernels that CUPTI is timing a moment to finish."""
        deadline = time.perf_counter() + _LINGER_SECONDS
        with self._lock, contextlib.suppress(Error):
            if ends := [lap.end for lap in self._unread if lap.tag is not None]:
                with beside_captures(self._context):
                    for end in reversed(ends):
                        while not end.query() and time.perf_counter() < deadline:
                            time.sleep(_POLL_SECONDS)

    def _read(self, least: int) -> None:
        """Read the laps that have finished, waiting for the ``least`` oldest."""
        with self._lock:
            unread = self._unread
            if not unread:
                return
            try:
                with beside_captures(self._context):
                    for _ in range(self._finished(least)):
                        anchor, start, tag, end, receive = unread.popleft()
                        if tag is not None and (recorded := kernel_times.pop(tag)):
                            receive(*recorded, True)
                        else:
                            began = anchor.host_time + start.milliseconds_since(anchor.event) / 1e3
                            receive(began, end.milliseconds_since(start) / 1e3, False)
                        if len(self._spare) < 4 * _BATCH:
                            self._spare += (start, end)
            except Error:
                unread.clear()

    def _finished(self, least: int) -> int:
        """Return how many of the oldest laps can be read."""
        laps = list(self._unread)
        # Fetching CUPTI's records spoils those of kernels that are still running, so its laps are read all together.
        together = any(lap.tag is not None for lap in laps)
        if together and least <= 0 and not laps[-1].end.query():
            return 0
        for count, lap in enumerate(laps):
            if count < least or (together and least > 0):
                lap.end.synchronize()
            elif not lap.end.query():
                return 0 if together else count
        if together:
            kernel_times.gather()
        return len(laps)

    def _mark(self, stream: Stream) -> Event:
        try:
            event = self._spare.pop()
        except IndexError:
            event = Event(self._context, timing=True)
        event.record(stream)
        return event

    def _new_anchor(self) -> _Anchor:
        with beside_captures(self._context):
            self._idle = self._idle or Stream.create(self._context)
            event = self._mark(self._idle)
            event.synchronize()
            return _Anchor(event, time.perf_counter())
