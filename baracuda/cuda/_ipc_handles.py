"""Events that several processes share, and CUDA's 64-byte IPC handles, for programs that are not Python's."""

import ctypes
import os
import socket
import sys
import threading
import weakref
from typing import Any, Self

from baracuda._driver import event as driver_event
from baracuda._driver import features, status
from baracuda._driver.device import Context
from baracuda._driver.owned import Owned
from baracuda._driver.regions import Region, obtain
from baracuda._driver.status import check
from baracuda._rounding import round_up
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._event import Event
from baracuda.cuda._ipc_arrays import context_of, take_descriptor
from baracuda.cuda._memory import Memory
from baracuda.errors import ArgumentError, ArgumentTypeError, Error, ExchangeError, UnavailableError

_HANDLE_BYTES = 64
_UNTIMED_AND_INTERPROCESS = 6
_LAZY_PEER_ACCESS = 1
_DRIVER_PAGE = 2 << 20  # a handle maps whole pages, in which smaller allocations have neighbours


class _Original(Owned):
    """A shared ``CUevent``, in the process that made it or in one that opened it."""

    ipc_handle: bytes
    opened = False
    # CUDA leaves an opened event undefined once its maker's is gone. So every holder has one end of a socket, and the
    # maker the other, from which each side learns that the other has let go or died.
    line: socket.socket | None = None


_events: weakref.WeakValueDictionary[tuple[Context, bytes], _Original] = weakref.WeakValueDictionary()
_lent: list[tuple[socket.socket, Owned, bytes]] = []  # our events, kept until no process has the line's other end
_lending = threading.Lock()


class SharedEvent(Event):
    """An event, with no timing, that ``multiprocessing`` can send to other processes. Any of them may record it.

    It works in them for as long as the process that made it runs. A wait is for the latest ``record`` that was called
    before it, so tell the other side, by a queue say, once that call has returned.
    """

    _failure: str | None = None

    def __init__(self, device: DeviceLike = None) -> None:
        super().__init__(device, timing=False)
        features.require("a shared event", ordinal=self.device.ordinal, attribute="IPC_EVENT_SUPPORTED")
        context = _ordering.activate(self.device.ordinal)
        cuda = context.cuda
        _collect_lent()
        handle = check(cuda.cuEventCreate(_UNTIMED_AND_INTERPROCESS), "creating a shared event")
        original = _Original(context, handle, None, Owned(context, handle, cuda.cuEventDestroy))
        self._hold(original, _as_bytes(check(cuda.cuIpcGetEventHandle(handle), "exporting an event")))

    @classmethod
    def open(cls, ipc_handle: bytes, device: DeviceLike = None) -> Self:
        """Use another process's ``cudaIpcEventHandle_t``. That process must keep its event for as long."""
        handle = _from_bytes("CUipcEventHandle", ipc_handle)
        event = cls.__new__(cls)
        Event.__init__(event, device, timing=False)
        context = _ordering.activate(event.device.ordinal)
        original = _events.get((context, bytes(ipc_handle)))
        ours = [kept for _, kept, handle in _lent.copy() if handle == ipc_handle and kept.context is context]
        if original is None and ours:  # it has come back after we dropped it
            original = _Original(context, ours[0].handle, None, ours[0])
        elif original is None:
            opened = _opened(context.cuda.cuIpcOpenEventHandle(handle), "event")
            original = _Original(context, opened, context.cuda.cuEventDestroy)
            original.opened = True
        event._hold(original, bytes(ipc_handle))
        return event

    def _hold(self, original: _Original, ipc_handle: bytes) -> None:
        from multiprocessing.reduction import ForkingPickler

        original.ipc_handle = ipc_handle
        _events[original.context, ipc_handle] = original
        self._resource = driver_event.Event.borrow(original.context, original.raw, original)
        self._original = weakref.ref(original)
        ForkingPickler.register(SharedEvent, _reduce)

    @property
    def ipc_handle(self) -> bytes:
        """The ``cudaIpcEventHandle_t``."""
        return self._shared().ipc_handle

    def _shared(self) -> _Original:
        self._open()
        original = self._original()
        assert original is not None  # the resource keeps it
        return original

    def _open(self) -> driver_event.Event:
        if self._failure is not None:
            raise ExchangeError(f"this shared event did not arrive: {self._failure}")
        event, original = super()._open(), self._original()
        if original is not None and original.opened and original.line is not None and _hung_up(original.line):
            raise ExchangeError("the process that made this event has ended, or has reset its device")
        return event

    def __repr__(self) -> str:
        return f"<SharedEvent {'closed' if self.closed else 'open'}>"


