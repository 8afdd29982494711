"""NumPy's algebra of coefficients, for arguments and results that are on a device."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

from baracuda._array.core import DeviceArray
from baracuda._array.host_copies import check_host_work, warn_of_host_work
from baracuda._array.operands import common_engine
from baracuda._routines.arguments import ZeroStepError
from baracuda._routines.conversion import asarray
from baracuda.errors import translate

_Parameters = ParamSpec("_Parameters")


def to_host(value: Any) -> Any:
    """Return an argument with its device arrays copied to the host."""
    if isinstance(value, list | tuple):
        return [to_host(each) for each in value]
    return value.get()[()] if isinstance(value, DeviceArray) else value


def for_algebra(name: str, value: Any) -> Any:
    """As ``to_host``, but report any copy as work that ``name`` does on the host."""
    if _device_of(value) is not None:
        reason = "the algebra of coefficients is NumPy's"
        check_host_work(name, reason)
        warn_of_host_work(name, reason)
    return to_host(value)


def _device_of(value: Any) -> str | None:
    arrays = _arrays_in(value)
    return common_engine(arrays).name if arrays else None


def _arrays_in(value: Any) -> list[DeviceArray]:
    if isinstance(value, list | tuple):
        return [array for each in value for array in _arrays_in(each)]
    return [value] if isinstance(value, DeviceArray) else []


def _to_device(result: Any, device: str | None) -> Any:
    if isinstance(result, tuple | list):
        return type(result)(_to_device(each, device) for each in result)
    return asarray(result, device=device)


def on_host(function: Callable[_Parameters, Any]) -> Callable[_Parameters, Any]:
    """Return one of NumPy's functions, made to take and give device arrays."""

    @functools.wraps(function, assigned=("__name__", "__qualname__"))
    def run(*args: Any, **kwargs: Any) -> Any:
        given = (args, list(kwargs.values()))
        arguments, values = for_algebra(function.__name__, given)
        try:
            result = function(*arguments, **dict(zip(kwargs, values, strict=True)))
        except ZeroDivisionError:
            raise ZeroStepError(f"{function.__name__} cannot divide by zero, or by a series that is zero") from None
        except (IndexError, MemoryError, OverflowError, TypeError, ValueError) as error:
            raise translate(error) from None
        return _to_device(result, _device_of(given))

    run.__module__ = function.__module__.replace("numpy", "baracuda", 1)
    run.__doc__ = f"As ``{function.__module__}.{function.__name__}``, which computes it on the host."
    return run
