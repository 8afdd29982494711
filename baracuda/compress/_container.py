"""The container for NVIDIA's own formats, whose chunks state no size and have no checksum. docs/compress.md defines it.

It is stored data: every later version must read what this one writes.
"""

import struct
from typing import NamedTuple

import numpy as np

from baracuda._rounding import ceil_div
from baracuda.compress._formats import CHUNK, CONTAINER_MAGIC, CORRUPT, TRAILING, TRUNCATED, Codec, Damage
from baracuda.compress._work import ALIGNMENT, before, rounded

VERSION = 1
HEADER = struct.Struct("<4sBBcBIIQQ")
CRC_BYTES = 4


class Header(NamedTuple):
    kind: str
    width: int
    nvcomp_version: int
    chunk: int
    size: int
    length: int  # of the whole container

    @property
    def chunks(self) -> int:
        return ceil_div(self.size, self.chunk)

    def pack(self, codec: Codec) -> bytes:
        return HEADER.pack(CONTAINER_MAGIC, VERSION, codec.number, self.kind.encode(), *self[1:])


def container_length(chunks: int | np.ndarray, padded_bytes: int | np.ndarray) -> int | np.ndarray:
    return HEADER.size + rounded(4 * chunks) + padded_bytes + CRC_BYTES


def read_header(head: bytes, length: int, codec: Codec) -> Header:
    """Check the first bytes of a container of this length. Its size can be trusted only once its CRC has been."""
    if not CONTAINER_MAGIC.startswith(head[:4]):
        raise Damage("it is not what bc.compress writes for that codec")
    if length < HEADER.size + CRC_BYTES:
        raise Damage(TRUNCATED)
    _, version, number, kind, *rest = HEADER.unpack(head[: HEADER.size])
    header = Header(kind.decode("latin-1"), *rest)
    if version != VERSION:
        raise Damage(f"it is corrupt, or version {version} of the container, which takes a later Baracuda")
    if length != header.length:
        raise Damage(TRUNCATED if length < header.length else TRAILING)
    elements = header.kind in "uif" and header.width in (1, 2, 4, 8) and not header.size % header.width
    if number != codec.number or not elements or not 0 < header.chunk <= CHUNK or header.chunk % ALIGNMENT:
        raise Damage(CORRUPT)
    return header


def check_table_fits(header: Header) -> None:
    if container_length(header.chunks, ALIGNMENT * header.chunks) > header.length:
        raise Damage(CORRUPT)


def locate_chunks(header: Header, table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each chunk's offset, length and size. One that is as long as its size is stored as it is."""
    lengths = table.view("<u4").astype(np.int64)
    sizes = np.minimum(header.size - header.chunk * np.arange(lengths.size), header.chunk)
    padded = rounded(lengths)
    if container_length(lengths.size, padded.sum()) != header.length or ((lengths < 1) | (lengths > sizes)).any():
        raise Damage(CORRUPT)
    return HEADER.size + rounded(table.size) + before(padded), lengths, sizes
