"""Running a routine through NumPy: the CPU's way with small arrays, and with all where there is no compiler.

The Python function that it came from would not do. By the time that deferred work runs, what it captured may have
changed; and Python raises where compiled code gives an infinity. So each statement runs over all the elements that
reach it, which are its ``lanes``.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from baracuda._compiler import ir
from baracuda._ops.table import OPS, Op
from baracuda._ops.twins import Stepwise
from baracuda.dtypes import DType, kind

Lanes = np.ndarray

_NO_LANES = np.empty(0, np.intp)
_LOCAL_BYTES = 1 << 24  # that the lanes which run together may take for their arrays
_MOST_LANES = 1 << 16
_SYMBOLS: dict[str, Any] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.floor_divide, "%": np.remainder},
    **{"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal, "!=": np.not_equal},
    **{"&": np.bitwise_and, "|": np.bitwise_or, "<<": np.left_shift, ">>": np.right_shift},
}


class RoutineTwin(Stepwise):
    """As much of a ufunc as the engine asks of one. ``bound`` are the values of the routine's last parameters."""

    nout = 1
    identity = None

    def __init__(self, routine: ir.Routine, ops: dict[str, Op], bound: Sequence[np.generic] = ()) -> None:
        self.__name__ = routine.name
        self.nin = len(routine.parameters) - len(bound)
        self.nargs = self.nin + 1
        self._routine, self._ops, self._bound = routine, ops, tuple(bound)
        self._loop = (*(each.type for each in routine.parameters[: self.nin]), routine.result)
        arrays = [each for each in routine.body if isinstance(each, ir.Declare) and each.length]
        own = sum(each.length * each.local.type.element.itemsize for each in arrays)
        self._width = min(_MOST_LANES, _LOCAL_BYTES // max(own, 1))

    def resolve_dtypes(self, dtypes: Sequence[Any], **options: Any) -> tuple[DType, ...]:
        """A routine has one loop."""
        return self._loop

    def __call__(self, *operands: Any, out: np.ndarray) -> np.ndarray:
        parameters = zip(self._routine.parameters, (*operands, *self._bound), strict=True)
        columns = {
            each.name: np.broadcast_to(_cast(np.asarray(operand), each.type), out.shape).reshape(-1)
            for each, operand in parameters
        }
        results = np.empty(out.size, self._routine.result)
        for start in range(0, out.size, self._width):
            part = slice(start, start + self._width)
            run = _Run({name: column[part] for name, column in columns.items()}, results[part], self._ops)
            run.block(self._routine.body, np.arange(len(results[part])))
        out[...] = _cast(results, out.dtype).reshape(out.shape)
        return out


class _Run:
    def __init__(self, parameters: dict[str, np.ndarray], results: np.ndarray, ops: dict[str, Op]) -> None:
        self._parameters, self._results, self._ops = parameters, results, ops
        self._locals: dict[str, np.ndarray] = {}
        self._broken: list[Lanes] = []  # the lanes that have left the innermost loop
        self._continued: list[Lanes] = []  # and those that wait for its next round

    def block(self, statements: list[ir.Statement], lanes: Lanes) -> Lanes:
        """Return the lanes that reach the end."""
        for statement in statements:
            if not lanes.size:
                break
            lanes = self._statement(statement, lanes)
        return lanes

    def _statement(self, statement: Any, lanes: Lanes) -> Lanes:
        match statement:
            case ir.Declare(local, value):
                self._declare(local, statement.length)
                if value is not None:
                    self._locals[local.name][lanes] = self._value(value, lanes)
            case ir.Assign(ir.Local(name=name), value):
                self._locals[name][lanes] = self._value(value, lanes)
            case ir.Assign(ir.Element() as target, value):
                array, place = self._element(target, lanes)
                array[place] = self._value(value, lanes)
            case ir.Branch(condition, body, otherwise):
                chosen, others = self._split(condition, lanes)
                return _joined([self.block(body, chosen), self.block(otherwise, others)])
            case ir.Loop() | ir.Repeat():
                return self._loop(statement, lanes)
            case ir.Return(ir.Expression() as value):
                self._results[lanes] = self._value(value, lanes)
                return _NO_LANES
            case ir.Break() | ir.Continue():
                (self._broken if isinstance(statement, ir.Break) else self._continued).append(lanes)
                return _NO_LANES
            case _:
                raise AssertionError(f"a routine has no {type(statement).__name__}")
        return lanes

    def _declare(self, local: ir.Local, length: int = 0) -> None:
        if local.name not in self._locals:
            count = len(self._results)
            made = np.zeros((count, length), local.type.element) if length else np.zeros(count, local.type)
            self._locals[local.name] = made

    def _split(self, condition: ir.Expression, lanes: Lanes) -> tuple[Lanes, Lanes]:
        holds = self._value(condition, lanes)
        if not holds.ndim:
            return (lanes, _NO_LANES) if holds else (_NO_LANES, lanes)
        return lanes[holds], lanes[~holds]

    def _loop(self, loop: ir.Loop | ir.Repeat, lanes: Lanes) -> Lanes:
        outside, self._broken = (self._broken, self._continued), []
        if isinstance(loop, ir.Loop):
            self._statement(ir.Declare(loop.counter, loop.start), lanes)
            more, counter = loop.counter < loop.stop, self._locals[loop.counter.name]
        while lanes.size:
            if isinstance(loop, ir.Loop):
                lanes, done = self._split(more, lanes)
                self._broken += [done] * bool(done.size)
            self._continued = []
            lanes = _joined([self.block(loop.body, lanes), *self._continued])
            if isinstance(loop, ir.Loop):
                counter[lanes] += self._value(loop.step, lanes)
        lanes = _joined(self._broken)
        self._broken, self._continued = outside
        return lanes

    def _element(self, element: Any, lanes: Lanes) -> tuple[np.ndarray, tuple[Lanes, Lanes]]:
        array = self._locals[element.array.name]
        return array, (lanes, self._value(element.offset, lanes) % array.shape[1])  # it may be unchecked

    def _value(self, code: ir.Expression, lanes: Lanes) -> Any:
        """Return a value for each lane, or one for all."""
        match code:
            case ir.Local():
                return self._locals[code.name][lanes]
            case ir.Constant():
                return code.value
            case ir.Parameter():
                return self._parameters[code.name][lanes]
            case ir.Call():
                return self._call(code, [self._value(each, lanes) for each in code.arguments], lanes)
            case ir.Binary():
                return _SYMBOLS[code.symbol](self._value(code.left, lanes), self._value(code.right, lanes))
            case ir.Select():
                return np.where(*(self._value(each, lanes) for each in (code.condition, code.chosen, code.otherwise)))
        array, place = self._element(code, lanes)
        return array[place]

    def _call(self, call: ir.Call, operands: list[Any], lanes: Lanes) -> Any:
        name = call.function.rpartition("::")[2]
        if name == "cast":
            return _cast(operands[0], call.type)
        if name == "bit_cast":
            return operands[0].view(call.type)
        out = np.empty(len(lanes), call.type)
        if name == "fma":
            out[...] = [_fma(*each) for each in zip(*np.broadcast_arrays(*operands, out)[:3], strict=True)]
        else:
            (self._ops.get(name) or OPS[name]).twin(*operands, out=out)
        return out


def _joined(parts: list[Lanes]) -> Lanes:
    parts = [each for each in parts if each.size]
    return np.concatenate(parts) if len(parts) > 1 else parts[0] if parts else _NO_LANES


def _cast(values: Any, dtype: DType) -> Any:
    drops = kind(values.dtype) == "c" and kind(dtype) not in "bc"
    return (values.real if drops else values).astype(dtype, copy=False)


def _fma(a: Any, b: Any, c: Any) -> Any:
    if not (np.isfinite(a) and np.isfinite(b)):
        return a * b + c
    if not np.isfinite(c):
        return c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    if not exact:
        return a * b + c  # for the sign of zero
    try:
        near = float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    if a.itemsize < 8 and near != exact and not np.float64(near).view(np.int64) & 1:
        # With an odd last bit, rounding again to float32 is the same as rounding once.
        return math.nextafter(near, math.inf if exact > near else -math.inf)
    return near
