"""Keeping apart the work of threads that share a tape, such as those that run a scheduler's tasks.

A thread in a scope owns what it records. Another thread's flush leaves that on the tape unless it needs it, so each
task's operations are fused whole, and give the same key however the threads interleave.
"""

import threading
import weakref
from collections.abc import Sequence
from typing import Any

from baracuda._engine.buffer import Buffer, TapeEntry


class Scope:
    """What one thread has recorded between two points. It is open while it is in ``running``."""

    __slots__ = ("counts", "written")

    def __init__(self) -> None:
        self.written: dict[Any, dict[weakref.ref[Buffer], None]] = {}  # by engine, oldest first
        self.counts: dict[Any, int] = {}  # by engine, no fewer than its entries on the tape

    def adopt(self, buffer: Buffer, engine: Any) -> int:
        """Take the output of an entry, and return the count with that entry."""
        buffer.scope = self
        written = self.written.get(engine) or self.written.setdefault(engine, {})
        written[weakref.ref(buffer, written.pop)] = None
        count = self.counts[engine] = self.counts.get(engine, 0) + 1
        return count

    def readable(self, engine: Any) -> list[Buffer]:
        """Return the buffers that it has written, and that an array can still read."""
        buffers = [each() for each in self.written[engine].copy()]
        return [each for each in buffers if each is not None and each() is not None]


class _Thread(threading.local):
    scope: Scope | None = None


here = _Thread()
running: set[Scope] = set()


def bring_forward(tape: list[TapeEntry], read: Sequence[Buffer] = (), written: Sequence[Buffer] = ()) -> int:
    """Move other threads' scopes' entries to the back of the tape, and return how many entries are before them.

    Those stay in front that must precede the rest, or the reading and writing of these buffers.
    """
    entries = tape[:]
    others = running - {here.scope}
    if not others:
        return len(entries)
    used, changed = {*read, *written}, set(written)
    now, later = [], []
    for entry in reversed(entries):
        _, out, inputs, _, _ = entry
        if getattr(out, "scope", None) in others and out not in used and changed.isdisjoint(inputs):
            later.append(entry)
        else:
            now.append(entry)
            changed.add(out)
            used.add(out)
            used.update(inputs)
    if later:
        tape[: len(entries)] = (later + now)[::-1]
    return len(now)
