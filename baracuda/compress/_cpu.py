"""The standard formats on the CPU, by zlib, zstandard, lz4 and cramjam. A GPU can read what they write in parallel."""

import collections
import contextlib
import copy
import re
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from baracuda._host import usable_cores
from baracuda._optional import optional_module
from baracuda._workers import share
from baracuda.compress import _formats as formats
from baracuda.compress._formats import Allowance, Codec, Damage
from baracuda.errors import LimitError

Reader = Callable[[memoryview, Allowance], Iterator[Any]]

_STEP = 1 << 22  # how much is decompressed between checks of the limit
_ZSTD_BLOCK = 1 << 17
_FEED = 1 << 20
_SHORT_FEED = 1 << 12
_DEFLATE_CHUNK = 1 << 18
_ZSTD_JOB = 1 << 19  # the least that the library takes
_NOT_ZERO, _NOT_255 = re.compile(b"[^\0]"), re.compile(b"[^\xff]")


def _package(module: str, codec: str) -> Any:
    return optional_module(module, f"{codec} on the CPU")


def cores_for(nbytes: int) -> int:
    return min(usable_cores(), 1 + nbytes // _DEFLATE_CHUNK)


def read_each(read: Reader, codec: Codec, inputs: Sequence[memoryview], allowance: Allowance) -> list[Any]:
    """Return the parts of each input's contents, or its Damage.

    Contents that turn out larger than expected are first only counted, so that a bomb takes little memory, and none of
    the time that fresh memory costs.
    """
    total = sum(map(len, inputs))

    def run(within: Allowance, keep: Callable[[Iterator[Any]], Any]) -> list[Any]:
        def attempt(data: memoryview, thread: int) -> Any:
            try:
                return keep(read(data, within))
            except Damage as damage:
                return damage

        return share(attempt, inputs, cores_for(total))

    if allowance.expected < allowance.left < codec.most_ratio * total:
        with contextlib.suppress(LimitError):
            made = run(trial := Allowance(allowance.expected), list)
            allowance.spend(trial.limit - trial.left)
            return made
        if codec.name == "gzip":  # Its last bytes state a size. Not sooner: they are any bytes in a file that was cut.
            allowance.check(sum(int.from_bytes(each[-4:], "little") for each in inputs))
        run(copy.copy(allowance), partial(collections.deque, maxlen=0))
    return run(allowance, list)


def _write_deflate(data: memoryview, level: int | None, cores: int) -> list[Any]:
    def chunk(start: int, thread: int) -> bytes:
        writer, end = zlib.compressobj(-1 if level is None else level, wbits=-15), start + _DEFLATE_CHUNK
        return writer.compress(data[start:end]) + writer.flush(zlib.Z_FULL_FLUSH if end < len(data) else zlib.Z_FINISH)

    return share(chunk, range(0, len(data) or 1, _DEFLATE_CHUNK), cores)


def _write_zlib(data: memoryview, level: int | None, cores: int) -> list[Any]:
    return [formats.ZLIB_HEADER, *_write_deflate(data, level, cores), struct.pack(">I", zlib.adler32(data))]


def _write_gzip(data: memoryview, level: int | None, cores: int) -> list[Any]:
    trailer = struct.pack("<II", zlib.crc32(data), len(data) & 0xFFFFFFFF)
    return [formats.GZIP_HEADER, *_write_deflate(data, level, cores), trailer]


def _write_zstd(data: memoryview, level: int | None, cores: int) -> list[Any]:
    zstandard = _package("zstandard", "zstd")
    hashed = len(data) <= formats.MOST_HASHED
    # With an overlap_log of 1, no job refers to the one before.
    jobs = {"threads": cores, "job_size": _ZSTD_JOB, "overlap_log": 1} if len(data) > _ZSTD_JOB else {}
    settings = zstandard.ZstdCompressionParameters(compression_level=level or 3, write_checksum=hashed, **jobs)
    frame = zstandard.ZstdCompressor(compression_params=settings).compress(data)
    return [frame] if hashed else [frame, formats.ZSTD_CRC_FRAME, struct.pack("<I", zlib.crc32(data))]


def _write_lz4(data: memoryview, level: int | None, cores: int) -> list[Any]:
    frame = _package("lz4.frame", "lz4")
    return [frame.compress(data, level or 0, frame.BLOCKSIZE_MAX64KB, block_linked=False, block_checksum=True)]


def _write_lz4_block(data: memoryview, level: int | None, cores: int) -> list[Any]:
    mode = {"mode": "high_compression", "compression": level} if level and level > 2 else {}
    return [_package("lz4.block", "lz4_block").compress(data, store_size=False, **mode)]


def _write_snappy(data: memoryview, level: int | None, cores: int) -> list[Any]:
    return [_package("cramjam", "snappy").snappy.compress_raw(data)]


def _write_snappy_framed(data: memoryview, level: int | None, cores: int) -> list[Any]:
    return [_package("cramjam", "snappy").snappy.compress(data) if data else formats.SNAPPY_HEADER]


def _inflate(bits: int, data: memoryview, allowance: Allowance) -> Iterator[Any]:
    at = 0
    while True:
        # The library copies what it leaves unread, so a file of many short members must be fed in short pieces.
        reader, feed = zlib.decompressobj(bits), _SHORT_FEED
        while not reader.eof:
            fed: Any = reader.unconsumed_tail
            if not fed:
                fed = data[at : at + feed]
                at, feed = at + len(fed), min(4 * feed, _FEED)
            try:
                part = reader.decompress(fed, _STEP)
            except zlib.error as error:
                reasons = {"check": formats.BAD_CHECKSUM, "Error 2 ": formats.NEEDS_DICTIONARY}
                known = (reason for sign, reason in reasons.items() if sign in str(error).replace("header check", ""))
                raise Damage(next(known, formats.CORRUPT)) from error
            if not (part or fed or reader.eof):
                raise Damage(formats.TRUNCATED)
            allowance.spend(len(part))
            yield part
        at -= len(reader.unused_data)
        if bits > 15:
            at = following.start() if (following := _NOT_ZERO.search(data, at)) else len(data)
        if at == len(data):
            return
        if bits <= 15 or data[at : at + 2] != formats.GZIP_HEADER[:2]:
            raise Damage(formats.TRAILING)


def _number(data: memoryview, at: int, width: int) -> int:
    if at + width > len(data):
        raise Damage(formats.TRUNCATED)
    return int.from_bytes(data[at : at + width], "little")


def _frames(data: memoryview, magic: bytes, extent: Callable[[memoryview], int]) -> Iterator[tuple[Any, Any]]:
    """Yield each frame that is not skippable, and what follows it."""
    while data:
        _number(data, 0, 4)
        skippable = formats.is_skippable(data)
        if not skippable and data[:4] != magic:
            raise Damage(formats.CORRUPT)
        length = 8 + _number(data, 4, 4) if skippable else extent(data)
        _number(data, length, 0)
        frame, data = data[:length], data[length:]
        if not skippable:
            yield frame, data


def _zstd_extent(frame: memoryview) -> int:
    flags = _number(frame, 4, 1)
    at, header = formats.zstd_header_length(flags), 0
    while not header & 1:
        header = _number(frame, at, 3)
        at += 3 + (1 if header >> 1 & 3 == 1 else header >> 3)
    return int(at) + (flags & 4)


def _read_zstd(data: memoryview, allowance: Allowance) -> Iterator[Any]:
    zstandard = _package("zstandard", "zstd")
    reader = zstandard.ZstdDecompressor(max_window_size=1 << zstandard.WINDOWLOG_MAX)
    try:
        for frame, rest in _frames(data, formats.ZSTD_MAGIC, _zstd_extent):
            header, crc = zstandard.get_frame_parameters(frame), 0
            if header.dict_id:
                raise Damage(formats.NEEDS_DICTIONARY)
            stated = None if header.content_size == zstandard.CONTENTSIZE_UNKNOWN else header.content_size
            allowance.check(stated or 0)
            checked = len(rest) >= 16 and rest[:12] == formats.ZSTD_CRC_FRAME
            stream, size = reader.stream_reader(frame), 0
            while part := stream.read(min(_STEP, max(stated or 16 * len(frame), _ZSTD_BLOCK) + 1)):
                allowance.spend(len(part))
                size, crc = size + len(part), zlib.crc32(part, crc) if checked else 0
                yield part
            if stated not in (None, size):
                raise Damage(formats.WRONG_SIZE)
            if checked and crc != _number(rest, 12, 4):
                raise Damage(formats.BAD_CHECKSUM)
    except zstandard.ZstdError as error:
        raise Damage(formats.BAD_CHECKSUM if "checksum" in str(error) else formats.CORRUPT) from error


def _lz4_extent(frame: memoryview) -> int:
    flags = _number(frame, 4, 1)
    at = 7 + (flags & 8) + 4 * (flags & 1)
    while header := _number(frame, at, 4):
        at += 4 + (header & 0x7FFFFFFF) + (flags & 0x10) // 4
    return at + 4 + (flags & 4)


def _read_lz4(data: memoryview, allowance: Allowance) -> Iterator[Any]:
    library = _package("lz4.frame", "lz4")
    try:
        for frame, _ in _frames(data, formats.LZ4_MAGIC, _lz4_extent):
            stated = library.get_frame_info(frame)["content_size"]
            allowance.check(stated)
            context, ended = library.create_decompression_context(), False
            step = min(_STEP, 256 * len(frame))
            while not ended:
                part, used, ended = library.decompress_chunk(context, frame, max_length=step)
                if not (part or used or ended):
                    raise Damage(formats.TRUNCATED)
                frame = frame[used:]
                allowance.spend(len(part))
                yield part
    except RuntimeError as error:
        raise Damage(formats.BAD_CHECKSUM if "hecksum" in str(error) else formats.CORRUPT) from error


def _measure_lz4_block(data: memoryview, allowance: Allowance) -> None:
    """Raise LimitError if a block grows too large before any fault in it. The library has one error for both."""
    at = size = 0
    # This loop is slow, so it ends once the rest cannot pass the limit. Without a 255, four bytes make at most 273.
    extra = 255 * int(np.count_nonzero(np.frombuffer(data, np.uint8) == 255))

    def count(short: int) -> int:
        nonlocal at
        if short < 15:
            return short
        start, last = at, _NOT_255.search(data, at)
        at = last.end() if last else len(data) + 1
        return 15 + 255 * (at - 1 - start) + _number(data, at - 1, 1)

    while size <= allowance.left < size + extra + 69 * (len(data) - at):
        token, at = _number(data, at, 1), at + 1
        literals = count(token >> 4)
        at, size = at + literals, size + literals
        if at == len(data):
            break
        distance, at = _number(data, at, 2), at + 2
        if not 0 < distance <= size:
            return
        size += 4 + count(token & 15)
    allowance.check(size)


def _read_lz4_block(data: memoryview, allowance: Allowance) -> Iterator[Any]:
    library = _package("lz4.block", "lz4_block")
    possible = min(255 * len(data), formats.CODECS["lz4_block"].most_bytes)
    # A block does not state its size. Room that is never written to takes no memory.
    try:
        part = library.decompress(data, uncompressed_size=max(min(possible, allowance.left), 1))
    except (library.LZ4BlockError, OverflowError) as error:
        if allowance.left < possible:
            _measure_lz4_block(data, allowance)
        raise Damage("it is cut short, corrupt, or of another format") from error
    allowance.spend(len(part))
    yield part


def _read_snappy(data: memoryview, allowance: Allowance) -> Iterator[Any]:
    cramjam = _package("cramjam", "snappy")
    try:
        size = cramjam.snappy.decompress_raw_len(data)
        allowance.spend(size)
        if size > 22 * len(data):  # three bytes copy at most 64
            raise Damage(formats.TRUNCATED)
        part = np.empty(size, np.uint8)
        cramjam.snappy.decompress_raw_into(data, part)
    except cramjam.DecompressionError as error:
        raise Damage("it is cut short, corrupt, or of another format") from error
    yield part.data


def _read_snappy_framed(data: memoryview, allowance: Allowance) -> Iterator[Any]:
    cramjam = _package("cramjam", "snappy")
    if data and data[: len(formats.SNAPPY_HEADER)] != formats.SNAPPY_HEADER:
        raise Damage(formats.TRUNCATED if formats.SNAPPY_HEADER.startswith(data[:10]) else formats.CORRUPT)
    start = at = 0
    while at < len(data):
        at += 4 + (_number(data, at, 4) >> 8)
        _number(data, at, 0)
        if at - start >= _FEED or at == len(data):
            try:
                part = cramjam.snappy.decompress(formats.SNAPPY_HEADER + data[start:at])
            except cramjam.DecompressionError as error:
                raise Damage(formats.BAD_CHECKSUM if "checksum" in str(error) else formats.CORRUPT) from error
            allowance.spend(len(part))
            yield part
            start = at


# Each gives the parts of its result.
WRITERS: dict[str, Callable[[memoryview, int | None, int], list[Any]]] = {
    "lz4": _write_lz4,
    "lz4_block": _write_lz4_block,
    "snappy": _write_snappy,
    "snappy_framed": _write_snappy_framed,
    "zstd": _write_zstd,
    "deflate": _write_deflate,
    "zlib": _write_zlib,
    "gzip": _write_gzip,
}
READERS: dict[str, Reader] = {
    "lz4": _read_lz4,
    "lz4_block": _read_lz4_block,
    "snappy": _read_snappy,
    "snappy_framed": _read_snappy_framed,
    "zstd": _read_zstd,
    "deflate": partial(_inflate, -15),
    "zlib": partial(_inflate, 15),
    "gzip": partial(_inflate, 31),
}
