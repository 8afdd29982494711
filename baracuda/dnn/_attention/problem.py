"""Checking attention's arguments, and bringing them to four axes: the batch, the heads, the rows and the columns."""

import functools
import math
from typing import NamedTuple

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.primitives import accumulator
from baracuda._compiler.layout import Layout, Shape, broadcast_shapes, dense_strides, intern
from baracuda._ops.reductions import SUM
from baracuda._routines.arguments import CACHE_SIZE, check_fits
from baracuda._routines.manipulation import broadcast_to
from baracuda.dtypes import BOOL, FLOAT32
from baracuda.errors import DTypeError, ShapeError


class Attention(NamedTuple):
    """The key and value have as many heads as each other, and the mask may have length 1 along any axis."""

    query: DeviceArray
    key: DeviceArray
    value: DeviceArray
    mask: DeviceArray | None
    result: Layout
    scale: float
    is_causal: bool
    dropout_p: float
    seed: DeviceArray | None
    tf32: bool


class Spread(NamedTuple):
    """How an argument gets four axes: it is reshaped to ``split``, broadcast to ``repeated``, and reshaped again."""

    given: Shape
    split: Shape
    repeated: Shape
    merged: Shape

    def of(self, x: DeviceArray) -> DeviceArray:
        if self.given == self.merged:
            return x
        if self.split != self.repeated:
            x = broadcast_to(x.reshape(self.split), self.repeated)
        return x.reshape(self.merged)

    def gradient(self, grad: DeviceArray) -> DeviceArray:
        if self.given == self.merged:
            return grad
        if self.split != self.repeated:
            grad = summed_to(grad.reshape(self.repeated), self.split)
        return grad.reshape(self.given)


def summed_to(x: DeviceArray, shape: Shape) -> DeviceArray:
    """Sum along the axes where ``shape`` has length 1."""
    axes = tuple([axis for axis, n in enumerate(shape) if n != x.shape[axis]])
    return primitives.reduce(SUM, x, axes, accumulator(x.dtype), True) if axes else x


class Shapes(NamedTuple):
    spreads: tuple[Spread, ...]  # of the query, the key, the value and any mask
    result: Shape


@functools.lru_cache(CACHE_SIZE)
def shapes(query: Layout, key: Layout, value: Layout, mask: Layout | None, enable_gqa: bool) -> Shapes:
    """Raise the error for arguments that do not fit together."""
    q, k, v = query.shape, key.shape, value.shape
    given = f"query has shape {q}, key {k} and value {v}"
    if min(map(len, (q, k, v))) < 2 + enable_gqa:
        raise ShapeError(f"each must end in the axes ({'heads, ' * enable_gqa}length, features), but {given}")
    if q[-1] != k[-1] or k[-2] != v[-2]:
        raise ShapeError(f"the key must have the query's features and the value's length, but {given}")
    counts = [shape[-3] if len(shape) > 2 else 1 for shape in (q, k, v)]
    if enable_gqa and any(n != counts[0] and (not n or counts[0] % n) for n in counts):
        raise ShapeError(f"the query's heads must be a multiple of the key's and the value's, but {given}")
    try:
        leading = broadcast_shapes([q[:-2], *[(*each[:-3], 1) if enable_gqa else each[:-2] for each in (k, v)]])
    except ShapeError:
        raise ShapeError(f"the leading axes must broadcast, but {given}. For grouped heads, pass enable_gqa") from None
    batch, heads = leading[:-1], leading[-1] if leading else 1
    shared = math.lcm(*counts[1:])
    spreads = [_spread(q, batch, heads), _spread(k, batch, shared), _spread(v, batch, shared)]
    if mask is not None:
        if mask.dtype not in (BOOL, FLOAT32, query.dtype):
            raise DTypeError(f"attn_mask must be bool, float32 or the query's {query.dtype}, not {mask.dtype}")
        scores, m = (*leading, q[-2], k[-2]), mask.shape
        if len(m) > len(scores) or any(n not in (1, wanted) for n, wanted in zip(m[::-1], scores[::-1], strict=False)):
            raise ShapeError(f"attn_mask must broadcast to the scores' shape {scores}, and has shape {m}")
        spreads.append(_spread(m, (1,) * len(batch) if math.prod(m[:-3]) == 1 else batch, m[-3] if len(m) > 2 else 1))
    result = (*leading, q[-2], v[-1])
    check_fits(intern(query.engine, query.dtype, result))
    return Shapes(tuple(spreads), result)


def _spread(given: Shape, batch: Shape, heads: int) -> Spread:
    *own_batch, own_heads, rows, columns = (1,) * (len(batch) + 3 - len(given)) + given
    repeated = (*batch, own_heads, heads // own_heads if own_heads else 1, rows, columns)
    return Spread(given, (*own_batch, own_heads, 1, rows, columns), repeated, (math.prod(batch), heads, rows, columns))


@functools.lru_cache(CACHE_SIZE)
def dense_like(layout: Layout, columns: int) -> Layout:
    """Return a layout with contiguous rows of this width, and the other axes in the order in which they lie.

    So the result for a transposed (batch, length, heads, features) can be transposed back with no copy.
    """
    shape, strides = (*layout.shape[:3], columns), layout.strides
    order = sorted(range(3), key=lambda axis: -abs(strides[axis]) if strides[axis] and shape[axis] > 1 else -math.inf)
    return intern(layout.engine, layout.dtype, shape, dense_strides(shape, (*order, 3)))
