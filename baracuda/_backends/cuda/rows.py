"""The CUDA schedule for stencils, and for narrow elements in long rows that begin anywhere.

A thread takes one run in each of several consecutive rows, so what a stencil reads from those rows is loaded once.
Runs begin where the stores are aligned. The elements at the ends of the rows, which no run covers, go to further
threads, one each. So a run never meets the place where a short roll wraps round, or where an index is clamped.
"""

from collections import Counter
from typing import NamedTuple

from baracuda._backends.cuda import runs
from baracuda._backends.cuda.emitter import BLOCK, THREAD, THREADS, CudaEmitter, Schedule, is_wide
from baracuda._backends.cuda.packs import Access, Lead, Packing, Packs, align, describe, straighten
from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Place, Point
from baracuda._compiler.generated import generate
from baracuda._compiler.kernel import Kernel, Structure
from baracuda._rounding import ceil_div

_SHORTEST_ROW = 32
_SHORTEST_COLUMN = 8
_RUNS_PER_LANE = 8  # so that the ends of a row take few of its threads
_ROWS = 2
_SINGLE_BYTES = 32  # of a column, where rows are not aligned alike
_LONG_ROW = 512  # bytes
_SKEWED_BELOW = 8  # bytes in an element
_STACKS = (64, 4), (32, 8)  # where loads are shared along one other axis, and along several
_BUSY = 0.9  # the share of their threads that rows must give work to, or else stacks are narrowed
_SIDE_GRAIN = 4  # threads, so that stacks still meet at whole sectors
_TRANSPOSING_STACK = (8, 32)


class _Rows(NamedTuple):
    wide: bool
    packs: Packs
    lanes: int
    down: int  # the variable along which a thread takes several rows
    rows: int
    lead: Lead  # without its head
    edges: bool  # whether runs may leave out the ends of rows
    ragged: bool  # whether the rows may not divide evenly among threads
    # Threads go this far along a row, and then on to the same columns of this many rounds of the other loops.
    stack: tuple[int, int]
    even: bool = False  # whether they go less far, so that each stack has an equal share of the row


