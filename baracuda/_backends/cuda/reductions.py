"""The CUDA schedule for long reductions. It keeps to the order that ``reduction_order`` describes."""

from collections.abc import Sequence
from typing import NamedTuple

from baracuda._backends.cuda.emitter import (
    BLOCK,
    THREAD,
    THREADS,
    CudaEmitter,
    Packs,
    Schedule,
    accesses,
    ceil_div,
    find_packs,
    is_wide,
    packed_lanes,
)
from baracuda._backends.cuda.reduction_order import MAX_PACK, PARTIAL_ROUNDS, WHOLE_AXIS, tree_levels
from baracuda._compiler import ir
from baracuda._compiler.code import both
from baracuda._compiler.emitter import Emitter, Place, Point
from baracuda._compiler.generated import generate
from baracuda._compiler.ir import Expression
from baracuda._compiler.kernel import Kernel, Role, Store, Structure
from baracuda._compiler.target import Order
from baracuda._ops.reductions import SUM
from baracuda.dtypes import BOOL, INT32, UINT32, kind

_MAX_KEPT_STEPS = 2  # a row this short stays in registers between passes
_MAX_STEP = 32  # elements of one result that a lane takes in a step, in any order
_MAX_VALUES = 64  # the same, of all its results
_INSTRUCTIONS = 4000
_RESIDENT = 0


class _Choice(NamedTuple):
    wide: bool
    packs: Packs
    pack: int
    together: bool  # whether a pack's elements differ only in the last inner variable
    leftover: bool  # whether there may be elements past the last whole pack
    results: int  # that each thread works on
    whole_axis: bool  # whether those are the whole of the last outer variable
    kept_steps: int  # if not zero, the loop is written out
    rounds: int  # of a step, if they are written out, and otherwise zero
    serial: bool  # whether the elements of a pack are a loop too, as they are so long to write out
    resident: int


