"""Convolution and windows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, intern
from baracuda._routines import creation, mathematical, ranges, ufuncs
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import as_arrays, asnumpy, cast
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import flip, with_rank
from baracuda.dtypes import FLOAT32, FLOAT64, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError

__all__ = ["bartlett", "blackman", "convolve", "correlate", "hamming", "hanning", "kaiser"]

_MODES = ("valid", "same", "full")  # in the order of the numbers that also name them


def _convolve_on_host(out: np.ndarray, signal: np.ndarray, weights: np.ndarray, mode: Any) -> None:
    out[...] = np.convolve(signal, weights, mode)


def _convolve_on_cuda(gpu: Any, out: Layout, signal: Layout, weights: Layout, mode: str) -> Task:
    from baracuda._backends.cuda.convolve import plan_convolve

    return plan_convolve(gpu, out, signal, weights, mode)


_CONVOLVE = Procedure("convolve", _convolve_on_host, _convolve_on_cuda)


def convolve(a: Any, v: Any, mode: Any = "full") -> DeviceArray:
    """Return the convolution of two vectors, summed directly and not by FFT.

    ``mode`` keeps every overlap ("full"), as many as the longer has elements ("same"), or the whole ones ("valid").
    """
    a, v = _vectors(*(with_rank(each, 1) for each in as_arrays(a, v)))
    return _convolve(v, a, mode) if v.size > a.size else _convolve(a, v, mode)


def correlate(a: Any, v: Any, mode: Any = "valid") -> DeviceArray:
    """Return, for each shift ``k``, the sum of ``a[n + k] * conj(v[n])``. ``mode`` is as in ``convolve``."""
    a, v = _vectors(*as_arrays(a, v))
    if kind(v.dtype) == "c":
        v = ufuncs.conjugate(v)
    return copy(flip(_convolve(v, flip(a), mode))) if v.size > a.size else _convolve(a, flip(v), mode)


def _vectors(a: DeviceArray, v: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    if a.ndim != 1 or v.ndim != 1 or not a.size or not v.size:
        raise ShapeError(f"both operands must be vectors and cannot be empty, but have shapes {a.shape} and {v.shape}")
    return a, v


def _mode_name(mode: Any) -> str:
    if isinstance(mode, bool) or not isinstance(mode, str | int | np.integer):
        raise ArgumentTypeError(f"mode must be one of 'valid', 'same' or 'full', not a {type(mode).__name__}")
    if mode not in (_MODES if isinstance(mode, str) else range(len(_MODES))):
        raise ArgumentError(f"mode must be one of 'valid', 'same' or 'full' (got {mode!r})")
    return mode if isinstance(mode, str) else _MODES[mode]


def _convolve(signal: DeviceArray, weights: DeviceArray, mode: Any) -> DeviceArray:
    mode = _mode_name(mode)
    dtype = as_dtype(result_type(signal, weights))
    working = FLOAT32 if kind(dtype) == "f" and dtype.itemsize < 4 else dtype
    length = signal.size + (_MODES.index(mode) - 1) * (weights.size - 1)
    out = check_fits(intern(signal._layout.engine, working, (length,)))
    operands = [cast(each, working, copy=False) for each in (signal, weights)]
    return cast(primitives.call(_CONVOLVE, out, operands, mode), dtype, copy=False)


def _number(value: Any, name: str) -> float:
    number = asnumpy(value)
    if number.ndim:
        raise ShapeError(f"a window's {name} must be one number, not an array of shape {number.shape}")
    if kind(as_dtype(number.dtype)) == "c":
        raise ArgumentTypeError(f"a window's {name} must be real, not {number}")
    return float(number)


def _window(points: Any, shape: Callable[[DeviceArray, float], DeviceArray]) -> DeviceArray:
    """Return ``shape(n, last)``, where ``n`` steps by two from ``-last`` to ``last``."""
    length = _number(points, "length")
    if length <= 1:
        return creation.ones(int(length == 1))
    return shape(ranges.arange(1 - length, length, 2, FLOAT64), length - 1)


def bartlett(M: Any) -> DeviceArray:
    """Return the triangular window of ``M`` points, whose ends are zero."""
    return _window(M, lambda n, last: 1 - abs(n) / last)


def blackman(M: Any) -> DeviceArray:
    """Return the Blackman window of ``M`` points."""
    return _window(
        M, lambda n, last: 0.42 + 0.5 * ufuncs.cos(math.pi * n / last) + 0.08 * ufuncs.cos(math.tau * n / last)
    )


def hamming(M: Any) -> DeviceArray:
    """Return the Hamming window of ``M`` points: a raised cosine whose ends are 0.08."""
    return _window(M, lambda n, last: 0.54 + 0.46 * ufuncs.cos(math.pi * n / last))


def hanning(M: Any) -> DeviceArray:
    """Return the Hann window of ``M`` points: a raised cosine whose ends are zero."""
    return _window(M, lambda n, last: 0.5 + 0.5 * ufuncs.cos(math.pi * n / last))


def kaiser(M: Any, beta: Any) -> DeviceArray:
    """Return the Kaiser window of ``M`` points. A greater ``beta`` makes it narrower."""
    length, beta = _number(M, "length"), _number(beta, "beta")
    if length == 1:
        return creation.ones(1)
    middle = (length - 1) / 2
    across = (ranges.arange(0, length, dtype=FLOAT64) - middle) / middle
    return mathematical.i0(beta * ufuncs.sqrt(1 - across * across)) / mathematical.i0(beta)
