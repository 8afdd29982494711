"""The arithmetic that batch, layer, group and RMS normalization share. They differ only in their axes."""

import math
from typing import NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import Shape, intern
from baracuda._rounding import ceil_div
from baracuda._routines import ufuncs as u
from baracuda._routines.permuting import permuted
from baracuda.dnn._arguments import narrow, widen
from baracuda.dnn._results import over, owning

Array = DeviceArray

# A longer run of elements does not stay in a cache, so it gains from being read only once for both moments.
_CACHED = 1 << 14
_SAMPLED = 16


class Axes(NamedTuple):
    shape: Shape  # in which to view the input
    pooled: Shape  # the axes that statistics are taken over
    learned: Shape  # those along which the weight and the bias vary

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(self.shape[axis] for axis in self.pooled)

    def spread(self, parameter: Array) -> Array:
        """Return a weight or the like, widened, in the shape in which it broadcasts."""
        return widen(parameter.reshape([n if axis in self.learned else 1 for axis, n in enumerate(self.shape)]))

    def average(self, total: Array) -> Array:
        return total / float(self.count)


class Statistics(NamedTuple):
    scale: Array  # the reciprocal of the standard deviation
    mean: Array | None = None


def moments(x: Array, axes: Axes) -> tuple[Array, Array]:
    """Return the mean and the biased variance.

    Both are summed together, about a first estimate of the mean. That of a sixteenth of the elements is within four
    standard deviations, whatever the data, so at worst four bits cancel.
    """
    sample = x = x.reshape(axes.shape)
    if axes.count > _CACHED:
        by_stride = sorted(axes.pooled, key=lambda axis: -abs(x.strides[axis]))
        cut = next((axis for axis in by_stride if x.shape[axis] >= _SAMPLED), by_stride[0])
        sample = x[(slice(None),) * cut + (slice(ceil_div(x.shape[cut], _SAMPLED)),)]
    estimate = axes._replace(shape=sample.shape).average(over(widen(sample), axes.pooled))
    # Written once for each sum, so that it is never stored.
    error = axes.average(over(widen(x) - estimate, axes.pooled))
    squares = axes.average(over(u.square(widen(x) - estimate), axes.pooled))
    return estimate + error, u.maximum(squares - error * error, 0.0)


def inverse_deviation(variance: Array, eps: float) -> Array:
    return (variance + eps) ** -0.5


def measure(x: Array, axes: Axes, eps: float, centred: bool) -> Statistics:
    if not centred:
        squares = u.square(widen(x.reshape(axes.shape)))
        return Statistics(inverse_deviation(axes.average(over(squares, axes.pooled)), eps))
    mean, variance = moments(x, axes)
    return Statistics(inverse_deviation(variance, eps), mean)


def _standard(x: Array, axes: Axes, statistics: Statistics) -> Array:
    x = widen(x.reshape(axes.shape))
    return (x if statistics.mean is None else x - statistics.mean) * statistics.scale


def normalize(x: Array, weight: Array | None, bias: Array | None, axes: Axes, statistics: Statistics) -> Array:
    y = _standard(x, axes, statistics)
    if weight is not None:
        y = y * axes.spread(weight)
    if bias is not None:
        y = y + axes.spread(bias)
    return _like(y, x)


def gradients(
    grad: Array, x: Array, weight: Array | None, bias: Array | None, axes: Axes, statistics: Statistics, measured: bool
) -> tuple[Array, ...]:
    """Return those of the input, and of the weight and bias that there are. ``measured`` statistics depend on ``x``."""
    grad = _in_order_of(x, grad).reshape(axes.shape)
    common = tuple(axis for axis in axes.pooled if axis not in axes.learned)
    within = tuple(axis for axis in axes.pooled if axis in axes.learned)
    across = tuple(axis for axis in range(grad.ndim) if axis not in axes.pooled + axes.learned)

    def weighted(values: Array) -> Array:
        return values if weight is None else values * axes.spread(weight)

    def sums() -> tuple[Array, Array]:
        return over(widen(grad), common), over(widen(grad) * _standard(x, axes, statistics), common)

    plain, product = sums()
    flow = weighted(widen(grad))
    if measured:
        flow = flow - _standard(x, axes, statistics) * axes.average(over(weighted(product), within))
        if statistics.mean is not None:
            flow = flow - axes.average(over(weighted(plain), within))
    result = _like(flow * statistics.scale, x)
    if math.prod(axes.shape[axis] for axis in common) == 1:
        plain, product = sums()  # these are as large as the input, and written again so that they are not stored
    if not common + across:
        plain = +plain  # or the bias's gradient would be ``grad`` itself
    pairs = (product, weight), (plain, bias)
    return result, *[_like(over(total, across), each) for total, each in pairs if each is not None]


def _in_order_of(x: Array, grad: Array) -> Array:
    """Return the gradient with its axes in the input's order in memory, since a sum can follow only one."""
    theirs, own = x._layout, grad._layout
    if not (theirs.dense and own.dense and own.size) or own.same_elements(theirs):
        return grad
    # Copied as integers. What is read as another dtype is stored, where a plain copy would be fused away.
    words = grad.view(f"u{grad.itemsize}")
    return permuted(words, intern(theirs.engine, words.dtype, theirs.shape, theirs.strides)).view(grad.dtype)


def _like(result: Array, array: Array) -> Array:
    """Give a new array the dtype and shape of another."""
    return owning(narrow(result, array.dtype).reshape(array.shape))
