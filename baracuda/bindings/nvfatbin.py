"""nvFatbin, which packs device code for several architectures into one image."""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p

from baracuda.bindings._loader import Prototype, load
from baracuda.errors import ImageError

__all__ = ["PROTOTYPES", "check", "library"]

PROTOTYPES = {
    "nvFatbinGetErrorString": Prototype(c_char_p, [c_int]),
    "nvFatbinCreate": Prototype(c_int, [POINTER(c_void_p), POINTER(c_char_p), c_size_t]),
    "nvFatbinDestroy": Prototype(c_int, [POINTER(c_void_p)]),
    "nvFatbinAddPTX": Prototype(c_int, [c_void_p, c_char_p, c_size_t, c_char_p, c_char_p, c_char_p]),
    "nvFatbinAddCubin": Prototype(c_int, [c_void_p, c_void_p, c_size_t, c_char_p, c_char_p]),
    "nvFatbinAddLTOIR": Prototype(c_int, [c_void_p, c_void_p, c_size_t, c_char_p, c_char_p, c_char_p]),
    "nvFatbinSize": Prototype(c_int, [c_void_p, POINTER(c_size_t)]),
    "nvFatbinGet": Prototype(c_int, [c_void_p, c_void_p]),
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return the library, or raise UnavailableError."""
    return load("nvfatbin", "nvFatbin", PROTOTYPES)


def check(status: int, action: str) -> None:
    """Raise for any ``nvFatbinResult`` but success."""
    if status:
        reason = library().nvFatbinGetErrorString(status) or b"an unknown status"
        raise ImageError(f"{action} failed: {reason.decode(errors='replace')}", status)
