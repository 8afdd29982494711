"""Reads and writes that take their turn on a stream, so that the caller does not wait.

cuFile queues its own. Otherwise each piece is a host function, which moves it between the file and pinned memory, and
a copy between that and the device.
"""

import ctypes
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from baracuda import _counters
from baracuda._array.exchange import card_of
from baracuda._array.file_transfer import settle
from baracuda._backends.cuda.file_lanes import uses_cufile, within_file
from baracuda._backends.extents import Chunk, Extent, chunks_of, move_on_host
from baracuda._driver import cufile
from baracuda._driver.device import Context
from baracuda._driver.event import Event
from baracuda._driver.libraries import per_device, runtime_stream
from baracuda._driver.pinned import PinnedBlock
from baracuda._driver.status import check
from baracuda._driver.stream import Stream as DriverStream
from baracuda._engine.buffer import Mark
from baracuda._interrupts import Hold
from baracuda._workers import run_together, threads_for
from baracuda.cuda._callbacks import Failures, HostFunction
from baracuda.cuda._device import Device
from baracuda.cuda._stream import Stream, using
from baracuda.errors import CufileError
from baracuda.io._buffers import Transfer
from baracuda.io._futures import Work

_PIECE_BYTES = 32 << 20
_SHARE_BYTES = 4 << 20  # of a piece, for one thread
_MAX_STAGES = 4


class _Stage:
    """Pinned memory that one stream's work has at a time."""

    def __init__(self, context: Context) -> None:
        self.memory = PinnedBlock(context, _PIECE_BYTES)
        self.free = Event(context)
        self.user: DriverStream | None = None


_stages = per_device(lambda context: list[_Stage](), 1)


@functools.cache
def _side_stream(context: Context) -> Stream:
    return Stream(context.ordinal)


@functools.cache
def _readers() -> ThreadPoolExecutor:
    """Not those of the reads that are done at once, which may be waiting for this very stream."""
    return ThreadPoolExecutor(threads_for(_PIECE_BYTES // _SHARE_BYTES), "baracuda-stream-file")


def queue(transfer: Transfer, reading: bool, method: str, stream: Any, aside: bool) -> Work:
    """Queue it on a stream, or the current one; or if ``aside``, on one that other work need not wait for."""
    request = transfer.request
    array = request.array
    engine = array._layout.engine
    card = cast(Any, card_of(engine))
    device = Device(card.ordinal)
    buffer = transfer.array._buffer
    # Another library would not know to wait for a stream on the side.
    if aside and not buffer.shared and buffer.note is not Mark.BORROWED:
        stream = _side_stream(card.context)
    elif stream is not None:
        stream = Stream.wrap(stream, device)
    with using(stream, device), engine.lock:
        (block,) = settle(engine, [array], writes=reading)
        current = card.activate()
        address = block.ptr + array._offset + request.skipped
        extent = Extent(request.port, request.offset, address, request.nbytes)
        _counters.report("transfer", request.nbytes)
        with Hold():
            work = _start(extent, reading, method, current)
        transfer.finish()
        work.end(current, stream)
    return work


def _start(extent: Extent, reading: bool, method: str, stream: DriverStream) -> "_ByCufile | _Staged":
    # The file may yet grow, so a read past its present end cannot be cut short for cuFile.
    if uses_cufile(method, [extent], reading) and (not reading or within_file(extent) == extent):
        try:
            return _ByCufile(extent, reading, stream)
        except CufileError:
            if method == "cufile":
                raise
    return _Staged(extent, reading, stream)


class _Queued:
    def __init__(self, stream: DriverStream) -> None:
        self._end = Event(stream.context, blocking=True)
        self._owner: Stream | None = None

    def end(self, stream: DriverStream, owner: Stream | None) -> None:
        """Count what has been launched since as part of it: for a shared array, the copy from its stand-in."""
        self._owner = owner  # closing a wrapped stream would wait for it
        self._end.record(stream)

    def is_done(self) -> bool:
        self._end.context.bind()
        return self._end.query()

    def wait(self) -> None:
        if not self._end.context.dead:
            self._end.context.bind()
            with _counters.timed("wait", "wait for a file"):
                self._end.synchronize()


class _ByCufile(_Queued):
    def __init__(self, extent: Extent, reading: bool, stream: DriverStream) -> None:
        super().__init__(stream)
        self._reading, self._nbytes = reading, extent.nbytes
        self._handle: cufile.Handle = extent.port.registration
        self._words = (ctypes.c_int64 * 4)(extent.nbytes, extent.offset, 0, 0)
        try:
            self._handle.queue(reading, extent.address, ctypes.addressof(self._words), runtime_stream(stream))
        finally:
            self._end.record(stream)
            self._handle.queued.add(self)
            stream.context.hold(self, stream)

    def count(self) -> int:
        count = cufile.counted(self._words[3], self._reading)
        if count < self._nbytes and not self._reading:
            raise CufileError(f"cuFile wrote only {count:,} of {self._nbytes:,} bytes; the disk may be full")
        return count


class _Step(HostFunction):
    guarded = False


class _Tally:
    """What the host functions of one request share. It holds nothing of the device's but the pinned memory."""

    def __init__(self, reading: bool, memory: PinnedBlock) -> None:
        self.reading, self.memory = reading, memory
        self.count, self.stopped = 0, False
        self.error: Exception | None = None

    def step(self, piece: Extent) -> None:
        if self.stopped:
            return
        shares = chunks_of([piece], _SHARE_BYTES if self.reading else _PIECE_BYTES)
        try:
            for share, count in zip(shares, self._move(shares), strict=True):
                self.count += count
                if count < share.nbytes:
                    self.stopped = True
                    return
        except Exception as error:
            self.error, self.stopped = error, True

    def _move(self, shares: list[Chunk]) -> list[int]:
        tasks = [functools.partial(move_on_host, self.reading, share) for share in shares]
        return run_together(tasks, _readers()) if shares[0].port.parallel else [task() for task in tasks]


class _Staged(_Queued):
    def __init__(self, extent: Extent, reading: bool, stream: DriverStream) -> None:
        super().__init__(stream)
        context, stage = stream.context, _stage_for(stream)
        copy, pinned = context.cuda.cuMemcpyAsync, stage.memory.ptr
        self._tally = _Tally(reading, stage.memory)
        stream.wait_event(stage.free)
        try:
            for chunk in chunks_of([extent], _PIECE_BYTES):
                (piece,) = chunk.parts
                # Before a read too: the copy back has a fixed size, and must leave what the file does not reach.
                check(copy(pinned, piece.address, piece.nbytes, stream.handle), "queuing a copy")
                step = functools.partial(self._tally.step, piece._replace(address=pinned))
                _Step(context, step, Failures()).queue(stream)
                if reading:
                    check(copy(piece.address, pinned, piece.nbytes, stream.handle), "queuing a copy")
        finally:
            stage.user = stream
            stage.free.record(stream)
            self._end.record(stream)

    def count(self) -> int:
        if self._tally.error is not None:
            raise self._tally.error
        return self._tally.count


def _stage_for(stream: DriverStream) -> _Stage:
    """Prefer one for which the stream need not wait. The caller holds the device's lock."""
    stages = _stages(stream.context)()
    stage = next((each for each in stages if each.user is stream or each.free.query()), None)
    if stage is None and len(stages) < _MAX_STAGES:
        stages.append(stage := _Stage(stream.context))
    return stage or stages[0]
