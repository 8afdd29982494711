"""Open files, behind one way of reading and writing bytes at an offset."""

import errno
import io
import os
import stat
import threading
from typing import Any

from baracuda.errors import ArgumentTypeError

_STEP_BYTES = 1 << 20  # for streams that make a copy of all that they are asked for


class Port:
    """Any binary stream, which one thread uses at a time. It is sought only if an offset is not the next.

    ``start`` is where the stream was at first. Closing is left to the stream's owner.
    """

    parallel = False  # whether threads gain by sharing the work
    descriptor: int | None = None  # if cuFile may be given the file

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        seekable = getattr(stream, "seekable", None)
        self.seekable = seekable() if seekable else hasattr(stream, "seek") and hasattr(stream, "tell")
        self.start = self._position = int(stream.tell()) if self.seekable else 0
        self.registration: Any = None  # cuFile's handle, or the error with which it refused the file
        self.lock = threading.RLock()
        self._plain = _raw_file(stream) is not None or type(stream) is io.BytesIO

    def size(self) -> int | None:
        """Return the offset of the end, if that can be had without reading up to it."""
        if (raw := _raw_file(self.stream)) is not None:
            status = os.fstat(raw.fileno())
            return status.st_size if stat.S_ISREG(status.st_mode) else None
        if not self._plain:
            return None
        with self.lock:
            here, end = self.stream.tell(), self.stream.seek(0, os.SEEK_END)
            self.stream.seek(here)
        return int(end)

    def read(self, view: memoryview, offset: int) -> int:
        """Fill as much of the view as the file has, and return how much that is."""
        with self.lock:
            if self.seekable:
                self._position = self.stream.tell()
            self.seek(offset)
            done = 0
            while done < len(view) and (count := self._read_some(view[done:])):
                done += count
                self._position += count
            return done

    def _read_some(self, view: memoryview) -> int:
        if self._plain:
            return int(_ready(self.stream.readinto(view)))
        content = _ready(self.stream.read(min(len(view), _STEP_BYTES)))
        if isinstance(content, str):
            raise ArgumentTypeError("the file gives text; open it in binary mode, with 'rb'")
        view[: len(content)] = content
        return len(content)

    def read_bytes(self, nbytes: int, offset: int) -> bytes:
        """Return up to that many. Memory is taken only as they arrive."""
        parts = []
        while nbytes:
            part = memoryview(bytearray(min(nbytes, _STEP_BYTES)))
            count = self.read(part, offset)
            parts.append(part[:count])
            nbytes, offset = (nbytes - count if count == len(part) else 0), offset + count
        return b"".join(parts)

    def write(self, view: memoryview, offset: int) -> int:
        with self.lock:
            self.seek(offset)
            done = 0
            while done < len(view):
                # An unknown stream may keep what it is given.
                part = view[done:] if self._plain else bytes(view[done : done + _STEP_BYTES])
                count = self.stream.write(part)
                count = _ready(count) if isinstance(self.stream, io.RawIOBase) else len(part)
                done += count
                self._position += count
            return done

    def seek(self, offset: int) -> None:
        """Leave the stream at an offset."""
        if self.seekable or offset < self._position or not hasattr(self.stream, "read"):
            if offset != self._position:
                self.stream.seek(offset)
                self._position = offset
            return
        while self._position < offset and (skipped := self.stream.read(min(offset - self._position, _STEP_BYTES))):
            self._position += len(skipped)

    def flush(self) -> None:
        """Hand what was written to the system, as NumPy does. A compressor is left alone, as it would end a block."""
        if self._plain:
            self.stream.flush()

    def release(self) -> None:
        """Let go of what cuFile holds."""
        registration, self.registration = self.registration, None
        if hasattr(registration, "close"):
            registration.close()

    def __enter__(self) -> "Port":
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


class Positional(Port):
    """A regular file, which is read and written by its descriptor, on any threads. Only ``seek`` moves its stream."""

    parallel = True

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self.descriptor = stream.fileno()

    def read(self, view: memoryview, offset: int) -> int:
        done = 0
        while done < len(view) and (count := os.preadv(self.stream.fileno(), [view[done:]], offset + done)):
            done += count
        return done

    def write(self, view: memoryview, offset: int) -> int:
        done = 0
        while done < len(view):
            done += os.pwrite(self.stream.fileno(), view[done:], offset + done)
        return done

    def seek(self, offset: int) -> None:
        self.stream.seek(offset)


def port_of(stream: Any) -> Port:
    """Return the best port for an open binary stream."""
    raw = _raw_file(stream)
    if raw is None or not hasattr(os, "preadv") or not stat.S_ISREG(os.fstat(raw.fileno()).st_mode):
        return Port(stream)
    if raw.writable():
        import fcntl

        stream.flush()
        if fcntl.fcntl(raw.fileno(), fcntl.F_GETFL) & os.O_APPEND:  # Linux then ignores the offset of a write
            return Port(stream)
    return Positional(stream)


def _raw_file(stream: Any) -> io.FileIO | None:
    """A wrapper such as gzip's has a descriptor too, but its bytes are not the descriptor's."""
    raw = stream.raw if type(stream) in (io.BufferedReader, io.BufferedWriter, io.BufferedRandom) else stream
    return raw if type(raw) is io.FileIO else None


def _ready(result: Any) -> Any:
    if result is None:
        raise BlockingIOError(errno.EAGAIN, "the file is not ready; open it in blocking mode")
    return result
