"""Printing IR as WGSL.

WGSL lets a barrier stand only where all of a block's threads go, while CUDA lets threads return early, and a warp work
alone in a branch. So all threads go through any statement that holds a barrier or a warp operation. One that should not
be there is ``paused``: that variable holds the number of the place at which it goes on, and meanwhile it assigns,
stores and logs nothing. A thread that fails a check is paused for good.
"""

import functools
import itertools
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from baracuda._backends.wgpu.library import Library, constant, function_name, held_as, kept, spelled, type_name
from baracuda._backends.wgpu.storage import Use, shared_definitions
from baracuda._compiler import ir
from baracuda._ops.reductions import ASSOCIATIVE
from baracuda._rounding import ceil_div
from baracuda.dtypes import FACTS, INT64, UINT32, DType, kind

_BUILTINS = {"thread": "thread_index", "block": "block_index", "block_size": "block_size", "grid_size": "p.grid_size"}
_ATOMICS = {"min": "minimum", "max": "maximum", "exchange": "second", "store": "second"}
_ATOMICS |= {name: f"bitwise_{name}" for name in ("and", "or", "xor")}
_BARRIERS = ("barrier", "sync_warp", "fence_block")
_COLLECTIVE = {f"lang::{name}" for name in (*_BARRIERS, "barrier_count", "ballot")}
_COLLECTIVE |= {f"lang::shuffle{way}" for way in ("", "_up", "_down", "_xor")}
_OPERATIONS = {reduction: reduction.twin.__name__ for reduction in ASSOCIATIVE.values()}
_INDENT = "    "

# The arguments begin with the first block of a dispatch, a zero, the size of the grid, and another zero.
HEADER = struct.Struct("=3I4x3I4x")
_HEADER_FIELDS = ["first_block: vec3<u32>", "zero: u32", "grid_size: vec3<u32>", "other_zero: u32"]

ALARM = ir.call(UINT32, "lang::alarm")  # zero until a thread fails, in a function that reads it


class Body(NamedTuple):
    """All of a shader that depends neither on the size of its blocks nor on where its pointers lead."""

    text: str
    definitions: dict[str, str]
    pointers: dict[str, Use]  # those that it uses
    scalars: tuple[str, ...]
    arguments: struct.Struct  # after the header: the pointers' byte offsets, then the scalars
    fails: bool  # whether it has checks

    @property
    def counts_votes(self) -> bool:
        return "barrier_count(" in self.text


class _Exits(NamedTuple):
    """The values of ``paused`` that stand for leaving a loop that all threads go through, and for its next round."""

    leave: int
    skip: int


def render(function: ir.Function, library: Library) -> Body:
    renderer = _Renderer(function, library)
    lines = list(renderer.block(function.body, _INDENT, None))
    pointers = {each.name: renderer.uses[each.name] for each in function.parameters if each.name in renderer.uses}
    scalars = [each for each in function.parameters if not isinstance(each.type, ir.Pointer)]

    fields, opening = [*_HEADER_FIELDS, *(f"start_{name}: u32" for name in pointers)], []
    codes = "I" * len(pointers)
    for scalar in scalars:
        dtype = renderer.dtype(scalar.type)
        words = [f"word{word}_{scalar.name}" for word in range(ceil_div(dtype.itemsize, 4))]
        fields += [f"{word}: u32" for word in words]
        codes += FACTS[dtype].code + "x" * (-dtype.itemsize % 4)
        opening.append(f"{_INDENT}let p_{scalar.name} = {_decoded(dtype, [f'p.{word}' for word in words])};")
    declared = "".join(f"{_INDENT}{field},\n" for field in fields)
    routines = map(renderer.routine, function.routines)
    text = "\n".join([f"struct Arguments {{\n{declared}}}\n", *routines, "fn run() {", *opening, *lines, "}\n"])
    names = tuple(each.name for each in scalars)
    return Body(text, renderer.shared(), pointers, names, struct.Struct("=" + codes), renderer.fails)


def _decoded(dtype: DType, words: list[str]) -> str:
    if kind(dtype) == "c":
        part, half = np.finfo(dtype).dtype, len(words) // 2
        return f"vec2({_decoded(part, words[:half])}, {_decoded(part, words[half:])})"
    return f"decode_{type_name(dtype)}({words[0] if len(words) == 1 else f'join({words[0]}, {words[1]})'})"


