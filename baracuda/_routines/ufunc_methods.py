"""A ufunc's ``reduce``, ``accumulate`` and ``reduceat``.

An associative operation runs in parallel, and any other from left to right, with one thread to each result.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply, assign
from baracuda._array.methods import NO_VALUE
from baracuda._array.operands import common_engine
from baracuda._backends.folds import ACCUMULATE_IN_ORDER, REDUCE_IN_ORDER, REDUCE_SEGMENTS, Step, tree_levels
from baracuda._backends.procedures import Procedure
from baracuda._compiler.layout import Shape, dense_strides, intern, memory_order
from baracuda._ops.reductions import ASSOCIATIVE, LCM, SUM, UNSIGNING
from baracuda._ops.table import OPS, Op
from baracuda._routines.arguments import CACHE_SIZE, check_cast, check_fits, never_scalar, relabel, with_length
from baracuda._routines.conversion import as_array, as_mask, asarray
from baracuda._routines.manipulation import broadcast_to, expand_dims, narrow, reshape, transpose, without_axes
from baracuda._routines.reductions import as_initial, check_has_first, output_dtype, reduce_over, reduced_axes, send
from baracuda.dtypes import FLOAT16, FLOAT32, INT64, DType, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, IndexingError, ShapeError


def reduce(
    op: Op, array: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, initial: Any, where: Any
) -> DeviceArray:
    if out is ...:
        return never_scalar(reduce(op, array, axis, dtype, None, keepdims, initial, where))
    a = array if type(array) is DeviceArray else as_array(array, common_engine((array, out, where)))
    axes = reduced_axes(axis, a.ndim)
    dtype, operand = _dtypes(op, a, dtype, out)
    reduction = ASSOCIATIVE.get(op.name)
    if len(axes) > 1 and reduction in (None, LCM):
        raise ArgumentError(f"reduction operation {op.name!r} is not reorderable, so at most one axis may be specified")
    if reduction is not None:
        return send(reduce_over(reduction, a, axes, dtype, keepdims, initial, where), out)

    a = asarray(a, operand)
    mask = None if where is True else broadcast_to(as_mask(where, a._layout.engine), a.shape)
    if not axes:
        a, mask, axes, keepdims = expand_dims(a, 0), None if mask is None else expand_dims(mask, 0), (0,), False
    if initial is None or initial is NO_VALUE:
        check_has_first(op.name, a.shape[axes[0]], where)
        initial = None
    else:
        initial = asarray(as_initial(initial, dtype), device=a.device)
    result = _reduce_in_order(op, a, axes[0], dtype, initial, mask)
    return send(relabel(result, result._layout if keepdims else without_axes(result._layout, axes)), out)


def accumulate(op: Op, array: Any, axis: Any, dtype: Any, out: Any) -> DeviceArray:
    out = None if out is ... else out
    a, axis, dtype = _prepare_one_axis(op, "accumulate", array, axis, dtype, out)
    reduction = ASSOCIATIVE.get(op.name)
    if reduction is None:
        a = asarray(a, dtype)
        check_exponents(op, narrow(a, axis, 1, None))
        order = memory_order(a.shape, [a._layout])
        return send(_fold(ACCUMULATE_IN_ORDER, [_rows(a, order, axis)], (Step(op, dtype),), a.shape, order, axis), out)
    result = primitives.scan(reduction, a, axis, dtype)
    if reduction in UNSIGNING:
        assign(narrow(result, axis, 0, 1), narrow(a, axis, 0, 1))
    return send(result, out)


def reduceat(op: Op, array: Any, indices: Any, axis: Any, dtype: Any, out: Any) -> DeviceArray:
    out = None if out is ... else out
    array = as_array(array, common_engine((array, indices, out)))
    a, axis, dtype = _prepare_one_axis(op, "reduceat", array, axis, dtype, out)
    starts, longest = _segments(op, indices, a, axis)
    a = asarray(a, dtype)
    if op.name == "power" and kind(dtype) == "i" and a.size and starts.size:
        negative = asarray(a < 0, INT64)
        counts = reduceat(OPS["add"], negative, starts, axis, None, None)
        check_exponents(op, negative[(slice(None),) * axis + (starts,)] - counts)
    wide = _accumulator(op, dtype)
    # NumPy lays the result out as if the array did not vary along the axis.
    order = memory_order(a.shape, [a._layout.restride(a.shape, with_length(a._layout.strides, axis, 0))])
    settings = Step(op, wide), tree_levels(longest) if op.name in ASSOCIATIVE else 0
    arrays = [_rows(asarray(a, wide), order, axis), starts]
    result = _fold(REDUCE_SEGMENTS, arrays, settings, with_length(a.shape, axis, starts.size), order, axis)
    return send(asarray(result, dtype), out)


def check_exponents(op: Op, exponents: DeviceArray) -> None:
    """Refuse what NumPy's integer power does. This waits if that is the operation."""
    signed_power = op.name == "power" and kind(exponents.dtype) == "i"
    if signed_power and exponents.size and primitives.value_range(exponents)[0] < 0:
        raise ArgumentError("Integers to negative integer powers are not allowed.")


def _dtypes(op: Op, a: DeviceArray, dtype: Any, out: Any) -> tuple[DType, DType]:
    """Return the dtype of the result, and that in which the operation takes each further element."""
    return _loop(op, a.dtype, output_dtype(out), None if dtype is None else as_dtype(dtype))


