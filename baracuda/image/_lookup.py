"""Look-up tables."""

from typing import Any

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.repeating import repeatable
from baracuda._routines.conversion import cast, where_it_is
from baracuda.dtypes import as_dtype, kind
from baracuda.errors import DTypeError, ShapeError
from baracuda.image._layout import as_batch
from baracuda.image._parameters import on_device
from baracuda.image._pixels import handed_over


@repeatable()
def lut(image: Any, table: Any, *, layout: str = "hwc") -> DeviceArray:
    """Replace each value by its entry in a table, whose dtype the result has.

    The table has 256 entries for uint8, and 65,536 for uint16 and int16, whose first is for -32,768. It may be one for
    each channel, (C, 256) or (256, C), or for each image too, (N, C or 1, 256). A grey image takes on the table's
    channels, so a table of (256, 3) is a palette. A list of Python integers has the image's dtype, if they fit.
    """
    batch, form = as_batch(image, layout)
    if kind(batch.dtype) == "f":
        raise DTypeError(f"lut takes images of integers, not {batch.dtype}. Use convert_dtype")
    entries, levels = where_it_is(table), 1 << 8 * batch.itemsize
    if not isinstance(entries, DeviceArray):
        listed = isinstance(table, list | tuple | range) and entries.dtype.kind == "i"
        fits = listed and (entries.astype(batch.dtype) == entries).all()
        entries = on_device(entries, batch, batch.dtype if fits else as_dtype(entries.dtype))
    given = entries.shape
    if entries.ndim == 2 and given[1] != levels:
        entries = entries.T
    *others, images, depth, length = (1, 1, 1, *entries.shape)[-max(3, entries.ndim) :]
    if (
        others
        or length != levels
        or images not in (1, len(batch))
        or not depth
        or (batch.shape[3] not in (1, depth) and depth > 1)
    ):
        shapes = f"({levels},), ({batch.shape[3]}, {levels}) or ({len(batch)}, {batch.shape[3]}, {levels})"
        raise ShapeError(f"a table for {batch.dtype} must have shape {shapes}, not {given}")
    return handed_over(looked_up(from_zero(batch), entries.reshape(images, depth, length)), form)


def lowest(batch: DeviceArray) -> int:
    return -(1 << 15) if kind(batch.dtype) == "i" else 0


def from_zero(batch: DeviceArray) -> DeviceArray:
    """Number the values of an integer dtype from its lowest."""
    return cast(batch, "uint16") ^ (1 << 15) if lowest(batch) else batch


def looked_up(levels: DeviceArray, table: DeviceArray) -> DeviceArray:
    """Return ``table[n, c, levels[n, y, x, c]]``, where axes of length one broadcast. Each level is in the table."""
    (count, height, width, channels), (_, depth, length) = levels.shape, table.shape
    if channels > 1 and levels._layout.strides[3] > levels._layout.strides[1]:
        shape = count, channels, height, width, length
        source = table[:, :, None, None]._layout.broadcast(shape)
        index = levels.transpose(0, 3, 1, 2)
        return primitives.gather(table._view(source, flags=READ_ONLY), (index,)).transpose(0, 2, 3, 1)
    source = table[:, None, None]._layout.broadcast((count, height, width, max(channels, depth), length))
    return primitives.gather(table._view(source, flags=READ_ONLY), (levels,))
