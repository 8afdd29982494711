"""The CUDA schedule that serves any map or scatter, and the choice of a better one where its shape allows.

The loops are counted as one. A block takes a tile of consecutive rounds, and each thread a few runs of neighbours in
it. What comes before the first tile, so that the stores are aligned, and after the last, goes to blocks of its own.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from baracuda._backends.cuda import runs
from baracuda._backends.cuda.emitter import BLOCK, THREAD, THREADS, CudaEmitter, Schedule, finding_cost, is_wide
from baracuda._backends.cuda.histograms import histogram_geometry, in_shared_bins, mark, marks_few_places, shared_bins
from baracuda._backends.cuda.packs import FLAT, PACK_BYTES, Lead, Packing, Packs, Term, align, describe
from baracuda._backends.cuda.rows import schedule_rows
from baracuda._backends.cuda.tiles import schedule_tiles
from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Place, Point
from baracuda._compiler.generated import generate
from baracuda._compiler.kernel import Form, Kernel, Role, Structure
from baracuda._compiler.target import SHORT_REDUCTION
from baracuda._rounding import ceil_div
from baracuda.dtypes import UINT32

_DECODING = 4  # instructions to find a place along one more loop
_FINDING_SHARE = 4  # the elements of a run often share it, and runs matter more to a map's speed
_LONGEST_UNROLLED = 8
_CHANNELS = 4
_MOST_DERIVED_INDICES = 5
_COLLECTED_BYTES = 32 << 10


class Interleaved(NamedTuple):
    """Stores that between them give every element of a stretch of memory, as to all the columns of a table."""

    packing: Packing  # of the first column
    columns: int
    itemsize: int


class _Plain(NamedTuple):
    wide: bool
    packs: Packs = ()
    lanes: int = 1  # neighbours that a thread takes
    repeats: int = 1  # runs of those, a block's width apart
    bins: int = 0  # in shared memory, if it is a histogram
    together: bool = True  # whether the places of a run differ only in the last variable
    unrolled: tuple[int, int] | None = None  # a variable that is not counted, since a thread takes all of its extent
    collected: tuple[Interleaved, ...] = ()  # stores that a block joins in shared memory
    marks: bool = False


def schedule_map(kernel: Kernel, multiprocessors: int, specialize: bool = True) -> Schedule:
    structure = kernel.structure
    if not specialize or not structure.outer:
        total = kernel.extent(*structure.outer)
        return Schedule(
            generate(_write_plain, structure, _Plain(is_wide(kernel))), ceil_div(total, THREADS), {"total": total}
        )
    cost = max(structure.cost(), 1)
    simple = _is_simple(structure)
    bins, marks = shared_bins(kernel, multiprocessors), marks_few_places(kernel)
    unrolled = None
    if len(structure.outer) > 1 and not structure.inner and not bins and not marks:
        unrolled = _choose_unrolled(kernel, cost) if simple else None
        if unrolled is None and (better := schedule_tiles(kernel, cost) or (simple and schedule_rows(kernel, cost))):
            return better

    cost += finding_cost(kernel) // _FINDING_SHARE
    choice, head = (simple and _choose_collecting(kernel, cost, unrolled)) or _choose_runs(kernel, cost, unrolled)
    choice = choice._replace(bins=bins, marks=marks)
    total = kernel.extent(*_counted(structure, unrolled))
    tile = THREADS * choice.lanes * choice.repeats
    tiles = max(total - head, 0) // tile
    blocks = tiles + ceil_div(total - tiles * tile, THREADS)
    geometry = {"total": total, "head": head, "tiles": tiles, "turns": blocks}
    if bins:
        geometry |= histogram_geometry(kernel, blocks, multiprocessors)
        blocks = geometry["blocks"]
    return Schedule(generate(_write_plain, structure, choice), blocks, geometry)


def _counted(structure: Structure, unrolled: tuple[int, int] | None) -> list[int]:
    return [each for each in structure.outer if unrolled is None or each != unrolled[0]]


def _choose_unrolled(kernel: Kernel, cost: int) -> tuple[int, int] | None:
    """Return a short loop along which memory is contiguous, where threads that shared it out would fetch poorly."""
    structure = kernel.structure
    narrow = all(dtype.itemsize < runs.WORD for dtype in structure.bindings)
    longest = min(SHORT_REDUCTION if narrow else _LONGEST_UNROLLED, runs.INSTRUCTIONS // cost)
    short = [each for each in structure.outer if kernel.extent(each) <= longest]
    if not short or structure.form is not Form.MAP:
        return None
    packs = describe(kernel)
    for variable in reversed(short):
        extent, along = kernel.extent(variable), next(each for each in reversed(structure.outer) if each != variable)
        moves = runs.moving(structure, packs, along, along)
        steps = [(each.packing.step(structure, variable), each.packing.step(structure, along)) for each in moves]
        if any(step is None for _, step in steps) or kernel.extent(along) <= longest:
            continue
        if variable != structure.outer[-1]:
            # Otherwise the array would be read once for each of its columns.
            if any(within in (1, -1) and step != 1 for within, step in steps):
                return variable, extent
            continue
        # Narrow elements are then moved as packs, where runs that cross rows would load them singly.
        stores = [each for each in moves if each.stored]
        dense = all(each.itemsize < runs.WORD and each.packing.step(structure, along) == extent for each in stores)
        if dense and (extent <= _CHANNELS or any(within is None for within, _ in steps)):
            return variable, extent
    return None


def _choose_collecting(kernel: Kernel, cost: int, unrolled: tuple[int, int] | None) -> tuple[_Plain, int] | None:
    """A warp's store of one column costs as much as one of all, so whole tables go out through shared memory."""
    structure = kernel.structure
    variables = _counted(structure, unrolled)
    if structure.form is not Form.MAP or (len(structure.stores) == 1 and not unrolled):
        return None
    counted, copies = variables[0] if len(variables) == 1 else FLAT, unrolled[1] if unrolled else 1
    packs = describe(kernel, variables)
    tables: dict[Packing, set[int]] = {}
    for store in structure.stores:
        packing = packs[store.binding, store.index]
        steps = {term.argument: term.coefficient for term in packing.terms}
        within = steps.pop(unrolled[0], None) if unrolled else 0
        if store.condition is None and steps.keys() == {counted} and isinstance(within, int):
            table = Packing(packing.root, packing.constant, (Term(counted, steps[counted]),))
            tables.setdefault(table, set()).update(packing.offset + within * copy for copy in range(copies))
    roots = [packs[store.binding, store.index].root for store in structure.stores]
    collected = []
    for table, offsets in tables.items():
        columns, first = len(offsets), min(offsets)
        whole = table.terms[0].coefficient == columns == max(offsets) - first + 1 == roots.count(table.root) * copies
        if whole and columns > 1:
            collected.append(
                Interleaved(table._replace(offset=first), columns, structure.bindings[table.root].itemsize)
            )
    per_round = sum(each.columns * each.itemsize for each in collected)
    if not 0 < per_round * THREADS <= _COLLECTED_BYTES:
        return None
    lanes, smallest = 1, min(dtype.itemsize for dtype in structure.bindings)
    while (lanes * per_round < PACK_BYTES or lanes * smallest < runs.WORD) and (
        2 * lanes * copies * cost <= runs.INSTRUCTIONS and 2 * lanes * per_round * THREADS <= _COLLECTED_BYTES
    ):
        lanes *= 2
    aligned = tuple(align(kernel, packs).items())
    choice = _Plain(is_wide(kernel), aligned, lanes, 1, 0, len(variables) == 1, unrolled, tuple(collected))
    return choice, 0


