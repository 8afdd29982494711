"""Reading and writing an array of any layout by flat positions, which count its elements in C order."""

from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.advanced_indexing import unravel
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import assign, full
from baracuda._array.operands import common_engine
from baracuda._compiler.layout import Shape, intern
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.index_arguments import as_numbers
from baracuda._routines.manipulation import narrow, reshape, view_strides
from baracuda._routines.searching import pick
from baracuda.dtypes import INT64


def flat_view(a: DeviceArray) -> DeviceArray | None:
    """Return the elements along one axis, if a stride can walk them."""
    layout = a._layout
    strides = (1,) if layout.c_contiguous else view_strides(layout.shape, layout.strides, (layout.size,))
    return None if strides is None else a._view(layout.restride((layout.size,), strides))


def _addressed(a: DeviceArray, positions: DeviceArray) -> tuple[DeviceArray, list[DeviceArray]]:
    """Return the array and the indices as a gather or scatter takes them."""
    vector = flat_view(a)
    if vector is None:
        indices = unravel(cast(positions, INT64, copy=False), a.shape)
    else:
        a, indices = vector, [positions]
    return a._view(a._layout.restride(positions.shape + a.shape, (0,) * positions.ndim + a._layout.strides)), indices


def read_flat(a: DeviceArray, positions: DeviceArray) -> DeviceArray:
    """Return the elements at positions that are in range."""
    return primitives.gather(*_addressed(a, positions))


def write_flat(a: DeviceArray, positions: DeviceArray, values: DeviceArray, unique: bool = False) -> None:
    """Write a vector that is not empty, repeated as needed, to positions that are in range."""
    positions = reshape(positions, -1)
    primitives.scatter(*_addressed(a, positions), cycle(values, positions.shape), unique=unique)


def fill_cyclically(a: DeviceArray, values: DeviceArray) -> None:
    """Write a vector that is not empty, repeated as needed, to every element in turn."""
    assign(a, cycle(values, a.shape))


def as_values(values: Any, target: DeviceArray) -> DeviceArray:
    """Return what is to be written to ``target`` as a vector of its dtype."""
    engine, dtype = target._layout.engine, target.dtype
    values = as_numbers(values, dtype)
    if isinstance(values, np.ndarray) and values.size == 1:
        return full(intern(engine, dtype, (1,)), values.ravel()[0])
    values = as_array(values, engine)
    common_engine((target, values))
    return reshape(cast(values, dtype, copy=False), -1)


def cycle(values: DeviceArray, shape: Shape) -> DeviceArray:
    """Return what broadcasts to ``shape``, in which a vector that is not empty repeats in C order."""
    layout = values._layout
    if layout.size == 1:
        return values._view(layout.restride((), ()), flags=READ_ONLY)
    size = intern(layout.engine, layout.dtype, shape).size
    if layout.size >= size:
        return reshape(narrow(values, 0, 0, size), shape)
    return pick(values, primitives.positions(layout.engine, shape) % layout.size)
