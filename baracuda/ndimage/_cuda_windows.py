"""Choosing the kernel for a filter that is not separable."""

from typing import TYPE_CHECKING, Any

from baracuda._backends.launching import instance
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._rounding import ceil_div
from baracuda.ndimage._cuda_passes import plan_series
from baracuda.ndimage._cuda_ranks import plan_rank
from baracuda.ndimage._launching import (
    bits_of,
    cut_columns,
    entries_type,
    even_columns,
    index_type,
    register_type,
)
from baracuda.ndimage._passes import Pass, Series
from baracuda.ndimage._window_jobs import Launch, Problem, merged_axes
from baracuda.ndimage._windows import Filter

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_MOST_FIXED_TAPS = 15  # up to which a kernel is compiled for the width of its window
_MOST_UNTILED = 3  # taps, of windows whose overlap the cache holds well enough
_MOST_PLANES = 16
_MOST_CHUNK = 8
_MOST_HALO = 192
_ORDERS = {"minimum": "Least", "maximum": "Greatest", "erosion": "Least", "dilation": "Greatest"}


def _step(settings: Filter, entries: Layout) -> str:
    if settings.operation == "weights":
        return instance("Products", entries_type(settings.working, entries))
    return instance("Extremes", register_type(settings.working), _ORDERS[settings.operation])


def _plan_steps(problem: Problem, step: str) -> Launch:
    settings = problem.settings
    types = problem.x.dtype, problem.out, step, settings.rounded
    tiled = problem.in_tiles()
    if tiled is None or tiled.halo > _MOST_HALO:
        return problem.launcher(instance("any_window", *types, index_type(problem.x.size, problem.taps)))
    down, across = tiled.axes[-2:]
    has_constant = settings.window.mode == "constant"
    if max(down.taps, across.taps) <= _MOST_UNTILED and problem.taps // (down.taps * across.taps) <= _MOST_PLANES:
        function = instance("small_window", *types, has_constant, down.taps, across.taps, tiled.channels, _MOST_PLANES)
        return tiled.launcher(function, even_columns(tiled.width))
    columns = cut_columns(tiled.width, tiled.halo, tiled.channels)
    fixed = across.taps if across.taps <= _MOST_FIXED_TAPS else 0
    chunk = ceil_div(down.taps, ceil_div(down.taps, _MOST_CHUNK))
    sizes = fixed, chunk, tiled.channels, columns.most_threads
    function = instance("tiled_window", *types, has_constant, *sizes)
    return tiled.launcher(function, columns, most_threads=columns.most_threads)


def plan_window(gpu: "Gpu", out: Layout, x: Layout, *rest: Any) -> Task:
    settings: Filter = rest[-1]
    problem, window = Problem(gpu, out.dtype, x, settings, merged_axes(x, settings)), settings.window
    if settings.operation in ("erosion", "dilation"):
        types = x.dtype, out.dtype, _ORDERS[settings.operation], index_type(x.size, problem.taps)
        launch = problem.launcher(instance("with_heights", *types))
        return Task(lambda out, x, flags, heights, cval, _: launch(out, x, flags, heights, bits_of(cval)))
    extended = [axis for axis, taps in enumerate(window.shape) if taps > 1]
    if settings.operation != "rank" and len(extended) == 1:
        step = Pass(_step(settings, rest[0]), extended[0], problem.taps, window.leads[extended[0]], window.mode)
        return plan_series(gpu, out, x, Series((step,), settings.working, settings.rounded), [""], problem.per_set)
    launch = plan_rank(problem) if settings.operation == "rank" else _plan_steps(problem, _step(settings, rest[0]))
    return Task(lambda out, x, entries, cval, _: launch(out, x, entries, 0, bits_of(cval)))
