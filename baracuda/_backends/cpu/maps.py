"""CPU schedules for maps, scatters, scans and compressing."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from baracuda._backends.cpu.emitter import BEGIN, END, LANE, LANES, CpuEmitter
from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Place, Point
from baracuda._compiler.generated import Generated, generate
from baracuda._compiler.ir import Expression
from baracuda._compiler.kernel import Form, Kernel, Structure
from baracuda._rounding import ceil_div

STRIP = 16 * LANES  # how much of the vectorized loop one item covers
_MIN_VECTORIZED = 16


class Phase(NamedTuple):
    """One parallel loop over items. All of them end before the next phase starts."""

    items: int
    cost: int  # of an item, in instructions; zero if the items must run in order


class Schedule(NamedTuple):
    generated: Generated
    phases: tuple[Phase, ...]
    geometry: dict[str, int]
    scratch: int = 0


class Strips(NamedTuple):
    """How the outer loops become items: ``variable`` is vectorized, and those in ``within`` run inside each block."""

    variable: int | None
    within: tuple[int, ...] = ()

    @staticmethod
    def choose(kernel: Kernel, reorder: bool) -> "Strips":
        outer = kernel.structure.outer
        place = len(outer) - 1
        while reorder and place > 0 and kernel.extent(*outer[place:]) < _MIN_VECTORIZED:
            place -= 1
        if place < len(outer) - 1 and kernel.extent(outer[place]) < kernel.extent(outer[-1]):
            place = len(outer) - 1
        return Strips(outer[place], outer[place + 1 :]) if outer else Strips(None)

    def measure(self, kernel: Kernel) -> tuple[int, int]:
        """Return the number of strips along the vectorized loop, and of items."""
        if self.variable is None:
            return 1, 1
        strips = ceil_div(kernel.extent(self.variable), STRIP)
        return strips, strips * kernel.extent(*self.others(kernel.structure))

    def others(self, structure: Structure) -> list[int]:
        return [each for each in structure.outer if each != self.variable and each not in self.within]

    def locate(self, emitter: CpuEmitter, item: Expression) -> tuple[Place, Expression, Expression]:
        """Return an item's place in the other loops, and its range in the vectorized one."""
        if self.variable is None:
            return {}, ir.index(0), ir.index(1)
        rest, strip = emitter.divide(item, emitter.static("strips"))
        first = emitter.code.let(strip * STRIP)
        last = emitter.code.let(ir.least(first + STRIP, emitter.extent(self.variable)))
        return emitter.decode(rest, self.others(emitter.structure)), first, last

    @contextlib.contextmanager
    def blocks(
        self, emitter: CpuEmitter, place: Place, first: Expression, last: Expression, in_order: bool = False
    ) -> Iterator[tuple[Place, Expression]]:
        """Loop over a strip, and give each block's place and its lanes' offset in the strip."""
        code = emitter.code
        if self.variable is None:
            yield place, ir.index(0)
            return
        with contextlib.ExitStack() as loops:
            count = code.variable(ir.index(0)) if emitter.wraps(self.variable) else ir.index(LANES)
            start = loops.enter_context(code.loop(first, last, count))
            point, length = emitter.stretch(self.variable, start, ir.least(last - start, LANES))
            if emitter.wraps(self.variable):
                code.assign(count, length)
            loops.enter_context(code.lanes(length, in_order))
            place = place | {self.variable: point}
            for variable in self.within:
                emitter.evaluate(emitter.roots(emitter.structure.stores), [place])
                place = place | {variable: Point(loops.enter_context(code.loop(0, emitter.extent(variable))))}
            yield place, start - first + LANE


@contextlib.contextmanager
def runs(
    emitter: CpuEmitter, variables: Sequence[int], start: Expression, stop: Expression, in_order: bool = False
) -> Iterator[tuple[Place, Expression]]:
    """Cover up to LANES rounds of a loop nest, a run along its last variable at a time.

    Gives the lanes' place, and their offset from ``start``.
    """
    code = emitter.code
    if not variables or (len(variables) == 1 and not emitter.wraps(variables[0])):
        with code.lanes(stop - start, in_order):
            yield {variable: Point(start + LANE) for variable in variables}, LANE
        return
    count = code.variable(ir.index(0))
    with code.loop(start, stop, count) as position:
        place = emitter.decode(position, variables)
        along = place[variables[-1]].value()
        longest = ir.least(stop - position, emitter.extent(variables[-1]) - along)
        point, length = emitter.stretch(variables[-1], along, longest)
        code.assign(count, length)
        with code.lanes(count, in_order):
            yield place | {variables[-1]: point}, position - start + LANE


