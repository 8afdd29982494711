"""The numbers that operators take: one for all, or one for each image or channel, on the host or on the device."""

import math
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.operands import common_engine
from baracuda._routines import ufuncs as u
from baracuda._routines.conversion import cast, on_host, where_it_is
from baracuda.dtypes import INT32, DType, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError
from baracuda.image._layout import Form, compute_dtype, saturate, saturate_on_host
from baracuda.ndimage import _operands

Numbers = np.ndarray | DeviceArray  # float64, if on the host
# A Python number, which a kernel takes as an argument, or an array that broadcasts to an (N, H, W, C) batch.
Operand = Any

_FAR = 1 << 30  # beyond any pixel, and any gradient of bytes


def as_numbers(value: Any, name: str, least: float = -math.inf, most: float = math.inf, nan: bool = False) -> Numbers:
    """Return real numbers where they are. Only those on the host are checked, since the others would need a wait."""
    numbers = where_it_is(value)
    if numbers.dtype.kind in "OSUMm" or kind(numbers.dtype) == "c":
        raise ArgumentTypeError(f"{name} must be a real number, or an array of them, not {value!r}")
    if isinstance(numbers, DeviceArray):
        return numbers
    numbers = numbers.astype(np.float64)
    wrong = (numbers < least) | (numbers > most) | (np.isnan(numbers) & (not nan))
    if wrong.any():
        bounds = [f"{word} {bound}" for word, bound in (("at least", least), ("at most", most)) if math.isfinite(bound)]
        raise ArgumentError(f"{name} must be {' and '.join(bounds) or 'a number'}, not {numbers[wrong][0]}")
    return numbers


def as_number(value: Any, name: str, least: float = -math.inf, most: float = math.inf) -> float:
    """Return one finite number for the whole batch. If it is on a device, this waits."""
    numbers = as_numbers(value, name, least, most)
    if numbers.ndim:
        raise ArgumentTypeError(f"{name} must be one number, not an array of shape {numbers.shape}")
    if isinstance(numbers, DeviceArray):
        return as_number(float(numbers), name, least, most)
    if not np.isfinite(numbers):
        raise ArgumentError(f"{name} must be finite, not {numbers}")
    return float(numbers)


def by_image(numbers: Numbers, batch: DeviceArray, form: Form, name: str, channels: bool = True) -> Numbers:
    """Return as (N or 1, 1, 1, C or 1) numbers whose axes are the first of (N, C), or for a single image of (C,)."""
    count, depth = batch.shape[0], batch.shape[3] if channels else 1
    shape = numbers.shape if form.ndim == 4 or numbers.ndim > 1 else (1, *numbers.shape)
    images, each, *rest = (*shape, 1, 1)[: max(2, len(shape))]
    if rest or images not in (1, count) or each not in (1, depth):
        shapes = [(count,), (count, depth)] if form.ndim == 4 else [(1,), (depth,)]
        allowed = " or ".join(map(str, shapes[: 1 + (depth > 1)]))
        raise ShapeError(f"{name} must be a number or have shape {allowed}, not {numbers.shape}")
    return numbers.reshape(images, 1, 1, each)


def by_channel(numbers: Numbers, batch: DeviceArray, form: Form, name: str) -> Numbers:
    """The same for a colour: (C,), (N, C), or a shape that broadcasts to the image as it was given."""
    count, _, _, depth = batch.shape
    shape = numbers.shape
    if len(shape) in (3, 4):
        spatial = shape[-2:] if form.planar else shape[-3:-1]
        shape = (*shape[:-3], shape[-3 if form.planar else -1]) if spatial == (1, 1) else shape
    *rest, images, each = (1, 1, *shape)[-max(2, len(shape)) :]
    if rest or images not in (1, count) or each not in (1, depth):
        raise ShapeError(f"{name} must be a number or have shape ({depth},) or ({count}, {depth}), not {numbers.shape}")
    return numbers.reshape(images, 1, 1, each)