def parts_of(node: Any) -> Iterator[Any]:
    """Yield a statement or expression, and all that is in it."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list | tuple):
            waiting += node
        elif isinstance(node, ir.Expression | ir.Statement):
            yield node
            waiting += [getattr(node, name) for name in getattr(node, "__match_args__", ()) if name != "type"]


def nesting_of(statements: list[ir.Statement]) -> int:
    """Return the depth of branches and loops, once a compiler has turned early exits into branches."""
    deepest = exits = 0
    for statement in statements:
        if isinstance(statement, ir.Branch | ir.Loop | ir.Repeat):
            inner = max(nesting_of(statement.body), nesting_of(getattr(statement, "otherwise", [])))
            deepest = max(deepest, exits + 1 + inner)
            exits += any(isinstance(each, ir.Return | ir.Continue) for each in parts_of(statement))
    return deepest


def longest_indexed(statements: list[ir.Statement]) -> int:
    """Return the length of the longest local array that has an index which is not a constant."""
    parts = list(parts_of(statements))
    indexed = {each.array for each in parts if isinstance(each, ir.Element) and type(each.offset) is not ir.Constant}
    declared = (each for each in parts if isinstance(each, ir.Declare) and not each.shared)
    return max((each.length for each in declared if each.local in indexed), default=0)


class _Renderer:
    def __init__(self, function: ir.Function, library: Library) -> None:
        self.uses: dict[str, Use] = {}
        self._library = library
        self._index = function.index_dtype
        self._shared: dict[str, ir.Declare] = {}
        self._places = itertools.count(2)  # 1 is ``ended``
        parts = list(parts_of(function.body))
        self._in_step = any(isinstance(each, ir.Call) and each.function in _COLLECTIVE for each in parts)
        self.fails = any(isinstance(each, ir.Fail) for each in parts)
        self._pauses = self._in_step or self.fails
        self._alarms = any(each is ALARM for each in parts)
        atomic: list[Any] = [
            each.arguments[0] for each in parts if isinstance(each, ir.Call) and "::atomic_" in each.function
        ]
        self._atomic = {each.array.name for each in atomic}

    def dtype(self, type_: ir.Type) -> DType:
        return self._index if type_ is ir.INDEX else type_

    def _name(self, type_: ir.Type) -> str:
        return type_name(self.dtype(type_))

    def _type(self, type_: ir.Type) -> str:
        if isinstance(type_, ir.Reducer):
            return f"Ranked_{self._name(type_.dtype)}" if type_.reduction.positional else self._type(type_.dtype)
        return spelled(self._name(type_))

    def shared(self) -> dict[str, str]:
        definitions: dict[str, str] = {}
        for name, statement in self._shared.items():
            if name in self.uses:
                definitions |= shared_definitions(name, self.uses[name]._replace(written=True), statement.length)
            else:
                element = self._type(statement.local.type.element)
                definitions[name] = f"var<workgroup> {name}: array<{element}, {statement.length}>;\n"
        return definitions

    def routine(self, routine: ir.Routine) -> str:
        name = function_name(routine.name, tuple(each.type for each in routine.parameters))
        parameters = ", ".join(f"{self._text(each)}: {self._type(each.type)}" for each in routine.parameters)
        opening = f"fn {name}({parameters}) -> {self._type(routine.result)} {{"
        return "\n".join([opening, *self.block(routine.body, _INDENT, None), "}\n"])

    def _access(self, element: Any, written: bool = False, atomic: str | None = None) -> str | None:
        """Note a use of an element, and return the end of a call that reaches it, unless its array is a plain one."""
        name, dtype = self._variable(element.array), element.type
        if isinstance(element.array, ir.Parameter):
            name = element.array.name
        elif name not in self._shared or (dtype.itemsize >= 4 and element.array.name not in self._atomic):
            return None
        use = self.uses.get(name, Use(dtype))
        self.uses[name] = Use(dtype, use.written or written, use.atomics | {atomic} if atomic else use.atomics)
        return f"{name}(u32({self._text(element.offset, True)})"

    def _variable(self, local: Any) -> str:
        """Users' names may be WGSL's keywords or the library's functions."""
        return f"v_{local.name}"

    def _text(self, value: ir.Expression, bare: bool = False) -> str:
        match value:
            case ir.Local():
                return self._variable(value)
            case ir.Parameter():
                return f"p_{value.name}"
            case ir.Literal():
                return constant(self.dtype(value.type).type(value.value))
            case ir.Constant():
                return constant(value.value)
            case ir.Builtin():
                name, _, axis = value.name.partition(".")
                return f"{self._type(value.type)}({_BUILTINS[name]}.{axis or 'x'})"
            case ir.Element():
                access = self._access(value)
                return f"load_{access})" if access else self._place(value)
            case ir.Select():
                operands = (value.otherwise, value.chosen, value.condition)
                return f"select({', '.join(self._text(each, True) for each in operands)})"
            case ir.Call():
                return self._call(value)
            case ir.Binary():
                left, right = self._text(value.left), self._text(value.right)
                if isinstance(value.left, ir.Literal | ir.Constant) and isinstance(
                    value.right, ir.Literal | ir.Constant
                ):
                    left = f"copy_{self._name(value.left.type)}({left})"  # WGSL refuses constants that overflow
                text = f"{left} {value.symbol} {f'u32({right})' if value.symbol in ('<<', '>>') else right}"
                return text if bare else f"({text})"
        raise AssertionError(f"WGSL has no {type(value).__name__}")

    def _place(self, element: ir.Element) -> str:
        # The function keeps a constant index that is out of range, in code that never runs, from being an error.
        return f"{self._text(element.array)}[copy_u32(u32({self._text(element.offset, True)}))]"

    def _call(self, call: ir.Call) -> str:
        space, _, name = call.function.rpartition("::")
        if name.startswith("atomic_"):
            return self._atomic_call(name.removeprefix("atomic_"), *call.arguments)
        arguments = [self._text(each, True) for each in call.arguments]
        if call.owner is not None:
            return self._method(call.owner, name, arguments, call.arguments)
        dtypes = tuple(self.dtype(each.type) for each in call.arguments)
        if name == "cast":
            return self._cast(arguments[0], dtypes[0], self.dtype(call.type))
        if name == "bit_cast":
            return self._bit_cast(arguments[0], dtypes[0], call.type)
        if space == "op" or name == "fma":
            return kept(f"{function_name(name, dtypes)}({', '.join(arguments)})", call.type)
        if name.startswith("shuffle"):
            return f"{name}_{type_name(dtypes[1])}({', '.join(arguments[1:])})"
        if name in _BARRIERS:
            return "barrier()"
        return f"{name}({', '.join(arguments[name == 'barrier_count' :])})"

    def _cast(self, text: str, source: DType, target: DType) -> str:
        if source == target:
            return text
        return kept(f"cast_{type_name(target)}_{held_as(type_name(source))}({text})", target)

    def _bit_cast(self, text: str, source: DType, target: DType) -> str:
        return text if source == target else f"decode_{type_name(target)}(encode_{type_name(source)}({text}))"

    def _atomic_call(self, name: str, element: Any, *operands: ir.Expression) -> str:
        operation = _ATOMICS.get(name, name)
        access = self._access(element, name != "load", operation)
        return f"atomic_{operation}_{', '.join([str(access), *(self._text(each, True) for each in operands)])})"

    def _method(self, reducer: ir.Reducer, name: str, texts: list[str], operands: tuple[ir.Expression, ...]) -> str:
        reduction, own = reducer.reduction, self._name(reducer.dtype)
        if name == "lift" and reduction.positional:
            return f"Ranked_{own}({texts[0]}, {self._cast(texts[1], self.dtype(operands[1].type), INT64)})"
        if name in ("lift", "finish", "value"):
            field = ".value" if name == "value" else ".position"
            return f"({texts[0]}){field if reduction.positional else ''}"
        function = f"{reduction.struct}_{name}_{own}"
        if not self._library.has(function):
            function = f"{_OPERATIONS[reduction] if name == 'combine' else f'{reduction.struct}_start'}_{own}"
        text = f"{function}({', '.join(texts)})"
        return text if reduction.positional else kept(text, reducer.dtype)

    def _together(self, statement: ir.Statement) -> bool:
        """Whether all of a block's threads must go through it."""
        return self._in_step and any(
            isinstance(each, ir.Call) and each.function in _COLLECTIVE for each in parts_of(statement)
        )

    def block(self, statements: list[ir.Statement], indent: str, exits: _Exits | None) -> Iterator[str]:
        """``exits`` are those of the innermost loop, if all threads go through it."""
        for statement in statements:
            for line in self._statement(statement, exits):
                yield indent + line

    def _statement(self, statement: ir.Statement, exits: _Exits | None) -> Iterator[str]:
        text = functools.partial(self._text, bare=True)
        match statement:
            case ir.Declare():
                yield from self._declaration(statement)
            case ir.Assign():
                yield from self._assignment(statement)
            case ir.Atomic():
                yield f"{self._atomic_call(_OPERATIONS[statement.reduction], statement.target, statement.value)};"
            case ir.Evaluate():
                yield f"{text(statement.call)};"
            case ir.Branch() if self._together(statement):
                yield from self._branch_together(statement, exits)
            case ir.Branch():
                yield f"if {text(statement.condition)} {{"
                yield from self.block(statement.body, _INDENT, exits)
                if statement.otherwise:
                    yield "} else {"
                    yield from self.block(statement.otherwise, _INDENT, exits)
                yield "}"
            case ir.Loop() | ir.Repeat():
                yield from self._loop(statement)
            case ir.Return(value) if value is not None:
                yield f"return {text(value)};"
            case ir.Return():
                yield _pause("ended") if self._in_step else "return;"
            case ir.Break():
                yield _pause(f"{exits.leave}u") if exits else "break;"
            case ir.Continue():
                yield _pause(f"{exits.skip}u") if exits else "continue;"
            case ir.Fail():
                details = [
                    f"detail_{self._name(each.type)}({text(each)})" for each in (statement.first, statement.second)
                ]
                yield f"fail({text(statement.site)}, {', '.join(details)});"
                if self._alarms:
                    yield "raise_alarm();"
            case ir.Print():
                values = (statement.site, *statement.values)
                yield f"if begin_message({sum(ceil_div(each.type.itemsize, 4) for each in values)}u) {{"
                yield from (f"{_INDENT}append_{self._name(each.type)}({text(each)});" for each in values)
                yield "}"
            case _:
                raise AssertionError(f"WGSL has no {type(statement).__name__}")

    def _declaration(self, statement: ir.Declare) -> Iterator[str]:
        name, type_ = self._variable(statement.local), statement.local.type
        if statement.shared:
            self._shared[name] = statement
        elif statement.length:
            yield f"var {name}: array<{self._type(type_.element)}, {statement.length}>;"
        elif statement.value is None:
            yield f"var {name}: {self._type(type_)};"
        else:
            value = self._text(statement.value, True)
            if isinstance(statement.value, ir.Literal | ir.Constant) and not statement.mutable:
                value = f"copy_{self._name(type_)}({value})"
            yield f"{'var' if statement.mutable else 'let'} {name} = {value};"

    def _assignment(self, statement: ir.Assign) -> Iterator[str]:
        target, value = statement.target, self._text(statement.value, True)
        if isinstance(target, ir.Element) and (access := self._access(target, True)):
            yield f"store_{access}, {value});"
            return
        place = self._place(target) if isinstance(target, ir.Element) else self._text(target)
        if self._in_step or (self._pauses and isinstance(target, ir.Element)):
            yield f"{{ let value = {value}; if paused == 0u {{ {place} = value; }} }}"
        else:
            yield f"{place} = {value};"

    def _branch_together(self, branch: ir.Branch, exits: _Exits | None) -> Iterator[str]:
        other, end = next(self._places), next(self._places)
        yield _pause(f"{other}u", f"!{self._text(branch.condition)}")
        yield from ("{", *self.block(branch.body, _INDENT, exits), "}")
        yield from (_pause(f"{end}u"), _resume(other))
        yield from ("{", *self.block(branch.otherwise, _INDENT, exits), "}")
        yield _resume(end)

    def _loop(self, loop: ir.Loop | ir.Repeat) -> Iterator[str]:
        opening, more, step = "", "true", ""
        if isinstance(loop, ir.Loop):
            name = self._variable(loop.counter)
            opening, more = f"var {name} = {self._text(loop.start, True)}", f"({name} < {self._text(loop.stop)})"
            step = f"{name} += {self._text(loop.step, True)}"
        if not self._together(loop):
            yield f"for ({opening}; {more}{' & (paused == 0u)' * self._pauses}; {step}) {{"
            yield from (*self.block(loop.body, _INDENT, None), "}")
            return
        exits = _Exits(next(self._places), next(self._places))
        yield f"for ({opening}; ; {step}) {{"
        yield _INDENT + _pause(f"{exits.leave}u", f"!{more}")
        yield _INDENT + "if barrier_count(true) == 0 { break; }"
        yield from self.block(loop.body, _INDENT, exits)
        yield from (_INDENT + _resume(exits.skip), "}", _resume(exits.leave))


def _pause(place: str, condition: str | None = None) -> str:
    test = "paused == 0u" if condition is None else f"{condition} & (paused == 0u)"
    return f"if {test} {{ paused = {place}; }}"


def _resume(place: int) -> str:
    return f"if paused == {place}u {{ paused = 0u; }}"
