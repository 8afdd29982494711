"""Taking a batch's pixels apart for arithmetic, and putting results together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank, copy
from baracuda._routines.arguments import relabel
from baracuda._routines.conversion import cast
from baracuda.dtypes import INT32, DType, kind
from baracuda.errors import ShapeError
from baracuda.image._layout import Form, compute_dtype, saturate


def white(dtype: DType) -> float:
    """Return the value of full intensity."""
    return np.iinfo(dtype).max if kind(dtype) in "iu" else 1


def widen(pixels: DeviceArray) -> DeviceArray:
    return cast(pixels, compute_dtype(pixels.dtype), copy=False)


def planes(batch: DeviceArray) -> list[DeviceArray]:
    """View each channel as (N, H, W, 1)."""
    return [batch[..., channel : channel + 1] for channel in range(batch.shape[3])]


def places(beside: DeviceArray, length: int, after: int = 0) -> DeviceArray:
    """Return ``arange(length)`` in int32, followed by ``after`` axes of length one."""
    return cast(primitives.positions(beside._layout.engine, (length, *(1,) * after)), INT32)


def check_channels(batch: DeviceArray, form: Form, counts: Sequence[int], purpose: str) -> None:
    if batch.shape[3] not in counts:
        raise ShapeError(
            f"{purpose} needs {' or '.join(map(str, counts))} channel{'s' * (max(counts) > 1)}, and an image of shape "
            f"{form.restore(batch).shape} has {batch.shape[3]} with layout={'chw' if form.planar else 'hwc'!r}"
        )


def handed_over(fresh: DeviceArray, form: Form) -> DeviceArray:
    """Return an (N, H, W, C) result that nothing else has seen as a C-contiguous array of the caller's form."""
    dense = form.dense(fresh._layout.engine, fresh.dtype, fresh.shape)
    if fresh._base is not None or not form.restore(fresh)._layout.c_contiguous:
        fresh = copy(fresh, dense)
    return relabel(fresh, form.restore(fresh._view(dense))._layout)


def finished(values: DeviceArray, dtype: DType, form: Form) -> DeviceArray:
    """The same for new values that are still to be rounded."""
    return handed_over(saturate(values, dtype), form)


def joined(channels: Sequence[Any], dtype: DType, form: Form) -> DeviceArray:
    """The same for the planes of a result. Any but the first may be a number."""
    first = channels[0]
    result = blank(form.dense(first._layout.engine, dtype, (*first.shape[:3], len(channels))))
    for target, values in zip(planes(result), channels, strict=True):
        assign(target, saturate(values, dtype) if isinstance(values, DeviceArray) else values)
    return handed_over(result, form)
