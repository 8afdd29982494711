"""The product of two CSR matrices on a GPU. ``kernels/sparse/terms.cuh`` describes the method.

The kernels are our own since cuSPARSE has no integers, keeps zeros that SciPy drops, and gives up on large products.
They are launched at once, not recorded: each step's size is known only when the step before it has run.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._backends.cuda.sort import plan_sort
from baracuda._backends.launching import instance, read_back
from baracuda._backends.protocol import Block
from baracuda._compiler.layout import intern
from baracuda._engine.engine import Engine
from baracuda._rounding import ceil_div
from baracuda._routines.arguments import check_fits
from baracuda.dtypes import INT64, UINT32, UINT64, DType
from baracuda.sparse._launching import THREADS, Csr, launcher

# These three are as in terms.cuh.
_CLASSES = 10
_TERMS_PER_THREAD = 8
_COUNTS_AT_ONCE = 4 * THREADS

_MOST_CHUNKS = 2048
_LONGEST_SINGLE_CHUNK = 4 * _COUNTS_AT_ONCE
_PACKED_PER_THREAD = 4
_WINDOW_WARPS = 4
_WINDOW_BYTES = 8192
_LEAST_WINDOW = 256
# A warp's step through one entry of a window costs the card about as much as sorting this many terms.
_TERMS_PER_STEP = 2
# A row's steps come one after another. Each lasts as long as sorting this many terms, and starting a sort as this many.
_TERMS_PER_WAIT, _TERMS_PER_SORT = 1500, 2_000_000


class Census(NamedTuple):
    """Some of the left matrix's rows. The numbers are the ``Findings`` of terms.cuh."""

    indptr: DeviceArray
    lists: Block
    counts: list[int]
    first_slot: int
    end_slot: int
    long_terms: int
    long_entries: int
    most_entries: int

    @property
    def rows(self) -> int:
        return self.indptr.size - 1

    @property
    def long_rows(self) -> int:
        """The address of the last class's list."""
        return self.lists.ptr + (_CLASSES - 1) * self.rows * UINT32.itemsize


