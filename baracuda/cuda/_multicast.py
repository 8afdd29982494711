"""Multicast memory, in which one store or reduction reaches a copy on each of several GPUs."""

from collections.abc import Sequence
from typing import Any, cast

from baracuda._driver import features
from baracuda._driver.device import device_handle
from baracuda._driver.owned import Owned
from baracuda._driver.regions import round_up
from baracuda._driver.status import check
from baracuda._driver.virtual import AddressRange, Pages
from baracuda.cuda import _ordering
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import RawHandle, lasting, raw_value, whole_number
from baracuda.cuda._memory import Memory
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, OutOfMemoryError


class Multicast(RawHandle):
    """``nbytes`` of uninitialized memory on each of ``devices``, which an NVSwitch joins. The size is rounded up."""

    devices: tuple[Device, ...]
    nbytes: int

    def __init__(self, nbytes: int, devices: Sequence[DeviceLike]) -> None:
        nbytes = whole_number(nbytes, "nbytes", 1)
        self.devices = _team(devices)
        if nbytes > min(device.total_memory for device in self.devices):
            raise OutOfMemoryError(f"{nbytes:,} bytes are more than one of these devices has")
        context = _ordering.activate(self.devices[0].ordinal)
        cuda, action = context.cuda, "making multicast memory"
        properties = cuda.CUmulticastObjectProp()
        properties.numDevices, properties.size = len(self.devices), nbytes
        least = cuda.CUmulticastGranularity_flags.CU_MULTICAST_GRANULARITY_MINIMUM
        step = int(check(cuda.cuMulticastGetGranularity(properties, least), action))
        properties.size = self.nbytes = round_up(nbytes, step)
        self._resource = team = Pages.of(context, check(cuda.cuMulticastCreate(properties), action), self.nbytes)
        for device in self.devices:  # binding blocks until all have been added
            check(cuda.cuMulticastAddDevice(team.handle, device_handle(device.ordinal)), action)
        self._bindings = {device: self._bind(team, device) for device in self.devices}

    @classmethod
    def wrap(cls, raw: Any, nbytes: int, devices: Sequence[DeviceLike], owner: object = None) -> "Multicast":
        """Use a multicast handle whose memory was bound elsewhere. It has ``broadcast``, but no ``local``."""
        number, wrapped = raw_value(raw, "Multicast"), cls.__new__(cls)
        wrapped.nbytes, wrapped.devices, wrapped._bindings = whole_number(nbytes, "nbytes", 1), _team(devices, 1), {}
        context = _ordering.activate(wrapped.devices[0].ordinal)
        wrapped._resource = team = Pages(
            context, context.cuda.CUmemGenericAllocationHandle(number), None, lasting(owner)
        )
        team.nbytes = wrapped.nbytes
        return wrapped

    def _bind(self, team: Pages, device: Device) -> Owned:
        with _ordering.access(device.ordinal) as card:
            cuda, size, member = card.context.cuda, self.nbytes, device_handle(device.ordinal)
            pages = Pages.create(card.context, size, shareable=False)
            check(cuda.cuMulticastBindMem(team.handle, 0, pages.handle, 0, size, 0), f"binding {device}'s memory")
            handle = team.handle
            return Owned(
                card.context, pages, lambda _: cuda.cuMulticastUnbind(handle, member, 0, size), team, wait=True
            )

    def local(self, device: DeviceLike = None) -> Memory:
        """Map one device's own copy, for ordinary loads and stores. ``local(d).array(...)`` is an array over it."""
        device = self._member(device)
        if device not in self._bindings:
            raise ArgumentError("a wrapped Multicast does not know its devices' memory; map that where it was made")
        return self._map(device, self._bindings[device].handle)

    def broadcast(self, device: DeviceLike = None) -> Memory:
        """Map the address that reaches every copy, on a device. Only ``multimem`` instructions may use it."""
        return self._map(self._member(device), cast(Pages, self._open()))

    def _member(self, device: DeviceLike) -> Device:
        self._open()
        device = Device(device)
        if device not in self.devices:
            raise DeviceError(f"{device} is not one of {', '.join(map(str, self.devices))}")
        return device

    def _map(self, device: Device, pages: Pages) -> Memory:
        addresses = AddressRange(_ordering.activate(device.ordinal), self.nbytes)
        addresses.append(pages)
        addresses.keep(*self._bindings.values())
        return Memory._adopt(device, addresses, self.nbytes)

    def _release(self, resource: Owned) -> None:
        self._bindings = {}


def _team(devices: Sequence[DeviceLike], least: int = 2) -> tuple[Device, ...]:
    if isinstance(devices, str) or not isinstance(devices, Sequence):
        raise ArgumentTypeError(f"devices must be a sequence of devices, not {type(devices).__name__}")
    team = tuple(map(Device, devices))
    for device in team:
        features.require("multicast", cuda=(12, 1), ordinal=device.ordinal, attribute="MULTICAST_SUPPORTED")
    if len(set(team)) < max(len(team), least):
        raise ArgumentError(f"devices must name {least} or more GPUs, each once, not {list(map(str, team))}")
    return team
