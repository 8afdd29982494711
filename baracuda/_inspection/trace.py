"""A profile as a timeline in Chrome's trace event format, which Perfetto reads.

The host is one process, with a track for each thread. Each device is another, with a track for each stream.
"""

import io
import json
import os
from typing import IO, TYPE_CHECKING, Any

from baracuda._engine.profile import Span
from baracuda._inspection.display import line_name
from baracuda.errors import ArgumentTypeError

if TYPE_CHECKING:
    from baracuda._inspection.profiling import Recorder

_HOST = "host"


def write_trace(recorder: "Recorder", file: str | os.PathLike[str] | IO[str]) -> None:
    is_text_file = hasattr(file, "write") and not isinstance(file, io.RawIOBase | io.BufferedIOBase)
    if not isinstance(file, str | os.PathLike) and not is_text_file:
        raise ArgumentTypeError(f"a trace is written to a path or a text file, not to {type(file).__name__}")
    timeline = _Timeline(recorder)
    trace = {"traceEvents": timeline.events, "otherData": {"earlier_events_dropped": recorder.dropped}}
    if isinstance(file, str | os.PathLike):
        with open(file, "w", encoding="ascii") as opened:
            opened.write(json.dumps(trace))
    else:
        file.write(json.dumps(trace))


class _Timeline:
    def __init__(self, recorder: "Recorder") -> None:
        self.events: list[dict[str, Any]] = []
        self._sources = {cost[:2]: cost.source for cost in recorder.costs()}
        self._processes: dict[str, int] = {}
        self._tracks: dict[tuple[str, Any], int] = {}
        spans, runs, memory = recorder.spans.copy(), recorder.runs.copy(), recorder.memory.copy()
        starts = [*(span.start for span in spans), *(run[0].start for run in runs), *(moment for moment, _ in memory)]
        self._origin = min(starts, default=0.0)

        issued = {}
        for span in spans:
            place = self._place(_HOST, span.thread, span.thread[0])
            name = f"launch {span.name}" if span.kind == "kernel" else span.name
            issued[span] = self._slice(span, name, place, span.start, span.end - span.start)

        ends: dict[int, float] = {}
        for number, (span, start, seconds) in enumerate(runs):
            device, stream = span.track
            place = self._place(device, stream, "kernels" if stream == 0 else _stream_name(stream))
            # A new anchor can shift the device's clock by microseconds, and the slices of a track must not overlap.
            start = max(start, ends.get(place["tid"], start))
            ends[place["tid"]] = start + seconds
            ran = self._slice(span, span.name, place, start, seconds)
            if span.nbytes and seconds:
                ran["args"]["GB/s"] = round(span.nbytes / seconds / 1e9, 2)
            if span in issued:
                issued[span] |= {"bind_id": number + 1, "flow_out": True}
                ran |= {"bind_id": number + 1, "flow_in": True}

        for moment, nbytes in memory:
            counter = {"ph": "C", "name": "memory", "ts": self._stamp(moment), "args": {"bytes": nbytes}}
            self.events.append(counter | {"pid": self._process(_HOST)})

    def _stamp(self, moment: float) -> float:
        return round((moment - self._origin) * 1e6, 3)

    def _slice(self, span: Span, name: str, place: dict[str, int], start: float, seconds: float) -> dict[str, Any]:
        details: dict[str, Any] = {"line": line_name(span.line), "source": self._sources.get(span.line, "")}
        if span.fused:
            details["fused lines"] = ", ".join(map(line_name, span.fused))
        if span.nbytes:
            details["bytes"] = span.nbytes
        begin = self._stamp(start)
        # Rounded down by a nanosecond, so that one which ends as the next begins does not seem to hold it.
        length = max(0.0, round(self._stamp(start + seconds) - begin - 1e-3, 3))
        event = {"ph": "X", "name": name, "cat": span.kind, **place, "ts": begin, "dur": length, "args": details}
        self.events.append(event)
        return event

    def _process(self, name: str) -> int:
        if name not in self._processes:
            pid = self._processes[name] = len(self._processes) + 1
            self.events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
        return self._processes[name]

    def _place(self, process: str, key: Any, name: str) -> dict[str, int]:
        pid = self._process(process)
        if (process, key) not in self._tracks:
            tid = self._tracks[process, key] = 100 + len(self._tracks)  # apart from the numbers of the processes
            self.events.append({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}})
        return {"pid": pid, "tid": self._tracks[process, key]}


def _stream_name(raw: int) -> str:
    return "default stream" if raw == 1 else f"stream {raw:#x}"
