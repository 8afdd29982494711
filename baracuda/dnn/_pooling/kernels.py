"""Pooling by ``kernels/dnn/pooling.cuh``. The functions are those of ``pools.py``.

Array code takes up to twice as long for small windows, and ten times as long for those of over 32 elements, each of
which it shares among threads.
"""

import functools
import math
from typing import TYPE_CHECKING, NamedTuple

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.primitives import conformed
from baracuda._backends.launching import instance, job_launcher, kernel_only
from baracuda._backends.protocol import Task
from baracuda._backends.sections import sections
from baracuda._compiler.layout import Layout, Shape, dense_strides, intern
from baracuda._compiler.target import SHORT_REDUCTION
from baracuda._rounding import ceil_div
from baracuda._routines.arguments import CACHE_SIZE, check_fits, relabel
from baracuda._routines.conversion import cast
from baracuda.dnn._pooling.windows import Adaptive, Frame, Sliding, Windows
from baracuda.dtypes import INT32, INT64, UINT8, DType

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

Array = DeviceArray

_THREADS = 256
_THREAD_BYTES = 16  # of one place, over all of a thread's channels
_WRITTEN_OUT = 16  # the most loads of each channel
# A thread sums its window in order, which for a longer one than this is slow and loses accuracy.
_LONGEST = 1024


@functools.lru_cache(CACHE_SIZE)
def suits(x: Layout, frame: Frame, averages: bool) -> bool:
    """Windows that tile the array are a plain reduction of a view, which fuses with its neighbours."""
    size = math.prod(min(each.size, each.length) for each in frame.axes)
    tiles = all(isinstance(each, Sliding) and each.tiles for each in frame.axes)
    if 0 in frame.result_shape(x.shape) or size > _LONGEST:
        return False
    return not (tiles and (averages or size > SHORT_REDUCTION))


class _Layouts(NamedTuple):
    elements: Layout
    windows: Layout
    places: Layout
    both: Layout  # bytes, for the windows and then the places
    inner: int


@functools.lru_cache(CACHE_SIZE)
def _layouts(x: Layout, frame: Frame) -> _Layouts:
    order, first = frame.memory_order(x)

    def dense(dtype: DType, shape: Shape) -> Layout:
        return check_fits(intern(x.engine, dtype, shape, dense_strides(shape, order)))

    shape = frame.result_shape(x.shape)
    windows, places = dense(x.dtype, shape), dense(frame.place_dtype, shape)
    both = intern(x.engine, UINT8, (_places_offset(windows) + places.nbytes,))
    inner = math.prod(shape[axis] for axis in order[first + len(frame.axes) :])
    return _Layouts(dense(x.dtype, x.shape), windows, places, both, inner)


def _places_offset(windows: Layout) -> int:
    return sections([windows.nbytes])[1]


def greatest(x: Array, frame: Frame, indices: bool, places: bool) -> tuple[Array, ...]:
    layouts, keeps = _layouts(x._layout, frame), indices or places
    operands = (conformed(x, layouts.elements, _THREAD_BYTES),)
    if not keeps:
        return (primitives.call(_GREATEST, layouts.windows, operands, frame, layouts.inner, False),)
    both = primitives.call(_GREATEST, layouts.both, operands, frame, layouts.inner, True)
    found = both._view(layouts.places, _places_offset(layouts.windows))
    return relabel(both, layouts.windows), *([cast(found, INT64)] if indices else []), *[found] * places


def greatest_backward(grad: Array, x: Array, frame: Frame, places: Array) -> Array:
    layouts = _layouts(x._layout, frame)
    operands = conformed(places, layouts.places, _THREAD_BYTES), conformed(grad, layouts.windows, _THREAD_BYTES)
    return primitives.call(_GREATEST_GRADIENT, layouts.elements, operands, frame, layouts.inner)


def average(x: Array, frame: Frame, with_padding: bool, divisor: int | None) -> Array:
    layouts = _layouts(x._layout, frame)
    settings = frame, layouts.inner, False, with_padding, divisor or 0
    return primitives.call(_AVERAGE, layouts.windows, (conformed(x, layouts.elements, _THREAD_BYTES),), *settings)


