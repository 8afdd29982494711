"""Making arrays from a shape, a function, an iterable or a buffer. Numerical ranges are in ``ranges``."""

from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array import elementwise, primitives
from baracuda._array.core import DeviceArray
from baracuda._array.operands import PYTHON_SCALARS
from baracuda._array.reach import promise_reach
from baracuda._compiler.layout import Layout, dense_strides, intern
from baracuda._engine.devices import get_engine
from baracuda._routines.arguments import (
    as_int,
    as_order,
    as_shape,
    axes_in_order,
    check_fits,
    is_fortran,
    layout_like,
    never_scalar,
    ordered_layout,
)
from baracuda._routines.conversion import as_array, asarray, check_numeric, device_like
from baracuda.dtypes import FACTS, as_dtype
from baracuda.errors import ShapeError, translate

__all__ = [
    "empty",
    "empty_like",
    "frombuffer",
    "fromfunction",
    "fromiter",
    "full",
    "full_like",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]

# float8_e8m0fnu has no zero, and NumPy gives it zero bits.
_ZEROS = {dtype: np.zeros((), dtype)[()] for dtype in FACTS}


def empty(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None) -> DeviceArray:
    """Return an array whose elements are unspecified."""
    return elementwise.blank(_layout(shape, dtype, order, device_like(like, device)))


def zeros(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None) -> DeviceArray:
    """Return an array of zeros."""
    return _zeros(_layout(shape, dtype, order, device_like(like, device)))


def _zeros(layout: Layout) -> DeviceArray:
    array = elementwise.full(layout, _ZEROS[layout.dtype])
    return promise_reach(array, 1) if layout.dtype.kind == "i" else array


def ones(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None) -> DeviceArray:
    """Return an array of ones."""
    return elementwise.full(_layout(shape, dtype, order, device_like(like, device)), 1)


def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> DeviceArray:
    """Return an array filled with a scalar, or with an array that broadcasts to ``shape``."""
    device = device_like(like, device)
    if isinstance(fill_value, (*PYTHON_SCALARS, np.generic)):
        own_dtype = np.asarray(fill_value).dtype
    else:
        fill_value = asarray(fill_value, device=device)
        own_dtype, device = fill_value.dtype, fill_value.device
    return _filled(_layout(shape, own_dtype if dtype is None else dtype, order, device), fill_value)


def empty_like(
    prototype: Any, /, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> DeviceArray:
    """As ``empty``, with the shape, dtype, memory order and device of ``prototype``."""
    return elementwise.blank(_layout_like(prototype, dtype, order, shape, device))


def zeros_like(
    a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> DeviceArray:
    """As ``zeros``, with the shape, dtype, memory order and device of ``a``."""
    return _zeros(_layout_like(a, dtype, order, shape, device))


def ones_like(
    a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> DeviceArray:
    """As ``ones``, with the shape, dtype, memory order and device of ``a``."""
    return elementwise.full(_layout_like(a, dtype, order, shape, device), 1)


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> DeviceArray:
    """As ``full``, with the shape, dtype, memory order and device of ``a``."""
    return _filled(_layout_like(a, dtype, order, shape, device), fill_value)


def _layout(shape: Any, dtype: Any, order: Any, device: Any) -> Layout:
    return check_fits(ordered_layout(get_engine(device), as_dtype(dtype), as_shape(shape), as_order(order, "C", "CF")))


def _layout_like(prototype: Any, dtype: Any, order: Any, shape: Any, device: Any) -> Layout:
    if type(prototype) is DeviceArray and shape is None and device is None:
        model = prototype._layout
        return check_fits(layout_like(model, model.dtype if dtype is None else as_dtype(dtype), as_order(order, "K")))
    if isinstance(prototype, np.ndarray):
        # Only its description is needed, so it is not uploaded.
        own_dtype = as_dtype(prototype.dtype if dtype is None else dtype)
        strides = tuple(stride // (prototype.itemsize or 1) for stride in prototype.strides)
        model = intern(get_engine(device), own_dtype, prototype.shape, strides)
    else:
        model = as_array(prototype)._layout
    engine = model.engine if device is None else get_engine(device)
    dtype = model.dtype if dtype is None else as_dtype(dtype)
    shape = model.shape if shape is None else as_shape(shape)
    order = as_order(order, "K")
    if len(shape) == len(model.shape):
        return check_fits(intern(engine, dtype, shape, dense_strides(shape, axes_in_order(model, order))))
    fortran = order == "F" or (order == "A" and is_fortran(model))
    return check_fits(ordered_layout(engine, dtype, shape, "F" if fortran else "C"))


def _filled(layout: Layout, value: Any) -> DeviceArray:
    if type(value) in (float, complex):
        # NumPy casts these as it does arrays, so that a NaN fills an integer array without an error.
        value = np.asarray(value)[()]
    if isinstance(value, (*PYTHON_SCALARS, np.generic)):
        array = elementwise.full(layout, value)
        return promise_reach(array, abs(value) + 1) if type(value) is int and layout.dtype.kind == "i" else array
    source = as_array(value, layout.engine).to_device(layout.engine.name)
    if source.ndim <= len(layout.shape):
        return never_scalar(elementwise.copy(source, layout))
    result = elementwise.blank(layout)
    elementwise.assign(result, source)
    return result


def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, like: Any = None, device: Any = None, **kwargs: Any
) -> Any:
    """Return ``function(i, j, ...)``, given each element's index along each axis. Fused, those need no memory."""
    layout = _layout(shape, dtype, "C", device_like(like, device))
    rank = len(layout.shape)
    lines = (
        primitives.positions(layout.engine, (n,) + (1,) * (rank - axis - 1)) for axis, n in enumerate(layout.shape)
    )
    return function(*[elementwise.copy(line, layout) for line in lines], **kwargs)


def fromiter(iter: Any, dtype: Any, count: int = -1, *, like: Any = None, device: Any = None) -> DeviceArray:
    """Return the first ``count`` items of an iterable as an array; by default, all of them."""
    device, count = device_like(like, device), as_int(count)
    if not isinstance(iter, DeviceArray):
        return asarray(_read(np.fromiter, iter, dtype, count), device=device)
    item = _read(np.fromiter, (), dtype)
    if count > len(iter):
        raise ShapeError(f"iterator too short: expected {count} items, and there are {len(iter)}")
    items = iter if count < 0 else iter[:count]
    if len(items) and items.shape[1:] != item.shape[1:]:
        raise ShapeError(f"dtype {dtype} takes items of shape {item.shape[1:]}, not {items.shape[1:]}")
    return asarray(items.reshape(len(items), *item.shape[1:]), item.dtype, "C", device=device, copy=True)


def frombuffer(
    buffer: Any, dtype: Any = None, count: int = -1, offset: int = 0, *, like: Any = None, device: Any = None
) -> DeviceArray:
    """Return ``count`` elements from the bytes of a host buffer after ``offset``; by default, all that there are.

    The result is a copy, which is read-only if the buffer is.
    """
    host = _read(np.frombuffer, buffer, dtype, count, offset)
    result = asarray(host, device=device_like(like, device))
    result.flags.writeable = host.flags.writeable
    return result


def _read(reader: Callable[..., np.ndarray], source: Any, dtype: Any, *extent: int) -> np.ndarray:
    try:
        check_numeric(np.dtype(dtype).base)
        return reader(source, dtype, *extent)
    except (TypeError, ValueError, OverflowError, MemoryError) as error:
        raise translate(error) from error
