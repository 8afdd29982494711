"""Copies between files and arrays, in order with pending work and with no whole copy on the host.

The device's lock is held only to find the memory, so other threads compute meanwhile.
"""

import contextlib
import functools
import itertools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda import _counters
from baracuda._array import elementwise
from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._array.transfer import upload
from baracuda._backends.extents import CHUNK_BYTES, Chunk, Extent, chunks_of, move_on_host
from baracuda._backends.ports import Port
from baracuda._compiler.layout import Shape, dense_strides, intern
from baracuda._engine.engine import Engine
from baracuda._interrupts import Hold
from baracuda.dtypes import BOOL, UINT8, DType, as_dtype
from baracuda.errors import ArgumentError, CufileError, OutOfMemoryError, translated

METHODS = ("auto", "cufile", "staging")
SMALL_BYTES = 64 << 10  # an ordinary copy of so little takes less time than setting the lanes up

_LEAST_CHUNK_BYTES = 1 << 20
_BYTES_PER_THREAD = 2 << 20
_SHARED_BYTES = 128 << 10  # threads that move smaller extents spend their time passing the interpreter's lock around
# More gain little, and slow shorter reads. Most file systems take one write to a file at a time.
_READERS, _WRITERS = 8, 2

Advance = Callable[[int], object]
_Mover = Callable[[], contextlib.AbstractContextManager[Callable[[Chunk], int]]]


class Request(NamedTuple):
    """Some bytes of a dense array, as they lie in memory, and their place in a file."""

    port: Port
    offset: int
    array: Any  # a DeviceArray that ``is_reachable``, or an ndarray
    nbytes: int
    skipped: int = 0  # of the array's


class Stored(NamedTuple):
    """An array in a file."""

    offset: int
    dtype: DType  # in either byte order
    shape: Shape
    fortran: bool = False

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def check_method(method: Any) -> str:
    if not isinstance(method, str) or method not in METHODS:
        raise ArgumentError(f"method must be one of {', '.join(map(repr, METHODS))}, not {method!r}")
    return method


def is_reachable(engine: Engine) -> bool:
    """Whether a file can be read into the device's memory. Any other's arrays pass through NumPy's."""
    return engine.name == "cpu" or card_of(engine) is not None


def is_capturing(engine: Engine) -> bool:
    """Whether this thread's work goes into a graph, ours or another library's."""
    if (card := card_of(engine)) is None:
        return False
    from baracuda._driver.capture import capture_of

    return capture_of(card.context.current.stream) is not None


def refuse_capture(engine: Engine) -> None:
    if is_capturing(engine):
        from baracuda._driver.capturing import refusal

        raise refusal("moving an array's values to or from a file")


def settle(engine: Engine, arrays: Sequence[DeviceArray], writes: bool) -> list[Any]:
    """Launch what must come before the arrays are used on the current stream, and return their blocks."""
    refuse_capture(engine)
    buffers = [each._buffer for each in arrays]
    with engine.lock:
        engine.expose(buffers, writes)
        return [each.block for each in buffers]


def move(requests: Sequence[Request], reading: bool, method: str, advance: Advance | None = None) -> list[int]:
    """Do the requests, wait, and return the bytes moved for each. Only the end of a file makes those fewer."""
    places: dict[Engine | None, list[Request]] = {}
    for each in requests:
        if each.nbytes:
            places.setdefault(None if type(each.array) is np.ndarray else each.array._layout.engine, []).append(each)
    job = _Job(reading, advance)
    for engine, group in places.items():
        if engine is None:
            job.on_host([_extent(each, each.array.ctypes.data) for each in group])
        else:
            _move_with(engine, group, job, method)
    return [max(0, min(each.nbytes, job.ends.get(each.port, 1 << 64) - each.offset)) for each in requests]


def _extent(request: Request, address: int) -> Extent:
    return Extent(request.port, request.offset, address + request.skipped, request.nbytes)


