"""The parts of ``numpy.lib`` that apply to device arrays."""

import importlib
from types import ModuleType

from numpy.lib import NumpyVersion

from baracuda.lib import array_utils, stride_tricks

__all__ = ["NumpyVersion", "array_utils", "stride_tricks"]


def __getattr__(name: str) -> ModuleType:
    if name == "scimath":  # NumPy's other name for it
        return importlib.import_module("baracuda.emath")
    raise AttributeError(f"module 'baracuda.lib' has no attribute {name!r}")
