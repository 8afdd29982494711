"""The elements from which a point is interpolated along one axis, and their weights."""

from typing import Any, NamedTuple

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs as u
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda.dtypes import INT32, INT64

Array = DeviceArray

TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4}
PADDINGS = ("zeros", "border", "reflection")

_SHARPNESS = -0.75  # of the cubic, as in OpenCV and PyTorch
_FAR = 2.0**30  # a coordinate is cut down to this, so that no infinity reaches the weights


class Rule(NamedTuple):
    mode: str
    padding: str
    align_corners: bool


class Taps(NamedTuple):
    """Each array has a last axis for the taps."""

    places: Array  # -1 for a tap that is outside
    weights: Array | None  # None for the nearest element
    slopes: Array | None  # of the weights, along the coordinate


def taps(coordinates: Array, length: int, rule: Rule) -> Taps:
    """The coordinates run from -1 to 1, and have a last axis of length one. NaN counts as -1."""
    coordinates = u.minimum(u.maximum(where(u.isnan(coordinates), -1.0, coordinates), -_FAR), _FAR)
    slope: Any = (length - rule.align_corners) / 2
    point = (coordinates + 1) * slope
    if not rule.align_corners:
        point = point - 0.5
    if rule.mode != "bicubic":
        point, slope = _brought_inside(point, length, rule, slope)
    if rule.mode == "nearest":
        return Taps(_places(u.rint(point), length), None, None)

    count = TAPS[rule.mode]
    offsets = cast(primitives.positions(point._layout.engine, (count,)), point.dtype) - (count // 2 - 1)
    whole = u.floor(point)
    distance, places = abs(point - whole - offsets), whole + offsets
    steepness: Any
    if rule.mode == "bilinear":
        weights, steepness = 1 - distance, -1.0
    else:
        places, _ = _brought_inside(places, length, rule, None)
        a, d, near = _SHARPNESS, distance, abs(offsets - 0.5) < 1
        weights = where(near, (d * (a + 2) - (a + 3)) * d * d + 1, (d - 1) * u.square(d - 2) * a)
        steepness = where(near, (d * (3 * a + 6) - (2 * a + 6)) * d, (d - 2) * (d * 3 - 4) * a)
    return Taps(_places(places, length), weights, u.sign(0.5 - offsets) * steepness * slope)


def _places(whole: Array, length: int) -> Array:
    # Compared as integers, since a float32 does not hold every length.
    dtype = INT32 if length < _FAR else INT64
    places = cast(u.minimum(u.maximum(whole, -1.0), 2.0 * length), dtype)
    return where(places < length, places, -1)


def _brought_inside(point: Array, length: int, rule: Rule, slope: Any) -> tuple[Array, Any]:
    """Apply the padding rule to points, and to their slope unless that is None."""
    if rule.padding == "zeros":
        return point, slope
    last = length - 1.0
    if rule.padding == "reflection" and length > 1:
        low, span = (0.0, last) if rule.align_corners else (-0.5, float(length))
        turn = u.fmod(abs(point - low), 2 * span)
        back = turn >= span
        if slope is not None:
            slope = where(back != (point < low), -slope, point.dtype.type(slope))
        point = where(back, 2 * span - turn, turn) + low
    if slope is not None:
        slope = cast((point > 0) & (point < last), point.dtype) * slope
    return u.minimum(u.maximum(point, 0.0), last), slope
