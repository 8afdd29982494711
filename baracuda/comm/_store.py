"""A table of small values on a TCP port, by which ranks find each other.

It speaks the few requests of PyTorch's ``TCPStore`` that this needs. So the client also works with the store that
``torchrun``'s agent keeps on ``MASTER_PORT``, without PyTorch being imported.
"""

import contextlib
import socket
import struct
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from baracuda.errors import CommError, CommTimeoutError

T = TypeVar("T")

_VALIDATE, _SET, _GET, _CHECK = b"\0", b"\1", b"\3", b"\5"
_GREETING = _VALIDATE + struct.pack("=I", 0x3C85F7CE)
_READY, _NOT_READY = b"\0", b"\1"
_LENGTH = struct.Struct("=Q")
_LONGEST_VALUE = 4096
_MOST_KEYS = 1 << 16
_RETRY = 0.01


def listen(host: str, port: int = 0) -> socket.socket:
    """Return a socket that listens on that one address."""
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    return socket.create_server(address, family=family, backlog=socket.SOMAXCONN)


def read_exactly(connection: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := connection.recv(count - len(data))):
            raise ConnectionError("the other end closed the connection")
        data += more
    return data


def _sized(data: bytes) -> bytes:
    return _LENGTH.pack(len(data)) + data


def _read_sized(connection: socket.socket) -> bytes:
    (length,) = _LENGTH.unpack(read_exactly(connection, _LENGTH.size))
    if length > _LONGEST_VALUE:
        raise ConnectionError(f"the other end offered a value of {length} bytes")
    return read_exactly(connection, length)


class Server:
    """Serves from threads of its own, until ``close``, or until a client sets the ``last_key``.

    It keeps only the keys that it ``expects``, so that a stranger cannot fill its memory.
    """

    def __init__(self, host: str, port: int, expects: Callable[[bytes], bool], last_key: str | None = None) -> None:
        self._expects = expects
        self._listener = listen(host, port)
        self.host, self.port = self._listener.getsockname()[:2]
        self._last_key = last_key and last_key.encode()
        self._values: dict[bytes, bytes] = {}
        self._closed = False
        threading.Thread(target=self._accept, name="baracuda-comm-store", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # closing alone does not wake ``accept``
        self._listener.close()

    def _accept(self) -> None:
        while not self._closed:
            try:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()
            except (OSError, RuntimeError):  # closed, or out of descriptors or threads for now
                time.sleep(_RETRY)

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, KeyError):
            if read_exactly(connection, len(_GREETING)) != _GREETING:
                return
            while (request := read_exactly(connection, 1)) and not self._closed:
                if request == _SET and len(self._values) < _MOST_KEYS:
                    if not self._expects(key := _read_sized(connection)):
                        return
                    self._values[key] = _read_sized(connection)
                    if key == self._last_key:
                        self.close()
                elif request == _CHECK and read_exactly(connection, _LENGTH.size) == _LENGTH.pack(1):
                    connection.sendall(_READY if _read_sized(connection) in self._values else _NOT_READY)
                elif request == _GET:
                    connection.sendall(_sized(self._values[_read_sized(connection)]))
                else:
                    return


class Client:
    """All its requests end within ``timeout`` of its making. If ``patient``, the server may be yet to start."""

    def __init__(self, host: str, port: int, timeout: float, patient: bool) -> None:
        self._address, self._timeout, self._patient = (host, port), timeout, patient
        self.deadline = time.monotonic() + timeout
        self._connection: socket.socket | None = None

    def own_host(self) -> str:
        """Return the address of this machine on the way to the server."""
        return self._ask(lambda connection: connection.getsockname()[0], "the store")

    def set(self, key: str, value: bytes) -> None:
        def request(connection: socket.socket) -> bool:
            connection.sendall(_SET + _sized(key.encode()) + _sized(value))
            return True

        self._ask(request, "the store")

    def get(self, key: str, owner: str) -> bytes:
        """Return a value, once its ``owner`` has set it."""

        def request(connection: socket.socket) -> bytes | None:
            connection.sendall(_CHECK + _LENGTH.pack(1) + _sized(key.encode()))
            if read_exactly(connection, 1) != _READY:
                return None
            connection.sendall(_GET + _sized(key.encode()))
            return _read_sized(connection)

        return self._ask(request, owner)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _ask(self, request: Callable[[socket.socket], T | None], awaited: str) -> T:
        place, trouble = "{}:{}".format(*self._address), ""
        while (left := self.deadline - time.monotonic()) > 0:
            try:
                if self._connection is None:
                    self._connection = socket.create_connection(self._address, left)
                    # A port that nothing listens on yet can be given to the very socket that is connecting to it.
                    if self._connection.getsockname() == self._connection.getpeername():
                        raise ConnectionRefusedError("nothing listens there")
                    self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._connection.sendall(_GREETING)
                self._connection.settimeout(left)
                if (answer := request(self._connection)) is not None:
                    return answer
                trouble = ""
            except OSError as error:
                self.close()
                trouble = f" ({error})"
                if not self._patient and not isinstance(error, TimeoutError):
                    raise CommError(
                        f"start-up failed, as nothing answers at {place}{trouble}: the unique id has been used, its "
                        "maker has ended, or rank 0 has given up"
                    ) from None
            time.sleep(_RETRY)
        raise CommTimeoutError(
            f"gave up on start-up after {self._timeout:g} s: no word of {awaited} at {place}{trouble}"
        )
