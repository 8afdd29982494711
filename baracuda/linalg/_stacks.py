"""Small steps on stacks of matrices, which prepare a factorization or judge its outcome."""

from typing import NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import Shape
from baracuda._routines import reductions, ufuncs
from baracuda._routines.conversion import cast
from baracuda._routines.manipulation import broadcast_to, swapaxes
from baracuda._routines.matrices import eye
from baracuda._routines.searching import where
from baracuda.dtypes import DType
from baracuda.linalg._arguments import MATRIX_AXES, working_dtype

# The squares of numbers past these bounds leave the range of a double. LAPACK's drivers rescale at about the same.
_HUGE, _TINY = 2.0**450, 2.0**-450
_RESCALING = 2.0**600


def transposed(a: DeviceArray) -> DeviceArray:
    return swapaxes(a, -1, -2)


def adjoint(a: DeviceArray) -> DeviceArray:
    return transposed(ufuncs.conjugate(a) if a.dtype.kind == "c" else a)


def identities(shape: Shape, dtype: DType, device: str) -> DeviceArray:
    return broadcast_to(eye(shape[-2], shape[-1], dtype=dtype, device=device), shape)


def hermitian_from_lower(a: DeviceArray) -> DeviceArray:
    """Return the matrices that a lower triangle stands for, ignoring the imaginary part of its diagonal."""
    a = cast(a, working_dtype(a.dtype), copy=False)
    columns = primitives.positions(a._layout.engine, a.shape[-1:])
    rows = columns[:, None]
    return where(rows > columns, a, where(rows == columns, a.real, adjoint(a)))


class Tamed(NamedTuple):
    """Matrices that an iteration can be trusted with, and for each, what was found in the original."""

    matrices: DeviceArray
    scale: DeviceArray  # multiplies the eigenvalues or singular values; NaN if the original was not finite
    has_nan: DeviceArray

    @property
    def not_finite(self) -> DeviceArray:
        return ufuncs.isnan(self.scale)

    def values(self, computed: DeviceArray) -> DeviceArray:
        return computed * self.scale[..., None]


def tame(a: DeviceArray) -> Tamed:
    """Rescale extreme matrices, and put the identity for those that are not finite, on which LAPACK can hang."""
    a = cast(a, working_dtype(a.dtype), copy=False)
    sizes = ufuncs.maximum(abs(a.real), abs(a.imag)) if a.dtype.kind == "c" else abs(a)
    peak = reductions.max(sizes, MATRIX_AXES, initial=0)
    finite = ufuncs.isfinite(peak)
    factor = where(peak > _HUGE, 1 / _RESCALING, where(peak < _TINY, _RESCALING, 1.0))
    matrices = where(finite[..., None, None], a * factor[..., None, None], identities(a.shape, a.dtype, a.device))
    return Tamed(matrices, where(finite, 1 / factor, np.nan), ufuncs.isnan(peak))


def any_of_each(*conditions: DeviceArray) -> list[bool]:
    """Return whether each array has an element that is not zero, with one wait for them all."""
    bits = int(sum(reductions.any(condition) * (1 << place) for place, condition in enumerate(conditions)))
    return [bool(bits >> place & 1) for place in range(len(conditions))]


def unconverged(info: DeviceArray, *results: DeviceArray) -> DeviceArray:
    """Return which matrices a Jacobi method failed on. cuSOLVER's has been seen to give NaN and report success."""
    failed = info != 0
    for each in results:
        if each.size:
            failed = failed | reductions.any(ufuncs.isnan(each), tuple(range(info.ndim, each.ndim)))
    return failed
