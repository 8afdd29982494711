"""Calling: a function written in Python is inlined, and a library's has a handler."""

import ast
import enum
import functools
import importlib
import inspect
import sys
import types
from typing import Any

import numpy as np

from baracuda._routines import ufuncs
from baracuda._routines.ufunc import Ufunc
from baracuda.dtypes import as_dtype
from baracuda.lang._front import arithmetic, structs, syntax
from baracuda.lang._front.flow import Exit
from baracuda.lang._front.inputs import is_fixed, is_struct, module_of
from baracuda.lang._front.interpreter import Frame, Interpreter, Invocation, translates, usable
from baracuda.lang._front.intrinsics import handler_of
from baracuda.lang._front.values import (
    Closure,
    Host,
    Member,
    Mixed,
    Partial,
    Refusal,
    Restart,
    Scalar,
    Struct,
    Value,
    describe,
    is_constant,
)

RESULT = "result of the call"
_DEEPEST = 24
_PARAMETER = inspect.Parameter


@translates(Invocation)
def _invoke(t: Interpreter, invocation: Invocation) -> Value:
    function, arguments, keywords = invocation
    if isinstance(function, Mixed):
        return t.split(arithmetic.present(t, function), lambda option: t.call(option, *arguments, **keywords))
    if isinstance(function, Partial):
        return t.call(function.function, *function.arguments, *arguments, **function.keywords | keywords)
    if isinstance(function, Closure):
        return _inline(t, enter(t, function, arguments, keywords))
    if isinstance(function, Struct | Member | Host) and not _is_python(function):
        if (method := structs.special(t, function, "__call__")) is None:
            raise Refusal(f"{describe(function)} cannot be called in a kernel")
        return t.call(method, *arguments, **keywords)
    if (handler := handler_of(function)) is not None:
        try:
            _signature(handler).bind(t, *arguments, **keywords)
        except TypeError as error:
            raise Refusal(f"{_name(function)}() in a kernel: {error}") from None
        return handler(t, *arguments, **keywords)
    if _is_python(function):
        return _inline(t, enter(t, function, arguments, keywords))
    return _call_library(t, function, arguments, keywords)


_signature = functools.cache(inspect.signature)


def _name(function: Any) -> str:
    return getattr(function, "__name__", None) or describe(function)


def _is_python(function: Value) -> bool:
    """Whether a function's source is meant to run in kernels, which NumPy's and our array functions' is not."""
    if isinstance(function, Host):
        return type(function.object) is types.FunctionType
    if type(function) is not types.FunctionType:
        return False
    return not is_fixed(module_of(function)) or module_of(function).startswith("baracuda.lang")


