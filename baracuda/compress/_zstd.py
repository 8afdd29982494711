"""Zstandard on a GPU.

A buffer is written as one frame, since some readers stop silently after the first. nvCOMP makes a frame of each
chunk, so their blocks are put under one header. To read, each run of blocks that stands alone gets a warp of our own
decoder.
"""

import numpy as np

from baracuda.compress._checksums import crc32, xxh64
from baracuda.compress._chunks import Chunks, check_written
from baracuda.compress._formats import CORRUPT, MOST_HASHED, ZSTD_CRC_FRAME, ZSTD_MAGIC, zstd_header_length
from baracuda.compress._frames import Frames
from baracuda.compress._nvcomp import Method, Nvcomp
from baracuda.compress._streams import Streams, Verdict
from baracuda.compress._work import Spans, before

_ZSTD = Method("Zstd")
_BLOCK_HEADER = 3
_WINDOW_128_KIB = b"\x38"
_MOST_ROUNDS = 16
_FINDS = 6  # the numbers that walk_zstd gives
_RECORD = 8  # the bytes that detach_zstd keeps of a sequence


def _blocks_of(work: Nvcomp, frames: Spans) -> Spans:
    flags = work.read(Spans(frames.addresses + len(ZSTD_MAGIC), 1)).astype(np.int64)
    header = zstd_header_length(flags)
    return Spans(frames.addresses + header, frames.lengths - header - (flags & 4))


