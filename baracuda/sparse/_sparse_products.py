"""The product of two CSR matrices: by SciPy on the CPU, and on a GPU in batches of rows that its memory can hold."""

import functools
import importlib
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.operands import runs_kernels
from baracuda._array.transfer import upload
from baracuda._rounding import ceil_div
from baracuda._routines.joining import concatenate
from baracuda._routines.searching import pick
from baracuda._routines.sets import unique
from baracuda.dtypes import INT32, INT64, DType
from baracuda.errors import OutOfMemoryError
from baracuda.sparse._coordinates import filled, numbers
from baracuda.sparse._launching import Csr, packed
from baracuda.sparse._scipy import scipy_sparse

# A batch has about this many terms, each of which may take 100 bytes for a while.
MOST_TERMS = 1 << 27
_MEMORY_PER_TERM = 512
_MOST_COLUMNS = 1 << 40  # a key for sorting has room for no more


@functools.cache
def _term_sums() -> Any:
    return importlib.import_module("baracuda.sparse._term_sums")


def _empty(a: Csr, dtype: DType, index: DType) -> Csr:
    shapes = ((0,), (0,), a.indptr.shape)
    return Csr(*[filled(a.values, shape, 0, each) for shape, each in zip(shapes, (dtype, index, index), strict=True)])


def _batch_bounds(starts: DeviceArray, indptr: DeviceArray, most: int) -> list[int]:
    """Return the rows at which batches begin, and the end. A row counts as one term more than it has."""
    items = pick(starts, indptr) + numbers(starts, indptr.size)
    marks = numbers(starts, ceil_div(int(items[-1]), most)) * most
    return sorted({indptr.size - 1, *items.searchsorted(marks).tolist()})


def _check_room(count: int, like: Csr) -> None:
    """Refuse a product that will have at least this many entries. Joining its batches takes as much memory again."""
    engine, needed = like.values._layout.engine, 2 * count * (like.values.itemsize + like.indices.itemsize)
    if needed > engine.backend.total_memory:
        raise OutOfMemoryError(
            f"this sparse product has at least {count:,} entries, and needs {needed:,} bytes while it is "
            f"built; {engine.name} has {engine.backend.total_memory:,} in all. Multiply some of the rows at a time"
        )


def _fewest_entries(starts: DeviceArray, indptr: DeviceArray) -> int:
    """A row of the product is as long as any that is added into it, if those have no duplicates and nothing cancels."""
    before = pick(starts, indptr)
    return int(((before[1:] - before[:-1]) // (indptr[1:] - indptr[:-1]).clip(1)).sum())


def _multiply_on_gpu(a: Csr, b: Csr, width: int, tidy: Callable[[], bool]) -> Csr:
    engine, dtype, index = a.values._layout.engine, a.values.dtype, a.indices.dtype
    most = min(MOST_TERMS, engine.backend.total_memory // _MEMORY_PER_TERM)
    batches, count = [], 0
    with engine.access([each._buffer for each in (*a, *b)]):
        multiplication = _term_sums().Multiplication(engine, a, b, width, tidy)
        if a.indptr.size <= most and (census := multiplication.census(a.indptr)).end_slot <= most:
            return multiplication.product(census, index) or _empty(a, dtype, index)
        if tidy():
            _check_room(_fewest_entries(multiplication.starts, a.indptr), a)
        for first, end in itertools.pairwise(_batch_bounds(multiplication.starts, a.indptr, most)):
            part = a._replace(indptr=a.indptr[first : end + 1])
            batch = multiplication.product(multiplication.census(part.indptr), INT64)
            values, indices, indptr = batch or _empty(part, dtype, index)
            batches.append((values, indices, packed(indptr[bool(first) :], INT64, False) + count))
            count += values.size
            _check_room(count, a)
    return Csr(*map(concatenate, zip(*batches, strict=True)))


def _multiply_on_host(a: Csr, b: Csr, width: int) -> Csr:
    inner, csr_array = b.indptr.size - 1, scipy_sparse().csr_array
    left = csr_array(tuple(each.get() for each in a), shape=(a.indptr.size - 1, inner))
    product = left @ csr_array(tuple(each.get() for each in b), shape=(inner, width))
    product.sort_indices()
    arrays = (product.data, product.indices, product.indptr)
    return Csr(*[upload(np.ascontiguousarray(each), a.values._layout.engine) for each in arrays])


def _typed(matrix: Csr, dtype: DType, index: DType) -> Csr:
    values, indices, indptr = matrix
    return Csr(packed(values, dtype, False), packed(indices, index, False), packed(indptr, index, False))


def multiply(a: Csr, b: Csr, width: int, dtype: DType, tidy: Callable[[], bool]) -> Csr:
    """Return the product in ``dtype``, with sorted rows and no zeros. This waits.

    ``b`` has ``width`` columns, and ``tidy`` tells whether its rows are sorted and have no duplicates.
    """
    index = INT32 if a.indptr.dtype == b.indptr.dtype == INT32 else INT64
    if not (a.values.size and b.values.size):
        return _empty(a, dtype, index)
    if width > _MOST_COLUMNS:
        columns, indices = unique(b.indices, return_inverse=True)
        product = multiply(a, b._replace(indices=indices), columns.size, dtype, tidy)
        return product._replace(indices=pick(columns, product.indices))
    a, b = _typed(a, dtype, index), _typed(b, dtype, index)
    product = _multiply_on_gpu(a, b, width, tidy) if runs_kernels(a.values) else _multiply_on_host(a, b, width)
    return _typed(product, dtype, INT64 if product.values.size >= 1 << 31 else index)
