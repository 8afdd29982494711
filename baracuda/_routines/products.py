"""Matrix and vector products. Those that are ufuncs are in ``product_ufuncs``."""

import warnings
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Layout, Shape, broadcast_shapes, intern
from baracuda._routines import ufuncs
from baracuda._routines.arguments import (
    as_axes,
    as_axis,
    as_int,
    as_ints,
    as_output,
    check_fits,
    deliver,
    never_scalar,
)
from baracuda._routines.conversion import as_arrays, asarray
from baracuda._routines.data_types import result_type
from baracuda._routines.joining import stack
from baracuda._routines.manipulation import moveaxis, reshape, with_rank
from baracuda._routines.pairwise import contract
from baracuda._routines.product_ufuncs import matrix_product
from baracuda.dtypes import as_dtype, kind
from baracuda.errors import ArgumentError, AxisError, ShapeError

__all__ = ["cross", "dot", "inner", "kron", "outer", "tensordot", "vdot"]


@traced
def _contract(a: DeviceArray, b: DeviceArray, a_axes: Shape, b_axes: Shape) -> DeviceArray:
    """Sum the products over pairs of axes. The result is C-ordered, and has the other axes, ``a``'s first."""
    lengths = [a.shape[axis] for axis in a_axes], [b.shape[axis] for axis in b_axes]
    if lengths[0] != lengths[1]:
        raise ShapeError(
            f"shapes {a.shape} and {b.shape} are not aligned: the axes to be summed over have lengths "
            f"{lengths[0]} and {lengths[1]}"
        )
    partners = dict(zip(b_axes, a_axes, strict=True))
    left = tuple(range(a.ndim))
    right = tuple([partners.get(axis, a.ndim + axis) for axis in range(b.ndim)])
    kept = tuple([label for label in left + right if label not in a_axes])
    return contract(a, b, left, right, kept, as_dtype(result_type(a, b)), kept)


def _scaled(a: DeviceArray, b: DeviceArray) -> DeviceArray:
    """Multiply by an operand with no axes. NumPy gives C order to the products that it leaves to BLAS."""
    by_blas = a.ndim + b.ndim <= 2 and result_type(a, b).char in "fdFD"
    return ufuncs.multiply(a, b, order="C" if by_blas else "K")


def dot(a: Any, b: Any, out: Any = None) -> DeviceArray:
    """Return the sums of products over the last axis of ``a`` and the second to last, or only, axis of ``b``."""
    if type(a) is not DeviceArray or type(b) is not DeviceArray:
        a, b = as_arrays(a, b)
    if not a.ndim or not b.ndim:
        result = _scaled(a, b)
    elif a.ndim <= 2 and b.ndim <= 2 and a.dtype == b.dtype:
        result = matrix_product(a, b, True)
    else:
        result = _contract(a, b, (a.ndim - 1,), (max(b.ndim - 2, 0),))
    if out is not None and (as_output(out).dtype != result.dtype or not as_output(out)._layout.c_contiguous):
        raise ArgumentError(f"the output of dot must be C-contiguous, and have dtype {result.dtype}")
    return deliver(result, out)


def inner(a: Any, b: Any, /) -> DeviceArray:
    """Return the sums of products over the last axis of each."""
    a, b = as_arrays(a, b)
    return _contract(a, b, (a.ndim - 1,), (b.ndim - 1,)) if a.ndim and b.ndim else _scaled(a, b)


def vdot(a: Any, b: Any, /) -> DeviceArray:
    """Return the dot product of the flattened arrays, with the first conjugated."""
    a, b = as_arrays(a, b)
    if a.shape != b.shape:
        a, b = reshape(a, -1), reshape(b, -1)
    axes = tuple(range(a.ndim))
    return _contract(ufuncs.conjugate(a) if kind(a.dtype) == "c" else a, b, axes, axes)


def tensordot(a: Any, b: Any, axes: Any = 2) -> DeviceArray:
    """Return the sums of products over the last ``axes`` axes of ``a`` and the first of ``b``.

    ``axes`` may instead be a pair: the axes of ``a``, and the axes of ``b`` that go with them.
    """
    a, b = as_arrays(a, b)
    if not np.iterable(axes):
        count = as_int(axes)
        if count > min(a.ndim, b.ndim):
            raise AxisError(f"cannot sum over {count} axes of arrays of shapes {a.shape} and {b.shape}")
        axes = range(-count, 0), range(count)
    pair = [as_ints(each) for each in axes]
    if len(pair) != 2 or len(pair[0]) != len(pair[1]):
        raise ShapeError(f"axes must be a count, or as many axes of the first array as of the second, not {pair}")
    return never_scalar(_contract(a, b, as_axes(pair[0], a.ndim), as_axes(pair[1], b.ndim)))


