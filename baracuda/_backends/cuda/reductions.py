"""The CUDA schedule for reductions, and the order in which it combines elements.

A team of lanes works on each result. In a step, each lane takes four packs, a team's width apart, and adds up their
elements in order; that total joins the lane's own. Lanes are then combined in pairs. A long reduction is split among
blocks, of which the last to finish combines the others' results, in an order that does not depend on which it is.
Elements past the last whole pack go to the first lane of the last split.
"""

from collections.abc import Sequence
from typing import NamedTuple

from baracuda._backends.cuda.emitter import (
    BLOCK,
    PACK_BYTES,
    THREADS,
    CudaEmitter,
    Packs,
    Schedule,
    accesses,
    ceil_div,
    find_packs,
    is_wide,
    packed_lanes,
    power_of_two,
)
from baracuda._compiler import ir
from baracuda._compiler.code import both
from baracuda._compiler.emitter import Emitter, Place, Point
from baracuda._compiler.generated import generate
from baracuda._compiler.ir import Expression
from baracuda._compiler.kernel import Kernel, Store, Structure
from baracuda._compiler.site import Site
from baracuda._compiler.target import SHORT_REDUCTION, Order, reduction_geometry
from baracuda.dtypes import BOOL, UINT32

_ROUNDS = 4  # packs that a lane takes in one step
_PARTIAL_ROUNDS = 8  # the same, for the splits' results
# Enough blocks to fill a large GPU. It is not read from the device, so that results are the same on all.
_BLOCKS = 1024
_MIN_STEPS = 4
_MAX_STEPS = 64  # a longer run of additions in sequence would be less accurate than pairwise summation
_MAX_KEPT_STEPS = 2  # a row this short stays in registers between passes
_MAX_UNROLLED_RESULTS = 4
_INSTRUCTIONS = 4000


