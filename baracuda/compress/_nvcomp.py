"""nvCOMP's batched calls, on chunks that are known to be sound."""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from baracuda._driver.libraries import runtime_stream
from baracuda.bindings import nvcomp
from baracuda.bindings.nvcomp import Type, check
from baracuda.compress._work import Spans, Work, before, rounded, table_of

CRC32, CRC32C = 0x04C11DB7, 0x1EDC6F41

_MOST_CHUNKS = 1 << 15
_MOST_WORKSPACE = 2 << 30
# nvCOMP's algorithm for each of zlib's levels from 1. Its 2 and 4 compress a little better than zlib's 1 and 6.
_DEFLATE_ALGORITHMS = (1, 2, 2, 2, 2, 4, 4, 4, 5)


class Method(NamedTuple):
    codec: str  # as nvCOMP's functions spell it
    level: int | None = None
    kind: str = "u"  # of the elements: "u", "i" or "f"
    width: int = 1


def _compression_options(method: Method, major: int) -> dict[str, int]:
    codec, level, kind, width = method
    integer = 2 * (width.bit_length() - 1) + (kind != "i")
    if codec in ("Deflate", "Gdeflate"):
        return {"algorithm": _DEFLATE_ALGORITHMS[level - 1] if level and level > 0 else 1}
    if codec == "Bitcomp":
        return {"data_type": integer}
    if codec == "ANS" and major > 5 and kind == "f":
        return {"data_type": {2: Type.FLOAT16, 4: Type.FLOAT32}.get(width, Type.CHAR)}
    if codec == "Cascaded" and major == 5:
        return {"internal_chunk_bytes": 4096, "type": integer, "num_RLEs": 2, "num_deltas": 1, "use_bp": 1}
    if codec == "Cascaded":  # the header's defaults: asymmetric, with bit packing and all the encodings before it
        defaults = {"mode": 1, "terminal_codec_flags": 1, "fine_grained_encoding_flags": 7, "compression_level": 3}
        return {"data_type": integer, **defaults}
    return {}


