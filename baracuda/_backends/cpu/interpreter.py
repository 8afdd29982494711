"""Running one entry through NumPy: the CPU's way with small work, and with all work where there is no compiler."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._backends.protocol import Direct
from baracuda._compiler.site import Kind, Site, Source
from baracuda._ops.reductions import SUM
from baracuda.dtypes import DType, from_argument, kind

# NumPy sums pairwise only along the axis that is fastest in memory, and then only beyond this length.
_PAIRWISE_BLOCK = 128


def interpret(site: Site) -> Direct:
    views = [
        (layout.shape, layout.dtype, tuple(stride * layout.dtype.itemsize for stride in layout.strides))
        for layout in (site.out, *site.layouts)
    ]
    compute = _KINDS[site.kind]

    @np.errstate(all="ignore")
    def run(blocks: Sequence[Any], offsets: Sequence[int], scalars: Sequence[Any], scratch: int) -> None:
        out, *arrays = [
            np.ndarray(shape, dtype, block.array, offset, strides)
            for (shape, dtype, strides), block, offset in zip(views, blocks, offsets, strict=True)
        ]
        next_array, next_scalar = iter(arrays), iter(scalars)
        operands: list[Any] = []
        for source, dtype, value in site.inputs:
            if source is Source.ARRAY:
                operands.append(_cast(next(next_array), dtype))
            elif source is Source.POSITION:
                operands.append(np.arange(site.work, dtype=dtype).reshape(site.shape))
            else:
                operands.append(from_argument(next(next_scalar) if source is Source.SCALAR else value, dtype))
        compute(site, out, *operands)

    return Direct(run)


def _cast(array: Any, dtype: DType) -> Any:
    if array.dtype == dtype:
        return array
    if kind(array.dtype) == "c" and kind(dtype) not in "cb":
        array = array.real
    return array.astype(dtype)


def _map(site: Site, out: np.ndarray, *operands: Any) -> None:
    if site.detail:
        operands = (np.roll(operands[0], site.detail, tuple(range(out.ndim))),)
    if site.result == out.dtype:
        site.op.twin(*operands, out=out)
    else:
        result = np.empty(out.shape, site.result)
        site.op.twin(*operands, out=result)
        out[...] = _cast(result, out.dtype)


def _reduce(site: Site, out: np.ndarray, values: np.ndarray) -> None:
    axes = site.detail
    length = math.prod(values.shape[axis] for axis in axes)
    if site.op.positional or (site.op is SUM and kind(values.dtype) in "fc" and length > _PAIRWISE_BLOCK):
        if not site.op.positional:
            axes = sorted(axes, key=lambda axis: -abs(values.strides[axis]))
        rows = np.ascontiguousarray(np.moveaxis(values, axes, range(-len(axes), 0))).reshape(-1, length)
        out[...] = (site.op.twin(rows, axis=1) if site.op.positional else rows.sum(axis=1)).reshape(out.shape)
    else:
        site.op.twin.reduce(values, axes, values.dtype, out, True)


def _scan(site: Site, out: np.ndarray, values: np.ndarray) -> None:
    out[...] = site.op.twin.accumulate(values, site.detail, values.dtype)


def _subscript(array: np.ndarray, shape: tuple[int, ...], indices: Sequence[Any]) -> tuple[Any, ...]:
    """Return the index that picks ``array[i, j, ..., indices[0][i, j, ...], ...]`` for each place in ``shape``."""
    grid = [
        np.arange(n).reshape((n,) + (1,) * (len(shape) - axis - 1)) if array.strides[axis] and n > 1 else 0
        for axis, n in enumerate(shape)
    ]
    return (*grid, *indices)


def _gather(site: Site, out: np.ndarray, source: np.ndarray, *indices: np.ndarray) -> None:
    out[...] = source[_subscript(source, site.shape, indices)]


def _scatter(site: Site, out: np.ndarray, value: Any, condition: Any, *indices: np.ndarray) -> None:
    # Flat, so that the order of the writes is that of the loop, whatever the layouts.
    chosen = np.broadcast_to(condition, site.shape)
    value, *subscript = (
        np.broadcast_to(each, site.shape)[chosen] for each in (value, *_subscript(out, site.shape, indices))
    )
    if site.op is None:
        out[tuple(subscript)] = value
    else:
        site.op.twin.at(out, tuple(subscript), value)


def _compress(site: Site, out: np.ndarray, values: np.ndarray, condition: np.ndarray) -> None:
    out[...] = values[condition]


def _call(site: Site, out: np.ndarray, *operands: np.ndarray) -> None:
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
