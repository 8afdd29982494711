"""Averages, spreads, covariances and counts."""

import functools
import math
import operator
import warnings
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import raise_if
from baracuda._array.elementwise import Fixed, apply, copy, from_parts, full, parts_of
from baracuda._array.reach import is_computed_within
from baracuda._array.selection import Selection
from baracuda._array.sparse_operands import Sparse
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Shape, intern
from baracuda._ops.reductions import DEVIATIONS, SUM
from baracuda._ops.table import OPS
from baracuda._routines import products, reductions, ufuncs
from baracuda._routines.arguments import (
    as_axes,
    as_axis,
    as_int,
    as_output,
    check_cast,
    check_fits,
    check_number,
    deliver,
    relabel,
)
from baracuda._routines.conversion import as_array, as_arrays, as_mask, cast, host_data
from baracuda._routines.data_types import result_type
from baracuda._routines.joining import concatenate
from baracuda._routines.manipulation import broadcast_to, squeeze, with_rank, without_axes
from baracuda._routines.selected import reduce_selection
from baracuda.dtypes import COMPLEX128, FLOAT8, FLOAT32, FLOAT64, INT64, DType, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError

__all__ = ["average", "bincount", "corrcoef", "cov", "mean", "ptp", "std", "var"]

# The covariances of so few would fill little of a library's tile, so they are plain sums of products.
_FEW_VARIABLES = 4
# Threads that take no more steps than this over a reduction still hold its elements afterwards.
_CACHED_STEPS = 2


class ZeroWeightsError(ArgumentError, ZeroDivisionError):
    """The weights of an average sum to zero."""


class WeightsShapeError(ShapeError, RuntimeError):
    """The weights of a covariance are not one for each observation."""


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> DeviceArray:
    """Return the greatest element less the least, over the given axes."""
    a = as_array(a)
    # The least comes first, since ``out`` may overlap the input.
    least = reductions.min(a, axis, None, keepdims)
    return ufuncs.subtract(reductions.max(a, axis, out, keepdims), least, out)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> DeviceArray:
    """Return the average over the given axes. Integers are summed in float64, and half precision in float32."""
    if isinstance(a, Sparse) and not keepdims and where is True:
        return a.mean(axis, dtype, out)
    if type(a) is Selection and out is None and where is True:
        result = reduce_selection(a, axis, keepdims, functools.partial(mean, dtype=dtype, keepdims=keepdims))
        if result is not None:
            return result
    if dtype is None and out is None and where is True and reductions.is_plain(axis, keepdims):
        return _plain_mean(as_array(a), None, axis, keepdims)
    return _mean(as_array(a), axis, dtype, out, keepdims, where)


@traced
def _plain_mean(a: DeviceArray, _: None, axis: int | None, keepdims: bool) -> DeviceArray:
    return _mean(a, axis, None, None, keepdims, True)


def _mean(a: DeviceArray, axis: Any, dtype: Any, out: Any, keepdims: bool, where: Any) -> DeviceArray:
    axes = _axes(a, axis)
    count = _count(a, axes, where)
    if type(count) is int and not count:
        warnings.warn("Mean of empty slice", RuntimeWarning, stacklevel=3)
    narrow = dtype is None and kind(a.dtype) == "f" and a.itemsize < 4
    total = kept_sum(a, axes, FLOAT32 if narrow else _sum_dtype(a, dtype), out, where)
    if narrow and out is None:
        # NumPy rounds an array of means to float32 first, and a scalar straight to half precision.
        scalar = len(axes) == a.ndim and not keepdims
        result = cast(divide_by_count(total, count, a.dtype if scalar else FLOAT32), a.dtype, copy=False)
    else:
        result = divide_by_count(total, count, total.dtype)
    return finish_reduction(result, axes, keepdims, out)


