"""Launching ``kernels/ndimage/prefilter.cuh`` and ``splines.cuh``."""

import ctypes
import math
import struct
from typing import TYPE_CHECKING, Any, NamedTuple

from baracuda._backends.launching import divisor, instance, job_launcher, kernel_only
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._rounding import ceil_div
from baracuda.dtypes import INT32, INT64

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

# As in the kernels.
_THREADS, _RUN, _MOST_STAGED = 128, 17, 8
_TILE_WIDTH = 32
_FEWEST_ROWS = 48
_ENOUGH_THREADS = 1 << 19
_WARP = 32
# With room for what an index passes through on its way: twice a length, or the end of a last block.
_NARROW = 1 << 29
_EXTENSIONS = {"nearest": "reflect", "reflect": "reflect", "grid-wrap": "wrap"}  # the other modes take the mirror's


class Rule(NamedTuple):
    mapping: str  # "Given", "Affine" or "Scaled"
    order: int
    mode: str
    padding: int
    carried: tuple[int, ...]  # the axes that the input and the result share, and that are not interpolated


def _plan_prefilter(gpu: "Gpu", out: Layout, x: Layout, axis: int, order: int, mode: str) -> Task:
    outer, length, inner = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    bands, runs = ceil_div(inner, _WARP), ceil_div(length, _RUN)
    lanes = ceil_div(inner, bands)
    blocks = ceil_div(outer * bands * runs, _THREADS // lanes)
    index = INT32 if x.size < _NARROW else INT64
    fields = 0, 0, 0, outer, length, inner, lanes, bands, runs
    extension = _EXTENSIONS.get(mode, "mirror")
    functions = [instance("filter", x.dtype, out.dtype, index, order, extension, inner <= _MOST_STAGED)]
    if x.dtype.kind not in "biu":
        functions.append(instance("spoil", out.dtype, index))
    launches = [
        job_launcher(gpu, "ndimage/prefilter.cuh", "prefilter", "Job", each, fields, blocks, _THREADS)
        for each in functions
    ]

    def run(target: int, source: int, spoilt: int) -> None:
        if len(launches) > 1:
            gpu.clear(spoilt, outer * inner)
        for launch in launches:
            launch(target, source, spoilt)

    return Task(run, outer * inner, len(launches))


def _plan_interpolation(gpu: "Gpu", out: Layout, x: Layout, *rest: Any) -> Task:
    """Coordinates are (rank, rows, columns), and then the result has those two axes."""
    *given, rule = rest
    shape, carried = out.shape, rule.carried
    moving = [axis for axis in range(len(x.shape)) if axis not in carried]
    per_axis = len(shape) - len(carried) + 1 if rule.mapping == "Affine" else 3
    count = 1 if given else per_axis * len(moving)
    split = next((axis for axis in range(len(shape) - 1, 0, -1) if math.prod(shape[axis:]) >= 3 * _TILE_WIDTH), 0)
    if math.prod(shape[:split]) < _FEWEST_ROWS:
        split = 0  # too much of the tiles would be empty
    rows, columns = math.prod(shape[:split]), math.prod(shape[split:])
    across = ceil_div(columns, _TILE_WIDTH)
    # More turns spread the cost of setting a thread up. Where there are few taps, it takes four at a time.
    least = 4 if (rule.order + 1) ** len(moving) <= 8 else 1
    turns = max([n for n in (2, 4, 8, 16) if n * _ENOUGH_THREADS <= out.size] + [least])
    blocks = across * ceil_div(rows * _TILE_WIDTH, turns * _THREADS) if split else ceil_div(columns, turns * _THREADS)
    spans = [(each.high - each.low) // each.dtype.itemsize for each in (out, x, *given)]
    index = INT32 if max(*spans, *x.shape) < _NARROW else INT64

    fields = [0] * (5 + count) + [turns, rows, columns, *(given[0].strides if given else (0, 0, 0))]
    fields += [word for n in (across, *shape) for word in divisor(n, 8 * index.itemsize)]
    fields += [x.strides[axis] if axis in carried else 0 for axis in range(len(shape))]
    fields += [x.shape[axis] for axis in moving] + [x.strides[axis] for axis in moving]
    mapping = instance("Given", given[0].dtype) if given else rule.mapping
    mask = f"{sum(1 << axis for axis in carried)}ull"
    mode, step = rule.mode.replace("-", "_"), x.strides[moving[-1]]
    fixed = step if 0 < step <= 4 else 0
    function = instance("interpolate", x.dtype, out.dtype, index, rule.order, mode, mapping, mask, split, fixed)
    source = (
        '#include "ndimage/splines.cuh"\nusing namespace splines;\n'
        f'extern "C" __global__ void __launch_bounds__({_THREADS}) '
        f"run(const {instance('Job', len(moving), len(shape), count)} job) {{ {function}(job); }}\n"
    )
    arguments = (ctypes.c_int64 * len(fields))(*fields)
    struct.pack_into("d", arguments, 8 * (4 + count), rule.padding)
    launch = gpu.launcher(gpu.build([source])[0], blocks, _THREADS, arguments)
    pack = struct.Struct("3Qd" if given else f"2Q8x{1 + count}d").pack_into

    def run(*values: Any) -> None:
        pack(arguments, 0, *values[:-1])
        launch()

    return Task(run)


PREFILTER = kernel_only("spline_filter", _plan_prefilter)
INTERPOLATE = kernel_only("spline interpolation", _plan_interpolation)
