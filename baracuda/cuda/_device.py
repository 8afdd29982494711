"""GPUs: their properties, their memory, and which one is current."""

import re
import threading
from typing import NamedTuple, Self, TypeAlias

from baracuda import _counters
from baracuda._driver import device as driver
from baracuda.cuda import _ordering
from baracuda.cuda._handle import whole_number
from baracuda.errors import ArgumentError, DeviceError

DeviceLike: TypeAlias = "Device | int | str | None"


def device_count() -> int:
    """Return the number of visible GPUs, which is 0 where there is no driver."""
    return driver.device_count()


def is_available() -> bool:
    """Tell whether a GPU, its driver and NVRTC are all present, and work together."""
    return driver.unusable_reason() is None


def driver_version() -> tuple[int, int]:
    """Return the newest version of CUDA that the driver supports, such as ``(13, 0)``."""
    return driver.driver_version()


class MemoryInfo(NamedTuple):
    """A device's memory, in bytes."""

    free: int  # as the driver sees it, so without what is cached
    total: int
    used: int  # by this process's live arrays and Memory objects
    cached: int  # kept by the pool for later allocations


class _Previous(threading.local):
    def __init__(self) -> None:
        self.ordinals: list[int] = []


_previous = _Previous()


class Device:
    """A GPU, named by its ordinal or as ``"cuda:0"``. With no argument, the calling thread's current one.

    ``with device:`` makes it current on this thread for the block. Reading its properties creates no context.
    """

    def __init__(self, device: DeviceLike = None) -> None:
        self._ordinal = _ordinal(device)
        self._raw = int(driver.device_handle(self._ordinal))

    @property
    def ordinal(self) -> int:
        return self._ordinal

    @property
    def raw(self) -> int:
        """The ``CUdevice``."""
        return self._raw

    @property
    def name(self) -> str:
        """The product's name, such as ``"NVIDIA H200"``. ``str(device)`` is the name that arrays take."""
        return driver.product_name(self._ordinal)

    @property
    def compute_capability(self) -> tuple[int, int]:
        return driver.capability(self._ordinal)

    @property
    def arch(self) -> str:
        """The architecture as NVRTC spells it, such as ``"sm_90"``."""
        return driver.architecture(self._ordinal)

    @property
    def multiprocessors(self) -> int:
        return self.attribute("multiprocessor_count")

    @property
    def total_memory(self) -> int:
        return driver.total_memory(self._ordinal)

    def attribute(self, name: str) -> int:
        """Return a ``CU_DEVICE_ATTRIBUTE_*``, named without that prefix: ``device.attribute("warp_size")``."""
        try:
            return driver.attribute(self._ordinal, str(name).upper())
        except AttributeError:
            raise ArgumentError(
                f"{name!r} is not a device attribute; give a CU_DEVICE_ATTRIBUTE_* name without that prefix, "
                "such as 'warp_size'"
            ) from None

    def memory_info(self) -> MemoryInfo:
        """Return the device's free and total memory, and what the pool holds. Pending results take none yet."""
        context = _ordering.activate(self._ordinal)
        return MemoryInfo(*context.memory_info(), context.pool.used_bytes(), context.pool.cached_bytes())

    def release_memory(self) -> None:
        """Wait for the device, and give cached memory back to the driver, for other libraries to use."""
        with _ordering.access(self._ordinal) as card:
            card.release_memory()

    def synchronize(self) -> None:
        """Launch pending array operations, and wait for the work of every stream."""
        context = _ordering.issue(self._ordinal)
        with _counters.timed("wait", "synchronize"):
            context.synchronize()
        context.tidy()

    def use(self) -> None:
        """Make this the calling thread's current device."""
        driver.set_current_ordinal(self._ordinal)

    def close(self) -> None:
        """Finish all work and release cached memory. The device stays usable: other libraries share its context."""
        self.synchronize()
        self.release_memory()

    def __enter__(self) -> Self:
        _previous.ordinals.append(driver.current_ordinal())
        self.use()
        return self

    def __exit__(self, *exception: object) -> None:
        driver.set_current_ordinal(_previous.ordinals.pop())

    def __eq__(self, other: object) -> bool:
        return self._ordinal == other._ordinal if isinstance(other, Device) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._ordinal)

    def __str__(self) -> str:
        return f"cuda:{self._ordinal}"

    def __repr__(self) -> str:
        return f"Device({self._ordinal})"


def _ordinal(device: DeviceLike) -> int:
    if isinstance(device, Device):
        return device.ordinal
    if device is None:
        return driver.current_ordinal()
    if not isinstance(device, str):
        return whole_number(device, "a device's ordinal")
    match = re.fullmatch(r"cuda(?::(\d+))?", device)
    if match is None:
        raise DeviceError(f"{device!r} is not a CUDA device; give an ordinal, or a name such as 'cuda:0'")
    return driver.current_ordinal() if match[1] is None else int(match[1])
