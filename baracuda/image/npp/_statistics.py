"""One number from all the elements of a signal, or of any array taken in C order."""

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, intern
from baracuda._routines.arguments import as_int, relabel
from baracuda._routines.conversion import as_array, as_arrays
from baracuda.dtypes import INT32
from baracuda.errors import ArgumentError, DTypeError, ShapeError
from baracuda.image._layout import check_dtype
from baracuda.image.npp._calls import ALIGNMENT, CODES, caller, dense_and_aligned, dtypes, require

_MAX_BYTES = (1 << 31) - 1


class _Statistic(NamedTuple):
    twin: Callable[..., Any]
    types: str = "32f 64f"


def _wide(function: Callable[..., Any], *options: Any) -> Callable[..., Any]:
    return lambda *signals: function(*[each.astype(np.float64) for each in signals], *options)


_ORDERED = "16s 32s 32f 64f"
# By NPP's names.
_STATISTICS = {
    "Sum": _Statistic(_wide(np.sum)),
    "Mean": _Statistic(_wide(np.mean)),
    "StdDev": _Statistic(_wide(functools.partial(np.std, ddof=1))),
    "Min": _Statistic(np.min, _ORDERED),
    "Max": _Statistic(np.max, _ORDERED),
    "MinIndx": _Statistic(np.argmin, _ORDERED),
    "MaxIndx": _Statistic(np.argmax, _ORDERED),
    "Norm_L1": _Statistic(_wide(np.linalg.norm, 1)),
    "Norm_L2": _Statistic(_wide(np.linalg.norm, 2)),
    "Norm_Inf": _Statistic(_wide(np.linalg.norm, math.inf)),
    "DotProd": _Statistic(_wide(np.dot)),
}


def sum(a: Any) -> DeviceArray:
    """Return the sum of floats, in their dtype."""
    return _record("Sum", a)


def mean(a: Any) -> DeviceArray:
    """Return the mean of floats."""
    return _record("Mean", a)


def std(a: Any, ddof: int = 0) -> DeviceArray:
    """Return the standard deviation of floats, whose variance is divided by ``a.size - ddof``, as in NumPy."""
    signal, ddof = as_array(a), as_int(ddof)
    count = signal.size
    if count and not 0 <= ddof < count:
        raise ArgumentError(f"ddof must be from 0 to {count - 1}, not {ddof}")
    if count == 1:  # NPP divides by one less than the count
        return _record("StdDev", signal.ravel().repeat(2))
    return _record("StdDev", signal) * math.sqrt((count - 1) / (count - ddof))


def min(a: Any) -> DeviceArray:
    """Return the least element. Unless all are finite, the result is unspecified."""
    return _record("Min", a)


def max(a: Any) -> DeviceArray:
    """Return the greatest element. Unless all are finite, the result is unspecified."""
    return _record("Max", a)


def argmin(a: Any) -> DeviceArray:
    """Return the flat index, as an int32, of the first element that is ``min``."""
    return _index("MinIndx", as_array(a))


def argmax(a: Any) -> DeviceArray:
    """Return the flat index, as an int32, of the first element that is ``max``."""
    return _index("MaxIndx", as_array(a))


def norm(a: Any, ord: float = 2) -> DeviceArray:
    """Return the 1-norm, the 2-norm, or for ``ord=inf`` the greatest magnitude. The squares must not overflow."""
    for each, stem in ((1, "Norm_L1"), (2, "Norm_L2"), (math.inf, "Norm_Inf")):
        if np.isscalar(ord) and ord == each:
            return _record(stem, a)
    raise ArgumentError(f"ord must be 1, 2 or inf, not {ord!r}")


def dot(a: Any, b: Any) -> DeviceArray:
    """Return the sum of the products of two arrays of floats that have one shape and dtype."""
    return _record("DotProd", a, b)


def _index(stem: str, signal: DeviceArray) -> DeviceArray:
    index = _record(stem, signal)
    return index * (index < signal.size)  # NPP gives 2**31 - 1 if no element beats the dtype's last finite value


def _record(stem: str, *values: Any) -> DeviceArray:
    signals = as_arrays(*values)
    first, last = signals[0], signals[-1]
    engine, dtype = first._layout.engine, first.dtype
    check_dtype(dtype, dtypes(_STATISTICS[stem].types), f"the dtype for NPP's {stem}")
    if last.dtype != dtype:
        raise DTypeError(f"the arrays must have one dtype, not {dtype} and {last.dtype}")
    if last.shape != first.shape:
        raise ShapeError(f"the arrays must have one shape, not {first.shape} and {last.shape}")
    if not 0 < first.nbytes <= _MAX_BYTES:
        raise ShapeError(f"NPP's {stem} takes at least one element and under 2 GiB, not shape {first.shape} of {dtype}")
    require(engine, f"npps{stem}_{CODES[dtype]}_Ctx")
    dense = intern(engine, dtype, first.shape)
    signals = [dense_and_aligned(x, dense) for x in signals]
    out = intern(engine, INT32 if stem.endswith("Indx") else dtype, ())
    return relabel(primitives.call(_STATISTIC, out, signals, stem), out)


def _on_host(out: np.ndarray, *arguments: Any) -> None:
    *signals, stem = arguments
    with np.errstate(all="ignore"):
        out[...] = _STATISTICS[stem].twin(*[each.ravel() for each in signals])


def _on_cuda(gpu: Any, out: Layout, signal: Layout, *arguments: Any) -> Task:
    stem, code, length = arguments[-1], CODES[signal.dtype], signal.size
    needed = ctypes.c_size_t()
    caller(gpu, f"npps{stem.replace('_', '')}GetBufferSize_{code}_Ctx")(length, ctypes.byref(needed))
    call, indexed = caller(gpu, f"npps{stem}_{code}_Ctx"), stem.endswith("Indx")

    def run(result: int, *addresses: int) -> None:
        *signals, scratch = addresses  # whose start takes the extreme value, when its index is what is wanted
        call(*signals, length, *[scratch] * indexed, result, scratch + ALIGNMENT)

    return Task(run, ALIGNMENT + needed.value)


_STATISTIC = Procedure("npp_statistic", _on_host, _on_cuda)
