"""Unique ids, the device that a rank gets, and the transport that suits it."""

import ipaddress
import socket
from collections.abc import Sequence
from typing import Any

from baracuda._array.exchange import card_of, in_host_memory
from baracuda._engine import devices
from baracuda._engine.engine import Engine
from baracuda.comm import _nccl, _sockets
from baracuda.comm._host import HostTransport
from baracuda.comm._transport import Transport
from baracuda.errors import ArgumentError, ArgumentTypeError, CommError, DeviceError, UnavailableError

LOOPBACK = "127.0.0.1"

_NCCL_ID_BYTES = 128
_LOCAL = b"nccl on one machine "  # before NCCL's own id


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(socket.getaddrinfo(host, None)[0][4][0]).is_loopback
    except (OSError, ValueError):
        return False


def default_device() -> str:
    """Return the default device's name, without opening it. "cuda" stands for whichever GPU is current."""
    return devices._default or devices._choose_default()


def engine_for(device: Any, local_rank: int | None = None) -> Engine:
    """Return a rank's engine. If no GPU is named, a ``local_rank`` picks one, and makes it the current one."""
    if isinstance(device, int):
        device = f"cuda:{device}"
    if local_rank is not None and str(device or default_device()) == "cuda":
        from baracuda.cuda import device_count, set_device

        set_device(local_rank % max(device_count(), 1))
    engine = devices.get_engine(device)
    if card_of(engine) is None and not in_host_memory(engine):
        raise UnavailableError(f"baracuda.comm works on NVIDIA GPUs and the CPU, and not on {engine.name}")
    return engine


def new_id(engine: Engine, host: str | None) -> bytes:
    """``host`` is this machine's address, or None if the ranks are all on it."""
    if card_of(engine) is None:
        return _sockets.new_id(host or LOOPBACK)
    if host is None:
        _nccl.stay_on_this_machine()
        return _LOCAL + _nccl.new_id(engine)
    return _nccl.new_id(engine)


def join(unique_id: Any, engine: Engine, rank: int, size: int, timeout: float, check: bool) -> Transport:
    if not isinstance(unique_id, bytes | bytearray | memoryview):
        raise ArgumentTypeError(
            f"unique_id must be bytes from baracuda.comm.unique_id(), not {type(unique_id).__name__}"
        )
    unique_id = bytes(unique_id)
    for_cpus = unique_id.startswith(_sockets.PREFIX)
    if not for_cpus and len(unique_id.removeprefix(_LOCAL)) != _NCCL_ID_BYTES:
        raise ArgumentError("this is no unique id; pass on all the bytes of baracuda.comm.unique_id()")
    if for_cpus != (card_of(engine) is None):
        raise DeviceError(f"the unique id was made for {'the CPU' if for_cpus else 'a GPU'}, not for {engine.name}")
    if for_cpus:
        return HostTransport(engine, rank, size, timeout, _sockets.join(unique_id, rank, size, timeout))
    if unique_id.startswith(_LOCAL):
        _nccl.stay_on_this_machine()
    transport = _nccl.NcclTransport(engine, rank, size, timeout, check)
    transport.begin(unique_id.removeprefix(_LOCAL))
    transport.await_ready("start-up")
    return transport


def join_within_process(engines: Sequence[Engine], timeout: float, check: bool) -> list[Transport]:
    size, on_gpus = len(engines), [each for each in engines if card_of(each) is not None]
    transports: list[Transport] = []
    if not on_gpus:
        for rank, links in enumerate(_sockets.within_process(size)):
            transports.append(HostTransport(engines[rank], rank, size, timeout, links))
    elif len(on_gpus) < size:
        other = next(each for each in engines if each not in on_gpus)
        raise DeviceError(f"one communicator cannot have both {on_gpus[0].name} and {other.name}")
    elif len(set(engines)) < size:
        twice = next(each for each in engines if engines.count(each) > 1)
        raise DeviceError(f"NCCL takes one rank for each GPU, but {twice.name} is named twice")
    else:
        transports += _join_gpus(engines, timeout, check)
    family = object()
    for transport in transports:
        transport.family = family
    return transports


def _join_gpus(engines: Sequence[Engine], timeout: float, check: bool) -> list[_nccl.NcclTransport]:
    ranks = [_nccl.NcclTransport(engine, rank, len(engines), timeout, check) for rank, engine in enumerate(engines)]
    unique_id = new_id(engines[0], None).removeprefix(_LOCAL)
    try:
        for transport in ranks:
            transport.begin(unique_id)
        for transport in ranks:
            transport.await_ready("start-up")
    except BaseException:
        for transport in ranks:
            transport.abort(CommError("another rank failed to start"))
        raise
    siblings, unclosed = ranks[:], ranks[:]
    for transport in ranks:
        transport.siblings, transport.unclosed = siblings, unclosed
    return ranks
