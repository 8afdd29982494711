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
from baracuda.cuda._context import Context
from baracuda.cuda._cuda_array import CudaArray, MipmappedArray
from baracuda.cuda._device import (
    Device,
    MemoryInfo,
    device_count,
    driver_version,
    get_device,
    is_available,
    mem_info,
    set_device,
)
from baracuda.cuda._event import Event
from baracuda.cuda._external import ExternalMemory, ExternalSemaphore
from baracuda.cuda._fatbin import make_fatbin
from baracuda.cuda._geometry import Occupancy
from baracuda.cuda._graphics import GraphicsResource
from baracuda.cuda._graphs.functions import graphed
from baracuda.cuda._graphs.graph import Graph
from baracuda.cuda._graphs.nodes import KernelNode, Node
from baracuda.cuda._green import GreenContext
from baracuda.cuda._growable import GrowableArray
from baracuda.cuda._host_memory import RegisteredMemory, device_view, host_view
from baracuda.cuda._image import Image
from baracuda.cuda._ipc_arrays import share
from baracuda.cuda._ipc_handles import IpcMemory, SharedEvent
from baracuda.cuda._kernel import Kernel
from baracuda.cuda._library import Library
from baracuda.cuda._link import link
from baracuda.cuda._managed import Advice, ManagedMemory, advice_of, advise, managed_empty, prefetch
from baracuda.cuda._memory import Memory, PinnedMemory, pinned_empty
from baracuda.cuda._module import Module
from baracuda.cuda._multicast import Multicast
from baracuda.cuda._pitched import copy_peer, copy_pitched, pitched_empty
from baracuda.cuda._pools import MemoryPool, PoolUse
from baracuda.cuda._stream import Stream
from baracuda.cuda._structs import Struct
from baracuda.cuda._surface import Surface
from baracuda.cuda._tensor_map import TensorMap
from baracuda.cuda._texture import Texture
from baracuda.cuda._transfers import Download, download, upload
from baracuda.cuda._virtual import PhysicalMemory, VirtualMemory

if TYPE_CHECKING:
    from baracuda.cuda import cupti as cupti
    from baracuda.cuda import nvml as nvml
    from baracuda.cuda import nvtx as nvtx
    from baracuda.cuda import profiler as profiler

__all__ = [
    "Advice",
    "Context",
    "CudaArray",
    "Device",
    "Download",
    "Event",
    "ExternalMemory",
    "ExternalSemaphore",
    "Graph",
    "GraphicsResource",
    "GreenContext",
    "GrowableArray",
    "Image",
    "IpcMemory",
    "Kernel",
    "KernelNode",
    "Library",
    "ManagedMemory",
    "Memory",
    "MemoryInfo",
    "MemoryPool",
    "MipmappedArray",
    "Module",
    "Multicast",
    "Node",
    "Occupancy",
    "PhysicalMemory",
    "PinnedMemory",
    "PoolUse",
    "RegisteredMemory",
    "SharedEvent",
    "Stream",
    "Struct",
    "Surface",
    "TensorMap",
    "Texture",
    "VirtualMemory",
    "advice_of",
    "advise",
    "compile_source",
    "copy_peer",
    "copy_pitched",
    "device_count",
    "device_view",
    "download",
    "driver_version",
    "get_device",
    "graphed",
    "host_view",
    "is_available",
    "link",
    "make_fatbin",
    "managed_empty",
    "mem_info",
    "nvrtc_version",
    "pinned_empty",
    "pitched_empty",
    "pointer",
    "prefetch",
    "set_device",
    "share",
    "upload",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("cupti", "nvml", "nvtx", "profiler"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
