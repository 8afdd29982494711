"""Compiled device code."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self, TypeAlias

from baracuda._driver import images
from baracuda.errors import ArgumentError, ArgumentTypeError

ImageLike: TypeAlias = "bytes | bytearray | memoryview | os.PathLike[str]"

_FORMAT = 1


class Image(bytes):
    """The bytes of a cubin, a fatbin, PTX or LTO-IR, checked to be whole. Write them to a file to keep them.

    ``Image(data)`` takes bytes or a ``pathlib.Path``. It raises ImageError if they are cut short, or not device code.
    """

    kind: images.Kind
    """One of "cubin", "fatbin", "ptx" and "ltoir"; or for the linker, "object" and "archive"."""
    arch: str | None
    """What it was compiled for, such as "sm_90", or None if that is unknown or there are several."""
    names: Mapping[str, str]
    """The symbol of each C++ name expression that the compiler was given."""
    log: str
    """The compiler's or linker's warnings and remarks."""

    def __new__(
        cls, data: ImageLike, *, arch: str | None = None, names: Mapping[str, str] | None = None, log: str = ""
    ) -> Self:
        if not isinstance(data, bytes | bytearray | memoryview | os.PathLike):
            raise ArgumentTypeError(f"compiled code must be bytes or a pathlib.Path, not {type(data).__name__}")
        image = super().__new__(cls, Path(data).read_bytes() if isinstance(data, os.PathLike) else data)
        image.kind = images.checked(image)
        image.arch = arch or images.architecture(image)
        image.names = MappingProxyType(dict(names or {}))
        image.log = log
        return image

    def _stored(self) -> bytes:
        return json.dumps([_FORMAT, self.arch, dict(self.names), self.log]).encode() + b"\n" + self

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self._stored(),)

    def __repr__(self) -> str:
        return f"<Image: {self.kind}{f' for {self.arch}' if self.arch else ''}, {len(self)} bytes>"


def restore(stored: bytes) -> Image:
    """Undo ``Image._stored``. Pickles name this function."""
    header, _, data = stored.partition(b"\n")
    version, *facts = json.loads(header)
    if version != _FORMAT:
        raise ArgumentError(f"this Image was stored in format {version}, by a later version of Baracuda; upgrade")
    arch, names, log = facts
    return Image(data, arch=arch, names=names, log=log)


def as_image(data: Any) -> Image:
    return data if isinstance(data, Image) else Image(data)


def as_images(inputs: Any) -> list[Image]:
    """Check a list of images."""
    if not isinstance(inputs, list | tuple):
        raise ArgumentTypeError(f"expected a list of images, as bytes or paths, not {type(inputs).__name__}")
    if not inputs:
        raise ArgumentError("expected at least one image")
    return [as_image(each) for each in inputs]


def joint_names(inputs: list[Image]) -> dict[str, str]:
    return {name: symbol for image in inputs for name, symbol in image.names.items()}