def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> DeviceArray:
    """Return the variance over the given axes: the squared distances from the mean, over the count less ``ddof``."""
    a = as_array(a)
    if type(ddof) is not int or correction is not None:
        ddof = lost_degrees(ddof, correction)
    plain = dtype is None and out is None and where is True and mean is None and reductions.is_plain(axis, keepdims)
    # With too few degrees of freedom it must warn, which a trace would not.
    if plain and type(ddof) is int and (not ddof or _count(a, _axes(a, axis), True) > ddof):
        return _plain_variance(a, None, axis, ddof, keepdims)
    return _variance(a, axis, dtype, out, ddof, keepdims, where, mean)


@traced
def _plain_variance(a: DeviceArray, _: None, axis: int | None, ddof: int, keepdims: bool) -> DeviceArray:
    return _variance(a, axis, None, None, ddof, keepdims, True, None)


def _variance(
    a: DeviceArray, axis: Any, dtype: Any, out: Any, ddof: Any, keepdims: bool, where: Any, mean: Any
) -> DeviceArray:
    axes = _axes(a, axis)
    count = _count(a, axes, where)
    if mean is None and dtype is None and out is None and where is True and _takes_one_pass(a, axes):
        total = _squared_deviations(a, axes)
    else:
        if mean is None:
            total = kept_sum(a, axes, _sum_dtype(a, dtype), None, where)
            mean = divide_by_count(total, count, total.dtype)
        squares = squared_magnitude(ufuncs.subtract(a, mean))
        total = kept_sum(squares, axes, _sum_dtype(a, dtype), out, where)
    freedom = count - ddof
    if isinstance(freedom, DeviceArray):
        freedom = ufuncs.maximum(freedom, 0)
    elif freedom <= 0:
        warnings.warn("Degrees of freedom <= 0 for slice", RuntimeWarning, stacklevel=3)
        freedom = 0
    return finish_reduction(divide_by_count(total, freedom, total.dtype), axes, keepdims, out)


def _takes_one_pass(a: DeviceArray, axes: Shape) -> bool:
    """Whether a second pass would go to memory again, and that costs more than the arithmetic that saves it."""
    target = a._layout.engine.backend.target
    if not target.one_pass_variance or not axes or not a.size or a.dtype in FLOAT8:
        return False
    order = primitives.reduction_order(a, axes)
    return not order.short and (
        not order.revisits or order.length > _CACHED_STEPS * order.lanes * order.pack * order.rounds
    )


def _squared_deviations(a: DeviceArray, axes: Shape) -> DeviceArray:
    if kind(a.dtype) == "c":
        real, imaginary = (_squared_deviations(part, axes) for part in parts_of(a))
        return real + imaginary
    total = primitives.reduce(DEVIATIONS, a, axes, FLOAT64 if a.dtype.kind in "biu" else a.dtype, keepdims=True)
    if total.itemsize < 4:  # NumPy's mean then overflows long before ours
        overflows = ufuncs.isinf(kept_sum(a, axes, None, None, True))
        total = apply(OPS["where"], (overflows, total + math.inf, total))
    return total


def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> DeviceArray:
    """Return the standard deviation over the given axes: the square root of ``var``."""
    return deviation(var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction), out)


def lost_degrees(ddof: Any, correction: Any) -> Any:
    """Return whichever of the two names for the lost degrees of freedom was used."""
    check_number(ddof if correction is None else correction, "ddof")
    if correction is None:
        return ddof
    if ddof != 0:
        raise ArgumentError(f"ddof and correction can't be provided simultaneously, and are {ddof} and {correction}")
    return correction


def deviation(variance: DeviceArray, out: Any) -> DeviceArray:
    """Return the root of a variance in its own dtype: in place, if it was written to ``out``."""
    if out is not None:
        return ufuncs.sqrt(variance, variance)
    root = ufuncs.sqrt(variance)
    return (
        root
        if root.dtype == variance.dtype
        else cast(root, variance.dtype, "K", "same_kind" if root.ndim else "unsafe")
    )


