"""Operators and indexing of stand-ins. Each has a short path for small work on the host and large work on the device.

A short path drops its references to the arrays before it gives way to ``routing``, or they would seem to be lent.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from baracuda._array.core import SCALAR, DeviceArray
from baracuda._standin import catalogue, policy, sizes
from baracuda._standin.array import StandIn, from_host, over
from baracuda._standin.catalogue import Routine
from baracuda._standin.containers import NUMBERS, SIMPLE
from baracuda._standin.routing import run
from baracuda._standin.storage import Storage, lock

Binary = Callable[[Any, Any], Any]

_BASIC = SIMPLE - {bool, np.bool_, range}
# These come before anything is recorded. After any other error, trying a write again might make it twice.
_BAD_ARGUMENTS = (TypeError, ValueError, IndexError, OverflowError)


def _operand(value: Any) -> Any:
    """Return a number or an array as it is now, or None for anything else."""
    cls = type(value)
    if cls is StandIn:
        return value._array if value._token is value._storage.token else value._current()
    return value if cls in NUMBERS or cls is ndarray else None


def _is_small(x: ndarray, y: Any) -> bool:
    if type(y) is not ndarray:
        return type(y) in NUMBERS and x.size < policy.min_size
    return x.size * y.size < policy.min_size or (x.size < policy.min_size and x.shape == y.shape)


def _is_large(x: Any, y: Any) -> bool:
    return (
        type(x) is DeviceArray
        and x._layout.size >= policy.min_size
        and (type(y) is DeviceArray or type(y) in NUMBERS)
        and not policy.wants_floating_errors()
    )


def binary(function: Binary, reflected: bool = False) -> Binary:
    routine = catalogue.for_operator(function)

    def method(a: StandIn, b: Any) -> Any:
        x = a._array if a._token is a._storage.token else a._current()
        y = b if type(b) in NUMBERS else _operand(b)
        if type(x) is ndarray:
            if _is_small(x, y):
                return from_host(function(y, x) if reflected else function(x, y))
        elif _is_large(x, y):
            try:
                result = function(y, x) if reflected else function(x, y)
            except Exception:
                pass
            else:
                a._storage.spent = 0
                if y is not b:
                    b._storage.spent = 0
                return over(result, Storage(result))
        del x, y
        return run(routine, (b, a) if reflected else (a, b), {})

    return method


def in_place(function: Binary) -> Binary:
    routine = catalogue.for_operator(function, in_place=True)

    def method(a: StandIn, b: Any) -> Any:
        with lock:
            x, y = _operand(a), _operand(b)
            if type(x) is ndarray:
                if _is_small(x, y):
                    function(x, y)
                    return a
            elif _is_large(x, y):
                try:
                    function(x, y)
                except _BAD_ARGUMENTS:
                    pass
                else:
                    a._storage.spent = 0
                    return a
            del x, y
        return run(routine, (a, b), {})

    return method


def call_ufunc(routine: Routine, *args: Any, **kwargs: Any) -> Any:
    """Call an elementwise ufunc with one output."""
    if not kwargs and len(args) == routine.host.nin <= 2:  # type: ignore[attr-defined]
        first, last = args[0], args[-1]
        x = _operand(first)
        y = 0 if len(args) == 1 else _operand(last)
        if type(x) is ndarray:
            if _is_small(x, y):
                return from_host(routine.host(x) if len(args) == 1 else routine.host(x, y))
        elif type(x) in NUMBERS:
            if type(y) in NUMBERS:
                return routine.host(*args)
        elif _is_large(x, y):
            try:
                result = routine.device(x) if len(args) == 1 else routine.device(x, y)  # type: ignore[misc]
            except Exception:
                pass
            else:
                if result.dtype in policy.DTYPES:
                    first._storage.spent = 0
                    return over(result, Storage(result))
        del x, y
    return run(routine, args, kwargs)


def _is_basic(key: Any) -> bool:
    if type(key) is not tuple:
        return type(key) in _BASIC
    if len(key) == 2:
        return type(key[0]) in _BASIC and type(key[1]) in _BASIC
    return _BASIC.issuperset(map(type, key))


def _gather(array: Any, key: Any) -> DeviceArray:
    return catalogue.on_device(array)[key]


INDEXING = Routine("indexing", operator.getitem, _gather, None, sizes.selected)
_ASSIGNMENT = Routine("assignment", operator.setitem, operator.setitem, catalogue.first_argument, elementwise=True)


def get_item(self: StandIn, key: Any) -> Any:
    if type(key) is not int and not _is_basic(key):
        return _get_advanced(self, key)
    place = self._storage
    whole = place.whole  # whoever holds the token holds this too, or another thread would miscount the loans
    array, token = self._array, self._token
    if token is not place.token:
        with lock:
            array, whole, token = self._current(), place.whole, self._token
    if type(array) is ndarray:
        part = array[key]
        if type(part) is not ndarray or (part.size < policy.tracked_from and whole.size < policy.min_size):
            return part
        return self._view(part, token)
    try:
        part = array[key]
    except Exception:
        pass
    else:
        if part._flags & SCALAR:
            if place.is_large and place.charge():
                return part.get()[()]
        elif part._base is whole:
            return self._view(part, token)
    return self._lend()[key]


def _get_advanced(array: StandIn, key: Any) -> Any:
    whole, index = array._storage.whole, _operand(key)
    if (
        type(whole) is ndarray
        and type(index) is ndarray
        and index.ndim
        and array.ndim
        and index.size * array.size < policy.min_size * array.shape[0]
    ):
        return from_host(array._lend()[index])
    del whole, index
    return run(INDEXING, (array, key), {})


def set_item(self: StandIn, key: Any, value: Any) -> None:
    if type(key) is int or _is_basic(key):
        with lock:
            place = self._storage
            array = self._array if self._token is place.token else self._current()
            source = value if type(value) in NUMBERS else _operand(value)
            if type(array) is ndarray:
                if type(source) in NUMBERS or type(source) is ndarray:
                    array[key] = source
                    return
            elif (large := _is_large(source, 0)) or (type(source) in NUMBERS and place.charge()):
                try:
                    array[key] = source
                except _BAD_ARGUMENTS:
                    pass
                else:
                    if large:
                        place.spent = 0
                    return
            del array, source
    run(_ASSIGNMENT, (self, key, value), {})
