"""Rounding counts and sizes up."""

from typing import Any, TypeVar

import numpy as np

_Count = TypeVar("_Count", int, np.ndarray[Any, Any])


def ceil_div(count: _Count, unit: int) -> _Count:
    """Return how many of ``unit`` it takes to cover ``count``."""
    return -(-count // unit)


def round_up(count: _Count, unit: int) -> _Count:
    """Return the least multiple of ``unit`` that is ``count`` or more."""
    return -(-count // unit) * unit


def power_of_two(count: int) -> int:
    """Return the least power of two that is ``count`` or more."""
    return 1 << max(count - 1, 0).bit_length()
