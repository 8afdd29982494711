"""Copies between the host and a device that do not make the host wait, and so can overlap kernels."""

import functools
from collections.abc import Generator
from typing import Any

import numpy as np

from baracuda import _counters
from baracuda._array import transfer
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank, check_writable, copy
from baracuda._backends.cuda.card import Card
from baracuda._compiler.layout import intern
from baracuda._driver.device import Context
from baracuda._driver.memory import rounded
from baracuda._driver.pinned import PinnedBlock, host_bytes, is_pageable
from baracuda._driver.regions import in_one_allocation
from baracuda._driver.status import check
from baracuda._engine.devices import get_engine
from baracuda.cuda import _ordering
from baracuda.cuda._backing import card_holding, check_alike, check_host_destination, device_holding
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._event import Event
from baracuda.cuda._host_memory import pins_of
from baracuda.cuda._stream import Stream, using
from baracuda.dtypes import as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, CaptureError

# Pinning takes far longer than copying, and unpinning waits for the device.
_MAX_SPARE_BYTES = 512 << 20


def upload(
    host: np.ndarray, *, out: DeviceArray | None = None, stream: Stream | None = None, device: DeviceLike = None
) -> DeviceArray:
    """Queue a copy of a NumPy array to a new array or to ``out``, on ``stream`` or else the current one.

    A C-contiguous array in pinned memory is read later: it is kept alive, but must not be changed until the stream has
    got that far. In a graph it is read at each replay. Any other array has been read by the time this returns.
    """
    if not isinstance(host, np.ndarray):
        raise ArgumentTypeError(f"upload takes a NumPy array, not {type(host).__name__}; see baracuda.asarray")
    dtype = as_dtype(host.dtype)
    if out is None:
        place = Device(stream.device if isinstance(stream, Stream) else device)
    else:
        place = device_holding(out, "out")
        check_writable(out)
        check_alike(out, host.shape, dtype)
    if device is not None and Device(device) != place:
        raise ArgumentError(f"the copy is to {place}, but device={device!r}; leave that out")
    with using(stream, place):
        engine = get_engine(place)
        if not (host.dtype == dtype and is_direct(host, _ordering.activate(place.ordinal))):
            arrived = transfer.upload(host, engine)
        else:
            in_place = out is not None and out._layout.c_contiguous and dtype.kind != "b"
            arrived = out if out is not None and in_place else blank(intern(engine, dtype, host.shape))
            with _ordering.access(place.ordinal, [arrived._buffer]) as card:
                _queue(card, "cuMemcpyHtoDAsync", arrived._address(), host.ctypes.data, host)
            if dtype.kind == "b":  # kernels take a bool to be 0 or 1
                assign(arrived, arrived.view(np.uint8) != 0)
        if out is None:
            return arrived
        assign(out, arrived)
        return out


def download(array: DeviceArray, *, out: np.ndarray | None = None, stream: Stream | None = None) -> "Download":
    """Queue a copy of an array to the host, on ``stream`` or else the current one. The array may be changed at once.

    It goes straight into an ``out`` that is pinned and C-contiguous. Any other ``out`` is filled when the result is
    asked for. With none, the result is a new C-ordered array in pinned memory.
    """
    place = device_holding(array)
    with using(stream, place):
        landing = queue_download(array, out)
        return Download(Event(place, timing=False).record(), landing, landing if out is None else out)


def queue_download(array: DeviceArray, out: np.ndarray | None) -> np.ndarray:
    """Queue a copy on the current stream. Return the pinned array that it goes to, which is ``out`` if it can be."""
    if out is not None:
        if not isinstance(out, np.ndarray):
            raise ArgumentTypeError(f"out must be a NumPy array, not {type(out).__name__}")
        check_host_destination(out)
        check_alike(out, array.shape, array.dtype)
    layout, engine = array._layout, array._layout.engine
    card = card_holding(array)
    stream = card.context.activate()
    if out is not None and is_direct(out, card.context):
        landing = out
    elif stream.capture is not None and layout.size:
        raise CaptureError("a graph downloads only to a C-contiguous `out` in pinned memory; see pinned_empty")
    else:
        landing = _borrow_pinned(card.context, layout.nbytes).view(layout.dtype).reshape(layout.shape)
    if layout.size:
        source = array if layout.c_contiguous else copy(array, intern(engine, layout.dtype, layout.shape))
        with engine.lock:
            engine.expose([source._buffer], writes=False)
            _queue(card, "cuMemcpyDtoHAsync", landing.ctypes.data, source._address(), landing)
    return landing


class Download:
    """A copy to the host that is under way. ``await download`` gives the NumPy array, as ``result()`` does.

    Dropping it, or cancelling the ``await``, does not stop the copy.
    """

    def __init__(self, event: Event, landing: np.ndarray, out: np.ndarray) -> None:
        self.event = event  # marks the end of the copy
        self._landing = landing
        self._out = out

    def done(self) -> bool:
        """Tell whether ``result`` would return without waiting."""
        return self.event.query()

    def result(self) -> np.ndarray:
        """Wait for the copy, and return the array."""
        self.event.synchronize()
        if self._landing is not self._out:
            self._out[...] = self._landing
            self._landing = self._out
        return self._out

    def __await__(self) -> Generator[Any, None, np.ndarray]:
        import asyncio

        yield from self.event.__await__()
        if self._landing is self._out:
            return self._out
        return (yield from asyncio.to_thread(self.result).__await__())

    def __repr__(self) -> str:
        return f"<Download of {self._out.dtype} {self._out.shape} from {self.event.device}>"


def is_direct(host: np.ndarray, context: Context) -> bool:
    """Whether the device can reach all of an array by itself."""
    if not host.size or not host.flags.c_contiguous:
        return False
    first = host.ctypes.data
    last = first + host.nbytes - 1
    # Its two ends may have been registered separately, and the driver copies within one registration.
    return not (is_pageable(context.cuda, first) or is_pageable(context.cuda, last)) and in_one_allocation(first, last)


def _queue(card: Card, function: str, target: int, source: int, host: np.ndarray) -> None:
    stream, context = card.activate(), card.context
    check(getattr(context.cuda, function)(target, source, host.nbytes, stream.handle), "queuing a copy")
    context.hold(host if stream.capture is None else (host, pins_of(host)), stream)
    _counters.report("transfer", host.nbytes)


class _Loan:
    """Pinned memory, which is kept for later downloads once no array views it."""

    def __init__(self, block: PinnedBlock, spare: list[PinnedBlock]) -> None:
        self._block = block
        self._spare = spare

    def __del__(self, most: int = _MAX_SPARE_BYTES) -> None:  # bound early, since globals vanish at exit
        if not hasattr(self, "_spare"):  # Ctrl-C cut __init__ short
            return
        if sum([each.nbytes for each in self._spare.copy()]) + self._block.nbytes <= most:
            self._spare.append(self._block)


@functools.cache
def _spare_blocks(context: Context) -> list[PinnedBlock]:
    spare: list[PinnedBlock] = []
    context.reclaimers.append(spare.clear)
    return spare


def _borrow_pinned(context: Context, nbytes: int) -> np.ndarray:
    spare, size = _spare_blocks(context), rounded(nbytes)
    for block in spare.copy():
        if block.nbytes == size and _take(spare, block):
            break
    else:
        block = PinnedBlock(context, size)
    return host_bytes(context, block.ptr, nbytes, _Loan(block, spare))


def _take(spare: list[PinnedBlock], block: PinnedBlock) -> bool:
    try:
        spare.remove(block)
    except ValueError:  # another thread was first
        return False
    return True
