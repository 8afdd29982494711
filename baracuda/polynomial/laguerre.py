"""Series in Laguerre polynomials. The package's docstring says what runs where."""

from typing import Any

from numpy.polynomial import laguerre as _numpy

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs
from baracuda._routines.conversion import as_array
from baracuda.polynomial._basis import LAGUERRE
from baracuda.polynomial._host import on_host
from baracuda.polynomial._series import Series
from baracuda.polynomial.polyutils import trimcoef

lagdomain = _numpy.lagdomain
lagone = _numpy.lagone
lagx = _numpy.lagx
lagzero = _numpy.lagzero

lagfit = LAGUERRE.fit
laggrid2d = LAGUERRE.grid2d
laggrid3d = LAGUERRE.grid3d
lagval = LAGUERRE.val
lagval2d = LAGUERRE.val2d
lagval3d = LAGUERRE.val3d
lagvalnd = LAGUERRE.valnd
lagvander = LAGUERRE.vander
lagvander2d = LAGUERRE.vander2d
lagvander3d = LAGUERRE.vander3d

lag2poly = on_host(_numpy.lag2poly)
lagadd = on_host(_numpy.lagadd)
lagcompanion = on_host(_numpy.lagcompanion)
lagder = on_host(_numpy.lagder)
lagdiv = on_host(_numpy.lagdiv)
lagfromroots = on_host(_numpy.lagfromroots)
laggauss = on_host(_numpy.laggauss)
lagint = on_host(_numpy.lagint)
lagline = on_host(_numpy.lagline)
lagmul = on_host(_numpy.lagmul)
lagmulx = on_host(_numpy.lagmulx)
lagpow = on_host(_numpy.lagpow)
lagroots = on_host(_numpy.lagroots)
lagsub = on_host(_numpy.lagsub)
lagtrim = trimcoef
poly2lag = on_host(_numpy.poly2lag)


def lagweight(x: Any) -> DeviceArray:
    """Return ``exp(-x)``, the weight under which these polynomials are orthogonal."""
    return ufuncs.exp(-as_array(x))


class Laguerre(Series, _numpy.Laguerre):  # type: ignore[misc]
    """A series in Laguerre polynomials, whose ``domain`` is mapped to its ``window``."""

    _basis = LAGUERRE


__all__ = ["Laguerre", *[name for name in dir() if "lag" in name]]
