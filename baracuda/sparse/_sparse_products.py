"""The product of two CSR matrices. The kernels, and the method, are in ``kernels/sparse/sparse_products.cuh``.

They are our own since cuSPARSE has no integers, keeps the zeros that SciPy drops, and gives up on large products.
"""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank, full
from baracuda._array.transfer import upload
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, intern
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import cast
from baracuda._routines.joining import concatenate
from baracuda._routines.reductions import cumulative_sum
from baracuda._routines.searching import pick
from baracuda._routines.sets import unique
from baracuda.dtypes import INT32, INT64, UINT8, UINT32, UINT64, DType
from baracuda.solver._packing import runs_kernels, sections
from baracuda.sparse._launching import THREADS, gpu_procedure, launcher, packed, spelled
from baracuda.sparse._scipy import scipy_sparse

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_FILE = "sparse_products"
_CLASSES = 10  # as in that file
_TERMS_PER_THREAD = 8
# Rows are multiplied in batches of about this many terms, each of which may take 80 bytes for a while.
MOST_TERMS = 1 << 27
_MEMORY_PER_TERM = 512
_MOST_COLUMNS = 1 << 40  # a key has room for no more


class Csr(NamedTuple):
    values: DeviceArray
    indices: DeviceArray
    indptr: DeviceArray


Parts = tuple[Layout, ...]


def _offsets(parts: Parts) -> list[int]:
    return sections(part.nbytes for part in parts)


def _fill(procedure: Any, parts: Parts, arrays: Sequence[DeviceArray], *settings: Any) -> list[DeviceArray]:
    """Return the array that a procedure fills, and then views of its parts."""
    *offsets, size = _offsets(parts)
    whole = primitives.call(procedure, check_fits(intern(parts[0].engine, UINT8, (size,))), arrays, parts, *settings)
    return [whole, *map(whole._view, parts, offsets)]


def _plan_census(gpu: "Gpu", out: Layout, indptr: Layout, starts: Layout, parts: Parts) -> Task:
    rows, lists = indptr.size - 1, _offsets(parts)[1]
    launch = launcher(gpu, _FILE, spelled("Census", indptr.dtype), "classify_rows", rows, (0, 0, 0, 0, rows))

    def run(out: int, indptr: int, starts: int, _: int) -> None:
        gpu.clear(out, lists)
        launch(out, out + lists, indptr, starts)

    return Task(run)


