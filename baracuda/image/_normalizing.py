"""Changing the dtype and the scale of pixels."""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.repeating import repeatable
from baracuda._routines.conversion import cast
from baracuda.dtypes import FLOAT32, FLOAT64, DType, as_dtype, kind
from baracuda.errors import ArgumentError, DTypeError
from baracuda.image._layout import as_batch, compute_dtype, is_planar, saturate
from baracuda.image._parameters import as_numbers, as_operand, by_channel, on_device, per_channel
from baracuda.image._pixels import channelwise, finished, handed_over, white


@repeatable()
def normalize(
    image: Any,
    mean: Any,
    std: Any,
    *,
    scale: Any = 1.0,
    dtype: Any = None,
    layout: str = "hwc",
    out_layout: str | None = None,
) -> DeviceArray:
    """Return ``(image * scale - mean) / std``, in one pass.

    ``mean``, ``std`` and ``scale`` are each a number, one for each channel, or (N, C). The result has ``dtype``, by
    default float32 (float64 for float64), and ``out_layout``, by default ``layout``. So this prepares uint8 photographs
    for a network::

        normalize(batch, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), scale=1 / 255, out_layout="chw")
    """
    batch, form = as_batch(image, layout, dtypes=None)
    _check_real(batch.dtype, "image")
    dtype = (FLOAT64 if batch.dtype == FLOAT64 else FLOAT32) if dtype is None else _check_real(as_dtype(dtype), "dtype")
    working = np.promote_types(compute_dtype(batch.dtype), compute_dtype(dtype))
    out_form = form if out_layout is None else form._replace(planar=is_planar(out_layout))
    means = by_channel(as_numbers(mean, "mean"), batch, form, "mean")
    deviations = by_channel(as_numbers(std, "std"), batch, form, "std")
    if isinstance(deviations, DeviceArray):
        deviations = on_device(deviations, batch, working)
    elif not deviations.all():
        raise ArgumentError(f"std must not be zero, and is {std!r}")
    factors = 1 / deviations
    if isinstance(means, np.ndarray) and isinstance(factors, np.ndarray) and means.size > 1 and factors.size > 1:
        offset, factor = on_device(np.stack(np.broadcast_arrays(means, factors)), batch, working)  # in one upload
    else:
        offset, factor = as_operand(means, batch, working), as_operand(factors, batch, working)
    operands = batch, per_channel(scale, batch, form, "scale", working), offset, factor

    def formula(pixels: DeviceArray, scale: Any, offset: Any, factor: Any) -> DeviceArray:
        return (cast(pixels, working, copy=False) * scale - offset) * factor

    if any(isinstance(each, DeviceArray) and each.shape[3] > 1 for each in operands[1:]):
        return channelwise(formula, operands, dtype, out_form)
    return finished(formula(*operands), dtype, out_form)


@repeatable()
def convert_dtype(image: Any, dtype: Any, scale: Any = None, offset: Any = 0.0, *, layout: str = "hwc") -> DeviceArray:
    """Return ``image * scale + offset`` as ``dtype``, rounded and saturated.

    By default the scale takes white to white: 255 in uint8 is 1.0 in a float, and 65535 in uint16. With ``scale=1``
    the values are kept. Both may be one number, one for each channel, or (N, C).
    """
    batch, form = as_batch(image, layout, dtypes=None)
    dtype = _check_real(as_dtype(dtype), "dtype")
    _check_real(batch.dtype, "image")
    working = np.promote_types(compute_dtype(batch.dtype), compute_dtype(dtype))
    old, new = white(batch.dtype), white(dtype)
    factor = new / old if scale is None else per_channel(scale, batch, form, "scale", working)
    addend = per_channel(offset, batch, form, "offset", working)
    scales, shifts = isinstance(factor, DeviceArray) or factor != 1, isinstance(addend, DeviceArray) or addend != 0
    if not scales and not shifts:
        return handed_over(copy(batch) if dtype == batch.dtype else saturate(batch, dtype), form)
    values = cast(batch, working, copy=False)
    if scales:
        # A quotient is rounded correctly, where a product with the reciprocal is not.
        values = values / (old / new) if scale is None and new < old else values * factor
    return finished(values + addend if shifts else values, dtype, form)


def _check_real(dtype: DType, name: str) -> DType:
    if kind(dtype) == "c" or (name == "dtype" and kind(dtype) == "b"):
        raise DTypeError(f"{name} must be an integer or a real float type, not {dtype}")
    return dtype
