"""Means, minima and maxima over very long windows, at a cost that does not grow with them (van Herk).

The extended line is cut into pieces as long as the window. A window is then the end of one piece and the start of the
next, and scans give those.
"""

from typing import TYPE_CHECKING

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply
from baracuda._compiler.layout import intern
from baracuda._ops.reductions import FMAX, FMIN, SUM
from baracuda._ops.table import OPS
from baracuda._rounding import round_up
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import cast
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT64

if TYPE_CHECKING:
    from baracuda.ndimage._passes import Pass

_LONG_FROM = 1025  # taps
_TOO_LONG_FOR_A_THREAD = 1 << 20
_FOLDS = {"mean": (SUM, "add"), "minimum": (FMIN, "fmin"), "maximum": (FMAX, "fmax")}


def suits(step: "Pass", length: int) -> bool:
    """Each line is stored at the window's length or more, which is too much for a short axis, such as channels."""
    return _LONG_FROM <= step.taps <= 4 * length + 1 or step.taps >= _TOO_LONG_FOR_A_THREAD


def _folded(places: DeviceArray, length: int, mode: str) -> DeviceArray:
    """As in ``kernels/ndimage/edges.cuh``, but the constant's places are the nearest."""
    if mode in ("nearest", "constant") or length == 1:
        return places.clip(0, length - 1)
    period = {"wrap": length, "mirror": 2 * length - 2, "reflect": 2 * length}[mode]
    places = places % period
    return where(places < length, places, period - (mode == "reflect") - places)


def long_pass(x: DeviceArray, step: "Pass", cval: float) -> DeviceArray:
    """Return a new array, in a dtype that holds the results. For a minimum or maximum, the input's holds ``cval``."""
    (scan, join), taps, engine = _FOLDS[step.operation], step.taps, x._layout.engine
    dtype = FLOAT64 if scan is SUM else primitives.accumulator(x.dtype)
    lines = x.swapaxes(step.axis, -1)
    *others, length = lines.shape
    shape = check_fits(intern(engine, dtype, (*others, round_up(length + taps - 1, taps)))).shape
    places = primitives.positions(engine, shape[-1:]) - step.lead
    *outer, inner = lines._layout.strides
    source = lines._view(lines._layout.restride((*shape, length), (*outer, 0, inner)))
    extended = cast(primitives.gather(source, (_folded(places, length, step.mode),)), dtype, copy=False)
    if step.mode == "constant":
        extended = where((places >= 0) & (places < length), extended, np.array(cval).astype(dtype)[()])
    pieces = extended.reshape(*others, -1, taps)
    starts = primitives.scan(scan, pieces, x.ndim, dtype).reshape(shape)[..., taps - 1 : taps - 1 + length]
    ends = primitives.scan(scan, pieces[..., ::-1], x.ndim, dtype)[..., ::-1].reshape(shape)[..., :length]
    whole = where(primitives.positions(engine, (length,)) % taps == 0, ends, apply(OPS[join], (ends, starts)))
    return (whole / taps if scan is SUM else whole).swapaxes(step.axis, -1)
