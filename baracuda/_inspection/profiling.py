"""``bc.profile``: what ran, how long it took, and which lines asked for it."""

import linecache
import os
import threading
import time
import weakref
from collections import deque
from typing import IO, Any, NamedTuple, Self

from baracuda import _counters
from baracuda._engine import profile
from baracuda._engine.buffer import Buffer
from baracuda._engine.devices import open_engines
from baracuda._engine.profile import Line, Span
from baracuda._interrupts import Hold, guarded
from baracuda.errors import ArgumentError

# A trace keeps the latest events of each sort. Totals take in all of them.
MAX_EVENTS = 50_000
# Code that is compiled afresh in a loop has new lines without end. Those past this count share a row.
MAX_LINES = 2_000
_OTHER_LINES = ("(other lines)", 0)


class LineCost(NamedTuple):
    """What one line of source cost. The counts mean what ``Profile``'s do."""

    path: str
    number: int
    source: str
    launches: int = 0
    kernel_seconds: float = 0.0
    kernel_bytes: int = 0
    compiles: int = 0
    compile_seconds: float = 0.0
    transfers: int = 0
    transferred_bytes: int = 0
    transfer_seconds: float = 0.0
    waits: int = 0
    wait_seconds: float = 0.0

    @property
    def bandwidth(self) -> float:
        """The bytes a second that its kernels reached, or 0 if none was timed."""
        return self.kernel_bytes / self.kernel_seconds if self.kernel_seconds else 0.0


_COUNTS = LineCost._field_defaults


@guarded
class Profile:
    """Counts and times, over all threads and devices, for the work recorded within a ``with`` block.

    Work that is pending at the start is launched first, and is not counted. Work that is pending at the end is
    launched, and is. Printing gives a table by source line, in which a fused kernel belongs to the last of its lines.
    Reading a kernel time, or anything that holds one, waits for the kernels.

    Attributes:
        launches: Kernels and library calls. On the CPU, an operation that NumPy runs is one.
        compiles: Kernels compiled. One found in a cache does not count.
        transfers: Copies between host and device.
        transferred_bytes: Their total size.
        waits: The times that the host waited for a device. The CPU counts those at which a GPU would be waited for.
        compile_seconds, transfer_seconds, wait_seconds: The host's time in each of those.
        peak_bytes: The most memory in use at once, beyond what was in use at the start.
        seconds: The time spent in the block, by the host's clock.
    """

    _opened: float | None = None

    def __init__(self, package: str = "", cupti: bool = True) -> None:
        self.launches = self.compiles = self.transfers = self.transferred_bytes = self.waits = self.peak_bytes = 0
        self.compile_seconds = self.transfer_seconds = self.wait_seconds = self.seconds = 0.0
        self._recorder = Recorder(self, package, cupti)

    def __enter__(self) -> Self:
        if self._opened is not None:
            raise ArgumentError("this profile is open already; to nest profiles, call bc.profile() again")
        self._earlier = _issue(None)
        self._opened = time.perf_counter()
        profile.watch(self._recorder)
        _counters.listeners.append(self._recorder)
        _tell_engines()
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        try:
            if kind is None:
                _issue(self._earlier)
        finally:
            self._close()

    def __del__(self) -> None:
        self._close()

    def _close(self) -> None:
        if self._opened is None:
            return
        with Hold():
            opened, self._opened = self._opened, None
            if opened is not None and self._recorder in _counters.listeners:
                self.seconds += time.perf_counter() - opened
                _counters.listeners.remove(self._recorder)
                profile.stop_watching(self._recorder)
                _tell_engines()

    @property
    def lines(self) -> list[LineCost]:
        """The cost of each line that had any, in the order of the source."""
        return [each for each in self._recorder.costs() if any(each[3:])]

    @property
    def kernel_seconds(self) -> float:
        """The time that the launches took on their devices. One captured into a graph has none."""
        return sum(each.kernel_seconds for each in self.lines)

    @property
    def exact(self) -> bool:
        """Whether every time on a GPU is the kernels' own, from CUPTI. Events also count the host's time to launch."""
        profile.settle()
        return not self._recorder.estimates

    @property
    def kernel_bytes(self) -> int:
        """The bytes that the timed launches had to read and write, counting each once in a launch."""
        return sum(each.kernel_bytes for each in self.lines)

    @property
    def bandwidth(self) -> float:
        """``kernel_bytes`` over ``kernel_seconds``, or 0 if nothing was timed."""
        return self._total(self.lines).bandwidth

    def export_trace(self, file: str | os.PathLike[str] | IO[str]) -> None:
        """Write a timeline of the host's threads and the devices' streams, as JSON that ui.perfetto.dev opens."""
        from baracuda._inspection.trace import write_trace

        write_trace(self._recorder, file)

    def __deepcopy__(self, memo: Any) -> "Profile":
        """Return a closed profile with the counts and times so far, and an empty timeline."""
        copied, costs = Profile(self._recorder.package, self._recorder.cupti), self._recorder.costs()
        for cost in costs:
            copied._recorder._add(cost[:2], **{name: getattr(cost, name) for name in _COUNTS})
        copied._recorder.fused_into.update(self._recorder.fused_into)
        copied._recorder.estimates = self._recorder.estimates
        copied.peak_bytes, copied.seconds = self.peak_bytes, self.seconds
        return copied

    def _total(self, costs: list[LineCost]) -> LineCost:
        sums = [sum(getattr(each, name) for each in costs) for name in _COUNTS]
        return LineCost("total", 0, f"peak {self.peak_bytes:,} bytes", *sums)

    def __repr__(self) -> str:
        from baracuda._inspection.profile_table import as_text

        costs = self._recorder.costs()
        return as_text(costs, self._total(costs), self._recorder.fused_into)

    def _repr_html_(self) -> str:
        from baracuda._inspection.profile_table import as_html

        costs = self._recorder.costs()
        return as_html(costs, self._total(costs), self._recorder.fused_into, self.seconds)


