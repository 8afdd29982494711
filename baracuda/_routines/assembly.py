"""Writing arrays side by side into a new one, at a cost that stays low when there are thousands of them."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import elementwise, primitives
from baracuda._array.core import READ_ONLY, DeviceArray, record, record_write
from baracuda._array.operands import runs_kernels
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import MAX_DIMENSIONS, Layout, intern
from baracuda._compiler.site import Input, Kind, Site, Source
from baracuda._ops.table import OPS
from baracuda._routines.arguments import CACHE_SIZE, with_length

# From this many, evenly spaced views of one array are copied as one. Fewer fuse better apart.
_LONG_RUN = 8
# From this many, small arrays share launches of one kernel. Generated kernels would need a compile for each length.
_MANY = 32
_SMALL = 1 << 14
_BATCH = 256  # whose addresses and widths fit the 4 KB of a kernel's arguments
_BEYOND_CACHE = 1 << 24
_SHORT_ROW = 1024  # bytes
_MOST_INTERLEAVED = 32


class _Run(NamedTuple):
    first: DeviceArray
    repeats: int = 1
    step: int = 0  # in elements, from each view to the next


def assemble(parts: Sequence[DeviceArray], axis: int, layout: Layout) -> DeviceArray:
    """Return the new array, with the dense ``layout``, that holds the parts in turn along ``axis``."""
    if _has_short_uneven_rows(parts, axis, layout):
        return _interleaved(parts, axis, layout)
    result = elementwise.blank(layout)
    if not layout.size:
        return result
    if len(parts) < _LONG_RUN:
        return write_parts(result, parts, places_of(axis, layout, *[part._layout for part in parts]))
    runs = _batched(_runs(parts), axis, layout)
    earlier, stride, start = (slice(None),) * axis, layout.strides[axis], 0
    for first, repeats, step in runs:
        length = first.shape[axis]
        if repeats == 1:
            result[(*earlier, slice(start, start + length))] = first
        else:
            shape = (repeats, *first.shape)
            source = first._view(first._layout.restride(shape, (step, *first._layout.strides)), flags=READ_ONLY)
            target = layout.restride(shape, (length * stride, *layout.strides))
            elementwise.assign(result._view(target, start * stride * layout.dtype.itemsize), source)
        start += repeats * length
    return result


def pile(arrays: Sequence[DeviceArray], axis: int, layout: Layout) -> DeviceArray:
    """As ``assemble``, for arrays of one layout, each of which is one step along ``axis``."""
    part, count = with_axis(arrays[0]._layout, axis), len(arrays)
    if count >= _LONG_RUN:
        buffers = tuple([each._buffer for each in arrays])
        apart = count - len(set(buffers)) < _LONG_RUN - 1
        batched = _MANY <= count <= _BATCH and part.c_contiguous and 0 < part.size <= _SMALL
        if apart and batched and layout.c_contiguous and layout.dtype == part.dtype:
            site = primitives.call_site(_JOIN, layout, (part,) * count, axis)
            return record(site, buffers, (0, *[each._offset for each in arrays]), ())
        if not apart or count >= _MANY:
            return assemble([each._view(part, flags=READ_ONLY) for each in arrays], axis, layout)
    return write_parts(elementwise.blank(layout), arrays, places_of(axis, layout, *(part,) * count))


@functools.lru_cache(CACHE_SIZE)
def with_axis(layout: Layout, axis: int) -> Layout:
    """Return the layout with a new axis of length one."""
    shape, strides = layout.shape, layout.strides
    return layout.restride((*shape[:axis], 1, *shape[axis:]), (*strides[:axis], 0, *strides[axis:]))


def are_alike(arrays: Sequence[Any]) -> bool:
    """Whether there are some items, and all are ordinary arrays of one layout."""
    if not arrays or type(arrays[0]) is not DeviceArray:
        return False
    layout = arrays[0]._layout
    for each in arrays:  # noqa: SIM110 (a generator would take three times as long)
        if type(each) is not DeviceArray or each._layout is not layout:
            return False
    return True


@functools.lru_cache(CACHE_SIZE)
def places_of(axis: int, whole: Layout, *parts: Layout) -> tuple[tuple[Site, int], ...]:
    """Return the site that writes each part, and the offset at which it does."""
    places, start = [], 0
    for part in parts:
        target, inputs = whole.restride(part.shape, whole.strides), (Input(Source.ARRAY, whole.dtype),)
        places.append((Site(Kind.MAP, OPS["copy"], target, inputs, (part,), fresh=False), start))
        start += part.shape[axis] * whole.strides[axis] * whole.dtype.itemsize
    return tuple(places)


def write_parts(result: DeviceArray, parts: Sequence[DeviceArray], places: Sequence[tuple[Site, int]]) -> DeviceArray:
    for part, (site, offset) in zip(parts, places, strict=True):
        if site.work:
            record_write(site, result._buffer, (part._buffer,), (offset, part._offset), ())
    return result


def _has_short_uneven_rows(parts: Sequence[DeviceArray], axis: int, layout: Layout) -> bool:
    """Whether a kernel for each part would leave gaps that a GPU must read from memory, to write beside them."""
    if layout.nbytes < _BEYOND_CACHE or len(parts) > _MOST_INTERLEAVED or not layout.c_contiguous:
        return False
    row = layout.shape[axis] * layout.strides[axis] * layout.dtype.itemsize
    return row <= _SHORT_ROW and len({part.shape for part in parts if part.size}) > 1 and runs_kernels(parts[0])


def _interleaved(parts: Sequence[DeviceArray], axis: int, layout: Layout) -> DeviceArray:
    dense = [(part, intern(layout.engine, layout.dtype, part.shape)) for part in parts if part.size]
    pieces = [
        part if part.dtype == own.dtype and part._layout.c_contiguous else elementwise.copy(part, own)
        for part, own in dense
    ]
    return primitives.call(_JOIN_ROWS, layout, pieces, axis)


def _runs(parts: Sequence[DeviceArray]) -> Iterator[_Run]:
    start = 0
    while start < len(parts):
        first, stop = parts[start], start + 1
        step = parts[stop]._offset - first._offset if stop < len(parts) else 0
        while (
            stop < len(parts)
            and parts[stop]._buffer is first._buffer
            and parts[stop]._layout is first._layout
            and parts[stop]._offset == first._offset + (stop - start) * step
        ):
            stop += 1
        if stop - start >= _LONG_RUN and not step % first.itemsize and first.ndim < MAX_DIMENSIONS:
            yield _Run(first, stop - start, step // first.itemsize)
            start = stop
        else:
            yield _Run(first)
            start += 1


def _batched(runs: Iterator[_Run], axis: int, whole: Layout) -> Iterator[_Run]:
    """Replace each long stretch of small, contiguous arrays of one dtype by a few that hold them joined."""

    def batch_dtype(run: _Run) -> str:
        layout = run.first._layout
        return layout.dtype.char if run.repeats == 1 and layout.c_contiguous and layout.size <= _SMALL else ""

    for small, group in itertools.groupby((run for run in runs if run.first.size), batch_dtype):
        stretch = list(group)
        if not small or len(stretch) < _MANY:
            yield from stretch
            continue
        for start in range(0, len(stretch), _BATCH):
            pieces = [run.first for run in stretch[start : start + _BATCH]]
            shape = with_length(whole.shape, axis, sum(piece.shape[axis] for piece in pieces))
            yield _Run(primitives.call(_JOIN, intern(whole.engine, pieces[0].dtype, shape), pieces, axis))


def _join_on_host(out: np.ndarray, *operands: Any) -> None:
    np.concatenate(operands[:-1], operands[-1], out)


def _join_on_cuda(gpu: Any, out: Layout, *operands: Any) -> Task:
    from baracuda._backends.cuda.join import plan_join

    return plan_join(gpu, out, operands[:-1], operands[-1], _BATCH)


def _join_rows_on_cuda(gpu: Any, out: Layout, *operands: Any) -> Task:
    from baracuda._backends.cuda.join import plan_join_rows

    return plan_join_rows(gpu, out, operands[:-1], operands[-1])


_JOIN = Procedure("join", _join_on_host, _join_on_cuda)
_JOIN_ROWS = Procedure("join rows", _join_on_host, _join_rows_on_cuda)
