"""hiprtc, the run-time compiler for AMD's GPUs. It needs no GPU."""

import ctypes
import enum
import functools
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p

from baracuda.bindings._loader import Prototype
from baracuda.bindings._rocm import load
from baracuda.errors import HipError

__all__ = ["PROTOTYPES", "Status", "check", "library"]


class Status(enum.IntEnum):
    """``HIPRTC_ERROR_*``: those that are told apart."""

    INVALID_OPTION = 5
    COMPILATION = 6


PROTOTYPES = {
    "hiprtcGetErrorString": Prototype(c_char_p, [c_int]),
    "hiprtcVersion": Prototype(c_int, [POINTER(c_int), POINTER(c_int)]),
    "hiprtcCreateProgram": Prototype(
        c_int, [POINTER(c_void_p), c_char_p, c_char_p, c_int, POINTER(c_char_p), POINTER(c_char_p)]
    ),
    "hiprtcDestroyProgram": Prototype(c_int, [POINTER(c_void_p)]),
    "hiprtcCompileProgram": Prototype(c_int, [c_void_p, c_int, POINTER(c_char_p)]),
    "hiprtcGetProgramLogSize": Prototype(c_int, [c_void_p, POINTER(c_size_t)]),
    "hiprtcGetProgramLog": Prototype(c_int, [c_void_p, c_char_p]),
    "hiprtcGetCodeSize": Prototype(c_int, [c_void_p, POINTER(c_size_t)]),
    "hiprtcGetCode": Prototype(c_int, [c_void_p, c_char_p]),
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return the library, or raise UnavailableError."""
    return load("hiprtc", "hiprtc, HIP's run-time compiler,", PROTOTYPES)


def check(status: int, action: str) -> None:
    """Raise for any ``hiprtcResult`` but success."""
    if status:
        name = (library().hiprtcGetErrorString(status) or b"").decode(errors="replace") or f"status {status}"
        raise HipError(f"{action} failed with {name}", status)
