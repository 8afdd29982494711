"""Reading the modes, and the options that have a value for each operand."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines.arguments import CACHE_SIZE
from baracuda._routines.subscripts import Modes, Names, read
from baracuda.errors import ArgumentError, ArgumentTypeError

_read = functools.lru_cache(CACHE_SIZE)(read)


def split_modes(arguments: Sequence[Any]) -> tuple[Modes, Sequence[Any]]:
    """Return the modes and the operands, from either form of call."""
    if len(arguments) < 2:
        raise ArgumentError("give subscripts and then the operands, or each operand and then its modes")
    if isinstance(arguments[0], str):
        return _read(arguments[0], True), arguments[1:]
    inputs = tuple(map(_names, arguments[1::2]))
    return Modes(inputs, _names(arguments[-1]) if len(arguments) % 2 else None), arguments[: 2 * len(inputs) : 2]


def _names(modes: Any) -> Names:
    if isinstance(modes, set | frozenset | DeviceArray) or not np.iterable(modes):
        raise ArgumentTypeError(f"modes must be a sequence of names, one for each axis, not {type(modes).__name__}")
    names = tuple(modes.tolist() if isinstance(modes, np.ndarray) else modes)
    try:
        hash(names)
    except TypeError as error:
        raise ArgumentTypeError(f"the name of a mode must be hashable: {error}") from None
    return names


def one_each(value: Any, count: int, name: str) -> Sequence[Any]:
    """Return an option that is one value for all, or a list or tuple of ``count``."""
    if not isinstance(value, list | tuple):
        return (value,) * count
    if len(value) != count:
        raise ArgumentError(f"{name} must be one value, or a sequence of {count}, not of {len(value)}")
    return value
