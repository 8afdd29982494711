"""Devices and their primary contexts, and which device and stream each thread has current."""

import contextlib
import contextvars
import functools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from baracuda._driver import nvrtc, status
from baracuda._driver.event import Event
from baracuda._driver.lasting import Lasting
from baracuda._driver.memory import Pool
from baracuda._driver.owned import Owned
from baracuda._driver.status import check, process
from baracuda._driver.stream import LEGACY, Stream
from baracuda._interrupts import Hold
from baracuda.errors import ClosedError, DeviceError, DriverError, Error, UnavailableError


class _CurrentDevice(threading.local):
    ordinal = 0


class _CurrentStream:
    """Each thread has its own, and so does each of asyncio's tasks. ``get()`` is the quick way to read it."""

    __slots__ = ("_variable", "get")

    def __init__(self, default: Stream) -> None:
        self._variable = contextvars.ContextVar("stream", default=default)
        self.get = self._variable.get

    @property
    def stream(self) -> Stream:
        return self.get()

    @stream.setter
    def stream(self, stream: Stream) -> None:
        self._variable.set(stream)


_current = _CurrentDevice()
_contexts: dict[int, "Context"] = {}
_opening = threading.RLock()
# The open contexts that users have made, by the name that arrays take as their device.
explicit: weakref.WeakValueDictionary[str, Owned] = weakref.WeakValueDictionary()


@functools.cache
def device_count() -> int:
    """Return the number of visible GPUs, which is 0 where there is no driver."""
    try:
        return int(check(status.driver().cuDeviceGetCount(), "counting devices"))
    except Error:
        return 0


def current_ordinal() -> int:
    """Return the calling thread's current device. Other libraries do not change it."""
    return _current.ordinal


def set_current_ordinal(ordinal: int) -> None:
    device_handle(ordinal)
    _current.ordinal = ordinal


def driver_version() -> tuple[int, int]:
    """Return the newest version of CUDA that the driver supports."""
    number = check(status.driver().cuDriverGetVersion(), "reading the driver's version")
    return number // 1000, number % 1000 // 10


def unusable_reason() -> str | None:
    """Return why kernels cannot run on the current device and what to do, or None if they can."""
    try:
        require_usable(current_ordinal())
    except Error as error:
        return str(error)
    return None


def require_usable(ordinal: int) -> None:
    """Raise unless the device exists, and NVRTC makes code that it and its driver can run."""
    nvrtc.target(architecture(ordinal))
    supported, needed = driver_version()[0], nvrtc.version()[0]
    if supported < needed:
        raise UnavailableError(
            f"the driver supports CUDA {supported}, but NVRTC is from CUDA {needed}; update the driver, "
            f'or in a clone of Baracuda run `pip install ".[cuda{max(supported, 12)}]"`'
        )


