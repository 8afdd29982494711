"""Giving a worker its device, its limit and its store."""

import contextvars
import functools
import numbers
import types
from collections.abc import Awaitable, Callable
from typing import Any

from distributed import WorkerPlugin

from baracuda import config
from baracuda._array.exchange import card_of
from baracuda._engine.devices import get_engine, set_default
from baracuda._engine.engine import Engine
from baracuda._engine.memory_use import set_memory_limit
from baracuda._host import total_memory
from baracuda.cuda._device import ordinal_with
from baracuda.dask._host_copy import fetching
from baracuda.dask._movers import Mover, PinnedMover
from baracuda.dask._spilling import SpillingStore, serving
from baracuda.dask._turns import Turns
from baracuda.errors import ArgumentError, DeviceError, UnsupportedError

Limit = int | float | str | None

_AUTO_SHARE = 0.8  # the rest is for contexts, libraries' handles, and other libraries
_SOCKETS = ("tcp://", "tls://", "ws://", "wss://")


class WorkerSetup(WorkerPlugin):
    """Sets up the workers of any cluster, present and future: ``client.register_plugin(WorkerSetup(...))``.

    Each worker computes on ``device``, by default its own default one. Baracuda's memory there stays within
    ``device_memory_limit``, and results spill to the host to make room. The limit is a number of bytes, text such as
    ``"20 GiB"``, a float up to 1 for a share of the device, or None or 0 for all of it. ``"auto"`` is 80% of a GPU, and
    no limit on the CPU, unless ``BARACUDA_MEMORY_LIMIT`` sets one.
    """

    name = "baracuda"
    _sharers = 1  # how many workers divide the automatic limit

    def __init__(self, device_memory_limit: Limit = "auto", *, device: Any = None) -> None:
        if not _is_auto(device_memory_limit):
            _as_bytes(device_memory_limit, 1 << 40)
        self.device_memory_limit = device_memory_limit
        self.device = None if device is None else str(device)

    def setup(self, worker: Any) -> None:
        engine = get_engine(_by_name(self.device))
        store = worker.data if isinstance(worker.data, SpillingStore) else None
        if store is not None and store.engine is not engine:
            raise DeviceError(f"this worker keeps its results on {store.engine.name}; restart it to use {engine.name}")
        pool: Any = engine.backend.pool
        limit = self._limit(engine)
        if limit is not None and not hasattr(pool, "spillers"):
            raise UnsupportedError(f"results on {engine.name} do not spill; leave out device_memory_limit")
        if self.device is not None:
            set_default(_by_name(self.device) or engine.name)
        # With no limit, results on the CPU are left to Dask's own store, as NumPy's are.
        if store is None and (limit is not None or card_of(engine)):
            store = _install(worker, engine)
        self._limit_before = pool.limit
        set_memory_limit(limit, engine.name)
        while store is not None and limit is not None and pool.used_bytes() > limit and store.spill():
            pass
        set_memory_limit(limit, engine.name)  # which frees what that left in the cache

    def teardown(self, worker: Any) -> None:
        """Lift the limit. A worker that goes on keeps its store, which may hold spilled results."""
        if isinstance(worker.data, SpillingStore) and hasattr(self, "_limit_before"):
            set_memory_limit(self._limit_before, worker.data.engine.name)

    def _limit(self, engine: Engine) -> int | None:
        total = engine.backend.total_memory
        if not _is_auto(self.device_memory_limit):
            return _as_bytes(self.device_memory_limit, total)
        if (chosen := config.memory_limit(total)) is not None:
            return chosen
        return int(total * _AUTO_SHARE / self._sharers) if card_of(engine) else None


def _is_auto(limit: Limit) -> bool:
    return isinstance(limit, str) and limit in ("auto", "default")


def _as_bytes(limit: Limit, total: int) -> int | None:
    if limit is None:
        return None
    if isinstance(limit, str):
        try:
            limit = float(limit) if "." in limit else limit
        except ValueError:
            return config.as_bytes(limit, total, "device_memory_limit") or None
    if isinstance(limit, numbers.Real) and not isinstance(limit, numbers.Integral) and 0 < limit <= 1:
        return int(total * float(limit))
    nbytes = config.as_bytes(limit, total, "device_memory_limit")
    if nbytes == 1:
        raise ArgumentError("device_memory_limit=1 would be one byte; give 1.0 for the whole device")
    return nbytes or None


def _by_name(device: str | None) -> str | None:
    """Return this process's name for a device, which may be given by its UUID."""
    if device is None or not device.startswith("GPU-"):
        return device
    if (ordinal := ordinal_with(device)) is None:
        raise DeviceError(f"this worker does not see {device}; check its CUDA_VISIBLE_DEVICES")
    return f"cuda:{ordinal}" if ordinal else "cuda"


def _install(worker: Any, engine: Engine) -> SpillingStore:
    mover = Mover(engine)
    if card_of(engine):
        manager = worker.memory_manager
        # Spare rooms count towards the process's memory, so they stay under the level at which Dask starts to evict.
        most = (manager.memory_limit or total_memory() // 2) * (manager.memory_target_fraction or 0.6)
        with engine.lock:
            mover = PinnedMover(engine, int(most))

    turns = Turns(worker)
    worker.execute = turns.execute
    store = SpillingStore(engine, mover, worker.data, turns.held, worker.loop.add_callback)
    worker.memory_manager.data = worker.state.data = store
    pool: Any = engine.backend.pool
    pool.spillers.append(store.spill)
    # A worker closes its extensions as it ends, which may be long before its process does.
    worker.extensions["baracuda"] = types.SimpleNamespace(close=functools.partial(pool.spillers.remove, store.spill))

    get_data = worker.handlers["get_data"]

    async def serve(comm: Any, *arguments: Any, **options: Any) -> Any:
        # Other transports pass on the objects themselves, or read device memory.
        send = _setting(serving, get_data) if comm.peer_address.startswith(_SOCKETS) else get_data
        return await send(comm, *arguments, **options)

    worker.handlers["get_data"] = serve
    worker.handlers["gather"] = _setting(fetching, worker.handlers["gather"])
    worker.gather_dep = _setting(fetching, worker.gather_dep)
    return store


def _setting(flag: contextvars.ContextVar[bool], call: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    @functools.wraps(call)
    async def flagged(*arguments: Any, **options: Any) -> Any:
        token = flag.set(True)
        try:
            return await call(*arguments, **options)
        finally:
            flag.reset(token)

    return flagged
