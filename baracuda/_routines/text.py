"""Arrays and numbers as text. NumPy does the formatting, from as little of an array as it will show."""

from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array import printing
from baracuda._array.core import DeviceArray
from baracuda._routines.arguments import as_int
from baracuda.errors import translated

__all__ = [
    "array2string",
    "array_repr",
    "array_str",
    "base_repr",
    "binary_repr",
    "format_float_positional",
    "format_float_scientific",
]


def array2string(
    a: Any,
    max_line_width: int | None = None,
    precision: int | None = None,
    suppress_small: bool | None = None,
    separator: str = " ",
    prefix: str = "",
    *,
    formatter: Any = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sign: Any = None,
    floatmode: Any = None,
    suffix: str = "",
    legacy: Any = None,
) -> str:
    """Return an array as text, with the print options that are given in place of the current ones."""
    layout = (max_line_width, precision, suppress_small, separator, prefix)
    style = {"formatter": formatter, "sign": sign, "floatmode": floatmode, "suffix": suffix, "legacy": legacy}
    # The options that decide how much is shown must be the current ones, since they decide how much is downloaded.
    current = np.get_printoptions()["formatter"]  # which printoptions would reset
    with translated(), np.printoptions(threshold=threshold, edgeitems=edgeitems, formatter=current):
        return _shown(a, lambda host: np.array2string(host, *layout, **style))


def array_repr(
    arr: Any, max_line_width: int | None = None, precision: int | None = None, suppress_small: bool | None = None
) -> str:
    """Return ``repr(arr)``, with these print options."""
    return _shown(arr, lambda host: np.array_repr(host, max_line_width, precision, suppress_small))


def array_str(
    a: Any, max_line_width: int | None = None, precision: int | None = None, suppress_small: bool | None = None
) -> str:
    """Return ``str(a)``, with these print options."""
    return _shown(a, lambda host: np.array_str(host, max_line_width, precision, suppress_small))


def format_float_positional(
    x: Any,
    precision: int | None = None,
    unique: bool = True,
    fractional: bool = True,
    trim: Any = "k",
    sign: bool = False,
    pad_left: int | None = None,
    pad_right: int | None = None,
    min_digits: int | None = None,
) -> str:
    """Return a scalar in decimal notation, by default with the fewest digits that identify it in its dtype."""
    options = (precision, unique, fractional, trim, sign, pad_left, pad_right, min_digits)
    return _shown(x, lambda host: np.format_float_positional(host, *options))


def format_float_scientific(
    x: Any,
    precision: int | None = None,
    unique: bool = True,
    trim: Any = "k",
    sign: bool = False,
    pad_left: int | None = None,
    exp_digits: int | None = None,
    min_digits: int | None = None,
) -> str:
    """As ``format_float_positional``, in scientific notation."""
    options = (precision, unique, trim, sign, pad_left, exp_digits, min_digits)
    return _shown(x, lambda host: np.format_float_scientific(host, *options))


def base_repr(number: Any, base: int = 2, padding: int = 0) -> str:
    """Return an integer's digits in a base from 2 to 36."""
    with translated():
        return np.base_repr(as_int(number), base, padding)


def binary_repr(num: Any, width: int | None = None) -> str:
    """Return an integer's binary digits: given a width, in two's complement."""
    with translated():
        return np.binary_repr(as_int(num), width)


def _shown(value: Any, show: Callable[[Any], str]) -> str:
    with translated():
        return printing.as_text(value, show) if isinstance(value, DeviceArray) else show(value)
