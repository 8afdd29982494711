"""Comparing whole arrays."""

from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._routines import reductions, ufuncs
from baracuda._routines.conversion import as_arrays, as_operands, cast
from baracuda._routines.data_types import result_type

__all__ = ["allclose", "array_equal", "isclose"]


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
    a1, a2 = as_arrays(a1, a2)
    if a1.shape != a2.shape:
        return False
    return bool(reductions.all((a1 == a2) | ((a1 != a1) & (a2 != a2)) if equal_nan else a1 == a2))
