"""The process's one subscription to CUPTI, and the activity records and API callbacks that come through it.

CUPTI serves one tool at a time. It is subscribed to only while something here needs it, so that others can have it.
"""

import atexit
import contextlib
import ctypes
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from baracuda._driver import status
from baracuda.bindings import cupti
from baracuda.bindings.cupti import ActivityKind, Domain, check
from baracuda.errors import Error

_BUFFER_BYTES = 1 << 20
MAX_BUFFERS = 256  # that CUPTI may hold at once. Past that it drops records
# CUPTI's own thread would wait for the GIL while it holds locks that a launch needs, so it is left asleep.
_NEVER_MILLISECONDS = 2**31 - 1

_STRUCTURES: dict[int, Any] = {
    ActivityKind.CONCURRENT_KERNEL: cupti.ActivityKernel,
    ActivityKind.MEMCPY: cupti.ActivityMemcpy,
    ActivityKind.MEMSET: cupti.ActivityMemset,
    ActivityKind.DRIVER: cupti.ActivityApi,
    ActivityKind.RUNTIME: cupti.ActivityApi,
    ActivityKind.MARKER: cupti.ActivityMarker,
    ActivityKind.EXTERNAL_CORRELATION: cupti.ActivityExternalCorrelation,
}

# A tool that takes CUPTI by force is handed the buffers that are still out, and may free them.
_malloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("PyMem_RawMalloc", ctypes.pythonapi))
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


class Moment(NamedTuple):
    """One moment by CUPTI's clock, and by ``time.perf_counter``."""

    nanoseconds: int
    host_time: float

    def place(self, nanoseconds: int) -> float:
        """Return the host's time at another of CUPTI's."""
        return self.host_time + (nanoseconds - self.nanoseconds) / 1e9


class Receiver(Protocol):
    def take(self, record: Any) -> None:
        """Read one of ``cupti``'s activity structures, which is valid only during the call."""

    def lose(self, count: int) -> None:
        """Note that CUPTI dropped records."""


class _Tracer:
    def __init__(self) -> None:
        self.receivers: list[Receiver] = []
        self.listeners: list[Callable[[int, cupti.CallbackData], None]] = []  # each takes the domain too
        self._lock = threading.RLock()
        self._users = 0
        self._subscriber = ctypes.c_void_p()
        self._enabled: Counter[tuple[type, int]] = Counter()
        self._lent: set[int] = set()
        self._full: list[tuple[int, int]] = []
        self._callbacks = (
            cupti.Callback(self._called),
            cupti.BufferRequested(self._lend),
            cupti.BufferCompleted(self._take_back),
        )
        atexit.register(self._shut_down)

    def enable(self, wanted: Iterable[ActivityKind | Domain]) -> None:
        """Subscribe, and turn on kinds of record and domains of callback. Each call is undone by one of ``disable``."""
        done: list[ActivityKind | Domain] = []
        with self._lock:
            if not self._users:
                self._subscribe()
            self._users += 1
            try:
                for each in wanted:
                    if not self._enabled[type(each), each]:
                        check(self._switch(each, True), "tracing")
                    self._enabled[type(each), each] += 1
                    done.append(each)
            except BaseException:
                self.disable(done)
                raise

    def disable(self, wanted: Iterable[ActivityKind | Domain]) -> None:
        with self._lock:
            if not self._users or status.process.forked:
                return
            for each in wanted:
                self._enabled[type(each), each] -= 1
                if not self._enabled[type(each), each]:
                    self._switch(each, False)
            if self._users == 1 and self._lent:
                with contextlib.suppress(Error):
                    self.flush()  # or the next tool's records would go into our buffers, and be lost to it
            self._users -= 1
            if not self._users:
                cupti.library().cuptiActivityFlushPeriod(0)
                cupti.library().cuptiUnsubscribe(self._subscriber)

    @contextlib.contextmanager
    def subscribed(self) -> Iterator[None]:
        self.enable(())
        try:
            yield
        finally:
            self.disable(())

    def flush(self) -> None:
        """Hand the receivers every record, while subscribed. That of work which has not finished has no times."""
        library = cupti.library()
        with self._lock:
            check(library.cuptiActivityFlushAll(cupti.FLUSH_FORCED), "reading activity records")
            while self._full:
                self._deliver(*self._full.pop(0))
            dropped = ctypes.c_size_t()
            library.cuptiActivityGetNumDroppedRecords(None, 0, ctypes.byref(dropped))
            if dropped.value:
                for receiver in self.receivers:
                    receiver.lose(dropped.value)

    def now(self) -> Moment:
        stamp = ctypes.c_uint64()
        check(cupti.library().cuptiGetTimestamp(ctypes.byref(stamp)), "reading CUPTI's clock")
        return Moment(stamp.value, time.perf_counter())

    def _subscribe(self) -> None:
        status.driver()
        library = cupti.library()
        check(library.cuptiSubscribe(ctypes.byref(self._subscriber), self._callbacks[0], None), "tracing")
        library.cuptiActivityRegisterCallbacks(*self._callbacks[1:])  # each time, since another tool replaces them
        library.cuptiActivityFlushPeriod(_NEVER_MILLISECONDS)

    def _switch(self, what: ActivityKind | Domain, on: bool) -> int:
        library = cupti.library()
        if isinstance(what, Domain):
            return library.cuptiEnableDomain(on, self._subscriber, what)
        return library.cuptiActivityEnable(what) if on else library.cuptiActivityDisable(what)

    def _deliver(self, buffer: int, filled: int) -> None:
        advance, record = cupti.library().cuptiActivityGetNextRecord, ctypes.c_void_p()
        try:
            while filled and not advance(buffer, filled, record) and (address := record.value):
                if structure := _STRUCTURES.get(ctypes.c_int.from_address(address).value):
                    for receiver in self.receivers:
                        receiver.take(structure.from_address(address))
        finally:
            self._lent.discard(buffer)
            _free(buffer)

    # CUPTI calls the next three, on any thread and inside CUDA's own calls, so they take no lock.

    def _called(self, _: Any, domain: int, number: int, data: int) -> None:
        for listener in self.listeners[:]:
            listener(domain, cupti.CallbackData.from_address(data))

    def _lend(self, buffer: Any, size: Any, most_records: Any) -> None:
        buffer[0], size[0], most_records[0] = None, 0, 0
        if len(self._lent) < MAX_BUFFERS and (address := _malloc(_BUFFER_BYTES)):
            self._lent.add(address)
            buffer[0], size[0] = address, _BUFFER_BYTES

    def _take_back(self, context: Any, stream: int, buffer: int, size: int, filled: int) -> None:
        if buffer in self._lent:  # else it is left over from another tool
            self._full.append((buffer, filled))

    def _shut_down(self) -> None:
        """CUPTI must have no reason to call Python once the interpreter has gone."""
        with self._lock:
            self.receivers.clear()
            self._users = min(self._users, 1)
            self.disable([sort(value) for sort, value in self._enabled.elements()])


tracer = _Tracer()
