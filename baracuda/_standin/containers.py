"""Finding stand-ins among a call's arguments, in lists, tuples and dicts too."""

import operator
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from sys import getrefcount
from typing import Any

import numpy as np

from baracuda._standin import policy
from baracuda._standin.array import StandIn

NUMBERS = frozenset((bool, int, float, complex, *(np.dtype(code).type for code in policy.TYPE_CODES)))
SIMPLE = NUMBERS | {type(None), type(...), slice, range}  # what the device takes as NumPy does, whatever its value
ATOMS = SIMPLE | {str, bytes}

_DICTS = frozenset((dict, OrderedDict, defaultdict))
_MAX_DEPTH = 4
# A longer container is judged by its ends, so that passing one takes no time. A stand-in that is missed still works
# wherever an array-like does.
_MAX_SEARCHED = 64
_MAX_LOANS = 256

_loans: dict[int, tuple[weakref.ref[np.ndarray], weakref.ref[StandIn]]] = {}


def _is_container(value: Any) -> bool:
    cls = type(value)
    return cls is list or cls is tuple or cls in _DICTS or (issubclass(cls, tuple) and hasattr(cls, "_make"))


def holds_stand_in(value: Any, depth: int = _MAX_DEPTH) -> bool:
    if type(value) is StandIn:
        return True
    if type(value) in ATOMS or not depth or not _is_container(value):
        return False
    items = value.values() if type(value) in _DICTS else value
    if len(items) > _MAX_SEARCHED:
        items = next(iter(items)), next(reversed(items))
    for item in items:  # noqa: SIM110 (this is on the path of every call, and a generator is slower)
        if type(item) not in ATOMS and holds_stand_in(item, depth - 1):
            return True
    return False


def replaced(value: Any, convert: Callable[[StandIn], Any], in_place: bool = False, depth: int = _MAX_DEPTH) -> Any:
    """Return ``value`` with its stand-ins converted. With ``in_place``, a list or dict stays the same object."""
    cls = type(value)
    if cls is StandIn:
        return convert(value)
    if cls in ATOMS or not holds_stand_in(value, depth):
        return value
    if cls in _DICTS:
        entries = {key: replaced(each, convert, in_place, depth - 1) for key, each in value.items()}
        if in_place:
            value.update(entries)
        return value if in_place else entries
    items = [replaced(each, convert, in_place, depth - 1) for each in value]
    if cls is list and in_place:
        value[:] = items
        return value
    return items if cls is list else tuple.__new__(cls, items)


def lent(value: Any) -> Any:
    """Return ``value`` as a library is to have it. The library may keep a list, or change it."""
    return replaced(value, _loan, in_place=True)


def borrowing(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], Any]:
    """Return a library's call, after which the lists and dicts that it has not kept get their stand-ins back.

    Otherwise saving a dict of weights once would leave them on the host for good, and ``arrays[0] is x`` would fail.
    """
    holders = list(_holders((*args, *kwargs.values()), _MAX_DEPTH))
    loans: dict[int, tuple[np.ndarray, StandIn]] = {}
    counts: list[int] = []

    def loan(array: StandIn) -> np.ndarray:
        real = _loan(array)
        loans[id(real)] = real, array
        return real

    def count(call: Callable[[], Any]) -> Callable[[], Any]:
        counts.extend(map(getrefcount, holders))
        return call

    def restore(result: Any) -> Any:
        for holder in holders if counts == list(map(getrefcount, holders)) else ():
            if not isinstance(holder, tuple):
                for place, item in list(holder.items() if type(holder) in _DICTS else enumerate(holder)):
                    if id(item) in loans:
                        holder[place] = loans[id(item)][1]
        return result

    convert = partial(replaced, convert=loan, in_place=True)
    call = partial(function, *map(convert, args), **{key: convert(value) for key, value in kwargs.items()})
    # This is ``restore(count(call)())``, with no frame between the library and its caller, whose variables it may read.
    return map(restore, map(operator.call, map(count, [call]))).__next__ if holders else call


def _holders(values: Iterable[Any], depth: int) -> Iterator[Any]:
    for value in values:
        if type(value) is not StandIn and holds_stand_in(value, depth):
            yield value
            yield from _holders(value.values() if type(value) in _DICTS else value, depth - 1)


def _loan(array: StandIn) -> np.ndarray:
    real = array._lend()
    if len(_loans) >= _MAX_LOANS:
        _loans.clear()
    _loans[id(real)] = weakref.ref(real), weakref.ref(array)
    return real


def returned(real: np.ndarray) -> Any:
    """Return the stand-in that was lately lent as this very ndarray, so that ``f(x) is x`` holds; or the ndarray."""
    loan = _loans.get(id(real))
    array = loan[1]() if loan is not None and loan[0]() is real else None
    return real if array is None or (array.shape, array.dtype) != (real.shape, real.dtype) else array


def collect(values: Any, arrays: list[Any], depth: int = _MAX_DEPTH) -> bool:
    """Add the arrays among ``values`` to a list, and return whether the device would understand all the rest."""
    plain = True
    for value in values:
        cls = type(value)
        if cls in SIMPLE:
            continue
        if cls is StandIn:
            arrays.append(value)
        elif cls is np.ndarray:
            arrays.append(value)
            plain &= value.dtype in policy.DTYPES
        elif cls is list or cls is tuple:
            if len(value) > _MAX_SEARCHED and not holds_stand_in(value):
                value = value[0], value[-1]
            plain &= bool(depth) and collect(value, arrays, depth - 1)
        elif cls is str:
            plain &= not value.startswith(">")  # a dtype in the other byte order
        elif cls is type:
            plain &= value in NUMBERS
        else:
            plain &= issubclass(cls, np.dtype) and value in policy.DTYPES and value.metadata is None
    return plain
