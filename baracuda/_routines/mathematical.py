"""Mathematical functions that are not ufuncs."""

import builtins
from typing import Any, Unpack

import ml_dtypes
import numpy as np

from baracuda._array import elementwise
from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray
from baracuda._array.elementwise import apply, assign, check_writable, from_parts, full, parts_of
from baracuda._array.methods import NO_VALUE
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import intern
from baracuda._ops.table import OPS
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import as_int, check_cast, check_number, deliver, layout_like, never_scalar
from baracuda._routines.conversion import as_array, as_operands, asarray, beside, cast
from baracuda._routines.data_types import result_type
from baracuda._routines.ufunc import Options, call
from baracuda.dtypes import FLOAT64, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError

__all__ = ["angle", "around", "clip", "fix", "i0", "imag", "nan_to_num", "real", "real_if_close", "round", "sinc"]


def clip(
    a: Any,
    a_min: Any = NO_VALUE,
    a_max: Any = NO_VALUE,
    out: Any = None,
    *,
    min: Any = NO_VALUE,
    max: Any = NO_VALUE,
    **options: Unpack[Options],
) -> DeviceArray:
    """Return the elements limited to an interval. A bound of None is no bound."""
    if a_min is NO_VALUE and a_max is NO_VALUE:
        a_min, a_max = None if min is NO_VALUE else min, None if max is NO_VALUE else max
    elif a_min is NO_VALUE or a_max is NO_VALUE:
        raise ArgumentTypeError("clip() takes both a_min and a_max, either of which may be None")
    elif min is not NO_VALUE or max is not NO_VALUE:
        raise ArgumentError(
            "Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden"
        )
    if not isinstance(a, DeviceArray):
        a = beside(a, a_min, a_max)
    if a.dtype.kind in "iu":
        # A bound that the dtype cannot hold, on the side where it limits nothing, is not an overflow.
        limits = np.iinfo(a.dtype)
        a_min = None if type(a_min) is int and a_min <= limits.min else a_min
        a_max = None if type(a_max) is int and a_max >= limits.max else a_max
    if a_min is None:
        return ufuncs.positive(a, out, **options) if a_max is None else ufuncs.minimum(a, a_max, out, **options)
    if a_max is None:
        return ufuncs.maximum(a, a_min, out, **options)
    return call(OPS["clip"], (a, a_min, a_max), out, **options)


def round(a: Any, decimals: int = 0, out: Any = None) -> DeviceArray:
    """Return the elements rounded to ``decimals`` places, with halves going to even."""
    a, decimals = as_array(a), as_int(decimals)
    letter = kind(a.dtype)
    if letter == "c":
        result = from_parts(round(part, decimals) for part in parts_of(a))
    elif letter in "iu" and decimals >= 0:
        result = cast(a, a.dtype) if a.ndim else apply(OPS["copy"], (a,))
    elif decimals == 0:
        result = ufuncs.rint(a)
    elif letter == "b" and out is None:
        raise DTypeError("booleans cannot be rounded to decimal places; cast them first")
    else:
        scale = _power_of_ten(abs(decimals))
        there, back = (ufuncs.multiply, ufuncs.divide) if decimals > 0 else (ufuncs.divide, ufuncs.multiply)
        if out is not None:  # NumPy works in it, and so at its precision
            return back(ufuncs.rint(there(a, scale, out), out), scale, out)
        working = FLOAT64 if letter in "iu" else a.dtype
        scaled = ufuncs.rint(there(a, scale, dtype=working))
        result = cast(back(scaled, scale, dtype=working), a.dtype, copy=False)
    return deliver(result, out, "same_kind")


around = round


def _power_of_ten(exponent: int) -> float:
    # NumPy multiplies repeatedly, which past 1e22 is not the nearest float.
    power = 1.0
    for _ in range(builtins.min(exponent, 400)):
        power *= 10.0
    return power


def real(val: Any) -> DeviceArray:
    """Return the real part, as a view."""
    val = _array_or_scalar(val)
    return _component(val, "real") if kind(val.dtype) == "c" else val


def imag(val: Any) -> DeviceArray:
    """Return the imaginary part: a view of a complex array, and otherwise read-only zeros."""
    val = _array_or_scalar(val)
    if kind(val.dtype) == "c":
        return _component(val, "imag")
    zeros = full(layout_like(val._layout, val.dtype, "A"), 0)
    zeros._flags = SCALAR if val._flags & SCALAR else READ_ONLY
    return zeros


