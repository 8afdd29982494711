"""Products in which an operand has more than two axes. A stack of sparse matrices is a block-diagonal one."""

import math
from collections.abc import Callable
from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import Shape, broadcast_shapes
from baracuda._routines.manipulation import broadcast_to, moveaxis
from baracuda.dtypes import INT64
from baracuda.errors import ShapeError
from baracuda.sparse._coordinates import filled, unraveled
from baracuda.sparse._formats import coo_array, sparray
from baracuda.sparse._launching import packed


def _block_diagonal(a: sparray, batch: Shape) -> sparray:
    """Return the matrix with those of ``a``, broadcast to ``batch``, down its diagonal."""
    (*own, rows, columns), values = a._entries()
    shape = tuple(math.prod(batch) * n for n in a.shape[-2:])
    if max(shape) >= 1 << 63:
        raise ShapeError(f"a stack of {batch} matrices of shape {a.shape[-2:]} has too many rows or columns to count")
    block, extra = filled(values, values.shape, 0, INT64), len(batch) - len(own)
    for axis, n in enumerate(batch):
        if axis >= extra and a.shape[axis - extra] == n:
            block = block * n + own[axis - extra]
        else:
            block = block * n + primitives.positions(values._layout.engine, (n,) + (1,) * block.ndim)
    values = packed(broadcast_to(values, block.shape), a.dtype, False).reshape(-1)
    coords = [
        packed(block * n + each, INT64).reshape(-1) for n, each in zip(a.shape[-2:], (rows, columns), strict=True)
    ]
    return coo_array._trusted(values, tuple(coords), shape)


def _blocks(product: sparray, batch: Shape, m: int, n: int) -> sparray:
    """Undo ``_block_diagonal``."""
    (rows, columns), values = product._entries()
    coords = (*unraveled(rows, (*batch, m), rows.dtype), columns % max(n, 1))
    return coo_array._trusted(values, coords, (*batch, m, n), canonical=True)


def stacked_product(a: Any, b: Any, multiply: Callable[[Any, Any], Any]) -> Any:
    """Return ``a @ b`` by NumPy's rules, given ``multiply`` for operands of up to two axes."""
    if isinstance(b, DeviceArray) and a.ndim <= 2:
        columns = moveaxis(b, -2, 0)
        rest = columns.shape[1:]
        product = multiply(a, columns.reshape(b.shape[-2], math.prod(rest))).reshape(a.shape[:-1] + rest)
        return moveaxis(product, 0, -2) if a.ndim == 2 else product
    if isinstance(a, DeviceArray) and b.ndim <= 2:
        return multiply(a.reshape(math.prod(a.shape[:-1]), a.shape[-1]), b).reshape(a.shape[:-1] + b.shape[1:])

    batch = broadcast_shapes([a.shape[:-2], b.shape[:-2]])
    shape = batch + a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ())
    a, b = a.reshape(1, a.shape[0]) if a.ndim == 1 else a, b.reshape(b.shape[0], 1) if b.ndim == 1 else b
    count, (m, k), n = math.prod(batch), a.shape[-2:], b.shape[-1]
    if isinstance(b, DeviceArray):
        return multiply(_block_diagonal(a, batch), broadcast_to(b, (*batch, k, n)).reshape(count * k, n)).reshape(shape)
    if isinstance(a, DeviceArray):
        wide = moveaxis(broadcast_to(a, (*batch, m, k)), -2, 0).reshape(m, count * k)
        return moveaxis(multiply(wide, _block_diagonal(b, batch)).reshape(m, *batch, n), 0, -2).reshape(shape)
    return _blocks(multiply(_block_diagonal(a, batch), _block_diagonal(b, batch)), batch, m, n).reshape(shape)
