"""Finding NVIDIA's Python binding, and turning what it logs into errors."""

import collections
import contextlib
import functools
import importlib
import importlib.metadata
import importlib.util
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np

from baracuda.errors import FormatError, OutOfMemoryError, TensorRTError, UnavailableError, UnsupportedError
from baracuda.infer._signature import TensorInfo

# The first two can build engines. The first that is installed is used.
PACKAGES = ("tensorrt", "tensorrt_rtx", "tensorrt_lean", "tensorrt_dispatch")
# By the names in its DataType. The others take half a byte an element.
DTYPES = {
    "FLOAT": np.float32,
    "HALF": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "FP8": ml_dtypes.float8_e4m3fn,
    "E8M0": ml_dtypes.float8_e8m0fnu,
    "INT8": np.int8,
    "INT32": np.int32,
    "INT64": np.int64,
    "UINT8": np.uint8,
    "BOOL": np.bool_,
}
INSTALL = "run `pip install tensorrt-cu13`, or `pip install tensorrt-cu12` if nvidia-smi shows CUDA 12"
_complaints: collections.deque[str] = collections.deque(maxlen=8)


class UnreadableError(TensorRTError, FormatError):
    """TensorRT refused a file. It does not say in any form but prose whether the file is corrupt or only foreign."""


@functools.cache
def library(cuda: int) -> Any:
    """Return the binding, given the major version of the newest CUDA that the driver supports."""
    name = next(filter(importlib.util.find_spec, PACKAGES), None)
    if name is None:
        raise UnavailableError(f"TensorRT was not found; {INSTALL}. To run engines only, tensorrt-lean is enough")
    # If CUDA does not start, the binding makes a runtime from a null pointer, and the process dies.
    for needed in (cuda + 1, cuda + 2):
        if any(True for _ in importlib.metadata.distributions(name=f"{name}_cu{needed}_bindings")):
            raise UnavailableError(
                f"this {name} is for CUDA {needed}, and the driver supports only {cuda}; update the driver, or replace "
                f"the package with {name.replace('_', '-')}-cu{cuda}"
            )
    try:
        trt = importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise UnavailableError(f"{name} is installed, but does not load ({error}); {INSTALL}") from error
    if not hasattr(trt, "ExecutionContextAllocationStrategy"):
        raise UnavailableError(f"TensorRT 10 or later is needed, not {getattr(trt, '__version__', name)}; {INSTALL}")
    return trt


def library_for_driver() -> Any:
    from baracuda._driver.device import driver_version

    return library(driver_version()[0])


@functools.cache
def logger(trt: Any) -> Any:
    """Return the one logger, which must outlive all that TensorRT makes. It keeps errors for ``failure``."""

    class Logger(trt.ILogger):
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                _complaints.append(message)

    made = Logger()
    if hasattr(trt, "init_libnvinfer_plugins"):
        trt.init_libnvinfer_plugins(made, "")
    return made


def forget_complaints() -> None:
    _complaints.clear()


def failure(what: str, kind: type[TensorRTError] = TensorRTError) -> Exception:
    """Return the error that says ``what`` went wrong, with TensorRT's own reasons."""
    reasons = "".join(f"\n  {each}" for each in dict.fromkeys(_complaints.copy()))
    no_memory = "outofmemory" in reasons.lower().replace(" ", "")
    return (OutOfMemoryError if no_memory else kind)(what + reasons)


@contextlib.contextmanager
def refusing(what: str) -> Iterator[None]:
    """For the calls that the binding makes raise a bare RuntimeError, where others return False."""
    try:
        yield
    except RuntimeError as error:
        raise failure(what) from error


def describe(name: str, dtype: Any, shape: Any, is_shape_tensor: bool) -> TensorInfo:
    if dtype.name not in DTYPES:
        raise UnsupportedError(f"{name!r} is of TensorRT's type {dtype.name}, which no array can hold")
    return TensorInfo(name, np.dtype(DTYPES[dtype.name]), tuple(shape), is_shape_tensor)
