"""Events: marks in a stream's work."""

from functools import partial
from typing import TYPE_CHECKING, Any

from baracuda._driver.status import NOT_READY, check

if TYPE_CHECKING:
    from baracuda._driver.device import Context
    from baracuda._driver.stream import Stream

_DISABLE_TIMING = 2


class Event:
    """An owned ``CUevent``. One that was never recorded counts as complete."""

    handle: Any = None

    def __init__(self, context: "Context", timing: bool = False) -> None:
        self.context = context
        self._cuda = context.cuda
        handle = check(self._cuda.cuEventCreate(0 if timing else _DISABLE_TIMING), "creating an event")
        self._destroy = partial(self._cuda.cuEventDestroy, handle)
        self.handle = handle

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
