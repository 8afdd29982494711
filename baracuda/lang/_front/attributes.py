"""``value.name`` and ``value[key]``, read and assigned to."""

import dataclasses
import enum
import inspect
import types
from collections.abc import Callable
from typing import Any

from baracuda._compiler import ir
from baracuda._ops.table import OPS
from baracuda.dtypes import as_dtype
from baracuda.lang._front import arithmetic, arrays, loops, portable, structs
from baracuda.lang._front.builder import python_type
from baracuda.lang._front.inputs import is_fixed
from baracuda.lang._front.interpreter import Interpreter, usable
from baracuda.lang._front.intrinsics import handles
from baracuda.lang._front.operators import as_tuple
from baracuda.lang._front.values import (
    Array,
    Host,
    Member,
    Mixed,
    Partial,
    Range,
    Refusal,
    Struct,
    Value,
    constant,
    describe,
    is_constant,
    is_number,
    is_weak,
    kind_of,
    letter,
)


def _method(handler: Callable[..., Value]) -> Callable[[Interpreter, Value], Partial]:
    """Return what binds a handler to an object."""
    handles(handler)(handler)
    return lambda t, owner: Partial(handler, (owner,))


def _inlined(function: Callable[..., Any]) -> Callable[[Interpreter, Value], Partial]:
    return lambda t, owner: Partial(function, (owner,))


def _size(t: Interpreter, array: Array) -> Value:
    return arrays.product(t.builder, array.shape, array.index)


def _transpose(t: Interpreter, array: Array, *axes: Value) -> Array:
    order = constant(axes[0] if len(axes) == 1 and isinstance(axes[0], tuple) else axes, "the order of the axes")
    rank = len(array.shape)
    order = [range(rank)[axis] for axis in order] or list(range(rank))[::-1]
    if sorted(order) != list(range(rank)):
        raise Refusal(f"{order} is not an order of {rank} axes")
    shape, strides = (tuple(each[axis] for axis in order) for each in (array.shape, array.strides))
    return dataclasses.replace(
        array, shape=shape, strides=strides, contiguous=array.contiguous and order == sorted(order)
    )


def _reshape(t: Interpreter, array: Array, *sizes: Value) -> Array:
    return arrays.reshape(t, array, sizes[0] if len(sizes) == 1 and isinstance(sizes[0], tuple) else sizes)


def _part(name: str) -> Callable[[Interpreter, Value], Value]:
    def read(t: Interpreter, number: Value) -> Value:
        if letter(kind_of(number)) != "c" and name != "imag":
            return number
        result = arithmetic.apply(t, OPS[name], number)
        return arithmetic.weakened(t, result) if is_weak(kind_of(number)) else result

    return read


def dtype_of(value: Value) -> Any:
    return as_dtype(constant(value, "a dtype"))


def bit_cast(t: Interpreter, value: Value, dtype: Value) -> Value:
    builder, value, dtype = t.builder, arithmetic.single(t, value), t.builder.supported(dtype_of(dtype))
    held = builder.storage(kind_of(value))
    if held.itemsize != dtype.itemsize or letter(dtype) == "b":
        raise Refusal(f"{dtype} cannot have the bits of {describe(value)}, which has {held.itemsize} bytes")
    return builder.scalar(builder.call(dtype, "lang::bit_cast", builder.convert(value, held), generics=(dtype,)))


_OF_ARRAYS: dict[str, Callable[[Interpreter, Any], Value]] = {
    "shape": lambda t, array: array.shape,
    "ndim": lambda t, array: len(array.shape),
    "size": _size,
    "dtype": lambda t, array: array.dtype,
    "itemsize": lambda t, array: array.dtype.itemsize,
    "nbytes": lambda t, array: arithmetic.operate(t, "multiply", _size(t, array), array.dtype.itemsize),
    "strides": lambda t, array: tuple(
        arithmetic.operate(t, "multiply", s, array.dtype.itemsize) for s in array.strides
    ),
    "T": _transpose,
    "transpose": _method(_transpose),
    "reshape": _method(_reshape),
    "ravel": _method(lambda t, array: arrays.reshape(t, array, (-1,))),
    "fill": _inlined(portable.fill),
}
_OF_NUMBERS: dict[str, Callable[[Interpreter, Any], Value]] = {
    "real": _part("real"),
    "imag": _part("imag"),
    "conjugate": _method(_part("conjugate")),
    "bit_length": _inlined(portable.bit_length),
    "bit_count": _method(lambda t, number: arithmetic.to_int(t, arithmetic.apply(t, OPS["bitwise_count"], number))),
    "view": _method(bit_cast),
    "item": _method(arithmetic.weakened),
    "astype": _method(lambda t, number, dtype: arithmetic.cast(t, number, dtype_of(dtype))),
}
_OF_NUMBERS["conj"] = _OF_NUMBERS["conjugate"]
_REPLACE = _method(structs.replace)