def device_handle(ordinal: int) -> Any:
    """Return the ``CUdevice``. Like the queries below, this creates no context."""
    cuda = status.driver()
    if not 0 <= ordinal < device_count():
        raise DeviceError(
            f"there is no device cuda:{ordinal}: {device_count()} visible; check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
    return check(cuda.cuDeviceGet(ordinal), f"opening cuda:{ordinal}")


@functools.cache
def attribute(ordinal: int, name: str) -> int:
    """Return ``CU_DEVICE_ATTRIBUTE_<name>``."""
    cuda = status.driver()
    which = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(check(cuda.cuDeviceGetAttribute(which, device_handle(ordinal)), f"reading {name}"))


def optional_attribute(ordinal: int, name: str) -> int | None:
    """Return an attribute, or None if the driver is too old to know it."""
    try:
        return attribute(ordinal, name)
    except DriverError:
        return None


def capability(ordinal: int) -> tuple[int, int]:
    return attribute(ordinal, "COMPUTE_CAPABILITY_MAJOR"), attribute(ordinal, "COMPUTE_CAPABILITY_MINOR")


def architecture(ordinal: int) -> str:
    major, minor = capability(ordinal)
    return f"sm_{major}{minor}"


def product_name(ordinal: int) -> str:
    padded: bytes = check(status.driver().cuDeviceGetName(256, device_handle(ordinal)), "reading the device's name")
    return padded.partition(b"\0")[0].decode(errors="replace")


def total_memory(ordinal: int) -> int:
    return int(check(status.driver().cuDeviceTotalMem(device_handle(ordinal)), "reading the device's memory size"))


def get_context(ordinal: int) -> "Context":
    """Return the device's one Context, opening it at first use."""
    if process.forked:
        raise UnavailableError(status.FORKED)
    with _opening:
        if ordinal not in _contexts:
            _contexts[ordinal] = Context(ordinal)
        return _contexts[ordinal]


@contextlib.contextmanager
def starting(ordinal: int) -> Iterator[None]:
    """Have the driver make a device's primary context, which takes a good part of a second, while the block runs."""
    require_usable(ordinal)
    cuda, handle = status.driver(), device_handle(ordinal)
    results: list[Any] = []
    thread = threading.Thread(target=lambda: results.extend(cuda.cuDevicePrimaryCtxRetain(handle)))
    with contextlib.suppress(RuntimeError):  # there are no threads to be had, as when the interpreter is exiting
        thread.start()
    try:
        yield
    finally:
        if thread.is_alive():
            thread.join()
        if results and not results[0]:  # a failure is met again, and reported, by whoever opens the context
            cuda.cuDevicePrimaryCtxRelease(handle)


def open_explicit(name: str) -> "Context":
    """Return a new Context that works in one of ``explicit``, and keeps it."""
    owner = explicit.get(name)
    if owner is None or owner.context.dead:
        raise ClosedError(f"{name} is not an open context; make a new baracuda.cuda.Context")
    return Context(owner.context.ordinal, owner)


class Context:
    """A device's primary context, which the runtime API and so PyTorch and CuPy share, and all that we keep in it.

    It lasts until a reset. Given an ``owner``, it is that explicit context instead.

    Other handles' methods expect it to be current: call ``activate`` first.

    A finalizer can run on any thread, under any lock, with any context current, or in a forked child. So it only
    appends to ``chores``, which the next ``activate`` runs.
    """

    dead = False  # true after a reset, which destroyed all that was in it. The device then has a new Context

    def __init__(self, ordinal: int, owner: Owned | None = None) -> None:
        self.ordinal = ordinal
        self.owner = owner
        self.cuda = status.driver()
        retain = self.cuda.cuDevicePrimaryCtxRetain
        self.handle = owner.handle if owner else check(retain(device_handle(ordinal)), f"opening cuda:{ordinal}")
        self.host_views: weakref.WeakSet[Any] = weakref.WeakSet()  # NumPy's arrays over memory that a reset would free
        self._set_current = self.cuda.cuCtxSetCurrent
        self.chores: deque[Callable[[], None]] = deque()
        self.reclaimers: list[Callable[[], None]] = []  # chores that give back memory, for when it runs short
        self._held: deque[tuple[Event, object]] = deque()
        self.tidying = threading.Lock()  # a capture holds it too, since many chores wait for the device
        self.capture: Any = None  # the ``Capture`` that the driver has under way
        self.lasting = Lasting()
        self.bind()

        self.stream_lock = threading.RLock()  # keeps a stream open while another is made to wait for it
        self.ordering_event = Event(self)
        self.streams: set[Stream] = set()
        self.retired_streams: dict[int, list[int]] = {}  # by priority, closed ones that serve again. See Stream.close
        self.legacy = Stream(self, LEGACY)
        self.current = _CurrentStream(self.legacy)
        self.pool = Pool(self, total_memory(ordinal))

    def bind(self) -> None:
        """Make the context current on this thread."""
        check(self._set_current(self.handle), "making a context current")

    def activate(self) -> Stream:
        """Bind the context, do what finalizers have left, and return this thread's current stream."""
        # Set every time: another library may have changed it, and asking costs as much as setting.
        if process.forked or self._set_current(self.handle)[0]:
            status.driver()
            self.bind()
        if self.chores or self._held:
            self.tidy()
        return self.current.get()

    def synchronize(self) -> None:
        if (capture := self.capture) is not None:
            capture.await_end()
        check(self.cuda.cuCtxSynchronize(), f"waiting for cuda:{self.ordinal}")

    def memory_info(self) -> tuple[int, int]:
        """Return the device's free and total bytes."""
        free, total = check(self.cuda.cuMemGetInfo(), "reading the device's free memory")
        return int(free), int(total)

    def hold(self, owner: object, stream: Stream) -> None:
        """Keep ``owner`` alive until the work now queued on ``stream`` is done."""
        if stream.capture is not None:
            stream.capture.keep(owner)
            return
        event = Event(self)
        with self.stream_lock:
            event.record(stream)
        self._held.append((event, owner))

    def tidy(self) -> None:
        """Run the chores, and let go of what finished work was holding."""
        (taken,) = map(self.tidying.acquire, (False,))  # after a call of acquire, Ctrl-C could leave it held
        if not taken:
            return
        try:
            if self.chores:
                with Hold():
                    while self.chores:
                        self.chores.popleft()()
            while self._held and self._held[0][0].query():
                self._held.popleft()[0].close()
                self.bind()  # the owner's finalizer is another library's code
        finally:
            self.tidying.release()

    def legacy_is_idle(self) -> bool:
        """Tell whether the legacy stream has finished. Safe in a finalizer: the thread's context is left as it was."""
        if self.dead or self.cuda.cuCtxPushCurrent(self.handle)[0]:
            return False
        try:
            return not self.cuda.cuStreamQuery(self.legacy.handle)[0]
        finally:
            self.cuda.cuCtxPopCurrent()
