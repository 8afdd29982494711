"""A segment as values: each write makes a new one, so that a read names exactly what it sees."""

from baracuda._compiler.layout import Layout
from baracuda._compiler.overwriting import MAX_PARTS, Box, beside, box_of, covers, is_pointwise, without_overwritten
from baracuda._compiler.segment import Entry, Existing, Segment, View, overlap, same_view
from baracuda._compiler.site import Kind, Site
from baracuda._compiler.target import Target

# Where a map is not split, each of its elements pays for every part.
_MAX_JOINED = 5


class Memory:
    """Somewhere to store a buffer's elements. Which block it is gets decided last."""

    __slots__ = ("existing", "last_access", "last_write", "nbytes")

    def __init__(self, nbytes: int, existing: Existing | None = None) -> None:
        self.nbytes = nbytes
        self.existing = existing  # if the buffer has this memory already
        self.last_write = self.last_access = -1  # numbers of steps


class Value:
    """The contents of a buffer between two writes."""

    __slots__ = (
        "_reads",
        "box",
        "entry",
        "inline",
        "memory",
        "out",
        "position",
        "previous",
        "reason",
        "required",
        "site",
        "sources",
        "updater",
        "uses",
    )

    def __init__(self, entry: Entry | None, memory: Memory | None, sources: tuple["Value", ...] = ()) -> None:
        self.entry: Entry | None = None  # for what was there before the segment, which has no ``site`` or ``out``
        self.position = -1
        self._reads: tuple[tuple[Value, View], ...] = ()
        self.memory = memory  # None for a buffer that nothing has been written to
        self.sources = sources  # what each of the entry's reads sees
        self.previous: Value | None = None  # what it updates, if the entry does not give every element
        self.uses: list[tuple[Value, View]] = []
        self.updater: Value | None = None  # the value whose ``previous`` it is
        self.inline = False  # whether its readers compute it for themselves
        self.required = False  # whether it must reach memory even if no other kernel loads it
        self.box: Box | None = None  # for an update that can become a patch, or has; see ``make_patch``
        self.reason = ""  # why it is not inline
        if entry is not None:
            self.define(entry)

    def define(self, entry: Entry) -> None:
        """Take this entry, whose reads see ``sources``. The planner asks for its parts too often to look them up."""
        self.entry, self.position, self.site, self.out = entry, entry.position, entry.site, entry.out
        self._reads = tuple(zip(self.sources, entry.reads, strict=True))

    def reads(self) -> tuple[tuple["Value", View], ...]:
        return self._reads

    def make_patch(self) -> None:
        """Turn an update into a new value of the whole buffer: its own within the box, and the previous one outside.

        The previous value becomes its last read. Reads of the box's own elements become reads of the whole too.
        """
        assert self.entry is not None and self.box is not None and self.previous is not None
        site, part, layout = self.site, self.out, self.box.whole
        whole = View(part.buffer, 0, layout)
        reads = [whole if view.buffer == part.buffer and same_view(view, part) else view for view in self.entry.reads]
        site = Site(Kind.MAP, site.op, layout, site.inputs, site.layouts, result=site.result)
        self.sources += (self.previous,)
        self.define(self.entry._replace(site=site, out=whole, reads=(*reads, whole)))
        self.memory = Memory(layout.nbytes)
        self.previous.updater = None
        self.previous = None

    def loads(self) -> list[tuple["Value", View]]:
        """Return what is read from memory to compute it, through all that is inline."""
        found: dict[tuple[Value, View], None] = {}
        seen = set()
        stack = list(self.reads())
        while stack:
            source, view = stack.pop()
            if not source.inline:
                found[source, view] = None
            elif source not in seen:
                seen.add(source)
                stack += source.reads()
        return [(source, view) for source, view in found if source.memory is not None]


