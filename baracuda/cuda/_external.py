"""Memory and semaphores that Vulkan or Direct3D exports."""

import contextlib
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from baracuda._driver import features, status
from baracuda._driver.owned import Owned
from baracuda._driver.regions import Region
from baracuda._driver.status import check
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering
from baracuda.cuda._cuda_array import Form, MipmappedArray
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import MOST_UINT64, RawHandle, choice, raw_value
from baracuda.cuda._memory import Memory
from baracuda.cuda._settings import members
from baracuda.cuda._stream import Stream, resolve
from baracuda.cuda._virtual import open_descriptor
from baracuda.errors import ArgumentError, ExchangeError, ShapeError

_DEDICATED = 1
_FOREVER = (1 << 32) - 1


class ExternalMemory(RawHandle):
    """``nbytes`` that another API exported as ``handle``, which stays the caller's.

    ``kind`` is a ``CU_EXTERNAL_MEMORY_HANDLE_TYPE_*`` without that prefix, such as "opaque_fd" or "d3d12_resource".
    ``dedicated`` must say whether it was a dedicated allocation.
    """

    device: Device
    nbytes: int

    def __init__(
        self, handle: int, nbytes: int, kind: str = "opaque_fd", *, dedicated: bool = False, device: DeviceLike = None
    ) -> None:
        self.nbytes = whole_number(nbytes, "nbytes", 1, MOST_UINT64)
        self.device = Device(device)
        context = _ordering.activate(self.device.ordinal)
        cuda = context.cuda
        description = cuda.CUDA_EXTERNAL_MEMORY_HANDLE_DESC()
        kinds = members(cuda.CUexternalMemoryHandleType, "CU_EXTERNAL_MEMORY_HANDLE_TYPE_")
        description.type = choice(kind, "kind", kinds)
        description.size, description.flags = self.nbytes, _DEDICATED if dedicated else 0
        imported = _imported(cuda.cuImportExternalMemory, description, handle, kind)
        self._resource = Owned(context, imported, cuda.cuDestroyExternalMemory)

    @classmethod
    def wrap(cls, raw: Any, nbytes: int, device: DeviceLike = None, owner: object = None) -> "ExternalMemory":
        """Use a ``CUexternalMemory`` made elsewhere, which is never destroyed. ``owner`` is kept alive."""
        nbytes = whole_number(nbytes, "nbytes", 1, MOST_UINT64)
        wrapped = cls._wrapping_on(Device(device), "CUexternalMemory", raw, owner)
        wrapped.nbytes = nbytes
        return wrapped

    def map(self, offset: int = 0, nbytes: int | None = None) -> Memory:
        """Return a range as ``Memory``, by default all from ``offset`` on. It stays valid after this is closed."""
        offset = whole_number(offset, "offset")
        nbytes = self.nbytes - offset if nbytes is None else whole_number(nbytes, "nbytes", 1)
        if nbytes < 1 or offset + nbytes > self.nbytes:
            raise ShapeError(f"the memory has {self.nbytes} bytes, so it lacks {max(nbytes, 1)} at offset {offset}")
        external = self._activated()
        cuda = external.context.cuda
        description = cuda.CUDA_EXTERNAL_MEMORY_BUFFER_DESC()
        description.offset, description.size = offset, nbytes
        ptr = check(cuda.cuExternalMemoryGetMappedBuffer(external.handle, description), "mapping external memory")
        return Memory._adopt(self.device, Region(external.context, ptr, nbytes, cuda.cuMemFree, external), nbytes)

    def map_image(
        self,
        shape: Any,
        dtype: DTypeLike = np.float32,
        *,
        levels: int = 1,
        channels: int = 1,
        layered: bool = False,
        cubemap: bool = False,
        surface: bool = False,
        offset: int = 0,
    ) -> MipmappedArray:
        """Return the image at ``offset``. The arguments are ``MipmappedArray``'s, and must match the exporter's."""
        form = Form.of(shape, dtype, channels, layered, cubemap, surface, False)
        levels, offset = whole_number(levels, "levels", 1), whole_number(offset, "offset")
        form.check_limits(self.device, mipmapped=levels > 1)
        least = math.prod(form.shape) * form.channels * form.dtype.itemsize
        if offset + least > self.nbytes or levels > max(form.shape).bit_length():
            raise ShapeError(f"{self.nbytes} bytes lack {levels} level(s) of shape {form.shape} at offset {offset}")
        external = self._activated()
        cuda = external.context.cuda
        description = cuda.CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC()
        description.offset, description.arrayDesc, description.numLevels = offset, form.descriptor(cuda), levels
        handle = check(cuda.cuExternalMemoryGetMappedMipmappedArray(external.handle, description), "mapping an image")
        owner = Owned(external.context, handle, cuda.cuMipmappedArrayDestroy, external, wait=True)
        return MipmappedArray.wrap(handle, self.device, owner)


