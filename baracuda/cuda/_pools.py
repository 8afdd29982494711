"""The driver's stream-ordered memory pools, which other libraries can share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from baracuda._array.core import DeviceArray
from baracuda._driver import features
from baracuda._driver import stream as driver_stream
from baracuda._driver.capturing import refusal
from baracuda._driver.device import Context, device_handle
from baracuda._driver.owned import Owned
from baracuda._driver.regions import Region, obtain, read_write_access, set_location
from baracuda._driver.status import INVALID_VALUE, OUT_OF_MEMORY, check
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering
from baracuda.cuda._backing import dense_layout, sole_array
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import RawHandle
from baracuda.cuda._memory import Memory
from baracuda.cuda._stream import Stream, using

_NEVER = (1 << 64) - 1
_MEASURES = ("USED", "RESERVED")


class PoolUse(NamedTuple):
    """A pool's memory, in bytes."""

    used: int
    reserved: int
    peak_used: int
    peak_reserved: int


class _Allocation(Region):
    """It is freed behind the work of the stream that used it last, with no waiting."""

    def __init__(self, pool: Owned, ptr: Any, nbytes: int) -> None:
        free, last = pool.context.cuda.cuMemFreeAsync, [pool.context.legacy]
        self._last = last
        super().__init__(pool.context, ptr, nbytes, lambda ptr: free(ptr, last[0].handle), pool, wait=False)

    @property
    def stream(self) -> driver_stream.Stream:
        return self._last[0]

    @stream.setter
    def stream(self, stream: driver_stream.Stream) -> None:
        self._last[0] = stream


class MemoryPool(RawHandle):
    """A ``CUmemoryPool``, from which memory is taken and given back in a stream's order.

    It holds at most about ``max_bytes``. When the host next waits for the device, it gives up the free memory that it
    has beyond ``release_threshold``; with None it keeps all. Its memory stays valid after it is closed.
    """

    device: Device

    def __init__(
        self, device: DeviceLike = None, *, max_bytes: int | None = None, release_threshold: int | None = None
    ) -> None:
        most = 0 if max_bytes is None else whole_number(max_bytes, "max_bytes", 1)
        threshold = _threshold(release_threshold)
        self.device = Device(device)
        context = _context(self.device)
        cuda = context.cuda
        properties = cuda.CUmemPoolProps()
        properties.allocType = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        set_location(properties.location, self.device.ordinal)
        if 0 < most < self.device.total_memory:
            features.require("a pool's max_bytes", cuda=(12, 2))
            properties.maxSize = most
        self._resource = Owned(context, check(cuda.cuMemPoolCreate(properties), "making a pool"), cuda.cuMemPoolDestroy)
        self._write("RELEASE_THRESHOLD", threshold)

    @classmethod
    def default(cls, device: DeviceLike = None) -> "MemoryPool":
        """Return the device's default pool, which ``cudaMallocAsync`` uses unless it is told otherwise."""
        device = Device(device)
        result = _context(device).cuda.cuDeviceGetDefaultMemPool(device_handle(device.ordinal))
        return cls.wrap(check(result, "finding the default pool"), device)

    @classmethod
    def wrap(cls, raw: Any, device: DeviceLike = None, owner: object = None) -> "MemoryPool":
        """Use a ``CUmemoryPool`` made elsewhere, which is never destroyed. ``owner`` is kept alive."""
        device = Device(device)
        _context(device)
        return cls._wrapping_on(device, "CUmemoryPool", raw, owner)

    def allocate(self, nbytes: int, stream: Stream | None = None) -> Memory:
        """Return uninitialized bytes, taken in the order of ``stream``. Work on any stream may use them."""
        nbytes = whole_number(nbytes, "nbytes")
        return Memory._adopt(self.device, self._take(nbytes, stream), nbytes)

    def empty(self, shape: Any, dtype: DTypeLike = np.float64, stream: Stream | None = None) -> DeviceArray:
        """Like ``baracuda.empty``, in this pool. Operations on the array fuse; their new results are ordinary."""
        layout = dense_layout(self.device.ordinal, shape, dtype)
        return sole_array(layout, self._take(layout.nbytes, stream))

    def _take(self, nbytes: int, stream: Stream | None) -> _Allocation:
        pool, size = self._open(), max(nbytes, 1)
        with using(stream, self.device), _ordering.access(self.device.ordinal) as card:
            if card.stream.capture is not None:
                raise refusal("allocating from a MemoryPool")

            def take() -> tuple[Any, ...]:
                result = card.context.cuda.cuMemAllocFromPoolAsync(size, pool.handle, card.stream.handle)
                return (OUT_OF_MEMORY,) if result[0] == INVALID_VALUE and size > card.total_memory else result

            return _Allocation(pool, obtain(card.context, size, "a pool's memory", take), nbytes)

    def use(self) -> PoolUse:
        """Return what the pool holds, and the most that it has held since ``reset_peaks``."""
        return PoolUse(*(self._read(f"{what}_MEM_{when}") for when in ("CURRENT", "HIGH") for what in _MEASURES))

    def reset_peaks(self) -> None:
        """Start the peaks that ``use`` reports anew."""
        for what in _MEASURES:
            self._write(f"{what}_MEM_HIGH", 0)

    @property
    def release_threshold(self) -> int | None:
        """The free bytes that it keeps when the host waits for the device, or None for all. It may be set."""
        threshold = self._read("RELEASE_THRESHOLD")
        return None if threshold == _NEVER else threshold

    @release_threshold.setter
    def release_threshold(self, nbytes: int | None) -> None:
        self._write("RELEASE_THRESHOLD", _threshold(nbytes))

    def trim(self, keep: int = 0) -> None:
        """Wait for the device, and give up free memory until the pool holds no more than it must, or ``keep`` bytes."""
        keep, pool = min(whole_number(keep, "keep"), _NEVER), self._open()
        self.device.synchronize()
        check(pool.context.cuda.cuMemPoolTrimTo(pool.handle, keep), "trimming a pool")

    def grant(self, device: DeviceLike) -> None:
        """Let another device's kernels read and write the pool's memory."""
        peer, pool = Device(device), self._activated()
        peer._require_peer(self.device)
        result = pool.context.cuda.cuMemPoolSetAccess(pool.handle, [read_write_access(peer.ordinal)], 1)
        check(result, f"giving {peer} access to a pool")

    def _read(self, name: str) -> int:
        pool = self._activated()
        cuda = pool.context.cuda
        return int(check(cuda.cuMemPoolGetAttribute(pool.handle, _attribute(cuda, name)), f"reading a pool's {name}"))

    def _write(self, name: str, value: int) -> None:
        pool = self._activated()
        cuda = pool.context.cuda
        result = cuda.cuMemPoolSetAttribute(pool.handle, _attribute(cuda, name), cuda.cuuint64_t(value))
        check(result, f"setting a pool's {name}")


def _attribute(cuda: Any, name: str) -> Any:
    return getattr(cuda.CUmemPool_attribute, f"CU_MEMPOOL_ATTR_{name}")


def _threshold(nbytes: int | None) -> int:
    return _NEVER if nbytes is None else min(whole_number(nbytes, "release_threshold"), _NEVER)


def _context(device: Device) -> Context:
    features.require("a stream-ordered pool", ordinal=device.ordinal, attribute="MEMORY_POOLS_SUPPORTED")
    return _ordering.activate(device.ordinal)
