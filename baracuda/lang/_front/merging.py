"""Where paths meet: finding variables that can hold what each path brings, and the assignments that fill them."""

import dataclasses
import enum
from collections.abc import Callable, Iterator
from typing import Any

from baracuda._compiler import ir
from baracuda.dtypes import BOOL, INT32
from baracuda.lang._front import integers
from baracuda.lang._front.builder import Builder, unsigned
from baracuda.lang._front.containers import parts_of, rebuilt, with_parts
from baracuda.lang._front.values import (
    Array,
    Birth,
    Closure,
    Member,
    Mixed,
    Partial,
    Range,
    Scalar,
    Series,
    Sources,
    Struct,
    Table,
    Text,
    Unusable,
    Value,
    bounds,
    describe,
    is_number,
    kind_of,
    limits,
    promoted,
    sources_of,
)


class Misfit(Exception):
    """A value is not one that the variables made so far can hold."""


def family(value: Value) -> Any:
    """Return what is equal for values that one set of variables can hold."""
    if is_number(value):
        return kind_of(value)
    if isinstance(value, tuple):
        return "table" if isinstance(value, Table) else "tuple", len(value)
    if isinstance(value, Array):
        return "array", value.dtype, len(value.shape), value.space
    if isinstance(value, Struct | Member):
        return value.cls
    if isinstance(value, enum.Enum):
        return type(value)
    if isinstance(value, Closure):
        return value.node, value.frame
    if isinstance(value, Partial):
        return Partial, len(value.arguments), tuple(value.keywords)
    if isinstance(value, Range | slice):
        return type(value)
    return ("constant", value) if value is None or isinstance(value, str) else ("object", id(value))


def position_of(member: Value) -> Value:
    return member.position if isinstance(member, Member) else list(family(member)).index(member)


def _options(value: Value) -> dict[Any, Value]:
    return value.options if isinstance(value, Mixed) else {family(value): value}


def _same_number(a: Value, b: Value) -> bool:
    if isinstance(a, Scalar) or isinstance(b, Scalar):
        return isinstance(a, Scalar) and isinstance(b, Scalar) and a.code is b.code
    return repr(a) == repr(b)  # which tells 0.0 from -0.0


