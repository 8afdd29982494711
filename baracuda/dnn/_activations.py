"""The activations' public functions. Their formulas are in ``_activation_table.py``.

With ``inplace``, a function writes its result to the input, and returns that. Its backward pass still needs the input
as it was, and changes nothing.
"""

from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.replaying import replayed
from baracuda._routines.arguments import as_choice
from baracuda.dnn._activation_table import ACTIVATIONS
from baracuda.dnn._arguments import as_float, as_gradient, as_number, narrow, widen
from baracuda.dnn._results import written
from baracuda.errors import ArgumentError

_GELUS = {"none": "gelu", "tanh": "gelu_tanh"}


@replayed
def _forward(name: str, input: Any, inplace: bool = False, **parameters: Any) -> DeviceArray:
    x = as_float(input)
    result = ACTIVATIONS[name].forward(widen(x), *_checked(name, parameters))
    return written(narrow(result, x.dtype), input, inplace)


@replayed
def _backward(name: str, grad: Any, input: Any, **parameters: Any) -> DeviceArray:
    x = as_float(input)
    grad = as_gradient(grad, x.shape, x)
    return narrow(ACTIVATIONS[name].backward(widen(grad), widen(x), *_checked(name, parameters)), x.dtype)


def _checked(name: str, parameters: dict[str, Any]) -> list[float]:
    values = [as_number(value, key) for key, value in parameters.items()]
    if not ACTIVATIONS[name].takes(*values):
        raise ArgumentError(f"{name} is not defined for {', '.join(f'{k}={v}' for k, v in parameters.items())}")
    return values


def relu(input: Any, inplace: bool = False) -> DeviceArray:
    """Return ``max(input, 0)``."""
    return _forward("relu", input, inplace)


def relu_backward(grad: Any, input: Any, inplace: bool = False) -> DeviceArray:
    """Return the gradient of the input of ``relu``."""
    return _backward("relu", grad, input)


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> DeviceArray:
    """Return the input where it is positive, and ``negative_slope * input`` elsewhere."""
    return _forward("leaky_relu", input, inplace, negative_slope=negative_slope)


def leaky_relu_backward(grad: Any, input: Any, negative_slope: float = 0.01, inplace: bool = False) -> DeviceArray:
    """Return the gradient of the input of ``leaky_relu``."""
    return _backward("leaky_relu", grad, input, negative_slope=negative_slope)


def threshold(input: Any, threshold: float, value: float, inplace: bool = False) -> DeviceArray:
    """Return the input where it is above ``threshold``, and ``value`` elsewhere."""
    return _forward("threshold", input, inplace, threshold=threshold, value=value)


def threshold_backward(grad: Any, input: Any, threshold: float, value: float, inplace: bool = False) -> DeviceArray:
    """Return the gradient of the input of ``threshold``."""
    return _backward("threshold", grad, input, threshold=threshold, value=value)


