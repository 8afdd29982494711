"""What rewritten code calls, as ``__baracuda__.<name>``. ``rewriting`` shows where each one goes.

A pickled function names these, so a name that has been released must stay.
"""

import builtins
import sys
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from baracuda._array.explain import explain
from baracuda._routines.conversion import array, asarray
from baracuda._standin import catalogue, draws, interface, operators, ownership, policy
from baracuda._standin.array import StandIn, adopt
from baracuda._standin.callees import DIRECT, LIBRARY, classify
from baracuda._standin.catalogue import Routine
from baracuda._standin.containers import ATOMS, NUMBERS, borrowing, holds_stand_in, lent, replaced, returned
from baracuda._standin.ownership import HOOKS
from baracuda._standin.routing import run
from baracuda._standin.storage import finish_work, lock

interface.complete()

type = builtins.type  # the user's code may have another use for the name
atoms = ATOMS
plain = NUMBERS | {list, dict, tuple, str, np.ndarray, StandIn}  # these need no help to take a stand-in

_CONTAINERS = frozenset((list, dict, set, str))
_RESULTS = frozenset((np.ndarray, tuple, list, dict))


def callee(function: Any) -> Any:
    """Return what to call in place of ``function``. This is the cheap way, but a library sees one more frame."""
    # The commonest callees are told apart here, since a second call would double the cost.
    cls = type(function)
    if cls is BuiltinFunctionType:
        if type(function.__self__) in _CONTAINERS:
            return function
    elif cls is MethodType:
        if type(function.__func__) is FunctionType and HOOKS in function.__func__.__globals__:
            return function
    elif cls is FunctionType and HOOKS in function.__globals__:
        return function
    found = classify(function)
    if found is DIRECT:
        return function
    if type(found) is Routine and found.is_ufunc:
        return MethodType(operators.call_ufunc, found)
    return partial(_call, function)


def mapped(function: Any) -> Any:
    """Take the function that ``map`` or the like is to call."""
    if function is type:
        return partial(type_of, type)
    return partial(_call, function) if callable(function) and classify(function) is LIBRARY else function


def clock(function: Any) -> Any:
    """Take a function that is about to tell the time, which must include the work that was asked for before."""
    finish_work()
    return function


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return finish(prepare(function, *args, **kwargs)())


def prepare(function: Any, /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
    """Return the call, ready to be made. ``partial`` has no frame, so the callee sees the user's as its caller's."""
    if not callable(function):
        return function  # calling it raises Python's own error
    found = classify(function)
    if found is LIBRARY:
        return _for_library(function, args, kwargs)
    if type(found) is not Routine or (
        not found.creates and _are_tiny(args) and (not kwargs or _are_tiny(kwargs.values()))
    ):
        return partial(function, *args, **kwargs)
    if found.is_ufunc:
        return partial(operators.call_ufunc, found, *args, **kwargs)
    return partial(run, found, args, kwargs)


def _are_tiny(values: Any) -> bool:
    for value in values:
        cls = type(value)
        if cls not in ATOMS and (cls is not np.ndarray or value.size >= policy.tracked_from):
            return False
    return True


def _for_library(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], Any]:
    if type(function) is partial:
        return prepare(function.func, *function.args, *args, **(function.keywords | kwargs))
    if policy.device_random and (draw := draws.on_device(function, args, kwargs)) is not None:
        return draw
    if not ((args and holds_stand_in(args)) or (kwargs and holds_stand_in(kwargs))):
        return partial(function, *args, **kwargs)
    if function is explain or function is asarray or function is array:
        return partial(function, *replaced(args, partial(_as_device_array, copy=function is not explain)), **kwargs)
    if type(getattr(function, "__self__", None)) is np.ndarray and function.__name__ in ("dot", "take", "searchsorted"):
        return partial(run, catalogue.for_method(function.__name__), (function.__self__, *args), kwargs)
    # By SciPy's custom, ``args`` only passes through to the function that comes first.
    passed = {"args": kwargs.pop("args")} if "args" in kwargs and args and _is_users_function(args[0]) else {}
    if policy.host_calls is not None:
        _note_library_call(function, args, kwargs)
    return borrowing(partial(function, **passed) if passed else function, args, kwargs)


def _is_users_function(value: Any) -> bool:
    return ownership.is_users(getattr(value, "__globals__", {})) if callable(value) else False


def _note_library_call(function: Any, *arguments: Any) -> None:
    sizes: list[int] = []
    replaced(arguments, lambda each: sizes.append(each.size))
    if max(sizes, default=0) >= policy.min_size:
        owner = getattr(function, "__self__", None)
        module = getattr(function, "__module__", None) or type(function if owner is None else owner).__module__
        name = getattr(function, "__qualname__", type(function).__name__)
        package = module.partition(".")[0]
        policy.note_host_call(
            f"{package}: {name}", "only NumPy does this" if package == "numpy" else "a library's call"
        )


def _as_device_array(value: StandIn, copy: bool) -> Any:
    """``bc.asarray`` of an ndarray is a copy, so that of a stand-in is too."""
    with lock:
        if not value._storage.move_to_device():
            return asarray(value._lend())
        return value._current().copy("K") if copy else value._current()


def finish(value: Any) -> Any:
    """Take the result of a call or of arithmetic."""
    if type(value) not in _RESULTS:
        return value
    box = [value]
    del value
    value = adopt(box)
    return returned(value) if type(value) is np.ndarray else value


def result(value: Any) -> Any:
    """Take what a function of the user's returns or yields, which may be to a library."""
    if type(value) in ATOMS:
        return value
    frame = sys._getframe(1)
    if frame.f_back is None or (ownership.takes_stand_ins(frame.f_back) and frame.f_code.co_name != "__array__"):
        return value
    return lent(value)


def type_of(function: Any, value: Any, /) -> Any:
    """Stand for ``type(value)``, where the name means ``function``."""
    return np.ndarray if function is type and type(value) is StandIn else function(value)


def target(value: Any) -> Any:
    """Take an object that is about to be subscripted, or to have an attribute set."""
    cls = type(value)
    if cls is not np.ndarray and (cls in plain or _takes_stand_ins(value, cls)):
        return value
    return _Foreign(value)


def operand(holder: Any, value: Any, /) -> Any:
    """Take the value of ``holder += value``, ``holder[key] += value`` or the like."""
    if type(value) is not StandIn or type(holder) in plain or _takes_stand_ins(holder, type(holder)):
        return value
    return value._lend()


def _takes_stand_ins(value: Any, cls: Any) -> bool:
    if cls is ModuleType:
        return ownership.is_users(vars(value))
    return cls in NUMBERS or isinstance(value, builtins.type) or ownership.class_takes_stand_ins(cls)


class _Foreign:
    """Gives real ndarrays to a library's object, such as ``frame.loc``."""

    __slots__ = ("__baracuda_object",)

    def __init__(self, value: Any) -> None:
        _set_object(self, value)

    def __getitem__(self, key: Any) -> Any:
        value = _get_object(self)
        if type(value) is np.ndarray:
            return run(operators.INDEXING, (value, key), {}) if holds_stand_in(key) else finish(value[key])
        return finish(value[lent(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        _get_object(self)[lent(key)] = lent(value)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_get_object(self), name, lent(value))


_slot = vars(_Foreign)["_Foreign__baracuda_object"]
_get_object, _set_object = _slot.__get__, _slot.__set__
