"""Memory that is not the pool's, as blocks that arrays and kernels can use."""

from collections.abc import Callable
from typing import Any

from baracuda._driver import status
from baracuda._driver.device import Context
from baracuda._driver.owned import Owned
from baracuda._driver.status import check
from baracuda._shortage import collect_garbage, describe
from baracuda.errors import OutOfMemoryError

BEYOND_ANY_MACHINE = 1 << 60


class Region(Owned):
    """A ``Block`` that ``destroy(ptr)`` gives back, by default once the device is idle."""

    def __init__(
        self,
        context: Context,
        ptr: Any,
        nbytes: int,
        destroy: Callable[[Any], Any] | None = None,
        *keeps: object,
        wait: bool = True,
    ) -> None:
        self.ptr = int(ptr)
        super().__init__(context, self.ptr, destroy, *keeps, wait=wait)
        self.nbytes = nbytes
        # A graph learns of a block when it acquires it from another stream.
        self.stream = context.current.stream if context.current.stream.capture is None else context.legacy


def obtain(context: Context, nbytes: int, kind: str, allocate: Callable[[], tuple[Any, ...]]) -> Any:
    """Return what a driver's allocation gives. If memory is short, empty our caches and try again."""
    if nbytes < BEYOND_ANY_MACHINE:
        result = allocate()
        if result[0] == status.OUT_OF_MEMORY:
            collect_garbage()
            context.bind()
            context.synchronize()
            context.pool.release()
            result = allocate()
        if result[0] != status.OUT_OF_MEMORY:
            return check(result, f"allocating {describe(nbytes)} of {kind}")
    free, total = context.memory_info()
    raise OutOfMemoryError(
        f"cannot allocate {describe(nbytes)} of {kind} on cuda:{context.ordinal}: {describe(free)} of its "
        f"{describe(total)} are free"
    )


def pointer_attribute(ptr: int, name: str) -> int:
    """Return ``CU_POINTER_ATTRIBUTE_<name>``, or 0 if the address has none."""
    cuda = status.driver()
    result = cuda.cuPointerGetAttribute(getattr(cuda.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}"), ptr)
    return 0 if result[0] == status.INVALID_VALUE else int(check(result, f"inspecting address {ptr:#x}") or 0)


def in_one_allocation(first: int, last: int) -> bool:
    """Tell whether two addresses, of which the driver knows the first, are of the same allocation or registration."""
    return pointer_attribute(first, "BUFFER_ID") == pointer_attribute(last, "BUFFER_ID")


def set_location(location: Any, ordinal: int) -> None:
    """Make a ``CUmemLocation`` name a device."""
    location.type = status.driver().CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    location.id = ordinal


def read_write_access(ordinal: int) -> Any:
    """Return the ``CUmemAccessDesc`` that lets a device read and write."""
    cuda = status.driver()
    access = cuda.CUmemAccessDesc()
    set_location(access.location, ordinal)
    access.flags = cuda.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    return access
