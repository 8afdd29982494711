"""Where the lower layers report what they did, for ``bc.profile``."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol


class Listener(Protocol):
    def count(self, what: str, amount: int) -> None:
        """Take one report. See ``report``."""


listeners: list[Listener] = []
timers: list[Callable[..., AbstractContextManager[None]]] = []  # one for each open profile; any one tells them all
compiles = 0  # in this process
failures = 0  # arrays that could not be computed. A cache of arrays from before the last may hold one

_UNTIMED = nullcontext()


def report(what: str, amount: int = 1) -> None:
    """Tell the open profiles, if any. Hot paths test ``listeners`` first.

    ``what`` is "launches"; "compiles" (a compiler ran; cache hits do not count); "transfer", with the bytes of one
    copy between host and device; or "memory", with the bytes that a pool handed out (negative: took back).
    """
    if what == "compiles":
        global compiles
        compiles += amount
    for listener in listeners[:]:  # another thread may close its profile
        listener.count(what, amount)


def timed(kind: str, name: str, nbytes: int = 0, stream: Any = None) -> AbstractContextManager[None]:
    """Return a context that times a "kernel", "plan", "compile", "transfer" or "wait" for any open profiles.

    A kernel is timed on the driver's ``stream`` if it has one. A wait is counted too; the others are for ``report``.
    """
    for timer in timers:
        return timer(kind, name, nbytes, stream)
    return _UNTIMED
