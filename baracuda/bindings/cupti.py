"""CUPTI's activity and callback interfaces, as ``cupti_activity.h`` and ``cupti_callbacks.h`` declare them.

Each record's structure ends at the last field that is read here. CUPTI 12 and 13 agree that far.
"""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

from baracuda.bindings._failure import failure
from baracuda.bindings._loader import Prototype, load
from baracuda.errors import CuptiError, UnavailableError

__all__ = [
    "CUSTOM2",
    "FLUSH_FORCED",
    "PROTOTYPES",
    "ActivityApi",
    "ActivityExternalCorrelation",
    "ActivityKernel",
    "ActivityKind",
    "ActivityMarker",
    "ActivityMemcpy",
    "ActivityMemset",
    "BufferCompleted",
    "BufferRequested",
    "Callback",
    "CallbackData",
    "Domain",
    "Status",
    "check",
    "library",
]

FLUSH_FORCED = 1  # CUPTI_ACTIVITY_FLAG_FLUSH_FORCED
CUSTOM2 = 5  # CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2


class Status(IntEnum):
    """The ``CUPTI_ERROR_*`` that are told apart."""

    OUT_OF_MEMORY = 8
    MAX_LIMIT_REACHED = 12
    NOT_SUPPORTED = 27
    VIRTUALIZED_DEVICE_NOT_SUPPORTED = 33
    INSUFFICIENT_PRIVILEGES = 35
    MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39
    VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES = 40
    UNKNOWN = 999


class ActivityKind(IntEnum):
    """``CUPTI_ACTIVITY_KIND_*``"""

    MEMCPY = 1
    MEMSET = 2
    DRIVER = 4
    RUNTIME = 5
    CONCURRENT_KERNEL = 10
    MARKER = 12
    EXTERNAL_CORRELATION = 39


class Domain(IntEnum):
    """``CUPTI_CB_DOMAIN_*``"""

    DRIVER_API = 1
    RUNTIME_API = 2


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, c_type) for c_type, names in groups for name in names.split()]


class ActivityKernel(ctypes.Structure):
    """The start of ``CUpti_ActivityKernel*``"""

    _fields_ = _fields(
        (c_int, "kind"),
        (c_uint8, "cacheConfig sharedMemoryConfig"),
        (c_uint16, "registersPerThread"),
        (c_int, "partitionedGlobalCacheRequested partitionedGlobalCacheExecuted"),
        (c_uint64, "start end completed"),
        (c_uint32, "deviceId contextId streamId"),
        (c_int32, "gridX gridY gridZ blockX blockY blockZ staticSharedMemory dynamicSharedMemory"),
        (c_uint32, "localMemoryPerThread localMemoryTotal correlationId"),
        (c_int64, "gridId"),
        (c_char_p, "name"),
    )


_TRANSFER = (c_uint64, "bytes start end"), (c_uint32, "deviceId contextId streamId correlationId")


class ActivityMemcpy(ctypes.Structure):
    """The start of ``CUpti_ActivityMemcpy*``"""

    _fields_ = _fields((c_int, "kind"), (c_uint8, "copyKind srcKind dstKind flags"), *_TRANSFER)


class ActivityMemset(ctypes.Structure):
    """The start of ``CUpti_ActivityMemset*``"""

    _fields_ = _fields((c_int, "kind"), (c_uint32, "value"), *_TRANSFER)


class ActivityApi(ctypes.Structure):
    """The start of ``CUpti_ActivityAPI``"""

    _fields_ = _fields(
        (c_int, "kind"), (c_uint32, "cbid"), (c_uint64, "start end"), (c_uint32, "processId threadId correlationId")
    )


class ActivityExternalCorrelation(ctypes.Structure):
    """The start of ``CUpti_ActivityExternalCorrelation``"""

    _fields_ = _fields((c_int, "kind externalKind"), (c_uint64, "externalId"), (c_uint32, "correlationId"))


