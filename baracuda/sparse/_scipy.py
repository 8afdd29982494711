"""SciPy's sparse arrays, which are optional, and are imported at first use."""

import functools
import importlib.util
from typing import Any

from baracuda._optional import optional_module


@functools.cache
def has_scipy() -> bool:
    return importlib.util.find_spec("scipy") is not None


@functools.cache
def scipy_sparse() -> Any:
    return optional_module("scipy.sparse")