def average_backward(grad: Array, x: Array, frame: Frame, with_padding: bool, divisor: int | None) -> Array:
    layouts = _layouts(x._layout, frame)
    settings = frame, layouts.inner, True, with_padding, divisor or 0
    return primitives.call(_AVERAGE, layouts.elements, (conformed(grad, layouts.windows, _THREAD_BYTES),), *settings)


def _most(axis: Windows, backward: bool) -> int:
    """Return the length of the longest loop along an axis."""
    if isinstance(axis, Adaptive):
        return Adaptive(axis.windows, axis.length).size if backward else axis.size
    return ceil_div(axis.span, axis.stride) if backward else axis.size


def _plan(
    gpu: "Gpu", function: str, read: Layout, frame: Frame, inner: int, backward: bool, divisors: Shape = (0, 0)
) -> Task:
    """``function`` is a template whose last parameter, the thread's type, is yet to be filled in."""
    elements, windows = (math.prod(each) for each in zip(*[each[:2] for each in frame.axes], strict=True))
    outer = read.size // (inner * (windows if backward else elements))
    packed = inner % 2 == 0
    width = math.gcd(_THREAD_BYTES // read.dtype.itemsize, inner if packed else outer)
    threads = outer * inner * (elements if backward else windows) // width

    fields: list[int] = []
    loops, written, reach = [], 1, outer * inner * max(elements, windows) + _THREADS
    for axis in reversed(frame.axes):
        written *= (most := _most(axis, backward))
        slide = axis if isinstance(axis, Sliding) else Sliding(*axis, size=0, stride=0)
        loops.append(instance("Along", slide.stride, most if written <= _WRITTEN_OUT else 0))
        fields[:0] = slide.length, slide.windows, slide.size, slide.padding, slide.dilation
        reach = max(reach, (slide.length + 1) * (slide.windows + 1), 4 * (slide.length + slide.span + slide.stride))
    absent = 3 - len(loops)
    index = INT32 if reach < 1 << 31 else INT64
    thread = instance("Thread", index, width, packed, backward, *["Absent"] * absent, *reversed(loops))
    job = 0, 0, 0, threads, inner, *divisors, *(0,) * (5 * absent), *fields
    blocks = ceil_div(threads, _THREADS)
    return Task(job_launcher(gpu, "dnn/pooling.cuh", "pooling", "Job", function.format(thread), job, blocks, _THREADS))


def _plan_greatest(gpu: "Gpu", out: Layout, x: Layout, frame: Frame, inner: int, keeps: bool) -> Task:
    launch = _plan(gpu, instance("greatest", x.dtype, frame.place_dtype, keeps, "{}"), x, frame, inner, False).run
    offset = _places_offset(intern(x.engine, x.dtype, frame.result_shape(x.shape)))
    return Task(lambda out, x, _: launch(out, out + offset, x))


def _plan_greatest_gradient(gpu: "Gpu", out: Layout, places: Layout, grad: Layout, frame: Frame, inner: int) -> Task:
    sparing = math.prod(_most(each, True) for each in frame.axes) > _WRITTEN_OUT
    function = instance("greatest_gradient", out.dtype, places.dtype, sparing, "{}")
    launch = _plan(gpu, function, grad, frame, inner, True).run
    return Task(lambda out, places, grad, _: launch(out, places, grad))


def _plan_average(
    gpu: "Gpu", out: Layout, read: Layout, frame: Frame, inner: int, backward: bool, *divisors: int
) -> Task:
    launch = _plan(gpu, instance("average", out.dtype, backward, "{}"), read, frame, inner, backward, divisors).run
    return Task(lambda out, read, _: launch(out, 0, read))


_GREATEST = kernel_only("max_pool", _plan_greatest)
_GREATEST_GRADIENT = kernel_only("max_pool_backward", _plan_greatest_gradient)
_AVERAGE = kernel_only("avg_pool", _plan_average)
