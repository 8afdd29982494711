"""Untyped device memory from the pool, and pinned host memory."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._backends.protocol import Block
from baracuda._driver.pinned import PinnedBlock, host_bytes
from baracuda._driver.regions import Region, pointer_attribute
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering
from baracuda.cuda._backing import (
    check_host,
    check_host_destination,
    elements,
    plain_dtype,
    shared_array,
)
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import CountedHandle, lasting, raw_value
from baracuda.errors import ArgumentError, DeviceError, ShapeError


class Memory(CountedHandle[Block]):
    """Uninitialized bytes from the pool that arrays use, aligned to 256. A kernel takes it for any pointer.

    Closing it, which ``with memory:`` does, never waits: the pool reuses it only behind the work already queued.
    """

    def __init__(self, nbytes: int, device: DeviceLike = None) -> None:
        self.nbytes = whole_number(nbytes, "nbytes")
        self.device = Device(device)
        with _ordering.access(self.device.ordinal) as card:
            self._resource = card.allocate(self.nbytes)

    @staticmethod
    def wrap(raw: Any, nbytes: int, device: DeviceLike = None, owner: object = None) -> "Memory":
        """Use memory at a ``CUdeviceptr``, which is never freed. ``owner`` lives until all work on it is done.

        ``device`` is the one that is to use it: by default its own, or else one that has been given access to it.
        """
        ptr, nbytes = raw_value(raw, "Memory"), whole_number(nbytes, "nbytes")
        _check_known(ptr, nbytes)
        device = Device(pointer_attribute(ptr, "DEVICE_ORDINAL") if device is None else device)
        check_reachable(ptr, device)
        with _ordering.access(device.ordinal) as card:
            return Memory._adopt(device, card.wrap(ptr, nbytes, lasting(owner)), nbytes)

    @classmethod
    def _adopt(cls, device: Device, block: Block, nbytes: int) -> Self:
        memory = cls.__new__(cls)
        memory.device, memory.nbytes, memory._resource = device, nbytes, block
        return memory

    @property
    def raw(self) -> int:
        """The ``CUdeviceptr``."""
        return self._open().ptr

    def array(
        self, shape: Any = None, dtype: DTypeLike = np.uint8, *, offset: int = 0, strides: Any = None
    ) -> DeviceArray:
        """Return an array over the memory, which it keeps alive. With no shape it is 1-D, and reaches to the end.

        ``offset`` and ``strides`` are in bytes. Operations on it run at once, since others can reach the memory.
        """
        return shared_array(self.device.ordinal, self._open(), self.nbytes, shape, dtype, offset, strides)

    def copy_from(self, host: np.ndarray | DeviceArray) -> None:
        """Fill the first bytes from an array, in C order. The array may be changed as soon as this returns."""
        if isinstance(host, DeviceArray):
            self.array(host.shape, host.dtype)[...] = host
            return
        block = self._fitting(host)
        with _ordering.access(self.device.ordinal) as card:
            card.acquire(block)
            with _counters.timed("transfer", "upload", host.nbytes):
                card.upload(block.ptr, np.ascontiguousarray(host))
        _counters.report("transfer", host.nbytes)

    def copy_to(self, host: np.ndarray | DeviceArray) -> None:
        """Fill an array from the first bytes, in C order. NumPy's must be C-contiguous, and is waited for."""
        if isinstance(host, DeviceArray):
            host[...] = self.array(host.shape, host.dtype)
            return
        block = self._fitting(host)
        check_host_destination(host)
        if not host.flags.c_contiguous:
            raise ArgumentError(f"the destination must be C-contiguous, but has strides {host.strides}")
        with _ordering.access(self.device.ordinal) as card:
            card.acquire(block)
            with _counters.timed("wait", "wait for a value"):
                card.stream.synchronize()
            with _counters.timed("transfer", "download", host.nbytes):
                card.download(np.asarray(host), block.ptr)
        _counters.report("transfer", host.nbytes)

    def _fitting(self, host: np.ndarray) -> Block:
        check_host(host)
        if host.nbytes > self.nbytes:
            raise ShapeError(f"the array has {host.nbytes} bytes, but the memory has only {self.nbytes}")
        return self._open()

    def __repr__(self) -> str:
        state = "closed" if self.closed else hex(self.raw)
        return f"<{type(self).__name__} {state}, {self.nbytes} bytes on {self.device}>"


