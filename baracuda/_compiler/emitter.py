"""Turning a kernel's nodes into IR at the places that a schedule chooses."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from baracuda._compiler import ir
from baracuda._compiler.code import Code
from baracuda._compiler.ir import Expression
from baracuda._compiler.kernel import Node, Number, Role, Store, Structure
from baracuda.dtypes import UINT8, DType, kind

# A plain loop is written out if that makes no more nodes than this.
_MAX_UNROLLED = 400


class Point(NamedTuple):
    """The value of a loop variable: ``base + offset``.

    ``base`` is a multiple of ``run``, and every value in that aligned run is within the loop.
    """

    base: Expression | None
    offset: int = 0
    run: int = 1

    def value(self) -> Expression:
        return ir.index(self.offset) if self.base is None else self.base + self.offset


Place = dict[int, Point]  # by variable


class Static(NamedTuple):
    """Where a parameter that is the same for every launch of a plan comes from."""

    key: Any  # in the table that the schedule makes for each kernel
    convert: Callable[[Any], Any] | None = None


class Emitter:
    """Equal nodes at equal places are computed once, so lanes and passes share whatever they can."""

    def __init__(self, structure: Structure, code: Code) -> None:
        self.structure = structure
        self.nodes = structure.nodes
        self.code = code
        self.bindings = [ir.Parameter(ir.Pointer(each), False, f"m{i}") for i, each in enumerate(structure.bindings)]
        self.scratch = ir.Parameter(ir.Pointer(UINT8), False, "scratch")
        self._scalars = [ir.Parameter(each, False, f"s{i}") for i, each in enumerate(structure.scalars)]
        self.statics: dict[str, tuple[ir.Parameter, Static]] = {}
        self.headers: list[str] = []
        self._variables = [tuple(sorted(node.variables)) for node in self.nodes]

    def function(self, index_dtype: DType, threads: int = 0) -> ir.Function:
        """Return the finished code. Its parameters are the bindings, the scratch, the scalars, then the statics."""
        headers = ["prelude.h"]
        if any(node.dtype is not None and kind(node.dtype) == "c" for node in self.nodes):
            headers.append("complex.h")
        ops = [node.detail for node in self.nodes if node.role is Role.APPLY]
        routines = tuple({routine.name: routine for op in ops for routine in op.routines}.values())
        headers += [header for routine in routines for header in routine.headers]
        headers += [op.header for op in ops if op.header]
        if any(node.role is Role.FOLD for node in self.nodes):
            headers.append("reductions.h")
        if threads and any(store.combine is not None for store in self.structure.stores):
            headers.append("atomics.cuh")
        parameters = [*self.bindings, self.scratch, *self._scalars, *(each for each, _ in self.statics.values())]
        headers = list(dict.fromkeys(headers + self.headers))
        return ir.Function(parameters, self.code.body, index_dtype, headers, threads, routines=routines)

    def static(self, name: str, source: Static | None = None, type_: ir.Type = ir.INDEX) -> Expression:
        if name not in self.statics:
            self.statics[name] = ir.Parameter(type_, False, name), source or Static(name)
        return self.statics[name][0]

    def number(self, number: Number) -> Expression:
        return ir.index(number) if isinstance(number, int) else self.static(f"n{number.slot}")

    def extent(self, variable: int) -> Expression:
        return self.number(self.nodes[variable].detail)

    def divide(self, value: Expression, divisor: Expression) -> tuple[Expression, Expression]:
        quotient = self.code.let(value // divisor)
        return quotient, self.code.let(value - quotient * divisor)

    def decode(self, flat: Expression, variables: Sequence[int]) -> Place:
        """Return the place of a loop nest's round number ``flat``."""
        place = {}
        flat = self.code.let(flat)
        for variable in reversed(variables[1:]):
            flat, remainder = self.divide(flat, self.extent(variable))
            place[variable] = Point(remainder)
        return place | {variable: Point(flat) for variable in variables[:1]}

    def key(self, number: int, place: Place) -> Any:
        return number, *[place[variable][:2] for variable in self._variables[number]]

    def index(self, number: int, place: Place) -> Expression:
        node = self.nodes[number]
        if node.role is Role.VARIABLE:
            return place[number].value()
        key = self.key(number, place)
        if key in self.code.known:
            return self.code.known[key]
        if node.role is Role.SUM:
            result = self.number(node.detail[0])
            for argument, coefficient in zip(node.arguments, node.detail[1:], strict=True):
                result = result + self.index(argument, place) * self.number(coefficient)
        elif node.role is Role.LOOKUP:
            chosen = self.code.let(ir.cast(self.value(node.arguments[0], place), ir.INDEX))
            result = ir.select(chosen < 0, chosen + self.number(node.detail), chosen)
        else:
            whole, modulus = self.index(node.arguments[0], place), self.number(node.detail)
            if node.role is Role.WRAP:
                result = ir.select(whole < modulus, whole, whole - modulus)
            elif node.role is Role.CLAMP:
                result = ir.select(whole < 0, ir.index(0), ir.least(whole, modulus - 1))
            else:
                result = self.divide(whole, modulus)[node.role is Role.REMAINDER]
        result = self.code.known[key] = self.code.let(result)
        return result

    def value(self, number: int, place: Place) -> Expression:
        """Return a node that ``evaluate`` has reached."""
        return self.code.known[self.key(number, place)]

    def define(self, number: int, place: Place, value: Expression) -> None:
        self.code.known[self.key(number, place)] = value

    def needed(self, roots: Sequence[int]) -> list[int]:
        """Return the value nodes under ``roots`` in order, down to the results that the schedule must define."""
        seen = set(roots)
        stack = list(seen)
        while stack:
            node = self.nodes[stack.pop()]
            if node.role not in (Role.REDUCE, Role.SCAN):
                stack += (each for each in node.arguments if each not in seen)
                seen.update(node.arguments)
        return sorted(each for each in seen if self.nodes[each].dtype is not None)

    def evaluate(self, roots: Sequence[int], places: Sequence[Place]) -> None:
        """Compute, at each place, all under ``roots`` that depends only on the variables that the places set."""
        for number in self.needed(roots):
            node = self.nodes[number]
            if not node.variables <= places[0].keys() or node.role in (Role.REDUCE, Role.SCAN):
                continue
            missing = {key: place for place in places if (key := self.key(number, place)) not in self.code.known}
            if node.role is Role.FOLD and missing:
                results = self._fold(number, list(missing.values()))
            else:
                results = [self._compute(number, place) for place in missing.values()]
            self.code.known.update(zip(missing, results, strict=True))

    def _compute(self, number: int, place: Place) -> Expression:
        role, dtype, arguments, detail, _ = self.nodes[number]
        if role is Role.SCALAR:
            return self._scalars[detail]
        if role is Role.FIXED:
            return self.static(f"f{detail}", type_=dtype)
        if role is Role.ZERO:
            return ir.Literal(dtype, False, 0)
        if role is Role.LOAD:
            return self.load(detail, arguments[0], place)
        if role is Role.APPLY:
            return self.apply(detail, dtype, [self.value(each, place) for each in arguments])
        if role is Role.POSITION:
            return self.position(arguments[0], dtype, place)
        return self.code.let(ir.cast(self.value(arguments[0], place), dtype))

    def position(self, index: int, dtype: DType, place: Place) -> Expression:
        return self.code.let(ir.cast(self.index(index, place), dtype))

    def load(self, binding: int, index: int, place: Place) -> Expression:
        return self.code.let(ir.element(self.bindings[binding], self.index(index, place)))

    def apply(self, op: Any, dtype: DType, operands: list[Expression]) -> Expression:
        return self.code.let(ir.call(dtype, f"op::{op.name}", *operands))

    def reducer(self, number: int) -> ir.Reducer:
        node = self.nodes[number]
        return ir.Reducer(node.detail, self.nodes[node.arguments[0]].dtype)

    def accumulate(self, number: int, state: Expression, place: Place, position: ir.Operand) -> Expression:
        """Return a reduction's state with one more element in it."""
        reducer = self.reducer(number)
        lifted = ir.method(reducer, "lift", self.value(self.nodes[number].arguments[0], place), position)
        return ir.method(reducer, "combine", state, lifted)

    def finish(self, number: int, state: Expression) -> Expression:
        return self.code.let(ir.method(self.reducer(number), "finish", state, result=self.nodes[number].dtype))

    def _written_out(self, variables: Sequence[int], roots: Sequence[int]) -> list[Place] | None:
        """Return every place of a plain loop, if it is short and light enough to write out."""
        extents = [self.nodes[each].detail for each in variables]
        if not all(isinstance(extent, int) for extent in extents):
            return None
        within = [self.nodes[each] for each in self.needed(roots) if self.nodes[each].variables & set(variables)]
        if variables and math.prod(extents) * sum(map(self._weight, within)) > _MAX_UNROLLED:
            return None
        points = [[Point(None, i, extent & -extent) for i in range(extent)] for extent in extents]
        return [dict(zip(variables, each, strict=True)) for each in itertools.product(*points)]

    def _weight(self, node: Node) -> int:
        if node.role is Role.FOLD:
            extents = [self.nodes[each].detail for each in node.arguments[1:]]
            return max(16, 4 * math.prod(each for each in extents if isinstance(each, int)))
        return 1 + (node.role is Role.APPLY and node.detail.cost // 2)

    @contextlib.contextmanager
    def _rolled(
        self, variables: Sequence[int], roots: Sequence[int], places: Sequence[Place]
    ) -> Iterator[tuple[Place, Expression]]:
        """Open a plain loop, and give its place and the number of its round."""
        for number in self.needed(roots):
            # What a fold inside this loop loads, whatever the round, is loaded once beforehand.
            body, *own = self.nodes[number].arguments or (0,)
            if self.nodes[number].role is Role.FOLD and (rounds := self._written_out(own, [body])):
                self.evaluate([body], [place | each for place in places for each in rounds])
        with contextlib.ExitStack() as loops:
            place = {}
            position = ir.index(0)
            for variable in variables:
                counter = loops.enter_context(self.code.loop(0, self.extent(variable)))
                place[variable] = Point(counter)
                position = position * self.extent(variable) + counter
            yield place, position

    def _fold(self, number: int, places: list[Place]) -> list[Expression]:
        code = self.code
        body, *variables = self.nodes[number].arguments
        start = ir.method(self.reducer(number), "start")
        rounds = self._written_out(variables, [body])
        if rounds is not None:
            self.evaluate([body], [place | each for each in rounds for place in places])
            states = [start] * len(places)
            for position, each in enumerate(rounds):
                pairs = zip(states, places, strict=True)
                states = [code.let(self.accumulate(number, state, place | each, position)) for state, place in pairs]
        else:
            varying = any(places[0][each].value().varying for each in self._variables[number])
            states = [code.variable(start, varying) for _ in places]
            with self._rolled(variables, [body], places) as (each, counter):
                self.evaluate([body], [place | each for place in places])
                for state, place in zip(states, places, strict=True):
                    code.assign(state, self.accumulate(number, state, place | each, counter))
        return [self.finish(number, state) for state in states]

    @staticmethod
    def roots(stores: Sequence[Store]) -> list[int]:
        return [each for store in stores for each in (store.value, store.index, store.condition) if each is not None]

    def run_map(self, places: Sequence[Place], guards: Sequence[Expression | None] | None = None) -> None:
        """Compute and store all that a map does at these places of its outer loop. Every load precedes the stores."""
        stores = self.structure.stores
        self.evaluate(self.roots(stores), places)
        if inner := [store for store in stores if store.inner]:
            roots = self.roots(inner)
            rounds = self._written_out(self.structure.inner, roots)
            if rounds is not None:
                self.run_stores(inner, [place | each for place in places for each in rounds])
            else:
                with self._rolled(self.structure.inner, roots, places) as (each, _):
                    self.run_stores(inner, [place | each for place in places])
        self.run_stores([store for store in stores if not store.inner], places, guards)

    def run_stores(
        self, stores: Sequence[Store], places: Sequence[Place], guards: Sequence[Expression | None] | None = None
    ) -> None:
        self.evaluate(self.roots(stores), places)
        paired = zip(places, guards or [None] * len(places), strict=True)
        for guard, members in itertools.groupby(paired, key=lambda pair: pair[1]):
            guarded = [place for place, _ in members]
            with self.code.when(guard):
                self.store_all(stores, guarded)

    def store_all(self, stores: Sequence[Store], places: Sequence[Place]) -> None:
        for store in stores:
            self.store(store, places)

    def store(self, store: Store, places: Sequence[Place]) -> None:
        for place in places:
            target = ir.element(self.bindings[store.binding], self.index(store.index, place))
            condition = None if store.condition is None else self.value(store.condition, place)
            self.write(store, target, self.value(store.value, place), condition)

    def write(self, store: Store, target: Expression, value: Expression, condition: Expression | None) -> None:
        statement = self.update(store, target, value)
        self.code.add(statement if condition is None else ir.Branch(condition, [statement]))

    def update(self, store: Store, target: Expression, value: Expression) -> ir.Statement:
        if store.combine is None:
            return ir.Assign(target, value)
        self.headers.append("reductions.h")
        return ir.Assign(target, ir.method(ir.Reducer(store.combine, value.type), "combine", target, value))
