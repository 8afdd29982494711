"""NumPy's version of each operation that is not a single-output ufunc, called as a ufunc is.

``out`` may overlap the inputs, so each result is computed in full before it is stored.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda.dtypes import DType, kind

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
    shape = (
        np.shape(re) if np.shape(re) == np.shape(im) else np.shape(np.equal(re, im))
    )  # np.broadcast stops at 32 axes
    result = np.empty(shape, np.promote_types(np.result_type(re, im), np.complex64))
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


class Stepwise:
    """A ufunc's methods, for a twin that can only be called. They take what ``_backends/folds.py`` gives them.

    So the axis is 1, of three.
    """

    __call__: Twin
    resolve_dtypes: Callable[..., tuple[DType, ...]]

    def reduce(
        self, values: Any, axis: int, dtype: DType, out: Any, keepdims: bool, initial: Any = None, where: Any = True
    ) -> None:
        out[...] = values[:, :1] if initial is None else initial
        chosen = np.broadcast_to(where, values.shape)
        for k in range(initial is None, values.shape[1]):
            np.copyto(out, self(out, values[:, k : k + 1], out=np.empty_like(out)), where=chosen[:, k : k + 1])

    def accumulate(self, values: Any, axis: int, dtype: DType, out: Any) -> None:
        out[:, :1] = values[:, :1]
        for k in range(1, values.shape[1]):
            self(out[:, k - 1], values[:, k], out=out[:, k])

    def reduceat(self, values: Any, starts: Any, axis: int, dtype: DType, out: Any) -> None:
        for k, (start, stop) in enumerate(zip(starts, [*starts[1:], values.shape[1]], strict=True)):
            self.reduce(values[:, start : max(stop, start + 1)], axis, dtype, out[:, k : k + 1], True)

    def at(self, target: Any, places: Any, *values: Any) -> None:
        """Equal places are neighbours, and each is the position of the first of its run."""
        dtype = self.resolve_dtypes([each.dtype for each in (target, *values)])[0]
        turns = np.arange(len(places)) - places
        for chosen in np.split(np.argsort(turns), np.cumsum(np.bincount(turns))):
            operands = [target[places[chosen]].astype(dtype), *(each[chosen] for each in values)]
            target[places[chosen]] = self(*operands, out=operands[0])


def _deliver(result: Any, out: np.ndarray | None) -> Any:
    if out is None:
        return result
    np.copyto(out, result, casting="unsafe")
    return out
