"""One device's tape, and the decisions of when to run it."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from baracuda import _counters, config
from baracuda._backends.protocol import Backend, Block
from baracuda._compiler.segment import Demand
from baracuda._engine.buffer import Buffer, Failure, Mark, TapeEntry
from baracuda._engine.cutting import Cutter
from baracuda._engine.doubts import Doubts
from baracuda._engine.profile import calling_line
from baracuda._engine.recipes import Recipe, Recipes
from baracuda._engine.runner import Runner
from baracuda._engine.scopes import bring_forward, here, running
from baracuda._engine.signature import Signature
from baracuda._engine.unused import unused_values
from baracuda._interrupts import Hold, guarded_context, locked
from baracuda.errors import (
    CaptureError,
    ClosedError,
    CommError,
    DeviceError,
    ExchangeError,
    LaunchError,
    OutOfMemoryError,
)

MAX_ENTRIES = 192
# How many opening entries must recur for a place to count as the start of a loop's next round.
_OPENING = 12
_MAX_HELD_BYTES = 1 << 30
# Reviving a recipe takes the host about a tenth as long as recording this many entries. That is worth paying at every
# flush of a long loop, to save this many bytes.
_ENTRIES_PER_REVIVAL = 64
_WORTH_SAVING = 1 << 24


class Engine:
    """Recording only appends to ``tape``, which needs no lock. Everything else holds ``lock``."""

    # The timings under way. While there is any, values that nothing uses are computed all the same.
    thorough: ClassVar[set[object]] = set()

    def __init__(self, name: str, backend: Backend, fusion: bool | None = None) -> None:
        self.name = name
        self.backend = backend
        self.vet = getattr(backend, "vet", None)  # raises if the back end cannot run a site, as that is made
        self.fusion = config.fusion() if fusion is None else fusion
        self.lock = threading.RLock()
        self.tape: list[TapeEntry] = []
        self.recipes = Recipes()
        self.runner = Runner(backend, self.tape, self.recipes)
        self._landing = self.runner.landing
        self.borrowed = 0  # how many ``bc.borrow`` blocks are open
        self.capture: Any = None  # the ``Section`` of a graph that is being captured, whose thread holds the lock
        self.finish_deferred: Callable[[Engine], None] | None = None  # records the selections not yet counted
        self.after_wait: Callable[[], None] | None = None  # prints and raises what Python kernels have logged
        self.doubts: Doubts | None = None  # while collectives are under way
        self.spared: set[Buffer] = set()  # if ``thorough``: results left pending, kept even if their arrays die
        self._held = 0  # bytes allocated outside a flush since the last one, which the tape may be keeping alive
        self._max_held = min(_MAX_HELD_BYTES, backend.total_memory // 16)
        self._cutter = Cutter()
        self._trace: list[TapeEntry] | None = None
        self._flushing = False  # the lock does not keep out a signal handler or finalizer on the same thread
        self.limit = 0
        self.update_limit()

    def check_open(self) -> None:
        """Raise if the engine's context has ended. See ``retirement``."""

    def cap_memory(self, nbytes: int | None) -> None:
        self.backend.pool.limit = nbytes
        self._max_held = min(_MAX_HELD_BYTES, self.backend.total_memory // 16, (nbytes or 1 << 62) // 16)

    def update_limit(self) -> None:
        """``limit`` is the length below which an entry may be appended without calling ``record``."""
        watched = _counters.listeners or self._trace is not None or self.runner.captured
        self.limit = MAX_ENTRIES if self.fusion and not watched and not running else 0
        if running:  # a scope may have opened, and cleared the limit, during that statement
            self.limit = 0

    @property
    def replays(self) -> bool:
        """Whether what is recorded now may be run again on other values, and so must not depend on these."""
        return self.capture is not None or self._trace is not None

    @guarded_context
    def tracing(self, entries: list[TapeEntry] | None = None) -> Iterator[list[TapeEntry]]:
        """Collect the entries that this thread records meanwhile. Other threads wait for the lock in ``record``."""
        with self.lock:
            outer = self._trace
            entries = [] if entries is None else entries
            try:
                self._trace, self.limit = entries, 0
                yield entries
            finally:
                self._trace = outer
                if outer is not None:
                    outer += entries
                self.update_limit()

    def record(self, entry: TapeEntry) -> None:
        """Add an entry, and run whatever must not wait."""
        out, writes = entry[1], not entry[0].fresh
        shared = out.shared or any(each.shared for each in entry[2])
        if running and (scope := here.scope) is not None:
            # A task that waited for the lock at each step would hand the interpreter to another each time.
            roomy = scope.adopt(out, self) < MAX_ENTRIES
            if roomy and self.fusion and not (shared or self.replays or _counters.listeners):
                out.version += writes
                self.tape.append(entry)
                return
        with self.lock:
            if self.capture is not None:
                self.capture.note(entry)
            if shared and self.borrowed:
                # The planner cannot see that a borrowed buffer and a shared one are the same memory.
                self.flush()
            if _counters.listeners:
                self.runner.lines[id(entry)] = calling_line()
            if self._trace is not None:
                self._trace.append(entry)
            if shared:
                self._run_at_once(entry)
                return
            out.version += writes
            self.tape.append(entry)
            if not self.fusion:
                self.flush((out,))
            elif running:
                self._cut_own_share()
            elif len(self.tape) >= MAX_ENTRIES:
                self.flush(count=self._cutter.cut(self.tape, _OPENING))
            elif not (self.limit or self.runner.captured or _counters.listeners) and self._trace is None:
                self.update_limit()  # the last scope may have closed

    def _run_at_once(self, entry: TapeEntry) -> None:
        """Another library may use the memory next, and would not know of work that is left pending, or has failed."""
        out = entry[1]
        try:
            out.version += not entry[0].fresh
            self.tape.append(entry)
            self.flush((out,))
        except BaseException:
            if count := _count_through(self.tape, entry):
                del self.tape[count - 1]
            raise
        if out.shared and type(out.note) is Failure:
            self._ready(out)

    def _cut_own_share(self) -> None:
        """While scopes are open, each has the room of a whole tape."""
        scope = here.scope
        if self._flushing or (len(self.tape) if scope is None else scope.counts[self]) < MAX_ENTRIES:
            return
        count = self._own_count()
        if count >= MAX_ENTRIES:
            self.flush(count=(cut := self._cutter.cut(self.tape[:count], _OPENING)))
            count -= cut
        if scope is not None:
            scope.counts[self] = count

    def _own_count(self, read: Sequence[Buffer] = (), written: Sequence[Buffer] = ()) -> int:
        """See ``bring_forward``. What a borrowed buffer depends on cannot be told from the tape."""
        return len(self.tape) if self.borrowed else bring_forward(self.tape, read, written)

    def settle(self, buffers: Sequence[Buffer]) -> None:
        """Launch this thread's work, store these buffers, and raise if one has failed. The caller holds the lock."""
        self.flush(buffers)
        for buffer in buffers:
            if type(buffer.note) is Failure:
                self._ready(buffer)

    def flush(
        self,
        wanted: Sequence[Buffer] = (),
        demand: Demand = Demand.USUAL,
        count: int | None = None,
        writes: bool = False,
    ) -> None:
        """Launch the tape, or its first ``count`` entries. Each of ``wanted`` is then stored, blank or failed.

        Short of ``Demand.ALL``, other threads' scopes keep the entries that are not needed. With ``writes``, those
        that read ``wanted`` are needed too.
        """
        with self.lock:
            if self._flushing:
                if count is not None:
                    return  # a full tape can wait
                raise LaunchError(
                    f"a signal handler or finalizer needs arrays on {self.name} while the code that it interrupted is "
                    "computing them. Have it set a flag, and use the arrays from the main program"
                )
            try:
                self._flushing = True
                if running and count is None and demand is not Demand.ALL:
                    count = self._own_count(wanted, wanted if writes else ())
                try:
                    self._flush(wanted, demand, count)
                    return
                except OutOfMemoryError:
                    self.runner.forget_plans()
                # Clear the tape of everything else first, so that one value too large for the device harms no other.
                self._drain()
                try:
                    self._flush(wanted, Demand.LEAST, None)
                except OutOfMemoryError:
                    self._drain()
                    raise
            finally:
                self._flushing = False

    def replay(self, signature: Signature, times: int) -> int:
        """Launch a segment up to that many times, and return how many. See ``repetition``, which holds the lock."""
        try:
            self._flushing = True
            if self.doubts is not None:
                self.doubts.confirm(signature.buffers)
                if any(type(each.note) is Failure for each in signature.buffers):
                    return 0
            return self.runner.repeat(signature, times)
        finally:
            self._flushing = False

    def shed(self) -> None:
        """Run what fits of the pending work, which may be all that keeps some memory alive. The rest stays pending."""
        with self.lock:
            if not self._flushing:
                try:
                    self._flushing = True
                    self._drain(desperate=False)
                finally:
                    self._flushing = False

    def _drain(self, desperate: bool = True) -> None:
        """Empty the tape with the least memory, in ever shorter segments. Only an entry that fits nowhere fails."""
        tape = self.tape
        size = len(tape)
        last = tape[-1] if tape else None
        while left := _count_through(tape, last):
            size, first = min(size, left), tape[0]
            try:
                self._flush((), Demand.LEAST, size)
            except OutOfMemoryError:
                if size == 1:
                    if not desperate:
                        return
                    self.runner.run_each(_count_through(tape, first), desperate=True)
                size = (size + 1) // 2

    def _flush(self, wanted: Sequence[Buffer], demand: Demand, count: int | None) -> None:
        tape = self.tape
        if self._landing.tenant is not None:
            self._landing.vacate()
        if count is None:
            count = len(tape)
        if self.thorough and demand is not Demand.LEAST:
            unused, end = unused_values(tape, count, self._max_held)
            while end < count:  # they would take too much memory together
                self._flush((), demand, end)
                count -= end
                unused, end = unused_values(tape, count, self._max_held)
            wanted = [*wanted, *unused]
        if self.recipes.used:
            count, wanted = self._revive(count, wanted, demand)
        if self.doubts is not None:
            if self.doubts.settle():
                self.doubts.spread(tape[:count], self.capture is not None)
            else:
                self.doubts = None
        if count:
            self.runner.run(count, wanted, demand)
            if self.thorough and self.recipes.used:
                self.spared.update(self.recipes.unread())
        self._held = 0

    def _needed_recipes(self, entries: list[TapeEntry], wanted: Sequence[Buffer]) -> list[Buffer]:
        """Return the values left pending earlier that these entries use, or whose inputs they overwrite."""
        written = [entry[1] for entry in entries if not entry[0].fresh]
        used = [*wanted, *written, *[buffer for entry in entries for buffer in entry[2] if buffer.note is not None]]
        pending = [buffer for buffer in used if type(buffer.note) is Recipe] + self.recipes.readers(written)
        return list(dict.fromkeys(pending)) if pending else pending

    def _revive(self, count: int, wanted: Sequence[Buffer], demand: Demand) -> tuple[int, Sequence[Buffer]]:
        """Put those values back at the front of the tape."""
        if demand is not Demand.LEAST and (burdens := self.recipes.burdens()):
            wanted = [*wanted, *burdens]
        needed = self._needed_recipes(self.tape[:count], wanted)
        unnoticed = count >= _ENTRIES_PER_REVIVAL * len(needed)
        for buffer in needed:
            entries = self.recipes.entries(buffer)
            free = unnoticed and buffer.layout.nbytes >= _WORTH_SAVING
            free = free and buffer.note.beats_loading(self.backend.target.bytes_per_operation)
            with Hold():
                self.tape[:0] = entries
                if self.recipes.forget(buffer, free) and demand is not Demand.LEAST:
                    wanted = [*wanted, buffer]
            count += len(entries)
        return count, wanted

    def preview(self, buffer: Buffer) -> Signature | None:
        """Return the segment that reading ``buffer`` would run, and change nothing."""
        with self.lock:
            entries = list(self.tape)
            revived = [
                entry for each in self._needed_recipes(entries, [buffer]) for entry in self.recipes.entries(each)
            ]
            return Signature(revived + entries, [], [buffer], Demand.USUAL) if revived or entries else None

    def issue(self) -> None:
        """Launch all pending work on the current stream, and do not wait."""
        with self.lock:
            self.flush(self.recipes.outstanding() if self.recipes.used else (), Demand.ALL)

    def synchronize(self) -> None:
        with self.lock:
            if self.finish_deferred is not None:
                self.finish_deferred(self)
            self.issue()
            if self.doubts is not None:
                self.doubts.wait()
            self.backend.activate()
            if _counters.listeners:
                with _counters.timed("wait", "synchronize"):
                    self.backend.synchronize()
            else:
                self.backend.synchronize()
            if self.after_wait is not None:
                self.after_wait()
            if self.doubts is not None:
                self.doubts.report()

    def allocate(self, nbytes: int) -> Block:
        """Return memory for a new buffer. The caller holds the lock."""
        if self._held > self._max_held:
            self.flush()
        self._held += nbytes
        self.backend.activate()
        try:
            return self.backend.allocate(nbytes)
        except OutOfMemoryError:
            self.shed()
            return self.backend.allocate(nbytes)

    def upload(self, host: np.ndarray) -> Block:
        """Return new memory that holds a copy of a C-contiguous array."""
        with self.lock:
            block = self.allocate(host.nbytes)
            if _counters.listeners:
                with _counters.timed("transfer", "upload", host.nbytes):
                    self.backend.upload(block, host)
                _counters.report("transfer", host.nbytes)
            else:
                self.backend.upload(block, host)
        return block

    def download(self, host: np.ndarray, buffer: Buffer, offset: int) -> None:
        """Fill a C-contiguous array with the buffer's bytes from ``offset`` on."""
        with self.lock:
            if self.capture is not None:
                raise self.capture.refusal()
            try:
                self._landing.awaited = buffer
                self.flush((buffer,))
            finally:
                self._landing.awaited = None
            if self.doubts is not None:
                self.doubts.confirm((buffer,))
            block = self._ready(buffer)
            if not _counters.listeners:
                self.backend.download(host, block, offset)
            else:
                # Waiting first keeps the time of the kernels out of that of the copy.
                with _counters.timed("wait", "wait for a value"):
                    if (stream := self.backend.activate()) is not None:
                        stream.synchronize()
                with _counters.timed("transfer", "download", host.nbytes):
                    self.backend.download(host, block, offset)
                _counters.report("transfer", host.nbytes)
            if self.after_wait is not None:
                self.after_wait()

    def _ready(self, buffer: Buffer) -> Block:
        """Return the memory of a buffer that has no pending writes, ordered on the current stream."""
        note = buffer.note
        if type(note) is Failure:
            if isinstance(note.cause, OutOfMemoryError):
                raise OutOfMemoryError(f"this array was never computed: {note.cause}")
            if isinstance(note.cause, CaptureError | ClosedError | ExchangeError):
                raise type(note.cause)(*note.cause.args)
            if isinstance(note.cause, CommError):
                raise note.cause._again()
            raise LaunchError(f"this array was never computed: {note.cause}") from note.cause
        stream = self.backend.activate()
        if note is Mark.BLANK:
            block = self.backend.allocate(buffer.layout.nbytes)
            buffer.block, buffer.note = block, None
        elif buffer.block.stream is not stream:
            self.backend.acquire(buffer.block)
        return buffer.block

    def access(self, buffers: Sequence[Buffer]) -> contextlib.AbstractContextManager[None]:
        """Let code outside the engine read and write these buffers' memory, on the current stream."""
        return locked(self.lock, functools.partial(self.expose, buffers))

    def expose(self, buffers: Sequence[Buffer], writes: bool = True, source: object = None) -> None:
        """Run the pending readers and writers of these buffers, and give them memory. The caller holds the lock.

        It waits for any collectives that they depend on, except those of the ``source``, whose fate the caller shares.
        """
        for buffer in buffers:
            if (home := buffer.layout.engine) is not self:
                home.check_open()
                raise DeviceError(f"the array is on {home.name}, but the work is for {self.name}")
        if self.capture is not None:
            self.capture.expose(buffers, writes)
        self.flush(buffers, writes=writes)
        if writes and self.recipes.used and (readers := self.recipes.readers(buffers)):
            self.flush(readers)
        if self.doubts is not None:
            self.doubts.confirm(buffers, source)
        for buffer in buffers:
            self._ready(buffer)
            buffer.version += writes

    def __repr__(self) -> str:
        return f"<engine of {self.name}>"


def _count_through(tape: list[TapeEntry], entry: TapeEntry | None) -> int:
    """Return how many entries lie up to and including this one, or 0 if it has left the tape."""
    return next((count for count, each in enumerate(tape, 1) if each is entry), 0)