def attribute(t: Interpreter, owner: Value, name: str) -> Value:
    owner = arithmetic.present(t, owner)
    if isinstance(owner, Mixed):
        return t.split(owner, lambda option: attribute(t, option, name))
    if isinstance(owner, Array):
        if name not in _OF_ARRAYS:
            advice = f"use Python's {name}()" if name in ("sum", "min", "max", "any", "all") else ""
            raise Refusal(f"an array in a kernel has no {name!r}; {advice or 'it has ' + ', '.join(_OF_ARRAYS)}")
        return _OF_ARRAYS[name](t, owner)
    if is_number(owner):
        if name in _OF_NUMBERS:
            return _OF_NUMBERS[name](t, owner)
        if name in ("dtype", "itemsize", "ndim", "shape", "size") or is_constant(owner):
            return getattr(owner if is_constant(owner) else python_type(kind_of(owner))(0), name)
    elif isinstance(owner, Struct):
        return _REPLACE(t, owner) if name == "_replace" else structs.field(t, owner, name)
    elif isinstance(owner, Member | enum.Enum):
        return structs.member_attribute(t, owner, name)
    elif isinstance(owner, Host):
        found = inspect.getattr_static(owner.object, name, None)
        if isinstance(found, property):
            return t.call(found.fget, owner)
        return t.inputs.part(owner.path, f".{name}", getattr(owner.object, name), name)
    elif isinstance(owner, Range | slice) and name in ("start", "stop", "step"):
        return getattr(owner, name)
    elif isinstance(owner, tuple) and hasattr(list, name) and not hasattr(tuple, name):
        raise Refusal("lists do not change in a kernel; use a comprehension, or bc.lang.local_array")
    elif isinstance(owner, type) and not is_fixed(owner.__module__):
        return structs.class_attribute(t, owner, name)
    elif is_constant(owner):
        if isinstance(reader := getattr(owner, name), Reader):
            return t.call(reader.function, *reader.arguments)
        if is_fixed(owner.__name__ if isinstance(owner, types.ModuleType) else type(owner).__module__):
            return getattr(owner, name)
        return t.inputs.part(t.inputs.name_of(owner), f".{name}", getattr(owner, name), name)
    raise Refusal(f"{describe(owner)} has no attribute {name!r} in a kernel")


class Reader:
    """An attribute of one of ``bc.lang``'s objects, which a kernel reads by calling an intrinsic."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments


def item(t: Interpreter, owner: Value, key: Value) -> Value:
    owner = arithmetic.present(t, owner)
    if isinstance(owner, Array):
        return loops.subscript(t, owner, as_tuple(key), t.request.checked)
    if isinstance(owner, Mixed):
        return t.split(owner, lambda option: item(t, option, key))
    if (method := structs.special(t, owner, "__getitem__")) is not None:
        return t.call(method, key)
    if isinstance(owner := as_tuple(owner), tuple):
        if isinstance(key, slice):
            ends = (constant(each, "a slice of a tuple") for each in (key.start, key.stop, key.step))
            return owner[slice(*ends)]
        if is_constant(key):
            return usable(owner[key], "this item")
        if not owner:
            raise Refusal("tuple index out of range")
        return arithmetic.pick(t, arrays.position(t, key, len(owner), "a tuple", True), owner)
    if isinstance(owner, Host) and isinstance(owner.object, dict):
        key = constant(key, "a dict's key")
        return t.inputs.part(owner.path, f"[{t.inputs.name_of(key)}]", owner.object[key], str(key))
    if is_constant(owner) and not is_number(owner):
        return owner[constant(key, "this index")]
    raise Refusal(f"{describe(owner)} cannot be indexed")


def assign_attribute(t: Interpreter, owner: Value, name: str, value: Value) -> None:
    if not isinstance(owner := arithmetic.present(t, owner), Struct):
        raise Refusal(f"a kernel can assign to the fields of a dataclass, but not to those of {describe(owner)}")
    structs.assign(t, owner, name, value)


def assign_item(t: Interpreter, owner: Value, key: Value, value: Value) -> None:
    owner = arithmetic.present(t, owner)
    if (method := structs.special(t, owner, "__setitem__")) is not None:
        t.call(method, key, value)
    elif isinstance(owner, Mixed):
        t.split(owner, lambda option: assign_item(t, option, key, value))
    elif not isinstance(owner, Array):
        advice = "; tuples and lists do not change in a kernel, so use bc.lang.local_array" * isinstance(owner, tuple)
        raise Refusal(f"cannot assign to an item of {describe(owner)}{advice}")
    else:
        store(t, arrays.view(t, owner, as_tuple(key), t.request.checked), value)


def store(t: Interpreter, view: Array, value: Value) -> None:
    t.inputs.write_to(view)
    if not view.shape:
        t.builder.add(ir.Assign(arrays.element(t.builder, view), arithmetic.convert(t, value, view.dtype)))
    elif isinstance(value, Array) and value.shape:
        if len(value.shape) > len(view.shape):
            raise Refusal(f"cannot assign a {describe(value)} to a {describe(view)}")
        if any(home is other for home in view.homes for other in value.homes):
            raise Refusal("these two views may overlap, so the order of the copy matters; write it as a loop")
        t.call(portable.copy if len(value.shape) == len(view.shape) else portable.fill, view, value)
    else:
        t.call(portable.copy if isinstance(as_tuple(value), tuple) else portable.fill, view, value)
