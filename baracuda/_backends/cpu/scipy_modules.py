"""SciPy, which is optional, and is imported at first use."""

import functools
import importlib.util
from typing import Any

from baracuda._optional import optional_module


@functools.cache
def has_scipy() -> bool:
    return importlib.util.find_spec("scipy") is not None


def scipy_module(name: str) -> Any:
    return optional_module(f"scipy.{name}")


@functools.cache
def scipy_sparse() -> Any:
    return scipy_module("sparse")
