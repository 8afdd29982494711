"""The matrix exponential, by Al-Mohy and Higham's scaling and squaring, with the Padé approximant of degree 13."""

import math
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs
from baracuda._routines.conversion import as_array
from baracuda._routines.matrices import tril, triu
from baracuda._routines.searching import where
from baracuda.dtypes import BOOL
from baracuda.solver import _elimination
from baracuda.solver._arguments import MATRIX_AXES, as_square_matrices, double_dtype, fresh, own_dtype, with_dtype
from baracuda.solver._stacks import identities

_DEGREE = 13
_COEFFICIENTS = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]
# The approximant's backward error starts with this multiple of a**27, and is a rounding for a norm up to _REACH.
_LEADING_ERROR = math.factorial(_DEGREE) ** 2 / (math.factorial(2 * _DEGREE) * math.factorial(2 * _DEGREE + 1))
_REACH = 4.25
_ROUNDOFF = 2.0**-53
_MOST_SPARED = 64  # beyond this, the powers that would justify it may have underflowed


def expm(A: Any) -> DeviceArray:
    """Return the exponential of each matrix, computed in double precision. One with inf or NaN gives NaN. Waits.

    >>> expm([[0.0, 3.0], [0.0, 0.0]]).tolist()
    [[1.0, 3.0], [0.0, 1.0]]
    """
    a = as_array(A)
    a = as_square_matrices(a.reshape(1, 1) if a.size == 1 and a.ndim < 2 else a)
    dtype = own_dtype(a)
    if not a.size:
        return fresh(a, dtype)
    a = with_dtype(a, double_dtype(dtype))
    finite = ufuncs.isfinite(_norm(a))
    a = where(finite, a, 0)
    halvings = _halvings(a)
    result = _approximant(a * ufuncs.exp2(-halvings))
    # A triangular matrix's diagonal is known at each step, which keeps a fast decay from spoiling a slow one.
    lower, upper = (~part.any(MATRIX_AXES, keepdims=True) for part in (triu(a, 1), tril(a, -1)))
    known = (lower | upper) & identities(a.shape[-2:], BOOL, a.device)
    for left in reversed(range(int(halvings.max()))):
        result = where(known, ufuncs.exp(a * ufuncs.exp2(-ufuncs.minimum(halvings, left + 1))), result)
        result = where(halvings > left, result @ result, result)
    return fresh(where(finite, where(known, ufuncs.exp(a), result), np.nan), dtype)


def _norm(a: DeviceArray) -> DeviceArray:
    return abs(a).sum(-2, keepdims=True).max(-1, keepdims=True)


def _ceil_log2(x: DeviceArray) -> DeviceArray:
    return ufuncs.ceil(ufuncs.log2(x))


def _halvings(a: DeviceArray) -> DeviceArray:
    """The norm gives a number that is enough. Each squaring loses accuracy, so the norms of powers spare some."""
    enough = ufuncs.maximum(_ceil_log2(_norm(a) / _REACH), 0)
    a = a * ufuncs.exp2(-enough)
    a2 = a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2
    d6, d8, d10 = (_norm(power) ** (1 / k) for k, power in ((6, a6), (8, a4 @ a4), (10, a4 @ a6)))
    size = ufuncs.minimum(ufuncs.maximum(d6, d8), ufuncs.maximum(d8, d10))
    spared = ufuncs.minimum(-_ceil_log2(size / _REACH), _MOST_SPARED)

    # Powers that are small only because their terms cancel spare nothing.
    sizes = abs(a)
    sums = sizes.sum(-2, keepdims=True)
    for _ in range(2 * _DEGREE):
        sums = sums @ sizes
    largest = ufuncs.maximum(sums.max(-1, keepdims=True), np.finfo(float).tiny)
    safe = -ufuncs.ceil(ufuncs.log2(largest / _norm(a) * (_LEADING_ERROR / _ROUNDOFF)) / (2 * _DEGREE))
    return ufuncs.maximum(enough - ufuncs.fmax(ufuncs.minimum(spared, safe), 0), 0)


def _approximant(a: DeviceArray) -> DeviceArray:
    a2 = a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2
    one = identities(a.shape[-2:], a.dtype, a.device)

    def in_even_powers(c: list[float]) -> DeviceArray:
        return a6 @ (c[6] * a6 + c[5] * a4 + c[4] * a2) + c[3] * a6 + c[2] * a4 + c[1] * a2 + c[0] * one

    even, odd = in_even_powers(_COEFFICIENTS[::2]), a @ in_even_powers(_COEFFICIENTS[1::2])
    return _elimination.solve(even - odd, even + odd, a.dtype)
