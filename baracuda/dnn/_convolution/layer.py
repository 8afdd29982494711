"""A convolution with its bias and activation, forward and backward, in any number of dimensions."""

from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda.blas._arguments import as_flag
from baracuda.blas._replay import replayed
from baracuda.dnn._activation_table import ACTIVATIONS
from baracuda.dnn._arguments import (
    as_choice,
    as_floats,
    as_gradient,
    as_skipped,
    channels_as_given,
    channels_first,
    check_shape,
    narrow,
    widen,
)
from baracuda.dnn._convolution.directions import arranged, convolve, dense
from baracuda.dnn._convolution.geometry import leans_to_channels_last
from baracuda.dnn._convolution.problem import as_steps, as_transposed_steps, check_rank, geometry_of
from baracuda.dnn._options import Options, get_options
from baracuda.dnn._results import owning, with_gaps
from baracuda.dnn._saved import Saved, contents
from baracuda.errors import ArgumentTypeError

Gradients = tuple[Any, Any, Any]


class Call(NamedTuple):
    """A function's arguments as they were given, so that a repeated call is replayed without checking them again."""

    input: Any
    weight: Any
    bias: Any
    steps: tuple[Any, ...]  # the arguments of ``as_steps``, or with one more, of ``as_transposed_steps``
    activation: Any
    channels_last: Any
    tf32: Any

    def forward(self, save: bool) -> Any:
        if not save:
            return _forward(self, get_options())
        result, *kept = _saving(self, get_options())
        return result, Saved(_Layer(self).signature(), *kept)

    def backward(self, grad: Any, skip: Any, saved: Saved | None) -> Gradients:
        skip = as_skipped(skip, ("input", "weight", "bias"))
        wanted = "input" not in skip, "weight" not in skip, "bias" not in skip and self.bias is not None
        kept = () if saved is None else contents(saved, _Layer(self).signature())
        return with_gaps(_backward(self, get_options(), grad, *wanted, *kept), *wanted)


# These take the options only because what they record depends on them.


@replayed
def _forward(call: Call, options: Options) -> DeviceArray:
    layer = _Layer(call)
    return layer.finished(layer.product())


@replayed
def _saving(call: Call, options: Options) -> tuple[DeviceArray, ...]:
    layer = _Layer(call)
    product = layer.product()
    return (layer.finished(product),) if layer.activation is None else (layer.finished(product), owning(product))


@replayed
def _backward(
    call: Call,
    options: Options,
    grad: Any,
    of_input: bool,
    of_weight: bool,
    of_bias: bool,
    product: DeviceArray | None = None,
) -> tuple[DeviceArray, ...]:
    layer = _Layer(call)
    grad = layer.before_activation(grad, product)
    steps = (of_input, layer.input_gradient), (of_weight, layer.weight_gradient), (of_bias, layer.bias_gradient)
    return tuple([owning(gradient(grad)) for wanted, gradient in steps if wanted])


class _Layer:
    """One call's checked arguments. Within it, arrays have the shape (N, C, ...)."""

    def __init__(self, call: Call) -> None:
        if call.weight is None:
            raise ArgumentTypeError("weight must be an array, not None")
        input, self.weight, self.bias = as_floats(input=call.input, weight=call.weight, bias=call.bias)
        self.transposed = len(call.steps) > 5
        steps = as_transposed_steps(*call.steps) if self.transposed else as_steps(*call.steps)
        self.activation = None if call.activation is None else as_choice(call.activation, "activation", ACTIVATIONS)
        self.given_last, self.tf32 = as_flag(call.channels_last, "channels_last"), as_flag(call.tf32, "tf32")
        self.rank = rank = len(steps.stride)
        check_rank(input._layout, rank, self.given_last)
        self.batched = input.ndim == rank + 2
        self.input = self._inward(input)
        self.geometry = geometry = geometry_of(self.input.shape, self.weight.shape, steps)
        self.shape = geometry.x if self.transposed else geometry.y
        check_shape(self.bias, self.shape[1:2], "bias", "one for each channel of the result")
        self.last = self.given_last or any(leans_to_channels_last(x._layout) for x in (self.input, self.weight))

    def signature(self) -> tuple[Any, ...]:
        name = f"conv{'_transpose' * self.transposed}{self.rank}d"
        return name, self.input.device, self.input.dtype, self.geometry, self.activation

    def product(self) -> DeviceArray:
        """Return the convolution alone, which may be wider than the operands."""
        x, w = self.input, self.weight
        return self._run("input", w, x) if self.transposed else self._run("forward", x, w)

    def finished(self, product: DeviceArray) -> DeviceArray:
        result = self._biased(product)
        if self.activation is not None:
            result = ACTIVATIONS[self.activation].forward(widen(result))
        return owning(self._outward(self._arranged(result)))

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
        return self._outward(self._arranged(result))

    def weight_gradient(self, grad: DeviceArray) -> DeviceArray:
        x, y = (grad, self.input) if self.transposed else (self.input, grad)
        return self._arranged(self._run("weight", x, y))

    def bias_gradient(self, grad: DeviceArray) -> DeviceArray:
        return narrow(widen(grad).sum((0, *range(2, self.rank + 2))), grad.dtype)

    def _biased(self, product: DeviceArray) -> DeviceArray:
        if self.bias is None:
            return product
        return widen(product) + widen(self.bias).reshape(self.shape[1:2] + (1,) * self.rank)

    def _run(self, direction: str, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        return convolve(direction, a, b, self.geometry, self.last, self.tf32)

    def _arranged(self, array: DeviceArray) -> DeviceArray:
        return arranged(array, dense(array._layout.engine, self.input.dtype, array.shape, self.last))

    def _inward(self, array: DeviceArray) -> DeviceArray:
        return channels_first(array if self.batched else array[None], self.given_last)

    def _outward(self, array: DeviceArray) -> DeviceArray:
        array = channels_as_given(array, self.given_last)
        return array if self.batched else array[0]
