"""Checking the arguments that many sparse functions share, and the errors that SciPy's callers expect."""

import sys
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._caller import warn_caller
from baracuda._compiler.layout import MAX_DIMENSIONS, Shape
from baracuda._routines.arguments import as_shape
from baracuda.dtypes import FLOAT8, FLOAT64, DType, as_dtype
from baracuda.errors import ArgumentError, DTypeError, ShapeError
from baracuda.sparse._coordinates import MAX_INDEX

RANKS = {"csr": range(1, 3), "csc": range(2, 3), "bsr": range(2, 3), "coo": range(1, MAX_DIMENSIONS + 1)}


class SparseWarning(Warning):
    """The root of the warnings about sparse arrays."""


class SparseEfficiencyWarning(SparseWarning):
    """An operation fills a sparse array, or must rebuild it."""


class SparseDTypeError(DTypeError, ValueError):
    """Sparse arrays do not hold this dtype, for which SciPy raises ValueError."""


def warn_of_cost(message: str) -> None:
    warn_caller(message, SparseEfficiencyWarning)


def as_value_dtype(spelling: Any) -> DType:
    """Return a dtype that a sparse array can hold. None stands for float64."""
    try:
        dtype = FLOAT64 if spelling is None else as_dtype(spelling)
    except DTypeError as error:
        raise SparseDTypeError(str(error)) from None
    if dtype in FLOAT8:
        raise SparseDTypeError(f"sparse arrays do not hold {dtype}; convert the data to float16 or wider")
    return dtype


def as_format(format: Any) -> str:
    if not isinstance(format, str) or format not in RANKS:
        raise ArgumentError(
            f"Format {format} is unknown: a device holds 'csr', 'csc', 'coo' or 'bsr'. For SciPy's others, call get()"
        )
    return format


def as_sparse_shape(value: Any, format: str) -> Shape:
    shape, ranks = as_shape(value), RANKS[format]
    if len(shape) not in ranks:
        allowed = ranks[0] if len(ranks) == 1 else f"{ranks[0]} to {ranks[-1]}"
        raise ShapeError(f"a {format.upper()} array has {allowed} dimensions, and the shape {shape} has {len(shape)}")
    if max(shape) > MAX_INDEX:
        raise ShapeError(f"the shape {shape} is too large for 64-bit indices")
    return shape


def as_blocksize(value: Any, shape: Shape) -> Shape:
    blocksize = as_shape(value)
    if len(blocksize) != 2 or 0 in blocksize or shape[0] % blocksize[0] or shape[1] % blocksize[1]:
        raise ShapeError(f"invalid blocksize {blocksize}: it must be two lengths that divide the shape {shape}")
    return blocksize


def is_scalar(value: Any) -> bool:
    if isinstance(value, np.ndarray | DeviceArray):
        return not value.ndim and value.dtype.kind != "O"
    return isinstance(value, int | float | complex | np.generic)


def is_scipy_sparse(value: Any) -> bool:
    """Whether this is one of SciPy's sparse arrays or matrices. SciPy is never imported to find out."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(value)
