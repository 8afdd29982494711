"""Compressed buffers on a GPU, while they are checked and then decoded.

Most of nvCOMP's decoders may fault or hang on damaged data. So a kernel of ours first walks every piece, with every
access checked, and finds its exact size. nvCOMP gets only pieces that have passed.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from baracuda.compress import _formats as formats
from baracuda.compress._formats import Allowance, Damage
from baracuda.compress._nvcomp import Method, Nvcomp
from baracuda.compress._work import Spans, offsets_within, totals

ABSENT = -1  # a size or checksum that a stream does not state


class Verdict(IntEnum):
    """As in ``kernels/compress/items.cuh``."""

    SOUND = 0
    TRUNCATED = 1
    CORRUPT = 2
    NEEDS_DICTIONARY = 3
    BAD_CHECKSUM = 4
    DEPENDENT = 5  # it refers to what came before it
    FOR_HOST = 6


_REASONS = {
    Verdict.TRUNCATED: formats.TRUNCATED,
    Verdict.NEEDS_DICTIONARY: formats.NEEDS_DICTIONARY,
    Verdict.BAD_CHECKSUM: formats.BAD_CHECKSUM,
}


class ForHost(Exception):
    """The buffers at ``indices`` have too little in them that can be done side by side."""

    def __init__(self, indices: np.ndarray) -> None:
        self.indices = indices


def longest_piece(total: int) -> int:
    """Return the most compressed bytes that one thread of a GPU is given, out of a call's total.

    A core is dozens of times as fast as that thread, so a long piece is worth it only beside dozens of others.
    """
    return min(max(1 << 20, total // 64), 1 << 25)


class Streams:
    """In each method, ``owners`` says which buffer each row is part of."""

    def __init__(self, work: Nvcomp, spans: Spans, allowance: Allowance, longest: int) -> None:
        self.work, self.spans, self.allowance, self.longest = work, spans, allowance, longest
        self.count = spans.lengths.size
        self.all = np.arange(self.count)

    def refuse(self, wrong: np.ndarray, owners: np.ndarray, reason: str) -> None:
        if wrong.any():
            raise Damage(reason, int(owners[wrong.argmax()]))

    def pass_on(self, serial: np.ndarray, owners: np.ndarray) -> None:
        if serial.any():
            raise ForHost(np.unique(owners[serial]))

    def accept(self, verdicts: np.ndarray, owners: np.ndarray) -> None:
        wrong = (verdicts != Verdict.SOUND) & (verdicts != Verdict.FOR_HOST)
        if wrong.any():
            self.refuse(wrong, owners, _REASONS.get(verdicts[wrong.argmax()], formats.CORRUPT))
        self.pass_on(verdicts == Verdict.FOR_HOST, owners)

    def allow(self, sizes: np.ndarray) -> None:
        self.allowance.check(np.maximum(sizes, 0).sum(dtype=np.float64))  # claims may overflow an integer's sum

    def place(self, owners: np.ndarray, sizes: np.ndarray) -> tuple[Spans, Spans]:
        """Allocate the results. Return them, and where in them each piece goes."""
        self.allow(sizes)
        results = self.work.reserve(totals(owners, sizes, self.count))
        return results, self.contents(results, owners, sizes)

    def decode(self, method: Method, pieces: Spans, targets: Spans, owners: np.ndarray, stored: np.ndarray) -> None:
        """Fill the targets, by copying the pieces that are stored and decompressing the others."""
        self.work.copy(pieces.take(stored), targets.addresses[stored])
        if (rows := np.flatnonzero(~stored & (targets.lengths > 0))).size:
            failed = self.work.decompress(method, pieces.take(rows), targets.take(rows))
            self.refuse(failed, owners[rows], "nvCOMP refuses it")

    def verify(
        self, checksum: Callable[[Nvcomp, Spans], np.ndarray], spans: Spans, stated: np.ndarray, owners: np.ndarray
    ) -> None:
        rows = np.flatnonzero(stated != ABSENT)
        self.refuse(checksum(self.work, spans.take(rows)) != stated[rows], owners[rows], formats.BAD_CHECKSUM)

    def contents(self, results: Spans, owners: np.ndarray, sizes: np.ndarray) -> Spans:
        """Return where in the results the contents of pieces, frames or members of these sizes are."""
        return Spans(results.addresses[owners] + offsets_within(owners, sizes), sizes)