def reduction_order(site: Site) -> Order:
    axes, length, width = reduction_geometry(site, site.detail)
    if length <= SHORT_REDUCTION:
        return Order(axes, length)
    per_pack = min(8, PACK_BYTES // site.layouts[0].dtype.itemsize)
    items = site.out.size
    if width > 1:
        pack, items = 1, ceil_div(items, min(4, per_pack))
        members = min(32, power_of_two(ceil_div(width, min(4, per_pack)))) if width > _MAX_UNROLLED_RESULTS else 1
    else:
        pack, members = per_pack, 1
    lanes = min(THREADS // members, power_of_two(ceil_div(length // pack, _ROUNDS)))
    step = lanes * pack * _ROUNDS
    blocks = ceil_div(items, THREADS // lanes)
    steps = _MAX_STEPS if 2 * blocks >= _BLOCKS else ceil_div(length * blocks, step * _BLOCKS)
    chunk = step * max(_MIN_STEPS, min(_MAX_STEPS, steps))
    return Order(axes, length, lanes, pack, chunk, width > 1, revisits=length <= chunk)


class _Choice(NamedTuple):
    wide: bool
    packs: Packs
    across: bool
    pack: int
    together: bool  # whether a pack's elements differ only in the last inner variable
    leftover: bool  # whether there may be elements past the last whole pack
    results: int  # that each thread works on
    whole_axis: bool  # whether those are the whole of the last outer variable
    kept_steps: int  # if not zero, the loop is written out
    rolled: bool  # whether the rounds of a step are a loop
    serial: bool  # whether the elements of a pack are one too, as they are so long to write out


def schedule_reduction(kernel: Kernel, specialize: bool = True) -> Schedule:
    structure, order = kernel.structure, kernel.order
    assert order is not None
    packs = find_packs(kernel) if specialize else {}
    results, whole_axis = 1, False
    if order.across and specialize and structure.outer:
        last = kernel.extent(structure.outer[-1])
        if last <= _MAX_UNROLLED_RESULTS:
            # Whatever does not depend on this short axis is then computed once for all of it.
            results, whole_axis = last, True
        else:
            inside = [each for each in accesses(structure) if structure.nodes[each[1]].variables & set(structure.inner)]
            results = min(4, last & -last, packed_lanes(kernel, packs, inside, structure.outer[-1]))
    step = order.lanes * order.pack * _ROUNDS
    steps = ceil_div(order.length, step)
    per_round = structure.cost() * order.pack * results
    rolled = not specialize or per_round * _ROUNDS > _INSTRUCTIONS
    choice = _Choice(
        is_wide(kernel),
        tuple(packs.items()),
        order.across,
        order.pack,
        len(structure.inner) == 1 or (specialize and kernel.extent(structure.inner[-1]) % order.pack == 0),
        order.pack > 1 and (not specialize or not structure.outer or order.length % order.pack != 0),
        results,
        whole_axis,
        steps if len(structure.passes()) > 1 and steps <= _MAX_KEPT_STEPS and not rolled else 0,
        rolled,
        order.pack > 1 and per_round > _INSTRUCTIONS,
    )
    items = kernel.extent(*structure.outer) // results
    blocks = ceil_div(items, THREADS // order.lanes)
    reduced = structure.stages()[0]
    state_bytes = max(
        2 * max(8, structure.nodes[structure.nodes[each].arguments[0]].dtype.itemsize) for each in reduced
    )
    region = order.splits * items * state_bytes if order.splits > 1 else 0
    geometry = {
        "items": items,
        "blocks": blocks,
        "lane_bits": order.lanes.bit_length() - 1,
        "length": order.length,
        "chunk": min(order.chunk, order.length) // order.pack,
        "splits": order.splits,
        "region": region,
    }
    scratch = region * len(reduced) * results
    tickets = blocks if order.splits > 1 else 0
    return Schedule(generate(_write, structure, choice), blocks * order.splits, geometry, scratch, 0, tickets)


def _write(structure: Structure, choice: _Choice) -> tuple[Emitter, ir.Function]:
    return _Writer(structure, choice).write()


# A running state for each reduction node and each of the thread's results.
States = dict[tuple[int, int], Expression]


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
        self._team = team = emitter.team(self._block, choice.across)
        if choice.whole_axis:
            *others, last = structure.outer
            place, run = emitter.decode(team.item, others), choice.results & -choice.results
            self._places = [place | {last: Point(None, i, run)} for i in range(choice.results)]
        else:
            self._places = emitter.neighbours(team.item * choice.results, structure.outer, choice.results)
        self._kept = [self._rounds(team.lane + team.lanes * (i * _ROUNDS), _ROUNDS) for i in range(choice.kept_steps)]

    def write(self) -> tuple[Emitter, ir.Function]:
        emitter, code, team = self._emitter, self._code, self._team
        for reduced, stores in self._passes:
            states = self._pass(reduced, stores)
            self._combine_lanes(states)
            if len(self._passes) == 1:
                with code.when(ir.index(1) < emitter.static("splits")):
                    self._combine_splits(states)
            for (number, result), state in states.items():
                emitter.define(number, self._places[result], emitter.finish(number, state))
        if outer := [store for store in self._structure.stores if not store.inner]:
            with code.when(team.real & team.lane.equals(0)):
                emitter.run_stores(outer, self._places)
        return emitter.done()

    def _start(self, reduced: Sequence[int]) -> States:
        return {
            (number, result): self._code.variable(ir.method(self._emitter.reducer(number), "start"))
            for number in reduced
            for result in range(len(self._places))
        }

    def _join(self, states: States, later: States) -> None:
        for key, state in states.items():
            self._code.assign(state, ir.method(state.type, "combine", state, later[key]))

    def _rounds(self, first: Expression, count: int) -> list[tuple[Expression, Expression, list[Place]]]:
        """Return for each round whether it is within the loop, its first position, and its elements' places."""
        choice, rounds = self._choice, []
        for i in range(count):
            pack = self._code.let(first + self._team.lanes * i)
            # A round past the end loads the last pack again, so that no load needs a branch.
            position = self._code.let(ir.least(pack, self._end - 1) * choice.pack)
            places = self._emitter.neighbours(position, self._structure.inner, choice.pack, choice.together)
            rounds.append((self._code.let(pack < self._end), position, places))
        return rounds

    def _pass(self, reduced: list[int], stores: list[Store]) -> States:
        emitter, code, team, choice = self._emitter, self._code, self._team, self._choice
        roots = [self._structure.nodes[each].arguments[0] for each in reduced] + emitter.roots(stores)
        emitter.evaluate(roots, self._places)
        states = self._start(reduced)

        def take(totals: States, rounds: Sequence[tuple[Expression | None, Expression, list[Place]]]) -> None:
            emitter.evaluate(
                roots, [outer | each for _, _, inner in rounds for each in inner for outer in self._places]
            )
            for within, position, inner in rounds:
                for (number, result), total in totals.items():
                    state = total
                    for lane, each in enumerate(inner):
                        state = code.let(
                            emitter.accumulate(number, state, self._places[result] | each, position + lane)
                        )
                    code.assign(total, state if within is None else ir.select(within, state, total))
                if stores:
                    with code.when(both(team.real, within)):
                        emitter.run_stores(stores, [outer | each for each in inner for outer in self._places])

        def take_singly(totals: States, begin: Expression, end: Expression) -> None:
            with code.loop(begin, end, 1, "rolled") as position:
                take(totals, [(None, position, [emitter.decode(position, self._structure.inner)])])

        for rounds in self._kept:
            totals = self._start(reduced)
            take(totals, rounds)
            self._join(states, totals)
        if not self._kept:
            with code.loop(self._begin + team.lane, self._end, team.lanes * _ROUNDS, "rolled") as first:
                totals = self._start(reduced)
                if choice.rolled:
                    with code.loop(
                        first, ir.least(first + team.lanes * _ROUNDS, self._end), team.lanes, "rolled"
                    ) as pack:
                        if choice.serial:
                            take_singly(totals, pack * choice.pack, (pack + 1) * choice.pack)
                        else:
                            take(totals, self._rounds(pack, 1))
                else:
                    take(totals, self._rounds(first, _ROUNDS))
                self._join(states, totals)
        if choice.leftover:
            last = (self._split + 1).equals(emitter.static("splits"))
            with code.when(last & team.lane.equals(0)):
                take_singly(states, self._whole_packs * choice.pack, emitter.static("length"))
        return states

    def _combine_lanes(self, states: States) -> None:
        team = self._team
        for state in states.values():
            combined = ir.call(state.type, "combine_lanes", state, team.first, team.end, generics=(state.type,))
            self._code.assign(state, combined)

    def _combine_splits(self, states: States) -> None:
        emitter, code, team = self._emitter, self._code, self._team
        splits, items = emitter.static("splits"), emitter.static("items")
        partials = {
            key: code.let(ir.Reinterpret(ir.Pointer(state.type), False, emitter.scratch, emitter.static("region") * i))
            for i, (key, state) in enumerate(states.items())
        }
        with code.when(team.real & team.lane.equals(0)):
            for key, state in states.items():
                code.assign(ir.element(partials[key], self._split * items + team.item), state)
        ticket = emitter.static("tickets", type_=ir.Pointer(UINT32)) + self._block
        with code.when(ir.call(BOOL, "arrives_last", ticket, splits).equals(0)):
            code.add(ir.Return())
        for state in states.values():
            code.assign(state, ir.method(state.type, "start"))
        with code.loop(team.lane, splits, team.lanes * _PARTIAL_ROUNDS, "rolled") as first:
            rounds = [code.let(first + team.lanes * i) for i in range(_PARTIAL_ROUNDS)]
            places = [code.let(ir.least(split, splits - 1) * items + team.item) for split in rounds]
            totals = {}
            for key, state in states.items():
                total, *others = [code.let(ir.element(partials[key], place)) for place in places]
                for split, other in zip(rounds[1:], others, strict=True):
                    total = code.let(ir.select(split < splits, ir.method(state.type, "combine", total, other), total))
                totals[key] = total
            self._join(states, totals)
        self._combine_lanes(states)
