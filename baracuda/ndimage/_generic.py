"""Filters by a function of the caller's."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank
from baracuda._array.exchange import in_host_memory
from baracuda._array.host_copies import check_host_work, warn_of_host_work
from baracuda._array.operands import overlaps
from baracuda._compiler.layout import intern
from baracuda._routines.arguments import as_axis, check_fits
from baracuda._routines.conversion import as_array
from baracuda._routines.padding import pad
from baracuda.errors import ArgumentError, ShapeError
from baracuda.lib.stride_tricks import sliding_window_view
from baracuda.ndimage._arguments import (
    as_mode,
    as_number,
    as_output,
    as_real,
    as_size,
    chosen_axes,
    lead_of,
    per_axis,
    scipy_ndimage,
    spread,
)
from baracuda.ndimage._cpu import line_stacks
from baracuda.ndimage._operands import as_footprint
from baracuda.ndimage._order import box_footprint, warn_if_both
from baracuda.ndimage._windows import as_window

Array = DeviceArray

_PADDINGS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap", "constant": "constant"}


def _padded(x: Array, axes: tuple[int, ...], sizes: list[int], origin: Any, mode: Any, cval: Any) -> Array:
    origins = per_axis(0 if origin is None else origin, len(axes), "origin")
    if cval is not None and mode not in ("constant", "grid-constant"):
        raise ArgumentError(f"cval is only for the mode 'constant', and the mode is {mode!r}")
    if mode == "valid":
        if any(origins):
            raise ArgumentError(f"the mode 'valid' takes no origin, and that is {origin}")
        return x
    reach = [(lead, size - 1 - lead) for size, lead in zip(sizes, map(lead_of, sizes, origins), strict=True)]
    options = {} if cval is None else {"constant_values": cval}
    padding = _PADDINGS[as_mode(mode)]
    return pad(x, spread(reach, axes, x.ndim, (0, 0)), padding, **options) if x.size and axes else x


def vectorized_filter(
    input: Any,
    function: Callable[..., Any],
    *,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = None,
    origin: Any = None,
    axes: Any = None,
    batch_memory: int = 2**30,
) -> Array:
    """Filter by ``function(windows, axis=...)``, which reduces a DeviceArray of windows over those axes.

    The mode "valid" gives only the windows that lie inside the array. The function is given as many windows at a time
    as would take ``batch_memory`` bytes if they were copied.
    """
    x = as_array(input)
    axes = chosen_axes(axes, x.ndim)
    if not callable(function) or (size is None) == (footprint is None):
        raise ArgumentError("give a function that can be called, and either size or footprint")
    chosen = None if footprint is None else as_footprint(footprint, x)
    sizes = list(map(as_size, per_axis(size if chosen is None else chosen.shape, len(axes), "the window's shape")))
    if not (memory := as_number(batch_memory, "batch_memory")) > 0:
        raise ArgumentError(f"batch_memory must be positive, and is {batch_memory}")
    padded = _padded(x, axes, sizes, origin, mode, cval)
    if not x.size:
        return x.copy()
    windows = sliding_window_view(padded, sizes, axes)
    shape = windows.shape[: x.ndim]
    result = None if output is None else as_output(output, x, shape).array
    if result is not None and overlaps(result, padded):
        windows = sliding_window_view(padded.copy(), sizes, axes)

    def reduced(part: Array) -> Array:
        found = (
            function(part, axis=tuple(range(-len(axes), 0))) if chosen is None else function(part[..., chosen], axis=-1)
        )
        if (found := as_array(found, x._layout.engine)).shape != part.shape[: x.ndim]:
            raise ShapeError(f"function must give a result for each window, {part.shape[: x.ndim]}, not {found.shape}")
        return found

    rows = max(int(min(memory, 1 << 62)) // (math.prod(windows.shape[1:]) * x.itemsize), 1)
    if output is None and (not shape or rows >= shape[0]):
        return reduced(windows)
    for key in [slice(start, start + rows) for start in range(0, shape[0], rows)] if shape else [...]:
        found = reduced(windows[key])
        if result is None:
            dtype = found.dtype if output is None else as_output(output, x).dtype
            result = blank(check_fits(intern(x._layout.engine, dtype, shape)))
        assign(result[key], found)
    assert result is not None
    return result


def _by_scipy(name: str, x: Array, output: Any, function: Any, **options: Any) -> Array:
    target = as_output(output, x)
    if not in_host_memory(x._layout.engine):
        reason = "it calls a Python function many times"
        check_host_work(f"ndimage.{name}", reason)
        warn_of_host_work(f"ndimage.{name}", reason, "vectorized_filter stays on the device")
    result = np.zeros(x.shape, target.dtype)
    run = getattr(scipy_ndimage(), name)
    if "axis" in options:
        for source, axis, part in line_stacks(x.get(), options.pop("axis"), result):
            run(source, function, axis=axis, output=part, **options)
    else:
        run(x.get(), function, output=result, **options)
    return target.deliver(as_array(result, x._layout.engine))


def generic_filter(
    input: Any,
    function: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: Any = None,
) -> Array:
    """Call ``function`` with each window, as a flat NumPy array. SciPy does this on the host, whatever the device."""
    warn_if_both(size, footprint, 2)
    x = as_real(input)
    axes = chosen_axes(axes, x.ndim)
    footprint = box_footprint(size, len(axes)) if footprint is None else as_footprint(footprint, x)
    window = as_window(footprint.shape, axes, x.ndim, origin, mode, "footprint")
    edges = {"mode": window.mode, "cval": as_number(cval, "cval"), "origin": window.origins}
    extras = {"extra_arguments": tuple(extra_arguments), "extra_keywords": dict(extra_keywords or {})}
    return _by_scipy(
        "generic_filter", x, output, function, footprint=footprint.reshape(window.shape), **edges, **extras
    )


def generic_filter1d(
    input: Any,
    function: Any,
    filter_size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
) -> Array:
    """Call ``function(line, out)`` with each line, extended for a window, on the host as ``generic_filter`` does."""
    x, size = as_real(input), as_size(filter_size)
    lead_of(size, origin)
    edges = {"axis": as_axis(axis, x.ndim), "mode": as_mode(mode), "cval": as_number(cval, "cval"), "origin": origin}
    extras = {"extra_arguments": tuple(extra_arguments), "extra_keywords": dict(extra_keywords or {})}
    return _by_scipy("generic_filter1d", x, output, function, filter_size=size, **edges, **extras)
