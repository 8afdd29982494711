"""The forms that the classes' constructors take."""

import operator
from collections.abc import Sequence
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.operands import common_engine
from baracuda._compiler.layout import Shape
from baracuda._engine.devices import get_engine
from baracuda._routines.conversion import asarray, where_it_is
from baracuda._routines.creation import zeros
from baracuda.dtypes import INT32, DType
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError
from baracuda.sparse._arguments import as_blocksize, as_sparse_shape, as_value_dtype, is_scipy_sparse
from baracuda.sparse._conversion import from_dense
from baracuda.sparse._coordinates import typed
from baracuda.sparse._storage import FORMATS, Storage, grid_of
from baracuda.sparse._validation import Structure, checked_compressed, checked_coords


def build(format: str, source: Any, shape: Any, dtype: Any, copy: bool, blocksize: Any, device: Any) -> Any:
    shape = None if shape is None else as_sparse_shape(shape, format)
    dtype = None if dtype is None else as_value_dtype(dtype)
    device = None if device is None else get_engine(device).name
    if isinstance(source, tuple) and source and all(map(_is_length, source)):
        array = _empty(format, as_sparse_shape(source, format), as_value_dtype(dtype), blocksize, device)
    elif isinstance(source, tuple) and len(source) == 3 and format != "coo":
        array = from_parts(format, source[0], source[1:], shape, dtype, copy, device)
        if blocksize is not None and as_blocksize(blocksize, array.shape) != array.blocksize:
            raise ShapeError(f"mismatching blocksize={blocksize}: the data has blocks of {array.blocksize}")
    else:
        given = _as_given(format, source, shape, dtype, copy and format == "coo", device)
        shared = given is source and not copy
        array = given.tobsr(blocksize) if format == "bsr" else given.asformat(format)
        array = source._owning(array) if given is source and not shared else array
        if dtype not in (None, array.dtype):
            array = array._with_data(typed(array._stored(), dtype))
    if shape is None or shape == array.shape:
        return array
    if format == "coo":
        raise ShapeError(f"inconsistent shapes: {shape} != {array.shape}")
    # SciPy lets the axis that is not compressed take another length.
    arrays = [each.copy() for each in array._pattern().arrays]
    return from_parts(format, array._stored(), arrays, shape, None, False, None)


def _is_length(value: Any) -> bool:
    try:
        return operator.index(value) is not None
    except TypeError:
        return False


def _as_given(format: str, source: Any, shape: Shape | None, dtype: DType | None, copy: bool, device: Any) -> Any:
    """Return the argument as a sparse array, in whichever format is nearest."""
    if isinstance(source, Storage):
        return source if device is None else source.to_device(device)
    if is_scipy_sparse(source):
        host = source if source.format in FORMATS else source.tocsr()
        arrays = host.coords if host.format == "coo" else (host.indices, host.indptr)
        return from_parts(host.format, host.data, arrays, host.shape, None, False, device)
    if isinstance(source, tuple):
        if len(source) != 2 or not hasattr(source[1], "__iter__"):
            forms = "(data, coords)" if format == "coo" else "(data, (row, col)), (data, indices, indptr)"
            raise _FormError(f"unrecognized {format}_array constructor input: a tuple is {forms} or a shape")
        return from_parts("coo", source[0], tuple(source[1]), shape, dtype, copy, device)
    dense = where_it_is(source)
    as_sparse_shape(dense.shape, format)
    return from_dense(asarray(dense, as_value_dtype(dense.dtype), device=device))


class _FormError(ArgumentError, ArgumentTypeError):
    """A tuple is none of the constructor's forms, for which SciPy's classes raise one or the other."""


def _empty(format: str, shape: Shape, dtype: DType, blocksize: Any, device: Any) -> Any:
    block = as_blocksize((1, 1) if blocksize is None else blocksize, shape) if format == "bsr" else ()
    lengths = [0] * len(shape) if format == "coo" else [0, grid_of(format, shape, block)[0] + 1]
    arrays = [zeros(length, INT32, device=device) for length in lengths]
    return FORMATS[format]._trusted(zeros((0, *block), dtype, device=device), arrays, shape)


def from_parts(
    format: str, data: Any, indices: Sequence[Any], shape: Shape | None, dtype: DType | None, copy: bool, device: Any
) -> Any:
    """Return an array from the user's values and indices, having checked them."""
    data, indices = where_it_is(data, dtype), [where_it_is(each) for each in indices]
    device = device or common_engine((data, *indices)).name
    data = asarray(data, dtype or as_value_dtype(data.dtype), device=device, copy=True if copy else None)
    if data.ndim != (rank := 3 if format == "bsr" else 1) or 0 in data.shape[1:]:
        raise ShapeError(f"data should be {rank}-D, and has shape {data.shape}")
    block = data.shape[1:]
    if shape is not None and block:
        as_blocksize(block, shape)
    check = checked_coords if format == "coo" else checked_compressed
    pattern = check(indices, None if shape is None else grid_of(format, shape, block), device)
    if data.shape[0] != indices[0].size:
        raise ShapeError(f"indices and data should have the same length, and have {indices[0].size} and {len(data)}")
    if shape is None:
        grid = grid_of("csc" if format == "csc" else "coo", pattern.shape)
        shape = as_sparse_shape([n * m for n, m in zip(grid, block, strict=True)] if block else grid, format)
    if pattern.nnz < data.shape[0]:
        data, indices[0] = data[: pattern.nnz], indices[0][: pattern.nnz]

    # As in SciPy, the array goes on sharing those of the user's arrays that needed no conversion.
    shared = [
        isinstance(each, DeviceArray) and (each.dtype, each.device) == (pattern.dtype, device) for each in indices
    ]
    public = []
    if any(shared) and not copy:
        public = [
            theirs if same else ours.copy() for theirs, ours, same in zip(indices, pattern.arrays, shared, strict=True)
        ]
    return object.__new__(FORMATS[format])._hold(data, Structure(pattern, public), shape)
