"""Managed memory, whose pages the driver moves to whichever processor touches them."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from baracuda._array.core import DeviceArray
from baracuda._driver import features
from baracuda._driver.capturing import refusal
from baracuda._driver.device import device_count
from baracuda._driver.pinned import host_bytes
from baracuda._driver.regions import Region, obtain, pointer_attribute, set_location
from baracuda._driver.status import check
from baracuda._interrupts import guarded_context
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering
from baracuda.cuda._backing import dense_layout, device_holding, elements
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import choice
from baracuda.cuda._host_memory import wait_for_host
from baracuda.cuda._memory import Memory
from baracuda.cuda._stream import Stream, using
from baracuda.errors import ArgumentError, ArgumentTypeError

Managed: TypeAlias = "DeviceArray | np.ndarray | Memory"

_ATTACH_GLOBAL = 1
_CPU = -1
_ADVICE = {name.lower(): name for name in ("READ_MOSTLY", "PREFERRED_LOCATION", "ACCESSED_BY")}


class ManagedMemory(Memory):
    """Uninitialized bytes that have one address for the host and for every device."""

    def __init__(self, nbytes: int, device: DeviceLike = None) -> None:
        self.nbytes = whole_number(nbytes, "nbytes")
        self.device = Device(device)
        features.require("managed memory", ordinal=self.device.ordinal, attribute="MANAGED_MEMORY")
        with _ordering.access(self.device.ordinal) as card:
            cuda, size = card.context.cuda, max(self.nbytes, 1)
            ptr = obtain(card.context, size, "managed memory", lambda: cuda.cuMemAllocManaged(size, _ATTACH_GLOBAL))
            self._resource = Region(card.context, ptr, self.nbytes, cuda.cuMemFree)

    @staticmethod
    def wrap(raw: Any, nbytes: int, device: DeviceLike = None, owner: object = None) -> "ManagedMemory":
        """As ``Memory.wrap``, for what ``cudaMallocManaged`` gave."""
        memory = Memory.wrap(raw, nbytes, device, owner)
        with _pages(memory, None):
            return ManagedMemory._adopt(memory.device, memory._open(), memory.nbytes)

    def view(self, dtype: DTypeLike = np.uint8) -> np.ndarray:
        """Wait for the work on the memory, and return a 1-D NumPy array over it."""
        block = self._open()
        context = block.stream.context
        wait_for_host(context, block)
        return elements(host_bytes(context, block.ptr, self.nbytes, block), dtype)


def managed_empty(shape: Any, dtype: DTypeLike = np.float64, device: DeviceLike = None) -> DeviceArray:
    """Like ``baracuda.empty``, in managed memory. ``host_view`` gives the same elements as a NumPy array."""
    layout = dense_layout(Device(device).ordinal, shape, dtype)
    return ManagedMemory(layout.nbytes, device).array(layout.shape, layout.dtype)


class Advice(NamedTuple):
    """What the driver has been told of a range. Places are named as devices are, and are None if its pages differ."""

    read_mostly: bool
    preferred_location: str | None
    accessed_by: tuple[str, ...]
    last_prefetch: str | None


def advise(memory: Managed, advice: str, device: DeviceLike = None, *, unset: bool = False) -> None:
    """Tell the driver how the pages of a managed array, or of a slice, will be used. It changes no value.

    ``advice`` is "read_mostly", "preferred_location" or "accessed_by". The last two are of ``device``, or of "cpu".
    """
    name = f"CU_MEM_ADVISE_{'UNSET' if unset else 'SET'}_{choice(advice, 'advice', _ADVICE)}"
    with _pages(memory, None) as (card, ptr, nbytes):
        cuda = card.context.cuda
        place = _place(device, card.ordinal)
        if nbytes:
            where = cuda.CUdevice(place) if _takes_ordinals(cuda) else _location(cuda, place)
            check(cuda.cuMemAdvise(ptr, nbytes, getattr(cuda.CUmem_advise, name), where), f"advising {advice}")


def prefetch(memory: Managed, device: DeviceLike = None, stream: Stream | None = None) -> None:
    """Queue a move of the pages of a managed array, or of a slice, to ``device`` or to "cpu"."""
    with _pages(memory, stream) as (card, ptr, nbytes):
        features.require("prefetching", ordinal=card.ordinal, attribute="CONCURRENT_MANAGED_ACCESS")
        if card.capture is not None:
            raise refusal("prefetching")
        cuda = card.context.cuda
        place = _place(device, card.ordinal)
        if nbytes:
            where = (cuda.CUdevice(place),) if _takes_ordinals(cuda) else (_location(cuda, place), 0)
            check(cuda.cuMemPrefetchAsync(ptr, nbytes, *where, card.stream.handle), "prefetching")


def advice_of(memory: Managed) -> Advice:
    """Return the advice that holds for every page of a managed array, and where it was last prefetched to."""
    with _pages(memory, None) as (card, ptr, nbytes):
        if not nbytes:
            return Advice(False, None, (), None)
        cuda = card.context.cuda

        def read(name: str, count: int = 1) -> Any:
            which = getattr(cuda.CUmem_range_attribute, f"CU_MEM_RANGE_ATTRIBUTE_{name}")
            return check(cuda.cuMemRangeGetAttribute(4 * count, which, ptr, nbytes), "reading a range's advice")

        readers = tuple(filter(None, map(_name, read("ACCESSED_BY", device_count() + 1))))
        preferred, prefetched = _name(read("PREFERRED_LOCATION")), _name(read("LAST_PREFETCH_LOCATION"))
        return Advice(bool(read("READ_MOSTLY")), preferred, readers, prefetched)


@guarded_context
def _pages(memory: Managed, stream: Stream | None) -> Iterator[tuple[Any, int, int]]:
    """Give the card, with earlier work on the memory ordered on its stream, and the range that the memory spans."""
    buffers = []
    if isinstance(memory, DeviceArray):
        device, buffers = device_holding(memory), [memory._buffer]
    elif isinstance(memory, Memory):
        device = memory.device
    elif isinstance(memory, np.ndarray):
        device = stream.device if isinstance(stream, Stream) else Device()
    else:
        raise ArgumentTypeError(f"expected an array or ManagedMemory, not {type(memory).__name__}")
    with using(stream, device), _ordering.access(device.ordinal, buffers) as card:
        if isinstance(memory, DeviceArray):
            low, high = memory._address() + memory._layout.low, memory._address() + memory._layout.high
        elif isinstance(memory, np.ndarray):
            low, high = np.lib.array_utils.byte_bounds(memory) if memory.size else (0, 0)
        else:
            card.acquire(memory._open())
            low, high = memory.raw, memory.raw + memory.nbytes
        if high > low and not pointer_attribute(low, "IS_MANAGED"):
            raise ArgumentError("this memory is not managed; make it with managed_empty or ManagedMemory")
        yield card, low, high - low


def _place(device: DeviceLike, default: int) -> int:
    if isinstance(device, str) and device == "cpu":
        return _CPU
    return default if device is None else Device(device).ordinal


def _name(place: int) -> str | None:
    return f"cuda:{place}" if place >= 0 else "cpu" if place == _CPU else None


def _takes_ordinals(cuda: Any) -> bool:
    """CUDA 13 gave the plain names to the versions that take a ``CUmemLocation``."""
    return hasattr(cuda, "cuMemAdvise_v2")


def _location(cuda: Any, place: int) -> Any:
    location = cuda.CUmemLocation()
    if place == _CPU:
        location.type = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_HOST
    else:
        set_location(location, place)
    return location
