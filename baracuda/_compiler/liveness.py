"""Which live values a segment stores, and which it leaves pending."""

import dataclasses
from collections import Counter
from typing import NamedTuple

from baracuda._compiler.segment import Demand, Entry, Segment
from baracuda._compiler.site import Kind
from baracuda._compiler.target import SHORT_REDUCTION, Target
from baracuda._ops.table import OPS

# The copy that ``x[mask]`` records in case its operands change. Most of it may never be needed, and none is timed.
PRECAUTION = dataclasses.replace(OPS["copy"])

# A value with fewer elements than this costs less to store than to keep track of.
PARK_FROM = 1 << 14
_MAX_STEPS = 32
# A value is "expanding" if it is this many times the size of what it is computed from.
EXPANSION = 4
# More live results of one site than this are a loop's history. Each would be recomputed from many rounds before.
_MAX_ALIKE = 8


class Parked(NamedTuple):
    buffer: int
    positions: tuple[int, ...]  # the entries that compute it
    expanding: bool
    read: bool


class _Closure(NamedTuple):
    positions: frozenset[int]
    leaves: dict[int, int]  # the bytes read from each buffer that must be in memory


def decide(segment: Segment, entries: list[Entry], target: Target) -> tuple[set[int], list[Parked]]:
    """Return the buffers that must hold their last value afterwards, and the live ones that need not."""
    pinned = {each.number for each in segment.existing if each.pinned}
    kept = {number for number, live in enumerate(segment.live) if live} | pinned | set(segment.wanted)
    if all(entry.site.out.size < PARK_FROM for entry in entries):
        return kept, []

    least = segment.demand is Demand.LEAST
    sizes = {entry.out.buffer: entry.site.out.nbytes for entry in entries if entry.site.fresh}
    sizes |= {each.number: each.layout.nbytes for each in segment.existing}
    unsafe = pinned | {each.number for each in segment.existing if each.alignment is None}
    rewritten = {entry.out.buffer: entry.position for entry in entries if not entry.site.fresh}
    read = {view.buffer for entry in entries for view in entry.reads}
    stored_loops = {entry.site.work for entry in entries if entry.out.buffer in segment.wanted and not _shrinks(entry)}
    alike = Counter(entry.site for entry in entries if entry.out.buffer in kept and entry.out.buffer in read)

    closures: dict[int, _Closure] = {}
    parked = []
    for entry in entries:
        site, buffer = entry.site, entry.out.buffer
        if buffer in rewritten or buffer in segment.wanted or site.out.size < PARK_FROM:
            continue
        if not least and (target.opaque(site) or not _recomputable(entry)):
            continue
        closure = _close(entry, closures)
        if any(leaf in unsafe or rewritten.get(leaf, -1) > min(closure.positions) for leaf in closure.leaves):
            continue
        if len(closure.positions) > _MAX_STEPS and not least:
            continue
        if buffer in kept:
            size = site.out.nbytes
            reads = sum(min(amount, sizes[leaf]) for leaf, amount in closure.leaves.items())
            orphaned = sum(sizes[leaf] for leaf in closure.leaves if not segment.live[leaf])
            expanding = EXPANSION * max(reads, orphaned) <= size
            # Of a selection's values only a few may be picked, so they count as a large intermediate.
            selected = site.out.dtype.kind != "b" and orphaned <= size and _is_selection(closure, entries)
            if least or selected:
                stays = True
            elif alike[site] > _MAX_ALIKE:
                stays = False
            elif expanding:
                stays = buffer in read or segment.demand is Demand.USUAL
            else:
                # Beside a result of its size it is one more output of the same loop, which beats reading several
                # inputs again. Anywhere else, storing it would add a pass.
                allowed = 1.25 if site.work in stored_loops else 4
                stays = segment.demand is Demand.USUAL and buffer in read and 4 * orphaned <= size
                stays = stays and reads <= allowed * size and site.out.size >= PARK_FROM * target.park_scale
            if not stays:
                continue
            kept.remove(buffer)
            kept.update(closure.leaves)
            parked.append(
                Parked(buffer, tuple(sorted(closure.positions)), expanding or selected, buffer in read or selected)
            )
        closures[buffer] = closure
    return kept, parked


def _is_selection(closure: _Closure, entries: list[Entry]) -> bool:
    sites = (entries[position].site for position in closure.positions)
    return any(site.op is PRECAUTION and site.out.dtype.kind != "b" for site in sites)


def _shrinks(entry: Entry) -> bool:
    return entry.site.out.size < entry.site.work


def _recomputable(entry: Entry) -> bool:
    site = entry.site
    return site.kind is Kind.MAP or (site.kind is Kind.REDUCE and site.work <= SHORT_REDUCTION * site.out.size)


def _close(entry: Entry, closures: dict[int, _Closure]) -> _Closure:
    positions = {entry.position}
    leaves: dict[int, int] = {}
    for view in entry.reads:
        inner = closures.get(view.buffer)
        if inner is None:
            inner = _Closure(frozenset(), {view.buffer: view.layout.distinct * view.layout.dtype.itemsize})
        positions |= inner.positions
        for leaf, amount in inner.leaves.items():
            leaves[leaf] = max(amount, leaves.get(leaf, 0))
    return _Closure(frozenset(positions), leaves)
