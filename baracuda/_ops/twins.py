"""NumPy's version of each operation that is not a single-output ufunc, called as a ufunc is.

``out`` may overlap the inputs, so each result is computed in full before it is stored.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda.dtypes import kind

Twin = Callable[..., Any]


def copy(x: Any, out: np.ndarray | None = None) -> Any:
    return np.array(x) if out is None else _deliver(x, out)


def where(condition: Any, chosen: Any, otherwise: Any, out: np.ndarray | None = None) -> Any:
    return _deliver(np.where(condition, chosen, otherwise), out)


def real(z: Any, out: np.ndarray | None = None) -> Any:
    return copy(np.real(z), out)


def imag(z: Any, out: np.ndarray | None = None) -> Any:
    return copy(np.imag(z), out)


def make_complex(re: Any, im: Any, out: np.ndarray | None = None) -> Any:
    # re + 1j * im would turn an infinite imaginary part into a NaN real part.
    result = np.empty(np.broadcast(re, im).shape, np.promote_types(np.result_type(re, im), np.complex64))
    result.real = re
    result.imag = im
    return _deliver(result, out)


def i0(x: Any, out: np.ndarray | None = None) -> Any:
    x = np.asarray(x)
    size = np.abs(x.astype(np.float64, casting="same_kind"))
    # np.i0 overflows with exp(x), a little before the function does. There the asymptotic series is exact.
    far = np.where(np.isinf(size), np.nan, np.clip(size, 700, 720))
    series = np.polyval([59535 / 262144, 3675 / 32768, 75 / 1024, 9 / 128, 1 / 8, 1], 1 / far)
    half = np.exp(far / 2)
    result = np.where(far > 700, half * (half * series / np.sqrt(2 * np.pi * far)), np.i0(size))
    return _deliver(result.astype(x.dtype if kind(x.dtype) == "f" else np.float64), out)


def one_output(ufunc: np.ufunc, position: int) -> Twin:
    """Return the function that gives one of the two outputs of ``ufunc``."""

    def twin(x: Any, out: np.ndarray | None = None) -> Any:
        return _deliver(ufunc(x)[position], out)

    return twin


def fixed_power(exponent: float) -> Twin:
    """Return the function that raises its argument to ``exponent``, keeping its dtype."""

    def twin(x: Any, out: np.ndarray | None = None) -> Any:
        return np.power(x, np.asarray(x).dtype.type(exponent), out=out)

    return twin


def _deliver(result: Any, out: np.ndarray | None) -> Any:
    if out is None:
        return result
    np.copyto(out, result, casting="unsafe")
    return out
