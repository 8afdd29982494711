"""How a lane of a reduction gathers its elements: over one step, and over all of its steps."""

from typing import NamedTuple

from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Place
from baracuda._compiler.ir import Expression
from baracuda._compiler.kernel import Role, Structure
from baracuda._ops.reductions import SUM
from baracuda.dtypes import INT32, kind

_MAX_STEP = 32  # elements of one result that a lane takes in a step, in any order


class Round(NamedTuple):
    within: Expression | None  # whether it is inside the loop
    position: Expression  # of its first element
    slot: Expression  # of that element in its step
    places: list[Place]
    broken: Expression | None = None  # whether it crosses the end of a line; it is then not ``within``


class Total:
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

    def take(self, taken: Round) -> None:
        state = self.state
        for i, inner in enumerate(taken.places):
            state = self._code.let(self._with(state, self._place | inner, taken.position + i))
        self._code.assign(self.state, state if taken.within is None else ir.select(taken.within, state, self.state))

    def result(self) -> Expression:
        return self.state

    def join(self, later: Expression) -> None:
        self._code.assign(self.state, ir.method(self._reducer, "combine", self.state, later))


class _NarrowTotal(Total):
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


class _Batch(Total):
    """A step's elements, kept until its end. The state is their count."""

    def _start(self) -> Expression:
        self._values = self._code.array(self._reducer.dtype, _MAX_STEP)
        self._most = 0
        return self._code.variable(ir.index(0))

    def take(self, taken: Round) -> None:
        for i, inner in enumerate(taken.places):
            value = self._emitter.value(self._source, self._place | inner)
            self._code.assign(ir.element(self._values, taken.slot + i), value)
        self._most = taken.slot.value + len(taken.places) if isinstance(taken.slot, ir.Literal) else _MAX_STEP
        count = taken.slot + len(taken.places)
        self._code.assign(self.state, count if taken.within is None else ir.select(taken.within, count, self.state))

    def result(self) -> Expression:
        return ir.method(self._reducer, f"lift_all<{self._most}>", self._values, self.state)


def step_total(emitter: Emitter, number: int, place: Place) -> Total:
    """Start the cheapest total that can take one step of this REDUCE node."""
    if emitter.nodes[number].detail.batched:
        return _Batch(emitter, number, place)
    return (_NarrowTotal if _NarrowTotal.suits(emitter.structure, number) else Total)(emitter, number, place)
