"""The AMD GPUs that the HIP runtime finds."""

import ctypes
from typing import NamedTuple

from baracuda.bindings import hip
from baracuda.errors import DeviceError, UnavailableError


class Description(NamedTuple):
    product: str
    arch: str
    multiprocessors: int
    total_memory: int
    shared_bytes: int  # for each block


def runtime_version() -> tuple[int, int]:
    """Return the runtime's major and minor version, or raise UnavailableError."""
    number = ctypes.c_int()
    hip.check(hip.library().hipRuntimeGetVersion(ctypes.byref(number)), "reading HIP's version")
    return divmod(number.value // 100_000, 100)


def device_count() -> int:
    """Return how many GPUs this process may use, or raise UnavailableError if there is no runtime."""
    count = ctypes.c_int()
    status = hip.library().hipGetDeviceCount(ctypes.byref(count))
    if status == hip.Status.NoDevice:
        return 0
    hip.check(status, "counting AMD GPUs")
    return count.value


def describe_device(ordinal: int) -> Description:
    count = device_count()
    if not count:
        raise UnavailableError(
            "the HIP runtime finds no AMD GPU; it needs one that ROCm supports and HIP_VISIBLE_DEVICES does not hide, "
            "Linux's amdgpu driver, and access to /dev/kfd (`sudo usermod -aG render,video $USER`)"
        )
    if ordinal >= count:
        raise DeviceError(f"there is no hip:{ordinal}; the last AMD GPU is hip:{count - 1}")
    found = hip.DeviceProperties()
    hip.check(hip.library().hipGetDevicePropertiesR0000(ctypes.byref(found), ordinal), f"describing hip:{ordinal}")
    product, arch = (text.decode(errors="replace") for text in (found.name, found.gcnArchName))
    return Description(product, arch, found.multiProcessorCount, found.totalGlobalMem, found.sharedMemPerBlock)
