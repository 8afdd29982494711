"""Skipping the checks of a function with many plain arguments, when it is called again with the same ones.

Unlike ``replayed``, this suits a function that would read a setting back from the device, since any array but its
operands leaves a call unremembered; and it takes short lists and ndarrays, such as matrices, as settings.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.tracing import traced
from baracuda.dtypes import FACTS

_Arguments = ParamSpec("_Arguments")
_EXACT = frozenset((type(None), bool, int, str, type, *map(type, FACTS)))
_LONGEST = 20


class _NotPlainError(Exception):
    pass


class _Call(tuple[Any, ...]):
    """A key, which until it has been used also holds the arguments."""

    given: Any


def _key_of(value: Any) -> Any:
    """Return what is equal only for values that are alike in every way. ``1.0`` is not ``1``, nor ``-0.0`` ``0.0``."""
    kind = type(value)
    if kind in _EXACT:
        return kind, value
    if kind is float:
        return value or repr(value)
    if (kind is tuple or kind is list) and len(value) <= _LONGEST:
        return (kind, *map(_key_of, value))
    if (kind is np.ndarray or isinstance(value, np.number)) and value.size <= _LONGEST and value.dtype.kind in "iuf":
        return kind, value.dtype, value.shape, value.tobytes()
    raise _NotPlainError


def remembered(operands: int) -> Callable[[Callable[_Arguments, DeviceArray]], Callable[_Arguments, DeviceArray]]:
    """Decorate a function whose first one or two arguments are its arrays, and which neither reads nor writes those.

    It must not warn, unless its first operand is complex.
    """

    def decorate(routine: Callable[..., DeviceArray]) -> Any:
        @traced
        def again(a: DeviceArray, b: DeviceArray | None, call: _Call) -> DeviceArray:
            args, kwargs = call.__dict__.pop("given")  # a stored key must not keep the arrays alive
            return routine(*args, **kwargs)

        @functools.wraps(routine)
        def run(*args: Any, **kwargs: Any) -> DeviceArray:
            if len(args) < operands or not type(args[0]) is type(args[operands - 1]) is DeviceArray:
                return routine(*args, **kwargs)
            try:
                call = _Call((*kwargs, *map(_key_of, (*args[operands:], *kwargs.values()))))
            except _NotPlainError:
                call = None
            if call is None or args[0]._layout.dtype.kind == "c":
                return routine(*args, **kwargs)
            call.given = args, kwargs
            return again(args[0], args[1] if operands > 1 else None, call)

        return run

    return decorate
