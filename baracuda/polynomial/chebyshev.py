"""Series in Chebyshev polynomials of the first kind. The package's docstring says what runs where."""

from typing import Any

from numpy.polynomial import chebyshev as _numpy

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs
from baracuda._routines.conversion import as_array
from baracuda.polynomial._basis import CHEBYSHEV
from baracuda.polynomial._host import for_algebra, on_host, to_host
from baracuda.polynomial._series import Series
from baracuda.polynomial.polyutils import trimcoef

chebdomain = _numpy.chebdomain
chebone = _numpy.chebone
chebx = _numpy.chebx
chebzero = _numpy.chebzero

chebfit = CHEBYSHEV.fit
chebgrid2d = CHEBYSHEV.grid2d
chebgrid3d = CHEBYSHEV.grid3d
chebval = CHEBYSHEV.val
chebval2d = CHEBYSHEV.val2d
chebval3d = CHEBYSHEV.val3d
chebvalnd = CHEBYSHEV.valnd
chebvander = CHEBYSHEV.vander
chebvander2d = CHEBYSHEV.vander2d
chebvander3d = CHEBYSHEV.vander3d

cheb2poly = on_host(_numpy.cheb2poly)
chebadd = on_host(_numpy.chebadd)
chebcompanion = on_host(_numpy.chebcompanion)
chebder = on_host(_numpy.chebder)
chebdiv = on_host(_numpy.chebdiv)
chebfromroots = on_host(_numpy.chebfromroots)
chebgauss = on_host(_numpy.chebgauss)
chebint = on_host(_numpy.chebint)
chebline = on_host(_numpy.chebline)
chebmul = on_host(_numpy.chebmul)
chebmulx = on_host(_numpy.chebmulx)
chebpow = on_host(_numpy.chebpow)
chebpts1 = on_host(_numpy.chebpts1)
chebpts2 = on_host(_numpy.chebpts2)
chebroots = on_host(_numpy.chebroots)
chebsub = on_host(_numpy.chebsub)
chebtrim = trimcoef
poly2cheb = on_host(_numpy.poly2cheb)


def chebweight(x: Any) -> DeviceArray:
    """Return ``1 / sqrt(1 - x**2)``, the weight under which these polynomials are orthogonal."""
    x = as_array(x)
    return 1.0 / (ufuncs.sqrt(1.0 + x) * ufuncs.sqrt(1.0 - x))


def chebinterpolate(func: Any, deg: int, args: Any = ()) -> DeviceArray:
    """Return the series that agrees with ``func(x, *args)`` at the ``deg + 1`` Chebyshev points of the first kind."""
    return on_host(_numpy.chebinterpolate)(_sampled(func, args), deg)


def _sampled(func: Any, args: Any) -> Any:
    """Return a function of the host's arrays that calls ``func`` with the device's."""
    return lambda x: for_algebra("chebinterpolate", func(as_array(x), *args))


class Chebyshev(Series, _numpy.Chebyshev):  # type: ignore[misc]
    """A series in Chebyshev polynomials of the first kind, whose ``domain`` is mapped to its ``window``."""

    _basis = CHEBYSHEV

    @classmethod
    def interpolate(cls, func: Any, deg: Any, domain: Any = None, args: Any = ()) -> "Chebyshev":
        """As ``chebinterpolate``, over ``domain``."""
        return super().interpolate(_sampled(func, args), deg, to_host(domain))


__all__ = ["Chebyshev", *[name for name in dir() if "cheb" in name]]
