"""What array code does to buffers while its launches are being captured into a graph.

A replay uses the addresses that were captured. So a buffer from outside is given memory when it is first met, and is
marked so that it keeps that memory. One that is made inside, and is still alive at the end, is an output.
"""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Protocol

from baracuda._compiler.segment import Demand
from baracuda._compiler.site import Kind
from baracuda._engine.buffer import Buffer, Failure, Mark, TapeEntry
from baracuda._engine.engine import Engine
from baracuda._engine.recipes import Recipes
from baracuda._interrupts import guarded_context
from baracuda.errors import CaptureError

UNLAUNCHED = Failure(CaptureError("this array is the result of a graph that has not been launched yet"))
_ABANDONED = Failure(CaptureError("this array was never computed: the capture that made it failed"))
_LOCAL = Failure(
    CaptureError("this array was made in the body of an if, while or switch node; write to one that was made before")
)


class Launches(Protocol):
    """Where a section's launches go."""

    def paused(self) -> AbstractContextManager[None]:
        """Return a context in which they are carried out instead."""

    def is_current(self) -> bool:
        """Tell whether the calling thread or task is the one that is being captured."""

    def owns(self, block: Any) -> bool:
        """Tell whether a block was allocated for them."""


class Footprint:
    """The buffers that one part of a graph uses. They keep their memory for as long as this lives."""

    _holders: ClassVar[weakref.WeakKeyDictionary[Buffer, set[int]]] = weakref.WeakKeyDictionary()

    def __init__(self) -> None:
        self.buffers: dict[Buffer, bool] = {}  # whether each is written
        self.outputs: list[Buffer] = []
        self.errors: list[Exception] = []  # those that depend on data
        self.word: Any = None  # an array that is zero, or one more than the number of the first that occurred
        self.unchecked_indices = False

    def hold(self, buffer: Buffer, written: bool) -> None:
        if buffer not in self.buffers:
            self._holders.setdefault(buffer, set()).add(id(self))
        self.buffers[buffer] = written or self.buffers.get(buffer, False)
        if buffer.note is None:
            buffer.note = Mark.CAPTURED

    def release(self, captured: Mark = Mark.CAPTURED) -> None:  # bound early, since globals vanish at exit
        buffers, self.buffers = self.buffers, {}
        for buffer in buffers:
            holders = self._holders.get(buffer, set())
            holders.discard(id(self))
            if not holders and buffer.note is captured:
                buffer.note = None

    __del__ = release


