"""``value.name`` and ``value[key]``, read and assigned to."""

import dataclasses
import enum
import functools
import inspect
import keyword
import math
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._compiler import ir
from baracuda._ops.table import OPS
from baracuda.dtypes import as_dtype
from baracuda.errors import IndexingError
from baracuda.lang._front import arithmetic, arrays, integers, loops, portable, structs
from baracuda.lang._front.builder import python_type, unsigned
from baracuda.lang._front.containers import rebuilt
from baracuda.lang._front.inputs import is_fixed
from baracuda.lang._front.interpreter import Interpreter, usable
from baracuda.lang._front.intrinsics import handles
from baracuda.lang._front.operators import operate, truth
from baracuda.lang._front.values import (
    Array,
    Host,
    Member,
    Mixed,
    Partial,
    Range,
    Refusal,
    Struct,
    Table,
    Value,
    as_tuple,
    constant,
    describe,
    is_constant,
    is_number,
    is_weak,
    kind_of,
    letter,
    sources_of,
)

_MOST_KEYS = 256


def _method(handler: Callable[..., Value]) -> Callable[[Interpreter, Value], Partial]:
    """Return what binds a handler to an object."""
    handles(handler)(handler)
    return lambda t, owner: Partial(handler, (owner,))


def _inlined(function: Callable[..., Any], /, *first: Any, **others: Any) -> Callable[[Interpreter, Value], Partial]:
    return lambda t, owner: Partial(function, (*first, owner), others)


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
    return arrays.reshape(t, array, sizes[0] if len(sizes) == 1 else sizes)


def _part(name: str) -> Callable[[Interpreter, Value], Value]:
    def read(t: Interpreter, number: Value) -> Value:
        if letter(kind_of(number)) != "c" and name != "imag":
            return number
        result = arithmetic.apply(t, OPS[name], number)
        return arithmetic.weakened(t, result) if is_weak(kind_of(number)) else result

    return read


def _bit_count(t: Interpreter, number: Value) -> Value:
    if kind_of(number) is int:
        integers.require_whole(t.builder, number)
        if integers.is_long(t.builder, number):
            number = arithmetic.cast(t, number, unsigned(t.builder.dialect.integer))
    return arithmetic.to_int(t, arithmetic.apply(t, OPS["bitwise_count"], number))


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
    "flat": lambda t, array: arrays.reshape(t, array, (-1,)),
    "fill": _inlined(portable.fill),
    "copy": _inlined(portable.duplicate),
    "sum": _inlined(portable.array_sum),
    "prod": _inlined(portable.array_prod),
    "mean": _inlined(portable.array_mean),
    "min": _inlined(portable.array_extreme, np.minimum),
    "max": _inlined(portable.array_extreme, np.maximum),
    "any": _inlined(portable.reduced, function=np.logical_or, result=np.False_),
    "all": _inlined(portable.reduced, function=np.logical_and, result=np.True_),
    "dot": _inlined(portable.dot),
}
_OF_NUMBERS: dict[str, Callable[[Interpreter, Any], Value]] = {
    "real": _part("real"),
    "imag": _part("imag"),
    "conjugate": _method(_part("conjugate")),
    "bit_length": _inlined(portable.bit_length),
    "bit_count": _method(_bit_count),
    "view": _method(bit_cast),
    "item": _method(arithmetic.weakened),
    "astype": _method(lambda t, number, dtype: arithmetic.cast(t, number, dtype_of(dtype))),
}
_OF_NUMBERS["conj"] = _OF_NUMBERS["conjugate"]
_REPLACE = _method(structs.replace)


def attribute(t: Interpreter, owner: Value, name: str) -> Value:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):  # it becomes part of a path
        raise Refusal(f"a kernel cannot read an attribute named {name!r}")
    owner = arithmetic.present(t, owner)
    if isinstance(owner, Mixed):
        return t.split(owner, lambda option: attribute(t, option, name))
    if isinstance(owner, Array):
        if name not in _OF_ARRAYS:
            raise Refusal(f"an array in a kernel has no {name!r}; it has {', '.join(_OF_ARRAYS)}")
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
    elif isinstance(owner, Table):
        shape = shape_of(owner)
        if name not in (facts := {"shape": shape, "ndim": len(shape), "size": math.prod(shape)}):
            raise Refusal(f"a NumPy array in a ufunc has no {name!r}; it has {', '.join(facts)}")
        return facts[name]
    elif isinstance(owner, tuple) and hasattr(list, name) and not hasattr(tuple, name):
        raise Refusal("lists do not change in a kernel; use a comprehension, or bc.lang.local_array")
    elif isinstance(owner, tuple) and name in _OF_ARRAYS:
        raise Refusal(f"a list or tuple has no {name!r}; to pass an array, call bc.asarray")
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


def _index(key: Value) -> Value:
    if isinstance(key, Table):
        raise Refusal("an array cannot be indexed by another here; loop over the indices")
    return as_tuple(key)


