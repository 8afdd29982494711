"""Procedures that combine elements from left to right, as any binary operation can.

Their arrays are C-ordered, with axes (outer, length, inner), and are folded along the middle one.
"""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._ops.table import Op
from baracuda.dtypes import DType

# Each level of the tree that long segments climb is this many times shorter than the last; kernels/fold.cuh agrees.
FAN = 16


class Step(NamedTuple):
    """One step casts the result so far to ``dtype``, applies ``op`` to it and a value, and casts that back."""

    op: Op
    dtype: DType


def tree_levels(longest: int) -> int:
    """Return how many levels a segment of this length can climb."""
    levels = 0
    while longest >= 2 * FAN:
        longest //= FAN
        levels += 1
    return levels


def _reduce(out: np.ndarray, values: np.ndarray, *rest: Any) -> None:
    *arrays, step = rest
    options = dict(zip(("initial", "where"), arrays, strict=False))
    step.op.twin.reduce(values, 1, out.dtype, out, True, **options)


def _accumulate(out: np.ndarray, values: np.ndarray, step: Any) -> None:
    step.op.twin.accumulate(values, 1, out.dtype, out)


def _segments(out: np.ndarray, values: np.ndarray, starts: np.ndarray, step: Any, levels: int) -> None:
    step.op.twin.reduceat(values, starts, 1, out.dtype, out)


def _runs(out: np.ndarray, values: np.ndarray, keys: np.ndarray, before: np.ndarray, step: Any) -> None:
    _update(out, values, np.searchsorted(keys, keys), before, step)


def _update(out: np.ndarray, values: np.ndarray, rows: np.ndarray, before: np.ndarray, step: Any) -> None:
    out[...] = before
    matrix = (0, ..., 0) if out.shape[2] == 1 else 0  # NumPy is many times faster on a vector
    # Dropping an imaginary part would warn now, far from the statement that asked for it.
    drops = step.dtype.kind == "c" and out.dtype.kind != "c"
    with warnings.catch_warnings(action="ignore") if drops else contextlib.nullcontext():
        step.op.twin.at(out[matrix], rows, *(values[matrix],)[: step.op.arity - 1])


def _on_cuda(planner: str) -> Callable[..., Task]:
    def plan(*arguments: Any) -> Task:
        from baracuda._backends.cuda import folds

        return getattr(folds, planner)(*arguments)

    return plan


# (values, [initial, [mask]]; step). The output's middle axis has length one.
REDUCE_IN_ORDER = Procedure("reduce in order", _reduce, _on_cuda("plan_reduce"))
# (values; step)
ACCUMULATE_IN_ORDER = Procedure("accumulate in order", _accumulate, _on_cuda("plan_accumulate"))
# (values, starts; step, levels). Unless ``levels`` is zero, the operation must be associative.
REDUCE_SEGMENTS = Procedure("reduceat", _segments, _on_cuda("plan_segments"))
# (values, sorted keys, before; step). The first row of each run of equal keys takes the run's values; outer is one.
REDUCE_RUNS = Procedure("at in order", _runs, _on_cuda("plan_runs"))
# (values, rows, before; step). Each value updates its row in turn, which only a back end with ordered scatters can do.
UPDATE_IN_TURN = Procedure("at in turn", _update, NotImplemented)
