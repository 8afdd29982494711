"""Contexts: the primary one of each device, and explicit ones."""

import contextlib
import itertools
import threading
from collections.abc import Iterator
from typing import Any, Self

from baracuda._driver import device as driver
from baracuda._driver import features, status
from baracuda._driver.owned import Owned
from baracuda._driver.status import check
from baracuda._engine.devices import open_engines
from baracuda._interrupts import guarded, guarded_context
from baracuda.cuda import _ordering, _reset, _settings
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import RawHandle, choice, lasting, raw_address

_numbers = itertools.count(1)


class _Entered(threading.local):
    def __init__(self) -> None:
        self.contexts: list[Owned] = []  # so that one that is closed inside its block lasts to the end of it


_entered = _Entered()


@guarded
class Context(RawHandle):
    """A CUDA context with memory, limits and modules of its own. ``Context.primary()`` is the one that libraries share.

    Arrays are made in it with ``device=context``, and it then lasts until ``close()``, after which they raise.
    ``with context:`` makes it the driver's current one on this thread, for other code that calls CUDA, and does not
    close it. ``scheduling`` is how a thread waits for it: "auto", "spin", "yield" or "block".
    """

    device: Device

    def __init__(self, device: DeviceLike = None, *, scheduling: str = "auto") -> None:
        flags = choice(scheduling, "scheduling", _settings.SCHEDULING)
        self.device = Device(device)
        home = _ordering.activate(self.device.ordinal)
        cuda, raw_device = home.cuda, driver.device_handle(self.device.ordinal)
        parameters = () if hasattr(cuda, "cuCtxCreate_v4") else (None,)  # in CUDA 13, that is the only version
        handle = check(cuda.cuCtxCreate(*parameters, flags, raw_device), "creating a context")
        cuda.cuCtxPopCurrent()
        self._resource = Owned(home, handle, cuda.cuCtxDestroy)
        self._name: str | None = f"{self.device}/{next(_numbers)}"
        driver.explicit[self._name] = self._resource

    @classmethod
    def primary(cls, device: DeviceLike = None) -> "Context":
        """Return the device's primary context. Closing the result leaves that as it is."""
        return cls.wrap(driver.get_context(Device(device).ordinal).handle)

    @classmethod
    def current(cls) -> "Context | None":
        """Return the driver's current context on this thread, whoever made it so, or None."""
        raw = int(check(status.driver().cuCtxGetCurrent(), "reading the current context"))
        return cls.wrap(raw) if raw else None

    @classmethod
    def wrap(cls, raw: Any, owner: object = None) -> "Context":
        """Use a ``CUcontext`` made elsewhere, which is never destroyed. ``owner`` is kept alive."""
        number = raw_address(raw, "Context")
        cuda = status.driver()
        with _pushed(cuda.CUcontext(number)):
            device = Device(int(check(cuda.cuCtxGetDevice(), "finding a context's device")))
            home = driver.get_context(device.ordinal)
        ours = next((each for each in list(driver.explicit.values()) if each.raw == number), None)
        wrapped = cls._wrapping(home, cuda.CUcontext, number, (lasting(owner), ours))
        wrapped.device, wrapped._name = device, None
        return wrapped

    @property
    def is_primary(self) -> bool:
        """Whether this is the device's primary context."""
        return self.raw == int(self._open().context.handle)

    def limit(self, name: str) -> int:
        """Return a ``CU_LIMIT_*``, named without that prefix, such as "stack_size" or "malloc_heap_size"."""
        with self._current():
            return _settings.limit(name)

    def set_limit(self, name: str, value: int) -> None:
        """Set a limit. The driver may round it."""
        with self._current():
            _settings.set_limit(name, value)

    @property
    def scheduling(self) -> str:
        """How a thread waits for the context. Setting it needs CUDA 12.1."""
        flags = self._flags() & _settings.SCHEDULING_MASK
        return next(name for name, flag in _settings.SCHEDULING.items() if flag == flags)

    @scheduling.setter
    def scheduling(self, name: str) -> None:
        flags = self._flags() & ~_settings.SCHEDULING_MASK | choice(name, "scheduling", _settings.SCHEDULING)
        features.require("changing a context's scheduling", cuda=(12, 1))
        with self._current() as cuda:
            check(cuda.cuCtxSetFlags(flags), "setting a context's scheduling")

    @property
    def cache_preference(self) -> str:
        """How kernels would have on-chip memory split: "none", "shared", "l1" or "equal"."""
        with self._current() as cuda:
            return list(_settings.CACHE_PREFERENCES)[int(check(cuda.cuCtxGetCacheConfig(), "reading a preference"))]

    @cache_preference.setter
    def cache_preference(self, name: str) -> None:
        preference = choice(name, "cache_preference", _settings.CACHE_PREFERENCES)
        with self._current() as cuda:
            check(cuda.cuCtxSetCacheConfig(cuda.CUfunc_cache(preference)), "setting a cache preference")

    def synchronize(self) -> None:
        """Launch the context's pending array operations, and wait for all of its work."""
        with self._current() as cuda:
            name = str(self)
            for engine in open_engines():
                if engine.name == name:
                    engine.synchronize()
            check(cuda.cuCtxSynchronize(), "waiting for a context")

    def close(self) -> None:
        """Destroy the context, unless it is primary or wrapped. Its arrays then raise ClosedError."""
        if not self.closed and self._name is not None and not status.process.forked:
            _reset.close_explicit(self._name, f"this was made in the context {self._name}, which is closed")
        super().close()

    def _flags(self) -> int:
        with self._current() as cuda:
            return int(check(cuda.cuCtxGetFlags(), "reading a context's flags"))

    def _current(self) -> contextlib.AbstractContextManager[Any]:
        return _pushed(self._open().handle)

    def __enter__(self) -> Self:
        resource = self._open()
        check(status.driver().cuCtxPushCurrent(resource.handle), "making a context current")
        _entered.contexts.append(resource)
        return self

    def __exit__(self, *exception: object) -> None:
        status.driver().cuCtxPopCurrent()
        _entered.contexts.pop()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Context):
            return NotImplemented
        return self is other or (not (self.closed or other.closed) and self.raw == other.raw)

    def __hash__(self) -> int:
        return hash(self.device)

    def __str__(self) -> str:
        """The name that arrays take as their device."""
        if self._name is not None:
            return self._name
        if not self.closed and self.is_primary:
            return str(self.device)
        ours = (name for name, each in list(driver.explicit.items()) if not self.closed and each.raw == self.raw)
        return next(ours, repr(self))


@guarded_context
def _pushed(handle: Any) -> Iterator[Any]:
    cuda = status.driver()
    check(cuda.cuCtxPushCurrent(handle), "making a context current")
    try:
        yield cuda
    finally:
        cuda.cuCtxPopCurrent()
