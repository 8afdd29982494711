"""Reading a model, and telling an engine from an ONNX file by its first bytes."""

import os
from typing import Any, NamedTuple

from baracuda._routines.arguments import as_int
from baracuda.errors import ArgumentTypeError, FormatError, LimitError

MAX_BYTES = 1 << 34
_HEAD = 1 << 20
_PIECE = 1 << 26


class Source(NamedTuple):
    data: bytes
    is_engine: bool
    path: str | None  # beside which an ONNX file may keep its weights

    @property
    def title(self) -> str:
        return self.path or "the data"


def read(source: Any, max_bytes: int) -> Source:
    """Return what a path, an open binary file or a buffer holds."""
    max_bytes = as_int(max_bytes)
    if isinstance(source, str | os.PathLike):
        with open(source, "rb") as file:
            _check_size(os.fstat(file.fileno()).st_size, max_bytes)
            return _read(file, max_bytes, os.fsdecode(source))
    if hasattr(source, "read"):
        return _read(source, max_bytes, None)
    try:
        view = memoryview(source)
    except TypeError:
        raise ArgumentTypeError(f"a model is a path, bytes or a binary file, not {type(source).__name__}") from None
    _check_size(view.nbytes, max_bytes)
    data = source if type(source) is bytes else view.tobytes()
    start = _start_of_engine(data, "the data")
    return Source(data[start:], start is not None, None)


def _read(file: Any, max_bytes: int, path: str | None) -> Source:
    pieces: list[bytes] = []
    size, start, known = 0, None, False
    while piece := file.read(_PIECE if known else _HEAD):
        if not isinstance(piece, bytes):
            raise ArgumentTypeError("a model's file must be opened in binary mode")
        pieces.append(piece)
        size += len(piece)
        _check_size(size, max_bytes)
        if not known and size >= _HEAD:  # so that a large file of another kind is not read to its end
            start, known = _start_of_engine(b"".join(pieces), path or "the file"), True
    data = b"".join(pieces)
    pieces.clear()
    start = start if known else _start_of_engine(data, path or "the file")
    return Source(data[start:], start is not None, path)


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise LimitError(f"the model has more than {max_bytes} bytes; if you trust it, pass a larger max_bytes=")


def _start_of_engine(head: bytes, title: str) -> int | None:
    """Return where the engine starts, or None for an ONNX file."""
    if head[1:4] == b"trt":
        return 0
    # Ultralytics puts a length, and that much JSON, before the engines that it exports.
    start = 4 + int.from_bytes(head[:4], "little")
    if head[4:5] == b"{" and head[start + 1 : start + 4] == b"trt":
        return start
    if head[:1] == b"\x08":  # the tag of ir_version, which every model has, and is written first
        return None
    raise FormatError(f"{title} is neither a TensorRT engine nor an ONNX model: it starts with {head[:16]!r}")
