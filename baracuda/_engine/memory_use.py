"""Reading, capping and releasing the memory of any device."""

import contextlib
import functools
from typing import Any, NamedTuple

from baracuda import config
from baracuda._engine.devices import get_engine, open_engines
from baracuda._engine.engine import Engine
from baracuda._interrupts import undoing
from baracuda._shortage import collect_garbage, describe


class MemoryUse(NamedTuple):
    """A device's memory, in bytes."""

    used: int  # by live arrays, and by the inputs of pending work
    cached: int  # freed, and kept for later arrays
    limit: int | None  # on the two together
    total: int

    def __repr__(self) -> str:
        sizes = (f"{name}={'None' if size is None else describe(size)}" for name, size in self._asdict().items())
        return f"MemoryUse({', '.join(sizes)})"


def memory_use(device: Any = None) -> MemoryUse:
    """Return what Baracuda holds of a device's memory. Values that are still pending take none."""
    engine = get_engine(device)
    with engine.lock:
        engine.backend.activate()
        pool = engine.backend.pool
        return MemoryUse(pool.used_bytes(), pool.cached_bytes(), pool.limit, engine.backend.total_memory)


def release_memory(device: Any = None) -> None:
    """Give the system back all the memory that no live array needs: a device's, or by default every device's."""
    collect_garbage()
    for engine in open_engines() if device is None else [get_engine(device)]:
        with engine.lock:
            engine.shed()
            engine.backend.activate()
            engine.backend.release_memory()


def set_memory_limit(limit: int | str | None, device: Any = None) -> contextlib.AbstractContextManager[object]:
    """Cap a device's memory, used and cached: from now on, or in a ``with`` statement, until its end.

    ``limit`` is a number of bytes, text such as ``"4 GiB"`` or ``"50%"``, or None for no cap. Work that would pass it
    raises OutOfMemoryError. Arrays that exist already are kept.
    """
    engine = get_engine(device)
    backend = engine.backend
    nbytes = None if limit is None else config.as_bytes(limit, backend.total_memory, "a memory limit")
    before = backend.pool.limit
    block = undoing(functools.partial(_cap, engine, before))
    try:
        _cap(engine, nbytes)
    except BaseException:
        engine.cap_memory(before)
        raise
    return block


def _cap(engine: Engine, nbytes: int | None) -> None:
    backend = engine.backend
    with engine.lock:
        engine.cap_memory(nbytes)
        if nbytes is not None and backend.pool.used_bytes() + backend.pool.cached_bytes() > nbytes:
            backend.activate()
            backend.release_memory()
