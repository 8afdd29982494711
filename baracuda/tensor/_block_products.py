"""Contracting block-sparse tensors.

The host matches the blocks. Pairs of the same two shapes become one batched contraction, with a row for each block of
the result; the pairs that add to a block are one more mode to sum over. So no sum needs atomics, and each has one
order.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._array.primitives import accumulator
from baracuda._compiler.layout import Shape, intern
from baracuda._engine.engine import Engine
from baracuda._rounding import ceil_div
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import cast
from baracuda._routines.networks import Plan, diagonal
from baracuda._routines.pairwise import Labels, contract
from baracuda.dtypes import DType
from baracuda.errors import ShapeError
from baracuda.tensor._block_sparse import BlockSparseTensor, from_blocks_of, wrap
from baracuda.tensor._blocks import Pattern, Places, distinct_rows, grouped, packed_strides, rank_rows

# A block is copied for each pair that it is in. This many elements at a time fill a GPU, and bound the memory.
_GATHERED = 1 << 26
_SCHEDULES_KEPT = 16
# Labels that no mode has.
_ROW, _PAIR = 1 << 40, 1 << 41
_SCALAR = Pattern((), np.zeros((1, 0), np.int64))


class _Stack(NamedTuple):
    places: Places
    shape: Shape

    def read(self, data: DeviceArray) -> DeviceArray:
        return self.places.read(data, self.shape, packed_strides(self.shape))


class _Batch(NamedTuple):
    a: _Stack
    b: _Stack
    out: _Stack
    adds: bool  # whether an earlier batch wrote any of these blocks


class _Schedule(NamedTuple):
    pattern: Pattern
    batches: list[_Batch]


class _Step(NamedTuple):
    """All that a schedule depends on."""

    engine: Engine
    a: Pattern
    b: Pattern
    left: Labels
    right: Labels
    labels: Labels
    target: Pattern | None


def contract_blocks(
    plan: Plan, tensors: Sequence[Any], target: BlockSparseTensor | None, dtype: DType, kept: dict[int, Any]
) -> BlockSparseTensor:
    """Return the product, in ``dtype``'s accumulator. It has the blocks of ``target``, or else all that pairs give.

    ``kept`` holds each step's schedule from one call to the next.
    """
    equation, wide = plan.equation, accumulator(dtype)
    sections = _sections(plan, tensors, target)
    pending = {
        number: (_as_sparse(tensor, [sections[label] for label in term], dtype), term)
        for number, (tensor, term) in enumerate(zip(tensors, equation.terms, strict=True))
    }
    engine, steps = pending[0][0]._data._layout.engine, plan.steps
    if not steps:
        pending[-1], steps = (wrap(_SCALAR, full(intern(engine, wide, (1,)), 1)), ()), ((0, -1),)
    for number, (i, j) in enumerate(steps, len(tensors)):
        (a, left), (b, right) = pending.pop(i), pending.pop(j)
        # The plan leaves out modes of length one, whose one section is 0 in every block.
        needed = {*equation.output, *(label for _, term in pending.values() for label in term)}
        labels = tuple([label for label in dict.fromkeys((*plan.terms[number], *left, *right)) if label in needed])
        wanted = None if target is None or pending else target._pattern
        step = _Step(engine, a._pattern, b._pattern, left, right, labels, wanted)
        known = kept.get(number)
        if known is None or known[0] != step:
            known = kept[number] = step, _schedule(step)
        result = _run(step, known[1], a._data, b._data, wide)
        pending[number] = result, labels
    return result


def _sections(plan: Plan, tensors: Sequence[Any], target: BlockSparseTensor | None) -> dict[int, Shape]:
    """Return how each mode is cut. One that only dense operands have is whole."""
    equation = plan.equation
    shapes = [tuple([plan.lengths[label] for label in term]) for term in (*equation.terms, equation.output)]
    found: dict[int, Shape] = {}
    for tensor, term, shape in zip((*tensors, target), (*equation.terms, equation.output), shapes, strict=True):
        if tensor is not None and tensor.shape != shape:
            raise ShapeError(f"a block-sparse contraction does not broadcast: shape {tensor.shape} must be {shape}")
        if isinstance(tensor, BlockSparseTensor):
            for label, lengths in zip(term, tensor.sections, strict=True):
                if found.setdefault(label, lengths) != lengths:
                    raise ShapeError(
                        f"{equation.describe(label)} is cut into sections {found[label]} in one place, "
                        f"and {lengths} in another"
                    )
    return {label: (n,) if n else () for label, n in plan.lengths.items()} | found


def _as_sparse(tensor: Any, sections: list[Shape], dtype: DType) -> BlockSparseTensor:
    if isinstance(tensor, BlockSparseTensor):
        return wrap(tensor._pattern, cast(tensor._data, dtype, copy=False))
    grid = tuple(map(len, sections))
    everywhere = np.indices(grid, np.int64).reshape(len(grid), math.prod(grid)).T
    return from_blocks_of(cast(tensor, dtype, copy=False), Pattern(tuple(sections), everywhere))


def _run(step: _Step, schedule: _Schedule, a: DeviceArray, b: DeviceArray, dtype: DType) -> BlockSparseTensor:
    data = full(check_fits(intern(step.engine, dtype, (schedule.pattern.size,))), 0)
    terms = (_ROW, _PAIR, *step.left), (_ROW, _PAIR, *step.right)
    left, right = (tuple(dict.fromkeys(term)) for term in terms)
    for batch in schedule.batches:
        stacks = diagonal(batch.a.read(a), terms[0]), diagonal(batch.b.read(b), terms[1])
        product = contract(*stacks, left, right, (_ROW, *step.labels), dtype, None)
        places, shape = batch.out
        places.write(data, shape, packed_strides(shape), batch.out.read(data) + product if batch.adds else product)
    return wrap(schedule.pattern, data)


@functools.lru_cache(_SCHEDULES_KEPT)
def _schedule(step: _Step) -> _Schedule:
    engine, a, b, left, right, labels, target = step
    in_a, in_b = _pairs(a.coordinates, b.coordinates, left, right)
    columns = [(left + right).index(label) for label in labels]
    places = np.hstack((a.coordinates[in_a], b.coordinates[in_b]))[:, columns]
    sections = tuple([(a.sections + b.sections)[column] for column in columns])
    pattern = target or Pattern(sections, distinct_rows(places))
    pairs, in_out = _matches(places, pattern.coordinates)
    in_a, in_b = in_a[pairs], in_b[pairs]

    batches, written = [], np.zeros(len(pattern.coordinates), bool)
    for group in grouped(a.kinds[in_a] * len(b.kinds) + b.kinds[in_b]):
        members = (a, in_a), (b, in_b), (pattern, in_out)
        shapes = [each.block_shape(numbers[group[0]]) for each, numbers in members]
        for table in _rectangles(group, in_out[group]):
            height = max(1, _GATHERED // (table.shape[1] * max(map(math.prod, shapes))))
            for rows in np.array_split(table, ceil_div(len(table), height)):
                blocks = in_out[rows[:, 0]]
                starts = a.starts[in_a[rows]], b.starts[in_b[rows]], pattern.starts[blocks]
                first, second, out = map(_Stack, [Places(each, engine) for each in starts], shapes)
                batches.append(_Batch(first, second, out, bool(written[blocks].any())))
                written[blocks] = True
    return _Schedule(pattern, batches)


def _pairs(a: np.ndarray, b: np.ndarray, left: Labels, right: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of the two blocks in each pair whose coordinates agree wherever their labels do."""
    shared = [label for label in dict.fromkeys(left) if label in right]
    numbers, keys = [], []
    for table, term in (a, left), (b, right):
        numbers.append(np.flatnonzero((table == table[:, [term.index(label) for label in term]]).all(1)))
        keys.append(table[numbers[-1]][:, [term.index(label) for label in shared]])
    in_a, in_b = _matches(*keys)
    return numbers[0][in_a], numbers[1][in_b]


