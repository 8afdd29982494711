"""The fully connected layer."""

import math
from collections.abc import Collection
from typing import Any

from baracuda import blas
from baracuda._array.core import DeviceArray
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Shape
from baracuda.dnn._arguments import as_floats, as_gradient, as_skipped, check_shape, narrow, widen
from baracuda.dnn._results import over, owning, with_gaps
from baracuda.errors import ShapeError


@replayed
def linear(input: Any, weight: Any, bias: Any = None) -> DeviceArray:
    """Return ``input @ weight.T + bias``, for shapes (..., in), (out, in) and (out,)."""
    x, weight, bias = as_floats(input=input, weight=weight, bias=bias, required=2)
    shape = _result_shape(x, weight, bias)
    return owning(blas.matmul(_rows(x), weight.T, bias=bias).reshape(shape))


def linear_backward(
    grad: Any, input: Any, weight: Any, bias: Any = None, *, skip: str | Collection[str] = ()
) -> tuple[Any, ...]:
    """Return the gradients of the input, weight and bias. One that ``skip`` names, or that is not given, is None."""
    skip = as_skipped(skip, ("input", "weight", "bias"))
    wanted = "input" not in skip, "weight" not in skip, "bias" not in skip and bias is not None
    return with_gaps(_backward(grad, input, weight, bias, *wanted), *wanted)


@replayed
def _backward(
    grad: Any, input: Any, weight: Any, bias: Any, of_input: bool, of_weight: bool, of_bias: bool
) -> tuple[DeviceArray, ...]:
    x, weight, bias = as_floats(input=input, weight=weight, bias=bias, required=2)
    grad = _rows(as_gradient(grad, _result_shape(x, weight, bias), x))
    gradients = []
    if of_input:
        gradients.append(blas.matmul(grad, weight).reshape(x.shape))
    if of_weight:
        gradients.append(blas.matmul(grad.T, _rows(x)))
    if of_bias:
        gradients.append(narrow(over(widen(grad), (0,)), x.dtype).reshape(bias.shape))
    return tuple(map(owning, gradients))


def _rows(array: DeviceArray) -> DeviceArray:
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])


def _result_shape(x: DeviceArray, weight: DeviceArray, bias: DeviceArray | None) -> Shape:
    if not x.ndim or weight.shape[1:] != x.shape[-1:]:
        raise ShapeError(f"input and weight must have shapes (..., in) and (out, in), not {x.shape} and {weight.shape}")
    check_shape(bias, weight.shape[:1], "bias", "one for each row of weight")
    return x.shape[:-1] + weight.shape[:1]
