"""Splitting a large map into its interior, where no index wraps round or is clamped, and its edges.

The interior is a box, whose loads are plain enough to be wide and vectorized. The rounds of a map are independent, so
the two kernels may run in either order.
"""

import math

from baracuda._compiler.freezing import Part, used_terms
from baracuda._compiler.graph import Graph, Index, Term, combine
from baracuda._compiler.kernel import Form, Role
from baracuda._compiler.layout import Shape, intern
from baracuda._compiler.lowering import Conflict, Lowering, Write
from baracuda._compiler.target import ROW_END, Target
from baracuda._ops.table import OPS
from baracuda._rounding import round_up
from baracuda.dtypes import BOOL, INT64

_MOSTLY = 0.75
# Along the fastest axis the interior begins and ends at a multiple of this many bytes, if it is this many times longer.
_GRAIN_BYTES = 32
_MIN_GRAINS = 16
# On a CPU a second kernel is slow to compile, so a mere roll must be this many times larger to repay it.
_UNWRAP_SCALE = 256
# The ends of rows this long are too much of an array to visit again, a sector at a time, in another kernel.
_SHORT_ROW_BYTES = range(256, 16384)


def split(lowering: Lowering, writes: list[Write], target: Target) -> list[Part]:
    """Return the kernels that do the work of this one."""
    frame = lowering.frame
    size = math.prod(frame.shape)
    if frame.form is Form.MAP and not frame.inner and size >= target.split_from:
        ranges = _interior(lowering, writes, size >= _UNWRAP_SCALE * target.split_from or target.queued, target)
        if _MOSTLY * size <= math.prod(map(len, ranges)) < size:
            inside, edges = Lowering(frame, target), Lowering(frame, target)
            inside.loops = [inside.graph.variable(len(each)) for each in ranges]
            inside.variables = [Index(each.start, loop.terms) for each, loop in zip(ranges, inside.loops, strict=True)]
            edges.loops, edges.variables = _edges(edges.graph, writes[0], frame.shape, ranges)
            kept = {each.value for each in writes}
            try:
                return [(part, part.repeat(lowering, kept)) for part in (inside, edges)]
            except Conflict:
                pass  # two addresses that were seen to be equal no longer are
    return [(lowering, writes)]


def _interior(lowering: Lowering, writes: list[Write], unwrap: bool, target: Target) -> list[range]:
    shape = lowering.frame.shape
    ranges = [range(n) for n in shape]
    roles = (Role.CLAMP, Role.WRAP) if unwrap else (Role.CLAMP,)
    # Within the ranges, each of these terms is an axis's variable times a sign, plus a constant.
    plain: dict[Term, tuple[int, int, int]] = {
        loop.terms[0][0]: (axis, 1, 0) for axis, loop in enumerate(lowering.loops)
    }
    indirect = set()  # axes along which such a term is not simply the variable plus a constant
    for term in used_terms(writes):
        if term.role not in roles or term.index is None or len(term.index.terms) != 1:
            continue
        ((inner, scale),) = term.index.terms
        if inner not in plain or abs(scale) != 1:
            continue
        axis, sign, constant = plain[inner]
        if scale != 1 or inner.role is not Role.VARIABLE:
            indirect.add(axis)
        sign, constant = sign * scale, constant * scale + term.index.constant
        for shift in (0, term.extent) if term.role is Role.WRAP else (0,):
            low, high = sorted((sign * (shift - constant), sign * (shift + term.extent - 1 - constant)))
            narrowed = range(max(low, ranges[axis].start), min(high + 1, ranges[axis].stop))
            if len(narrowed) >= _MOSTLY * shape[axis]:
                ranges[axis], plain[term] = narrowed, (axis, sign, constant - shift)
                break

    largest = max(writes, key=lambda each: each.view.layout.nbytes)
    grain = _GRAIN_BYTES // largest.view.layout.dtype.itemsize
    for axis, loop in enumerate(lowering.loops):
        start, stop = ranges[axis].start, ranges[axis].stop
        if loop.terms[0] not in largest.address.index.terms:
            continue
        short = len(shape) > 1 and shape[axis] * largest.view.layout.dtype.itemsize in _SHORT_ROW_BYTES
        if target.keeps_row_ends and short and axis not in indirect and max(start, shape[axis] - stop) <= ROW_END:
            ranges[axis] = range(shape[axis])
        elif _MIN_GRAINS * grain <= stop - start < shape[axis]:
            ranges[axis] = range(round_up(start, grain), stop // grain * grain)
    return ranges


def _edges(graph: Graph, write: Write, shape: Shape, ranges: list[range]) -> tuple[list[Index], list[Index]]:
    """Return one loop over all that is outside the ranges, and where its rounds are along each axis.

    It goes through a slab for each axis: both ends of that axis, the ranges of those before, and all of those after.
    """
    slabs = [
        (axis, (*map(len, ranges[:axis]), n - len(ranges[axis]), *shape[axis + 1 :]))
        for axis, n in enumerate(shape)
        if len(ranges[axis]) < n
    ]
    loop = graph.variable(sum(math.prod(lengths) for _, lengths in slabs))
    count = graph.term(Role.POSITION, INT64, index=loop)
    chosen: list[Term] = []
    begin = 0
    for number, (axis, lengths) in enumerate(slabs):
        flat = graph.clamp(Index(-begin, loop.terms), math.prod(lengths))
        place = list(graph.unravel(flat, intern(write.view.layout.engine, INT64, lengths)))
        place[:axis] = (combine([(each, 1)], span.start) for each, span in zip(place[:axis], ranges, strict=False))
        place[axis] = graph.roll(place[axis], shape[axis] - ranges[axis].stop, shape[axis])
        if len(slabs) == 1:
            return [loop], place
        positions = [graph.term(Role.POSITION, INT64, index=each) for each in place]
        if number:
            first = graph.term(Role.FIXED, INT64, detail=(begin, number))
            earlier = graph.term(Role.APPLY, BOOL, (count, first), OPS["less"])
            pairs = zip(chosen, positions, strict=True)
            positions = [graph.term(Role.APPLY, INT64, (earlier, *pair), OPS["where"]) for pair in pairs]
        chosen = positions
        begin += math.prod(lengths)
    return [loop], [graph.lookup(each, n) for each, n in zip(chosen, shape, strict=True)]
