"""The bilateral filter, which smooths but keeps edges."""

import functools
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank
from baracuda._array.operands import runs_kernels
from baracuda._array.repeating import repeatable
from baracuda._backends.launching import instance, job_launcher, kernel_only
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._rounding import ceil_div
from baracuda._routines import ufuncs as u
from baracuda._routines.conversion import as_arrays, cast, on_host
from baracuda._routines.joining import stack
from baracuda._routines.padding import pad
from baracuda._routines.searching import where
from baracuda.dtypes import INT32, DType
from baracuda.errors import ArgumentError, ShapeError
from baracuda.image._layout import CONSTANT, Form, as_batch, compute_dtype, stacked
from baracuda.image._parameters import as_numbers, by_image, on_device
from baracuda.image._pixels import finished, handed_over, joined, planes
from baracuda.image._windows import WIDEST_WINDOW, Frame, as_frame

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_ACROSS, _DOWN = 32, 8  # as in kernels/image/bilateral.cuh
_SHAPES = ((4, 17), (2, 17), (2, 9), (1, 9))  # a thread's rows, and the taps that a tile serves along each axis
_SHARED_BYTES = 48 << 10
_MOST_CHANNELS = 4
_LEAST_SIGMA = 1e-18  # whose square is still a float32


@repeatable()
def bilateral_filter(
    image: Any,
    diameter: Any,
    sigma_color: Any,
    sigma_space: Any,
    *,
    border: str = "reflect101",
    fill: float = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """Average a round window, weighing each pixel by Gaussians of its distance and of its difference in colour.

    As in OpenCV, that difference is the sum over the channels, in the pixels' units, and a ``diameter`` of 0 or less is
    three times ``sigma_space``. Each of the three may be one for each image.
    """
    batch, form = as_batch(image, layout)
    return _filtered(batch, None, form, diameter, sigma_color, sigma_space, as_frame(batch, form, border, fill))


@repeatable(2)
def joint_bilateral_filter(
    image: Any,
    guide: Any,
    diameter: Any,
    sigma_color: Any,
    sigma_space: Any,
    *,
    border: str = "reflect101",
    fill: float = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """As ``bilateral_filter``, with the differences in colour taken from ``guide``, of any channels and dtype."""
    image, guide = as_arrays(stacked(image, layout), stacked(guide, layout))
    (batch, form), (guides, _) = as_batch(image, layout), as_batch(guide, layout, "guide")
    if guides.shape[1:3] != batch.shape[1:3] or len(guides) not in (1, len(batch)):
        raise ShapeError(f"a guide of shape {guide.shape} does not fit an image of shape {image.shape}")
    guides = guides._view(guides._layout.broadcast((len(batch), *guides.shape[1:])))
    return _filtered(batch, guides, form, diameter, sigma_color, sigma_space, as_frame(batch, form, border, fill))


def _filtered(
    batch: DeviceArray, guide: DeviceArray | None, form: Form, diameter: Any, colour: Any, space: Any, frame: Frame
) -> DeviceArray:
    def each(value: Any, name: str, least: float) -> Any:
        return by_image(as_numbers(value, name, least), batch, form, name, channels=False).reshape(-1)

    sigmas = each(colour, "sigma_color", 0), each(space, "sigma_space", 0)
    diameters = on_host(each(diameter, "diameter", -math.inf))
    radii = (
        diameters // 2
        if (diameters > 0).all()
        else np.where(diameters > 0, diameters // 2, np.rint(1.5 * on_host(sigmas[1])))
    )
    if not (radii <= WIDEST_WINDOW // 2).all():
        raise ArgumentError(f"the window must be at most {WIDEST_WINDOW} wide, and is {2 * radii.max() + 1:.0f}")
    layout = form.dense(batch._layout.engine, batch.dtype, batch.shape)
    if not len(batch):
        return handed_over(blank(layout), form)
    radii = np.maximum(radii, 1)
    working = np.promote_types(compute_dtype(batch.dtype), compute_dtype((batch if guide is None else guide).dtype))
    settings, reach = _settings(radii, sigmas, frame.fill, batch, working), int(radii.max())
    if not runs_kernels(batch) or max(batch.shape[3], 0 if guide is None else guide.shape[3]) > _MOST_CHANNELS:
        return _by_array_code(batch, guide, form, settings, reach, frame)
    sources = [np.arange(side) for side in batch.shape[1:3]]
    outside = {"constant_values": -1} if frame.border is CONSTANT else {}
    origins = np.concatenate([np.pad(each, reach, frame.border.numpy, **outside) for each in sources])  # type: ignore[call-overload]
    operands = batch, batch if guide is None else guide, settings, on_device(origins, batch, INT32)
    return handed_over(primitives.call(_BILATERAL, layout, operands, reach, guide is not None), form)


def _settings(radii: np.ndarray, sigmas: tuple[Any, Any], fill: float, batch: DeviceArray, dtype: DType) -> DeviceArray:
    """Return, as (N or 1, 4), the settings that the kernel describes."""
    factor = -0.5 / math.log(2)
    if not any(isinstance(each, DeviceArray) for each in sigmas):
        factors = [factor * np.maximum(each, _LEAST_SIGMA) ** -2.0 for each in sigmas]
        return on_device(np.stack(np.broadcast_arrays(radii, *factors, fill), 1), batch, dtype)
    radius, constant = on_device(np.stack([np.resize(radii, len(batch)), np.full(len(batch), fill)]), batch, dtype)
    spread = [u.maximum(on_device(each, batch, dtype), _LEAST_SIGMA) + 0 * radius for each in sigmas]
    return stack([radius, *(factor / (each * each) for each in spread), constant], 1)


def _by_array_code(
    batch: DeviceArray, guide: DeviceArray | None, form: Form, settings: DeviceArray, reach: int, frame: Frame
) -> DeviceArray:
    _, height, width, _ = batch.shape
    outside = {"constant_values": frame.fill} if frame.border is CONSTANT else {}

    def padded(images: DeviceArray) -> list[DeviceArray]:
        wide = [cast(each, settings.dtype, "C") for each in planes(images)]
        return [pad(each, {1: reach, 2: reach}, frame.border.numpy, **outside) for each in wide]

    def moved(sheets: list[DeviceArray], down: int, across: int) -> list[DeviceArray]:
        return [each[:, reach + down :, reach + across :][:, :height, :width] for each in sheets]

    sources = padded(batch)
    guides = sources if guide is None else padded(guide)
    radius, of_colour, of_place = (settings[:, each].reshape(-1, 1, 1, 1) for each in range(3))
    centres = moved(guides, 0, 0)
    sums: list[Any] = [0] * (len(sources) + 1)
    for down in range(-reach, reach + 1):
        half = math.isqrt(reach**2 - down**2)
        for across in range(-half, half + 1):
            gaps = (abs(a - b) for a, b in zip(moved(guides, down, across), centres, strict=True))
            distance, squared = functools.reduce(operator.add, gaps), down**2 + across**2
            weight = u.exp2(distance * distance * of_colour + squared * of_place)
            terms = [weight * each for each in moved(sources, down, across)] + [weight]
            if len(settings) > 1:
                terms = [where(radius * radius >= squared, each, 0) for each in terms]
            sums = [total + term for total, term in zip(sums, terms, strict=True)]
    means = [each / sums[-1] for each in sums[:-1]]
    return finished(means[0], batch.dtype, form) if len(means) == 1 else joined(means, batch.dtype, form)


def _plan(
    gpu: "Gpu", out: Layout, source: Layout, guide: Layout, settings: Layout, origins: Layout, reach: int, joint: bool
) -> Task:
    (count, height, width, channels), guides = source.shape, guide.shape[3] * joint
    room = _SHARED_BYTES // ((channels + guides) * settings.dtype.itemsize)
    rows, span = next(each for each in _SHAPES if (_DOWN * each[0] + each[1] - 1) * (_ACROSS + each[1] - 1) <= room)
    function = instance("filter", source.dtype, guide.dtype, settings.dtype, channels, guides, rows, span)
    stride = settings.strides[0] * (settings.shape[0] > 1)
    fields = *(0,) * 5, height, width, reach, stride, *out.strides, *source.strides, *guide.strides
    blocks = count * ceil_div(height, _DOWN * rows) * ceil_div(width, _ACROSS)
    launch = job_launcher(gpu, "image/bilateral.cuh", "bilateral", "Job", function, fields, blocks, _ACROSS * _DOWN)
    return Task(lambda *addresses: launch(*addresses[:5]))


_BILATERAL = kernel_only("bilateral_filter", _plan)
