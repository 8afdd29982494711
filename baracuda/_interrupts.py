"""Holding Ctrl-C and its kin back, so that work is never run twice or by half, and seeing that none is lost."""

import _signal  # type: ignore[import-not-found]  # signal.signal converts to enums, which triples its cost
import _thread
import functools
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

# The signals whose handlers commonly raise: Ctrl-C, a timeout, and a request to exit.
_HELD = tuple(getattr(_signal, name) for name in ("SIGINT", "SIGALRM", "SIGTERM") if hasattr(_signal, name))
_get_handler, _set_handler = _signal.getsignal, _signal.signal


class Hold:
    """A context in which those signals are noted in ``interrupted``, to be delivered at its end."""

    __slots__ = ("_handlers", "_holding", "interrupted")

    def __enter__(self) -> "Hold":
        self.interrupted: tuple[int, ...] = ()
        self._holding = False
        self._handlers: dict[int, Callable[..., Any]] = {}
        # Only the main thread runs handlers, and only one that Python installed can be put back.
        if threading.get_ident() == threading.main_thread().ident:
            for number in _HELD:
                if callable(handler := _get_handler(number)):
                    self._handlers[number] = handler
                    _set_handler(number, self._note)
        self._holding = True
        return self

    def _note(self, number: int, frame: Any) -> None:
        if not self._holding:  # one handler may raise while the others are being changed, and so leave this in place
            _set_handler(number, self._handlers[number])
            self._handlers[number](number, frame)
        elif number not in self.interrupted:
            self.interrupted += (number,)

    def __exit__(self, *exception: object) -> None:
        self._holding = False
        for number, handler in self._handlers.items():
            _set_handler(number, handler)
        if self.interrupted:
            self._deliver(*self.interrupted)

    def _deliver(self, number: int, *others: int) -> None:
        try:
            self._handlers[number](number, None)
        finally:
            if others:
                self._deliver(*others)


@functools.cache
def keep_interrupts() -> None:
    """Have a Ctrl-C that lands in a finalizer sent again. Python drops it, and array code runs many finalizers."""
    previous = sys.unraisablehook

    def hook(report: Any, exiting: Any = sys.is_finalizing) -> None:
        if report.exc_type is not KeyboardInterrupt or exiting():
            previous(report)
            return
        if (place := report.exc_traceback) is not None:
            frame = place.tb_frame
            # One of ours that had not begun would leak the memory that it gives back.
            ours = frame.f_code.co_name == "__del__" and frame.f_globals.get("__name__", "").startswith("baracuda.")
            if ours and place.tb_lineno == frame.f_code.co_firstlineno:
                frame.f_locals["self"].__del__()
        _thread.start_new_thread(_thread.interrupt_main, ())  # from this thread, it would land here

    sys.unraisablehook = hook


def is_interruption(error: BaseException) -> bool:
    """Whether a signal's handler raised this, as a timeout's does. It is then no failure of the work in hand."""
    handlers = {_code(_get_handler(number)) for number in _HELD}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def _code(handler: Any) -> Any:
    while isinstance(handler, functools.partial):
        handler = handler.func
    return getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)
