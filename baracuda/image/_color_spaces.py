"""The formulas that take red, green and blue planes to other colour spaces and back, with OpenCV's constants.

Planes are floats. ``top`` is the value of white in R, G and B. Hue is in sixths of a turn, from 0 to 6.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs as u
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda.dtypes import INT32, kind
from baracuda.image._pixels import clamp, ratio, widen

Planes = Sequence[DeviceArray]

# The shares of red and of blue in luma.
STANDARDS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
RGB_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
XYZ_TO_RGB = np.linalg.inv(RGB_TO_XYZ)
_D65 = RGB_TO_XYZ.sum(axis=1)
_WHITE_U, _WHITE_V = (_D65[:2] * (4, 9) / (_D65 @ (1, 15, 3))).tolist()
_LUMA_BITS = 15
_KNEE = 6 / 29  # below this, CIE lightness is a straight line


def mix(matrix: Any, planes: Planes, offsets: Any = None) -> list[DeviceArray]:
    """Multiply each pixel by a matrix on the host, whose numbers become arguments of the kernel."""
    mixed = []
    for number, row in enumerate(np.asarray(matrix).tolist()):
        first, *others = (plane * weight for plane, weight in zip(planes, row, strict=True))
        total = sum(others, first)
        mixed.append(total if offsets is None else total + float(offsets[number]))
    return mixed


def luma_weights(standard: str) -> np.ndarray:
    red, blue = STANDARDS[standard]
    return np.array([red, 1 - red - blue, blue])


def luma(rgb: Planes, standard: str = "bt601") -> DeviceArray:
    """Return grey. Planes of integers give int32, by OpenCV's fixed point, which needs no slow conversions."""
    weights = luma_weights(standard)
    if kind(rgb[0].dtype) == "f":
        return mix([weights], [widen(each) for each in rgb])[0]
    fixed = np.rint(weights * (1 << _LUMA_BITS)).astype(int)
    fixed[2] = (1 << _LUMA_BITS) - fixed[:2].sum()
    return (mix([fixed], [cast(each, INT32) for each in rgb])[0] + (1 << _LUMA_BITS - 1)) >> _LUMA_BITS


def difference_matrix(standard: str, blue_gain: float, red_gain: float) -> np.ndarray:
    """Return the matrix that gives Y, and these multiples of B - Y and R - Y."""
    weights = luma_weights(standard)
    return np.array([weights, blue_gain * ((0, 0, 1) - weights), red_gain * ((1, 0, 0) - weights)])


def ycbcr_matrix(standard: str) -> np.ndarray:
    red, blue = STANDARDS[standard]
    return difference_matrix(standard, 0.5 / (1 - blue), 0.5 / (1 - red))


def luma_chroma_matrices(space: str, standard: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrices from RGB to "yuv" or "ycrcb", and back."""
    red, blue = STANDARDS[standard]
    if standard != "bt601":
        analogue = difference_matrix(standard, 0.436 / (1 - blue), 0.615 / (1 - red))
        forward = analogue if space == "yuv" else ycbcr_matrix(standard)[[0, 2, 1]]
        return forward, np.linalg.inv(forward)
    # OpenCV keeps three decimals of each, which shows in 16 bits.
    if space == "yuv":
        return difference_matrix(standard, 0.492, 0.877), np.array([[1, 0, 1.14], [1, -0.395, -0.581], [1, 2.032, 0]])
    backward = np.array([[1, 1.403, 0], [1, -0.714, -0.344], [1, 0, 1.773]])
    return difference_matrix(standard, 0.564, 0.713)[[0, 2, 1]], backward


def hue_and_extremes(rgb: Planes) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
    """Return the hue, from -1 to 5, and the least and the greatest of the planes."""
    red, green, blue = rgb
    least, greatest = u.minimum(u.minimum(red, green), blue), u.maximum(u.maximum(red, green), blue)
    spread = greatest - least
    others = where(greatest == green, blue - red + 2 * spread, red - green + 4 * spread)
    return ratio(where(greatest == red, green - blue, others), spread), least, greatest


def from_hue(hue: DeviceArray, greatest: DeviceArray, spread: DeviceArray) -> list[DeviceArray]:
    """Return the planes that have this hue, which may be any number, this greatest value and this range."""
    hue = hue - 6 * u.floor(hue * (1 / 6))
    distances = 3 - abs(hue - 3), abs(hue - 2), abs(hue - 4)  # round the circle, as far as it matters
    return [greatest - spread * clamp(each - 1, 0, 1) for each in distances]


def _linear_light(rgb: Planes, top: float) -> list[DeviceArray]:
    units = [clamp(each * (1 / top), 0, 1) for each in rgb]
    return [where(each <= 0.04045, each * (1 / 12.92), _power((each + 0.055) * (1 / 1.055), 2.4)) for each in units]


def _encoded(linear: Planes, top: float) -> list[DeviceArray]:
    units = [clamp(each, 0, 1) for each in linear]
    return [where(each <= 0.0031308, each * 12.92, 1.055 * _power(each, 1 / 2.4) - 0.055) * top for each in units]


def _power(base: DeviceArray, exponent: float) -> DeviceArray:
    """For a base from 0 to 1 this is within a few roundings of ``**``, in less than half of the instructions."""
    return u.exp2(u.log2(base) * exponent)


def _compressed(values: DeviceArray) -> DeviceArray:
    return where(values > _KNEE**3, u.cbrt(values), values * (1 / (3 * _KNEE**2)) + 4 / 29)


def _expanded(values: DeviceArray) -> DeviceArray:
    return where(values > _KNEE, values * values * values, (values - 4 / 29) * (3 * _KNEE**2))


def to_lab(rgb: Planes, top: float) -> list[DeviceArray]:
    x, y, z = map(_compressed, mix(RGB_TO_XYZ / _D65[:, None], _linear_light(rgb, top)))
    return [116 * y - 16, 500 * (x - y), 200 * (y - z)]


def from_lab(lab: Planes, top: float) -> list[DeviceArray]:
    y = (lab[0] + 16) * (1 / 116)
    xyz = [_expanded(each) for each in (y + lab[1] * (1 / 500), y, y - lab[2] * (1 / 200))]
    return _encoded(mix(XYZ_TO_RGB * _D65, xyz), top)


def to_luv(rgb: Planes, top: float) -> list[DeviceArray]:
    x, y, total = mix([*RGB_TO_XYZ[:2], (1, 15, 3) @ RGB_TO_XYZ], _linear_light(rgb, top))
    lightness, share = 116 * _compressed(y) - 16, ratio(1, total)
    return [lightness, 13 * lightness * (4 * x * share - _WHITE_U), 13 * lightness * (9 * y * share - _WHITE_V)]


def from_luv(luv: Planes, top: float) -> list[DeviceArray]:
    y, scale = _expanded((luv[0] + 16) * (1 / 116)), 13 * luv[0]
    first, second = luv[1] + scale * _WHITE_U, luv[2] + scale * _WHITE_V
    # As in OpenCV, the bound keeps colours that do not exist finite.
    share = y * clamp(0.25 / second, -0.25, 0.25)
    return _encoded(mix(XYZ_TO_RGB, [9 * first * share, y, (12 * scale - 3 * first - 20 * second) * share]), top)
