"""Domains, and tidying coefficients."""

from typing import Any

from numpy.polynomial import polyutils as _numpy

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply
from baracuda._ops.table import OPS
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.joining import stack
from baracuda._routines.manipulation import with_rank
from baracuda.dtypes import COMPLEX128, FLOAT64, kind
from baracuda.errors import ShapeError
from baracuda.polynomial._host import on_host, to_host

__all__ = ["as_series", "format_float", "getdomain", "mapdomain", "mapparms", "trimcoef", "trimseq"]

as_series = on_host(_numpy.as_series)
format_float = _numpy.format_float
trimcoef = on_host(_numpy.trimcoef)
trimseq = on_host(_numpy.trimseq)


def getdomain(x: Any) -> DeviceArray:
    """Return the ends of the least interval that holds the points, or for complex ones a rectangle's corners."""
    x = with_rank(as_array(x), 1)
    if x.ndim != 1 or not x.size:
        raise ShapeError(f"the points must be a non-empty vector, not of shape {x.shape}")
    if kind(x.dtype) == "c":
        return apply(OPS["make_complex"], (getdomain(x.real), getdomain(x.imag)), None, COMPLEX128)
    ends = stack((x.min(), x.max()))
    return ends if kind(x.dtype) == "f" else cast(ends, FLOAT64)


def mapparms(old: Any, new: Any) -> tuple[Any, Any]:
    """Return, on the host, the offset and scale of the linear map that takes the interval ``old`` to ``new``."""
    return _numpy.mapparms(to_host(old), to_host(new))


def mapdomain(x: Any, old: Any, new: Any) -> DeviceArray:
    """Return the points under the linear map that takes the interval ``old`` to ``new``."""
    offset, scale = mapparms(old, new)
    if type(x) in (int, float, complex):
        return as_array(offset + scale * x)[()]
    return as_array(x) * scale + offset
