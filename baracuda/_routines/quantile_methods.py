"""Where each of NumPy's thirteen methods looks for a quantile among sorted values.

The arithmetic has NumPy's order and dtype, since rounding decides which element is taken. It runs on the host when
the quantiles and the length are there, and on the device when either is not.
"""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT64, INT64, kind

_DEVICE = SimpleNamespace(
    ceil=ufuncs.ceil, floor=ufuncs.floor, maximum=ufuncs.maximum, minimum=ufuncs.minimum, rint=ufuncs.rint, where=where
)

# Hyndman and Fan's alpha and beta.
_PLOTTING_POSITIONS: dict[str, tuple[float, float]] = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "rint"}

METHODS = (
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    *_PLOTTING_POSITIONS,
    "linear",
    "midpoint",
    *_ROUNDINGS,
)


class Neighbours(NamedTuple):
    """The ranks on either side of each quantile, and how far between them it lies; or else its one rank."""

    below: Any
    above: Any = None
    fraction: Any = None


def locate(method: str, q: Any, length: Any) -> Neighbours:
    """Place the array ``q`` among ``length`` values. If that is an array, ``q`` is on its device."""
    xp: Any = _DEVICE if isinstance(q, DeviceArray) else np
    if kind(q.dtype) != "f":
        q = q.astype(INT64)
    last = length - 1
    # As a Python int would, the length takes the dtype of the quantiles.
    n, intervals = (each if type(each) is int else each.astype(q.dtype) for each in (length, last))

    def rank(position: Any) -> Any:
        return xp.maximum(xp.minimum(position.astype(INT64), last), 0)

    if method in _ROUNDINGS or (method == "linear" and q.dtype == INT64):
        position = intervals * q
        return Neighbours(rank(position if q.dtype == INT64 else getattr(xp, _ROUNDINGS[method])(position)))
    if method in ("inverted_cdf", "closest_observation"):
        position = n * q - 1 if method == "inverted_cdf" else n * q - 1 - 0.5
        floor = xp.floor(position)
        stays = position == floor if method == "inverted_cdf" else (position == floor) & (floor % 2 == 1)
        return Neighbours(rank(xp.where(stays, floor, floor + 1)))

    if method == "linear":
        position = intervals * q
    elif method == "midpoint":
        position = 0.5 * (xp.floor(intervals * q) + xp.ceil(intervals * q))
    elif method == "averaged_inverted_cdf":
        position = n * q - 1
    else:
        alpha, beta = _PLOTTING_POSITIONS[method]
        position = n * q + (alpha + q * (1 - alpha - beta)) - 1
    floor = xp.floor(position)
    before, beyond = position < 0, position >= intervals
    below, above = (xp.where(before, 0, xp.where(beyond, last, rank(each))) for each in (floor, floor + 1))
    # Past the end NumPy measures from the index -1. The neighbours are equal there, but the sign of a zero shows it.
    fraction = position.astype(FLOAT64) - xp.where(beyond & ~before, -1, below)
    if method == "midpoint":
        fraction = xp.where(position == floor, 0.0, 0.5)
    elif method == "averaged_inverted_cdf":
        fraction = xp.where(fraction == 0, 0.5, 1.0)
    return Neighbours(xp.maximum(below, 0), xp.maximum(above, 0), fraction.astype(position.dtype))
