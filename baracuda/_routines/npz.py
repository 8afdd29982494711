"""The ``.npz`` format: a zip file of ``.npy`` files. Imported at first use, as ``zipfile`` takes long to."""

import contextlib
import errno
import functools
import struct
import types
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, Any, Self

import numpy as np

from baracuda._backends.ports import Port, Positional, port_of
from baracuda._interrupts import is_interruption
from baracuda._routines import npy
from baracuda._routines.claims import DamagedFileError, check_claim
from baracuda._routines.progress import name_of
from baracuda.errors import ClosedError, Error

_PARALLEL_BYTES = 4 << 20
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and the extra field that follow it
_DEFLATE_RATIO = 1032  # the most that the format can reach
_DRAINED_BYTES = 1 << 20
_POLYNOMIAL = 0xEDB88320
_ONE = 1 << 31  # a CRC holds its lowest power in its highest bit


class DamagedArchiveError(DamagedFileError, zipfile.BadZipFile):
    """A zip file is cut short or corrupt."""


class DamagedEntryError(DamagedArchiveError, zlib.error):
    """An entry of a zip file does not inflate."""


def write(stream: IO[bytes], arrays: Mapping[str, Any], compressed: bool) -> None:
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                npy.write(Port(entry), array, "staging")


@contextlib.contextmanager
def _unzipping(file: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile and its codecs have a dozen classes for damage
        of_the_system = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)  # EINVAL: a wild seek
        if isinstance(error, Error | MemoryError) or of_the_system or is_interruption(error):
            raise
        kind = DamagedEntryError if isinstance(error, zlib.error) else DamagedArchiveError
        raise kind(f"{name_of(file)} is cut short or corrupt: {str(error)[:300] or 'it ends too soon'}") from None


class Archive(Mapping[str, Any]):
    """The arrays of a ``.npz`` file, each read to the device when it is looked up."""

    def __init__(self, stream: Any, owned: bool, options: npy.Options) -> None:
        self._port, self._options = port_of(stream), options
        with _unzipping(stream):
            self._source = np.lib.npyio.NpzFile(stream, owned)
        self.files: list[str] = self._source.files

    @property
    def f(self) -> types.SimpleNamespace:
        """The same arrays as attributes."""
        return _Attributes(_archive=self)

    def __getitem__(self, name: str) -> Any:
        archive, options = self._source.zip, self._options
        if archive is None:
            raise ClosedError(f"{name!r} cannot be read, since its archive is closed")
        info = archive.NameToInfo.get(name) or archive.NameToInfo.get(f"{name}.npy")
        if info is None or not isinstance(name, str):
            raise KeyError(f"{name} is not a file in the archive")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # With the other codecs, zipfile unpacks far more than it is asked for, so even the header is not cheap.
            check_claim(self._port.stream, info.file_size, None, options.max_bytes)
        with contextlib.ExitStack() as stack:
            with _unzipping(self._port.stream):
                entry = stack.enter_context(archive.open(info))
                port = Port(_Entry(entry, self._port.stream))
            if (magic := port.read_bytes(len(npy.MAGIC), 0)) != npy.MAGIC:
                check_claim(port.stream, info.file_size, self._held(info), options.max_bytes)
                return magic + port.stream.read(info.file_size)
            stored = npy.read_header(port, options)
            if stored.dtype.hasobject:
                return npy.read_objects(port, stored, options)
            if stored.nbytes > (most := self._most(info)) - stored.offset:
                check_claim(port.stream, stored.nbytes, most - stored.offset, options.max_bytes)
            whole = stored.offset + stored.nbytes == info.file_size == self._held(info)
            if whole and self._port.parallel and stored.nbytes >= _PARALLEL_BYTES:
                return self._read_in_place(info, stored)
            check_claim(port.stream, info.file_size - stored.offset, self._held(info), options.max_bytes)
            array = npy.read_elements(port, stored, options, stored.nbytes)
            while port.stream.read(_DRAINED_BYTES):  # zipfile compares the checksum at the entry's end
                pass
            return array

    def _most(self, info: zipfile.ZipInfo) -> int:
        """Return a bound on what the entry can really give."""
        size = self._port.size()
        packed = info.compress_size if size is None else min(info.compress_size, size - info.header_offset)
        ratio = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: _DEFLATE_RATIO}.get(info.compress_type)
        return info.file_size if ratio is None else min(info.file_size, packed * ratio)

    def _held(self, info: zipfile.ZipInfo) -> int | None:
        """Return the bytes of the entry that are known to be there."""
        return self._most(info) if info.compress_type == zipfile.ZIP_STORED and self._port.size() is not None else None

    def _read_in_place(self, info: zipfile.ZipInfo, stored: Any) -> Any:
        """Read an entry that is not compressed on many threads, each of which sums its own part."""
        lengths = _LOCAL_HEADER.unpack(self._port.read_bytes(_LOCAL_HEADER.size, info.header_offset))
        start = info.header_offset + _LOCAL_HEADER.size + sum(lengths)
        port = _Summing(self._port.stream)
        port.read_bytes(stored.offset, start)
        array = npy.read_elements(port, stored._replace(offset=start + stored.offset), self._options, stored.nbytes)
        if port.checksum() != info.CRC:
            raise DamagedArchiveError(f"{name_of(port.stream)} is corrupt: Bad CRC-32 for file {info.filename!r}")
        return array

    def __contains__(self, name: object) -> bool:
        return name in self._source

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def close(self) -> None:
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self._source)


class _Attributes(types.SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in self._archive:
            raise AttributeError(name)
        return self._archive[name]

    def __dir__(self) -> list[str]:
        return list(self._archive)


class _Entry:
    """An entry that is read once through, and whose damage is reported as ours."""

    def __init__(self, entry: IO[bytes], archive: Any) -> None:
        self._entry = entry
        self.name = f"{entry.name} in {name_of(archive)}"

    def read(self, nbytes: int = -1) -> bytes:
        with _unzipping(self):
            return self._entry.read(nbytes)

    def readline(self) -> bytes:
        with _unzipping(self):
            return self._entry.readline()


class _Summing(Positional):
    """Takes the CRC-32 of all that is read, which must be one run, in any order."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self.descriptor = None  # what cuFile read would not be summed
        self._sums: list[tuple[int, int, int]] = []

    def read(self, view: memoryview, offset: int) -> int:
        count = super().read(view, offset)
        self._sums.append((offset, count, zlib.crc32(view[:count])))
        return count

    def checksum(self) -> int:
        total = 0
        for _, count, part in sorted(self._sums):
            total = _product(total, _power_of_x(8 * count)) ^ part
        return total


def _product(a: int, b: int) -> int:
    """Multiply polynomials over GF(2), modulo CRC-32's."""
    result = 0
    for power in range(32):
        if a & _ONE >> power:
            result ^= b
        b = b >> 1 ^ (_POLYNOMIAL if b & 1 else 0)
    return result


@functools.lru_cache(256)
def _power_of_x(exponent: int) -> int:
    """Appending that many bits to a message multiplies its share of the checksum by this."""
    if not exponent:
        return _ONE
    root = _power_of_x(exponent // 2)
    return _product(_product(root, root), _ONE >> exponent % 2)
