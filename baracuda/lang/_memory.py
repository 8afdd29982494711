"""Local and shared arrays, and atomic operations."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._compiler import ir
from baracuda._routines import conversion, creation
from baracuda.dtypes import INT32, UINT8, DType
from baracuda.errors import IndexingError
from baracuda.lang._front import arithmetic, arrays, attributes
from baracuda.lang._front.attributes import dtype_of
from baracuda.lang._front.containers import contents
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import handles, intrinsic
from baracuda.lang._front.values import (
    Array,
    Refusal,
    Value,
    as_tuple,
    constant,
    describe,
    is_number,
    kinds_of,
    letter,
    promoted,
)

_MOST_SHARED = 1 << 20
_DYNAMIC = ir.Builtin(ir.Pointer(UINT8), False, "dynamic_shared")


@intrinsic()
def local_array(t: Interpreter, shape: Any, dtype: Any) -> Any:
    """Return an array that is this thread's own, and holds garbage. Its shape is known at compile time."""
    return arrays.declare(t, shape, dtype_of(dtype), "local")


@intrinsic()
def shared_array(t: Interpreter, shape: Any, dtype: Any, alignment: int = arrays.ALIGNMENT) -> Any:
    """Return an array that the block's threads share, and that holds garbage. Its shape is known at compile time."""
    alignment = constant(alignment, "an alignment")
    if alignment not in [arrays.ALIGNMENT << shift for shift in range(7)]:
        raise Refusal(f"an alignment is a power of two from 16 to 1024, not {alignment!r}")
    return arrays.declare(t, shape, dtype_of(dtype), "shared", alignment)


def _filled(value: Value, t: Interpreter, shape: Value, dtype: Value = float) -> Array:
    array = arrays.declare(t, shape, dtype_of(dtype), "local")
    if value is not None:
        attributes.store(t, array, value)
    return array


def _filled_like(value: Value, t: Interpreter, a: Value, dtype: Value = None) -> Array:
    shape, own = (attributes.attribute(t, a, name) for name in ("shape", "dtype"))
    return _filled(value, t, shape, own if dtype is None else dtype)


for _name, _value in (("empty", None), ("zeros", 0), ("ones", 1)):
    for _suffix, _handler in (("", _filled), ("_like", _filled_like)):
        handles(getattr(np, _name + _suffix), getattr(creation, _name + _suffix))(functools.partial(_handler, _value))


def _dtype_for(t: Interpreter, value: Value) -> DType:
    """Return the dtype that NumPy would give an array of these numbers."""
    parts = [each for each in contents(value) if isinstance(each, Array) or is_number(each)]
    kinds = [kind for each in parts for kind in ([each.dtype] if isinstance(each, Array) else kinds_of(each))]
    return promoted([t.builder.storage(kind) for kind in kinds or [float]])


@handles(np.full, creation.full)
def _full(t: Interpreter, shape: Value, fill_value: Value, dtype: Value = None) -> Array:
    return _filled(fill_value, t, shape, _dtype_for(t, fill_value) if dtype is None else dtype)


@handles(np.full_like, creation.full_like)
def _full_like(t: Interpreter, a: Value, fill_value: Value, dtype: Value = None) -> Array:
    return _filled_like(fill_value, t, a, dtype)


@handles(np.array, conversion.array)
def _array(t: Interpreter, values: Value, dtype: Value = None) -> Array:
    return _full(t, attributes.shape_of(values), values, dtype)


@intrinsic()
def dynamic_shared_array(t: Interpreter, dtype: Any, shape: Any = None, offset: Any = 0) -> Any:
    """Return the launch's ``shared_memory`` as an array, from ``offset`` bytes on. By default it is 1-D, and all of it.

    The shape and the offset, which is a multiple of the dtype's size, need not be known at compile time.
    """
    builder, operate = t.builder, functools.partial(arithmetic.operate, t)
    dtype = builder.supported(dtype_of(dtype))
    nbytes = t.request.shape and t.request.shape.shared_memory
    total = t.inputs.launch_size("shape.shared_memory", nbytes, None, 0, _MOST_SHARED)
    first, misplaced = t.call(divmod, arithmetic.integer(t, offset, "an offset"), dtype.itemsize)
    _require(
        t, operate("equal", misplaced, 0), f"an offset into shared memory of {dtype} is not a multiple of its size"
    )
    _require(t, operate("greater_equal", first, 0), "an offset into shared memory is negative")
    length = operate("floor_divide", total, dtype.itemsize)
    whole = _all_dynamic(t, dtype, length)
    rest = arrays.view(t, whole, slice(first, None), False)
    if shape is None:
        return rest
    sizes = arrays.sizes_of(t, shape)
    needed = functools.reduce(functools.partial(operate, "multiply"), sizes, 1)
    _require(t, operate("less_equal", needed, rest.shape[0]), "a dynamic shared array does not fit in shared_memory")
    return arrays.reshape(t, arrays.view(t, rest, slice(needed), False), tuple(operate("maximum", n, 0) for n in sizes))


