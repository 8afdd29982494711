"""Translating a whole kernel, or a function of numbers."""

import ast
import contextlib
import importlib
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from baracuda._compiler import ir
from baracuda._engine.engine import Engine
from baracuda._ops.table import Op
from baracuda.errors import Error, KernelCompileError
from baracuda.lang._front import arithmetic, arrays, calls, pruning
from baracuda.lang._front.builder import FIRST_SITE, LOG
from baracuda.lang._front.inputs import Binder
from baracuda.lang._front.interpreter import Frame, Interpreter, Request
from baracuda.lang._front.values import Host, Kind, Refusal, Restart, Scalar, Unreachable, Value, kind_of, limits
from baracuda.lang._log import Place, Site, Sites
from baracuda.lang._targets.protocol import Translation

for _rules in ("statements", "patterns", "library"):  # each registers itself
    importlib.import_module(f"{__package__}.{_rules}")

Result = TypeVar("Result")

_ARGUMENT_BYTES = 4096


class Elsewhere(Exception):
    """The kernel's arrays are on another device than was guessed."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine


class Translated(NamedTuple):
    translation: Translation
    bind: Binder
    sites: Sites
    placed: bool  # whether an array decided on the device
    foreign: bool  # whether any is another library's


class ScalarFunction(NamedTuple):
    """A function of numbers in the IR. Running ``body`` gives the ``results`` their values.

    It reads the ``operands``, and the ``captured`` numbers that ``bind((), None)`` collects. It may end with ``Fail``
    at one of its ``sites``. ``ops`` has the operations that it calls, if they may not be the table's.
    """

    operands: list[ir.Parameter]
    captured: list[ir.Parameter]
    body: list[ir.Statement]
    results: tuple[ir.Expression, ...]
    headers: list[str]
    ops: dict[str, Op]
    sites: list[Site]
    bind: Binder


def _attempt(function: FunctionType, request: Request, write: Callable[[Interpreter, Host], Result]) -> Result:
    """Translate, and begin again each time that an input turns out to be needed as a constant."""
    while True:
        t = Interpreter(request)
        root = Host(function, t.inputs.name_of(function))
        t.inputs.require(f"{root.path}.__code__ is {t.inputs.name_of(function.__code__)}")  # autoreload changes it
        try:
            return write(t, root)
        except Restart as restart:
            if restart.engine is not None:
                raise Elsewhere(restart.engine) from None
            if restart.sources <= request.pinned:
                raise _at_definition(function, "a value that must be a constant cannot be made one") from None
            request = request._replace(pinned=request.pinned | restart.sources)
        except Refusal as refusal:
            raise _at_definition(function, str(refusal)) from None
        except Error as error:
            raise error.with_traceback(None) from error.__cause__  # the user's lines are in the message
        except RecursionError:
            raise _at_definition(function, "its calls and branches are nested too deeply") from None


def _at_definition(function: FunctionType, reason: str) -> KernelCompileError:
    code = function.__code__
    place = Place(code.co_filename, code.co_firstlineno, code.co_name, "")
    return KernelCompileError(f"{reason}\n{place}".rstrip(), code.co_filename, code.co_firstlineno)


def _finish(t: Interpreter, wanted: tuple[ir.Expression, ...] = ()) -> tuple[list[ir.Statement], list[Any]]:
    """Return the body, and the scalar inputs that it reads."""
    body = [*t.builder.arrays.values(), *t.inputs.prologue, *t.builder.body]
    pruning.prune(body, wanted)
    used = {id(each) for each in pruning.expressions([*body, *map(ir.Evaluate, wanted)])}
    scalars = [each for each in t.inputs.scalars if id(each[0]) in used]
    return body, sorted(scalars, key=lambda each: -each[0].type.itemsize)


def _headers(t: Interpreter) -> list[str]:
    return sorted(t.builder.headers, key=lambda header: header != "complex.h")


def translate_kernel(
    function: FunctionType,
    arguments: Sequence[Any],
    constants: frozenset[str],
    request: Request,
    bounds: tuple[int, int] = (0, 0),
) -> Translated:
    """``arguments`` has one value for each parameter in turn, and then those of ``*args``.

    ``constants`` names the parameters that are so from the start. ``bounds`` are ``Function.threads`` and ``resident``.
    """

    def write(t: Interpreter, root: Host) -> Translated:
        t.inputs.require(f"len(arguments) == {len(arguments)}")
        frame = calls.open_frame(t, root)
        with t.within(frame), contextlib.suppress(Unreachable):
            _load_arguments(t, frame, arguments, constants)
            node = frame.definition.node
            t.run_all([ast.copy_location(ast.Return(node.body), node)] if isinstance(node, ast.Lambda) else node.body)
        body, scalars = _finish(t)
        logs = any(isinstance(each, ir.Fail | ir.Print) for each in pruning.walk(body))
        sites = Sites(function.__name__, t.builder.sites)
        scalars += [(FIRST_SITE, str(sites.first))] * logs
        parameters = [*(each.parameter for each in t.inputs.arrays), *(each for each, _ in scalars), *[LOG] * logs]
        if sum(getattr(each.type, "itemsize", 8) for each in parameters) > _ARGUMENT_BYTES - 16:
            raise Refusal(f"the arguments and captured values take over {_ARGUMENT_BYTES} bytes; put some in an array")
        declared = [each for each in body if isinstance(each, ir.Declare) and each.length]
        names = (each.function for each in pruning.expressions(body) if isinstance(each, ir.Call))
        translation = Translation(
            function.__name__,
            ir.Function(parameters, body, request.dialect.integer, _headers(t), *bounds),
            tuple(each.written for each in t.inputs.arrays),
            logs,
            frozenset(name for name in names if name.startswith("lang::")),
            arrays.bytes_in(declared, shared=True),
            arrays.bytes_in(declared, shared=False),
            t.notes,
        )
        bind = t.inputs.binder([value for _, value in scalars])
        return Translated(translation, bind, sites, t.inputs.placed, t.inputs.foreign)

    return _attempt(function, request, write)


def _load_arguments(t: Interpreter, frame: Frame, arguments: Sequence[Any], constants: frozenset[str]) -> None:
    parameters = frame.definition.node.args
    named = [*parameters.posonlyargs, *parameters.args, *parameters.kwonlyargs]
    values = []
    for position, argument in enumerate(arguments):
        frame.node = parameter = named[position] if position < len(named) else parameters.vararg
        assert parameter is not None
        with t.locating():
            values.append(t.inputs.argument(position, argument, parameter.arg, parameter.arg in constants))
    for parameter, value in zip(named, values, strict=False):
        t.write(parameter.arg, value)
    if parameters.vararg is not None:
        t.write(parameters.vararg.arg, tuple(values[len(named) :]))


def translate_scalar_function(function: FunctionType, kinds: Sequence[Kind], request: Request) -> ScalarFunction:
    """Each of ``kinds`` is a dtype, or one of Python's number types. A result whose type varies gets the widest."""

    def write(t: Interpreter, root: Host) -> ScalarFunction:
        builder = t.builder
        operands = [ir.Parameter(builder.storage(kind), False, f"operand{n}") for n, kind in enumerate(kinds)]
        bounds = limits(builder.dialect.integer)
        values = [Scalar(code, kind, *bounds) for code, kind in zip(operands, kinds, strict=True)]
        with t.within(calls.open_frame(t, root)), t.locating():
            try:
                code = function.__code__
                named = zip(code.co_varnames[code.co_argcount :], values[code.co_argcount :], strict=False)
                returned = t.call(root, *values[: code.co_argcount], **dict(named))
            except Unreachable:
                raise Refusal("the function never returns") from None
            listed = returned if isinstance(returned, tuple) and returned else [returned]
            results = tuple(_result(t, each) for each in listed)
        body, scalars = _finish(t, results)
        captured = [each for each, _ in scalars]
        bind = t.inputs.binder([value for _, value in scalars])
        return ScalarFunction(operands, captured, body, results, _headers(t), builder.ops, builder.sites, bind)

    return _attempt(function, request._replace(scalar=True), write)


def _result(t: Interpreter, value: Value) -> ir.Expression:
    number = arithmetic.single(t, value)
    return t.builder.let(t.builder.convert(number, t.builder.storage(kind_of(number))))
