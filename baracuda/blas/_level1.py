"""Level 1: vectors, which lie along the last axis. Memory limits all of it, so it is array code, and fuses."""

from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, check_writable
from baracuda._array.elementwise import copy as snapshot
from baracuda._array.replaying import replayed
from baracuda._array.tracing import traced
from baracuda._interrupts import Hold
from baracuda._ops.reductions import SUM
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import deliver
from baracuda._routines.conversion import as_array, as_arrays, cast
from baracuda._routines.searching import where
from baracuda._routines.statistics import squared_magnitude
from baracuda.blas._arguments import (
    as_scalar,
    check_holds,
    check_real,
    checked_output,
    converted,
    is_number,
    vector_length,
    working_dtype,
)
from baracuda.dtypes import FLOAT32, FLOAT64, kind
from baracuda.errors import ShapeError

# A sum of squares above the first has lost nothing that matters to underflow. Scaling by the second is exact, and
# brings the squares of all the doubles that could overflow, or could make up so small a sum, into range.
_LEAST_SOUND_SUM = 2.0**-900
_RESCALING = 2.0**600
_LEAST_FLOAT32, _MOST_FLOAT32 = 2.0**-149, 2.0**127


def _total(x: DeviceArray) -> DeviceArray:
    return primitives.reduce(SUM, x, (x.ndim - 1,), x.dtype)


def _delivered(result: DeviceArray, out: Any) -> DeviceArray:
    return deliver(result, checked_output(out, result._layout))


@traced
def _dot(x: DeviceArray, y: DeviceArray, conjugate: bool) -> DeviceArray:
    vector_length(y, "y", vector_length(x, "x"))
    dtype = working_dtype((x, y))
    return _total(cast(x.conj() if conjugate else x, dtype, copy=False) * cast(y, dtype, copy=False))


def dot(x: Any, y: Any, *, out: Any = None) -> DeviceArray:
    """Return the sum of ``x * y``, with nothing conjugated."""
    x, y = as_arrays(x, y)
    return _delivered(_dot(x, y, False), out)


def dotc(x: Any, y: Any, *, out: Any = None) -> DeviceArray:
    """Return the sum of ``conj(x) * y``."""
    x, y = as_arrays(x, y)
    return _delivered(_dot(x, y, True), out)


def _parts(x: DeviceArray) -> list[DeviceArray]:
    vector_length(x, "x")
    x = cast(x, working_dtype((x,)), copy=False)
    return [x.real, x.imag] if kind(x.dtype) == "c" else [x]


@traced
def _norm(x: DeviceArray, _: None) -> DeviceArray:
    parts = _parts(x)

    def squares(scale: float) -> DeviceArray:
        wide = [cast(part, FLOAT64, copy=False) for part in parts]
        first, *rest = (squared_magnitude(part if scale == 1 else part * scale) for part in wide)
        return _total(sum(rest, first))

    plain = squares(1)
    if parts[0].dtype == FLOAT32:
        return cast(ufuncs.sqrt(plain), FLOAT32)
    # The three sums share one pass, where scaling by the largest element would take two.
    shrunk, grown = squares(1 / _RESCALING), squares(_RESCALING)
    small = where(plain < _LEAST_SOUND_SUM, ufuncs.sqrt(grown) / _RESCALING, ufuncs.sqrt(plain))
    return snapshot(where(ufuncs.isinf(plain), ufuncs.sqrt(shrunk) * _RESCALING, small))


def nrm2(x: Any, *, out: Any = None) -> DeviceArray:
    """Return the Euclidean norm. It overflows or underflows only if the norm itself is out of range."""
    return _delivered(_norm(as_array(x), None), out)


@traced
def _sizes(x: DeviceArray, _: None) -> DeviceArray:
    first, *rest = map(abs, _parts(x))
    return sum(rest, first)


def asum(x: Any, *, out: Any = None) -> DeviceArray:
    """Return the sum of ``|x.real| + |x.imag|``."""
    return _delivered(_total(_sizes(as_array(x), None)), out)


def iamax(x: Any, *, out: Any = None) -> DeviceArray:
    """Return the first index, from zero, of the greatest ``|x.real| + |x.imag|``, or of a NaN."""
    return _delivered(reductions.argmax(_sizes(as_array(x), None), -1), out)