def _choose_runs(kernel: Kernel, cost: int, unrolled: tuple[int, int] | None) -> tuple[_Plain, int]:
    """Return the choice, and the round at which the first tile begins."""
    structure = kernel.structure
    variables = _counted(structure, unrolled)
    last, copies = variables[-1], unrolled[1] if unrolled else 1
    packs = describe(kernel, variables)
    within = describe(kernel) if len(variables) > 1 else packs
    moves = runs.moving(structure, within, last, last)
    lanes, together, lead = 1, True, Lead(last)
    # A run keeps within one row if it can, and otherwise crosses to the next.
    for counted, stepping in ((last, within), (FLAT, packs))[: len(variables)]:
        stepped = runs.moving(structure, stepping, last, counted)
        most = min(runs.widest_run(stepped), runs.INSTRUCTIONS // (copies * cost))
        for length in (each for each in (16, 8, 4, 2) if each <= most):
            start = runs.choose_lead(kernel, stepped, counted, length)
            if counted == last and len(variables) > 1:
                start = Lead(last)
                if kernel.extent(last) % length:
                    continue
            start = Lead(counted) if start.skew else start
            whole = runs.stores_whole(
                runs.moving(structure, align(kernel, stepping, start), last, counted), length, copies
            )
            if whole:
                lanes, together, lead, moves = length, counted == last, start, stepped
                break
        if lanes > 1:
            break
    decoding = _DECODING * (len(variables) - 1) * (lanes == 1 or not together)
    repeats = runs.repeats_for(moves, lanes * copies, cost + decoding) if _repeats_well(structure) else 1
    if lanes == repeats == copies == 1:
        return _Plain(is_wide(kernel)), 0
    aligned = tuple(align(kernel, packs, lead).items())
    return _Plain(is_wide(kernel), aligned, lanes, repeats, 0, together, unrolled), lead.head


def _repeats_well(structure: Structure) -> bool:
    """Inner loops have loads enough in flight, and copies of intricate indices would mostly slow the compiler."""
    derived = sum(node.dtype is None and node.role not in (Role.VARIABLE, Role.SUM) for node in structure.nodes)
    return _is_simple(structure) and derived <= _MOST_DERIVED_INDICES


def _is_simple(structure: Structure) -> bool:
    return not structure.inner and all(node.role is not Role.FOLD for node in structure.nodes)


def _write_plain(structure: Structure, choice: _Plain) -> tuple[Emitter, ir.Function]:
    emitter = CudaEmitter(structure, choice.wide, choice.packs)
    if choice.bins:
        turns = BLOCK, emitter.static("turns"), emitter.static("blocks")
        with in_shared_bins(emitter, choice.bins) as count, emitter.code.loop(*turns, "rolled") as turn:
            _run_block(emitter, choice, turn, count)
    else:
        _run_block(emitter, choice, BLOCK, functools.partial(mark, emitter) if choice.marks else emitter.run_map)
    return emitter.done()


def _run_block(emitter: CudaEmitter, choice: _Plain, block: ir.Expression, run: Callable[[list[Place]], None]) -> None:
    code, total = emitter.code, emitter.static("total")
    variables = _counted(emitter.structure, choice.unrolled)
    tile = THREADS * choice.lanes * choice.repeats
    rounds = [{choice.unrolled[0]: Point(None, i)} for i in range(choice.unrolled[1])] if choice.unrolled else [{}]

    def run_singly(flat: ir.Expression) -> None:
        with code.when(flat < total), emitter.unpacked():
            place = emitter.decode(flat, variables)
            run([place | each for each in rounds])

    if not choice.packs:
        run_singly(code.let(block * THREADS + THREAD))
        return
    head, tiles = emitter.static("head"), emitter.static("tiles")
    with code.when(block < tiles):
        first = code.let(head + block * tile + THREAD * choice.lanes)
        places = itertools.chain.from_iterable(
            emitter.neighbours(first + repeat * THREADS * choice.lanes, variables, choice.lanes, choice.together)
            for repeat in range(choice.repeats)
        )
        every = [place | each for place in places for each in rounds]
        if choice.collected:
            _collect(emitter, choice.collected, every, block * tile, tile)
        else:
            run(every)
    with code.otherwise():
        rest = code.let((block - tiles) * THREADS + THREAD)
        run_singly(code.let(ir.select(rest < head, rest, rest + tiles * tile)))


def _collect(
    emitter: CudaEmitter, tables: Sequence[Interleaved], places: list[Place], first: ir.Expression, rounds: int
) -> None:
    code, stores = emitter.code, emitter.structure.stores
    emitter.headers.append("staging.cuh")
    emitter.evaluate(emitter.roots(stores), places)
    copies, pointers = [], {}
    for packing, columns, itemsize in tables:
        shared = code.array(ir.Pack(UINT32, 4), rounds * columns * itemsize // PACK_BYTES + 2, shared=True)
        start = code.let(emitter.number(packing.constant) + first * columns + packing.offset)
        address = code.let(emitter.bindings[packing.root] + start)
        pointers[packing.root] = code.let(ir.call(address.type, "staged", shared, address) - start)
        copies.append(ir.call(None, "write_span", shared, address, rounds * columns, generics=(THREADS,)))
    with emitter.redirected(pointers):
        emitter.store_all(stores, places)
    code.add(ir.Barrier())
    for copy in copies:
        code.add(ir.Evaluate(copy))
