"""Small steps on stacks of matrices, which prepare a factorization or judge its outcome."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Shape, broadcast_shapes, intern
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import check_fits
from baracuda._routines.manipulation import broadcast_to, moveaxis, reshape
from baracuda._routines.matrices import diagonal, eye
from baracuda._routines.searching import where
from baracuda.blas._expressions import mirrored, operated
from baracuda.blas._storage import transposed
from baracuda.dtypes import DType
from baracuda.solver._arguments import MATRIX_AXES, SAFE_EXPONENTS


def adjoint(a: DeviceArray) -> DeviceArray:
    return operated(a, "C")


def identities(shape: Shape, dtype: DType, device: str) -> DeviceArray:
    return broadcast_to(eye(shape[-2], shape[-1], dtype=dtype, device=device), shape)


def unfilled(a: DeviceArray, shape: Shape, dtype: DType) -> DeviceArray:
    """Return a blank array on the device of ``a``."""
    return blank(check_fits(intern(a._layout.engine, dtype, shape)))


def hermitian_from(a: DeviceArray, lower: bool) -> DeviceArray:
    """Return the matrices that one triangle stands for, ignoring the imaginary part of its diagonal."""
    return mirrored(a, None, a.dtype, lower, True)


def diagonals(a: DeviceArray) -> DeviceArray:
    return diagonal(a, 0, -2, -1)


def by_shared_matrix(batch: Shape, b: DeviceArray, step: Callable[[DeviceArray], DeviceArray]) -> DeviceArray:
    """Broadcast ``b`` with a stack of shape ``batch``, and return what ``step`` makes of each of its columns.

    ``step`` gets a stack of just that shape, in which all the columns that share a matrix stand side by side.
    """
    if b.shape[:-2] == batch:
        return step(b)
    b = broadcast_to(b, broadcast_shapes((batch, b.shape[:-2])) + b.shape[-2:])
    check_fits(b._layout)
    lengths = (1,) * (b.ndim - 2 - len(batch)) + batch
    shared = [axis for axis, length in enumerate(lengths) if length == 1]
    places = range(len(lengths) - len(shared), len(lengths))
    rows = moveaxis(transposed(b), shared, places)
    x = transposed(step(transposed(reshape(rows, (*batch, -1, b.shape[-2])))))
    return transposed(moveaxis(reshape(x, rows.shape[:-1] + x.shape[-1:]), places, shared))


class Tamed(NamedTuple):
    """Matrices that an iteration can be trusted with, and for each, what was found in the original."""

    matrices: DeviceArray
    peak: DeviceArray  # the largest part of any element, with two axes of length one
    factor: DeviceArray  # what it was multiplied by, likewise; NaN if it was not finite

    @property
    def not_finite(self) -> DeviceArray:
        return ufuncs.isnan(self.factor)

    @property
    def has_nan(self) -> DeviceArray:
        return ufuncs.isnan(self.peak)

    def values(self, computed: DeviceArray) -> DeviceArray:
        """Return the eigenvalues or singular values of the originals."""
        return computed * (1 / self.factor[..., 0])


def tame(a: DeviceArray) -> Tamed:
    """Rescale extreme matrices, and put the identity for those that are not finite, on which LAPACK can hang."""
    check_fits(a._layout)
    peak = _peak(a, None)
    factor = _factor(peak, None)
    return Tamed(_rescaled(a, factor), peak, factor)


@traced
def _peak(a: DeviceArray, _: None) -> DeviceArray:
    sizes = ufuncs.maximum(abs(a.real), abs(a.imag)) if a.dtype.kind == "c" else abs(a)
    return reductions.max(sizes, MATRIX_AXES, keepdims=True, **{} if a.size else {"initial": 0})


@traced
def _factor(peak: DeviceArray, _: None) -> DeviceArray:
    bound, exponent = SAFE_EXPONENTS[peak.dtype], ufuncs.frexp(peak)[1]
    shift = ufuncs.minimum(ufuncs.maximum(exponent, -bound), bound) - exponent
    return where(ufuncs.isfinite(peak), ufuncs.ldexp(peak.dtype.type(1), shift), np.nan)


@traced
def _rescaled(a: DeviceArray, factor: DeviceArray) -> DeviceArray:
    return where(ufuncs.isnan(factor), identities(a.shape, a.dtype, a.device), a * factor)


def failures(info: DeviceArray) -> DeviceArray:
    """Return one element, which is not zero if any status word is not."""
    return info if info.size == 1 else reductions.any(info)


def any_failed(info: DeviceArray) -> bool:
    """Wait, and return whether any status word is not zero."""
    return bool(failures(info))


def any_of_each(*conditions: DeviceArray) -> list[bool]:
    """Return whether each array has an element that is not zero, with one wait for them all."""
    bits = int(sum(reductions.any(condition) * (1 << place) for place, condition in enumerate(conditions)))
    return [bool(bits >> place & 1) for place in range(len(conditions))]


def unconverged(info: DeviceArray, *results: DeviceArray) -> DeviceArray:
    """Return which matrices a method failed on. cuSOLVER's Jacobi has been seen to give NaN and report success."""
    failed = info != 0
    for each in results:
        if each.size:
            failed = failed | reductions.any(ufuncs.isnan(each), tuple(range(info.ndim, each.ndim)))
    return failed
