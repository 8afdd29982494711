"""Pillow as a codec: with our limit in place of its own, and with typed errors."""

import contextlib
import functools
import io
import struct
import threading
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from baracuda._interrupts import guarded_context, is_interruption
from baracuda._optional import optional_module
from baracuda.errors import ArgumentError, Error, FormatError, LimitError, OutOfMemoryError, UnavailableError
from baracuda.image._codecs.orientation import TAG, TURNS

_NEVER_OPENED = ("EPS",)  # it is a program, which Pillow would have Ghostscript run
_NOISE = bytes(range(37, 255, 7)) * 128  # enough for the longest MCU
_PLAIN_MODES = {"1": "L", "La": "LA", "PA": "RGBA", "RGBa": "RGBA", "RGBX": "RGB", "YCbCr": "RGB", "HSV": "RGB"}

_enlarging = threading.Lock()


@functools.cache
def _pillow() -> Any:
    image = optional_module("PIL.Image", "reading or writing this image")
    image.preinit()
    return image


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    """Pillow's readers raise a dozen classes at bad data."""
    bomb = _pillow().DecompressionBombError
    try:
        yield
    except Error:
        raise
    except bomb as error:
        raise LimitError(f"{error} Pillow checks this file itself: raise both max_pixels= and its limit") from None
    except MemoryError:
        raise OutOfMemoryError("the host has too little memory to decode the image") from None
    except Exception as error:
        if isinstance(error, Warning) or is_interruption(error):
            raise
        if isinstance(error, OSError) and error.errno not in (None, 22):  # 22 is a seek to where a bad header points
            raise
        raise FormatError(f"the image is corrupt or cut short: {error}") from error


def open_image(file: IO[bytes]) -> Any:
    """Read a header, as ``Image.open`` does. That applies a limit which only a global of Pillow's can change."""
    pillow = _pillow()
    prefix, tried, complaint = file.read(16), set(_NEVER_OPENED), ""
    with _reading():
        for load_plugins in (pillow.preinit, pillow.init):
            load_plugins()
            for name in [each for each in pillow.ID if each not in tried]:
                tried.add(name)
                factory, accepts = pillow.OPEN[name]
                claimed = False
                try:
                    verdict = accepts is None or accepts(prefix)
                    if isinstance(verdict, str):
                        raise UnavailableError(f"this Pillow cannot read {name}: {verdict}")
                    if verdict:
                        claimed = accepts is not None
                        file.seek(0)
                        return factory(file, "")
                except (SyntaxError, IndexError, TypeError, struct.error) as error:
                    if claimed:
                        complaint = complaint or f"the {name} is corrupt or cut short: {error}"
    raise FormatError(
        complaint or (f"not an image of any known format: it begins {prefix!r}" if prefix else "empty file")
    )


def stored_mode(image: Any) -> str:
    """Return the mode of the array that holds an image with no loss."""
    if image.mode == "P":
        return "RGBA" if image.has_transparency_data else "RGB"
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        return "I;16"
    return str(_PLAIN_MODES.get(image.mode, image.mode))


def stored_size(image: Any) -> tuple[int, int]:
    """Return the height and width before any turn."""
    return (image.tag_v2[257], image.tag_v2[256]) if image.format == "TIFF" else image.size[::-1]


def orientation_of(image: Any) -> int:
    try:
        if image.format == "PNG" and "exif" not in image.info:
            _find_late_metadata(image)
        found = _pillow().Image.getexif(image).get(TAG)  # PNG's own method would decode the pixels
    except (SyntaxError, ValueError, TypeError, struct.error):
        return 1  # broken metadata does not spoil the pixels
    return int(found) if found in TURNS else 1


def _find_late_metadata(image: Any) -> None:
    """A PNG's EXIF may follow its pixels, which are skipped."""
    file, at = image.fp, 8
    while file.seek(at) and len(head := file.read(8)) == 8 and head[4:] != b"IEND":
        length = int.from_bytes(head[:4])
        if head[4:] == b"eXIf":
            image.info["exif"] = file.read(min(length, 1 << 20))
            return
        at += length + 12


