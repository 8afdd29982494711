"""Linear filters and the median, with OpenCV's conventions, on the kernels of ``ndimage``."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.repeating import repeatable
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import as_int
from baracuda._routines.conversion import on_host
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT32, UINT8, DType, as_dtype, kind
from baracuda.errors import ArgumentError
from baracuda.image._adjustments import in_range, keeping_alpha
from baracuda.image._layout import CONSTANT, DTYPES, REPLICATE, Form, as_batch, check_dtype, compute_dtype
from baracuda.image._parameters import Numbers, as_number, as_numbers, by_image, on_device, per_image
from baracuda.image._pixels import check_channels, finished, handed_over, places, widen
from baracuda.image._windows import (
    MOST_TAPS,
    WIDEST_WINDOW,
    Frame,
    Size,
    as_frame,
    as_kernels,
    as_pairs,
    as_sizes,
    grouped,
    of_images,
    origins_of,
)
from baracuda.ndimage import median_filter
from baracuda.ndimage._passes import correlate_axes, mean_axes
from baracuda.ndimage._windows import correlate_window

# What OpenCV uses in place of a Gaussian of these sizes when it is given no sigma.
_BELLS = {3: (1, 2, 1), 5: (1, 4, 6, 4, 1), 7: (2, 7, 14, 18, 14, 7, 2), 9: (4, 13, 30, 51, 60, 51, 30, 13, 4)}
_WIDEST_DERIVATIVE = 31
_SCHARR = -1  # as a size, in OpenCV


def _in_window(x: DeviceArray, kernels: Numbers, anchor: Any, frame: Frame, dtype: DType) -> DeviceArray:
    """Correlate with (N or 1, rows, columns) kernels. ``x`` and the result are in the frame's order."""
    rows, columns = size = kernels.shape[1:]
    shape = (len(kernels), 1, rows, columns) if frame.planar else (len(kernels), rows, columns, 1)
    origins = [0] * 4
    origins[frame.axes[0]], origins[frame.axes[1]] = origins_of(anchor, (size[0], size[1]))
    weights, mode = kernels.reshape(shape), frame.border.scipy
    return correlate_window(x, weights, dtype, mode, frame.fill, tuple(origins), rounded=True, sets=len(kernels) > 1)


def in_passes(x: DeviceArray, down: Any, across: Any, frame: Frame, dtype: DType, anchor: Any = None) -> DeviceArray:
    """The same with (N or 1, taps) weights for each axis."""
    # A second pass would see the constant where the first one's result of it belongs.
    if any(origins_of(anchor, (down.shape[1], across.shape[1]))) or (frame.border is CONSTANT and frame.fill):
        if isinstance(down, DeviceArray) or isinstance(across, DeviceArray):
            down, across = (on_device(each, x, compute_dtype(x.dtype)) for each in (down, across))
        return _in_window(x, down[:, :, None] * across[:, None, :], anchor, frame, dtype)
    passes = [
        (axis, each[0] if len(each) == 1 else each) for axis, each in zip(frame.axes, (down, across), strict=True)
    ]
    return correlate_axes(x, passes, dtype, frame.border.scipy, frame.fill, rounded=True)


def bells(taps: int, sigmas: Numbers, beside: DeviceArray) -> Numbers:
    """Return a row of weights for each sigma. A sigma of zero follows from the size."""
    if taps == 1:
        return np.ones((1, 1))
    steps = np.arange(taps) - taps // 2
    usual = np.array(_BELLS[taps], float) if taps in _BELLS else np.exp(-0.5 * (steps / (0.15 * taps + 0.35)) ** 2)
    if isinstance(sigmas, DeviceArray):
        sigmas = on_device(sigmas, beside, compute_dtype(beside.dtype))[:, None]
        distances, otherwise = on_device(np.stack([steps, usual]), beside, sigmas.dtype)
        weights: Any = where(sigmas > 0, u.exp(-0.5 * (distances / sigmas) ** 2), otherwise)
    else:
        with np.errstate(all="ignore"):
            weights = np.where(sigmas[:, None] > 0, np.exp(-0.5 * (steps / sigmas[:, None]) ** 2), usual)
    return weights / weights.sum(axis=1, keepdims=True)