def schedule_map(kernel: Kernel) -> Schedule:
    structure = kernel.structure
    scatter = structure.form is Form.SCATTER
    choice = Strips.choose(kernel, reorder=not scatter)
    strips, items = choice.measure(kernel)
    cost = 0 if scatter else (structure.cost() + 1) * kernel.extent(*structure.outer, *structure.inner) // items
    return Schedule(generate(_write_map, structure, choice), (Phase(items, cost),), {"strips": strips})


def _write_map(structure: Structure, choice: Strips) -> tuple[Emitter, ir.Function]:
    emitter = CpuEmitter(structure)
    with emitter.code.loop(BEGIN, END) as item:
        place, first, last = choice.locate(emitter, item)
        emitter.evaluate(emitter.roots(structure.stores), [place])
        with choice.blocks(emitter, place, first, last, structure.form is Form.SCATTER) as (place, _):
            emitter.run_map([place])
    return emitter.done()


def schedule_scan(kernel: Kernel) -> Schedule:
    """A scan runs in order, as NumPy's does. Only separate rows run in parallel."""
    structure, order = kernel.structure, kernel.order
    assert order is not None
    choice = Strips(structure.outer[-1]) if order.across else None
    strips, items = choice.measure(kernel) if choice else (1, kernel.extent(*structure.outer))
    phase = Phase(items, (structure.cost() + 8) * kernel.extent(*structure.outer, *structure.inner) // items)
    return Schedule(generate(_write_scan, structure, choice), (phase,), {"strips": strips, "length": order.length})


def _write_scan(structure: Structure, choice: Strips | None) -> tuple[Emitter, ir.Function]:
    emitter = CpuEmitter(structure)
    emitter.headers.append("reductions.h")
    code, length = emitter.code, emitter.static("length")
    (store,) = structure.stores

    def advance(carry: Expression, place: Place) -> None:
        body = structure.nodes[store.value].arguments[0]
        emitter.evaluate([body], [place])
        if choice is None:
            code.close()  # so that what feeds this sequential loop can be vectorized
        value = ir.method(carry.type, "combine", carry, emitter.value(body, place))
        code.add_to_lanes(ir.Assign(carry, value))
        code.add_to_lanes(
            ir.Assign(ir.element(emitter.bindings[store.binding], emitter.index(store.index, place)), carry)
        )

    with code.loop(BEGIN, END) as item:
        if choice is not None:
            outer, first, last = choice.locate(emitter, item)
            reducer = emitter.reducer(store.value)
            carries = code.array(reducer, STRIP)
            with code.loop(0, last - first) as column:
                code.assign(ir.element(carries, column), ir.method(reducer, "neutral"))
            with code.loop(0, length) as position:
                row = outer | emitter.decode(position, structure.inner)
                with choice.blocks(emitter, row, first, last) as (place, column):
                    advance(ir.element(carries, column), place)
            return emitter.done()

        outer = emitter.decode(item, structure.outer)
        compressing = structure.form is Form.COMPRESS
        carry = code.variable(ir.index(0) if compressing else ir.method(emitter.reducer(store.value), "neutral"))
        with (
            code.loop(0, length, LANES) as start,
            runs(emitter, structure.inner, start, code.let(ir.least(start + LANES, length)), True) as (inner, _),
        ):
            if store.condition is None:
                advance(carry, outer | inner)
            else:
                _compress(emitter, carry, outer | inner)
    return emitter.done()


def _compress(emitter: CpuEmitter, count: Expression, place: Place) -> None:
    """Pack a block's chosen elements with no branch, which a random mask would defeat, and then copy them out."""
    code = emitter.code
    (store,) = emitter.structure.stores
    assert store.condition is not None
    emitter.evaluate([store.value, store.condition], [place])
    code.close()
    packed = code.array(emitter.structure.bindings[store.binding], LANES)
    chosen = code.variable(ir.index(0))
    code.add_to_lanes(ir.Assign(ir.element(packed, chosen), emitter.value(store.value, place)))
    code.add_to_lanes(ir.Assign(chosen, chosen + emitter.value(store.condition, place)))
    with code.loop(0, chosen) as each:
        code.assign(ir.element(emitter.bindings[store.binding], count + each), ir.element(packed, each))
    code.assign(count, count + chosen)
