"""Snappy on a GPU, raw and framed."""

import numpy as np

from baracuda.compress._checksums import masked_crc32c
from baracuda.compress._chunks import Chunks
from baracuda.compress._formats import CHUNK, CORRUPT, SNAPPY_HEADER
from baracuda.compress._frames import Frames
from baracuda.compress._nvcomp import Method, Nvcomp
from baracuda.compress._streams import Streams, Verdict
from baracuda.compress._work import Spans, before, tiles_of

_SNAPPY = Method("Snappy")
_TILE, _TILE_RECORD = 4096, 24  # as in kernels/compress/snappy.cuh


def _varint_lengths(values: np.ndarray) -> np.ndarray:
    return 1 + np.searchsorted(1 << 7 * np.arange(1, 5), values, side="right")


def _varints(work: Nvcomp, values: np.ndarray) -> Spans:
    digits = [values >> 7 * place for place in range(5)]
    records = work.records(*[(each & 127 | (each > 127) << 7, 1) for each in digits])
    return Spans(records.addresses, _varint_lengths(values))


def write_raw(work: Nvcomp, buffers: Spans, level: int | None) -> Spans:
    """Copies refer only backwards, so the chunks make one stream once their sizes give way to the total."""
    chunks = Chunks(work, buffers, _SNAPPY)
    skipped = np.minimum(_varint_lengths(chunks.plain.lengths), chunks.packed.lengths)
    elements = Spans(chunks.packed.addresses + skipped, chunks.packed.lengths - skipped)
    return chunks.join(_varints(work, buffers.lengths), elements)


def write_framed(work: Nvcomp, buffers: Spans, level: int | None) -> Spans:
    chunks = Chunks(work, buffers, _SNAPPY)
    data = chunks.smaller()
    headers = work.records((~chunks.shrunk, 1), (data.lengths + 4, 3), (masked_crc32c(work, chunks.plain), 4))
    return chunks.join(work.constant(SNAPPY_HEADER), headers.where(data.lengths > 0), data)


def _cut(streams: Streams, rows: np.ndarray) -> tuple[np.ndarray, Spans]:
    """Cut long buffers where each 64 KiB of their contents begins, since Snappy's writers start afresh there.

    Return the pieces' owners, and a copy of each as a buffer of its own.
    """
    work, spans = streams.work, streams.spans.take(rows)
    _, tile_owners, offsets = tiles_of(spans, _TILE)
    table = work.allocate(_TILE_RECORD * offsets.size)
    records = table + _TILE_RECORD * np.arange(offsets.size)
    work.each("snappy", "guess_snappy_tile", *spans.take(tile_owners), offsets, records)
    verdicts, sizes = work.each("snappy", "follow_snappy_tiles", *spans, records[offsets == 0], finds=2)
    streams.allow(sizes)
    streams.accept(verdicts, rows)
    entries, _, passed = work.fetch(table, 3 * offsets.size).reshape(-1, 3).T

    _, owners, wanted = tiles_of(Spans(spans.addresses, sizes), CHUNK)
    origins = before(sizes + 1)
    tiles = np.searchsorted(origins[tile_owners] + passed, origins[owners] + wanted, side="right") - 1
    places, made = work.each(
        "snappy", "seek_snappy", *spans.take(owners), entries[tiles], passed[tiles], wanted, finds=2
    )
    last = np.diff(owners, append=-1) != 0
    lengths = np.where(last, spans.lengths[owners], np.roll(places, -1)) - places
    sizes = np.where(last, sizes[owners], np.roll(made, -1)) - made
    return rows[owners], work.packed(_varints(work, sizes), Spans(spans.addresses[owners] + places, lengths))


def read_raw(streams: Streams) -> Spans:
    long = streams.spans.lengths > streams.longest
    owners, pieces = streams.all[~long], streams.spans.take(~long)
    if long.any():
        cut_owners, cut = _cut(streams, streams.all[long])
        order = np.argsort(owners := np.concatenate([owners, cut_owners]), kind="stable")
        owners, pieces = owners[order], Spans(*np.hstack([pieces, cut])).take(order)
    verdicts, sizes = streams.work.each("snappy", "walk_snappy", *pieces, finds=2)
    streams.allow(sizes)
    streams.pass_on(long[owners] & (verdicts != Verdict.SOUND), owners)  # it may only refer to an earlier piece
    streams.accept(verdicts, owners)
    results, targets = streams.place(owners, sizes)
    streams.decode(_SNAPPY, pieces, targets, owners, np.zeros(owners.size, bool))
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
