"""Canny's edge detector, which gives OpenCV's pixels exactly for uint8."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.operands import runs_kernels
from baracuda._array.repeating import repeatable
from baracuda._backends.launching import instance, job_launcher, kernel_only
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, intern
from baracuda._rounding import ceil_div
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import as_int
from baracuda._routines.conversion import cast
from baracuda._routines.padding import pad
from baracuda._routines.searching import where
from baracuda.dtypes import INT32, UINT8
from baracuda.errors import ArgumentError, ShapeError
from baracuda.image._filters import derivative_weights, in_passes
from baracuda.image._layout import REPLICATE, as_batch, compute_dtype
from baracuda.image._parameters import Operand, as_limit, as_numbers, by_image, on_device
from baracuda.image._pixels import handed_over, planes
from baracuda.image._windows import Frame
from baracuda.ndimage._arguments import scipy_ndimage

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_THREADS, _RUN = 256, 16  # these and the classes as in kernels/image/hysteresis.cuh
_STRONG = 2  # and a weak edge is 1
_MOST_CHANNELS = 4
_MOST_PIXELS = (1 << 32) - 2 * _RUN
_STRIP, _STRIPS_PER_BLOCK = (32, 30), 4  # these and the next two as in kernels/image/ridges.cuh
_ONE = 1 << 15
_TAN_22 = round(math.tan(math.pi / 8) * _ONE)


@repeatable()
def canny(
    image: Any, low: Any, high: Any, aperture_size: int = 3, l2_gradient: bool = False, *, layout: str = "hwc"
) -> DeviceArray:
    """Return a uint8 map that is 255 on edges: ridges of the gradient above ``low``, joined to one above ``high``.

    The thresholds, which may be one for each image, are in the units of ``sobel`` with ``aperture_size`` (3, 5 or 7).
    The gradient's size is ``|dx| + |dy|``, or its length with ``l2_gradient``, in the channel where that is greatest.
    One image gives (H, W). A planar one, or a batch, keeps an axis of channels.
    """
    batch, form = as_batch(image, layout)
    aperture = as_int(aperture_size)
    if aperture not in (3, 5, 7):
        raise ArgumentError(f"aperture_size must be 3, 5 or 7, not {aperture_size}")
    if batch.shape[1] * batch.shape[2] > _MOST_PIXELS:
        raise ShapeError(
            f"canny takes images of up to {_MOST_PIXELS:,} pixels, not {batch.shape[1]} by {batch.shape[2]}"
        )
    whole = batch.dtype == UINT8
    scale = 1 / 16 if whole and aperture == 7 else 1.0  # so that gradients fit in 16 bits

    def as_threshold(value: Any, name: str) -> Operand:
        numbers = by_image(as_numbers(value, name, 0), batch, form, name, channels=False)
        numbers = (
            on_device(numbers, batch, compute_dtype(batch.dtype)) if isinstance(numbers, DeviceArray) else numbers
        ) * scale
        with np.errstate(over="ignore"):
            return as_limit(numbers * numbers if l2_gradient else numbers, batch, whole)

    limits = as_threshold(low, "low"), as_threshold(high, "high")
    flat = intern(batch._layout.engine, UINT8, batch.shape[:3])
    if runs_kernels(batch) and batch.shape[3] <= _MOST_CHANNELS:
        working = INT32 if whole else compute_dtype(batch.dtype)
        tables = [
            each if isinstance(each, DeviceArray) else on_device(np.array([each]), batch, working) for each in limits
        ]
        classes = primitives.call(_CLASSIFY, flat, (batch, *tables), aperture, bool(l2_gradient))
    else:
        classes = _ridges(batch, Frame(form.planar, REPLICATE, 0), aperture, scale, bool(l2_gradient), limits)
    edges = primitives.call(_HYSTERESIS, flat, (classes,))
    return handed_over(edges[..., None], form.shortest())


def _ridges(
    batch: DeviceArray, frame: Frame, aperture: int, scale: float, squared: bool, limits: tuple[Operand, Operand]
) -> DeviceArray:
    """Return as (N, H, W) how many of the two limits each pixel passes, if it is greatest along its gradient."""
    whole = batch.dtype == UINT8
    smooth, slope = derivative_weights(0, aperture) * scale, derivative_weights(1, aperture)
    dtype = np.dtype(np.int16) if whole else compute_dtype(batch.dtype)
    gradients = [in_passes(frame.stored(batch), a, b, frame, dtype) for a, b in ((smooth, slope), (slope, smooth))]
    best: Any = None
    for pair in zip(*(planes(frame.as_batch(each)) for each in gradients), strict=True):
        dx, dy = (cast(each, INT32) if whole else each for each in pair)
        own = dx * dx + dy * dy if squared else abs(dx) + abs(dy), dx, dy
        best = own if best is None else [where(own[0] > best[0], a, b) for a, b in zip(own, best, strict=True)]
    size, dx, dy = best
    _, height, width, _ = size.shape
    framed = pad(size, {1: 1, 2: 1})

    def beside(down: int, across: int) -> DeviceArray:
        return framed[:, 1 + down :, 1 + across :][:, :height, :width]

    size, run, rise = beside(0, 0), abs(dx), abs(dy) * _ONE
    rising = (size > beside(-1, 1)) & (size > beside(1, -1))
    falling = (size > beside(-1, -1)) & (size > beside(1, 1))
    steep = where(
        rise > run * (_TAN_22 + 2 * _ONE),
        (size > beside(-1, 0)) & (size >= beside(1, 0)),
        where((dx < 0) != (dy < 0), rising, falling),
    )
    ridge = where(rise < run * _TAN_22, (size > beside(0, -1)) & (size >= beside(0, 1)), steep)
    passed = u.add(ridge & (size > limits[0]), ridge & (size > limits[1]), dtype=UINT8)
    return cast(passed[..., 0], UINT8, "C")


def _plan_ridges(gpu: "Gpu", out: Layout, source: Layout, low: Layout, high: Layout, taps: int, squared: bool) -> Task:
    count, height, width, channels = source.shape
    function = instance("classify", source.dtype, low.dtype, channels, taps, squared, source.strides[3] == 1)
    fields = *(0,) * 4, *out.shape, *source.strides, *(each.strides[0] * (each.size > 1) for each in (low, high))
    strips = count * ceil_div(height, _STRIP[0]) * ceil_div(width, _STRIP[1])
    blocks = ceil_div(strips, _STRIPS_PER_BLOCK)
    launch = job_launcher(gpu, "image/ridges.cuh", "ridges", "Job", function, fields, blocks, 32 * _STRIPS_PER_BLOCK)
    return Task(lambda *addresses: launch(*addresses[:4]))


def _follow_on_host(out: np.ndarray, classes: np.ndarray) -> None:
    label = scipy_ndimage().label
    for edges, image in zip(out, classes, strict=True):
        labels, count = label(image, np.ones((3, 3), bool))
        kept = np.zeros(count + 1, np.uint8)
        kept[labels[image == _STRONG]] = 255
        np.take(kept, labels, out=edges, mode="clip")


def _plan_following(gpu: "Gpu", out: Layout, classes: Layout) -> Task:
    fields, blocks = (0, 0, 0, *out.shape[1:], out.size), ceil_div(out.size, _THREADS * _RUN)
    steps = [
        job_launcher(
            gpu, "image/hysteresis.cuh", "hysteresis", "Job", instance("follow", step), fields, blocks, _THREADS
        )
        for step in range(3)
    ]

    def run(*addresses: int) -> None:
        for step in steps:
            step(*addresses)

    return Task(run, 4 * out.size, len(steps))


_CLASSIFY = kernel_only("canny ridges", _plan_ridges)
_HYSTERESIS = Procedure("hysteresis", _follow_on_host, _plan_following)
