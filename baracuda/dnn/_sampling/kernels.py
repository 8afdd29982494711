"""``grid_sample`` by ``kernels/dnn/sampling.cuh``. Array code would load each point's taps again for every channel."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.primitives import accumulator
from baracuda._backends.launching import instance, job_launcher, kernel_only
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._rounding import ceil_div
from baracuda._routines import ufuncs as u
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda.dnn._arguments import channels_as_given, channels_first, narrow, widen
from baracuda.dnn._convolution.geometry import strides_of
from baracuda.dnn._results import over, owning
from baracuda.dnn._sampling.taps import TAPS, Rule
from baracuda.dtypes import FLOAT64, INT32, INT64, DType

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

Array = DeviceArray

_WARP = 32
_THREADS = 256
# With fewer points than this, several threads share one. It is no card's own number, as it decides the order of a sum.
_ENOUGH_THREADS = 1 << 17


class Kernels:
    """The methods are those of ``ArrayCode``. In between, every array is viewed as (N, C, ...)."""

    def __init__(self, x: Array, grid: Array, rule: Rule, channels_last: bool) -> None:
        self._x, self._rule, self._last = channels_first(x, channels_last), rule, channels_last
        self._grid_shape = grid.shape
        self._grid = self._by_point(channels_first(grid, True))
        self._interleaved = channels_last or (x.shape[1] > 1 and x._layout.strides[1] == 1)

    def _by_point(self, array: Array) -> Array:
        return array.reshape(*array.shape[:2], math.prod(array.shape[2:]))

    def _dense(self, dtype: DType, shape: Shape) -> Layout:
        return intern(self._x._layout.engine, dtype, shape, strides_of(shape, self._interleaved))

    def interpolated(self) -> Array:
        x = self._x
        out = self._dense(x.dtype, x.shape[:2] + self._grid.shape[2:])
        result = primitives.call(_INTERPOLATE, out, (x, self._grid), self._rule)
        return owning(channels_as_given(result.reshape(*x.shape[:2], *self._grid_shape[1:-1]), self._last))

    def of_grid(self, grad: Array) -> Array:
        out = intern(grad._layout.engine, self._grid.dtype, self._grid_shape)
        operands = self._x, self._grid, self._by_point(channels_first(grad, self._last))
        return primitives.call(_GRID_GRADIENT, out, operands, self._rule)

    def of_input(self, grad: Array, deterministic: bool) -> Array:
        x, grad = self._x, self._by_point(channels_first(grad, self._last))
        if not deterministic:
            out = self._dense(accumulator(x.dtype), x.shape)
            total = primitives.call(_IMAGE_GRADIENT, out, (self._grid, grad, grad), self._rule, 0)
        else:
            size = abs(widen(grad))
            bound = over(cast(where(u.isfinite(size), size, 0), FLOAT64), (2,))
            anchors = cast(u.minimum(bound * 8, 2.0**1022), FLOAT64, "C")
            parts = 2 if x.dtype == FLOAT64 else 1
            out = self._dense(FLOAT64, (parts * len(x), *x.shape[1:]))
            total = primitives.call(_IMAGE_GRADIENT, out, (self._grid, grad, anchors), self._rule, parts)
            if parts == 2:
                total = total[: len(x)] + total[len(x) :]
        return owning(channels_as_given(narrow(total, x.dtype), self._last))


def _plan(gpu: "Gpu", function: Sequence[Any], image: Layout, grid: Layout, points: Layout, rule: Rule) -> Task:
    """``function`` is a template's name and parameters, with None for the sampler. ``points`` is (N, C, P)."""
    (batch, channels, count), lengths = points.shape, image.shape[2:]
    interleaved = image.strides[1] == 1
    lanes = 1
    while lanes < _WARP and 4 * lanes < channels and (interleaved or batch * count * lanes < _ENOUGH_THREADS):
        lanes *= 2
    spans = [(each.high - each.low) // each.dtype.itemsize for each in (image, points)]
    index = INT32 if max(batch * count, 4 * max(*lengths, channels), *spans) < 1 << 31 else INT64
    shape = len(lengths), TAPS[rule.mode], rule.padding, rule.align_corners
    sampler = instance("Sampler", points.dtype, grid.dtype, index, *shape)
    spare = (0,) * (3 - len(lengths))
    sizes = batch, channels, count, lanes, *lengths, *spare
    fields = *(0,) * 5, *sizes, *image.strides, *spare, *grid.strides, *points.strides
    call = instance(*[sampler if each is None else each for each in function])
    blocks = ceil_div(batch * count * lanes, _THREADS)
    return Task(job_launcher(gpu, "dnn/sampling.cuh", "sampling", "Job", call, fields, blocks, _THREADS))


def _plan_interpolate(gpu: "Gpu", out: Layout, image: Layout, grid: Layout, rule: Rule) -> Task:
    return _plan(gpu, ("interpolate", out.dtype, None), image, grid, out, rule)


def _plan_grid_gradient(gpu: "Gpu", out: Layout, image: Layout, grid: Layout, grad: Layout, rule: Rule) -> Task:
    return _plan(gpu, ("grid_gradient", out.dtype, None, out.shape[-1]), image, grid, grad, rule)


def _plan_image_gradient(
    gpu: "Gpu", out: Layout, grid: Layout, grad: Layout, anchors: Layout, rule: Rule, parts: int
) -> Task:
    """With no parts, the anchors are not read."""
    launch = _plan(gpu, ("image_gradient", None, parts), out, grid, grad, rule).run

    def run(total: int, *operands: int) -> None:
        gpu.clear(total, out.nbytes)
        launch(total, 0, *operands[:-1])

    return Task(run)


_INTERPOLATE = kernel_only("grid_sample", _plan_interpolate)
_GRID_GRADIENT = kernel_only("grid_sample_grid_gradient", _plan_grid_gradient)
_IMAGE_GRADIENT = kernel_only("grid_sample_input_gradient", _plan_image_gradient)
