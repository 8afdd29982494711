"""The frames and blocks of LZ4, Zstandard and Snappy streams on a GPU, as ``frames.cuh`` lists them."""

from enum import IntEnum

import numpy as np

from baracuda.compress._formats import WRONG_SIZE
from baracuda.compress._streams import ABSENT, Streams
from baracuda.compress._work import Spans, totals

_ROW_BYTES = 32


class Part(IntEnum):
    FRAME = 0  # its length is the most that a block may decompress to, and its value the size that it states
    LINKED_FRAME = 1  # the same, for one whose blocks may refer to earlier ones
    PACKED_BLOCK = 2  # its value is a checksum
    STORED_BLOCK = 3
    FRAME_END = 4  # its value is the checksum of the frame's contents
    CONTENT_CRC = 5


class Frames:
    """Has a row for each frame, and in the attributes that begin with ``block``, for each block."""

    def __init__(self, streams: Streams, reader: str) -> None:
        self._streams = streams
        owners, (parts, addresses, lengths, values) = _list_parts(streams, reader)
        opens = parts <= Part.LINKED_FRAME
        frames = np.cumsum(opens) - 1
        self.owners, self.most, self.stated = owners[opens], lengths[opens], values[opens]
        self.linked = parts[opens] == Part.LINKED_FRAME
        self.checksums, self.crcs = np.full((2, self.owners.size), ABSENT)
        for column, part in ((self.checksums, Part.FRAME_END), (self.crcs, Part.CONTENT_CRC)):
            column[frames[parts == part]] = values[parts == part]
        rows = np.flatnonzero((parts == Part.PACKED_BLOCK) | (parts == Part.STORED_BLOCK))
        self.blocks, self.block_checksums = Spans(addresses[rows], lengths[rows]), values[rows]
        self.block_owners, self.block_frames = owners[rows], frames[rows]
        self.block_stored, self.block_opens = parts[rows] == Part.STORED_BLOCK, opens[rows - 1]
        streams.allow(self.stated)

    def sizes(self, frames: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return each frame's size, from those of its pieces, once it is seen to be as stated."""
        found = totals(frames, sizes, self.owners.size)
        self._streams.refuse((self.stated != ABSENT) & (self.stated != found), self.owners, WRONG_SIZE)
        return found


def _list_parts(streams: Streams, reader: str) -> tuple[np.ndarray, np.ndarray]:
    work, room = streams.work, 8 + streams.spans.lengths // 256
    while True:
        tables = work.reserve(_ROW_BYTES * room).addresses
        verdicts, counts = work.each("frames", f"list_parts<{reader}>", *streams.spans, tables, room, finds=2)
        streams.accept(verdicts, streams.all)
        if (counts <= room).all():
            rows = work.read(Spans(tables, _ROW_BYTES * counts)).view(np.int64)
            work.release(tables[0])
            return np.repeat(streams.all, counts), rows.reshape(-1, 4).T
        room = counts
