"""Moving a file's bytes to and from a card: through pinned memory, or by cuFile.

Each function gives one thread a way to move chunks, and is done with the device's memory when its block ends.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence

from baracuda._backends.cuda.lanes import Lane
from baracuda._backends.extents import Chunk, Extent, view_of
from baracuda._backends.ports import Port
from baracuda._driver import cufile
from baracuda._driver.libraries import per_device
from baracuda._driver.status import check
from baracuda._driver.stream import Stream
from baracuda.errors import CufileError, UnavailableError

DIRECT_BYTES = 1 << 20  # for less, registering the file takes longer than the copy through the host

_LANES_KEPT = 16
_SAMPLED_PAGES = 8


class _Lane(Lane):
    def read(self, chunk: Chunk, stream: Stream) -> int:
        buffer, drained = self.next_buffer()
        count = chunk.port.read(view_of(buffer, chunk.nbytes), chunk.offset)
        copy, handle, end = self._context.cuda.cuMemcpyAsync, stream.handle, chunk.offset + count
        for _, offset, address, nbytes in chunk.parts:
            if offset < end:
                check(
                    copy(address, buffer + offset - chunk.offset, min(nbytes, end - offset), handle), "reading a file"
                )
        drained.record(stream)
        return count

    def write(self, chunk: Chunk, stream: Stream) -> int:
        """One buffer is enough: other lanes copy while this one writes, and the copy is much the shorter."""
        copy, (buffer, filled) = self._context.cuda.cuMemcpyAsync, self._buffers[0]
        for _, offset, address, nbytes in chunk.parts:
            check(copy(buffer + offset - chunk.offset, address, nbytes, stream.handle), "writing a file")
        filled.record(stream)
        filled.synchronize()
        return chunk.port.write(view_of(buffer, chunk.nbytes), chunk.offset)

    def finish(self, stream: Stream) -> None:
        _, done = self._buffers[0]
        done.record(stream)
        done.synchronize()


# Apart from those of array copies, which belong to whoever holds the device's lock.
_idle_lanes = per_device(lambda context: list[_Lane](), 1)


@contextlib.contextmanager
def staged(reading: bool, stream: Stream) -> Iterator[Callable[[Chunk], int]]:
    """Copy in the stream's order."""
    context = stream.context
    context.bind()
    idle = _idle_lanes(context)()
    try:
        lane = idle.pop()
    except IndexError:
        lane = _Lane(context)
    move = lane.read if reading else lane.write
    try:
        yield lambda chunk: move(chunk, stream)
    finally:
        context.bind()  # the file's methods may have used another
        lane.finish(stream)
        if len(idle) < _LANES_KEPT:
            idle.append(lane)


@contextlib.contextmanager
def by_cufile(reading: bool, stream: Stream) -> Iterator[Callable[[Chunk], int]]:
    """cuFile knows nothing of the stream, so the caller has waited for it."""
    stream.context.bind()

    def move(chunk: Chunk) -> int:
        handle = chunk.port.registration
        return sum(handle.move(reading, address, nbytes, offset) for _, offset, address, nbytes in chunk.parts)

    yield move


def within_file(extent: Extent) -> Extent:
    """Cut off what the file does not reach. cuFile would fill that memory with whatever its own buffers held."""
    return extent._replace(nbytes=max(0, min(extent.nbytes, (extent.port.size() or 0) - extent.offset)))


def uses_cufile(method: str, extents: Sequence[Extent], reading: bool) -> bool:
    """Decide, and if so register the files. The context is current."""
    ports = dict.fromkeys(each.port for each in extents)
    if method == "cufile":
        cufile.session()
    if method == "staging" or any(port.descriptor is None for port in ports):
        return False
    if method == "auto":
        if not cufile.is_direct() or sum(each.nbytes for each in extents) < DIRECT_BYTES:
            return False
        if reading and _is_cached(max(extents, key=lambda each: each.nbytes)):
            return False
    try:
        for port in ports:
            _register(port)
    except (CufileError, UnavailableError):
        if method == "cufile":
            raise
        return False
    return True


def _register(port: Port) -> None:
    with port.lock:
        if port.registration is None:
            try:
                port.registration = cufile.Handle(port.stream.fileno(), port.stream.writable())
            except (CufileError, UnavailableError) as error:
                port.registration = error
        if isinstance(port.registration, Exception):
            raise port.registration.with_traceback(None)


def _is_cached(extent: Extent) -> bool:
    """Whether the system seems to have these bytes in memory, where cuFile would go to the disk for them."""
    places = (extent.offset + extent.nbytes * (2 * each + 1) // (2 * _SAMPLED_PAGES) for each in range(_SAMPLED_PAGES))
    try:
        return all(os.preadv(extent.port.stream.fileno(), [bytearray(1)], place, os.RWF_NOWAIT) for place in places)
    except (OSError, AttributeError):
        return False