def _reduce(event: SharedEvent) -> Any:
    if sys.platform == "win32":
        raise UnavailableError("sending an event to another process needs Linux; on Windows, send its ipc_handle")
    from multiprocessing.reduction import DupFd

    original = event._shared()
    with _lending:
        if original.line is None:
            ours, original.line = socket.socketpair()
            weakref.finalize(original, original.line.close)
            if original.opened:  # from a bare handle, whose maker we know nothing of
                weakref.finalize(original, ours.close)
            else:
                event_itself = original.kept[0]
                event_itself.keep(Owned(original.context, ours, socket.socket.close))  # so that a reset hangs up
                _lent.append((ours, event_itself, original.ipc_handle))
    _collect_lent()
    return _rebuild, (event.device.uuid, original.ipc_handle, DupFd(original.line.fileno()))


def _rebuild(gpu: str, ipc_handle: bytes, handed: Any) -> SharedEvent:
    """As for arrays, an error is kept for whoever uses the event."""
    try:
        with socket.socket(fileno=take_descriptor(handed)) as line:
            if _hung_up(line):
                raise ExchangeError("the process that made it has ended, or has reset its device")
            event = SharedEvent.open(ipc_handle, context_of(gpu).ordinal)
            original = event._shared()
            if original.opened and original.line is None:
                original.line = line.dup()
                weakref.finalize(original, original.line.close)
    except Error as error:
        event = SharedEvent.__new__(SharedEvent)
        event._failure = str(error)
    return event


def _hung_up(line: socket.socket) -> bool:
    """Nothing is ever sent, so a read either would block or finds the end."""
    try:
        return not line.recv(1, socket.MSG_DONTWAIT | socket.MSG_PEEK)
    except BlockingIOError:
        return False
    except OSError:
        return True


def _collect_lent() -> None:
    with _lending:
        for entry in [entry for entry in _lent if _hung_up(entry[0])]:
            entry[0].close()
            _lent.remove(entry)


class IpcMemory(Memory):
    """Uninitialized bytes that any CUDA program can map by ``ipc_handle``, and that must stay open while one has.

    Between Python processes, ``share`` is simpler, and needs no such care.
    """

    ipc_handle: bytes  # the ``cudaIpcMemHandle_t``

    def __init__(self, nbytes: int, device: DeviceLike = None) -> None:
        self.nbytes = whole_number(nbytes, "nbytes")
        self.device = Device(device)
        with _ordering.access(self.device.ordinal) as card:
            context, size = card.context, round_up(max(self.nbytes, 1), _DRIVER_PAGE)
            ptr = obtain(context, size, "device memory", lambda: context.cuda.cuMemAlloc(size))
            self._resource = Region(context, ptr, self.nbytes, context.cuda.cuMemFree)
            self.ipc_handle = _as_bytes(check(context.cuda.cuIpcGetMemHandle(ptr), "exporting memory"))

    @classmethod
    def open(cls, ipc_handle: bytes, device: DeviceLike = None) -> Self:
        """Map the whole allocation behind another process's ``cudaIpcMemHandle_t``."""
        handle, device = _from_bytes("CUipcMemHandle", ipc_handle), Device(device)
        context = _ordering.activate(device.ordinal)
        cuda = context.cuda
        ptr = _opened(cuda.cuIpcOpenMemHandle(handle, _LAZY_PEER_ACCESS), "memory")
        region = Region(context, ptr, 0, cuda.cuIpcCloseMemHandle)
        start, size = check(cuda.cuMemGetAddressRange(ptr), "measuring another process's memory")
        region.nbytes = int(start) + size - region.ptr
        memory = cls._adopt(device, region, region.nbytes)
        memory.ipc_handle = bytes(ipc_handle)
        return memory


def _as_bytes(handle: Any) -> bytes:
    return ctypes.string_at(handle.getPtr(), _HANDLE_BYTES)


def _from_bytes(kind: str, ipc_handle: bytes) -> Any:
    if not isinstance(ipc_handle, bytes | bytearray):
        raise ArgumentTypeError(f"an IPC handle is bytes, not {type(ipc_handle).__name__}")
    if len(ipc_handle) != _HANDLE_BYTES:
        raise ArgumentError(f"an IPC handle has {_HANDLE_BYTES} bytes, not {len(ipc_handle)}")
    handle = getattr(status.driver(), kind)()
    ctypes.memmove(handle.getPtr(), bytes(ipc_handle), _HANDLE_BYTES)
    return handle


def _opened(result: tuple[Any, ...], what: str) -> Any:
    if result[0]:
        raise ExchangeError(
            f"process {os.getpid()} cannot open that {what} ({result[0].name}); the handle must come from another "
            "process that still has it, on a GPU that this one can reach"
        )
    return result[1]
