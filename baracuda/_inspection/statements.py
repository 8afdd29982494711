"""What ``timeit`` is given, a function or some source, as calls and the values that they use."""

import ast
import contextlib
import dis
import functools
import textwrap
from collections.abc import Callable
from types import CodeType
from typing import Any

from baracuda._inspection.timing import Timing, measure


def time_function(
    function: Callable[..., Any], arguments: tuple[Any, ...], number: int | None, repeat: int | None
) -> Timing:
    inputs = list(arguments)
    if isinstance(code := getattr(function, "__code__", None), CodeType):
        inputs += _named(code, getattr(function, "__globals__", {}))
        for cell in getattr(function, "__closure__", None) or ():
            with contextlib.suppress(ValueError):  # one that is not yet filled
                inputs.append(cell.cell_contents)
    return measure(functools.partial(function, *arguments), inputs, number, repeat)


def time_source(
    source: str,
    path: str,
    namespace: dict[str, Any],
    number: int | None,
    repeat: int | None,
    transform: Callable[[ast.Module], ast.Module] = lambda tree: tree,
) -> Timing:
    """The first run is in ``namespace``. The others are in a copy, so names end up as one run leaves them."""
    tree = transform(ast.parse(textwrap.dedent(source), path))
    last = tree.body[-1] if tree.body else None
    value = ast.Expression(tree.body.pop().value) if isinstance(last, ast.Expr) else None  # type: ignore[attr-defined]
    body = compile(tree, path, "exec")
    result = compile(value or "None", path, "eval")
    copy = dict(namespace)

    def run(names: dict[str, Any]) -> Any:
        exec(body, names)
        return eval(result, names)

    inputs = [*_named(body, namespace), *_named(result, namespace)]
    return measure(functools.partial(run, copy), inputs, number, repeat, functools.partial(run, namespace))


def _named(code: CodeType, namespace: dict[str, Any]) -> list[Any]:
    """Return the global values that the code may read."""
    names = {each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    inner = [value for each in code.co_consts if isinstance(each, CodeType) for value in _named(each, namespace)]
    return [*(namespace[name] for name in names if name in namespace), *inner]
