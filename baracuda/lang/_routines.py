"""Making operations of the engine's from a function of numbers: one for each result, and some that find its errors."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._compiler import ir
from baracuda._compiler.render import render_routine
from baracuda._ops.table import OPS, Op
from baracuda.dtypes import BOOL, INT32, DType
from baracuda.lang._front import pruning
from baracuda.lang._front.builder import identifier, negation
from baracuda.lang._front.translate import ScalarFunction
from baracuda.lang._routine_twin import RoutineTwin

_HEADER = "lang/numbers.h"
_MASK = ir.Parameter(BOOL, False, "mask")
_MOST_INLINED = 80  # statements
_ROUNDS = 8  # a guess, for a loop
# Dearer than any row of the table, so that it is not computed twice, yet cheap enough to join a reduction's kernel.
_MOST_COST = 600


class Routines:
    """Each takes the operands, then the captured numbers, and then if ``masked``, whether to run at all.

    So a loop never starts on an element that ``where=`` leaves out, on which it might not end.
    """

    def __init__(self, name: str, function: ScalarFunction, masked: bool) -> None:
        self._name = identifier(name)
        self._function = function
        self._masked = masked
        self.fails = any(isinstance(each, ir.Fail) for each in pruning.walk(function.body))

    def result(self, position: int, dtype: DType) -> Op:
        """It is zero where the function fails."""
        value = self._function.results[position]
        if value.type != dtype:
            value = ir.call(dtype, "cast", value, generics=(dtype,))
        return self._op(value, lambda failure: _zero(dtype))

    def failure(self) -> Op:
        """It gives one more than the number of the site at which the function fails, or else zero."""
        return self._op(_zero(INT32), lambda failure: _constant(np.int32(failure.site.right.value + 1)))

    def detail(self, position: int) -> Op:
        """It gives the bits of one of the two numbers that the message of a failure can show."""
        dtype = next(each.first.type for each in pruning.walk(self._function.body) if isinstance(each, ir.Fail))
        return self._op(_zero(dtype), lambda failure: (failure.first, failure.second)[position])

    def bound(self, op: Op, captured: Sequence[np.generic]) -> Op:
        """Return an operation of the operands alone, in whose code the captured numbers are constants."""
        (inner,) = op.routines
        operands = tuple(self._function.operands)
        value = ir.call(inner.result, f"op::{inner.name}", *operands, *map(_constant, captured))
        outer = _named(ir.Routine(self._name, operands, inner.result, [ir.Return(value)]))
        twin = RoutineTwin(inner, self._function.ops, captured)
        return Op(outer.name, twin, len(operands), op.cost, header=_HEADER, routines=(inner, outer))

    def _op(self, value: ir.Expression, on_failure: Callable[[Any], ir.Expression]) -> Op:
        function = self._function
        parameters = (*function.operands, *function.captured, *[_MASK] * self._masked)
        body = _rewritten([*function.body, ir.Return(value)], on_failure)
        pruning.prune(body)
        if self._masked:
            body.insert(0, ir.Branch(negation(_MASK), [ir.Return(_zero(value.type))]))
        types = [each.type for each in (*parameters, *pruning.expressions(body))]
        has_complex = any(isinstance(each, np.dtype) and each.kind == "c" for each in types)
        headers = ("complex.h",) * has_complex + tuple(function.headers)
        inline = sum(1 for _ in pruning.walk(body)) <= _MOST_INLINED
        routine = _named(ir.Routine(self._name, parameters, value.type, body, headers, inline))
        cost = min(_cost(body, OPS | function.ops), _MOST_COST)
        twin = RoutineTwin(routine, function.ops)
        return Op(routine.name, twin, len(parameters), cost, header=_HEADER, routines=(routine,))


def _constant(value: np.generic) -> ir.Expression:
    return ir.Constant(value.dtype, False, value)


def _zero(dtype: DType) -> ir.Expression:
    return _constant(dtype.type(0))


def _named(routine: ir.Routine) -> ir.Routine:
    """Name a routine by its code too, so that two of one name can share a kernel, and none passes for NumPy's."""
    digest = hashlib.sha256(render_routine(routine).encode()).hexdigest()
    return routine._replace(name=f"{routine.name}_{digest[:10]}")


def _rewritten(block: list[ir.Statement], on_failure: Callable[[Any], ir.Expression]) -> list[ir.Statement]:
    """Return a copy that can be pruned, in which a failure returns."""
    result: list[ir.Statement] = []
    for statement in map(copy.copy, block):
        if isinstance(statement, ir.Fail):
            return [*result, ir.Return(on_failure(statement))]
        if isinstance(statement, ir.Declare):
            statement.alignment = 0  # its spelling comes with a kernel's headers
        elif isinstance(statement, ir.Branch | ir.Loop | ir.Repeat):
            statement.body = _rewritten(statement.body, on_failure)
            if isinstance(statement, ir.Branch):
                statement.otherwise = _rewritten(statement.otherwise, on_failure)
        result.append(statement)
    return result


def _cost(block: list[ir.Statement], ops: dict[str, Op]) -> int:
    total = 0
    for statement in block:
        for part in (part for code in pruning.operands(statement) for part in pruning.parts(code)):
            op = ops.get(part.function.removeprefix("op::")) if isinstance(part, ir.Call) else None
            total += isinstance(part, ir.Call | ir.Binary | ir.Select) if op is None else op.cost
        if isinstance(statement, ir.Branch):
            total += 1 + _cost(statement.body, ops) + _cost(statement.otherwise, ops)
        elif isinstance(statement, ir.Loop | ir.Repeat):
            total += _ROUNDS * _cost(statement.body, ops)
    return total
