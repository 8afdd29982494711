"""Sums, products, extremes and truth over axes, and running sums and products."""

import math
from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply, assign, blank, copy
from baracuda._array.host_copies import copy_back, stand_in
from baracuda._array.methods import NO_VALUE
from baracuda._array.reach import promise_reach
from baracuda._array.sparse_operands import Sparse
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Shape, dense_strides, intern
from baracuda._compiler.target import SHORT_REDUCTION
from baracuda._ops.reductions import ARGMAX, ARGMIN, MAX, MIN, PROD, SUM, UNSIGNING, Reduction
from baracuda._ops.table import OPS
from baracuda._routines.arguments import (
    are_ints,
    as_axes,
    as_axis,
    as_output,
    axes_in_order,
    deliver,
    layout_like,
    relabel,
)
from baracuda._routines.conversion import as_array, as_mask, cast
from baracuda._routines.data_types import result_type
from baracuda._routines.manipulation import broadcast_to, narrow, ravel, without_axes
from baracuda._routines.selected import reduce_selection
from baracuda.dtypes import BOOL, INT64, UINT64, DType, as_dtype, from_argument, kind, to_argument
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "max",
    "min",
    "minmax",
    "prod",
    "sum",
]

_WIDENED = {"b": INT64, "i": INT64, "u": UINT64}
_MANY = 1 << 20  # elements, past which the order of reading them matters more than a few launches


