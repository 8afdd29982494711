"""Meeting objects that hold an array with labels or units, as pandas's and xarray's do."""

import itertools
import sys
import traceback
from typing import Any

import numpy as np

from baracuda._array import late

_NUMPYS = np.ndarray.__array_ufunc__


def pandas_type(array: Any) -> str:
    """Return the mark by which pandas knows a thin wrapper of an ndarray, which it unwraps with ``to_numpy``.

    Any other array it takes for a list of labels or positions, so ``frame.iloc[mask]`` would give rows 0 and 1. Before
    version 3, its test for masks knows only another mark, which would mislead the rest of it.
    """
    callers = itertools.islice(traceback.walk_stack(sys._getframe()), 4)
    return "extension" if any(frame.f_code.co_name == "is_bool_indexer" for frame, _ in callers) else "npy_extension"


def suited_to_caller(result: Any) -> Any:
    """Take the result of one of NumPy's protocols. pandas would keep that of ``frame - x.min()`` among its ndarrays."""
    if "pandas" not in sys.modules:
        return result
    caller = sys._getframe(1).f_back
    for_pandas = caller is not None and str(caller.f_globals.get("__name__")).startswith("pandas.")
    return np.asarray(result) if for_pandas and isinstance(result, late.core.DeviceArray) else result


def called_by_dask() -> bool:
    """Whether the innermost line that is not Baracuda's own is that of ``dask.array``."""
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe()))
    return next((each for each in modules if not each.startswith("baracuda.")), "").startswith("dask.array.")


def has_our_chunks(value: Any) -> bool:
    """Whether this is a Dask array of DeviceArrays."""
    return hasattr(type(value), "__dask_graph__") and isinstance(getattr(value, "_meta", None), late.core.DeviceArray)


def computed(value: Any) -> Any:
    """Return the result of such an array, with no trip to the host. Leave anything else alone."""
    return value.compute() if has_our_chunks(value) else value


def is_pandas(value: Any) -> bool:
    return hasattr(type(value), "__pandas_priority__")


def has_mask(value: Any) -> bool:
    """Whether this is NumPy's masked array, whose own operators keep the mask that an upload would lose."""
    return isinstance(value, np.ndarray) and isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def delegate(ufunc: Any, array: Any, other: Any) -> Any:
    """Return ``ufunc(array, other)`` as a container ``other`` computes it, or NotImplemented if it is none or declines.

    An array that can be imported, such as CuPy's, is no container.
    """
    cls = type(other)
    theirs = getattr(cls, "__array_ufunc__", None)
    if theirs is None or theirs is _NUMPYS or hasattr(cls, "__dlpack__") or hasattr(cls, "__cuda_array_interface__"):
        return NotImplemented
    if is_pandas(other):  # pandas holds only host arrays
        return ufunc(np.asarray(array), other)
    return theirs(other, ufunc, "__call__", array, other)
