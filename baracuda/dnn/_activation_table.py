"""One row for each activation. At a kink, and for NaN, the gradient is the one that PyTorch picks."""

import math
from collections.abc import Callable
from typing import NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs as u
from baracuda._routines.searching import where
from baracuda.special import erf, expit, log_expit

Array = DeviceArray


class Activation(NamedTuple):
    """``forward(x, *parameters)`` and ``backward(grad, x, *parameters)`` take float32 or float64, and check nothing.

    The parameters are Python floats, and have defaults.
    """

    forward: Callable[..., Array]
    backward: Callable[..., Array]
    takes: Callable[..., bool] = lambda *parameters: True  # whether it is defined for these


_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_ROOT_HALF, _NORMAL_PEAK = math.sqrt(0.5), 1 / math.sqrt(2 * math.pi)
_GELU_CUBIC = 0.044715


def _clamp(x: Array, low: float = -1.0, high: float = 1.0) -> Array:
    return u.minimum(u.maximum(x, low), high)


def _clamp_backward(grad: Array, x: Array, low: float = -1.0, high: float = 1.0) -> Array:
    return where((x <= low) | (x >= high), 0, grad)


def _elu(x: Array, alpha: float = 1.0, scale: float = 1.0, rate: float = 1.0) -> Array:
    return where(x > 0, x * scale, u.expm1(x * rate) * (alpha * scale))


def _elu_backward(grad: Array, x: Array, alpha: float = 1.0, scale: float = 1.0, rate: float = 1.0) -> Array:
    return grad * where(x <= 0, u.exp(x * rate) * (alpha * scale * rate), scale)


def _normal_mass(x: Array) -> Array:
    return erf(x * _ROOT_HALF) * 0.5 + 0.5


def _gelu_gate(x: Array) -> Array:
    return u.tanh(x * (x * x * (2 * _NORMAL_PEAK * _GELU_CUBIC) + 2 * _NORMAL_PEAK))


def _gelu_tanh_backward(grad: Array, x: Array) -> Array:
    gate = _gelu_gate(x)
    inner_slope = x * x * (6 * _NORMAL_PEAK * _GELU_CUBIC) + 2 * _NORMAL_PEAK
    return grad * 0.5 * (1 + gate + x * (1 - gate * gate) * inner_slope)


def quick_sigmoid(x: Array) -> Array:
    return 1 / (1 + u.exp(-x))


def _sigmoid_backward(grad: Array, x: Array) -> Array:
    y = quick_sigmoid(x)
    return grad * (1 - y) * y


def _silu_backward(grad: Array, x: Array) -> Array:
    gate = quick_sigmoid(x)
    return grad * gate * (1 + x * (1 - gate))


def _softplus(x: Array, beta: float = 1.0, threshold: float = 20.0) -> Array:
    scaled = x * beta
    return where(scaled > threshold, x, u.log1p(u.exp(scaled)) / beta)


def _softplus_backward(grad: Array, x: Array, beta: float = 1.0, threshold: float = 20.0) -> Array:
    scaled = x * beta
    return where(scaled > threshold, grad, grad * quick_sigmoid(scaled))


def _mish_gate(x: Array) -> Array:
    """Return ``tanh(softplus(x))`` with one exponential. Past 20 it is 1 to the last bit."""
    power = u.exp(u.minimum(x, 20.0))
    top = power * (power + 2)
    return top / (top + 2)


def _mish_backward(grad: Array, x: Array) -> Array:
    gate = _mish_gate(x)
    return grad * (gate + x * quick_sigmoid(x) * (1 - gate * gate))


def _shrink_backward(grad: Array, x: Array, lambd: float = 0.5) -> Array:
    return where(abs(x) <= lambd, 0, grad)


ACTIVATIONS: dict[str, Activation] = {
    "relu": Activation(lambda x: u.maximum(x, 0.0), lambda grad, x: where(x <= 0, 0, grad)),
    "leaky_relu": Activation(
        lambda x, slope=0.01: where(x > 0, x, x * slope), lambda grad, x, slope=0.01: where(x > 0, grad, grad * slope)
    ),
    "threshold": Activation(
        lambda x, threshold=0.0, value=0.0: where(x <= threshold, value, x),
        lambda grad, x, threshold=0.0, value=0.0: where(x <= threshold, 0, grad),
    ),
    "hardtanh": Activation(_clamp, _clamp_backward, lambda low, high: low <= high),
    "relu6": Activation(lambda x: _clamp(x, 0.0, 6.0), lambda grad, x: _clamp_backward(grad, x, 0.0, 6.0)),
    "hardsigmoid": Activation(
        lambda x: _clamp(x + 3, 0.0, 6.0) / 6, lambda grad, x: where(abs(x) < 3, grad * (1 / 6), 0)
    ),
    "hardswish": Activation(
        lambda x: x * _clamp(x + 3, 0.0, 6.0) / 6,
        lambda grad, x: where(x <= -3, 0, where(x < 3, grad * (x * (1 / 3) + 0.5), grad)),
    ),
    "elu": Activation(_elu, _elu_backward),
    "selu": Activation(
        lambda x: _elu(x, _SELU_ALPHA, _SELU_SCALE), lambda grad, x: _elu_backward(grad, x, _SELU_ALPHA, _SELU_SCALE)
    ),
    "celu": Activation(
        lambda x, alpha=1.0: _elu(x, alpha, 1.0, 1 / alpha),
        lambda grad, x, alpha=1.0: _elu_backward(grad, x, alpha, 1.0, 1 / alpha),
        lambda alpha: alpha != 0,
    ),
    "gelu": Activation(
        lambda x: x * _normal_mass(x),
        lambda grad, x: grad * (_normal_mass(x) + x * u.exp(x * x * -0.5) * _NORMAL_PEAK),
    ),
    "gelu_tanh": Activation(lambda x: x * 0.5 * (1 + _gelu_gate(x)), _gelu_tanh_backward),
    "silu": Activation(lambda x: x / (1 + u.exp(-x)), _silu_backward),
    "mish": Activation(lambda x: x * _mish_gate(x), _mish_backward),
    "softplus": Activation(_softplus, _softplus_backward),
    "softsign": Activation(lambda x: x / (1 + abs(x)), lambda grad, x: grad / u.square(1 + abs(x))),
    "sigmoid": Activation(expit, _sigmoid_backward),
    "logsigmoid": Activation(log_expit, lambda grad, x: grad * expit(-x)),
    "tanh": Activation(u.tanh, lambda grad, x: grad * (1 - u.square(u.tanh(x)))),
    "tanhshrink": Activation(lambda x: x - u.tanh(x), lambda grad, x: grad * u.square(u.tanh(x))),
    "hardshrink": Activation(lambda x, lambd=0.5: where(abs(x) <= lambd, 0, x), _shrink_backward),
    "softshrink": Activation(
        lambda x, lambd=0.5: x - _clamp(x, -lambd, lambd), _shrink_backward, lambda lambd: lambd >= 0
    ),
}
