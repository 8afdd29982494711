"""Connectionist temporal classification.

A target of L labels has 2L + 1 states: a blank before each label, and one at the end. All but the walk through time,
which is in ``ctc_walk.py``, is array code.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Shape, intern
from baracuda._ops.reductions import MAX
from baracuda._rounding import round_up
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import as_choice, as_flag, as_int, relabel
from baracuda._routines.conversion import beside, cast, on_host, where_it_is
from baracuda._routines.searching import where
from baracuda.dnn._arguments import as_gradient, check_float, narrow, widen
from baracuda.dnn._losses.cross_entropy import check_classes, checked_classes
from baracuda.dnn._losses.ctc_walk import walk
from baracuda.dnn._results import REDUCTIONS, over, owning, zeros_beside
from baracuda.dnn._saved import Arrays, Saved, Settings, recall
from baracuda.dtypes import INT64, as_dtype, kind
from baracuda.errors import ArgumentError, DTypeError, ShapeError

Array = DeviceArray


class _Call(NamedTuple):
    """Checked arguments."""

    log_probs: Array
    classes: Array  # of the states, (N, S). Past a target's end they are blanks
    lengths: Array  # (2, N): the steps, and the labels
    reduction: str
    zero_infinity: bool

    @property
    def batched(self) -> Array:
        """The log-probabilities as (T, N, C)."""
        return self.log_probs if self.log_probs.ndim == 3 else self.log_probs[:, None]

    @property
    def shape(self) -> Shape:
        return self.log_probs.shape[1:-1] if self.reduction == "none" else ()


def ctc_loss(
    log_probs: Any,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    save: bool = False,
) -> Any:
    """Return the negative log-likelihood of the targets, over all their alignments to ``log_probs``, (T, N, C).

    The targets are padded, (N, S), or joined end to end. With no batch, the shapes are (T, C) and (S,). The lengths are
    read on the host. A "mean" is of each loss over its target's length. A target that cannot be aligned has an infinite
    loss and a gradient of NaN, or with ``zero_infinity`` zeros for both.
    """
    given = _log_probs(log_probs, targets), targets, input_lengths, target_lengths, blank
    x, (classes, lengths) = given[0], _states(*given)
    loss, *lattices = _forward(_Call(x, classes, lengths, *_options(reduction, zero_infinity)), bool(save))
    return (loss, Saved(*_identity(*given), (classes, lengths, *lattices))) if save else loss


def ctc_loss_backward(
    grad: Any,
    log_probs: Any,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    saved: Saved | None = None,
) -> DeviceArray:
    """Return the gradient of ``log_probs``.

    As in PyTorch, it has ``exp(log_probs)`` added, which ``log_softmax_backward`` would add if it were not there. So it
    is also the gradient of the logits whose ``log_softmax`` these are.
    """
    x, options = _log_probs(log_probs, targets), _options(reduction, zero_infinity)
    given = x, targets, input_lengths, target_lengths, blank
    classes, lengths, *lattices = recall(saved, *_identity(*given)).work or _states(*given)
    call = _Call(x, classes, lengths, *options)
    return _backward(call, as_gradient(grad, call.shape, x), *lattices)


def _identity(x: Array, targets: Any, input_lengths: Any, target_lengths: Any, blank: Any) -> tuple[Settings, Arrays]:
    return ("ctc_loss", as_int(blank)), (x, *map(where_it_is, (targets, input_lengths, target_lengths)))


def _options(reduction: Any, zero_infinity: Any) -> tuple[str, bool]:
    return as_choice(reduction, "reduction", REDUCTIONS), as_flag(zero_infinity, "zero_infinity")


def _log_probs(log_probs: Any, targets: Any) -> Array:
    x = check_float(beside(log_probs, targets), "log_probs")
    if x.ndim not in (2, 3):
        raise ShapeError(f"log_probs must have shape (T, N, C) or (T, C), not {x.shape}")
    return x


def _integers(array: Any, name: str) -> Any:
    if array.size and kind(as_dtype(array.dtype)) not in "iu":
        raise DTypeError(f"{name} must be integers, not {array.dtype}")
    return array


def _lengths(value: Any, name: str, batch: int, most: int, limit: str) -> np.ndarray:
    lengths = _integers(on_host(value), name).reshape(-1)
    if len(lengths) != batch:
        raise ShapeError(f"{name} must have a length for each of the {batch} sequences, and has {len(lengths)}")
    if batch and not 0 <= lengths.min() <= lengths.max() <= most:
        raise ArgumentError(f"{name} must be from 0 to {most} ({limit}), and are {lengths.min()} to {lengths.max()}")
    return lengths.astype(np.int64)


def _states(x: Array, targets: Any, input_lengths: Any, target_lengths: Any, blank: Any) -> tuple[Array, ...]:
    """Check the arguments, and return a call's classes and lengths."""
    batch, blank = math.prod(x.shape[1:-1]), as_int(blank)
    if not 0 <= blank < x.shape[-1]:
        raise ArgumentError(f"blank must be one of the {x.shape[-1]} classes, not {blank}")
    targets = _integers(where_it_is(targets), "targets")
    if targets.ndim == 1 and x.ndim == 2:
        targets = targets[None]
    if targets.ndim != 1 and (targets.ndim != 2 or len(targets) != batch):
        raise ShapeError(f"targets must have a row for each of the {batch} sequences, or one axis, not {targets.shape}")
    steps = _lengths(input_lengths, "input_lengths", batch, len(x), "the length of log_probs")
    labels = _lengths(target_lengths, "target_lengths", batch, targets.shape[-1], "the length of targets")
    if targets.ndim == 1 and labels.sum() != len(targets):
        raise ShapeError(f"joined targets must have the {labels.sum()} labels of target_lengths, not {len(targets)}")
    starts = np.cumsum(labels) - labels if targets.ndim == 1 else np.arange(batch) * targets.shape[1]
    table = beside(np.stack([steps, labels, starts]), x)
    longest = int(labels.max(initial=0))
    if not longest:
        return full(intern(x._layout.engine, INT64, (batch, 1)), blank), table[:2]
    # Rounded up, so that batches of many lengths share a few plans.
    step = 1 << max(0, longest.bit_length() - 3)
    classes = _with_blanks(beside(targets, x).reshape(-1), table, blank, 2 * round_up(longest, step) + 1)
    if isinstance(targets, DeviceArray):
        classes = checked_classes(classes, x.shape[-1])
    else:
        check_classes(
            targets if targets.ndim == 1 else targets[np.arange(targets.shape[1]) < labels[:, None]], x.shape[-1]
        )
    return classes, table[:2]