def pixels_of(image: Any, data: bytes, mode: str) -> np.ndarray:
    """Decode the first frame of an image that was opened from ``data``, unturned."""
    with _reading():
        if image.format == "PNG":
            # Decoding alone checks no checksum of the pixels, nor that the file ends.
            open_image(io.BytesIO(data)).verify()
        elif image.format == "TIFF":
            # Its reader applies Pillow's limit unless it is given its memory, and turns the image unasked.
            turn = TURNS[orientation_of(image)]
            image.im = _pillow().new(image.mode, stored_size(image)[::-1]).im
            image.load()
            return turn.undo(_converted(image, mode))
        image.load()
        return _converted(image, mode)


def _converted(image: Any, mode: str) -> np.ndarray:
    if stored_mode(image) == "I;16":
        deep = np.asarray(image).astype(np.uint16)
        if mode == "I;16":
            return deep
        image = _pillow().fromarray((deep >> 8).astype(np.uint8))  # Pillow's conversion would clip to white
    elif image.mode != mode and "transparency" in image.info and image.mode == "P":
        image = image.convert("RGBA")  # or Pillow warns that it is lost
    elif image.mode == "LAB" and mode != "LAB":
        image = image.convert("RGB")
    return np.asarray(image if image.mode == mode else image.convert(mode))


def jpeg_pixels(data: bytes, mode: str, sequential: bool, partial: bool) -> np.ndarray:
    """Decode what ``Jpeg.check_scans`` returned, unturned."""
    with _reading():
        image = _load_jpeg(data)
        # libjpeg makes the blocks that it has no data for grey, and Pillow drops its warning.
        corner = np.atleast_1d(image.getpixel((image.width - 1, image.height - 1)))
        if partial or (sequential and all(127 <= each <= 128 for each in corner)):
            _check_last_scan(image, data)
        return _converted(image, mode)


def _load_jpeg(data: bytes) -> Any:
    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(io.BytesIO(data))
    image.decodermaxblock = len(data)  # in one piece it is faster, and arithmetic codes can be read no other way
    image.load()
    return image


def _check_last_scan(image: Any, data: bytes) -> None:
    """A whole scan decodes the same whatever comes after it."""
    if image.tobytes() != _load_jpeg(data[:-2] + _NOISE + data[-2:]).tobytes():
        raise FormatError("the JPEG is corrupt or cut short: its data ends before its last pixel")


@functools.cache
def standard_file() -> bytes:
    """Return a JPEG with the standard's example Huffman tables, which libjpeg writes by default."""
    return encode(np.zeros((1, 1, 3), np.uint8), "JPEG", {})


def format_named(name: str) -> str | None:
    """Return the format that Pillow can write under this name or extension, if there is one."""
    pillow = _pillow()
    extensions = pillow.registered_extensions()
    found = name.upper() if name.upper() in pillow.SAVE else extensions.get(f".{name.lower()}")
    return found if found in pillow.SAVE else None


@guarded_context
def _larger_blocks(more: int) -> Iterator[None]:
    """Pillow guesses how long an optimized JPEG will be, and noise outgrows that. More harms no other thread."""
    from PIL import ImageFile

    with _enlarging:
        ImageFile.MAXBLOCK += more
        try:
            yield
        finally:
            ImageFile.MAXBLOCK -= more


def encode(pixels: np.ndarray, format: str, options: dict[str, Any]) -> bytes:
    """Encode an (H, W, C) array."""
    pillow, file = _pillow(), io.BytesIO()
    if format == "JPEG" and pixels.shape[2] == 1:
        options = options | {"subsampling": 0}
    image = pillow.fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
    try:
        try:
            image.save(file, format, **options)
        except OSError:
            if format != "JPEG":
                raise
            file = io.BytesIO()
            with _larger_blocks(2 * pixels.nbytes):
                image.save(file, format, **options)
    except (OSError, ValueError, TypeError, KeyError, struct.error) as error:
        raise ArgumentError(f"cannot write {pixels.dtype} of shape {pixels.shape} as {format}: {error}") from error
    return file.getvalue()
