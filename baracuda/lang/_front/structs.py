"""Dataclasses, named tuples and enums, and the attributes that classes give their objects."""

import dataclasses
import enum
import functools
import inspect
import types
from typing import Any

from baracuda.errors import ArgumentError
from baracuda.lang._front import arithmetic
from baracuda.lang._front.inputs import field_names, is_fixed
from baracuda.lang._front.interpreter import Interpreter, usable
from baracuda.lang._front.values import (
    Host,
    Member,
    Mixed,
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


def class_attribute(t: Interpreter, cls: type, name: str, instance: Value = _MISSING) -> Value:
    """Look a name up in a class, on behalf of an ``instance`` of it or of the class itself."""
    found = inspect.getattr_static(cls, name, _MISSING)
    if found is _MISSING:
        raise Refusal(f"{cls.__name__} has no attribute {name!r}")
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
    return (
        None if generated or is_fixed(method.__module__) or method.__module__ == "enum" else Partial(method, (value,))
    )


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
    if issubclass(cls, tuple) or (cls.__dataclass_params__.frozen and not forced):
        raise Refusal(f"cannot assign to the field {name!r} of {cls.__name__}, which is frozen; make a new one")
    if name not in field_names(cls):
        raise Refusal(f"{cls.__name__} has no field {name!r}")

    def updated(held: Value) -> Value:
        if isinstance(held, Struct):
            if held.identity is struct.identity:
                return dataclasses.replace(held, fields=held.fields | {name: value})
            if held.origins & struct.origins and (held.blended or struct.blended):
                return Unusable(f"it may or may not be the {cls.__name__} whose {name!r} was assigned to")
            parts = {key: updated(each) for key, each in held.fields.items()}
            return held if _unchanged(parts.values(), held.fields.values()) else dataclasses.replace(held, fields=parts)
        if isinstance(held, tuple):
            items = tuple(map(updated, held))
            return held if _unchanged(items, held) else items
        if isinstance(held, Partial):
            arguments = updated(held.arguments)
            return held if arguments is held.arguments else dataclasses.replace(held, arguments=arguments)
        if isinstance(held, Mixed):
            options = {key: updated(each) for key, each in held.options.items()}
            same = _unchanged(options.values(), held.options.values())
            return held if same else dataclasses.replace(held, options=options)
        return held

    if struct.origins & t.inputs.captured_structs:
        raise Refusal(f"a kernel cannot change a {cls.__name__} that it captured; change a copy, from replace()")
    t.variables = {key: updated(held) for key, held in t.variables.items()}


def _unchanged(new: Any, old: Any) -> bool:
    return all(a is b for a, b in zip(new, old, strict=True))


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
    position: Value = -1
    for place, member in enumerate(cls):
        equal = arithmetic.truth(t, arithmetic.operate(t, "equal", value, member.value))
        position = t.choose(equal, lambda: place, lambda: position)  # noqa: B023
    if (missing := arithmetic.operate(t, "less", position, 0)) is not False:
        details = [value.code] if value.code.type.itemsize <= builder.dialect.integer.itemsize else []
        text = f"{'{}' if details else 'the value'} is not a valid {cls.__name__}"
        builder.fail_if(builder.convert(missing, builder.storage(bool)), ArgumentError, text, *details)
    position = arithmetic.operate(t, "maximum", position, 0)
    return Member(cls, position) if isinstance(position, Scalar) else list(cls)[position]