def hardtanh(input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> DeviceArray:
    """Return the input clipped to the range from ``min_val`` to ``max_val``."""
    return _forward("hardtanh", input, inplace, min_val=min_val, max_val=max_val)


def hardtanh_backward(
    grad: Any, input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> DeviceArray:
    """Return the gradient of the input of ``hardtanh``."""
    return _backward("hardtanh", grad, input, min_val=min_val, max_val=max_val)


def relu6(input: Any, inplace: bool = False) -> DeviceArray:
    """Return the input clipped to the range from 0 to 6."""
    return _forward("relu6", input, inplace)


def relu6_backward(grad: Any, input: Any, inplace: bool = False) -> DeviceArray:
    """Return the gradient of the input of ``relu6``."""
    return _backward("relu6", grad, input)


def hardsigmoid(input: Any, inplace: bool = False) -> DeviceArray:
    """Return ``relu6(input + 3) / 6``."""
    return _forward("hardsigmoid", input, inplace)


def hardsigmoid_backward(grad: Any, input: Any, inplace: bool = False) -> DeviceArray:
    """Return the gradient of the input of ``hardsigmoid``."""
    return _backward("hardsigmoid", grad, input)


def hardswish(input: Any, inplace: bool = False) -> DeviceArray:
    """Return ``input * hardsigmoid(input)``."""
    return _forward("hardswish", input, inplace)


def hardswish_backward(grad: Any, input: Any, inplace: bool = False) -> DeviceArray:
    """Return the gradient of the input of ``hardswish``."""
    return _backward("hardswish", grad, input)


def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> DeviceArray:
    """Return the input where it is positive, and ``alpha * expm1(input)`` elsewhere."""
    return _forward("elu", input, inplace, alpha=alpha)


def elu_backward(grad: Any, input: Any, alpha: float = 1.0, inplace: bool = False) -> DeviceArray:
    """Return the gradient of the input of ``elu``."""
    return _backward("elu", grad, input, alpha=alpha)


def selu(input: Any, inplace: bool = False) -> DeviceArray:
    """Return the multiple of an ``elu`` that keeps a mean of 0 and a variance of 1."""
    return _forward("selu", input, inplace)


def selu_backward(grad: Any, input: Any, inplace: bool = False) -> DeviceArray:
    """Return the gradient of the input of ``selu``."""
    return _backward("selu", grad, input)


def celu(input: Any, alpha: float = 1.0, inplace: bool = False) -> DeviceArray:
    """Return the input where it is positive, and ``alpha * expm1(input / alpha)`` elsewhere."""
    return _forward("celu", input, inplace, alpha=alpha)


def celu_backward(grad: Any, input: Any, alpha: float = 1.0, inplace: bool = False) -> DeviceArray:
    """Return the gradient of the input of ``celu``."""
    return _backward("celu", grad, input, alpha=alpha)


def gelu(input: Any, approximate: str = "none") -> DeviceArray:
    """Return the input times the normal distribution's mass below it, or with "tanh", the usual approximation."""
    return _forward(_GELUS[as_choice(approximate, "approximate", _GELUS)], input)


def gelu_backward(grad: Any, input: Any, approximate: str = "none") -> DeviceArray:
    """Return the gradient of the input of ``gelu``."""
    return _backward(_GELUS[as_choice(approximate, "approximate", _GELUS)], grad, input)


def silu(input: Any, inplace: bool = False) -> DeviceArray:
    """Return ``input * sigmoid(input)``."""
    return _forward("silu", input, inplace)


def silu_backward(grad: Any, input: Any, inplace: bool = False) -> DeviceArray:
    """Return the gradient of the input of ``silu``."""
    return _backward("silu", grad, input)


def mish(input: Any, inplace: bool = False) -> DeviceArray:
    """Return ``input * tanh(softplus(input))``."""
    return _forward("mish", input, inplace)


def mish_backward(grad: Any, input: Any, inplace: bool = False) -> DeviceArray:
    """Return the gradient of the input of ``mish``."""
    return _backward("mish", grad, input)


def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> DeviceArray:
    """Return ``log1p(exp(beta * input)) / beta``, or the input where ``beta * input`` is above ``threshold``."""
    return _forward("softplus", input, beta=beta, threshold=threshold)


def softplus_backward(grad: Any, input: Any, beta: float = 1.0, threshold: float = 20.0) -> DeviceArray:
    """Return the gradient of the input of ``softplus``."""
    return _backward("softplus", grad, input, beta=beta, threshold=threshold)


def softsign(input: Any) -> DeviceArray:
    """Return ``input / (1 + abs(input))``."""
    return _forward("softsign", input)


def softsign_backward(grad: Any, input: Any) -> DeviceArray:
    """Return the gradient of the input of ``softsign``."""
    return _backward("softsign", grad, input)


def sigmoid(input: Any) -> DeviceArray:
    """Return ``1 / (1 + exp(-input))``."""
    return _forward("sigmoid", input)


def sigmoid_backward(grad: Any, input: Any) -> DeviceArray:
    """Return the gradient of the input of ``sigmoid``."""
    return _backward("sigmoid", grad, input)


def logsigmoid(input: Any) -> DeviceArray:
    """Return ``log(sigmoid(input))``, accurately in both tails."""
    return _forward("logsigmoid", input)


def logsigmoid_backward(grad: Any, input: Any) -> DeviceArray:
    """Return the gradient of the input of ``logsigmoid``."""
    return _backward("logsigmoid", grad, input)


def tanh(input: Any) -> DeviceArray:
    """Return the hyperbolic tangent."""
    return _forward("tanh", input)


def tanh_backward(grad: Any, input: Any) -> DeviceArray:
    """Return the gradient of the input of ``tanh``."""
    return _backward("tanh", grad, input)


def tanhshrink(input: Any) -> DeviceArray:
    """Return ``input - tanh(input)``."""
    return _forward("tanhshrink", input)


def tanhshrink_backward(grad: Any, input: Any) -> DeviceArray:
    """Return the gradient of the input of ``tanhshrink``."""
    return _backward("tanhshrink", grad, input)


def hardshrink(input: Any, lambd: float = 0.5) -> DeviceArray:
    """Return 0 where ``abs(input) <= lambd``, and the input elsewhere."""
    return _forward("hardshrink", input, lambd=lambd)


def hardshrink_backward(grad: Any, input: Any, lambd: float = 0.5) -> DeviceArray:
    """Return the gradient of the input of ``hardshrink``."""
    return _backward("hardshrink", grad, input, lambd=lambd)


def softshrink(input: Any, lambd: float = 0.5) -> DeviceArray:
    """Return the input moved towards 0 by ``lambd``, and no further than 0."""
    return _forward("softshrink", input, lambd=lambd)


def softshrink_backward(grad: Any, input: Any, lambd: float = 0.5) -> DeviceArray:
    """Return the gradient of the input of ``softshrink``."""
    return _backward("softshrink", grad, input, lambd=lambd)
