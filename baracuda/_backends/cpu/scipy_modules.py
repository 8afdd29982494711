"""SciPy, which is optional, and is imported at first use."""

import functools
import importlib
import importlib.util
from typing import Any

from baracuda.errors import UnavailableError


@functools.cache
def has_scipy() -> bool:
    return importlib.util.find_spec("scipy") is not None


def scipy_module(name: str) -> Any:
    try:
        return importlib.import_module(f"scipy.{name}")
    except ImportError as error:
        raise UnavailableError(f"this function needs scipy.{name}; run `pip install scipy`") from error


@functools.cache
def scipy_sparse() -> Any:
    return scipy_module("sparse")
