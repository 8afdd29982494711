"""The HIP runtime, which drives AMD's GPUs."""

import ctypes
import enum
import functools
from ctypes import POINTER, c_char, c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_void_p

from baracuda.bindings._failure import failure
from baracuda.bindings._loader import Prototype
from baracuda.bindings._rocm import load
from baracuda.errors import HipError

__all__ = ["PROTOTYPES", "DeviceProperties", "FunctionAttribute", "Status", "check", "library"]


class Status(enum.IntEnum):
    """``hipError*``: those that are told apart."""

    OutOfMemory = 2
    NoDevice = 100


class FunctionAttribute(enum.IntEnum):
    """``HIP_FUNC_ATTRIBUTE_*``"""

    SHARED_SIZE_BYTES = 1


class DeviceProperties(ctypes.Structure):
    """``hipDeviceProp_tR0000``, the layout that later releases keep unchanged. Only the fields in use have names."""

    _fields_ = (
        ("name", c_char * 256),
        ("totalGlobalMem", c_size_t),
        ("sharedMemPerBlock", c_size_t),
        ("_first_gap", c_char * 64),
        ("multiProcessorCount", c_int),
        ("_second_gap", c_char * 56),
        ("gcnArchName", c_char * 256),
        ("_rest", c_char * 140),
    )


PROTOTYPES = {
    "hipGetErrorName": Prototype(c_char_p, [c_int]),
    "hipGetLastError": Prototype(c_int, []),
    "hipRuntimeGetVersion": Prototype(c_int, [POINTER(c_int)]),
    "hipGetDeviceCount": Prototype(c_int, [POINTER(c_int)]),
    "hipGetDevicePropertiesR0000": Prototype(c_int, [POINTER(DeviceProperties), c_int]),
    "hipSetDevice": Prototype(c_int, [c_int]),
    "hipDeviceSynchronize": Prototype(c_int, []),
    "hipMalloc": Prototype(c_int, [POINTER(c_void_p), c_size_t]),
    "hipFree": Prototype(c_int, [c_void_p]),
    "hipMemcpyHtoD": Prototype(c_int, [c_void_p, c_void_p, c_size_t]),
    "hipMemcpyDtoH": Prototype(c_int, [c_void_p, c_void_p, c_size_t]),
    "hipMemsetD8Async": Prototype(c_int, [c_void_p, c_ubyte, c_size_t, c_void_p]),
    "hipModuleLoadData": Prototype(c_int, [POINTER(c_void_p), c_void_p]),
    "hipModuleUnload": Prototype(c_int, [c_void_p]),
    "hipModuleGetFunction": Prototype(c_int, [POINTER(c_void_p), c_void_p, c_char_p]),
    "hipFuncGetAttribute": Prototype(c_int, [POINTER(c_int), c_int, c_void_p]),
    "hipModuleLaunchKernel": Prototype(
        c_int, [c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), POINTER(c_void_p)]
    ),
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return the library, or raise UnavailableError."""
    return load("amdhip64", "The HIP runtime", PROTOTYPES)


def check(status: int, action: str) -> None:
    """Raise for any ``hipError_t`` but success."""
    if status:
        name = (library().hipGetErrorName(status) or b"").decode(errors="replace") or f"status {status}"
        raise failure(HipError, action, name, status, status == Status.OutOfMemory)
