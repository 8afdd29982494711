"""The CUDA schedule for long reductions. It keeps to the order that ``reduction_order`` describes."""

import enum
import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from baracuda._backends.cuda.emitter import BLOCK, THREAD, THREADS, CudaEmitter, Schedule, finding_cost, is_wide
from baracuda._backends.cuda.packs import PACK_BYTES, Packs, accesses, find_packs
from baracuda._backends.cuda.reduction_order import MAX_PACK, PARTIAL_ROUNDS, tree_levels
from baracuda._backends.cuda.staging import Buffer, Stage, find_spans, plan_buffers
from baracuda._backends.cuda.totals import Round, Total, step_total
from baracuda._compiler import ir
from baracuda._compiler.code import both
from baracuda._compiler.emitter import Emitter, Place, Point
from baracuda._compiler.generated import generate
from baracuda._compiler.ir import Expression
from baracuda._compiler.kernel import Kernel, Role, Store, Structure
from baracuda._compiler.target import Order
from baracuda._rounding import ceil_div, power_of_two
from baracuda.dtypes import BOOL, UINT32

GEOMETRY = "items", "blocks", "lane_bits", "column_bits", "rounds", "length", "chunk", "splits", "levels", "region"
_MAX_KEPT_STEPS = 2  # a row this short stays in registers between passes
_MAX_VALUES = 64  # that a lane takes in a step, for all of its results
_INSTRUCTIONS = 4000
_MAX_QUICK_STATES = 4
_MAX_QUICK_WORDS = 2
_EXCHANGED_WORDS = 24  # for each thread, in shared memory
_RESIDENT = 4
_STAGED_LANES = 4
_STAGED_BLOCKS = 256
_SHARED_BYTES = 47 << 10
_SHORT_AXIS = 4
_LIGHT = 200
_HEAVY_RESIDENT = 2
_LONG_LINE = 32  # in packs


class _Packing(enum.Enum):
    """Whether a pack's elements lie in one line, and so differ only in the last inner variable."""

    TOGETHER = enum.auto()
    MOSTLY = enum.auto()  # the few that do not are taken an element at a time
    APART = enum.auto()


class _Sharing(enum.Enum):
    """Which of the last outer variable's results a thread works on."""

    RUN = enum.auto()  # an aligned run
    OVERLAPPING = enum.auto()  # the same, but the last run starts early, and repeats some of the one before
    WHOLE_AXIS = enum.auto()  # whatever does not depend on it is then computed once


class _Choice(NamedTuple):
    wide: bool
    packs: Packs
    pack: int
    packing: _Packing
    leftover: bool  # whether there may be elements past the last whole pack
    results: int  # that each thread works on
    sharing: _Sharing
    kept_steps: int  # if not zero, the loop is written out
    rounds: int  # of a step, if they are written out, and otherwise zero
    serial: bool  # whether the elements of a pack are a loop too, as they are so long to write out
    resident: int
    buffers: tuple[Buffer, ...]


