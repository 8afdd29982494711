"""Arrays that ``multiprocessing`` passes between processes with no copy.

Each has physical memory of its own, which travels as a file descriptor. The driver counts the processes that hold it,
so it outlasts any one of them, and no other array's bytes go with it, as they would with a block of the pool's.
"""

import contextlib
import functools
import os
import uuid
import weakref
from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import intern
from baracuda._driver.device import Context, device_count, get_context
from baracuda._driver.event import Event
from baracuda._driver.status import check, process
from baracuda._driver.virtual import AddressRange, Pages
from baracuda._engine.buffer import Failure
from baracuda._engine.devices import get_engine
from baracuda.cuda import _ordering
from baracuda.cuda._backing import card_holding
from baracuda.cuda._device import Device, ordinal_with
from baracuda.dtypes import as_dtype
from baracuda.errors import DeviceError, Error, ExchangeError


class _Shared(AddressRange):
    def __init__(self, context: Context, pages: Pages, token: bytes) -> None:
        super().__init__(context, pages.nbytes)
        self.append(pages)
        self.pages = pages
        self.token = token
        _mapped[context, token] = self
        _register(context)


# Memory that arrives again is not mapped again: overlap is judged by address.
_mapped: weakref.WeakValueDictionary[tuple[Context, bytes], _Shared] = weakref.WeakValueDictionary()


class _Message(NamedTuple):
    gpu: str  # its UUID, since ordinals differ between processes
    token: bytes
    nbytes: int
    whole: tuple[str, tuple[int, ...], tuple[int, ...]]  # the buffer's dtype, shape and strides
    view: tuple[str, tuple[int, ...], tuple[int, ...]]
    offset: int
    flags: int


def share(array: DeviceArray) -> DeviceArray:
    """Move an array, with its base and views, to memory that other processes can map, and return it.

    ``multiprocessing`` then sends the memory itself, as it is once the work queued on it is done. ``pickle`` still
    copies. Operations on it run at once, and do not fuse.
    """
    card = card_holding(array)
    buffer = array._buffer
    if isinstance(buffer.block, _Shared) or not buffer.layout.size:
        return array
    with _ordering.access(card.ordinal, [buffer]):
        if isinstance(buffer.block, _Shared):  # by another thread
            return array
        if buffer.shared or buffer.note is not None or card.stream.capture is not None:
            raise ExchangeError(
                "this array cannot be moved, since its memory is not the pool's, or another library or a graph has "
                "its address; share a copy"
            )
        context, nbytes = card.context, buffer.layout.nbytes
        block = _Shared(context, Pages.create(context, nbytes, shareable=True), uuid.uuid4().bytes)
        result = context.cuda.cuMemcpyDtoDAsync(block.ptr, buffer.block.ptr, nbytes, card.stream.handle)
        check(result, "moving an array to shared memory")
        buffer.shared += 1
        buffer.block = block
    return array


@functools.cache
def _register(context: Context) -> None:
    from multiprocessing import reduction, util

    def finish_at_exit(context: Context) -> None:
        util.Finalize(None, _finish, (context,), exitpriority=0)

    reduction.ForkingPickler.register(DeviceArray, _reduce)
    finish_at_exit(context)
    util.register_after_fork(context, finish_at_exit)  # a fork server's child forgets what its arguments registered


def _finish(context: Context) -> None:
    """A process that ends takes its queued kernels with it, and others are waiting to read what they write."""
    with contextlib.suppress(Error):
        context.activate()
        context.synchronize()


def _reduce(array: DeviceArray) -> Any:
    from multiprocessing import reduction

    buffer = array._buffer
    block = buffer.block
    if not isinstance(block, _Shared) or type(buffer.note) is Failure:
        return array.__reduce_ex__(4)
    context = block.context
    context.activate()
    done = Event(context)
    with buffer.layout.engine.lock:
        done.record(block.stream)
    done.synchronize()
    whole, view = ((each.dtype.name, each.shape, each.strides) for each in (buffer.layout, array._layout))
    message = _Message(
        Device(context.ordinal).uuid, block.token, block.nbytes, whole, view, array._offset, array._flags
    )
    return _rebuild, (message, reduction.DupFd(block.pages.descriptor()))


def _rebuild(message: _Message, handed: Any) -> DeviceArray:
    """An error here would hang a Pool, or lose the rest of a message. So it is kept for whoever reads the array."""
    block, note = None, None
    try:
        block = _receive(message, handed)
        engine = get_engine(f"cuda:{block.context.ordinal}")
    except (Error, OSError) as error:
        engine, note = get_engine("cpu"), Failure(ExchangeError(f"this shared array did not arrive: {error}"))
    whole, view = (intern(engine, as_dtype(name), *rest) for name, *rest in (message.whole, message.view))
    base = DeviceArray._over(whole, None if note else block, note)
    base._buffer.shared = 0 if note else 1
    array = base._view(view, message.offset)
    array._flags = message.flags
    return array


def _receive(message: _Message, handed: Any) -> _Shared:
    descriptor = take_descriptor(handed)
    try:
        context = context_of(message.gpu)
        if (block := _mapped.get((context, message.token))) is None:
            block = _Shared(context, Pages.imported(context, descriptor, message.nbytes), message.token)
    finally:
        os.close(descriptor)
    return block


def take_descriptor(handed: Any) -> int:
    """Return the file descriptor that ``DupFd`` sent, which the caller closes."""
    try:
        return int(handed.detach())
    except (ConnectionError, FileNotFoundError, EOFError):
        raise ExchangeError("the process that sent it ended before it was received") from None
    except (OSError, RuntimeError) as error:
        raise ExchangeError(f"its file descriptor could not be taken ({error}); check `ulimit -n`") from None


def context_of(gpu: str) -> Context:
    """Return the context of the device with that UUID, made current."""
    if process.forked or not device_count():
        get_context(0)  # raises the reason
    if (ordinal := ordinal_with(gpu)) is None:
        raise DeviceError(f"it is on {gpu}, which this process cannot see; check CUDA_VISIBLE_DEVICES")
    return _ordering.activate(ordinal)
