"""LZ4 on a GPU, as frames and as bare blocks."""

import numpy as np

from baracuda.compress._checksums import xxh32
from baracuda.compress._chunks import Chunks, check_written
from baracuda.compress._formats import CODECS, CORRUPT, LZ4_MAGIC
from baracuda.compress._frames import Frames
from baracuda.compress._nvcomp import Method, Nvcomp
from baracuda.compress._streams import Streams, Verdict
from baracuda.compress._work import Spans, before, offsets_within, totals

_LZ4 = Method("LZ4")
_DESCRIPTOR = b"\x78\x40"  # independent blocks of 64 KiB, each with a checksum, and a stated size


class _Walk:
    """What ``walk_lz4`` finds in blocks. One that is stored counts as a run of literals."""

    def __init__(self, work: Nvcomp, blocks: Spans, stored: np.ndarray) -> None:
        found = np.zeros((8, stored.size), np.int64)
        found[1] = blocks.lengths
        found[:, ~stored] = work.each("lz4", "walk_lz4", *blocks.take(~stored), finds=8)
        self.verdicts, self.sizes, self.reach, lead, lead_lengths, self._matches, last_token, tail = found
        self._work = work
        self._leads = Spans(blocks.addresses + lead, lead_lengths)
        self._bodies = Spans(blocks.addresses + lead + lead_lengths, last_token - lead - lead_lengths)
        self._tails = Spans(blocks.addresses + tail, blocks.lengths - tail)

    def merged(self, rows: np.ndarray, groups: np.ndarray, count: int) -> Spans:
        """Return each group of these blocks as one. The groups are sorted, and none is empty.

        Only the last sequence of a block lacks a match. So its literals join those that open the next block, under a
        new token.
        """
        leads, bodies, tails = (each.take(rows) for each in (self._leads, self._bodies, self._tails))
        # A run of literals opens at the start of a group, and after each body.
        opens = np.flatnonzero(np.stack([np.diff(groups, prepend=-1) > 0, bodies.lengths > 0], axis=1))
        literals = np.add.reduceat(np.stack([leads.lengths, tails.lengths], axis=1).ravel(), opens)
        matches = np.add.reduceat(np.stack([self._matches[rows], np.zeros_like(rows)], axis=1).ravel(), opens)
        lengths = 2 + (literals - 15) // 255
        starts, tokens = before(lengths), np.full(lengths.sum(), 255, np.uint8)
        tokens[starts + lengths - 1] = (literals - 15) % 255
        tokens[starts] = np.minimum(literals, 15) << 4 | matches
        heads = np.zeros((2, 2 * rows.size), np.int64)
        heads[:, opens] = self._work.send(tokens) + starts, lengths
        return self._work.join(groups, count, Spans(*heads[:, ::2]), leads, bodies, Spans(*heads[:, 1::2]), tails)


def write_block(work: Nvcomp, buffers: Spans, level: int | None) -> Spans:
    chunks = Chunks(work, buffers, _LZ4)
    walk = _Walk(work, chunks.smaller(), ~chunks.shrunk)
    check_written((walk.verdicts != Verdict.SOUND) | (walk.sizes != chunks.plain.lengths), "LZ4")
    return walk.merged(np.arange(chunks.owners.size), chunks.owners, chunks.count)


def write_frames(work: Nvcomp, buffers: Spans, level: int | None) -> Spans:
    chunks = Chunks(work, buffers, _LZ4)
    data = chunks.smaller()
    descriptor = _DESCRIPTOR, (buffers.lengths, 8)
    header = work.records(LZ4_MAGIC, *descriptor, (xxh32(work, work.records(*descriptor)) >> 8, 1))
    sizes = work.records((data.lengths | ~chunks.shrunk << np.int64(31), 4)).where(data.lengths > 0)
    checksums = work.records((xxh32(work, data), 4)).where(data.lengths > 0)
    return chunks.join(header, sizes, data, checksums, trailer=work.constant(bytes(4)))


def read_block(streams: Streams) -> Spans:
    streams.pass_on(streams.spans.lengths > streams.longest, streams.all)
    stored = np.zeros(streams.count, bool)
    walk = _Walk(streams.work, streams.spans, stored)
    streams.refuse(walk.reach > 0, streams.all, CORRUPT)
    streams.accept(walk.verdicts, streams.all)
    results, targets = streams.place(streams.all, walk.sizes)
    streams.decode(_LZ4, streams.spans, targets, streams.all, stored)
    return results


def read_frames(streams: Streams) -> Spans:
    listed = Frames(streams, "Lz4Frames")
    blocks, frames, owners, stored = listed.blocks, listed.block_frames, listed.block_owners, listed.block_stored
    streams.verify(xxh32, blocks, listed.block_checksums, owners)
    walk = _Walk(streams.work, blocks, stored)
    streams.accept(walk.verdicts, owners)
    history = np.where(listed.linked[frames], offsets_within(frames, walk.sizes), 0)
    streams.refuse((walk.reach > history) | (walk.sizes > listed.most[frames]), owners, CORRUPT)
    sizes = listed.sizes(frames, walk.sizes)
    streams.allow(sizes)

    # nvCOMP knows nothing of blocks that refer to earlier ones, so a frame that has any becomes one block.
    serial = totals(frames, walk.reach > 0, sizes.size) > 0
    too_long = totals(frames, blocks.lengths, sizes.size) > streams.longest
    streams.pass_on(serial & (too_long | (sizes > CODECS["lz4_block"].most_bytes)), listed.owners)
    results, targets = streams.place(owners, walk.sizes)
    contents = streams.contents(results, listed.owners, sizes)
    alone = ~serial[frames]
    streams.decode(_LZ4, blocks.take(alone), targets.take(alone), owners[alone], stored[alone])
    if count := int(serial.sum()):
        merged = walk.merged(np.flatnonzero(~alone), (np.cumsum(serial) - 1)[frames[~alone]], count)
        streams.decode(_LZ4, merged, contents.take(serial), listed.owners[serial], np.zeros(count, bool))
    streams.verify(xxh32, contents, listed.checksums, listed.owners)
    return results
