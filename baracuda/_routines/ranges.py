"""Making evenly spaced numbers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array import elementwise, primitives
from baracuda._array.core import DeviceArray
from baracuda._array.operands import common_engine
from baracuda._array.reach import promise_reach
from baracuda._compiler.layout import broadcast_shapes, intern
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._ops.table import OPS
from baracuda._routines import ufuncs
from baracuda._routines.arguments import (
    ZeroStepError,
    as_int,
    check_fits,
)
from baracuda._routines.conversion import (
    as_array,
    as_operands,
    asarray,
    cast,
    check_numeric,
    device_like,
    host_data,
)
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import expand_dims, moveaxis, with_rank
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT32, FLOAT64, INT64, DType, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError, translate

__all__ = ["arange", "geomspace", "linspace", "logspace"]

_MODEST = 1 << 40  # NumPy finds a range's length in floats, which is exact for integers below this


def arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None, like: Any = None
) -> DeviceArray:
    """Return ``start``, ``start + step`` and so on, up to but without ``stop``. Fused, it needs no memory."""
    if stop is None:
        if start is None:
            raise ArgumentTypeError("arange() requires stop to be specified.")
        start, stop = None, start
    given = (0 if start is None else start, stop, 1 if step is None else step)
    engine = _engine_for(given, device_like(like, device))
    if dtype is None and all(type(each) is int and abs(each) < _MODEST for each in given) and given[2]:
        whole = range(*given)
        if len(whole) > 2:
            return _count_through(whole, engine)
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
    values = cast(_progression(opening, length, engine), layout.dtype, copy=False)
    if dtype == INT64:
        first, second = opening.tolist()
        last = first + (second - first) * (length - 1)
        promise_reach(values, max(first + 1, last + 1, -first, -last))
    return values


def _count_through(whole: range, engine: Engine) -> DeviceArray:
    """The common case of ``arange``, in which nothing is rounded."""
    values = primitives.positions(engine, check_fits(intern(engine, INT64, (len(whole),))).shape)
    if whole.step != 1:
        values = values * whole.step
    if whole.start:
        values = values + whole.start
    return promise_reach(values, max(whole[0] + 1, whole[-1] + 1, -whole[0], -whole[-1]))


def _range_length(start: Any, stop: Any, step: Any, dtype: DType) -> int:
    try:
        span = stop - start
        steps = span / step
    except ZeroDivisionError:
        raise ZeroStepError("the step of arange must not be zero") from None
    except OverflowError as error:
        raise ShapeError(f"arange cannot count from {start} to {stop} in steps of {step}: {error}") from None
    if kind(dtype) == "c" and isinstance(steps, complex):
        steps = min(steps.real, steps.imag)
    elif steps == 0 and span != 0:
        return int(math.copysign(1, steps) > 0)  # the quotient underflowed
    if not abs(steps) < 2**63:
        raise ShapeError(f"arange cannot make an array from {start} to {stop} in steps of {step}")
    return max(math.ceil(steps), 0)


def _progression(opening: np.ndarray, length: int, engine: Engine) -> DeviceArray:
    """Continue from two elements as NumPy does: it steps by their rounded difference, not by the step asked for."""
    if kind(opening.dtype) == "f" and opening.itemsize <= 2:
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
    engine = _engine_for((start, stop), device)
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


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> DeviceArray:
    """Return ``base`` to the powers that ``linspace`` gives."""
    device = _engine_for((start, stop, base), device).name
    if not np.isscalar(base):
        base = asarray(base, device=device)
        if base.ndim:
            ends = [asarray(each, device=device) for each in (start, stop, base)]
            start, stop, base = (with_rank(each, max(each.ndim for each in ends)) for each in ends)
            base = expand_dims(base, axis)
    exponents = linspace(start, stop, num, endpoint, axis=axis, device=device)
    values = ufuncs.power(base, exponents)
    if isinstance(base, int | float) and base % 1 == 0 and values.dtype in (FLOAT32, FLOAT64):
        # A device's power may be an ULP short of a whole number, which a cast would make 999 of 1000.
        bound = 2.0 ** (np.finfo(values.dtype).nmant - 3)
        whole = (exponents == abs(ufuncs.rint(exponents))) & (abs(values) < bound)
        values = where(whole, ufuncs.rint(values), values)
    return values if dtype is None else cast(values, dtype, copy=False)


def geomspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> DeviceArray:
    """Return ``num`` numbers from ``start`` to ``stop``, each a constant multiple of the one before.

    Neither end may be zero, which takes a wait to check if it is on the device.
    """
    num, engine = as_int(num), _engine_for((start, stop), device)
    ends: list[Any] = [host_data(start), host_data(stop)]
    # NumPy and the device have the same names for what is done to the two ends.
    functions: Any = np
    if any(each is None for each in ends):
        functions, ends = ufuncs, [asarray(each, device=engine.name) for each in (start, stop)]
    working = as_dtype(result_type(*(check_numeric(each.dtype) for each in ends), as_dtype(dtype), 1.0))
    broadcast_shapes([each.shape for each in ends])
    if (ends[0] == 0).any() | (ends[1] == 0).any():
        raise ArgumentError("Geometric sequence cannot include zero")
    with np.errstate(all="ignore"):
        # Turning the first end onto the positive axis keeps the path from crossing the logarithm's branch cut.
        direction = functions.sign(ends[0].astype(working))
        first, last = (each.astype(working) / direction for each in ends)
        exponents = functions.log10(first), functions.log10(last)
    values = logspace(*exponents, num, endpoint, dtype=working, device=engine.name)
    index = primitives.positions(engine, (num,) + (1,) * (values.ndim - 1))
    if endpoint:
        values = where(index == num - 1, last, values)
    values = moveaxis(where(index == 0, first, values) * direction, 0, axis)
    return values if dtype is None else cast(values, dtype, copy=False)


def _engine_for(operands: Sequence[Any], device: Any) -> Engine:
    return common_engine(operands) if device is None else get_engine(device)
