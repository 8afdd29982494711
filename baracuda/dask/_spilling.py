"""A worker's store of results, which moves them to the host when the device runs short.

It stands in front of the store that Dask gave the worker, which takes all that is not on the device, and moves that on
to disk under its own limit. Only the worker's event loop touches that one, since it pickles whatever it holds, and a
task that spills is in the middle of an allocation.

A value that comes back keeps its copy on the host. Unless it is written to, spilling it again then copies nothing.
"""

import contextlib
import contextvars
import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterator, MutableMapping
from typing import Any

from dask.sizeof import sizeof

from baracuda._array.core import DeviceArray
from baracuda._engine.engine import Engine
from baracuda.dask._containers import find, replace
from baracuda.dask._host_copy import HostCopy, compact, has_gaps, span
from baracuda.dask._movers import Mover
from baracuda.errors import OutOfMemoryError

# True while a worker looks up values to write to a socket. Those then take no device memory until they are sent.
serving = contextvars.ContextVar("serving", default=False)

_SMALL = 1 << 14  # spilling less than this frees next to nothing, so it comes last
_READY_SHARE = 8  # at least this fraction of the limit is copied out ahead of need, while the device computes

logger = logging.getLogger("distributed.baracuda")


class _Spilled:
    """A value with a ``HostCopy`` for each array."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.refused = False  # by the host's store


sizeof.register(_Spilled, lambda spilled: sizeof(spilled.value))


class _Resident:
    """A value whose arrays are on the device."""

    __slots__ = ("arrays", "copied", "nbytes", "value")

    def __init__(self, value: Any, arrays: list[DeviceArray]) -> None:
        self.value = value
        self.arrays = arrays
        self.nbytes = sum(span(array._layout) for array in arrays)
        self.copied: list[Any] | None = None  # ``state`` when the copy on the host was made

    def state(self) -> list[Any]:
        return [(array._buffer.version, array._layout) for array in self.arrays]

    def is_on_host(self) -> bool:
        return self.copied == self.state() and not any(array._buffer.shared for array in self.arrays)


class SpillingStore(MutableMapping[Hashable, Any]):
    """``held`` returns the keys that running tasks read, and ``later`` has the event loop call a function."""

    def __init__(
        self,
        engine: Engine,
        mover: Mover,
        host: MutableMapping[Hashable, Any],
        held: Callable[[], Collection[Hashable]],
        later: Callable[[Callable[[], None]], object],
    ) -> None:
        self.engine = engine
        self.host = host
        self.spilled_bytes = self.restored_bytes = 0  # running totals
        self._mover = mover
        self._held = held
        self._later = later
        self._keys = dict.fromkeys(host, False)  # whether each value has arrays that can spill
        # Each has the least recently used first.
        self._large: OrderedDict[Hashable, _Resident] = OrderedDict()
        self._small: OrderedDict[Hashable, _Resident] = OrderedDict()
        self._leaving: dict[Hashable, _Spilled] = {}  # not yet in ``host``
        self._lock = threading.RLock()  # guards those three; taken after the engine's, and never before it
        for key in list(getattr(host, "fast", host)):
            with contextlib.suppress(KeyError):
                if find(value := host[key], DeviceArray):
                    self[key] = value

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __setitem__(self, key: Hashable, value: Any) -> None:
        found = find(value, (DeviceArray, HostCopy))
        arrays = [each for each in found if type(each) is not HostCopy and each._layout.engine is self.engine]
        if not all(self._is_stored(array) and not _wastes_memory(array) for array in arrays):
            value = replace(value, arrays, self._settle)
            arrays = self._own_arrays(value)
        if key in self._keys:
            del self[key]
        if any(type(each) is HostCopy for each in found):
            with self.engine.lock if arrays else contextlib.nullcontext():
                value = replace(value, arrays, self._copy_out_now)
            self.host[key] = _Spilled(value)
        elif arrays:
            self._admit(key, _Resident(value, arrays))
        else:
            self.host[key] = value
        self._keys[key] = bool(found)
        if arrays:
            self._copy_ahead(sum(span(array._layout) for array in arrays))

    def __getitem__(self, key: Hashable) -> Any:
        if key not in self._keys:
            raise KeyError(key)
        resident = self._touch(key)
        if resident is not None and not serving.get():
            return resident.value
        if resident is not None:
            with self.engine.lock:
                return _outgoing(replace(resident.value, resident.arrays, self._copy_out_now))
        spilled = self._leaving.get(key) or self.host[key]
        if type(spilled) is not _Spilled:
            return spilled
        return _outgoing(spilled.value) if serving.get() else self._restore(key, spilled)

    def __delitem__(self, key: Hashable) -> None:
        del self._keys[key]
        with self._lock:
            self._large.pop(key, None)
            self._small.pop(key, None)
            self._leaving.pop(key, None)
        if key in self.host:
            del self.host[key]

    def clear(self) -> None:
        for key in list(self._keys):  # the inherited method would restore each value
            del self[key]

    def restore(self, keys: Collection[Hashable]) -> None:
        """Bring back those of these values that have spilled."""
        for key in keys:
            if self._keys.get(key):
                self[key]

    def on_device(self) -> list[Hashable]:
        with self._lock:
            return [*self._large, *self._small]

    def spill(self) -> bool:
        """Move the least recently used value that no task holds to the host. Return False if there is none."""
        with self.engine.lock, self._lock:
            for key, resident in self._candidates(self._large, self._small):
                self._copy_out(key, resident)
                for array in resident.arrays:
                    self._mover.fence(array)
                del self._queue_of(resident)[key]
                return True
        return False

    # Dask's memory monitor calls these two when the process nears its limit on the host.

    @property
    def fast(self) -> bool:
        return bool(self._mover.has_spare() or getattr(self.host, "fast", False) or self._takes_host_memory())

    def evict(self) -> int:
        if self._mover.has_spare():
            with self.engine.lock:
                return self._mover.free_spare()
        host: Any = self.host
        spilled = not getattr(host, "fast", False) and self._takes_host_memory() and self.spill()
        if spilled:
            self.engine.backend.release_memory()
        self._hand_over()
        if getattr(host, "fast", False):
            return host.evict()
        return 0 if spilled else -1  # it was on disk already

    def __getattr__(self, name: str) -> Any:
        """The dashboard and the heartbeat read these, if the store has them."""
        if name in ("cumulative_metrics", "disk", "slow", "spilled_total"):
            return getattr(self.host, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _takes_host_memory(self) -> bool:
        return self.engine.name == "cpu" and bool(self._large)

    def _own_arrays(self, value: Any) -> list[DeviceArray]:
        return [array for array in find(value, DeviceArray) if array._layout.engine is self.engine]

    def _is_stored(self, array: DeviceArray) -> bool:
        buffer = array._buffer
        if buffer.block is None or buffer.note is not None:
            return not array.size
        return not any(entry[1] is buffer for entry in self.engine.tape.copy())

    def _settle(self, array: DeviceArray) -> DeviceArray:
        """Compute an array, or raise why that failed. A small view gets its own memory, and lets its buffer go."""
        with self.engine.lock:
            self.engine.expose((array._buffer,), writes=False)
            if _wastes_memory(array):
                with contextlib.suppress(OutOfMemoryError):
                    copied = compact(array)
                    self.engine.expose((copied._buffer,), writes=False)
                    return copied
        return array

    def _queue_of(self, resident: _Resident) -> OrderedDict[Hashable, _Resident]:
        return self._small if resident.nbytes < _SMALL else self._large

    def _admit(self, key: Hashable, resident: _Resident) -> None:
        with self._lock:
            self._queue_of(resident)[key] = resident

    def _touch(self, key: Hashable) -> _Resident | None:
        with self._lock:
            resident = self._large.get(key) or self._small.get(key)
            if resident is not None and not serving.get():
                self._queue_of(resident).move_to_end(key)
            return resident

    def _candidates(self, *queues: OrderedDict[Hashable, _Resident]) -> Iterator[tuple[Hashable, _Resident]]:
        if self.engine.capture is None:
            held = self._held()
            for queue in queues:
                for key, resident in queue.items():
                    if key not in held and all(map(self._is_stored, resident.arrays)):
                        yield key, resident

    def _copy_out(self, key: Hashable, resident: _Resident) -> None:
        if not resident.is_on_host():
            state = resident.state()  # first, since a task records a write without the lock
            self._leaving[key] = _Spilled(replace(resident.value, resident.arrays, self._mover.copy_out))
            resident.copied = state
            self.spilled_bytes += resident.nbytes
            self._later(self._hand_over)

    def _copy_out_now(self, array: DeviceArray) -> HostCopy:
        """Return a copy that stays right whatever becomes of the array."""
        self.engine.expose((array._buffer,), writes=False)
        copy = self._mover.copy_out(array)
        self._mover.fence(array)
        return copy

    def _copy_ahead(self, latest: int) -> None:
        """Start the copies that would make room for another result of the ``latest`` one's size."""
        pool: Any = self.engine.backend.pool  # a GPU's, if the mover has spare memory
        if not self._mover.has_spare() or pool.limit is None or not self.engine.lock.acquire(blocking=False):
            return
        try:
            lacking = pool.committed_bytes() + max(pool.limit // _READY_SHARE, latest) - pool.limit
            if lacking > 0:
                with self._lock:
                    for key, resident in self._candidates(self._large):
                        if not resident.is_on_host() and not all(map(self._mover.overlaps, resident.arrays)):
                            break
                        self._copy_out(key, resident)
                        lacking -= resident.nbytes
                        if lacking <= 0:
                            break
        finally:
            self.engine.lock.release()

    def _hand_over(self) -> None:
        for key, spilled in self._leaving.copy().items():
            if spilled.refused:
                continue
            try:
                self.host[key] = spilled
            except Exception:
                logger.exception("%r cannot go to disk, and stays in host memory", key)
                spilled.refused = True
                continue
            with self._lock:
                if self._leaving.get(key) is spilled:
                    del self._leaving[key]

    def _restore(self, key: Hashable, spilled: _Spilled) -> Any:
        with self.engine.lock:
            try:
                value = replace(spilled.value, find(spilled.value, HostCopy), self._mover.copy_in)
            except OutOfMemoryError as error:
                raise OutOfMemoryError(
                    f"{key!r} does not fit on the device beside what running tasks hold. Use smaller chunks or a "
                    f"higher device_memory_limit ({error})"
                ) from None
            resident = _Resident(value, self._own_arrays(value))
            resident.copied = resident.state()
            self.restored_bytes += resident.nbytes
            self._admit(key, resident)
        return value


def _wastes_memory(array: DeviceArray) -> bool:
    spare = array._buffer.layout.nbytes - 2 * span(array._layout)
    return spare > _SMALL or has_gaps(array)


def _outgoing(value: Any) -> Any:
    return replace(value, find(value, HostCopy), lambda copy: HostCopy(copy.form, copy.data, outgoing=True))
