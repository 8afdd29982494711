"""CUPTI: what the device did, callbacks on CUDA's calls, and hardware counters. They see every library's work."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

from baracuda._driver import status
from baracuda._driver.tracing import tracer
from baracuda.bindings import cupti
from baracuda.bindings.cupti import ActivityKind, Domain
from baracuda.cuda import _ordering
from baracuda.cuda._counters import Counters, metrics
from baracuda.cuda._handle import chosen
from baracuda.errors import ArgumentError, ArgumentTypeError

__all__ = ["Activity", "Call", "Callback", "Counters", "Record", "library_path", "metrics"]

_KINDS = {
    "kernel": ActivityKind.CONCURRENT_KERNEL,
    "memcpy": ActivityKind.MEMCPY,
    "memset": ActivityKind.MEMSET,
    "driver": ActivityKind.DRIVER,
    "runtime": ActivityKind.RUNTIME,
    "nvtx": ActivityKind.MARKER,
}
_KIND_NAMES: dict[int, str] = {kind: name for name, kind in _KINDS.items()}
_DOMAINS = {"driver": Domain.DRIVER_API, "runtime": Domain.RUNTIME_API}
_DOMAIN_NAMES: dict[int, str] = {domain: name for name, domain in _DOMAINS.items()}
_COPIES = ("unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP")
_RANGE_START, _RANGE_END = 2, 4
_MAX_RECORDS = 1_000_000


def library_path() -> str:
    """Return the file of CUPTI. With that in ``NVTX_INJECTION64_PATH``, a new process's ranges are recorded."""
    return os.fspath(cupti.library()._name)


class Record(NamedTuple):
    """One thing that happened. A field that its kind lacks is None."""

    kind: str
    name: str  # a kernel's mangled name, a copy's direction, a function's name, or a range's message
    start: float  # by time.perf_counter
    seconds: float
    correlation: int | None = None  # shared by a call and the work that it queued
    device: int | None = None
    stream: int | None = None  # CUPTI's number for it
    nbytes: int | None = None
    grid: tuple[int, int, int] | None = None
    block: tuple[int, int, int] | None = None
    registers: int | None = None
    shared_memory: int | None = None


class _Block:
    """Launches pending array operations at both ends, so that it takes in just those recorded inside it."""

    _wanted: list[Any]
    _is_open = False

    def __enter__(self) -> Self:
        if self._is_open:
            raise ArgumentError(f"this {type(self).__name__} is open already; to nest them, make another")
        status.driver()
        _ordering.issue_everywhere()
        tracer.enable(self._wanted)
        self._is_open = True
        self._begin()
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        try:
            if kind is None:
                _ordering.issue_everywhere()
        finally:
            self._is_open = False
            try:
                self._end(failing=kind is not None)
            finally:
                tracer.disable(self._wanted)

    def _begin(self) -> None:
        raise NotImplementedError

    def _end(self, failing: bool) -> None:
        raise NotImplementedError


class Activity(_Block):
    """Records what happens during a ``with`` block, whose end waits for the devices that Baracuda has used.

    ``kinds`` are among "kernel", "memcpy", "memset", "driver", "runtime" and "nvtx".

    Attributes:
        records: In order of their starts, once the block has ended.
        dropped: How many more there were: past a million, past 256 MiB of CUPTI's, or unfinished at the end.
    """

    def __init__(self, kinds: Iterable[str] | str = ("kernel", "memcpy", "memset")) -> None:
        self._wanted = chosen(kinds, _KINDS, "kinds")
        self.records: list[Record] = []
        self.dropped = 0

    def _begin(self) -> None:
        self._reader = _Reader(self._wanted)
        tracer.receivers.append(self._reader)

    def _end(self, failing: bool) -> None:
        try:
            if not failing:
                _ordering.synchronize_everywhere()
            tracer.flush()
        finally:
            tracer.receivers.remove(self._reader)
        self.records = sorted(self._reader.records, key=lambda record: record.start)
        self.dropped = self._reader.dropped


