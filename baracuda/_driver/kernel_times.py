"""The time that the device spent on what one stretch of a thread's calls queued, from CUPTI's activity records."""

import contextlib
import itertools
import threading
from typing import Any

from baracuda._driver.tracing import Moment, tracer
from baracuda.bindings import cupti
from baracuda.bindings.cupti import ActivityKind
from baracuda.errors import Error

_ON_DEVICE = (ActivityKind.CONCURRENT_KERNEL, ActivityKind.MEMCPY, ActivityKind.MEMSET)
# CUPTI ties a call to our tag only if it records the call too.
_KINDS = (*_ON_DEVICE, ActivityKind.DRIVER, ActivityKind.RUNTIME, ActivityKind.EXTERNAL_CORRELATION)
# Other libraries' work, and that of stretches which failed, is never asked for.
_MAX_KEPT = 1 << 16


class KernelTimes:
    """It never raises. Where it has no answer, the caller has its events."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.tried = self._tracing = False
        self._tags = itertools.count(1)
        self._doubtful = 0  # the last tag that may have lost records
        self._clock = Moment(0, 0.0)
        self._calls: dict[int, list[int]] = {}  # CUPTI's correlation ids, by tag
        self._runs: dict[int, list[tuple[int, int]]] = {}  # starts and ends, by correlation id

    def begin(self) -> int | None:
        """Tag what this thread queues until ``end``, and return the tag, or None if there is no CUPTI."""
        if not self._tracing:
            return None
        tag = next(self._tags)
        return None if cupti.library().cuptiActivityPushExternalCorrelationId(cupti.CUSTOM2, tag) else tag

    def end(self) -> None:
        cupti.library().cuptiActivityPopExternalCorrelationId(cupti.CUSTOM2, None)

    def start(self) -> None:
        """Take CUPTI, if it is installed and no other tool has it."""
        with self._lock:
            if not self.tried:
                self.tried = True
                with contextlib.suppress(Error):
                    tracer.enable(_KINDS)
                    self._tracing = True
                    if self not in tracer.receivers:
                        tracer.receivers.append(self)

    def stop(self) -> None:
        """Give CUPTI up until the next ``start``. Work that is still running will have no record."""
        with self._lock:
            self.gather()
            tracing, self._tracing, self.tried = self._tracing, False, False
            if tracing:
                tracer.disable(_KINDS)

    def gather(self) -> None:
        """Fetch the records of the work that has finished."""
        with self._lock:
            if not self._tracing:
                return
            for table in (self._calls, self._runs):
                for key in list(itertools.islice(table, max(0, len(table) - _MAX_KEPT))):
                    del table[key]
            try:
                tracer.flush()
                self._clock = tracer.now()
            except Error:
                self.lose(1)

    def pop(self, tag: int) -> tuple[float, float] | None:
        """Return when the tagged work began, by ``time.perf_counter``, and for how long any of it ran."""
        with self._lock:
            runs = sorted(run for call in self._calls.pop(tag, ()) for run in self._runs.pop(call, ()))
        if not runs or not all(0 < start <= end for start, end in runs) or tag <= self._doubtful:
            return None
        return self._clock.place(runs[0][0]), covered(runs) / 1e9

    def take(self, record: Any) -> None:
        if record.kind in _ON_DEVICE:
            self._runs.setdefault(record.correlationId, []).append((record.start, record.end))
        elif record.kind == ActivityKind.EXTERNAL_CORRELATION and record.externalKind == cupti.CUSTOM2:
            self._calls.setdefault(record.externalId, []).append(record.correlationId)

    def lose(self, count: int) -> None:
        self._doubtful = next(self._tags)


def covered(runs: list[tuple[int, int]]) -> int:
    """Return the length of the union of sorted intervals."""
    total = reached = 0
    for start, end in runs:
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


kernel_times = KernelTimes()
