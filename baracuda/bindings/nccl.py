"""NCCL, as ``nccl.h`` declares it: ``check(library().ncclGetUniqueId(byref(made)), "making an id")``.

Communicators, streams and addresses are ``c_void_p``. An enum's members are the header's, in capitals and unprefixed.
"""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_void_p
from enum import IntEnum
from typing import Any

from baracuda.bindings._loader import Prototype, load
from baracuda.errors import NcclError

__all__ = [
    "PROTOTYPES",
    "SPLIT_NOCOLOR",
    "Config",
    "DataType",
    "RedOp",
    "Result",
    "UniqueId",
    "check",
    "library",
]

_INSTALL = "run `pip install nvidia-nccl-cu13`, or `pip install nvidia-nccl-cu12` if nvidia-smi shows CUDA 12"
_UNDEFINED = -(1 << 31)

SPLIT_NOCOLOR = -1  # NCCL_SPLIT_NOCOLOR


class Result(IntEnum):
    """``nccl*``, of ``ncclResult_t``. ``IN_PROGRESS``, from a communicator that does not block, is no failure."""

    SUCCESS = 0
    UNHANDLED_CUDA_ERROR = 1
    SYSTEM_ERROR = 2
    INTERNAL_ERROR = 3
    INVALID_ARGUMENT = 4
    INVALID_USAGE = 5
    REMOTE_ERROR = 6
    IN_PROGRESS = 7


class RedOp(IntEnum):
    """``nccl*``, of ``ncclRedOp_t``."""

    SUM = 0
    PROD = 1
    MAX = 2
    MIN = 3
    AVG = 4


class DataType(IntEnum):
    """``nccl*``, of ``ncclDataType_t``."""

    INT8 = 0
    UINT8 = 1
    INT32 = 2
    UINT32 = 3
    INT64 = 4
    UINT64 = 5
    FLOAT16 = 6
    FLOAT32 = 7
    FLOAT64 = 8
    BFLOAT16 = 9
    FLOAT8E4M3 = 10
    FLOAT8E5M2 = 11


class UniqueId(ctypes.Structure):
    """``ncclUniqueId``, which is passed by value."""

    _fields_ = (("internal", c_ubyte * 128),)


class Config(ctypes.Structure):
    """The start of ``ncclConfig_t``, as in NCCL 2.28.

    A new one is as ``NCCL_CONFIG_INITIALIZER`` leaves it, but for ``settings``. It states its own size and version,
    so older and newer libraries take it too.
    """

    _fields_ = (
        ("size", c_size_t),
        ("magic", c_uint),
        ("version", c_uint),
        ("blocking", c_int),
        ("cgaClusterSize", c_int),
        ("minCTAs", c_int),
        ("maxCTAs", c_int),
        ("netName", c_char_p),
        ("splitShare", c_int),
        ("trafficClass", c_int),
        ("commName", c_char_p),
        ("collnetEnable", c_int),
        ("CTAPolicy", c_int),
        ("shrinkShare", c_int),
        ("nvlsCTAs", c_int),
        ("nChannelsPerNetPeer", c_int),
        ("nvlinkCentricSched", c_int),
    )

    def __init__(self, **settings: Any) -> None:
        unset = {name: _UNDEFINED for name, kind in self._fields_ if kind is c_int}
        super().__init__(ctypes.sizeof(self), 0xCAFEBEEF, 22800, **(unset | settings))


def _takes(*parameters: Any) -> Prototype:
    return Prototype(c_int, list(parameters))


_P = c_void_p
_MADE, _INT, _CONFIG = POINTER(c_void_p), POINTER(c_int), POINTER(Config)

# All of these are in NCCL 2.19.
PROTOTYPES: dict[str, Prototype] = {
    "ncclGetVersion": _takes(_INT),
    "ncclGetErrorString": Prototype(c_char_p, [c_int]),
    "ncclGetLastError": Prototype(c_char_p, [_P]),
    "ncclMemAlloc": _takes(_MADE, c_size_t),
    "ncclMemFree": _takes(_P),
    "ncclGetUniqueId": _takes(POINTER(UniqueId)),
    "ncclCommInitRank": _takes(_MADE, c_int, UniqueId, c_int),  # the number of ranks, then this one
    "ncclCommInitRankConfig": _takes(_MADE, c_int, UniqueId, c_int, _CONFIG),
    "ncclCommInitAll": _takes(_MADE, c_int, _INT),
    "ncclCommSplit": _takes(_P, c_int, c_int, _MADE, _CONFIG),  # colour, key
    "ncclCommFinalize": _takes(_P),
    "ncclCommDestroy": _takes(_P),
    "ncclCommAbort": _takes(_P),
    "ncclCommGetAsyncError": _takes(_P, _INT),
    "ncclCommCount": _takes(_P, _INT),
    "ncclCommCuDevice": _takes(_P, _INT),
    "ncclCommUserRank": _takes(_P, _INT),
    "ncclCommRegister": _takes(_P, _P, c_size_t, _MADE),
    "ncclCommDeregister": _takes(_P, _P),
    # What is sent, what is received, a count and a type; an operation, a root or both; a communicator and a stream
    "ncclAllReduce": _takes(_P, _P, c_size_t, c_int, c_int, _P, _P),
    "ncclReduce": _takes(_P, _P, c_size_t, c_int, c_int, c_int, _P, _P),
    "ncclReduceScatter": _takes(_P, _P, c_size_t, c_int, c_int, _P, _P),
    "ncclBroadcast": _takes(_P, _P, c_size_t, c_int, c_int, _P, _P),
    "ncclAllGather": _takes(_P, _P, c_size_t, c_int, _P, _P),
    "ncclSend": _takes(_P, c_size_t, c_int, c_int, _P, _P),
    "ncclRecv": _takes(_P, c_size_t, c_int, c_int, _P, _P),
    "ncclGroupStart": _takes(),
    "ncclGroupEnd": _takes(),
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return NCCL with the prototypes of ``PROTOTYPES`` set, or raise UnavailableError."""
    return load("nccl", "NCCL", PROTOTYPES, _INSTALL)


def check(status: int, action: str) -> None:
    """Raise the error for an ``ncclResult_t`` met while doing ``action``, unless it is success or still under way."""
    if status in (Result.SUCCESS, Result.IN_PROGRESS):
        return
    what, detail = library().ncclGetErrorString(status), library().ncclGetLastError(None)
    message = f"{action} failed in NCCL: {what.decode()}"
    raise NcclError(f"{message}. {detail.decode(errors='replace').strip()}" if detail else message, status)