def schedule_reduction(kernel: Kernel, specialize: bool = True) -> Schedule:
    structure, order = kernel.structure, kernel.order
    assert order is not None
    packs = find_packs(kernel) if specialize else {}
    results, whole_axis = 1, False
    if order.across and specialize and structure.outer:
        last = kernel.extent(structure.outer[-1])
        if last <= WHOLE_AXIS:
            # Whatever does not depend on this short axis is then computed once for all of it.
            results, whole_axis = last, True
        else:
            inside = [each for each in accesses(structure) if structure.nodes[each[1]].variables & set(structure.inner)]
            most = min(MAX_PACK, _MAX_VALUES // order.rounds, last & -last)
            results = min(most, packed_lanes(kernel, packs, inside, structure.outer[-1]))
    steps = ceil_div(order.length, order.lanes * order.pack * order.rounds)
    per_round = structure.cost() * order.pack * results
    rolled = not specialize or per_round * order.rounds > _INSTRUCTIONS
    choice = _Choice(
        is_wide(kernel),
        tuple(packs.items()),
        order.pack,
        len(structure.inner) == 1 or (specialize and kernel.extent(structure.inner[-1]) % order.pack == 0),
        order.pack > 1 and (not specialize or not structure.outer or order.length % order.pack != 0),
        results,
        whole_axis,
        steps if len(structure.passes()) > 1 and steps <= _MAX_KEPT_STEPS and not rolled else 0,
        0 if rolled else order.rounds,
        order.pack > 1 and per_round > _INSTRUCTIONS,
        _RESIDENT,
    )
    states = len(structure.stages()[0]) * results
    launch = reduction_launch(order, kernel.extent(*structure.outer) // results, structure.state_bytes(), states)
    return Schedule(generate(_write, structure, choice), *launch)


def reduction_launch(
    order: Order, items: int, state_bytes: int, states: int
) -> tuple[int, dict[str, int], int, int, int]:
    """Return the fields of a ``Schedule`` that follow its source. A thread has ``states`` running states."""
    blocks = ceil_div(items, THREADS // order.lanes)
    counts = tree_levels(order)
    region = sum(counts[:-1]) * items * state_bytes
    geometry = {
        "items": items,
        "blocks": blocks,
        "lane_bits": order.lanes.bit_length() - 1,
        "column_bits": order.tile[1].bit_length() - 1,
        "rounds": order.rounds,
        "length": order.length,
        "chunk": min(order.chunk, order.length) // order.pack,
        "splits": order.splits,
        "levels": len(counts),
        "region": region,
    }
    return blocks * order.splits, geometry, region * states, 0, blocks * sum(counts[1:])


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


class _Round(NamedTuple):
    within: Expression | None  # whether it is inside the loop
    position: Expression  # of its first element
    slot: Expression  # of that element in its step
    places: list[Place]


class _Total:
    """What a lane has taken of one result."""

    def __init__(self, emitter: Emitter, number: int, place: Place) -> None:
        self._emitter, self._code = emitter, emitter.code
        self._number, self._place = number, place
        self._reducer = emitter.reducer(number)
        self._source = emitter.nodes[number].arguments[0]
        self.state = self._start()

    def _start(self) -> Expression:
        return self._code.variable(ir.method(self._reducer, "start"))

    def _with(self, state: Expression, place: Place, position: Expression) -> Expression:
        return self._emitter.accumulate(self._number, state, place, position)

    def take(self, taken: _Round) -> None:
        state = self.state
        for i, inner in enumerate(taken.places):
            state = self._code.let(self._with(state, self._place | inner, taken.position + i))
        self._code.assign(self.state, state if taken.within is None else ir.select(taken.within, state, self.state))

    def result(self) -> Expression:
        return self.state

    def join(self, later: Expression) -> None:
        self._code.assign(self.state, ir.method(self._reducer, "combine", self.state, later))


class _NarrowTotal(_Total):
    """A step's sum of small integers. It is exact in 32 bits, and so the same as in whatever they are cast to."""

    @staticmethod
    def suits(structure: Structure, number: int) -> bool:
        node = structure.nodes[number]
        cast = structure.nodes[node.arguments[0]]
        if node.detail is not SUM or cast.role is not Role.CAST or cast.dtype.itemsize < 8:
            return False
        dtype = structure.nodes[cast.arguments[0]].dtype
        return kind(dtype) in "biu" and dtype.itemsize <= 2

    def _start(self) -> Expression:
        return self._code.variable(ir.Literal(INT32, False, 0))

    def _with(self, state: Expression, place: Place, position: Expression) -> Expression:
        value = self._emitter.value(self._emitter.nodes[self._source].arguments[0], place)
        return state + ir.call(INT32, "cast", value, generics=(INT32,))

    def result(self) -> Expression:
        return ir.call(self._reducer, "cast", self.state, generics=(self._reducer.dtype,))


class _Batch(_Total):
    """A step's elements, kept until its end. The state is their count."""

    def _start(self) -> Expression:
        self._values = self._code.array(self._reducer.dtype, _MAX_STEP)
        self._most = 0
        return self._code.variable(ir.index(0))

    def take(self, taken: _Round) -> None:
        for i, inner in enumerate(taken.places):
            value = self._emitter.value(self._source, self._place | inner)
            self._code.assign(ir.element(self._values, taken.slot + i), value)
        self._most = taken.slot.value + len(taken.places) if isinstance(taken.slot, ir.Literal) else _MAX_STEP
        count = taken.slot + len(taken.places)
        self._code.assign(self.state, count if taken.within is None else ir.select(taken.within, count, self.state))

    def result(self) -> Expression:
        return ir.method(self._reducer, f"lift_all<{self._most}>", self._values, self.state)


# For each reduction node and each of the thread's results.
Totals = dict[tuple[int, int], _Total]


class _Writer:
    def __init__(self, structure: Structure, choice: _Choice) -> None:
        self._structure = structure
        self._choice = choice
        self._emitter = emitter = CudaEmitter(structure, choice.wide, choice.packs)
        self._code = code = emitter.code
        emitter.headers.append("reduce.cuh")
        self._passes = structure.passes()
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
        if choice.whole_axis:
            *others, last = structure.outer
            place, run = emitter.decode(team.item, others), choice.results & -choice.results
            self._places = [place | {last: Point(None, i, run)} for i in range(choice.results)]
        else:
            self._places = emitter.neighbours(team.item * choice.results, structure.outer, choice.results)
        self._kept = [self._step(team.lane + team.lanes * (i * choice.rounds)) for i in range(choice.kept_steps)]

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
        return emitter, emitter.done()[1]._replace(resident=self._choice.resident)

    def _start(self, reduced: Sequence[int], of_step: bool) -> Totals:
        totals = {}
        for number in reduced:
            make = _Total
            if of_step and self._structure.nodes[number].detail.batched:
                make = _Batch
            elif of_step and _NarrowTotal.suits(self._structure, number):
                make = _NarrowTotal
            totals |= {(number, i): make(self._emitter, number, place) for i, place in enumerate(self._places)}
        return totals

    def _round(self, pack: Expression, slot: ir.Operand) -> _Round:
        choice, pack = self._choice, self._code.let(pack)
        # A round past the end loads the last pack again, so that no load needs a branch.
        position = self._code.let(ir.least(pack, self._end - 1) * choice.pack)
        places = self._emitter.neighbours(position, self._structure.inner, choice.pack, choice.together)
        return _Round(self._code.let(pack < self._end), position, ir.index(slot), places)

    def _step(self, first: Expression) -> list[_Round]:
        return [self._round(first + self._team.lanes * i, i * self._choice.pack) for i in range(self._choice.rounds)]

    def _pass(self, reduced: list[int], stores: list[Store]) -> Totals:
        emitter, code, team, choice = self._emitter, self._code, self._team, self._choice
        roots = [self._structure.nodes[each].arguments[0] for each in reduced] + emitter.roots(stores)
        emitter.evaluate(roots, self._places)
        totals = self._start(reduced, False)

        def take(into: Totals, rounds: Sequence[_Round]) -> None:
            emitter.evaluate(roots, [outer | i for each in rounds for i in each.places for outer in self._places])
            for each in rounds:
                for total in into.values():
                    total.take(each)
                if stores:
                    with code.when(both(team.real, each.within)):
                        emitter.run_stores(stores, [outer | i for i in each.places for outer in self._places])

        def take_one(into: Totals, position: Expression, slot: Expression) -> None:
            take(into, [_Round(None, position, slot, [emitter.decode(position, self._structure.inner)])])

        def take_rolled(into: Totals, first: Expression) -> None:
            slot = code.variable(ir.index(0))
            last = ir.least(first + team.lanes * emitter.static("rounds"), self._end)
            with code.loop(first, last, team.lanes, "rolled") as pack:
                if choice.serial:
                    with code.loop(0, choice.pack, 1, "rolled") as i:
                        take_one(into, code.let(pack * choice.pack + i), slot + i)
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
        team = self._team
        for state in (total.state for total in totals.values()):
            combined = ir.call(state.type, "combine_lanes", state, team.first, team.end, generics=(state.type,))
            self._code.assign(state, combined)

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
