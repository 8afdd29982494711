"""What vendors' libraries keep between calls: objects that we own, and the caches that hold them.

Both kinds of cache are emptied whenever the pool gives memory back, which any allocation may cause. So code holds an
object itself, not its raw value, for as long as it makes calls with it.
"""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar, cast

from baracuda._driver.device import Context
from baracuda._driver.stream import LEGACY, Stream

T = TypeVar("T")
Check = Callable[[int, str], None]


def runtime_stream(stream: Stream) -> int:
    """Return the ``cudaStream_t`` that a library takes for a stream."""
    if stream.capture is None:
        stream.lent = True
    return 0 if stream.raw == LEGACY else stream.raw


class LibraryObject:
    """Owns handles, descriptors or plans, which are destroyed, last first, once nothing refers to it.

    ctypes takes it in place of ``_as_parameter_``, if a subclass sets that.
    """

    on_device = True  # whether queued work may use what it owns, so that destroying that must wait for the device

    def __init__(self, context: Context) -> None:
        self.context = context
        self._closers: list[Callable[[], Any]] = []
        if self.on_device:
            context.lasting.add(self)

    def create(
        self, make: Any, destroy: Any, check: Check, action: str, *arguments: Any, kind: Any = ctypes.c_void_p
    ) -> int:
        """Return what ``make(&made, *arguments)`` makes, and have ``destroy(made)`` called in the end."""
        made = kind()
        if make(ctypes.byref(made), *arguments):
            self.context.pool.release()  # the library allocates for itself, and our cache may hold all that there is
            check(make(ctypes.byref(made), *arguments), action)
        self.own(destroy, made.value)
        return int(made.value)

    def own(self, destroy: Any, *arguments: Any) -> None:
        """Have ``destroy(*arguments)`` called in the end."""
        self._closers.append(lambda: destroy(*arguments))

    def discard(self) -> None:
        """Have all that it owns destroyed, when the device is next used."""
        closers, self._closers = getattr(self, "_closers", []), []
        if closers:
            wait = [self.context.cuda.cuCtxSynchronize] if self.on_device else []
            self.context.chores.extend([*wait, *reversed(closers)])

    __del__ = discard


class PerThread(Generic[T]):
    """Called with a context, gives what ``make(context)`` made for the calling thread. It ends with the thread."""

    def __init__(self, make: Callable[[Context], T]) -> None:
        self._make = make
        self._locals: dict[Context, threading.local] = {}

    def __call__(self, context: Context) -> T:
        try:
            return self._locals[context].made
        except (KeyError, AttributeError):
            pass
        if context not in self._locals:
            self._forget(context)
            context.reclaimers.append(functools.partial(self._forget, context))
        context.bind()
        with _outside_capture(context):
            made = self._make(context)
        self._locals[context].made = made
        return made

    def _forget(self, context: Context) -> None:
        self._locals[context] = threading.local()


def _outside_capture(context: Context) -> AbstractContextManager[None]:
    """Making a handle or a plan may wait for the device."""
    capture = context.current.get().capture
    return contextlib.nullcontext() if capture is None else cast(AbstractContextManager[None], capture.paused())


def _make_outside_capture(make: Callable[..., T], context: Context, *key: Any) -> T:
    with _outside_capture(context):
        return make(context, *key)


def per_device(make: Callable[..., T], size: int) -> Callable[[Context], "functools._lru_cache_wrapper[T]"]:
    """Return the function that gives a device's cache of the ``size`` latest results of ``make(context, *key)``."""

    @functools.cache
    def cache_of(context: Context) -> "functools._lru_cache_wrapper[T]":
        cache = functools.lru_cache(size)(functools.partial(_make_outside_capture, make, context))
        context.reclaimers.append(cache.cache_clear)
        return cache

    return cache_of
