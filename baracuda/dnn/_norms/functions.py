"""Batch, layer, group and RMS normalization. Beside half precision, weights and statistics may be float32."""

from typing import Any, NamedTuple

import ml_dtypes

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, check_writable
from baracuda._array.primitives import accumulator
from baracuda._array.replaying import replayed
from baracuda._interrupts import Hold
from baracuda._routines.arguments import as_flag, as_int, as_shape
from baracuda.dnn._arguments import as_floats, as_gradient, as_number, check_shape, widen
from baracuda.dnn._norms import standardizing
from baracuda.dnn._norms.standardizing import Axes, Statistics
from baracuda.dnn._results import with_gaps
from baracuda.dnn._saved import Arrays, Saved, Settings, recall
from baracuda.errors import ArgumentError, ShapeError

Array = DeviceArray


class _Call(NamedTuple):
    """Checked arguments."""

    name: str
    x: Array
    weight: Array | None
    bias: Array | None
    axes: Axes
    eps: float
    running: tuple[Array, Array] | None = None
    measures: bool = True  # whether the statistics are the input's own

    def identity(self) -> tuple[Settings, Arrays]:
        sources = (self.x, *self.running) if self.running and not self.measures else (self.x,)
        return (self.name, self.axes, self.eps, self.measures), sources

    def forward(self, save: bool, momentum: float = 0.0) -> Any:
        y, *statistics = _forward(self, bool(save), momentum)
        return (y, Saved(*self.identity(), statistics)) if save else y

    def backward(self, grad: Any, saved: Saved | None) -> tuple[Any, ...]:
        statistics = recall(saved, *self.identity()).work
        gradients = _backward(self, as_gradient(grad, self.x.shape, self.x), *statistics)
        return with_gaps(gradients, True, self.weight is not None, self.bias is not None)


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    channels_last: bool = False,
    save: bool = False,
) -> Any:
    """Standardize each channel of (N, C, ...), and then apply its weight and bias.

    In training the statistics are the batch's, and the running ones, which may be None, are moved towards them in
    place, by ``momentum``. Otherwise the running ones are used.
    """
    call = _batch(input, running_mean, running_var, weight, bias, training, eps, channels_last)
    if training and call.running:
        check_writable(running_mean)
        check_writable(running_var)
    return call.forward(save, as_number(momentum, "momentum"))


def batch_norm_backward(
    grad: Any,
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    channels_last: bool = False,
    saved: Saved | None = None,
) -> tuple[Any, ...]:
    """Return the gradients of the input, weight and bias, with None for one not given. No statistic is changed."""
    return _batch(input, running_mean, running_var, weight, bias, training, eps, channels_last).backward(grad, saved)


def layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *, save: bool = False
) -> Any:
    """Standardize over the last axes, and then apply the weight and bias. All three have ``normalized_shape``."""
    return _trailing("layer_norm", input, normalized_shape, weight, bias, eps).forward(save)


def layer_norm_backward(
    grad: Any,
    input: Any,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    saved: Saved | None = None,
) -> tuple[Any, ...]:
    """Return the gradients of the input, weight and bias, with None for one not given."""
    return _trailing("layer_norm", input, normalized_shape, weight, bias, eps).backward(grad, saved)


def rms_norm(
    input: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None, *, save: bool = False
) -> Any:
    """Divide by the root mean square over the last axes, and then multiply by the weight.

    By default ``eps`` is the machine epsilon of the dtype in which this computes.
    """
    return _trailing("rms_norm", input, normalized_shape, weight, None, eps).forward(save)


def rms_norm_backward(
    grad: Any,
    input: Any,
    normalized_shape: Any,
    weight: Any = None,
    eps: float | None = None,
    *,
    saved: Saved | None = None,
) -> tuple[Any, ...]:
    """Return the gradients of the input and the weight, with None for that if it is not given."""
    return _trailing("rms_norm", input, normalized_shape, weight, None, eps).backward(grad, saved)[:2]


def group_norm(
    input: Any,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    channels_last: bool = False,
    save: bool = False,
) -> Any:
    """Standardize each group of channels in each sample of (N, C, ...), and then apply a channel's weight and bias.

    With a group for each channel, this is instance normalization.
    """
    return _group(input, num_groups, weight, bias, eps, channels_last).forward(save)


