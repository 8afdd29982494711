"""How a lane of a reduction gathers its elements: over one step, and over all of its steps."""

from typing import NamedTuple

from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Place
from baracuda._compiler.ir import Expression
from baracuda._compiler.kernel import Role
from baracuda._ops.reductions import AND, ARGMAX, MAX, MIN, OR, PROD, SUM
from baracuda.dtypes import BOOL, INT32, DType, kind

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
        self._keep(taken, state)

    def _keep(self, taken: Round, state: Expression) -> None:
        self._code.assign(self.state, state if taken.within is None else ir.select(taken.within, state, self.state))

    def result(self) -> Expression:
        return self.state

    def join(self, later: Expression) -> None:
        self._code.assign(self.state, ir.method(self._reducer, "combine", self.state, later))


class _NarrowTotal(Total):
    """A step's total of small integers, in 32 bits. That is exact, and so the same as in their own or a wider type."""

    def __init__(self, emitter: Emitter, number: int, place: Place, narrow: int) -> None:
        self._narrow = narrow  # the node that has them, before any cast
        reduction, dtype = emitter.reducer(number)
        self._wide = ir.Reducer({SUM: OR, PROD: AND}.get(reduction, reduction) if dtype == BOOL else reduction, INT32)
        super().__init__(emitter, number, place)

    def _start(self) -> Expression:
        return self._code.variable(ir.cast(ir.method(self._reducer, "start"), INT32))

    def _with(self, state: Expression, place: Place, position: Expression) -> Expression:
        value = self._emitter.value(self._narrow, place)
        extreme_of_bytes = self._wide.reduction in (MAX, MIN) and value.type.itemsize == 1
        if extreme_of_bytes and isinstance(value, ir.Element) and isinstance(value.array.type, ir.Pack):
            value = ir.call(INT32, "widened_byte", value.array, value.offset)
        return ir.method(self._wide, "combine", state, ir.cast(value, INT32), result=INT32)

    def _keep(self, taken: Round, state: Expression) -> None:
        # A round outside the loop repeats elements of the same result, which changes no extreme, unless their own
        # lane has overwritten them.
        overwrites = any(store.inner for store in self._emitter.structure.stores)
        super()._keep(
            taken if overwrites or self._wide.reduction in (SUM, PROD) else taken._replace(within=None), state
        )

    def result(self) -> Expression:
        return ir.cast(self.state, self._reducer.dtype)


class _NarrowPosition(Total):
    """Finds a pack's extreme among small integers with their places in their low bits, which takes no selects."""

    def take(self, taken: Round) -> None:
        code, last = self._code, len(taken.places) - 1
        greatest = self._reducer.reduction is ARGMAX
        wide = ir.Reducer(MAX if greatest else MIN, INT32)
        values = [ir.cast(self._emitter.value(self._source, self._place | each), INT32) for each in taken.places]
        best, *keys = (value * 256 + (last - i if greatest else i) for i, value in enumerate(values))
        for key in keys:
            best = code.let(ir.method(wide, "combine", best, key, result=INT32))
        position = taken.position + last - (best & 255) if greatest else taken.position + (best & 255)
        lifted = ir.method(self._reducer, "lift", ir.cast(best >> 8, self._reducer.dtype), position)
        self._keep(taken, ir.method(self._reducer, "combine", self.state, lifted))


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
        self._keep(taken, taken.slot + len(taken.places))

    def result(self) -> Expression:
        return ir.method(self._reducer, f"lift_all<{self._most}>", self._values, self.state)


def step_total(emitter: Emitter, number: int, place: Place, pack: int) -> Total:
    """Start the cheapest total that can take one step of this REDUCE node."""
    reduction, (source,) = emitter.nodes[number].detail, emitter.nodes[number].arguments
    node = emitter.nodes[source]
    if reduction.batched:
        return _Batch(emitter, number, place)
    if _is_narrow(node.dtype) and reduction.positional and pack > 1:
        return _NarrowPosition(emitter, number, place)
    if _is_narrow(node.dtype) and reduction in (SUM, PROD, MAX, MIN):
        return _NarrowTotal(emitter, number, place, source)
    widened = node.role is Role.CAST and node.dtype.itemsize >= 4 and kind(node.dtype) != "c"
    if reduction is SUM and widened and _is_narrow(emitter.nodes[node.arguments[0]].dtype):
        return _NarrowTotal(emitter, number, place, node.arguments[0])
    return Total(emitter, number, place)


def _is_narrow(dtype: DType) -> bool:
    return kind(dtype) in "biu" and dtype.itemsize <= 2
