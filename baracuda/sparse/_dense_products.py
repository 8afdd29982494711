"""A sparse matrix times a dense vector or matrix. The kernels are in ``kernels/sparse/dense_products.cuh``.

They are our own since cuSPARSE's sums differ from run to run for most formats, and it has no integers.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray, record
from baracuda._array.data_errors import outside_capture
from baracuda._array.elementwise import copy, full
from baracuda._array.operands import runs_kernels
from baracuda._backends.launching import instance, kernel_only
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, intern
from baracuda._rounding import ceil_div
from baracuda._routines.joining import concatenate
from baracuda.dtypes import INT64, DType
from baracuda.sparse._launching import launcher, pack_width, packed
from baracuda.sparse._row_view import Rows
from baracuda.sparse._scipy import scipy_sparse

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_VECTOR_THREADS = 256
_VECTOR_ITEMS = 4
_WARP_THREADS = 128
_LONG_ROW = 96  # where no row is shorter, each has a warp
_WARP_TILE = 512
# A matrix's tiles are as short as gives about this many threads. That also bounds the memory for partial sums.
_MATRIX_THREADS = 1 << 23
_LEAST_TILE = 16
_PANEL = 16
_AHEAD = 8
_PARTIALS_AT_ONCE = 64  # as in rows.cuh
_TILINGS_KEPT = 4
_MANY_ENTRIES = 1 << 22
_FEW_TERMS = 1 << 22  # up to here, copying a dense matrix to C order takes longer than it saves


class _Tiling(NamedTuple):
    """See ``kernels/sparse/rows.cuh``. It depends on sizes alone, and so does the order of every sum."""

    items: int
    short_row: int
    by_warps: bool = False
    strided: bool = False  # whether the dense matrix is read where it is, an element at a time


def _tiling(rows: Rows, dtype: DType, columns: int, strided: bool) -> _Tiling:
    if strided:
        return _Tiling(_LEAST_TILE, 2 * _LEAST_TILE, strided=True)
    if columns == pack_width(dtype, columns):
        if rows.indices.size >= _LONG_ROW * rows.count and rows.extremes[0] >= _LONG_ROW:
            return _Tiling(_WARP_TILE, 4 * _WARP_TILE, by_warps=True)
        capacity = _VECTOR_THREADS * _VECTOR_ITEMS
        return _Tiling(capacity - capacity // 8, capacity // 8)
    work = (rows.count + rows.indices.size) * (columns // pack_width(dtype, columns))
    items = max(_LEAST_TILE, 1 << (work // _MATRIX_THREADS).bit_length())
    return _Tiling(items, 2 * items)


def _plan_cuts(gpu: "Gpu", out: Layout, indptr: Layout, tiling: _Tiling) -> Task:
    fields = (0, 0, indptr.size - 1, out.shape[0] - 1, tiling.items, tiling.short_row)
    launch = launcher(gpu, "rows", instance("Cutting", indptr.dtype), "cut_rows", out.shape[0], fields)
    return Task(lambda out, indptr, _: launch(out, indptr))


def _plan_product(
    gpu: "Gpu",
    out: Layout,
    values: Layout,
    indices: Layout,
    indptr: Layout,
    dense: Layout,
    cuts: Layout,
    tiling: _Tiling,
    passes: int,
) -> Task:
    tiles, columns = cuts.shape[0] - 1, out.size // (indptr.size - 1)
    width = 1 if tiling.strided else pack_width(out.dtype, columns)
    steps = dense.strides if tiling.strided else (columns, 1)
    panels = ceil_div(columns, width * _PANEL)
    panel = ceil_div(columns, width * panels)
    job, fields = instance("Factors", values.dtype, out.dtype, indptr.dtype), (*[0] * 7, tiles, columns, panel, *steps)
    if tiling.by_warps:
        function = instance("long_rows_times_vector", width, _AHEAD)
        multiply = launcher(gpu, "dense_products", job, function, tiles * 32, fields, _WARP_THREADS)
    elif columns == width:
        function = instance("times_vector", width, _VECTOR_THREADS, _VECTOR_ITEMS)
        multiply = launcher(gpu, "dense_products", job, function, tiles * _VECTOR_THREADS, fields, _VECTOR_THREADS)
    else:
        function = instance("times_matrix", width, _AHEAD)
        multiply = launcher(gpu, "dense_products", job, function, tiles * panels * panel, fields)
    if not passes:
        return Task(multiply)
    job, fields = instance("Partials", out.dtype, indptr.dtype), (0, 0, 0, 0, tiles, tiling.items, columns)
    adders = [
        launcher(gpu, "rows", job, "add_partials", tiles * columns, (*fields, _PARTIALS_AT_ONCE**number))
        for number in range(passes)
    ]

    def run(out: int, values: int, indices: int, indptr: int, dense: int, cuts: int, partials: int) -> None:
        multiply(out, values, indices, indptr, dense, cuts, partials)
        for add in adders:
            add(out, partials, indptr, cuts)

    return Task(run, tiles * columns * out.dtype.itemsize, 1 + passes)


_CUT = kernel_only("sparse tiling", _plan_cuts)
_PRODUCT = kernel_only("sparse product", _plan_product)


def _tiles(rows: Rows, dtype: DType, columns: int, strided: bool = False) -> tuple[DeviceArray, _Tiling, int]:
    """Return the cuts between tiles, how they were made, and the launches that add up the longest row."""
    found = rows.tilings.get((dtype, columns, strided))
    if found is None:
        tiling, passes = _tiling(rows, dtype, columns, strided), 0
        if rows.indices.size > tiling.short_row and rows.extremes[1] > tiling.short_row:
            passes = 1
            while _PARTIALS_AT_ONCE**passes * tiling.items < rows.extremes[1]:
                passes += 1
        tiles = ceil_div(rows.count + rows.indices.size, tiling.items)
        layout = intern(rows.indptr._layout.engine, INT64, (tiles + 1, 2))
        with outside_capture(rows.indptr):
            cuts = primitives.call(_CUT, layout, (rows.indptr,), tiling)
        if len(rows.tilings) >= _TILINGS_KEPT:
            rows.tilings.clear()
        found = rows.tilings[dtype, columns, strided] = cuts, tiling, passes
    return found


def vector_multiplier(
    rows: Rows, values: Layout, vector: Layout, out: Layout
) -> Callable[[DeviceArray, DeviceArray], DeviceArray]:
    """Return a quick ``rows_times_dense`` for a GPU, and a vector that needs no copy."""
    cuts, *settings = _tiles(rows, out.dtype, 1)
    indices, indptr = rows.indices, rows.indptr
    site = primitives.call_site(
        _PRODUCT, out, (values, indices._layout, indptr._layout, vector, cuts._layout), *settings
    )

    def multiply(values: DeviceArray, vector: DeviceArray) -> DeviceArray:
        buffers = (values._buffer, indices._buffer, indptr._buffer, vector._buffer, cuts._buffer)
        return record(site, buffers, (0, values._offset, indices._offset, indptr._offset, vector._offset, 0), ())

    return multiply


def _product_on_host(out: np.ndarray, *operands: Any) -> None:
    *arrays, dense, by_columns = operands
    # SciPy copies an array whose base has more elements, as a block of bytes does. A memoryview hides the base.
    arrays = [np.asarray(each.data) for each in arrays]
    lines = arrays[-1].size - 1
    if by_columns:
        matrix = scipy_sparse().csc_array(tuple(arrays), shape=(out.size * lines // dense.size, lines))
    else:
        matrix = scipy_sparse().csr_array(tuple(arrays), shape=(lines, dense.size * lines // out.size))
    out[...] = (matrix @ dense.reshape(matrix.shape[1], -1)).reshape(out.shape)


_HOST_PRODUCT = Procedure("sparse product", _product_on_host, _plan_product)


def rows_times_dense(
    rows: Rows, values: DeviceArray, dense: DeviceArray, out: Layout, by_columns: bool = False
) -> DeviceArray:
    """Return the product, in the C-ordered layout ``out``, with a dense array whose first axis is the one summed over.

    ``values`` are in the order of ``rows``. The CPU can also take those as the matrix's columns.
    """
    if not (values._layout.size and out.size):
        return full(out, 0)
    dtype = out.dtype
    if not runs_kernels(values):
        scipy_sparse()
        arrays = (packed(values, dtype, False), rows.indices, rows.indptr, packed(dense, dtype, False))
        return primitives.call(_HOST_PRODUCT, out, arrays, by_columns)
    columns = out.size // rows.count
    if columns == 3 and pack_width(dtype, 4) == 4 and values.size >= max(_MANY_ENTRIES, 4 * (out.size + dense.size)):
        # A row of four is one load. That is worth two copies, which are small beside the matrix.
        padded = concatenate((dense, dense[:, :1]), axis=1)
        product = rows_times_dense(rows, values, padded, intern(out.engine, dtype, (*out.shape[:-1], 4)))
        return copy(product[..., :3], out)
    small = (values.size + rows.count) * columns <= _FEW_TERMS
    strided = small and columns > 1 and dense.dtype == dtype and not dense._layout.c_contiguous
    cuts, tiling, passes = _tiles(rows, dtype, columns, strided)
    operands = (values, rows.indices, rows.indptr, dense if strided else packed(dense, dtype, columns > 1), cuts)
    return primitives.call(_PRODUCT, out, operands, tiling, passes)
