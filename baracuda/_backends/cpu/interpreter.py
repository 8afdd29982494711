"""Running one entry through NumPy: the CPU's way with small work, and with all work where there is no compiler."""

from __future__ import annotations  # or each closure would build and keep its own

import contextvars
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from baracuda._backends.protocol import Direct
from baracuda._compiler.site import Kind, Site, Source
from baracuda._ops.reductions import SUM
from baracuda.dtypes import DType, from_argument, kind

# NumPy sums pairwise only along the axis that is fastest in memory, and then only beyond this length.
_PAIRWISE_BLOCK = 128
_MOST_INDEXED = 32  # with more axes, ufunc.at crashes
# Entering ``np.errstate`` takes longer than a small ufunc does, and running in a context that has it set takes no time.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")
_view: Any = np.ndarray
_BYTES = attrgetter("array")


def interpret(site: Site) -> Direct:
    layouts = (site.out, *site.layouts)
    shapes, dtypes = [each.shape for each in layouts], [each.dtype for each in layouts]
    strides = [tuple([stride * each.dtype.itemsize for stride in each.strides]) for each in layouts]
    # The inputs that are more than a view: their places, and what they are.
    given = iter(dtypes[1:])
    others = [
        (place, *each)
        for place, each in enumerate(site.inputs)
        if each.source is not Source.ARRAY or next(given) != each.dtype
    ]
    plain = site.kind is Kind.MAP and not site.detail and _stores_directly(site)
    compute = site.op.twin if plain else partial(_KINDS[site.kind], site)

    def run(blocks: Sequence[Any], offsets: Sequence[int], scalars: Sequence[Any], scratch: int) -> None:
        out, *operands = map(_view, shapes, dtypes, map(_BYTES, blocks), offsets, strides)
        used = 0
        for place, source, dtype, value in others:
            if source is Source.SCALAR:
                operands.insert(place, from_argument(scalars[used], dtype))
                used += 1
            elif source is Source.ARRAY:
                operands[place] = _cast(operands[place], dtype)
            elif source is Source.POSITION:
                operands.insert(place, np.arange(site.work, dtype=dtype).reshape(site.shape))
            else:
                operands.insert(place, from_argument(value, dtype))
        compute(*operands, out=out)

    quietly: Any = _QUIET.copy().run
    # A call may run users' code, which keeps their context.
    return Direct(np.errstate(all="ignore")(run) if site.kind is Kind.CALL else partial(quietly, run))


def _stores_directly(site: Site) -> bool:
    """NumPy rounds a lone complex product differently from all others, if it overwrites one of its operands."""
    return site.result == site.out.dtype and (site.work > 1 or site.result.kind != "c")


def _cast(array: Any, dtype: DType) -> Any:
    if array.dtype == dtype:
        return array
    if kind(array.dtype) == "c" and kind(dtype) not in "cb":
        array = array.real
    return array.astype(dtype)


def _map(site: Site, *operands: Any, out: np.ndarray) -> None:
    if site.detail:
        (rolled,) = operands
        for axis, shift in enumerate(site.detail):
            if shift:  # np.roll takes five times as long
                before = (slice(None),) * axis
                rolled = np.concatenate((rolled[*before, -shift:], rolled[*before, :-shift]), axis)
        operands = (rolled,)
    if _stores_directly(site):
        site.op.twin(*operands, out=out)
    else:
        result = np.empty(out.shape, site.result)
        site.op.twin(*operands, out=result)
        out[...] = _cast(result, out.dtype)


def _reduce(site: Site, values: np.ndarray, out: np.ndarray) -> None:
    axes = site.detail
    length = values.size // out.size
    by_rows = not isinstance(site.op.twin, np.ufunc)
    if by_rows or (site.op is SUM and kind(values.dtype) in "fc" and length > _PAIRWISE_BLOCK):
        if values.ndim > 1:
            if not site.op.positional:
                axes = sorted(axes, key=lambda axis: -abs(values.strides[axis]))
            values = values.transpose([*[axis for axis in range(values.ndim) if axis not in axes], *axes])
        rows = np.ascontiguousarray(values).reshape(-1, length)
        out[...] = (site.op.twin(rows, axis=1) if by_rows else np.add.reduce(rows, 1)).reshape(out.shape)
    elif values.ndim > 1 and min(values.strides) < 0:  # given ``out``, NumPy 2.1 can start from the wrong elements
        out[...] = site.op.twin.reduce(values, axes, values.dtype, None, True)
    else:
        site.op.twin.reduce(values, axes, values.dtype, out, True)


def _scan(site: Site, values: np.ndarray, out: np.ndarray) -> None:
    out[...] = site.op.twin.accumulate(values, site.detail, values.dtype)


def _subscripted(array: np.ndarray, shape: tuple[int, ...], indices: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """Return a view, and an index that picks ``array[i, j, ..., indices[0][i, j, ...], ...]`` all over ``shape``."""
    grid = [
        np.arange(n).reshape((n,) + (1,) * (len(shape) - axis - 1)) if array.strides[axis] and n > 1 else 0
        for axis, n in enumerate(shape)
    ]
    subscript = (*grid, *indices)
    if array.ndim <= _MOST_INDEXED:
        return array, subscript
    kept = [axis for axis, n in enumerate(array.shape) if n > 1 and array.strides[axis]] or [array.ndim - 1]
    view = array[tuple(slice(None) if axis in kept else 0 for axis in range(array.ndim))]
    return view, tuple(subscript[axis] for axis in kept)


def _gather(site: Site, source: np.ndarray, *indices: np.ndarray, out: np.ndarray) -> None:
    source, subscript = _subscripted(source, site.shape, indices)
    out[...] = source[subscript]


def _scatter(site: Site, value: Any, condition: Any, *indices: np.ndarray, out: np.ndarray) -> None:
    # Flat, so that the order of the writes is that of the loop, whatever the layouts.
    chosen = np.broadcast_to(condition, site.shape)
    out, subscript = _subscripted(out, site.shape, indices)
    value, *subscript = (np.broadcast_to(each, site.shape)[chosen] for each in (value, *subscript))
    if site.op is None:
        out[tuple(subscript)] = value
    else:
        site.op.twin.at(out, tuple(subscript), value)


def _compress(site: Site, values: np.ndarray, condition: np.ndarray, out: np.ndarray) -> None:
    out[...] = values[condition]


def _call(site: Site, *operands: np.ndarray, out: np.ndarray) -> None:
    site.op.on_host(out, *operands, *site.detail)


_KINDS: dict[Kind, Callable[..., None]] = {
    Kind.MAP: _map,
    Kind.REDUCE: _reduce,
    Kind.SCAN: _scan,
    Kind.GATHER: _gather,
    Kind.SCATTER: _scatter,
    Kind.COMPRESS: _compress,
    Kind.CALL: _call,
}
