"""The polynomial functions of NumPy's main namespace, whose coefficients run from the highest power down.

They lie above ``linalg``, which they import at first use so that ``import baracuda`` does not.
"""

from baracuda._polynomials.algebra import (
    poly,
    poly1d,
    polyadd,
    polyder,
    polydiv,
    polyint,
    polymul,
    polysub,
    polyval,
    roots,
)
from baracuda._polynomials.fitting import polyfit

__all__ = [
    "poly",
    "poly1d",
    "polyadd",
    "polyder",
    "polydiv",
    "polyfit",
    "polyint",
    "polymul",
    "polysub",
    "polyval",
    "roots",
]
