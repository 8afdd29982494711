"""Making arrays from a shape or a numerical range."""

import math
from typing import Any

import numpy as np

from baracuda._array import elementwise, primitives
from baracuda._array.core import DeviceArray
from baracuda._array.operands import PYTHON_SCALARS, common_engine
from baracuda._compiler.layout import Layout, dense_strides, intern
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._ops.table import OPS
from baracuda._routines import ufuncs
from baracuda._routines.arguments import (
    ZeroStepError,
    as_int,
    as_order,
    as_shape,
    axes_in_order,
    check_fits,
    never_scalar,
    ordered_layout,
)
from baracuda._routines.conversion import as_array, as_operands, asarray, cast, device_like
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import moveaxis
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT32, INT64, DType, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError, translate

__all__ = ["arange", "empty", "empty_like", "full", "full_like", "linspace", "ones", "ones_like", "zeros", "zeros_like"]


def empty(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None) -> DeviceArray:
    """Return an array whose elements are unspecified."""
    return elementwise.blank(_layout(shape, dtype, order, device_like(like, device)))


def zeros(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None) -> DeviceArray:
    """Return an array of zeros."""
    return elementwise.full(_layout(shape, dtype, order, device_like(like, device)), 0)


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
    return elementwise.full(_layout_like(a, dtype, order, shape, device), 0)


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
    fortran = order == "F" or (order == "A" and model.f_contiguous and not model.c_contiguous)
    return check_fits(ordered_layout(engine, dtype, shape, "F" if fortran else "C"))


def _filled(layout: Layout, value: Any) -> DeviceArray:
    if type(value) in (float, complex):
        # NumPy casts these as it does arrays, so that a NaN fills an integer array without an error.
        value = np.asarray(value)[()]
    if isinstance(value, (*PYTHON_SCALARS, np.generic)):
        return elementwise.full(layout, value)
    source = as_array(value, layout.engine).to_device(layout.engine.name)
    if source.ndim <= len(layout.shape):
        return never_scalar(elementwise.copy(source, layout))
    result = elementwise.blank(layout)
    elementwise.assign(result, source)
    return result


def arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None, like: Any = None
) -> DeviceArray:
    """Return ``start``, ``start + step`` and so on, up to but without ``stop``. Fused, it needs no memory."""
    if stop is None:
        if start is None:
            raise ArgumentTypeError("arange() requires stop to be specified.")
        start, stop = None, start
    given = (0 if start is None else start, stop, 1 if step is None else step)
    device = device_like(like, device)
    engine = common_engine(given) if device is None else get_engine(device)
    start, stop, step = (each.get()[()] if isinstance(each, DeviceArray) else each for each in given)
    if dtype is None:
        dtype = result_type(INT64, *(np.asarray(each).dtype for each in (start, stop, step)))
    dtype = as_dtype(dtype)
    try:
        with np.errstate(all="ignore"):
            length = _range_length(start, stop, step, dtype)
            opening = np.empty(min(length, 2), dtype)
            for position in range(opening.size):
                value = start + step if position else start
                opening[position] = value.item() if isinstance(value, np.generic) else value
    except (TypeError, ValueError, OverflowError) as error:
        raise translate(error) from None
    layout = check_fits(intern(engine, dtype, (length,)))
    if length <= 2:
        return as_array(opening, engine)
    if kind(dtype) == "b":
        raise ArgumentTypeError("arange() is only supported for booleans when the result has at most length 2.")
    if kind(dtype) == "c":
        parts = [_progression(part, length, engine) for part in (opening.real, opening.imag)]
        return elementwise.apply(OPS["make_complex"], parts)
    return cast(_progression(opening, length, engine), layout.dtype, copy=False)


def _range_length(start: Any, stop: Any, step: Any, dtype: DType) -> int:
    span = stop - start
    try:
        steps = span / step
    except ZeroDivisionError:
        raise ZeroStepError("the step of arange must not be zero") from None
    if kind(dtype) == "c" and isinstance(steps, complex):
        steps = min(steps.real, steps.imag)
    elif steps == 0 and span != 0:
        return int(math.copysign(1, steps) > 0)  # the quotient underflowed
    if not abs(steps) < 2**63:
        raise ShapeError(f"arange cannot make an array from {start} to {stop} in steps of {step}")
    return max(math.ceil(steps), 0)


def _progression(opening: np.ndarray, length: int, engine: Engine) -> DeviceArray:
    """Continue from two elements as NumPy does: it steps by their rounded difference, not by the step asked for."""
    if kind(opening.dtype) == "f" and opening.itemsize == 2:
        opening = opening.astype(FLOAT32)
    with np.errstate(all="ignore"):
        first, delta = opening[0], opening[1] - opening[0]
        computed = np.arange(2).astype(opening.dtype) * delta + first
    index = primitives.positions(engine, (length,))
    values = cast(index, opening.dtype, copy=False)
    if delta != 1:
        values = values * delta
    if first != 0 or delta < 0:
        values = values + first
    for position in range(2):
        if computed[position].tobytes() != opening[position].tobytes():
            values = where(index == position, opening[position], values)
    return values


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """Return ``num`` evenly spaced numbers from ``start`` to ``stop``, and with ``retstep`` their spacing."""
    num = as_int(num)
    if num < 0:
        raise ArgumentError(f"Number of samples, {num}, must be non-negative.")
    if device is not None:
        start, stop = (each if np.isscalar(each) else asarray(each, device=device) for each in (start, stop))
    start, stop = as_operands(start, stop)
    engine = common_engine((start, stop)) if device is None else get_engine(device)
    working = as_dtype(result_type(start, stop, 1.0))
    if isinstance(start, DeviceArray) or isinstance(stop, DeviceArray):
        start, stop = (asarray(each, working, device=engine.name) for each in (start, stop))
    else:
        start, stop = working.type(start), working.type(stop)
    intervals = num - 1 if endpoint else num
    with np.errstate(all="ignore"):
        delta = stop - start
        step = delta / intervals if intervals > 0 else math.nan
    check_fits(intern(engine, working if dtype is None else as_dtype(dtype), (num, *delta.shape)))

    index = primitives.positions(engine, (num,) + (1,) * delta.ndim)
    counts = cast(index, working)
    # A step that underflows to zero is applied in two parts.
    if intervals <= 0:
        values = counts * delta + start
    elif isinstance(step, DeviceArray):
        values = where((step == 0).any(), counts / intervals * delta, counts * step) + start
    else:
        values = (counts / intervals * delta if step == 0 else counts * step) + start
        step = elementwise.apply(OPS["copy"], (step,), engine=engine) if retstep else step
    if endpoint and num > 1:
        values = where(index == num - 1, stop, values)
    if axis != 0:
        values = moveaxis(values, 0, axis)
    if dtype is not None:
        values = cast(ufuncs.floor(values) if kind(as_dtype(dtype)) in "iu" else values, dtype, copy=False)
    return (values, step) if retstep else values
