"""What a Python expression stands for while a kernel is being translated.

What is known at compile time stands for itself: a number, a string, a dtype, a class. A tuple is a tuple of values. The
classes here are the rest.
"""

import ast
import enum
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from baracuda._compiler import ir
from baracuda.dtypes import DType, as_dtype
from baracuda.dtypes import kind as letter_of

Value = Any
Kind = Any  # of a number: a dtype, or one of Python's types, whose precision yields to a dtype's (NEP 50)
Sources = frozenset[str] | None  # the inputs that alone decide a value, or None if the device's state has a part in it

# Sizes and arguments below this are held in 32 bits, with room to add two of them.
NARROW = 1 << 30
WEAK = {bool: "b", int: "i", float: "f", complex: "c"}


class Refusal(Exception):
    """The kernel cannot be compiled. The interpreter adds where."""


class Restart(Exception):
    """The translation must begin again, with these inputs as constants, or for the device of this engine."""

    def __init__(self, sources: frozenset[str] = frozenset(), engine: Any = None) -> None:
        self.sources, self.engine = sources, engine


class Unreachable(Exception):
    """Control has left the block that is being written."""


class Bound(NamedTuple):
    """What a condition shows of an integer."""

    of: ir.Expression
    low: int
    high: int


@dataclass(frozen=True, eq=False)
class Scalar:
    """A number that is known at run time. ``code`` is cheap to repeat, and never changes its value.

    A Python int lies between ``low`` and ``high``, and is held in 32 bits where those allow.
    """

    code: ir.Expression
    kind: Kind
    low: int = 0
    high: int = 0
    sources: Sources = None
    if_true: tuple[Bound, ...] = ()
    if_false: tuple[Bound, ...] = ()
    wrapped: tuple[ir.Expression, ...] = ()  # conditions under which an int has lost its high bits


@dataclass(frozen=True, eq=False)
class Mixed:
    """A value whose type depends on the path taken. ``tag`` holds the number of the option that it is.

    If there is a ``widest`` option, that one holds the value converted to its dtype, whatever the tag says. So
    ``total = 0`` followed by ``total += x[i]`` costs nothing.
    """

    tag: ir.Expression
    options: dict[Any, Value]
    widest: Kind = None
    sources: Sources = None


@dataclass(frozen=True, eq=False)
class Array:
    """A strided view. Its offset and strides count elements, and are Python ints, as its sizes are."""

    name: str
    dtype: DType
    memory: ir.Expression
    homes: tuple[ir.Expression, ...]  # the parameters and declared arrays that ``memory`` may be
    space: str  # "global", "shared" or "local"
    index: DType  # holds any of its offsets
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]
    offset: Value = 0
    contiguous: bool = True


class Table(tuple[Value, ...]):
    """A NumPy array that a ufunc captures, as its numbers or its rows. A tuple's operators would be wrong for it."""


now = itertools.count().__next__


@dataclass(eq=False)
class Birth:
    """The times of the translation between which an object was made."""

    first: int = field(default_factory=now)
    last: int = field(default_factory=now)


@dataclass(frozen=True, eq=False)
class Struct:
    """A dataclass or named tuple. Assigning to a field replaces every struct that has the same ``identity``."""

    cls: type
    fields: dict[str, Value]
    origins: frozenset[Any]  # the expressions and inputs that may have made it
    identity: object = field(default_factory=object)
    blended: bool = False  # whether it is one object on one path, and another on another
    birth: Birth = field(default_factory=Birth)

    def may_be(self, other: "Struct") -> bool:
        """Whether two that have different identities are one object on some path."""
        ours, theirs = self.birth, other.birth
        coeval = ours.first <= theirs.last and theirs.first <= ours.last
        return coeval and (self.blended or other.blended) and not self.origins.isdisjoint(other.origins)

    @property
    def is_mutable(self) -> bool:
        return not issubclass(self.cls, tuple) and not self.cls.__dataclass_params__.frozen  # type: ignore[attr-defined]


@dataclass(frozen=True, eq=False)
class Member:
    """A member of an enum that is known at run time, by its position."""

    cls: type[enum.Enum]
    position: Value


@dataclass(frozen=True, eq=False)
class Host:
    """A function or other object that each launch finds anew, by ``path``. So do the values that it leads to."""

    object: Any
    path: str


@dataclass(frozen=True, eq=False)
class Closure:
    """A function that was defined inside the kernel."""

    node: ast.FunctionDef | ast.Lambda
    frame: Any
    defaults: dict[str, Value]


