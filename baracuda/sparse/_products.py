"""``@`` with a sparse operand: its arguments, and the shape, format and dtype of its result."""

import functools
import math
import numbers
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign
from baracuda._array.operands import runs_kernels
from baracuda._array.primitives import accumulator
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._engine.engine import Engine
from baracuda._routines.arguments import CACHE_SIZE, check_fits
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.data_types import result_type
from baracuda.blas._arguments import as_scalar, check_holds, checked_output, converted, is_number
from baracuda.blas._expressions import combination
from baracuda.dtypes import DType, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, ShapeError
from baracuda.sparse import _sparse_products
from baracuda.sparse._arguments import is_scipy_sparse
from baracuda.sparse._dense_products import rows_times_dense, vector_multiplier
from baracuda.sparse._formats import as_sparse, csc_array, csr_array, sparray
from baracuda.sparse._launching import Csr
from baracuda.sparse._row_view import rows_of
from baracuda.sparse._stacked_products import stacked_product

_OURS = (sparray, DeviceArray)
# Where a pattern keeps the way to repeat its last product with a vector, which is most of an iterative solver's work.
_LAST_VECTOR = {format: f"{format} times a vector" for format in ("csr", "csc", "coo", "bsr")}


@functools.lru_cache(CACHE_SIZE)
def product_dtype(sparse: DType, other: DType) -> DType:
    """NumPy's rule, except that SciPy has no half precision, so only a sparse array that has it gives it."""
    if accumulator(sparse) != sparse and (other == sparse or (kind(other) in "biu" and other.itemsize == 1)):
        return sparse
    return as_dtype(result_type(accumulator(sparse), accumulator(other)))


def scaled_dtype(dtype: DType, *scalars: Any) -> DType:
    """Return the dtype of a result that these scalars multiply. The defaults, 0 and 1, change none."""
    return as_dtype(result_type(dtype, *[each for each in scalars if type(each) is not int or each not in (0, 1)]))


def engine_of(a: Any) -> Engine:
    return (a.data if isinstance(a, sparray) else a)._layout.engine


def sparse_argument(value: Any, name: str, *others: Any) -> sparray:
    """Return one of our sparse arrays. One of SciPy's goes to the device of the other arguments."""
    if isinstance(value, sparray):
        return value
    if not is_scipy_sparse(value):
        raise ArgumentTypeError(f"{name} must be a sparse array, not {type(value).__name__}; use csr_array({name})")
    return as_sparse(value, next((each.device for each in others if isinstance(each, _OURS)), None))


def check_together(first: Engine, second: Engine) -> None:
    if first is not second:
        raise DeviceError(f"operands are on {first.name} and {second.name}; move one with to_device")


def check_inner(a: Shape, b: Shape) -> None:
    if not (a and b):
        raise ShapeError("Scalar operands are not allowed, use '*' instead")
    if a[-1] != b[-2:][0]:
        raise ShapeError(f"matmul: dimension mismatch: shapes {a} and {b} are not aligned, as {a[-1]} != {b[-2:][0]}")


@functools.lru_cache(CACHE_SIZE)
def _dense_result(shape: Shape, dtype: DType, engine: Engine, dense: Layout, reverse: bool) -> tuple[Layout, DType]:
    """Return the layout in which the product is computed, with the sparse array's other axes first, and its dtype."""
    check_together(engine, dense.engine)
    check_inner(*((dense.shape, shape) if reverse else (shape, dense.shape)))
    result = shape[1:] + dense.shape[:-1] if reverse else shape[:-1] + dense.shape[1:]
    dtype = product_dtype(dtype, dense.dtype)
    return check_fits(intern(engine, accumulator(dtype), result)), dtype


def _with_dense(a: sparray, dense: DeviceArray, reverse: bool) -> DeviceArray:
    """Return ``a @ dense``, or if ``reverse`` then ``dense @ a``."""
    values, shape = a._values(), a._shape
    if len(dense._layout.shape) > 2 or (reverse and len(shape) > 2):
        return _stacked(*((dense, a) if reverse else (a, dense)))
    layout, dtype = _dense_result(shape, values._layout.dtype, values._layout.engine, dense._layout, reverse)
    transposed = reverse and len(shape) == 2
    by_columns = a.format == ("csr" if transposed else "csc") and not runs_kernels(values)
    cache = a._pattern().cache
    rows = rows_of(a, transposed != by_columns)
    arranged = rows.arranged(values)
    result = rows_times_dense(rows, arranged, dense.T if reverse else dense, layout, by_columns)
    as_given = dense.dtype == layout.dtype == dtype and dense._layout.c_contiguous
    if as_given and dense.ndim == 1 and not reverse and values.size and runs_kernels(values):
        multiply = vector_multiplier(rows, arranged._layout, dense._layout, layout)
        cache[_LAST_VECTOR[a.format]] = ((shape, values._layout, dense._layout), rows, multiply)
    if layout.dtype != dtype:
        result = cast(result, dtype)
    return result.T if reverse and len(layout.shape) == 2 else result


def _stacked(a: Any, b: Any) -> Any:
    check_together(engine_of(a), engine_of(b))
    check_inner(a.shape, b.shape)
    if not any(isinstance(each, sparray) and each.format == "coo" for each in (a, b)):
        raise ShapeError(f"shapes {a.shape} and {b.shape}: only a coo_array multiplies an array of more than two axes")
    return stacked_product(a, b, _product)


