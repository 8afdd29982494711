"""What comes of keeping only the singular values that count: bases, and the pseudo-inverse."""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines.conversion import as_array
from baracuda._routines.searching import where
from baracuda.errors import ArgumentError, ShapeError
from baracuda.solver._arguments import fresh
from baracuda.solver._singular import svd
from baracuda.solver._stacks import adjoint


def _significant(s: DeviceArray, shape: tuple[int, ...], relative: Any, absolute: Any = 0) -> DeviceArray:
    relative = max(shape[-2:]) * float(np.finfo(s.dtype).eps) if relative is None else relative
    return s > absolute + relative * s[..., :1]


def _rank(s: DeviceArray, shape: tuple[int, ...], rcond: Any) -> int:
    ranks = set(_significant(s, shape, rcond).sum(-1).ravel().tolist())
    if len(ranks) > 1:
        raise ShapeError(f"the matrices have ranks {sorted(ranks)}, so their bases do not stack; take one at a time")
    return max(ranks, default=0)


def orth(A: Any, rcond: Any = None) -> DeviceArray:
    """Return orthonormal columns that span the range. Waits.

    Singular values up to ``rcond`` times the greatest count as zero: by default, epsilon times the longer side.
    """
    a = as_array(A)
    u, s, _ = svd(a, full_matrices=False)
    return fresh(u[..., : _rank(s, a.shape, rcond)])


def null_space(
    A: Any, rcond: Any = None, *, overwrite_a: bool = False, check_finite: bool = True, lapack_driver: str = "gesdd"
) -> DeviceArray:
    """Return orthonormal columns that span the vectors which ``A`` takes to zero. See ``orth`` for ``rcond``. Waits."""
    a = as_array(A)
    wide = a.ndim > 1 and a.shape[-2] < a.shape[-1]
    _, s, vh = svd(a, full_matrices=wide, check_finite=check_finite, lapack_driver=lapack_driver)
    return fresh(adjoint(vh[..., _rank(s, a.shape, rcond) :, :]))


def pinv(a: Any, *, atol: Any = None, rtol: Any = None, return_rank: bool = False, check_finite: bool = True) -> Any:
    """Return the pseudo-inverse of each matrix, and with ``return_rank`` its rank too. Waits.

    Singular values up to ``atol`` plus ``rtol`` times the greatest count as zero. See ``orth`` for the default.
    """
    if any(each is not None and each < 0 for each in (atol, rtol)):
        raise ArgumentError(f"atol and rtol must not be negative, and are {atol} and {rtol}")
    a = as_array(a)
    u, s, vh = svd(a, full_matrices=False, check_finite=check_finite)
    kept = _significant(s, a.shape, rtol, 0 if atol is None else atol)
    inverse = adjoint(vh) @ (where(kept, 1 / s, 0)[..., None] * adjoint(u))
    return (inverse, kept.sum(-1)) if return_rank else inverse
