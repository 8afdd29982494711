"""Solutions, inverses, determinants and Cholesky factors in one step, from operands of any layout to C-ordered results.

A GPU does this for tiny matrices, by ``kernels/solver/tiny.cuh``, and the CPU for all, by NumPy. Operands are not
empty and share a dtype, and ``working`` is the dtype to compute in. Each function also returns one word of faults.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import is_captured, raise_if
from baracuda._array.operands import runs_kernels
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._routines.manipulation import broadcast_to, view_strides
from baracuda.dtypes import INT32, DType
from baracuda.errors import LinAlgError
from baracuda.solver._arguments import double_dtype, fresh, not_finite_error
from baracuda.solver._methods import TINY
from baracuda.solver._packing import Packed

BAD_PIVOT, NOT_FINITE = 1, 2

_LAYOUTS_KEPT = 256

Outcome = tuple[DeviceArray, DeviceArray]


def takes(a: DeviceArray) -> bool:
    return a.shape[-1] <= TINY or not runs_kernels(a)


def solve(a: DeviceArray, b: DeviceArray, working: DType) -> Outcome:
    """``b`` has the whole shape of the result."""
    if a.shape[:-2] != b.shape[:-2]:
        a = broadcast_to(a, b.shape[:-2] + a.shape[-2:])
    return _SOLVE.fill(_parts(b, b.dtype, b.shape), (_evenly_spaced(a), _evenly_spaced(b)), working)


def inverse(a: DeviceArray, working: DType) -> Outcome:
    """That of a singular matrix is not finite."""
    return _INVERSE.fill(_parts(a, a.dtype, a.shape), (_evenly_spaced(a),), working)


def determinant(a: DeviceArray, working: DType, dtype: DType, logarithmic: bool) -> Outcome:
    """If ``logarithmic``, a first axis holds the signs, and the logarithms of the magnitudes."""
    parts = _parts(a, dtype, (2,) * logarithmic + a.shape[:-2])
    return _DETERMINANT.fill(parts, (_evenly_spaced(a),), working, logarithmic)


def cholesky(a: DeviceArray, working: DType, lower: bool) -> Outcome:
    return _CHOLESKY.fill(_parts(a, a.dtype, a.shape), (_evenly_spaced(a),), working, lower)


def checked(outcome: Outcome, finite: bool, pivot_error: Callable[[], LinAlgError] | None) -> DeviceArray:
    """Wait, to raise for a bad pivot if there is an error for it, and with ``finite`` for inf or NaN."""
    result, word = outcome
    if is_captured(word):
        if finite:
            raise_if(word & NOT_FINITE, not_finite_error())
        if pivot_error is not None:
            raise_if(word & BAD_PIVOT, pivot_error())
        return result
    faults = int(word)
    if finite and faults & NOT_FINITE:
        raise not_finite_error()
    if pivot_error is not None and faults & BAD_PIVOT:
        raise pivot_error()
    return result


def _parts(a: DeviceArray, dtype: DType, shape: Shape) -> tuple[Layout, Layout]:
    engine = a._layout.engine
    return intern(engine, dtype, shape), intern(engine, INT32, ())


@functools.lru_cache(_LAYOUTS_KEPT)
def stack_strides(layout: Layout) -> Shape | None:
    """Return the steps between matrices, rows and columns, or None if the first is not always the same."""
    batch = layout.shape[:-2]
    count = math.prod(batch)
    between = (0,) if count == 1 else view_strides(batch, layout.strides[:-2], (count,))
    return None if between is None else between + layout.strides[-2:]


def _evenly_spaced(a: DeviceArray) -> DeviceArray:
    return a if a._layout.c_contiguous or not runs_kernels(a) or stack_strides(a._layout) else fresh(a)


def _note_not_finite(faults: np.ndarray, *operands: np.ndarray) -> None:
    if not all(np.isfinite(each).all() for each in operands):
        faults |= NOT_FINITE


def _solve_on_host(x: np.ndarray, faults: np.ndarray, a: np.ndarray, b: np.ndarray, working: DType) -> None:
    _note_not_finite(faults, a, b)
    try:
        x[...] = np.linalg.solve(a, b)
    except np.linalg.LinAlgError:
        faults |= BAD_PIVOT
        singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
        x[...] = np.where(singular, np.nan, np.linalg.solve(np.where(singular, np.eye(a.shape[-1]), a), b))


def _inverse_on_host(x: np.ndarray, faults: np.ndarray, a: np.ndarray, working: DType) -> None:
    _solve_on_host(x, faults, a, np.eye(a.shape[-1], dtype=a.dtype), working)


def _determinant_on_host(out: np.ndarray, faults: np.ndarray, a: np.ndarray, working: DType, logarithmic: bool) -> None:
    _note_not_finite(faults, a)
    out[...] = (np.linalg.slogdet if logarithmic else np.linalg.det)(a.astype(double_dtype(a.dtype), copy=False))


def _cholesky_on_host(factor: np.ndarray, faults: np.ndarray, a: np.ndarray, working: DType, lower: bool) -> None:
    _note_not_finite(faults, np.tril(a) if lower else np.triu(a))
    try:
        factor[...] = np.linalg.cholesky(a, upper=not lower)
    except np.linalg.LinAlgError:
        faults |= BAD_PIVOT


_SOLVE = Packed("solve", _solve_on_host, "_cuda_tiny")
_INVERSE = Packed("inverse", _inverse_on_host, "_cuda_tiny")
_DETERMINANT = Packed("determinant", _determinant_on_host, "_cuda_tiny")
_CHOLESKY = Packed("cholesky", _cholesky_on_host, "_cuda_tiny")
