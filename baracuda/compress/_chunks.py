"""Cutting buffers into chunks that a GPU compresses side by side."""

import numpy as np

from baracuda.compress._formats import CHUNK
from baracuda.compress._nvcomp import Method, Nvcomp
from baracuda.compress._work import Spans, tiles_of
from baracuda.errors import NvcompError


class Chunks:
    """A row for each chunk of each buffer, compressed. An empty buffer has one empty chunk."""

    def __init__(self, work: Nvcomp, buffers: Spans, method: Method | None, size: int = CHUNK) -> None:
        """With no method, nothing is compressed."""
        self.work, self.count = work, buffers.lengths.size
        self.plain, self.owners, offsets = tiles_of(buffers, size, at_least=1)
        self.first, self.last = offsets == 0, offsets + self.plain.lengths == buffers.lengths[self.owners]
        self.packed = Spans(self.plain.addresses.copy(), self.plain.lengths.copy())
        if method and (rows := np.flatnonzero(self.plain.lengths)).size:
            self.packed.addresses[rows], self.packed.lengths[rows] = work.compress(method, self.plain.take(rows))
        self.shrunk = self.packed.lengths < self.plain.lengths

    def smaller(self) -> Spans:
        """Return each chunk compressed if it has ``shrunk``, and else as it was."""
        return Spans(*np.where(self.shrunk, self.packed, self.plain))

    def join(self, header: Spans | None, *parts: Spans, trailer: Spans | None = None) -> Spans:
        """Return each buffer's header, the parts of each of its chunks, and its trailer."""
        opening, closing = self._at(self.first, header), self._at(self.last, trailer)
        return self.work.join(self.owners, self.count, opening, *parts, closing)

    def _at(self, rows: np.ndarray, spans: Spans | None) -> Spans:
        if spans is None:
            return Spans(0, 0)
        return Spans(*(np.broadcast_to(each, self.count)[self.owners] for each in spans)).where(rows)


def check_written(wrong: np.ndarray, codec: str) -> None:
    """Raise unless what nvCOMP wrote has passed the check that a reader makes."""
    if wrong.any():
        raise NvcompError(f"nvCOMP wrote a chunk that is not valid {codec}")
