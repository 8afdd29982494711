"""Indexing arrays, taking views of them, and declaring local and shared ones."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

from baracuda._compiler import ir
from baracuda._rounding import round_up
from baracuda.dtypes import INT32, DType
from baracuda.errors import IndexingError, ShapeError
from baracuda.lang._front import arithmetic
from baracuda.lang._front.builder import Builder, compare, unsigned
from baracuda.lang._front.flow import Flow
from baracuda.lang._front.values import (
    NARROW,
    Array,
    Mixed,
    Refusal,
    Scalar,
    Value,
    bounds,
    constant,
    is_number,
    kinds_of,
    letter,
    limits,
    sources_of,
)

ALIGNMENT = 16  # so that neighbours can be loaded together


def product(builder: Builder, factors: Sequence[Value], index: DType) -> Value:
    """Multiply sizes, whose product is known to fit ``index``."""
    result = functools.reduce(lambda a, b: _step(builder, 0, a, b, index), factors, 1)
    if not isinstance(result, Scalar):
        return result
    return dataclasses.replace(result, low=0, high=min(result.high, NARROW - 1) if index == INT32 else result.high)


def dense_strides(builder: Builder, shape: Sequence[Value], index: DType) -> tuple[Value, ...]:
    return tuple(product(builder, shape[axis + 1 :], index) for axis in range(len(shape)))


def _step(builder: Builder, offset: Value, count: Value, stride: Value, index: DType) -> Value:
    """Return ``offset + count * stride``, which is known to fit ``index``."""
    if type(count) is int and type(stride) is int:
        count, stride = count * stride, 1
        if type(offset) is int:
            return offset + count
    if _is(count, 0) or _is(stride, 0):
        return offset
    if _is(count, 1):
        count, stride = stride, 1
    if _is(stride, 1) and _is(offset, 0):
        return count
    code = builder.convert(count, index, True)
    if not _is(stride, 1):
        code = code * builder.convert(stride, index, True)
    if not _is(offset, 0):
        code = builder.convert(offset, index, True) + code
    return builder.integer(code, *limits(index), sources_of(offset, count, stride))


def _is(value: Value, number: int) -> bool:
    return type(value) is int and value == number


def position(flow: Flow, index: Value, length: Value, where: str, checked: bool) -> Value:
    """Return an index with a negative one wrapped. If ``checked``, one that is out of bounds is an error."""
    builder = flow.builder
    if is_number(index) and any(letter(kind) == "b" for kind in kinds_of(index)):
        raise Refusal("a bool is not an index; convert it with int()")
    index = arithmetic.integer(flow, index, "an index")
    if type(index) is int and type(length) is int and -length <= index < length:
        return index % length
    key = ("position", *(id(each.code) if isinstance(each, Scalar) else (each,) for each in (index, length)), checked)
    (low, high), longest = bounds(index), bounds(length)[1]
    if (wrapped := builder.known.get(key)) is None:
        dtype = builder.storage(int, low, max(high, longest))
        given, size = builder.convert(index, dtype), builder.convert(length, dtype)
        wrapped = given
        if low < 0:
            wrapped = given + size
            if high >= 0:
                wrapped = ir.select(compare("<", given, builder.literal(0, dtype)), wrapped, given)
        builder.known[key] = wrapped = builder.let(wrapped)
        if checked:
            outside = compare(">=", builder.cast(wrapped, unsigned(dtype)), builder.cast(size, unsigned(dtype)))
            shown = index.code if isinstance(index, Scalar) and index.code.type.kind == "u" else given
            text = "index {} is out of bounds for {where} with size {}"  # ``where`` may have braces of its own
            builder.fail_if(outside, IndexingError, text, shown, size, where=where)
    return Scalar(wrapped, int, 0, max(longest - 1, 0), sources_of(index, length))


def view(flow: Flow, array: Array, key: Value, checked: bool) -> Array:
    """Index with integers, slices, None and an ellipsis."""
    builder = flow.builder
    keys = list(key) if isinstance(key, tuple) else [key]
    spare = len(array.shape) - sum(each is not None and each is not ... for each in keys)
    if spare < 0:
        used = len(array.shape) - spare
        raise Refusal(f"too many indices for {_title(array)}: it has {len(array.shape)} dimensions, but got {used}")
    gaps = [place for place, each in enumerate(keys) if each is ...]
    if len(gaps) > 1:
        raise Refusal("an index can only have a single ellipsis")
    start = gaps[0] if gaps else len(keys)
    keys[start : start + 1] = [slice(None)] * spare

    offset, shape, strides, contiguous = array.offset, [], [], array.contiguous
    axes = enumerate(zip(array.shape, array.strides, strict=True))
    for each in keys:
        if each is None:
            shape.append(1)
            strides.append(0)
            continue
        axis, (length, stride) = next(axes)
        if isinstance(each, slice):
            first, count, step = _span(flow, each, length)
            contiguous &= step == 1 and (count is length or not shape)
            shape.append(count)
            strides.append(_step(builder, 0, stride, step, array.index))
        elif isinstance(each, Array) and each.shape:
            raise Refusal("a kernel cannot index with an array; loop over its elements")
        else:
            first = position(flow, each, length, f"axis {axis} of {_title(array)}", checked)
            contiguous &= not shape
        offset = _step(builder, offset, first, stride, array.index)
    return dataclasses.replace(array, offset=offset, shape=tuple(shape), strides=tuple(strides), contiguous=contiguous)


def _span(flow: Flow, key: slice, length: Value) -> tuple[Value, Value, int]:
    """Return a slice's first index, its length and its step."""
    operate = functools.partial(arithmetic.operate, flow)
    step = 1 if key.step is None else constant(arithmetic.integer(flow, key.step, "a step"), "a slice's step")
    if step == 0:
        raise Refusal("slice step cannot be zero")
    if key.start is None and key.stop is None and step == 1:
        return 0, length, 1
    least, most = (0, length) if step > 0 else (-1, operate("subtract", length, 1))

    def end(given: Value, default: Value) -> Value:
        if given is None:
            return default
        if isinstance(given, Mixed) and not is_number(given):  # it may be None
            return flow.split(given, lambda option: end(option, default))
        given = arithmetic.integer(flow, given, "a slice's bound")
        return flow.choose(
            operate("less", given, 0),
            lambda: operate("maximum", operate("add", given, length), least),
            lambda: operate("minimum", operate("maximum", given, 0), most),
        )

    first, last = (
        (end(key.start, least), end(key.stop, most)) if step > 0 else (end(key.start, most), end(key.stop, least))
    )
    return first, count_of(flow, first, last, step), step