def _call_library(t: Interpreter, function: Any, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    if (source := getattr(function, "_device_function", None)) is not None:  # a kernel, or a ufunc made from Python
        return t.call(source, *arguments, **keywords)
    if isinstance(function, np.ufunc | Ufunc):
        return _call_ufunc(t, function, arguments, keywords)
    if is_struct(function):
        return structs.construct(t, function, arguments, keywords)
    if isinstance(function, type) and len(arguments) <= 1 and not keywords:
        if issubclass(function, np.generic):
            return arithmetic.cast(t, arguments[0] if arguments else 0, as_dtype(function))
        if issubclass(function, enum.Enum) and arguments:
            return structs.member_with(t, function, arguments[0])
    # These only ever give facts about their arguments, so they can run now.
    owner = getattr(function, "__self__", None)
    pure = isinstance(owner, str | tuple | np.dtype) or getattr(owner, "__name__", None) in ("math", "cmath")
    if pure and is_constant((*arguments, *keywords.values())):
        return function(*arguments, **keywords)
    if not callable(function):
        raise Refusal(f"{describe(function)} is not callable")
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    prefix = f"{package}." if package in ("numpy", "baracuda", "math") else ""
    raise Refusal(
        f"{prefix}{_name(function)}() is not supported in a kernel, which can call ufuncs, math's functions, "
        "bc.lang's, and functions of your own"
    )


def _call_ufunc(t: Interpreter, ufunc: Any, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    name = ufunc.__name__
    ours = ufunc
    if getattr(np, name, None) is ufunc:
        ours = getattr(ufuncs, name, None)
    elif getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
        ours = getattr(importlib.import_module("baracuda.special"), name, None)
    if not (ops := getattr(ours, "_ops", ())):
        raise Refusal(f"the ufunc {name!r} is not supported in a kernel")
    if keywords or len(arguments) != ufunc.nin:
        raise Refusal(f"in a kernel, {name}() takes {ufunc.nin} numbers and nothing else")
    results = tuple(arithmetic.apply(t, op, *arguments) for op in ops)
    return results if len(results) > 1 else results[0]


@functools.lru_cache(256)
def _signature_of(parameters: ast.arguments) -> inspect.Signature:
    """Each default stands for one that is looked up when it is needed."""
    positional: list[Any] = [(each, _PARAMETER.POSITIONAL_ONLY) for each in parameters.posonlyargs]
    positional += [(each, _PARAMETER.POSITIONAL_OR_KEYWORD) for each in parameters.args]
    listed = [*positional, (parameters.vararg, _PARAMETER.VAR_POSITIONAL)]
    listed += [(each, _PARAMETER.KEYWORD_ONLY) for each in parameters.kwonlyargs]
    if parameters.kwarg is not None:
        raise Refusal(f"**{parameters.kwarg.arg} is not supported in a kernel; name the parameters")
    optional = default_nodes(parameters)
    return inspect.Signature(
        [
            _PARAMETER(each.arg, kind, default=None if each.arg in optional else _PARAMETER.empty)
            for each, kind in listed
            if each is not None
        ]
    )


def default_nodes(parameters: ast.arguments) -> dict[str, ast.expr]:
    positional = [*parameters.posonlyargs, *parameters.args]
    pairs = [*zip(positional[::-1], parameters.defaults[::-1], strict=False)][::-1]
    pairs += [(each, node) for each, node in zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True) if node]
    return {each.arg: node for each, node in pairs}


def _default(t: Interpreter, function: Host | Closure, parameters: ast.arguments, name: str) -> Value:
    if isinstance(function, Closure):
        return function.defaults[name]
    positional = [each.arg for each in (*parameters.posonlyargs, *parameters.args)]
    if name in positional:
        place = positional.index(name) - len(positional)
        suffix, value = f".__defaults__[{place}]", function.object.__defaults__[place]
    else:
        suffix, value = f".__kwdefaults__[{name!r}]", function.object.__kwdefaults__[name]
    return value if is_fixed(module_of(function.object)) else t.inputs.part(function.path, suffix, value, name)


def open_frame(t: Interpreter, function: Any) -> Frame:
    """Return a frame for a function, with nothing in it."""
    if isinstance(function, Closure):
        outer = function.frame
        definition = outer.definition._replace(node=function.node)
        return t.new_frame(definition, outer.function, syntax.local_names(function.node), outer)
    definition = syntax.definition_of(function.object)
    return t.new_frame(definition, function, syntax.local_names(definition.node), None)


def enter(t: Interpreter, function: Any, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Frame:
    """Return a frame for a call, with its parameters given their values."""
    if type(function) is types.FunctionType:
        function = Host(function, t.inputs.name_of(function))
        if not is_fixed(module_of(function.object)):  # a method, whose code autoreload changes
            t.inputs.require_once(f"{function.path}.__code__ is {t.inputs.name_of(function.object.__code__)}")
    frame = open_frame(t, function)
    node = frame.definition.node
    name = getattr(node, "name", "<lambda>")
    if sum(each.definition.node is node for each in t.frames) >= _DEEPEST:
        counters = [each for each in (*arguments, *keywords.values()) if isinstance(each, Scalar) and each.kind is int]
        if sources := frozenset().union(*(each.sources or () for each in counters)):
            raise Restart(sources)
        raise Refusal(f"{name}() calls itself with no end that is known at compile time; use a loop")
    signature = _signature_of(node.args)
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise Refusal(f"{name}(): {error}") from None
    for parameter in signature.parameters.values():
        if parameter.name not in given:
            variadic = parameter.kind is _PARAMETER.VAR_POSITIONAL
            given[parameter.name] = () if variadic else _default(t, function, node.args, parameter.name)
        t.variables[frame.number, parameter.name] = given[parameter.name]
    return frame


def _inline(t: Interpreter, frame: Frame) -> Value:
    node = frame.definition.node

    def write(end: Exit) -> None:
        frame.end = end
        if isinstance(node, ast.Lambda):
            leave(t, t.run(node.body))
        else:
            t.run_all(node.body)
            leave(t, None)

    with t.within(frame):
        t.once(write)
    return usable(t.variables.pop((frame.number, RESULT)), "the result")


def leave(t: Interpreter, result: Value) -> None:
    """Return from the function that is being inlined."""
    frame = t.frame
    assert frame.end is not None
    if not frame.kept:
        t.variables = {key: value for key, value in t.variables.items() if key[0] != frame.number}
    t.variables[frame.number, RESULT] = result
    t.jump(frame.end)
