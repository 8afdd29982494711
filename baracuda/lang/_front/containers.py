"""The values that hold other values: going through them, and making them anew from changed parts."""

import dataclasses
import operator
from collections.abc import Callable, Iterator

from baracuda.lang._front.values import Closure, Mixed, Partial, Range, Struct, Table, Value


def parts_of(value: Value) -> tuple[Value, ...] | None:
    """Return the values that a container holds by position, or None if it is not such a one."""
    match value:
        case tuple():
            return value
        case Range() | slice():
            return value.start, value.stop, value.step
        case Partial():
            return value.function, *value.arguments, *value.keywords.values()
        case Closure():
            return tuple(value.defaults.values())
    return None


def with_parts(value: Value, parts: tuple[Value, ...]) -> Value:
    """Return a value like this one that holds other parts."""
    match value:
        case Range() | slice():
            return type(value)(*parts)
        case Partial():
            count = 1 + len(value.arguments)
            return Partial(parts[0], parts[1:count], dict(zip(value.keywords, parts[count:], strict=True)))
        case Closure():
            return dataclasses.replace(value, defaults=dict(zip(value.defaults, parts, strict=True)))
        case Table():
            return Table(parts)
        case Struct():
            return dataclasses.replace(value, fields=dict(zip(value.fields, parts, strict=True)))
        case Mixed():
            return dataclasses.replace(value, options=dict(zip(value.options, parts, strict=True)))
    return parts


def _held(value: Value) -> tuple[Value, ...]:
    named = value.fields if isinstance(value, Struct) else value.options if isinstance(value, Mixed) else {}
    return parts_of(value) or tuple(named.values())


def contents(value: Value) -> Iterator[Value]:
    """Yield a value, and all that it holds."""
    yield value
    for part in _held(value):
        yield from contents(part)


def rebuilt(value: Value, change: Callable[[Value], Value]) -> Value:
    """Return a value with each of its own parts changed. If none differs, it is the same object."""
    parts = tuple(map(change, old := _held(value)))
    return value if all(map(operator.is_, parts, old)) else with_parts(value, parts)