def _require(t: Interpreter, condition: Value, otherwise: str) -> None:
    arithmetic.fail_if(t, arithmetic.negate(t, condition), IndexingError, otherwise)


def _all_dynamic(t: Interpreter, dtype: DType, length: Value) -> Array:
    builder, known = t.builder, t.dynamic_shared
    if "pointers" in builder.dialect.features:
        memory = ir.Reinterpret(ir.Pointer(dtype), False, _DYNAMIC, builder.literal(0, INT32))
        memory = known.setdefault(dtype, memory)
    else:
        # A loop that is written again forgets the arrays that it declared.
        if not any(each.name in builder.arrays for each in known.values()):
            known.clear()
            known[dtype] = arrays.declare(t, length, dtype, "shared").memory
        if dtype not in known:
            raise Refusal(f"{builder.dialect.name} lacks pointers, so dynamic shared memory can have only one dtype")
        memory, length = known[dtype], constant(length, "the size of shared memory")
    return Array("", dtype, memory, (memory,), "shared", INT32, (length,), (1,))


def _atomic(t: Interpreter, name: str, array: Value, index: Value, *operands: Value, kinds: str = "iuf") -> Value:
    builder, array = t.builder, arithmetic.present(t, array)
    if not isinstance(array, Array):
        raise Refusal(
            f"atomic_{name} takes an array and an index, as in atomic_{name}(x, i, ...), not {describe(array)}"
        )
    dtype = array.dtype
    if letter(dtype) not in kinds or dtype.itemsize == 1:
        allowed = "integers and real floats" if "f" in kinds else "integers"
        raise Refusal(f"atomic_{name} takes {allowed} of 16, 32 or 64 bits, not {dtype}")
    if array.space == "local":
        raise Refusal("no other thread can see a local array, so it takes no atomics; use ordinary operators")
    view = arrays.view(t, array, as_tuple(index), t.request.checked)
    if view.shape:
        raise Refusal(f"atomic_{name} needs an index for each of the array's {len(array.shape)} axes")
    if name != "load":
        t.inputs.write_to(array)
    if name == "sub":  # which no platform has for every dtype
        amount = builder.scalar(arithmetic.convert(t, operands[0], dtype))
        name, operands = "add", (arithmetic.operate(t, "negative", amount),)
    arguments = arrays.element(builder, view), *(arithmetic.convert(t, each, dtype) for each in operands)
    if name == "store":
        builder.run("lang::atomic_store", *arguments)
        return None
    return builder.scalar(builder.call(dtype, f"lang::atomic_{name}", *arguments))


def _update(name: str, summary: str, kinds: str = "iuf") -> Callable[[Any, Any, Any], Any]:
    def handler(t: Interpreter, array: Any, index: Any, value: Any) -> Any:
        return _atomic(t, name, array, index, value, kinds=kinds)

    handler.__name__ = handler.__qualname__ = f"atomic_{name}"
    handler.__doc__ = f"{summary}, as one step, and return what the element was before."
    return intrinsic()(handler)


atomic_add = _update("add", "Add a value to ``array[index]``")
atomic_sub = _update("sub", "Subtract a value from ``array[index]``")
atomic_min = _update("min", "Make ``array[index]`` the ``minimum`` of itself and a value")
atomic_max = _update("max", "Make ``array[index]`` the ``maximum`` of itself and a value")
atomic_and = _update("and", "Do ``array[index] &= value``", "iu")
atomic_or = _update("or", "Do ``array[index] |= value``", "iu")
atomic_xor = _update("xor", "Do ``array[index] ^= value``", "iu")
atomic_exchange = _update("exchange", "Store a value in ``array[index]``")


@intrinsic()
def atomic_cas(t: Interpreter, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Store a value in ``array[index]`` if that has the bits of ``expected``, and return what it was before."""
    return _atomic(t, "cas", array, index, expected, value)


@intrinsic()
def atomic_load(t: Interpreter, array: Any, index: Any) -> Any:
    """Read ``array[index]`` anew, so as to see what another thread has written."""
    return _atomic(t, "load", array, index)


@intrinsic()
def atomic_store(t: Interpreter, array: Any, index: Any, value: Any) -> None:
    """Write ``array[index]`` at once, for another thread to see."""
    _atomic(t, "store", array, index, value)
