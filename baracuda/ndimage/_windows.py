"""Filters that are not separable, over a window with an extent along every axis. Callers have checked the arguments."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._backends.procedures import Procedure
from baracuda._compiler.layout import Shape
from baracuda.dtypes import BOOL, FLOAT64, DType
from baracuda.ndimage._arguments import Output, UsageError, as_mode, lead_of, per_axis, spread
from baracuda.ndimage._operands import (
    Table,
    Weights,
    as_weights,
    held_as,
    on_device,
    record_filter,
    sum_dtype,
    weights_on_device,
)


class Window(NamedTuple):
    shape: Shape
    leads: Shape
    mode: str

    @property
    def origins(self) -> list[int]:
        return [lead - taps // 2 for taps, lead in zip(self.shape, self.leads, strict=True)]

    def reflected(self) -> "Window":
        return self._replace(leads=tuple([taps - 1 - lead for taps, lead in zip(self.shape, self.leads, strict=True)]))


class Filter(NamedTuple):
    operation: str  # "weights", "minimum", "maximum", "rank"; or "erosion" or "dilation", which have heights
    window: Window
    working: DType
    rounded: bool = False
    sets: bool = False  # whether there are weights for each index of axis 0
    footprint: Table | None = None  # of a rank filter
    rank: int = 0


def as_window(shape: Shape, axes: Shape, ndim: int, origin: Any, mode: Any, name: str) -> Window:
    """Return the window of an operand that has an axis for each of ``axes``.

    As in SciPy, the operand's axes are in the array's order, and so are the origins if there is one for every axis.
    """
    if len(shape) != len(axes) or 0 in shape:
        raise UsageError(f"{name}.ndim ({len(shape)}) must match len(axes) ({len(axes)}), and none of {shape} be zero")
    origins = per_axis(origin, len(axes), "origin")
    if len(axes) < ndim:
        shape, origins = spread(shape, tuple(sorted(axes)), ndim, 1), list(spread(origins, axes, ndim, 0))
    return Window(shape, tuple(map(lead_of, shape, origins)), as_mode(mode))


def sum_window(
    x: DeviceArray,
    weights: Weights,
    window: Window,
    output: Output,
    cval: float,
    rounded: bool = False,
    sets: bool = False,
) -> DeviceArray:
    """Correlate. All is real, and the output is not bool."""
    cval = cval if window.mode == "constant" else 0.0
    working = sum_dtype((x.dtype, output.dtype) if rounded else (x.dtype,), (weights,), cval, rounded)
    table = weights_on_device(weights, working, x._layout.engine)
    return record_filter(_WINDOW, output, x, (table,), cval, Filter("weights", window, working, rounded, sets))


def correlate_window(
    x: DeviceArray,
    weights: np.ndarray | DeviceArray,
    dtype: DType,
    mode: str,
    cval: float,
    origins: Sequence[int] | None = None,
    rounded: bool = True,
    sets: bool = False,
) -> DeviceArray:
    """Correlate with weights that have as many axes as ``x``. With ``sets``, axis 0 is that of the array's own.

    See ``correlate_axes`` for ``rounded``.
    """
    shape = (1, *weights.shape[1:]) if sets else weights.shape
    window = as_window(shape, tuple(range(x.ndim)), x.ndim, origins or 0, mode, "weights")
    return sum_window(x, as_weights(weights), window, Output(dtype), float(cval), rounded, sets)


def select(
    x: DeviceArray,
    operation: str,
    footprint: np.ndarray,
    window: Window,
    output: Output,
    cval: float,
    rank: int = 0,
    heights: Weights | None = None,
) -> DeviceArray:
    """Pick one of the elements under a footprint. As in SciPy, ``cval`` is first cast to their dtype."""
    engine, table = x._layout.engine, Table.of(footprint)
    cval = held_as(cval, x.dtype) if window.mode == "constant" else 0.0
    tables = [on_device(table, BOOL, engine)]
    if heights is not None:
        tables.append(on_device(heights, FLOAT64, engine))
    settings = Filter(operation, window, x.dtype, footprint=table if operation == "rank" else None, rank=rank)
    if heights is not None or x.dtype == output.dtype:
        return record_filter(_WINDOW, output, x, tables, cval, settings)
    return output.deliver(record_filter(_WINDOW, Output(x.dtype), x, tables, cval, settings))


def _on_host(*arguments: Any) -> None:
    from baracuda.ndimage._cpu import run_window

    run_window(*arguments)


def _on_cuda(*arguments: Any) -> Any:
    from baracuda.ndimage._cuda_windows import plan_window

    return plan_window(*arguments)


_WINDOW = Procedure("window_filter", _on_host, _on_cuda)
