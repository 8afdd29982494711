"""Evaluating polynomials and computing with their coefficients, as functions and as the class ``poly1d``.

Where leading zeros are dropped, a length depends on the data, so coefficients on a device take a wait.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.operands import common_engine
from baracuda._compiler.layout import intern
from baracuda._routines import creation, ranges, reductions, ufuncs
from baracuda._routines.arguments import as_int, check_fits, check_number
from baracuda._routines.conversion import as_array, as_arrays, asarray, cast, host_data
from baracuda._routines.data_types import result_type
from baracuda._routines.editing import trim_zeros
from baracuda._routines.joining import concatenate
from baracuda._routines.logic import array_equal, isscalar
from baracuda._routines.manipulation import with_rank
from baracuda._routines.matrices import eye
from baracuda._routines.signal import convolve
from baracuda._routines.sorting import sort
from baracuda.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, Error, IndexingError, ShapeError

# A remainder's leading coefficients count as zero up to this size.
_NEGLIGIBLE = 1e-8


class FixedAttributeError(Error, AttributeError):
    """An attribute cannot be replaced."""


def _is_object(p: Any) -> bool:
    return isinstance(p, poly1d | np.poly1d)


def _bare(p: Any) -> Any:
    return p.coeffs if _is_object(p) else p


def _vectors(*polynomials: Any) -> list[DeviceArray]:
    return [with_rank(each, 1) for each in as_arrays(*map(_bare, polynomials))]


def _like(result: DeviceArray, *given: Any) -> Any:
    """Return a ``poly1d`` if any argument was one."""
    return poly1d(result) if any(map(_is_object, given)) else result


def _trimmed(p: Any, device: str | None = None) -> DeviceArray:
    """Return the coefficients without leading zeros, but with at least one."""
    known = host_data(p := _bare(p))
    values: Any = with_rank(as_array(p), 1) if known is None else np.atleast_1d(known)
    if values.ndim != 1:
        raise ShapeError(f"a polynomial's coefficients must be 1d only, not of shape {values.shape}")
    if known is None:
        kept = trim_zeros(values, "f")
    else:
        kept = asarray(np.trim_zeros(values, "f"), as_dtype(values.dtype), device=device)
    return kept if kept.size else creation.zeros(1, kept.dtype, device=kept.device)


def _device_of(*values: Any) -> str:
    return common_engine(map(_bare, values)).name


def polyval(p: Any, x: Any) -> Any:
    """Return the polynomial's values at ``x`` by Horner's rule, in one pass. A ``poly1d`` as ``x`` is composed."""
    known = host_data(p := _bare(p))
    coefficients: Any
    if _is_object(x):
        coefficients, x = as_arrays(p, _bare(x))[0], poly1d(x)
        value: Any = 0
    else:
        if known is not None and known.ndim == 1:
            as_dtype(known.dtype)
            coefficients, x = known, as_array(x)  # they become the kernel's arguments, with no upload
        else:
            coefficients, x = as_arrays(p, x)
        value = creation.zeros_like(x)
    for coefficient in _sequence(coefficients):
        value = value * x + coefficient
    return value


def _aligned(combine: Callable[..., DeviceArray], a1: Any, a2: Any) -> Any:
    pair = _vectors(a1, a2)
    length = max(map(len, pair))
    padded = [
        concatenate((creation.zeros_like(each, shape=length - len(each)), each)) if len(each) < length else each
        for each in pair
    ]
    return _like(combine(*padded), a1, a2)


def polyadd(a1: Any, a2: Any) -> Any:
    """Return the sum of two polynomials."""
    return _aligned(ufuncs.add, a1, a2)


def polysub(a1: Any, a2: Any) -> Any:
    """Return the first polynomial less the second."""
    return _aligned(ufuncs.subtract, a1, a2)


def polymul(a1: Any, a2: Any) -> Any:
    """Return the product of two polynomials, whose leading zeros are dropped first."""
    device = _device_of(a1, a2)
    return _like(convolve(_trimmed(a1, device), _trimmed(a2, device)), a1, a2)


def polydiv(u: Any, v: Any) -> tuple[Any, Any]:
    """Return the quotient and the remainder of two polynomials. Waits for the remainder's length."""
    dividend, divisor = (each + 0.0 for each in _vectors(u, v))
    if not dividend.size or not divisor.size:
        raise IndexingError(f"cannot divide polynomials of {dividend.size} and {divisor.size} coefficients")
    if dividend.ndim != 1 or divisor.ndim != 1:
        raise ShapeError(f"coefficients must be vectors, not of shapes {dividend.shape} and {divisor.shape}")
    remainder = cast(dividend, result_type(dividend, divisor))
    steps = len(dividend) - len(divisor) + 1
    quotient = creation.zeros_like(remainder, shape=max(steps, 1))
    inverse = 1.0 / divisor[0]
    for step in range(steps):
        quotient[step] = term = inverse * remainder[step]
        remainder[step : step + len(divisor)] -= term * divisor
    length = len(trim_zeros(~(abs(remainder) <= _NEGLIGIBLE), "f"))
    return _like(quotient, u, v), _like(remainder[-max(length, 1) :], u, v)


