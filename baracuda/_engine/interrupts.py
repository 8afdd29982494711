"""Holding Ctrl-C back, so that work is never run twice or by half."""

import _signal  # type: ignore[import-not-found]  # signal.signal converts to enums, which triples its cost
import threading
from typing import Any

_SIGINT = _signal.SIGINT


class Hold:
    """A context in which SIGINT is noted, to be delivered at its end."""

    __slots__ = ("_previous", "interrupted")

    def __enter__(self) -> "Hold":
        self.interrupted = False
        self._previous = None
        # Only the main thread runs handlers, and only one that Python installed can be put back.
        if threading.get_ident() == threading.main_thread().ident and callable(_signal.getsignal(_SIGINT)):
            self._previous = _signal.signal(_SIGINT, self._note)
        return self

    def _note(self, number: int, frame: Any) -> None:
        self.interrupted = True

    def __exit__(self, *exception: object) -> None:
        if self._previous is not None:
            _signal.signal(_SIGINT, self._previous)
            if self.interrupted:
                self._previous(_SIGINT, None)
