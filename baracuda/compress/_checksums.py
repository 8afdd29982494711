"""The checksum of each of some spans on a GPU, as numbers on the host."""

import numpy as np

from baracuda.compress._nvcomp import CRC32, CRC32C, Nvcomp
from baracuda.compress._work import Spans, tiles_of, totals

_ADLER_MODULUS = 65521


def crc32(work: Nvcomp, spans: Spans, polynomial: int = CRC32) -> np.ndarray:
    count = spans.lengths.size
    return work.fetch(work.queue_crc(spans, polynomial) if count else 0, count, np.uint32).astype(np.int64)


def masked_crc32c(work: Nvcomp, spans: Spans) -> np.ndarray:
    """As Snappy's frames store it."""
    crc = crc32(work, spans, CRC32C)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def adler32(work: Nvcomp, spans: Spans) -> np.ndarray:
    tiles, owners, offsets = tiles_of(spans)
    plain, weighted = work.each("checksums", "adler_sums", *tiles, finds=2, threads=32) % _ADLER_MODULUS
    following = (spans.lengths[owners] - offsets - tiles.lengths) % _ADLER_MODULUS
    low = 1 + totals(owners, plain, spans.lengths.size)
    high = spans.lengths + totals(owners, weighted + following * plain, spans.lengths.size)
    return high % _ADLER_MODULUS << 16 | low % _ADLER_MODULUS


def xxh32(work: Nvcomp, spans: Spans) -> np.ndarray:
    return work.each("checksums", "xxhash<Xxh32>", *spans, finds=1, threads=32)[0]


def xxh64(work: Nvcomp, spans: Spans) -> np.ndarray:
    """The low 32 bits, which are what Zstandard stores."""
    return work.each("checksums", "xxhash<Xxh64>", *spans, finds=1, threads=32)[0]
