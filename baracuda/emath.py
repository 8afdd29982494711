"""``numpy.emath``: roots, logarithms and inverse functions that turn complex where the real result would be NaN.

The result's dtype depends on the data, so each waits to see whether a real device array leaves the real domain.
"""

from collections.abc import Callable
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs
from baracuda._routines.conversion import as_array, as_arrays, cast, host_data
from baracuda.dtypes import COMPLEX64, COMPLEX128, FLOAT32, kind

__all__ = ["arccos", "arcsin", "arctanh", "log", "log2", "log10", "logn", "power", "sqrt"]


def _anywhere(test: Callable[[Any], Any], given: Any, x: DeviceArray) -> bool:
    known = host_data(given)
    return bool(test(x if known is None else known).any())


def _negative(x: Any) -> Any:
    return x < 0


def _beyond_one(x: Any) -> Any:
    return abs(x) > 1


def _in_domain(given: Any, outside: Callable[[Any], Any], x: DeviceArray | None = None) -> DeviceArray:
    """Return the argument as an array, which is complex if any element is ``outside``. ``x`` is it, uploaded."""
    x = as_array(given) if x is None else x
    letter = kind(x.dtype)
    if letter in "bc" or (letter == "u" and outside is _negative) or not _anywhere(outside, given, x):
        return x
    single = x.dtype == FLOAT32 or (letter in "iu" and x.itemsize <= 2)
    return cast(x, COMPLEX64 if single else COMPLEX128)


def sqrt(x: Any) -> DeviceArray:
    """Return the square root, which is complex if any element is negative."""
    return ufuncs.sqrt(_in_domain(x, _negative))


def log(x: Any) -> DeviceArray:
    """Return the natural logarithm, which is complex if any element is negative."""
    return ufuncs.log(_in_domain(x, _negative))


def log2(x: Any) -> DeviceArray:
    """Return the logarithm to base 2, which is complex if any element is negative."""
    return ufuncs.log2(_in_domain(x, _negative))


def log10(x: Any) -> DeviceArray:
    """Return the logarithm to base 10, which is complex if any element is negative."""
    return ufuncs.log10(_in_domain(x, _negative))


def logn(n: Any, x: Any) -> DeviceArray:
    """Return the logarithm of ``x`` to base ``n``, which is complex if any element of either is negative."""
    bases, values = as_arrays(n, x)
    return ufuncs.log(_in_domain(x, _negative, values)) / ufuncs.log(_in_domain(n, _negative, bases))


def power(x: Any, p: Any) -> DeviceArray:
    """Return ``x ** p``: complex if any of ``x`` is negative, and otherwise floating if any of ``p`` is."""
    bases, exponents = as_arrays(x, p)
    if kind(exponents.dtype) == "i" and _anywhere(_negative, p, exponents):
        exponents = exponents * 1.0
    return ufuncs.power(_in_domain(x, _negative, bases), exponents)


def arccos(x: Any) -> DeviceArray:
    """Return the inverse cosine, which is complex if any element is outside [-1, 1]."""
    return ufuncs.arccos(_in_domain(x, _beyond_one))


def arcsin(x: Any) -> DeviceArray:
    """Return the inverse sine, which is complex if any element is outside [-1, 1]."""
    return ufuncs.arcsin(_in_domain(x, _beyond_one))


def arctanh(x: Any) -> DeviceArray:
    """Return the inverse hyperbolic tangent, which is complex if any element is outside [-1, 1]."""
    return ufuncs.arctanh(_in_domain(x, _beyond_one))