def _move_with(engine: Engine, requests: list[Request], job: "_Job", method: str) -> None:
    arrays = [each.array for each in requests]
    blocks = settle(engine, arrays, writes=job.reading)
    extents = [_extent(each, block.ptr + each.array._offset) for each, block in zip(requests, blocks, strict=True)]
    total = sum(each.nbytes for each in extents)
    try:
        with _counters.timed("transfer", "file read" if job.reading else "file write", total):
            if (card := card_of(engine)) is None:
                job.on_host(extents)
            else:
                job.on_card(extents, card.context.activate(), method)
    finally:
        for each in arrays:
            each._buffer.version += job.reading  # for what was learned of the values meanwhile
    _counters.report("transfer", total)
    if engine.after_wait is not None and not job.reading:
        with engine.lock:
            engine.after_wait()


class _Job:
    """One call's work. ``ends`` has the least offset at which each file was found to end."""

    def __init__(self, reading: bool, advance: Advance | None) -> None:
        self.reading = reading
        self.ends: dict[Port, int] = {}
        self._advance = advance
        self._unreported: deque[int] = deque()
        self._reported = self._repeated = 0
        self._lock = threading.Lock()

    def on_host(self, extents: list[Extent]) -> None:
        self._share(extents, lambda: contextlib.nullcontext(functools.partial(move_on_host, self.reading)))

    def on_card(self, extents: list[Extent], stream: Any, method: str) -> None:
        from baracuda._backends.cuda import file_lanes

        if file_lanes.uses_cufile(method, extents, self.reading):
            stream.synchronize()
            before = self._reported
            try:
                self._by_cufile(extents, stream)
                return
            except CufileError:
                if method == "cufile":
                    raise
            self._report()
            self._repeated = self._reported - before
        self._share(extents, functools.partial(file_lanes.staged, self.reading, stream))

    def _by_cufile(self, extents: list[Extent], stream: Any) -> None:
        from baracuda._backends.cuda.file_lanes import by_cufile, within_file
        from baracuda._driver.cufile import BATCH_ENTRIES, Batch

        if self.reading:
            asked, extents = extents, [within_file(each) for each in extents]
            for whole, held in zip(asked, extents, strict=True):
                self._note_end(whole, held.nbytes)
        alone = [each for each in extents if each.nbytes > _LEAST_CHUNK_BYTES or len(extents) == 1]
        self._share(alone, functools.partial(by_cufile, self.reading, stream))
        # An entry of a batch must fit one of cuFile's buffers.
        if len(extents) > 1 and (small := [each for each in extents if 0 < each.nbytes <= _LEAST_CHUNK_BYTES]):
            stream.context.bind()
            with Batch(min(len(small), BATCH_ENTRIES)) as batch:
                for first in range(0, len(small), BATCH_ENTRIES):
                    parts = small[first : first + BATCH_ENTRIES]
                    entries = [(port.registration, address, nbytes, offset) for port, offset, address, nbytes in parts]
                    with Hold():
                        counts = batch.move(self.reading, entries)
                    for part, count in zip(parts, counts, strict=True):
                        self._note(part, count)
                    self._report()

    def _share(self, extents: list[Extent], mover: _Mover) -> None:
        """Have threads take chunks in turn, so that a disk sees nearly one sweep. This thread is one of them."""
        from baracuda._workers import run_together, threads_for  # which would slow `import baracuda`

        threads, total = 1, sum(each.nbytes for each in extents if each.nbytes >= _SHARED_BYTES)
        if all(each.port.parallel for each in extents):
            threads = threads_for(total // _BYTES_PER_THREAD, _READERS if self.reading else _WRITERS)
        size = max(_LEAST_CHUNK_BYTES, min(CHUNK_BYTES, 1 << (total // (4 * threads)).bit_length()))
        waiting = deque(chunks_of(extents, size))
        tasks = [functools.partial(self._take, waiting, mover, helper=each > 0) for each in range(threads)]
        run_together(tasks, _helpers(os.getpid()), stop=waiting.clear)
        self._report()

    def _take(self, waiting: deque[Chunk], mover: _Mover, helper: bool) -> None:
        if helper and not waiting:
            return
        with contextlib.ExitStack() as stack:
            try:
                move_chunk = stack.enter_context(mover())
            except OutOfMemoryError:
                if helper:  # the others do its share
                    return
                raise
            while True:
                try:
                    chunk = waiting.popleft()
                except IndexError:
                    return
                self._note(chunk, move_chunk(chunk))
                if not helper:
                    self._report()

    def _note(self, span: Chunk | Extent, count: int) -> None:
        self._unreported.append(count)
        self._note_end(span, count)

    def _note_end(self, span: Chunk | Extent, count: int) -> None:
        if count < span.nbytes:
            with self._lock:
                self.ends[span.port] = min(span.offset + count, self.ends.get(span.port, 1 << 64))

    def _report(self) -> None:
        """Only the calling thread reports, and never twice for bytes that a failure of cuFile's had it move again."""
        count = sum(self._unreported.popleft() for _ in range(len(self._unreported)))
        count, self._repeated = max(count - self._repeated, 0), max(self._repeated - count, 0)
        self._reported += count
        if count and self._advance is not None:
            self._advance(count)


@functools.lru_cache(1)
def _helpers(process: int) -> Any:
    """A forked child has none of its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(2 * _READERS, "baracuda-file")


def read_arrays(
    port: Port, stored: Sequence[Stored], engine: Engine, method: str, advance: Advance | None = None
) -> list[DeviceArray] | None:
    """Return new arrays, or None if the file ends before they do."""
    small = len(stored) == 1 and stored[0].nbytes <= SMALL_BYTES and method != "cufile"
    if small or not is_reachable(engine) or is_capturing(engine):  # a graph takes an upload as a constant
        arrays = []
        for each in stored:
            with translated():
                host = np.empty(each.shape, each.dtype, "F" if each.fortran else "C")
            if move([Request(port, each.offset, host, host.nbytes)], True, method, advance) != [host.nbytes]:
                return None
            arrays.append(upload(host, engine))
        return arrays

    arrays = [_room_for(each, engine) for each in stored]
    requests = [Request(port, each.offset, array, array.nbytes) for each, array in zip(stored, arrays, strict=True)]
    if move(requests, True, method, advance) != [each.nbytes for each in requests]:
        return None
    return [_as_meant(array, each.dtype) for each, array in zip(stored, arrays, strict=True)]


def _room_for(stored: Stored, engine: Engine) -> DeviceArray:
    shape, dtype = stored.shape, UINT8 if stored.dtype == BOOL else as_dtype(stored.dtype)
    strides = dense_strides(shape, range(len(shape))[::-1]) if stored.fortran else None
    layout = intern(engine, dtype, shape, strides)
    if not layout.size:
        return elementwise.blank(layout)
    with engine.lock:
        return DeviceArray._over(layout, engine.allocate(layout.nbytes))


def _as_meant(array: DeviceArray, dtype: DType) -> DeviceArray:
    if dtype == BOOL:  # kernels take a bool to be 0 or 1, and a file may hold any byte
        layout = array._layout
        array = elementwise.copy(array, intern(layout.engine, BOOL, layout.shape, layout.strides))
        array._flags = 0
    return array if dtype.isnative else array.byteswap()


def as_written(array: Any, fortran: bool = False) -> Any:
    """Return what a ``Request`` takes for the elements in C's or Fortran's order: if possible, the array itself."""
    if isinstance(array, DeviceArray) and not is_reachable(array._layout.engine):
        array = array.get()
    if fortran:
        array = array.T
    if isinstance(array, np.ndarray):
        return np.asarray(array, order="C")
    layout = array._layout
    return array if layout.c_contiguous else elementwise.copy(array, intern(layout.engine, layout.dtype, layout.shape))


def write_arrays(port: Port, offset: int, arrays: Sequence[Any], method: str) -> int:
    """Write results of ``as_written`` one after another, and return the offset of their end."""
    if len(arrays) == 1 and isinstance(arrays[0], DeviceArray) and arrays[0].nbytes <= SMALL_BYTES:
        arrays = arrays if method == "cufile" else [arrays[0].get()]
    requests = []
    for array in arrays:
        requests.append(Request(port, offset, array, array.nbytes))
        offset += array.nbytes
    for batch in [requests] if port.parallel else _runs(requests):
        move(batch, False, method)
    return offset


def _runs(requests: list[Request]) -> Iterator[list[Request]]:
    """``move`` takes one device at a time, and a pipe cannot go back."""
    return (list(run) for _, run in itertools.groupby(requests, lambda each: (type(each.array), each.array.device)))
