"""Integers that are on the device, as keys (``x[x.argmax()]``) and as values, with as few waits as possible.

One element is gathered or scattered if the integers are certain to be in range. A view needs their values, which are
read once.
"""

from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.basic_keys import locate
from baracuda._array.core import SCALAR, DeviceArray, record
from baracuda._array.data_errors import is_captured, raise_if
from baracuda._array.operands import PYTHON_SCALARS, stamp
from baracuda._array.reach import fits, pass_on_reach
from baracuda._array.transfer import read_item
from baracuda._compiler.layout import Layout
from baracuda.dtypes import UINT64, DType, to_argument
from baracuda.errors import RangeError

_ALL = slice(None)


def read_index(scalar: DeviceArray) -> int:
    """Return the value of a 0-d array of integers. This waits, unless it is unchanged since last time."""
    value = _value_seen(scalar)
    if value is None:
        state, value = stamp(scalar), read_item(scalar)
        scalar._buffer.seen = state, value
    return value


def _value_seen(scalar: DeviceArray) -> int | None:
    seen = getattr(scalar._buffer, "seen", None)
    return seen[1] if seen and seen[0] and seen[0] == stamp(scalar) else None


def may_overflow(value: DeviceArray, dtype: DType) -> bool:
    """Whether storing this needs a check. NumPy refuses an integer scalar that signed integers cannot hold."""
    own = value._layout.dtype
    if not value._flags & SCALAR or dtype.kind != "i" or own.kind not in "iu" or np.can_cast(own, dtype):
        return False
    return own == UINT64 or not fits(value, 1 << (8 * dtype.itemsize - 1))


def check_no_overflow(values: DeviceArray, dtype: DType) -> None:
    """Raise unless signed integers of this dtype hold all of these. This waits."""
    if is_captured(values):
        outside = (values < np.iinfo(dtype).min) | (values > np.iinfo(dtype).max)
        raise_if(outside.any(), RangeError(f"an integer is out of bounds for {dtype}"))
    else:
        for each in primitives.value_range(values) if values.ndim else (read_index(values),):
            to_argument(each, dtype)


def gather_element(array: DeviceArray, key: tuple[Any, ...]) -> DeviceArray | None:
    """Return the element that a key of integers picks, or None if they must be read first."""
    if (found := _split(array, key)) is None:
        return None
    view, offset, indices = found
    layouts, buffers, offsets = [view], [array._buffer], [0, offset]
    for each in indices:
        layouts.append(each._layout)
        buffers.append(each._buffer)
        offsets.append(each._offset)
    element = record(primitives.gather_site(*layouts), tuple(buffers), tuple(offsets), ())
    return pass_on_reach(array, element) if view.dtype.kind == "i" else element


def scatter_element(array: DeviceArray, key: tuple[Any, ...], value: Any) -> bool:
    """Record the writing of that element, if neither the key nor the value needs more checks; return whether."""
    plain = type(value) in PYTHON_SCALARS or (type(value) is DeviceArray and not value._layout.shape)
    if not plain or (found := _split(array, key)) is None:
        return False
    if type(value) is DeviceArray and may_overflow(value, array._layout.dtype):
        check_no_overflow(value, array._layout.dtype)
    primitives.scatter(array._view(found[0], found[1]), found[2], value, unique=True)
    return True


def _split(array: DeviceArray, key: tuple[Any, ...]) -> tuple[Layout, int, list[DeviceArray]] | None:
    """Return the layout and offset of the view that the key's ints pick, and its other items."""
    layout = array._layout
    if len(key) != len(layout.shape) or layout.engine.capture is not None:
        return None
    basic, indices = list(key), []
    for axis, item in enumerate(key):
        if type(item) is not int:
            if item._layout.engine is not layout.engine or _value_seen(item) is not None:
                return None
            if not fits(item, layout.shape[axis]):
                return None
            basic[axis] = _ALL
            indices.append(item)
    place = locate(layout, array._offset, tuple(basic) if len(basic) > 1 else basic[0])
    return None if place is None else (place[0], place[1], indices)
