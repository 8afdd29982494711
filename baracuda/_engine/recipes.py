"""Values that stay pending after their entries have left the tape.

A named intermediate is not stored just for having a name. Its buffer keeps a recipe, which goes back on the
tape when the value is used, or before one of its inputs is overwritten.
"""

import sys
import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from baracuda._compiler.site import Kind, Site
from baracuda._engine.buffer import Buffer, TapeEntry, collector, temporary

# A value that has been recomputed this often is stored.
_MAX_REVIVALS = 3
# Unless it reads no memory and takes no more instructions than this, like ``zeros`` or ``arange``.
_TRIVIAL_COST = 8
# How many recipes may hold inputs that are larger than their value.
_MAX_HEAVY = 32


class Recipe(NamedTuple):
    """Steps in order, of which the last is the value. An input is a stored buffer, or an earlier step's number."""

    steps: tuple[tuple[Site, tuple[Buffer | int, ...], tuple[int, ...], tuple[Any, ...]], ...]
    leaves: frozenset[Buffer]

    @property
    def trivial(self) -> bool:
        costs = [max(site.op.cost, 1) if site.kind is Kind.MAP else site.work for site, *_ in self.steps]
        return not self.leaves and sum(costs) <= _TRIVIAL_COST


class Recipes:
    def __init__(self) -> None:
        self._pending: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._readers: weakref.WeakKeyDictionary[Buffer, weakref.WeakSet[Buffer]] = weakref.WeakKeyDictionary()
        self._revivals: weakref.WeakKeyDictionary[Buffer, int] = weakref.WeakKeyDictionary()
        self._heavy: deque[weakref.ref[Buffer]] = deque()
        self._unread: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._modest: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self.used = False  # false only if there are none; cheaper than asking

    def exchange(self, other: "Recipes") -> None:
        """Swap contents with another. A capture thus keeps its pending values apart from those of real work."""
        self.__dict__, other.__dict__ = other.__dict__, self.__dict__

    def park(self, entries: Sequence[TapeEntry], expanding: bool, read: bool) -> None:
        """Leave the output of the last of ``entries`` pending. ``read`` tells whether any operation has used it."""
        steps = []
        numbers: dict[Buffer, int] = {}
        leaves: set[Buffer] = set()
        for site, out, inputs, offsets, scalars in entries:
            leaves.update(each for each in inputs if each not in numbers)
            steps.append((site, tuple(numbers.get(each, each) for each in inputs), offsets, scalars))
            numbers[out] = len(numbers)
        buffer = entries[-1][1]
        buffer.note = Recipe(tuple(steps), frozenset(leaves))
        self.used = True
        self._pending.add(buffer)
        if not expanding:
            self._modest.add(buffer)
        # In ``x = f(x)`` each value is revived only once, but inside the next. It takes over the count, or the recipes
        # would grow round by round, each a new kernel. A large value is not charged for a notebook's other names.
        last = entries[-1][0]
        outputs = [out for site, out, *_ in entries if not expanding or site is last or out() is None]
        if count := max([self._revivals.get(each, 0) for each in (*outputs, buffer)]):
            self._revivals[buffer] = count
        if not read:
            self._unread.add(buffer)
        for leaf in leaves:
            self._readers.setdefault(leaf, weakref.WeakSet()).add(buffer)
        if sum(leaf.layout.nbytes for leaf in leaves) > buffer.layout.nbytes:
            self._heavy.append(weakref.ref(buffer))

    def entries(self, buffer: Buffer) -> list[TapeEntry]:
        """Return entries that would compute a pending buffer."""
        steps = buffer.note.steps
        outputs = [*(temporary(step[0].out) for step in steps[:-1]), buffer]
        return [
            (site, out, tuple(outputs[each] if isinstance(each, int) else each for each in inputs), offsets, scalars)
            for out, (site, inputs, offsets, scalars) in zip(outputs, steps, strict=True)
        ]

    def forget(self, buffer: Buffer) -> bool:
        """Drop the recipe of a buffer that is back on the tape. Return whether it is time to store it."""
        recipe = buffer.note
        for leaf in recipe.leaves:
            self._readers.get(leaf, set()).discard(buffer)
        for group in self._pending, self._modest, self._unread:
            group.discard(buffer)
        buffer.note = None
        count = self._revivals[buffer] = self._revivals.get(buffer, 0) + 1
        return count >= _MAX_REVIVALS and not recipe.trivial

    def readers(self, buffers: Iterable[Buffer]) -> list[Buffer]:
        """Return the pending values that read any of ``buffers``."""
        if not self._pending:
            self.used = collector.args[0] == "start" or sys.is_finalizing()  # a finalizer may yet read one
            return []
        return [reader for buffer in buffers for reader in self._readers.get(buffer, ())]

    def burdens(self) -> list[Buffer]:
        """Return the pending values that would take less memory if stored, and any past the bound on such."""
        due = []
        for _ in range(len(self._heavy)):
            reference = self._heavy.popleft()
            buffer = reference()
            if buffer is None or type(buffer.note) is not Recipe:
                continue
            orphaned = sum(leaf.layout.nbytes for leaf in buffer.note.leaves if leaf() is None)
            if orphaned > buffer.layout.nbytes or len(self._heavy) >= _MAX_HEAVY:
                due.append(buffer)
            else:
                self._heavy.append(reference)
        return due

    def pending(self) -> list[Buffer]:
        return list(self._pending)

    def unread(self) -> list[Buffer]:
        """Return the pending values that no operation has used: results, and not intermediates."""
        return list(self._unread)

    def outstanding(self) -> list[Buffer]:
        """Return what ``synchronize`` should compute: all but intermediates far larger than their inputs."""
        # One that no array can read is here only because an entry on the tape reads it.
        return [each for each in (*self._unread, *self._modest) if each() is not None]
