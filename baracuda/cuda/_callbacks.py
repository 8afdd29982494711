"""Python functions that run on the host at a point in a stream's work."""

import atexit
import contextlib
import ctypes
import functools
import itertools
import sys
import threading
import traceback
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from types import FrameType
from typing import Any

from baracuda._driver import status
from baracuda._driver.device import Context
from baracuda._driver.event import Event
from baracuda._driver.status import check, failure
from baracuda._driver.stream import Stream
from baracuda._driver.watcher import beside_captures
from baracuda.errors import ArgumentTypeError, CallbackError, Error

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_FINALIZERS = ("__del__", "_unpublish")
_HARMLESS = ("baracuda.errors", __name__)

_tokens = itertools.count(1)
_functions: weakref.WeakValueDictionary[int, "HostFunction"] = weakref.WeakValueDictionary()
_queued: set["HostFunction"] = set()  # on streams, and not yet called


class Callback(Future[Any]):
    """A function's result. An exception that nobody has asked for is printed in the end."""

    unseen: BaseException | None = None

    def result(self, timeout: float | None = None) -> Any:
        self.exception(timeout)
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        self.unseen = None
        return error

    def __await__(self) -> Any:
        import asyncio

        return asyncio.wrap_future(self).__await__()

    def run(self, call: Callable[[], Any], failures: "Failures") -> None:
        if not self.set_running_or_notify_cancel():
            return
        try:
            result = call()
        except BaseException as error:
            self.fail(error, failures)
        else:
            self.set_result(result)

    def fail(self, error: BaseException, failures: "Failures") -> None:
        self.unseen = error
        failures.add(self)
        self.set_exception(error)

    def __del__(self, show: Any = traceback.print_exception) -> None:  # bound early, since globals vanish at exit
        if self.unseen is not None:
            print("A CUDA callback raised an exception that was never retrieved:", file=sys.stderr)
            show(self.unseen)


class Failures:
    """The latest of the callbacks of one stream or graph that have raised."""

    def __init__(self) -> None:
        self._failed: deque[Callback] = deque(maxlen=16)
        self.add = self._failed.append

    def raise_first(self) -> None:
        while self._failed:
            callback = self._failed.popleft()
            if (error := callback.unseen) is not None:
                callback.unseen = None
                raise CallbackError(f"a callback raised {type(error).__name__}: {error}") from error


def bound(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Callable[[], Any]:
    if not callable(function):
        raise ArgumentTypeError(f"a callback must be a function, not {type(function).__name__}")
    return functools.partial(function, *arguments)


class HostFunction:
    """A call on the driver's own thread, for which the stream waits. In a graph, it is made at each replay."""

    guarded = True  # false for a call of our own, which is known to leave the device alone

    def __init__(self, context: Context, call: Callable[[], Any], failures: Failures) -> None:
        self.context = context
        self.first = Callback()
        self.failures = failures
        self._call = call

    def queue(self, stream: Stream) -> None:
        token = next(_tokens)
        _functions[token] = self
        if stream.capture is None:
            _queued.add(self)
        else:
            stream.capture.check_allows("a callback")
            stream.capture.keep(self)
        # ctypes lets go of the GIL for the call, which may block until an earlier callback has had it.
        if result := _launcher()(stream.raw, _trampoline, token):
            _queued.discard(self)
            raise failure(self.context.cuda.CUresult(result), "queuing a callback")

    def __call__(self) -> None:
        if self.first.cancelled():
            _queued.discard(self)
            return
        callback = Callback() if self.first.done() else self.first
        # The thread that holds the device's lock may be waiting for this very call, so using the device would hang.
        sys.setprofile(_refuse_device if self.guarded else None)
        try:
            callback.run(self._call, self.failures)
        finally:
            sys.setprofile(None)
            _queued.discard(self)


def _refuse_device(frame: FrameType, event: str, argument: object) -> None:
    module = frame.f_globals.get("__name__") or ""
    if event != "call" or not module.startswith("baracuda.") or module in _HARMLESS:
        return
    if not any(each.f_code.co_name in _FINALIZERS for each, _ in traceback.walk_stack(frame)):
        raise CallbackError(
            f"a callback for which the stream waits cannot use Baracuda, as this did in {frame.f_code.co_name}. "
            "Give it NumPy arrays in pinned memory, or pass blocking=False"
        )


@_SIGNATURE
def _trampoline(token: int) -> None:
    if (function := _functions.get(token)) is not None:
        function()


@functools.cache
def _launcher() -> Any:
    """The bindings' own ``cuLaunchHostFunc`` frees its data after one call, which a graph would make again."""
    address = check(status.driver().cuGetProcAddress(b"cuLaunchHostFunc", 10000, 0), "finding cuLaunchHostFunc")[0]
    atexit.register(_finish)
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, _SIGNATURE, ctypes.c_void_p)(int(address))


def _finish() -> None:
    """Let the driver's thread be done with Python before the interpreter ends."""
    if not status.process.forked:
        for context in {each.context for each in list(_functions.values())}:
            with contextlib.suppress(Error):
                context.bind()
                context.synchronize()


class Follower:
    """Calls functions in order on a thread of its own, each after an event. The stream does not wait for them."""

    def __init__(self, failures: Failures) -> None:
        self._failures = failures
        self._lock = threading.Lock()
        self._waiting: deque[tuple[Event, Callable[[], Any], Callback]] = deque()

    def queue(self, stream: Stream, call: Callable[[], Any]) -> Callback:
        event, callback = Event(stream.context, blocking=True), Callback()
        event.record(stream)
        with self._lock:
            if not self._waiting:
                threading.Thread(target=self._run, name="baracuda-callbacks", daemon=False).start()
            self._waiting.append((event, call, callback))
        return callback

    def _run(self) -> None:
        with self._lock:
            event, call, callback = self._waiting[0]
        while True:
            callback.run(functools.partial(_call_after, event, call), self._failures)
            with self._lock:
                self._waiting.popleft()
                if not self._waiting:
                    return
                event, call, callback = self._waiting[0]


def _call_after(event: Event, call: Callable[[], Any]) -> Any:
    beside_captures(event)
    event.synchronize()
    return call()