def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> DeviceArray:
    """Return the sum over the given axes, at least as accurately as pairwise summation."""
    if isinstance(a, Sparse) and not keepdims and initial is NO_VALUE and where is True:
        return a.sum(axis, dtype, out)
    return _reduction(SUM, a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> DeviceArray:
    """Return the product over the given axes."""
    return _reduction(PROD, a, axis, dtype, out, keepdims, initial, where)


def max(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = NO_VALUE, where: Any = True
) -> DeviceArray:
    """Return the greatest element over the given axes, or NaN if there is one."""
    if isinstance(a, Sparse) and not keepdims and initial is NO_VALUE and where is True:
        return a.max(axis, out)
    return _reduction(MAX, a, axis, None, out, keepdims, initial, where)


def min(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = NO_VALUE, where: Any = True
) -> DeviceArray:
    """Return the least element over the given axes, or NaN if there is one."""
    if isinstance(a, Sparse) and not keepdims and initial is NO_VALUE and where is True:
        return a.min(axis, out)
    return _reduction(MIN, a, axis, None, out, keepdims, initial, where)


def minmax(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = NO_VALUE, where: Any = True
) -> tuple[DeviceArray, DeviceArray]:
    """Return ``min`` and ``max``. ``out`` is a pair of arrays, and ``initial`` is one value for both or a pair."""
    outs, initials = (None, None) if out is None else out, initial if isinstance(initial, tuple) else (initial, initial)
    if not isinstance(outs, tuple):
        raise ArgumentTypeError(f"out must be a tuple of two arrays, not {type(out).__name__}")
    if len(outs) != 2 or len(initials) != 2:
        raise ArgumentError("a tuple for out or initial must have two entries: the minimum's, and the maximum's")
    a = a if isinstance(a, Sparse) else as_array(a)
    # The first output may overlap what the second reduction reads.
    if outs[0] is not None and not isinstance(a, Sparse):
        a, where = a.copy("K"), where.copy() if isinstance(where, DeviceArray) else where
    return min(a, axis, outs[0], keepdims, initials[0], where), max(a, axis, outs[1], keepdims, initials[1], where)


amax, amin = max, min


def any(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> DeviceArray:
    """Return whether any element is true, over the given axes."""
    return _reduction(SUM, a, axis, BOOL, out, keepdims, NO_VALUE, where)


def all(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> DeviceArray:
    """Return whether every element is true, over the given axes."""
    return _reduction(PROD, a, axis, BOOL, out, keepdims, NO_VALUE, where)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> DeviceArray:
    """Return the number of elements that are not zero, over the given axes."""
    return sum(cast(as_array(a), BOOL, copy=False), axis, keepdims=keepdims)


def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> DeviceArray:
    """Return the position of the first greatest element or NaN: along ``axis``, or in the flattened array."""
    if isinstance(a, Sparse) and not keepdims:
        return a.argmax(axis, out)
    return _position(ARGMAX, as_array(a), axis, out, keepdims)


def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> DeviceArray:
    """Return the position of the first least element or NaN: along ``axis``, or in the flattened array."""
    if isinstance(a, Sparse) and not keepdims:
        return a.argmin(axis, out)
    return _position(ARGMIN, as_array(a), axis, out, keepdims)


def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> DeviceArray:
    """Return the running sum along ``axis``, or of the flattened array."""
    return _running(SUM, as_array(a), axis, dtype, out)


def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> DeviceArray:
    """Return the running product along ``axis``, or of the flattened array."""
    return _running(PROD, as_array(a), axis, dtype, out)


def cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> DeviceArray:
    """Return the running sum along ``axis``, which only a vector may omit. ``include_initial`` puts a 0 first."""
    return _cumulative(SUM, as_array(x), axis, dtype, out, include_initial)


def cumulative_prod(
    x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> DeviceArray:
    """Return the running product along ``axis``, which only a vector may omit. ``include_initial`` puts a 1 first."""
    return _cumulative(PROD, as_array(x), axis, dtype, out, include_initial)


def reduced_axes(axis: Any, ndim: int) -> Shape:
    """Return the sorted axes that the ``axis`` argument of a reduction names."""
    if axis is None:
        return tuple(range(ndim))
    if isinstance(axis, tuple):
        return tuple(sorted(as_axes(axis, ndim)))
    if type(axis) is bool:
        raise ArgumentTypeError(f"axis must be an integer, not {axis}; to keep the axes, pass keepdims={axis}")
    return () if not ndim and axis in (0, -1) else (as_axis(axis, ndim),)


def _working_dtype(op: Reduction, own: DType, dtype: Any, out: Any) -> DType:
    if dtype is not None:
        return as_dtype(dtype)
    if (target := output_dtype(out)) is not None:
        return as_dtype(result_type(own, target))
    return own if op.identity is None else _WIDENED.get(own.kind, own)


def is_plain(axis: Any, keepdims: Any) -> bool:
    """Whether these arguments can key a trace: ``True`` and ``1.0`` equal the axis ``1``, but are refused."""
    return (axis is None or type(axis) is int or are_ints(axis)) and type(keepdims) is bool


@traced
def _plain_reduction(a: DeviceArray, _: None, op: Reduction, axis: Any, keepdims: bool, *dtype: DType) -> DeviceArray:
    working = dtype[0] if dtype else _working_dtype(op, a.dtype, None, None)
    return _reduce(op, a, reduced_axes(axis, a.ndim), working, keepdims)


@traced
def _plain_position(a: DeviceArray, _: None, op: Reduction, axis: int | None, keepdims: bool) -> DeviceArray:
    if axis is None and not keepdims and a.size >= _MANY and _lies_across(a):
        return _position_by_rows(op, a)
    return primitives.reduce(op, a, reduced_axes(axis, a.ndim), a.dtype, keepdims)


def _lies_across(a: DeviceArray) -> bool:
    """Whether the last axis is long, and another is nearer in memory."""
    *others, last = map(abs, a._layout.strides)
    nearer = [stride for stride, n in zip(others, a.shape, strict=False) if n > 1 and 0 < stride < last]
    return bool(nearer) and a.shape[-1] > SHORT_REDUCTION


def _position_by_rows(op: Reduction, a: DeviceArray) -> DeviceArray:
    """A position counts in C order. Finding each row's first lets the elements be read in the order of memory."""
    last, others = (a.ndim - 1,), tuple(range(a.ndim - 1))
    columns = primitives.reduce(op, a, last, a.dtype)
    extremes = primitives.reduce(MAX if op is ARGMAX else MIN, a, last, a.dtype)
    row = primitives.reduce(op, extremes, others, a.dtype)
    return row * a.shape[-1] + primitives.gather(ravel(columns), (row,))


def _reduction(
    op: Reduction, a: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, initial: Any, where: Any
) -> DeviceArray:
    if type(a) is not DeviceArray:
        a = as_array(a)
        plain = out is None and initial is NO_VALUE and where is True
        if plain and (result := _of_selection(op, a, axis, dtype, keepdims)) is not None:
            return result
    if out is None and initial is NO_VALUE and where is True and is_plain(axis, keepdims):
        if dtype is None:
            return _plain_reduction(a, None, op, axis, keepdims)
        if a._layout.dtype.kind != "c":  # dropping an imaginary part may warn
            return _plain_reduction(a, None, op, axis, keepdims, dtype if dtype is BOOL else as_dtype(dtype))
    axes, dtype = reduced_axes(axis, a.ndim), _working_dtype(op, a.dtype, dtype, out)
    return send(reduce_over(op, a, axes, dtype, keepdims, initial, where), out)


def _of_selection(op: Reduction, a: DeviceArray, axis: Any, dtype: Any, keepdims: bool) -> DeviceArray | None:
    working = _working_dtype(op, a.dtype, dtype, None)

    def reducer(values: DeviceArray, axes: Shape, where: Any = True) -> DeviceArray:
        return _reduction(op, values, axes, dtype, None, keepdims, NO_VALUE, where)

    return reduce_selection(
        a, axis, keepdims, reducer, reducer if op in (SUM, PROD) and working.kind in "biu" else None
    )


def reduce_over(
    op: Reduction, a: DeviceArray, axes: Shape, dtype: DType, keepdims: bool, initial: Any, where: Any
) -> DeviceArray:
    """Reduce in ``dtype``, with NumPy's ``initial`` and ``where``."""
    length = math.prod([a.shape[each] for each in axes])
    if initial is None or (initial is NO_VALUE and op.identity is None):
        check_has_first(op.name, length, where)
        if length > 1:
            return (_signed_sum if op is SUM else _reduce)(op, a, axes, dtype, keepdims)
        lone = copy(a, layout_like(a._layout, dtype, "K"))
        return relabel(lone, lone._layout if keepdims else without_axes(lone._layout, axes))
    if initial is not NO_VALUE:
        initial = as_initial(initial, dtype)
    signed = op is SUM and kind(dtype) in "fc" and initial is not NO_VALUE and _may_be_minus_zero(initial)
    if where is not True:
        mask = broadcast_to(as_mask(where, a._layout.engine), a.shape)
        neutral: Any = initial if op.identity is None else op.identity_as(dtype)
        neutral = -neutral if signed else neutral
        a = apply(OPS["where"], (mask, a, neutral), None, dtype, "unsafe")
    if initial is NO_VALUE:
        return _reduce(op, a, axes, dtype, keepdims)
    if not length:
        return apply(OPS["where"], (True, initial, _reduce(SUM, a, axes, dtype, keepdims)))
    result = apply(OPS[op.twin.__name__], (initial, (_signed_sum if signed else _reduce)(op, a, axes, dtype, keepdims)))
    if where is not True and op in UNSIGNING:
        return apply(OPS["where"], (_reduce(SUM, mask, axes, BOOL, keepdims), result, initial))
    return result


def _may_be_minus_zero(value: Any) -> bool:
    if isinstance(value, DeviceArray):
        return True
    number = complex(value)
    return (0, -1) in [(part, math.copysign(1, part)) for part in (number.real, number.imag)]


def _signed_sum(op: Reduction, a: DeviceArray, axes: Shape, dtype: DType, keepdims: bool) -> DeviceArray:
    """As ``_reduce``, but terms that are all -0.0 add up to that. A kernel's sum starts from 0.0, as NumPy's does."""
    total = _reduce(op, a, axes, dtype, keepdims)
    if kind(dtype) not in "fc":
        return total
    terms = cast(a, dtype, copy=False)

    def signed(part: DeviceArray, of: DeviceArray) -> DeviceArray:
        negative = _reduce(PROD, apply(OPS["signbit"], (of,)), axes, BOOL, keepdims)
        return apply(OPS["where"], (negative & (part == 0), -0.0, part), None, part.dtype)

    if kind(dtype) == "f":
        return signed(total, terms)
    return apply(OPS["make_complex"], (signed(total.real, terms.real), signed(total.imag, terms.imag)))


def check_has_first(name: str, length: int, where: Any) -> None:
    """Check that a reduction with nothing to start from can start from its first element."""
    if where is not True:
        raise ArgumentError(f"reduction {name!r} has no identity, so to use a where mask, specify 'initial'")
    if not length:
        raise ShapeError(f"zero-size array to reduction operation {name} which has no identity")


def output_dtype(out: Any) -> DType | None:
    """Return the dtype of an output on the device or the host, if there is one."""
    out = _lone(out)
    if out is None:
        return None
    return as_dtype(out.dtype) if isinstance(out, np.ndarray) else as_output(out).dtype


def send(result: DeviceArray, out: Any) -> DeviceArray:
    """As ``deliver``, but ``out`` may be on the host."""
    out = _lone(out)
    if isinstance(out, np.ndarray):
        return copy_back(out, deliver(result, stand_in(out, result._layout.engine)))
    return deliver(result, out)


def _lone(out: Any) -> Any:
    return out[0] if type(out) is tuple and len(out) == 1 else out


def as_initial(initial: Any, dtype: DType) -> Any:
    if np.ndim(initial):
        raise ArgumentError(f"initial must be a scalar, not an array of shape {np.shape(initial)}")
    if isinstance(initial, DeviceArray):
        return cast(initial, dtype, copy=False)
    return from_argument(to_argument(initial, dtype), dtype)


def _reduce(op: Reduction, a: DeviceArray, axes: Shape, dtype: DType, keepdims: bool) -> DeviceArray:
    if axes:
        return primitives.reduce(op, a, axes, dtype, keepdims)
    copied = copy(a, layout_like(a._layout, dtype, "K"))
    return copied if op.identity is None else apply(OPS[op.twin.__name__], (op.identity_as(dtype), copied))


def _position(op: Reduction, a: DeviceArray, axis: Any, out: Any, keepdims: bool) -> DeviceArray:
    if out is None and a._layout.shape and type(axis) is not tuple and is_plain(axis, keepdims):
        found = _plain_position(a, None, op, axis, keepdims)
        return promise_reach(found, a._layout.size // count) if (count := found._layout.size) else found
    if type(axis) is tuple:
        raise ArgumentTypeError(f"{op.name} takes one axis, not {axis}")
    if (target := output_dtype(out)) is not None and not np.can_cast(target, INT64):
        raise ArgumentTypeError(f"the output of {op.name} must hold integers, not {target}")
    axes = reduced_axes(axis, a.ndim)
    if not a.ndim:
        a, axes, keepdims = ravel(a), (0,), False
    return send(primitives.reduce(op, a, axes, a.dtype, keepdims), out)


def _running(op: Reduction, a: DeviceArray, axis: Any, dtype: Any, out: Any) -> DeviceArray:
    if a.ndim == 0 or (axis is None and a.ndim > 1):
        a = ravel(a)
    axis = 0 if axis is None else as_axis(axis, a.ndim)
    return send(primitives.scan(op, a, axis, _working_dtype(op, a.dtype, dtype, out)), out)


def _cumulative(op: Reduction, x: DeviceArray, axis: Any, dtype: Any, out: Any, include_initial: bool) -> DeviceArray:
    axes = reduced_axes(axis, x.ndim or 1)
    if len(axes) != 1:
        raise ArgumentError(f"an array of {x.ndim} dimensions needs one axis, not {axis}; ravel it to run over all")
    (axis,) = axes
    if not include_initial:
        return _running(op, x, axis, dtype, out)
    running = _running(op, x, axis, _working_dtype(op, x.dtype, dtype, out), None)
    shape = tuple(n + (each == axis) for each, n in enumerate(running.shape))
    strides = dense_strides(shape, axes_in_order(running._layout, "K"))
    result = blank(intern(x._layout.engine, running.dtype, shape, strides))
    assign(narrow(result, axis, 0, 1), op.identity)
    assign(narrow(result, axis, 1, None), running)
    return send(result, out)
