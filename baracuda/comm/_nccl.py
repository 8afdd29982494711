"""The transport between GPUs.

Its communicators do not block: NCCL connects and launches on a thread of its own, while we poll with a deadline.
Unless ``check`` is off, a token goes before the data, to find ranks that disagree, and again after it, to show that no
rank gave up meanwhile.
"""

import contextlib
import ctypes
import itertools
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref
from functools import partial
from typing import Any, Self

import numpy as np

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._driver.libraries import runtime_stream
from baracuda._driver.pinned import PinnedBlock, host_bytes
from baracuda._driver.status import check as check_driver
from baracuda._driver.stream import PER_THREAD, Stream
from baracuda._engine.doubts import Doubts
from baracuda._engine.engine import Engine
from baracuda._interrupts import call_under
from baracuda.bindings import nccl
from baracuda.comm._transport import RECV, SEND, TOKEN_BYTES, Transfer, Transport, describe, polling
from baracuda.comm._watchdog import ENDED, STARTED, Ticket, Watchdog
from baracuda.errors import CommError, DeviceError, NcclError

_ROWS = 8192  # of host memory for tokens. When they are used up, the host waits for the device to catch up
_ABORT_WAIT = 10.0
_CALL_WAIT = 3.0  # after this, an abort takes a call into NCCL to be stuck
_BYTES = nccl.DataType.UINT8

# A function of NCCL's, and its arguments before the communicator and the stream.
_Step = tuple[Any, tuple[int, ...]]


def stay_on_this_machine() -> None:
    """Keep NCCL's listening sockets off the network, unless the user has chosen their interface."""
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")


def new_id(engine: Engine) -> bytes:
    _context_of(engine).activate()
    made = nccl.UniqueId()
    nccl.check(nccl.library().ncclGetUniqueId(byref(made)), "making a unique id")
    return bytes(made)


def _context_of(engine: Engine) -> Any:
    card = card_of(engine)
    if card is None or card.context.owner is not None:
        raise DeviceError(f"NCCL works only in a GPU's primary context, which {engine.name} is not")
    return card.context


