"""Integers that are uniform between bounds."""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.intervals import limits
from baracuda._array.reach import promise_reach
from baracuda._routines.conversion import asarray, cast, where_it_is
from baracuda.dtypes import INT64, UINT64, DType, as_dtype, kind
from baracuda.errors import ArgumentError, DTypeError, translated
from baracuda.rand._draws import Draws, Reserve
from baracuda.rand._parameters import anywhere
from baracuda.rand._samplers import INTEGER_32, INTEGER_64

_WORD = (1 << 64) - 1


def integers(
    reserve: Reserve, device: str | None, low: Any, high: Any, size: Any, dtype: Any, endpoint: bool
) -> DeviceArray:
    dtype = as_dtype(dtype)
    if kind(dtype) not in "biu":
        raise DTypeError(f"Unsupported dtype {dtype} for integers: use an integer dtype, or bool")
    low, high = (0, _bound(low)) if high is None else (_bound(low), _bound(high))
    draws = Draws(reserve, device, size, low, high)
    if 0 in draws.shape:
        return draws.sample(INTEGER_32, 0, 0, dtype=dtype)
    _check(low, high, dtype, bool(endpoint))
    if type(low) is int and type(high) is int:
        span = high - low - (not endpoint)
        result = draws.sample(INTEGER_64 if span >> 32 else INTEGER_32, low & _WORD, span, dtype=dtype)
        return draws.done(result if low < 0 else promise_reach(result, low + span + 1))
    low, high = (_wrapped(each, draws) for each in (low, high))
    span = high - low if endpoint else high - low - np.uint64(1)
    return draws.done(draws.sample(INTEGER_64 if dtype.itemsize > 4 else INTEGER_32, low, span, dtype=dtype))


def below(draws: Draws, n: int) -> DeviceArray:
    """Return int64 from ``range(n)``, which is not empty."""
    return draws.sample(INTEGER_64 if n - 1 >> 32 else INTEGER_32, 0, n - 1, dtype=INT64)


def _bound(value: Any) -> Any:
    """Return an int, an ndarray of integers or of Python's ints, or a DeviceArray. As in NumPy, fractions are cut."""
    if type(value) is int:
        return value
    given = where_it_is(value)
    if given.dtype.kind in "cSUTMm":
        raise DTypeError(f"the bounds must be integers, not {given.dtype}")
    if isinstance(given, DeviceArray):
        if given.dtype.kind in "iu":
            return given
        if anywhere(~(abs(given) < np.float64(2.0**63))):
            raise ArgumentError(f"bounds of dtype {given.dtype} must be finite, and within the range of int64")
        return cast(given, INT64)
    if given.dtype.kind in "iu" and given.ndim:
        return given
    # A list with both negative and huge integers would have been rounded to floats.
    with translated():
        return np.frompyfunc(int, 1, 1)(np.asarray(value, object))


def _check(low: Any, high: Any, dtype: DType, endpoint: bool) -> None:
    least, greatest = limits(dtype)
    if type(low) is type(high) is int and least <= low <= high - (not endpoint) <= greatest:
        return
    if any(isinstance(each, DeviceArray) for each in (low, high)):
        low, high = (_comparable(each) for each in (low, high))
    faults = {
        f"low is out of bounds for {dtype}": low < least,
        f"high is out of bounds for {dtype}": high > greatest + (not endpoint),
        "low > high" if endpoint else "low >= high": low > high if endpoint else low >= high,
    }
    first, second, third = faults.values()
    if anywhere(first | second | third):
        message = next(message for message, fault in faults.items() if anywhere(fault))
        raise ArgumentError(message + (f": they are {low} and {high}" if type(low) is type(high) is int else ""))


def _comparable(bound: Any) -> Any:
    """Return a bound that a device can hold."""
    if not isinstance(bound, np.ndarray) or bound.dtype != object:
        return bound
    with translated():
        return bound.astype(INT64 if bound.min() < 0 else UINT64)


def _wrapped(bound: Any, draws: Draws) -> Any:
    """Return a bound modulo 2**64."""
    if type(bound) is int:
        return np.uint64(bound & _WORD)
    if isinstance(bound, np.ndarray):
        bound = asarray((bound & _WORD).astype(UINT64) if bound.dtype == object else bound, device=draws.engine.name)
    return cast(bound, UINT64, copy=False)
