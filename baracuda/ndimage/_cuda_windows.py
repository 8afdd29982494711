"""Choosing the kernel for a filter that is not separable."""

from typing import TYPE_CHECKING, Any

from baracuda._backends.launching import instance
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda.ndimage._cuda_passes import plan_series
from baracuda.ndimage._cuda_ranks import plan_rank
from baracuda.ndimage._launching import bits_of, ceil_div, cut_columns, index_type, register_type
from baracuda.ndimage._passes import Pass, Series
from baracuda.ndimage._window_jobs import Launch, Problem, merged_axes
from baracuda.ndimage._windows import Filter

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_MOST_FIXED_TAPS = 15  # up to which a kernel is compiled for the width of its window
_MOST_CHUNK = 8
_MOST_HALO = 192
_ORDERS = {"minimum": "Least", "maximum": "Greatest", "erosion": "Least", "dilation": "Greatest"}


def _step(settings: Filter) -> str:
    working = register_type(settings.working)
    if settings.operation == "weights":
        return instance("Products", working)
    return instance("Extremes", working, _ORDERS[settings.operation])


def _plan_steps(problem: Problem) -> Launch:
    settings = problem.settings
    types = problem.x.dtype, problem.out, _step(settings), settings.rounded
    tiled = problem.in_tiles()
    if tiled is None or tiled.halo > _MOST_HALO:
        return problem.launcher(instance("any_window", *types, index_type(problem.x.size, problem.taps)))
    down, across = tiled.axes[-2:]
    columns = cut_columns(tiled.width, tiled.halo, tiled.channels)
    fixed = across.taps if across.taps <= _MOST_FIXED_TAPS else 0
    chunk = ceil_div(down.taps, ceil_div(down.taps, _MOST_CHUNK))
    sizes = fixed, chunk, tiled.channels, columns.most_threads
    function = instance("tiled_window", *types, settings.window.mode == "constant", *sizes)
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
        step = Pass(_step(settings), extended[0], problem.taps, window.leads[extended[0]], window.mode)
        return plan_series(gpu, out, x, Series((step,), settings.working, settings.rounded), 1, problem.per_set)
    launch = plan_rank(problem) if settings.operation == "rank" else _plan_steps(problem)
    return Task(lambda out, x, entries, cval, _: launch(out, x, entries, 0, bits_of(cval)))