def _axes(a: DeviceArray, axis: Any) -> Shape:
    if not a.ndim and axis is not None and type(axis) is not tuple:
        as_axis(axis, 0)  # a sum lets a 0-d array have an axis, and a mean does not
    return reductions.reduced_axes(axis, a.ndim)


def _count(a: DeviceArray, axes: Shape, where: Any) -> Any:
    if where is True:
        return math.prod([a.shape[axis] for axis in axes])
    mask = as_mask(where, a._layout.engine)
    broadcast_to(mask, a.shape)  # which checks its shape
    mask = with_rank(mask, a.ndim)
    count = reductions.sum(mask, axes, keepdims=True)
    repeats = math.prod([a.shape[axis] for axis in axes if mask.shape[axis] == 1])
    return count if repeats == 1 else count * repeats


def _sum_dtype(a: DeviceArray, dtype: Any) -> Any:
    return FLOAT64 if dtype is None and a.dtype.kind in "biu" else dtype


def kept_sum(a: DeviceArray, axes: Shape, dtype: Any, out: Any, where: Any) -> DeviceArray:
    """Return the sum with its axes kept, in the dtype of ``out`` if there is one: NumPy divides it there."""
    if out is None:
        return reductions.sum(a, axes, dtype, keepdims=True, where=where)
    out = as_output(out)
    total = reductions.sum(a, axes, result_type(a, out) if dtype is None else dtype, keepdims=True, where=where)
    return cast(total, out.dtype, copy=False)


def divide_by_count(total: DeviceArray, count: Any, dtype: DType) -> DeviceArray:
    """Divide as NumPy does, whose count is an int64: in double precision, and then rounded to ``dtype``."""
    divisor = Fixed(count) if type(count) is int else count
    # Rounding twice changes no quotient of two float32s, so a count that is one needs no double precision.
    if total.dtype == dtype == FLOAT32 and type(count) is int and count <= (count & -count) << 24:
        return apply(OPS["divide"], (total, divisor))
    wide = COMPLEX128 if kind(total.dtype) == "c" else FLOAT64
    quotient = apply(OPS["divide"], (total, divisor), None, wide, "unsafe")
    return quotient if dtype == wide else cast(quotient, dtype)


def squared_magnitude(x: DeviceArray) -> DeviceArray:
    if kind(x.dtype) != "c":
        return ufuncs.square(x)
    return ufuncs.square(apply(OPS["real"], (x,))) + ufuncs.square(apply(OPS["imag"], (x,)))


def finish_reduction(result: DeviceArray, axes: Shape, keepdims: bool, out: Any) -> DeviceArray:
    # The axes are dropped last, so that a mean is the same recorded work with or without them, and inside ``var``.
    return deliver(result if keepdims else relabel(result, without_axes(result._layout, axes)), out)


