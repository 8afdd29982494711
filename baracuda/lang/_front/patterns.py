"""``match``."""

import ast
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda.lang._front import attributes, operators, structs
from baracuda.lang._front.builder import python_type
from baracuda.lang._front.expressions import condition
from baracuda.lang._front.flow import Exit
from baracuda.lang._front.interpreter import Interpreter, translates
from baracuda.lang._front.values import (
    Array,
    Closure,
    Mixed,
    Refusal,
    Table,
    Value,
    as_tuple,
    constant,
    is_number,
    kind_of,
)

_MATCH_THEMSELVES = (bool, int, float, str, tuple)


@translates(ast.Match)
def _match(t: Interpreter, node: ast.Match) -> None:
    def cases(subject: Value, end: Exit) -> None:
        latest = t.hold(subject)
        for case in node.cases:

            def chosen(case: ast.match_case = case) -> None:
                t.run_all(case.body)
                t.jump(end)

            tests = [functools.partial(_matches, t, case.pattern, latest())]
            tests += [functools.partial(condition, t, case.guard)] if case.guard else []
            t.choose(operators.both(t, tests), chosen, lambda: None)

    subject = t.run(node.subject)
    if is_number(subject):
        t.once(functools.partial(cases, subject))
    else:
        t.split(subject, lambda option: t.once(functools.partial(cases, option)))


def is_instance(t: Interpreter, value: Value, classes: Any) -> Value:
    if isinstance(value, Mixed):
        return t.split(value, lambda option: is_instance(t, option, classes))
    return issubclass(type_of(value), classes)


def type_of(value: Value) -> type:
    if isinstance(value, Mixed):
        raise Refusal("the type of this value depends on the path taken; use isinstance()")
    if is_number(value):
        return python_type(kind_of(value))
    classes = {Array: DeviceArray, Table: np.ndarray, Closure: types.FunctionType}
    return classes.get(type(value)) or structs.class_of(value)


def _all(t: Interpreter, tests: Sequence[Callable[[], Value]]) -> Value:
    return not tests or operators.both(t, tests)


def _matches(t: Interpreter, pattern: ast.pattern, subject: Value) -> Value:
    """Return whether a pattern matches, and bind its names."""
    match pattern:
        case ast.MatchValue(value):
            return operators.truth(t, operators.operate(t, "equal", subject, t.run(value)))
        case ast.MatchSingleton(value):
            return operators.identical(t, subject, value)
        case ast.MatchAs(inner, name):
            if name is not None:
                t.write(name, subject)
            return inner is None or _matches(t, inner, subject)
        case ast.MatchOr(choices):
            return operators.both(t, [functools.partial(_matches, t, each, subject) for each in choices], False)
        case ast.MatchMapping():
            raise Refusal("a mapping pattern is not supported in a kernel")
    if isinstance(subject, Mixed):
        return t.split(subject, functools.partial(_matches, t, pattern))
    if isinstance(pattern, ast.MatchSequence):
        return _matches_sequence(t, pattern.patterns, as_tuple(subject))
    assert isinstance(pattern, ast.MatchClass)
    return _matches_class(t, pattern, subject)


def _matches_sequence(t: Interpreter, patterns: list[ast.pattern], subject: Value) -> Value:
    if not isinstance(subject, tuple):
        return False
    items, patterns = list(subject), list(patterns)
    for place, each in enumerate(patterns):
        if isinstance(each, ast.MatchStar):
            if (end := len(items) - len(patterns) + place + 1) < place:
                return False
            items[place:end], patterns[place] = [tuple(items[place:end])], ast.MatchAs(None, each.name)
    if len(items) != len(patterns):
        return False
    return _all(t, [functools.partial(_matches, t, *pair) for pair in zip(patterns, items, strict=True)])


def _matches_class(t: Interpreter, pattern: ast.MatchClass, subject: Value) -> Value:
    cls = constant(t.run(pattern.cls), "the class in a pattern")
    if not is_instance(t, subject, cls):
        return False
    if cls in _MATCH_THEMSELVES and len(pattern.patterns) == 1:
        return _matches(t, pattern.patterns[0], subject)
    positional = getattr(cls, "__match_args__", ())
    if len(pattern.patterns) > len(positional):
        raise Refusal(f"{cls.__name__}() accepts {len(positional)} positional patterns, not {len(pattern.patterns)}")

    def test(name: str, inner: ast.pattern) -> Value:
        return _matches(t, inner, attributes.attribute(t, subject, name))

    pairs = [
        *zip(positional, pattern.patterns, strict=False),
        *zip(pattern.kwd_attrs, pattern.kwd_patterns, strict=True),
    ]
    return _all(t, [functools.partial(test, *pair) for pair in pairs])
