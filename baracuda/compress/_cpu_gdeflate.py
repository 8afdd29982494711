"""GDeflate on the CPU, by the library that comes with nvCOMP. It needs no GPU and no driver."""

import ctypes
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from baracuda._workers import share
from baracuda.bindings.nvcomp import _cpu_library, _Page
from baracuda.compress import _container as container
from baracuda.compress._container import CRC_BYTES, HEADER, Header
from baracuda.compress._formats import BAD_CHECKSUM, CHUNK, CODECS, CORRUPT, Allowance, Damage
from baracuda.compress._work import ALIGNMENT
from baracuda.errors import OutOfMemoryError

_CODEC = CODECS["gdeflate"]
_CHUNKS_AT_ONCE = 16
# The decoder does not check that it stays within a chunk. No symbol takes more than 8 bytes, and each makes at least
# one.
_ROOM = 10 * CHUNK


def _made(handle: int | None) -> int:
    if not handle:
        raise OutOfMemoryError("there is no memory for GDeflate's tables")
    return handle


def write(data: memoryview, level: int | None, cores: int) -> list[Any]:
    library, source = _cpu_library(), np.frombuffer(data, np.uint8)

    def some(first: int, thread: int) -> list[Any]:
        chunks = [source[at : at + CHUNK] for at in range(first, source.size, CHUNK)[:_CHUNKS_AT_ONCE]]
        if level == 0:
            return chunks
        room = np.empty(_ROOM, np.uint8)
        writer = _made(library.libdeflate_alloc_gdeflate_compressor(6 if level in (None, -1) else level))
        try:
            for index, chunk in enumerate(chunks):
                page = _Page(room.ctypes.data, room.size)
                if library.libdeflate_gdeflate_compress(writer, chunk.ctypes.data, chunk.size, page, 1):
                    chunks[index] = room[: page.nbytes].copy() if page.nbytes < chunk.size else chunk
        finally:
            library.libdeflate_free_gdeflate_compressor(writer)
        return chunks

    groups = share(some, range(0, source.size, _CHUNKS_AT_ONCE * CHUNK), cores)
    chunks = [chunk for group in groups for chunk in group]
    table = np.array([each.size for each in chunks], "<u4").view(np.uint8)
    body = b"".join(part for each in (table, *chunks) for part in (each.data, bytes(-each.size % ALIGNMENT)))
    header = Header("u", 1, 0, CHUNK, source.size, HEADER.size + len(body) + CRC_BYTES).pack(_CODEC)
    return [header, body, struct.pack("<I", zlib.crc32(body, zlib.crc32(header)))]


def read(data: memoryview, allowance: Allowance) -> Iterator[Any]:
    library, source = _cpu_library(), np.frombuffer(data, np.uint8)
    header = container.read_header(bytes(data[: HEADER.size]), len(data), _CODEC)
    if zlib.crc32(data[:-CRC_BYTES]) != int.from_bytes(data[-CRC_BYTES:], "little"):
        raise Damage(BAD_CHECKSUM)
    allowance.spend(header.size)
    container.check_table_fits(header)
    located = container.locate_chunks(header, source[HEADER.size :][: 4 * header.chunks])
    room, reader = np.zeros(_ROOM, np.uint8), _made(library.libdeflate_alloc_gdeflate_decompressor())
    try:
        for offset, length, size in zip(*(each.tolist() for each in located), strict=True):
            part = source[offset : offset + length]
            if length < size:
                room[:length], part, made = part, np.empty(size, np.uint8), ctypes.c_size_t(0)
                page = _Page(room.ctypes.data, length)
                if library.libdeflate_gdeflate_decompress(reader, page, 1, part.ctypes.data, size, made):
                    raise Damage(CORRUPT)
                if made.value != size:
                    raise Damage(CORRUPT)
            yield part.data
    finally:
        library.libdeflate_free_gdeflate_decompressor(reader)
