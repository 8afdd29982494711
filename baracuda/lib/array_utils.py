"""Checking axes, and finding where an array lies in memory."""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines.arguments import as_int, as_ints
from baracuda.errors import ArgumentError, ArgumentTypeError, AxisError

__all__ = ["byte_bounds", "normalize_axis_index", "normalize_axis_tuple"]


def normalize_axis_index(axis: Any, ndim: int, msg_prefix: str | None = None) -> int:
    """Return an axis counted from the front. ``msg_prefix`` opens the error if it is out of range."""
    axis, ndim = as_int(axis), as_int(ndim)
    if not -ndim <= axis < ndim:
        raise AxisError(axis, ndim, msg_prefix)
    return axis % ndim


def normalize_axis_tuple(
    axis: Any, ndim: int, argname: str | None = None, allow_duplicate: bool = False
) -> tuple[int, ...]:
    """Return one axis or several, counted from the front. Errors name the argument ``argname``."""
    axes = tuple(normalize_axis_index(each, ndim, argname) for each in as_ints(axis))
    if not allow_duplicate and len(set(axes)) < len(axes):
        raise ArgumentError(f"repeated axis in {f'`{argname}` argument ' if argname else ''}{axis}")
    return axes


def byte_bounds(a: Any) -> tuple[int, int]:
    """Return the address of an array's lowest byte, and the one past its highest.

    A device array is computed first. Its addresses are the device's, and hold until it is next written to.
    """
    if isinstance(a, np.ndarray):
        return np.lib.array_utils.byte_bounds(a)
    if not isinstance(a, DeviceArray):
        raise ArgumentTypeError(f"byte_bounds takes an array, not {type(a).__name__}")
    layout = a._layout
    if not a._buffer.layout.size:
        return 0, 0
    with layout.engine.access([a._buffer]):
        return a._address() + layout.low, a._address() + layout.high