def schedule_reduction(kernel: Kernel, specialize: bool = True) -> Schedule:
    structure, order = kernel.structure, kernel.order
    assert order is not None
    results, sharing = _choose_results(kernel, order) if specialize else (1, _Sharing.RUN)
    steps = ceil_div(order.length, order.lanes * order.pack * order.rounds)
    per_round = (structure.cost() + finding_cost(kernel)) * order.pack * results
    rolled = not specialize or per_round * order.rounds > _INSTRUCTIONS
    line = kernel.extent(structure.inner[-1])
    packing = _Packing.TOGETHER
    if len(structure.inner) > 1 and order.pack > 1 and (not specialize or line % order.pack):
        mostly = not rolled and order.pack == MAX_PACK and line >= _LONG_LINE * order.pack
        packing = _Packing.MOSTLY if mostly else _Packing.APART
    buffers, staging = _choose_staging(kernel, order, sharing) if specialize else ((), {})
    packs = find_packs(kernel._replace(origins=()) if buffers else kernel) if specialize else {}
    # Shared memory serves single elements at any odd pitch, sooner than they could be cut out of packs.
    single = [each.binding for each in buffers]
    choice = _Choice(
        is_wide(kernel),
        tuple(each for each in packs.items() if each[0][0] not in single),
        order.pack,
        packing,
        order.pack > 1 and (not specialize or not structure.outer or order.length % order.pack != 0),
        results,
        sharing,
        steps if len(structure.passes()) > 1 and steps <= _MAX_KEPT_STEPS and not rolled else 0,
        0 if rolled else order.rounds,
        order.pack > 1 and per_round > _INSTRUCTIONS,
        _resident(structure, order, per_round * order.rounds, results) if not rolled else 0,
        buffers,
    )
    runs = ceil_div(kernel.extent(*structure.outer[-1:]), results)
    items, states = kernel.extent(*structure.outer[:-1]) * runs, len(structure.stages()[0]) * results
    blocks, numbers, region, tickets = reduction_launch(order, items, structure.state_bytes())
    geometry = dict(zip(GEOMETRY, numbers, strict=True))
    if sharing is _Sharing.OVERLAPPING:
        geometry["runs"] = runs
    return Schedule(generate(_write, structure, choice), blocks, geometry | staging, region * states, 0, tickets)


def _resident(structure: Structure, order: Order, instructions: int, results: int) -> int:
    """Left to itself, the compiler saves registers by keeping few of a light step's many loads in flight."""
    if not order.across or instructions > _LIGHT or len(structure.passes()) > 1:
        return 0
    words = sum(structure.nodes[each].detail.words for each in structure.stages()[0])
    return _RESIDENT if words * results <= MAX_PACK and results * order.pack * order.rounds <= 32 else _HEAVY_RESIDENT


def _choose_staging(kernel: Kernel, order: Order, sharing: _Sharing) -> tuple[tuple[Buffer, ...], dict[str, int]]:
    """Stage rows that have few lanes each and do not start at whole packs: a warp's loads would then be scattered."""
    outer, rounds = kernel.structure.outer, THREADS // order.lanes
    if len(outer) != 1 + (sharing is _Sharing.WHOLE_AXIS) or order.across != (sharing is _Sharing.WHOLE_AXIS):
        return (), {}
    if order.splits > 1 or order.lanes > _STAGED_LANES or kernel.extent(outer[0]) < rounds * _STAGED_BLOCKS:
        return (), {}
    spans = [span for span in find_spans(kernel) if span.step * span.itemsize % PACK_BYTES]
    exchanges = THREADS * kernel.structure.state_bytes() * sum(map(len, kernel.structure.stages()))
    return plan_buffers(kernel, spans, rounds, _SHARED_BYTES - exchanges)


