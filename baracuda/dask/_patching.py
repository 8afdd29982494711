"""Diverting some calls of another package's function, which stays the same object.

To rebind its name would miss whoever has imported it already, and the graphs that hold it could no longer be pickled.
"""

import functools
import importlib
import inspect
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

_Function = Callable[..., Any]


def divert(module: str, name: str, applies: Callable[[Any], bool], ours: _Function) -> None:
    """Have a function call ``ours(theirs, ...)`` if any argument ``applies``. One that is not there is left alone."""
    try:
        function = inspect.unwrap(operator.attrgetter(name)(importlib.import_module(module)))
    except (ImportError, AttributeError):
        return
    if type(function) is not FunctionType or function.__closure__ or inspect.isgeneratorfunction(function):
        return
    theirs = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    theirs.__kwdefaults__, theirs.__annotations__ = function.__kwdefaults__, function.__annotations__
    diverted = functools.partial(ours, theirs)

    def choose(*arguments: Any) -> _Function:
        return diverted if any(map(applies, arguments)) else theirs

    function.__wrapped__ = theirs  # type: ignore[attr-defined]  # which keeps its signature and source
    function.__kwdefaults__ = {"_choose": choose}
    function.__code__, function.__defaults__ = _either.__code__, None


def _either(*args: Any, _choose: Any, **kwargs: Any) -> Any:
    """This runs with the other package's globals."""
    try:
        return _choose(*args, *kwargs.values())(*args, **kwargs)
    except BaseException as error:
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # a bare raise adds no frame
        raise
