"""Finding the syntax tree of a function, wherever its text was."""

import __future__

import ast
import contextlib
import functools
import linecache
import os
import re
import sys
import time
import weakref
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from baracuda.lang._front.values import Refusal

Function = ast.FunctionDef | ast.Lambda

_LONGEST_INPUT = 1 << 24
_BEGUN = time.time() - 2  # some file systems round their times down


class Definition(NamedTuple):
    node: Function
    filename: str
    lines: list[str]


_found: weakref.WeakKeyDictionary[CodeType, dict[str, Definition]] = weakref.WeakKeyDictionary()
_recent: dict[str, str] = {}  # the text in which a function was last found, by the name of its file


def definition_of(function: FunctionType) -> Definition:
    """Call this early, since a file can be edited, and the string that was given to ``exec`` can be dropped."""
    code = function.__code__
    known = _found.setdefault(code, {})  # code objects of different files can be equal
    if code.co_filename not in known:
        for text in _texts(function):
            if (node := _find(text, code)) is not None and _is_current(text, code):
                known[code.co_filename] = Definition(node, code.co_filename, text.split("\n"))
                if code.co_filename.startswith("<"):
                    _recent.clear()
                    _recent[code.co_filename] = text
                break
        else:
            if os.path.exists(code.co_filename):
                raise Refusal(f"{code.co_filename} has changed since {code.co_name!r} was defined; import it again")
            raise Refusal(
                f"the source of {code.co_name!r} cannot be found, since Python did not keep {code.co_filename}; define "
                "it in a file, in a notebook or in IPython"
            )
    return known[code.co_filename]


def _texts(function: FunctionType) -> Iterator[str]:
    filename = function.__code__.co_filename
    yield "".join(linecache.getlines(filename, function.__globals__))
    linecache.checkcache(filename)
    yield "".join(linecache.getlines(filename, function.__globals__))
    if not os.path.exists(filename):
        word = "lambda" if function.__name__ == "<lambda>" else f"def {function.__code__.co_name}"
        for text in _unfiled(filename):
            if word in text and _compiles_to(text, function.__code__):
                yield text


def _is_current(text: str, code: CodeType) -> bool:
    """If a file was edited while this process ran, the text may be older than the code, or newer."""
    try:
        changed = os.stat(code.co_filename).st_mtime
    except (OSError, ValueError):
        return True
    read = linecache.cache.get(code.co_filename, ())[1:2]  # the file's time then, or None if a notebook gave the text
    edited = read != (None,) and (changed > _BEGUN or read != (changed,))
    rewritten = not all(name.isidentifier() for each in _all_code(code) for name in each.co_names)  # by pytest
    return not edited or rewritten or _compiles_to(text, code)


def _unfiled(filename: str) -> Iterator[str]:
    """Yield what may have been given to ``python -c``, to ``python -`` or to ``exec``."""
    yield _recent.get(filename, "")
    yield from sys.orig_argv
    if filename == "<stdin>":
        with contextlib.suppress(OSError, AttributeError):  # a pipe cannot be read again
            yield os.pread(0, _LONGEST_INPUT, 0).decode(errors="replace")
        if (readline := sys.modules.get("readline")) is not None:
            typed = [readline.get_history_item(n + 1) or "" for n in range(readline.get_current_history_length())]
            for start in reversed(range(len(typed))):
                if typed[start].startswith(("@", "def ", "class ")) or "lambda" in typed[start]:
                    yield _statement_at(typed[start:])
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        for values in (frame.f_locals.values(), frame.f_code.co_consts, frame.f_globals.values()):
            yield from (value for value in list(values) if type(value) is str)
        frame = frame.f_back


def _statement_at(lines: list[str]) -> str:
    end = 1
    while end < len(lines) and (lines[end][:1].isspace() or lines[end - 1].startswith("@")):
        end += 1
    return "\n".join(lines[:end]) + "\n"


def _compiles_to(text: str, code: CodeType) -> bool:
    inherited = code.co_flags & __future__.annotations.compiler_flag
    return code in _compiled(text, code.co_filename, inherited)


@functools.lru_cache(16)
def _compiled(text: str, filename: str, flags: int) -> list[CodeType]:
    try:
        return list(_all_code(compile(text, filename, "exec", flags, dont_inherit=True)))
    except (SyntaxError, ValueError):
        return []


def _all_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _all_code(inner)


@functools.lru_cache(16)
def _functions(text: str) -> dict[tuple[str, int], list[Function]]:
    """Return a text's functions by their names and first lines."""
    found: dict[tuple[str, int], list[Function]] = {}
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Lambda):
                found.setdefault(("<lambda>", node.lineno), []).append(node)
            elif isinstance(node, ast.FunctionDef):
                first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
                found.setdefault((node.name, first), []).append(node)
    return found


def _find(text: str, code: CodeType) -> Function | None:
    nodes = [node for node in _functions(text).get((code.co_name, code.co_firstlineno), []) if _agrees(node, code)]
    if len(nodes) > 1:
        # Lambdas on one line. Of those that hold all of the code's instructions, the innermost is its own.
        spans = [span for span in code.co_positions() if None not in span and (span[2], span[3]) != (0, 0)]
        nodes = [node for node in nodes if spans and all(_holds(node.body, span) for span in spans)]
        if not nodes:
            raise Refusal("this lambda cannot be told from another on its line; give each a line of its own")
    return nodes[-1] if nodes else None


def _holds(node: Any, span: tuple[int | None, ...]) -> bool:
    ours = [getattr(node, name) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")]
    return ours[:2] <= [span[0], span[2]] and [span[1], span[3]] <= ours[2:]


def _agrees(node: Function, code: CodeType) -> bool:
    """Whether the code may have come from this node. Tools such as pytest rewrite it, so the test cannot be exact."""
    arguments = node.args
    names = [each.arg for each in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]
    if names != list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]):
        return False
    if not all(name.isidentifier() for name in code.co_names):
        return True
    words = set(re.findall(r"\w+", ast.dump(node)))
    return all(name in words or name.startswith("_") or name == "AssertionError" for name in code.co_names)


def assigned_names(nodes: list[ast.AST]) -> list[str]:
    """Return the names that these statements bind in their own scope."""
    names: dict[str, None] = {}
    pending = nodes[::-1]
    while pending:
        match node := pending.pop():
            case ast.Name(name, ast.Store() | ast.Del()) | ast.MatchAs(_, str(name)) | ast.MatchStar(str(name)):
                names[name] = None
            case ast.FunctionDef(name):
                names[name] = None
                continue
            case ast.alias(name, other):
                names[other or name.partition(".")[0]] = None
            case ast.Lambda():
                continue
            case ast.comprehension():
                pending += [node.iter, *node.ifs]
                continue
        pending += ast.iter_child_nodes(node)
    return list(names)


def _declared_outer(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Global | ast.Nonlocal):
            yield from node.names
        elif not isinstance(node, ast.FunctionDef | ast.expr):
            yield from _declared_outer(ast.iter_child_nodes(node))


@functools.lru_cache(256)
def local_names(node: Function) -> frozenset[str]:
    body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else list(node.body)
    outer = set(_declared_outer(body))
    parameters = [each.arg for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)]
    return frozenset([*parameters, *assigned_names(body)]) - outer