class Recorder:
    """Takes the reports of the layers below for one profile."""

    def __init__(self, owner: Profile, package: str, cupti: bool) -> None:
        self.package = package
        self.cupti = cupti
        self.estimates = 0  # launches on a GPU that were timed by events
        self.fused_into: dict[Line, Line] = {}
        self.spans: deque[Span] = deque(maxlen=MAX_EVENTS)
        self.runs: deque[tuple[Span, float, float]] = deque(maxlen=MAX_EVENTS)  # with a start and a length
        self.memory: deque[tuple[float, int]] = deque(maxlen=MAX_EVENTS)
        self.dropped = 0  # spans that have made way for later ones
        self._totals = vars(owner)  # not the owner, which would then wait for the garbage collector
        self._lock = threading.RLock()
        self._bytes = 0
        self._counts: dict[Line, dict[str, Any]] = {}
        self._sources: dict[Line, str] = {}

    def count(self, what: str, amount: int) -> None:
        if what == "memory":  # this may come from a finalizer, which takes no lock
            self._bytes += amount
            self._totals["peak_bytes"] = max(self._totals["peak_bytes"], self._bytes)
            self.memory.append((time.perf_counter(), self._bytes))
        elif what == "transfer":
            self._add(profile.current_line(), transfers=1, transferred_bytes=amount)
        else:
            self._add(profile.current_line(), **{what: amount})

    def began(self, span: Span) -> None:
        self.dropped += len(self.spans) == MAX_EVENTS
        self.spans.append(span)
        if span.kind == "kernel":
            for line in span.fused:
                if line not in self.fused_into and self._add(line) == line:
                    self.fused_into[line] = span.line
        elif span.kind != "plan":  # which only a trace shows
            self._add(span.line, waits=span.kind == "wait", **{f"{span.kind}_seconds": span.end - span.start})

    def ran(self, span: Span, start: float, seconds: float, exact: bool) -> None:
        self.estimates += not exact and span.track[0] != "cpu"
        self.runs.append((span, start, seconds))
        self._add(span.line, kernel_seconds=seconds, kernel_bytes=span.nbytes)

    def _add(self, line: Line, **amounts: float) -> Line:
        """Return the line that was charged."""
        with self._lock:
            if line not in self._counts:
                if len(self._counts) >= MAX_LINES:
                    line = _OTHER_LINES
                self._sources[line] = linecache.getline(*line).strip()  # now, since the file may change
                self._counts.setdefault(line, dict(_COUNTS))
            counts = self._counts[line]
            for name, amount in amounts.items():
                counts[name] += amount
                if name in self._totals:
                    self._totals[name] += amount
        return line

    def costs(self) -> list[LineCost]:
        """Return every line seen. Files come in the order of their first work, as a notebook's cells should."""
        profile.settle()
        with self._lock:
            costs = [LineCost(*line, self._sources[line], **counts) for line, counts in list(self._counts.items())]
        order = {path: place for place, path in enumerate(dict.fromkeys(each.path for each in costs))}
        return sorted(costs, key=lambda each: (order[each.path], each.number))


def _issue(earlier: weakref.WeakSet[Buffer] | None) -> weakref.WeakSet[Buffer]:
    """Flush, and return the results that stay pending. Given ``earlier`` ones, let no others stay."""
    pending: weakref.WeakSet[Buffer] = weakref.WeakSet()
    for engine in open_engines():
        with engine.lock:
            engine.flush()
            if earlier is not None:
                engine.flush([each for each in engine.recipes.unread() if each not in earlier and each() is not None])
            pending.update(engine.recipes.unread())
    return pending


def _tell_engines() -> None:
    for engine in open_engines():
        engine.update_limit()