def schedule_rows(kernel: Kernel, cost: int) -> Schedule | None:
    structure = kernel.structure
    *others, along = structure.outer
    width = kernel.extent(along)
    if width < _SHORTEST_ROW:
        return None
    straight, inside = straighten(kernel, along)
    packs = describe(kernel, (), straight)
    accesses = runs.moving(structure, packs, along, along)
    shared = [each for each in _shared_along(structure, packs) if kernel.extent(each) >= _SHORTEST_COLUMN]
    lanes = runs.widest_run(accesses)
    if not shared and not straight:
        narrow = any(
            each.step and each.itemsize < runs.WORD and width * each.itemsize >= _LONG_ROW for each in accesses
        )
        aligned = runs.moving(structure, align(kernel, packs), along, along)
        if not narrow or (not width % lanes and runs.stores_whole(aligned, lanes)):
            return None
    while lanes > 1 and (
        lanes * lanes * _RUNS_PER_LANE > width or lanes * cost * (1 + bool(shared)) > runs.INSTRUCTIONS
    ):
        lanes //= 2
    lead = runs.choose_lead(kernel, accesses, along, lanes)
    whole = runs.stores_whole(runs.moving(structure, align(kernel, packs, lead), along, along), lanes)
    # Rows whose runs begin in different columns can share nothing, which wide loads make up for if elements are small.
    if not whole or (shared and lead.skew and all(each.itemsize >= _SKEWED_BELOW for each in accesses)):
        lanes, lead = 1, Lead(along)
    if lanes == 1 and not shared:
        return None

    widest = max((each.itemsize for each in accesses), default=1)
    down = shared[0] if shared else others[-1]
    rows = runs.repeats_for(
        accesses, lanes, cost, 1 if not shared else _ROWS if lanes > 1 else max(_ROWS, min(8, _SINGLE_BYTES // widest))
    )
    while rows > kernel.extent(down) or (rows > 1 and not runs.may_reread(structure)):
        rows //= 2
    stack = (1, 1) if len(shared) < (2 if lanes == 1 else 1) else _STACKS[len(shared) > 1]
    choice = _Rows(is_wide(kernel), (), lanes, down, rows, lead, lanes > 1 or bool(straight), rows > 1, stack)
    return _schedule(kernel, choice, packs, inside)


def schedule_small_squares(kernel: Kernel, down: int, side: int) -> Schedule | None:
    """Have each thread transpose a square in its registers, if the stores of all rows are aligned alike."""
    structure = kernel.structure
    along, packs = structure.outer[-1], describe(kernel)
    lead = runs.choose_lead(kernel, runs.moving(structure, packs, along, along), along, side)
    if lead.skew or not runs.stores_whole(runs.moving(structure, align(kernel, packs, lead), along, along), side):
        return None
    ragged = kernel.extent(down) % side > 0
    choice = _Rows(is_wide(kernel), (), side, down, side, lead, True, ragged, _TRANSPOSING_STACK)
    return _schedule(kernel, choice, packs, range(kernel.extent(along)))


def _schedule(kernel: Kernel, choice: _Rows, packs: dict[Access, Packing], inside: range) -> Schedule:
    """Runs keep to the columns ``inside``."""
    *others, along = kernel.structure.outer
    lanes, lead, (side, height) = choice.lanes, choice.lead, choice.stack
    head = inside.start + (lead.head - inside.start) % lanes
    count = (inside.stop - (inside.start + lanes - 1 if lead.skew else head)) // lanes
    slots = count + (kernel.extent(along) - count * lanes) * choice.rows
    groups = ceil_div(kernel.extent(choice.down), choice.rows)
    lines = kernel.extent(*others) // kernel.extent(choice.down) * groups
    stacks_along = ceil_div(slots, side)
    if choice.stack in _STACKS and slots < _BUSY * stacks_along * side:
        choice, side = choice._replace(even=True), ceil_div(slots, stacks_along * _SIDE_GRAIN) * _SIDE_GRAIN
    geometry = {"start": inside.start, "head": head, "runs": count, "slots": slots, "stacks_along": stacks_along}
    geometry |= {"groups": groups, "lines": lines, "side": side}
    choice = choice._replace(packs=tuple(align(kernel, packs, lead).items()), lead=lead._replace(head=0))
    threads = stacks_along * ceil_div(lines, height) * side * height
    choice = choice._replace(wide=is_wide(kernel._replace(reach=max(kernel.reach, threads))))
    return Schedule(generate(_write_rows, kernel.structure, choice), ceil_div(threads, THREADS), geometry)


def _shared_along(structure: Structure, packs: dict[Access, Packing]) -> list[int]:
    """Return the outer variables, but the last, whose neighbouring values load some of the same elements."""
    ways: dict[tuple[int, int], set[object]] = {}
    for packing in packs.values():
        for argument, _, shift in packing.terms:
            for variable in structure.nodes[argument].variables:
                ways.setdefault((packing.root, variable), set()).add((argument, shift))
    shared = Counter(variable for (_, variable), each in ways.items() if len(each) > 1)
    return [each for each in structure.outer[:-1] if shared[each]]


def _write_rows(structure: Structure, choice: _Rows) -> tuple[Emitter, ir.Function]:
    emitter = CudaEmitter(structure, choice.wide, choice.packs)
    code, lanes, down, rows, lead = emitter.code, choice.lanes, choice.down, choice.rows, choice.lead
    *others, along = structure.outer
    (side, height), thread = choice.stack, code.let(BLOCK * THREADS + THREAD)
    if choice.even:
        level, column = emitter.divide(thread, emitter.static("side"))
        line, slot = emitter.divide(code.let(level // height), emitter.static("stacks_along"))
        line, slot = code.let(line * height + level % height), code.let(slot * emitter.static("side") + column)
    else:
        line, slot = emitter.divide(code.let(thread // (side * height)), emitter.static("stacks_along"))
    if side > 1 and not choice.even:
        line, slot = code.let(line * height + thread // side % height), code.let(slot * side + thread % side)

    def head_of(place: Place) -> ir.Expression:
        head = emitter.static("head")
        if not lead.skew:
            return head
        emitter.evaluate([term.argument for term in lead.skew], [place])
        for argument, coefficient, _ in lead.skew:
            skew = emitter.index(argument, place) * emitter.number(coefficient)
            head = head - skew if lead.sign > 0 else head + skew
        return code.let(emitter.static("start") + (head - emitter.static("start") & lanes - 1))

    with code.when(line < emitter.static("lines")):
        place = {}
        # Transposed loads need the threads of a block to be neighbours along ``down``.
        order = sorted(others, key=lambda each: each == down and choice.stack == _TRANSPOSING_STACK)
        for variable in reversed(order):
            extent = emitter.static("groups") if variable == down else emitter.extent(variable)
            line, remainder = (line, line) if variable == order[0] else emitter.divide(line, extent)
            place[variable] = Point(remainder)
        own, count = code.let(place[down].value() * rows), emitter.static("runs")
        with code.when(slot < count):
            # The last group of rows moves up to end with the array, so that no load needs a branch.
            top = code.let(ir.least(own, emitter.extent(down) - rows)) if choice.ragged else own
            places: list[Place] = []
            guards: list[ir.Expression | None] = []
            for row in range(rows):
                here = place | {down: Point(top, row, 1 if choice.ragged else rows)}
                if lead.skew or not row:
                    first = code.let(head_of(here) + slot * lanes)
                places += [here | {along: Point(first, lane, lanes)} for lane in range(lanes)]
                guards += [code.let(own <= top + row) if choice.ragged and row < rows - 1 else None] * lanes
            emitter.run_map(places, guards)
        if choice.edges:
            with code.otherwise(), emitter.unpacked():
                which, edge = code.let(own + (slot - count) % rows), code.let((slot - count) // rows)
                with code.when((slot < emitter.static("slots")) & (which < emitter.extent(down))):
                    place[down] = Point(which)
                    column = code.let(ir.select(edge < head_of(place), edge, edge + count * lanes))
                    emitter.run_map([place | {along: Point(column)}])
    return emitter.done()
