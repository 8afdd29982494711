"""``encode`` and ``write``."""

import operator
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._array.host_copies import warn_of_host_work
from baracuda._routines.replacing import replacing
from baracuda._workers import in_groups, share, threads_for
from baracuda.dtypes import UINT8
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError
from baracuda.image._codecs import pillow
from baracuda.image._codecs.markers import MAX_SIDE
from baracuda.image._codecs.sources import Source, is_path
from baracuda.image._layout import as_batch

_JPEG_NAMES = ("jpeg", "jpg", "jpe", "jfif")
# Pillow numbers them too.
_SUBSAMPLINGS = {
    each: name for number, name in enumerate(("4:4:4", "4:2:2", "4:2:0")) for each in (number, name, name[::2])
}
# The formats that hold grey pixels of another dtype. Pillow would quietly narrow those for some others.
_WIDE = {
    np.dtype(np.bool_): ("PNG", "TIFF", "BMP", "PPM", "GIF"),
    np.dtype(np.uint16): ("PNG", "TIFF", "PPM", "JPEG2000"),
    np.dtype(np.int32): ("TIFF",),
    np.dtype(np.float32): ("TIFF",),
}
_GROUP_BYTES = 256 << 20


def encode(
    image: Any,
    format: str = "jpeg",
    *,
    quality: int | None = None,
    subsampling: str | int | None = None,
    progressive: bool = False,
    optimize: bool = False,
    layout: str = "hwc",
    **options: Any,
) -> Any:
    """Return the bytes of a file that holds an image; for a batch or a list of images, a list of such bytes.

    JPEG takes uint8 with one or three channels. Its ``quality`` is from 1 to 100, by default 75; ``subsampling`` is
    "4:2:0" (the default), "4:2:2" or "4:4:4"; and ``optimize`` fits the Huffman tables to the image. On an NVIDIA GPU,
    nvJPEG encodes it. Any other ``format`` is one of Pillow's, or an extension, and ``options`` go to its ``save``.
    """
    images, batch = _as_images(image, layout)
    name = _as_format(format)
    options = _options(name, quality, subsampling, progressive, optimize, options)
    for index, each in enumerate(images):
        with Source(None, index if batch else None).blamed():
            _check_image(each, name)
    files = list(_encoded(images, name, options))
    return files if batch else files[0]


def write(
    file: Any,
    image: Any,
    format: str | None = None,
    *,
    quality: int | None = None,
    subsampling: str | int | None = None,
    progressive: bool = False,
    optimize: bool = False,
    layout: str = "hwc",
    **options: Any,
) -> None:
    """Encode an image to a path or a binary file, or each of a batch to one of a list of those. See ``encode``.

    The format follows from the extension, unless it is given; for a file object with none, it is JPEG. A path is
    replaced only by a whole file, so a failure leaves the old one as it was.
    """
    single = is_path(file) or hasattr(file, "write")
    files = list(file) if not single and isinstance(file, Iterable) and not hasattr(file, "__dlpack__") else [file]
    for each in files:
        if not is_path(each) and not hasattr(each, "write"):
            raise ArgumentTypeError(
                f"write takes a path or a binary file and then the image, not {type(each).__name__}"
            )
    images, batch = _as_images(image, layout)
    if len(files) != len(images):
        raise ArgumentError(f"there are {len(images)} images for {len(files)} files; a batch takes a list of paths")
    formats = [_format_of(each) if format is None else _as_format(format) for each in files]
    chosen = {name: _options(name, quality, subsampling, progressive, optimize, options) for name in formats}
    for index, (each, name) in enumerate(zip(images, formats, strict=True)):
        with Source(files[index], index if batch else None).blamed():
            _check_image(each, name)
    for name in chosen:
        places = [index for index, each in enumerate(formats) if each == name]
        for index, data in zip(places, _encoded([images[each] for each in places], name, chosen[name]), strict=True):
            with replacing(files[index]) as stream:
                stream.write(data)


def _as_images(given: Any, layout: str) -> tuple[list[DeviceArray], bool]:
    """Return (H, W, C) views, and whether they came as a batch."""
    if not isinstance(given, list | tuple):
        batch, form = as_batch(given, layout, dtypes=None)
        return list(batch), form.ndim == 4
    images = []
    for each in given:
        batch, form = as_batch(each, layout, dtypes=None)
        if form.ndim == 4:
            raise ShapeError(f"a list holds single images, not batches of shape {np.shape(each)}")
        images.append(batch[0])
    return images, True


