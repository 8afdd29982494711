"""A segment as values: each write makes a new one, so that a read names exactly what it sees."""

from baracuda._compiler.layout import Layout, may_overlap
from baracuda._compiler.segment import Entry, Existing, Segment, View
from baracuda._compiler.site import Kind, Site, Source
from baracuda._compiler.target import Target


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
        "border",
        "entry",
        "inline",
        "memory",
        "previous",
        "reason",
        "required",
        "sources",
        "updated_at",
        "uses",
    )

    def __init__(self, entry: Entry | None, memory: Memory | None, sources: tuple["Value", ...] = ()) -> None:
        self.entry = entry  # None for what was there before the segment
        self.memory = memory  # None for a buffer that nothing has been written to
        self.sources = sources  # what each of the entry's reads sees
        self.previous: Value | None = None  # what it updates, if the entry does not give every element
        self.uses: list[tuple[Value, View]] = []
        self.updated_at = -1  # the position of the entry that updates it, if one does
        self.inline = False  # whether its readers compute it for themselves
        self.required = False  # whether it must reach memory even if no other kernel loads it
        self.border: list[View] | None = None  # for an update into new memory: the parts to carry over
        self.reason = ""  # why it is not inline

    @property
    def site(self) -> Site:
        assert self.entry is not None
        return self.entry.site

    @property
    def position(self) -> int:
        return -1 if self.entry is None else self.entry.position

    @property
    def out(self) -> View:
        assert self.entry is not None
        return self.entry.out

    def reads(self) -> list[tuple["Value", View]]:
        return [] if self.entry is None else list(zip(self.sources, self.entry.reads, strict=True))

    def loads(self) -> list[tuple["Value", View]]:
        """Return what is read from memory to compute it, through all that is inline."""
        return loads_of(self.reads())


def loads_of(reads: list[tuple[Value, View]]) -> list[tuple[Value, View]]:
    found: dict[tuple[Value, View], None] = {}
    seen = set()
    stack = list(reads)
    while stack:
        source, view = stack.pop()
        if not source.inline:
            found[source, view] = None
        elif source not in seen:
            seen.add(source)
            stack += source.reads()
    return [(source, view) for source, view in found if source.memory is not None]


def overlap(a: View, b: View) -> bool:
    return may_overlap(a.layout, a.offset, b.layout, b.offset)


def same_view(a: View, b: View) -> bool:
    return a.offset == b.offset and a.layout.dtype == b.layout.dtype and a.layout.same_elements(b.layout)


def number_values(
    segment: Segment, entries: list[Entry], kept: set[int], target: Target
) -> tuple[list[Value], dict[int, Value], dict[int, Layout]]:
    """Return the values that matter in order, each buffer's last value, and the buffers whose memory may change."""
    current = {
        each.number: Value(None, None if each.alignment is None else Memory(each.layout.nbytes, each))
        for each in segment.existing
    }
    movable = {each.number: each.layout for each in segment.existing if not each.pinned and not each.windowed}
    rewritten = {entry.out.buffer for entry in entries if not entry.site.fresh}
    known: dict[object, Value] = {}
    values = []
    for entry in entries:
        site, buffer = entry.site, entry.out.buffer
        value = Value(entry, Memory(site.out.nbytes), tuple(current[view.buffer] for view in entry.reads))
        if site.fresh:
            movable[buffer] = site.out
            if buffer not in rewritten and all(each.source is not Source.SCALAR for each in site.inputs):
                twin = known.setdefault((site, value.sources, tuple(view.offset for view in entry.reads)), value)
                if twin is not value and buffer not in kept:
                    current[buffer] = twin
                    continue
        elif buffer not in movable or not _replaces(entry, movable[buffer]) or target.opaque(site):
            value.previous = current[buffer]
            value.memory = value.previous.memory or Memory(movable[buffer].nbytes)
        current[buffer] = value
        values.append(value)

    needed = {current[buffer] for buffer in kept}
    for value in needed:
        value.required = True
    for value in reversed(values):
        if value in needed:
            needed.update(value.sources)
            if value.previous is not None:
                needed.add(value.previous)
                value.previous.updated_at = value.position
            for source, view in value.reads():
                source.uses.append((value, view))
    return [value for value in values if value in needed], current, movable


def _replaces(entry: Entry, whole: Layout) -> bool:
    return entry.site.kind is Kind.MAP and entry.site.out.dense and entry.site.out.nbytes == whole.nbytes
