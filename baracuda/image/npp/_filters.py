"""Filters over a window of odd height and width, which is centred on each pixel."""

import ctypes
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._routines.arguments import as_int
from baracuda._routines.conversion import ascontiguousarray, cast, on_host
from baracuda.bindings.npp import BorderType, MaskSize, Point, Size
from baracuda.dtypes import FLOAT32, UINT8, DType
from baracuda.errors import ArgumentError, ShapeError
from baracuda.image._filters import as_gaussian, bells
from baracuda.image._layout import REPLICATE, as_border, as_size, saturate, saturate_on_host
from baracuda.image._parameters import as_numbers, on_device
from baracuda.image.npp._calls import caller
from baracuda.image.npp._frames import Source, as_source, each_frame, measures, padded, ready, symbol_for

Window = tuple[int, int]
_TYPES = "8u 16u 16s 32f"
_MAX_WINDOW = 63
# For larger medians NPP needs scratch memory, and then a wide image has faulted, which ends the context.
_MAX_MEDIAN = 7
_MAX_MEDIAN_BYTES = 5 * 7 * 4
_SOBEL = np.outer([1, 2, 1], [-1, 0, 1])
# The weights that NPP's fixed filters correlate with, by its name and their size.
_MASKS = {
    ("SobelVert", 3): _SOBEL,
    ("SobelHoriz", 3): _SOBEL.T,
    ("Laplace", 3): np.array([[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]]),
    ("Laplace", 5): np.array(
        [[-1, -3, -4, -3, -1], [-3, 0, 6, 0, -3], [-4, 6, 20, 6, -4], [-3, 0, 6, 0, -3], [-1, -3, -4, -3, -1]]
    ),
}


def box_blur(
    image: Any, ksize: Any, *, border: str = "reflect101", fill: float = 0, layout: str = "hwc"
) -> DeviceArray:
    """Return the mean of each window, whose ``ksize`` is (height, width) or one number for both.

    ``border`` and ``fill`` say what lies outside the image. NPP knows only "replicate"; the others cost a copy.
    """
    return _weighted("Box", as_source(image, layout, _TYPES), _as_window(ksize), border, fill)


def min_filter(
    image: Any, ksize: Any, *, border: str = "replicate", fill: float = 0, layout: str = "hwc"
) -> DeviceArray:
    """As ``box_blur``, for the least value. That of a window with a NaN is unspecified."""
    return _record("Min", as_source(image, layout, _TYPES), _as_window(ksize), border, fill)


def max_filter(
    image: Any, ksize: Any, *, border: str = "replicate", fill: float = 0, layout: str = "hwc"
) -> DeviceArray:
    """As ``min_filter``, for the greatest."""
    return _record("Max", as_source(image, layout, _TYPES), _as_window(ksize), border, fill)


def median_blur(
    image: Any, ksize: Any, *, border: str = "replicate", fill: float = 0, layout: str = "hwc"
) -> DeviceArray:
    """As ``min_filter``, for the median of a window up to 7 by 7, or for float32 up to 5 by 7."""
    source, window = as_source(image, layout, _TYPES), _as_window(ksize, _MAX_MEDIAN)
    if window[0] * window[1] * source.frames.itemsize > _MAX_MEDIAN_BYTES:
        raise ArgumentError(f"ksize must be at most 5 by 7 for float32, not {ksize!r}; use bc.image.median_blur")
    return _record("Median", source, window, border, fill)


def gaussian_blur(
    image: Any,
    ksize: Any = None,
    sigma: Any = None,
    *,
    border: str = "reflect101",
    fill: float = 0,
    layout: str = "hwc",
) -> DeviceArray:
    """As ``filter2d``, with a square of Gaussian weights. Either of ``ksize`` and ``sigma`` follows from the other."""
    source = as_source(image, layout, _TYPES)
    sizes, sigmas = as_gaussian(ksize, sigma, source.frames[:1])
    sigmas = on_host(sigmas).astype(np.float64).ravel()
    if len(sizes) != 1 or sizes[0][0] != sizes[0][1] or len(set(sigmas)) != 1:
        raise ArgumentError(
            f"NPP takes one ksize and one sigma, not {ksize!r} and {sigma!r}; use bc.image.gaussian_blur"
        )
    window = _as_window(sizes[0])
    if window == (1, 1):  # which NPP's Gaussian refuses
        return _weighted("Box", source, window, border, fill)
    return _weighted("GaussAdvanced", source, window, border, fill, bells(window[0], sigmas[:1], source.frames)[0])


def filter2d(
    image: Any, kernel: Any, *, border: str = "reflect101", fill: float = 0, layout: str = "hwc"
) -> DeviceArray:
    """Return the correlation with a matrix of weights, which are taken as float32."""
    weights = as_numbers(kernel, "kernel")
    if weights.ndim != 2:
        raise ShapeError(f"kernel must be a matrix, not of shape {weights.shape}")
    window = _as_window(weights.shape, name="the kernel's shape")
    return _weighted("", as_source(image, layout, _TYPES), window, border, fill, weights[::-1, ::-1])


def sobel(
    image: Any, dx: int, dy: int, *, border: str = "reflect101", fill: float = 0, layout: str = "hwc"
) -> DeviceArray:
    """Return the 3 by 3 Sobel derivative: right less left for ``dx=1, dy=0``, or below less above for ``dx=0, dy=1``.

    That of a uint8 image is int16.
    """
    if {as_int(dx), as_int(dy)} != {0, 1}:
        raise ArgumentError(f"one of dx and dy must be 1, and the other 0, not {dx} and {dy}")
    return _signed("SobelVert" if dx else "SobelHoriz", image, 3, border, fill, layout)