def iamin(x: Any, *, out: Any = None) -> DeviceArray:
    """Return the first index, from zero, of the least ``|x.real| + |x.imag|``, or of a NaN."""
    return _delivered(reductions.argmin(_sizes(as_array(x), None), -1), out)


def _source(x: Any, y: Any) -> DeviceArray:
    """Return ``x`` as an array that can update ``y``."""
    check_writable(y)
    x, _ = as_arrays(x, y)
    vector_length(x, "x", vector_length(y, "y"))
    x._layout.broadcast(y.shape)
    return x


def _needs_no_checks(alpha: Any, x: Any, y: Any) -> bool:
    """Whether the operators do just what BLAS would. They are quick even if ``alpha`` is new each time."""
    if type(alpha) not in (float, int) or type(x) is not DeviceArray or type(y) is not DeviceArray:
        return False
    layout = y._layout
    plain = x._layout is layout and layout.dtype in (FLOAT32, FLOAT64) and bool(layout.shape) and not y._flags
    return plain and _LEAST_FLOAT32 <= abs(alpha) < _MOST_FLOAT32


def _check_pair(x: Any, y: Any) -> None:
    check_writable(x)
    if _source(x, y).shape != y.shape:
        raise ShapeError(f"x and y are both written, so they must have one shape, not {x.shape} and {y.shape}")


def scal(alpha: Any, x: DeviceArray) -> DeviceArray:
    """Multiply ``x`` by ``alpha`` in place, and return it."""
    if _needs_no_checks(alpha, x, x):
        x *= alpha
        return x
    check_writable(x)
    vector_length(x, "x")
    alpha = as_scalar(alpha, "alpha", x)
    dtype = working_dtype((x,), alpha)
    check_holds(x.dtype, dtype)
    if not is_number(alpha, 1):
        assign(x, cast(x, dtype, copy=False) * converted(alpha, dtype))
    return x


def axpy(alpha: Any, x: Any, y: DeviceArray) -> DeviceArray:
    """Add ``alpha * x`` to ``y`` in place, and return ``y``. If ``alpha`` is zero, ``x`` is ignored."""
    if _needs_no_checks(alpha, x, y):
        y += x * alpha
        return y
    x = _source(x, y)
    alpha = as_scalar(alpha, "alpha", y)
    dtype = working_dtype((x, y), alpha)
    check_holds(y.dtype, dtype)
    alpha = converted(alpha, dtype)
    if not is_number(alpha, 0):
        old = cast(y, dtype, copy=False)
        new = old + cast(x, dtype, copy=False) * alpha
        assign(y, where(alpha == 0, old, new) if isinstance(alpha, DeviceArray) else new)
    return y


@replayed
def copy(x: Any, y: DeviceArray) -> DeviceArray:
    """Copy ``x`` into ``y``, and return ``y``."""
    x = _source(x, y)
    check_holds(y.dtype, x.dtype)
    assign(y, x)
    return y


def swap(x: DeviceArray, y: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    """Exchange the elements of ``x`` and ``y``, and return the two."""
    _check_pair(x, y)
    check_holds(x.dtype, y.dtype)
    check_holds(y.dtype, x.dtype)
    old_x = snapshot(x)
    with Hold():
        assign(x, y)
        assign(y, old_x)
    return x, y


def rot(x: DeviceArray, y: DeviceArray, c: Any, s: Any) -> tuple[DeviceArray, DeviceArray]:
    """Rotate in place, to ``c * x + s * y`` and ``c * y - conj(s) * x``, and return ``x`` and ``y``. ``c`` is real."""
    _check_pair(x, y)
    c, s = as_scalar(c, "c", x), as_scalar(s, "s", x)
    check_real(c, "c")
    dtype = working_dtype((x, y), s)
    check_holds(x.dtype, dtype)
    check_holds(y.dtype, dtype)
    c, s = converted(c, dtype), converted(s, dtype)
    old_x, old_y = cast(x, dtype, copy=False), cast(y, dtype, copy=False)
    new_x, new_y = old_x * c + old_y * s, old_y * c - old_x * s.conj()
    with Hold():
        assign(x, new_x)
        assign(y, new_y)
    return x, y
