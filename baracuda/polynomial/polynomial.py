"""Series in powers of the variable. The package's docstring says what runs where."""

from typing import Any

from numpy.polynomial import polynomial as _numpy

from baracuda._array.core import DeviceArray
from baracuda._routines import reductions
from baracuda.errors import ShapeError
from baracuda.polynomial._basis import POWER, coefficients_at
from baracuda.polynomial._host import on_host
from baracuda.polynomial._series import Series
from baracuda.polynomial.polyutils import trimcoef

polydomain = _numpy.polydomain
polyone = _numpy.polyone
polyx = _numpy.polyx
polyzero = _numpy.polyzero

polyfit = POWER.fit
polygrid2d = POWER.grid2d
polygrid3d = POWER.grid3d
polyval = POWER.val
polyval2d = POWER.val2d
polyval3d = POWER.val3d
polyvalnd = POWER.valnd
polyvander = POWER.vander
polyvander2d = POWER.vander2d
polyvander3d = POWER.vander3d

polyadd = on_host(_numpy.polyadd)
polycompanion = on_host(_numpy.polycompanion)
polyder = on_host(_numpy.polyder)
polydiv = on_host(_numpy.polydiv)
polyfromroots = on_host(_numpy.polyfromroots)
polyint = on_host(_numpy.polyint)
polyline = on_host(_numpy.polyline)
polymul = on_host(_numpy.polymul)
polymulx = on_host(_numpy.polymulx)
polypow = on_host(_numpy.polypow)
polyroots = on_host(_numpy.polyroots)
polysub = on_host(_numpy.polysub)
polytrim = trimcoef


def polyvalfromroots(x: Any, r: Any, tensor: bool = True) -> DeviceArray:
    """Return the product of ``x - r[k]`` over the roots ``r``. ``tensor`` is as in ``polyval``."""
    x, r = coefficients_at(x, r, tensor)
    if isinstance(x, DeviceArray) and not tensor and x.ndim >= r.ndim:
        raise ShapeError(f"without tensor, x must have fewer axes than r, but they have {x.ndim} and {r.ndim}")
    if not isinstance(r, DeviceArray):
        r = r.reshape(r.shape + (1,) * x.ndim)
    return reductions.prod(x - r, 0)


class Polynomial(Series, _numpy.Polynomial):  # type: ignore[misc]
    """A series in powers of the variable, whose ``domain`` is mapped to its ``window``."""

    _basis = POWER


__all__ = ["Polynomial", *[name for name in dir() if "poly" in name]]