def group_norm_backward(
    grad: Any,
    input: Any,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    channels_last: bool = False,
    saved: Saved | None = None,
) -> tuple[Any, ...]:
    """Return the gradients of the input, weight and bias, with None for one not given."""
    return _group(input, num_groups, weight, bias, eps, channels_last).backward(grad, saved)


def _per_channel(input: Any, channels_last: bool, **named: Any) -> tuple[int, list[Any]]:
    """Return the axis of the channels, and the arrays."""
    x, *others = arrays = as_floats(input=input, **named, mixed=True)
    if x.ndim < 2:
        raise ShapeError(f"input must have a batch axis and a channel axis, not shape {x.shape}")
    channel = x.ndim - 1 if as_flag(channels_last, "channels_last") else 1
    for name, each in zip(named, others, strict=True):
        check_shape(each, (x.shape[channel],), name, "one for each channel")
    return channel, arrays


def _batch(
    input: Any, mean: Any, var: Any, weight: Any, bias: Any, training: bool, eps: Any, channels_last: bool
) -> _Call:
    channel, (x, mean, var, weight, bias) = _per_channel(
        input, channels_last, running_mean=mean, running_var=var, weight=weight, bias=bias
    )
    training = as_flag(training, "training")
    if (mean is None) != (var is None) or (mean is None and not training):
        raise ArgumentError("batch_norm needs both running_mean and running_var, or in training neither")
    axes = Axes(x.shape, (*range(channel), *range(channel + 1, x.ndim)), (channel,))
    if training and axes.count == 1:
        raise ShapeError(f"training needs more than one value in each channel, and the input has shape {x.shape}")
    running = None if mean is None else (mean, var)
    return _Call("batch_norm", x, weight, bias, axes, as_number(eps, "eps", 0), running, training)


def _trailing(name: str, input: Any, normalized_shape: Any, weight: Any, bias: Any, eps: Any) -> _Call:
    x, weight, bias = as_floats(input=input, weight=weight, bias=bias, mixed=True)
    shape = as_shape(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ShapeError(f"normalized_shape must be the end of the input's shape {x.shape}, not {shape}")
    check_shape(weight, shape, "weight", "normalized_shape")
    check_shape(bias, shape, "bias", "normalized_shape")
    if eps is None and name == "rms_norm":
        eps = ml_dtypes.finfo(accumulator(x.dtype)).eps
    last = tuple(range(x.ndim - len(shape), x.ndim))
    return _Call(name, x, weight, bias, Axes(x.shape, last, last), as_number(eps, "eps", 0))


def _group(input: Any, num_groups: Any, weight: Any, bias: Any, eps: Any, channels_last: bool) -> _Call:
    channel, (x, weight, bias) = _per_channel(input, channels_last, weight=weight, bias=bias)
    groups, channels = as_int(num_groups), x.shape[channel]
    if groups < 1 or channels % groups:
        raise ArgumentError(f"num_groups must be positive and divide the {channels} channels, not {groups}")
    shape = (*x.shape[:channel], groups, channels // groups, *x.shape[channel + 1 :])
    axes = Axes(shape, (*range(1, channel), *range(channel + 1, len(shape))), (channel, channel + 1))
    return _Call("group_norm", x, weight, bias, axes, as_number(eps, "eps", 0))


def _statistics(call: _Call, momentum: float = 0.0) -> Statistics:
    x, axes, eps = call.x, call.axes, call.eps
    if call.running is None:
        return standardizing.measure(x, axes, eps, centred=call.name != "rms_norm")
    if not call.measures:
        mean, variance = (+axes.spread(each) for each in call.running)
    else:
        mean, variance = standardizing.moments(x, axes)
        if momentum and x.size:
            with Hold():
                for old, new in zip(call.running, (mean, variance * (axes.count / (axes.count - 1))), strict=True):
                    assign(old, widen(old) * (1 - momentum) + new.reshape(old.shape) * momentum)
    return Statistics(standardizing.inverse_deviation(variance, eps), mean)


@replayed
def _forward(call: _Call, save: bool, momentum: float) -> tuple[Array, ...]:
    statistics = _statistics(call, momentum)
    y = standardizing.normalize(call.x, call.weight, call.bias, call.axes, statistics)
    return y, *[each for each in statistics if save and each is not None]


@replayed
def _backward(call: _Call, grad: Array, *saved: Array) -> tuple[Array, ...]:
    statistics = Statistics(*saved) if saved else _statistics(call)
    return standardizing.gradients(grad, call.x, call.weight, call.bias, call.axes, statistics, call.measures)
