"""cuFFT, as ``cufft.h`` declares it: ``check(library().cufftCreate(byref(plan)), "creating a plan")``.

A plan is a ``c_int``; streams and addresses are ``c_void_p``. An enum's members drop the prefix ``CUFFT_``.
"""

import ctypes
import functools
from ctypes import POINTER, c_int, c_longlong, c_size_t, c_void_p
from enum import IntEnum

from baracuda.bindings._failure import failure
from baracuda.bindings._loader import Prototype, load
from baracuda.errors import CufftError

__all__ = ["PROTOTYPES", "Direction", "Status", "Type", "check", "library"]


class Status(IntEnum):
    """``CUFFT_*``. The last three came with CUDA 13."""

    SUCCESS = 0x0
    INVALID_PLAN = 0x1
    ALLOC_FAILED = 0x2
    INVALID_TYPE = 0x3
    INVALID_VALUE = 0x4
    INTERNAL_ERROR = 0x5
    EXEC_FAILED = 0x6
    SETUP_FAILED = 0x7
    INVALID_SIZE = 0x8
    UNALIGNED_DATA = 0x9
    INVALID_DEVICE = 0xB
    NO_WORKSPACE = 0xD
    NOT_IMPLEMENTED = 0xE
    NOT_SUPPORTED = 0x10
    MISSING_DEPENDENCY = 0x11
    NVRTC_FAILURE = 0x12
    NVJITLINK_FAILURE = 0x13


class Type(IntEnum):
    """``CUFFT_*``: from and to real or complex single precision (R, C) or double (D, Z)."""

    R2C = 0x2A
    C2R = 0x2C
    C2C = 0x29
    D2Z = 0x6A
    Z2D = 0x6C
    Z2Z = 0x69


class Direction(IntEnum):
    """``CUFFT_*``: the sign of the exponent."""

    FORWARD = -1
    INVERSE = 1


_SIDE = [POINTER(c_longlong), c_longlong, c_longlong]  # the enclosing lengths, the stride, the distance between items
_REAL = Prototype(c_int, [c_int, c_void_p, c_void_p])  # plan, input, output
_COMPLEX = Prototype(c_int, [c_int, c_void_p, c_void_p, c_int])  # and a direction

PROTOTYPES: dict[str, Prototype] = {
    "cufftGetVersion": Prototype(c_int, [POINTER(c_int)]),
    "cufftCreate": Prototype(c_int, [POINTER(c_int)]),
    "cufftDestroy": Prototype(c_int, [c_int]),
    "cufftSetAutoAllocation": Prototype(c_int, [c_int, c_int]),
    # plan, rank, lengths, input, output, type, batch, and where to put the workspace's size
    "cufftMakePlanMany64": Prototype(
        c_int, [c_int, c_int, POINTER(c_longlong), *_SIDE, *_SIDE, c_int, c_longlong, POINTER(c_size_t)]
    ),
    "cufftSetStream": Prototype(c_int, [c_int, c_void_p]),
    "cufftSetWorkArea": Prototype(c_int, [c_int, c_void_p]),
    "cufftExecC2C": _COMPLEX,
    "cufftExecZ2Z": _COMPLEX,
    "cufftExecR2C": _REAL,
    "cufftExecD2Z": _REAL,
    "cufftExecC2R": _REAL,
    "cufftExecZ2D": _REAL,
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return cuFFT with the prototypes of ``PROTOTYPES`` set, or raise UnavailableError."""
    return load("cufft", "cuFFT", PROTOTYPES)


def check(status: int, action: str) -> None:
    """Raise the error for a ``cufftResult`` met while doing ``action``, unless it is success."""
    if status == Status.SUCCESS:
        return
    name = next((f"CUFFT_{each.name}" for each in Status if each == status), f"cuFFT's status {status}")
    raise failure(CufftError, action, name, status, no_memory=status == Status.ALLOC_FAILED)