def on_device(numbers: Numbers, batch: DeviceArray, dtype: DType) -> DeviceArray:
    """Return an array that is only to be read. A small one that comes again is uploaded once."""
    if isinstance(numbers, DeviceArray):
        common_engine((numbers, batch))
        return cast(numbers, dtype, copy=False)
    with np.errstate(over="ignore"):
        return _operands.on_device(_operands.Table.of(numbers.astype(dtype)), dtype, batch._layout.engine)


def as_operand(numbers: Numbers, batch: DeviceArray, dtype: DType | None = None) -> Operand:
    """Return numbers that are ready to meet the batch's pixels, in the dtype in which those are computed."""
    dtype = compute_dtype(batch.dtype) if dtype is None else dtype
    if isinstance(numbers, np.ndarray) and numbers.size == 1:
        return numbers.item() if kind(dtype) == "f" else int(numbers.item())
    return on_device(numbers, batch, dtype)


def per_image(
    value: Any,
    batch: DeviceArray,
    form: Form,
    name: str,
    least: float = -math.inf,
    most: float = math.inf,
    channels: bool = True,
) -> Operand:
    if type(value) in (float, int) and least <= value <= most and abs(value) < 1e300:
        return float(value)
    return as_operand(by_image(as_numbers(value, name, least, most), batch, form, name, channels), batch)


def per_channel(value: Any, batch: DeviceArray, form: Form, name: str, dtype: DType | None = None) -> Operand:
    return as_operand(by_channel(as_numbers(value, name), batch, form, name), batch, dtype)


def as_pixels(numbers: Numbers, batch: DeviceArray) -> Operand:
    """Return numbers rounded and saturated to the batch's dtype. One on the host becomes a NumPy scalar."""
    dtype = batch.dtype
    if isinstance(numbers, DeviceArray):
        return saturate(on_device(numbers, batch, numbers.dtype), dtype)
    pixels = saturate_on_host(numbers, dtype)
    return pixels.flat[0] if pixels.size == 1 else on_device(pixels, batch, dtype)


def as_fill(fill: Any, dtype: DType, channels: int) -> np.ndarray:
    """Return a border's constant as one value of ``dtype``, or one for each channel, rounded and saturated."""
    if fill is None or (type(fill) is int and not fill):
        return np.zeros(1, dtype)
    values = on_host(fill)
    if values.dtype.kind in "OSUMmc":
        raise ArgumentTypeError(f"fill must be a real number, or an array of them, not {fill!r}")
    if values.ndim > 1 or values.size not in (1, channels):
        raise ShapeError(f"fill must be a number, or one for each of {channels} channels, not {fill!r}")
    values = values.reshape(-1)
    if kind(dtype) in "iu" and dtype.itemsize == 8:
        limits = np.iinfo(dtype)
        whole = [round(min(max(each, limits.min), limits.max)) if each == each else 0 for each in values.tolist()]
        return np.array(whole, dtype)
    return saturate_on_host(values, dtype)


def as_one_fill(fill: Any, dtype: DType, channels: int) -> np.generic:
    """The same for a function whose channels share one constant."""
    values = as_fill(fill, dtype, channels)
    if len(values) > 1 and len(np.unique(values)) > 1:
        raise ArgumentError(f"here fill must be one number for all channels, not {fill!r}. For a colour, pad first")
    return values[0]


def as_limit(numbers: Numbers, batch: DeviceArray, whole: bool) -> Operand:
    """Return a threshold for floats, or with ``whole`` the int32 that the same integers are greater than."""
    if not whole:
        return as_operand(numbers, batch)
    if isinstance(numbers, DeviceArray):
        floored = u.floor(cast(numbers, compute_dtype(numbers.dtype), copy=False))
        return as_operand(u.minimum(u.maximum(floored, -_FAR), _FAR), batch, INT32)
    return as_operand(np.clip(np.floor(numbers), -_FAR, _FAR), batch, INT32)