def _order(m: Any, what: str) -> int:
    check_number(m, "m")
    if int(m) < 0:
        raise ArgumentError(f"the order of {what} must not be negative, and is {m}")
    return int(m)


def _sequence(p: Any) -> Any:
    if not p.ndim:
        raise ArgumentTypeError("the coefficients must be a sequence, not one number")
    return p


def polyder(p: Any, m: int = 1) -> Any:
    """Return the derivative of order ``m``."""
    result = _sequence(as_array(_bare(p)))
    for _ in range(min(_order(m, "a derivative"), len(result) + 1)):
        result = result[:-1] * ranges.arange(len(result) - 1, 0, -1, device=result.device)
    return _like(result, p)


def polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    """Return the antiderivative of order ``m``. ``k`` is one constant of integration, or one for each step."""
    times = _order(m, "an integral")
    result, constants = as_arrays(_bare(p), 0.0 if k is None else k)
    constants = with_rank(constants, 1)
    if len(constants) == 1 and times > 1:
        constants = constants[0] * creation.ones(times, device=result.device)
    if len(constants) < times:
        raise ArgumentError(f"k must be one constant or at least {times}, not {len(constants)}")
    for step in range(times):
        powers = ranges.arange(len(_sequence(result)), 0, -1, device=result.device)
        result = concatenate((result / powers, constants[step : step + 1]))
    return _like(result, p)


def poly(seq_of_zeros: Any) -> Any:
    """Return the monic polynomial with these roots, or a square matrix's characteristic polynomial.

    For complex roots, this waits to see whether they come in conjugate pairs, which makes the result real.
    """
    (zeros,) = _vectors(seq_of_zeros)
    if zeros.ndim == 2 and zeros.shape[0] == zeros.shape[1] > 0:
        from baracuda.linalg import eigvals

        zeros = eigvals(zeros)
    elif zeros.ndim != 1:
        raise ShapeError(f"input must be 1d or a non-empty square 2d array, not of shape {zeros.shape}")
    elif zeros.dtype not in (FLOAT32, COMPLEX64, COMPLEX128):
        zeros = cast(zeros, FLOAT64)
    if not zeros.size:
        return 1.0
    result = creation.zeros_like(zeros, shape=len(zeros) + 1)
    result[0] = 1
    for degree, zero in enumerate(zeros, 1):
        result[1 : degree + 1] -= zero * result[:degree]
    if kind(zeros.dtype) == "c" and array_equal(sort(zeros), sort(ufuncs.conjugate(zeros))):
        return result.real.copy()
    return result


def roots(p: Any) -> DeviceArray:
    """Return the roots, as the eigenvalues of the companion matrix. Waits for their number and their dtype."""
    from baracuda.linalg import eigvals

    (p,) = _vectors(p)
    if p.ndim != 1:
        raise ShapeError(f"the coefficients must be a rank-1 array, not of shape {p.shape}")
    p = trim_zeros(p, "f")
    inner = trim_zeros(p, "b")
    if len(inner) < 2:
        return creation.zeros(len(p) - len(inner), device=p.device)
    if kind(inner.dtype) not in "fc":
        inner = cast(inner, FLOAT64)
    companion = eye(len(inner) - 1, k=-1, dtype=inner.dtype, device=p.device)
    companion[0] = -inner[1:] / inner[0]
    found = eigvals(companion)
    if kind(found.dtype) != kind(inner.dtype) and not reductions.any(found.imag):
        found = found.real
    return concatenate((found, creation.zeros_like(found, shape=len(p) - len(inner))))


