"""The frequencies of a transform's terms, and their reordering."""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines.arguments import ZeroStepError, as_axis, as_ints
from baracuda._routines.conversion import as_array
from baracuda._routines.manipulation import roll
from baracuda._routines.ranges import arange
from baracuda._routines.searching import where
from baracuda.dtypes import as_dtype, kind
from baracuda.errors import ArgumentError, DTypeError, ShapeError, translate


def fftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> DeviceArray:
    """Return the frequency of each term of ``fft`` of ``n`` samples that are ``d`` apart, in cycles per unit."""
    n = _count(n)
    step = _step(n, d)
    if n < 0:
        raise ShapeError(f"negative dimensions are not allowed: got n={n}")
    terms = _terms(int(n), d, device)
    return _rounded(where(terms < (int(n) + 1) // 2, terms, terms - int(n)) * step, dtype)


def rfftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> DeviceArray:
    """Return the frequency of each term of ``rfft`` of ``n`` samples that are ``d`` apart."""
    n = _count(n)
    step = _step(n, d)
    return _rounded(_terms(int(n) // 2 + 1, d, device) * step, dtype)


def _rounded(frequencies: DeviceArray, dtype: Any) -> DeviceArray:
    """Apply ``dtype``, which the Array API standard has and NumPy lacks."""
    if dtype is None:
        return frequencies
    if kind(dtype := as_dtype(dtype)) != "f":
        raise DTypeError(f"frequencies need a real floating-point dtype, not {dtype}")
    return frequencies.astype(dtype, copy=False)


def _count(n: Any) -> Any:
    if isinstance(n, DeviceArray) and not n.ndim:
        n = n.get()[()]
    if not isinstance(n, int | np.integer):
        raise ArgumentError(f"n should be an integer, not {type(n).__name__}")
    return n


def _step(n: Any, d: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return 1.0 / (n * d)
    except ZeroDivisionError:
        raise ZeroStepError(f"neither the number of samples nor their spacing may be zero: n={n}, d={d}") from None
    except (TypeError, OverflowError) as error:
        raise translate(error) from None


def _terms(count: int, d: Any, device: Any) -> DeviceArray:
    return arange(count, device=d.device if device is None and isinstance(d, DeviceArray) else device)


def fftshift(x: Any, axes: Any = None) -> DeviceArray:
    """Return a copy with the term of frequency zero moved to the middle of each of ``axes``, by default all."""
    return _shifted(as_array(x), axes, 1)


def ifftshift(x: Any, axes: Any = None) -> DeviceArray:
    """Return the inverse of ``fftshift``, from which it differs for odd lengths."""
    return _shifted(as_array(x), axes, -1)


def _shifted(x: DeviceArray, axes: Any, sign: int) -> DeviceArray:
    if not x.ndim and axes is None:
        raise ShapeError("a spectrum to be shifted needs at least one axis")
    axes = range(x.ndim) if axes is None else [as_axis(axis, x.ndim) for axis in as_ints(axes)]
    return roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)
