"""Who is being called: the user's own code, NumPy, or a library."""

import enum
import functools
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from baracuda._standin import catalogue, policy
from baracuda._standin.catalogue import Routine
from baracuda._standin.ownership import HOOKS, class_takes_stand_ins, is_tolerant

_MAX_REMEMBERED = 4096
_SCALAR_TYPES = frozenset(np.dtype(code).type for code in policy.TYPE_CODES)
_DISPATCHER = type(np.sum)


class Callee(enum.Enum):
    DIRECT = enum.auto()  # it takes stand-ins
    LIBRARY = enum.auto()  # it needs real ndarrays


DIRECT, LIBRARY = Callee

_functions: dict[Any, Callee | Routine] = {}


def classify(callee: Any) -> Callee | Routine:
    """Return the routine of a function or method that the device may run, and otherwise what the callee takes."""
    cls: Any = type(callee)
    if cls is MethodType:
        callee = callee.__func__
        cls = type(callee)
    if cls is FunctionType:
        namespace = callee.__globals__
        if HOOKS in namespace:
            return DIRECT
        module = namespace.get("__name__")
        if type(module) is not str:
            return LIBRARY
        if module.startswith("numpy.") and "." not in callee.__qualname__:
            return _functions.get(callee) or _learn(callee)
        return DIRECT if module.startswith(__package__) or is_tolerant(module) else LIBRARY
    if cls is np.ufunc or cls is _DISPATCHER:
        return _functions.get(callee) or _learn(callee)
    if cls is BuiltinFunctionType:
        return _classify_builtin(callee)
    if issubclass(cls, type):
        if callee in _SCALAR_TYPES:
            return catalogue.for_cast(callee)
        return DIRECT if class_takes_stand_ins(callee) else LIBRARY
    if cls is functools.partial:
        return DIRECT if classify(callee.func) is DIRECT else LIBRARY
    call = getattr(cls, "__call__", None)  # noqa: B004
    if type(call) is FunctionType:
        return classify(call)
    owner: Any = type(callee.__self__) if cls.__name__ == "method-wrapper" else getattr(callee, "__objclass__", cls)
    return DIRECT if class_takes_stand_ins(owner) else LIBRARY


def _classify_builtin(callee: Any) -> Callee | Routine:
    owner = callee.__self__
    cls: Any = type(owner)
    if cls is np.ndarray:
        # ``resize`` counts the references to its array, so nothing may stand between it and its caller.
        return DIRECT if callee.__name__ == "resize" else LIBRARY
    if cls is np.ufunc:
        return catalogue.for_ufunc_method(owner, callee.__name__)
    if cls is ModuleType or owner is None:
        if callee.__module__ == "numpy":
            return _functions.get(callee) or _learn(callee)
        return DIRECT if is_tolerant(callee.__module__) else LIBRARY
    return DIRECT if class_takes_stand_ins(owner if isinstance(owner, type) else cls) else LIBRARY


def _learn(function: Any) -> Callee | Routine:
    if len(_functions) >= _MAX_REMEMBERED:
        _functions.clear()
    found = _functions[function] = catalogue.for_function(function) or LIBRARY
    return found
