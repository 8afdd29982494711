"""The matrices of warps. They act on points ``(x, y)``, where a pixel's centre has whole coordinates, as in OpenCV.

Inside, a matrix is nested lists whose entries are numbers, ndarrays or DeviceArrays, so that one formula serves a
single matrix, a batch, and a batch on the device.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines.conversion import as_arrays, cast, on_host
from baracuda._routines.joining import stack
from baracuda._routines.manipulation import broadcast_arrays
from baracuda.dtypes import FLOAT64
from baracuda.errors import ArgumentError, ShapeError, SingularError
from baracuda.image._parameters import Numbers, as_numbers

Matrix = Sequence[Sequence[Any]]
_AFFINE_ROW = (0.0, 0.0, 1.0)


def get_rotation_matrix_2d(center: Any, angle: Any, scale: Any = 1.0) -> Numbers:
    """Return the (2, 3) matrix that turns by ``angle`` degrees anticlockwise about ``center=(x, y)``, and scales.

    Any argument may have an entry for each of N matrices. The result is an ndarray unless one is on a device.
    """
    x, y, angle, scale = together(*as_centre(center), per_matrix(angle, "angle"), per_matrix(scale, "scale"))
    cosine, sine = turn(angle)
    return packed(about(cosine * scale, sine * scale, (x, y), (x, y))[:2])


def get_affine_transform(source: Any, destination: Any) -> Numbers:
    """Return the (2, 3) matrix that takes three points ``(x, y)`` to three others; or (N, 2, 3), given (N, 3, 2)."""
    start, end = _points(source, destination, 3)
    columns = [[*(point[0] for point in start)], [*(point[1] for point in start)], [1.0] * 3]
    wanted = [[point[axis] for point in end] for axis in (0, 1)]
    return packed(_product(wanted, inverted(columns, "the three source points lie on a line")))


def get_perspective_transform(source: Any, destination: Any) -> Numbers:
    """Return the (3, 3) matrix that takes four points ``(x, y)`` to four others; or (N, 3, 3), given (N, 4, 2)."""
    start, end = _points(source, destination, 4)
    back = inverted(_from_basis(start, "source"), "three of the source points lie on a line")
    matrix = _product(_from_basis(end, "destination"), back)
    last = matrix[2][2]
    last = last + (last == 0)  # the scale is free, and by custom this entry is one
    return packed([[entry / last for entry in row] for row in matrix])


def invert_affine_transform(matrix: Any) -> Numbers:
    """Return the inverse of a (2, 3) matrix, or of each of (N, 2, 3)."""
    return packed(inverted(as_matrix(matrix, False))[:2])


def _finite(value: Any, name: str) -> Numbers:
    numbers = as_numbers(value, name)
    if isinstance(numbers, DeviceArray):
        return cast(numbers, FLOAT64, copy=False)
    if not np.isfinite(numbers).all():
        raise ArgumentError(f"{name} must be finite, not {numbers.tolist()}")
    return numbers


def per_matrix(value: Any, name: str) -> Any:
    """Return one float, or a float64 vector where it is."""
    if type(value) is float and math.isfinite(value):
        return value
    numbers = _finite(value, name)
    if numbers.ndim > 1:
        raise ShapeError(f"{name} must be a number or have shape (N,), not {numbers.shape}")
    return numbers if numbers.ndim or isinstance(numbers, DeviceArray) else float(numbers)


def as_centre(center: Any) -> list[Any]:
    """Return x and y, each as ``per_matrix`` does."""
    centre = as_numbers(center, "center")
    if centre.ndim not in (1, 2) or centre.shape[-1] != 2:
        raise ShapeError(f"center must be (x, y) or have shape (N, 2), not {centre.shape}")
    return [per_matrix(centre[..., axis], "center") for axis in (0, 1)]


def together(*values: Any) -> list[Any]:
    """Return numbers and vectors that can meet in arithmetic: of one length, and all on a device if any is."""
    lengths = {len(each) for each in values if getattr(each, "ndim", 0)} - {1}
    if len(lengths) > 1:
        raise ShapeError(f"the arguments have entries for different numbers of images: {sorted(lengths)}")
    if any(isinstance(each, DeviceArray) for each in values):
        return as_arrays(*values)
    return [each if getattr(each, "ndim", 0) else float(each) for each in values]


def turn(degrees: Any) -> tuple[Any, Any]:
    """Return the cosine and the sine, which are exact at right angles."""
    radians = degrees % 360 * (math.pi / 180)
    cosine, sine = (
        (math.cos(radians), math.sin(radians)) if type(radians) is float else (np.cos(radians), np.sin(radians))
    )
    return cosine * (degrees % 180 != 90), sine * (degrees % 180 != 0)


def about(cosine: Any, sine: Any, start: tuple[Any, Any], end: tuple[Any, Any]) -> Matrix:
    """Return the matrix that turns anticlockwise, with y downwards, and takes the point ``start`` to ``end``."""
    x, y = start
    return [
        [cosine, sine, end[0] - cosine * x - sine * y],
        [-sine, cosine, end[1] + sine * x - cosine * y],
        _AFFINE_ROW,
    ]


def as_matrix(value: Any, perspective: bool) -> Matrix:
    numbers = _finite(value, "matrix")
    if numbers.ndim not in (2, 3) or numbers.shape[-2:] not in ((2, 3), (3, 3)):
        count = 2 + perspective
        raise ShapeError(f"matrix must have shape ({count}, 3) or (N, {count}, 3), not {numbers.shape}")
    if numbers.shape[-2] == 3 and not perspective:
        # On a device, this waits. Dropping the row unseen would give a wrong picture.
        if not np.allclose(on_host(numbers[..., 2, :]), _AFFINE_ROW, rtol=0, atol=1e-9):
            raise ArgumentError("the last row of an affine matrix must be (0, 0, 1). For others, use warp_perspective")
        numbers = numbers[..., :2, :]
    rows = _entries(numbers)
    return rows if len(rows) == 3 else [*rows, _AFFINE_ROW]


def _entries(numbers: Numbers) -> Matrix:
    if numbers.ndim == 2 and isinstance(numbers, np.ndarray):
        return numbers.tolist()
    return [[numbers[..., i, j] for j in range(numbers.shape[-1])] for i in range(numbers.shape[-2])]


def packed(matrix: Matrix) -> Numbers:
    entries = [entry for row in matrix for entry in row]
    device = next((each for each in entries if isinstance(each, DeviceArray)), None)
    if device is None:
        flat: Any = np.stack(np.broadcast_arrays(*entries), -1) + 0.0  # which leaves no negative zeros
    else:
        # A number rides on an array that is there already, since an upload for each would cost more.
        zero = cast(device != device, FLOAT64) * 0
        flat = stack(broadcast_arrays(*[each if getattr(each, "ndim", 0) else each + zero for each in entries]), -1)
    return flat.reshape(*flat.shape[:-1], len(matrix), 3)


def inverted(m: Matrix, complaint: str = "the matrix has no inverse") -> Matrix:
    """On a device, a singular matrix gives infinities and NaNs, since refusing it would take a wait."""
    turns = ((1, 2), (2, 0), (0, 1))
    adjugate = [[m[a][c] * m[b][d] - m[a][d] * m[b][c] for a, b in turns] for c, d in turns]
    determinant = sum(m[0][i] * adjugate[i][0] for i in range(3))
    _check_nonzero(determinant, complaint)
    return [[entry / determinant for entry in row] for row in adjugate]


def _check_nonzero(value: Any, complaint: str) -> None:
    if value == 0 if type(value) is float else not isinstance(value, DeviceArray) and not value.all():
        raise SingularError(complaint)


def _product(a: Matrix, b: Matrix) -> Matrix:
    return [[row[0] * b[0][j] + row[1] * b[1][j] + row[2] * b[2][j] for j in range(3)] for row in a]


def _points(source: Any, destination: Any, count: int) -> list[Matrix]:
    both = [_finite(source, "source"), _finite(destination, "destination")]
    shapes = [each.shape for each in both]
    if any(len(shape) not in (2, 3) or shape[-2:] != (count, 2) for shape in shapes):
        raise ShapeError(f"the points must have shape ({count}, 2) or (N, {count}, 2), not {shapes[0]} and {shapes[1]}")
    together(*[each[..., 0, 0] for each in both if each.ndim == 3])
    if any(isinstance(each, DeviceArray) for each in both):
        both = [*as_arrays(*both)]
    return [_entries(each) for each in both]


def _from_basis(points: Matrix, name: str) -> Matrix:
    """Return the matrix that takes the three axes, and (1, 1, 1), to four points."""
    complaint = f"three of the {name} points lie on a line"
    columns = [[point[0] for point in points[:3]], [point[1] for point in points[:3]], [1.0] * 3]
    scales = [row[0] * points[3][0] + row[1] * points[3][1] + row[2] for row in inverted(columns, complaint)]
    _check_nonzero(scales[0] * scales[1] * scales[2], complaint)
    return [[entry * scale for entry, scale in zip(row, scales, strict=True)] for row in columns]
