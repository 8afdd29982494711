"""CUPTI's range profiler, which reads hardware counters: ``call("cuptiDeviceGetChipName", "naming", deviceIndex=0)``.

Each function takes one structure, which begins with its own size and a reserved pointer. It needs CUDA 12.6 Update 2.
"""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_uint8, c_uint16, c_uint32, c_void_p
from typing import Any

from baracuda.bindings._loader import INSTALL, Prototype, load
from baracuda.bindings.cupti import check

__all__ = ["AUTO_RANGE", "KERNEL_REPLAY", "PARAMETERS", "PROTOTYPES", "call", "library"]

AUTO_RANGE = 1  # CUPTI_AutoRange
KERNEL_REPLAY = 2  # CUPTI_KernelReplay

_NAMES = POINTER(c_char_p)
_HOST = {"pHostObject": c_void_p}
_PROFILER = {"pRangeProfilerObject": c_void_p}
_DATA = {"pCounterDataImage": c_void_p, "counterDataImageSize": c_size_t}

_FIELDS: dict[str, dict[str, Any]] = {
    "cuptiProfilerInitialize": {},
    "cuptiProfilerDeInitialize": {},
    "cuptiDeviceGetChipName": {"deviceIndex": c_size_t, "pChipName": c_char_p},
    "cuptiProfilerGetCounterAvailability": {
        "ctx": c_void_p,
        "counterAvailabilityImageSize": c_size_t,
        "pCounterAvailabilityImage": c_void_p,
    },
    "cuptiProfilerHostInitialize": {
        "profilerType": c_int,
        "pChipName": c_char_p,
        "pCounterAvailabilityImage": c_void_p,
        **_HOST,
    },
    "cuptiProfilerHostDeinitialize": _HOST,
    "cuptiProfilerHostGetBaseMetrics": {**_HOST, "metricType": c_int, "ppMetricNames": _NAMES, "numMetrics": c_size_t},
    "cuptiProfilerHostGetSubMetrics": {
        **_HOST,
        "metricType": c_int,
        "pMetricName": c_char_p,
        "numOfSubmetrics": c_size_t,
        "ppSubMetrics": _NAMES,
    },
    "cuptiProfilerHostConfigAddMetrics": {**_HOST, "ppMetricNames": _NAMES, "numMetrics": c_size_t},
    "cuptiProfilerHostGetConfigImageSize": {**_HOST, "configImageSize": c_size_t},
    "cuptiProfilerHostGetConfigImage": {**_HOST, "configImageSize": c_size_t, "pConfigImage": c_void_p},
    "cuptiProfilerHostEvaluateToGpuValues": {
        **_HOST,
        **_DATA,
        "rangeIndex": c_size_t,
        "ppMetricNames": _NAMES,
        "numMetrics": c_size_t,
        "pMetricValues": POINTER(c_double),
    },
    "cuptiRangeProfilerEnable": {"ctx": c_void_p, **_PROFILER},
    "cuptiRangeProfilerDisable": _PROFILER,
    "cuptiRangeProfilerGetCounterDataSize": {
        **_PROFILER,
        "pMetricNames": _NAMES,
        "numMetrics": c_size_t,
        "maxNumOfRanges": c_size_t,
        "maxNumRangeTreeNodes": c_uint32,
        "counterDataSize": c_size_t,
    },
    "cuptiRangeProfilerCounterDataImageInitialize": {
        **_PROFILER,
        "counterDataSize": c_size_t,
        "pCounterData": c_void_p,
    },
    "cuptiRangeProfilerSetConfig": {
        **_PROFILER,
        "configSize": c_size_t,
        "pConfig": c_void_p,
        "counterDataImageSize": c_size_t,
        "pCounterDataImage": c_void_p,
        "range": c_int,
        "replayMode": c_int,
        "maxRangesPerPass": c_size_t,
        "numNestingLevels": c_uint16,
        "minNestingLevel": c_uint16,
        "passIndex": c_size_t,
        "targetNestingLevel": c_uint16,
    },
    "cuptiRangeProfilerStart": _PROFILER,
    "cuptiRangeProfilerStop": {
        **_PROFILER,
        "passIndex": c_size_t,
        "targetNestingLevel": c_size_t,
        "isAllPassSubmitted": c_uint8,
    },
    "cuptiRangeProfilerDecodeData": {**_PROFILER, "numOfRangeDropped": c_size_t},
    "cuptiRangeProfilerGetCounterDataInfo": {**_DATA, "numTotalRanges": c_size_t},
}

PARAMETERS: dict[str, Any] = {
    name: type(
        f"{name}Parameters",
        (ctypes.Structure,),
        {
            "__doc__": f"The start of ``{name}_Params``",
            "_fields_": [("structSize", c_size_t), ("pPriv", c_void_p), *fields.items()],
        },
    )
    for name, fields in _FIELDS.items()
}
PROTOTYPES: dict[str, Prototype] = {name: Prototype(c_int, [POINTER(each)]) for name, each in PARAMETERS.items()}


@functools.cache
def library() -> ctypes.CDLL:
    """Return CUPTI with the prototypes of ``PROTOTYPES`` set, or raise UnavailableError."""
    return load("cupti", "CUPTI", PROTOTYPES, f"counters need CUDA 12.6 Update 2 or later: {INSTALL}")


def call(name: str, action: str, **fields: Any) -> Any:
    """Call a function with these fields set and the others zero, and return its structure."""
    structure = PARAMETERS[name]
    last = getattr(structure, structure._fields_[-1][0])
    parameters = structure(structSize=last.offset + last.size, **fields)  # the size leaves out the padding at the end
    check(getattr(library(), name)(ctypes.byref(parameters)), action)
    return parameters
