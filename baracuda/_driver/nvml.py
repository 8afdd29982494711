"""Reaches NVIDIA's binding of NVML at first use, and turns its exceptions into typed errors."""

import contextlib
import functools
import importlib
import os
from typing import Any

from baracuda._driver.status import INSTALL_DRIVER
from baracuda.errors import Error, NvmlError, UnavailableError

TIMEOUT = 10

_INVALID_ARGUMENT = 2
_NEEDS = {
    3: "a card that supports it",
    4: "an administrator's rights",
    9: f"the driver; {INSTALL_DRIVER}",
    12: f"the driver; {INSTALL_DRIVER}",
    13: "a newer driver",
    18: "a driver whose library and kernel module have one version; reboot, or reinstall it",
    25: "a newer driver",
}


def binding() -> Any:
    """Return ``pynvml``, initialized. NVML counts its users, so other libraries may shut their own use down."""
    return _start(os.getpid())


@functools.cache
def _start(pid: int) -> Any:
    try:
        module = importlib.import_module("pynvml")
    except ImportError as error:
        raise UnavailableError("monitoring needs NVIDIA's binding of NVML; run `pip install nvidia-ml-py`") from error
    try:
        module.nvmlInit()
    except module.NVMLError as error:
        raise _failure(error, "monitoring") from None
    return module


def call(name: str, *arguments: Any) -> Any:
    module = binding()
    if not hasattr(module, name):
        raise UnavailableError(f"{name} needs a newer binding; run `pip install --upgrade nvidia-ml-py`")
    try:
        return getattr(module, name)(*arguments)
    except module.NVMLError as error:
        raise _failure(error, name) from None


def optional(name: str, *arguments: Any) -> Any:
    """As ``call``, but return None for what the card lacks. NVML calls the number of an absent part invalid."""
    binding()
    try:
        return call(name, *arguments)
    except UnavailableError:
        return None
    except NvmlError as error:
        if error.status != _INVALID_ARGUMENT:
            raise
        return None


def free_event_set(handle: Any) -> None:
    with contextlib.suppress(Error):
        call("nvmlEventSetFree", handle)


def _failure(error: Any, action: str) -> Error:
    if error.value in _NEEDS:
        return UnavailableError(f"{action} needs {_NEEDS[error.value]}")
    return NvmlError(f"{action} failed: {error}", error.value)
