"""Traces of routines that take any number of arrays, may write to them, and may return a tuple. See ``tracing.py``."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.methods import NO_VALUE
from baracuda._array.tracing import Trace, is_new, replay, replay_result, summarize, summarize_all
from baracuda._compiler.layout import Layout
from baracuda._engine.buffer import Mark
from baracuda.dtypes import FACTS

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", bound=DeviceArray | tuple[DeviceArray, ...])

_MAX_TRACES = 1024
_LONGEST_TUPLE = 8  # a longer one is data, and no setting
_ALIGNMENT = 16  # cuBLASLt is told how its operands are aligned
_SETTINGS = frozenset((type(None), bool, int, str, type, type(NO_VALUE), Layout, *map(type, FACTS)))
_REALS = frozenset((float, np.float32, np.float64))

TRACES: dict[Any, Trace | list[Any] | None] = {}  # a list, for a tuple of results


def replayed(routine: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """What the routine records must follow from its arrays' layouts and its other arguments.

    It must not read a value, and must not warn unless an array is empty. If it takes no array, it takes a layout first.
    """
    name = object()  # a key must not keep alive what the routine refers to

    @functools.wraps(routine)
    def run(*args: Any, **kwargs: Any) -> Any:
        key, arrays = _describe([name, *kwargs], [*args, *kwargs.values()])
        if (trace := TRACES.get(key)) is not None:
            if isinstance(trace, list):
                return tuple([replay(each, arrays) for each in trace])
            return replay_result(trace, arrays)
        first = arrays[0]._layout if arrays else next(iter(args), None)
        if key is None or type(first) is not Layout or not all(each._layout.size for each in arrays):
            return routine(*args, **kwargs)
        if is_new(TRACES, key, _MAX_TRACES):
            return routine(*args, **kwargs)
        with first.engine.tracing() as entries:
            result = routine(*args, **kwargs)
        if isinstance(result, DeviceArray):
            TRACES[key] = summarize(entries, arrays, result)
        else:
            TRACES[key] = summarize_all(entries, arrays, result) or None
        return result

    return run


def _describe(key: list[Any], values: list[Any]) -> tuple[Any, list[DeviceArray]]:
    """Return a key and the distinct arrays. There is no key if two of them might overlap."""
    arrays: list[DeviceArray] = []
    numbers: dict[Any, int] = {}
    for value in values:
        kind = type(value)
        if kind is DeviceArray:
            buffer = value._buffer
            number = numbers.setdefault(buffer, len(arrays))
            if number == len(arrays):
                arrays.append(value)
            if arrays[number] is not value or buffer.shared or buffer.note is Mark.BORROWED:
                return None, arrays
            key += (number, value._layout, value._flags, value._offset % _ALIGNMENT)
        elif kind in _SETTINGS:
            key += (kind, value)
        elif kind in _REALS:
            key += (kind, value or repr(value))  # the two zeros are equal, and scale differently
        elif kind is complex:
            key += (kind, repr(value))
        elif isinstance(value, tuple) and len(value) <= _LONGEST_TUPLE:
            key += (kind, len(value))
            values += value  # the loop comes to these last
        else:
            return None, arrays
    return tuple(key), arrays
