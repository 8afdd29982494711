"""Chains of products, and the Array API's stricter forms of functions in the main namespace."""

from collections.abc import Sequence
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._routines import manipulation, matrices, product_ufuncs, products
from baracuda._routines.arguments import as_axis
from baracuda._routines.conversion import as_arrays
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError
from baracuda.linalg._arguments import check_two_dimensional
from baracuda.solver._arguments import MATRIX_AXES


def multi_dot(arrays: Sequence[Any], *, out: Any = None) -> DeviceArray:
    """Return the product of matrices, taken in the order that costs least. The first and last may be vectors."""
    if not hasattr(arrays, "__len__"):
        raise ArgumentTypeError(f"multi_dot takes a sequence of arrays, not {type(arrays).__name__}")
    factors = as_arrays(*arrays)
    if len(factors) < 2:
        raise ArgumentError(f"Expecting at least two arrays, and got {len(factors)}")
    if len(factors) == 2:
        return products.dot(factors[0], factors[1], out)
    row, column = factors[0].ndim == 1, factors[-1].ndim == 1
    if row:
        factors[0] = factors[0][None]
    if column:
        factors[-1] = factors[-1][:, None]
    check_two_dimensional(*factors)
    splits = _cheapest_splits([each.shape[0] for each in factors] + [factors[-1].shape[1]])

    def multiply(start: int, stop: int, out: Any = None) -> DeviceArray:
        if stop - start == 1:
            return factors[start]
        middle = splits[start, stop]
        return products.dot(multiply(start, middle), multiply(middle, stop), out)

    product = multiply(0, len(factors), out)
    return product[0, 0] if row and column else manipulation.ravel(product) if row or column else product


def _cheapest_splits(sides: list[int]) -> dict[tuple[int, int], int]:
    """Return where to split each run of factors, of which the i-th is ``sides[i]`` by ``sides[i + 1]``."""
    count = len(sides) - 1
    costs = {(start, start + 1): 0 for start in range(count)}
    splits = {}
    for start in reversed(range(count)):
        for stop in range(start + 2, count + 1):
            costs[start, stop], splits[start, stop] = min(
                (costs[start, middle] + costs[middle, stop] + sides[start] * sides[middle] * sides[stop], middle)
                for middle in range(start + 1, stop)
            )
    return splits


def matmul(x1: Any, x2: Any, /) -> DeviceArray:
    """Return ``x1 @ x2``."""
    return product_ufuncs.matmul(x1, x2)


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> DeviceArray:
    """Return the dot products of the vectors along ``axis``, with the first conjugated."""
    return product_ufuncs.vecdot(x1, x2, axis=axis)


def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> DeviceArray:
    """Return the sums of products over pairs of axes, as ``baracuda.tensordot`` does."""
    return products.tensordot(x1, x2, axes)


def outer(x1: Any, x2: Any, /) -> DeviceArray:
    """Return the outer product of two vectors."""
    x1, x2 = as_arrays(x1, x2)
    if x1.ndim != 1 or x2.ndim != 1:
        raise ShapeError(f"Input arrays must be one-dimensional, and have shapes {x1.shape} and {x2.shape}")
    return products.outer(x1, x2)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> DeviceArray:
    """Return the cross products of the vectors of three elements along ``axis``."""
    x1, x2 = as_arrays(x1, x2)
    lengths = [each.shape[as_axis(axis, each.ndim)] for each in (x1, x2)]
    if lengths != [3, 3]:
        raise ShapeError(f"Both input arrays must hold 3-dimensional vectors, not {lengths[0]} and {lengths[1]}")
    return products.cross(x1, x2, axis=axis)


def diagonal(x: Any, /, *, offset: int = 0) -> DeviceArray:
    """Return a read-only view of a diagonal of the last two axes."""
    return matrices.diagonal(x, offset, *MATRIX_AXES)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> DeviceArray:
    """Return the sum of a diagonal of the last two axes."""
    return matrices.trace(x, offset, *MATRIX_AXES, dtype)


def matrix_transpose(x: Any, /) -> DeviceArray:
    """Return a view with the last two axes swapped."""
    return manipulation.matrix_transpose(x)
