"""The checks that the operations share: dtypes, numbers, per-axis tuples, the gradient's shape and channel order."""

import itertools
import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.primitives import accumulator
from baracuda._compiler.layout import Shape
from baracuda._routines.arguments import as_axis, as_choice, as_ints
from baracuda._routines.conversion import as_array, beside, cast
from baracuda.blas._arguments import as_operands
from baracuda.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError

FLOATS = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)


def check_float(array: DeviceArray, name: str) -> DeviceArray:
    if array.dtype not in FLOATS:
        raise DTypeError(
            f"{name} must be float16, bfloat16, float32 or float64, not {array.dtype}. Convert it with astype"
        )
    return array


def as_float(value: Any, name: str = "input") -> DeviceArray:
    return check_float(as_array(value), name)


def as_floats(*, required: int = 1, mixed: bool = False, **named: Any) -> list[Any]:
    """Return the arguments as floating arrays on one device. After the ``required`` ones, None stays None.

    All have the dtype of the first. With ``mixed``, the others may instead have the dtype in which it is computed.
    """
    for name in itertools.islice(named, required):
        if named[name] is None:
            raise ArgumentTypeError(f"{name} must be an array, not None")
    first, *others = arrays = as_operands(*named.values())
    leader, *names = named
    dtype = check_float(first, leader).dtype
    for name, each in zip(names, others, strict=True):
        if each is not None and each.dtype != dtype and not (mixed and each.dtype == accumulator(dtype)):
            raise DTypeError(f"{name} is {each.dtype}, but {leader} is {dtype}. Convert one with astype")
    return arrays


def as_gradient(grad: Any, shape: Shape, like: DeviceArray, name: str = "grad") -> DeviceArray:
    """Return the gradient of a result that has this shape, and the dtype and device of ``like``.

    A number on the host stands for an array full of it, so that a loss's gradient can be given as 1.
    """
    if type(grad) in (int, float) or isinstance(grad, np.integer | np.floating):
        grad = cast(beside(_as_real(grad, name), like), like.dtype)
        return grad._view(grad._layout.broadcast(shape)) if shape else grad
    grad = beside(grad, like)
    check_shape(grad, shape, name, "that of the result")
    if grad.dtype != like.dtype:
        raise DTypeError(f"{name} is {grad.dtype}, but the result is {like.dtype}. Convert it with astype")
    return grad


def check_shape(array: DeviceArray | None, shape: Shape, name: str, meaning: str = "") -> None:
    if array is not None and array.shape != shape:
        raise ShapeError(f"{name} must have shape {shape}{meaning and f' ({meaning})'}, not {array.shape}")


def widen(array: DeviceArray) -> DeviceArray:
    """Return the array in the dtype in which it is computed."""
    return array if array.dtype.itemsize > 2 else cast(array, FLOAT32)


def narrow(result: DeviceArray, dtype: DType) -> DeviceArray:
    """Round a result that was computed from widened arrays."""
    return result if result.dtype == dtype else cast(result, dtype)


def per_axis(value: Any, count: int, name: str, least: int = 0) -> Shape:
    """Return a whole number for each of ``count`` spatial axes, given one for all or one for each."""
    try:
        values = as_ints(value)
    except ArgumentTypeError:
        raise ArgumentTypeError(f"{name} must be an integer or a sequence of integers, not {value!r}") from None
    if len(values) not in (1, count):
        raise ArgumentError(f"{name} must be one integer, or {count} of them, not {value!r}")
    if min(values) < least or max(values) >= 1 << 31:
        raise ArgumentError(f"{name} must be at least {least} and below 2**31, not {value!r}")
    return values if len(values) == count else values * count


def as_number(value: Any, name: str, least: float = -math.inf, most: float = math.inf) -> float:
    """Return a real number on the host as a Python float, which does not widen the arrays that it meets."""
    if type(value) is not float:
        if not isinstance(value, numbers.Real | np.bool_) and not (hasattr(value, "dtype") and value.dtype in FLOATS):
            raise ArgumentTypeError(f"{name} must be a real number, not {type(value).__name__}")
        if getattr(value, "ndim", 0):
            raise ArgumentTypeError(f"{name} must be a real number, not an array of shape {value.shape}")
        value = _as_real(value, name)
    if not least <= value <= most:
        raise ArgumentError(f"{name} must be between {least} and {most}, not {value}")
    return value


def _as_real(number: Any, name: str) -> float:
    try:
        return float(number)
    except OverflowError:
        raise ArgumentError(f"{name} is too large for a float") from None


def as_skipped(skip: Any, names: Collection[str]) -> tuple[str, ...]:
    """Return the arguments whose gradients are not wanted, given the name of one, or a collection of names."""
    several = isinstance(skip, Collection) and not isinstance(skip, str)
    return tuple([as_choice(each, "skip", names) for each in (skip if several else (skip,))])


def one_axis(dim: Any, axis: Any, ndim: int, default: int = -1) -> int:
    """Return the axis that was given under PyTorch's name or under NumPy's."""
    if dim is not None and axis is not None:
        raise ArgumentTypeError("give dim or axis, not both")
    return as_axis(dim if dim is not None else default if axis is None else axis, ndim)


def channels_first(array: DeviceArray, channels_last: bool, axis: int = 1) -> DeviceArray:
    """Return a view of (N, ..., C) as (N, C, ...) if ``channels_last``. With no batch axis, ``axis`` is 0."""
    ndim = array.ndim
    if not channels_last or ndim <= axis + 1:
        return array
    return array.transpose((*range(axis), ndim - 1, *range(axis, ndim - 1)))


def channels_as_given(array: DeviceArray, channels_last: bool, axis: int = 1) -> DeviceArray:
    """Undo ``channels_first``."""
    ndim = array.ndim
    if not channels_last or ndim <= axis + 1:
        return array
    return array.transpose((*range(axis), *range(axis + 1, ndim), axis))
