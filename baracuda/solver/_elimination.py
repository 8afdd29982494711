"""Solutions, inverses and determinants of general matrices, by whichever route suits their size.

Results are new C-ordered arrays in the dtype of the operands, which they share, and are computed in ``working``.
With ``finite``, inf and NaN are refused.
"""

from typing import Any

import numpy as np

from baracuda import blas
from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import raise_if
from baracuda._compiler.layout import broadcast_shapes
from baracuda._routines import ufuncs
from baracuda._routines.joining import concatenate
from baracuda._routines.manipulation import broadcast_to
from baracuda._routines.searching import where
from baracuda.dtypes import DType
from baracuda.solver import _direct, _spreading
from baracuda.solver._arguments import fresh, require_finite, with_dtype
from baracuda.solver._factorization import SlogdetResult, singular_error
from baracuda.solver._lu import eliminate, log_determinants, substitute
from baracuda.solver._methods import STANDARD, TINY, carries_sides
from baracuda.solver._stacks import by_shared_matrix, failures, identities, unfilled


def _checked(outcome: _direct.Outcome, finite: bool) -> DeviceArray:
    return _direct.checked(outcome, finite, singular_error)


def solve(
    a: DeviceArray, columns: DeviceArray, working: DType, finite: bool = False, method: Any = None, gpus: Any = ()
) -> DeviceArray:
    """Waits, to raise LinAlgError if a matrix is singular."""
    batch, shape = a.shape[:-2], columns.shape
    if shape[:-2] != batch:
        shape = broadcast_shapes((batch, shape[:-2])) + shape[-2:]
    if 0 in shape:
        if 0 not in shape[:-1]:
            inverse(a, working, finite)
        return unfilled(a, shape, a.dtype)
    if method is None and not gpus and _direct.takes(a):
        if a.shape[-1] <= TINY or shape[:-2] == batch:
            b = columns if columns.shape == shape else broadcast_to(columns, shape)
            return _checked(_direct.solve(a, b, working), finite)
        return fresh(by_shared_matrix(batch, columns, lambda b: _checked(_direct.solve(a, b, working), finite)))
    if finite or gpus:
        require_finite(a, columns)
    x, info = _solutions(with_dtype(a, working), with_dtype(columns, working), method, gpus)
    x = fresh(x, a.dtype)
    x._layout.engine.flush((x._buffer, info._buffer))  # or the copy would be launched only after the wait
    raise_if(failures(info), singular_error())
    return x


def _solutions(a: DeviceArray, columns: DeviceArray, method: Any, gpus: Any = ()) -> tuple[DeviceArray, DeviceArray]:
    if gpus:
        return _spreading.solve(a, columns, gpus, positive=False)
    if method is None and carries_sides(a.shape, columns.shape):
        n, (factors, _, info) = len(a), eliminate(concatenate([a, columns], -1), STANDARD)
        return blas.trsm(1, factors[:, :n], factors[:, n:]), info
    factors, pivots, info = eliminate(a, method)
    return substitute(factors, pivots, columns, "N", method), info


def inverse(a: DeviceArray, working: DType, finite: bool = False, method: Any = None) -> DeviceArray:
    """Waits, as ``solve``."""
    if a.size and method is None and _direct.takes(a):
        return _checked(_direct.inverse(a, working), finite)
    return solve(a, identities(a.shape, a.dtype, a.device), working, finite, method)


def inverse_if_any(a: DeviceArray) -> DeviceArray:
    """Return the inverses with no wait. That of a singular matrix has an element that is not finite."""
    if _direct.takes(a):
        return _direct.inverse(a, a.dtype)[0]
    x, info = _solutions(a, identities(a.shape, a.dtype, a.device), None)
    return where(info[..., None, None] != 0, np.nan, x)


def slogdet(a: DeviceArray, working: DType, method: Any = None) -> SlogdetResult:
    """The results may be views, and of a higher precision."""
    if a.size and method is None and _direct.takes(a):
        both = _direct.determinant(a, working, a.dtype, logarithmic=True)[0]
        return SlogdetResult(both[0], both[1].real)
    return log_determinants(*eliminate(with_dtype(a, working), method))


def det(a: DeviceArray, working: DType, dtype: DType, finite: bool = False, method: Any = None) -> DeviceArray:
    """The result has this ``dtype``. Only ``finite`` makes it wait."""
    if a.size and method is None and _direct.takes(a):
        outcome = _direct.determinant(a, working, dtype, logarithmic=False)
        return _direct.checked(outcome, finite, None) if finite else outcome[0]
    if finite:
        require_finite(a)
    sign, logarithm = slogdet(a, working, method)
    return fresh(sign * ufuncs.exp(logarithm), dtype)
