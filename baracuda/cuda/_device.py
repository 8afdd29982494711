"""GPUs: their properties, their memory, and which one is current."""

import re
import threading
import uuid
from typing import NamedTuple, Self, TypeAlias

from baracuda import _counters
from baracuda._driver import device as driver
from baracuda._driver import status
from baracuda._driver.status import check
from baracuda._interrupts import guarded
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering, _reset, _settings
from baracuda.cuda._handle import choice
from baracuda.errors import ArgumentError, DeviceError, UnavailableError

DeviceLike: TypeAlias = "Device | int | str | None"

_PEER_ALREADY_ENABLED, _PEER_NOT_ENABLED = 704, 705


def device_count() -> int:
    """Return the number of visible GPUs, which is 0 where there is no driver."""
    return driver.device_count()


def is_available() -> bool:
    """Tell whether a GPU, its driver and NVRTC are all present, and work together."""
    return driver.unusable_reason() is None


def driver_version() -> tuple[int, int]:
    """Return the newest version of CUDA that the driver supports, such as ``(13, 0)``."""
    return driver.driver_version()


def set_device(device: DeviceLike) -> None:
    """Make a device current on this thread, for arrays and for the runtime API, as ``cudaSetDevice`` does."""
    device = Device(device)
    device.use()
    _ordering.activate(device.ordinal)


def get_device() -> int:
    """Return the ordinal of this thread's current device."""
    return Device().ordinal


def mem_info(device: DeviceLike = None) -> tuple[int, int]:
    """Return a device's free and total bytes, as ``cudaMemGetInfo`` does. See also ``Device.memory_info``."""
    return _ordering.activate(Device(device).ordinal).memory_info()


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