def as_gaussian(ksize: Any, sigma: Any, batch: DeviceArray) -> tuple[list[Size], Numbers]:
    """Return the sizes, and (N or 1, 2) sigmas. A ``ksize`` of None or zeros follows from the sigmas."""
    sigmas = as_pairs(as_numbers(0 if sigma is None else sigma, "sigma", 0), batch, "sigma")
    if ksize is None or ((sides := on_host(ksize)).size and sides.dtype.kind in "iu" and not sides.any()):
        sigmas, reach = on_host(sigmas).astype(np.float64), 3 if batch.dtype == UINT8 else 4
        if sigma is None or not ((sigmas >= 0) & (2 * reach * sigmas < MOST_TAPS - 1)).all():
            most = (MOST_TAPS - 1) // (2 * reach)
            raise ArgumentError(f"gaussian_blur needs ksize, or a sigma from 0 to {most}, and sigma is {sigma!r}")
        ksize = np.rint(2 * reach * sigmas + 1).astype(int) | 1
    return as_sizes(ksize, batch, "ksize", odd=True), sigmas


def blurred(batch: DeviceArray, sizes: Sequence[Size], sigmas: Numbers, frame: Frame) -> DeviceArray:
    def run(x: DeviceArray, size: Size, which: Any) -> DeviceArray:
        own = of_images(sigmas, which)
        return in_passes(x, bells(size[0], own[:, 0], x), bells(size[1], own[:, 1], x), frame, x.dtype)

    return grouped(batch, frame, sizes, run)


def averaged(batch: DeviceArray, sizes: Sequence[Size], frame: Frame, anchor: Any = None) -> DeviceArray:
    def run(x: DeviceArray, size: Size, _: Any) -> DeviceArray:
        if any(origins_of(anchor, size)):
            return _in_window(x, np.full((1, *size), 1 / math.prod(size)), anchor, frame, x.dtype)
        passes = list(zip(frame.axes, size, strict=True))
        return mean_axes(x, passes, x.dtype, frame.border.scipy, frame.fill, rounded=True)

    return grouped(batch, frame, sizes, run)


