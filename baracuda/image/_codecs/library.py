"""Owning nvJPEG's objects. Their users hold the device's lock, and leave no work queued on them between calls."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from baracuda._driver.device import Context
from baracuda._driver.libraries import LibraryObject
from baracuda._driver.stream import Stream
from baracuda.bindings import nvjpeg
from baracuda.bindings.nvjpeg import Backend, check
from baracuda.errors import OutOfMemoryError

Result = TypeVar("Result")

MOST_PIXELS = 1 << 28  # nvJPEG states no limit, and up to this the coefficients of four components fit in 2 GiB

_STARTING = "starting nvJPEG"


class Library(LibraryObject):
    """A handle, and all that is made from it. That includes memory, which grows to fit the largest work so far."""

    def __init__(self, context: Context, backend: Backend = Backend.DEFAULT) -> None:
        super().__init__(context)
        self.calls = calls = nvjpeg.library()
        self.handle = self.create(
            lambda made: calls.nvjpegCreateEx(backend, None, None, 0, made), calls.nvjpegDestroy, check, _STARTING
        )

    def make(self, kind: str, *before: Any, after: Sequence[Any] = (), destroyed_as: str = "") -> int:
        """Return a new object from ``nvjpeg<kind>Create(handle, *before, &made, *after)``."""
        create = getattr(self.calls, f"nvjpeg{kind}Create")
        destroy = getattr(self.calls, f"nvjpeg{destroyed_as or kind}Destroy")
        return self.create(lambda made: create(self.handle, *before, made, *after), destroy, check, _STARTING)

    def make_stream(self) -> Stream:
        stream = Stream.create(self.context)
        self.own(stream.close)
        return stream


def with_room(context: Context, work: Callable[[], Result]) -> Result:
    """Do work for which nvJPEG allocates, again if our pool's cache may have been holding what it needed."""
    try:
        return work()
    except OutOfMemoryError:
        pass  # outside the handler, whose traceback would keep the library's objects
    context.pool.release()
    return work()
