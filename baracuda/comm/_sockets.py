"""Links between ranks by TCP, for CPUs that MPI did not start. Each pair of ranks has a connection for each lane."""

import contextlib
import hmac
import secrets
import selectors
import socket
import struct
import time
from collections.abc import Sequence

import numpy as np

from baracuda.comm import _store
from baracuda.comm._host import LANES, HostTransport
from baracuda.errors import ArgumentError, CommError, CommMismatchError, CommTimeoutError

PREFIX = b"tcp "

_HELLO = struct.Struct("!32sII")  # the receiver's secret, and the caller's rank and lane
_HELLO_WAIT = 5.0
_LONGEST_PAUSE = 0.05  # an abort from another thread is noticed within this
_ADDRESS_BYTES = 128


def new_id(host: str) -> bytes:
    """Start the store at which the ranks will meet, and return its address with the secret that its keys start with."""
    secret = secrets.token_hex(16)
    try:
        server = _store.Server(host, 0, lambda key: key.startswith(secret.encode()), f"{secret}/done")
    except (OSError, UnicodeError) as error:
        raise ArgumentError(f"cannot listen on {host!r}, which must be an address of this machine: {error}") from None
    return PREFIX + f"{server.host} {server.port} {secret}".encode()


def _parse(address: bytes) -> tuple[str, int, str]:
    host, port, secret = address.decode().split()
    if not 0 < int(port) < 1 << 16:
        raise ValueError(port)
    return host, int(port), secret


def join(unique_id: bytes, rank: int, size: int, timeout: float) -> "SocketLinks":
    try:
        host, port, secret = _parse(unique_id.removeprefix(PREFIX))
    except ValueError:
        raise ArgumentError("this unique id is damaged; pass on all the bytes of baracuda.comm.unique_id()") from None
    with contextlib.closing(_store.Client(host, port, timeout, patient=False)) as store:
        try:
            with contextlib.closing(_Door(store.own_host())) as door:
                store.set(f"{secret}/{rank}", b"%d %b" % (size, door.address))
                addresses = []
                for peer in range(size):
                    their_size, address = store.get(f"{secret}/{peer}", f"rank {peer}").split(maxsplit=1)
                    if int(their_size) != size:
                        raise CommMismatchError(f"rank {rank} expects {size} ranks, but rank {peer} {int(their_size)}")
                    addresses.append(address)
                return door.connect(rank, addresses, store.deadline)
        finally:
            if rank == 0:  # the others call it only when they have read all that they need
                store.deadline = time.monotonic() + 1
                with contextlib.suppress(CommError):
                    store.set(f"{secret}/done", b"")


def within_process(size: int) -> list["SocketLinks"]:
    """Return the links of ranks that are all in this process."""
    everyone = [SocketLinks(rank, "127.0.0.1") for rank in range(size)]
    for lane in LANES:
        for rank in range(size):
            for peer in range(rank):
                ours, theirs = socket.socketpair()
                everyone[rank].add(peer, lane, ours, ours)
                everyone[peer].add(rank, lane, theirs, theirs)
    return everyone


class _Door:
    """Where the higher ranks call this one. Only those that were told its address know its secret."""

    def __init__(self, host: str) -> None:
        self._listener = _store.listen(host)
        self._host, self._secret = host, secrets.token_hex(16)
        self.address = f"{host} {self._listener.getsockname()[1]} {self._secret}".encode()

    def close(self) -> None:
        self._listener.close()

    def connect(self, rank: int, addresses: Sequence[bytes], deadline: float) -> "SocketLinks":
        def left() -> float:
            return max(deadline - time.monotonic(), 1e-3)

        links = SocketLinks(rank, self._host)
        awaited = {(peer, lane) for peer in range(rank + 1, len(addresses)) for lane in LANES}
        try:
            for peer, (host, port, secret) in enumerate(map(_parse, addresses[:rank])):
                for lane in LANES:
                    connection = socket.create_connection((host, port), left())
                    connection.sendall(_HELLO.pack(secret.encode(), rank, lane))
                    links.add(peer, lane, connection, connection)
            while awaited:
                self._listener.settimeout(left())
                connection = self._listener.accept()[0]
                if (caller := self._caller(connection, min(left(), _HELLO_WAIT))) in awaited:
                    awaited.remove(caller)
                    links.add(*caller, connection, connection)
                else:
                    connection.close()
        except OSError as error:
            links.close()
            kind = CommTimeoutError if isinstance(error, TimeoutError) else CommError
            raise kind(f"rank {rank} could not connect with the other ranks: {error}") from None
        return links

    def _caller(self, connection: socket.socket, patience: float) -> tuple[int, int]:
        connection.settimeout(patience)
        with contextlib.suppress(OSError):
            secret, peer, lane = _HELLO.unpack(_store.read_exactly(connection, _HELLO.size))
            if hmac.compare_digest(secret, self._secret.encode()):
                return peer, lane
        return -1, -1


class _Message:
    def __init__(self, peer: int, connection: socket.socket, event: int, data: np.ndarray) -> None:
        self.peer, self.connection, self.event = peer, connection, event
        self._rest = data.data

    def advance(self) -> bool:
        move = self.connection.recv_into if self.event == selectors.EVENT_READ else self.connection.send
        try:
            while self._rest:
                if not (count := move(self._rest)):
                    raise ConnectionError
                self._rest = self._rest[count:]
        except BlockingIOError:
            return False
        except OSError:
            raise CommError(f"rank {self.peer} has died, aborted or closed its communicator") from None
        return True


class SocketLinks:
    def __init__(self, rank: int, host: str) -> None:
        self._host = host
        self._ends: dict[tuple[int, int], tuple[socket.socket, socket.socket]] = {}
        self.add(rank, LANES[-1], *socket.socketpair())

    def add(self, peer: int, lane: int, outward: socket.socket, inward: socket.socket) -> None:
        self._ends[peer, lane] = outward, inward
        for each in (outward, inward):
            each.setblocking(False)
            if each.family in (socket.AF_INET, socket.AF_INET6):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, peer: int, lane: int, data: np.ndarray) -> _Message:
        return _Message(peer, self._ends[peer, lane][0], selectors.EVENT_WRITE, data)

    def receive(self, peer: int, lane: int, data: np.ndarray) -> _Message:
        return _Message(peer, self._ends[peer, lane][1], selectors.EVENT_READ, data)

    def pause(self, messages: Sequence[object], waited: float) -> None:
        events: dict[socket.socket, int] = {}
        for each in messages:
            if not isinstance(each, _Message):
                return  # it is MPI's, and moves only while it is asked
            events[each.connection] = events.get(each.connection, 0) | each.event
        with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
            for connection, event in events.items():
                selector.register(connection, event)
            selector.select(_LONGEST_PAUSE)

    def split(self, transport: HostTransport, color: int | None, members: Sequence[int]) -> "SocketLinks | None":
        with contextlib.closing(_Door(self._host)) as door:
            addresses = transport.share(door.address, _ADDRESS_BYTES, "split")
            if color is None:
                return None
            deadline = time.monotonic() + transport.timeout
            return door.connect(members.index(transport.rank), [addresses[each] for each in members], deadline)

    def abort(self, error: CommError) -> None:
        for outward, _ in self._ends.values():
            with contextlib.suppress(OSError):
                outward.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        for ends in self._ends.values():
            for each in ends:
                each.close()
