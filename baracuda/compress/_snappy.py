"""Snappy on a GPU, raw and framed."""

import numpy as np

from baracuda.compress._checksums import masked_crc32c
from baracuda.compress._chunks import Chunks
from baracuda.compress._formats import CHUNK, CORRUPT, SNAPPY_HEADER
from baracuda.compress._frames import Frames
from baracuda.compress._nvcomp import Method, Nvcomp
from baracuda.compress._streams import Streams
from baracuda.compress._work import Spans

_SNAPPY = Method("Snappy")


def _varint_lengths(values: np.ndarray) -> np.ndarray:
    return 1 + np.searchsorted(1 << 7 * np.arange(1, 5), values, side="right")


def write_raw(work: Nvcomp, buffers: Spans, level: int | None) -> Spans:
    """Copies refer only backwards, so the chunks make one stream once their sizes give way to the total."""
    chunks = Chunks(work, buffers, _SNAPPY)
    skipped = np.minimum(_varint_lengths(chunks.plain.lengths), chunks.packed.lengths)
    digits = [buffers.lengths >> 7 * place for place in range(5)]
    header = work.records(*[(each & 127 | (each > 127) << 7, 1) for each in digits])
    elements = Spans(chunks.packed.addresses + skipped, chunks.packed.lengths - skipped)
    return chunks.join(Spans(header.addresses, _varint_lengths(buffers.lengths)), elements)


def write_framed(work: Nvcomp, buffers: Spans, level: int | None) -> Spans:
    chunks = Chunks(work, buffers, _SNAPPY)
    data = chunks.smaller()
    headers = work.records((~chunks.shrunk, 1), (data.lengths + 4, 3), (masked_crc32c(work, chunks.plain), 4))
    return chunks.join(work.constant(SNAPPY_HEADER), headers.where(data.lengths > 0), data)


def read_raw(streams: Streams) -> Spans:
    streams.pass_on(streams.spans.lengths > streams.longest, streams.all)
    verdicts, sizes = streams.work.each("snappy", "walk_snappy", *streams.spans, finds=2)
    streams.allow(sizes)
    streams.accept(verdicts, streams.all)
    results, targets = streams.place(streams.all, sizes)
    streams.decode(_SNAPPY, streams.spans, targets, streams.all, np.zeros(streams.count, bool))
    return results


def read_framed(streams: Streams) -> Spans:
    frames = Frames(streams, "SnappyFrames")
    owners, packed, sizes = frames.block_owners, ~frames.block_stored, frames.blocks.lengths.copy()
    streams.refuse(sizes > 2 * CHUNK, owners, CORRUPT)
    verdicts, sizes[packed] = streams.work.each("snappy", "walk_snappy", *frames.blocks.take(packed), finds=2)
    streams.refuse(sizes > CHUNK, owners, CORRUPT)
    streams.accept(verdicts, owners[packed])
    results, targets = streams.place(owners, sizes)
    streams.decode(_SNAPPY, frames.blocks, targets, owners, frames.block_stored)
    streams.verify(masked_crc32c, targets, frames.block_checksums, owners)
    return results
