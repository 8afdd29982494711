"""Turning what the device returned into what the user's code is to have."""

from typing import Any

import numpy as np

from baracuda._array.core import SCALAR, DeviceArray
from baracuda._standin import policy
from baracuda._standin.array import StandIn, over
from baracuda._standin.containers import ATOMS
from baracuda._standin.storage import Storage

# NumPy does not export the named tuples that its functions return.
_NUMPYS_TUPLES = {
    name: getattr(module, name)
    for module in (getattr(np.linalg, "_linalg", None), getattr(np.lib, "_arraysetops_impl", None))
    for name in dir(module)
    if name.endswith("Result")
}


def from_device(value: Any, operands: list[StandIn], spent: int = 0, fresh: dict[int, Storage] | None = None) -> Any:
    """``spent`` is the count of small operations that a new array starts with. ``fresh`` has those made so far."""
    if isinstance(value, DeviceArray):
        return _from_array(value, operands, spent, {} if fresh is None else fresh)
    cls = type(value)
    if cls in ATOMS or isinstance(value, np.dtype | type):
        return value
    if cls is not list and not isinstance(value, tuple):
        raise NotImplementedError(f"the device gives a {cls.__name__}")
    fresh = {} if fresh is None else fresh  # two results may be views of one new buffer
    items = [from_device(each, operands, spent, fresh) for each in value]
    return items if cls is list else tuple.__new__(_NUMPYS_TUPLES.get(cls.__name__, cls), items)


def _from_array(array: DeviceArray, operands: list[StandIn], spent: int, fresh: dict[int, Storage]) -> Any:
    if array._flags & SCALAR:
        return array.get()[()]
    for operand in operands:
        if operand._array is array:
            return operand
    whole = array if array._base is None else array._base
    for operand in operands:
        if operand._storage.whole is whole:
            return operand._view(array, operand._token)
    if array.dtype not in policy.DTYPES or not array.ndim:
        return array.get()
    place = fresh.get(id(whole))
    if place is None:
        place = fresh[id(whole)] = Storage(whole)
        place.spent = spent
    return over(array, place)
