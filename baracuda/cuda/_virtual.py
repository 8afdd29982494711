"""Virtual memory: addresses that are reserved first, and given physical memory later."""

import os
from typing import Any, cast

from baracuda._driver.virtual import AddressRange, Pages, granularity
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import RawHandle, lasting, raw_value
from baracuda.cuda._memory import Memory
from baracuda.errors import ArgumentError, ArgumentTypeError


class PhysicalMemory(RawHandle):
    """A device's memory with no address, in whole pages, for ``VirtualMemory.append``.

    If it is ``shareable``, other processes and APIs can import it. It lasts while any of them has it mapped.
    """

    device: Device
    nbytes: int

    def __init__(self, nbytes: int, device: DeviceLike = None, *, shareable: bool = False) -> None:
        nbytes = whole_number(nbytes, "nbytes", 1)
        self.device = Device(device)
        with _ordering.access(self.device.ordinal) as card:
            self._hold(self.device, Pages.create(card.context, nbytes, shareable))

    @classmethod
    def from_descriptor(cls, descriptor: int, nbytes: int, device: DeviceLike = None) -> "PhysicalMemory":
        """Import what ``export`` gave, here or in another process. The file descriptor stays the caller's."""
        descriptor = open_descriptor(descriptor)
        device = Device(device)
        pages = Pages.imported(_ordering.activate(device.ordinal), descriptor, _whole_pages(nbytes, device))
        return cls.__new__(cls)._hold(device, pages)

    @classmethod
    def wrap(cls, raw: Any, nbytes: int, device: DeviceLike = None, owner: object = None) -> "PhysicalMemory":
        """Use a ``CUmemGenericAllocationHandle`` made elsewhere, which is never released. ``owner`` is kept alive."""
        number, device = raw_value(raw, "PhysicalMemory"), Device(device)
        context = _ordering.activate(device.ordinal)
        pages = Pages(context, context.cuda.CUmemGenericAllocationHandle(number), None, lasting(owner))
        pages.nbytes = _whole_pages(nbytes, device)
        return cls.__new__(cls)._hold(device, pages)

    def _hold(self, device: Device, pages: Pages) -> "PhysicalMemory":
        self.device, self.nbytes, self._resource = device, pages.nbytes, pages
        return self

    def export(self) -> int:
        """Return a new file descriptor for the memory, which the caller closes."""
        return os.dup(cast(Pages, self._activated()).descriptor())


class VirtualMemory(Memory):
    """``capacity`` bytes of addresses, of which the first ``nbytes`` have memory. Growing it moves nothing.

    Sizes are rounded up to ``granularity``. The memory is given back when the whole is.
    """

    def __init__(self, capacity: int, nbytes: int = 0, device: DeviceLike = None) -> None:
        capacity, nbytes = whole_number(capacity, "capacity", 1), whole_number(nbytes, "nbytes")
        self.device = Device(device)
        self._resource = addresses = AddressRange(_ordering.activate(self.device.ordinal), capacity)
        self.capacity, self.granularity, self.nbytes = addresses.capacity, addresses.step, 0
        self.grow(nbytes)

    def grow(self, nbytes: int) -> None:
        """Give at least the first ``nbytes`` memory. What is added is uninitialized."""
        nbytes, addresses = whole_number(nbytes, "nbytes"), self._addresses()
        with _ordering.access(self.device.ordinal):
            addresses.grow(nbytes)
            self.nbytes = addresses.nbytes

    def append(self, physical: PhysicalMemory) -> None:
        """Map that memory after what is mapped already. It may be mapped elsewhere too, or twice here as a ring."""
        if not isinstance(physical, PhysicalMemory):
            raise ArgumentTypeError(f"expected PhysicalMemory, not {type(physical).__name__}")
        self.device._require_peer(physical.device)
        addresses, pages = self._addresses(), cast(Pages, physical._open())
        with _ordering.access(self.device.ordinal):
            addresses.append(pages)
            self.nbytes = addresses.nbytes

    def grant(self, device: DeviceLike) -> None:
        """Let another device's kernels read and write the memory, what is added later included."""
        peer, addresses = Device(device), self._addresses()
        peer._require_peer(self.device)
        with _ordering.access(self.device.ordinal):
            addresses.grant(peer.ordinal)

    def _addresses(self) -> AddressRange:
        return cast(AddressRange, self._open())


def open_descriptor(descriptor: Any) -> int:
    """Check a file descriptor."""
    number = whole_number(descriptor, "a file descriptor")
    try:
        os.fstat(number)
    except (OSError, OverflowError):
        raise ArgumentError(f"{number} is not an open file descriptor") from None
    return number


def _whole_pages(nbytes: int, device: Device) -> int:
    nbytes, step = whole_number(nbytes, "nbytes", 1), granularity(device.ordinal)
    if nbytes % step or nbytes > device.total_memory:
        raise ArgumentError(f"nbytes must be the memory's whole size, which is a multiple of {step}, not {nbytes}")
    return nbytes
