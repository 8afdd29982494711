"""AMD's code object manager, on which hiprtc is built. It knows which architectures there are."""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_int, c_uint64

from baracuda.bindings._loader import Prototype
from baracuda.bindings._rocm import load

__all__ = ["PROTOTYPES", "library"]

# A node of metadata is a struct of one 64-bit word, and is passed as that word is.
PROTOTYPES = {
    "amd_comgr_get_isa_metadata": Prototype(c_int, [c_char_p, POINTER(c_uint64)]),
    "amd_comgr_destroy_metadata": Prototype(c_int, [c_uint64]),
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return the library, or raise UnavailableError."""
    return load("amd_comgr", "ROCm's code object manager", PROTOTYPES, versions=(3, 2))
