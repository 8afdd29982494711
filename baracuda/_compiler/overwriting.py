"""What a segment's assignments to parts of an array add up to."""

from typing import NamedTuple

from baracuda._compiler.layout import Layout, Shape, overlaps_itself
from baracuda._compiler.segment import Entry, View, overlap, same_view, window_of
from baracuda._compiler.site import Kind, Source
from baracuda._compiler.target import Target

# How many updates of one buffer are compared with each other.
MAX_PARTS = 32
# An update that covers this share of its buffer may write new memory, and carry the rest over.
_MOSTLY = 0.75


class Box(NamedTuple):
    """Where a view lies in its buffer, which is seen as ``whole``, with the same axes."""

    whole: Layout
    starts: Shape
    lengths: Shape


def is_pointwise(entry: Entry, target: Target) -> bool:
    site = entry.site
    return site.kind is Kind.MAP and not site.detail and not target.opaque(site)


def box_of(entry: Entry, buffer: Layout) -> Box | None:
    """Return the box that an update writes, if it is one, and covers most of the buffer."""
    part = entry.out
    layout = part.layout
    if layout.dtype != buffer.dtype or layout.size < _MOSTLY * buffer.size or window_of(part.offset):
        return None
    axes = sorted((axis for axis, n in enumerate(layout.shape) if n > 1), key=lambda axis: -layout.strides[axis])
    if not axes or layout.strides[axes[-1]] != 1 or part.offset % layout.dtype.itemsize:
        return None
    if any(each.source is Source.POSITION for each in entry.site.inputs):
        return None
    shape, starts = list(layout.shape), [0] * len(layout.shape)
    span = buffer.size
    for axis in axes:
        stride = layout.strides[axis]
        shape[axis], starts[axis] = span // stride, part.offset // layout.dtype.itemsize % span // stride
        if span % stride or starts[axis] + layout.shape[axis] > shape[axis]:
            return None
        span = stride
    return Box(layout.restride(tuple(shape), layout.strides), tuple(starts), layout.shape)


def beside(entry: Entry, whole: Layout) -> tuple[Entry, Box] | None:
    """Return an update with the axes of another's ``Box.whole``, and its own box, if it writes one."""
    part = entry.out
    layout, (flat, stray) = part.layout, divmod(part.offset, whole.dtype.itemsize)
    steps = [stride if n > 1 else None for stride, n in zip(whole.strides, whole.shape, strict=True)]
    own = {layout.strides[axis]: axis for axis, n in enumerate(layout.shape) if n > 1}
    if stray or layout.dtype != whole.dtype or not own.keys() <= set(steps) or window_of(part.offset):
        return None
    if any(each.source is Source.POSITION for each in entry.site.inputs):
        return None
    lengths = tuple(layout.shape[own[step]] if step in own else 1 for step in steps)
    starts = tuple(flat // step % n if step else 0 for step, n in zip(steps, whole.shape, strict=True))
    if any(start + length > n for start, length, n in zip(starts, lengths, whole.shape, strict=True)):
        return None

    def aligned(view: View) -> View:
        strides = tuple(view.layout.strides[own[step]] if step in own else 0 for step in steps)
        return view._replace(layout=view.layout.restride(lengths, strides))

    return entry._replace(out=aligned(part), reads=tuple(map(aligned, entry.reads))), Box(whole, starts, lengths)


def without_overwritten(entries: list[Entry], target: Target) -> list[Entry]:
    """Drop each ``a[k] = b`` that a later assignment to ``a[k]`` undoes. What reads it meanwhile reads ``b``."""
    rewritten = {entry.out.buffer for entry in entries if not entry.site.fresh}
    result: dict[int, Entry] = {}
    # By buffer: its latest update, if that is such a copy, and the entries that have read the copy since.
    copies: dict[int, tuple[Entry, list[int]]] = {}
    for entry in entries:
        site, out = entry.site, entry.out
        result[entry.position] = entry
        for view in entry.reads:
            if view.buffer in copies and overlap(view, (copy := copies[view.buffer])[0].out):
                if same_view(view, copy[0].out) and site.kind is Kind.MAP and not target.opaque(site):
                    copy[1].append(entry.position)
                else:
                    del copies[view.buffer]
        if site.fresh:
            continue
        earlier, readers = copies.pop(out.buffer, (None, []))
        if not is_pointwise(entry, target):
            continue
        if earlier is not None and same_view(out, earlier.out):
            del result[earlier.position]
            for position in readers:
                reads = (
                    earlier.reads[0] if view.buffer == out.buffer and same_view(view, out) else view
                    for view in result[position].reads
                )
                result[position] = result[position]._replace(reads=tuple(reads))
        source = entry.reads[0] if site.op.name == "copy" and entry.reads else None
        if source and source.buffer not in rewritten and source.layout.dtype == site.result == out.layout.dtype:
            copies[out.buffer] = entry, []
    return list(result.values())


def covers(entries: list[Entry], buffers: dict[int, Layout], target: Target) -> dict[int, int]:
    """Return the length of each run of updates that together replace a buffer, by the position of the first.

    Whatever reads the buffer during a run sees either just what was there before, or just one of the updates.
    """
    found = {}
    runs: dict[int, tuple[int, list[View]]] = {}
    for entry in entries:
        for view in entry.reads:
            parts = runs[view.buffer][1] if view.buffer in runs else ()
            if any(overlap(view, part) and not same_view(view, part) for part in parts):
                del runs[view.buffer]
        out = entry.out
        if entry.site.fresh or out.buffer not in buffers:
            continue
        first, parts = runs.pop(out.buffer, (entry.position, []))
        whole = buffers[out.buffer]
        if not is_pointwise(entry, target) or len(parts) >= MAX_PARTS or overlaps_itself(out.layout):
            continue
        if any(overlap(out, part) for part in parts):
            first, parts = entry.position, []
        parts.append(out)
        if sum(part.layout.nbytes for part in parts) < whole.nbytes:
            runs[out.buffer] = first, parts
        elif len(parts) > 1:
            found[first] = len(parts)
    return found
