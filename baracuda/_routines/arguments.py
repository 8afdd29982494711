"""Checking and normalizing the arguments that many functions share: axes, shapes, orders and ``out``."""

import functools
import numbers
import operator
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from baracuda._array.core import SCALAR, DeviceArray
from baracuda._array.elementwise import assign, check_writable
from baracuda._array.exchange import card_of, check_library
from baracuda._compiler.layout import Layout, Shape, dense_strides, intern
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._host import total_memory
from baracuda.dtypes import DType, as_dtype
from baracuda.errors import (
    ArgumentError,
    ArgumentTypeError,
    AxisError,
    DeviceError,
    DTypeError,
    OutOfMemoryError,
    ShapeError,
)

# The bound on each cache that is keyed by layouts.
CACHE_SIZE = 2048
_OBJECT_BYTES = 64  # with the reference to it, no array or generator takes less
_INTEGERS = frozenset((int, np.int64, np.int32))
_Choice = TypeVar("_Choice", bound=str | int | None)


class ZeroStepError(ArgumentError, ZeroDivisionError):
    """A step or a number of sections is zero, for which NumPy lets a division fail."""


def as_int(value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{type(value).__name__!r} object cannot be interpreted as an integer") from None


def whole_number(value: Any, name: str, least: int = 0, most: int | None = None) -> int:
    """Check an argument that counts or numbers something."""
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be an integer, not {value!r}") from None
    if number < least:
        raise ArgumentError(f"{name} must be at least {least}, not {number}")
    if most is not None and number > most:
        raise ArgumentError(f"{name} must be at most {most}, not {number}")
    return number


def as_ints(value: Any) -> Shape:
    """Return one integer, or a sequence of them, as a tuple."""
    if type(value) is int:
        return (value,)
    if isinstance(value, tuple | list | range):
        return tuple(map(as_int, value))
    if getattr(value, "ndim", 0):
        return as_ints(value.tolist())
    return (as_int(value),)


def are_ints(value: Any) -> bool:
    """Whether this is an integer or a tuple of them, and so can key a cache. ``True`` and ``1.0`` only equal one."""
    return type(value) in _INTEGERS or (type(value) is tuple and _INTEGERS.issuperset(map(type, value)))


def check_number(value: Any, name: str) -> None:
    """Refuse a setting that is neither a real number nor an array of them."""
    if not isinstance(value, numbers.Real | np.generic | np.ndarray | DeviceArray):
        raise ArgumentTypeError(f"{name} must be a real number, not {type(value).__name__}")


def as_flag(value: Any, name: str) -> bool:
    """Refuse text and the like, since BLAS's "U" would count as true."""
    if not isinstance(value, int | np.bool_ | np.integer):
        raise ArgumentError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_choice(value: Any, name: str, choices: Collection[_Choice]) -> _Choice:
    """Return the value if it is one of ``choices``, which may be the keys of a table."""
    if not isinstance(value, (str, int, np.integer, type(None))) or value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value  # type: ignore[return-value]


def as_shape(value: Any) -> Shape:
    shape = as_ints(value)
    if shape and min(shape) < 0:
        raise ShapeError(f"negative dimensions are not allowed: got shape {shape}")
    return shape


def as_axis(axis: Any, ndim: int) -> int:
    """Return an axis counted from the front."""
    if type(axis) is not int:
        axis = as_int(axis)
    if not -ndim <= axis < ndim:
        raise AxisError(axis, ndim)
    return axis % ndim


def as_axes(axes: Any, ndim: int) -> Shape:
    """Return one axis or several, counted from the front, in the order given."""
    normal = tuple([as_axis(axis, ndim) for axis in as_ints(axes)])
    if len(set(normal)) != len(normal):
        raise ArgumentError(f"repeated axis in {axes}")
    return normal


def as_native_dtype(spelling: Any) -> DType:
    """As ``as_dtype``, where the bytes are the point, so that another byte order cannot be ignored."""
    dtype = as_dtype(spelling)
    if dtype is not spelling and not np.dtype(spelling).isnative:
        raise DTypeError(
            f"arrays have the machine's byte order, and {np.dtype(spelling).str!r} has the other. Use {dtype}, "
            "and then byteswap() to read or write such bytes"
        )
    return dtype


def as_engines(devices: Iterable[Any]) -> list[Engine]:
    """Return those of the devices that are to share some work. A whole number stands for that GPU."""
    engines = [get_engine(f"cuda:{each}" if isinstance(each, int | np.integer) else each) for each in devices]
    if not engines:
        raise ArgumentError("devices must name at least one device")
    for engine in engines:
        check_library(engine, "a library of NVIDIA's")
    if len({card_of(each) is None for each in engines}) > 1:
        raise DeviceError(f"devices must be GPUs, or the CPU alone, not {[each.name for each in engines]}")
    return engines


def as_order(order: Any, default: str, allowed: str = "CFAK") -> str:
    if order is None:
        return default
    if not isinstance(order, str):
        raise ArgumentTypeError(f"order must be str, not {type(order).__name__}")
    if len(order) != 1 or order.upper() not in allowed:
        raise ArgumentError(f"order must be one of {', '.join(map(repr, allowed))} (got {order!r})")
    return order.upper()


def check_cast(source: DType, target: DType, casting: Any) -> None:
    if casting not in ("no", "equiv", "safe", "same_kind", "unsafe"):
        raise ArgumentError(f"casting must be one of 'no', 'equiv', 'safe', 'same_kind', 'unsafe' (got {casting!r})")
    if not np.can_cast(source, target, casting):
        raise DTypeError(f"Cannot cast array data from {source!r} to {target!r} according to the rule {casting!r}")


def check_fits(layout: Layout) -> Layout:
    """Refuse an array that could never be stored. Memory is taken lazily, so it would otherwise fail much later."""
    engine = layout.engine
    if layout.nbytes > engine.backend.total_memory:
        raise OutOfMemoryError(
            f"an array of shape {layout.shape} and dtype {layout.dtype} needs {layout.nbytes:,} bytes, "
            f"and {engine.name} has {engine.backend.total_memory:,} in all"
        )
    return layout


def check_count(count: int, what: str) -> int:
    """Refuse to make more Python objects than the host could hold, which would otherwise end with a killed process."""
    if count * _OBJECT_BYTES > total_memory():
        raise OutOfMemoryError(f"{count:,} {what} do not fit in the host's {total_memory():,} bytes")
    return count


def ordered_layout(engine: Any, dtype: DType, shape: Shape, order: str) -> Layout:
    """Return the dense layout in order "C" or "F"."""
    if order == "C":
        return intern(engine, dtype, shape)
    return intern(engine, dtype, shape, dense_strides(shape, range(len(shape))[::-1]))


def is_fortran(layout: Layout) -> bool:
    """Whether a layout is contiguous in Fortran's order and not in C's, which many of NumPy's results then keep."""
    return not layout.c_contiguous and layout.f_contiguous


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    """Return ``shape`` with another length along one axis."""
    return (*shape[:axis], length, *shape[axis + 1 :])


def line_shape(length: int, axis: int, rank: int) -> Shape:
    """Return the shape in which a vector broadcasts along one of ``rank`` axes."""
    return with_length((1,) * rank, axis, length)


def layout_along(layout: Layout, dtype: DType, axis: int, length: int) -> Layout:
    """Return the layout of a result that differs in the length of one axis. It keeps Fortran's order, and no other."""
    order = "F" if is_fortran(layout) else "C"
    return check_fits(ordered_layout(layout.engine, dtype, with_length(layout.shape, axis, length), order))


def axes_in_order(layout: Layout, order: str) -> list[int]:
    """Return the axes from slowest to fastest, as a copy of ``layout`` in this order has them."""
    axes = list(range(len(layout.shape)))
    if order == "C" or (order != "F" and layout.c_contiguous):
        return axes
    if order == "F" or layout.f_contiguous:
        return axes[::-1]
    return axes if order == "A" else sorted(axes, key=lambda axis: -abs(layout.strides[axis]))


@functools.lru_cache(CACHE_SIZE)
def layout_like(layout: Layout, dtype: DType, order: str) -> Layout:
    """Return the layout of a copy."""
    return intern(layout.engine, dtype, layout.shape, dense_strides(layout.shape, axes_in_order(layout, order)))


def has_order(layout: Layout, order: str) -> bool:
    if order == "A":
        return layout.c_contiguous or layout.f_contiguous
    return order == "K" or (layout.c_contiguous if order == "C" else layout.f_contiguous)


def relabel(fresh: DeviceArray, layout: Layout) -> DeviceArray:
    """Give a result that nothing else has seen another shape. With no axes, it is a scalar."""
    fresh._layout = layout
    fresh._flags = 0 if layout.shape else SCALAR
    return fresh


def never_scalar(fresh: DeviceArray) -> DeviceArray:
    """Make a result that nothing else has seen an ordinary array, even if it has no axes."""
    fresh._flags &= ~SCALAR
    return fresh


def deliver(result: DeviceArray, out: Any, casting: str = "unsafe") -> DeviceArray:
    """Return ``result``, or write it to ``out``, which must have its shape, and return that."""
    if out is None:
        return result
    out = as_output(out)
    if out.shape != result.shape:
        raise ShapeError(f"the output has shape {out.shape}, but the result has shape {result.shape}")
    check_cast(result.dtype, out.dtype, casting)
    assign(out, result)
    return out


def as_output(out: Any) -> DeviceArray:
    """Return the writable array that ``out`` is, or is a tuple of."""
    if type(out) is tuple and len(out) == 1:
        (out,) = out
    check_writable(out)
    return out


def one_or_all(results: Sequence[DeviceArray]) -> Any:
    """Return a lone result as it is, and several as a tuple."""
    return results[0] if len(results) == 1 else tuple(results)
