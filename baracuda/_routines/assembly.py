"""Writing arrays side by side into a new one, at a cost that stays low when there are thousands of them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import elementwise, primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import Fixed
from baracuda._array.operands import runs_kernels
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import MAX_DIMENSIONS, Layout, intern
from baracuda._ops.table import OPS
from baracuda._routines.arguments import relabel, with_length

# From this many, evenly spaced views of one array are copied as one. Fewer fuse better apart.
_LONG_RUN = 8
# From this many, small arrays share launches of one kernel. Generated kernels would need a compile for each length.
_MANY = 32
_SMALL = 1 << 14
_BATCH = 256  # whose addresses and widths fit the 4 KB of a kernel's arguments
_BEYOND_CACHE = 1 << 24
_SHORT_ROW = 1024  # bytes
_MOST_SELECTED = 6


class _Run(NamedTuple):
    first: DeviceArray
    repeats: int = 1
    step: int = 0  # in elements, from each view to the next


def assemble(parts: Sequence[DeviceArray], axis: int, layout: Layout) -> DeviceArray:
    """Return the new array, with the dense ``layout``, that holds the parts in turn along ``axis``."""
    if _has_short_uneven_rows(parts, axis, layout):
        return _selected(parts, axis, layout)
    result = elementwise.blank(layout)
    if not layout.size:
        return result
    runs = map(_Run, parts) if len(parts) < _LONG_RUN else _batched(_runs(parts), axis, layout)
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


def _has_short_uneven_rows(parts: Sequence[DeviceArray], axis: int, layout: Layout) -> bool:
    """Whether a kernel for each part would leave gaps that a GPU must read from memory, to write beside them."""
    if layout.nbytes < _BEYOND_CACHE or len(parts) > _MOST_SELECTED or len(layout.shape) == MAX_DIMENSIONS:
        return False
    row = layout.shape[axis] * layout.strides[axis] * layout.dtype.itemsize
    uneven = len({part.shape for part in parts if part.size}) > 1
    return uneven and row <= _SHORT_ROW and layout.c_contiguous and runs_kernels(parts[0])


def _selected(parts: Sequence[DeviceArray], axis: int, layout: Layout) -> DeviceArray:
    """Return the parts joined by one map, in which each element loads from all of them and keeps its own."""
    places = primitives.positions(layout.engine, (layout.shape[axis],) + (1,) * (len(layout.shape) - axis - 1))
    result, start = None, 0
    for part in (part for part in parts if part.size):
        length, strides = part.shape[axis], part._layout.strides
        within = elementwise.apply(OPS["subtract"], (places, Fixed(start)))
        nearest = elementwise.apply(OPS["clip"], (within, Fixed(0), Fixed(length - 1)))
        source = part._layout.restride((*layout.shape, length), (*with_length(strides, axis, 0), strides[axis]))
        loaded = primitives.gather(part._view(source, flags=READ_ONLY), (nearest,))
        if loaded.dtype != layout.dtype:
            loaded = elementwise.copy(loaded, layout)
        reached = elementwise.apply(OPS["greater_equal"], (places, Fixed(start)))
        result = loaded if result is None else elementwise.apply(OPS["where"], (reached, loaded, result))
        start += length
    assert result is not None
    return relabel(result, layout)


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


_JOIN = Procedure("join", _join_on_host, _join_on_cuda)
