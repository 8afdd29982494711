"""One image on its way from a file to an array: what its header says, and what is wanted of it."""

import io
import math
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.transfer import upload
from baracuda._engine.engine import Engine
from baracuda._workers import in_groups, share, threads_for
from baracuda.dtypes import UINT8, DType
from baracuda.errors import ArgumentError, FormatError, LimitError
from baracuda.image._codecs import pillow
from baracuda.image._codecs.markers import MAX_SIDE, PROGRESSIVE, SIGNATURE, Colours, Jpeg
from baracuda.image._codecs.orientation import TURNS, orientation_in
from baracuda.image._codecs.sources import Source

Region = tuple[int, int, int, int]

_HOST_BYTES = 256 << 20  # of decoded pixels that wait to be uploaded
_JPEG_MODES = {Colours.GREY: "L", Colours.YCC: "RGB", Colours.RGB: "RGB", Colours.CMYK: "CMYK", Colours.YCCK: "CMYK"}
_CHANNELS = {"L": 1, "I;16": 1, "I": 1, "F": 1, "LA": 2, "RGB": 3, "LAB": 3, "RGBA": 4, "CMYK": 4}
_WIDE: dict[str, DType] = {"I;16": np.dtype(np.uint16), "I": np.dtype(np.int32), "F": np.dtype(np.float32)}


class ImageInfo(NamedTuple):
    """What a file's header says. The size is that of the image as it is shown, after its EXIF ``orientation``.

    ``mode``, ``channels`` and ``dtype`` are those that ``decode`` gives with ``mode="unchanged"``.
    """

    format: str
    height: int
    width: int
    mode: str
    channels: int
    dtype: DType
    orientation: int
    progressive: bool


def read_header(data: bytes) -> tuple[Any, ImageInfo]:
    """Return a ``Jpeg``, or else Pillow's unloaded image, and what it says."""
    if data.startswith(SIGNATURE):
        opened: Any = Jpeg(data)
        process, height, width = opened.frame[:3]
        format, mode, orientation = "JPEG", _JPEG_MODES[opened.colours], orientation_in(opened.metadata)
        progressive = process & 3 == PROGRESSIVE & 3
    else:
        opened = pillow.open_image(io.BytesIO(data))
        format, mode, orientation = opened.format, pillow.stored_mode(opened), pillow.orientation_of(opened)
        height, width = pillow.stored_size(opened)
        progressive = bool(opened.info.get("interlace"))
        if mode not in _CHANNELS:
            raise FormatError(f"the {format} has pixels of the unknown mode {mode!r}")
    if TURNS[orientation].swapped:
        height, width = width, height
    dtype = _WIDE.get(mode, UINT8)
    return opened, ImageInfo(format, height, width, mode, _CHANNELS[mode], dtype, orientation, progressive)


class Wanted(NamedTuple):
    mode: str | None  # None is as stored
    planar: bool
    turned: bool
    max_pixels: float


class Picture:
    """A source whose header has been read, and found to be within the limit and to hold the region."""

    def __init__(self, source: Source, data: bytes, wanted: Wanted, region: Region | None) -> None:
        self.source, self.data, self.planar = source, data, wanted.planar
        self._opened, info = read_header(data)
        self.jpeg: Jpeg | None = self._opened if type(self._opened) is Jpeg else None
        self.turn = TURNS[info.orientation]
        height, width = info.height, info.width
        if not wanted.turned:
            if self.turn.swapped:
                height, width = width, height
            self.turn = TURNS[1]
        if height * width > wanted.max_pixels:
            raise LimitError(
                f"the {info.format} claims {height:,} x {width:,} pixels, more than the limit of "
                f"{wanted.max_pixels:,}; if you trust it, pass max_pixels={height * width}"
            )
        if self.jpeg and max(height, width) > MAX_SIDE:
            raise FormatError(f"the JPEG claims {height:,} x {width:,} pixels, but a side can have only {MAX_SIDE:,}")
        if region is not None and (region[0] + region[2] > height or region[1] + region[3] > width):
            raise ArgumentError(f"the region {region} (top, left, height, width) leaves a {height} x {width} image")
        self._size = height, width
        self.region = region or (0, 0, height, width)
        self.mode = wanted.mode or info.mode
        self.channels = channels = _CHANNELS[self.mode]
        size = self.region[2:]
        self.shape = (channels, *size) if wanted.planar else size if channels == 1 else (*size, channels)

    def check_scans(self, hasty: bool = False) -> Jpeg:
        """Check the rest of a JPEG, afresh, and leave in ``data`` what its decoders are given."""
        assert self.jpeg
        if self.jpeg.scans:
            self.jpeg = Jpeg(self.jpeg.data)
        try:
            self.data = self.jpeg.check_scans(hasty)
        except FormatError as error:
            self.source.blame(error)
            raise
        return self.jpeg

    def on_host(self) -> np.ndarray:
        """Decode with Pillow, to a C-contiguous array."""
        jpeg = self.check_scans() if self.jpeg else None
        with self.source.blamed():
            if jpeg:
                stored = pillow.jpeg_pixels(self.data, self.mode, bool(jpeg.sequential), jpeg.partial)
            else:
                opened, self._opened = self._opened, None  # which would keep a second copy of the pixels
                stored = pillow.pixels_of(opened, self.data, self.mode)
            shown = self.turn.show(stored)
            if shown.shape[:2] != self._size:
                raise FormatError(f"the image is corrupt: it claims {self._size} pixels, and has {shown.shape[:2]}")
        top, left, height, width = self.region
        pixels = shown[top : top + height, left : left + width]
        if self.planar:
            pixels = np.atleast_3d(pixels).transpose(2, 0, 1)
        return np.ascontiguousarray(pixels)


def decode_on_host(engine: Engine, pictures: list[Picture]) -> dict[Picture, DeviceArray]:
    arrays: dict[Picture, DeviceArray] = {}
    for group in in_groups(pictures, [math.prod(each.shape) for each in pictures], _HOST_BYTES):
        decoded = share(lambda picture, thread: picture.on_host(), group, threads_for(len(group)))
        arrays |= {picture: upload(pixels, engine) for picture, pixels in zip(group, decoded, strict=True)}
    return arrays
