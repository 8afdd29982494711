"""Page-locked host memory, which the device copies to and from at the full speed of the bus."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from baracuda._driver import status
from baracuda._driver.status import check
from baracuda._shortage import collect_garbage, describe
from baracuda.errors import OutOfMemoryError

if TYPE_CHECKING:
    from baracuda._driver.device import Context

PORTABLE_AND_MAPPED = 3
_WRITE_COMBINED = 4
_BEYOND_ANY_HOST = 1 << 60


class PinnedBlock:
    """Host memory that is pinned for every device, and freed after the last reference is dropped."""

    ptr = 0

    def __init__(self, context: "Context", nbytes: int, write_combined: bool = False) -> None:
        cuda = context.cuda
        flags = PORTABLE_AND_MAPPED | (_WRITE_COMBINED if write_combined else 0)
        size = min(max(nbytes, 1), _BEYOND_ANY_HOST)
        result = cuda.cuMemHostAlloc(size, flags)
        if result[0] == status.OUT_OF_MEMORY:
            collect_garbage()
            context.activate()
            result = cuda.cuMemHostAlloc(size, flags)
        if result[0] in (status.OUT_OF_MEMORY, status.INVALID_VALUE):
            raise OutOfMemoryError(f"cannot pin {describe(nbytes)} of host memory; pin less, or use ordinary arrays")
        ptr = int(check(result, "allocating pinned memory"))
        self.context = context
        self.stream = context.legacy  # so that it can be an array's block
        self._free = partial(_free, context, ptr)
        self.nbytes = nbytes
        self.ptr = ptr

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {"version": 3, "shape": (self.nbytes,), "typestr": "|u1", "data": (self.ptr, False)}

    def __del__(self) -> None:
        if self.ptr:
            self.context.chores.append(self._free)


class _HostView:
    def __init__(self, address: int, nbytes: int, owner: object, read_only: bool) -> None:
        self.__array_interface__ = {"version": 3, "shape": (nbytes,), "typestr": "|u1", "data": (address, read_only)}
        self._owner = owner


def host_bytes(context: "Context", address: int, nbytes: int, owner: object, read_only: bool = False) -> np.ndarray:
    """Return bytes that a user may keep, over memory of the context's. While they live, it refuses to be reset."""
    view = _HostView(address, nbytes, owner, read_only)
    context.host_views.add(view)
    return np.asarray(view)


def _free(context: "Context", ptr: int) -> None:
    context.synchronize()  # a copy or a kernel may still be using it
    check(context.cuda.cuMemFreeHost(ptr), "freeing pinned memory")


def is_pageable(cuda: Any, ptr: int) -> bool:
    """Tell whether a host address is unknown to the driver: neither pinned, by anyone, nor managed."""
    # Asking for one attribute fails on such an address, which compute-sanitizer would report.
    failed, values = cuda.cuPointerGetAttributes(1, [cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE], ptr)
    return bool(failed) or not values[0]
