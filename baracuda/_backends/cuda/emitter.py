"""What every CUDA schedule shares: 16-byte accesses, division without a divide, and atomics."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from baracuda._backends import launching
from baracuda._backends.cuda.packs import FLAT, POSITIONS, Access, Packs, plan_loads, plan_stores
from baracuda._compiler import ir
from baracuda._compiler.code import Code
from baracuda._compiler.emitter import Emitter, Place, Point, Static
from baracuda._compiler.generated import Generated
from baracuda._compiler.ir import Expression
from baracuda._compiler.kernel import Form, Kernel, Number, Role, Store, Structure
from baracuda._rounding import power_of_two
from baracuda.dtypes import FACTS, FLOAT32, FLOAT64, INT32, INT64, DType, kind

THREADS = 256  # in every generated kernel's block; kernels/reduce.cuh knows this too
# Indices stay 32 bits wide up to here, which leaves room for the tiles that overhang the end of a loop.
_NARROW_REACH = (1 << 31) - (1 << 24)
_WIDE_DIVISION, _FREE_DIVISIONS = 60, 4
_EARLY_BYTES = 128  # of registers
# With more long functions than this, a kernel calls them. Two hundred sines take NVRTC five seconds inline.
_MOST_INLINED, _LONG_FROM = 16, 25

THREAD = ir.Builtin(ir.INDEX, False, "thread")
BLOCK = ir.Builtin(ir.INDEX, False, "block")


class Schedule(NamedTuple):
    generated: Generated
    blocks: int
    geometry: dict[str, int]
    scratch: int = 0
    cleared: int = 0  # how many bytes of the scratch must be zero at the launch
    tickets: int = 0  # how many self-resetting counters it needs
    threads: int = THREADS


def is_wide(kernel: Kernel) -> bool:
    return kernel.reach >= _NARROW_REACH


def finding_cost(kernel: Kernel) -> int:
    """Return what to add to an element's cost for finding its place, when choosing how many to write out.

    The assembler takes minutes over a thousand 64-bit divisions, and three seconds if they have 32 bits.
    """
    structure = kernel.structure
    loops = structure.inner if structure.form is Form.REDUCE else structure.outer + structure.inner
    divisions = len(loops) + sum(node.role in (Role.QUOTIENT, Role.REMAINDER) for node in structure.nodes)
    return _WIDE_DIVISION * max(divisions - _FREE_DIVISIONS, 0) if is_wide(kernel) else 0


def _multiplier(bits: int, value: int) -> int:
    multiplier = launching.divisor(value, bits)[1]
    return multiplier - (multiplier >> (bits - 1) << bits)  # as a signed number


def _shift(divisor: int) -> int:
    return (divisor - 1).bit_length()


def _is_long(op: Any, dtype: DType) -> bool:
    """Whether this is one of the math library's functions, and takes many instructions."""
    return op.vector and op.header is None and (op.cost >= _LONG_FROM or kind(dtype) == "c")


class _Stretch(NamedTuple):
    """An address that is computed once for all the elements near it."""

    root: int
    constant: Number
    terms: tuple[tuple[Number, int, Any], ...]  # a coefficient, its argument, and what tells the argument's value
    width: int  # as in Packing
    phase: int


