"""``decode``, ``read`` and ``info``."""

import math
import numbers
import operator
import os
from collections.abc import Sequence
from typing import IO, Any, overload

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._engine.devices import get_engine
from baracuda._routines.conversion import as_array
from baracuda._workers import share, threads_for
from baracuda.errors import ArgumentError, ArgumentTypeError, FormatError, LimitError
from baracuda.image._codecs.markers import SIGNATURE
from baracuda.image._codecs.pictures import ImageInfo, Picture, Region, Wanted, decode_on_host, read_header
from baracuda.image._codecs.sources import Source, as_sources, contents, is_path
from baracuda.image._layout import as_option, is_planar

MAX_PIXELS = 178_956_970  # past which Pillow, too, refuses a file

File = bytes | bytearray | memoryview | str | os.PathLike[str] | IO[bytes] | np.ndarray | DeviceArray

_MODES = {"rgb": "RGB", "rgba": "RGBA", "l": "L", "gray": "L", "grey": "L", "unchanged": None}
_HEADER_BYTES = 128 << 10
_FILES_PER_THREAD = 32


@overload
def decode(  # type: ignore[overload-overlap]
    source: File,
    mode: str | None = ...,
    *,
    region: Any = ...,
    layout: str = ...,
    exif_transpose: bool = ...,
    max_pixels: int | None = ...,
    device: Any = ...,
) -> DeviceArray: ...
@overload
def decode(
    source: Sequence[File],
    mode: str | None = ...,
    *,
    region: Any = ...,
    layout: str = ...,
    exif_transpose: bool = ...,
    max_pixels: int | None = ...,
    device: Any = ...,
) -> list[DeviceArray]: ...
def decode(
    source: Any,
    mode: str | None = "RGB",
    *,
    region: Any = None,
    layout: str = "hwc",
    exif_transpose: bool = True,
    max_pixels: int | None = MAX_PIXELS,
    device: Any = None,
) -> DeviceArray | list[DeviceArray]:
    """Decode an image, or a list of them into a list, as Pillow shows it. ``read`` is the same function.

    A source is bytes, a path, a binary file, or an array of uint8. ``mode`` is "RGB", "RGBA", "L" (or "gray"), or
    "unchanged" for the file's own channels and depth. The result is ``(H, W, C)``, or ``(H, W)`` if grey; with
    ``layout="chw"`` it is always ``(C, H, W)``. ``region`` is ``(top, left, height, width)`` in the image as it is
    shown, or one for each image.

    A damaged file raises ``FormatError``, and one that claims more than ``max_pixels`` raises ``LimitError``. For a
    batch, the error's ``index`` says which. On an NVIDIA GPU, nvJPEG decodes JPEG; all else is Pillow's work.
    """
    chosen = None if mode is None else _MODES[as_option(mode, "mode", _MODES)]
    wanted = Wanted(chosen, is_planar(layout), bool(exif_transpose), _as_limit(max_pixels))
    sources, batch = as_sources(source)
    regions = _as_regions(region, len(sources))
    if device is None:
        device = next((each.given.device for each in sources if type(each.given) is DeviceArray), None)
    engine = get_engine(device)

    pictures = []
    for each, data, part in zip(sources, _read_all(sources), regions, strict=True):
        try:
            pictures.append(Picture(each, data, wanted, part))
        except (FormatError, LimitError, ArgumentError) as error:
            each.blame(error)
            raise
    arrays: dict[Picture, DeviceArray] = {}
    if card_of(engine) is not None and (jpegs := [each for each in pictures if each.jpeg]):
        from baracuda.image._codecs.gpu_decoding import decode_jpegs

        arrays = decode_jpegs(engine, jpegs)
    if len(arrays) < len(pictures):
        arrays |= decode_on_host(engine, [each for each in pictures if each not in arrays])
    return [arrays[each] for each in pictures] if batch else arrays[pictures[0]]


read = decode


@overload
def info(source: File) -> ImageInfo: ...  # type: ignore[overload-overlap]
@overload
def info(source: Sequence[File]) -> list[ImageInfo]: ...
def info(source: Any) -> ImageInfo | list[ImageInfo]:
    """Return the format, size and mode of an image, or of each in a list, without decoding it or limiting its size.

    A file object is left where it was, if it can seek.
    """
    sources, batch = as_sources(source)
    found = []
    for each in sources:
        with each.blamed():
            found.append(_info(each.given))
    return found if batch else found[0]


def _info(given: Any) -> ImageInfo:
    if is_path(given):
        with open(given, "rb") as file:
            start = file.read(_HEADER_BYTES)
            if start.startswith(SIGNATURE):
                try:
                    return read_header(start)[1]
                except FormatError:
                    pass  # the header may be longer
            return read_header(start + file.read())[1]
    place = given.tell() if hasattr(given, "seekable") and given.seekable() else None
    try:
        return read_header(contents(given))[1]
    finally:
        if place is not None:
            given.seek(place)


def _as_limit(max_pixels: Any) -> float:
    if max_pixels is None:
        return math.inf
    if not isinstance(max_pixels, numbers.Real):
        raise ArgumentTypeError(f"max_pixels must be a number, or None for no limit, not {max_pixels!r}")
    limit: Any = max_pixels
    if not limit >= 0:
        raise ArgumentError(f"max_pixels cannot be {max_pixels}")
    return limit


def _as_regions(region: Any, count: int) -> list[Region | None]:
    if region is None:
        return [None] * count
    if hasattr(region, "__dlpack__"):
        region = (region if isinstance(region, np.ndarray) else as_array(region)).tolist()
    if not isinstance(region, Sequence) or (region and _is_one_value(region[0])):
        return [_as_region(region)] * count
    if len(region) != count:
        raise ArgumentError(f"there are {len(region)} regions for {count} images")
    return [None if each is None else _as_region(each) for each in region]


def _is_one_value(value: Any) -> bool:
    return isinstance(value, numbers.Number | str) or getattr(value, "ndim", None) == 0


def _as_region(region: Any) -> Region:
    try:
        top, left, height, width = map(operator.index, region)
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"a region is (top, left, height, width) in whole pixels, not {region!r}") from None
    if min(top, left) < 0 or min(height, width) < 1:
        raise ArgumentError(f"the region {region} (top, left, height, width) is empty, or begins outside the image")
    return top, left, height, width


def _read_all(sources: list[Source]) -> list[bytes]:
    def read_one(source: Source, thread: int) -> bytes:
        if type(source.given) is bytes:
            return source.given
        with source.blamed():
            return contents(source.given)

    # File objects may share a position, as an archive's members do, and an array is read on the caller's stream.
    paths = all(is_path(each.given) for each in sources)
    return share(read_one, sources, threads_for(len(sources) // _FILES_PER_THREAD, 4) if paths else 1)