class Section:
    """One captured stretch of array code, or with a ``parent`` the body of a conditional node within one.

    Its thread holds the engine's lock from ``begin`` to ``end``.
    """

    def __init__(self, engine: Engine, launches: Launches, parent: "Section | None" = None) -> None:
        self.engine = engine
        self.footprint: Footprint = parent.footprint if parent else Footprint()
        self.token = object()  # tells what is known within it from what is known outside
        self.made: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self.inputs: set[Buffer] = set()  # from outside, and read while they may hold what they held there
        self.written: set[Buffer] = set()  # from outside
        self._launches = launches
        self._parent = parent
        self._outside: Recipes = parent._outside if parent else Recipes()
        self._notes: dict[Buffer, Any] = {}  # of the buffers from outside, as they were
        self._replaced: set[Buffer] = set()
        self._refusals = 0

    def begin(self) -> None:
        """Start watching, after launching all that is pending, which is no part of the graph."""
        engine = self.engine
        if self._parent is None:
            self._exclude_others(True)
            try:
                if engine.finish_deferred is not None:
                    engine.finish_deferred(engine)
                engine.issue()
            except BaseException:
                self._exclude_others(False)
                raise
            engine.recipes.exchange(self._outside)
        engine.capture = self

    def _exclude_others(self, excluded: bool) -> None:
        """Have every entry go through ``Engine.record``, where other threads wait for the lock."""
        self.engine.runner.captured = excluded
        self.engine.update_limit()

    def note(self, entry: TapeEntry) -> None:
        """Take account of an entry that is about to go on the tape."""
        site, out, inputs = entry[:3]
        self._check_caller()
        for buffer in inputs:
            self.meet(buffer, reads=True)
        if site.fresh:
            self.made.add(out)
        else:
            whole = site.kind is Kind.MAP and site.out.dense and site.out.nbytes == out.layout.nbytes
            self.meet(out, reads=site.kind is not Kind.MAP, writes=True)
            if whole and out in self._notes:
                self._replaced.add(out)

    def expose(self, buffers: Sequence[Buffer], writes: bool) -> None:
        """The same for a launch from outside the engine."""
        self._check_caller()
        for buffer in buffers:
            self.meet(buffer, reads=True, writes=writes)

    def adopt(self, buffer: Buffer) -> None:
        """The same for a new buffer that no entry fills."""
        if self._launches.is_current() and (buffer.block is None or self._launches.owns(buffer.block)):
            self.made.add(buffer)

    def computes(self, buffer: Buffer) -> bool:
        """Whether a buffer has no value until a graph is launched."""
        if buffer in self.made or self._notes.get(buffer, buffer.note) is UNLAUNCHED:
            return True
        return self._parent is not None and self._parent.computes(buffer)

    def refusal(self) -> CaptureError:
        """Return the error for reading a value."""
        self._refusals += 1
        return CaptureError(
            "an array's value is needed on the host, but a graph is being captured, and nothing runs until it is "
            "launched. Read it after a launch; for a branch, use `where` or the graph's `add_if` and `add_while`. "
            "A result whose size depends on values, such as x[mask], cannot be captured"
        )

    def _check_caller(self) -> None:
        if not self._launches.is_current():
            raise CaptureError(f"another task is capturing a graph on {self.engine.name}; it must not `await` there")

    def meet(self, buffer: Buffer, reads: bool = False, writes: bool = False) -> None:
        """Take account of one use of a buffer."""
        if buffer in self.made:
            return
        if buffer not in self._notes:
            self._settle_outside(buffer)
            self._notes[buffer] = buffer.note
            if buffer.note is UNLAUNCHED:
                buffer.note = None  # the launch will see to it that it has a value by then
        self.footprint.hold(buffer, writes)
        fresh_read = reads and buffer not in self._replaced
        if fresh_read:
            self.inputs.add(buffer)
        if writes:
            self.written.add(buffer)
        if self._parent is not None:
            self._parent.meet(buffer, fresh_read, writes)

    def _settle_outside(self, buffer: Buffer) -> None:
        """Give a buffer its value and its memory, and compute what still depends on that value."""
        if buffer.note is _LOCAL:
            raise CaptureError(*_LOCAL.cause.args)
        failed = type(buffer.note) is Failure
        if buffer.note is not UNLAUNCHED and (failed or buffer.block is None or self._outside.readers([buffer])):
            with self.aside():
                self.engine.expose([buffer])

    @guarded_context
    def aside(self) -> Iterator[None]:
        """Have the block's array code run at once. It must use no array that was made or written in the capture."""
        engine = self.engine
        waiting, engine.tape[:] = engine.tape[:], []
        engine.recipes.exchange(self._outside)
        engine.capture = None
        try:
            with self._launches.paused():
                try:
                    yield
                finally:
                    engine.issue()
        finally:
            engine.tape[:] = waiting
            engine.recipes.exchange(self._outside)
            engine.capture = self

    def settle(self) -> None:
        """Launch all that is pending, so that each array that was made here has memory."""
        engine, refusals = self.engine, self._refusals
        if engine.finish_deferred is not None:
            engine.finish_deferred(engine)
        if self._refusals != refusals:
            raise CaptureError(
                "the length of x[mask] depends on the mask's values, so it cannot be a graph's result. Assign it under "
                "the same mask and delete it, or use `where`"
            )
        engine.flush(self._alive(), Demand.ALL)
        for buffer in (*self._alive(), *self._notes):
            if type(buffer.note) is Failure and buffer.note is not _LOCAL:
                cause = buffer.note.cause
                raise CaptureError(f"part of the work could not be captured: {cause}") from cause

    def _alive(self) -> list[Buffer]:
        return [buffer for buffer in self.made if buffer() is not None]

    def end(self, succeeded: bool) -> None:
        """Stop watching. It has succeeded only if ``settle`` was the last thing done."""
        engine = self.engine
        del engine.tape[:]
        engine.recipes.exchange(Recipes())
        for buffer in self._alive():
            if not succeeded:
                buffer.block, buffer.note = None, _ABANDONED
            elif self._parent is not None:
                buffer.note = _LOCAL
            elif buffer.block is not None:
                self.footprint.hold(buffer, True)
                self.footprint.outputs.append(buffer)
                buffer.note = UNLAUNCHED
        for buffer, note in self._notes.items():
            # Nothing has run, so a failed launch has harmed nothing.
            if note is UNLAUNCHED and self._parent is not None:
                self._parent._notes[buffer] = note
            elif note is UNLAUNCHED or type(buffer.note) is Failure:
                buffer.note = note or Mark.CAPTURED
        if self._parent is None:
            engine.recipes.exchange(self._outside)
            if not succeeded:
                self.footprint.release()
        engine.capture = self._parent
        self._exclude_others(self._parent is not None)
