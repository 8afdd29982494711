"""What the classes add to NumPy's: evaluation and fitting on the device."""

from typing import Any, ClassVar, Self

from baracuda._array.core import DeviceArray
from baracuda._routines import ranges
from baracuda._routines.conversion import as_arrays
from baracuda.errors import translated
from baracuda.polynomial._basis import SERIES, Basis
from baracuda.polynomial._host import for_algebra, to_host
from baracuda.polynomial.polyutils import getdomain, mapdomain


class Series:
    """It comes before one of NumPy's classes, which keeps the coefficients on the host and does their algebra."""

    _basis: ClassVar[Basis]
    coef: Any
    domain: Any
    window: Any

    def __init__(self, coef: Any, domain: Any = None, window: Any = None, symbol: str = "x") -> None:
        coef = for_algebra(type(self).__name__, coef)
        with translated():
            self._basis.twin.__init__(self, coef, to_host(domain), to_host(window), symbol)

    def __call__(self, arg: Any) -> Any:
        """Return the values at ``arg``, on the device and in one pass. Another series as ``arg`` is composed."""
        if isinstance(arg, SERIES):
            return self._basis.twin.__call__(self, arg)
        return self._basis.val(mapdomain(arg, self.domain, self.window), self.coef)

    def __truediv__(self, other: Any) -> Self:
        return self._basis.twin.__truediv__(self, for_algebra(type(self).__name__, other))

    def _get_coefficients(self, other: Any) -> Any:
        return self._basis.twin._get_coefficients(self, for_algebra(type(self).__name__, other))

    def linspace(self, n: int = 100, domain: Any = None) -> tuple[DeviceArray, DeviceArray]:
        """Return ``n`` evenly spaced points across the domain, and the values there."""
        start, stop = self.domain if domain is None else to_host(domain)
        x = ranges.linspace(start, stop, n)
        return x, self(x)

    @classmethod
    def fit(
        cls,
        x: Any,
        y: Any,
        deg: Any,
        domain: Any = None,
        rcond: Any = None,
        full: bool = False,
        w: Any = None,
        window: Any = None,
        symbol: str = "x",
    ) -> Any:
        """Return the series that fits the data by least squares. The data stay on the device; the result waits.

        By default its domain is the span of ``x``. ``full`` adds a list of the residuals, the rank, the singular
        values and ``rcond``.
        """
        x, y = as_arrays(x, y)
        if domain is None:
            domain = getdomain(x).get()
            if domain[0] == domain[1]:
                domain += (-1, 1)
        elif isinstance(domain, list) and not domain:
            domain = cls._basis.twin.domain
        if window is None:
            window = cls._basis.twin.window
        result = cls._basis.fit(mapdomain(x, domain, window), y, deg, rcond, full, w)
        series = cls((result[0] if full else result).get(), domain, window, symbol)
        return (series, result[1]) if full else series
