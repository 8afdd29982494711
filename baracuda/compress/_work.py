"""One call's memory and launches on a GPU. They are made outside the tape, since each step's size comes from the last.

The host plans with NumPy, a row for each chunk, and the bytes themselves stay on the device.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda import _counters
from baracuda._backends.launching import job_launcher, read_back
from baracuda._backends.protocol import Block
from baracuda._engine.engine import Engine
from baracuda._rounding import ceil_div, round_up

Numbers = np.ndarray | int  # one for each row, or one for all

ALIGNMENT = 16  # the most that any codec or dtype needs
_SLACK = 256  # decoders load ahead of what they have read
_TILE = 1 << 16


class Spans(NamedTuple):
    """Runs of bytes on the device."""

    addresses: Any
    lengths: Any

    def take(self, rows: Any) -> "Spans":
        return Spans(self.addresses[rows], self.lengths[rows])

    def where(self, wanted: Any) -> "Spans":
        """Return these, with no bytes in the rows that are not wanted."""
        return Spans(self.addresses, np.where(wanted, self.lengths, 0))


class Tiles(NamedTuple):
    spans: Spans
    owners: np.ndarray
    offsets: np.ndarray  # within their owners


def rounded(sizes: Any, multiple: int = ALIGNMENT) -> Any:
    return round_up(sizes, multiple)


def before(sizes: np.ndarray) -> np.ndarray:
    """Return the sum of the sizes before each."""
    return np.cumsum(sizes) - sizes


def totals(owners: np.ndarray, sizes: Any, count: int) -> np.ndarray:
    """Return the sum of each owner's sizes."""
    sums = np.zeros(count, np.int64)
    np.add.at(sums, owners, np.asarray(sizes, np.int64))
    return sums


def offsets_within(owners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the sum of its owner's sizes before each. The owners are sorted."""
    starts = before(sizes)
    return starts - starts[np.searchsorted(owners, owners)]


def tiles_of(spans: Spans, size: int = _TILE, at_least: int = 0) -> Tiles:
    counts = np.maximum(ceil_div(spans.lengths, size), at_least)
    owners = np.repeat(np.arange(counts.size), counts)
    offsets = (np.arange(owners.size) - before(counts)[owners]) * size
    lengths = np.minimum(spans.lengths[owners] - offsets, size)
    return Tiles(Spans(spans.addresses[owners] + offsets, lengths), owners, offsets)


def table_of(columns: Sequence[Numbers]) -> np.ndarray:
    table = np.empty((len(columns), max(np.size(each) for each in columns if np.ndim(each))), np.int64)
    for row, column in zip(table, columns, strict=True):
        row[...] = column
    return table


class Work:
    """Use it with the engine's lock held. What it allocates lasts as long as it does, unless that is ``release``d."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.gpu = engine.backend.gpu  # type: ignore[attr-defined]
        self.blocks: list[Block] = []

    def allocate(self, nbytes: int) -> int:
        self.blocks.append(self.engine.allocate(int(nbytes) + _SLACK))
        return self.blocks[-1].ptr

    def release(self, address: int) -> Block:
        """Forget the block that starts at an address, and return it."""
        return self.blocks.pop([each.ptr for each in self.blocks].index(address))

    def reserve(self, lengths: np.ndarray) -> Spans:
        """Return aligned room for each length, in one block."""
        room = rounded(lengths)
        return Spans(self.allocate(room.sum()) + before(room), lengths)

    def send(self, host: np.ndarray) -> int:
        address = self.allocate(host.nbytes)
        if host.nbytes:
            with _counters.timed("transfer", "compression: tables", host.nbytes):
                self.gpu.upload(address, np.ascontiguousarray(host))
            _counters.report("transfer", host.nbytes)
        return address

    def fetch(self, address: int, count: int, dtype: Any = np.int64) -> np.ndarray:
        host = np.empty(count, dtype)
        if count:
            read_back(self.gpu, host, int(address), "compression: sizes")
        return host

    def launch(self, name: str, run: Callable[[], None]) -> None:
        with _counters.timed("kernel", f"compression: {name}", stream=self.gpu.activate()):
            run()
        _counters.report("launches")

    def each(self, file: str, function: str, *columns: Numbers, finds: int = 0, threads: int = 1) -> np.ndarray:
        """Run a function of ``kernels/compress/`` with a block for each row. Return the columns that it finds."""
        table = table_of(columns)
        count = table.shape[1]
        if not count:
            return np.empty((finds, 0), np.int64)
        fields = (self.send(table), self.allocate(8 * finds * count) if finds else 0, count)
        header = f"compress/{file}.cuh"
        self.launch(function, job_launcher(self.gpu, header, "compress", "Items", function, fields, count, threads))
        return self.fetch(fields[1], finds * count).reshape(finds, count)

    def copy(self, sources: Spans, targets: np.ndarray) -> None:
        spans, owners, offsets = tiles_of(sources)
        self.each("bytes", "copy", spans.addresses, targets[owners] + offsets, spans.lengths, threads=256)

    def patch(self, addresses: np.ndarray, keep: Numbers, put: Numbers = 0) -> None:
        """Change bytes, no two of which are the same, to ``byte & keep | put``."""
        self.each("bytes", "patch", addresses, keep, put)

    def constant(self, value: bytes) -> Spans:
        return Spans(self.send(np.frombuffer(value, np.uint8)), len(value))

    def records(self, *fields: bytes | tuple[Numbers, int]) -> Spans:
        """Upload a record for each row. A field is the same bytes for all, or numbers and their little-endian width."""
        count = max(np.size(each[0]) for each in fields if isinstance(each, tuple))
        columns = [
            np.broadcast_to(np.frombuffer(each, np.uint8), (count, len(each)))
            if isinstance(each, bytes)
            else np.full(count, each[0], "<i8").view(np.uint8).reshape(count, 8)[:, : each[1]]
            for each in fields
        ]
        rows = np.concatenate(columns, axis=1)
        return Spans(self.send(rows) + rows.shape[1] * np.arange(count), np.full(count, rows.shape[1]))

    def join(self, owners: np.ndarray, count: int, *parts: Spans) -> Spans:
        """Return, for each owner, an aligned copy of its rows' parts end to end. The owners are sorted."""
        addresses, lengths = (table_of([owners, *side])[1:].T.ravel() for side in zip(*parts, strict=True))
        used = np.flatnonzero(lengths)
        owners, sources = owners[used // len(parts)], Spans(addresses[used], lengths[used])
        joined = self.reserve(totals(owners, sources.lengths, count))
        self.copy(sources, joined.addresses[owners] + offsets_within(owners, sources.lengths))
        return joined

    def packed(self, *parts: Spans) -> Spans:
        """As ``join``, with each row its own owner."""
        count = np.size(parts[0].addresses)
        return self.join(np.arange(count), count, *parts)

    def read(self, spans: Spans) -> np.ndarray:
        """Return the bytes of the spans end to end, on the host."""
        joined = self.join(np.zeros(np.size(spans.addresses), np.int64), 1, spans)
        return self.fetch(joined.addresses[0], joined.lengths[0], np.uint8)
