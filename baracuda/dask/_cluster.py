"""A cluster on this machine, with a worker process for each GPU."""

import contextlib
import copy
import math
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster
from distributed.deploy.utils import nprocesses_nthreads
from distributed.system import MEMORY_LIMIT

from baracuda import config
from baracuda._driver.device import device_count, require_usable, unusable_reason
from baracuda._routines.arguments import whole_number
from baracuda.cuda import Device
from baracuda.dask._worker import Limit, WorkerSetup
from baracuda.errors import ArgumentError, DeviceError

_START_METHOD = "distributed.worker.multiprocessing-method"


class _Gpu(NamedTuple):
    name: str  # as CUDA_VISIBLE_DEVICES has it
    uuid: str | None  # if this process sees it


class LocalCUDACluster(LocalCluster):
    """A ``distributed.LocalCluster`` with a worker process for each GPU, or with CPU workers where there is none.

    ``CUDA_VISIBLE_DEVICES`` picks the GPUs, as ``"0,2"`` or ``[0, 2]``. With more workers than GPUs, they share them in
    turn. ``device="cpu"`` asks for CPU workers, and ``"cuda"`` insists on GPUs. ``device_memory_limit`` is each
    worker's, as in ``WorkerSetup``; workers that share a GPU divide the automatic one. Other keywords are
    ``LocalCluster``'s. All of it listens on loopback, unless ``host`` or ``interface`` says otherwise.
    """

    def __init__(
        self,
        CUDA_VISIBLE_DEVICES: str | int | Sequence[int | str] | None = None,
        n_workers: int | None = None,
        threads_per_worker: int | None = None,
        memory_limit: Limit = "auto",
        device_memory_limit: Limit = "auto",
        *,
        device: Any = None,
        **options: Any,
    ) -> None:
        self.status = None  # the finalizer reads it, even if an argument is refused
        self._setup = WorkerSetup(device_memory_limit)
        self._gpus = _choose_gpus(CUDA_VISIBLE_DEVICES, None if device is None else str(device))
        if not options.pop("processes", True):
            raise ArgumentError(
                "each worker needs a process of its own; for threads, use WorkerSetup on a LocalCluster"
            )
        n_workers, threads_per_worker = self._counts(n_workers, threads_per_worker)
        self._sharers = math.ceil(n_workers / len(self._gpus)) if self._gpus and n_workers else 1
        self._places: dict[Any, int] = {}  # by a worker's name, the index of its GPU
        if isinstance(memory_limit, str) and memory_limit == "auto":
            memory_limit = MEMORY_LIMIT // max(n_workers or len(self._gpus), 1)
        if not any(map(options.get, ("host", "ip", "interface"))):
            options.setdefault("dashboard_address", ":8787")
            for name in ("dashboard_address", "worker_dashboard_address"):
                if name in options:
                    options[name] = _on_loopback(options[name])
        self._first_workers = n_workers
        # Nannies read this each time that they start a process, and CUDA does not survive a fork.
        self._spawning = contextlib.ExitStack()
        if dask.config.get(_START_METHOD) == "fork":
            self._spawning.enter_context(dask.config.set({_START_METHOD: "spawn"}))
        super().__init__(
            n_workers=0, threads_per_worker=threads_per_worker, memory_limit=memory_limit, processes=True, **options
        )

    def _counts(self, workers: int | None, threads: int | None) -> tuple[int, int]:
        if threads is not None:
            threads = whole_number(threads, "threads_per_worker", 1)
        if workers is None:
            workers = len(self._gpus) or (max(CPU_COUNT // threads, 1) if threads else nprocesses_nthreads()[0])
        # A device runs one task's work at a time, and each further task's chunks would have to fit beside it.
        return whole_number(workers, "n_workers"), threads or 1

    async def _start(self) -> None:
        # LocalCluster would give all its first workers one specification.
        while len(self.worker_spec) < self._first_workers:
            self.worker_spec.update(self.new_worker_spec())
        self._first_workers = 0
        await super()._start()

    async def _close(self) -> None:
        with self._spawning:
            await super()._close()

    def new_worker_spec(self) -> dict[Any, Any]:
        """Return the name and specification of one more worker, on the GPU that has the fewest."""
        ((name, spec),) = super().new_worker_spec().items()
        setup = copy.copy(self._setup)
        if self._gpus:
            self._places = {each: place for each, place in self._places.items() if each in self.worker_spec}
            load = Counter(self._places.values())
            place = self._places[name] = min(range(len(self._gpus)), key=load.__getitem__)
            # Its own comes first, so that every library takes it. The rest stay visible, for copies between peers.
            visible = ",".join(gpu.name for gpu in self._gpus[place:] + self._gpus[:place])
            environment = {"CUDA_VISIBLE_DEVICES": visible, "BARACUDA_DEVICE": "cuda"}
            # A script that uses CUDA as it is imported does so in the worker too, before that variable is set.
            setup.device = self._gpus[place].uuid or "cuda"
            setup._sharers = max(self._sharers, load[place] + 1)
        else:
            environment = {"BARACUDA_DEVICE": "cpu"}
            setup.device = "cpu"
        options = dict(spec["options"])
        options["env"] = {**(options.get("env") or {}), **environment}
        options["plugins"] = (setup, *options.get("plugins", ()))
        return {name: {**spec, "options": options}}


def _on_loopback(address: Any) -> Any:
    """Dask takes a port with no host to mean every interface."""
    if isinstance(address, int) or (isinstance(address, str) and address.removeprefix(":").isdigit()):
        return f"127.0.0.1:{str(address).removeprefix(':')}"
    return address


def _choose_gpus(asked: Any, device: str | None) -> list[_Gpu]:
    """Return the GPUs to use, or none for CPU workers. This makes no context."""
    if device is None and asked is None:
        named = config.device()
        device = "cpu" if named == "cpu" or (named is None and unusable_reason()) else "cuda"
    kind, _, ordinal = (device or "cuda").partition(":")
    if kind not in ("cpu", "cuda") or (ordinal and (kind == "cpu" or not ordinal.isdigit())):
        raise DeviceError(f"workers can be on 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    if asked is not None and (kind == "cpu" or ordinal):
        raise ArgumentError(f"give either CUDA_VISIBLE_DEVICES or device={device!r}, not both")
    if kind == "cpu":
        return []
    names = None if asked is None else _names(asked)
    if names in ([], ["-1"]) and device is None:
        return []
    require_usable(int(ordinal or 0))
    restricted = "CUDA_VISIBLE_DEVICES" in os.environ
    own = _names(os.environ["CUDA_VISIBLE_DEVICES"] if restricted else range(device_count()))
    seen = [_Gpu(name, Device(number).uuid) for number, name in enumerate(own[: device_count()])]
    if names is None:
        return [seen[int(ordinal)]] if ordinal else seen
    if not names or len(set(names)) < len(names):
        raise ArgumentError(f"CUDA_VISIBLE_DEVICES={asked!r} must name each GPU once; to share one, raise n_workers")
    known = {key: gpu for gpu in seen for key in gpu}
    for name in names:
        if name not in known and not restricted and not name.startswith(("GPU-", "MIG-")):
            raise DeviceError(f"there is no GPU {name}: this machine has {len(seen)}")
    return [known.get(name) or _Gpu(name, None) for name in names]


def _names(devices: Any) -> list[str]:
    if isinstance(devices, str) or not hasattr(devices, "__iter__"):
        devices = str(devices).split(",")
    return [name for each in devices if (name := str(each).strip())]
