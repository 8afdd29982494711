"""CPU schedules for reductions, and the order in which they combine elements.

Along a row, element ``i`` goes to lane ``i % LANES``. Down a column, each lane is a separate result. Either way a
lane adds up sixteen elements in order, and that total joins its own. A long reduction is split among items, whose
results a second phase combines in pairs. Along a row, argmax and argmin instead search each step's values.
"""

from collections.abc import Sequence
from typing import NamedTuple

from baracuda._backends.cpu.emitter import BEGIN, END, LANE, LANES, CpuEmitter
from baracuda._backends.cpu.maps import STRIP, Phase, Schedule, Strips, runs
from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Place, Point
from baracuda._compiler.generated import generate
from baracuda._compiler.ir import Expression
from baracuda._compiler.kernel import Kernel, Store, Structure
from baracuda._compiler.site import Kind, Site
from baracuda._compiler.target import SHORT_REDUCTION, Order, reduction_geometry
from baracuda.dtypes import BOOL, FACTS, FLOAT32, FLOAT64, UINT8

_ROUNDS = 16  # elements that a lane takes in one step
_STEPS = 32  # in one split
_MAX_UNROLLED_RESULTS = 4
_SEARCHED = frozenset((FLOAT32, FLOAT64, *(each for each in FACTS if each.kind in "biu")))


def order_of(site: Site) -> Order:
    if site.kind is Kind.COMPRESS:
        return Order(tuple(axis for axis, n in enumerate(site.shape) if n > 1), site.work)
    axes, length, width = reduction_geometry(site, (site.detail,) if site.kind is Kind.SCAN else site.detail)
    across = width > _MAX_UNROLLED_RESULTS
    if site.kind is Kind.SCAN or length <= SHORT_REDUCTION:
        return Order(axes, length, across=across)
    lanes = 1 if across else LANES
    chunk = lanes * _ROUNDS * _STEPS
    return Order(axes, length, lanes, 1, chunk, across, revisits=not across and length <= chunk)


class _Choice(NamedTuple):
    across: bool
    results: int  # along a row: if not zero, the extent of the last outer loop, all of which an item takes


