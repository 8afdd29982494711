"""Piecewise linear interpolation."""

from collections.abc import Callable
from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply, from_parts, full, parts_of
from baracuda._array.replaying import replayed
from baracuda._backends.procedures import Procedure
from baracuda._compiler.layout import intern
from baracuda._ops.table import OPS
from baracuda._routines import sorting, ufuncs
from baracuda._routines.arguments import check_cast, check_number
from baracuda._routines.conversion import as_arrays, as_operands, cast
from baracuda._routines.joining import concatenate
from baracuda._routines.searching import pick
from baracuda.dtypes import COMPLEX128, FLOAT64, DType, from_argument, kind, to_argument
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError

__all__ = ["interp"]


def _interp_on_host(*arrays: Any) -> None:
    from baracuda._backends.cpu.sorting import interpolate

    interpolate(*arrays)


# On the CPU, NumPy's one pass has the same bits as the search and arithmetic below, and is several times quicker.
_ON_HOST = Procedure("interp", _interp_on_host, NotImplemented)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> DeviceArray:
    """Return, at ``x``, the straight lines through the points ``(xp, fp)``, where ``xp`` increases.

    Outside them the value is ``left`` or ``right``: by default, the nearest of ``fp``. With a ``period``, the
    coordinates wrap around, and ``xp`` may be in any order.
    """
    x, xp, fp = as_arrays(x, xp, fp)
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ShapeError(f"xp and fp must be vectors of the same length, and have shapes {xp.shape} and {fp.shape}")
    if period is None:
        check_cast(x.dtype, FLOAT64, "safe")
        check_cast(xp.dtype, FLOAT64, "safe")
    else:
        check_number(period, "period")
        if period == 0:
            raise ArgumentError("period must be a non-zero value")
    dtype = COMPLEX128 if kind(fp.dtype) == "c" else FLOAT64
    x, xp, fp = cast(x, FLOAT64, "C", copy=False), cast(xp, FLOAT64, copy=False), cast(fp, dtype, copy=False)
    if not x.size:
        return cast(x, dtype)
    if not xp.size:
        raise ShapeError("the array of sample points is empty; xp and fp need at least one")
    if period is not None:
        left = right = None
        x, xp, fp = _one_period(x, xp, fp, abs(period))
    return _piecewise(x, xp, fp, left, right)


@replayed
def _piecewise(x: DeviceArray, xp: DeviceArray, fp: DeviceArray, left: Any, right: Any) -> DeviceArray:
    dtype = fp.dtype
    right = fp[-1] if right is None else _limit(right, dtype, "right")
    left = fp[0] if left is None else _limit(left, dtype, "left")
    if x.device == "cpu" and x.ndim:
        engine = x._layout.engine
        ends = [
            each if isinstance(each, DeviceArray) else full(intern(engine, dtype, ()), each) for each in (left, right)
        ]
        return primitives.call(_ON_HOST, intern(engine, dtype, x.shape), (x, xp, fp, *ends))
    inside = fp[0] if xp.size == 1 else _between(x, xp, fp)
    return _where((x < xp[0]) & ~(x > xp[-1]), left, _where(x > xp[-1], right, inside))


def _where(condition: Any, chosen: Any, otherwise: Any) -> DeviceArray:
    return apply(OPS["where"], (condition, chosen, otherwise))


def _limit(value: Any, dtype: DType, name: str) -> Any:
    (value,) = as_operands(value)
    if getattr(value, "ndim", 0):
        raise ArgumentTypeError(f"{name} must be one number, not an array of shape {value.shape}")
    return cast(value, dtype) if isinstance(value, DeviceArray) else from_argument(to_argument(value, dtype), dtype)


def _one_period(x: DeviceArray, xp: DeviceArray, fp: DeviceArray, period: Any) -> tuple[DeviceArray, ...]:
    """Wrap the coordinates into one period, and extend the sorted points by one at each end."""
    xp = xp % period
    order = primitives.sort(xp, indices=True)
    xp, fp = pick(xp, order), pick(fp, order)
    return x % period, concatenate((xp[-1:] - period, xp, xp[:1] + period)), concatenate((fp[-1:], fp, fp[:1]))


def _between(x: DeviceArray, xp: DeviceArray, fp: DeviceArray) -> DeviceArray:
    # Searching the inner points alone gives a segment that exists, whatever the data are.
    segment = sorting.searchsorted(xp[1:-1], x, "right")
    x0, x1, y0, y1 = (pick(each, segment) for each in (xp[:-1], xp[1:], fp[:-1], fp[1:]))

    def line(start: DeviceArray, end: DeviceArray, slope_of: Callable[[DeviceArray], DeviceArray]) -> DeviceArray:
        slope = slope_of(end - start)
        value = slope * (x - x0) + start
        # Beside an infinity the line is NaN from one end, but perhaps not from the other.
        retried = slope * (x - x1) + end
        retried = _where(ufuncs.isnan(retried) & (start == end), start, retried)
        return _where(ufuncs.isnan(value), retried, value)

    if kind(fp.dtype) == "c":
        inverse = 1 / (x1 - x0)
        ends = zip(parts_of(y0), parts_of(y1), strict=True)
        value = from_parts(line(start, end, lambda rise: rise * inverse) for start, end in ends)
    else:
        value = line(y0, y1, lambda rise: rise / (x1 - x0))
    return _where(ufuncs.isnan(x), x, _where(x == x1, y1, _where(x == x0, y0, value)))
