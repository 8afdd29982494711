"""The result of a read or write that may not have ended."""

from typing import Protocol


class Work(Protocol):
    def is_done(self) -> bool: ...

    def wait(self) -> None: ...

    def count(self) -> int:
        """Return the bytes moved, or raise. It has ended."""


class IOFuture:
    """A read or write that is under way. Work on its array is ordered after it, whether or not anyone waits."""

    def __init__(self, work: Work | int) -> None:
        self._work = work
        self._asked = False

    def done(self) -> bool:
        """Tell whether it has ended, without waiting."""
        return isinstance(self._work, int) or self._work.is_done()

    def get(self) -> int:
        """Wait, and return the number of bytes that were moved, or raise what went wrong."""
        if not isinstance(work := self._work, int):
            work.wait()
            self._asked = True
            work = self._work = work.count()
        return work

    check_bytes_done = result = get

    def _unseen_error(self) -> Exception | None:
        """Wait, and return a failure that ``get`` has not raised."""
        if isinstance(work := self._work, int):
            return None
        work.wait()
        try:
            self._work = work.count()
        except Exception as error:
            return None if self._asked else error
        return None
