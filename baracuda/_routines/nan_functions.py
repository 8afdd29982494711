"""Reductions and running totals that skip NaNs.

A slice of nothing but NaNs gives NumPy's result without NumPy's warning, since to find one would take a wait.
"""

import math
import warnings
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import raise_if
from baracuda._array.elementwise import apply, blank, copy
from baracuda._array.methods import NO_VALUE
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Shape, intern
from baracuda._ops.table import OPS
from baracuda._routines import reductions, statistics, ufuncs
from baracuda._routines.arguments import as_output, deliver, layout_like
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import narrow
from baracuda._routines.statistics import divide_by_count, finish_reduction, kept_sum
from baracuda.dtypes import FLOAT32, as_dtype, kind
from baracuda.errors import ArgumentError, DTypeError

__all__ = [
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
]

_WHERE = OPS["where"]


def _holds_nan(a: DeviceArray) -> bool:
    return kind(a.dtype) in "fc"


def _nan_as(a: Any, value: complex) -> DeviceArray:
    a = as_array(a)
    return apply(_WHERE, (ufuncs.isnan(a), value, a), None, a.dtype, "unsafe") if _holds_nan(a) else a


def _with_infinity(a: DeviceArray) -> DeviceArray:
    """Widen float8, most of whose kinds have no infinity."""
    return cast(a, FLOAT32) if a.itemsize == 1 else a


def _present(a: DeviceArray) -> DeviceArray:
    """Return one for each number and zero for each NaN. Reductions share a pass only if their inputs are as wide."""
    return cast(a == a, f"i{min(a.itemsize, 8)}")