class poly1d:
    """A polynomial in one variable, with coefficients on a device. Call it to evaluate it; operators combine them.

    It is made from its coefficients, highest first, or with ``r`` from its roots. ``p[k]`` is the coefficient of
    the power ``k``, and ``len(p)`` is the degree.
    """

    __module__ = "baracuda"
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, c_or_r: Any, r: bool = False, variable: str | None = None) -> None:
        if variable is None:
            variable = c_or_r.variable if _is_object(c_or_r) else "x"
        self._variable: str = variable
        if _is_object(c_or_r):
            self._coeffs = as_array(c_or_r.coeffs)
        else:
            device = _device_of(c_or_r)
            self._coeffs = _trimmed(poly(c_or_r) if r else c_or_r, device)

    @property
    def coeffs(self) -> DeviceArray:
        """The coefficients, highest first. They may be changed in place, but not replaced."""
        return self._coeffs

    @coeffs.setter
    def coeffs(self, value: DeviceArray) -> None:
        if value is not self._coeffs:  # ``p.coeffs += 1`` sets it to itself
            raise FixedAttributeError("a poly1d's coefficients cannot be replaced; make another poly1d")

    @property
    def variable(self) -> str:
        """The name that the variable is printed with."""
        return self._variable

    @property
    def order(self) -> int:
        """The degree."""
        return len(self._coeffs) - 1

    @property
    def roots(self) -> DeviceArray:
        """The places where the polynomial is zero."""
        return roots(self._coeffs)

    c = coef = coefficients = coeffs
    o = order
    r = roots

    def deriv(self, m: int = 1) -> "poly1d":
        """Return the derivative of order ``m``."""
        return polyder(self, m)

    def integ(self, m: int = 1, k: Any = 0) -> "poly1d":
        """Return the antiderivative of order ``m``, with the constants ``k``."""
        return polyint(self, m, k)

    def _beside(self, other: Any) -> DeviceArray:
        return _trimmed(other, self._coeffs.device)

    def __call__(self, val: Any) -> Any:
        return polyval(self, val)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._coeffs.__array__(dtype, copy)

    def __repr__(self) -> str:
        return repr(np.poly1d(self._coeffs.get()))

    def __str__(self) -> str:
        return str(np.poly1d(self._coeffs.get(), variable=self._variable))

    def __len__(self) -> int:
        return self.order

    def __iter__(self) -> Iterator[DeviceArray]:
        return iter(self._coeffs)

    def __getitem__(self, power: int) -> DeviceArray:
        if 0 <= power <= self.order:
            return self._coeffs[self.order - power]
        return creation.zeros_like(self._coeffs, shape=())[()]

    def __setitem__(self, power: int, value: Any) -> None:
        if power < 0:
            raise ArgumentError(f"a polynomial has no negative powers, such as {power}")
        if power > self.order:
            self._coeffs = concatenate((creation.zeros_like(self._coeffs, shape=power - self.order), self._coeffs))
        self._coeffs[self.order - power] = value

    def __eq__(self, other: object) -> bool:
        return array_equal(self._coeffs, _bare(other)) if _is_object(other) else NotImplemented

    def __neg__(self) -> "poly1d":
        return poly1d(-self._coeffs)

    def __pos__(self) -> "poly1d":
        return self

    def __add__(self, other: Any) -> "poly1d":
        return polyadd(self, self._beside(other))

    def __sub__(self, other: Any) -> "poly1d":
        return polysub(self, self._beside(other))

    def __rsub__(self, other: Any) -> "poly1d":
        return polysub(self._beside(other), self)

    def __mul__(self, other: Any) -> "poly1d":
        return poly1d(self._coeffs * other) if isscalar(other) else polymul(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Any:
        return poly1d(self._coeffs / other) if isscalar(other) else polydiv(self, self._beside(other))

    def __rtruediv__(self, other: Any) -> Any:
        return poly1d(other / self._coeffs) if isscalar(other) else polydiv(self._beside(other), self)

    def __pow__(self, exponent: Any) -> "poly1d":
        if not isscalar(exponent) or int(exponent) != exponent or exponent < 0:
            raise ArgumentError(f"a polynomial takes powers to non-negative integers only, not {exponent}")
        base, result = self._beside(self), creation.ones(1, int, device=self._coeffs.device)
        check_fits(intern(base._layout.engine, base.dtype, (as_int(exponent) * (base.size - 1) + 1,)))
        for _ in range(as_int(exponent)):
            result = convolve(base, result)
        return poly1d(result)
