"""Floating-point error handling. Kernels neither warn nor raise, so only the modes that let work go on are taken.

The settings are NumPy's own, and so still govern whatever a program computes on the host.
"""

from typing import Any

import numpy as np

from baracuda.errors import ArgumentError, translated

__all__ = ["errstate", "getbufsize", "geterrcall", "setbufsize", "seterr", "seterrcall"]


def _check(**modes: Any) -> dict[str, Any]:
    for name, mode in modes.items():
        if mode not in (None, "ignore", "warn"):
            raise ArgumentError(
                f"{name}={mode!r} is not supported, because kernels do not report floating-point errors. "
                "Use 'ignore' or 'warn', and test results with isfinite"
            )
    return modes


def errstate(
    *, call: Any = None, all: Any = None, divide: Any = None, over: Any = None, under: Any = None, invalid: Any = None
) -> np.errstate:
    """Return a context manager like NumPy's. Each mode must be "ignore" or "warn"; device work never warns."""
    if call is not None:
        raise ArgumentError("call= is not supported, because kernels do not report floating-point errors")
    return np.errstate(**_check(all=all, divide=divide, over=over, under=under, invalid=invalid))


def seterr(all: Any = None, divide: Any = None, over: Any = None, under: Any = None, invalid: Any = None) -> Any:
    """Set the modes, each "ignore" or "warn", and return the old ones. Device work never warns."""
    return np.seterr(**_check(all=all, divide=divide, over=over, under=under, invalid=invalid))


def geterrcall() -> Any:
    """Return what ``seterrcall`` last set, or None."""
    return np.geterrcall()


def seterrcall(func: Any) -> Any:
    """Set what NumPy's "call" and "log" modes report to, and return the old one. Device work never calls it."""
    with translated():
        return np.seterrcall(func)


def getbufsize() -> int:
    """Return the size of the buffer of NumPy's ufuncs. Kernels have none."""
    return np.getbufsize()


def setbufsize(size: int) -> int:
    """Set the size of the buffer of NumPy's ufuncs, and return the old one. Kernels have none."""
    with translated():
        return np.setbufsize(size)
