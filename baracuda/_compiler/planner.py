"""Planning a segment: its kernels and calls in order, and the memory that they use."""

from typing import NamedTuple

from baracuda._compiler import liveness
from baracuda._compiler.freezing import freeze, used_terms
from baracuda._compiler.grouping import Group, group_values
from baracuda._compiler.inlining import choose_inline
from baracuda._compiler.kernel import Form, Kernel, Role
from baracuda._compiler.lowering import Lowering, Write, index_memories
from baracuda._compiler.segment import WINDOW, Entry, Segment, window_of
from baracuda._compiler.splitting import split
from baracuda._compiler.target import Target
from baracuda._compiler.values import Memory, Value, number_values

# A map is tiny if it has at most this many rounds, and instructions in all.
_MAX_TINY_ROUNDS = 4096
_MAX_TINY_WORK = 1 << 17
# With these a sequence compiles in a fraction of a second, and its arguments fit in 4 KB.
_MAX_SEQUENCE_NODES = 500
_MAX_SEQUENCE_WORDS = 450
_MAX_SLACK = 4
_SMALL_BYTES = 1 << 16


class Step(NamedTuple):
    work: Kernel | Entry  # an entry runs by itself, and binds its output and then its reads
    bindings: tuple[tuple[int, int], ...]  # a slot and a byte offset each
    scalars: tuple[int, ...]
    positions: tuple[int, ...]  # the entries that it computes
    reason: str  # why it is not part of the step before
    # Memories by number, to trace what a failure spoils. Slots cannot tell, since one serves many memories in turn.
    uses: tuple[int, ...]
    writes: tuple[int, ...]


class Plan(NamedTuple):
    """Slots are numbered through ``existing``, ``allocations`` and ``windows``."""

    steps: tuple[Step, ...]
    existing: tuple[int, ...]  # buffers whose memory is used
    allocations: tuple[int, ...]  # in bytes
    results: tuple[tuple[int, int], ...]  # a buffer, and the slot that becomes its memory
    parked: tuple[liveness.Parked, ...]
    contents: tuple[tuple[int, int], ...]  # a buffer, and the number of the memory that it ends in
    pure: bool  # whether it only makes new arrays
    windows: tuple[tuple[int, int], ...]  # an earlier slot, and the window from whose base its offsets count


class _Draft(NamedTuple):
    group: Group
    work: Kernel | Entry
    bindings: list[tuple[Memory, int]]
    scalars: list[int]
    writes: list[Write]
    lowering: Lowering | None = None


def plan_segment(segment: Segment, target: Target, specialize: bool = True) -> Plan:
    entries = segment.entries()
    kept, parked = liveness.decide(segment, entries, target)
    values, last = number_values(segment, entries, kept, target)
    choose_inline(values, target)
    drafts, stored = _drop_unread(group_values(values, target), specialize)

    # A value that had to be stored anyway is kept, and not computed again.
    for each in parked:
        value = last[each.buffer]
        if value.memory in stored and value.out.buffer == each.buffer:
            kept.add(each.buffer)
    finals = {buffer: memory for buffer in sorted(kept) if (memory := last[buffer].memory) is not None}
    replaced = {entry.out.buffer for entry in entries}
    slots = _Slots(drafts, set(finals.values()), replaced)
    numbers = {memory: number for number, memory in enumerate(slots.of)}
    if specialize:
        drafts = [part for draft in drafts for part in _split(draft, target)]
    runs = _sequences(drafts) if specialize and target.queued else [[draft] for draft in drafts]
    steps = tuple(_step(run, slots, numbers) for run in runs)
    return Plan(
        steps,
        tuple(slots.existing),
        tuple(slots.sizes[len(slots.existing) :]),
        tuple((buffer, slots.of[memory]) for buffer, memory in finals.items() if memory.existing is None),
        tuple(each for each in parked if each.buffer not in kept),
        tuple((buffer, numbers[memory]) for buffer, memory in finals.items() if memory in numbers),
        all(site.fresh for site in segment.sites) and not replaced & {each.number for each in segment.existing},
        tuple(slots.windows),
    )