def count_of(flow: Flow, start: Value, stop: Value, step: Value) -> Value:
    """Return the length of a range."""
    operate = functools.partial(arithmetic.operate, flow)

    def rounds(low: Value, high: Value, stride: Value) -> Value:
        stride = operate("maximum", stride, 1)
        distance = operate("maximum", operate("subtract", high, low), 0)
        return operate("floor_divide", operate("add", distance, operate("subtract", stride, 1)), stride)

    return flow.choose(
        operate("greater", step, 0),
        lambda: rounds(start, stop, step),
        lambda: rounds(stop, start, operate("negative", step)),
    )


def names_element(array: Array, key: Value) -> bool:
    keys = key if isinstance(key, tuple) else (key,)
    return len(keys) == len(array.shape) and not any(
        each is None or each is ... or type(each) is slice for each in keys
    )


def element(builder: Builder, array: Array) -> ir.Expression:
    """Return the first element of a view, to be read or written."""
    return ir.element(array.memory, builder.convert(array.offset, array.index, True))


def sizes_of(flow: Flow, shape: Value) -> tuple[Value, ...]:
    """Check a shape, which is an integer or a tuple of them."""
    return tuple(arithmetic.integer(flow, each, "a size") for each in (shape if isinstance(shape, tuple) else [shape]))


def reshape(flow: Flow, array: Array, sizes: Value) -> Array:
    builder, operate = flow.builder, functools.partial(arithmetic.operate, flow)
    if not array.contiguous:
        raise Refusal(f"{_title(array)} is not contiguous, so a kernel cannot reshape it; pass a contiguous array")
    shape = list(sizes_of(flow, sizes))
    size = product(builder, array.shape, array.index)
    if unknown := [axis for axis, each in enumerate(shape) if _is(each, -1)]:
        others = [each for axis, each in enumerate(shape) if axis != unknown[0]]
        shape[unknown[0]] = operate(
            "floor_divide", size, functools.reduce(functools.partial(operate, "multiply"), others, 1)
        )
    # With each size kept within the whole, a product that overflows cannot pass for the right one.
    shape = [operate("maximum", each, 0) for each in shape]
    total, beyond = 1, operate("add", size, 1)
    for each in shape:
        total = operate("minimum", operate("multiply", total, operate("minimum", each, beyond)), beyond)
    wrong = operate("not_equal", total, size)
    if wrong is True and type(size) is int:
        raise Refusal(f"cannot reshape an array of size {size} into that shape")
    message = "cannot reshape an array of size {} into that shape"
    arithmetic.fail_if(flow, wrong, ShapeError, message, builder.convert(size, array.index))
    return dataclasses.replace(array, shape=tuple(shape), strides=dense_strides(builder, shape, array.index))


def declare(flow: Flow, shape: Value, dtype: DType, space: str, alignment: int = ALIGNMENT) -> Array:
    """Return a new local or shared array, whose shape is known at compile time."""
    builder = flow.builder
    sizes = constant(sizes_of(flow, shape), f"the shape of a {space} array")
    if min(sizes, default=0) < 0:
        raise Refusal(f"negative dimensions are not allowed, and the shape is {sizes}")
    memory = builder.fresh(ir.Pointer(builder.supported(dtype)), space)
    builder.arrays[memory.name] = ir.Declare(
        memory, length=max(math.prod(sizes), 1), shared=space == "shared", alignment=alignment
    )
    most = builder.dialect.shared_bytes if space == "shared" else builder.dialect.local_bytes
    if (used := bytes_in(builder.arrays.values(), space == "shared")) > most:
        advice = "; use dynamic_shared_array for more" * (space == "shared")
        raise Refusal(f"the {space} arrays take {used:,} bytes, and {builder.dialect.name} allows {most:,}{advice}")
    return Array("", dtype, memory, (memory,), space, INT32, sizes, dense_strides(builder, sizes, INT32))


def named(array: Array, name: str) -> Array:
    return dataclasses.replace(array, name=name)


def _title(array: Array) -> str:
    return repr(array.name) if array.name else f"a {array.space} array"


def bytes_in(declarations: Any, shared: bool) -> int:
    sizes = (
        (each.length * each.local.type.element.itemsize, each.alignment)
        for each in declarations
        if each.shared == shared
    )
    return sum(round_up(size, alignment) for size, alignment in sizes)
