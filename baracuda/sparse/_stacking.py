"""Arrays made of blocks."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import Shape
from baracuda._routines.conversion import asarray
from baracuda._routines.data_types import result_type
from baracuda._routines.joining import concatenate
from baracuda._routines.searching import pick
from baracuda.dtypes import INT64, DType
from baracuda.errors import ShapeError
from baracuda.sparse._arguments import as_format, as_sparse_shape, as_value_dtype, is_scalar
from baracuda.sparse._conversion import from_entries
from baracuda.sparse._coordinates import filled, index_dtype, owners, typed
from baracuda.sparse._formats import as_sparse_arrays, coo_array, is_any_sparse
from baracuda.sparse._pattern import Compressed
from baracuda.sparse._storage import FORMATS, grid_of


def _as_matrix(block: Any) -> Shape:
    """Return the shape of a block, in which a vector is one row."""
    if block.ndim > 2:
        raise ShapeError(f"a block has one or two dimensions, not shape {block.shape}")
    return grid_of("csr", block.shape)


def _shifted(vectors: Sequence[DeviceArray], shifts: Sequence[int], dtype: DType) -> DeviceArray:
    """Join vectors, with a number added to each. The count of launches does not grow with theirs."""
    joined = concatenate(vectors, dtype=dtype)
    if not any(shifts):
        return joined
    offsets = asarray([0, *itertools.accumulate(each.size for each in vectors)], INT64, device=joined.device)
    return joined + pick(asarray(shifts, dtype, device=joined.device), owners(offsets, joined.size))


def _placed(blocks: Sequence[Any], corners: Sequence[Shape], shape: Shape, format: str | None, dtype: Any) -> Any:
    """Return an array with each block's first element at its corner. ``format`` is "csr" or "csc" if theirs all is."""
    shape = as_sparse_shape(shape, "csc")
    dtype = as_value_dtype(result_type(*{each.dtype for each in blocks}) if dtype is None else dtype)
    values = concatenate([typed(each._stored(), dtype).reshape(-1) for each in blocks])
    narrow = index_dtype(max(values.size, *shape), *{each._pattern().dtype for each in blocks})
    way = -1 if format == "csc" else 1
    majors, minors = zip(*[_as_matrix(each)[::way] for each in blocks], strict=True)
    if format is not None and (sum(majors), min(minors)) == shape[::way]:
        patterns = [each._pattern() for each in blocks]
        starts = [0, 0, *itertools.accumulate(each.nnz for each in patterns[:-1])]
        indptr = _shifted([patterns[0].indptr[:1], *[each.indptr[1:] for each in patterns]], starts, narrow)
        return FORMATS[format]._trusted(values, (concatenate([each.indices for each in patterns]), indptr), shape)
    places = [each._entries()[0] for each in blocks]
    places = [each if len(each) == 2 else (filled(each[0], each[0].shape), each[0]) for each in places]
    coords = tuple(
        _shifted([each[axis] for each in places], [each[axis] for each in corners], narrow) for axis in (0, 1)
    )
    if format is None:
        return from_entries(values, coords, shape)
    plan = Compressed.grouping(coords[::way], shape[::way])
    return FORMATS[format]._of(plan.apply(values), plan.pattern, shape)


def _rows(blocks: Any) -> list[Any]:
    if is_any_sparse(blocks) or not np.iterable(blocks):
        raise ShapeError(f"blocks must be 2-D, as a list of lists, and a {type(blocks).__name__} is not a list")
    return list(blocks)


def block_array(blocks: Any, *, format: str | None = None, dtype: Any = None) -> Any:
    """Return an array made of a grid of blocks, sparse or dense. None stands for a block of zeros.

    By default the result is CSR or CSC if every block is, and otherwise COO.
    """
    format, grid = format and as_format(format), [_rows(row) for row in _rows(blocks)]
    if len(widths := {len(row) for row in grid}) != 1:
        raise ShapeError(f"blocks must be 2-D, with rows of one length, and these have lengths {sorted(widths)}")
    cells = [(i, j) for i, row in enumerate(grid) for j, block in enumerate(row) if block is not None]
    if not cells:
        return coo_array((0, 0), dtype=dtype).asformat(format)
    arrays = as_sparse_arrays([grid[i][j] for i, j in cells])
    lengths: tuple[dict[int, int], ...] = {}, {}
    for cell, array in zip(cells, arrays, strict=True):
        for axis, length in enumerate(_as_matrix(array)):
            if (expected := lengths[axis].setdefault(cell[axis], length)) != length:
                raise ShapeError(
                    f"blocks{list(cell)} has incompatible {('row', 'column')[axis]} dimensions: its shape is "
                    f"{array.shape}, where {expected} was expected"
                )
    tops, lefts = (
        [0, *itertools.accumulate(lengths[axis].get(place, 0) for place in range(count))]
        for axis, count in enumerate((len(grid), len(grid[0])))
    )
    formats, full = {each.format for each in arrays}, len(cells) == len(grid) * len(grid[0])
    alike = formats.pop() if full and formats in ({"csr"}, {"csc"}) and format in (None, *formats) else None
    result = _placed(arrays, [(tops[i], lefts[j]) for i, j in cells], (tops[-1], lefts[-1]), alike, dtype)
    return result._as(format or result.format)


def bmat(blocks: Any, format: str | None = None, dtype: Any = None) -> Any:
    """As ``block_array``."""
    return block_array(blocks, format=format, dtype=dtype)


def hstack(blocks: Any, format: str | None = None, dtype: Any = None) -> Any:
    """Return the blocks side by side. A vector counts as one row."""
    return block_array([blocks], format=format, dtype=dtype)


def vstack(blocks: Any, format: str | None = None, dtype: Any = None) -> Any:
    """Return the blocks one above another. A vector counts as one row."""
    return block_array([[each] for each in _rows(blocks)], format=format, dtype=dtype)


def block_diag(mats: Any, format: str | None = None, dtype: Any = None) -> Any:
    """Return an array with these blocks along its diagonal, by default as COO. A block may be a scalar."""
    arrays = as_sparse_arrays([[[each]] if is_scalar(each) else each for each in _rows(mats)])
    if not arrays:
        raise ShapeError("block_diag needs at least one block")
    ends = [[0, *itertools.accumulate(_as_matrix(each)[axis] for each in arrays)] for axis in (0, 1)]
    *corners, shape = zip(*ends, strict=True)
    return _placed(arrays, corners, shape, None, dtype)._as(as_format(format or "coo"))
