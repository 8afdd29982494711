"""Untyped device memory from the pool, and pinned host memory."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from baracuda import _counters
from baracuda._backends.protocol import Block
from baracuda._driver.pinned import PinnedBlock
from baracuda.cuda import _ordering
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import Handle, whole_number
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ReadOnlyError, ShapeError, translate


class Memory(Handle[Block]):
    """Uninitialized bytes from the pool that arrays use, aligned to 256. A kernel takes it for any pointer.

    Closing it, which ``with memory:`` does, never waits: the pool reuses it only behind the work already queued.
    """

    def __init__(self, nbytes: int, device: DeviceLike = None) -> None:
        self.nbytes = whole_number(nbytes, "nbytes")
        self.device = Device(device)
        with _ordering.access(self.device.ordinal) as card:
            self._resource = card.allocate(self.nbytes)

    @property
    def raw(self) -> int:
        """The ``CUdeviceptr``."""
        return self._open().ptr

    def copy_from(self, host: np.ndarray) -> None:
        """Fill the first bytes from a NumPy array, in C order. The array may be changed as soon as this returns."""
        block = self._fitting(host)
        with _ordering.access(self.device.ordinal) as card:
            card.acquire(block)
            with _counters.timed("transfer", "upload", host.nbytes):
                card.upload(block.ptr, np.ascontiguousarray(host))
        _counters.report("transfer", host.nbytes)

    def copy_to(self, host: np.ndarray) -> None:
        """Fill a C-contiguous NumPy array from the first bytes, and wait for it."""
        block = self._fitting(host)
        if not host.flags.writeable:
            raise ReadOnlyError("the destination array is read-only")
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
        if not isinstance(host, np.ndarray):
            raise ArgumentTypeError(f"expected a NumPy array, not {type(host).__name__}")
        _plain_dtype(host.dtype)
        if host.nbytes > self.nbytes:
            raise ShapeError(f"the array has {host.nbytes} bytes, but the memory has only {self.nbytes}")
        return self._open()

    def __repr__(self) -> str:
        return f"<Memory {'closed' if self.closed else hex(self.raw)}, {self.nbytes} bytes on {self.device}>"


class PinnedMemory(Handle[PinnedBlock]):
    """Uninitialized, page-locked host memory. A kernel takes it for any pointer, and reaches it over the bus.

    It is freed once it is closed, which ``with memory:`` does, and the last array over it is gone.
    """

    def __init__(self, nbytes: int) -> None:
        self.nbytes = whole_number(nbytes, "nbytes")
        self._ordinal = Device().ordinal
        self._resource = PinnedBlock(_ordering.activate(self._ordinal), self.nbytes)

    @property
    def raw(self) -> int:
        """The address, which is the same on the host and on every device."""
        return self._open().ptr

    def view(self, dtype: DTypeLike = np.uint8) -> np.ndarray:
        """Return a 1-D NumPy array over the memory."""
        dtype = _plain_dtype(dtype)
        if self.nbytes % dtype.itemsize:
            raise ShapeError(f"{self.nbytes} bytes are not a whole number of {dtype} elements")
        return np.asarray(self._open()).view(dtype)

    def close(self) -> None:
        if not self.closed:
            super().close()
            _ordering.activate(self._ordinal)  # frees it now, unless an array still needs it

    def __repr__(self) -> str:
        return f"<PinnedMemory {'closed' if self.closed else hex(self.raw)}, {self.nbytes} bytes>"


def pinned_empty(shape: int | Sequence[int], dtype: DTypeLike = np.float64) -> np.ndarray:
    """Like ``numpy.empty``, in pinned memory. Pinning is slow, so make such an array once and reuse it."""
    lengths: Any = shape if isinstance(shape, Sequence) else (shape,)
    lengths = [whole_number(length, "a dimension") for length in lengths]
    dtype = _plain_dtype(dtype)
    return PinnedMemory(math.prod(lengths) * dtype.itemsize).view(dtype).reshape(lengths)


def _plain_dtype(spelling: DTypeLike) -> np.dtype[Any]:
    try:
        dtype = np.dtype(spelling)
    except TypeError as error:
        raise translate(error) from None
    if dtype.hasobject or not dtype.itemsize:
        raise DTypeError(f"dtype {dtype} is not plain bytes of a fixed size, so a device cannot use it")
    return dtype
