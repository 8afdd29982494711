"""A ufunc's ``at``: one scatter where the order of the updates is free, and otherwise a sort and a fold of each run."""

import math
from typing import Any

import numpy as np

from baracuda._array import advanced_indexing, primitives
from baracuda._array.advanced_indexing import Picks
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import apply, assign, check_writable
from baracuda._array.host_copies import changes_first
from baracuda._array.indexing import getitem
from baracuda._array.operands import common_engine
from baracuda._array.reach import check_indices
from baracuda._backends.folds import REDUCE_RUNS, UPDATE_IN_TURN, Step
from baracuda._compiler.layout import MAX_DIMENSIONS, intern
from baracuda._interrupts import Hold
from baracuda._ops.reductions import ASSOCIATIVE, FMAX, FMIN, MAX, MIN, PROD, SUM, Reduction
from baracuda._ops.table import Op
from baracuda._ops.typing_rules import METHODS_KEEP_SCALARS_WEAK, resolve
from baracuda._routines.conversion import as_array, asarray
from baracuda._routines.manipulation import broadcast_to, reshape, transpose
from baracuda._routines.searching import pick
from baracuda._routines.ufunc_methods import check_exponents
from baracuda.dtypes import BOOL, FLOAT32, INT32, INT64, DType, kind
from baracuda.errors import ArgumentTypeError, ShapeError, translated

# Copying the whole target beats sorting the updates, until it is this many times larger than they are.
_MAX_COPIED = 32
_ORDERINGS = (MAX, MIN, FMAX, FMIN)


@changes_first
def apply_at(a: Any, op: Op, indices: Any, b: Any) -> None:
    if not isinstance(a, DeviceArray):
        raise ArgumentTypeError(f"{op.name}.at changes an array, not {type(a).__name__}; use asarray first")
    check_writable(a)
    if type(indices) is DeviceArray and type(b) is DeviceArray and _scattered_rows(a, op, indices, b):
        return
    engine = common_engine((a, b))
    operands = [] if b is None else [as_array(_typed(b, a.dtype, op), engine)]
    loop = resolve(op, [each.dtype for each in (a, *operands)], None, "unsafe")
    key = advanced_indexing.parse(indices, a.shape)
    view = getitem(a, key.basic if Ellipsis in key.basic else (*key.basic, ...))
    if not key.indices:
        apply(op, (view, *[_spread(each, view.shape) for each in operands]), view, None, "unsafe")
        return

    picks = advanced_indexing.picks_of(view, key)
    check_indices(picks.unchecked)
    axes = advanced_indexing.result_axes(picks, key.position)
    shape = picks.lengths(view.shape, axes)
    values = _spread(operands[0] if operands else asarray(False, device=a.device), shape)
    if not values.size:
        return
    if picks.unique:
        target, places = advanced_indexing.arrange(view, picks, axes)
        results = apply(op, (primitives.gather(target, places), values)[: op.arity], None, None, "unsafe")
        primitives.scatter(target, places, results, unique=True)
    elif not operands or not _scattered(op, loop, view, picks, axes, operands[0], b):
        if operands:
            values = _spread(asarray(operands[0], loop[1]), shape)
            check_exponents(op, values)
        _in_order(Step(op, loop[0]), view, picks, axes, values)


def _typed(value: Any, target: DType, op: Op) -> Any:
    if not METHODS_KEEP_SCALARS_WEAK or type(value) not in (int, float, complex):
        return value
    with translated(), np.errstate(all="ignore"):
        return np.asarray(value, resolve(op, (target, type(value)), None, "unsafe")[1])


def _scattered_rows(a: DeviceArray, op: Op, index: DeviceArray, values: DeviceArray) -> bool:
    """The commonest case, in few steps: a vector picks rows, and each has a row of values of the same dtype."""
    layout, own, reduction = a._layout, index._layout, ASSOCIATIVE.get(op.name)
    if reduction not in (SUM, MAX, MIN) or len(own.shape) != 1 or own.dtype.kind not in "iu" or not layout.shape:
        return False
    (length, *rest), (step, *steps) = layout.shape, layout.strides
    if values.dtype != layout.dtype or values.shape != (own.size, *rest) or len(rest) > MAX_DIMENSIONS - 2:
        return False
    engine = common_engine((a, index, values))
    if not values.size or layout.dtype.itemsize < 4 or not primitives.combines(engine, reduction, layout.dtype):
        return False
    check_indices([(index, length, 0)])
    target = a._view(layout.restride((own.size, *rest, length), (0, *steps, step)))
    if rest:
        index = index._view(
            own.restride((own.size, *[1] * len(rest)), (*own.strides, *[0] * len(rest))), flags=READ_ONLY
        )
    primitives.scatter(target, (index,), values, reduction)
    return True


def _spread(values: DeviceArray, shape: tuple[int, ...]) -> DeviceArray:
    try:
        return broadcast_to(values, shape)
    except ShapeError:
        raise ShapeError(f"values of shape {values.shape} do not broadcast to the {shape} that are indexed") from None


