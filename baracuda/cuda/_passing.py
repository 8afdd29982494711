"""What the things that kernels take have in common: their bytes, and the memory that a launch then touches."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

from baracuda._array.core import DeviceArray
from baracuda._backends.cuda.card import Card
from baracuda._backends.protocol import Block
from baracuda._driver.device import Context
from baracuda._driver.memory import ForeignBlock
from baracuda._driver.owned import Owned
from baracuda._driver.status import check
from baracuda._engine.buffer import Buffer
from baracuda._interrupts import rerunnable
from baracuda.cuda import _ordering
from baracuda.cuda._backing import device_holding
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import RawHandle, lasting, raw_value


class Value(NamedTuple):
    """One argument of a launch."""

    data: bytes
    arrays: tuple[tuple[int, DeviceArray], ...] = ()  # whose addresses go at these offsets, once they have memory
    buffers: tuple[Buffer, ...] = ()  # other arrays' memory that the kernel reaches through it
    blocks: tuple[Block, ...] = ()  # other memory that must follow the launch's stream
    held: tuple[object, ...] = ()  # what keeps the bytes meaningful
    context: Context | None = None  # the only one in which they are


def word(number: int) -> bytes:
    return number.to_bytes(8, "little")


class Pin:
    """While this lives, an array's memory is neither swapped nor freed, and work on it runs at once."""

    def __init__(self, array: DeviceArray) -> None:
        buffer = array._buffer
        with _ordering.access(device_holding(array).ordinal, [buffer]):
            buffer.shared += 1
            self.buffer = buffer
            self.array = array  # a buffer whose array has died counts as dead
            self.address = array._address()

    @rerunnable
    def __del__(self) -> None:
        if hasattr(self, "buffer"):
            self.buffer.version += 1
            self.buffer.shared -= 1


class InUse(Owned):
    """A handle that queued work may be using. It is destroyed once that is done, and nobody waits for it.

    Whatever queues such work first acquires ``blocks``, which so learn its stream.
    """

    def __init__(
        self,
        context: Context,
        handle: Any,
        destroy: Callable[[Any], Any] | None,
        *keeps: object,
        parent: "InUse | None" = None,
        pin: Pin | None = None,
    ) -> None:
        super().__init__(context, handle)
        own = ForeignBlock(0, 0, context.current.stream, Owned(context, handle, destroy, parent, *map(lasting, keeps)))
        self.blocks: tuple[Block, ...] = (own, *(parent.blocks if parent else ()))
        self.pin = pin

    def acquire(self, card: Card) -> None:
        """Order what is queued next on the card's stream after the earlier uses."""
        for block in self.blocks:
            card.acquire(block)


class DeviceHandle(RawHandle):
    """A handle whose resource is ``InUse``."""

    device: Device

    def _in_use(self) -> InUse:
        resource = self._open()
        assert isinstance(resource, InUse)
        return resource


class Opaque(DeviceHandle):
    """A handle that a kernel takes by value."""

    _nbytes = 8
    _c_type: str

    @classmethod
    def _borrow(cls, kind: str, probe: str, raw: Any, owner: object, device: DeviceLike) -> Self:
        """Wrap a handle of the driver's type ``kind``, which its function ``probe`` must know."""
        pin = Pin(owner) if isinstance(owner, DeviceArray) else None
        parent = owner._in_use() if isinstance(owner, DeviceHandle) else None
        wrapped = cls.__new__(cls)
        wrapped.device = Device(owner.device if isinstance(owner, DeviceArray | DeviceHandle) else device)
        context = _ordering.activate(wrapped.device.ordinal)
        handle = getattr(context.cuda, kind)(raw_value(raw, cls.__name__))
        check(getattr(context.cuda, probe)(handle), f"inspecting {cls._c_type} of {int(handle):#x}")
        wrapped._resource = InUse(context, handle, None, owner, parent=parent, pin=parent.pin if parent else pin)
        return wrapped

    def _data(self) -> bytes:
        return word(self.raw)

    def _value(self) -> Value:
        resource = self._in_use()
        buffers = () if resource.pin is None else (resource.pin.buffer,)
        return Value(self._data(), (), buffers, resource.blocks, (resource,), resource.context)