def nansum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> DeviceArray:
    """As ``sum``, with NaNs taken as zero."""
    return reductions.sum(_nan_as(a, 0), axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> DeviceArray:
    """As ``prod``, with NaNs taken as one."""
    return reductions.prod(_nan_as(a, 1), axis, dtype, out, keepdims, initial, where)


def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> DeviceArray:
    """As ``cumsum``, with NaNs taken as zero."""
    return reductions.cumsum(_nan_as(a, 0), axis, dtype, out)


def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> DeviceArray:
    """As ``cumprod``, with NaNs taken as one."""
    return reductions.cumprod(_nan_as(a, 1), axis, dtype, out)


def nanmin(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = NO_VALUE, where: Any = True
) -> DeviceArray:
    """Return the least element that is not NaN over the given axes, or NaN if there is none."""
    return _extreme(as_array(a), True, axis, out, keepdims, initial, where)


def nanmax(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = NO_VALUE, where: Any = True
) -> DeviceArray:
    """Return the greatest element that is not NaN over the given axes, or NaN if there is none."""
    return _extreme(as_array(a), False, axis, out, keepdims, initial, where)


@replayed
def _extreme(a: DeviceArray, least: bool, axis: Any, out: Any, keepdims: bool, initial: Any, where: Any) -> DeviceArray:
    reduce = reductions.min if least else reductions.max
    if not _holds_nan(a) or not a.size:
        return reduce(a, axis, out, keepdims, initial, where)
    if out is not None:
        a = cast(a, result_type(a, as_output(out)), copy=False)
    dtype, a = a.dtype, _with_infinity(a)
    axes = reductions.reduced_axes(axis, a.ndim)
    far = math.inf if least else -math.inf
    loser = complex(far, far) if kind(a.dtype) == "c" else far
    plain = initial is NO_VALUE or initial is None
    best = reduce(_nan_as(a, loser), axes, None, True, initial if plain else loser, where)
    found = reductions.any(_present(a), axes, None, True, where=where)
    if plain:
        # The first element, and not just any NaN, since a complex NaN has another part.
        start = a
        for each in axes:
            start = narrow(start, each, 0, 1)
    else:
        start = reduce(blank(intern(a._layout.engine, a.dtype, (0,))), initial=initial)  # checks and casts it
        best = (ufuncs.fmin if least else ufuncs.fmax)(start, best)
    return finish_reduction(apply(_WHERE, (found, best, start), None, dtype, "unsafe"), axes, keepdims, out)


def nanargmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> DeviceArray:
    """As ``argmin``, with NaNs taken as infinity. Waits to learn whether a slice is all NaN, which is an error."""
    return _position(as_array(a), True, axis, out, keepdims)


def nanargmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> DeviceArray:
    """As ``argmax``, with NaNs taken as -infinity. Waits to learn whether a slice is all NaN, which is an error."""
    return _position(as_array(a), False, axis, out, keepdims)


def _position(a: DeviceArray, least: bool, axis: Any, out: Any, keepdims: bool) -> DeviceArray:
    find = reductions.argmin if least else reductions.argmax
    if not _holds_nan(a) or not a.size:
        return find(a, axis, out, keepdims=keepdims)
    a = _with_infinity(a)
    # Recorded before the wait, so that both share one pass. ``out`` is written only once there is no error.
    spare = None if out is None else cast(as_output(out), as_output(out).dtype)
    result = find(_nan_as(a, math.inf if least else -math.inf), axis, spare, keepdims=keepdims)
    found = reductions.any(_present(a), axis, keepdims=keepdims)
    error = ArgumentError("All-NaN slice encountered, which has no least or greatest element; drop or fill it first")
    raise_if(~(reductions.all(found) if found.ndim else found), error)
    return deliver(result, out)


def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> DeviceArray:
    """Return the average of the elements that are not NaN over the given axes, or NaN if there are none."""
    a = as_array(a)
    if not _holds_nan(a):
        return statistics.mean(a, axis, dtype, out, keepdims, where=where)
    axes = _checked_axes(a, axis, dtype, out)
    if not math.prod(a.shape[each] for each in axes):
        warnings.warn("Mean of empty slice", RuntimeWarning, stacklevel=2)
    total = kept_sum(_nan_as(a, 0), axes, dtype, out, where)
    return finish_reduction(divide_by_count(total, _count(a, axes, where), total.dtype), axes, keepdims, out)


def nanvar(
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
    """Return the variance of the elements that are not NaN, or NaN where there are no more than ``ddof`` of them."""
    a = as_array(a)
    if not _holds_nan(a):
        return statistics.var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction)
    axes = _checked_axes(a, axis, dtype, out)
    ddof = statistics.lost_degrees(ddof, correction)
    if isinstance(ddof, int | float) and math.prod(a.shape[each] for each in axes) <= ddof:
        warnings.warn("Degrees of freedom <= 0 for slice.", RuntimeWarning, stacklevel=2)
    count = _count(a, axes, where)
    if mean is None:
        total = kept_sum(_nan_as(a, 0), axes, dtype, None, where)
        mean = divide_by_count(total, count, total.dtype)
    distances = copy(ufuncs.subtract(a, mean), layout_like(a._layout, a.dtype, "K"))
    squares = statistics.squared_magnitude(apply(_WHERE, (ufuncs.isnan(a), 0, distances), None, a.dtype))
    total = kept_sum(squares, axes, dtype, out, where)
    freedom = count - ddof
    quotient = divide_by_count(total, freedom, total.dtype)
    return finish_reduction(apply(_WHERE, (freedom <= 0, math.nan, quotient), None, total.dtype), axes, keepdims, out)


def nanstd(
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
    """Return the square root of ``nanvar``."""
    variance = nanvar(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction)
    return statistics.deviation(variance, out)


def _checked_axes(a: DeviceArray, axis: Any, dtype: Any, out: Any) -> Shape:
    if dtype is not None and kind(as_dtype(dtype)) not in "fc":
        raise DTypeError(f"the input is {a.dtype}, so dtype must be floating or complex, not {as_dtype(dtype)}")
    if out is not None and not _holds_nan(as_output(out)):
        raise DTypeError(f"the input is {a.dtype}, so out must be floating or complex, not {as_output(out).dtype}")
    return reductions.reduced_axes(axis, a.ndim)


def _count(a: DeviceArray, axes: Shape, where: Any) -> DeviceArray:
    return reductions.sum(_present(a), axes, keepdims=True, where=where)
