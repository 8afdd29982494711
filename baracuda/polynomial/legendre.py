"""Series in Legendre polynomials. The package's docstring says what runs where."""

from typing import Any

from numpy.polynomial import legendre as _numpy

from baracuda._array.core import DeviceArray
from baracuda._routines.conversion import as_array
from baracuda.polynomial._basis import LEGENDRE
from baracuda.polynomial._host import on_host
from baracuda.polynomial._series import Series
from baracuda.polynomial.polyutils import trimcoef

legdomain = _numpy.legdomain
legone = _numpy.legone
legx = _numpy.legx
legzero = _numpy.legzero

legfit = LEGENDRE.fit
leggrid2d = LEGENDRE.grid2d
leggrid3d = LEGENDRE.grid3d
legval = LEGENDRE.val
legval2d = LEGENDRE.val2d
legval3d = LEGENDRE.val3d
legvalnd = LEGENDRE.valnd
legvander = LEGENDRE.vander
legvander2d = LEGENDRE.vander2d
legvander3d = LEGENDRE.vander3d

leg2poly = on_host(_numpy.leg2poly)
legadd = on_host(_numpy.legadd)
legcompanion = on_host(_numpy.legcompanion)
legder = on_host(_numpy.legder)
legdiv = on_host(_numpy.legdiv)
legfromroots = on_host(_numpy.legfromroots)
leggauss = on_host(_numpy.leggauss)
legint = on_host(_numpy.legint)
legline = on_host(_numpy.legline)
legmul = on_host(_numpy.legmul)
legmulx = on_host(_numpy.legmulx)
legpow = on_host(_numpy.legpow)
legroots = on_host(_numpy.legroots)
legsub = on_host(_numpy.legsub)
legtrim = trimcoef
poly2leg = on_host(_numpy.poly2leg)


def legweight(x: Any) -> DeviceArray:
    """Return ``1``, the weight under which these polynomials are orthogonal."""
    return as_array(x) * 0.0 + 1.0


class Legendre(Series, _numpy.Legendre):  # type: ignore[misc]
    """A series in Legendre polynomials, whose ``domain`` is mapped to its ``window``."""

    _basis = LEGENDRE


__all__ = ["Legendre", *[name for name in dir() if "leg" in name]]
