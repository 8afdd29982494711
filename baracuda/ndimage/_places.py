"""The places of an array's elements, and what a table holds at such places."""

from baracuda._array import primitives
from baracuda._array.core import DeviceArray


def coordinates(like: DeviceArray, axis: int) -> DeviceArray:
    """Return the indices along an axis, which broadcast to the array."""
    return primitives.positions(like._layout.engine, (like.shape[axis],) + (1,) * (like.ndim - axis - 1))


def take(table: DeviceArray, slots: DeviceArray) -> DeviceArray:
    """Index a vector with slots that are known to be in range."""
    return primitives.gather(table._view(table._layout.broadcast((*slots.shape, table.size))), (slots,))
