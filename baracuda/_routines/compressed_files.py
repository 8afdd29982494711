"""Text files whose names say that they are compressed."""

import contextlib
import os
from typing import IO, Any


def through_compressor(
    file: Any, stream: IO[bytes], mode: str, any_case: bool = False
) -> contextlib.AbstractContextManager[Any]:
    """Return a context for the stream, which compresses or decompresses if ``file`` is a path that says so."""
    path = os.fsdecode(file) if isinstance(file, str | bytes | os.PathLike) else ""
    match os.path.splitext(path.lower() if any_case else path)[1]:
        case ".gz":
            import gzip

            return gzip.GzipFile(path, mode, fileobj=stream)  # it records a name, and the stream's is a partial file's
        case ".bz2":
            import bz2

            return bz2.open(stream, mode)
        case ".xz" | ".lzma":
            import lzma

            return lzma.open(stream, mode)
    return contextlib.nullcontext(stream)
