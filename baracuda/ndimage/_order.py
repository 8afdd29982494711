"""Filters that order the elements of a window: minima, maxima, medians and other ranks."""

import math
import warnings
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.operands import common_engine
from baracuda._array.repeating import repeatable
from baracuda._routines.arguments import as_axis, as_int, as_shape
from baracuda._routines.conversion import where_it_is
from baracuda.dtypes import BOOL, UINT8
from baracuda.errors import ArgumentError, DTypeError, translate
from baracuda.ndimage._arguments import (
    Output,
    UsageError,
    as_mode,
    as_number,
    as_output,
    as_real,
    as_size,
    chosen_axes,
    is_sequence,
    lead_of,
    per_axis,
    spread,
)
from baracuda.ndimage._linear import box_passes
from baracuda.ndimage._operands import as_footprint, as_weights
from baracuda.ndimage._passes import Pass, extreme_passes
from baracuda.ndimage._windows import Window, as_window, select

Array = DeviceArray


def warn_if_both(size: Any, footprint: Any, stacklevel: int) -> None:
    if size is not None and footprint is not None:
        warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=stacklevel + 1)


def _real_output(output: Any, x: Array) -> Output:
    if (target := as_output(output, x)).dtype.kind == "c":
        raise UsageError(f"output type not supported: a filter that orders values gives real ones, not {target.dtype}")
    return target


def _along_axis(
    operation: str, input: Any, size: Any, axis: Any, output: Any, mode: Any, cval: Any, origin: Any
) -> Array:
    x, size = as_real(input), as_size(size)
    step = Pass(operation, as_axis(axis, x.ndim), size, lead_of(size, origin), as_mode(mode))
    return extreme_passes(x, (step,), _real_output(output, x), as_number(cval, "cval"))


@repeatable()
def minimum_filter1d(
    input: Any, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: float = 0.0, origin: int = 0
) -> Array:
    """Return the least of ``size`` neighbours along one axis."""
    return _along_axis("minimum", input, size, axis, output, mode, cval, origin)


@repeatable()
def maximum_filter1d(
    input: Any, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: float = 0.0, origin: int = 0
) -> Array:
    """Return the greatest of ``size`` neighbours along one axis."""
    return _along_axis("maximum", input, size, axis, output, mode, cval, origin)


@repeatable()
def extreme(
    input: Any,
    operation: str,
    size: Any,
    footprint: Any,
    structure: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
    reflects: bool = False,
) -> Array:
    """Return the "minimum" or "maximum" over a window, which a dilation ``reflects``."""
    x = as_real(input)
    target, axes, cval = _real_output(output, x), chosen_axes(axes, x.ndim), as_number(cval, "cval")
    if footprint is not None:
        footprint = as_footprint(footprint, x)
        if not footprint.any():
            raise ArgumentError("All-zero footprint is not supported")
    if structure is None and (footprint is None or footprint.all()):
        if footprint is None and size is None:
            raise UsageError("no footprint provided: give size or footprint")
        passes = box_passes(operation, axes, size if footprint is None else footprint.shape, origin, mode)
        if reflects:
            passes = [each._replace(lead=each.taps - 1 - each.lead) for each in passes]
        return extreme_passes(x, passes, target, cval) if passes else target.copy_of(x)

    if structure is not None:
        structure = _as_structure(structure, x, footprint)
        footprint = np.ones(structure.shape, bool) if footprint is None else footprint
    window = as_window(footprint.shape, axes, x.ndim, origin, mode, "footprint")
    backwards = (*[slice(None, None, -1 if reflects else 1)] * footprint.ndim, ...)
    footprint, window = footprint[backwards], window.reflected() if reflects else window
    if structure is None:
        return select(x, operation, footprint, window, target, cval)
    operation, heights = "erosion" if operation == "minimum" else "dilation", as_weights(structure[backwards])
    # SciPy does arithmetic on bools as on bytes.
    stored = Output(UINT8) if target.dtype == BOOL else target
    source = x.view(UINT8) if x.dtype == BOOL else x
    return target.deliver(select(source, operation, footprint, window, stored, cval, heights=heights))


def _as_structure(structure: Any, x: Array, footprint: np.ndarray | None) -> Any:
    structure = where_it_is(structure)
    common_engine((x, structure))
    if structure.dtype.kind not in "biufV":
        raise DTypeError(f"structure must hold real numbers, not {structure.dtype}")
    if footprint is not None and footprint.shape != structure.shape:
        raise UsageError(f"structure has shape {structure.shape}, and footprint {footprint.shape}; they must be equal")
    return structure


def minimum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Return the least element in a box of some ``size``, or where a ``footprint`` is true."""
    warn_if_both(size, footprint, 2)
    return extreme(input, "minimum", size, footprint, None, output, mode, cval, origin, axes)


def maximum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Return the greatest element in a box of some ``size``, or where a ``footprint`` is true."""
    warn_if_both(size, footprint, 2)
    return extreme(input, "maximum", size, footprint, None, output, mode, cval, origin, axes)


def box_footprint(size: Any, count: int) -> np.ndarray:
    if size is None:
        raise UsageError("no footprint or filter size provided")
    shape = as_shape(per_axis(size, count, "size"))
    as_size(math.prod(shape))
    try:
        return np.ones(shape, bool)
    except MemoryError as error:
        raise translate(error) from None


@repeatable()
def _ranked(
    input: Any,
    rank: int | None,
    share: float,
    size: Any,
    footprint: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Array:
    """Without a ``rank``, take the element at the percentile ``share``."""
    x = as_real(input)
    axes = chosen_axes(axes, x.ndim)
    footprint = box_footprint(size, len(axes)) if footprint is None else as_footprint(footprint, x)
    window = as_window(footprint.shape, axes, x.ndim, origin, "constant", "footprint")
    count = int(np.count_nonzero(footprint))
    if rank is None:
        rank = count - 1 if share == 100 else int(count * share / 100)
    if not -count <= rank < count:
        raise UsageError(f"rank not within filter footprint size: it is {rank}, of {count} elements")
    if (rank := rank % count) in (0, count - 1):
        if is_sequence(mode):
            mode = spread(per_axis(mode, len(axes), "mode"), axes, x.ndim, "constant")
        operation, footprint = "maximum" if rank else "minimum", footprint.reshape(window.shape)
        return extreme(x, operation, None, footprint, None, output, mode, cval, window.origins, None)
    window = Window(window.shape, window.leads, as_mode(mode))
    return select(x, "rank", footprint, window, _real_output(output, x), as_number(cval, "cval"), rank)


def rank_filter(
    input: Any,
    rank: int,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Return the element that would have the index ``rank``, which may be negative, if its window were sorted."""
    warn_if_both(size, footprint, 2)
    return _ranked(input, as_int(rank), 0, size, footprint, output, mode, cval, origin, axes)


def median_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Return the middle element of each window. Of an even number, it is the greater of the middle two."""
    warn_if_both(size, footprint, 2)
    return _ranked(input, None, 50, size, footprint, output, mode, cval, origin, axes)


def percentile_filter(
    input: Any,
    percentile: float,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """Return the element of each window at a percentile, with no interpolation. A negative one counts from 100."""
    share = as_number(percentile, "percentile")
    if not -100 <= share <= 100:
        raise UsageError(f"invalid percentile: it must be from -100 to 100, and is {percentile}")
    warn_if_both(size, footprint, 2)
    return _ranked(input, None, share + 100 * (share < 0), size, footprint, output, mode, cval, origin, axes)
