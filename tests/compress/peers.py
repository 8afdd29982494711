"""The CPU's libraries as their users call them, and data to give them."""

import functools
import gzip
import zlib

import numpy as np
import pytest

cramjam, lz4, zstandard, *_ = map(pytest.importorskip, ("cramjam", "lz4", "zstandard", "lz4.block", "lz4.frame"))

STANDARD = ("lz4", "lz4_block", "snappy", "snappy_framed", "zstd", "deflate", "zlib", "gzip")
NVIDIAS = ("gdeflate", "bitcomp", "ans", "cascaded")

WRITERS = {
    "lz4": lz4.frame.compress,
    "lz4_block": functools.partial(lz4.block.compress, store_size=False),
    "snappy": lambda data: bytes(cramjam.snappy.compress_raw(data)),
    "snappy_framed": lambda data: bytes(cramjam.snappy.compress(data)),
    "zstd": zstandard.compress,
    "deflate": functools.partial(zlib.compress, wbits=-15),
    "zlib": zlib.compress,
    "gzip": functools.partial(gzip.compress, compresslevel=6, mtime=0),
}
# Each reads one frame or member, and no more.
READERS = {
    "lz4": lambda data, size: lz4.frame.decompress(data),
    "lz4_block": lambda data, size: lz4.block.decompress(data, uncompressed_size=size),
    "snappy": lambda data, size: bytes(cramjam.snappy.decompress_raw(data)),
    "snappy_framed": lambda data, size: bytes(cramjam.snappy.decompress(data)),
    "zstd": lambda data, size: zstandard.ZstdDecompressor().decompressobj().decompress(data),
    "deflate": lambda data, size: zlib.decompress(data, -15),
    "zlib": lambda data, size: zlib.decompress(data),
    "gzip": lambda data, size: zlib.decompress(data, 31),
}


def crc32c(data):
    """Read out of a Snappy frame, which stores it masked."""
    masked = int.from_bytes(bytes(cramjam.snappy.compress(data))[14:18], "little") - 0xA282EAD8 & 0xFFFFFFFF
    return (masked << 15 | masked >> 17) & 0xFFFFFFFF if data else 0


@functools.cache
def text(size, seed=0):
    """Words of unequal frequency, which give an encoder both matches and literals."""
    generator = np.random.default_rng(seed)
    words = [bytes(generator.integers(97, 123, n, np.uint8)) for n in generator.integers(1, 11, 2000)]
    return b" ".join([words[i] for i in generator.zipf(1.2, size // 2 + 1) % len(words)])[:size]


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def mixed():
    """Chunks that shrink, that do not, and that all but vanish, with boundaries anywhere."""
    return text(70_000) + noise(140_000) + bytes(135_000) + np.arange(9000, dtype=np.int32).tobytes() + noise(3)


def flushed(data, step, mode, wbits=31):
    writer = zlib.compressobj(wbits=wbits)
    parts = [writer.compress(data[at : at + step]) + writer.flush(mode) for at in range(0, len(data), step)]
    return b"".join(parts) + writer.flush()


def streamed_zstd(data, step, **settings):
    """A frame that does not state its size, with a block for each step."""
    writer = zstandard.ZstdCompressor(**settings).compressobj()
    block = zstandard.COMPRESSOBJ_FLUSH_BLOCK
    parts = [writer.compress(data[at : at + step]) + writer.flush(block) for at in range(0, len(data), step)]
    return b"".join(parts) + writer.flush()


def skippable(content):
    return b"\x53\x2a\x4d\x18" + len(content).to_bytes(4, "little") + content
