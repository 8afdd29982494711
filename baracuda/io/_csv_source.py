"""A text file as UTF-8, a piece at a time, whatever its compression and encoding."""

import codecs
import contextlib
import lzma
import os
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

from baracuda._routines.claims import DamagedFileError, check_claim
from baracuda._routines.compressed_files import through_compressor
from baracuda._routines.files import opened
from baracuda._routines.progress import Progress, ProgressLike, name_of
from baracuda.errors import ArgumentError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook; save its sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save its sheet as CSV",
    b"PAR1\x15": "Parquet; use read_parquet",
    b"\x1f\x8b": "compressed; give it a name that ends in .gz",
}


class Source:
    def __init__(self, file: Any, raw: Any, stream: Any, encoding: str | None, max_bytes: int | None, shown: Progress):
        self.name = name_of(file)
        self._raw, self._stream, self._encoding, self._max_bytes, self._shown = raw, stream, encoding, max_bytes, shown
        self._decoder: codecs.IncrementalDecoder | None = None
        self._count = 0

    def read(self, nbytes: int) -> bytes:
        """Return about so many bytes, and none at the end of the file."""
        first, data = not self._count, self._stored(nbytes)
        if isinstance(data, str):
            data = data.encode(errors="replace")
        else:
            if first:
                self._choose_decoder(data, len(data) < nbytes)
            if self._decoder is not None:
                data = self._decode(self._decoder, data, len(data) < nbytes).encode()
        return data.removeprefix(codecs.BOM_UTF8) if first else data

    def _stored(self, nbytes: int) -> Any:
        try:
            parts = [self._stream.read(nbytes)]
            count = len(parts[0])
            while count < nbytes and parts[-1]:  # a pipe gives what it has
                parts.append(self._stream.read(nbytes - count))
                count += len(parts[-1])
        except (EOFError, zlib.error, lzma.LZMAError, OSError, UnicodeError) as error:
            if getattr(error, "errno", None) is not None:
                raise
            raise DamagedFileError(f"{self.name} is cut short or corrupt: {error}") from error
        self._count += count
        packed = self._stream is not self._raw
        check_claim(self.name, self._count, None if packed else self._count, self._max_bytes)
        self._shown.advance(self._raw.tell() - self._shown.done if packed else count)
        return parts[0][:0].join(parts)

    def _choose_decoder(self, data: bytes, whole: bool) -> None:
        for mark, what in _OTHER_FORMATS.items():
            if data.startswith(mark):
                raise DamagedFileError(f"{self.name} is not text, but {what}")
        encoding = self._encoding or next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
        if encoding is None:
            if b"\0" in data[:4096]:
                raise DamagedFileError(f"{self.name} has zero bytes, so it is not text, or needs encoding='utf-16-le'")
            try:
                codecs.utf_8_decode(data, "strict", whole)
            except UnicodeDecodeError:
                encoding = "cp1252"
                warnings.warn(
                    f"{self.name} is not UTF-8, so it is read as cp1252, which Excel writes in western Europe and "
                    "America. Pass encoding= to confirm that, or to name another",
                    stacklevel=5,
                )
        self._decoder = codecs.getincrementaldecoder(encoding)() if encoding else None

    def _decode(self, decoder: codecs.IncrementalDecoder, data: bytes, last: bool) -> str:
        try:
            return decoder.decode(data, last)
        except UnicodeError as error:
            raise DamagedFileError(f"{self.name} is not in the encoding expected ({error}); pass encoding=") from None


@contextlib.contextmanager
def text_source(file: Any, encoding: str | None, max_bytes: int | None, progress: ProgressLike) -> Iterator[Source]:
    try:
        "".encode(encoding or "utf-8"), b"\0\0\0\0".decode(encoding or "utf-8")
    except (LookupError, TypeError, UnicodeError):
        raise ArgumentError(f"{encoding!r} is not an encoding of text") from None
    with contextlib.ExitStack() as stack:
        raw = stack.enter_context(opened(file))
        stream = stack.enter_context(through_compressor(file, raw, "rb", any_case=True))
        size = os.fstat(raw.fileno()).st_size if raw is not file else 0
        yield Source(
            file, raw, stream, encoding, max_bytes, stack.enter_context(Progress(progress, size or None, file))
        )