def _csr_parts(a: sparray) -> Csr:
    pattern = a._pattern()
    return Csr(a._values(), pattern.indices, pattern.indptr)


def _with_sparse(a: sparray, b: sparray) -> Any:
    if max(a.ndim, b.ndim) > 2:
        return _stacked(a, b)
    check_together(engine_of(a), engine_of(b))
    check_inner(a.shape, b.shape)
    shape, dtype = a.shape[:-1] + b.shape[1:], product_dtype(a.dtype, b.dtype)
    if b.ndim == 1:
        # The result is one row, which the vector makes from the columns of the matrix.
        left, right = b._as("csr"), a.reshape(math.prod(shape), a.shape[-1])._as("csc")
    elif a.format == "csc":
        left, right = b._as("csc"), a
    else:
        left, right = a._as("csr"), b._as("csr")
    pattern = right._pattern()
    values, *arrays = _sparse_products.multiply(
        _csr_parts(left), _csr_parts(right), pattern.shape[1], accumulator(dtype), lambda: pattern.canonical
    )
    values = cast(values, dtype, copy=False)
    if not shape:
        return values.sum(dtype=dtype)
    cls = csc_array if a.format == "csc" and len(shape) == 2 else csr_array
    result = cls._trusted(values, tuple(arrays), shape, sorted=True, canonical=True)
    if len(shape) == 1:
        return result.tocoo()
    if a.format == "bsr":
        return result.tobsr((a.blocksize[0], b.blocksize[1] if b.format == "bsr" else 1))  # type: ignore[attr-defined]
    return result


def _is_stranger(value: Any) -> bool:
    """Whether only the value's own ``@`` could know what to do with it."""
    if isinstance(value, (*_OURS, numbers.Number, list, tuple, range, memoryview, str)) or is_scipy_sparse(value):
        return False
    protocols = ("__array__", "__array_interface__", "__cuda_array_interface__", "__dlpack__")
    return not any(hasattr(value, each) for each in protocols)


def _operands(a: Any, b: Any) -> list[Any]:
    """Return both as our arrays. Those from elsewhere go to the device of the other."""
    a, b = (sparse_argument(each, "", a, b) if is_scipy_sparse(each) else each for each in (a, b))
    engine = next((engine_of(each) for each in (a, b) if isinstance(each, sparray)), None)
    if engine is None:
        raise ArgumentTypeError("sparse.matmul needs a sparse operand; for two dense ones, use baracuda.matmul")
    return [each if isinstance(each, sparray) else as_array(each, engine) for each in (a, b)]


def operator(a: Any, b: Any) -> Any:
    """Return ``a @ b``, of which one is ours and sparse, or NotImplemented."""
    if type(b) is DeviceArray:
        last = a._pattern().cache.get(_LAST_VECTOR[a.format])
        values = a._data
        if last is not None and last[0] == (a._shape, values._layout, b._layout):
            return last[2](last[1].arranged(values), b)
        return _with_dense(a, b, False)
    if _is_stranger(a) or _is_stranger(b):
        return NotImplemented
    return _product(*_operands(a, b))


def _product(a: Any, b: Any) -> Any:
    if not isinstance(a, sparray):
        return _with_dense(b, a, True)
    return _with_sparse(a, b) if isinstance(b, sparray) else _with_dense(a, b, False)


def matmul(a: Any, b: Any, *, alpha: Any = 1, beta: Any = 0, out: Any = None) -> Any:
    """Return ``alpha * (a @ b)``, where either operand, or both, is sparse.

    Given ``out``, a dense result is added to ``beta * out`` and stored there. As in BLAS, a zero ``alpha`` or ``beta``
    ignores its term, NaNs included. Either may be an array with no axes.
    """
    if _is_stranger(a) or _is_stranger(b):
        raise ArgumentTypeError(f"matmul takes arrays, not {type(a).__name__} and {type(b).__name__}")
    a, b = _operands(a, b)
    like = (a if isinstance(a, sparray) else b).data
    alpha, beta = as_scalar(alpha, "alpha", like), as_scalar(beta, "beta", like)
    if out is None and not is_number(beta, 0):
        raise ArgumentError("beta scales out, which was not given")
    if out is not None and isinstance(a, sparray) and isinstance(b, sparray):
        raise ArgumentError("the product of two sparse arrays has its own pattern, so it cannot be stored in out")
    product = _product(a, b)
    if isinstance(product, sparray):
        return product._with_data(scaled(alpha, product._values(), beta, None))
    if out is None:
        return scaled(alpha, product, beta, None)
    out = checked_output(out, product._layout)
    result = scaled(alpha, product, beta, out)
    check_holds(out.dtype, result.dtype)
    assign(out, result)
    return out


def scaled(alpha: Any, product: DeviceArray, beta: Any, addend: DeviceArray | None) -> DeviceArray:
    """Return ``alpha * product + beta * addend``, in which a zero ignores its term."""
    dtype = product.dtype if addend is None or is_number(beta, 0) else result_type(product.dtype, addend.dtype)
    dtype = scaled_dtype(dtype, alpha, beta)
    alpha, beta = converted(alpha, dtype), converted(beta, dtype)
    return combination(alpha, product, beta, addend, intern(product._layout.engine, dtype, product.shape))
