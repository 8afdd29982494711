"""What the readers take: bytes, paths, file objects and arrays of bytes, one or several."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines.conversion import as_array
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, FormatError, LimitError, ShapeError


class Source(NamedTuple):
    given: Any
    place: int | None  # in its batch

    def __str__(self) -> str:
        given = self.given
        path: Any = given if is_path(given) else getattr(given, "name", None)
        name = repr(os.fspath(path)) if is_path(path) else ""
        if self.place is None:
            return name
        return f"image {self.place} of the batch" + (name and f", {name}")

    def blame(self, error: Exception) -> Exception:
        """Return the error with this source's name in front, and its place in the batch as ``index``."""
        if name := str(self):
            error.args = (f"{name}: {error}",)
        error.index = self.place  # type: ignore[attr-defined]
        return error

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except (FormatError, LimitError, ArgumentError, ArgumentTypeError) as error:
            self.blame(error)
            raise


def is_path(given: Any) -> bool:
    """Unlike for other files, bytes are not one: they are the contents."""
    return isinstance(given, str | os.PathLike)


def _is_array(given: Any) -> bool:
    if isinstance(given, np.ndarray):
        return given.dtype.kind not in "OUT"  # those hold paths or files
    return hasattr(given, "__dlpack__") or hasattr(given, "__cuda_array_interface__")


def as_sources(given: Any) -> tuple[list[Source], bool]:
    """Return the sources, and whether they came as a batch."""
    single = isinstance(given, bytes | bytearray | memoryview | str | os.PathLike | Mapping) or hasattr(given, "read")
    if single or _is_array(given) or not isinstance(given, Iterable):
        return [Source(given, None)], False
    return [Source(each, index) for index, each in enumerate(given)], True


def contents(given: Any) -> bytes:
    """Return all of a source, as bytes that no other thread can change between their checking and their decoding."""
    if type(given) is bytes:
        return given
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    if is_path(given):
        with open(given, "rb", buffering=0) as file:
            return file.read()
    if hasattr(given, "read"):
        if not isinstance(given.read(0), bytes | bytearray):
            raise ArgumentTypeError("the file must be open in binary mode, 'rb'")
        return bytes(given.read())
    if not _is_array(given):
        raise ArgumentTypeError(
            f"an image is read from bytes, a path, a binary file or an array of uint8, not {type(given).__name__}"
        )
    array = given if isinstance(given, np.ndarray | DeviceArray) else as_array(given)
    if array.dtype != np.uint8:
        raise DTypeError(f"an array of a file's bytes must be uint8, not {array.dtype}")
    if array.ndim != 1 and array.shape[1:] != (1,):  # OpenCV's encoder gives a column
        raise ShapeError(f"an array of a file's bytes must have one axis, not shape {array.shape}; a batch is a list")
    return (array.get() if isinstance(array, DeviceArray) else array).tobytes()