class Multiplication:
    """Use it within ``engine.access`` of both matrices, which have one dtype and one type of index."""

    def __init__(self, engine: Engine, a: Csr, b: Csr, width: int, tidy: Callable[[], bool]) -> None:
        """``tidy`` tells whether ``b``, of ``width`` columns, has sorted rows and no duplicates."""
        self._engine, self._a, self._b, self._width, self._tidy = engine, a, b, width, tidy
        self._gpu = engine.backend.gpu  # type: ignore[attr-defined]
        self._types = (a.values.dtype, a.indices.dtype)
        terms = instance("TermsOfEntries", a.indices.dtype)
        self.starts = self._offsets(terms, a.indices.size, a.indices._address(), b.indptr._address())

    def _new(self, dtype: DType, size: int) -> DeviceArray:
        layout = check_fits(intern(self._engine, dtype, (size,)))
        return DeviceArray._over(layout, self._engine.allocate(layout.nbytes))

    def _run(self, name: str, run: Callable[[], None], launches: int = 1) -> None:
        if not _counters.listeners:
            return run()
        with _counters.timed("kernel", f"sparse product: {name}", stream=self._gpu.activate()):
            run()
        _counters.report("launches", launches)

    def _launch(self, file: str, job: str, function: str, total: int, *fields: int, block: int = THREADS) -> None:
        self._run(function, launcher(self._gpu, file, job, function, total, fields, block))

    def _read(self, address: int, count: int) -> Any:
        words = np.empty(count, INT64)
        read_back(self._gpu, words, address, "sparse product: sizes")
        return words.tolist()

    def _offsets(self, counts: str, size: int, *fields: int, file: str = "terms") -> DeviceArray:
        """Return the sum of the counts before each, and then of all. ``fields`` make the struct called ``counts``."""
        chunks = 1 if size < _LONGEST_SINGLE_CHUNK else _MOST_CHUNKS
        chunk = ceil_div(size + 1, chunks * _COUNTS_AT_ONCE) * _COUNTS_AT_ONCE
        chunks = ceil_div(size + 1, chunk)
        offsets = self._new(INT64, size + 1 + chunks)
        fields = (offsets._address(), offsets._address() + (size + 1) * INT64.itemsize, size, chunk, *fields)
        for function in ("total_chunks", "count_offsets")[chunks == 1 :]:
            self._launch(file, f"Counting<{counts}>", function, chunks * THREADS, *fields)
        return offsets

    def census(self, indptr: DeviceArray) -> Census:
        """Sort the rows that this part of the left matrix's ``indptr`` describes into classes. This waits."""
        rows, words = indptr.size - 1, _CLASSES + 5
        findings = self._engine.allocate(words * INT64.itemsize)
        lists = self._engine.allocate(_CLASSES * rows * UINT32.itemsize)
        self._gpu.clear(findings.ptr, words * INT64.itemsize)
        fields = (findings.ptr, lists.ptr, indptr._address(), self.starts._address(), rows)
        self._launch("terms", instance("Census", indptr.dtype), "classify_rows", rows, *fields)
        found = self._read(findings.ptr, words)
        return Census(indptr, lists, found[:_CLASSES], *found[_CLASSES:])

    def product(self, census: Census, offset_dtype: DType) -> Csr | None:
        """Return the product of these rows, with ``indptr`` of this dtype, or None if it has no entries. This waits."""
        rows, terms = census.rows, census.end_slot - census.first_slot
        if not terms:
            return None
        sums, columns = (self._engine.allocate(terms * each.itemsize) for each in self._types)
        lengths = self._engine.allocate(rows * INT64.itemsize)
        self._gpu.clear(lengths.ptr, rows * INT64.itemsize)
        arrays = (*self._a[:2], census.indptr, *self._b, self.starts)
        slots = (sums.ptr, columns.ptr, lengths.ptr, *[each._address() for each in arrays], census.first_slot)
        if any(census.counts[:-1]):
            self._sum_short_rows(census, slots)
        if census.counts[-1] and not self._sum_in_windows(census, slots):
            self._sum_by_sorting(census, slots)

        offsets = self._offsets("Lengths", rows, lengths.ptr)
        (total,) = self._read(offsets._address() + rows * INT64.itemsize, 1)
        if not total:
            return None
        result = Csr(
            self._new(self._types[0], total), self._new(self._types[1], total), self._new(offset_dtype, rows + 1)
        )
        fields = (*slots, *[each._address() for each in (*result, offsets)], rows, total)
        job, function = instance("Packing", *self._types, offset_dtype), instance("pack_rows", _PACKED_PER_THREAD)
        self._launch("terms", job, function, ceil_div(max(total, rows + 1), _PACKED_PER_THREAD), *fields)
        return result

    def _sum_short_rows(self, census: Census, slots: tuple[int, ...]) -> None:
        counts = census.counts[:-1]
        blocks = sum([ceil_div(count << kind, THREADS) for kind, count in enumerate(counts) if count])
        most_terms = _TERMS_PER_THREAD << max([kind for kind, count in enumerate(counts) if count])
        function = instance("sum_short_rows", UINT32 if self._width * most_terms < 1 << 32 else UINT64)
        fields = (*slots, census.lists.ptr, census.rows, *counts)
        self._launch("short_rows", instance("ShortRows", *self._types), function, blocks * THREADS, *fields)

    def _sum_in_windows(self, census: Census, slots: tuple[int, ...]) -> bool:
        """Return False, having done nothing, if sorting is the better way."""
        capacity = _WINDOW_BYTES // max(self._types[0].itemsize, 4)
        rounds = ceil_div(self._width, _WINDOW_WARPS * capacity)
        window = max(_LEAST_WINDOW, ceil_div(self._width, _WINDOW_WARPS * rounds * 32) * 32)
        # Clearing a window, and collecting its sums, takes a step for every 256 columns or so.
        steps = census.long_entries * ceil_div(self._width, window) + census.counts[-1] * self._width // 256
        wait = (census.most_entries + window // 256) * rounds * _TERMS_PER_WAIT
        terms = census.long_terms
        if steps * _TERMS_PER_STEP > terms or wait > terms + _TERMS_PER_SORT or not self._tidy():
            return False
        job, function = instance("Windows", *self._types), instance("sum_in_windows", _WINDOW_WARPS, capacity)
        block, fields = 32 * _WINDOW_WARPS, (*slots, census.long_rows, self._width, window)
        self._launch("long_rows", job, function, census.counts[-1] * block, *fields, block=block)
        return True

    def _sum_by_sorting(self, census: Census, slots: tuple[int, ...]) -> None:
        count, total, (dtype, index) = census.counts[-1], census.long_terms, self._types
        key = UINT32 if count * self._width < 1 << 32 else UINT64
        fields = (census.long_rows, census.indptr._address(), self.starts._address())
        offsets = self._offsets(instance("TermsOfRows", index), count, *fields, file="long_rows")
        keys, terms, order, sums = (self._engine.allocate(total * each.itemsize) for each in (key, dtype, INT64, dtype))

        def launch(function: str, ranks: int = 0) -> None:
            arrays = (census.long_rows, offsets._address(), keys.ptr, terms.ptr, order.ptr, sums.ptr, ranks)
            job = instance("Sorting", key, dtype, index)
            self._launch("long_rows", job, function, total, *slots, *arrays, count, total, self._width)

        launch("expand_terms")
        self._sort(order, keys, key, total)
        launch("sum_runs")
        ranks = self._offsets(instance("NotZero", dtype), total, sums.ptr)
        launch("place_sums", ranks._address())

    def _sort(self, order: Block, keys: Block, dtype: DType, count: int) -> None:
        task = plan_sort(self._gpu, dtype, 1, count, True)
        scratch = self._engine.allocate(task.scratch) if task.scratch else None
        self._run("sort", lambda: task.run(order.ptr, keys.ptr, scratch.ptr if scratch else 0), task.launches)
