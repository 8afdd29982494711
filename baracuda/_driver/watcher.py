"""Futures that end when events do, from one thread that asks the driver.

A host function could say so sooner, but the driver never calls one after a fault, and it stalls the stream.
"""

import contextlib
import threading
import time
from concurrent.futures import Future, InvalidStateError

from baracuda._driver.event import Event
from baracuda.errors import Error

# The pause between two questions is this share of the newest wait so far, within these bounds in seconds.
_SHARE = 1 / 16
_SHORTEST = 2e-5
_LONGEST = 1e-3


def beside_captures(event: Event) -> None:
    """Make an event's context current on a thread of ours, which must not end another library's capture."""
    cuda = event.context.cuda
    event.context.bind()
    cuda.cuThreadExchangeStreamCaptureMode(cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)


class _Watcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[Future[None], Event] = {}
        self._thread: threading.Thread | None = None
        self._latest = 0.0

    def watch(self, event: Event) -> Future[None]:
        """Return a future for the event, which is kept until then. Cancelling the future only ends the watch."""
        future: Future[None] = Future()
        with self._lock:
            self._waiting[future], self._latest = event, time.monotonic()
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="baracuda-events", daemon=False)
                thread.start()
                self._thread = thread
        return future

    def _run(self) -> None:
        while True:
            with self._lock:
                waiting = list(self._waiting.items())
                # At exit no loop is left to hear of them.
                if not waiting or not (threading.main_thread().is_alive() or _others_alive()):
                    self._thread = None
                    return
            ended = [future for future, event in waiting if _settle(future, event)]
            with self._lock:
                for future in ended:
                    del self._waiting[future]
            del waiting, ended
            time.sleep(min(max((time.monotonic() - self._latest) * _SHARE, _SHORTEST), _LONGEST))


def _others_alive() -> bool:
    return any(
        each.is_alive() and not each.daemon for each in set(threading.enumerate()) - {threading.current_thread()}
    )


def _settle(future: Future[None], event: Event) -> bool:
    with contextlib.suppress(InvalidStateError):  # it has been cancelled
        try:
            beside_captures(event)
            if event.query():
                future.set_result(None)
        except Error as error:
            future.set_exception(error)
    return future.done()


watch = _Watcher().watch