def item(t: Interpreter, owner: Value, key: Value) -> Value:
    owner = arithmetic.present(t, owner)
    if isinstance(owner, Array):
        return loops.subscript(t, owner, _index(key), t.request.checked)
    if isinstance(owner, Mixed):
        return t.split(owner, lambda option: item(t, option, key))
    if (method := structs.special(t, owner, "__getitem__")) is not None:
        return t.call(method, key)
    if isinstance(owner, Table) and isinstance(key := _index(key), tuple):
        if any(isinstance(each, slice) for each in key[:-1]):
            raise Refusal("a ufunc can slice a NumPy array only along the last axis that it indexes")
        return functools.reduce(functools.partial(item, t), key, owner)
    if isinstance(owner := as_tuple(owner), tuple):
        if isinstance(key, slice):
            ends = (constant(each, "a slice of a tuple") for each in (key.start, key.stop, key.step))
            part = owner[slice(*ends)]
            return Table(part) if isinstance(owner, Table) else part
        if is_constant(key):
            return usable(owner[key], "this item")
        if not owner:
            raise Refusal("tuple index out of range")
        return arithmetic.pick(t, arrays.position(t, key, len(owner), "a tuple", True), owner)
    if isinstance(owner, Host) and isinstance(owner.object, dict):
        return _look_up(t, owner, key)
    if is_constant(owner) and not is_number(owner):
        return owner[constant(key, "this index")]
    raise Refusal(f"{describe(owner)} cannot be indexed")


def _look_up(t: Interpreter, table: Host, key: Value) -> Value:
    """A key that is known only at run time is compared with each of the dict's."""

    def value_of(known: Any) -> Value:
        return t.inputs.part(table.path, f"[{t.inputs.name_of(known)}]", table.object[known], str(known))

    if isinstance(key, Host) or sources_of(key) is not None:
        return value_of(constant(key, "a dict's key"))
    keys = list(table.object)
    if not 0 < len(keys) <= _MOST_KEYS:
        raise Refusal(f"a kernel can search a dict of 1 to {_MOST_KEYS} keys, not {len(keys):,}; use an array")
    t.inputs.require_once(f"list({table.path}) == {t.inputs.name_of(keys)}")
    tests = (truth(t, operate(t, "equal", key, each)) for each in keys)
    position = structs.position_among(t, tests, IndexingError, "the key is not in the dict")
    return arithmetic.pick(t, position, [value_of(each) for each in keys])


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
        store(t, arrays.view(t, owner, _index(key), t.request.checked), value)


def store(t: Interpreter, view: Array, value: Value) -> None:
    t.inputs.write_to(view)
    if not view.shape:
        t.builder.add(ir.Assign(arrays.element(t.builder, view), arithmetic.convert(t, value, view.dtype)))
    elif isinstance(value, Mixed) and not is_number(value):
        t.split(arithmetic.present(t, value), functools.partial(store, t, view))
    elif isinstance(value, Array) and value.shape:
        if len(value.shape) > len(view.shape):
            raise Refusal(f"cannot assign a {describe(value)} to a {describe(view)}")
        if _may_overlap(view, value) and _moves_along(view, value):
            distance = arithmetic.operate(t, "subtract", view.offset, value.offset)
            ahead = (arithmetic.operate(t, "greater", each, 0) for each in (distance, view.strides[0]))
            t.call(portable.move, view, value, arithmetic.operate(t, "equal", *ahead))
        else:
            rank = len(value.shape)
            t.call(portable.copy if rank == len(view.shape) else portable.fill, view, _apart(t, view, value))
    else:
        t.call(portable.copy if isinstance(as_tuple(value), tuple) else portable.fill, view, value)


def update(t: Interpreter, view: Array, name: str, operand: Value) -> None:
    """Apply an operator such as ``+=`` to each element. ``name`` is its row in the operation table."""
    operand = as_tuple(operand)
    rank = len(shape_of(operand))
    if name not in arithmetic.OPERATORS or rank > len(view.shape):
        raise Refusal(f"cannot {name.replace('_', ' ')} a {describe(view)} in place by {describe(operand)}")
    t.call(portable.update, view, arithmetic.OPERATORS[name], _apart(t, view, operand), rank)


def shape_of(value: Value) -> tuple[Value, ...]:
    """Return the shape of an array, or of nested tuples as their first items have it."""
    if isinstance(value := as_tuple(value), tuple):
        return len(value), *(shape_of(value[0]) if value else ())
    return value.shape if isinstance(value, Array) else ()


def _may_overlap(a: Array, b: Array) -> bool:
    return any(home is other for home in a.homes for other in b.homes)


def _moves_along(a: Array, b: Array) -> bool:
    """Whether both are vectors with one stride in one array, so that a copy is right in one direction."""
    return len(a.shape) == len(b.shape) == 1 and a.memory is b.memory and a.strides == b.strides


def _apart(t: Interpreter, view: Array, source: Value, listed: bool = False) -> Value:
    """Return the source, with a copy of each array in it that writing to the view could change.

    A copy needs a constant shape. The kernel is compiled for each shape of one that is ``listed`` in a tuple.
    """
    if isinstance(source := as_tuple(source), tuple):
        return rebuilt(source, functools.partial(_apart, t, view, listed=True))
    if isinstance(source, Mixed) and not is_number(source):
        return t.split(source, functools.partial(_apart, t, view, listed=listed))
    if isinstance(source, Array) and not source.shape:
        return arithmetic.number(t, source)
    if not isinstance(source, Array) or not _may_overlap(view, source):
        return source
    if not (listed or is_constant(source.shape)):
        raise Refusal("these two views may overlap, so the order of the copy matters; write it as a loop")
    return t.call(portable.duplicate, source)
