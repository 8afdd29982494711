"""Labelling the connected components of an array."""

from typing import Any

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.operands import runs_kernels
from baracuda._backends.procedures import Procedure
from baracuda._compiler.layout import intern
from baracuda._routines.arguments import check_fits
from baracuda.dtypes import BOOL, INT32, INT64, DType, kind
from baracuda.errors import ArgumentError, DTypeError
from baracuda.ndimage import _components
from baracuda.ndimage._arguments import UsageError, as_output, as_real, scipy_ndimage
from baracuda.ndimage._operands import Table, as_footprint
from baracuda.ndimage._structures import connectivity_structure


class _AsymmetricError(ArgumentError, AssertionError):
    """SciPy asserts that a structure is symmetric."""


def _label_on_host(out: np.ndarray, x: np.ndarray, structure: Table) -> None:
    scipy_ndimage().label(np.ascontiguousarray(x if x.dtype == BOOL else x != 0), structure.array, out)


_LABEL = Procedure("label", _label_on_host, NotImplemented)


def _as_structure(structure: Any, x: DeviceArray) -> np.ndarray:
    ndim = x.ndim
    if structure is None:
        return connectivity_structure(ndim, 1)
    found = as_footprint(structure, x)
    if found.ndim != ndim:
        raise UsageError(f"structure and input must have equal rank, and have {found.ndim} and {ndim}")
    if found.shape != (3,) * ndim:
        raise ArgumentError(f"structure dimensions must be equal to 3, and are {found.shape}")
    if (found != np.flip(found)).any():
        raise _AsymmetricError("Structuring element is not symmetric: it must be the same with every axis reversed")
    return found


def _most_labels(dtype: DType) -> int:
    if kind(dtype) == "c":
        raise DTypeError(f"labels cannot be {dtype}")
    if kind(dtype) == "f":
        from ml_dtypes import finfo

        return 2 << int(finfo(dtype).nmant)
    return 1 if dtype == BOOL else int(np.iinfo(dtype).max)


def label(input: Any, structure: Any = None, output: Any = None) -> Any:
    """Number the connected components of the elements that are not zero, in the order in which C order meets them.

    ``structure`` is three long on each axis, and says which neighbours are connected: by default, those that share a
    face. Return the labels, of dtype int32 unless ``output`` is another, and their number, for which this waits.
    If ``output`` is an array, fill it and return only the number.
    """
    x = as_real(input)
    connections = _as_structure(structure, x)
    natural = INT32 if x.size < (1 << 31) - 2 else INT64
    target = as_output(natural if output is None else output, x)
    most = _most_labels(target.dtype)
    if not x.ndim or not x.size:
        labels = x != 0
        count = int(labels) if x.size else 0
    elif runs_kernels(x):
        labels, total = _components.numbered(_components.roots(x, connections))
        count = int(total)
    else:
        scipy_ndimage()
        labels = primitives.call(
            _LABEL, check_fits(intern(x._layout.engine, natural, x.shape)), (x,), Table.of(connections)
        )
        count = int(labels.max())
    if count > most:
        raise UsageError(
            f"insufficient bit-depth in requested output type: {target.dtype} cannot number {count:,} labels"
        )
    result = target.deliver(labels)
    return count if target.array is not None else (result, count)
