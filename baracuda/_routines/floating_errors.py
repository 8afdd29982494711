"""Floating-point error handling. Kernels neither warn nor raise, so only the modes that let work go on are taken.

The settings are NumPy's own, and so still govern whatever a program computes on the host.
"""

from typing import Any

import numpy as np

from baracuda.errors import ArgumentError

__all__ = ["errstate", "seterr"]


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