def _make_movable(chunks: Chunks, rows: np.ndarray) -> None:
    """Turn the blocks of these chunks' own frames into blocks that mean the same anywhere in a longer frame."""
    work, blocks, plain = chunks.work, chunks.packed.take(rows), chunks.plain.lengths[rows]
    verdicts, sizes, last_block, *_, counts = work.each("zstd", "walk_zstd", *blocks, chunks.first[rows], finds=_FINDS)
    dependent = verdicts == Verdict.DEPENDENT
    check_written(~dependent & ((verdicts != Verdict.SOUND) | (sizes != plain)), "Zstandard")
    if dependent.any():
        old = blocks.take(dependent)
        records = work.reserve(_RECORD * counts[dependent]).addresses
        room = work.reserve(np.minimum(old.lengths * 9 // 8 + 64, plain[dependent]))
        (lengths,) = work.each("zstd_detach", "detach_zstd", *old, records, *room, finds=1)
        work.release(records[0])
        changed = rows[dependent]
        chunks.packed.addresses[changed], chunks.packed.lengths[changed] = room.addresses, lengths
        chunks.shrunk[changed] = lengths > 0
    work.patch((chunks.packed.addresses[rows] + last_block)[(chunks.shrunk & ~chunks.last)[rows]], keep=0xFE)


def write(work: Nvcomp, buffers: Spans, level: int | None) -> Spans:
    chunks = Chunks(work, buffers, _ZSTD)
    rows = np.flatnonzero(chunks.shrunk)
    chunks.packed.addresses[rows], chunks.packed.lengths[rows] = _blocks_of(work, chunks.packed.take(rows))
    _make_movable(chunks, np.flatnonzero(chunks.shrunk & ~(chunks.first & chunks.last)))

    hashed, wide = buffers.lengths <= MOST_HASHED, buffers.lengths >> 32 > 0
    header = work.records(ZSTD_MAGIC, (0x80 | wide << 6 | hashed << 2, 1), _WINDOW_128_KIB, (buffers.lengths, 8))
    checksums = np.empty(chunks.count, np.int64)
    checksums[hashed], checksums[~hashed] = xxh64(work, buffers.take(hashed)), crc32(work, buffers.take(~hashed))
    trailer, skipped = work.records(ZSTD_CRC_FRAME, (checksums, 4)), hashed * len(ZSTD_CRC_FRAME)
    stored = work.records((chunks.plain.lengths << 3 | chunks.last, _BLOCK_HEADER)).where(~chunks.shrunk)
    return chunks.join(
        Spans(header.addresses, header.lengths - 4 * ~wide),
        stored,
        chunks.smaller(),
        trailer=Spans(trailer.addresses + skipped, trailer.lengths - skipped),
    )


def _joining(
    frames: Frames,
    firsts: np.ndarray,
    dependent: np.ndarray,
    sizes: np.ndarray,
    last_block: np.ndarray,
    reach: np.ndarray,
) -> np.ndarray:
    """Return which runs must join the one before, for each dependent run to have what it was seen to need."""
    runs, wanting = np.arange(firsts.size), np.flatnonzero(dependent)
    # A dependent run's size is not known yet, so nothing is taken to reach past one.
    starts = before(np.where(dependent, 1 << 32, sizes))
    holder = np.searchsorted(starts, starts[wanting] - reach[wanting], side="right") - 1
    # A stored block leaves no table and no distance behind.
    setter = np.maximum.accumulate(runs * (dependent | ~frames.block_stored[firsts] | (last_block > 0)))[wanting - 1]
    opener = np.maximum.accumulate(runs * frames.block_opens[firsts])[wanting]
    earliest = np.maximum(np.where(reach[wanting] > 0, holder, setter), opener)
    edges = np.bincount(earliest + 1, minlength=runs.size + 1) - np.bincount(wanting + 1, minlength=runs.size + 1)
    return np.cumsum(edges[:-1]) > 0


def _find_runs(streams: Streams, frames: Frames) -> tuple[np.ndarray, Spans, np.ndarray]:
    """Return the first block of each run that needs nothing before it, the runs, and what walking them found.

    Every block is tried alone, and one that turns out to depend on others joins them.
    """
    blocks, opens = frames.blocks, frames.block_opens
    begins, walked = np.ones(opens.size, bool), np.zeros(opens.size, np.int64)
    found = np.empty((_FINDS, opens.size), np.int64)
    attempts = 0
    while True:
        firsts = np.flatnonzero(begins)
        runs = Spans(blocks.addresses[firsts], np.add.reduceat(blocks.lengths, firsts))
        owners = frames.block_owners[firsts]
        streams.pass_on(runs.lengths > streams.longest, owners)
        grown = runs.lengths != walked[firsts]
        rows = firsts[grown]
        found[:, rows] = streams.work.each("zstd", "walk_zstd", *runs.take(grown), opens[rows], finds=_FINDS)
        walked[firsts] = runs.lengths
        dependent = found[0, firsts] == Verdict.DEPENDENT
        streams.accept(found[0, firsts[~dependent]], owners[~dependent])
        if not dependent.any():
            return firsts, runs, found[1:4, firsts]
        begins[firsts[_joining(frames, firsts, dependent, *found[[1, 2, 4]][:, firsts])]] = False
        if (attempts := attempts + 1) >= _MOST_ROUNDS:
            begins &= opens | ~np.isin(frames.block_frames, frames.block_frames[firsts[dependent]])


def read(streams: Streams) -> Spans:
    work, frames = streams.work, Frames(streams, "ZstdFrames")
    firsts, runs, (sizes, last_block, largest) = _find_runs(streams, frames)
    owners, within = frames.block_owners[firsts], frames.block_frames[firsts]
    streams.refuse(largest > frames.most[within], owners, CORRUPT)
    frame_sizes = frames.sizes(within, sizes)
    results, targets = streams.place(owners, sizes)

    stored = frames.block_stored[firsts] & (last_block == 0)
    work.copy(Spans(runs.addresses + _BLOCK_HEADER, sizes).take(stored), targets.addresses[stored])
    columns = (*runs.take(~stored), frames.block_opens[firsts[~stored]], *targets.take(~stored))
    streams.accept(work.each("zstd_decode", "decode_zstd", *columns, finds=1, threads=32)[0], owners[~stored])

    contents = streams.contents(results, frames.owners, frame_sizes)
    streams.verify(xxh64, contents, frames.checksums, frames.owners)
    streams.verify(crc32, contents, frames.crcs, frames.owners)
    return results