def number_values(
    segment: Segment, entries: list[Entry], kept: set[int], target: Target
) -> tuple[list[Value], dict[int, Value]]:
    """Return the values that matter in order, and each buffer's last value."""
    current = {
        each.number: Value(None, None if each.alignment is None else Memory(each.layout.nbytes, each))
        for each in segment.existing
    }
    # The buffers whose memory may change.
    movable = {each.number: each.layout for each in segment.existing if not each.pinned and not each.windowed}
    movable |= {entry.out.buffer: entry.site.out for entry in entries if entry.site.fresh}
    rewritten = {entry.out.buffer for entry in entries if not entry.site.fresh}
    if rewritten:
        entries = without_overwritten(entries, target)
    known: dict[object, Value] = {}
    values = []
    for entry in entries:
        site, buffer = entry.site, entry.out.buffer
        value = Value(entry, Memory(site.out.nbytes), tuple(_seen(current[view.buffer], view) for view in entry.reads))
        if site.fresh:
            if buffer not in rewritten and not entry.scalars:
                # The site does not settle the layouts, since ``without_overwritten`` redirects reads.
                places = tuple((view.offset, view.layout) for view in entry.reads)
                twin = known.setdefault((site, value.sources, places), value)
                if twin is not value and buffer not in kept:
                    current[buffer] = twin
                    continue
        elif buffer not in movable or not _replaces(entry, movable[buffer]) or target.opaque(site):
            value.previous = current[buffer]
            value.memory = value.previous.memory or Memory(movable[buffer].nbytes)
            if buffer in movable and value.previous.memory is not None and is_pointwise(entry, target):
                value.box = box_of(entry, movable[buffer])
        current[buffer] = value
        values.append(value)

    values = _needed(values, {current[buffer] for buffer in kept})
    if rewritten:
        runs = covers(entries, movable, target)
        for value in values:
            count = runs.get(value.position) if value.previous is not None else None
            if count and not (target.queued and _join(value, count, movable[value.out.buffer])):
                _restart(value, values)
    return values, current


def _seen(value: Value, view: View) -> Value:
    """Return the value that a read sees, looking past updates of other elements."""
    for _ in range(MAX_PARTS):
        if value.previous is None or value.previous.memory is None or overlap(value.out, view):
            break
        value = value.previous
    return value


def _needed(values: list[Value], needed: set[Value]) -> list[Value]:
    for value in needed:
        value.required = True
    for value in reversed(values):
        if value not in needed:
            continue
        needed.update(value.sources)
        reads = list(value.reads())
        if value.previous is not None:
            needed.add(value.previous)
            value.previous.updater = value
            if value.box is not None:
                # Its uses are counted as those of a patch.
                reads = [each for each in reads if each[0] is not value.previous or not same_view(each[1], value.out)]
                reads.append((value.previous, View(value.out.buffer, 0, value.box.whole)))
        for source, view in reads:
            source.uses.append((value, view))
    return [value for value in values if value in needed]


def _is_fill(value: Value) -> bool:
    return value.entry is not None and value.previous is None and not value.sources


def _join(first: Value, count: int, buffer: Layout) -> bool:
    """Make patches of the updates that fill a new array, if one is most of it, as in padding or ghost cells."""
    assert first.previous is not None
    run = [first]
    while len(run) < count and (later := run[-1].updater) is not None:
        run.append(later)
    if not len(run) == count <= _MAX_JOINED or (first.previous.memory is not None and not _is_fill(first.previous)):
        return False
    entries = [each.entry for each in run if each.entry is not None]
    largest = box_of(max(entries, key=lambda entry: entry.site.work), buffer)
    if largest is None or any(view.buffer == entry.out.buffer for entry in entries for view in entry.reads):
        return False
    boxed = [found for entry in entries if (found := beside(entry, largest.whole))]
    if len(boxed) < count:
        return False
    for value, (entry, box) in zip(run, boxed, strict=True):
        previous, counted = value.previous, value.box is not None
        value.define(entry)
        value.box = box
        value.make_patch()
        if previous is not None and not counted:
            previous.uses.append((value, value.out))
    return True


def _restart(first: Value, values: list[Value]) -> None:
    """Give a run of updates new memory, if the old elements are a mere fill, or in place would need copies.

    Unless the program itself makes an array as large, new memory would raise its peak.
    """
    old = first.previous
    if old is None or old.memory is None:
        return
    rolled = any(reader.site.kind is Kind.MAP and reader.site.detail for reader, _ in old.uses)
    made = (each.site.out.nbytes for each in values if each.site.fresh and each.out.buffer != first.out.buffer)
    if _is_fill(old) or (rolled and max(made, default=0) >= old.memory.nbytes):
        first.box = old.updater = None
        first.previous = Value(None, None)
        first.memory = Memory(old.memory.nbytes)


def _replaces(entry: Entry, whole: Layout) -> bool:
    return entry.site.kind is Kind.MAP and entry.site.out.dense and entry.site.out.nbytes == whole.nbytes