def _as_format(format: Any) -> str:
    if not isinstance(format, str):
        raise ArgumentTypeError(f"format is a name such as 'jpeg' or 'png', not {format!r}; for JPEG's, say quality=")
    name = format.lower().removeprefix(".")
    found = "JPEG" if name in _JPEG_NAMES else pillow.format_named(name)
    if found is None:
        raise ArgumentError(f"no format that can be written is called {format!r}; try 'jpeg', 'png', 'tiff' or 'webp'")
    return found


def _format_of(file: Any) -> str:
    path: Any = file if is_path(file) else getattr(file, "name", None)
    if is_path(path) and (extension := os.path.splitext(os.fsdecode(path))[1]):
        return _as_format(extension)
    if is_path(file):
        raise ArgumentError(f"{os.fspath(file)!r} has no extension; add one, or pass format=")
    return "JPEG"


def _options(
    format: str, quality: Any, subsampling: Any, progressive: Any, optimize: Any, others: dict[str, Any]
) -> dict[str, Any]:
    """Return the arguments of Pillow's ``save``."""
    if format != "JPEG":
        named = {"quality": quality, "subsampling": subsampling, "progressive": progressive, "optimize": optimize}
        return {name: value for name, value in named.items() if value is not None and value is not False} | others
    if others:
        raise ArgumentTypeError(f"JPEG takes quality, subsampling, progressive and optimize, not {', '.join(others)}")
    try:
        quality = 75 if quality is None else operator.index(quality)
    except TypeError:
        raise ArgumentTypeError(f"quality must be a whole number from 1 to 100, not {quality!r}") from None
    if not 1 <= quality <= 100:
        raise ArgumentError(f"quality must be from 1 to 100, not {quality}")
    if subsampling is not None and not (type(subsampling) in (str, int) and subsampling in _SUBSAMPLINGS):
        raise ArgumentError(f"subsampling must be '4:4:4', '4:2:2' or '4:2:0', not {subsampling!r}")
    return {
        "quality": quality,
        "subsampling": "4:2:0" if subsampling is None else _SUBSAMPLINGS[subsampling],
        "progressive": bool(progressive),
        "optimize": bool(optimize or progressive),  # the standard's tables lack codes that a progressive file needs
    }


def _check_image(image: DeviceArray, format: str) -> None:
    height, width, channels = image.shape
    if channels > 4 or (format == "JPEG" and channels not in (1, 3)):
        allowed = "1 or 3" if format == "JPEG" else "at most 4"
        advice = "drop the alpha channel" if channels <= 4 else "check layout="
        raise ShapeError(f"{format} takes {allowed} channels, not {channels}; {advice}")
    if image.dtype != UINT8 and not (channels == 1 and format in _WIDE.get(image.dtype, ())):
        raise DTypeError(f"{format} cannot hold {channels} channels of {image.dtype}; scale and convert them to uint8")
    if format == "JPEG" and max(height, width) > MAX_SIDE:
        raise ShapeError(f"a side of a JPEG has at most {MAX_SIDE:,} pixels, and this image is {height:,} x {width:,}")


def _fit_nvjpeg(images: list[DeviceArray]) -> bool:
    from baracuda.image._codecs.library import MOST_PIXELS

    if all(each.shape[0] * each.shape[1] <= MOST_PIXELS for each in images):
        return True
    warn_of_host_work("image.encode", f"an image has more than {MOST_PIXELS:,} pixels")
    return False


def _encoded(images: list[DeviceArray], format: str, options: dict[str, Any]) -> Iterator[bytes]:
    for group in in_groups(images, [each.nbytes for each in images], _GROUP_BYTES):
        engines = dict.fromkeys(each._layout.engine for each in group)
        if len(engines) > 1:
            for each in group:
                yield from _encoded([each], format, options)
        elif format == "JPEG" and card_of(*engines) is not None and _fit_nvjpeg(group):
            from baracuda.image._codecs.gpu_encoding import Settings, encode_jpegs

            yield from encode_jpegs(group, Settings(**options))
        else:
            hosts = [each.get() for each in group]
            yield from share(lambda pixels, _: pillow.encode(pixels, format, options), hosts, threads_for(len(hosts)))
