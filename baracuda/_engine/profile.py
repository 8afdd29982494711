"""What the open profiles are told: whose line is running, and how long each piece of work took."""

import functools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, Protocol

from baracuda import _counters
from baracuda._engine.buffer import Buffer

Line = tuple[str, int]

_PACKAGE = os.path.dirname(_counters.__file__) + os.sep
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
_OURS, _STANDARD, _INSTALLED, _USERS = range(4)


class _Running(threading.local):
    lines: Sequence[Line | None] = ()  # while the engine launches something, the lines that recorded its operations
    compiling = 0.0  # this thread's seconds so far


running = _Running()
# The lines of values that left the tape without being stored.
parked_lines: weakref.WeakKeyDictionary[Buffer, Line] = weakref.WeakKeyDictionary()


class Watcher(Protocol):
    package: str  # that of the code which opened it
    cupti: bool  # whether it wants kernels timed by CUPTI, where that can be had

    def began(self, span: "Span") -> None:
        """Take a span as the host leaves it."""

    def ran(self, span: "Span", start: float, seconds: float, exact: bool) -> None:
        """Take a kernel's time on its device, which may come much later."""


watchers: list[Watcher] = []


@functools.lru_cache(maxsize=1024)
def _author(path: str) -> int:
    if path.startswith(_PACKAGE):
        return _OURS
    if not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep)):
        return _INSTALLED
    return _STANDARD if path.startswith(_STANDARD_LIBRARY) else _USERS


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def calling_line() -> Line:
    """Return the innermost line on the stack that is the user's, or failing that, a library's.

    An installed package is the user's if it is the program, or has opened a profile.
    """
    frame = best = sys._getframe(1)
    rank = _OURS
    while True:
        author = _author(frame.f_code.co_filename)
        if author == _INSTALLED and package_of(frame) in ("__main__", *(each.package for each in watchers)):
            author = _USERS
        if author > rank:
            best, rank = frame, author
        if rank == _USERS or frame.f_back is None:
            return best.f_code.co_filename, best.f_lineno
        frame = frame.f_back


def current_line() -> Line:
    """Return the line to charge for what is happening. A fused kernel belongs to the last of its lines."""
    return next(filter(None, reversed(running.lines)), None) or calling_line()


class Span:
    """A context that times one piece of work for the open profiles. See ``_counters.timed``."""

    __slots__ = (
        *("_compiling", "_started", "_stream"),
        *("end", "fused", "kind", "line", "name", "nbytes", "start", "thread", "track"),
    )

    def __init__(self, kind: str, name: str, nbytes: int, stream: Any) -> None:
        self.kind, self.name, self.nbytes, self._stream = kind, name, nbytes, stream
        self.line = line = current_line()
        self.fused = tuple(each for each in dict.fromkeys(running.lines) if each and each != line)
        self.thread = threading.current_thread().name, threading.get_ident()
        self.track = ("cpu", 0) if stream is None else (f"cuda:{stream.context.ordinal}", stream.raw)

    def __enter__(self) -> None:
        self.start = time.perf_counter()
        self._compiling = running.compiling
        if self._stream is not None:
            self._started = _stopwatch(self._stream.context).start(self._stream, _wants_cupti())

    def __exit__(self, kind: object, *exception: object) -> None:
        told = tuple(watchers)
        self._compiling = running.compiling - self._compiling  # a first launch may compile something of its own
        stream, self._stream = self._stream, None
        if stream is not None:
            started, self._started = self._started, None
            if started is not None:
                _stopwatch(stream.context).stop(started, stream, None if kind else functools.partial(self._tell, told))
        self.end = time.perf_counter()
        if self.kind == "compile":
            running.compiling += self.end - self.start
        for watcher in told:
            watcher.began(self)
        if stream is None and self.kind == "kernel" and kind is None:
            self._tell(told, self.start, self.end - self.start, False)

    def _tell(self, told: Sequence[Watcher], start: float, seconds: float, exact: bool) -> None:
        idle = 0.0 if exact else min(self._compiling, seconds)
        for watcher in told:
            watcher.ran(self, max(start, self.start) + idle, seconds - idle, exact)


def measured(
    run: Callable[..., None], name: str, nbytes: int, launches: int, stream: Any, lines: Sequence[Line | None]
) -> Callable[..., None]:
    """Return a function that launches as ``run`` does, and charges it to the lines that recorded its operations."""

    def launch(*arguments: Any) -> None:
        try:
            running.lines = lines
            _counters.report("launches", launches)
            with _counters.timed("kernel", name, nbytes, stream):
                run(*arguments)
        finally:
            running.lines = ()

    return launch


_stopwatches: dict[Any, Any] = {}  # by context


def _stopwatch(context: Any) -> Any:
    if context not in _stopwatches:
        from baracuda._driver.stopwatch import Stopwatch

        _stopwatches.setdefault(context, Stopwatch(context))
    return _stopwatches[context]


def _wants_cupti() -> bool:
    return any(each.cupti for each in watchers)


def settle() -> None:
    """Wait for the kernels that are being timed, and tell their watchers."""
    for stopwatch in list(_stopwatches.values()):
        stopwatch.settle()


def watch(watcher: Watcher) -> None:
    watchers.append(watcher)
    _counters.timers.append(Span)


def stop_watching(watcher: Watcher) -> None:
    _counters.timers.pop()
    watchers.remove(watcher)
    if _stopwatches and not _wants_cupti():
        from baracuda._driver.kernel_times import kernel_times

        for stopwatch in list(_stopwatches.values()):
            stopwatch.linger()
        kernel_times.stop()
