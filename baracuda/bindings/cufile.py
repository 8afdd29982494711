"""cuFile, the library of GPUDirect Storage.

``cuda.bindings.cufile`` will not do: in 13.0 its ``read`` and ``write`` return no count and ignore most failures.
"""

import ctypes
import enum
import functools
import os
from ctypes import POINTER, Structure, c_int, c_int64, c_long, c_size_t, c_ssize_t, c_uint, c_void_p

from baracuda.bindings._loader import Prototype, load
from baracuda.errors import CufileError

__all__ = [
    "BASE_ERROR",
    "BATCH",
    "OPAQUE_FD",
    "PROTOTYPES",
    "Descr",
    "IOEvents",
    "IOParams",
    "OpError",
    "Opcode",
    "Result",
    "Status",
    "Timespec",
    "check",
    "failure",
    "library",
    "version",
]

INSTALL = "it runs only on Linux, where `pip install nvidia-cufile` (or `-cu12`) brings it. Or pass method='staging'"

BASE_ERROR = 5000  # CUFILEOP_BASE_ERR: codes below this are the system's ``errno``
OPAQUE_FD = 1  # CU_FILE_HANDLE_TYPE_OPAQUE_FD
BATCH = 1  # CUFILE_BATCH


class OpError(enum.IntEnum):
    """``CU_FILE_*``: the codes that the calls below are documented to return."""

    DRIVER_NOT_INITIALIZED = 5001
    DRIVER_VERSION_MISMATCH = 5004
    DRIVER_CLOSING = 5006
    PLATFORM_NOT_SUPPORTED = 5007
    IO_NOT_SUPPORTED = 5008
    DEVICE_NOT_SUPPORTED = 5009
    NVFS_DRIVER_ERROR = 5010
    CUDA_DRIVER_ERROR = 5011
    CUDA_POINTER_INVALID = 5012
    CUDA_MEMORY_TYPE_INVALID = 5013
    CUDA_POINTER_RANGE_ERROR = 5014
    CUDA_CONTEXT_MISMATCH = 5015
    INVALID_FILE_TYPE = 5018
    INVALID_FILE_OPEN_FLAG = 5019
    DIO_NOT_SET = 5020
    INVALID_VALUE = 5022
    PERMISSION_DENIED = 5025
    HANDLE_NOT_REGISTERED = 5027
    HANDLE_ALREADY_REGISTERED = 5028
    INTERNAL_ERROR = 5030
    NVFS_SETUP_ERROR = 5033
    IO_DISABLED = 5034
    BATCH_SUBMIT_FAILED = 5035
    BATCH_FULL = 5037
    ASYNC_NOT_SUPPORTED = 5038


class Opcode(enum.IntEnum):
    """``CUFILE_*``"""

    READ = 0
    WRITE = 1


class Status(enum.IntEnum):
    """``CUFILE_*``"""

    WAITING = 1
    PENDING = 2
    COMPLETE = 16


class Result(Structure):
    """``CUfileError_t``."""

    _fields_ = (("err", c_int), ("cu_err", c_int))


class _Handle(ctypes.Union):
    _fields_ = (("fd", c_int), ("handle", c_void_p))


class Descr(Structure):
    """``CUfileDescr_t``"""

    _fields_ = (("type", c_int), ("handle", _Handle), ("fs_ops", c_void_p))


class IOParams(Structure):
    """``CUfileIOParams_t``. The header puts the four after ``mode`` in ``u.batch``."""

    _fields_ = (
        ("mode", c_int),
        ("devPtr_base", c_void_p),
        ("file_offset", c_int64),
        ("devPtr_offset", c_int64),
        ("size", c_size_t),
        ("fh", c_void_p),
        ("opcode", c_int),
        ("cookie", c_void_p),
    )


class IOEvents(Structure):
    """``CUfileIOEvents_t``. The header declares ``ret`` unsigned, and puts negative codes in it."""

    _fields_ = (("cookie", c_void_p), ("status", c_int), ("ret", c_ssize_t))


class Timespec(Structure):
    """``timespec``"""

    _fields_ = (("tv_sec", c_long), ("tv_nsec", c_long))


_AT_ONCE = Prototype(c_ssize_t, [c_void_p, c_void_p, c_size_t, c_int64, c_int64])
_ON_A_STREAM = Prototype(Result, [c_void_p] * 7)

PROTOTYPES = {
    "cuFileGetVersion": Prototype(Result, [POINTER(c_int)]),
    "cuFileDriverOpen": Prototype(Result, []),
    "cuFileDriverClose_v2": Prototype(Result, []),
    "cuFileHandleRegister": Prototype(Result, [POINTER(c_void_p), POINTER(Descr)]),
    "cuFileHandleDeregister": Prototype(None, [c_void_p]),
    "cuFileRead": _AT_ONCE,
    "cuFileWrite": _AT_ONCE,
    "cuFileReadAsync": _ON_A_STREAM,
    "cuFileWriteAsync": _ON_A_STREAM,
    "cuFileBatchIOSetUp": Prototype(Result, [POINTER(c_void_p), c_uint]),
    "cuFileBatchIOSubmit": Prototype(Result, [c_void_p, c_uint, POINTER(IOParams), c_uint]),
    "cuFileBatchIOGetStatus": Prototype(
        Result, [c_void_p, c_uint, POINTER(c_uint), POINTER(IOEvents), POINTER(Timespec)]
    ),
    "cuFileBatchIODestroy": Prototype(None, [c_void_p]),
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return the library, or raise UnavailableError. ``ctypes.get_errno`` tells why a read or write returned -1."""
    return load("cufile", "cuFile", PROTOTYPES, INSTALL, use_errno=True)


def version() -> tuple[int, int]:
    """Return the library's version, without starting it."""
    number = c_int()
    check(library().cuFileGetVersion(number), "reading cuFile's version")
    return number.value // 1000, number.value % 1000 // 10


def failure(code: int, action: str) -> Exception:
    """Return the error for a ``CUfileOpError`` or an ``errno``."""
    if 0 < code < BASE_ERROR:
        return OSError(code, os.strerror(code))
    name = next((f"CU_FILE_{each.name}" for each in OpError if each == code), f"status {code}")
    if code == OpError.HANDLE_NOT_REGISTERED:
        name += " (it asks udev about the disk, so a container needs /run/udev)"
    return CufileError(
        f"{action} failed with {name}. Pass method='staging' to do without cuFile, or set CUFILE_LOGFILE_PATH to keep "
        "its log",
        code,
    )


def check(result: Result, action: str) -> None:
    """Raise the error for a result met while doing ``action``, unless it is success."""
    if result.err:
        raise failure(abs(result.err), action)