def _scattered(
    op: Op, loop: tuple[DType, ...], view: DeviceArray, picks: Picks, axes: list[int], values: DeviceArray, given: Any
) -> bool:
    """Record the updates as a scatter that combines, if that gives the same, and return whether it does."""
    reduction = SUM if op.name == "subtract" else ASSOCIATIVE.get(op.name)
    if reduction is None or loop[0] != loop[-1]:
        return False
    dtype = view.dtype if _narrows(reduction, loop[0], view.dtype, values, given) else loop[0]
    if kind(dtype) != kind(view.dtype) or (dtype != view.dtype and (kind(dtype) in "iu" or view.itemsize < 4)):
        return False
    values = asarray(values, dtype)
    if op.name == "subtract":
        values = -values
    if dtype == BOOL:
        reduction = {SUM: MAX, PROD: MIN}.get(reduction, reduction)
    if reduction in (FMAX, FMIN) and kind(dtype) in "biu":
        reduction = MAX if reduction is FMAX else MIN

    engine = view._layout.engine
    by_parts = kind(dtype) == "c" and reduction is SUM
    if not by_parts and not primitives.combines(engine, reduction, dtype):
        if dtype.itemsize >= 4 or (kind(dtype) == "f" and reduction not in _ORDERINGS):
            return False
        dtype = FLOAT32 if kind(dtype) == "f" else INT32
        if not primitives.combines(engine, reduction, dtype):
            return False
    updates = math.prod(picks.shape) * math.prod(view.shape[axis] for axis in picks.others)
    if dtype != view.dtype and view.size > _MAX_COPIED * updates:
        return False
    wide = asarray(view, dtype)
    target, places = advanced_indexing.arrange(wide, picks, axes)
    if by_parts:
        with Hold():
            primitives.scatter(target.real, places, values.real, reduction)
            primitives.scatter(target.imag, places, values.imag, reduction)
    else:
        primitives.scatter(target, places, values, reduction)
    assign(view, wide)
    return True


def _narrows(reduction: Reduction, loop: DType, own: DType, values: DeviceArray, given: Any) -> bool:
    """Whether the values can be cast to the target's dtype first, where NumPy casts each result to it."""
    if loop == own:
        return True
    if kind(own) in "iu" and kind(loop) in "iu":
        if reduction.name in ("sum", "prod", "bitwise_and", "bitwise_or", "bitwise_xor"):
            return True
        least, greatest = (given, given) if type(given) is int else primitives.value_range(values)
        return reduction in _ORDERINGS and np.iinfo(own).min <= least and greatest <= np.iinfo(own).max
    if kind(own) == kind(loop) == "f" and reduction in _ORDERINGS:
        return True
    if kind(own) in "fc" and kind(loop) in "fc" and reduction is SUM and type(given) in (int, float):
        with np.errstate(all="ignore"):
            return bool(np.array(given).astype(own).item() == given)
    return False


def _in_order(step: Step, view: DeviceArray, picks: Picks, axes: list[int], values: DeviceArray) -> None:
    """Apply each place's updates in turn. A GPU sorts them by place, stably, and gives each place a thread."""
    count = math.prod(picks.shape)
    arrays = [reshape(broadcast_to(asarray(each, INT64, device=view.device), picks.shape), -1) for each in picks.arrays]
    keys: Any = 0
    for array, axis in zip(arrays, picks.axes, strict=True):
        keys = keys * view.shape[axis] + array % view.shape[axis]
    values = transpose(values, [axes.index(axis) for axis in (*range(-len(picks.shape), 0), *picks.others)])
    values = reshape(values, (count, -1))
    # Only NumPy's own ufuncs take places in any order.
    in_turn = view._layout.engine.backend.ordered_scatter and isinstance(step.op.twin, np.ufunc)
    if in_turn and view.size <= _MAX_COPIED * values.size:
        target = transpose(view, (*picks.axes, *picks.others))
        before = reshape(target, (1, -1, values.shape[1]))
        rows = intern(view._layout.engine, view.dtype, before.shape)
        assign(target, reshape(primitives.call(UPDATE_IN_TURN, rows, (values[None], keys, before), step), target.shape))
        return

    order = primitives.sort(keys, indices=True)
    keys, values = pick(keys, order), pick(values, order)
    picks = picks._replace(arrays=[pick(each, order) for each in arrays], shape=(count,))
    target, places = advanced_indexing.arrange(view, picks, [-1, *picks.others])
    before = primitives.gather(target, places)
    rows = intern(view._layout.engine, view.dtype, (1, *values.shape))
    after = primitives.call(REDUCE_RUNS, rows, (values[None], keys, reshape(before, rows.shape)), step)
    first = (keys != primitives.roll(keys, (1,))) | (primitives.positions(rows.engine, (count,)) == 0)
    first = reshape(first, (count,) + (1,) * len(picks.others))
    primitives.scatter(target, places, reshape(after, before.shape), unique=True, where=first)
