"""Links between ranks by mpi4py. Nothing here blocks in MPI for a rank that may not come."""

import atexit
import functools
import importlib
import signal
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._engine.engine import Engine
from baracuda.comm._host import LANES, HostTransport, complete
from baracuda.errors import ArgumentTypeError, CommError, CommTimeoutError, UnavailableError

_FAREWELL = len(LANES)  # the tag of the message by which a rank says that it has aborted
_PIECE = 1 << 30  # before MPI 4, a count is an int
_SPIN, _PAUSE = 0.05, 1e-4  # MPI moves data only while it is being asked
_LEAST_GRACE = 5.0

# MPI may use these requests' memory at any time, and cannot be made to stop.
_abandoned: list[object] = []


@functools.cache
def mpi() -> Any:
    try:
        return importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError, OSError) as error:
        raise UnavailableError(
            "mpi4py or its MPI library was not found; run `pip install mpi4py`, and `pip install mpich` if "
            "this machine has no MPI"
        ) from error


def join(engine: Engine, parent: Any, timeout: float) -> HostTransport:
    """Return a transport over a duplicate of an MPI communicator, so that the program's own messages are apart."""
    if not isinstance(parent, mpi().Intracomm) or parent == mpi().COMM_NULL:
        raise ArgumentTypeError(f"expected an intracommunicator of mpi4py's, not {parent!r}")
    duplicate, request = parent.Idup()
    links = MpiLinks(duplicate, timeout)
    transport = HostTransport(engine, parent.Get_rank(), parent.Get_size(), timeout, links)
    with transport.or_abort():
        complete([(transport, "start-up", iter([[_Message(links, None, [request], None)]]))])
    links.open()
    return transport


class _Message:
    def __init__(self, links: "MpiLinks", peer: int | None, requests: list[Any], data: object) -> None:
        self.peer, self.links, self.requests, self._data = peer, links, requests, data
        links.under_way.add(self)

    def advance(self) -> bool:
        try:
            if not mpi().Request.Testall(self.requests):
                return False
        except mpi().Exception as error:
            raise self.links.unreachable(self.peer, error) from None
        self.links.under_way.discard(self)
        return True


class MpiLinks:
    def __init__(self, comm: Any, timeout: float) -> None:
        self.under_way: set[_Message] = set()
        self._comm, self._timeout = comm, timeout
        self._usable = self._lost_a_rank = False

    def open(self) -> "MpiLinks":
        self._comm.Set_errhandler(mpi().ERRORS_RETURN)
        self._usable = True
        return self

    def send(self, peer: int, lane: int, data: np.ndarray) -> _Message:
        return self._start(self._comm.Isend, peer, lane, data)

    def receive(self, peer: int, lane: int, data: np.ndarray) -> _Message:
        return self._start(self._comm.Irecv, peer, lane, data)

    def _start(self, function: Any, peer: int, lane: int, data: np.ndarray) -> _Message:
        pieces = [data[first : first + _PIECE] for first in range(0, len(data), _PIECE)]
        try:
            return _Message(self, peer, [function([each, mpi().BYTE], peer, lane) for each in pieces], data)
        except mpi().Exception as error:
            raise self.unreachable(peer, error) from None

    def unreachable(self, peer: int | None, cause: Exception) -> CommError:
        self._lost_a_rank = True
        return CommError(f"MPI could not reach rank {peer}: {cause}")

    def pause(self, messages: Sequence[object], waited: float) -> None:
        for each in messages if waited > _SPIN else ():
            if isinstance(each, _Message) and each.peer is not None:
                # Only an awaited rank matters, and only if what it sent before aborting is not enough.
                lost = each.links._comm.Iprobe(each.peer, _FAREWELL) and not each.advance()
                if lost:
                    raise CommError(f"rank {each.peer} has aborted")
        time.sleep(_PAUSE if waited > _SPIN else 0)

    def split(self, transport: HostTransport, color: int | None, members: Sequence[int]) -> "MpiLinks | None":
        if color is None:
            self._comm.Split(mpi().UNDEFINED, 0)
            return None
        return MpiLinks(self._comm.Split(color, members.index(transport.rank)), transport.timeout).open()

    def abort(self, error: CommError) -> None:
        _abandoned.append(self)
        if self._lost_a_rank or isinstance(error, CommTimeoutError):
            atexit.register(_bound_finalize, max(self._timeout, _LEAST_GRACE))
        if self._usable and not mpi().Is_finalized():
            self._usable = False
            for peer in set(range(self._comm.Get_size())) - {self._comm.Get_rank()}:
                try:
                    self._comm.Isend([b"", mpi().BYTE], peer, _FAREWELL).Free()
                except mpi().Exception:
                    continue  # it is dead, and needs no telling

    def close(self) -> None:
        if self._usable and not mpi().Is_finalized():
            self._usable = False
            self._comm.Free()


def _bound_finalize(seconds: float) -> None:
    """mpi4py calls ``MPI_Finalize`` when Python has ended. It waits for all ranks, and only a signal can end that."""
    if hasattr(signal, "setitimer") and not mpi().Is_finalized():
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, seconds)
