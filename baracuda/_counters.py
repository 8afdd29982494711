"""Where the lower layers report what they did, for ``bc.profile``."""

from typing import Protocol


class Listener(Protocol):
    def count(self, what: str, amount: int) -> None:
        """Take one report. See ``report``."""


listeners: list[Listener] = []


def report(what: str, amount: int = 1) -> None:
    """Tell the open profiles, if any. Hot paths test ``listeners`` first.

    ``what`` is "launches"; "compiles" (a compiler ran; cache hits do not count); "transfer", with the bytes of one
    copy between host and device; or "memory", with the bytes that a pool handed out (negative: took back).
    """
    for listener in listeners:
        listener.count(what, amount)