class Nvcomp(Work):
    """Work that can also call nvCOMP."""

    def __init__(self, engine: Any) -> None:
        super().__init__(engine)
        self._library = nvcomp.library()
        self.version = nvcomp.version()
        self._major = self.version // 1000

    def _call(self, name: str, *arguments: Any) -> None:
        check(getattr(self._library, f"nvcompBatched{name}")(*arguments), f"nvcompBatched{name}")

    def _queue(self, name: str, *arguments: Any) -> None:
        stream = runtime_stream(self.gpu.activate())
        self.launch(f"nvCOMP {name}", lambda: self._call(f"{name}Async", *arguments, stream))

    def _alignments(self, operation: str, options: nvcomp.Options) -> nvcomp.Alignments:
        found = nvcomp.Alignments()
        self._call(f"{operation}GetRequiredAlignments", options, ctypes.byref(found))
        return found

    def _aligned(self, spans: Spans, alignment: int) -> Spans:
        misplaced = np.flatnonzero(spans.addresses % alignment)
        if not misplaced.size:
            return spans
        addresses = spans.addresses.copy()
        addresses[misplaced] = self.packed(spans.take(misplaced)).addresses
        return Spans(addresses, spans.lengths)

    def _rounds(
        self, operation: str, options: nvcomp.Options, sizes: np.ndarray, slot: int = 0
    ) -> Iterator[tuple[slice, int, int]]:
        """Yield the chunks to take at once, and a workspace and its size. Each chunk also takes ``slot`` bytes."""
        most = min(_MOST_WORKSPACE, self.gpu.total_memory // 16)
        name, stream = "GetTempSize", [runtime_stream(self.gpu.activate())]
        if self._major == 5:
            name, stream = "GetTempSizeAsync", []
        first, count, needed = 0, _MOST_CHUNKS, ctypes.c_size_t()
        while first < sizes.size:
            part = sizes[first : first + count]
            largest, total = int(part.max()), int(part.sum())
            self._call(operation + name, part.size, largest, options, ctypes.byref(needed), total, *stream)
            if part.size > 1 and needed.value + slot * part.size > most:
                count = (part.size + 1) // 2
                continue
            workspace = self.allocate(needed.value)
            yield slice(first, first + part.size), workspace, needed.value
            self.release(workspace)
            first += part.size

    def compress(self, method: Method, chunks: Spans) -> Spans:
        """Return each chunk, none of which is empty, compressed."""
        operation = f"{method.codec}Compress"
        options = nvcomp.options(self._major, operation, **_compression_options(method, self._major))
        chunks = self._aligned(chunks, max(self._alignments(operation, options).input, method.width))
        most = ctypes.c_size_t()
        self._call(f"{operation}GetMaxOutputChunkSize", int(chunks.lengths.max()), options, ctypes.byref(most))
        slot, results = rounded(most.value, 256), np.empty((2, chunks.lengths.size), np.int64)
        for rows, *workspace in self._rounds(operation, options, chunks.lengths, slot):
            part = chunks.take(rows)
            count = part.lengths.size
            slots = self.allocate(slot * count) + slot * np.arange(count)
            inputs, sizes, outputs, made, statuses = self._columns(*part, slots, 0, 0)
            largest = int(part.lengths.max())
            self._queue(operation, inputs, sizes, largest, count, *workspace, outputs, made, options, statuses)
            lengths, failures = self._outcome(made, count)
            check(int(failures.max()), f"compressing with {method.codec}")
            results[:, rows] = slots, lengths
            if count < chunks.lengths.size:  # slots are for the worst case, which is up to twice the input
                results[:, rows] = self.packed(Spans(slots, lengths))
                self.release(slots[0])
        return Spans(*results)

    def decompress(self, method: Method, pieces: Spans, targets: Spans) -> np.ndarray:
        """Fill each target, none of which is empty, from its piece. Return whether that failed, for each."""
        operation = f"{method.codec}Decompress"
        # Newer GPUs have an engine for this, which takes only memory that was allocated for it.
        fields = {"backend": nvcomp.Backend.CUDA}
        if method.codec == "ANS":
            fields["data_type"] = Type.BITS if self._major > 5 else Type.CHAR  # type: ignore[assignment]
        options = nvcomp.options(self._major, operation, **fields)
        pieces = self._aligned(pieces, self._alignments(operation, options).input)
        failed = np.empty(targets.lengths.size, bool)
        for rows, *workspace in self._rounds(operation, options, targets.lengths):
            count = rows.stop - rows.start
            inputs, sizes, outputs, room, made, statuses = self._columns(*pieces.take(rows), *targets.take(rows), 0, 0)
            self._queue(operation, inputs, sizes, room, made, count, *workspace, outputs, options, statuses)
            lengths, failures = self._outcome(made, count)
            failed[rows] = (failures != 0) | (lengths != targets.lengths[rows])
        return failed

    def queue_crc(self, spans: Spans, polynomial: int = CRC32, value: int = 0) -> int:
        """Return the address of each span's CRC, as uint32, given that of what came before."""
        count = spans.lengths.size
        results = self.allocate(4 * count)
        # nvCOMP takes the register's first value unreflected.
        start = int(f"{value ^ 0xFFFFFFFF:032b}"[::-1], 2)
        options = nvcomp.Crc32Options(nvcomp.Crc32Spec(polynomial, start, True, True, 0xFFFFFFFF))
        # One shape of launch serves a whole call, so a long buffer must not share its call with many short ones.
        cuts = np.flatnonzero(np.diff(spans.lengths > 1 << 22)) + 1
        counts = np.diff([0, *cuts[:64], count])
        for first, size in zip(before(counts).tolist(), counts.tolist(), strict=True):
            part = spans.take(slice(first, first + size))
            largest = max(int(part.lengths.max()), 1)  # 0 would ask it to read the sizes
            self._call("CRC32GetHeuristicConf", None, size, ctypes.byref(options.kernel_conf), largest, None)
            self._queue("CRC32", *self._columns(*part), size, results + 4 * first, options, 0, None)
        return results

    def _columns(self, *columns: Any) -> list[int]:
        table = table_of(columns)
        address = self.send(table)
        return [address + table[0].nbytes * index for index in range(len(columns))]

    def _outcome(self, address: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Read a column of sizes, and the 32-bit statuses in the column after it."""
        found = self.fetch(address, 2 * count)
        return found[:count], found[count:].view(np.int32)[:count]