class _Reader:
    def __init__(self, kinds: list[ActivityKind]) -> None:
        self.records: list[Record] = []
        self.dropped = 0
        self._kinds = kinds
        self._opened = tracer.now()
        self._ranges: dict[int, tuple[int, str]] = {}

    def lose(self, count: int) -> None:
        self.dropped += count

    def take(self, raw: Any) -> None:
        if raw.kind not in self._kinds:
            return
        kind = _KIND_NAMES[raw.kind]
        if kind == "nvtx":
            self._take_marker(raw)
        elif kind in _DOMAINS:
            self._add(kind, _function(_DOMAINS[kind], raw.cbid), raw.start, raw.end, raw.correlationId)
        elif kind == "kernel":
            grid, block = (raw.gridX, raw.gridY, raw.gridZ), (raw.blockX, raw.blockY, raw.blockZ)
            shared = raw.staticSharedMemory + raw.dynamicSharedMemory
            self._add(kind, _text(raw.name), *_on_device(raw), None, grid, block, raw.registersPerThread, shared)
        else:
            name = kind if kind == "memset" else _COPIES[raw.copyKind if raw.copyKind < len(_COPIES) else 0]
            self._add(kind, name, *_on_device(raw), raw.bytes)

    def _take_marker(self, raw: Any) -> None:
        if raw.flags & _RANGE_END:
            if started := self._ranges.pop(raw.id, None):
                self._add("nvtx", started[1], started[0], raw.timestamp)
            return
        name = f"{_text(raw.domain)}: {_text(raw.name)}" if raw.domain else _text(raw.name)
        if raw.flags & _RANGE_START:
            self._ranges[raw.id] = raw.timestamp, name
        else:
            self._add("nvtx", name, raw.timestamp, raw.timestamp)

    def _add(self, kind: str, name: str, start: int, end: int, *others: Any) -> None:
        if not end or len(self.records) >= _MAX_RECORDS:
            self.dropped += 1
        elif end >= self._opened.nanoseconds:  # else it was recorded for an earlier block, or an outer one
            self.records.append(Record(kind, name, self._opened.place(start), (end - start) / 1e9, *others))


def _on_device(raw: Any) -> tuple[int, int, int, int, int]:
    return raw.start, raw.end, raw.correlationId, raw.deviceId, raw.streamId


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


@functools.cache
def _function(domain: int, number: int) -> str:
    name = ctypes.c_char_p()
    cupti.library().cuptiGetCallbackName(domain, number, ctypes.byref(name))
    return _text(name.value)


class Call(NamedTuple):
    """One call of CUDA's, as it begins or ends."""

    domain: str  # "driver" or "runtime"
    name: str
    ended: bool
    correlation: int  # the same at both ends, and in an Activity's records
    status: int | None  # what it returned, if it has ended
    parameters: int  # the address of its ``<name>_params`` structure, valid only during the callback


class Callback(_Block):
    """During a ``with`` block, calls ``function(call)`` before and after each of CUDA's calls, on the calling thread.

    The function runs inside CUDA, so it must use neither CUDA nor arrays. If it raises, it is called no more, and the
    end of the block raises that.
    """

    def __init__(
        self, function: Callable[[Call], object], domains: Iterable[str] | str = ("driver", "runtime")
    ) -> None:
        if not callable(function):
            raise ArgumentTypeError(f"a callback must be callable, not {type(function).__name__}")
        self._function = function
        self._wanted = chosen(domains, _DOMAINS, "domains")
        self._error: BaseException | None = None
        self._inside = threading.local()

    def _begin(self) -> None:
        tracer.listeners.append(self._listen)

    def _listen(self, domain: int, data: cupti.CallbackData) -> None:
        if domain not in self._wanted or self._error is not None or getattr(self._inside, "now", False):
            return
        try:
            self._inside.now = True
            ended = bool(data.callbackSite)
            result = data.functionReturnValue if ended else None
            code = ctypes.c_int.from_address(result).value if result else None
            name, parameters = _text(data.functionName), data.functionParams or 0
            self._function(Call(_DOMAIN_NAMES[domain], name, ended, data.correlationId, code, parameters))
        except BaseException as error:  # ctypes would print it, and drop it
            self._error = error
        finally:
            self._inside.now = False

    def _end(self, failing: bool) -> None:
        tracer.listeners.remove(self._listen)
        error, self._error = self._error, None
        if error is not None and not failing:
            raise error
