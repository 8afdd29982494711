"""Matrices that are laid out from vectors or from blocks."""

from typing import Any

import numpy as np

from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import full
from baracuda._compiler.layout import broadcast_shapes, intern
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import as_array, as_arrays
from baracuda._routines.creation import zeros_like
from baracuda._routines.data_types import result_type
from baracuda._routines.joining import concatenate
from baracuda._routines.manipulation import atleast_1d, atleast_2d, broadcast_to
from baracuda.solver._arguments import fresh
from baracuda.solver._stacks import unfilled


def _along_antidiagonals(column: DeviceArray, row: DeviceArray) -> DeviceArray:
    """Return a view of Hankel matrices with this first column, and this last row but for its first element."""
    batch = broadcast_shapes((column.shape[:-1], row.shape[:-1]))
    shape = (*batch, column.shape[-1], row.shape[-1])
    values = concatenate([broadcast_to(each, (*batch, each.shape[-1])) for each in (column, row[..., 1:])], -1)
    if 0 in shape:
        return unfilled(values, shape, values.dtype)
    strides = values._layout.strides
    return values._view(values._layout.restride(shape, (*strides, strides[-1])), flags=READ_ONLY)


def toeplitz(c: Any, r: Any = None) -> DeviceArray:
    """Return matrices with constant diagonals, from the first column and row. ``r`` is by default ``conj(c)``.

    >>> toeplitz([1, 2], [0, 3, 4]).tolist()
    [[1, 3, 4], [2, 1, 3]]
    """
    c, *rows = map(atleast_1d, as_arrays(c) if r is None else as_arrays(c, r))
    row = rows[0] if rows else c.conj() if c.dtype.kind == "c" else c
    return fresh(_along_antidiagonals(c[..., ::-1], row)[..., ::-1, :])


def hankel(c: Any, r: Any = None) -> DeviceArray:
    """Return matrices with constant antidiagonals, from the first column and the last row (by default, zeros)."""
    c, *rows = map(atleast_1d, as_arrays(c) if r is None else as_arrays(c, r))
    return fresh(_along_antidiagonals(c, rows[0] if rows else zeros_like(c)))


def circulant(c: Any) -> DeviceArray:
    """Return matrices whose first column is ``c``, and in which each other is the one before it, rolled down."""
    c = atleast_1d(as_array(c))
    return toeplitz(c, concatenate((c[..., :1], c[..., :0:-1]), -1))


def block_diag(*arrs: Any) -> DeviceArray:
    """Return the blocks along a diagonal, among zeros. A vector counts as a row, and stacks broadcast."""
    blocks = [atleast_2d(each) for each in as_arrays(*arrs or [np.empty(0)])]
    batch = broadcast_shapes([each.shape[:-2] for each in blocks])
    shape = (*batch, *(sum(each.shape[axis] for each in blocks) for axis in (-2, -1)))
    result = full(check_fits(intern(blocks[0]._layout.engine, result_type(*blocks), shape)), 0)
    top = left = 0
    for block in blocks:
        rows, columns = block.shape[-2:]
        result[..., top : top + rows, left : left + columns] = block
        top, left = top + rows, left + columns
    return result
