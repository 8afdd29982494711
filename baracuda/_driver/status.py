"""Reaches ``cuda.bindings`` at first use, and turns the driver's status codes into typed errors."""

import contextlib
import ctypes
import functools
import importlib
import os
import sys
import types
from typing import Any, NoReturn

from baracuda.errors import CaptureError, DeviceError, DriverError, Error, OutOfMemoryError, UnavailableError

INSTALL_EXTRA = (
    'in a clone of Baracuda, run `pip install ".[cuda13]"`, or `".[cuda12]"` if nvidia-smi shows CUDA 12 '
    "or the GPU is older than Turing"
)
INSTALL_DRIVER = "install NVIDIA's driver, version 525 or later, and check that nvidia-smi runs"
FORKED = (
    "CUDA cannot be used in a process forked after CUDA was started; use multiprocessing's 'spawn' or 'forkserver' "
    "start method"
)

INVALID_VALUE = 1
OUT_OF_MEMORY = 2
NOT_INITIALIZED = 3
NOT_FOUND = 500
NOT_READY = 600

_OLDEST_DRIVER = 12000
# CUDA 13's bindings gave these names to later forms of the functions, which came with these versions of the driver.
_REPLACED_IN_13 = {"cuMemAdvise": 12020, "cuMemPrefetchAsync": 12020, "cuCtxCreate": 12050, "cuEventElapsedTime": 12080}

_FAULT = "a kernel faulted, and this process can no longer use the device; check its indices, and restart Python"
_OLD_DRIVER = "the driver is older than NVRTC; update the driver, or install the extra for its CUDA version"
_NOT_CAPTURABLE = "something waited for the device, or used another stream, while a graph was being captured"
_MEANINGS: dict[int, tuple[type[Error], str]] = {
    OUT_OF_MEMORY: (OutOfMemoryError, "free some arrays, or stop other programs that use the GPU"),
    NOT_INITIALIZED: (UnavailableError, f"if this process was forked: {FORKED}"),
    34: (UnavailableError, f"only a stub of the driver was found; {INSTALL_DRIVER}"),
    35: (UnavailableError, _OLD_DRIVER),
    36: (UnavailableError, "update the driver"),
    46: (UnavailableError, "the GPU is in exclusive use by another process"),
    100: (UnavailableError, "no GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES"),
    101: (DeviceError, "check nvidia-smi and CUDA_VISIBLE_DEVICES"),
    222: (UnavailableError, _OLD_DRIVER),
    803: (UnavailableError, "the driver's library and kernel module differ in version; reboot, or reinstall it"),
    **dict.fromkeys(range(900, 909), (CaptureError, _NOT_CAPTURABLE)),
    **dict.fromkeys((700, 702, 710, 714, 715, 716, 717, 718, 719), (DriverError, _FAULT)),
}


class _Process:
    """A forked child inherits the driver's handles, but must neither use nor release them."""

    started = False
    forked = False


process = _Process()


def _after_fork() -> None:
    process.forked = process.started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def import_bindings(name: str) -> Any:
    """Import one module of ``cuda.bindings``."""
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise UnavailableError(f"cuda-bindings cannot be imported ({error}); {INSTALL_EXTRA}") from error


def driver() -> Any:
    """Return ``cuda.bindings.driver``, initialized."""
    if process.forked:
        raise UnavailableError(FORKED)
    return _start()


@functools.cache
def _start() -> Any:
    cuda = import_bindings("driver")
    try:
        result = cuda.cuInit(0)
    except (RuntimeError, OSError) as error:
        _refuse_old_driver(_installed_version())
        raise UnavailableError(f"no CUDA driver was found; {INSTALL_DRIVER}") from error
    check(result, "starting the CUDA driver")
    process.started = True
    version = check(cuda.cuDriverGetVersion(), "reading the driver's version")
    _refuse_old_driver(version)
    return _with_refusals(cuda, version) if version < 13000 <= cuda.CUDA_VERSION else cuda


def _installed_version() -> int:
    """Ask the driver itself, since most releases of the bindings cannot load one for CUDA 11. With none, this is 0."""
    version = ctypes.c_int()
    with contextlib.suppress(OSError, AttributeError):
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        library.cuDriverGetVersion(ctypes.byref(version))
    return version.value


def _refuse_old_driver(version: int) -> None:
    if 0 < version < _OLDEST_DRIVER:
        raise UnavailableError(
            f"the driver is for CUDA {_dotted(version)}, and Baracuda needs CUDA 12 or later; {INSTALL_DRIVER}"
        )


def _with_refusals(cuda: Any, version: int) -> Any:
    """Return a copy of CUDA 13's bindings, in which a function that this older driver lacks says what to install."""

    def refuse(name: str, *arguments: Any) -> NoReturn:
        raise UnavailableError(
            f"with cuda-bindings 13, {name} needs a driver for CUDA {_dotted(_REPLACED_IN_13[name])} or later, but "
            f'this one is for {_dotted(version)}; run `pip install "cuda-bindings==12.*"`'
        )

    copy = types.ModuleType(cuda.__name__)
    absent = {name: functools.partial(refuse, name) for name, since in _REPLACED_IN_13.items() if version < since}
    vars(copy).update(vars(cuda) | absent)
    return copy


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def check(result: tuple[Any, ...], action: str) -> Any:
    """Take what a driver function returned: raise its failure, or return its one value, or a tuple of several."""
    if result[0]:
        raise failure(result[0], action)
    return result[1] if len(result) == 2 else result[1:]


def failure(status: Any, action: str) -> Error:
    """Return the error for a ``CUresult`` met while doing ``action``."""
    if process.forked:
        return UnavailableError(FORKED)
    kind, advice = _MEANINGS.get(int(status), (DriverError, ""))
    message = f"{action} failed with {getattr(status, 'name', status)}" + (f": {advice}" if advice else "")
    return DriverError(message, int(status)) if kind is DriverError else kind(message)