def schedule_reduction(kernel: Kernel) -> Schedule:
    structure, order = kernel.structure, kernel.order
    assert order is not None
    outputs = kernel.extent(*structure.outer)
    last = kernel.extent(structure.outer[-1]) if structure.outer else 0
    # Whatever does not depend on a short last axis is computed once for all of it.
    choice = _Choice(order.across, last if not order.across and last <= _MAX_UNROLLED_RESULTS else 0)
    strips, finishing = Strips(structure.outer[-1] if structure.outer else None).measure(kernel)
    items = finishing if order.across else outputs // (choice.results or 1)
    cost = (structure.cost() + 1) * outputs * min(order.length, order.chunk) // items
    phases = [Phase(items * order.splits, cost)]
    region = scratch = 0
    if len(structure.passes()) == 1:
        phases.append(Phase(finishing, 8 * order.splits * outputs // finishing))
        reduced = structure.stages()[0]
        region = structure.state_bytes() * outputs * order.splits
        scratch = region * len(reduced)
    geometry = {
        "strips": strips,
        "items": items,
        "outputs": outputs,
        "length": order.length,
        "chunk": order.chunk,
        "splits": order.splits,
        "region": region,
    }
    return Schedule(generate(_write, structure, choice), tuple(phases), geometry, scratch)


def _write(structure: Structure, choice: _Choice) -> tuple[Emitter, ir.Function]:
    return _Writer(structure, choice).write()


# An array of states for each reduction node and each of the item's results.
States = dict[tuple[int, int], Expression]


class _Writer:
    def __init__(self, structure: Structure, choice: _Choice) -> None:
        self._structure = structure
        self._choice = choice
        self._emitter = CpuEmitter(structure)
        self._emitter.headers.append("reduce_cpu.h")
        self._code = self._emitter.code
        self._passes = structure.passes()
        self._strips = Strips(structure.outer[-1] if structure.outer else None)

    def write(self) -> tuple[Emitter, ir.Function]:
        emitter, code = self._emitter, self._code
        outer_stores = [store for store in self._structure.stores if not store.inner]
        with code.when(emitter.static("phase").equals(0)), code.loop(BEGIN, END) as number:
            split, item = emitter.divide(number, emitter.static("items"))
            begin = code.let(split * emitter.static("chunk"))
            end = code.let(ir.least(begin + emitter.static("chunk"), emitter.static("length")))
            if self._choice.across:
                self._down_columns(item, split, begin, end)
            else:
                places = self._along_rows(item, split, begin, end)
                if len(self._passes) > 1:
                    emitter.run_stores(outer_stores, places)
        if len(self._passes) == 1:
            with (
                code.otherwise(),
                code.loop(BEGIN, END) as item,
                self._strips.blocks(emitter, *self._strips.locate(emitter, item)) as (place, _),
            ):
                for node in self._passes[0][0]:
                    reducer = emitter.reducer(node)
                    first = self._partials(node) + self._output(place)
                    counts = emitter.static("outputs"), emitter.static("splits")
                    state = ir.call(reducer, "combine_splits", first, *counts, generics=(reducer,))
                    emitter.define(node, place, emitter.finish(node, state))
                code.close()
                emitter.run_stores(outer_stores, [place])
        return emitter.done()

    def _partials(self, node: int) -> Expression:
        emitter = self._emitter
        offset = emitter.static("region") * self._passes[0][0].index(node)
        return ir.Reinterpret(ir.Pointer(emitter.reducer(node)), False, emitter.scratch, offset)

    def _output(self, place: Place) -> Expression:
        """Return the number of the result at a place."""
        number = ir.index(0)
        for variable in self._structure.outer:
            number = number * self._emitter.extent(variable) + place[variable].value()
        return number

    def _save(self, node: int, split: Expression, place: Place, state: Expression) -> None:
        offset = split * self._emitter.static("outputs") + self._output(place)
        self._code.assign(ir.element(self._partials(node), offset), state)

    def _start(self, reduced: Sequence[int], results: int, length: int, count: ir.Operand) -> States:
        code = self._code
        states = {
            (node, i): code.array(self._emitter.reducer(node), length) for node in reduced for i in range(results)
        }
        with code.lanes(count):
            for array in states.values():
                code.assign(ir.element(array, LANE), ir.method(array.type.element, "start"))
        return dict(states)

    def _join(self, states: States, later: States, count: ir.Operand) -> None:
        with self._code.lanes(count):
            for key, array in states.items():
                state = ir.element(array, LANE)
                self._code.assign(state, ir.method(state.type, "combine", state, ir.element(later[key], LANE)))

    def _roots(self, reduced: Sequence[int], stores: Sequence[Store]) -> list[int]:
        return [self._structure.nodes[each].arguments[0] for each in reduced] + self._emitter.roots(stores)

    def _take(
        self, totals: States, stores: Sequence[Store], places: list[Place], lane: Expression, position: Expression
    ) -> None:
        emitter = self._emitter
        emitter.evaluate(self._roots([node for node, _ in totals], stores), places)
        for (node, result), array in totals.items():
            state = ir.element(array, lane)
            self._code.assign(state, emitter.accumulate(node, state, places[result], position))
        emitter.run_stores(stores, places)

    def _searches(self, reduced: Sequence[int], results: int) -> dict[tuple[int, int], tuple[Expression, Expression]]:
        """Return a state, and room for one step's values, for each argmax or argmin of C++'s own numbers."""
        code = self._code
        searches: dict[tuple[int, int], tuple[Expression, Expression]] = {}
        for node in reduced:
            reducer = self._emitter.reducer(node)
            if reducer.reduction.positional and reducer.dtype in _SEARCHED:
                for result in range(results):
                    values = code.array(UINT8 if reducer.dtype == BOOL else reducer.dtype, LANES * _ROUNDS)
                    searches[node, result] = code.variable(ir.method(reducer, "start")), values
        return searches

    def _along_rows(self, item: Expression, split: Expression, begin: Expression, end: Expression) -> list[Place]:
        emitter, code, structure = self._emitter, self._code, self._structure
        if self._choice.results:
            place = emitter.decode(item, structure.outer[:-1])
            places = [place | {structure.outer[-1]: Point(None, i)} for i in range(self._choice.results)]
        else:
            places = [emitter.decode(item, structure.outer)]
        for reduced, stores in self._passes:
            emitter.evaluate(self._roots(reduced, stores), places)
            searches = self._searches(reduced, len(places))
            by_lanes = [node for node in reduced if (node, 0) not in searches]
            states = self._start(by_lanes, len(places), LANES, LANES)
            with code.loop(begin, end, LANES * _ROUNDS) as step:
                totals = self._start(by_lanes, len(places), LANES, LANES)
                stop = code.let(ir.least(step + LANES * _ROUNDS, end))
                with (
                    code.loop(step, stop, LANES) as start,
                    runs(emitter, structure.inner, start, code.let(ir.least(start + LANES, end))) as (inner, lane),
                ):
                    here = [place | inner for place in places]
                    emitter.evaluate(self._roots(reduced, stores), here)
                    for (node, result), (_, values) in searches.items():
                        value = emitter.value(structure.nodes[node].arguments[0], here[result])
                        value = ir.cast(value, UINT8) if value.type is BOOL else value
                        code.assign(ir.element(values, start - step + lane), value)
                    self._take(totals, stores, here, lane, start + lane)
                self._join(states, totals, LANES)
                for state, values in searches.values():
                    code.assign(
                        state, ir.call(state.type, "with_run", state, values, step, stop, generics=(state.type,))
                    )
            finished = {key: state for key, (state, _) in searches.items()}
            for key, array in states.items():
                reducer = array.type.element
                finished[key] = code.let(ir.call(reducer, "combine_lanes", array, generics=(reducer, LANES)))
            for (node, result), state in finished.items():
                if len(self._passes) > 1:
                    emitter.define(node, places[result], emitter.finish(node, state))
                else:
                    self._save(node, split, places[result], state)
        return places

    def _down_columns(self, item: Expression, split: Expression, begin: Expression, end: Expression) -> None:
        emitter, code, strips = self._emitter, self._code, self._strips
        ((reduced, stores),) = self._passes
        outer, first, last = strips.locate(emitter, item)
        states = self._start(reduced, 1, STRIP, last - first)
        with code.loop(begin, end, _ROUNDS) as step:
            totals = self._start(reduced, 1, STRIP, last - first)
            with code.loop(step, code.let(ir.least(step + _ROUNDS, end))) as position:
                row = outer | emitter.decode(position, self._structure.inner)
                emitter.evaluate(self._roots(reduced, stores), [row])
                with strips.blocks(emitter, row, first, last) as (place, column):
                    self._take(totals, stores, [place], column, position)
            self._join(states, totals, last - first)
        with strips.blocks(emitter, outer, first, last) as (place, column):
            for (node, _), array in states.items():
                self._save(node, split, place, ir.element(array, column))
