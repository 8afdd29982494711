"""Series in the probabilists' Hermite polynomials. The package's docstring says what runs where."""

from typing import Any

from numpy.polynomial import hermite_e as _numpy

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs
from baracuda.polynomial._basis import HERMITE_E
from baracuda.polynomial._host import on_host
from baracuda.polynomial._series import Series
from baracuda.polynomial.polyutils import trimcoef

hermedomain = _numpy.hermedomain
hermeone = _numpy.hermeone
hermex = _numpy.hermex
hermezero = _numpy.hermezero

hermefit = HERMITE_E.fit
hermegrid2d = HERMITE_E.grid2d
hermegrid3d = HERMITE_E.grid3d
hermeval = HERMITE_E.val
hermeval2d = HERMITE_E.val2d
hermeval3d = HERMITE_E.val3d
hermevalnd = HERMITE_E.valnd
hermevander = HERMITE_E.vander
hermevander2d = HERMITE_E.vander2d
hermevander3d = HERMITE_E.vander3d

herme2poly = on_host(_numpy.herme2poly)
hermeadd = on_host(_numpy.hermeadd)
hermecompanion = on_host(_numpy.hermecompanion)
hermeder = on_host(_numpy.hermeder)
hermediv = on_host(_numpy.hermediv)
hermefromroots = on_host(_numpy.hermefromroots)
hermegauss = on_host(_numpy.hermegauss)
hermeint = on_host(_numpy.hermeint)
hermeline = on_host(_numpy.hermeline)
hermemul = on_host(_numpy.hermemul)
hermemulx = on_host(_numpy.hermemulx)
hermepow = on_host(_numpy.hermepow)
hermeroots = on_host(_numpy.hermeroots)
hermesub = on_host(_numpy.hermesub)
hermetrim = trimcoef
poly2herme = on_host(_numpy.poly2herme)


def hermeweight(x: Any) -> DeviceArray:
    """Return ``exp(-x**2 / 2)``, the weight under which these polynomials are orthogonal."""
    return ufuncs.exp(-0.5 * ufuncs.square(x))


class HermiteE(Series, _numpy.HermiteE):  # type: ignore[misc]
    """A series in the probabilists' Hermite polynomials, whose ``domain`` is mapped to its ``window``."""

    _basis = HERMITE_E


__all__ = ["HermiteE", *[name for name in dir() if "herme" in name]]