def _split(draft: _Draft, target: Target) -> list[_Draft]:
    parts = [] if draft.lowering is None else split(draft.lowering, draft.writes, target)
    if len(parts) < 2:
        return [draft]
    edges = Group(draft.group.first, draft.lowering, "it does the edges, where indices wrap round or stop", True)
    groups = draft.group, edges
    return [_Draft(group, *freeze([part], True), part[1], part[0]) for group, part in zip(groups, parts, strict=True)]


def _sequences(drafts: list[_Draft]) -> list[list[_Draft]]:
    """Gather consecutive maps that take one block of threads no longer than a launch would."""
    runs: list[list[_Draft]] = []
    nodes = arguments = _MAX_SEQUENCE_NODES
    for draft in drafts:
        kernel = draft.work
        if isinstance(kernel, Kernel) and _is_tiny(kernel):
            own = len(draft.bindings) + 2 * (len(draft.scalars) + len(kernel.sizes) + len(kernel.fixed))
            weight = len(kernel.structure.nodes) + kernel.structure.cost() // 4
            nodes, arguments = nodes + weight, arguments + own
            if nodes <= _MAX_SEQUENCE_NODES and arguments <= _MAX_SEQUENCE_WORDS:
                runs[-1].append(draft)
                continue
            nodes, arguments = weight, own
        else:
            nodes = _MAX_SEQUENCE_NODES
        runs.append([draft])
    return runs


def _is_tiny(kernel: Kernel) -> bool:
    structure = kernel.structure
    rounds = kernel.extent(*structure.outer)
    work = rounds * kernel.extent(*structure.inner) * structure.cost()
    return structure.form is Form.MAP and rounds <= _MAX_TINY_ROUNDS and work <= _MAX_TINY_WORK


def _step(run: list[_Draft], slots: "_Slots", numbers: dict[Memory, int]) -> Step:
    work, bindings, scalars = run[0][1:4]
    if len(run) > 1:
        work, bindings, scalars = freeze([(each.lowering, each.writes) for each in run if each.lowering], True)
    return Step(
        work,
        tuple(slots.bind(*each) for each in bindings),
        tuple(scalars),
        tuple(sorted({position for draft in run for position in _positions(draft.group)})),
        run[0].group.reason,
        tuple(numbers[memory] for memory, _ in bindings),
        tuple(numbers[value.memory] for draft in run for value in _stored(draft) if value.memory is not None),
    )


def _stored(draft: _Draft) -> list[Value]:
    return [each.value for each in draft.writes] or [draft.group.first]


def _drop_unread(groups: list[Group], specialize: bool) -> tuple[list[_Draft], set[Memory]]:
    """Keep only the stores that are required or that a later step loads, and the steps that have any."""
    loaded: set[Memory] = set()
    drafts = []
    for group in reversed(groups):
        value = group.first
        if group.lowering is None:
            assert value.entry is not None and value.memory is not None
            bindings = [(value.memory, value.out.offset)]
            for source, view in value.reads():
                # What was never written has no memory, but a call needs some to read.
                bindings.append((source.memory or Memory(view.offset + view.layout.high), view.offset))
            drafts.append(_Draft(group, value.entry, bindings, [], []))
            loaded.update(memory for memory, _ in bindings)
            continue
        writes = [each for each in group.lowering.writes if each.value.required or each.value.memory in loaded]
        if writes:
            drafts.append(_Draft(group, *freeze([(group.lowering, writes)], specialize), writes, group.lowering))
            loaded.update(memory for memory, _ in drafts[-1].bindings)
    return drafts[::-1], loaded


