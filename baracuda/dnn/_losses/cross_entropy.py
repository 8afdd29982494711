"""Cross-entropy, from logits or from log-probabilities."""

from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.data_errors import is_captured, raise_if
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Shape
from baracuda._ops.reductions import MAX
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import as_choice, as_flag, as_int, relabel, with_length
from baracuda._routines.conversion import beside, cast, where_it_is
from baracuda._routines.searching import where
from baracuda.dnn._arguments import as_floats, as_gradient, as_number, check_shape, narrow, widen
from baracuda.dnn._results import REDUCTIONS, one_or_all, over, owning
from baracuda.dnn._saved import Arrays, Saved, Settings, recall
from baracuda.dtypes import INT64, as_dtype, kind
from baracuda.errors import ArgumentError, DTypeError, IndexingError, ShapeError

Array = DeviceArray


class _Call(NamedTuple):
    """Checked arguments."""

    x: Array
    target: Array
    weight: Array | None
    axis: int  # of the classes
    ignored: int
    reduction: str
    smoothing: float
    logits: bool

    @property
    def soft(self) -> bool:
        return kind(self.target.dtype) == "f"

    @property
    def shape(self) -> Shape:
        shape = self.x.shape
        return shape[: self.axis] + shape[self.axis + 1 :] if self.reduction == "none" else ()

    def identity(self) -> tuple[Settings, Arrays]:
        return ("cross_entropy", self.axis), (self.x,)


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    channels_last: bool = False,
    save: bool = False,
) -> Any:
    """Return the cross-entropy between the softmax of logits, (C,) or (N, C, ...), and a target.

    The target is either classes, in the input's shape less that axis, or probabilities, in the input's shape. A class
    that is out of range and is not ``ignore_index`` raises IndexingError. ``weight`` has a factor for each class.
    ``reduction`` is "none", "sum" or "mean", which for classes divides by the sum of their weights.
    """
    call = _checked(input, target, weight, ignore_index, reduction, label_smoothing, channels_last, True)
    loss, *statistics = _forward(call, bool(save))
    return (loss, Saved(*call.identity(), statistics)) if save else loss


def cross_entropy_backward(
    grad: Any,
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    channels_last: bool = False,
    saved: Saved | None = None,
) -> Any:
    """Return the gradient of the input, and of the target too if that is probabilities. ``weight`` is a constant."""
    call = _checked(input, target, weight, ignore_index, reduction, label_smoothing, channels_last, True)
    statistics = recall(saved, *call.identity()).work
    return one_or_all(_backward(call, as_gradient(grad, call.shape, call.x), *statistics))


def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    channels_last: bool = False,
) -> DeviceArray:
    """As ``cross_entropy`` with classes, for an input that is already log-probabilities."""
    return _forward(_checked(input, target, weight, ignore_index, reduction, 0.0, channels_last, False), False)[0]


def nll_loss_backward(
    grad: Any,
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    channels_last: bool = False,
) -> DeviceArray:
    """Return the gradient of the input. ``weight`` is a constant."""
    call = _checked(input, target, weight, ignore_index, reduction, 0.0, channels_last, False)
    return _backward(call, as_gradient(grad, call.shape, call.x))[0]


def _checked(
    input: Any,
    target: Any,
    weight: Any,
    ignored: Any,
    reduction: Any,
    smoothing: Any,
    channels_last: bool,
    logits: bool,
) -> _Call:
    given = where_it_is(target)
    x, weight = as_floats(input=beside(input, given, weight), weight=weight, mixed=True)
    axis = x.ndim - 1 if as_flag(channels_last, "channels_last") or x.ndim == 1 else 1
    if not x.ndim or not x.shape[axis]:
        raise ShapeError(f"input must have an axis with at least one class, not shape {x.shape}")
    check_shape(weight, (x.shape[axis],), "weight", "one for each class")
    ignored, reduction = as_int(ignored), as_choice(reduction, "reduction", REDUCTIONS)
    smoothing = as_number(smoothing, "label_smoothing", 0, 1)
    if not -(1 << 63) <= ignored < 1 << 63:
        raise ArgumentError(f"ignore_index must fit an int64, and is {ignored}")
    letter = kind(as_dtype(given.dtype))
    if letter == "f" and logits:
        _, target = as_floats(input=x, target=given, mixed=True)
        check_shape(target, x.shape, "a target of probabilities", "the input's; give classes as integers")
        if ignored >= 0:
            raise ArgumentError("ignore_index is for a target of classes, and this one is probabilities")
    elif letter in "iu":
        target = beside(given, x)
        check_shape(target, x.shape[:axis] + x.shape[axis + 1 :], "target", "the input's, less its classes")
        if isinstance(given, DeviceArray):
            target = checked_classes(target, x.shape[axis], ignored)
        else:
            check_classes(given, x.shape[axis], ignored)
    else:
        raise DTypeError(f"target must be integers{' or floats' * logits}, not {given.dtype}")
    return _Call(x, target, weight, axis, ignored, reduction, smoothing, logits)


def checked_classes(labels: Array, classes: int, ignored: int | None = None) -> Array:
    """Return labels that are in range. A graph finds out at each replay and goes on, with class 0 for a bad one."""
    if not is_captured(labels):
        check_classes(labels, classes, ignored)
        return labels
    outside = (labels < 0) | (labels >= classes)
    if ignored is not None:
        outside &= labels != ignored
    raise_if(outside.any(), IndexingError(f"a target is out of bounds for {classes} classes"))
    return where(outside, 0, labels)


