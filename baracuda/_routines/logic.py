"""Comparing whole arrays, and asking what kind of array or number something is."""

import math
from typing import Any

import numpy as np

from baracuda._array.core import SCALAR, DeviceArray
from baracuda._array.elementwise import apply
from baracuda._array.replaying import replayed
from baracuda._array.sparse_operands import is_sparse
from baracuda._compiler.layout import broadcast_shapes
from baracuda._ops.table import OPS
from baracuda._routines import reductions, ufuncs
from baracuda._routines.conversion import as_array, as_arrays, as_operands, beside, cast, where_it_is
from baracuda._routines.data_types import result_type
from baracuda.dtypes import BOOL, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError

__all__ = [
    "allclose",
    "array_equal",
    "array_equiv",
    "isclose",
    "iscomplex",
    "iscomplexobj",
    "isfortran",
    "isneginf",
    "isposinf",
    "isreal",
    "isrealobj",
    "isscalar",
]


@replayed
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> DeviceArray:
    """Return where ``abs(a - b) <= atol + rtol * abs(b)``. An infinity is close only to itself."""
    a, b, rtol, atol = as_operands(a, b, rtol, atol)
    b = cast(b, result_type(b, 1.0), copy=False) if isinstance(b, DeviceArray) else b * 1.0
    # Operators, not ufuncs, so that arithmetic on Python scalars stays on the host and weakly typed.
    finite = ufuncs.isfinite(b) if isinstance(b, DeviceArray) else bool(b - b == 0)
    close = ufuncs.less_equal(abs(a - b), atol + rtol * abs(b)) & finite | (a == b)
    return close | ((a != a) & (b != b)) if equal_nan else close


def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> bool:
    """Return whether ``isclose`` holds everywhere. Waits for the answer."""
    return bool(reductions.all(isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    """Return whether two arrays have the same shape and elements. Waits for the answer."""
    if (pair := _comparable(a1, a2)) is None:
        return False
    a1, a2 = pair
    if a1.shape != a2.shape:
        return False
    return bool(reductions.all((a1 == a2) | ((a1 != a1) & (a2 != a2)) if equal_nan else a1 == a2))


def array_equiv(a1: Any, a2: Any) -> bool:
    """Return whether two arrays broadcast together and then have the same elements. Waits for the answer."""
    if (pair := _comparable(a1, a2)) is None:
        return False
    a1, a2 = pair
    try:
        broadcast_shapes((a1.shape, a2.shape))
    except ShapeError:
        return False
    return bool(reductions.all(a1 == a2))


def _comparable(a1: Any, a2: Any) -> list[DeviceArray] | None:
    """Return both as arrays, or None if one equals no array of ours: a ragged list, or None or a string beside one."""
    try:
        return as_arrays(a1, a2)
    except ArgumentError:
        return None
    except DTypeError:
        if any(each is None or isinstance(each, str) for each in (a1, a2)) and type(a1) is not type(a2):
            return None
        raise


def isposinf(x: Any, out: Any = None) -> DeviceArray:
    """Return which elements are positive infinity."""
    return _is_infinity(x, math.inf, out)


def isneginf(x: Any, out: Any = None) -> DeviceArray:
    """Return which elements are negative infinity."""
    return _is_infinity(x, -math.inf, out)


def _is_infinity(x: Any, infinity: float, out: Any) -> DeviceArray:
    x = beside(x, out)
    if kind(x.dtype) == "c":
        raise DTypeError(f"an infinity of {x.dtype} has no one sign; ask about its real or imaginary part")
    return ufuncs.equal(x, infinity, out)


def iscomplex(x: Any) -> DeviceArray:
    """Return which elements have an imaginary part that is not zero."""
    x = as_array(x)
    if kind(x.dtype) == "c":
        return apply(OPS["imag"], (x,)) != 0
    return cast(apply(OPS["imag"], (x,)), BOOL, "C")


def isreal(x: Any) -> DeviceArray:
    """Return which elements have an imaginary part of zero."""
    return apply(OPS["imag"], (as_array(x),)) == 0


def iscomplexobj(x: Any) -> bool:
    """Return whether the dtype is complex, whatever the values are."""
    return (x if is_sparse(x) else where_it_is(x)).dtype.kind == "c"


def isrealobj(x: Any) -> bool:
    """Return whether the dtype is not complex."""
    return not iscomplexobj(x)


def isfortran(a: Any) -> bool:
    """Return whether an array is contiguous in Fortran's order and not in C's."""
    if not isinstance(a, DeviceArray | np.ndarray | np.generic):
        raise ArgumentTypeError(f"isfortran takes an array, not {type(a).__name__}")
    return a.flags.f_contiguous and not a.flags.c_contiguous


def isscalar(element: Any) -> bool:
    """Return whether this is a scalar: Python's, NumPy's, or an array that stands for one, such as ``x.sum()``."""
    return bool(element._flags & SCALAR) if isinstance(element, DeviceArray) else np.isscalar(element)
