"""Operators whose other operand holds an array with labels or units, as pandas's and xarray's objects do."""

from typing import Any

import numpy as np

_NUMPYS = np.ndarray.__array_ufunc__


def delegate(ufunc: Any, array: Any, other: Any) -> Any:
    """Return ``ufunc(array, other)`` as a container ``other`` computes it, or NotImplemented if it is none or declines.

    An array that can be imported, such as CuPy's, is no container.
    """
    cls = type(other)
    theirs = getattr(cls, "__array_ufunc__", None)
    if theirs is None or theirs is _NUMPYS or hasattr(cls, "__dlpack__") or hasattr(cls, "__cuda_array_interface__"):
        return NotImplemented
    if hasattr(cls, "__pandas_priority__"):  # pandas holds only host arrays
        return ufunc(np.asarray(array), other)
    return theirs(other, ufunc, "__call__", array, other)
