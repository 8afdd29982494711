"""Images as NPP takes them: one at a time, in rows of whole pixels that have one, three or four channels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.operands import is_aligned
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, intern
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import ascontiguousarray
from baracuda._routines.padding import pad
from baracuda.bindings import npp
from baracuda.dtypes import DType
from baracuda.errors import ShapeError
from baracuda.image._layout import CONSTANT, Border, Form, as_batch
from baracuda.image._parameters import as_one_fill
from baracuda.image.npp._calls import CODES, caller, dtypes, require

# NPP counts an image's bytes in 32 bits, and some of its kernels give each row a block of the grid's second axis.
_MAX_BYTES = (1 << 31) - 1
_MAX_SIDE = (1 << 16) - 1


class Source(NamedTuple):
    """A caller's images, as an (M, H, W, C) array of frames. Planes are frames with one channel."""

    frames: DeviceArray
    form: Form
    channels: int  # of the caller's images

    def out(self, size: Sequence[int], dtype: DType | None = None) -> Layout:
        """Return the layout of as many new frames of this height and width."""
        layout = self.frames._layout
        dtype = layout.dtype if dtype is None else dtype
        check_size(size[0], size[1], layout.shape[3] * dtype.itemsize)
        return check_fits(intern(layout.engine, dtype, (layout.shape[0], *size, layout.shape[3])))

    def fill(self, fill: Any) -> Any:
        return as_one_fill(fill, self.frames.dtype, self.channels)

    def restore(self, frames: DeviceArray) -> DeviceArray:
        count, height, width, channels = frames.shape
        if channels != self.channels:
            frames = frames.reshape(count // self.channels, self.channels, height, width).transpose(0, 2, 3, 1)
        return ascontiguousarray(self.form.restore(frames))


def check_size(height: int, width: int, pixel: int) -> None:
    if max(height, width) > _MAX_SIDE or height * width * pixel > _MAX_BYTES:
        raise ShapeError(
            f"NPP takes images of under 2 GiB and at most {_MAX_SIDE} pixels a side, with any border, and this needs "
            f"{height} by {width} of {pixel} bytes. The operators of bc.image take larger ones"
        )


def as_source(image: Any, layout: Any, types: str, interleaved: tuple[int, ...] = (3, 4)) -> Source:
    batch, form = as_batch(image, layout, "the image's dtype, for NPP,", dtypes(types))
    count, height, width, channels = batch.shape
    apart = channels > 1 and (form.planar or channels not in interleaved)
    check_size(height, width, batch.itemsize * (1 if apart else channels))
    frames = batch.transpose(0, 3, 1, 2).reshape(count * channels, height, width, 1) if apart else batch
    return Source(frames, form, channels)


def padded(frames: DeviceArray, rows: int, columns: int, border: Border, fill: Any) -> DeviceArray:
    _, height, width, channels = frames.shape
    check_size(height + 2 * rows, width + 2 * columns, channels * frames.itemsize)
    options = {"constant_values": fill} if border is CONSTANT else {}
    return pad(frames, ((0, 0), (rows, rows), (columns, columns), (0, 0)), border.numpy, **options)


def ready(frames: DeviceArray, symbol: str) -> DeviceArray:
    """Return frames that this function of NPP can read: these, or a copy."""
    layout = frames._layout
    require(layout.engine, symbol)
    count, height, width, channels = layout.shape
    apart, row, pixel, channel = layout.strides
    unit = 4 if channels == 4 else 1  # NPP loads a pixel of four channels at once
    fits = (
        (channels == 1 or channel == 1)
        and (width == 1 or pixel == channels)
        and (height == 1 or (width * channels <= row <= _MAX_BYTES // (height * frames.itemsize) and not row % unit))
        and (count == 1 or not apart % unit)
        and is_aligned(frames, unit * frames.itemsize)
    )
    return frames if fits else copy(frames, intern(layout.engine, layout.dtype, layout.shape))


def symbol_for(stem: str, frames: Layout, out: DType | None = None) -> str:
    codes = CODES[frames.dtype] + ("" if out is None or out == frames.dtype else CODES[out])
    return f"nppi{stem}_{codes}_C{frames.shape[3]}R_Ctx"


def measures(frames: Layout) -> tuple[int, npp.Size, npp.Rect]:
    """Return the bytes from one row to the next, the size, and the whole as a region."""
    _, height, width, channels = frames.shape
    step = (frames.strides[1] if height > 1 else width * channels) * frames.dtype.itemsize
    return step, npp.Size(width, height), npp.Rect(0, 0, width, height)


def each_frame(
    gpu: Any,
    stem: str,
    out: Layout,
    frames: Layout,
    arguments: Callable[..., Sequence[Any]],
    scratch: int = 0,
    harmless: tuple[int, ...] = (),
) -> Task:
    """Return the task that calls NPP with ``arguments(target, source, *the task's other operands)`` for each frame."""
    call = caller(gpu, symbol_for(stem, frames, out.dtype), harmless)
    count = out.shape[0]
    to_target, to_source = out.nbytes // count, frames.strides[0] * frames.dtype.itemsize

    def run(target: int, source: int, *rest: Any) -> None:
        for index in range(count):
            call(*arguments(target + index * to_target, source + index * to_source, *rest))

    return Task(run, scratch, count)
