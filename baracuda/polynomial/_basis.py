"""What every basis does with data, written once over its three-term recurrence."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._polynomials.fitting import as_samples, solve
from baracuda._routines import creation, reductions, ufuncs
from baracuda._routines.arguments import as_int
from baracuda._routines.conversion import as_array, as_arrays, as_operands, asarray, asnumpy, host_data
from baracuda._routines.joining import stack
from baracuda._routines.manipulation import moveaxis, reshape, with_rank
from baracuda._routines.searching import pick, where
from baracuda._routines.statistics import squared_magnitude
from baracuda.dtypes import FLOAT64, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, IndexingError, ShapeError
from baracuda.polynomial._host import for_algebra

_numpy = np.polynomial
SERIES = (_numpy.Polynomial, _numpy.Chebyshev, _numpy.Legendre, _numpy.Laguerre, _numpy.Hermite, _numpy.HermiteE)


def _one(k: int) -> int:
    return 1


def _times(value: Any, factor: float) -> Any:
    return value if factor == 1 else value * factor


def _over(value: Any, divisor: int) -> Any:
    return value if divisor == 1 else value / divisor


def coefficients_at(x: Any, c: Any, tensor: bool) -> tuple[Any, Any]:
    """Return the points and floating coefficients, of which ``c[k]`` broadcasts with the points.

    At least one is on a device. A host vector stays there, as its elements can be a kernel's arguments.
    """
    known = host_data(c)
    if known is not None and known.ndim <= 1 and isinstance(x := as_operands(x)[0], DeviceArray):
        c = np.atleast_1d(known).astype(as_dtype(known.dtype))
    else:
        x, c = as_operands(x, c)
        c = with_rank(as_array(c, x._layout.engine if isinstance(x, DeviceArray) else None), 1)
        if tensor and isinstance(x, DeviceArray):
            c = reshape(c, c.shape + (1,) * x.ndim)
    return x, c.astype(FLOAT64) if c.dtype.kind in "biu" else c


@dataclass(frozen=True)
class Basis:
    """Polynomials from ``P[0] = 1``: ``P[k+1] = (P[k] * linear(k, x) * gain(k) - P[k-1] * fall(k)) / divisor(k)``.

    The factors are kept apart so that each result is rounded as NumPy's is.
    """

    twin: Any  # NumPy's class
    linear: Callable[[int, Any], Any]
    fall: Callable[[int], int] | None
    gain: Callable[[int], int] = _one
    divisor: Callable[[int], int] = _one

    def __reduce__(self) -> str:
        """Its methods are the modules' functions, which are pickled by name as other functions are."""
        return next(name for name, each in globals().items() if each is self)

    def val(self, x: Any, c: Any, tensor: bool = True) -> Any:
        """Return the series with coefficients ``c`` at ``x``, in one pass.

        Further axes of ``c`` hold more series: each is evaluated at every point or, without ``tensor``, they broadcast.
        """
        if isinstance(x, SERIES):
            return self.twin(for_algebra("composing series", c))(x)
        return self._sum(*coefficients_at(x, c, tensor))

    @np.errstate(all="ignore")  # for the steps that involve only coefficients on the host
    def _sum(self, x: Any, c: Any) -> DeviceArray:
        """Evaluate by Horner's rule or Clenshaw's."""
        if not len(c):
            raise IndexingError("a series needs at least one coefficient")
        if self.fall is None:
            value = x * 0 + c[-1]
            for k in reversed(range(len(c) - 1)):
                value = value * x + c[k]
            return value
        low, high = (c[-2], c[-1]) if len(c) > 1 else (c[0], 0)
        for k in range(len(c) - 2, 0, -1):
            ahead, divisor = high * self.linear(k, x), self.divisor(k)
            if self.gain is _one:
                behind, ahead = _over(_times(high, self.fall(k)), divisor), _over(ahead, divisor)
            else:
                behind, ahead = high * (self.fall(k) / divisor), ahead * (self.gain(k) / divisor)
            low, high = c[k - 1] - behind, low + ahead
        return low + high * self.linear(0, x)

    def valnd(self, pts: Sequence[Any], c: Any) -> DeviceArray:
        """Return a series in several variables at points whose coordinates, all of one shape, are ``pts``."""
        *points, c = as_arrays(*pts, c)
        if len({each.shape for each in points}) != 1:
            raise ShapeError(f"the coordinates are incompatible: their shapes are {[each.shape for each in points]}")
        for number, coordinate in enumerate(points):
            c = self.val(coordinate, c, tensor=not number)
        return c

    def val2d(self, x: Any, y: Any, c: Any) -> DeviceArray:
        """Return the sum of ``c[i, j] * P[i](x) * P[j](y)`` at each point ``(x, y)``."""
        return self.valnd((x, y), c)

    def val3d(self, x: Any, y: Any, z: Any, c: Any) -> DeviceArray:
        """As ``val2d``, in three variables."""
        return self.valnd((x, y, z), c)

    def _grid(self, c: Any, *axes: Any) -> DeviceArray:
        *points, c = as_operands(*axes, c)
        c = as_array(c, next((each._layout.engine for each in points if isinstance(each, DeviceArray)), None))
        for coordinate in points:
            c = self.val(coordinate, c)
        return c

    def grid2d(self, x: Any, y: Any, c: Any) -> DeviceArray:
        """As ``val2d``, at each pair of an ``x`` and a ``y``."""
        return self._grid(c, x, y)

    def grid3d(self, x: Any, y: Any, z: Any, c: Any) -> DeviceArray:
        """As ``val3d``, at each triple of an ``x``, a ``y`` and a ``z``."""
        return self._grid(c, x, y, z)

    def vander(self, x: Any, deg: int) -> DeviceArray:
        """Return the basis polynomials of degrees up to ``deg`` at ``x``, along a new last axis."""
        degree = as_int(deg)
        if degree < 0:
            raise ArgumentError(f"deg must be non-negative, not {degree}")
        x = with_rank(as_array(x), 1) + 0.0
        rows = creation.empty((degree + 1, *x.shape), x.dtype, device=x.device)
        rows[0] = before = x * 0 + 1
        current = self.linear(0, x)
        for k in range(1, degree + 1 if x.size else 0):
            rows[k] = current
            following = _times(current * self.linear(k, x), self.gain(k))
            if self.fall is not None:
                following = _over(following - _times(before, self.fall(k)), self.divisor(k))
            before, current = current, following
        return moveaxis(rows, 0, -1)

    def _products(self, degrees: Any, *coordinates: Any) -> DeviceArray:
        if not hasattr(degrees, "__len__"):
            raise ArgumentTypeError(f"deg must be a sequence of {len(coordinates)} degrees, not {degrees!r}")
        if len(degrees) != len(coordinates):
            raise ArgumentError(f"deg must have {len(coordinates)} degrees, not {len(degrees)}")
        factors = []
        for number, (points, degree) in enumerate(zip(stack(coordinates), degrees, strict=True)):
            axes = [slice(None) if each == number else None for each in range(len(degrees))]
            factors.append(self.vander(points, degree)[(..., *axes)])
        table = functools.reduce(operator.mul, factors)
        return reshape(table, (*table.shape[: -len(degrees)], -1))

    def vander2d(self, x: Any, y: Any, deg: Any) -> DeviceArray:
        """Return each product ``P[i](x) * P[j](y)`` up to the two degrees, along a new last axis in C order."""
        return self._products(deg, x, y)

    def vander3d(self, x: Any, y: Any, z: Any, deg: Any) -> DeviceArray:
        """As ``vander2d``, in three variables."""
        return self._products(deg, x, y, z)

    def fit(self, x: Any, y: Any, deg: Any, rcond: Any = None, full: bool = False, w: Any = None) -> Any:
        """Return the coefficients that minimize the squares of ``w * (y - p(x))``. Waits for the rank.

        ``deg`` is the degree, or lists the terms to use. ``full`` adds a list of the residuals, the rank, the
        singular values and ``rcond``.
        """
        degrees = asnumpy(deg)
        if degrees.ndim > 1 or degrees.dtype.kind not in "iu" or not degrees.size:
            raise ArgumentTypeError(f"deg must be an int or a non-empty vector of them, not {deg!r}")
        if degrees.min() < 0:
            raise ArgumentError(f"expected deg >= 0, not {deg}")
        samples = as_samples(x, y, w)
        design = self.vander(samples.x, int(degrees.max()))
        terms = np.sort(degrees) if degrees.ndim else None
        if terms is not None:
            design = pick(design, asarray(terms, np.int64, device=design.device), 1)
        design = samples.weigh(design)
        norms = ufuncs.sqrt(reductions.sum(squared_magnitude(design), 0))
        coefficients, *details = solve(samples, design, where(norms == 0, 1, norms), rcond, warn=not full)
        if terms is not None:
            chosen = coefficients
            coefficients = creation.zeros_like(chosen, order="C", shape=(int(terms[-1]) + 1, *chosen.shape[1:]))
            coefficients[terms] = chosen
        return (coefficients, details) if full else coefficients


POWER = Basis(_numpy.Polynomial, lambda k, x: x, None)
CHEBYSHEV = Basis(_numpy.Chebyshev, lambda k, x: 2 * x if k else x, _one)
LEGENDRE = Basis(_numpy.Legendre, lambda k, x: x, lambda k: k, gain=lambda k: 2 * k + 1, divisor=lambda k: k + 1)
LAGUERRE = Basis(_numpy.Laguerre, lambda k, x: 2 * k + 1 - x, lambda k: k, divisor=lambda k: k + 1)
HERMITE = Basis(_numpy.Hermite, lambda k, x: 2 * x, lambda k: 2 * k)
HERMITE_E = Basis(_numpy.HermiteE, lambda k, x: x, lambda k: k)
