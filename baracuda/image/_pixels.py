"""Taking a batch's pixels apart for arithmetic, and putting results together."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank, copy
from baracuda._ops.reductions import MAX, MIN, Reduction
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import relabel
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda.dtypes import INT32, DType, kind
from baracuda.errors import ShapeError
from baracuda.image._layout import Form, compute_dtype, saturate

_MOST_APART = 4  # channels


@functools.cache
def white(dtype: DType) -> float:
    """Return the value of full intensity."""
    return np.iinfo(dtype).max if kind(dtype) in "iu" else 1


def widen(pixels: DeviceArray) -> DeviceArray:
    return cast(pixels, compute_dtype(pixels.dtype), copy=False)


def planes(batch: DeviceArray) -> list[DeviceArray]:
    """View each channel as (N, H, W, 1)."""
    layout = batch._layout
    plane, step = layout.restride((*layout.shape[:3], 1), layout.strides), layout.strides[3] * layout.dtype.itemsize
    return [
        batch._view(plane, batch._offset + channel * step * bool(layout.size)) for channel in range(layout.shape[3])
    ]


def places(beside: DeviceArray, length: int, after: int = 0) -> DeviceArray:
    """Return ``arange(length)`` in int32, followed by ``after`` axes of length one."""
    return cast(primitives.positions(beside._layout.engine, (length, *(1,) * after)), INT32)


def clamp(values: DeviceArray, low: Any, high: Any) -> DeviceArray:
    return u.minimum(u.maximum(values, low), high)


def ratio(numerator: Any, denominator: DeviceArray) -> DeviceArray:
    """Divide, for a numerator that is zero wherever the denominator is."""
    return numerator / where(denominator == 0, 1, denominator)


def over_pixels(op: Reduction, values: DeviceArray) -> DeviceArray:
    """Reduce each channel of each image, to (N, 1, 1, C). Taking whole rows first keeps the loads contiguous."""
    return primitives.reduce(op, primitives.reduce(op, values, (1,), values.dtype, True), (2,), values.dtype, True)


def finite_range(batch: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    """Return the least and the greatest finite value in each channel of each image."""
    if kind(batch.dtype) != "f":
        return over_pixels(MIN, batch), over_pixels(MAX, batch)
    finite, far = u.isfinite(batch), math.inf
    return over_pixels(MIN, where(finite, batch, far)), over_pixels(MAX, where(finite, batch, -far))


def check_channels(batch: DeviceArray, form: Form, counts: Sequence[int], purpose: str) -> None:
    if batch.shape[3] not in counts:
        raise ShapeError(
            f"{purpose} needs {' or '.join(map(str, counts))} channel{'s' * (max(counts) > 1)}, and an image of shape "
            f"{form.restore(batch).shape} has {batch.shape[3]} with layout={'chw' if form.planar else 'hwc'!r}"
        )


def handed_over(fresh: DeviceArray, form: Form) -> DeviceArray:
    """Return an (N, H, W, C) result that nothing else has seen as a C-contiguous array of the caller's form."""
    dense = form.dense(fresh._layout.engine, fresh.dtype, fresh.shape)
    owner = fresh if fresh._base is None else fresh._base
    if owner.size != fresh.size or not form.restore(fresh)._layout.c_contiguous:
        owner = copy(fresh, dense)
    return relabel(owner, form.restore(owner._view(dense))._layout)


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


def channelwise(formula: Callable[..., DeviceArray], operands: Sequence[Any], dtype: DType, form: Form) -> DeviceArray:
    """Return the finished result of a formula of a batch, and of operands that broadcast to it along some axis.

    Interleaved channels are taken apart, since a GPU's thread then has whole pixels, and moves them in packs.
    """
    depth = operands[0].shape[3]
    if form.planar or not 1 < depth <= _MOST_APART:
        return finished(formula(*operands), dtype, form)
    apart = [
        planes(each) if isinstance(each, DeviceArray) and each.shape[3] > 1 else [each] * depth for each in operands
    ]
    return joined([formula(*each) for each in zip(*apart, strict=True)], dtype, form)
