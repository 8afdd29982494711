"""``bc.profile``: what ran, and which lines asked for it."""

import os
import sys
import threading
import weakref
from collections import Counter, defaultdict
from typing import Self

from baracuda import _counters
from baracuda._engine.buffer import Buffer

Line = tuple[str, int]

_PACKAGE = os.path.dirname(_counters.__file__) + os.sep
_COLUMNS = ("launches", "compiles", "transfers")

# While the engine runs an entry, the line that recorded it.
running = threading.local()


def calling_line() -> Line:
    """Return the innermost line on the stack that is not Baracuda's own."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


class Profile:
    """Counts, over all threads and devices, for the work recorded within a ``with`` block.

    Work that is pending at the start is launched first, and is not counted. Work that is pending at the end is
    launched, and is. Printing gives a table by source line, in which a fused kernel belongs to the last of its lines.

    Attributes:
        launches: Kernels and library calls. On the CPU, an operation that NumPy runs is one.
        compiles: Kernels compiled. One found in a cache does not count.
        transfers: Copies between host and device.
        transferred_bytes: Their total size.
        peak_bytes: The most memory in use at once, beyond what was in use at the start.
    """

    def __init__(self) -> None:
        self.launches = self.compiles = self.transfers = self.transferred_bytes = self.peak_bytes = 0
        self._bytes = 0
        self._lines: defaultdict[Line, Counter[str]] = defaultdict(Counter)

    def __enter__(self) -> Self:
        self._earlier = self._issue(None)
        _counters.listeners.append(self)
        self._tell_engines()
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        try:
            if kind is None:
                self._issue(self._earlier)
        finally:
            _counters.listeners.remove(self)
            self._tell_engines()

    @staticmethod
    def _issue(earlier: weakref.WeakSet[Buffer] | None) -> weakref.WeakSet[Buffer]:
        """Flush, and return the results that stay pending. Given ``earlier`` ones, let no others stay."""
        from baracuda._engine.devices import open_engines

        pending: weakref.WeakSet[Buffer] = weakref.WeakSet()
        for engine in open_engines():
            with engine.lock:
                engine.flush()
                if earlier is not None:
                    engine.flush(
                        [each for each in engine.recipes.unread() if each not in earlier and each() is not None]
                    )
                pending.update(engine.recipes.unread())
        return pending

    @staticmethod
    def _tell_engines() -> None:
        from baracuda._engine.devices import open_engines

        for engine in open_engines():
            engine.update_limit()

    def count(self, what: str, amount: int) -> None:
        """Take a report from the layers below."""
        if what == "memory":
            self._bytes += amount
            self.peak_bytes = max(self.peak_bytes, self._bytes)
            return
        if what == "transfer":
            self.transferred_bytes += amount
            what, amount = "transfers", 1
        setattr(self, what, getattr(self, what) + amount)
        self._lines[getattr(running, "line", None) or calling_line()][what] += amount

    def __repr__(self) -> str:
        import linecache

        rows: list[tuple[str, ...]] = [("line", *_COLUMNS, "")]
        for (path, number), counts in sorted(self._lines.items()):
            text = linecache.getline(path, number).strip()
            rows.append((f"{os.path.basename(path)}:{number}", *(str(counts[each]) for each in _COLUMNS), text[:60]))
        rows.append(("total", *(str(getattr(self, each)) for each in _COLUMNS), f"peak {self.peak_bytes:,} bytes"))
        width = max(len(row[0]) for row in rows)
        return "\n".join(f"{a:<{width}}  {b:>9}  {c:>9}  {d:>9}  {e}".rstrip() for a, b, c, d, e in rows)


def profile() -> Profile:
    """Count launches, compiles, transfers and memory: ``with bc.profile() as p: ...``, then ``print(p)``."""
    return Profile()
