"""The CUDA platform: devices, streams, events, memory, and kernels written in CUDA C++.

>>> import baracuda as bc
>>> bc.cuda.device_count() >= 0
True

Array operations that are still pending are ordered before anything done here. Importing this loads no CUDA library.
"""

from baracuda.cuda._compile import compile_source, nvrtc_version
from baracuda.cuda._device import Device, MemoryInfo, device_count, driver_version, is_available
from baracuda.cuda._memory import Memory, PinnedMemory, pinned_empty
from baracuda.cuda._module import Kernel, Module
from baracuda.cuda._stream import Event, Stream

__all__ = [
    "Device",
    "Event",
    "Kernel",
    "Memory",
    "MemoryInfo",
    "Module",
    "PinnedMemory",
    "Stream",
    "compile_source",
    "device_count",
    "driver_version",
    "is_available",
    "nvrtc_version",
    "pinned_empty",
]
