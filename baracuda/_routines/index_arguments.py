"""Arguments that hold indices: converting them, and bringing them into range as a ``mode`` asks."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.advanced_indexing import is_array
from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import is_captured, refuse_indices
from baracuda._array.elementwise import apply
from baracuda._array.reach import check_indices
from baracuda._engine.engine import Engine
from baracuda._ops.table import OPS
from baracuda._routines.arguments import check_cast
from baracuda._routines.conversion import as_array, cast, where_it_is
from baracuda.dtypes import INT64, DType, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError

_MODES = ("clip", "wrap", "raise")  # NumPy also takes their positions here


def as_mode(mode: Any) -> str:
    """Return "clip", "wrap" or "raise"."""
    if mode is None:
        return "raise"
    if type(mode) is int and 0 <= mode < len(_MODES):
        return _MODES[mode]
    if not isinstance(mode, str | int):
        raise ArgumentTypeError(f"mode must be 'clip', 'raise' or 'wrap', not a {type(mode).__name__}")
    if mode not in _MODES:
        raise ArgumentError(f"mode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    return str(mode)


def as_numbers(value: Any, dtype: DType | None = None) -> Any:
    """As ``where_it_is``, but refuse host data of a dtype that no device has."""
    array = where_it_is(value, dtype)
    as_dtype(array.dtype)
    return array


def as_indices(value: Any, casting: str) -> Any:
    """Return signed integers, as ``as_numbers`` does. An array must cast to int64 by ``casting``; a list need not."""
    strict = is_array(value)
    indices = as_numbers(value, None if strict else INT64)
    if indices.dtype.kind == "i":
        return indices
    if strict:
        check_cast(indices.dtype, INT64, casting)
    return indices.astype(INT64)


def in_range(indices: Any, length: int, mode: str, engine: Engine, axis: int = 0) -> DeviceArray:
    """Return, on the device, indices that lie within an axis that is not empty. With "raise" they may be negative."""
    if mode == "raise":
        check_indices([(indices, length, axis)])
        return as_array(indices, engine)
    indices = cast(as_array(indices, engine), INT64, copy=False)
    return indices % length if mode == "wrap" else apply(OPS["clip"], (indices, 0, length - 1))


def find_outside(checks: Sequence[tuple[Any, int]]) -> tuple[int, int] | None:
    """Given arrays, each with a length, return an element that is negative or too great, and that length.

    If there is none, this waits once at most. A graph that is being captured raises at its replay instead.
    """
    checks = [check for check in checks if check[0].size]
    remote = [check for check in checks if isinstance(check[0], DeviceArray)]
    flags: list[Any] = [((index < 0) | (index >= n)).any() for index, n in remote]
    if remote and is_captured(remote[0][0]) and all(n for _, n in remote):
        for flag, (_, n) in zip(flags, remote, strict=True):
            refuse_indices(flag, ArgumentError(f"an index is outside the range from 0 to {n - 1}"))
        flags = []
    if not (flags and functools.reduce(operator.or_, flags)):
        checks = [check for check in checks if isinstance(check[0], np.ndarray)]
    for index, length in checks:
        for extreme in int(index.min()), int(index.max()):
            if not 0 <= extreme < length:
                return extreme, length
    return None
