"""Copies to the host that a program does not spell out, and the setting that reports or refuses them."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np

from baracuda import config
from baracuda._array import late
from baracuda._caller import warn_caller
from baracuda._compiler.layout import intern
from baracuda._engine.engine import Engine
from baracuda.dtypes import as_dtype
from baracuda.errors import ExchangeError, ReadOnlyError

if TYPE_CHECKING:
    from baracuda._array.core import DeviceArray

_Arguments = ParamSpec("_Arguments")

_MAX_REMEMBERED = 1024
_warned: set[str] = set()


def check_host_copy(cause: str) -> None:
    """Warn or raise, if the setting asks for it. ``cause`` is the subject of "copies data to the host"."""
    mode = config.host_copies()
    if mode == "error":
        raise ExchangeError(
            f"{cause} copies data to the host, and implicit host copies are set to be errors. Call .get() where the "
            "copy is meant, or change BARACUDA_HOST_COPIES or config.set_host_copies"
        )
    if mode == "warn":
        warn_caller(f"{cause} copies data to the host")


def check_host_work(name: str, reason: str) -> None:
    """As ``check_host_copy``, for the arguments of a function that computes on the host."""
    check_host_copy(f"{name} runs on the host, since {reason}, and that")


def warn_of_host_work(
    name: str, reason: str, advice: str = "Call .get() on its arguments to make the copy explicit"
) -> None:
    """Say, once for each name, that a function computes on the host."""
    if name not in _warned:
        if len(_warned) >= _MAX_REMEMBERED:
            _warned.clear()
        warn_caller(f"{name} runs on the host, since {reason}. {advice}")
        _warned.add(name)


def stand_in(out: np.ndarray, engine: Engine, keep: bool = False) -> "DeviceArray":
    """Return an array to write in place of a host output. With ``keep``, it starts with the same values."""
    if not out.flags.writeable:
        raise ReadOnlyError("output array is read-only")
    check_host_copy("writing a result to an ndarray")
    if keep:
        return late.transfer.upload(np.asarray(out), engine)
    return late.elementwise.blank(intern(engine, as_dtype(out.dtype), out.shape))


def copy_back(out: np.ndarray, written: "DeviceArray") -> Any:
    """Finish what ``stand_in`` began, and return the host output."""
    out[...] = written.get()
    return out


def changes_first(function: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
    """Let a function that changes its first argument take an ndarray there, such as ``float32([1, 2])`` gives."""
    name = function.__code__.co_varnames[0]

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> None:
        host = args[0] if args else kwargs.get(name)
        if not isinstance(host, np.ndarray):
            return function(*args, **kwargs)
        staged = stand_in(host, late.operands.common_engine((*args, *kwargs.values())), keep=True)
        if args:
            args = (staged, *args[1:])
        else:
            kwargs[name] = staged
        function(*args, **kwargs)
        copy_back(host, staged)

    return run