@repeatable()
def gaussian_blur(
    image: Any,
    ksize: Any = None,
    sigma: Any = None,
    *,
    border: str = "reflect101",
    fill: float = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """Blur with a Gaussian. Either of ``ksize``, which is odd, and ``sigma`` follows from the other as in OpenCV.

    Each is a number or a (vertical, horizontal) pair, or has shape (N, 1) or (N, 2) to differ from image to image.
    """
    batch, form = as_batch(image, layout)
    frame = as_frame(batch, form, border, fill)
    return handed_over(blurred(batch, *as_gaussian(ksize, sigma, batch), frame), form)


@repeatable()
def box_blur(
    image: Any, ksize: Any, *, anchor: Any = None, border: str = "reflect101", fill: float = 0, layout: str = "hwc"
) -> DeviceArray:
    """Return the mean of each window. ``ksize`` is as for ``gaussian_blur``, but may be even."""
    batch, form = as_batch(image, layout)
    frame = as_frame(batch, form, border, fill)
    return handed_over(averaged(batch, as_sizes(ksize, batch, "ksize"), frame, anchor), form)


@repeatable()
def median_blur(
    image: Any, ksize: Any, *, border: str = "replicate", fill: float = 0, layout: str = "hwc"
) -> DeviceArray:
    """Return the median of each window, channel by channel. ``ksize`` is as for ``gaussian_blur``."""
    batch, form = as_batch(image, layout)
    frame = as_frame(batch, form, border, fill)

    def run(x: DeviceArray, size: Size, _: Any) -> DeviceArray:
        return median_filter(x, size=size, axes=frame.axes, mode=frame.border.scipy, cval=frame.fill)

    return handed_over(grouped(batch, frame, as_sizes(ksize, batch, "ksize", True, WIDEST_WINDOW), run), form)


@repeatable()
def motion_blur(
    image: Any, ksize: int, angle: Any = 0.0, *, border: str = "reflect101", fill: float = 0, layout: str = "hwc"
) -> DeviceArray:
    """Average ``ksize`` points, a pixel apart, on a line through each pixel.

    ``angle`` is in degrees anticlockwise from the horizontal, and may be one for each image.
    """
    batch, form = as_batch(image, layout)
    frame, length = as_frame(batch, form, border, fill), as_int(ksize)
    if not 0 < length <= WIDEST_WINDOW:
        raise ArgumentError(f"ksize must be from 1 to {WIDEST_WINDOW}, not {ksize}")
    angles = on_host(by_image(as_numbers(angle, "angle"), batch, form, "angle", channels=False)).reshape(-1, 1, 1)
    if not np.isfinite(angles).all():
        raise ArgumentError(f"angle must be finite, not {angle!r}")
    along, radians = np.arange(length) - (length - 1) / 2, np.radians(angles.astype(np.float64))

    def shares(direction: np.ndarray) -> np.ndarray:
        """Return, as (N, taps, points), how each point is divided among the pixels of one axis."""
        points = np.round(direction, 12) * along
        reach = math.ceil(abs(points).max(initial=0))
        return np.maximum(1 - abs(np.arange(-reach, reach + 1)[:, None] - points), 0)

    kernels = shares(-np.sin(radians)) @ shares(np.cos(radians)).transpose(0, 2, 1) / length
    return _filtered(batch, form, kernels, None, 0.0, frame, batch.dtype)


def _as_result_dtype(dtype: Any, batch: DeviceArray, signed: bool = False) -> DType:
    if dtype is None:
        return FLOAT32 if signed and kind(batch.dtype) != "f" else batch.dtype
    check_dtype(as_dtype(dtype), DTYPES, "dtype")
    return as_dtype(dtype)


def _summed_in(batch: DeviceArray, dtype: DType, delta: float) -> DType:
    """Return the dtype of a filter's own result, which must not be rounded before ``delta`` is added."""
    return np.promote_types(compute_dtype(batch.dtype), compute_dtype(dtype)) if delta else dtype


def _filtered(
    batch: DeviceArray, form: Form, kernels: Any, anchor: Any, delta: float, frame: Frame, dtype: DType
) -> DeviceArray:
    working, ragged = _summed_in(batch, dtype, delta), isinstance(kernels, list)

    def run(x: DeviceArray, _: Any, which: Any) -> DeviceArray:
        own: Any = as_kernels([kernels[each] for each in which], x, "kernel") if ragged else kernels
        return _in_window(x, own, anchor, frame, working)

    keys = [each.shape for each in kernels] if ragged else [()] * min(len(kernels), 1)
    sums = grouped(batch, frame, keys, run, working)
    return finished(sums + delta if delta else sums, dtype, form)


@repeatable()
def filter2d(
    image: Any,
    kernel: Any,
    *,
    anchor: Any = None,
    delta: float = 0.0,
    dtype: Any = None,
    border: str = "reflect101",
    fill: float = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """Correlate each channel with a 2-D kernel, which is not flipped, and add ``delta``.

    A batch may have a kernel for each image: an array of three axes, or a list of kernels of any sizes. ``anchor`` is
    the (row, column) of the kernel that lies on the pixel. The result has ``dtype``, by default the image's.
    """
    batch, form = as_batch(image, layout)
    frame, kernels = as_frame(batch, form, border, fill), as_kernels(kernel, batch, "kernel")
    return _filtered(batch, form, kernels, anchor, as_number(delta, "delta"), frame, _as_result_dtype(dtype, batch))


def _separated(
    batch: DeviceArray, form: Form, down: Any, across: Any, anchor: Any, delta: Any, frame: Frame, dtype: DType
) -> DeviceArray:
    delta = as_number(delta, "delta")
    working = _summed_in(batch, dtype, delta)
    keys = [()] * min(len(down), len(across), 1)
    sums = grouped(batch, frame, keys, lambda x, *_: in_passes(x, down, across, frame, working, anchor), working)
    return finished(sums + delta if delta else sums, dtype, form)


@repeatable()
def sep_filter2d(
    image: Any,
    kernel_x: Any,
    kernel_y: Any,
    *,
    anchor: Any = None,
    delta: float = 0.0,
    dtype: Any = None,
    border: str = "reflect101",
    fill: float = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """As ``filter2d``, with one vector along each row and one down each column. Either may be (N, taps)."""
    batch, form = as_batch(image, layout)

    def as_rows(kernel: Any, name: str) -> Any:
        numbers = as_numbers(kernel, name)
        # OpenCV's own functions return kernels as columns.
        column = numbers.ndim == 2 and numbers.shape[1] == 1
        return as_kernels(numbers[:, 0] if column else numbers, batch, name, 1)

    down, across, frame = (
        as_rows(kernel_y, "kernel_y"),
        as_rows(kernel_x, "kernel_x"),
        as_frame(batch, form, border, fill),
    )
    return _separated(batch, form, down, across, anchor, delta, frame, _as_result_dtype(dtype, batch))


def derivative_weights(order: int, ksize: int) -> np.ndarray:
    """Return, as (1, taps), one axis of a Sobel kernel."""
    if ksize == _SCHARR:
        return np.array([[-1.0, 0, 1] if order else [3.0, 10, 3]])
    weights = np.ones(1)
    for step in range((3 if ksize == 1 and order else ksize) - 1):
        weights = np.convolve(weights, (-1, 1) if step < order else (1, 1))
    return weights[None]


def _as_aperture(ksize: Any) -> int:
    if as_int(ksize) % 2 == 0 or not 0 < ksize <= _WIDEST_DERIVATIVE:
        raise ArgumentError(f"ksize must be odd and from 1 to {_WIDEST_DERIVATIVE}, not {ksize}")
    return as_int(ksize)


@repeatable()
def sobel(
    image: Any,
    dx: int,
    dy: int,
    ksize: int = 3,
    *,
    scale: float = 1.0,
    delta: float = 0.0,
    dtype: Any = None,
    border: str = "reflect101",
    fill: float = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """Return the derivative of order ``dx`` along rows and ``dy`` down columns, times ``scale``, plus ``delta``.

    ``ksize=1`` does not smooth, and -1 is Scharr's kernel. Integers give float32, unless ``dtype`` says otherwise.
    """
    batch, form = as_batch(image, layout)
    dx, dy, ksize = as_int(dx), as_int(dy), _SCHARR if as_int(ksize) == _SCHARR else _as_aperture(ksize)
    if ksize == _SCHARR and (dx, dy) not in ((0, 1), (1, 0)):
        raise ArgumentError(f"Scharr's kernel takes one first derivative, not dx={dx} and dy={dy}")
    if min(dx, dy) < 0 or not 0 < max(dx, dy) < max(ksize, 3):
        raise ArgumentError(f"dx and dy must be from 0 to {max(ksize, 3) - 1} and not both 0, not {dx} and {dy}")
    down, across = derivative_weights(dy, ksize), derivative_weights(dx, ksize) * as_number(scale, "scale")
    frame = as_frame(batch, form, border, fill)
    return _separated(batch, form, down, across, None, delta, frame, _as_result_dtype(dtype, batch, True))


def scharr(
    image: Any,
    dx: int,
    dy: int,
    *,
    scale: float = 1.0,
    delta: float = 0.0,
    dtype: Any = None,
    border: str = "reflect101",
    fill: float = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """As ``sobel``, for one first derivative, with a 3 by 3 kernel that depends less on direction."""
    return sobel(image, dx, dy, _SCHARR, scale=scale, delta=delta, dtype=dtype, border=border, fill=fill, layout=layout)


def _laplacian_weights(ksize: int) -> np.ndarray:
    curve, smooth = derivative_weights(2, ksize), derivative_weights(0, ksize) if ksize > 1 else np.array([[0, 1, 0]])
    return curve.T * smooth + smooth.T * curve


@repeatable()
def laplacian(
    image: Any,
    ksize: Any = 1,
    *,
    scale: Any = 1.0,
    delta: float = 0.0,
    dtype: Any = None,
    border: str = "reflect101",
    fill: float = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """Return the sum of the two second derivatives that ``sobel`` gives. ``ksize`` and ``scale`` may be (N,)."""
    batch, form = as_batch(image, layout)
    sizes, scales = (
        on_host(by_image(as_numbers(value, name), batch, form, name, channels=False)).ravel()
        for value, name in ((ksize, "ksize"), (scale, "scale"))
    )
    weights = {size: _laplacian_weights(_as_aperture(size if size % 1 else int(size))) for size in set(sizes.tolist())}
    kernels = [weights[size] * factor for size, factor in np.broadcast(sizes, scales)]
    frame, dtype = as_frame(batch, form, border, fill), _as_result_dtype(dtype, batch, True)
    own = as_kernels(kernels, batch, "scale") if kernels else kernels
    return _filtered(batch, form, own, None, as_number(delta, "delta"), frame, dtype)


@repeatable()
def adjust_sharpness(image: Any, factor: Any, *, layout: str = "hwc") -> DeviceArray:
    """Multiply the distance from a smoothed image by ``factor``, as Pillow does. The outermost pixels are kept."""
    batch, form = as_batch(image, layout)
    check_channels(batch, form, (1, 3, 4), "adjust_sharpness")
    factor, frame = per_image(factor, batch, form, "factor", 0), Frame(form.planar, REPLICATE, 0)
    kernel = np.array([[[1, 1, 1], [1, 5, 1], [1, 1, 1]]]) / 13
    smooth = frame.as_batch(_in_window(frame.stored(batch), kernel, None, frame, batch.dtype))
    (_, height, width, _), pixels = batch.shape, widen(batch)
    row, column = places(batch, height, 2), places(batch, width, 1)
    inner = ((row > 0) & (row < height - 1)) & ((column > 0) & (column < width - 1))
    return keeping_alpha(
        in_range(where(inner, pixels * factor + widen(smooth) * (1 - factor), pixels), batch), batch, form
    )
