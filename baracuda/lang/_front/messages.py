"""``print``, and the messages of errors. A kernel logs the numbers, and the host makes the text."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from baracuda import errors
from baracuda._compiler import ir
from baracuda.lang._front import loops
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import handles
from baracuda.lang._front.values import (
    Array,
    Member,
    Mixed,
    Refusal,
    Scalar,
    Struct,
    Text,
    Value,
    constant,
    describe,
    is_constant,
    is_weak,
)

Rebuild = Callable[[Iterator[Any]], Any]

_MOST_NUMBERS = 256


class _Verbatim(str):
    __repr__ = str.__str__


def _logged(t: Interpreter, value: Value, codes: list[ir.Expression]) -> Rebuild:
    """Add a value's numbers to ``codes``, and return what makes it again from them. That must not hold on to ``t``."""
    if is_constant(value):
        return lambda numbers: value
    if isinstance(value, Scalar):
        codes.append(value.code)
        return (lambda numbers: next(numbers).item()) if is_weak(value.kind) else next
    if isinstance(value, Array):
        if not value.shape:
            return _logged(t, loops.subscript(t, value, (), False), codes)
        rows, dtype = _logged(t, loops.items(t, value, "the shape of an array that is printed"), codes), value.dtype
        return lambda numbers: np.array(rows(numbers), dtype)
    if isinstance(value, tuple):
        parts = [_logged(t, each, codes) for each in value]
        return lambda numbers: tuple([part(numbers) for part in parts])
    if isinstance(value, Member):
        position, members = _logged(t, value.position, codes), list(value.cls)
        return lambda numbers: members[position(numbers)]
    if isinstance(value, Mixed):
        codes.append(value.tag)
        tags = [int(t.builder.tag(key).value) for key in value.options]  # type: ignore[attr-defined]
        options = _logged(t, tuple(value.options.values()), codes)
        return lambda numbers: _chosen(tags, next(numbers), options(numbers))
    if isinstance(value, Struct):
        name, names = value.cls.__name__, list(value.fields)
        if dataclasses.is_dataclass(value.cls):
            name = value.cls.__qualname__
        fields = _logged(t, tuple(value.fields.values()), codes)
        return lambda numbers: _Verbatim(f"{name}({', '.join(map('{}={!r}'.format, names, fields(numbers)))})")
    if isinstance(value, Text):
        template = "".join(f"{{{conversion}:{spec}}}" for _, conversion, spec in value.parts)
        values = _logged(t, tuple(part for part, _, _ in value.parts), codes)
        return lambda numbers: template.format(*values(numbers))
    raise Refusal(f"a kernel cannot print {describe(value)}")


def _chosen(tags: list[int], tag: int, options: tuple[Any, ...]) -> Any:
    return options[tags.index(tag) if tag in tags else 0]


def _tried(text: Rebuild, codes: list[ir.Expression]) -> Rebuild:
    """Have a format that does not suit its value be an error now, and not at the wait."""
    text(iter([np.zeros((), code.type)[()] for code in codes]))
    return text


@handles(print)
def _print(t: Interpreter, *values: Value, sep: Value = " ", end: Value = "\n", flush: Value = False) -> None:
    if t.request.scalar:
        raise Refusal("a ufunc cannot print, since an element may be computed late, twice or never; write a kernel")
    codes: list[ir.Expression] = []
    sep, end, rebuild = constant(sep, "sep"), constant(end, "end"), _logged(t, values, codes)
    if len(codes) > _MOST_NUMBERS:
        raise Refusal(f"one print can show {_MOST_NUMBERS} numbers, not {len(codes):,}")

    def text(numbers: Iterator[Any]) -> str:
        return (" " if sep is None else sep).join(map(str, rebuild(numbers))) + ("\n" if end is None else end)

    t.builder.add(ir.Print(t.builder.site(_tried(text, codes), tuple(each.type for each in codes)), tuple(codes)))


def fail(t: Interpreter, error: Any, message: Value, otherwise: str) -> None:
    """Log an error. ``otherwise`` is its text if the message has more numbers than the log has room for."""
    builder, codes = t.builder, list[ir.Expression]()
    rebuild = _tried(_logged(t, message, codes), codes)
    widest = builder.dialect.integer.itemsize
    if len(codes) > 2 or any(code.type.itemsize > widest or code.type.kind not in "biuf" for code in codes):
        builder.add(builder.failure(_ours(error), lambda numbers: otherwise))
    else:
        builder.add(builder.failure(_ours(error), lambda numbers: str(rebuild(numbers)), *codes))


@functools.lru_cache(256)
def _ours(error: type[Exception]) -> type[Exception]:
    """Return a class that is caught both as this one and as ``bc.Error``."""
    if issubclass(error, errors.Error):
        return error
    if error is AssertionError:
        return errors.KernelAssertionError
    if error is Exception:
        return errors.Error
    members = {"__init__": Exception.__init__, "__str__": Exception.__str__, "__module__": error.__module__}
    return type(error.__name__, (error, errors.Error), members)
