"""Values that stay pending after their entries have left the tape.

A named intermediate is not stored just for having a name. Its buffer keeps a recipe, which goes back on the
tape when the value is used, or before one of its inputs is overwritten.
"""

import sys
import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from baracuda._compiler.kernel import operation_cost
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

    def beats_loading(self, bytes_per_operation: float) -> bool:
        """Whether a kernel computes the value sooner than it would load it."""
        if any(step[0].kind is not Kind.MAP for step in self.steps):
            return False
        traffic = sum(leaf.layout.nbytes for leaf in self.leaves)
        work = sum(max(operation_cost(site.op, site.result), 1) * site.work for site, *_ in self.steps)
        return traffic + work * bytes_per_operation < self.steps[-1][0].out.nbytes


class _Facts(NamedTuple):
    expanding: bool
    read: bool


# Buffers are held weakly. A ``WeakSet`` would do, but runs Python code for each one that comes or goes.
_Weak = dict[weakref.ref[Buffer], _Facts]


def _alive(group: _Weak) -> list[tuple[Buffer, _Facts]]:
    return [(buffer, facts) for each, facts in group.copy().items() if (buffer := each()) is not None]


class Recipes:
    def __init__(self) -> None:
        self._pending: _Weak = {}
        self._readers: weakref.WeakKeyDictionary[Buffer, _Weak] = weakref.WeakKeyDictionary()
        self._revivals: weakref.WeakKeyDictionary[Buffer, int] = weakref.WeakKeyDictionary()
        self._revived: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._heavy: deque[weakref.ref[Buffer]] = deque()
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
            leaves.update(inputs)
            steps.append((site, tuple(map(numbers.get, inputs, inputs)), offsets, scalars))
            numbers[out] = len(numbers)
        leaves.difference_update(numbers)
        buffer = entries[-1][1]
        buffer.note = Recipe(tuple(steps), frozenset(leaves))
        self.used = True
        facts = self._pending[weakref.ref(buffer, self._pending.pop)] = _Facts(expanding, read)
        # In ``x = f(x)`` each value is revived only once, but inside the next. It takes over the count, or the recipes
        # would grow round by round, each a new kernel. A large value is not charged for a notebook's other names.
        if self._revivals:
            last = entries[-1][0]
            outputs = [each[1] for each in entries if not expanding or each[0] is last or each[1]() is None]
            if count := max([self._revivals.get(each, 0) for each in outputs]):
                self._revivals[buffer] = count
        held = 0
        for leaf in leaves:
            readers = self._readers.setdefault(leaf, {})
            readers[weakref.ref(buffer, readers.pop)] = facts
            held += leaf.layout.nbytes
        if held > buffer.layout.nbytes:
            self._heavy.append(weakref.ref(buffer))

    def entries(self, buffer: Buffer) -> list[TapeEntry]:
        """Return entries that would compute a pending buffer."""
        steps = buffer.note.steps
        outputs = [*(temporary(step[0].out) for step in steps[:-1]), buffer]
        return [
            (site, out, tuple(outputs[each] if isinstance(each, int) else each for each in inputs), offsets, scalars)
            for out, (site, inputs, offsets, scalars) in zip(outputs, steps, strict=True)
        ]

    def forget(self, buffer: Buffer, free: bool = False) -> bool:
        """Drop the recipe of a buffer that is back on the tape. Return whether it is time to store it.

        If this revival is as good as ``free``, it counts only if it is the buffer's first, as each is in ``x = f(x)``.
        """
        recipe = buffer.note
        reference = weakref.ref(buffer)
        for leaf in recipe.leaves:
            self._readers.get(leaf, {}).pop(reference, None)
        self._pending.pop(reference, None)
        buffer.note = None
        if free:
            if buffer in self._revived:
                return False
            self._revived.add(buffer)
        count = self._revivals[buffer] = self._revivals.get(buffer, 0) + 1
        return count >= _MAX_REVIVALS and not recipe.trivial

    def readers(self, buffers: Iterable[Buffer]) -> list[Buffer]:
        """Return the pending values that read any of ``buffers``."""
        if not self._pending:
            self.used = collector.args[0] == "start" or sys.is_finalizing()  # a finalizer may yet read one
            return []
        groups = filter(None, map(self._readers.get, dict.fromkeys(buffers)))
        return [reader for group in groups for reader, _ in _alive(group)]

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
        return [buffer for buffer, _ in _alive(self._pending)]

    def unread(self) -> list[Buffer]:
        """Return the pending values that no operation has used: results, and not intermediates."""
        return [buffer for buffer, facts in _alive(self._pending) if not facts.read]

    def outstanding(self) -> list[Buffer]:
        """Return what ``synchronize`` should compute: all but intermediates far larger than their inputs."""
        # One that no array can read is here only because an entry on the tape reads it.
        readable = [(buffer, facts) for buffer, facts in _alive(self._pending) if buffer() is not None]
        return [buffer for buffer, facts in readable if not (facts.expanding and facts.read)]