class PinnedMemory(CountedHandle[Any]):
    """Uninitialized, page-locked host memory. A kernel takes it for any pointer, and reaches it over the bus.

    It is freed once it is closed, which ``with memory:`` does, and the last array over it is gone. Memory that is
    ``write_combined`` may cross the bus faster, but the host reads it very slowly.
    """

    _read_only = False

    def __init__(self, nbytes: int, *, write_combined: bool = False) -> None:
        self.nbytes = whole_number(nbytes, "nbytes")
        self._ordinal = Device().ordinal
        self._resource = PinnedBlock(_ordering.activate(self._ordinal), self.nbytes, write_combined)

    @staticmethod
    def wrap(raw: Any, nbytes: int, owner: object = None) -> "PinnedMemory":
        """Use memory that was pinned elsewhere, which is never freed. ``owner`` lives until all work on it is done."""
        memory = PinnedMemory.__new__(PinnedMemory)
        ptr, memory.nbytes = raw_value(raw, "PinnedMemory"), whole_number(nbytes, "nbytes")
        memory._ordinal = Device().ordinal
        context = _ordering.activate(memory._ordinal)
        _check_known(ptr, memory.nbytes)
        if pointer_attribute(ptr, "HOST_POINTER") != pointer_attribute(ptr, "DEVICE_POINTER"):
            raise ArgumentError(f"address {ptr:#x} is not one that both the host and the device can use")
        memory._resource = Region(context, ptr, memory.nbytes, None, lasting(owner))
        return memory

    @property
    def raw(self) -> int:
        """The address, which is the same on the host and on every device."""
        return self._open().ptr

    def view(self, dtype: DTypeLike = np.uint8) -> np.ndarray:
        """Return a 1-D NumPy array over the memory."""
        return elements(self._bytes(), dtype)

    def _bytes(self) -> np.ndarray:
        block = self._open()
        return host_bytes(block.context, block.ptr, self.nbytes, block)

    def array(
        self, shape: Any = None, dtype: DTypeLike = np.uint8, *, offset: int = 0, strides: Any = None
    ) -> DeviceArray:
        """As ``Memory.array``. Kernels reach it over the bus: synchronize before the host uses what they write."""
        return shared_array(self._ordinal, self._open(), self.nbytes, shape, dtype, offset, strides, self._read_only)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {'closed' if self.closed else hex(self.raw)}, {self.nbytes} bytes>"


def pinned_empty(shape: int | Sequence[int], dtype: DTypeLike = np.float64) -> np.ndarray:
    """Like ``numpy.empty``, in pinned memory. Pinning is slow, so make such an array once and reuse it."""
    lengths: Any = shape if isinstance(shape, Sequence) else (shape,)
    lengths = [whole_number(length, "a dimension") for length in lengths]
    dtype = plain_dtype(dtype)
    return PinnedMemory(math.prod(lengths) * dtype.itemsize).view(dtype).reshape(lengths)


def check_reachable(ptr: int, device: Device) -> None:
    """Raise if an address is another GPU's, and this one's kernels would fault on it."""
    _ordering.activate(device.ordinal)
    home = pointer_attribute(ptr, "DEVICE_ORDINAL")
    if home != device.ordinal and not any(pointer_attribute(ptr, name) for name in ("DEVICE_POINTER", "ACCESS_FLAGS")):
        raise DeviceError(
            f"{device} cannot reach this memory of cuda:{home}; call enable_peer_access, or `grant` of its MemoryPool "
            "or VirtualMemory"
        )


def _check_known(ptr: int, nbytes: int) -> None:
    """A kernel that is given a wrong address costs the process its device."""
    _ordering.activate(Device().ordinal)
    start, size = pointer_attribute(ptr, "RANGE_START_ADDR"), pointer_attribute(ptr, "RANGE_SIZE")
    if ptr + nbytes > start + size or not pointer_attribute(ptr + max(nbytes, 1) - 1, "MEMORY_TYPE"):
        raise ArgumentError(f"the {nbytes} bytes at {ptr:#x} are not all in one allocation that CUDA knows")
