"""The Laplacian in one pass, by ``kernels/ndimage/laplace.cuh``."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from baracuda._array.core import DeviceArray
from baracuda._array.operands import runs_kernels
from baracuda._backends.launching import divisor, instance, kernel_only
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, Shape
from baracuda._rounding import ceil_div
from baracuda.dtypes import DType, kind
from baracuda.ndimage import _launching
from baracuda.ndimage._arguments import MODES, Output
from baracuda.ndimage._launching import (
    LONGEST_AXIS,
    THREADS,
    TILE_ROWS,
    bits_of,
    even_columns,
    launcher,
    passes_fields,
    register_type,
)
from baracuda.ndimage._operands import record_filter, sum_dtype

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_NARROWEST = 16
_MOST_AXES = 4


def _axis_of_rows(shape: Shape, axes: Sequence[int]) -> int | None:
    axis = max((each for each in axes if math.prod(shape[each + 1 :]) >= _NARROWEST), default=None)
    if axis is None or max(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])) >= LONGEST_AXIS:
        return None
    return axis


def suits(x: DeviceArray, output: Output, axes: Shape) -> bool:
    real = x.dtype.kind != "c" and kind(output.dtype) in "iuf"
    large = x.size > 0 and 3 * x.size >= _launching.TILED_FROM and 1 < len(axes) <= _MOST_AXES
    return runs_kernels(x) and real and large and _axis_of_rows(x.shape, axes) is not None


def laplace(x: DeviceArray, output: Output, axes: Shape, modes: tuple[str, ...], cval: float) -> DeviceArray:
    cval = cval if "constant" in modes else 0.0
    return record_filter(_LAPLACE, output, x, (), cval, axes, modes, sum_dtype((x.dtype,), (4,), cval, False))


def _plan(gpu: "Gpu", out: Layout, x: Layout, axes: Shape, modes: tuple[str, ...], working: DType) -> Task:
    shape, down = x.shape, _axis_of_rows(x.shape, axes)
    assert down is not None
    height, width = shape[down], math.prod(shape[down + 1 :])
    columns = even_columns(width)
    line = height, 3, 1, MODES.index(modes[axes.index(down)]), 0
    fields, places = list(passes_fields(line, (0,) * 5, width, columns, TILE_ROWS, x.dtype.itemsize, 0)), []
    for axis, mode in zip(axes, modes, strict=True):
        stride = math.prod(shape[axis + 1 :])
        step = stride // (height * width) if axis < down else stride
        fields += stride, MODES.index(mode), *divisor(step), *divisor(shape[axis])
        places.append("of_rows" if axis == down else "in_planes" if axis < down else "in_row")
    types = instance("Types", x.dtype, out.dtype, register_type(working), False, "constant" in modes)
    blocks = x.size // (height * width) * ceil_div(height, TILE_ROWS) * columns.tiles
    job, function = instance("Laplace", len(axes)), instance("laplace", types, *places)
    launch = launcher(gpu, "laplace.cuh", job, function, fields, blocks, columns.threads, THREADS)
    return Task(lambda out, x, cval, _: launch(out, x, 0, 0, bits_of(cval)))


_LAPLACE = kernel_only("laplace", _plan)
