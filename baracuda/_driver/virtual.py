"""Physical memory, and the ranges of addresses into which it is mapped."""

import os
from functools import partial
from typing import Any

from baracuda._driver import features, status
from baracuda._driver.device import Context, total_memory
from baracuda._driver.owned import Owned
from baracuda._driver.regions import Region, obtain, read_write_access, set_location
from baracuda._driver.status import check
from baracuda._rounding import round_up
from baracuda._shortage import describe
from baracuda.errors import ArgumentError, OutOfMemoryError


def _descriptor_type() -> Any:
    return status.driver().CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR


def _require_descriptors(ordinal: int) -> None:
    features.require(
        "sharing memory by file descriptor", ordinal=ordinal, attribute="HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED"
    )


def _properties(ordinal: int, shareable: bool) -> Any:
    features.require("virtual memory", ordinal=ordinal, attribute="VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED")
    cuda = status.driver()
    properties = cuda.CUmemAllocationProp()
    properties.type = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    set_location(properties.location, ordinal)
    if shareable:
        _require_descriptors(ordinal)
        properties.requestedHandleTypes = _descriptor_type()
    return properties


def granularity(ordinal: int) -> int:
    """Return the step in which a device's physical memory is made and mapped."""
    cuda = status.driver()
    least = cuda.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
    return int(check(cuda.cuMemGetAllocationGranularity(_properties(ordinal, False), least), "reading a page's size"))


class Pages(Owned):
    """Physical memory, which has no address. The driver frees it once no process has a handle or a mapping of it."""

    nbytes: int
    _descriptor: int | None = None

    @classmethod
    def create(cls, context: Context, nbytes: int, shareable: bool) -> "Pages":
        cuda = context.cuda
        properties = _properties(context.ordinal, shareable)
        size = round_up(max(nbytes, 1), granularity(context.ordinal))

        def create() -> tuple[Any, ...]:
            fits = size <= total_memory(context.ordinal)
            return cuda.cuMemCreate(size, properties, 0) if fits else (status.OUT_OF_MEMORY,)

        return cls.of(context, obtain(context, size, "physical memory", create), size)

    @classmethod
    def imported(cls, context: Context, descriptor: int, nbytes: int) -> "Pages":
        """Return the memory behind a file descriptor, which stays the caller's."""
        _require_descriptors(context.ordinal)
        result = context.cuda.cuMemImportFromShareableHandle(descriptor, _descriptor_type())
        pages = cls.of(context, check(result, f"importing memory from file descriptor {descriptor}"), nbytes)
        pages._keep_open(os.dup(descriptor))  # the driver does not export what it imported
        return pages

    @classmethod
    def of(cls, context: Context, handle: Any, nbytes: int) -> "Pages":
        pages = cls(context, handle, context.cuda.cuMemRelease)
        pages.nbytes = nbytes
        return pages

    def descriptor(self) -> int:
        """Return a file descriptor of the memory, which is open for as long as this lives."""
        if self._descriptor is not None:
            return self._descriptor
        result = self.context.cuda.cuMemExportToShareableHandle(self.handle, _descriptor_type(), 0)
        if result[0] == status.INVALID_VALUE:
            raise ArgumentError("this memory cannot be exported; make it with shareable=True")
        return self._keep_open(int(check(result, "exporting memory")))

    def _keep_open(self, descriptor: int) -> int:
        self.keep(Owned(self.context, descriptor, os.close))
        self._descriptor = descriptor
        return descriptor


class AddressRange(Region):
    """Reserved addresses, of which the first ``nbytes`` are mapped. That part only grows, so no view of it dangles."""

    def __init__(self, context: Context, capacity: int, alignment: int = 0) -> None:
        cuda = context.cuda
        self.step = granularity(context.ordinal)
        self.capacity = round_up(max(capacity, 1), self.step)
        result = cuda.cuMemAddressReserve(self.capacity, alignment, 0, 0) if self.capacity < 1 << 56 else None
        if result is None or result[0] in (status.OUT_OF_MEMORY, status.INVALID_VALUE):
            raise OutOfMemoryError(f"cannot reserve {describe(self.capacity)} of addresses; ask for a smaller capacity")
        self._sizes: list[int] = []
        self._readers = {context.ordinal}
        free = partial(_free, cuda, self._sizes, self.capacity)
        super().__init__(context, check(result, "reserving addresses"), 0, free)

    def check_room(self, nbytes: int) -> None:
        if nbytes > self.capacity:
            raise OutOfMemoryError(
                f"{nbytes:,} bytes do not fit in the {self.capacity:,} that were reserved; give a larger capacity"
            )

    def append(self, pages: Pages) -> None:
        """Map memory after what is mapped already."""
        self.check_room(self.nbytes + pages.nbytes)
        cuda, start = self.context.cuda, self.ptr + self.nbytes
        check(cuda.cuMemMap(start, pages.nbytes, 0, pages.handle, 0), f"mapping {describe(pages.nbytes)}")
        try:
            for ordinal in self._readers:
                self._allow(ordinal, start, pages.nbytes)
        except BaseException:
            cuda.cuMemUnmap(start, pages.nbytes)
            raise
        self._sizes.append(pages.nbytes)
        self.keep(pages)
        self.nbytes += pages.nbytes

    def grow(self, nbytes: int) -> None:
        """Map new memory, if that is needed for ``nbytes`` in all."""
        if nbytes > self.nbytes:
            self.check_room(nbytes)
            self.append(Pages.create(self.context, nbytes - self.nbytes, shareable=False))

    def grant(self, ordinal: int) -> None:
        """Let another device read and write what is mapped, now and later."""
        if self.nbytes:
            self._allow(ordinal, self.ptr, self.nbytes)
        self._readers.add(ordinal)

    def _allow(self, ordinal: int, start: int, nbytes: int) -> None:
        result = self.context.cuda.cuMemSetAccess(start, nbytes, [read_write_access(ordinal)], 1)
        check(result, f"giving cuda:{ordinal} access to mapped memory")


def _free(cuda: Any, sizes: list[int], capacity: int, ptr: int) -> None:
    start = ptr
    for size in sizes:
        cuda.cuMemUnmap(start, size)
        start += size
    cuda.cuMemAddressFree(ptr, capacity)