def outer(a: Any, b: Any, out: Any = None) -> DeviceArray:
    """Return the product of each element of ``a`` with each of ``b``, as a matrix."""
    if type(a) is not DeviceArray or type(b) is not DeviceArray:
        a, b = as_arrays(a, b)
    if len(a._layout.shape) == len(b._layout.shape) == 1 and out is None:
        return a[:, None] * b
    return ufuncs.multiply(reshape(a, (a.size, 1)), reshape(b, (1, b.size)), out)


def kron(a: Any, b: Any) -> DeviceArray:
    """Return the Kronecker product: a block ``a[i] * b`` in the place of each element of ``a``."""
    a, b = as_arrays(a, b)
    if not b.ndim:
        return ufuncs.multiply(a, b)
    a, b = with_rank(a, b.ndim), with_rank(b, a.ndim)
    shape = tuple([m * n for m, n in zip(a.shape, b.shape, strict=True)])
    check_fits(intern(a._layout.engine, as_dtype(result_type(a, b)), shape))
    blocks = reshape(a, [length for m in a.shape for length in (m, 1)])
    within = reshape(b, [length for n in b.shape for length in (1, n)])
    return reshape(ufuncs.multiply(blocks, within), shape)


def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> DeviceArray:
    """Return the cross products of the vectors along ``axisa`` and ``axisb``, along ``axisc``. ``axis`` sets all three.

    A vector of two components, which is deprecated, has zero for its third. Two such give only the third of the result.
    """
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = as_arrays(a, b)
    last = type(axisa) is type(axisb) is type(axisc) is int and axisa == axisb == axisc == -1
    if last and a.shape[-1:] == b.shape[-1:] == (3,):
        return _cross(a, b)
    if not a.ndim or not b.ndim:
        raise ShapeError(f"a cross product needs vectors, and the operands have shapes {a.shape} and {b.shape}")
    a, b = moveaxis(a, as_axis(axisa, a.ndim), -1), moveaxis(b, as_axis(axisb, b.ndim), -1)
    components = {a.shape[-1], b.shape[-1]}
    if not components <= {2, 3}:
        raise ShapeError(f"a cross product needs vectors of 3 components, not of {a.shape[-1]} and {b.shape[-1]}")
    if 2 in components:
        message = "cross products of 2-dimensional vectors are deprecated, as in NumPy; give them a third component"
        warnings.warn(message, DeprecationWarning, stacklevel=2)
    out = _crossed(a, b)
    if components == {2}:
        return asarray(_minor(a, b, 0, 1), order="C")
    axisc = as_axis(axisc, len(out.shape))
    if components == {3}:
        result = _cross(a, b)
    else:
        result = copy(stack([_minor(a, b, 1, 2), _minor(a, b, 2, 0), _minor(a, b, 0, 1)], -1), out)
    return moveaxis(result, -1, axisc)


def _crossed(a: DeviceArray, b: DeviceArray) -> Layout:
    shape = (*broadcast_shapes((a.shape[:-1], b.shape[:-1])), 3)
    return check_fits(intern(a._layout.engine, as_dtype(result_type(a, b)), shape))


@traced
def _cross(a: DeviceArray, b: DeviceArray) -> DeviceArray:
    out = _crossed(a, b)

    def ahead(x: DeviceArray, places: int) -> DeviceArray:
        return primitives.roll(x, (0,) * (x.ndim - 1) + (-places,))

    result = ahead(a, 1) * ahead(b, 2) - ahead(a, 2) * ahead(b, 1)
    return result if result._layout.c_contiguous else copy(result, out)


def _minor(a: DeviceArray, b: DeviceArray, i: int, j: int) -> DeviceArray:
    """Return ``a[i] * b[j] - a[j] * b[i]``. A missing component's term is left out, since zero times inf is NaN."""
    if j >= a.shape[-1] or i >= b.shape[-1]:
        return a[..., i] * b[..., j]
    if i >= a.shape[-1] or j >= b.shape[-1]:
        return -(a[..., j] * b[..., i])
    return a[..., i] * b[..., j] - a[..., j] * b[..., i]
