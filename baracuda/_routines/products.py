"""Matrix and vector products."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, check_writable
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Layout, broadcast_shapes, intern
from baracuda._routines import ufuncs
from baracuda._routines.arguments import CACHE_SIZE, as_order, as_output, check_cast, deliver, relabel
from baracuda._routines.conversion import as_arrays, cast
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import moveaxis, reshape, view_strides
from baracuda.dtypes import as_dtype, kind
from baracuda.errors import ArgumentError, ShapeError, translate

__all__ = ["dot", "inner", "matmul", "outer", "vdot"]


class _Product(NamedTuple):
    """Two operands as stacks of matrices with equal leading axes, and the layout that their product is given."""

    a: Layout
    b: Layout
    out: Layout


def matmul(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    casting: str = "same_kind",
    order: Any = "K",
    dtype: Any = None,
    subok: bool = True,
) -> DeviceArray:
    """Return the matrix product. Leading axes broadcast, and a vector is a row on the left or a column on the right."""
    if type(x1) is not DeviceArray or type(x2) is not DeviceArray:
        x1, x2 = as_arrays(x1, x2)
    if dtype is not None:
        dtype = as_dtype(dtype)
        check_cast(x1.dtype, dtype, casting)
        check_cast(x2.dtype, dtype, casting)
        x1, x2 = cast(x1, dtype, copy=False), cast(x2, dtype, copy=False)
    product = _multiply(x1, x2, dtype is not None, casting)
    if out is None:
        if order != "K":
            order = as_order(order, "K")
            if order == "F" or (order == "A" and x1._layout.f_contiguous and x2._layout.f_contiguous):
                return cast(product, product.dtype, "F", copy=False)
        return product
    out = as_output(out)
    core = (x1.ndim > 1) + (x2.ndim > 1)
    if out.ndim < product.ndim or out.shape[out.ndim - core :] != product.shape[product.ndim - core :]:
        raise ShapeError(f"matmul: the output has shape {out.shape}, but the product has shape {product.shape}")
    check_cast(product.dtype, out.dtype, casting)
    assign(out, product)
    return out


def matmul_in_place(a: DeviceArray, b: Any) -> DeviceArray:
    check_writable(a)
    a, b = as_arrays(a, b)
    if b.ndim < 2:
        raise ShapeError(f"in-place matrix multiplication needs a second operand of 2 or more dimensions, not {b.ndim}")
    return matmul(a, b, a)


@traced
def _multiply(x1: DeviceArray, x2: DeviceArray, keep_dtype: bool, casting: str) -> DeviceArray:
    """``keep_dtype`` skips matmul's type rule, which takes bfloat16 to float32, for operands of one dtype."""
    a, b, result = _plan(x1._layout, x2._layout, keep_dtype, casting)
    left = x1 if a is x1._layout else x1._view(a)
    right = x2 if b is x2._layout else x2._view(b)
    return relabel(primitives.matmul(left, right, result.dtype), result)


@functools.lru_cache(CACHE_SIZE)
def _plan(a: Layout, b: Layout, keep_dtype: bool, casting: Any) -> _Product:
    if not a.shape or not b.shape:
        raise ShapeError(f"matmul: operands need at least one dimension, and have shapes {a.shape} and {b.shape}")
    try:
        dtype = a.dtype if keep_dtype else np.matmul.resolve_dtypes((a.dtype, b.dtype, None), casting=casting)[2]
    except (TypeError, ValueError) as error:
        raise translate(error) from None
    rows, columns = a.shape[-2:-1], b.shape[-1:] if len(b.shape) > 1 else ()
    if a.shape[-1] != b.shape[-2 if columns else -1]:
        raise ShapeError(f"shapes {a.shape} and {b.shape} are not aligned: the dimensions to be summed over differ")
    if not rows:
        a = a.restride((1, *a.shape), (a.size * a.strides[0], *a.strides))
    if not columns:
        b = b.restride((*b.shape, 1), (*b.strides, 1))
    batch = broadcast_shapes((a.shape[:-2], b.shape[:-2]))
    out = intern(a.engine, as_dtype(dtype), batch + rows + columns)
    if batch and len(b.shape) == 2 and a.size:
        # A stack times one matrix is one tall product, which is faster than many short ones.
        tall = (math.prod(a.shape[:-1]), a.shape[-1])
        if (strides := view_strides(a.shape, a.strides, tall)) is not None:
            return _Product(a.restride(tall, strides), b, out)
    return _Product(a.broadcast(batch + a.shape[-2:]), b.broadcast(batch + b.shape[-2:]), out)


def _contract(a: DeviceArray, b: DeviceArray, b_axis: int) -> DeviceArray:
    """Sum the products over the last axis of ``a`` and one of ``b``. The result has the rest, ``a``'s first."""
    dtype = as_dtype(result_type(a, b))
    if not a.ndim or not b.ndim:
        return ufuncs.multiply(a, b)
    if a.shape[-1] != b.shape[b_axis]:
        raise ShapeError(f"shapes {a.shape} and {b.shape} not aligned: {a.shape[-1]} != {b.shape[b_axis]}")
    b = moveaxis(b, b_axis, 0)
    left = reshape(a, (math.prod(a.shape[:-1]), a.shape[-1]))
    right = reshape(b, (b.shape[0], math.prod(b.shape[1:])))
    return relabel(primitives.matmul(left, right, dtype), intern(a._layout.engine, dtype, a.shape[:-1] + b.shape[1:]))


def dot(a: Any, b: Any, out: Any = None) -> DeviceArray:
    """Return the sums of products over the last axis of ``a`` and the second to last, or only, axis of ``b``."""
    if type(a) is not DeviceArray or type(b) is not DeviceArray:
        a, b = as_arrays(a, b)
    if a.ndim and 0 < b.ndim <= 2 and a.dtype == b.dtype:
        result = _multiply(a, b, True, "no")
    else:
        result = _contract(a, b, -2 if b.ndim > 1 else 0)
    if out is not None and (as_output(out).dtype != result.dtype or not as_output(out)._layout.c_contiguous):
        raise ArgumentError(f"the output of dot must be C-contiguous, and have dtype {result.dtype}")
    return deliver(result, out)


def inner(a: Any, b: Any, /) -> DeviceArray:
    """Return the sums of products over the last axis of each."""
    a, b = as_arrays(a, b)
    return _contract(a, b, -1)


def vdot(a: Any, b: Any, /) -> DeviceArray:
    """Return the dot product of the flattened arrays, with the first conjugated."""
    a, b = as_arrays(a, b)
    return _contract(reshape(ufuncs.conjugate(a) if kind(a.dtype) == "c" else a, -1), reshape(b, -1), 0)


def outer(a: Any, b: Any, out: Any = None) -> DeviceArray:
    """Return the product of each element of ``a`` with each of ``b``, as a matrix."""
    a, b = as_arrays(a, b)
    return ufuncs.multiply(reshape(a, (a.size, 1)), reshape(b, (1, b.size)), out)
