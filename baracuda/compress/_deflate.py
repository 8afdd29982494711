"""Deflate on a GPU: bare, and wrapped as zlib or gzip.

Chunks are joined as zlib's full flush joins them, by an empty stored block, whose last four bytes can be searched for.
To read, every such marker and gzip header is tried as the start of a piece, all at once. Those that turn out to follow
one another from the start of the buffer are the real ones.
"""

from enum import IntEnum

import numpy as np

from baracuda.compress._checksums import adler32, crc32
from baracuda.compress._chunks import Chunks, check_written
from baracuda.compress._formats import DEFLATE_CHUNK, GZIP_HEADER, TRAILING, WRONG_SIZE, ZLIB_HEADER
from baracuda.compress._nvcomp import Method, Nvcomp
from baracuda.compress._streams import Streams, Verdict
from baracuda.compress._work import Spans, before, tiles_of, totals

_MARKER = b"\0\0\0\xff\xff"  # the first byte is for the block's three bits, where the byte before has no room for them
_MOST_FALSE_STARTS = 32  # in one piece. Without a limit, data made of markers would take quadratic time

# The rows of what walk_deflate finds, and then of what is added to it here.
_VERDICT, _SIZE, _START, _LAST_HEADER, _LAST_END, _NEXT, _FINAL, _CHECKSUM, _STATED, _OWNER, _ADDRESS = range(11)


class Wrapper(IntEnum):
    """As in ``kernels/compress/deflate.cuh``."""

    BARE = 0
    ZLIB = 1
    GZIP = 2


def _walk(work: Nvcomp, pieces: Spans, *settings: np.ndarray | int) -> np.ndarray:
    return work.each("deflate", "walk_deflate", *pieces, *settings, finds=_OWNER)