def laplacian(
    image: Any, ksize: int = 3, *, border: str = "reflect101", fill: float = 0, layout: str = "hwc"
) -> DeviceArray:
    """Return NPP's Laplacian, of size 3 or 5, which is not OpenCV's: the first is 8 times a pixel less its neighbours.

    That of a uint8 image is int16.
    """
    if as_int(ksize) not in (3, 5):
        raise ArgumentError(f"ksize must be 3 or 5, not {ksize}")
    return _signed("Laplace", image, as_int(ksize), border, fill, layout)


def _as_window(size: Any, most: int = _MAX_WINDOW, name: str = "ksize") -> Window:
    window = as_size(size, name)
    if max(window) > most or not window[0] & window[1] & 1:
        raise ArgumentError(f"{name} must be odd and at most {most}, not {size!r}")
    return window


def _signed(stem: str, image: Any, size: int, border: Any, fill: Any, layout: Any) -> DeviceArray:
    source = as_source(image, layout, "8u 16s 32f")
    if source.frames.dtype != UINT8:
        return _record(stem, source, (size, size), border, fill)
    planes = as_source(source.form.restore(source.frames), layout, "8u", ()) if source.frames.shape[3] > 1 else source
    return _record(stem, planes, (size, size), border, fill, dtype=np.dtype(np.int16))


def _weighted(name: str, source: Source, window: Window, border: Any, fill: Any, *weights: Any) -> DeviceArray:
    """NPP's filters of integers truncate, which darkens a flat image. So they are given floats."""
    dtype = source.frames.dtype
    floats = source._replace(frames=cast(source.frames, FLOAT32, "C", copy=False)) if dtype != FLOAT32 else source
    return saturate(_record(name, floats, window, border, source.fill(fill).item(), *weights), dtype)


def _record(
    name: str, source: Source, window: Window, border: Any, fill: Any, *weights: Any, dtype: DType | None = None
) -> DeviceArray:
    frames, border = source.frames, as_border(border)
    out, fill = source.out(frames.shape[1:3], dtype), source.fill(fill)
    if border is not REPLICATE:
        frames = padded(frames, window[0] // 2, window[1] // 2, border, fill)
    frames = ready(frames, symbol_for(f"Filter{name}Border", frames._layout, dtype))
    arrays = [frames, *[ascontiguousarray(on_device(each, frames, FLOAT32)) for each in weights]]
    return source.restore(primitives.call(_FILTER, out, arrays, name, window))


def _on_host(out: np.ndarray, frames: np.ndarray, *arguments: Any) -> None:
    *given, name, window = arguments
    if frames.shape == out.shape:
        frames = np.pad(frames, [(0, 0), *[(n // 2, n // 2) for n in window], (0, 0)], "edge")
    windows = sliding_window_view(frames, window, (1, 2))
    shifted: Iterator[np.ndarray] = (windows[..., i, j] for i, j in np.ndindex(window))
    if name in ("Min", "Max"):
        out[...] = functools.reduce(np.minimum if name == "Min" else np.maximum, shifted)
    elif name == "Median":
        middle = window[0] * window[1] // 2
        for row in np.ndindex(out.shape[:2]):  # since all the windows at once would be many times the image
            out[row] = np.partition(windows[row].reshape(*out.shape[2:], -1), middle)[..., middle]
    else:
        weights = _weights(name, window, *[each.astype(np.float64) for each in given])
        with np.errstate(all="ignore"):
            total: Any = sum(each * weight for each, weight in zip(shifted, weights.flat, strict=True))
            out[...] = saturate_on_host(total / weights.size if name == "Box" else total, out.dtype)


def _weights(name: str, window: Window, *given: np.ndarray) -> np.ndarray:
    if given:
        return np.outer(given[0], given[0]) if name == "GaussAdvanced" else given[0][::-1, ::-1]
    return np.ones(window) if name == "Box" else _MASKS[name, window[0]].astype(np.float64)


def _on_cuda(gpu: Any, out: Layout, frames: Layout, *arguments: Any) -> Task:
    name, (rows, columns) = arguments[-2:]
    (step, size, _), (out_step, region, _) = measures(frames), measures(out)
    # If the frames were padded, NPP starts inside them, and never comes to their edges.
    origin = Point((size.width - region.width) // 2, (size.height - region.height) // 2)
    start = origin.y * step + origin.x * frames.shape[3] * frames.dtype.itemsize
    window = Size(columns, rows), Point(columns // 2, rows // 2)
    fixed = [MaskSize[f"SIZE_{rows}_X_{rows}"]] if name == "Laplace" or out.dtype != frames.dtype else []
    needed = ctypes.c_uint()
    if name == "Median":
        measure = caller(gpu, symbol_for("FilterMedianBorderGetBufferSize", frames))
        measure(region, window[0], ctypes.byref(needed), BorderType.REPLICATE)

    def options(address: int) -> Any:
        """Return what follows the images, given the weights or, if there are none, the scratch memory."""
        if name in ("Box", "Min", "Max"):
            return window
        return {"Median": (*window, address), "GaussAdvanced": (rows, address), "": (address, *window)}.get(name, fixed)

    def call(target: int, source: int, address: int, *_: int) -> tuple[Any, ...]:
        return source + start, step, size, origin, target, out_step, region, *options(address), BorderType.REPLICATE

    return each_frame(gpu, f"Filter{name}Border", out, frames, call, needed.value)


_FILTER = Procedure("npp_filter", _on_host, _on_cuda)
