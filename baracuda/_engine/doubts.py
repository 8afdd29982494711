"""Values that come from launched work that may yet fail, as a collective does when a peer dies.

Such work ends normally, as far as the device knows, and leaves garbage. So until it is confirmed, its results and all
that is computed from them are in doubt. Kernels may use them, but anything else waits for the outcome.
"""

import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Protocol

from baracuda._engine.buffer import Buffer, Failure, Mark, TapeEntry
from baracuda._engine.recipes import Recipe
from baracuda.errors import CommError


class Outcome(Protocol):
    """Those of one ``source`` are decided in the order of their numbers, and all that follow a failure fail."""

    source: object
    number: int
    decided: bool
    error: CommError | None

    def wait(self) -> None:
        """Return once it is decided. That takes none of the engine's locks."""

    def poll(self) -> None:
        """Decide it, if it has ended."""


def is_foreign(buffer: Buffer) -> bool:
    """Whether another library can read the buffer without asking us."""
    return bool(buffer.shared) or buffer.note is Mark.BORROWED


class Doubts:
    """One engine's. The caller holds its lock."""

    def __init__(self) -> None:
        self._open: dict[object, deque[Outcome]] = {}
        self._depends: weakref.WeakKeyDictionary[Buffer, list[Outcome]] = weakref.WeakKeyDictionary()
        self._failures: list[CommError] = []

    def add(self, outcome: Outcome, results: Iterable[Buffer]) -> None:
        self._open.setdefault(outcome.source, deque()).append(outcome)
        for buffer in results:
            self._join(buffer, [outcome])

    def settle(self) -> bool:
        """Fail the values that depend on work that has failed. Return whether anything is left to watch or report."""
        failed = False
        for source, outcomes in list(self._open.items()):
            while outcomes and outcomes[0].decided:
                if (error := outcomes.popleft().error) is not None:
                    failed = True
                    if error not in self._failures:
                        self._failures.append(error)
            if not outcomes:
                del self._open[source]
        if failed:
            for buffer, causes in list(self._depends.items()):
                error = next((each.error for each in causes if each.error is not None), None)
                # A value that was left pending fails by itself, when it is computed.
                if error is not None and type(buffer.note) is not Recipe:
                    buffer.note = Failure(error)
                    buffer.version += 1
        if not self._open:
            self._depends.clear()
        self._failures = [each for each in self._failures if not each._raised]
        return bool(self._open or self._failures)

    def spread(self, entries: Sequence[TapeEntry], captured: bool) -> None:
        """Take account of entries that are about to be launched."""
        depends = self._depends
        for _, out, inputs, _, _ in entries if depends else ():
            if outcomes := [outcome for each in inputs for outcome in depends.get(each, ())]:
                self._join(out, outcomes)
                if captured or is_foreign(out):
                    self.confirm(inputs)

    def confirm(self, buffers: Iterable[Buffer], but: object = None) -> None:
        """Wait until these buffers are known to be sound, or have failed. Work from the source ``but`` is let be."""
        for buffer in buffers:
            for outcome in self._depends.get(buffer, ()):
                if outcome.source is not but:
                    outcome.wait()
        self.settle()

    def wait(self) -> None:
        """Wait for all outcomes. Unlike a wait in the driver, this gives way to Ctrl-C."""
        for outcomes in self._open.values():
            outcomes[-1].wait()

    def report(self) -> None:
        """After a wait for the device, raise a failure that the program has not yet been told of."""
        for outcomes in self._open.values():
            outcomes[-1].poll()
        if self.settle() and self._failures:
            raise self._failures[0]._again()

    def _join(self, buffer: Buffer, outcomes: list[Outcome]) -> None:
        latest: dict[object, Outcome] = {}
        for each in (*self._depends.get(buffer, ()), *outcomes):
            sound = each.decided and each.error is None
            if not sound and each.number >= latest.get(each.source, each).number:
                latest[each.source] = each
        self._depends[buffer] = list(latest.values())
