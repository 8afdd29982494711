"""The state of one translation: its frames and their variables, and the way to each kind of syntax."""

import ast
import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from baracuda._engine.engine import Engine
from baracuda.dtypes import DType
from baracuda.errors import ClosedError, DeviceError, Error, KernelCompileError, ReadOnlyError
from baracuda.lang._front.builder import Builder
from baracuda.lang._front.flow import Exit, Flow, Key
from baracuda.lang._front.inputs import Inputs, is_fixed, module_of
from baracuda.lang._front.syntax import Definition
from baracuda.lang._front.values import Host, Refusal, Restart, Unusable, Value
from baracuda.lang._log import Place
from baracuda.lang._targets.protocol import Dialect, Shape

Rule = Callable[[Any, Any], Value]

# How to translate each class of node. The files that know fill this in, with ``translates``.
_RULES: dict[type, Rule] = {}
_UNSUPPORTED: dict[Any, str] = {
    **dict.fromkeys((ast.Try, ast.TryStar), "try"),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), "yield"),
    **dict.fromkeys((ast.Dict, ast.DictComp, ast.MatchMapping), "a dict"),
    **dict.fromkeys((ast.Await, ast.AsyncFor, ast.AsyncWith, ast.AsyncFunctionDef), "async code"),
    **{ast.With: "with", ast.ClassDef: "defining a class", ast.SetComp: "a set"},
}
# What folding constants can raise.
_FAULTS = (Refusal, Error, TypeError, ValueError, ArithmeticError, AttributeError, LookupError, NameError, ImportError)


def translates(*classes: type) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(classes, rule))
        return rule

    return register


class Request(NamedTuple):
    """What a translation is for."""

    dialect: Dialect
    checked: bool = True
    shape: Shape | None = None
    engine: Engine | None = None  # None where there is nothing to launch on
    settled: bool = False  # whether the engine is certain, and not a guess for arrays to overrule
    scalar: bool = False  # whether it is of a function of numbers, and not of a kernel
    pinned: frozenset[str] = frozenset()  # the paths of inputs that are constants


class Invocation(NamedTuple):
    """A call whose function and arguments have been evaluated."""

    function: Value
    arguments: tuple[Value, ...]
    keywords: dict[str, Value]


class Loop(NamedTuple):
    leave: Exit
    again: Exit
    broke: Key | None  # the variable that tells the loop's ``else``


@dataclass(eq=False)
class Frame:
    """A call of a function, or the scope of a comprehension."""

    number: int
    definition: Definition
    function: Host  # the outermost one, whose globals and captured variables it sees
    names: frozenset[str]
    parent: "Frame | None"  # the one that it was defined in
    node: Any  # what is being translated
    end: Exit | None = None  # where ``return`` goes, unless that ends the thread
    loops: list[Loop] = field(default_factory=list)
    kept: bool = False  # whether something that was defined in it may outlive it


class Interpreter(Flow):
    def __init__(self, request: Request) -> None:
        super().__init__(Builder(request.dialect, request.checked, self.places))
        self.request = request
        self.inputs = Inputs(self.builder, request.pinned, request.engine, request.settled, request.scalar)
        self.frames: list[Frame] = []
        self.notes = self.builder.notes
        self.dynamic_shared: dict[DType, Any] = {}  # the memory that stands for a launch's shared memory
        self._numbers = itertools.count()

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def new_frame(self, definition: Definition, function: Host, names: frozenset[str], parent: Frame | None) -> Frame:
        return Frame(next(self._numbers), definition, function, names, parent, definition.node)

    def temporary(self, name: str) -> Key:
        """Return a variable that the user's code cannot name."""
        return next(self._numbers), name

    @contextlib.contextmanager
    def within(self, frame: Frame) -> Iterator[None]:
        self.frames.append(frame)
        try:
            yield
        finally:
            self.frames.pop()

    def run(self, node: ast.AST) -> Value:
        """Translate an expression and return its value, or translate a statement."""
        frame = self.frame
        outer, frame.node = frame.node, node
        try:
            if (rule := _RULES.get(type(node))) is None:
                raise Refusal(f"{_UNSUPPORTED.get(type(node), type(node).__name__)} is not supported in a kernel")
            return rule(self, node)
        except _FAULTS as error:
            raise self._located(error) from _cause(error)
        finally:
            frame.node = outer

    @contextlib.contextmanager
    def locating(self) -> Iterator[None]:
        """Have errors point at the frame's node, as they do in ``run``."""
        try:
            yield
        except _FAULTS as error:
            raise self._located(error) from _cause(error)

    def call(self, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
        return _RULES[Invocation](self, Invocation(function, arguments, keywords))

    def run_all(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.run(statement)

    def _user_frames(self) -> list[Frame]:
        return [each for each in self.frames if not is_fixed(module_of(each.function.object))]

    def places(self) -> tuple[Place, ...]:
        return tuple(dict.fromkeys(map(_place, self._user_frames())))

    def _located(self, error: Exception) -> Exception:
        """Return an error that points at the line being translated."""
        if hasattr(error, "lineno") or not (places := self.places()):
            return error
        lines = [str(error), *map(str, places), _underline(self._user_frames()[-1])]
        if isinstance(error, ClosedError | DeviceError | ReadOnlyError) or any(
            error is each.refusal for each in self.inputs.arrays
        ):
            error = type(error)("\n".join(lines))  # the launch is at fault, and not the kernel
            error.lineno = places[-1].lineno  # type: ignore[attr-defined]
            return error
        return KernelCompileError("\n".join(lines), places[-1].filename, places[-1].lineno)

    def key_of(self, name: str) -> Key | None:
        frame: Frame | None = self.frame
        while frame is not None and name not in frame.names:
            frame = frame.parent
        return None if frame is None else (frame.number, name)

    def read(self, name: str) -> Value:
        key = self.key_of(name)
        if key is None:
            return self.inputs.outer(self.frame.function, name)
        if key not in self.variables:
            raise Refusal(
                f"the local variable {name!r} is read before anything is assigned to it; give it a first value"
            )
        return usable(self.variables[key], repr(name))

    def write(self, name: str, value: Value) -> None:
        key = self.key_of(name)
        if key is None:
            raise Refusal(f"a kernel cannot assign to {name!r}, which is the host's; write to an array")
        self.variables[key] = value


def usable(value: Value, what: str) -> Value:
    if isinstance(value, Unusable):
        if value.sources:
            raise Restart(value.sources)
        raise Refusal(f"{what} cannot be used here: {value.reason}")
    return value


def _cause(error: Exception) -> BaseException | None:
    return error.__cause__ if isinstance(error, Refusal | Error) else error


def _place(frame: Frame) -> Place:
    node, filename, lines = frame.definition
    return Place(filename, frame.node.lineno, getattr(node, "name", "<lambda>"), lines[frame.node.lineno - 1].strip())


def _underline(frame: Frame) -> str:
    node = frame.node
    line = frame.definition.lines[node.lineno - 1].rstrip().encode()  # columns count bytes
    before = line[: node.col_offset].decode(errors="replace").lstrip()
    marked = line[node.col_offset : node.end_col_offset if node.end_lineno == node.lineno else None]
    return " " * (4 + len(before)) + "^" * len(marked.decode(errors="replace"))
