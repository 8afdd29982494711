"""The ways in which ranks learn of each other: a unique id, MPI, ``torchrun``'s environment, or sharing a process."""

import contextlib
import itertools
import os
import socket
from collections.abc import Iterable
from typing import Any

from baracuda._array.exchange import card_of
from baracuda._engine.devices import get_engine
from baracuda._routines.arguments import whole_number
from baracuda.comm import _joining, _mpi, _store
from baracuda.comm._communicator import DEFAULT_TIMEOUT, MOST_INT, Communicator, as_timeout
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError

# What the launchers of MPICH and its kin, Open MPI, MVAPICH and Slurm set.
_MPI_SIGNS = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK")
_NAME_BYTES = _ID_BYTES = 256

_meetings = itertools.count()  # an agent's store outlasts them, so each needs a key of its own


def unique_id(device: Any = None, *, host: str | None = None) -> bytes:
    """Return the bytes that the ranks of one new ``Communicator`` all pass. This process must live until they have.

    The ranks must all be on this machine, unless ``host`` is its address on a network that they share.
    """
    if host is not None and not isinstance(host, str):
        raise ArgumentTypeError(f"host must be a name or an address, not {type(host).__name__}")
    engine = _joining.engine_for(device)
    return _joining.new_id(engine, None if host is None or _joining.is_loopback(host) else host)


def init(*, device: Any = None, timeout: float = DEFAULT_TIMEOUT, check: bool = True) -> Communicator:
    """Return this process's rank under ``torchrun`` or ``mpiexec``. Run by itself, it is the only one."""
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return from_env(device=device, timeout=timeout, check=check)
    if any(name in os.environ for name in _MPI_SIGNS):
        return from_mpi(device=device, timeout=timeout, check=check)
    return from_devices([device], timeout=timeout, check=check)[0]


def from_devices(
    devices: Iterable[Any] | None = None, *, timeout: float = DEFAULT_TIMEOUT, check: bool = True
) -> list[Communicator]:
    """Return a rank for each of these devices, or for every GPU. "cpu" may be named several times.

    Make their calls within one ``group()``, or from a thread for each.
    """
    timeout = as_timeout(timeout)
    if devices is None:
        from baracuda.cuda import device_count

        devices = range(device_count()) if _joining.default_device().startswith("cuda") else [None]
    if isinstance(devices, str) or not isinstance(devices, Iterable):
        raise ArgumentTypeError(f"devices must be a list, such as ['cuda:0', 'cuda:1'], not {devices!r}")
    engines = [_joining.engine_for(each) for each in devices]
    if not engines:
        raise ArgumentError("a communicator needs at least one device")
    return [Communicator._over(each) for each in _joining.join_within_process(engines, timeout, bool(check))]


def from_mpi(
    comm: Any = None, *, device: Any = None, timeout: float = DEFAULT_TIMEOUT, check: bool = True
) -> Communicator:
    """Return the twin of one of mpi4py's communicators, by default ``COMM_WORLD``. All of its ranks call this.

    Unless a GPU is named, the ranks of a machine take its GPUs in turn, and each makes its own the current one.
    """
    timeout, world = as_timeout(timeout), _mpi.mpi().COMM_WORLD
    hosts = _mpi.join(get_engine("cpu"), world if comm is None else comm, timeout)
    rank, size = hosts.rank, hosts.size
    with hosts.or_abort():
        names = hosts.share(socket.gethostname().encode()[:_NAME_BYTES], _NAME_BYTES, "start-up")
        engine = _joining.engine_for(device, names[:rank].count(names[rank]))
        if card_of(engine) is None:
            identity = b""
        else:
            # NCCL chooses its interface once for a process, so it is the whole job that must be on this machine.
            alone = len(set(names)) == 1 and size == world.Get_size()
            identity = _joining.new_id(engine, None if alone else names[0].decode()) if rank == 0 else b"GPU"
        identities = hosts.share(identity, _ID_BYTES, "start-up")
    if any(identities) and not all(identities):
        hosts.close()
        on_gpu = next(place for place, each in enumerate(identities) if each)
        raise DeviceError(f"rank {on_gpu} is on a GPU, but rank {identities.index(b'')} is on the CPU")
    if not identity:
        hosts.engine = engine
        return Communicator._over(hosts)
    hosts.close()
    return Communicator._over(_joining.join(identities[0], engine, rank, size, timeout, bool(check)))


def from_env(*, device: Any = None, timeout: float = DEFAULT_TIMEOUT, check: bool = True) -> Communicator:
    """Return the rank that ``RANK``, ``WORLD_SIZE``, ``MASTER_ADDR`` and ``MASTER_PORT`` describe, as under torchrun.

    Unless a GPU is named, ``LOCAL_RANK`` picks one, which becomes the current one. PyTorch is not needed.
    """
    timeout, size = as_timeout(timeout), _number("WORLD_SIZE", 1)
    rank, host, port = _number("RANK", 0, size - 1), _variable("MASTER_ADDR"), _number("MASTER_PORT", 1, 65535)
    engine = _joining.engine_for(device, _number("LOCAL_RANK", 0) if "LOCAL_RANK" in os.environ else rank)
    key = f"/baracuda/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{next(_meetings)}"
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(contextlib.closing(_store.Client(host, port, timeout, patient=True)))
        if rank:
            identity = store.get(key, "rank 0")
        else:
            if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
                # The port may be taken, as by ``torch.distributed``, whose store will do.
                with contextlib.suppress(OSError):
                    stack.callback(_store.Server(host, port, key.encode().__eq__).close)
            identity = _joining.new_id(engine, None if _on_one_machine(host, size) else store.own_host())
            store.set(key, identity)
        return Communicator._over(_joining.join(identity, engine, rank, size, timeout, bool(check)))


def _on_one_machine(host: str, size: int) -> bool:
    """A machine's own name often stands for loopback there, though other machines reach it by that name."""
    here = os.environ.get("LOCAL_WORLD_SIZE")
    if here == str(size):
        return True
    if here and host != "localhost" and host.partition(".")[0] == socket.gethostname().partition(".")[0]:
        return False
    return _joining.is_loopback(host)


def _variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise ArgumentError(
            f"{name} is not set; start the program with torchrun, or set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT"
        )
    return value


def _number(name: str, least: int, most: int = MOST_INT) -> int:
    value = _variable(name).strip()
    if not value.isdecimal():
        raise ArgumentError(f"{name} must be a whole number, not {value!r}")
    return whole_number(int(value), name, least, most)
