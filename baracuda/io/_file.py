"""A file that is read into and written from arrays, with the methods of KvikIO's."""

import io
import os
import threading
from collections import deque
from collections.abc import Iterator
from typing import Any, Self

from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._array.file_transfer import Request, check_method, move
from baracuda._backends.ports import Port, port_of
from baracuda._interrupts import guarded_context
from baracuda._routines.progress import Progress, ProgressLike
from baracuda.errors import ArgumentError, ArgumentTypeError, ClosedError, Error, translated
from baracuda.io._buffers import Transfer
from baracuda.io._futures import IOFuture

_OPEN_FLAGS = {"r": 0, "w": os.O_CREAT | os.O_TRUNC, "x": os.O_CREAT | os.O_EXCL, "a": os.O_CREAT}


class WrongModeError(Error, io.UnsupportedOperation):
    """A file is not open for reading, or not for writing."""


class CuFile:
    """A file whose bytes go straight to and from arrays, in order with the work on them.

    ``flags`` is "r", "w", "x" or "a", with "+" to both read and write. There is no position: each call names its
    ``file_offset``, except that with "a" every write goes to the end. On a GPU, ``method`` is "cufile" or "staging" to
    force that way. Threads may share a file.

    A ``buf`` is a DeviceArray of any layout, another library's array, or a buffer of the host's. The file holds its
    elements in C's order. Sizes and offsets are in bytes.
    """

    def __init__(self, file: str | bytes | os.PathLike[Any], flags: str = "r", *, method: str = "auto") -> None:
        self._method = check_method(method)
        if not isinstance(flags, str):
            raise ArgumentTypeError(f"flags must be a string such as 'r' or 'w+', not {type(flags).__name__}")
        kind, updates = flags.replace("+", "", 1).replace("b", "", 1), "+" in flags
        if kind not in _OPEN_FLAGS:
            raise ArgumentError(f"flags must be 'r', 'w', 'x' or 'a', with or without '+', not {flags!r}")
        with translated():
            self.name = os.fspath(file)
        self._flags = _OPEN_FLAGS[kind] | (os.O_RDWR if updates else os.O_RDONLY if kind == "r" else os.O_WRONLY)
        self._mode, self._appends = flags, kind == "a"

        def opener(name: Any, usual: int) -> int:  # with O_APPEND, threads could not each write their own part
            return os.open(name, usual & ~(os.O_APPEND | os.O_TRUNC) | self._flags, 0o666)

        self._stream = io.FileIO(self.name, ("w" if self._appends else kind) + "+" * updates, opener=opener)
        self._port = port_of(self._stream)
        self._lock = threading.RLock()
        self._users, self._closed = 0, False
        self._claimed = 0  # the end of the appends that may be under way
        self._queued: deque[IOFuture] = deque()
        self._unseen: list[IOFuture] = []  # the first that failed

    @property
    def closed(self) -> bool:
        """Whether ``close`` has been called."""
        return self._closed

    def fileno(self) -> int:
        """Return the descriptor, which stays the file's own."""
        with self._using(None):
            return self._stream.fileno()

    def open_flags(self) -> int:
        """Return the flags of ``os.open`` that ``flags`` stands for."""
        return self._flags | (os.O_APPEND if self._appends else 0)

    def read(
        self,
        buf: Any,
        size: int | None = None,
        file_offset: int = 0,
        task_size: int | None = None,
        *,
        progress: ProgressLike = None,
    ) -> int:
        """Fill ``buf``, or its first ``size`` bytes, and return how many were read: fewer only where the file ends.

        ``task_size`` is KvikIO's, and changes nothing. See ``baracuda.load`` for ``progress``.
        """
        return self._now(True, buf, size, file_offset, 0, progress)

    def write(self, buf: Any, size: int | None = None, file_offset: int = 0, task_size: int | None = None) -> int:
        """Write ``buf``, or its first ``size`` bytes, and return how many that is."""
        return self._now(False, buf, size, file_offset, 0)

    def raw_read(self, buf: Any, size: int | None = None, file_offset: int = 0, dev_offset: int = 0) -> int:
        """As ``read``, into the bytes of ``buf`` from ``dev_offset`` on."""
        return self._now(True, buf, size, file_offset, dev_offset)

    def raw_write(self, buf: Any, size: int | None = None, file_offset: int = 0, dev_offset: int = 0) -> int:
        """As ``write``, from the bytes of ``buf`` from ``dev_offset`` on."""
        return self._now(False, buf, size, file_offset, dev_offset)

    def pread(self, buf: Any, size: int | None = None, file_offset: int = 0, task_size: int | None = None) -> IOFuture:
        """Start a ``read``. On a GPU it runs beside other work, and only work on ``buf`` waits for it."""
        return self._later(True, buf, size, file_offset, 0, None, aside=True)

    def pwrite(self, buf: Any, size: int | None = None, file_offset: int = 0, task_size: int | None = None) -> IOFuture:
        """Start a ``write`` of the values that ``buf`` has now."""
        return self._later(False, buf, size, file_offset, 0, None, aside=True)

    def read_async(
        self, buf: Any, stream: Any = None, size: int | None = None, file_offset: int = 0, dev_offset: int = 0
    ) -> IOFuture:
        """Queue a ``raw_read`` on a stream, by default the current one. It takes what ``Stream.wrap`` does."""
        return self._later(True, buf, size, file_offset, dev_offset, stream, aside=False)

    def write_async(
        self, buf: Any, stream: Any = None, size: int | None = None, file_offset: int = 0, dev_offset: int = 0
    ) -> IOFuture:
        """Queue a ``raw_write`` on a stream, by default the current one."""
        return self._later(False, buf, size, file_offset, dev_offset, stream, aside=False)

    raw_read_async = read_async
    raw_write_async = write_async

    def _now(
        self, reading: bool, buf: Any, size: Any, file_offset: Any, dev_offset: Any, progress: ProgressLike = False
    ) -> int:
        with self._using(reading):
            return self._finish(self._transfer(reading, buf, size, file_offset, dev_offset), reading, progress)

    def _finish(self, transfer: Transfer, reading: bool, progress: ProgressLike = False) -> int:
        self._drain()
        total = None if progress is False else _expected(transfer.request)
        with Progress(progress, total, self.name) as shown:
            (count,) = move([transfer.request], reading, self._method, shown.advance)
        transfer.finish()
        return count

    def _later(
        self, reading: bool, buf: Any, size: Any, file_offset: Any, dev_offset: Any, stream: Any, aside: bool
    ) -> IOFuture:
        with self._using(reading):
            transfer = self._transfer(reading, buf, size, file_offset, dev_offset)
            request = transfer.request
            if not request.nbytes or not _has_streams(request.array):
                return IOFuture(self._finish(transfer, reading))
            from baracuda.io._queued import queue

            future = IOFuture(queue(transfer, reading, self._method, stream, aside))
            with self._lock:
                self._queued.append(future)
            self._drain(only_done=True)
            return future

    def _transfer(self, reading: bool, buf: Any, size: Any, file_offset: Any, dev_offset: Any = 0) -> Transfer:
        transfer = Transfer(self._port, buf, reading, size, file_offset, dev_offset)
        if self._appends and not reading:
            if transfer.request.offset:
                raise ArgumentError("a file that is open with 'a' is written at its end; open it with 'r+' for offsets")
            with self._lock:
                start = max(self._port.size() or 0, self._claimed)
                transfer.request = transfer.request._replace(offset=start)
                self._claimed = start + transfer.request.nbytes
        return transfer

    def _drain(self, only_done: bool = False) -> None:
        """Wait for what is queued, so that what follows finds the file as that leaves it."""
        for future in iter(self._oldest, None) if only_done else self._queued.copy():
            if only_done and not future.done():
                return
            failed = future._unseen_error() is not None
            with self._lock:
                if self._oldest() is future:
                    self._queued.popleft()
                    if failed and all(each._asked for each in self._unseen):
                        self._unseen = [future]

    def _oldest(self) -> IOFuture | None:
        with self._lock:
            return self._queued[0] if self._queued else None

    @guarded_context
    def _using(self, reading: bool | None) -> Iterator[Port]:
        """Keep the file open for the block, even if another thread closes it."""
        with self._lock:
            if self._closed:
                raise ClosedError(f"{os.fsdecode(self.name)} is closed")
            if reading is not None and not (self._stream.readable() if reading else self._stream.writable()):
                verb = "read" if reading else "written"
                raise WrongModeError(f"{os.fsdecode(self.name)} is open with {self._mode!r}, so it cannot be {verb}")
            self._users += 1
        try:
            yield self._port
        finally:
            with self._lock:
                self._users -= 1
                if not self._users and not self._queued:
                    self._claimed = 0  # an append may have failed
                last = self._closed and not self._users
            if last:
                self._release()

    def close(self) -> None:
        """Wait for what is queued, and close the file. A failure that no ``get`` has raised is raised now."""
        with self._lock:
            self._closed, idle = True, not self._users
        if idle:
            self._release()

    def _release(self) -> None:
        self._drain()
        self._port.release()
        self._stream.close()
        while self._unseen:
            if not (future := self._unseen.pop())._asked:
                future.get()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{'closed ' * self._closed}CuFile {self.name!r}, {self._mode!r}>"


def _expected(request: Request) -> int:
    """Return how many bytes a read should find."""
    size = request.port.size()
    return request.nbytes if size is None else max(0, min(request.nbytes, size - request.offset))


def _has_streams(array: Any) -> bool:
    card = card_of(array._layout.engine) if isinstance(array, DeviceArray) else None
    return card is not None and card.context.owner is None
