"""Code for the CPU: each statement runs over a block of lanes, in loops simple enough for a compiler to vectorize."""

import contextlib
from collections.abc import Iterator
from typing import Any

from baracuda._compiler import ir
from baracuda._compiler.code import Code
from baracuda._compiler.emitter import Emitter, Place, Point
from baracuda._compiler.ir import Expression, Operand
from baracuda._compiler.kernel import Role, Store, Structure
from baracuda.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT8, DType

LANES = 64  # kernels/vector_math.h knows this too
# Each roll or reshape repeats the index beneath it, so a chain of them would grow exponentially if written out.
_MAX_INDEX_TERMS = 64
# GCC writes each loop over lanes out in full, which adds about 60 ms to the compile. It may for this many.
_MAX_UNROLLED_LOOPS = 6

BEGIN = ir.Builtin(ir.INDEX, False, "begin")
END = ir.Builtin(ir.INDEX, False, "end")
LANE = ir.Local(ir.INDEX, True, "lane")


class LaneCode(Code):
    """A value that varies by lane is a local array. Statements on such values share a loop for as long as they can.

    The compiler keeps in registers whatever is used only within one loop.
    """

    def __init__(self) -> None:
        super().__init__()
        self.count: Expression = ir.index(1)
        self._hint = "independent"
        self._open: ir.Loop | None = None
        self._loops = 0

    @contextlib.contextmanager
    def lanes(self, count: Operand, in_order: bool = False) -> Iterator[None]:
        """Let ``LANE`` run up to ``count``. If ``in_order``, a lane may use what the ones before it assigned."""
        outside = self.count, self._hint
        self.close()
        self.count, self._hint = self.let(count), "" if in_order else "independent"
        try:
            yield
        finally:
            self.count, self._hint = outside
            self.close()

    def close(self) -> None:
        """End the loop over lanes, so that what follows sees all of its results."""
        self._open = None

    def _in_loop(self) -> bool:
        return bool(self._block) and self._block[-1] is self._open

    def add_to_lanes(self, statement: ir.Statement) -> None:
        """Run a statement once for each lane, even if nothing in it varies."""
        if not self._in_loop():
            self._loops += 1
            hint = "compact" if self._hint and self._loops > _MAX_UNROLLED_LOOPS else self._hint
            self._open = ir.Loop(LANE, ir.index(0), self.count, ir.index(1), hint)
            super().add(self._open)
        assert self._open is not None
        self._open.body.append(statement)

    def add(self, statement: ir.Statement) -> None:
        if _varies(statement):
            self.add_to_lanes(statement)
        elif isinstance(statement, ir.Declare) and self._in_loop():
            self._block.insert(-1, statement)
        else:
            super().add(statement)

    def let(self, value: Operand) -> Expression:
        value = ir.index(value)
        if not value.varying:
            return super().let(value)
        if value.type is ir.INDEX and _terms(value) <= _MAX_INDEX_TERMS:
            return value  # it stays an expression, so that the compiler can see when it is contiguous
        if value.type is BOOL:
            return ir.cast(self.variable(ir.cast(value, UINT8), True), BOOL)
        return self.variable(value, True)

    def variable(self, value: Expression, varying: bool = False) -> Expression:
        if not varying:
            return super().variable(value)
        target = ir.element(self.array(value.type, LANES), LANE)
        self.assign(target, value)
        return target


def _terms(value: Expression) -> int:
    if isinstance(value, ir.Binary):
        return _terms(value.left) + _terms(value.right)
    if isinstance(value, ir.Select):
        return _terms(value.condition) + _terms(value.chosen) + _terms(value.otherwise)
    return 1


def _varies(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Assign) and (statement.target.varying or statement.value.varying)


class CpuEmitter(Emitter):
    code: LaneCode

    def __init__(self, structure: Structure) -> None:
        super().__init__(structure, LaneCode())

    def done(self) -> tuple[Emitter, ir.Function]:
        return self, self.function(INT64)

    def wraps(self, variable: int) -> dict[int, int]:
        """Return the WRAP nodes that move evenly with this variable alone, except where they wrap, and their steps."""
        steps = {variable: 1}
        for number, node in enumerate(self.nodes):
            if node.variables != {variable} or not all(each in steps for each in node.arguments):
                continue
            if node.role is Role.WRAP:
                steps[number] = steps[node.arguments[0]]
            elif node.role is Role.SUM and all(type(each) is int for each in node.detail[1:]):
                steps[number] = sum(steps[each] * n for each, n in zip(node.arguments, node.detail[1:], strict=True))
        return {number: step for number, step in steps.items() if step and self.nodes[number].role is Role.WRAP}

    def stretch(self, variable: int, start: Expression, longest: Expression) -> tuple[Point, Expression]:
        """Return the lanes' point from ``start`` on, and how many lanes there are before any roll wraps around.

        Up to there a rolled array is contiguous, so its loads can be vectorized.
        """
        point, first = Point(start + LANE), {variable: Point(start)}
        for number, step in self.wraps(variable).items():
            at = self.index(number, first)
            room = self.number(self.nodes[number].detail) - 1 - at if step > 0 else at
            longest = self.code.let(ir.least(longest, room // abs(step) + 1))
            self.define(number, {variable: point}, at + LANE * step)
        return point, longest

    def load(self, binding: int, index: int, place: Place) -> Expression:
        if self.structure.bindings[binding] != BOOL:
            return super().load(binding, index, place)
        # GCC does not vectorize a loop that loads a bool, so bools are bytes in memory, here and in local arrays.
        as_bytes = ir.Reinterpret(ir.Pointer(UINT8), False, self.bindings[binding], ir.index(0))
        return self.code.let(ir.cast(ir.element(as_bytes, self.index(index, place)), BOOL))

    def write(self, store: Store, target: Expression, value: Expression, condition: Expression | None) -> None:
        # A scatter may hit the same place from every lane.
        statement = self.update(store, target, value)
        self.code.add_to_lanes(statement if condition is None else ir.Branch(condition, [statement]))

    def apply(self, op: Any, dtype: DType, operands: list[Expression]) -> Expression:
        code = self.code
        if op.share and operands[0].varying and not any(each.varying for each in operands[1:]):
            positions, result = code.array(INT64, LANES), code.array(dtype, LANES)
            code.assign(ir.element(positions, LANE), operands[0])
            code.add(ir.Evaluate(ir.call(None, f"block::{op.name}", result, code.count, positions, *operands[1:])))
            return ir.element(result, LANE)
        if not op.vector or dtype not in (FLOAT32, FLOAT64) or any(each.type != dtype for each in operands):
            return super().apply(op, dtype, operands)
        # Even a single value goes through the vector function, whose last bits differ from the scalar one's.
        self.headers.append("vector_math.h")
        varying = any(each.varying for each in operands)
        lane = LANE if varying else ir.index(0)
        arrays = []
        for operand in operands:
            if isinstance(operand, ir.Element) and operand.offset is LANE and isinstance(operand.array, ir.Local):
                arrays.append(operand.array)
            else:
                arrays.append(code.array(dtype, LANES))
                code.assign(ir.element(arrays[-1], lane), operand)
        result = code.array(dtype, LANES)
        code.add(ir.Evaluate(ir.call(None, f"block::{op.name}", result, *arrays, code.count if varying else 1)))
        return ir.element(result, lane)
