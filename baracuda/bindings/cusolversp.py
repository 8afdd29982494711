"""cuSOLVER's sparse Cholesky and QR, as ``cusolverSp.h`` and ``cusolverSp_LOWLEVEL_PREVIEW.h`` declare them.

CUDA 13 has them all, and marks them deprecated in favour of cuDSS. The statuses are those of ``cusolver``. Indices have
32 bits. A function whose name ends in ``Host`` takes arrays on the host, and the others take addresses on the device.
"""

import ctypes
import functools
from ctypes import POINTER, c_double, c_float, c_int, c_size_t, c_void_p
from typing import Any

from baracuda.bindings import cusolver
from baracuda.bindings._loader import Prototype, load

__all__ = ["PROTOTYPES", "Complex", "DoubleComplex", "library"]


class Complex(ctypes.Structure):
    """``cuComplex``"""

    _fields_ = (("x", c_float), ("y", c_float))


class DoubleComplex(ctypes.Structure):
    """``cuDoubleComplex``"""

    _fields_ = (("x", c_double), ("y", c_double))


_PATTERN = (c_int, c_void_p, c_void_p, c_void_p)  # entries, descriptor, row starts, columns
_MATRIX = (*_PATTERN, c_void_p)  # the values come after the descriptor
_SIZES = (POINTER(c_size_t), POINTER(c_size_t))  # what the library allocates, and what the caller must


def _routine(*parameters: Any) -> Prototype:
    """The handle comes first."""
    return Prototype(c_int, [c_void_p, *parameters])


def _typed(letter: str, number: Any, real: Any) -> dict[str, Prototype]:
    zero_pivot = _routine(c_void_p, real, POINTER(c_int))
    routines = {
        "csrcholBufferInfo": _routine(c_int, *_MATRIX, c_void_p, *_SIZES),
        "csrcholFactor": _routine(c_int, *_MATRIX, c_void_p, c_void_p),
        "csrcholZeroPivot": zero_pivot,
        "csrcholSolve": _routine(c_int, *[c_void_p] * 4),
        "csrqrBufferInfo": _routine(c_int, c_int, *_MATRIX, c_void_p, *_SIZES),
        "csrqrSetup": _routine(c_int, c_int, *_MATRIX, number, c_void_p),
        "csrqrFactor": _routine(c_int, c_int, c_int, *[c_void_p] * 4),
        "csrqrZeroPivot": zero_pivot,
        "csrqrSolve": _routine(c_int, c_int, *[c_void_p] * 4),
    }
    return {f"cusolverSp{letter}{name}": prototype for name, prototype in routines.items()}


PROTOTYPES: dict[str, Prototype] = {
    **{f"cusolverSpCreate{kind}": Prototype(c_int, [POINTER(c_void_p)]) for kind in ("", "CsrcholInfo", "CsrqrInfo")},
    **{f"cusolverSpDestroy{kind}": _routine() for kind in ("", "CsrcholInfo", "CsrqrInfo")},
    "cusolverSpSetStream": _routine(c_void_p),
    "cusolverSpXcsrmetisndHost": _routine(c_int, *_PATTERN, c_void_p, c_void_p),
    "cusolverSpXcsrcholAnalysis": _routine(c_int, *_PATTERN, c_void_p),
    "cusolverSpXcsrqrAnalysis": _routine(c_int, c_int, *_PATTERN, c_void_p),
    **_typed("S", c_float, c_float),
    **_typed("D", c_double, c_double),
    **_typed("C", Complex, c_float),
    **_typed("Z", DoubleComplex, c_double),
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return cuSOLVER with the prototypes of ``PROTOTYPES`` set, or raise UnavailableError."""
    cusolver.library()
    return load("cusolver", "cuSOLVER", PROTOTYPES)