@dataclass(frozen=True, eq=False)
class Partial:
    """A bound method, or a ``functools.partial``."""

    function: Value
    arguments: tuple[Value, ...]
    keywords: dict[str, Value] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Range:
    start: Value
    stop: Value
    step: Value


@dataclass(frozen=True, eq=False)
class Series:
    """What can be looped over by counting. ``visit(position, use)`` calls ``use`` with the item at that position.

    A generator with an ``if``, or with several ``for``, is ``irregular``: it may call ``use`` any number of times.
    """

    count: Value
    visit: Callable[[Value, Callable[[Value], None]], None]
    irregular: bool = False
    unrolled: bool = False


@dataclass(frozen=True, eq=False)
class Text:
    """An f-string. Each part is a value, a conversion such as "r", and a format."""

    parts: tuple[tuple[Value, str, str], ...]


@dataclass(frozen=True, eq=False)
class Unusable:
    """What a variable holds when paths that disagree about it meet. That is an error only if it is then read."""

    reason: str
    sources: Sources = None


_RUN_TIME = (Scalar, Mixed, Array, Struct, Member, Host, Closure, Partial, Range, Series, Text, Unusable)


def is_constant(value: Value) -> bool:
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    if isinstance(value, slice):
        return is_constant((value.start, value.stop, value.step))
    return not isinstance(value, _RUN_TIME)


def is_literal(value: Value) -> bool:
    """Whether this is a number that is known at compile time."""
    return type(value) in WEAK or (isinstance(value, np.generic) and value.dtype.kind not in "USOMm")


def is_number(value: Value) -> bool:
    if isinstance(value, Mixed):
        return all(map(is_number, value.options.values()))
    return isinstance(value, Scalar) or is_literal(value)


def as_tuple(value: Value) -> Value:
    """A named tuple is a tuple too."""
    return tuple(value.fields.values()) if isinstance(value, Struct) and issubclass(value.cls, tuple) else value


def kind_of(number: Value) -> Kind:
    if isinstance(number, Scalar):
        return number.kind
    return as_dtype(number.dtype) if isinstance(number, np.generic) else type(number)


def kinds_of(number: Value) -> list[Kind]:
    return list(number.options) if isinstance(number, Mixed) else [kind_of(number)]


def is_weak(kind: Kind) -> bool:
    return isinstance(kind, type)


def letter(kind: Kind) -> str:
    """Return one of "b", "i", "u", "f" and "c"."""
    return WEAK[kind] if is_weak(kind) else letter_of(kind)


def promoted(kinds: list[Kind]) -> Kind:
    if all(map(is_weak, kinds)):
        return max(kinds, key=list(WEAK).index)
    return as_dtype(np.result_type(*(each() if is_weak(each) else each for each in kinds)))


def limits(dtype: DType) -> tuple[int, int]:
    bits = 8 * dtype.itemsize
    return {"b": (0, 1), "u": (0, (1 << bits) - 1)}.get(dtype.kind, (-1 << bits - 1, (1 << bits - 1) - 1))


def bounds(number: Value) -> tuple[int, int]:
    """Return the least and greatest values of an integer or a bool."""
    if not isinstance(number, Scalar):
        return int(number), int(number)
    return (number.low, number.high) if number.kind is int else limits(number.code.type)


def sources_of(*values: Value) -> Sources:
    found: frozenset[str] = frozenset()
    for value in values:
        if isinstance(value, tuple):
            more = sources_of(*value)
        elif isinstance(value, Member):
            more = sources_of(value.position)
        else:
            more = frozenset() if is_constant(value) else getattr(value, "sources", None)
        if more is None:
            return None
        found |= more
    return found


def constant(value: Value, what: str) -> Any:
    """Return a value that must be known at compile time. Inputs that decide it become constants of the kernel."""
    if isinstance(value, Host):
        raise Restart(frozenset([value.path]))
    if is_constant(value):
        return value
    if sources := sources_of(value):
        raise Restart(sources)
    raise Refusal(f"{what} must be known at compile time, but this {describe(value)} is known only as the kernel runs")


def describe(value: Value) -> str:
    """Name a value's type, for an error."""
    if isinstance(value, Mixed):
        return " or ".join(map(describe, value.options.values()))
    if is_number(value):
        kind = kind_of(value)
        return str(kind.__name__ if is_weak(kind) else kind)
    if isinstance(value, Array):
        return f"{len(value.shape)}-D array of {value.dtype}"
    if isinstance(value, Struct | Member):
        return value.cls.__name__
    if isinstance(value, Table):
        return "NumPy array"
    names = {Closure: "function", Partial: "function", Range: "range", Series: "iterator", Text: "f-string"}
    return names.get(type(value)) or type(value.object if isinstance(value, Host) else value).__name__
