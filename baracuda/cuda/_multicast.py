"""Multicast memory, in which one store or reduction reaches a copy on each of several GPUs."""

from collections.abc import Sequence
from typing import Any, NoReturn, cast

from baracuda._driver import features, status
from baracuda._driver.device import device_handle
from baracuda._driver.owned import Owned
from baracuda._driver.status import check
from baracuda._driver.virtual import AddressRange, Pages
from baracuda._rounding import round_up
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import RawHandle, lasting, raw_value
from baracuda.cuda._memory import Memory
from baracuda.errors import ArgumentError, ArgumentTypeError, ClosedError, DeviceError, OutOfMemoryError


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
        self.nbytes = round_up(nbytes, _granularity(len(self.devices), nbytes))
        properties = _properties(len(self.devices), self.nbytes)
        self._resource = team = Pages.of(context, check(cuda.cuMulticastCreate(properties), action), self.nbytes)
        for device in self.devices:  # binding blocks until all have been added
            check(cuda.cuMulticastAddDevice(team.handle, device_handle(device.ordinal)), action)
        self._bindings = {device: self._bind(team, device) for device in self.devices}

    @classmethod
    def wrap(cls, raw: Any, nbytes: int, devices: Sequence[DeviceLike], owner: object = None) -> "Multicast":
        """Use a multicast handle whose memory was bound elsewhere. It has ``broadcast``, but no ``local``."""
        number, wrapped = raw_value(raw, "Multicast"), cls.__new__(cls)
        wrapped.nbytes, wrapped.devices, wrapped._bindings = whole_number(nbytes, "nbytes", 1), _team(devices, 1), {}
        if wrapped.nbytes > min(device.total_memory for device in wrapped.devices):
            raise ArgumentError(f"nbytes must be the multicast object's size, which cannot be {wrapped.nbytes:,}")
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
            handle, home = team.handle, team.context

            def unbind(_: Pages) -> None:
                if not home.dead:  # a reset of the first device has released the handle
                    cuda.cuMulticastUnbind(handle, member, 0, size)

            return Owned(card.context, pages, unbind, team, wait=True)

    def local(self, device: DeviceLike = None) -> Memory:
        """Map one device's own copy, for ordinary loads and stores. ``local(d).array(...)`` is an array over it."""
        device = self._member(device)
        if device not in self._bindings:
            raise ArgumentError("a wrapped Multicast does not know its devices' memory; map that where it was made")
        return self._map(Memory, device, self._bindings[device].handle)

    def broadcast(self, device: DeviceLike = None) -> Memory:
        """Map the address that reaches every copy, on a device. Only ``multimem`` instructions may use it."""
        return self._map(_Broadcast, self._member(device), cast(Pages, self._open()))

    def _member(self, device: DeviceLike) -> Device:
        self._open()
        device = Device(device)
        if device not in self.devices:
            raise DeviceError(f"{device} is not one of {', '.join(map(str, self.devices))}")
        if any(binding.context.dead for binding in self._bindings.values()):
            raise ClosedError("this Multicast was made before one of its devices was reset; make a new one")
        return device

    def _map(self, kind: type[Memory], device: Device, pages: Pages) -> Memory:
        context = _ordering.activate(device.ordinal)
        # A wrapped one may name only this process's share of its devices.
        addresses = AddressRange(context, self.nbytes, _granularity(max(len(self.devices), 2), self.nbytes))
        addresses.append(pages)
        addresses.keep(*self._bindings.values())
        return kind._adopt(device, addresses, self.nbytes)

    def _release(self, resource: Owned) -> None:
        self._bindings = {}


class _Broadcast(Memory):
    """An ordinary load or store of a multicast address is undefined, and may cost the process its device."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ArgumentError("only a kernel's multimem instructions may use a broadcast address; see Multicast.local")

    array = copy_from = copy_to = _refuse


def _properties(count: int, nbytes: int) -> Any:
    properties = status.driver().CUmulticastObjectProp()
    properties.numDevices, properties.size = count, nbytes
    return properties


def _granularity(count: int, nbytes: int) -> int:
    """Return the step of a multicast object's size, and of the addresses at which it is mapped."""
    cuda = status.driver()
    least = cuda.CUmulticastGranularity_flags.CU_MULTICAST_GRANULARITY_MINIMUM
    return int(check(cuda.cuMulticastGetGranularity(_properties(count, nbytes), least), "sizing multicast memory"))


def _team(devices: Sequence[DeviceLike], least: int = 2) -> tuple[Device, ...]:
    if isinstance(devices, str) or not isinstance(devices, Sequence):
        raise ArgumentTypeError(f"devices must be a sequence of devices, not {type(devices).__name__}")
    team = tuple(map(Device, devices))
    for device in team:
        features.require("multicast", cuda=(12, 1), ordinal=device.ordinal, attribute="MULTICAST_SUPPORTED")
    if len(set(team)) < max(len(team), least):
        raise ArgumentError(f"devices must name {least} or more GPUs, each once, not {list(map(str, team))}")
    return team
