"""Applying Python functions over arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank
from baracuda._array.masks import count_true
from baracuda._compiler.layout import intern
from baracuda._routines.arguments import as_axis, as_ints, check_fits
from baracuda._routines.conversion import as_array, asarray
from baracuda._routines.creation import zeros_like
from baracuda._routines.manipulation import expand_dims, moveaxis
from baracuda.dtypes import BOOL
from baracuda.errors import ArgumentError, IndexingError, ShapeError, translated

__all__ = ["apply_along_axis", "apply_over_axes", "frompyfunc", "piecewise"]

# NumPy's and our functions of these names do to every row at once, given ``axis=-1``, what they do to one.
_ROW_WISE = frozenset(
    (
        *("sum", "prod", "max", "min", "amax", "amin", "ptp", "any", "all", "argmax", "argmin", "count_nonzero"),
        *("mean", "std", "var", "median", "cumsum", "cumprod", "sort", "argsort", "diff", "flip"),
        *("nansum", "nanprod", "nanmax", "nanmin", "nanmean", "nanstd", "nanvar", "nanmedian"),
    )
)


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> DeviceArray:
    """Call ``func1d`` with each vector along ``axis``, as a device array. Its result's axes replace that one.

    Each call is a Python call, except that a function such as ``sum`` or ``sort`` is given all the vectors at once.
    """
    arr = as_array(arr)
    axis = as_axis(axis, arr.ndim)
    rows = moveaxis(arr, axis, -1)
    shape, engine = rows.shape[:-1], arr._layout.engine
    if 0 in shape:
        raise ShapeError(f"Cannot apply_along_axis when any iteration dimensions are 0: the shape is {arr.shape}")
    if shape and not args and not kwargs and _is_row_wise(func1d):
        results = asarray(func1d(rows, axis=-1), order="C", copy=True)
    else:
        for number, index in enumerate(np.ndindex(shape)):
            result = as_array(func1d(rows[(*index, ...)], *args, **kwargs), engine)
            if not number:
                results = blank(check_fits(intern(engine, result.dtype, shape + result.shape)))
            results[index] = result
    own = range(len(shape), results.ndim)
    return moveaxis(results, tuple(own), tuple(range(axis, axis + len(own))))


def _is_row_wise(function: Any) -> bool:
    module = getattr(function, "__module__", None) or ""
    return getattr(function, "__name__", None) in _ROW_WISE and (
        module == "numpy" or module.startswith("baracuda._routines.")
    )


def apply_over_axes(func: Callable[[DeviceArray, int], Any], a: Any, axes: Any) -> DeviceArray:
    """Call ``func(a, axis)`` for each axis in turn, on the last result. An axis that it drops is kept with length 1."""
    result = asarray(a)
    for axis in as_ints(axes):
        axis += result.ndim if axis < 0 else 0
        reduced = as_array(func(result, axis), result._layout.engine)
        if reduced.ndim not in (result.ndim, result.ndim - 1):
            raise ShapeError(
                f"the function must drop at most one axis, and took shape {result.shape} to {reduced.shape}"
            )
        result = reduced if reduced.ndim == result.ndim else expand_dims(reduced, axis)
    return result


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> DeviceArray:
    """Return, where each condition holds, its value, or its function of those elements. Later conditions win.

    One more entry in ``funclist`` is for where none holds; otherwise that is zero. A function is not called if it
    has no elements, which takes a wait to find.
    """
    x = asarray(x)
    if not isinstance(condlist, list | tuple):
        condlist = asarray(condlist, device=x.device)
        lone = not condlist.ndim or (condlist.ndim == 1 and x.ndim)
    else:
        lone = x.ndim and len(condlist) and not isinstance(condlist[0], list) and not getattr(condlist[0], "ndim", 0)
    conditions = [asarray(each, BOOL, device=x.device) for each in ([condlist] if lone else condlist)]
    if len({each.shape for each in conditions}) > 1:
        raise ShapeError(f"the conditions must have one shape, and have {[each.shape for each in conditions]}")
    if not conditions or len(funclist) not in (len(conditions), len(conditions) + 1):
        raise ArgumentError(
            f"with {len(conditions)} condition(s), as many functions or one more are expected, not {len(funclist)}"
        )
    if conditions[0].shape != x.shape[: conditions[0].ndim]:
        raise IndexingError(f"conditions of shape {conditions[0].shape} do not fit an array of shape {x.shape}")
    if len(funclist) > len(conditions):
        otherwise = ~conditions[0]
        for condition in conditions[1:]:
            otherwise = otherwise & ~condition
        conditions.append(otherwise)
    result = zeros_like(x)
    for condition, function in zip(conditions, funclist, strict=True):
        if not callable(function):
            result[condition] = function
        elif count_true(condition if condition.ndim else condition[None]) and x.size:
            result[condition] = function(x[condition], *args, **kw)
    return result


def frompyfunc(func: Callable[..., Any], /, nin: int, nout: int, **kwargs: Any) -> np.ufunc:
    """Return NumPy's own ufunc for a Python function. Its results are objects, and so are arrays on the host.

    Given a device array, it copies that to the host, and warns once. ``vectorize`` gives device arrays.
    """
    with translated():
        return np.frompyfunc(func, nin, nout, **kwargs)