@guarded
class Device:
    """A GPU, named by its ordinal or as ``"cuda:0"``. With no argument, the calling thread's current one.

    ``with device:`` makes it current on this thread for the block. Reading its properties creates no context.
    """

    def __init__(self, device: DeviceLike = None) -> None:
        self._ordinal = _ordinal(device)
        self._raw = int(driver.device_handle(self._ordinal))

    @property
    def ordinal(self) -> int:
        """CUDA's number for it in this process."""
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
        """The major and minor versions, such as ``(9, 0)``."""
        return driver.capability(self._ordinal)

    @property
    def arch(self) -> str:
        """The architecture as NVRTC spells it, such as ``"sm_90"``."""
        return driver.architecture(self._ordinal)

    @property
    def multiprocessors(self) -> int:
        """How many multiprocessors it has."""
        return self.attribute("multiprocessor_count")

    @property
    def total_memory(self) -> int:
        """Its memory, in bytes."""
        return driver.total_memory(self._ordinal)

    @property
    def uuid(self) -> str:
        """The name that is the same in every process, as nvidia-smi and ``CUDA_VISIBLE_DEVICES`` spell it."""
        cuda = status.driver()
        read = getattr(cuda, "cuDeviceGetUuid_v2", cuda.cuDeviceGetUuid)  # the first version ignores MIG instances
        return f"GPU-{uuid.UUID(bytes=check(read(self._raw), 'reading a UUID').bytes)}"

    @property
    def pci_bus_id(self) -> str:
        """Its place on the bus, such as ``"0000:3B:00.0"``."""
        padded: bytes = check(status.driver().cuDeviceGetPCIBusId(32, self._raw), "reading a bus address")
        return padded.partition(b"\0")[0].decode()

    def attributes(self) -> dict[str, int]:
        """Return every attribute that both the bindings and the driver know, by the names that ``attribute`` takes."""
        names = _settings.members(status.driver().CUdevice_attribute, "CU_DEVICE_ATTRIBUTE_")
        values = {name: driver.optional_attribute(self._ordinal, name.upper()) for name in names}
        return {name: value for name, value in values.items() if value is not None}

    def attribute(self, name: str) -> int:
        """Return a ``CU_DEVICE_ATTRIBUTE_*``, named without that prefix: ``device.attribute("warp_size")``."""
        try:
            value = driver.optional_attribute(self._ordinal, str(name).upper())
        except AttributeError:
            raise ArgumentError(
                f"{name!r} is not a device attribute; give a CU_DEVICE_ATTRIBUTE_* name without that prefix, "
                "such as 'warp_size'"
            ) from None
        if value is None:
            raise UnavailableError(f"the attribute {name!r} needs a later driver; update it")
        return value

    def limit(self, name: str) -> int:
        """Return a ``CU_LIMIT_*`` of the primary context, named without that prefix: ``device.limit("stack_size")``."""
        _ordering.activate(self._ordinal)
        return _settings.limit(name)

    def set_limit(self, name: str, value: int) -> None:
        """Set a limit, which the driver may round. Set those of ``printf`` and ``malloc`` before a kernel uses them."""
        _ordering.issue(self._ordinal)
        _settings.set_limit(name, value)

    def can_access_peer(self, peer: DeviceLike) -> bool:
        """Tell whether this device's kernels could reach another's memory. A device is not its own peer."""
        peer = Device(peer)
        return peer != self and bool(check(status.driver().cuDeviceCanAccessPeer(self._raw, peer.raw), "finding peers"))

    def peer_attribute(self, peer: DeviceLike, name: str) -> int:
        """Return a ``CU_DEVICE_P2P_ATTRIBUTE_*`` of the link to another device, such as "performance_rank"."""
        cuda = status.driver()
        which = choice(name, "name", _settings.members(cuda.CUdevice_P2PAttribute, "CU_DEVICE_P2P_ATTRIBUTE_"))
        return int(check(cuda.cuDeviceGetP2PAttribute(which, self._raw, self._other(peer).raw), f"reading {name}"))

    def enable_peer_access(self, peer: DeviceLike) -> None:
        """Let this device's kernels and copies reach another's memory directly. Doing so twice is harmless."""
        peer = self._other(peer)
        self._require_peer(peer)
        theirs = driver.get_context(peer.ordinal).handle
        result = _ordering.activate(self._ordinal).cuda.cuCtxEnablePeerAccess(theirs, 0)
        if result[0] != _PEER_ALREADY_ENABLED:
            check(result, f"giving {self} access to {peer}")

    def disable_peer_access(self, peer: DeviceLike) -> None:
        """Wait for this device, and undo ``enable_peer_access``, whoever in the process called it."""
        theirs = driver.get_context(self._other(peer).ordinal).handle
        self.synchronize()
        result = _ordering.activate(self._ordinal).cuda.cuCtxDisablePeerAccess(theirs)
        if result[0] != _PEER_NOT_ENABLED:
            check(result, f"ending {self}'s access to a peer")

    def _other(self, peer: DeviceLike) -> "Device":
        peer = Device(peer)
        if peer == self:
            raise DeviceError(f"{self} is not its own peer; name another device")
        return peer

    def _require_peer(self, peer: "Device") -> None:
        if peer != self and not self.can_access_peer(peer):
            raise UnavailableError(f"access from {self} to {peer} needs NVLink or a shared PCIe root, which they lack")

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
        _ordering.after_wait(self._ordinal)

    def use(self) -> None:
        """Make this the calling thread's current device."""
        driver.set_current_ordinal(self._ordinal)

    def close(self) -> None:
        """Finish all work and release cached memory. The device stays usable: other libraries share its context."""
        self.synchronize()
        self.release_memory()

    def reset(self) -> None:
        """Destroy all that this process has on the device, other libraries' memory included. The GPU is not reset.

        Earlier arrays and handles then raise ClosedError, and new ones work. It is refused while a NumPy array views
        the device's pinned or managed memory.
        """
        _reset.reset(self._ordinal)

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


def ordinal_with(uuid: str) -> int | None:
    """Return this process's number for the GPU that has that ``uuid``, or None if it sees no such one."""
    return next((each for each in range(device_count()) if Device(each).uuid == uuid), None)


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
