"""The CUDA platform: devices, streams, events, memory, and kernels written in CUDA C++.

>>> import baracuda as bc
>>> bc.cuda.device_count() >= 0
True

Array operations that are still pending are ordered before anything done here. Importing this loads no CUDA library.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from baracuda.cuda._arguments import pointer
from baracuda.cuda._compile import compile_source, nvrtc_version
from baracuda.cuda._cuda_array import CudaArray, MipmappedArray
from baracuda.cuda._device import Device, MemoryInfo, device_count, driver_version, is_available
from baracuda.cuda._fatbin import make_fatbin
from baracuda.cuda._geometry import Occupancy
from baracuda.cuda._image import Image
from baracuda.cuda._kernel import Kernel
from baracuda.cuda._library import Library
from baracuda.cuda._link import link
from baracuda.cuda._memory import Memory, PinnedMemory, pinned_empty
from baracuda.cuda._module import Module
from baracuda.cuda._stream import Event, Stream
from baracuda.cuda._structs import Struct
from baracuda.cuda._surface import Surface
from baracuda.cuda._tensor_map import TensorMap
from baracuda.cuda._texture import Texture

if TYPE_CHECKING:
    from baracuda.cuda import cupti as cupti
    from baracuda.cuda import nvml as nvml
    from baracuda.cuda import nvtx as nvtx
    from baracuda.cuda import profiler as profiler

__all__ = [
    "CudaArray",
    "Device",
    "Event",
    "Image",
    "Kernel",
    "Library",
    "Memory",
    "MemoryInfo",
    "MipmappedArray",
    "Module",
    "Occupancy",
    "PinnedMemory",
    "Stream",
    "Struct",
    "Surface",
    "TensorMap",
    "Texture",
    "compile_source",
    "device_count",
    "driver_version",
    "is_available",
    "link",
    "make_fatbin",
    "nvrtc_version",
    "pinned_empty",
    "pointer",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("cupti", "nvml", "nvtx", "profiler"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
