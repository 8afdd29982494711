"""Green contexts, each of which runs its work on a part of a device's multiprocessors."""

from collections.abc import Sequence
from typing import Any, Self

from baracuda._driver import device as driver
from baracuda._driver import features, status
from baracuda._driver import stream as driver_stream
from baracuda._driver.capturing import refusal
from baracuda._driver.owned import Owned
from baracuda._driver.status import check
from baracuda._interrupts import guarded
from baracuda._rounding import ceil_div
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import RawHandle
from baracuda.cuda._stream import Stream, checked_priority
from baracuda.errors import ArgumentError, ArgumentTypeError

_WITH_DEFAULT_STREAM = _NON_BLOCKING = 1  # both are required


@guarded
class GreenContext(RawHandle):
    """At least that many of a device's multiprocessors. It shares arrays and kernels with the rest of the process.

    ``with green:`` makes a stream of its own current, and does not close it. Contexts that are made one by one may
    get the same multiprocessors; those of ``partition`` do not.
    """

    device: Device
    _stream: Stream | None = None

    def __init__(self, multiprocessors: int, device: DeviceLike = None) -> None:
        count = whole_number(multiprocessors, "multiprocessors", 1)
        device = Device(device)
        whole = _multiprocessors(device)
        if count > whole.sm.smCount:
            raise ArgumentError(f"{device} has {whole.sm.smCount} multiprocessors, not {count}")
        groups, _ = _split(whole, 1, count)
        self._create(device, groups or [whole])

    @classmethod
    def partition(cls, counts: Sequence[int | None], device: DeviceLike = None) -> list["GreenContext"]:
        """Return contexts with at least those counts, and no multiprocessor in common. One None takes what is left."""
        if not isinstance(counts, Sequence):
            raise ArgumentTypeError(f"counts must be a sequence, not {type(counts).__name__}")
        wanted = [None if count is None else whole_number(count, "a count", 1) for count in counts]
        if wanted.count(None) > 1:
            raise ArgumentError("only one count may be None")
        device = Device(device)
        whole = _multiprocessors(device)
        groups, remainder = _split(whole, whole.sm.smCount, 1)  # the smallest that the device allows
        size = groups[0].sm.smCount
        too_few = ArgumentError(f"{device} has {len(groups)} groups of {size} multiprocessors, too few for {wanted}")
        shares = []
        for count in wanted:
            needed = ceil_div(count or 0, size)
            if needed > len(groups):
                raise too_few
            shares.append([groups.pop(0) for _ in range(needed)])
        if None in wanted:
            shares[wanted.index(None)] = groups + ([remainder] if remainder.sm.smCount else [])
        if not all(shares):
            raise too_few
        return [cls.__new__(cls)._create(device, share) for share in shares]

    @classmethod
    def wrap(cls, raw: Any, device: DeviceLike = None, owner: object = None) -> "GreenContext":
        """Use a ``CUgreenCtx`` made elsewhere, which is never destroyed. ``owner`` is kept alive."""
        _require()
        return cls._wrapping_on(Device(device), "CUgreenCtx", raw, owner)

    def _create(self, device: Device, share: list[Any]) -> Self:
        context = _ordering.activate(device.ordinal)
        cuda, action = context.cuda, "creating a green context"
        description = check(cuda.cuDevResourceGenerateDesc(share, len(share)), action)
        handle = check(
            cuda.cuGreenCtxCreate(description, driver.device_handle(device.ordinal), _WITH_DEFAULT_STREAM), action
        )
        self._resource = Owned(context, handle, cuda.cuGreenCtxDestroy, wait=True)
        self.device = device
        return self

    @property
    def multiprocessors(self) -> int:
        """How many it has, which may be more than were asked for."""
        green = self._activated()
        cuda = green.context.cuda
        result = cuda.cuGreenCtxGetDevResource(green.handle, cuda.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM)
        return int(check(result, "counting a green context's multiprocessors").sm.smCount)

    def stream(self, priority: int = 0) -> Stream:
        """Return a new stream whose work runs on these multiprocessors. It keeps the context alive."""
        priority = checked_priority(priority, self.device)
        green = self._activated()
        context = green.context
        handle = check(context.cuda.cuGreenCtxStreamCreate(green.handle, _NON_BLOCKING, priority), "creating a stream")
        owner = Owned(context, handle, context.cuda.cuStreamDestroy, green)
        return Stream._adopt(self.device, driver_stream.Stream(context, int(handle), owner))

    def synchronize(self) -> None:
        """Launch pending array operations, and wait for the work of all of this context's streams."""
        green = self._open()
        context = _ordering.issue(self.device.ordinal)
        if context.current.get().capture is not None:
            raise refusal("waiting for a green context")
        cuda = context.cuda
        check(cuda.cuCtxPushCurrent(check(cuda.cuCtxFromGreenCtx(green.handle), "opening a context")), "opening it")
        try:
            check(cuda.cuCtxSynchronize(), "waiting for a green context")
        finally:
            cuda.cuCtxPopCurrent()

    def _release(self, resource: Owned) -> None:
        if self._stream is not None:
            self._stream.close()

    def __enter__(self) -> Self:
        self._open()
        if self._stream is None or self._stream.closed:
            self._stream = self.stream()
        self._stream.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._stream is not None:
            self._stream.__exit__(*exception)


def _require() -> None:
    features.require("a green context", cuda=(12, 5), names=["cuGreenCtxStreamCreate"])


def _multiprocessors(device: Device) -> Any:
    _require()
    cuda = _ordering.activate(device.ordinal).cuda
    kind = cuda.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
    return check(cuda.cuDeviceGetDevResource(driver.device_handle(device.ordinal), kind), "reading the multiprocessors")


def _split(whole: Any, most: int, least_size: int) -> tuple[list[Any], Any]:
    """Return at most that many equal groups, and the rest."""
    result = status.driver().cuDevSmResourceSplitByCount(most, whole, 0, least_size)
    if most == 1 and result[0]:
        return [], whole  # rounded up, it is more than there are
    groups, count, remainder = check(result, "splitting the multiprocessors")
    return list(groups[:count]), remainder