@replayed
def _with_blanks(targets: Array, table: Array, blank: int, states: int) -> Array:
    state = primitives.positions(targets._layout.engine, (states,))
    is_label = ((state & 1) == 1) & (state < table[1, :, None] * 2)
    return where(
        is_label, cast(_along_last(targets, where(is_label, table[2, :, None] + (state >> 1), 0)), INT64), blank
    )


def _along_last(array: Array, places: Array) -> Array:
    """As ``take_along_axis``, for places that are known to be in range. The other axes broadcast."""
    source = array[..., None, :]
    shape = np.broadcast_shapes(source.shape[:-1], places.shape)
    return primitives.gather(source._view(source._layout.broadcast((*shape, array.shape[-1]))), (places,))


def _emissions(call: _Call) -> Array:
    """Return the log-probability of each state's class, (N, T, S)."""
    return widen(_along_last(call.batched.transpose(1, 0, 2), call.classes[:, None]))


def _losses(call: _Call, lattices: Array) -> Array:
    return -primitives.gather(lattices[0], (call.lengths[0], call.lengths[1] * 2))


def _shares(call: _Call, values: Array) -> Array:
    """Return each sequence's value as it counts in the reduction."""
    if call.reduction != "mean":
        return values
    return values / cast(u.maximum(call.lengths[1], 1) * len(call.classes), values.dtype)


@replayed
def _forward(call: _Call, save: bool) -> tuple[Array, ...]:
    # The walk back is made now, for the backward pass, since it runs beside the other and takes no more time.
    lattices = walk(_emissions(call), call.classes, call.lengths, both_ways=save)
    losses = _losses(call, lattices)
    if call.zero_infinity:
        losses = where(losses == math.inf, 0, losses)
    if call.reduction != "none":
        losses = over(_shares(call, losses), (0,)) + (math.nan if call.reduction == "mean" and not losses.size else 0)
    loss = owning(narrow(losses, call.log_probs.dtype).reshape(call.shape))
    return relabel(loss, loss._layout), *[lattices] * save


@replayed
def _backward(call: _Call, grad: Array, lattices: Array | None = None) -> Array:
    x, engine = call.log_probs, grad._layout.engine
    if not x.size:
        return zeros_beside(x, x.shape, x.dtype)
    if lattices is None:
        lattices = walk(_emissions(call), call.classes, call.lengths, both_ways=True)
    steps, labels = call.lengths[:, :, None, None]
    within = primitives.positions(engine, (len(x), 1)) < steps
    used = within & (primitives.positions(engine, call.classes.shape[1:]) <= labels * 2)
    # Normalizing each step by its own sum, and not by the loss, cancels most of the rounding of a long walk.
    paths = where(used, lattices[0, :, :-1] + _emissions(call) + lattices[1, :, :-1], -math.inf)
    masses = u.exp(paths - over(paths, (2,), MAX))
    occupancy = _by_class(where(within, masses / over(masses, (2,)), 0), call)

    losses = _losses(call, lattices)
    if call.zero_infinity:
        within = within & (losses != math.inf)[:, None, None]
    flow = where(u.isfinite(losses), _shares(call, widen(grad).reshape(-1)), math.nan)[:, None]
    result = where(within.transpose(1, 0, 2), (u.exp(widen(call.batched)) - occupancy) * flow, 0)
    return owning(cast(result, x.dtype, "C").reshape(x.shape))


def _by_class(occupancy: Array, call: _Call) -> Array:
    """Sum the states of each class, from (N, T, S) to (T, N, C). A product does that in a fixed order."""
    classes, engine, count = call.classes, occupancy._layout.engine, call.log_probs.shape[-1]
    batch, states = classes.shape
    few = count <= states
    columns = primitives.positions(engine, (count,)) if few else classes[:, None]
    totals = primitives.matmul(occupancy, cast(classes[..., None] == columns, occupancy.dtype), occupancy.dtype)
    if few:
        return totals.transpose(1, 0, 2)
    # Each state now has its class's total, so a class may take that of any of its states.
    some_state = full(intern(engine, INT64, (batch, count)), -1)
    rows = some_state[:, None]
    target = rows._view(rows._layout.broadcast((batch, states, count)))
    primitives.scatter(target, (classes,), primitives.positions(engine, (states,)), MAX)
    return where(some_state >= 0, _along_last(totals.transpose(1, 0, 2), some_state), 0)