class ExternalSemaphore(RawHandle):
    """A semaphore, fence or keyed mutex that another API exported as ``handle``, which stays the caller's.

    ``kind`` is a ``CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_*`` without that prefix, such as "timeline_semaphore_fd".
    """

    device: Device

    def __init__(self, handle: int, kind: str = "opaque_fd", *, device: DeviceLike = None) -> None:
        self.device = Device(device)
        context = _ordering.activate(self.device.ordinal)
        cuda = context.cuda
        description = cuda.CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC()
        description.type = choice(kind, "kind", _semaphore_kinds(cuda))
        self._kind = kind
        if kind.startswith("timeline"):
            attribute = "TIMELINE_SEMAPHORE_INTEROP_SUPPORTED"
            features.require("a timeline semaphore", ordinal=self.device.ordinal, attribute=attribute)
        imported = _imported(cuda.cuImportExternalSemaphore, description, handle, kind)
        self._resource = Owned(context, imported, cuda.cuDestroyExternalSemaphore)

    @classmethod
    def wrap(
        cls, raw: Any, kind: str = "opaque_fd", device: DeviceLike = None, owner: object = None
    ) -> "ExternalSemaphore":
        """Use a ``CUexternalSemaphore`` made elsewhere, which is never destroyed. ``owner`` is kept alive."""
        choice(kind, "kind", _semaphore_kinds(status.driver()))
        wrapped = cls._wrapping_on(Device(device), "CUexternalSemaphore", raw, owner)
        wrapped._kind = kind
        return wrapped

    def signal(self, value: int = 0, stream: Stream | None = None) -> None:
        """Queue a signal behind the stream's work and pending array operations. ``value`` is a timeline's, or a key."""
        with self._queuing(value, stream, "SIGNAL") as (cuda, semaphores, parameters, raw_stream):
            check(cuda.cuSignalExternalSemaphoresAsync(semaphores, [parameters], 1, raw_stream), "queuing a signal")

    def wait(self, value: int = 0, stream: Stream | None = None) -> None:
        """Make the stream's later work wait for a signal, or for a timeline to reach ``value``. Does not block."""
        with self._queuing(value, stream, "WAIT") as (cuda, semaphores, parameters, raw_stream):
            if "keyed_mutex" in self._kind:
                parameters.params.keyedMutex.timeoutMs = _FOREVER
            check(cuda.cuWaitExternalSemaphoresAsync(semaphores, [parameters], 1, raw_stream), "queuing a wait")

    @contextlib.contextmanager
    def _queuing(self, value: int, stream: Stream | None, step: str) -> Iterator[tuple[Any, list[Any], Any, Any]]:
        value, semaphore = whole_number(value, "value", 0, MOST_UINT64), self._open()
        queue = resolve(stream, self.device)._issued()
        cuda = semaphore.context.cuda
        parameters = getattr(cuda, f"CUDA_EXTERNAL_SEMAPHORE_{step}_PARAMS")()
        if "keyed_mutex" in self._kind:
            parameters.params.keyedMutex.key = value
        else:
            parameters.params.fence.value = value
        yield cuda, [semaphore.handle], parameters, queue.handle
        semaphore.context.hold(semaphore, queue)


def _semaphore_kinds(cuda: Any) -> dict[str, Any]:
    kinds = members(cuda.CUexternalSemaphoreHandleType, "CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_")
    del kinds["nvscisync"]  # it is signalled through fence objects, not values
    return kinds


def _imported(call: Any, description: Any, handle: int, kind: str) -> Any:
    descriptor = None
    if kind.endswith("_fd"):
        description.handle.fd = descriptor = os.dup(open_descriptor(handle))  # the driver takes over what it is given
    elif kind == "nvscibuf":
        description.handle.nvSciBufObject = raw_value(handle, "handle")
    elif os.name == "nt":
        description.handle.win32.handle = raw_value(handle, "handle")
    else:
        raise ArgumentError(f"a handle of kind {kind!r} exists only on Windows; export a file descriptor")
    result = call(description)
    if result[0]:
        if descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(descriptor)
        raise ExchangeError(f"the driver refused that {kind} handle ({result[0].name}); check its kind, size and GPU")
    return result[1]
