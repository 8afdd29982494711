"""``numpy.polynomial``: series in six bases, whose coefficients run from the lowest degree up.

What takes data runs on the device: evaluation, Vandermonde matrices, weights and fitting. Coefficients are few, so
their algebra (sums, products, calculus, roots, conversions, quadrature) is NumPy's own, on the host. Such a function
waits for a device argument, copies it to the host, warns once, and returns its result on that device. The classes
extend NumPy's: ``coef``, ``domain``, ``window`` and ``roots()`` are ndarrays, while calling and ``fit`` use the device.
"""

from numpy.polynomial import set_default_printstyle

from baracuda.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial, polyutils
from baracuda.polynomial.chebyshev import Chebyshev
from baracuda.polynomial.hermite import Hermite
from baracuda.polynomial.hermite_e import HermiteE
from baracuda.polynomial.laguerre import Laguerre
from baracuda.polynomial.legendre import Legendre
from baracuda.polynomial.polynomial import Polynomial

__all__ = [
    "Chebyshev",
    "Hermite",
    "HermiteE",
    "Laguerre",
    "Legendre",
    "Polynomial",
    "chebyshev",
    "hermite",
    "hermite_e",
    "laguerre",
    "legendre",
    "polynomial",
    "polyutils",
    "set_default_printstyle",
]
