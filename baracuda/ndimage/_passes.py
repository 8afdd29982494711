"""Separable filters: a series of passes, each along one axis. Callers have checked the arguments."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.operands import runs_kernels
from baracuda._backends.procedures import Procedure
from baracuda._routines.conversion import cast
from baracuda.dtypes import FLOAT64, DType, kind
from baracuda.ndimage import _long_passes
from baracuda.ndimage._arguments import Output, as_mode
from baracuda.ndimage._operands import (
    EPSILON,
    Table,
    Weights,
    as_weights,
    cached_if_small,
    dense,
    held_as,
    record_filter,
    sum_dtype,
    weights_on_device,
)


class Pass(NamedTuple):
    operation: str  # "weights", "mean", "minimum" or "maximum"
    axis: int
    taps: int
    lead: int
    mode: str
    # Whether weights are symmetric (1), antisymmetric (-1) or neither (0), which decides the order of SciPy's sum.
    # If they are on the device, the kernel finds out (None).
    symmetry: int | None = 0


class Series(NamedTuple):
    passes: tuple[Pass, ...]
    working: DType  # that of the arithmetic
    rounded: bool  # if so, results stay in ``working`` between passes; if not, each is cast to the output's dtype


@cached_if_small
def _symmetry(weights: Table) -> int:
    values = weights.array
    half = len(values) // 2
    if len(values) % 2:
        with np.errstate(invalid="ignore"):
            for sign in (1, -1):
                if not (np.abs(values[:half] - sign * values[:half:-1]) > EPSILON).any():
                    return sign
    return 0


def weighted(axis: int, weights: Weights, lead: int, mode: str) -> Pass:
    taps = weights.shape[-1]
    symmetry = _symmetry(weights) if isinstance(weights, Table) else None if taps % 2 else 0
    return Pass("weights", axis, taps, lead, mode, symmetry)


def sum_passes(
    x: DeviceArray,
    passes: Sequence[Pass],
    weights: Sequence[Weights],
    output: Output,
    cval: float,
    rounded: bool = False,
) -> DeviceArray:
    """Apply weighted passes, each with its entry of ``weights``, or means. All is real, and the output is not bool."""
    if not any(each.mode == "constant" for each in passes):
        cval = 0.0
    if not weights and not rounded and _has_long(x, passes):
        return _in_turn(x, passes, output, cval, lambda x, step, output: sum_passes(x, (step,), (), output, cval))
    read = (x.dtype, output.dtype) if rounded or len(passes) > 1 else (x.dtype,)
    working = sum_dtype(read, weights or [each.taps for each in passes], cval, rounded)
    if not weights and not rounded and kind(output.dtype) == "f":
        working = FLOAT64  # the quotient has a fraction
    tables = [weights_on_device(each, working, x._layout.engine) for each in weights]
    return record_filter(_PASSES, output, x, tables, cval, Series(tuple(passes), working, rounded))


def extreme_passes(x: DeviceArray, passes: Sequence[Pass], output: Output, cval: float) -> DeviceArray:
    """Apply minima or maxima. As in SciPy, each pass compares with ``cval`` as it is, and casts its own result."""
    if not any(each.mode == "constant" for each in passes):
        cval = 0.0
    holds = kind(x.dtype) == "f" or held_as(cval, x.dtype) == cval
    if holds and x.dtype == output.dtype:
        clipped = tuple([_clipped(each, x.shape[each.axis]) for each in passes])
        if _has_long(x, clipped):
            return _in_turn(x, clipped, output, cval, lambda x, step, output: extreme_passes(x, (step,), output, cval))
        return record_filter(_PASSES, output, x, (), held_as(cval, x.dtype), Series(clipped, x.dtype, False))
    first, *rest = passes
    if first.mode == "constant" and not holds and _never_wins(cval, first.operation, x.dtype):
        first = first._replace(mode="nearest")  # a window that passes an end holds the element there
    source = x if holds or first.mode != "constant" else cast(x, FLOAT64)
    result = extreme_passes(source, (first,), Output(source.dtype), cval)
    return extreme_passes(cast(result, output.dtype), rest, output, cval) if rest else output.deliver(result)


def _never_wins(cval: float, operation: str, dtype: DType) -> bool:
    if dtype.kind not in "iu":
        return False
    return cval >= np.iinfo(dtype).max if operation == "minimum" else cval <= np.iinfo(dtype).min


def _has_long(x: DeviceArray, passes: Sequence[Pass]) -> bool:
    return any(_long_passes.suits(each, x.shape[each.axis]) for each in passes) and runs_kernels(x) and x.size > 0


def _in_turn(
    x: DeviceArray, passes: Sequence[Pass], output: Output, cval: float, short_pass: Callable[..., DeviceArray]
) -> DeviceArray:
    for step in passes:
        if _has_long(x, (step,)):
            x = dense(_long_passes.long_pass(x, step, cval), output.dtype)
        else:
            x = short_pass(x, step, Output(output.dtype))
    return output.deliver(x)


def _clipped(step: Pass, length: int) -> Pass:
    """A window that reaches twice an axis's length to one side has seen every value."""
    if step.taps <= 2 * length:
        return step
    lead, trail = min(step.lead, 2 * length), min(step.taps - 1 - step.lead, 2 * length)
    return step._replace(taps=lead + 1 + trail, lead=lead)


def correlate_axes(
    x: DeviceArray, steps: Sequence[tuple[int, Any]], dtype: DType, mode: str, cval: float, rounded: bool = True
) -> DeviceArray:
    """Correlate along each ``(axis, weights)`` in turn, with centred windows.

    Weights of two dimensions have a row for each index of axis 0. If ``rounded``, the sums are in float32 where that
    holds the elements, and an integer result is rounded to even and saturated, once.
    """
    sets = x.shape[:1] if any(np.ndim(each) == 2 for _, each in steps) else ()
    weights = [as_weights(np.broadcast_to(each, (*sets, np.shape(each)[-1])) if sets else each) for _, each in steps]
    passes = [
        Pass("weights", axis % x.ndim, each.shape[-1], each.shape[-1] // 2, as_mode(mode))
        for (axis, _), each in zip(steps, weights, strict=True)
    ]
    return sum_passes(x, passes, weights, Output(dtype), float(cval), rounded)


def mean_axes(
    x: DeviceArray, steps: Sequence[tuple[int, int]], dtype: DType, mode: str, cval: float, rounded: bool = True
) -> DeviceArray:
    """As ``correlate_axes``, for the mean along each ``(axis, size)``."""
    passes = [Pass("mean", axis % x.ndim, size, size // 2, as_mode(mode)) for axis, size in steps]
    return sum_passes(x, passes, (), Output(dtype), float(cval), rounded)


def _on_host(*arguments: Any) -> None:
    from baracuda.ndimage._cpu import run_passes

    run_passes(*arguments)


def _on_cuda(*arguments: Any) -> Any:
    from baracuda.ndimage._cuda_passes import plan_passes

    return plan_passes(*arguments)


_PASSES = Procedure("separable_filter", _on_host, _on_cuda)