class ActivityMarker(ctypes.Structure):
    """The start of ``CUpti_ActivityMarker*``"""

    _fields_ = _fields(
        (c_int, "kind flags"),
        (c_uint64, "timestamp"),
        (c_uint32, "id"),
        (c_int, "objectKind"),
        (c_uint32 * 3, "objectId"),
        (c_uint32, "pad"),
        (c_char_p, "name domain"),
    )


class CallbackData(ctypes.Structure):
    """The start of ``CUpti_CallbackData``"""

    _fields_ = _fields(
        (c_int, "callbackSite"),
        (c_char_p, "functionName"),
        (c_void_p, "functionParams functionReturnValue symbolName context"),
        (c_uint32, "contextUid"),
        (c_void_p, "correlationData"),
        (c_uint32, "correlationId"),
    )


# The buffer, its size and the most records; then the context, the stream, the buffer, its size and the bytes filled.
BufferRequested = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
BufferCompleted = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)
# The user's data, the domain, the callback's number, and the address of its data.
Callback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_uint32, c_void_p)

_PARAMETERS: dict[str, list[Any]] = {
    "cuptiGetVersion": [POINTER(c_uint32)],
    "cuptiGetResultString": [c_int, POINTER(c_char_p)],
    "cuptiGetTimestamp": [POINTER(c_uint64)],
    "cuptiSubscribe": [POINTER(c_void_p), Callback, c_void_p],
    "cuptiUnsubscribe": [c_void_p],
    "cuptiEnableDomain": [c_uint32, c_void_p, c_int],
    "cuptiGetCallbackName": [c_int, c_uint32, POINTER(c_char_p)],
    "cuptiActivityEnable": [c_int],
    "cuptiActivityDisable": [c_int],
    "cuptiActivityRegisterCallbacks": [BufferRequested, BufferCompleted],
    "cuptiActivityGetNextRecord": [c_void_p, c_size_t, POINTER(c_void_p)],
    "cuptiActivityGetNumDroppedRecords": [c_void_p, c_uint32, POINTER(c_size_t)],
    "cuptiActivityFlushAll": [c_uint32],
    "cuptiActivityFlushPeriod": [c_uint32],
    "cuptiActivityPushExternalCorrelationId": [c_int, c_uint64],
    "cuptiActivityPopExternalCorrelationId": [c_int, POINTER(c_uint64)],
}
PROTOTYPES: dict[str, Prototype] = {name: Prototype(c_int, parameters) for name, parameters in _PARAMETERS.items()}

_PRIVILEGES = "run as an administrator, or have one set the driver's NVreg_RestrictProfilingToAdminUsers=0"
_NEEDS = {
    Status.NOT_SUPPORTED: "a device and a driver that CUPTI supports",
    Status.VIRTUALIZED_DEVICE_NOT_SUPPORTED: "a device that is not virtual",
    Status.INSUFFICIENT_PRIVILEGES: f"access to the GPU's counters; {_PRIVILEGES}",
    Status.VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES: "a virtual GPU whose host allows profiling",
    Status.MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED: "CUPTI, which Nsight or another library's profiler has taken",
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return CUPTI with the prototypes of ``PROTOTYPES`` set, or raise UnavailableError."""
    return load("cupti", "CUPTI", PROTOTYPES)


def check(status: int, action: str) -> None:
    """Raise the error for a ``CUptiResult`` met while doing ``action``, unless it is success."""
    if not status:
        return
    if status == Status.OUT_OF_MEMORY:
        raise failure(CuptiError, action, "CUPTI_ERROR_OUT_OF_MEMORY", status, no_memory=True)
    if status in _NEEDS:
        raise UnavailableError(f"{action} needs {_NEEDS[Status(status)]}")
    text = c_char_p()
    if library().cuptiGetResultString(status, ctypes.byref(text)) == Status.UNKNOWN:
        # CUPTI 13.5 answers every call so, even this one, if it cannot use the driver.
        raise UnavailableError(f"{action} needs a driver that this CUPTI can use; install or upgrade NVIDIA's driver")
    name = text.value.decode() if text.value else f"CUPTI's status {status}"
    raise failure(CuptiError, action, name, status, no_memory=False)
