"""Memory that the host and a device both reach: pinning NumPy's own, and seeing it from the other side."""

import weakref
from typing import Any

import numpy as np

from baracuda._array import dlpack
from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray
from baracuda._array.foreign import over_memory
from baracuda._driver import features
from baracuda._driver.capturing import refusal
from baracuda._driver.pinned import PORTABLE_AND_MAPPED, host_bytes
from baracuda._driver.regions import Region, in_one_allocation, pointer_attribute
from baracuda._driver.status import OUT_OF_MEMORY, check
from baracuda._engine.devices import get_engine
from baracuda._shortage import describe
from baracuda.cuda import _ordering
from baracuda.cuda._backing import card_holding, check_host
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._memory import PinnedMemory, check_reachable
from baracuda.cuda._passing import Pin
from baracuda.cuda._stream import Stream
from baracuda.dtypes import as_dtype
from baracuda.errors import ArgumentError, DTypeError, OutOfMemoryError

_DEVICE_READS_ONLY = 8
_ALREADY_REGISTERED = 712


class _Registration(Region):
    host: np.ndarray  # its bytes


_registrations: weakref.WeakSet[_Registration] = weakref.WeakSet()


class RegisteredMemory(PinnedMemory):
    """Pins a contiguous NumPy array where it is, until this is closed and the last DeviceArray over it is gone."""

    def __init__(self, array: np.ndarray) -> None:
        check_host(array)
        if not (array.flags.forc and array.size):
            raise ArgumentError(
                f"only a contiguous array with elements can be pinned, not shape {array.shape}, strides {array.strides}"
            )
        self.nbytes = array.nbytes
        self._ordinal = Device().ordinal
        self._read_only = not array.flags.writeable
        features.require("pinning an array", ordinal=self._ordinal, attribute="HOST_REGISTER_SUPPORTED")
        if self._read_only:
            attribute = "READ_ONLY_HOST_REGISTER_SUPPORTED"
            features.require("pinning a read-only array", ordinal=self._ordinal, attribute=attribute)
        context = _ordering.activate(self._ordinal)
        cuda, address = context.cuda, array.ctypes.data
        pinned = ArgumentError("some of this array is pinned already")
        if pointer_attribute(address, "MEMORY_TYPE"):
            raise pinned
        flags = PORTABLE_AND_MAPPED | (_DEVICE_READS_ONLY if self._read_only else 0)
        result = cuda.cuMemHostRegister(address, self.nbytes, flags)
        if result[0] == _ALREADY_REGISTERED:
            raise pinned
        if result[0] == OUT_OF_MEMORY:
            raise OutOfMemoryError(f"cannot pin {describe(self.nbytes)} of host memory; pin less")
        check(result, "pinning an array")
        ptr = pointer_attribute(address, "DEVICE_POINTER")
        registration = _Registration(context, ptr, self.nbytes, lambda _: cuda.cuMemHostUnregister(address), array)
        registration.host = np.asarray(array).ravel("K").view(np.uint8)
        _registrations.add(registration)
        self._resource = registration

    def _bytes(self) -> np.ndarray:
        return self._open().host


def pins_of(array: np.ndarray) -> list[_Registration]:
    """Return what keeps an array registered, which whatever goes on using its address must hold."""
    return [each for each in list(_registrations) if np.may_share_memory(each.host, array)]


def device_view(array: np.ndarray | DeviceArray, device: DeviceLike = None) -> DeviceArray:
    """Return a DeviceArray over a NumPy array in pinned, registered or managed memory, with no copy.

    Operations on it are launched at once, but not waited for: synchronize before the host uses the memory. It also
    takes an array of another GPU to which ``device`` has peer access. Then synchronize before the other uses it.
    """
    if isinstance(array, DeviceArray):
        return _peer_view(array, device)
    check_host(array)
    if not array.dtype.isnative:
        raise DTypeError(f"a device cannot use {array.dtype.str}, whose byte order is not the machine's")
    dtype, device = as_dtype(array.dtype), Device(device)
    _ordering.activate(device.ordinal)
    low, high = np.lib.array_utils.byte_bounds(array)
    ptr = pointer_attribute(low, "DEVICE_POINTER") if array.size else low
    if array.size and not (ptr and in_one_allocation(low, high - 1)):
        raise ArgumentError(
            "a device cannot reach all of this array; make it with pinned_empty, pin it with RegisteredMemory, or copy "
            "it with baracuda.asarray"
        )
    pins = pins_of(array)
    read_only = not array.flags.writeable or any(not each.host.flags.writeable for each in pins)
    memory = dlpack.Memory(ptr + array.ctypes.data - low, dtype, array.shape, array.strides, read_only, (array, pins))
    return over_memory(get_engine(device), memory)


def _peer_view(array: DeviceArray, device: DeviceLike) -> DeviceArray:
    home, device = Device(card_holding(array).ordinal), Device(device)
    if array.device == str(device) or not array.size:
        return array.to_device(device)
    pin = Pin(array)
    check_reachable(pin.address, device)
    Stream.current(device).wait(Stream.current(home))
    read_only = bool(array._flags & (READ_ONLY | SCALAR))
    memory = dlpack.Memory(pin.address, array.dtype, array.shape, array.strides, read_only, pin)
    return over_memory(get_engine(device), memory)


def host_view(array: DeviceArray) -> np.ndarray:
    """Return a NumPy array over a DeviceArray in pinned, registered or managed memory, once its work is done."""
    card = card_holding(array)
    engine, layout = array._layout.engine, array._layout
    if not array.size:
        return np.empty(array.shape, array.dtype)
    with engine.access((array._buffer,)):
        low = pointer_attribute(array._address() + layout.low, "HOST_POINTER")
        if not low:
            raise ArgumentError("the host cannot reach this array; make it with managed_empty, or copy it with get")
    wait_for_host(card.context, array._buffer.block)
    host = host_bytes(card.context, low, layout.high - layout.low, array, bool(array._flags & (READ_ONLY | SCALAR)))
    return np.ndarray(array.shape, array.dtype, host, -layout.low, array.strides)


def wait_for_host(context: Any, block: Any) -> None:
    """Wait until the host may touch a block."""
    if context.activate().capture is not None:
        raise refusal("viewing memory from the host")
    if features.lacking(ordinal=context.ordinal, attribute="CONCURRENT_MANAGED_ACCESS"):
        context.synchronize()  # any running kernel has all managed memory to itself
    else:
        block.stream.synchronize()
