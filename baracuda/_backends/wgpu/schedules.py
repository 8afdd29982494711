"""WebGPU's schedules. Threads never meet: what needs all of them to finish a step is another dispatch.

A reduction is a tree in which each node combines ``FAN`` neighbours in order. A thread computes a subtree, and leaves
its total for the next dispatch. The result is the same however many levels one thread takes.

A scan totals each run of ``RUN`` elements, scans those totals in the same way, and goes over each run again.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from baracuda._backends.wgpu.render import parts_of
from baracuda._compiler import ir
from baracuda._compiler.code import Code
from baracuda._compiler.emitter import Emitter, Place
from baracuda._compiler.ir import Expression
from baracuda._compiler.kernel import Form, Kernel, Role, Store, Structure
from baracuda._compiler.site import Kind, Site
from baracuda._compiler.target import SHORT_REDUCTION, Order, reduction_geometry
from baracuda._ops.reductions import SUM
from baracuda._rounding import ceil_div, round_up
from baracuda.dtypes import INT32, INT64, DType

THREADS = 64
FAN = 16
RUN = 64
NARROW_REACH = 1 << 30  # leaves room for the threads past the end
# Mesa's software driver allows a thread 65,535 rounds of loops.
ROUNDS = 60_000
# These operations, and some that have a header, take up to this many each.
_LOOPING = ("fmod", "remainder", "floor_divide", "gcd", "lcm", "power", "float_power")
_OPERATION_ROUNDS = 200
_ENOUGH_THREADS = 1 << 12
_ALIGNMENT = 16

Writer = Callable[[Structure, int], "_Emitter"]


class Dispatch(NamedTuple):
    threads: int
    geometry: dict[str, int]  # by the names of the function's parameters
    scratch: dict[str, int]  # the same for pointers, as offsets into the scratch memory


class Schedule(NamedTuple):
    writer: Writer
    depth: int  # a choice that the source depends on
    index_dtype: DType
    dispatches: list[Dispatch]
    scratch: int = 0


def order_of(site: Site) -> Order:
    if site.kind is Kind.REDUCE:
        return Order(*reduction_geometry(site, site.detail)[:2])
    axes = (site.detail,) if site.kind is Kind.SCAN else range(len(site.shape))
    return Order(tuple(axis for axis in axes if site.shape[axis] > 1), math.prod(site.shape[axis] for axis in axes))


def schedule(kernel: Kernel) -> Schedule:
    structure = kernel.structure
    index_dtype = INT32 if kernel.reach < NARROW_REACH else INT64
    if structure.form is Form.REDUCE:
        return _schedule_reduction(kernel, index_dtype)
    if structure.form in (Form.SCAN, Form.COMPRESS):
        return _schedule_scan(kernel, index_dtype)
    return Schedule(_write_map, 0, index_dtype, [Dispatch(kernel.extent(*structure.outer), {}, {})])


@contextlib.contextmanager
def each_thread(code: Code, count: Expression) -> Iterator[Expression]:
    block, thread = (ir.Builtin(ir.INDEX, False, name) for name in ("block", "thread"))
    number = code.let(block * THREADS + thread)
    with code.when((ir.index(0) <= number) & (number < count)):  # the last block's may overflow
        yield number


class _Emitter(Emitter):
    def __init__(self, structure: Structure) -> None:
        super().__init__(structure, Code())

    def update(self, store: Store, target: Any, value: Expression) -> ir.Statement:
        return ir.Assign(target, value) if store.combine is None else ir.Atomic(store.combine, target, value)

    def thread(self) -> contextlib.AbstractContextManager[Expression]:
        return each_thread(self.code, self.static("threads"))

    def slot(self, name: str, dtype: DType, place: Expression) -> Expression:
        """Return an element of an array in the scratch memory."""
        return ir.element(self.static(name, type_=ir.Pointer(dtype)), place)


def _write_map(structure: Structure, depth: int) -> _Emitter:
    emitter = _Emitter(structure)
    with emitter.thread() as number:
        emitter.run_map([emitter.decode(number, structure.outer)])
    return emitter


class Scratch:
    """Gives arrays their offsets in one piece of memory."""

    def __init__(self) -> None:
        self.size = 0

    def take(self, count: int, dtype: DType) -> int:
        start = self.size
        self.size += round_up(count * dtype.itemsize, _ALIGNMENT)
        return start


def rounds_of(op: Any) -> int:
    """Return a bound on the rounds of loops in an operation, or in a step of a reduction."""
    bodies = [routine.body for routine in getattr(op, "routines", ())]
    if any(isinstance(each, ir.Loop | ir.Repeat) for each in parts_of(bodies)):
        return ROUNDS // FAN - 2  # a user's loop has no bound, so it gets all that can be spared
    return _OPERATION_ROUNDS if op.name in _LOOPING or getattr(op, "header", None) else 0


def _rounds(structure: Structure) -> int:
    """Return a bound on the rounds of loops that one element takes."""
    total = 2
    for node in structure.nodes:
        own = SHORT_REDUCTION + 1 if node.role is Role.FOLD else 0
        if node.role in (Role.APPLY, Role.FOLD, Role.REDUCE):
            own += rounds_of(node.detail) * (SHORT_REDUCTION if node.role is Role.FOLD else 1)
        total += own * SHORT_REDUCTION ** len(node.variables.difference(structure.outer, structure.inner))
    return total


def _fields(structure: Structure) -> dict[str, DType]:
    """Return the arrays that hold the running states of the reductions."""
    fields = {}
    for number in structure.stages()[0]:
        node = structure.nodes[number]
        fields[f"value{number}"] = structure.nodes[node.arguments[0]].dtype
        if node.detail.positional:
            fields[f"position{number}"] = INT64
    return fields


def _schedule_reduction(kernel: Kernel, index_dtype: DType) -> Schedule:
    structure = kernel.structure
    results, length = kernel.extent(*structure.outer), kernel.extent(*structure.inner)
    depth = 3 if length > FAN**2 and results * length >= _ENOUGH_THREADS * FAN**3 else 2
    while depth > 1 and FAN**depth * _rounds(structure) > ROUNDS:
        depth -= 1
    scratch = Scratch()
    dispatches: list[Dispatch] = []
    before = dict.fromkeys(_fields(structure), 0)
    while not dispatches or length > 1:
        parts = ceil_div(length, FAN**depth)
        after = {
            name: scratch.take(results * parts if parts > 1 else 1, dtype) for name, dtype in _fields(structure).items()
        }
        arrays = {f"old_{name}": start for name, start in before.items()}
        arrays |= {f"new_{name}": start for name, start in after.items()}
        geometry = {"level": len(dispatches), "results": results, "length": length, "parts": parts}
        dispatches.append(Dispatch(results * parts, geometry, arrays))
        before, length = after, parts
    return Schedule(_write_reduction, depth, index_dtype, dispatches, scratch.size)


def _write_reduction(structure: Structure, depth: int) -> _Emitter:
    emitter = _Emitter(structure)
    code, length, results = emitter.code, emitter.static("length"), emitter.static("results")
    ((numbers, inner_stores),) = structure.passes()
    reducers = {number: emitter.reducer(number) for number in numbers}
    fields = _fields(structure)

    def slots(age: str, number: int, place: Expression) -> list[Expression]:
        names = [name for name in (f"value{number}", f"position{number}") if name in fields]
        return [emitter.slot(f"{age}_{name}", fields[name], place) for name in names]

    def add_element(states: dict[int, Expression], position: Expression) -> None:
        place = outer | emitter.decode(position, structure.inner)
        emitter.evaluate(
            [*(structure.nodes[each].arguments[0] for each in numbers), *emitter.roots(inner_stores)], [place]
        )
        for number, state in states.items():
            code.assign(state, emitter.accumulate(number, state, place, position))
        emitter.run_stores(inner_stores, [place])

    def add_total(states: dict[int, Expression], position: Expression) -> None:
        for number, state in states.items():
            value, *rest = slots("old", number, position * results + result)
            lifted = ir.method(reducers[number], "lift", value, *rest or [position])
            code.assign(state, ir.method(reducers[number], "combine", state, lifted))

    def subtree(states: dict[int, Expression], start: Expression, width: int, add: Callable[..., None]) -> None:
        with code.loop(start, code.let(ir.least(start + width, length)), width // FAN) as position:
            if width == FAN:
                add(states, position)
                return
            below = fresh_states()
            subtree(below, position, width // FAN, add)
            for number, state in states.items():
                code.assign(state, ir.method(reducers[number], "combine", state, below[number]))

    def fresh_states() -> dict[int, Expression]:
        return {number: code.variable(ir.method(reducer, "start")) for number, reducer in reducers.items()}

    with emitter.thread() as thread:
        part, result = emitter.divide(thread, results)
        outer = emitter.decode(result, structure.outer)
        totals = fresh_states()
        with code.when(emitter.static("level").equals(0)):
            emitter.evaluate([structure.nodes[each].arguments[0] for each in numbers], [outer])
            subtree(totals, code.let(part * FAN**depth), FAN**depth, add_element)
        with code.otherwise():
            subtree(totals, code.let(part * FAN**depth), FAN**depth, add_total)
        with code.when(emitter.static("parts").equals(1)):
            for number, total in totals.items():
                emitter.define(number, outer, emitter.finish(number, total))
            emitter.run_stores([store for store in structure.stores if not store.inner], [outer])
        with code.otherwise():
            for number, total in totals.items():
                for slot, name in zip(slots("new", number, thread), ("value", "finish"), strict=False):
                    code.assign(slot, ir.method(reducers[number], name, total, result=slot.type))
    return emitter


def _scanned_dtype(structure: Structure) -> DType:
    # The largest buffer has no more elements than an int32 can count.
    return INT32 if structure.form is Form.COMPRESS else structure.nodes[structure.stores[0].value].dtype


def _schedule_scan(kernel: Kernel, index_dtype: DType) -> Schedule:
    """Level 0 is the elements, and each level above has a total for each run of the one below."""
    structure = kernel.structure
    results, lengths = kernel.extent(*structure.outer), [kernel.extent(*structure.inner)]
    while lengths[-1] > RUN:
        lengths.append(ceil_div(lengths[-1], RUN))
    scratch, dtype = Scratch(), _scanned_dtype(structure)
    starts = [scratch.take(1, dtype), *[scratch.take(results * n, dtype) for n in lengths[1:]], 0]

    def dispatch(level: int, totalling: bool) -> Dispatch:
        geometry = {"level": level, "totalling": int(totalling), "results": results, "length": lengths[level]}
        return Dispatch(
            results * ceil_div(lengths[level], RUN), geometry, {"own": starts[level], "above": starts[level + 1]}
        )

    levels = range(len(lengths))
    dispatches = [dispatch(level, True) for level in levels[:-1]] + [dispatch(level, False) for level in levels[::-1]]
    return Schedule(_write_scan, 0, index_dtype, dispatches, scratch.size)


def _write_scan(structure: Structure, depth: int) -> _Emitter:
    emitter = _Emitter(structure)
    code, results, dtype = emitter.code, emitter.static("results"), _scanned_dtype(structure)
    (store,) = structure.stores
    compressing = structure.form is Form.COMPRESS
    reducer = ir.Reducer(SUM, dtype) if compressing else emitter.reducer(store.value)
    totalling, writing = emitter.static("totalling").equals(1), emitter.static("totalling").equals(0)

    def add(value: Expression) -> None:
        code.assign(carry, ir.method(reducer, "combine", carry, value))

    def scan_element(place: Place) -> None:
        body = structure.nodes[store.value].arguments[0]
        emitter.evaluate([body], [place])
        add(emitter.value(body, place))
        with code.when(writing):
            emitter.evaluate([store.index], [place])
            code.assign(ir.element(emitter.bindings[store.binding], emitter.index(store.index, place)), carry)

    def compress_element(place: Place) -> None:
        assert store.condition is not None
        emitter.evaluate([store.condition], [place])
        with code.when(emitter.value(store.condition, place)):
            with code.when(writing):
                emitter.evaluate([store.value], [place])
                code.assign(ir.element(emitter.bindings[store.binding], carry), emitter.value(store.value, place))
            add(ir.Literal(dtype, False, 1))

    with emitter.thread() as thread:
        part, result = emitter.divide(thread, results)
        outer = emitter.decode(result, structure.outer)
        carry = code.variable(ir.method(reducer, "neutral"))
        with code.when(writing & (ir.index(0) < part)):
            code.assign(carry, emitter.slot("above", dtype, thread - results))
        start = code.let(part * RUN)
        stop = code.let(ir.least(start + RUN, emitter.static("length")))
        with code.when(emitter.static("level").equals(0)), code.loop(start, stop) as position:
            (compress_element if compressing else scan_element)(outer | emitter.decode(position, structure.inner))
        with code.otherwise(), code.loop(start, stop) as position:
            own = emitter.slot("own", dtype, code.let(position * results + result))
            add(own)
            with code.when(writing):
                code.assign(own, carry)
        with code.when(totalling):
            code.assign(emitter.slot("above", dtype, thread), carry)
    return emitter