class Merger:
    """The variables of one meeting of paths, which are declared where ``mark`` was taken.

    ``sources`` are those of the condition that chose the path. In a loop, bounds are ``widened`` so that they settle.
    """

    def __init__(self, builder: Builder, mark: int, sources: Sources = None, widened: bool = False) -> None:
        self.declarations: list[ir.Statement] = []
        self._builder = builder
        self._mark = mark
        self._sources = sources
        self._widened = widened
        self._cells: set[int] = set()
        self.births: list[Birth] = []  # of the structs that stand for several

    def join(self, values: list[Value], name: str, varies: bool = False) -> Value:
        """Return a value that can stand for each of these. A number that ``varies`` gets a variable in any case."""
        for value in values:
            if isinstance(value, Unusable):
                return value
        first = values[0]
        if any(isinstance(each, Mixed) for each in values) or len({family(each) for each in values}) > 1:
            return self._mixed(values, name)
        if is_number(first):
            return self._number(values, name, varies)
        if parts_of(first) is not None:
            return with_parts(first, self._each([parts_of(each) for each in values], name))
        if isinstance(first, Array):
            return self._array(values, name)
        if isinstance(first, Struct):
            return self._struct(values, name)
        if isinstance(first, Member | enum.Enum) and any(
            isinstance(each, Member) or each is not first for each in values
        ):
            position = self._number([position_of(each) for each in values], name)
            return Member(family(first), position)
        if isinstance(first, Series | Text):
            return Unusable(f"an {describe(first)} cannot outlive the branch or loop that it was made in")
        return first

    def _cell(self, kind: ir.Type, name: str, first: ir.Expression | None = None) -> ir.Local:
        cell = self._builder.fresh(kind, name)
        self.declarations.append(ir.Declare(cell, first or self._builder.convert(0, kind, True), mutable=True))
        self._cells.add(id(cell))
        return cell

    def _sources_of(self, values: list[Value]) -> Sources:
        own = sources_of(*values)
        return None if own is None or self._sources is None else own | self._sources

    def _number(self, values: list[Value], name: str, varies: bool = False) -> Value:
        first, kind = values[0], kind_of(values[0])
        low = high = 0
        if kind is int:
            low, high = min(bounds(each)[0] for each in values), max(bounds(each)[1] for each in values)
        if not varies and all(_same_number(first, each) for each in values):
            if not isinstance(first, Scalar):
                return first
            if self._builder.precedes(first.code, self._mark):
                return (
                    first if (low, high) == (first.low, first.high) else dataclasses.replace(first, low=low, high=high)
                )
        if kind is int:
            return self._integer(values, name, low, high)
        return Scalar(self._cell(self._builder.storage(kind), name), kind, sources=self._sources_of(values))

    def _integer(self, values: list[Value], name: str, low: int, high: int) -> Scalar:
        builder = self._builder
        narrow, (least, most) = limits(INT32), limits(builder.dialect.integer)
        for each in values:
            integers.low_bits(builder, each, builder.dialect.integer)  # which refuses a constant that is too large
        if self._widened:
            low = next(step for step in (0, narrow[0], least) if step <= low)
            high = next(step for step in (narrow[1], most, 2 * most + 1) if step >= high)
        high = high if low >= 0 else min(high, most)
        dtype = unsigned(builder.dialect.integer) if high > most else builder.storage(int, low, high)
        may_wrap = any(integers.losses(builder, each, dtype) for each in values)
        wrapped = (self._cell(BOOL, f"{name}_wrapped"),) if may_wrap else ()
        return Scalar(self._cell(dtype, name), int, low, high, self._sources_of(values), wrapped=wrapped)

    def _each(self, rows: list[Any], name: str) -> tuple[Value, ...]:
        return tuple(self.join(list(column), name) for column in zip(*rows, strict=True))

    def _mixed(self, values: list[Value], name: str) -> Value:
        first = values[0]
        if all(each is first for each in values) and self._builder.precedes(first.tag, self._mark):
            return first
        groups: dict[Any, list[Value]] = {}
        for value in values:
            for key, option in _options(value).items():
                groups.setdefault(key, []).append(option)
        widest = None
        if all(map(is_number, values)):
            common = promoted(list(groups))
            widest = next((key for key in groups if key is common and key is not int), None)
        options = {key: self.join(group, name, key is widest) for key, group in groups.items()}
        for option in options.values():
            if isinstance(option, Unusable):
                return option
        return Mixed(self._cell(INT32, f"{name}_type"), options, widest, self._sources_of(values))

    def _array(self, arrays: list[Array], name: str) -> Value:
        first, builder = arrays[0], self._builder
        memory, homes = first.memory, tuple({id(home): home for each in arrays for home in each.homes}.values())
        if any(each.memory is not memory for each in arrays) or not builder.precedes(memory, self._mark):
            if "pointers" not in builder.dialect.features:
                reason = f"it may be either of two arrays, and {builder.dialect.name} lacks pointers"
                return Unusable(f"{reason}; make them two rows of one array", self._sources)
            memory = self._cell(memory.type, name, homes[0])
        return Array(
            first.name if len(homes) == 1 else name,
            first.dtype,
            memory,
            homes,
            first.space,
            max((each.index for each in arrays), key=lambda dtype: dtype.itemsize),
            self._each([each.shape for each in arrays], name),
            self._each([each.strides for each in arrays], name),
            self.join([each.offset for each in arrays], name),
            all(each.contiguous for each in arrays),
        )

    def _struct(self, structs: list[Struct], name: str) -> Struct:
        first = structs[0]
        names = dict.fromkeys(key for each in structs for key in each.fields)
        fields = {key: self.join([each.fields[key] for each in structs if key in each.fields], key) for key in names}
        if all(each.identity is first.identity for each in structs):
            return dataclasses.replace(first, fields=fields)
        self.births.append(birth := Birth(-1 if self._widened else min(each.birth.first for each in structs)))
        origins = frozenset().union(*(each.origins for each in structs))
        return Struct(first.cls, fields, origins, blended=True, birth=birth)

    def assignments(self, joined: Value, value: Value) -> Iterator[ir.Statement]:
        """Yield what makes ``joined`` stand for ``value``, or raise Misfit."""
        if joined is value or isinstance(joined, Unusable):
            return
        if isinstance(joined, Mixed):
            yield from self._assign_mixed(joined, value)
        elif isinstance(value, Mixed | Unusable) or len({family(joined), family(value)}) > 1:  # since float64 == float
            raise Misfit
        elif is_number(joined):
            yield from self._assign_number(joined, value)
        elif (parts := parts_of(joined)) is not None:
            for pair in zip(parts, parts_of(value) or (), strict=True):
                yield from self.assignments(*pair)
        elif isinstance(joined, Array):
            yield from self._assign_array(joined, value)
        elif isinstance(joined, Struct):
            covered = joined.identity is value.identity or (joined.blended and value.origins <= joined.origins)
            if not covered or not value.fields.keys() <= joined.fields.keys():
                raise Misfit
            for key, field in value.fields.items():
                yield from self.assignments(joined.fields[key], field)
        elif isinstance(joined, Member):
            yield from self._assign_number(joined.position, position_of(value))
        elif isinstance(joined, enum.Enum):
            raise Misfit

    def _assign_number(self, joined: Value, value: Value) -> Iterator[ir.Statement]:
        if not isinstance(joined, Scalar) or id(joined.code) not in self._cells:
            if not _same_number(joined, value):
                raise Misfit
            return
        builder, dtype = self._builder, joined.code.type
        if joined.kind is not int:
            yield ir.Assign(joined.code, builder.convert(value, dtype))
            return
        (low, high), losses = bounds(value), integers.losses(builder, value, dtype)
        if joined.low < 0:  # then nothing is wider
            high = min(high, limits(builder.dialect.integer)[1])
        if low < joined.low or high > joined.high or (losses and not joined.wrapped):
            raise Misfit
        for flag in joined.wrapped:
            yield ir.Assign(flag, integers.either(builder, losses))
        yield ir.Assign(joined.code, integers.low_bits(builder, value, dtype))

    def _assign_mixed(self, joined: Mixed, value: Value) -> Iterator[ir.Statement]:
        options = _options(value)
        if id(joined.tag) not in self._cells:
            if not isinstance(value, Mixed) or value.tag is not joined.tag:
                raise Misfit
        elif not options.keys() <= joined.options.keys() or isinstance(value, Unusable):
            raise Misfit
        else:
            yield ir.Assign(joined.tag, value.tag if isinstance(value, Mixed) else self._builder.tag(family(value)))
            if joined.widest is not None:
                cell = joined.options[joined.widest].code
                yield ir.Assign(cell, self._builder.convert(value, cell.type, True))
                options = {key: option for key, option in options.items() if key is not joined.widest}
        for key, option in options.items():
            yield from self.assignments(joined.options[key], option)

    def _assign_array(self, joined: Array, value: Array) -> Iterator[ir.Statement]:
        if (joined.contiguous and not value.contiguous) or joined.index.itemsize < value.index.itemsize:
            raise Misfit
        if id(joined.memory) in self._cells and {*map(id, value.homes)} <= {*map(id, joined.homes)}:
            yield ir.Assign(joined.memory, value.memory)
        elif joined.memory is not value.memory:
            raise Misfit
        yield from self.assignments(
            (joined.shape, joined.strides, joined.offset), (value.shape, value.strides, value.offset)
        )

    def snapshot(self, joined: Value) -> Value:
        """Copy the variables of a value, so that it keeps its meaning while they are being assigned to."""
        builder = self._builder

        def copy(code: ir.Expression) -> ir.Expression:
            if id(code) not in self._cells:
                return code
            assert isinstance(code, ir.Local)
            local = builder.fresh(code.type, code.name.rpartition("_")[0])
            builder.add(ir.Declare(local, code))
            return local

        return _with_codes(joined, copy)


def _with_codes(value: Value, change: Callable[[ir.Expression], ir.Expression]) -> Value:
    def inner(part: Value) -> Value:
        return _with_codes(part, change)

    match value := rebuilt(value, inner):
        case Scalar():
            return dataclasses.replace(value, code=change(value.code), wrapped=tuple(map(change, value.wrapped)))
        case Mixed():
            return Mixed(change(value.tag), value.options, value.widest)
        case Array():
            layout = {name: inner(getattr(value, name)) for name in ("shape", "strides", "offset")}
            return dataclasses.replace(value, memory=change(value.memory), **layout)
        case Member():
            return Member(value.cls, inner(value.position))
    return value