def write(wrapper: Wrapper, work: Nvcomp, buffers: Spans, level: int | None) -> Spans:
    chunks = Chunks(work, buffers, None if level == 0 else Method("Deflate", level), DEFLATE_CHUNK)
    plain, data = chunks.plain, chunks.smaller()
    rows = np.flatnonzero(chunks.shrunk & ~chunks.last)
    found = _walk(work, data.take(rows), Wrapper.BARE, True, False)
    check_written((found[_VERDICT] != Verdict.SOUND) | (found[_SIZE] != plain.lengths[rows]), "Deflate")
    header, end = found[_LAST_HEADER], found[_LAST_END]
    used = (end - 1) % 8 + 1  # bits of the last byte
    work.patch(data.addresses[rows] + header // 8, keep=~(1 << header % 8))
    work.patch(data.addresses[rows] + (end - 1) // 8, keep=(1 << used) - 1)
    data.lengths[rows] = (end + 7) // 8
    skipped = np.zeros_like(plain.lengths)
    skipped[rows] = used <= 5

    stored = work.records((chunks.last, 1), (plain.lengths, 2), (~plain.lengths, 2)).where(~chunks.shrunk)
    markers = Spans(work.constant(_MARKER).addresses + skipped, len(_MARKER) - skipped).where(~chunks.last)
    opening = trailer = None
    if wrapper is Wrapper.ZLIB:
        opening = work.constant(ZLIB_HEADER)
        trailer = work.records((adler32(work, buffers).astype(np.uint32).byteswap(), 4))
    elif wrapper is Wrapper.GZIP:
        opening, trailer = work.constant(GZIP_HEADER), work.records((crc32(work, buffers), 4), (buffers.lengths, 4))
    return chunks.join(opening, stored, data, markers, trailer=trailer)


def _search(streams: Streams, wrapper: Wrapper, origins: np.ndarray) -> np.ndarray | None:
    """Return the keys that ``find_starts`` lists, or None if there are too many to be real."""
    work, lengths = streams.work, streams.spans.lengths
    tiles, owners, offsets = tiles_of(streams.spans)
    room = 1024 + int(lengths.sum()) // 32
    keys = work.allocate(8 + 8 * room)
    work.gpu.clear(keys, 8)
    columns = (*tiles, lengths[owners] - offsets, origins[owners] + offsets, wrapper, keys, room)
    work.each("deflate", "find_starts", *columns, threads=256)
    (count,) = work.fetch(keys, 1)
    found = work.fetch(keys + 8, count) if count <= room else None
    work.release(keys)
    return found


def _follow(streams: Streams, wrapper: Wrapper, origins: np.ndarray, keys: np.ndarray, flushed: bool) -> np.ndarray:
    """Walk from each of the sorted keys, and return the rows that follow from the start of their buffers.

    A buffer's last row is the one that ends it or that failed. A piece ends at a marker if ``flushed``.
    """
    places, count = keys >> 1, keys.size
    owners = np.searchsorted(origins, places, side="right") - 1
    offsets = places - origins[owners]
    left = streams.spans.lengths[owners] - offsets
    ahead = np.append(places, np.full(_MOST_FALSE_STARTS, 1 << 62))
    lengths = np.minimum(np.minimum(left, streams.longest), ahead[_MOST_FALSE_STARTS:] - places)
    hopeless = np.minimum(left, ahead[1 : count + 1] - places) > streams.longest
    pieces = Spans(streams.spans.addresses[owners] + offsets, np.where(hopeless, 0, lengths))
    found = np.vstack([_walk(streams.work, pieces, wrapper, ~keys & 1, flushed), owners, pieces.addresses])
    verdicts, final = found[_VERDICT], found[_FINAL]
    verdicts[(verdicts == Verdict.TRUNCATED) & (pieces.lengths < left)] = Verdict.FOR_HOST

    sound, wanted = verdicts == Verdict.SOUND, 2 * (places + found[_NEXT]) + 1 - final
    ends = sound & (found[_NEXT] == left)
    verdicts[ends & (final == 0)] = Verdict.TRUNCATED
    successors = np.minimum(np.searchsorted(keys, wanted), count - 1)
    continues = sound & ~ends & (keys[successors] == wanted)
    # Zeros after a member may go on past what was walked.
    verdicts[sound & ~ends & ~continues & (found[_NEXT] == pieces.lengths)] = Verdict.FOR_HOST
    found[_NEXT] = ends | continues
    successors = np.where(continues, successors, np.searchsorted(owners, owners, side="right"))

    real, jumps, row = np.zeros(count, bool), np.flatnonzero(successors != np.arange(1, count + 1)), 0
    for jump, target in zip(jumps.tolist(), successors[jumps].tolist(), strict=True):
        if jump >= row:
            real[row : jump + 1], row = True, target
    real[row:] = True
    return found[:, real]


def _find_pieces(streams: Streams, wrapper: Wrapper) -> np.ndarray:
    origins = before(streams.spans.lengths + 1)
    starts = _search(streams, wrapper, origins)
    keys = np.union1d(2 * origins, origins[:0] if starts is None else starts)
    found = _follow(streams, wrapper, origins, keys, flushed=starts is not None)
    # A flush need not be a full one, and a stored block may hold any number of false markers.
    again = np.unique(found[_OWNER, np.isin(found[_VERDICT], (Verdict.DEPENDENT, Verdict.FOR_HOST))])
    if again.size and (keys & 1).any():
        keys = keys[(keys & 1 == 0) & np.isin(np.searchsorted(origins, keys >> 1, side="right") - 1, again)]
        whole = _follow(streams, wrapper, origins, keys, flushed=False)
        found = np.hstack([found[:, ~np.isin(found[_OWNER], again)], whole])
        found = found[:, np.argsort(found[_OWNER], kind="stable")]
    streams.accept(found[_VERDICT], found[_OWNER])
    if starts is None:
        streams.pass_on(found[_NEXT] == 0, found[_OWNER])
    streams.refuse(found[_NEXT] == 0, found[_OWNER], TRAILING)
    return found


def read(wrapper: Wrapper, streams: Streams) -> Spans:
    work, found = streams.work, _find_pieces(streams, wrapper)
    owners, sizes, final = found[_OWNER], found[_SIZE], found[_FINAL] > 0
    member_sizes = totals(before(found[_FINAL]), sizes, int(final.sum()))
    if wrapper is Wrapper.GZIP:
        streams.refuse(member_sizes & 0xFFFFFFFF != found[_STATED, final], owners[final], WRONG_SIZE)
    results, targets = streams.place(owners, sizes)

    # Each piece becomes a stream of its own, which ends with its last block that holds data.
    rows = np.flatnonzero(sizes)
    start, header, end = found[_START : _LAST_END + 1, rows]
    pieces = work.packed(Spans(found[_ADDRESS, rows] + start, (end + 7) // 8 - start))
    work.patch(pieces.addresses + header // 8 - start, keep=0xFF, put=1 << header % 8)
    streams.decode(Method("Deflate"), pieces, targets.take(rows), owners[rows], np.zeros(rows.size, bool))

    if wrapper is not Wrapper.BARE:
        contents = streams.contents(results, owners[final], member_sizes)
        streams.verify(crc32 if wrapper is Wrapper.GZIP else adler32, contents, found[_CHECKSUM, final], owners[final])
    return results