class CudaEmitter(Emitter):
    def __init__(self, structure: Structure, wide: bool, packs: Packs = ()) -> None:
        super().__init__(structure, Code())
        self.headers.append("addressing.cuh")
        self._wide = wide
        self._packs = dict(packs)
        self._flat = any(term.argument == FLAT for _, packing in packs for term in packing.terms)
        self._wanted: dict[_Stretch, set[int]] = {}
        self._calls = sum(node.role is Role.APPLY and _is_long(node.detail, node.dtype) for node in self.nodes)

    def done(self) -> tuple[Emitter, ir.Function]:
        return self, self.function(INT64 if self._wide else INT32, THREADS)

    def divide(self, value: Expression, divisor: Expression) -> tuple[Expression, Expression]:
        if not isinstance(divisor, ir.Parameter):
            return super().divide(value, divisor)
        name = divisor.name
        bits = 64 if self._wide else 32
        multiplier = self.static(f"{name}_multiplier", Static(name, functools.partial(_multiplier, bits)))
        shift = self.static(f"{name}_shift", Static(name, _shift))
        quotient = self.code.let(ir.call(ir.INDEX, "divide", value, multiplier, shift, generics=(ir.INDEX,)))
        return quotient, self.code.let(value - quotient * divisor)

    def neighbours(self, flat: Expression, variables: Sequence[int], count: int, together: bool = True) -> list[Place]:
        """Return the places of ``count`` rounds from ``flat``, which is a multiple of it.

        ``together`` says that they differ only in the last variable.
        """
        if count == 1 or not together:
            places = [self.decode(flat + lane, variables) for lane in range(count)]
        else:
            place, last = self.decode(flat, variables), variables[-1]
            places = [place | {last: Point(place[last].base, lane, count)} for lane in range(count)]
        if not self._flat:
            return places
        flat = self.code.let(flat)
        return [place | {FLAT: Point(flat, lane, count)} for lane, place in enumerate(places)]

    def evaluate(self, roots: Sequence[int], places: Sequence[Place]) -> None:
        """Loads are grouped first, so that all that these places want from one stretch of memory moves together."""
        outside, self._wanted = self._wanted, {}
        for number in self.needed(roots) if self._packs else ():
            node = self.nodes[number]
            if node.role is Role.LOAD and node.variables <= places[0].keys():
                for place in places:
                    stretch, offset = self._locate((node.detail, node.arguments[0]), place)
                    if stretch is not None and (stretch, offset) not in self.code.known:
                        self._wanted.setdefault(stretch, set()).add(offset)
        super().evaluate(roots, places)
        self._wanted = outside

    def run_map(self, places: Sequence[Place], guards: Sequence[Expression | None] | None = None) -> None:
        """A compiler moves no load above a branch, which division and roots have. So if they fit, loads come first."""
        nodes = self.nodes
        loads = [number for number, node in enumerate(nodes) if node.role is Role.LOAD]
        loads = [number for number in loads if nodes[number].variables <= places[0].keys()]
        if len(places) * sum(max(4, nodes[each].dtype.itemsize) for each in loads) <= _EARLY_BYTES:
            self.evaluate(loads, places)
        super().run_map(places, guards)

    def _locate(self, access: Access, place: Place) -> tuple[_Stretch | None, int]:
        """Split an address into the part that is known only at run time, and a number of elements from there."""
        packing = self._packs.get(access)
        if packing is None:
            return None, 0
        offset, bits, terms = packing.offset, packing.width, []
        for argument, coefficient, shift in packing.terms:
            if argument not in place:
                terms.append((coefficient, argument, self.key(argument, place)))
                bits |= coefficient if isinstance(coefficient, int) else 0
                continue
            base, constant, run = place[argument]
            if not isinstance(coefficient, int):
                terms.append((coefficient, argument, Point(base, constant + shift)))
                continue
            offset += coefficient * constant
            if base is not None:
                terms.append((coefficient, argument, Point(base)))
                bits |= coefficient * run
        width = bits & -bits
        return _Stretch(packing.root, packing.constant, tuple(terms), width, packing.phase % width), offset

    def _start(self, stretch: _Stretch, place: Place) -> Expression:
        if stretch not in self.code.known:
            start = self.number(stretch.constant)
            for coefficient, argument, point in stretch.terms:
                factor = point.value() if argument in place else self.index(argument, place)
                start = start + factor * self.number(coefficient)
            self.code.known[stretch] = self.code.let(start if stretch.root < 0 else self.bindings[stretch.root] + start)
        return self.code.known[stretch]

    def load(self, binding: int, index: int, place: Place) -> Expression:
        stretch, offset = self._locate((binding, index), place)
        if stretch is None:
            return super().load(binding, index, place)
        code, dtype = self.code, self.structure.bindings[binding]
        if (stretch, offset) not in code.known:
            start = self._start(stretch, place)
            wanted = self._wanted.pop(stretch, set()) | {offset}
            for first, count, unit in plan_loads(sorted(wanted), stretch.width, stretch.phase, dtype.itemsize):
                if count == 1:
                    code.known[stretch, first] = code.let(ir.element(start, first))
                    continue
                width = power_of_two(count)
                name, generics = ("load_unaligned", (width, count, unit)) if unit else ("load_pack", (width,))
                pack = code.let(ir.call(ir.Pack(dtype, width), name, start + first, generics=(dtype, *generics)))
                code.known.update(((stretch, first + lane), ir.element(pack, lane)) for lane in range(count))
        return code.known[stretch, offset]

    def position(self, index: int, dtype: DType, place: Place) -> Expression:
        stretch, offset = self._locate((POSITIONS, index), place)
        if stretch is None or stretch.width == 1:
            return super().position(index, dtype, place)
        lane = (stretch.phase + offset) % stretch.width
        first = self._start(stretch, place) + (offset - lane)
        return self.code.let(ir.call(dtype, "position_in_run", first, lane, generics=(stretch.width,)))

    def store(self, store: Store, places: Sequence[Place]) -> None:
        self.store_all([store], places)

    def store_all(self, stores: Sequence[Store], places: Sequence[Place]) -> None:
        """Values that fill an aligned pack between them are stored as one, whichever stores they come from."""
        code = self.code
        groups: dict[tuple[_Stretch, Expression | None], tuple[Place, dict[int, Expression]]] = {}
        for store in stores:
            for place in places:
                stretch, offset = self._locate((store.binding, store.index), place)
                if stretch is None or store.combine is not None:
                    super().store(store, [place])
                    continue
                condition = None if store.condition is None else self.value(store.condition, place)
                groups.setdefault((stretch, condition), (place, {}))[1][offset] = self.value(store.value, place)
        for (stretch, condition), (place, values) in groups.items():
            start = self._start(stretch, place)
            with code.when(condition):
                for first, count in plan_stores(sorted(values), stretch.width, stretch.phase):
                    if count == 1:
                        code.assign(ir.element(start, first), values[first])
                    else:
                        self.store_pack(start + first, [values[first + lane] for lane in range(count)])

    def store_pack(self, address: Expression, values: Sequence[Expression]) -> None:
        pack = self.code.local(ir.Pack(address.type.element, len(values)))
        self.code.add(ir.Declare(pack))
        for lane, value in enumerate(values):
            self.code.assign(ir.element(pack, lane), value)
        self.code.add(ir.Evaluate(ir.call(None, "store_pack", address, pack)))

    @contextlib.contextmanager
    def unpacked(self) -> Iterator[None]:
        """Within this, places need not be where the packs assume that runs begin, and elements move singly."""
        packs, self._packs = self._packs, {}
        yield
        self._packs = packs

    @contextlib.contextmanager
    def redirected(self, pointers: dict[int, Expression]) -> Iterator[None]:
        """Within this, these bindings stand for other memory that is aligned as they are."""
        code = self.code
        outside = self.bindings, code.known
        self.bindings = [pointers.get(number, each) for number, each in enumerate(self.bindings)]  # type: ignore[misc]
        code.known = {key: value for key, value in code.known.items() if not isinstance(key, _Stretch)}
        yield
        self.bindings, code.known = outside

    def apply(self, op: Any, dtype: DType, operands: list[Expression]) -> Expression:
        if op.name == "divide" and dtype in (FLOAT32, FLOAT64) and isinstance(operands[1], ir.Parameter):
            return self.code.let(ir.call(dtype, "divide_by_scalar", *operands))
        if self._calls > _MOST_INLINED and _is_long(op, dtype) and all(each.type == dtype for each in operands):
            return self.code.let(ir.call(dtype, f"not_inline<{FACTS[dtype].c_name}, op::{op.name}>", *operands))
        return super().apply(op, dtype, operands)

    def update(self, store: Store, target: Expression, value: Expression) -> ir.Statement:
        assert isinstance(target, ir.Element)
        return ir.Assign(target, value) if store.combine is None else ir.Atomic(store.combine, target, value)
