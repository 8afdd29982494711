"""The checks and type rules that the functions of ``solver`` share, some of them with ``linalg``."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import is_captured, raise_if
from baracuda._array.elementwise import copy
from baracuda._compiler.layout import Shape, broadcast_shapes, intern
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import as_array, cast
from baracuda.blas._arguments import promoted
from baracuda.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, DType
from baracuda.errors import ArgumentError, ArgumentTypeError, LinAlgError, ShapeError

MATRIX_AXES = (-2, -1)
# Within these powers of two, the squares of a matrix's largest element and of its rounding errors are normal numbers.
SAFE_EXPONENTS = {FLOAT32: 24, FLOAT64: 400}


def as_matrices(value: Any) -> DeviceArray:
    a = as_array(value)
    if a.ndim < 2:
        raise LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")
    return a


def as_square_matrices(value: Any) -> DeviceArray:
    a = as_matrices(value)
    if a.shape[-2] != a.shape[-1]:
        raise LinAlgError(f"Last 2 dimensions of the array must be square, and its shape is {a.shape}")
    return a


def as_columns(b: DeviceArray, shape: Shape) -> DeviceArray:
    """Return the right-hand sides for matrices of this shape as matrices. One vector serves them all."""
    columns = b[:, None] if b.ndim == 1 else b
    if not b.ndim or columns.shape[-2] != shape[-2]:
        raise ShapeError(f"for a of shape {shape}, b must be a vector or matrices of as many rows: {b.shape}")
    if columns.shape[:-2] != shape[:-2]:
        broadcast_shapes((shape[:-2], columns.shape[:-2]))
    return columns


def check_same_size(a: DeviceArray, b: DeviceArray) -> None:
    if a.shape[-1] != b.shape[-1]:
        raise ShapeError(f"a and b must be matrices of one size, and have shapes {a.shape} and {b.shape}")
    broadcast_shapes((a.shape, b.shape))


def own_dtype(*arrays: DeviceArray) -> DType:
    return promoted(tuple([each.dtype for each in arrays]))


def in_own_dtype(a: DeviceArray) -> DeviceArray:
    return with_dtype(a, own_dtype(a))


def with_dtype(a: DeviceArray, dtype: DType) -> DeviceArray:
    if a.dtype == dtype:
        return a
    check_fits(intern(a._layout.engine, dtype, a.shape))
    return cast(a, dtype)


def double_dtype(dtype: DType) -> DType:
    return COMPLEX128 if dtype.kind == "c" else FLOAT64


def real_dtype(dtype: DType) -> DType:
    return np.finfo(dtype).dtype


def complex_dtype(dtype: DType) -> DType:
    return np.promote_types(dtype, COMPLEX64)


def fresh(value: DeviceArray, dtype: DType | None = None) -> DeviceArray:
    """Return a C-ordered copy."""
    return copy(value, check_fits(intern(value._layout.engine, value.dtype if dtype is None else dtype, value.shape)))


def not_finite_error() -> ArgumentError:
    return ArgumentError("array must not contain infs or NaNs")


def require_finite(*arrays: DeviceArray) -> None:
    """Wait once, to raise SciPy's error for inf or NaN."""
    for each in arrays:
        check_fits(each._layout)  # a broadcast one that could never be factorized could take hours to read
    finite = [reductions.all(ufuncs.isfinite(each)) for each in arrays if each.size]
    if finite and is_captured(finite[0]):
        raise_if(~functools.reduce(operator.and_, finite), not_finite_error())
    elif finite and not (finite[0] if len(finite) == 1 else sum(finite) == len(finite)):
        raise not_finite_error()


def as_pair(value: Any, name: str) -> Sequence[Any]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise ArgumentTypeError(f"{name} must be the pair that the factorization returned, not {type(value).__name__}")
    return value