def _array_or_scalar(val: Any) -> DeviceArray:
    return as_array(val)[()] if np.isscalar(val) else as_array(val)


def _component(z: DeviceArray, name: str) -> DeviceArray:
    if z._flags & SCALAR:
        return apply(OPS[name], (z,))
    layout = z._layout
    dtype = as_dtype(np.finfo(layout.dtype).dtype)
    part = intern(layout.engine, dtype, layout.shape, tuple(2 * stride for stride in layout.strides))
    return z._view(part, z._offset + (dtype.itemsize if name == "imag" else 0))


def set_component(z: DeviceArray, name: str, value: Any) -> None:
    check_writable(z)
    if name == "imag" and kind(z.dtype) != "c":
        raise DTypeError(f"an array of {z.dtype} does not have an imaginary part to set")
    assign(real(z) if name == "real" else imag(z), as_operands(value, z)[0])


def angle(z: Any, deg: bool = False) -> DeviceArray:
    """Return the angle from the positive real axis, in radians or with ``deg`` in degrees."""
    z = as_array(z)
    if kind(z.dtype) == "c":
        radians = ufuncs.arctan2(apply(OPS["imag"], (z,)), apply(OPS["real"], (z,)))
    else:
        radians = ufuncs.arctan2(0, z)
    return radians * (180 / np.pi) if deg else radians


@replayed
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> DeviceArray:
    """Replace NaN by ``nan``, and infinities by the given numbers or else the largest finite ones."""
    if copy is not None and not copy and not isinstance(x, DeviceArray):
        raise ArgumentError(f"copy=False replaces in place, which needs a DeviceArray and not a {type(x).__name__}")
    x = as_array(x)

    def replaced(part: DeviceArray) -> DeviceArray:
        limits = ml_dtypes.finfo(part.dtype)
        result = part
        for found, value in (
            (ufuncs.isnan(part), nan),
            (part == np.inf, limits.max if posinf is None else posinf),
            (part == -np.inf, limits.min if neginf is None else neginf),
        ):
            value, _ = as_operands(value, part)
            check_cast(value.dtype if hasattr(value, "dtype") else result_type(value, part), part.dtype, "same_kind")
            result = apply(OPS["where"], (found, value, result), None, part.dtype, "unsafe")
        wanted = layout_like(part._layout, part.dtype, "K")
        return result if result._layout is wanted else elementwise.copy(result, wanted)

    if kind(x.dtype) == "c":
        result = from_parts(map(replaced, parts_of(x)))
    elif kind(x.dtype) == "f":
        result = replaced(x)
    else:
        return apply(OPS["copy"], (x,)) if copy or not x.ndim else x
    if copy or x._flags & SCALAR:
        return result
    assign(x, result)
    return x if x.ndim else result


def fix(x: Any, out: Any = None) -> DeviceArray:
    """Return the elements rounded towards zero."""
    return ufuncs.trunc(x, out)


def real_if_close(a: Any, tol: Any = 100) -> DeviceArray:
    """Return the real part if every imaginary part is below ``tol``, and otherwise ``a``. Waits for the answer.

    A ``tol`` above one counts in machine epsilons.
    """
    a = asarray(a)
    if kind(a.dtype) != "c":
        return a
    check_number(tol, "tol")
    bound = np.finfo(a.dtype).eps * tol if tol > 1 else tol
    return real(a) if reductions.all(abs(imag(a)) < bound) else a


def sinc(x: Any) -> DeviceArray:
    """Return ``sin(pi * x) / (pi * x)``, which is one at zero."""
    turned = np.pi * as_array(x)
    return apply(OPS["where"], (turned == 0, 1, ufuncs.sin(turned) / turned))


def i0(x: Any) -> DeviceArray:
    """Return the modified Bessel function of the first kind and order zero, for real ``x``."""
    x = as_array(x)
    values = apply(OPS["i0"], (x,))
    # Before 2.6, NumPy divides one infinity by another.
    at_infinity = np.inf if np.lib.NumpyVersion(np.__version__) >= "2.6.0" else np.nan
    return never_scalar(apply(OPS["where"], (ufuncs.isinf(x), at_infinity, values), None, values.dtype))
