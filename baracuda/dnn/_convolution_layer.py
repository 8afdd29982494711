"""A convolution with its bias and activation, forward and backward, in any number of dimensions."""

from collections.abc import Collection
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda.blas._arguments import as_flag
from baracuda.dnn._activation_table import ACTIVATIONS
from baracuda.dnn._arguments import (
    as_choice,
    as_floats,
    as_gradient,
    channels_as_given,
    channels_first,
    check_shape,
    narrow,
    widen,
)
from baracuda.dnn._convolution_geometry import leans_to_channels_last
from baracuda.dnn._convolution_problem import Steps, check_rank, geometry_of
from baracuda.dnn._convolving import arranged, convolve, dense
from baracuda.errors import ArgumentTypeError

Gradients = tuple[DeviceArray | None, DeviceArray | None, DeviceArray | None]
_ARRAYS = ("input", "weight", "bias")


class Layer:
    """One call's checked arguments. Within it, arrays have the shape (N, C, ...)."""

    def __init__(
        self, input: Any, weight: Any, bias: Any, steps: Steps, activation: Any, channels_last: Any, tf32: Any
    ) -> None:
        if weight is None:
            raise ArgumentTypeError("weight must be an array, not None")
        input, self.weight, self.bias = as_floats(input=input, weight=weight, bias=bias)
        self.activation = None if activation is None else as_choice(activation, "activation", ACTIVATIONS)
        self.given_last, self.tf32 = as_flag(channels_last, "channels_last"), as_flag(tf32, "tf32")
        self.rank = rank = len(steps.stride)
        check_rank(input._layout, rank, self.given_last)
        self.batched = input.ndim == rank + 2
        self.input = self._inward(input)
        self.geometry = geometry = geometry_of(self.input.shape, self.weight.shape, steps)
        self.transposed = steps.output_padding is not None
        self.shape = geometry.x if self.transposed else geometry.y
        check_shape(self.bias, self.shape[1:2], "bias", "one for each channel of the result")
        self.last = self.given_last or any(leans_to_channels_last(x._layout) for x in (self.input, self.weight))

    def forward(self) -> DeviceArray:
        result = self._linear()
        if self.activation is not None:
            result = ACTIVATIONS[self.activation].forward(widen(result))
        return self._outward(self._arranged(result))

    def backward(self, grad: Any, skip: Any) -> Gradients:
        skip = _as_skipped(skip)
        shape = (self.shape[0], *self.shape[2:], self.shape[1]) if self.given_last else self.shape
        grad = self._inward(as_gradient(grad, shape if self.batched else shape[1:], self.input))
        if self.activation is not None:
            grad = ACTIVATIONS[self.activation].backward(widen(grad), widen(self._linear()))
        grad = self._arranged(grad)
        of_input = of_weight = of_bias = None
        if "input" not in skip:
            of_input = (
                self._run("forward", grad, self.weight) if self.transposed else self._run("input", self.weight, grad)
            )
            of_input = self._outward(self._arranged(of_input))
        if "weight" not in skip:
            x, y = (grad, self.input) if self.transposed else (self.input, grad)
            of_weight = self._arranged(self._run("weight", x, y))
        if "bias" not in skip and self.bias is not None:
            of_bias = narrow(widen(grad).sum((0, *range(2, self.rank + 2))), grad.dtype)
        return of_input, of_weight, of_bias

    def _linear(self) -> DeviceArray:
        """Return what the activation is applied to, which may be wider than the operands."""
        x, w = self.input, self.weight
        result = self._run("input", w, x) if self.transposed else self._run("forward", x, w)
        if self.bias is None:
            return result
        return widen(result) + widen(self.bias).reshape(self.shape[1:2] + (1,) * self.rank)

    def _run(self, direction: str, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        return convolve(direction, a, b, self.geometry, self.last, self.tf32)

    def _arranged(self, array: DeviceArray) -> DeviceArray:
        return arranged(array, dense(array._layout.engine, self.input.dtype, array.shape, self.last))

    def _inward(self, array: DeviceArray) -> DeviceArray:
        return channels_first(array if self.batched else array[None], self.given_last)

    def _outward(self, array: DeviceArray) -> DeviceArray:
        array = channels_as_given(array, self.given_last)
        return array if self.batched else array[0]


def _as_skipped(skip: Any) -> list[str]:
    if not isinstance(skip, Collection):
        raise ArgumentTypeError(f"skip must be one of the names {_ARRAYS}, or several of them, not {skip!r}")
    return [as_choice(name, "skip", _ARRAYS) for name in ([skip] if isinstance(skip, str) else skip)]
