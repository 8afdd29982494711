"""Dataclasses, named tuples and enums, and the attributes that classes give their objects."""

import dataclasses
import enum
import functools
import inspect
import types
from collections.abc import Iterable
from typing import Any

from baracuda._compiler import ir
from baracuda.errors import ArgumentError
from baracuda.lang._front import arithmetic
from baracuda.lang._front.containers import rebuilt
from baracuda.lang._front.inputs import field_names, is_fixed
from baracuda.lang._front.interpreter import Interpreter, usable
from baracuda.lang._front.values import (
    Host,
    Member,
    Partial,
    Refusal,
    Scalar,
    Struct,
    Unusable,
    Value,
    is_constant,
)

_MISSING = object()


def class_of(value: Value) -> type:
    if isinstance(value, Struct | Member):
        return value.cls
    return type(value.object if isinstance(value, Host) else value)


def _require_same(t: Interpreter, cls: type, name: str, method: Any) -> None:
    """A notebook's cell may give a class a new method."""
    if (owner := next((each for each in cls.__mro__ if name in vars(each)), None)) is not None:
        t.inputs.require_once(f"{t.inputs.name_of(owner)}.__dict__[{name!r}] is {t.inputs.name_of(method)}")


def class_attribute(t: Interpreter, cls: type, name: str, instance: Value = _MISSING) -> Value:
    """Look a name up in a class, on behalf of an ``instance`` of it or of the class itself."""
    found = inspect.getattr_static(cls, name, _MISSING)
    if found is _MISSING:
        raise Refusal(f"{cls.__name__} has no attribute {name!r}")
    if isinstance(found, staticmethod | classmethod | types.FunctionType | property | functools.cached_property):
        _require_same(t, cls, name, found)
    if isinstance(found, staticmethod):
        return found.__func__
    if isinstance(found, classmethod):
        return Partial(found.__func__, (cls,))
    if isinstance(found, types.FunctionType):
        return found if instance is _MISSING else Partial(found, (instance,))
    if isinstance(found, property | functools.cached_property) and instance is not _MISSING:
        return t.call(found.fget if isinstance(found, property) else found.func, instance)
    value = getattr(cls, name)
    return value if isinstance(value, enum.Enum) else t.inputs.part(t.inputs.name_of(cls), f".{name}", value, name)


def special(t: Interpreter, value: Value, name: str) -> Value:
    """Return a method such as ``__add__``, bound, if the user wrote one; or None."""
    if not isinstance(value, Struct | Member | Host | enum.Enum):
        return None
    method = inspect.getattr_static(class_of(value), name, None)
    if not isinstance(method, types.FunctionType):
        return None
    generated = method.__code__.co_qualname.startswith("__create_fn__")  # by @dataclass
    foreign = is_fixed(method.__module__) and not method.__module__.startswith("baracuda.lang._cuda")
    if generated or foreign or method.__module__ == "enum":
        return None
    _require_same(t, class_of(value), name, method)
    return Partial(method, (value,))