def _positions(group: Group) -> tuple[int, ...]:
    stack: list[Value] = list(group.lowering.values) if group.lowering and group.lowering.values else [group.first]
    seen = set(stack)
    while stack and (group.lowering is None or group.lowering.values):
        for source in stack.pop().sources:
            if source.inline and source not in seen:
                seen.add(source)
                stack.append(source)
    return tuple(sorted(value.position for value in seen))


class _Slots:
    """Gives each memory a block, using again those whose contents are no longer needed."""

    def __init__(self, drafts: list[_Draft], finals: set[Memory], replaced: set[int]) -> None:
        last_use = {memory: number for number, draft in enumerate(drafts) for memory, _ in draft.bindings}
        old = [(memory, memory.existing) for memory in last_use if memory.existing is not None]
        self.of = {memory: slot for slot, (memory, _) in enumerate(old)}
        self.existing = [existing.number for _, existing in old]
        self.sizes = [memory.nbytes for memory, _ in old]
        # An old block is free only if its buffer moves: a value pending off the tape may read one that looks dead.
        held = {memory for memory, each in old if each.pinned or each.windowed or each.number not in replaced}
        self.windows: dict[tuple[int, int], int] = {}
        free: list[int] = []
        for number, draft in enumerate(drafts):
            used = list(dict.fromkeys(memory for memory, _ in draft.bindings))
            ending = [each for each in used if last_use[each] == number and each not in finals and each not in held]
            for memory in used:
                if memory in self.of:
                    continue
                donor = next((each for each in ending if each in self.of and _in_step(draft, each, memory)), None)
                if donor is not None and (memory not in finals or self.sizes[self.of[donor]] == memory.nbytes):
                    ending.remove(donor)
                    self.of[memory] = self.of[donor]
                else:
                    self.of[memory] = self._take(free, memory.nbytes, exact=memory in finals)
            free += [self.of[memory] for memory in ending]

    def bind(self, memory: Memory, offset: int) -> tuple[int, int]:
        slot = self.of[memory]
        if window := window_of(offset):
            slot = self.windows.setdefault((slot, window), len(self.sizes) + len(self.windows))
        return slot, offset - window * WINDOW

    def _take(self, free: list[int], nbytes: int, exact: bool) -> int:
        # A small value in a large block would keep the next large one out of it.
        most = nbytes if exact else max(_MAX_SLACK * nbytes, _SMALL_BYTES)
        fitting = [slot for slot in free if nbytes <= self.sizes[slot] <= most]
        if fitting:
            slot = min(fitting, key=self.sizes.__getitem__)
        elif smaller := [slot for slot in free if slot >= len(self.existing) and self.sizes[slot] < nbytes]:
            # All slots are allocated at once, so an array that grows in a loop must not take one for each round.
            slot = max(smaller, key=self.sizes.__getitem__)
            self.sizes[slot] = nbytes
        else:
            self.sizes.append(nbytes)
            return len(self.sizes) - 1
        free.remove(slot)
        return slot


def _in_step(draft: _Draft, old: Memory, new: Memory) -> bool:
    """Whether a kernel reads each element of ``old`` only in the round that writes that element of ``new``."""
    work = draft.work
    if not isinstance(work, Kernel) or work.structure.form not in (Form.MAP, Form.REDUCE):
        return False
    writes = [each for each in draft.writes if each.value.memory in (old, new)]
    if old.nbytes != new.nbytes or len(writes) != 1 or writes[0].value.memory is not new:
        return False
    write = writes[0]
    # Many threads may load what belongs to a reduction's outer loop, and only one of them stores it.
    if write.value.previous is not None or not (write.inner or work.structure.form is Form.MAP):
        return False
    terms = used_terms(draft.writes)
    if work.structure.form is Form.REDUCE and old in index_memories(terms):
        return False
    return all(
        (term.detail[1], term.index) == write.address and term.dtype.itemsize == write.term.dtype.itemsize
        for term in terms
        if term.role is Role.LOAD and term.detail[0] is old
    )
