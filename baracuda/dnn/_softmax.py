"""Softmax along one axis, with its gradients."""

from typing import Any

from baracuda import special
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Shape
from baracuda._routines.conversion import as_array, cast
from baracuda.dnn._arguments import as_float, as_gradient, check_float, narrow, one_axis, widen
from baracuda.dnn._results import over
from baracuda.errors import ArgumentTypeError


@replayed
def softmax(input: Any, dim: int | None = None, *, dtype: Any = None, axis: int | None = None) -> DeviceArray:
    """Return ``exp(input)`` over its sum along an axis, which for a vector or a matrix is by default the last.

    Given ``dtype``, the input is first cast to it.
    """
    x, axes = _checked(input, dim, axis, dtype)
    return special.softmax(x, axes) if x.size else copy(x)


@replayed
def log_softmax(input: Any, dim: int | None = None, *, dtype: Any = None, axis: int | None = None) -> DeviceArray:
    """Return the logarithm of ``softmax``, accurately even where that underflows."""
    x, axes = _checked(input, dim, axis, dtype)
    return special.log_softmax(x, axes) if x.size else copy(x)


@replayed
def softmax_backward(
    grad: Any, input: Any, dim: int | None = None, *, dtype: Any = None, axis: int | None = None
) -> DeviceArray:
    """Return the gradient of the input of ``softmax``."""
    input = as_float(input)
    grad, y, axes = _for_backward(grad, input, dim, axis, dtype)
    return narrow(y * (grad - over(grad * y, axes)), input.dtype)


@replayed
def log_softmax_backward(
    grad: Any, input: Any, dim: int | None = None, *, dtype: Any = None, axis: int | None = None
) -> DeviceArray:
    """Return the gradient of the input of ``log_softmax``."""
    input = as_float(input)
    grad, y, axes = _for_backward(grad, input, dim, axis, dtype)
    return narrow(grad - y * over(grad, axes), input.dtype)


def _checked(input: Any, dim: Any, axis: Any, dtype: Any) -> tuple[DeviceArray, Shape]:
    x = as_array(input)
    x = check_float(x if dtype is None else cast(x, dtype, copy=False), "input")
    if dim is None and axis is None and x.ndim > 2:
        # PyTorch guesses, with a warning, an axis that is not the last.
        raise ArgumentTypeError(f"say along which axis of shape {x.shape} to take the softmax, such as dim=-1")
    along = one_axis(dim, axis, max(x.ndim, 1))
    return x, (along,) if x.ndim else ()


def _for_backward(grad: Any, input: Any, dim: Any, axis: Any, dtype: Any) -> tuple[DeviceArray, DeviceArray, Shape]:
    """Return the gradient and the softmax, both widened, and the axes."""
    x, axes = _checked(input, dim, axis, dtype)
    return widen(as_gradient(grad, x.shape, x)), special.softmax(widen(x), axes) if x.size else widen(x), axes
