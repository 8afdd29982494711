"""Interpolation on the CPU, which is SciPy's."""

import warnings
from typing import Any

import numpy as np

from baracuda._backends.procedures import Procedure
from baracuda.ndimage._arguments import scipy_ndimage
from baracuda.ndimage._cpu import line_stacks

# From here on a float64 has no fraction, and soon no place in a period. SciPy reads outside the array for such places.
HUGE = 2.0**52


def _interpolate(out: np.ndarray, x: np.ndarray, *rest: Any) -> None:
    *coordinates, cval, name, arguments, keywords = rest
    function, options = getattr(scipy_ndimage(), name), dict(keywords, output=out, cval=float(cval))
    if coordinates:
        _at_coordinates(out, x, coordinates[0], options)
    elif options.get("grid_mode") and options["mode"] in ("constant", "wrap"):
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the caller has had this one
            function(x, *arguments, **options)
    else:
        function(x, *arguments, **options)


def _at_coordinates(out: np.ndarray, x: np.ndarray, places: np.ndarray, options: dict[str, Any]) -> None:
    interpolate = scipy_ndimage().map_coordinates
    if float(places.min()) > -HUGE and float(places.max()) < HUGE:
        interpolate(x, places, **options)
        return
    places = places.astype(np.float64)
    if options["mode"] == "nearest":
        places = np.clip(places, -HUGE / 2, HUGE / 2)
    lost = ~(abs(places) < HUGE).all(0)
    interpolate(x, np.where(lost, 0, places), **options)
    out[lost] = interpolate([0], [[-1]], out.dtype, 0, cval=options["cval"])  # which converts it as SciPy does


def _prefilter(out: np.ndarray, x: np.ndarray, axis: int, order: int, mode: str) -> None:
    for source, along, target in line_stacks(x, axis, out):
        scipy_ndimage().spline_filter1d(source, order, along, target, mode)


INTERPOLATE = Procedure("spline interpolation", _interpolate, NotImplemented)
PREFILTER = Procedure("spline_filter", _prefilter, NotImplemented)
