"""A run of tape entries with its buffers replaced by numbers: the planner's input, and the plan cache's key."""

import enum
from typing import NamedTuple

from baracuda._compiler.layout import Layout, may_overlap
from baracuda._compiler.site import Site, count_scalars

ALIGNMENT = 16  # a plan knows each address modulo this, which is the widest load


class Demand(enum.IntEnum):
    """How much of what is live, but was not asked for, should be computed."""

    LEAST = 0  # memory is short
    USUAL = 1
    ALL = 2  # all but intermediates that are far larger than their inputs


class Existing(NamedTuple):
    """A buffer that is older than the segment."""

    number: int
    layout: Layout
    alignment: int | None  # its address modulo ALIGNMENT; None if it has no memory yet
    pinned: bool  # others hold its address
    windowed: bool  # its offsets count from some place within it, so its ends are not known


class View(NamedTuple):
    buffer: int
    offset: int  # in bytes
    layout: Layout


# A view whose place is known only at launch is in a window. Its offset is this times the window's number, plus its
# distance from the window's base, which is a multiple of ALIGNMENT. See ``_engine/windows.py``.
WINDOW = 1 << 56


def window_of(offset: int) -> int:
    """Return the number of the window that an offset is in, or 0."""
    return (offset + WINDOW // 2) // WINDOW


def overlap(a: View, b: View) -> bool:
    """Whether two views of one buffer might share a byte."""
    if abs(a.offset - b.offset) > WINDOW // 2:
        return True
    return may_overlap(a.layout, a.offset, b.layout, b.offset)


def same_view(a: View, b: View) -> bool:
    return a.offset == b.offset and a.layout.dtype == b.layout.dtype and a.layout.same_elements(b.layout)


class Entry(NamedTuple):
    position: int
    site: Site
    out: View
    reads: tuple[View, ...]
    first_scalar: int  # where its scalars begin, among the segment's

    @property
    def scalars(self) -> range:
        """Their numbers."""
        return range(self.first_scalar, self.first_scalar + count_scalars(self.site.inputs))


class Segment(NamedTuple):
    sites: tuple[Site, ...]
    outputs: tuple[int, ...]
    inputs: tuple[int, ...]  # of all entries, end to end
    offsets: tuple[int, ...]  # of each entry's output and inputs, end to end; empty if all are zero
    existing: tuple[Existing, ...]
    live: tuple[bool, ...]  # by buffer: whether anything can still read it
    wanted: tuple[int, ...]  # buffers that must have memory afterwards
    demand: Demand

    def entries(self) -> list[Entry]:
        inputs = iter(self.inputs)
        offsets = iter(self.offsets)
        entries = []
        scalars = 0
        for position, (site, output) in enumerate(zip(self.sites, self.outputs, strict=True)):
            out = View(output, next(offsets, 0), site.out)
            reads = tuple(View(next(inputs), next(offsets, 0), layout) for layout in site.layouts)
            entries.append(Entry(position, site, out, reads, scalars))
            scalars += count_scalars(site.inputs)
        return entries