def _choose_results(kernel: Kernel, order: Order) -> tuple[int, _Sharing]:
    """Return how many results each thread works on. Those are neighbours in memory, and so are loaded together."""
    structure, nodes = kernel.structure, kernel.structure.nodes
    if not order.across or not structure.outer:
        return 1, _Sharing.RUN
    last, extent = structure.outer[-1], kernel.extent(structure.outer[-1])
    most = _MAX_VALUES // (order.rounds * order.pack)
    if extent <= min(most, MAX_PACK if order.tile[0] == 1 else _SHORT_AXIS):
        return extent, _Sharing.WHOLE_AXIS
    sizes = []
    for binding, index in accesses(structure):
        gathered = any(nodes[each].role is Role.LOOKUP for each in nodes[index].arguments)
        if last in nodes[index].variables and nodes[index].variables & set(structure.inner) and not gathered:
            step = structure.step(index, last)
            if not isinstance(step, int) or abs(step) > _SHORT_AXIS:
                return 1, _Sharing.RUN
            sizes.append(structure.bindings[binding].itemsize)
    wanted = min(order.tile[1], 2 * PACK_BYTES // max(sizes, default=4), extent)
    results = power_of_two(wanted + 1) // 2
    if extent % results and not any(store.inner for store in structure.stores):
        return results, _Sharing.OVERLAPPING
    return min(results, extent & -extent), _Sharing.RUN


def reduction_launch(order: Order, items: int, state_bytes: int) -> tuple[int, tuple[int, ...], int, int]:
    """Return the blocks to launch, the values of ``GEOMETRY``, the scratch for each running state, and the tickets."""
    _, length, lanes, pack, chunk, _, _, (columns, _), rounds = order
    blocks = -(-items // (THREADS // lanes))
    team = items, blocks, lanes.bit_length() - 1, columns.bit_length() - 1, rounds, length
    if length <= chunk:
        return blocks, (*team, length // pack, 1, 1, 0), 0, 0
    counts = tree_levels(order)
    region = sum(counts[:-1]) * items * state_bytes
    return blocks * counts[0], (*team, chunk // pack, counts[0], len(counts), region), region, blocks * sum(counts[1:])


def _words(reducer: ir.Reducer, wide: bool) -> int:
    """Return room enough for a running state."""
    reduction, dtype = reducer
    return reduction.words * ceil_div(max(dtype.itemsize, 8 * (wide and reduction.positional)), 4)


def _write(structure: Structure, choice: _Choice) -> tuple[Emitter, ir.Function]:
    return _Writer(structure, choice).write()


class _Team(NamedTuple):
    """The threads that work on one item of the outer loop. Those past the last item repeat it, and store nothing."""

    item: Expression
    real: Expression
    lane: Expression
    lanes: Expression
    first: Expression  # as kernels/reduce.cuh defines them
    end: Expression


def _team(emitter: CudaEmitter, block: Expression) -> _Team:
    """From its lowest bits to its highest, a thread's number says its column, its lane and its group."""
    code, lane_bits, column_bits = emitter.code, emitter.static("lane_bits"), emitter.static("column_bits")
    lanes, columns = code.let(ir.index(1) << lane_bits), code.let(ir.index(1) << column_bits)
    member = (THREAD >> (lane_bits + column_bits) << column_bits) + (THREAD & (columns - 1))
    item, items = code.let(block * (ir.index(THREADS) >> lane_bits) + member), emitter.static("items")
    lane = code.let((THREAD >> column_bits) & (lanes - 1))
    return _Team(code.let(ir.least(item, items - 1)), code.let(item < items), lane, lanes, columns, columns * lanes)


# For each reduction node and each of the thread's results.
Totals = dict[tuple[int, int], Total]


class _Writer:
    def __init__(self, structure: Structure, choice: _Choice) -> None:
        self._structure = structure
        self._choice = choice
        self._emitter = emitter = CudaEmitter(structure, choice.wide, choice.packs)
        self._code = code = emitter.code
        emitter.headers.append("reduce.cuh")
        self._passes = structure.passes()
        self._exchanged = self._exchanged_words()
        self._whole_packs = code.let(emitter.static("length") // choice.pack)
        self._split: Expression
        self._block: Expression
        if len(self._passes) > 1:
            self._split, self._block = ir.index(0), BLOCK
            self._begin, self._end = ir.index(0), self._whole_packs
        else:
            self._split, self._block = emitter.divide(BLOCK, emitter.static("blocks"))
            self._begin = code.let(self._split * emitter.static("chunk"))
            self._end = code.let(ir.least(self._begin + emitter.static("chunk"), self._whole_packs))
        self._team = team = _team(emitter, self._block)
        self._stage = Stage(emitter, choice.buffers) if choice.buffers else None
        if self._stage:
            self._stage.enter(team.item - self._stage.first)
        self._places = self._results()
        self._kept = [self._step(team.lane + team.lanes * (i * choice.rounds)) for i in range(choice.kept_steps)]

    def _results(self) -> list[Place]:
        emitter, item, count = self._emitter, self._team.item, self._choice.results
        if self._choice.sharing is _Sharing.RUN:
            return emitter.neighbours(item * count, self._structure.outer, count)
        *others, last = self._structure.outer
        first, run = None, count & -count
        if self._choice.sharing is _Sharing.OVERLAPPING:
            item, number = emitter.divide(item, emitter.static("runs"))
            first, run = self._code.let(ir.least(number * count, emitter.extent(last) - count)), 1
        place = emitter.decode(item, others)
        return [place | {last: Point(first, i, run)} for i in range(count)]

    def write(self) -> tuple[Emitter, ir.Function]:
        emitter, code, team = self._emitter, self._code, self._team
        for reduced, stores in self._passes:
            totals = self._pass(reduced, stores)
            if len(self._passes) == 1:
                self._climb_tree(totals)
            else:
                self._combine_lanes(totals)
            for (number, result), total in totals.items():
                emitter.define(number, self._places[result], emitter.finish(number, total.state))
        if outer := [store for store in self._structure.stores if not store.inner]:
            with code.when(team.real & team.lane.equals(0)):
                emitter.run_stores(outer, self._places)
        if self._stage:
            self._stage.finish()
        return emitter, emitter.done()[1]._replace(resident=self._choice.resident)

    def _start(self, reduced: Sequence[int], of_step: bool) -> Totals:
        make = functools.partial(step_total, pack=self._choice.pack) if of_step else Total
        places = list(enumerate(self._places))
        return {(number, i): make(self._emitter, number, place) for number in reduced for i, place in places}

    def _round(self, pack: Expression, slot: ir.Operand) -> Round:
        choice, pack = self._choice, self._code.let(pack)
        # A round past the end loads the last pack again, so that no load needs a branch.
        position = self._code.let(ir.least(pack, self._end - 1) * choice.pack)
        within, inner = self._code.let(pack < self._end), self._structure.inner
        if choice.packing is not _Packing.MOSTLY:
            places = self._emitter.neighbours(position, inner, choice.pack, choice.packing is _Packing.TOGETHER)
            return Round(within, position, ir.index(slot), places)
        place = self._emitter.decode(position, inner)
        column, limit = place[inner[-1]].value(), self._emitter.extent(inner[-1]) - choice.pack
        first = self._code.let(ir.least(column, limit))
        places = [place | {inner[-1]: Point(first, i)} for i in range(choice.pack)]
        return Round(within & (column <= limit), position, ir.index(slot), places, within & (limit < column))

    def _step(self, first: Expression) -> list[Round]:
        return [self._round(first + self._team.lanes * i, i * self._choice.pack) for i in range(self._choice.rounds)]

    def _pass(self, reduced: list[int], stores: list[Store]) -> Totals:
        emitter, code, team, choice = self._emitter, self._code, self._team, self._choice
        roots = [self._structure.nodes[each].arguments[0] for each in reduced] + emitter.roots(stores)
        emitter.evaluate(roots, self._places)
        totals = self._start(reduced, False)

        def take(into: Totals, rounds: Sequence[Round]) -> None:
            emitter.evaluate(roots, [outer | i for each in rounds for i in each.places for outer in self._places])
            for each in rounds:
                for total in into.values():
                    total.take(each)
                if stores:
                    with code.when(both(team.real, each.within)):
                        emitter.run_stores(stores, [outer | i for i in each.places for outer in self._places])
                if each.broken is not None:
                    with code.when(each.broken):
                        take_serially(into, each.position, each.slot)

        def take_serially(into: Totals, position: Expression, slot: Expression) -> None:
            with code.loop(0, choice.pack, 1, "rolled") as i:
                take_one(into, code.let(position + i), slot + i)

        def take_one(into: Totals, position: Expression, slot: Expression) -> None:
            take(into, [Round(None, position, slot, [emitter.decode(position, self._structure.inner)])])

        def take_rolled(into: Totals, first: Expression) -> None:
            slot = code.variable(ir.index(0))
            last = ir.least(first + team.lanes * emitter.static("rounds"), self._end)
            with code.loop(first, last, team.lanes, "rolled") as pack:
                if choice.serial:
                    take_serially(into, pack * choice.pack, slot)
                else:
                    take(into, [self._round(pack, slot)])
                code.assign(slot, slot + choice.pack)

        def join(step: Totals) -> None:
            for key, total in totals.items():
                total.join(step[key].result())

        for rounds in self._kept:
            take(step := self._start(reduced, True), rounds)
            join(step)
        if not self._kept:
            stride = team.lanes * (choice.rounds or emitter.static("rounds"))
            with code.loop(self._begin + team.lane, self._end, stride, "rolled") as first:
                step = self._start(reduced, True)
                if choice.rounds:
                    take(step, self._step(first))
                else:
                    take_rolled(step, first)
                join(step)
        if choice.leftover:
            rest = self._whole_packs * choice.pack + team.lane, emitter.static("length"), team.lanes
            with code.when((self._split + 1).equals(emitter.static("splits"))), code.loop(*rest, "rolled") as position:
                take_one(totals, position, ir.index(0))
        return totals

    def _combine_lanes(self, totals: Totals) -> None:
        code, ends, states = self._code, (self._team.first, self._team.end), [each.state for each in totals.values()]
        if not self._exchanged:
            for state in states:
                code.assign(state, ir.call(state.type, "combine_lanes", state, *ends, generics=(state.type,)))
            return
        while states:
            sizes = itertools.accumulate(_words(state.type, self._choice.wide) for state in states)
            count = sum(size <= self._exchanged for size in sizes)
            some, states = states[:count], states[count:]
            generics = self._exchanged, *(state.type for state in some)
            code.add(ir.Evaluate(ir.call(None, "combine_lanes_of_all", *ends, *some, generics=generics)))

    def _exchanged_words(self) -> int:
        """Return how many words of states lanes exchange at once, or zero if those are few enough to go singly."""
        stages, results = self._structure.stages(), self._choice.results
        words = [
            [_words(self._emitter.reducer(each), self._choice.wide) for each in stage] * results for stage in stages
        ]
        few = max(map(len, words)) <= _MAX_QUICK_STATES and sum(map(len, stages)) <= 2 * _MAX_QUICK_STATES
        return 0 if few and max(map(max, words)) <= _MAX_QUICK_WORDS else min(max(map(sum, words)), _EXCHANGED_WORDS)

    def _climb_tree(self, totals: Totals) -> None:
        """Combine the lanes, and then the splits. Only the block that ends up with the results gets past this."""
        emitter, code, team = self._emitter, self._code, self._team
        items, region = emitter.static("items"), emitter.static("region")
        tickets = emitter.static("tickets", type_=ir.Pointer(UINT32)) + self._block
        partials = [
            (
                total,
                code.let(ir.Reinterpret(ir.Pointer(total.state.type), False, emitter.scratch, region * i) + team.item),
            )
            for i, total in enumerate(totals.values())
        ]
        bits = emitter.static("lane_bits") + (PARTIAL_ROUNDS.bit_length() - 1)
        # This block's place in its level, the length of that, and the partial results in the levels below.
        number, count, below = map(code.variable, (self._split, emitter.static("splits"), ir.index(0)))
        with code.loop(0, emitter.static("levels"), 1, "rolled"):
            self._combine_lanes(totals)
            with code.when(ir.index(1) < count):
                with code.when(team.real & team.lane.equals(0)):
                    for total, partial in partials:
                        code.assign(ir.element(partial, (below + number) * items), total.state)
                code.assign(number, number >> bits)
                first = code.let(below + (number << bits))
                size = code.let(ir.least(ir.index(1) << bits, count - (number << bits)))
                code.assign(below, below + count)
                code.assign(count, ((count - 1) >> bits) + 1)
                ticket = tickets + (below - emitter.static("splits") + number) * emitter.static("blocks")
                with code.when(ir.call(BOOL, "arrives_last", ticket, size).equals(0)):
                    code.add(ir.Return())
                for total, partial in partials:
                    reducer = total.state.type
                    share = partial + first * items, items, team.lane, team.lanes, size
                    code.assign(
                        total.state, ir.call(reducer, "combine_share", *share, generics=(reducer, PARTIAL_ROUNDS))
                    )
