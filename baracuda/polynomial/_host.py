"""NumPy's algebra of coefficients, for arguments and results that are on a device."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

from baracuda._array.core import DeviceArray
from baracuda._routines.arguments import ZeroStepError
from baracuda._routines.conversion import asarray
from baracuda.errors import translate

_Parameters = ParamSpec("_Parameters")


def to_host(value: Any, devices: list[str] | None = None) -> Any:
    """Return an argument with its device arrays copied to the host, and add their devices to ``devices``."""
    if isinstance(value, list | tuple):
        return [to_host(each, devices) for each in value]
    if not isinstance(value, DeviceArray):
        return value
    if devices is not None:
        devices.append(value.device)
    return value.get()[()]


def _to_device(result: Any, device: str | None) -> Any:
    if isinstance(result, tuple | list):
        return type(result)(_to_device(each, device) for each in result)
    return asarray(result, device=device)


def on_host(function: Callable[_Parameters, Any]) -> Callable[_Parameters, Any]:
    """Return one of NumPy's functions, made to take and give device arrays."""

    @functools.wraps(function, assigned=("__name__", "__qualname__"))
    def run(*args: Any, **kwargs: Any) -> Any:
        devices: list[str] = []
        arguments = to_host(args, devices)
        keywords = {name: to_host(value, devices) for name, value in kwargs.items()}
        try:
            result = function(*arguments, **keywords)
        except ZeroDivisionError:
            raise ZeroStepError(f"{function.__name__} cannot divide by zero, or by a series that is zero") from None
        except (IndexError, MemoryError, OverflowError, TypeError, ValueError) as error:
            raise translate(error) from None
        return _to_device(result, devices[0] if devices else None)

    run.__module__ = function.__module__.replace("numpy", "baracuda", 1)
    run.__doc__ = f"As ``{function.__module__}.{function.__name__}``, which computes it on the host."
    return run