def check_classes(labels: Any, classes: int, ignored: int | None = None) -> None:
    """Labels on a device take a wait, unless they are all in range and have not changed since the last one."""
    if not labels.size:
        return
    on_host = isinstance(labels, np.ndarray)
    for bound in (int(labels.min()), int(labels.max())) if on_host else primitives.value_range(labels):
        if bound == ignored and not 0 <= bound < classes:
            return check_classes((np.where if on_host else where)(labels == ignored, 0, labels), classes)
        if not 0 <= bound < classes:
            raise IndexingError(f"target {bound} is out of bounds for {classes} classes")


def _statistics(call: _Call) -> tuple[Array, ...]:
    """Return each row's greatest logit, and the logarithm of its sum of exponentials relative to that."""
    if not call.logits:
        return ()
    peak = over(widen(call.x), (call.axis,), MAX)
    return peak, u.log(over(u.exp(widen(call.x) - peak), (call.axis,)))


def _surprise(x: Array, statistics: tuple[Array, ...]) -> Array:
    """Return the negative log-probabilities of some of the input's elements."""
    return statistics[1] - (widen(x) - statistics[0]) if statistics else -widen(x)


def _by_class(call: _Call, values: Any) -> Any:
    if call.weight is None:
        return values
    return values * widen(call.weight).reshape(with_length((1,) * call.x.ndim, call.axis, -1))


def _masses(call: _Call) -> Array:
    """Return the weighted probabilities of a target of those."""
    target, smoothing = widen(call.target), call.smoothing
    return _by_class(call, target * (1 - smoothing) + smoothing / call.x.shape[call.axis] if smoothing else target)


def _labels(call: _Call) -> tuple[Array, Array, Array]:
    """Return for each row whether it counts, its class, and its weight, which is 0 if it does not count."""
    labels = cast(call.target, INT64).reshape(with_length(call.x.shape, call.axis, 1))
    counts = labels != call.ignored
    labels = where(counts, labels, 0)
    if call.weight is None:
        return counts, labels, cast(counts, primitives.accumulator(call.x.dtype))
    return counts, labels, where(counts, widen(_at(call.weight, 0, labels, False)), 0)


def _at(array: Array, axis: int, labels: Array, by_row: bool) -> Array:
    strides = array._layout.strides
    loop = with_length(strides, axis, 0) if by_row else (0,) * labels.ndim
    layout = array._layout.restride((*labels.shape, array.shape[axis]), (*loop, strides[axis]))
    return primitives.gather(array._view(layout, flags=READ_ONLY), (labels,))


def _total(array: Array) -> Array:
    return over(array, tuple(range(array.ndim)))


@replayed
def _forward(call: _Call, save: bool) -> tuple[Array, ...]:
    x, axes, smoothing = call.x, (call.axis,), call.smoothing
    statistics = _statistics(call)
    if call.soft:
        losses = over(_masses(call) * _surprise(x, statistics), axes)
    else:
        counts, labels, weights = _labels(call)
        losses = weights * _surprise(_at(x, call.axis, labels, True), statistics)
        if smoothing:
            uniform = over(_by_class(call, _surprise(x, statistics)), axes)
            losses = losses * (1 - smoothing) + uniform * (smoothing / x.shape[call.axis])
        losses = where(counts, losses, 0)
    if call.reduction == "sum":
        losses = _total(losses)
    elif call.reduction == "mean":
        losses = _total(losses) / (float(losses.size) if call.soft else _total(weights))
    loss = owning(narrow(losses, x.dtype).reshape(call.shape))
    return relabel(loss, loss._layout), *(statistics if save else ())


@replayed
def _backward(call: _Call, grad: Array, *statistics: Array) -> tuple[Array, ...]:
    x, axis, smoothing = call.x, call.axis, call.smoothing
    classes, rows = x.shape[axis], with_length(x.shape, axis, 1)
    statistics = statistics or _statistics(call)
    flow = widen(grad).reshape(rows if call.reduction == "none" else ())
    if call.soft:
        if call.reduction == "mean":
            flow = flow / float(x.size // classes)
        of_input = (u.exp(-_surprise(x, statistics)) * over(_masses(call), (axis,)) - _masses(call)) * flow
        of_target = _by_class(call, _surprise(x, statistics)) * (flow * (1 - smoothing))
        return narrow(of_input, x.dtype), narrow(of_target, call.target.dtype)

    counts, labels, weights = _labels(call)
    flow = where(counts, flow / _total(weights) if call.reduction == "mean" else flow, 0)
    total = hit = flow * weights * (1 - smoothing)
    each_class = primitives.positions(x._layout.engine, with_length((1,) * x.ndim, axis, classes))
    masses = where(each_class == labels, hit, 0)
    if smoothing:
        masses = masses + _by_class(call, flow * (smoothing / classes))
        total = hit + flow * (smoothing if call.weight is None else _total(widen(call.weight)) * (smoothing / classes))
    return (narrow(u.exp(-_surprise(x, statistics)) * total - masses if call.logits else 0 - masses, x.dtype),)
