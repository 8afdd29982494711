"""A convolution with its bias and activation, forward and backward, in any number of dimensions."""

import functools
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.primitives import conformed
from baracuda._routines.arguments import as_choice, as_flag
from baracuda.dnn._activation_table import ACTIVATIONS
from baracuda.dnn._arguments import (
    as_floats,
    as_gradient,
    as_skipped,
    channels_as_given,
    channels_first,
    check_shape,
    narrow,
    widen,
)
from baracuda.dnn._convolution import cuda
from baracuda.dnn._convolution.directions import convolve, dense
from baracuda.dnn._convolution.geometry import leans_to_channels_last
from baracuda.dnn._convolution.problem import as_steps, as_transposed_steps, check_rank, geometry_of
from baracuda.dnn._cudnn.execution import has_cudnn
from baracuda.dnn._options import get_options
from baracuda.dnn._results import owning
from baracuda.dnn._saved import Arrays, Saved, Settings, recall
from baracuda.dnn._shortcuts import Results, repeated

Gradients = tuple[Any, ...]


def forward(input: Any, weight: Any, bias: Any, settings: tuple[Any, ...], save: bool) -> Any:
    """The settings are ``_Layer``'s other arguments, as the caller gave them."""
    if not save:
        return repeated(_forward, (input, weight, bias), settings)[0]
    result, product = repeated(_saving, (input, weight, bias), settings)
    return result, Saved(*_Layer(input, weight, bias, *settings).identity(), () if product is None else (product,))


def backward(
    grad: Any, input: Any, weight: Any, bias: Any, settings: tuple[Any, ...], skip: Any, saved: Saved | None
) -> Gradients:
    work = () if saved is None else recall(saved, *_Layer(input, weight, bias, *settings).identity()).work
    return repeated(_backward, (input, weight, bias, grad, work[0] if work else None), (skip, *settings))


def _forward(*arguments: Any) -> Results:
    layer = _Layer(*arguments)
    product = layer.product()
    return (layer.finished(product if layer.fused else layer.activated(product)),)


def _saving(*arguments: Any) -> Results:
    layer = _Layer(*arguments)
    product = layer.product()
    return layer.finished(layer.activated(product)), None if layer.activation is None else owning(product)


def _backward(
    input: Any, weight: Any, bias: Any, grad: Any, product: DeviceArray | None, skip: Any, *settings: Any
) -> Results:
    layer, skip = _Layer(input, weight, bias, *settings), as_skipped(skip, ("input", "weight", "bias"))
    grad = layer.before_activation(grad, product)
    return (
        None if "input" in skip else layer.input_gradient(grad),
        None if "weight" in skip else layer.weight_gradient(grad),
        None if "bias" in skip or bias is None else layer.bias_gradient(grad),
    )


class _Layer:
    """One call's checked arguments. Within it, arrays have the shape (N, C, ...)."""

    def __init__(
        self, input: Any, weight: Any, bias: Any, activation: Any, channels_last: Any, tf32: Any, *given_steps: Any
    ) -> None:
        """The last arguments are those of ``as_steps``, or with one more, of ``as_transposed_steps``."""
        input, self.weight, self.bias = as_floats(input=input, weight=weight, bias=bias, required=2)
        self.transposed = len(given_steps) > 5
        steps = as_transposed_steps(*given_steps) if self.transposed else as_steps(*given_steps)
        self.activation = None if activation is None else as_choice(activation, "activation", ACTIVATIONS)
        self.given_last, self.tf32 = as_flag(channels_last, "channels_last"), as_flag(tf32, "tf32")
        self.rank = rank = len(steps.stride)
        check_rank(input._layout, rank, self.given_last)
        self.batched = input.ndim == rank + 2
        self.input = self._inward(input)
        self.geometry = geometry = geometry_of(self.input.shape, self.weight.shape, steps)
        self.shape = geometry.x if self.transposed else geometry.y
        check_shape(self.bias, self.shape[1:2], "bias", "one for each channel of the result")
        self.last = self.given_last or any(leans_to_channels_last(x._layout) for x in (self.input, self.weight))

    @functools.cached_property
    def fused(self) -> cuda.Method | None:
        """The way, if there is one, in which cuDNN also adds the bias and applies the activation."""
        x, engine = self.input, self.input._layout.engine
        if self.bias is None or self.activation not in (None, "relu") or self.transposed:
            return None
        if not (has_cudnn(engine) and self.last and x.size and self.weight.size):
            return None
        return cuda.fused_method(engine, self.geometry, x.dtype, self.activation == "relu", self.tf32, get_options())

    def identity(self) -> tuple[Settings, Arrays]:
        name, fused = f"conv{'_transpose' * self.transposed}{self.rank}d", self.fused is not None
        return (name, self.geometry, self.activation, self.activation and fused), (self.input, self.weight, self.bias)

    def product(self) -> DeviceArray:
        """Return the convolution, which may be wider than the operands.

        If ``fused``, it is the whole result. ReLU and its gradient give the same for that as for what came before.
        """
        x, w = self.input, self.weight
        if self.fused:
            return self.fused.run(x, w, "forward", x.shape, self.bias)
        return self._run("input", w, x) if self.transposed else self._run("forward", x, w)

    def activated(self, product: DeviceArray) -> DeviceArray:
        linear = self._biased(product)
        return linear if self.activation is None else ACTIVATIONS[self.activation].forward(widen(linear))

    def finished(self, result: DeviceArray) -> DeviceArray:
        """Return a new array of (N, C, ...) with the dtype, axes and order in memory that the caller expects."""
        result = channels_as_given(self._arranged(result), self.given_last)
        return owning(result if self.batched else result[0])

    def before_activation(self, grad: Any, product: DeviceArray | None) -> DeviceArray:
        """Return the gradient of the product, given the caller's."""
        shape = (self.shape[0], *self.shape[2:], self.shape[1]) if self.given_last else self.shape
        grad = self._inward(as_gradient(grad, shape if self.batched else shape[1:], self.input))
        if self.activation is not None:
            linear = self._biased(self.product() if product is None else product)
            grad = ACTIVATIONS[self.activation].backward(widen(grad), widen(linear))
        return self._arranged(grad)

    def input_gradient(self, grad: DeviceArray) -> DeviceArray:
        result = self._run("forward", grad, self.weight) if self.transposed else self._run("input", self.weight, grad)
        return self.finished(result)

    def weight_gradient(self, grad: DeviceArray) -> DeviceArray:
        x, y = (grad, self.input) if self.transposed else (self.input, grad)
        return owning(self._arranged(self._run("weight", x, y)))

    def bias_gradient(self, grad: DeviceArray) -> DeviceArray:
        return narrow(widen(grad).sum((0, *range(2, self.rank + 2))), grad.dtype)

    def _biased(self, product: DeviceArray) -> DeviceArray:
        if self.bias is None or self.fused:
            return product
        return widen(product) + widen(self.bias).reshape(self.shape[1:2] + (1,) * self.rank)

    def _run(self, direction: str, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        return convolve(direction, a, b, self.geometry, self.last, self.tf32)

    def _arranged(self, array: DeviceArray) -> DeviceArray:
        return conformed(array, dense(array._layout.engine, self.input.dtype, array.shape, self.last))

    def _inward(self, array: DeviceArray) -> DeviceArray:
        return channels_first(array if self.batched else array[None], self.given_last)