def _matches(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, sorted, every ``i`` and ``j`` for which ``a[i]`` and ``b[j]`` are equal rows."""
    ours, theirs = np.split(rank_rows(np.vstack((a, b))), [len(a)])
    order = np.argsort(theirs, kind="stable")
    first = np.searchsorted(theirs[order], ours)
    counts = np.searchsorted(theirs[order], ours, "right") - first
    return np.repeat(np.arange(len(a)), counts), order[np.repeat(first, counts) + _counting(counts)]


def _counting(counts: np.ndarray) -> np.ndarray:
    """Return ``range(count)`` for each count, end to end."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def _rectangles(pairs: np.ndarray, blocks: np.ndarray) -> Iterator[np.ndarray]:
    """Lay the pairs out in a few tables, in each of which a row adds to one block, and no two rows to the same."""
    pairs = pairs[np.argsort(blocks, kind="stable")]
    counts = np.unique(blocks, return_counts=True)[1]
    widths = np.repeat(counts, counts)
    if len(np.unique(counts)) > int(np.bitwise_or.reduce(counts)).bit_count():
        # Each count is then split into its powers of two. A pair's is the highest bit in which its place differs.
        widths = 1 << (np.frexp(widths ^ _counting(counts))[1].astype(np.int64) - 1)
    for members in grouped(widths):
        yield pairs[members].reshape(-1, widths[members[0]])