def _plan_short_rows(gpu: "Gpu", out: Layout, *operands: Any) -> Task:
    parts, width, first_slot, counts = operands[-4:]
    sums, indices, lengths = parts
    _, to_indices, to_lengths, _ = _offsets(parts)
    blocks = sum(-(-(count << kind) // THREADS) for kind, count in enumerate(counts))
    most_terms = _TERMS_PER_THREAD << max((kind for kind, count in enumerate(counts) if count), default=0)
    function = spelled("sum_terms", UINT32 if width * most_terms < 1 << 32 else UINT64)
    job, fields = spelled("Terms", sums.dtype, indices.dtype), (*[0] * 11, lengths.size, first_slot, *counts)
    launch = launcher(gpu, _FILE, job, function, blocks * THREADS, fields) if blocks else None

    def run(out: int, *addresses: int) -> None:
        gpu.clear(out + to_lengths, lengths.nbytes)
        if launch:
            launch(out, out + to_indices, out + to_lengths, *addresses[:-1])

    return Task(run)


def _plan_expansion(gpu: "Gpu", out: Layout, values: Layout, indices: Layout, *operands: Any) -> Task:
    ends, parts, width = operands[-3:]
    keys, to_terms = parts[0], _offsets(parts)[1]
    job, fields = (
        spelled("Expansion", keys.dtype, values.dtype, indices.dtype),
        (*[0] * 11, ends.size, keys.size, width),
    )
    launch = launcher(gpu, _FILE, job, "expand_terms", keys.size, fields)
    return Task(lambda out, *addresses: launch(out, out + to_terms, *addresses[:-1]))


def _plan_runs(gpu: "Gpu", out: Layout, keys: Layout, *operands: Any) -> Task:
    ends, parts, width, first_slot = operands[-4:]
    _, to_indices, to_lengths, _ = _offsets(parts)
    job = spelled("Runs", keys.dtype, parts[0].dtype, parts[1].dtype)
    launch = launcher(gpu, _FILE, job, "sum_runs", keys.size, (*[0] * 10, ends.size, keys.size, width, first_slot))
    return Task(lambda out, *addresses: launch(out, out + to_indices, out + to_lengths, *addresses[:-1]))


_CENSUS = gpu_procedure("sparse product: census", _plan_census)
_SHORT_ROWS = gpu_procedure("sparse product: short rows", _plan_short_rows)
_EXPANSION = gpu_procedure("sparse product: terms of long rows", _plan_expansion)
_RUNS = gpu_procedure("sparse product: sums of long rows", _plan_runs)


def _take_census(indptr: DeviceArray, starts: DeviceArray) -> tuple[list[int], DeviceArray]:
    """Return how many rows each class has, then the rows' first slot and the end of them; and each class's rows."""
    engine = starts._layout.engine
    parts = (intern(engine, INT64, (_CLASSES + 2,)), intern(engine, UINT32, (_CLASSES, indptr.size - 1)))
    _, counts, lists = _fill(_CENSUS, parts, (indptr, starts))
    return counts.tolist(), lists


def _multiply_batch(a: Csr, b: Csr, width: int, starts: DeviceArray, census: list[int], lists: DeviceArray) -> Csr:
    """Return the product, with 64-bit ``indptr``. That of ``a`` may be a part of its matrix's."""
    *counts, long_rows, first_slot, end_slot = census
    engine, dtype, slots = starts._layout.engine, a.values.dtype, (end_slot - first_slot,)
    parts = (
        intern(engine, dtype, slots),
        intern(engine, a.indices.dtype, slots),
        intern(engine, INT64, (a.indptr.size - 1,)),
    )
    whole, sums, indices, lengths = _fill(_SHORT_ROWS, parts, (*a, *b, starts, lists), width, first_slot, tuple(counts))
    if long_rows:
        rows = lists[-1, :long_rows]
        ends = cumulative_sum(pick(starts, pick(a.indptr[1:], rows)) - pick(starts, pick(a.indptr, rows)))
        shape = (int(ends[-1]),)
        key = UINT32 if long_rows * width < 1 << 32 else UINT64
        layouts = (intern(engine, key, shape), intern(engine, dtype, shape))
        _, keys, terms = _fill(_EXPANSION, layouts, (*a, *b, starts, rows, ends), width)
        operands = (keys, terms, primitives.sort(keys, indices=True), a.indptr, starts, rows, ends)
        primitives.call_into(_RUNS, whole, operands, parts, width, first_slot)
        del _, keys, terms, operands
    indptr = cumulative_sum(lengths, include_initial=True)
    if not (count := int(indptr[-1])):
        return Csr(*[blank(intern(engine, each.dtype, (0,))) for each in (sums, indices)], indptr)
    return Csr(primitives.compress(sums, sums != 0, count), primitives.compress(indices, sums != 0, count), indptr)


def _multiply_in_batches(a: Csr, b: Csr, width: int) -> Csr:
    engine, rows = a.values._layout.engine, a.indptr.size - 1
    terms = pick(b.indptr[1:], a.indices) - pick(b.indptr, a.indices)
    starts = cumulative_sum(terms, dtype=INT64, include_initial=True)
    del terms
    most = min(MOST_TERMS, engine.backend.total_memory // _MEMORY_PER_TERM)
    if rows <= most:
        census, lists = _take_census(a.indptr, starts)
        if census[-1] <= most:
            return _multiply_batch(a, b, width, starts, census, lists)
    items = pick(starts, a.indptr) + primitives.positions(engine, (rows + 1,))
    marks = primitives.positions(engine, (-(-int(items[-1]) // most),)) * most
    batches, count = [], 0
    for first, end in itertools.pairwise(sorted({rows, *items.searchsorted(marks).tolist()})):
        part = a._replace(indptr=a.indptr[first : end + 1])
        values, indices, indptr = _multiply_batch(part, b, width, starts, *_take_census(part.indptr, starts))
        batches.append((values, indices, indptr[bool(first) :] + count))
        count += values.size
        # Joining the batches takes as much memory again.
        check_fits(intern(engine, UINT8, (2 * count, values.itemsize + indices.itemsize)))
        engine.flush((values._buffer, indices._buffer))
    return Csr(*map(concatenate, zip(*batches, strict=True)))


def _multiply_on_host(a: Csr, b: Csr, width: int) -> Csr:
    inner, csr_array = b.indptr.size - 1, scipy_sparse().csr_array
    left = csr_array(tuple(each.get() for each in a), shape=(a.indptr.size - 1, inner))
    product = left @ csr_array(tuple(each.get() for each in b), shape=(inner, width))
    product.sort_indices()
    arrays = (product.data, product.indices, product.indptr)
    return Csr(*[upload(np.ascontiguousarray(each), a.values._layout.engine) for each in arrays])


def multiply(a: Csr, b: Csr, width: int, dtype: DType) -> Csr:
    """Return the product in ``dtype``, with sorted rows and no zeros. ``b`` has ``width`` columns. This waits."""
    engine, index = a.values._layout.engine, INT32 if a.indptr.dtype == b.indptr.dtype == INT32 else INT64
    if not (a.values.size and b.values.size):
        empty = [blank(intern(engine, each, (0,))) for each in (dtype, index)]
        return Csr(empty[0], empty[1], full(intern(engine, index, a.indptr.shape), 0))
    if width > _MOST_COLUMNS:
        columns, indices = unique(b.indices, return_inverse=True)
        product = multiply(a, b._replace(indices=indices), columns.size, dtype)
        return product._replace(indices=pick(columns, product.indices))
    a, b = (Csr(*[packed(*pair, False) for pair in zip(each, (dtype, index, index), strict=True)]) for each in (a, b))
    values, indices, indptr = (_multiply_in_batches if runs_kernels(a.values) else _multiply_on_host)(a, b, width)
    index = INT64 if values.size >= 1 << 31 else index
    return Csr(values, cast(indices, index, copy=False), cast(indptr, index, copy=False))
