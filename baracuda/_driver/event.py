"""Events: marks in a stream's work."""

from functools import partial
from typing import TYPE_CHECKING, Any

from baracuda._driver.status import NOT_READY, check

if TYPE_CHECKING:
    from baracuda._driver.device import Context
    from baracuda._driver.stream import Stream

_BLOCKING_SYNC = 1
_DISABLE_TIMING = 2


class Event:
    """An owned ``CUevent``. One that was never recorded counts as complete."""

    handle: Any = None

    def __init__(self, context: "Context", timing: bool = False, blocking: bool = False) -> None:
        self.context = context
        self._cuda = context.cuda
        flags = _DISABLE_TIMING * (not timing) | _BLOCKING_SYNC * blocking
        handle = check(self._cuda.cuEventCreate(flags), "creating an event")
        self._destroy = partial(self._cuda.cuEventDestroy, handle)
        self.handle = handle

    @classmethod
    def borrow(cls, context: "Context", raw: int, owner: object) -> "Event":
        """Return an event that was made elsewhere, and keep ``owner`` until it is closed."""
        event = cls.__new__(cls)
        event.context, event._cuda, event._destroy = context, context.cuda, partial([owner].clear)
        event.handle = context.cuda.CUevent(raw)
        return event

    def record(self, stream: "Stream") -> None:
        check(self._cuda.cuEventRecord(self.handle, stream.handle), "recording an event")

    def query(self) -> bool:
        result = self._cuda.cuEventQuery(self.handle)
        if result[0] == NOT_READY:
            return False
        check(result, "querying an event")
        return True

    def synchronize(self) -> None:
        check(self._cuda.cuEventSynchronize(self.handle), "waiting for an event")

    def milliseconds_since(self, start: "Event") -> float:
        return float(check(self._cuda.cuEventElapsedTime(start.handle, self.handle), "timing events"))

    def close(self) -> None:
        if self.handle is not None:
            self.handle = None
            self._destroy()

    def __del__(self) -> None:
        if self.handle is not None:
            self.context.chores.append(self._destroy)
