"""The images that a kernel reads: an evenly spaced batch, or a list of any sizes."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.operands import common_engine
from baracuda._compiler.layout import Layout, intern
from baracuda._routines.arguments import CACHE_SIZE
from baracuda._routines.conversion import as_arrays
from baracuda.dtypes import FACTS, DType
from baracuda.errors import ShapeError
from baracuda.image._layout import DTYPES, Form, as_batch, batch_layout, check_dtype, check_list, is_list, is_planar

# What can be moved, if not weighed: masks and labels too.
MOVABLE = tuple(dtype for dtype, facts in FACTS.items() if facts.kind != "c" and not dtype.name.startswith("float8"))


class Listing(NamedTuple):
    """What holds for every image of a list, and decides its kernel."""

    shared: bool  # whether all are views of one buffer
    packed: bool
    narrow: bool


class Images(NamedTuple):
    """``arrays`` is the (N, H, W, C) batch; or for a list, its images as they came, or the one buffer that they view.

    A row of ``table`` is a ``Source`` of ``kernels/image/pixels.h``.
    """

    arrays: Sequence[DeviceArray]
    form: Form
    length: int
    channels: int
    table: np.ndarray | None = None
    listing: Listing | None = None

    @property
    def dtype(self) -> DType:
        return self.arrays[0].dtype

    @property
    def engine(self) -> Any:
        return self.arrays[0]._layout.engine

    @property
    def sizes(self) -> tuple[Any, Any]:
        """The height and the width. For a list, each is an array."""
        return self.arrays[0].shape[1:3] if self.table is None else (self.table[:, 1], self.table[:, 2])  # type: ignore[return-value]

    def one_size(self, advice: str) -> tuple[int, int]:
        height, width = self.sizes
        if self.table is None:
            return height, width
        if np.ptp(height) or np.ptp(width):
            raise ShapeError(f"the images differ in size, so {advice}")
        return int(height[0]), int(width[0])

    def repeated(self, length: int, name: str) -> "Images":
        """Return one image for each of ``length`` settings, as a batch. There must be that many already, or one."""
        if length != self.length != 1:
            raise ShapeError(
                f"there are {self.length} images, and {name} has {length} entries. Give one, or one for each"
            )
        form = Form(4, self.form.planar)
        if length == self.length:
            return self._replace(form=form)
        if self.table is not None:
            return self.picked(np.zeros(length, np.intp))
        (batch,) = self.arrays
        spread = batch._view(batch._layout.broadcast((length, *batch.shape[1:])), flags=READ_ONLY)
        return Images((spread,), form, length, self.channels)

    def picked(self, indices: np.ndarray) -> "Images":
        """Return those of a list's images."""
        assert self.table is not None and self.listing is not None
        kept = self.listing.shared or not len(indices)
        arrays = self.arrays if kept else [self.arrays[i] for i in indices.tolist()]
        return self._replace(arrays=arrays, length=len(indices), table=self.table[indices])


def is_packed(layout: Layout) -> bool:
    """Whether the rows of an (N, H, W, C) batch have no gaps, and one thread takes all of a pixel's channels."""
    (_, _, width, channels), (_, _, column, channel) = layout.shape, layout.strides
    return channels <= 4 and (column == channels or width == 1) and (channel == 1 or channels == 1)


def is_narrow(layout: Layout) -> bool:
    """Whether an offset within one image fits in 32 bits."""
    return sum(n * abs(stride) for n, stride in zip(layout.shape[1:], layout.strides[1:], strict=True)) < 1 << 31


def as_images(images: Any, layout: Any, dtypes: Sequence[DType] = DTYPES) -> Images:
    if not is_list(images):
        batch, form = as_batch(images, layout, dtypes=dtypes)
        return Images((batch,), form, batch.shape[0], batch.shape[3])
    if not images:
        check_list(images)
    planar = is_planar(layout)
    arrays = images if set(map(type, images)) == {DeviceArray} else as_arrays(*images)
    first = arrays[0]
    dtype, whole = first.dtype, first._buffer.layout
    check_dtype(dtype, dtypes)
    rows, kinds, packed, narrow = zip(*[_describe(each._layout, planar) for each in arrays], strict=True)
    if len(set(kinds)) > 1:
        common_engine(arrays)
        check_list(arrays)
        place, other = next((place, each) for place, each in enumerate(kinds) if each != kinds[0])
        raise ShapeError(f"image 0 has {kinds[0][2]} channels, but image {place} has {other[2]}")
    table = np.frombuffer(bytearray().join(rows), np.int64).reshape(-1, 6)
    shared = whole.dtype == dtype and len({each._buffer for each in arrays}) == 1
    if shared:
        offsets = np.array([each._offset for each in arrays])
        if shared := not (offsets % dtype.itemsize).any():
            # The tape then has one input to follow, and a launch one address to pass.
            table[:, 0] = offsets // dtype.itemsize
            arrays = (first._view(intern(whole.engine, dtype, (whole.size,)), 0, READ_ONLY),)
    return Images(arrays, Form(4, planar), len(table), kinds[0][2], table, Listing(shared, all(packed), all(narrow)))


@functools.lru_cache(CACHE_SIZE)
def _describe(given: Layout, planar: bool) -> tuple[bytes, tuple[Any, DType, int], bool, bool]:
    if len(given.shape) not in (2, 3):
        raise ShapeError(f"each image of a list must have two or three axes, not shape {given.shape}")
    layout = batch_layout(given, planar)
    row = np.array((0, *layout.shape[1:3], *layout.strides[1:]), np.int64).tobytes()
    return row, (layout.engine, layout.dtype, layout.shape[3]), is_packed(layout), is_narrow(layout)


def each_on_host(arrays: Sequence[np.ndarray], table: np.ndarray, channels: int, shared: bool) -> list[np.ndarray]:
    """Return the images of a list, as a procedure receives it, each viewed as (H, W, C)."""
    size = arrays[0].itemsize
    return [
        np.lib.stride_tricks.as_strided(
            arrays[0][offset:] if shared else arrays[number], (height, width, channels), [size * n for n in strides]
        )
        for number, (offset, height, width, *strides) in enumerate(table.tolist())
    ]