def construct(t: Interpreter, cls: Any, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Struct:
    made = Struct(cls, {}, frozenset([t.frame.node]))
    if special(t, made, "__init__") is not None:
        return _after(t, made, "__init__", *arguments, **keywords)
    signature = inspect.signature(cls)
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise Refusal(f"{cls.__name__}(): {error}") from None
    if issubclass(cls, tuple):
        given = cls._field_defaults | given
        return dataclasses.replace(made, fields={name: _lifted(t, given[name], name) for name in cls._fields})
    for field in dataclasses.fields(cls):
        if field.name in given:
            made.fields[field.name] = given.pop(field.name)
        elif field.default is not dataclasses.MISSING:
            made.fields[field.name] = _lifted(t, field.default, field.name)
        elif field.default_factory is not dataclasses.MISSING:
            made.fields[field.name] = t.call(field.default_factory)
    if hasattr(cls, "__post_init__"):
        only_for_init = [each for each in signature.parameters.values() if each.name not in field_names(cls)]
        return _after(t, made, "__post_init__", *(given.get(each.name, each.default) for each in only_for_init))
    return made


def _lifted(t: Interpreter, default: Any, name: str) -> Value:
    """A default that is itself a struct must become a value."""
    if is_constant(default) and (dataclasses.is_dataclass(default) or hasattr(default, "_fields")):
        return t.inputs.part(t.inputs.name_of(default), "", default, name)
    return default


def _after(t: Interpreter, struct: Struct, method: str, /, *arguments: Value, **keywords: Value) -> Struct:
    """Return a struct as one of its methods leaves it."""
    t.variables[key := t.temporary("self")] = struct
    t.call(special(t, struct, method), *arguments, **keywords)
    result: Struct = t.variables.pop(key)
    return result


def replace(t: Interpreter, struct: Value, /, **changes: Value) -> Struct:
    if not isinstance(struct, Struct):
        raise Refusal("replace() takes a dataclass")
    kept = struct.fields
    if dataclasses.is_dataclass(struct.cls):
        kept = {each.name: kept[each.name] for each in dataclasses.fields(struct.cls) if each.init}
    return construct(t, struct.cls, (), kept | changes)


def assign(t: Interpreter, struct: Struct, name: str, value: Value, forced: bool = False) -> None:
    """Set a field, in every variable that holds the object."""
    cls: Any = struct.cls
    if isinstance(found := inspect.getattr_static(cls, name, None), property) and found.fset is not None:
        t.call(found.fset, struct, value)
        return
    if issubclass(cls, tuple) or not (struct.is_mutable or forced):
        raise Refusal(f"cannot assign to the field {name!r} of {cls.__name__}, which is frozen; make a new one")
    if name not in field_names(cls):
        raise Refusal(f"{cls.__name__} has no field {name!r}")

    def updated(held: Value) -> Value:
        if isinstance(held, Struct):
            if held.identity is struct.identity:
                return dataclasses.replace(held, fields=held.fields | {name: value})
            if held.may_be(struct):
                return Unusable(f"it may or may not be the {cls.__name__} whose {name!r} was assigned to")
        return rebuilt(held, updated)

    if struct.origins & t.inputs.captured_structs:
        raise Refusal(f"a kernel cannot change a {cls.__name__} that it captured; change a copy, from replace()")
    t.variables = {key: updated(held) for key, held in t.variables.items()}


def field(t: Interpreter, struct: Struct, name: str) -> Value:
    if name in struct.fields:
        return usable(struct.fields[name], f"the field {name!r}")
    if name in field_names(struct.cls):
        raise Refusal(f"the field {name!r} is read before anything is assigned to it")
    return class_attribute(t, struct.cls, name, struct)


def member_attribute(t: Interpreter, member: Value, name: str) -> Value:
    cls = class_of(member)
    if isinstance(inspect.getattr_static(cls, name, None), types.FunctionType | property | staticmethod | classmethod):
        return class_attribute(t, cls, name, member)
    if not isinstance(member, Member):
        return getattr(member, name)
    return arithmetic.pick(t, member.position, [getattr(each, name) for each in member.cls])


def member_with(t: Interpreter, cls: type[enum.Enum], value: Value) -> Value:
    """Find a member by its value."""
    if isinstance(value, Member) and value.cls is cls:
        return value
    if is_constant(value):
        return cls(value)
    builder, value = t.builder, arithmetic.single(t, value)
    tests = (arithmetic.truth(t, arithmetic.operate(t, "equal", value, member.value)) for member in cls)
    details = [value.code] if value.code.type.itemsize <= builder.dialect.integer.itemsize else []
    text = f"{'{}' if details else 'the value'} is not a valid {cls.__name__}"
    position = position_among(t, tests, ArgumentError, text, *details)
    return Member(cls, position) if isinstance(position, Scalar) else list(cls)[position]


def position_among(t: Interpreter, tests: Iterable[Value], error: Any, text: str, *details: ir.Expression) -> Value:
    """Return the position of the test that is true. It is an error if none is."""
    position: Value = -1
    for place, test in enumerate(tests):
        position = t.choose(test, lambda: place, lambda: position)  # noqa: B023
    arithmetic.fail_if(t, arithmetic.operate(t, "less", position, 0), error, text, *details)
    return arithmetic.operate(t, "maximum", position, 0)