class NcclTransport(Transport):
    def __init__(self, engine: Engine, rank: int, size: int, timeout: float, check: bool) -> None:
        super().__init__(engine, rank, size, timeout, check)
        self._context = _context_of(engine)
        self._library = nccl.library()
        self._handle = ctypes.c_void_p()
        self._child: NcclTransport | None = None  # NCCL's thread writes to its handle, even after a failed split
        self._calling = threading.RLock()  # NCCL takes one thread at a time, and an abort frees the communicator
        self._freed = threading.Event()
        self._watchdog = Watchdog(self, self._failure, self._health)
        self._numbers = itertools.count()
        self._last_receive: Ticket | None = None
        self.siblings, self.unclosed = [self], [self]  # shared by the ranks that one call made
        self._context.activate()
        self._pin(max(_ROWS, 16 * size))
        # While this lives the device refuses to be reset, which NCCL's threads and ours would not survive.
        self._in_use: object = host_bytes(self._context, self._pinned.ptr, 1, self._pinned)

    def _pin(self, rows: int) -> None:
        self._pinned = PinnedBlock(self._context, rows * TOKEN_BYTES)
        self._rows = np.asarray(self._pinned).reshape(rows, TOKEN_BYTES)
        self._used = 0

    def begin(self, unique_id: bytes) -> None:
        """Start to join the other ranks. ``await_ready`` ends that."""
        self._context.activate()
        identity, config = nccl.UniqueId.from_buffer_copy(unique_id), nccl.Config(blocking=0)
        with self.or_abort(), self._calling:
            status = self._library.ncclCommInitRankConfig(
                byref(self._handle), self.size, identity, self.rank, byref(config)
            )
            nccl.check(status, "starting a communicator")

    def await_ready(self, what: str) -> None:
        """Wait for what NCCL does on its own thread. Until then the work is not on the stream."""
        with self.or_abort():
            for waited in polling():
                status = self._status()
                if status != nccl.Result.IN_PROGRESS or not self._watchdog.is_watching:
                    if status != nccl.Result.SUCCESS:
                        self._watchdog.poll()  # it may know a better reason
                    if self.error is not None:
                        raise self.error._again()
                    nccl.check(status, f"{what} on rank {self.rank}")
                    if status == nccl.Result.SUCCESS:
                        return
                if waited > self.timeout:
                    raise self.late(what)

    def _status(self) -> int:
        state = ctypes.c_int()
        with self._calling:
            if self.error is not None or not self._handle:
                return nccl.Result.INVALID_USAGE
            return self._library.ncclCommGetAsyncError(self._handle, byref(state)) or state.value

    def _failure(self) -> CommError | None:
        if self._calling.acquire(blocking=False):
            try:
                nccl.check(self._status(), f"communication on rank {self.rank}")
            except NcclError as error:
                return error.with_traceback(None)
            finally:
                self._calling.release()
        return None

    def _health(self) -> None:
        self._context.bind()
        if self._context.capture is None:
            self._context.legacy.query()

    @classmethod
    def launch(cls, batch: Mapping[Self, Sequence[Transfer]]) -> None:
        engines = sorted({each.engine for each in batch}, key=lambda each: each.name)
        call_under([each.lock for each in engines], cls._launch_locked, batch)

    @classmethod
    def _launch_locked(cls, batch: Mapping[Self, Sequence[Transfer]]) -> None:
        with contextlib.ExitStack() as stack:
            for transport, transfers in batch.items():
                transport._prepare(transfers)
            launches = []
            for transport, transfers in batch.items():
                stack.enter_context(transport.or_abort())
                stream, what = transport._context.activate(), describe(transfers)
                if _counters.listeners:
                    stack.enter_context(_counters.timed("kernel", f"NCCL {transfers[0].kind}", stream=stream))
                    stack.callback(transport._context.bind)
                ticket, phases = transport._plan(transfers, what)
                transport._mark(stream, ticket, STARTED)
                launches.append((transport, stream, ticket, phases))
            for phase in range(3):
                steps = [(transport, stream, phases[phase]) for transport, stream, _, phases in launches]
                if any(each for _, _, each in steps):
                    _issue(steps)
                    for transport, _, ticket, _ in launches:
                        transport.await_ready(ticket.what)
                    _counters.report("launches")
            for transport, stream, ticket, _ in launches:
                transport._mark(stream, ticket, ENDED)

    def _prepare(self, transfers: Sequence[Transfer]) -> None:
        """Do all that may fail without putting the ranks out of step."""
        sources = [each.source._buffer for each in transfers if each.source is not None]
        targets = [each.target._buffer for each in transfers if each.target is not None]
        if sources:
            # Every rank sees a collective fail, but only we see a message fail. What came in one must not be passed on
            # under a good token until it is known to be sound.
            settled = self._last_receive is None or self._last_receive.decided
            self.engine.expose(sources, False, self._watchdog if settled else None)
        if targets:
            self.engine.expose(targets, True, self._watchdog)
        needed = self._rows_for(transfers)
        if self._used + needed > len(self._rows):
            self.drain()
            self.require_sound()
            self._used = 0
            if needed > len(self._rows):
                self._context.activate()
                self._pin(needed)

    def _rows_for(self, transfers: Sequence[Transfer]) -> int:
        collectives = sum(each.is_collective for each in transfers)
        return 1 + self.check * (2 * (len(transfers) - collectives) + (1 + 2 * self.size if collectives else 0))

    def _take(self, count: int) -> tuple[np.ndarray, int]:
        """Return cleared rows, and their address."""
        first, self._used = self._used, self._used + count
        rows = self._rows[first : self._used]
        rows.fill(0)
        return rows, self._pinned.ptr + first * TOKEN_BYTES

    def _plan(self, transfers: Sequence[Transfer], what: str) -> tuple[Ticket, tuple[list[_Step], ...]]:
        """Return the ticket, and the steps of three launches: tokens, data and tokens."""
        library = self._library
        ticket = Ticket(self._watchdog, next(self._numbers), what, self._take(1)[0][0].view(np.uint32))
        phases: tuple[list[_Step], ...] = ([], [], [])

        def offer(token: bytes) -> int:
            rows, address = self._take(1)
            rows[0] = np.frombuffer(token, np.uint8)
            ticket.sent.append(rows[0])
            return address

        def expect(token: bytes, count: int, first: int) -> int:
            rows, address = self._take(count)
            ticket.expected.append((rows, token, first))
            return address

        checked = self.check and self.size > 1
        if checked and (collectives := [each for each in transfers if each.is_collective]):
            token = self.token(collectives)
            ours = offer(token)
            for phase in (phases[0], phases[2]):
                phase.append((library.ncclAllGather, (ours, expect(token, self.size, 0), TOKEN_BYTES, _BYTES)))
        for transfer in transfers:
            steps = self._steps(transfer)
            # These tokens share the data's launch, since the peer need not group its calls as we do.
            if self.check and not transfer.is_collective:
                token, peer = self.token([transfer]), transfer.peer
                if transfer.kind == SEND:
                    before = after = (library.ncclSend, (offer(token), TOKEN_BYTES, _BYTES, peer))
                else:
                    before, after = (
                        (library.ncclRecv, (expect(token, 1, peer), TOKEN_BYTES, _BYTES, peer)) for _ in range(2)
                    )
                steps = [before, *steps, after]
            phases[1].extend(steps)

        self._watchdog.watch(ticket)
        if checked and any(each.kind == RECV and each.peer != self.rank for each in transfers):
            self._last_receive = ticket
        if self.engine.doubts is None:
            self.engine.doubts = Doubts()
        self.engine.doubts.add(ticket, [each.target._buffer for each in transfers if each.target is not None])
        return ticket, phases

    def _steps(self, transfer: Transfer) -> list[_Step]:
        library, kind, peer, size = self._library, transfer.kind, transfer.peer, self.size
        (source, sent), (target, received) = (
            (0, 0) if each is None else (each._address(), each.nbytes) for each in (transfer.source, transfer.target)
        )
        if not sent and not received:
            return []
        if transfer.op is not None:
            how = nccl.DataType[transfer.dtype.name.upper()], nccl.RedOp[transfer.op.upper()]
            count = sent // transfer.dtype.itemsize
            if kind == "all_reduce":
                return [(library.ncclAllReduce, (source, target, count, *how))]
            if kind == "reduce":
                return [(library.ncclReduce, (source, target or source, count, *how, peer))]
            return [(library.ncclReduceScatter, (source, target, count // size, *how))]
        if kind == "broadcast":
            return [(library.ncclBroadcast, (source or target, target, received, _BYTES, peer))]
        if kind == "all_gather":
            return [(library.ncclAllGather, (source, target, sent, _BYTES))]
        # The rest are sends and receives, which is how NCCL makes them too, in the versions that have them.
        everyone = range(size)
        sends = {"all_to_all": everyone, "scatter": everyone}.get(kind, (peer,)) if sent else ()
        receives = {"all_to_all": everyone, "gather": everyone}.get(kind, (peer,)) if received else ()
        return [
            (function, (address + place * (nbytes // len(peers)), nbytes // len(peers), _BYTES, each))
            for function, address, nbytes, peers in (
                (library.ncclSend, source, sent, sends),
                (library.ncclRecv, target, received, receives),
            )
            for place, each in enumerate(peers)
        ]

    def _mark(self, stream: Stream, ticket: Ticket, value: int) -> None:
        self._context.bind()
        written = self._context.cuda.cuStreamWriteValue32(stream.handle, ticket.progress.ctypes.data, value, 0)
        check_driver(written, "marking a collective's progress")

    def drain(self) -> None:
        self._watchdog.drain()

    def split(self, color: int | None, members: Sequence[int]) -> Transport | None:
        place = 0 if color is None else members.index(self.rank)
        with self.engine.lock, self.or_abort():
            self._child = child = NcclTransport(self.engine, place, len(members), self.timeout, self.check)
            with self._calling:
                self.require_sound()
                number = nccl.SPLIT_NOCOLOR if color is None else color
                status = self._library.ncclCommSplit(self._handle, number, place, byref(child._handle), None)
                nccl.check(status, "splitting a communicator")
            self.await_ready("split")
            self._child = None
            if color is None:
                child._in_use = None
                return None
            child.await_ready("split")
        return child

    def register(self, array: DeviceArray) -> Callable[[], None]:
        made = ctypes.c_void_p()
        start = array._address() + array._layout.low
        with self.engine.lock:
            self.drain()  # these calls may wait for the device, and the watchdog could not abort meanwhile
            self._context.activate()
            with self._calling:
                self.require_sound()
                nbytes = array._layout.high - array._layout.low
                status = self._library.ncclCommRegister(self._handle, start, nbytes, byref(made))
                nccl.check(status, "registering an array")
        return partial(self._deregister, made)

    def _deregister(self, registration: ctypes.c_void_p) -> None:
        with self.engine.lock:
            self.drain()
            with self._calling:
                if self._handle and self.error is None:
                    self._context.activate()
                    nccl.check(self._library.ncclCommDeregister(self._handle, registration), "deregistering an array")

    def abort(self, error: CommError) -> None:
        if self._watchdog.fail(error):
            self._end(self._library.ncclCommAbort)
        self._freed.wait(_ABORT_WAIT)  # until then, NCCL's thread may yet launch something

    def close(self) -> None:
        try:
            with self.or_abort():
                self.drain()
        finally:
            self.closed = True
            if self.error is not None:
                self._freed.wait(_ABORT_WAIT)
            # Ranks may wait for each other as they end, so the last to close ends all those of this process.
            self.unclosed.remove(self)
            if not self.unclosed:
                self._finalize(self.siblings)

    @staticmethod
    def _finalize(ranks: list["NcclTransport"]) -> None:
        """A kernel's end does not mean that the network has sent its data. The end of this does."""
        sound = [each for each in ranks if each.error is None]
        ranks.clear()
        with contextlib.ExitStack() as stack:
            for each in sound:
                stack.enter_context(each.or_abort())
            for each in sound:
                with each._calling:
                    nccl.check(each._library.ncclCommFinalize(each._handle), "finalizing a communicator")
            for each in sound:
                each.await_ready("close")
            for each in sound:
                each._end(each._library.ncclCommDestroy)
            for each in sound:
                if not each._freed.wait(each.timeout):
                    raise each.late("close")

    def _end(self, function: Any) -> None:
        """Start to free the communicator, on another thread.

        Both ways wait for the device, and destroying waits for the other ranks on this machine. An abort lets the
        kernels go before it waits.
        """

        def end() -> None:
            # Older versions launch on the caller's thread, which a full queue holds until the kernels are let go.
            idle = self._calling.acquire(timeout=-1 if self.error is None else _CALL_WAIT)
            handle, self._handle = self._handle, ctypes.c_void_p()
            if idle:
                self._calling.release()
            if handle:
                self._context.bind()
                function(handle)
            self._in_use = None
            self._freed.set()

        try:
            threading.Thread(target=end, name="baracuda-comm-ending", daemon=True).start()
        except RuntimeError:  # the interpreter is exiting
            end()


def _issue(steps: Sequence[tuple[NcclTransport, Stream, list[_Step]]]) -> None:
    """Hand NCCL one group."""
    library = nccl.library()
    with contextlib.ExitStack() as stack:
        for transport, _, _ in steps:
            stack.enter_context(transport._calling)
            transport.require_sound()
        nccl.check(library.ncclGroupStart(), "starting a group")
        try:
            for transport, stream, calls in steps:
                # NCCL's thread has a per-thread stream of its own. Ours and the legacy one wait for each other.
                raw = 0 if stream.raw == PER_THREAD else runtime_stream(stream)
                for function, arguments in calls:
                    nccl.check(function(*arguments, transport._handle, raw), function.__name__)
        finally:
            status = library.ncclGroupEnd()
        nccl.check(status, "launching a group")