def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    """Return the weighted mean over the given axes, and with ``returned`` the sum of the weights too.

    ``weights`` has the shape of ``a``, or of those axes. If it is on a device, this waits to see that no sum is zero.
    """
    if weights is None:
        a = as_array(a)
        result = mean(a, None if axis is None else as_axes(axis, a.ndim), keepdims=keepdims)
        if not result.size:
            raise ZeroWeightsError(f"an array of shape {a.shape} has no averages along axis {axis}")
        total: Any = np.float64(a.size // result.size)
    else:
        known = host_data(weights)
        a, weights = as_arrays(a, weights if known is None else known)
        axes = tuple(range(a.ndim)) if axis is None else as_axes(axis, a.ndim)
        dtype = result_type(a, weights, *([FLOAT64] if a.dtype.kind in "biu" else []))
        spread = spread_weights(weights, a.shape, None if axis is None else axes)
        total = reductions.sum(spread, axes, dtype, keepdims=keepdims)
        result = reductions.sum(ufuncs.multiply(a, spread, dtype=dtype), axes, keepdims=keepdims) / total
        with np.errstate(all="ignore"):
            sums = total if known is None else known.sum(axes if spread is weights else None, dtype)
        error = ZeroWeightsError("Weights sum to zero, can't be normalized")
        if known is None:
            raise_if((sums == 0).any(), error)
        elif (sums == 0).any():
            raise error
    if not returned:
        return result
    if weights is None or total.shape != result.shape:
        layout = intern(a._layout.engine, result.dtype, result.shape)
        total = relabel(full(layout, total), layout) if weights is None else copy(total, layout)
    return result, total


def spread_weights(weights: Any, shape: Shape, axes: Shape | None) -> Any:
    """Return weights on the host or a device, which have this shape or that of its ``axes``, so that they broadcast."""
    if weights.shape == shape:
        return weights
    if axes is None:
        raise ArgumentTypeError(f"Axis must be specified, since the weights have shape {weights.shape} and not {shape}")
    if weights.shape != tuple(shape[each] for each in axes):
        raise ShapeError(f"weights of shape {weights.shape} do not fit the axes {axes} of shape {shape}")
    in_order = weights.transpose(sorted(range(len(axes)), key=axes.__getitem__))
    return in_order.reshape([n if each in axes else 1 for each, n in enumerate(shape)])


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> DeviceArray:
    """Return the covariance of each pair of variables: the rows of ``m`` and ``y``, or without ``rowvar`` the columns.

    ``fweights`` counts each observation, and ``aweights`` weighs it. If they are on a device, checking them waits.
    """
    if ddof is None:
        ddof = 0 if bias else 1
    check_number(ddof, "ddof")
    if ddof % 1:
        raise ArgumentError(f"ddof must be integer, not {ddof}")
    weighing = [each for each in (fweights, aweights) if isinstance(each, DeviceArray)]
    given = as_arrays(*([m] if y is None else [m, y]), *weighing)[: 1 if y is None else 2]
    if any(each.ndim > 2 for each in given):
        raise ShapeError(f"cov takes at most 2 dimensions, not shapes {[each.shape for each in given]}")
    dtype = as_dtype(result_type(*given, FLOAT64) if dtype is None else dtype)
    first, *others = (with_rank(cast(each, dtype, copy=False), 2) for each in given)
    rows = first if rowvar or given[0].ndim == 1 else first.T
    if not len(rows):
        return full(intern(rows._layout.engine, FLOAT64, (0, 0)), 0)
    if others:
        rows = concatenate([rows, others[0] if rowvar or len(others[0]) == 1 else others[0].T])

    if fweights is None and aweights is None:
        centred = weighted = _centred(rows, mean(rows, 1, keepdims=True))
        freedom = rows.shape[1] - ddof
        if not isinstance(freedom, DeviceArray) and freedom <= 0:
            warnings.warn("Degrees of freedom <= 0 for slice", RuntimeWarning, stacklevel=2)
    else:
        weights, freedom = _observation_weights(rows, fweights, aweights, ddof)
        centred = _centred(rows, reductions.sum(rows * weights, 1, keepdims=True) / reductions.sum(weights))
        weighted = centred * weights
    if kind(dtype) == "c":
        weighted = ufuncs.conjugate(weighted)
    if len(rows) <= _FEW_VARIABLES and dtype.itemsize >= 4:
        product = cast(reductions.sum(centred[:, None] * weighted, 2), dtype, "C", copy=False)
    else:
        product = products.dot(centred, weighted.T)
    scale: Any
    if isinstance(freedom, DeviceArray):
        scale = 1 / ufuncs.maximum(freedom, 0.0)
    else:
        scale = np.float64(1 / freedom if freedom > 0 else math.inf)
    return squeeze(cast(product * scale, product.dtype, casting="same_kind", copy=False))


def _centred(rows: DeviceArray, means: DeviceArray) -> DeviceArray:
    return cast(rows - means, rows.dtype, casting="same_kind", copy=False)


def _observation_weights(rows: DeviceArray, fweights: Any, aweights: Any, ddof: Any) -> tuple[DeviceArray, DeviceArray]:
    """Return each observation's weight, and the degrees of freedom."""
    engine, count = rows._layout.engine, rows.shape[1]
    factors: list[Any] = []  # each on the host if it came from there, where its faults take no wait to find
    faults: list[tuple[Any, Exception]] = []
    for name, value in ("fweights", fweights), ("aweights", aweights):
        if value is None:
            continue
        known = host_data(value, FLOAT64)
        factor = cast(as_array(value), FLOAT64, copy=False) if known is None else known
        if factor.shape != (count,):
            raise WeightsShapeError(f"{name} must have one entry for each of {count} samples, not shape {factor.shape}")
        if name == "fweights":
            faults.append(((factor != factor.round()).any(), ArgumentTypeError("fweights must be integer")))
        faults.append(((factor < 0).any(), ArgumentError(f"{name} cannot be negative")))
        factors.append(factor)
    placed = [as_array(each, engine) for each in factors]
    weights = placed[0] if len(placed) == 1 else placed[0] * placed[1]
    total = reductions.sum(weights)
    if all(isinstance(each, np.ndarray) for each in factors):
        with np.errstate(all="ignore"):
            vanishes = functools.reduce(operator.mul, factors).sum() == 0
    else:
        vanishes = total == 0
    faults.append((vanishes, ZeroWeightsError("Weights sum to zero, can't be normalized")))
    if functools.reduce(operator.or_, [found for found, _ in faults]):
        raise next(error for found, error in faults if found)
    if aweights is None or not ddof:
        return weights, total - ddof
    return weights, total - ddof * reductions.sum(weights * placed[-1]) / total


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> DeviceArray:
    """Return Pearson's correlation of each pair of variables, which are given as to ``cov``."""
    matrix = cov(x, y, rowvar, dtype=dtype)
    if not matrix.ndim:
        return matrix / matrix
    spread = ufuncs.sqrt(matrix.diagonal().real)
    matrix = matrix / spread[:, None] / spread
    if kind(matrix.dtype) != "c":
        return apply(OPS["clip"], (matrix, -1, 1), None, matrix.dtype)
    return from_parts(apply(OPS["clip"], (part, -1, 1)) for part in parts_of(matrix))


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> DeviceArray:
    """Return how often each non-negative integer occurs, or the sum of its weights.

    If ``x`` is on a device, this waits for its greatest element.
    """
    listed = isinstance(x, list | tuple)
    known = host_data(x)
    x = as_array(x if known is None else known, weights._layout.engine if isinstance(weights, DeviceArray) else None)
    engine = x._layout.engine
    if x.ndim != 1:
        raise ShapeError(f"bincount takes a 1-dimensional array, not one of shape {x.shape}")
    if x.size or not listed:
        check_cast(x.dtype, INT64, "same_kind")
    length = as_int(minlength)
    if length < 0:
        raise ArgumentError(f"'minlength' must not be negative, and is {length}")
    if not x.size:
        return full(check_fits(intern(engine, INT64, (length,))), 0)
    if weights is not None:
        weights = as_array(weights, engine)
        check_cast(weights.dtype, FLOAT64, "safe")
        if weights.shape != x.shape:
            raise ShapeError(f"the weights have shape {weights.shape}, and the values {x.shape}")
    if known is not None:
        least, greatest = int(known.min()), int(known.max())
    elif length and x.dtype.kind != "b" and is_computed_within(x, 0, length):
        least = greatest = 0
    else:
        least, greatest = primitives.value_range(x)
    if least < 0:
        raise ArgumentError(f"bincount takes no negative elements, and was given {least}")
    length = max(length, greatest + 1)
    bins = full(check_fits(intern(engine, INT64 if weights is None else FLOAT64, (length,))), 0)
    primitives.scatter_to(bins, x, 1 if weights is None else weights, SUM)
    return bins