@functools.lru_cache(CACHE_SIZE)
def _loop(op: Op, *given: DType | None) -> tuple[DType, DType]:
    own, target, dtype = given
    try:
        loop = cast(Any, op.twin).resolve_dtypes(
            (target, own, None), signature=(dtype, None, None), reduction=True, casting="unsafe"
        )
    except (TypeError, ValueError) as error:
        raise DTypeError(f"{op.name} cannot reduce {own}{'' if dtype is None else f' in {dtype}'}: {error}") from None
    return as_dtype(loop[0]), as_dtype(loop[1])


def _prepare_one_axis(
    op: Op, method: str, array: Any, axis: Any, dtype: Any, out: Any
) -> tuple[DeviceArray, int, DType]:
    a = as_array(array, common_engine((array, out)))
    axes = reduced_axes(axis, a.ndim)
    if not a.ndim:
        raise ArgumentTypeError(f"cannot {method} on a scalar; give it an axis with atleast_1d")
    if len(axes) != 1:
        raise ArgumentError(f"{method} takes exactly one axis, not {axes}")
    dtype, operand = _dtypes(op, a, dtype, out)
    if operand != dtype:
        raise DTypeError(f"{op.name}.{method} needs operands of one dtype, and they resolve to {dtype} and {operand}")
    return a, axes[0], dtype


def _accumulator(op: Op, dtype: DType) -> DType:
    """Return the dtype in which a row is reduced. NumPy's float16 loops keep these four in float32."""
    if op.name in ("add", "multiply"):
        return primitives.accumulator(dtype)
    return FLOAT32 if op.name in ("subtract", "divide") and dtype == FLOAT16 else dtype


def _segments(op: Op, indices: Any, a: DeviceArray, axis: int) -> tuple[DeviceArray, int]:
    """Check reduceat's indices. Return them as contiguous int64, and a bound on the length of a segment."""
    longest = length = a.shape[axis]
    if isinstance(indices, DeviceArray | np.ndarray):
        check_cast(indices.dtype, INT64, "safe")
    starts = asarray(indices, INT64, "C", device=None if isinstance(indices, DeviceArray) else a.device)
    if starts.ndim != 1:
        raise ShapeError(f"the indices of reduceat must have one dimension, not shape {starts.shape}")
    if not starts.size:
        return starts, 0
    if isinstance(indices, np.ndarray | range) or (
        isinstance(indices, list | tuple) and not any(issubclass(each, DeviceArray) for each in set(map(type, indices)))
    ):
        host = np.asarray(indices, INT64)
        extremes, longest = (int(host.min()), int(host.max())), int(np.diff(host, append=length).max())
    else:
        extremes = primitives.value_range(starts)
    for index in extremes:
        if not 0 <= index < length:
            raise IndexingError(f"index {index} out-of-bounds in {op.name}.reduceat [0, {length})")
    return starts, longest


def _reduce_in_order(
    op: Op, a: DeviceArray, axis: int, dtype: DType, initial: DeviceArray | None, mask: DeviceArray | None
) -> DeviceArray:
    """Return a new array in which ``axis`` has length one."""
    rest = narrow(a, axis, 1, None) if initial is None else a
    if mask is not None and kind(dtype) in "iu":
        rest = apply(OPS["where"], (mask, rest, 0))
    if initial is not None and not a.shape[axis]:
        return apply(OPS["where"], (True, initial, primitives.reduce(SUM, a, (axis,), dtype, True)))
    if op.name == "subtract" and kind(dtype) in "iu":
        first = narrow(a, axis, 0, 1) if initial is None else initial
        return apply(op, (first, primitives.reduce(SUM, rest, (axis,), dtype, True)))
    check_exponents(op, rest)
    # NumPy keeps its running value wide only along the axis that it visits fastest.
    order = memory_order(a.shape, [a._layout])
    fastest = [each for each in order if a.shape[each] > 1][-1:] == [axis]
    wide = _accumulator(op, dtype) if fastest and mask is None else dtype
    arrays = [_rows(a if wide == dtype else asarray(a, wide), order, axis)]
    if initial is not None:
        arrays += [asarray(initial, wide)] if mask is None else [initial, _rows(mask, order, axis)]
    return asarray(_fold(REDUCE_IN_ORDER, arrays, (Step(op, wide),), with_length(a.shape, axis, 1), order, axis), dtype)


def _rows(a: DeviceArray, order: Sequence[int], axis: int) -> DeviceArray:
    """Return the array as a fold takes it. If it is dense, with its axes in this order in memory, that is a view."""
    place = order.index(axis)
    outer, inner = (math.prod(a.shape[each] for each in part) for part in (order[:place], order[place + 1 :]))
    return reshape(asarray(transpose(a, order), order="C"), (outer, a.shape[axis], inner))


def _fold(
    procedure: Procedure,
    arrays: list[DeviceArray],
    settings: tuple[Any, ...],
    shape: Shape,
    order: Sequence[int],
    axis: int,
) -> DeviceArray:
    """Run a procedure on what ``_rows`` made, and return its result in ``shape``."""
    engine, dtype = arrays[0]._layout.engine, settings[0].dtype
    outer, _, inner = arrays[0].shape
    result = primitives.call(
        procedure, check_fits(intern(engine, dtype, (outer, shape[axis], inner))), arrays, *settings
    )
    return relabel(result, intern(engine, dtype, shape, dense_strides(shape, order)))
