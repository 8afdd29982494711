"""Series in the physicists' Hermite polynomials. The package's docstring says what runs where."""

from typing import Any

from numpy.polynomial import hermite as _numpy

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs
from baracuda.polynomial._basis import HERMITE
from baracuda.polynomial._host import on_host
from baracuda.polynomial._series import Series
from baracuda.polynomial.polyutils import trimcoef

hermdomain = _numpy.hermdomain
hermone = _numpy.hermone
hermx = _numpy.hermx
hermzero = _numpy.hermzero

hermfit = HERMITE.fit
hermgrid2d = HERMITE.grid2d
hermgrid3d = HERMITE.grid3d
hermval = HERMITE.val
hermval2d = HERMITE.val2d
hermval3d = HERMITE.val3d
hermvalnd = HERMITE.valnd
hermvander = HERMITE.vander
hermvander2d = HERMITE.vander2d
hermvander3d = HERMITE.vander3d

herm2poly = on_host(_numpy.herm2poly)
hermadd = on_host(_numpy.hermadd)
hermcompanion = on_host(_numpy.hermcompanion)
hermder = on_host(_numpy.hermder)
hermdiv = on_host(_numpy.hermdiv)
hermfromroots = on_host(_numpy.hermfromroots)
hermgauss = on_host(_numpy.hermgauss)
hermint = on_host(_numpy.hermint)
hermline = on_host(_numpy.hermline)
hermmul = on_host(_numpy.hermmul)
hermmulx = on_host(_numpy.hermmulx)
hermpow = on_host(_numpy.hermpow)
hermroots = on_host(_numpy.hermroots)
hermsub = on_host(_numpy.hermsub)
hermtrim = trimcoef
poly2herm = on_host(_numpy.poly2herm)


def hermweight(x: Any) -> DeviceArray:
    """Return ``exp(-x**2)``, the weight under which these polynomials are orthogonal."""
    return ufuncs.exp(-ufuncs.square(x))


class Hermite(Series, _numpy.Hermite):  # type: ignore[misc]
    """A series in the physicists' Hermite polynomials, whose ``domain`` is mapped to its ``window``."""

    _basis = HERMITE


__all__ = ["Hermite", *[name for name in dir() if "herm" in name]]
