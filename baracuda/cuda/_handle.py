"""What the public handles have in common."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeVar

from baracuda._driver.device import get_context
from baracuda._driver.owned import Owned
from baracuda._driver.status import process
from baracuda._routines.arguments import whole_number
from baracuda.errors import ArgumentError, ArgumentTypeError, ClosedError

if TYPE_CHECKING:
    from baracuda.cuda._device import Device

Resource = TypeVar("Resource")
T = TypeVar("T")

MOST_UINT64 = (1 << 64) - 1
_LOWEST_ADDRESS = 4096


class Handle(Generic[Resource]):
    """Owns a resource until ``close()``, the end of a ``with`` block, or the loss of its last reference.

    If the resource has a ``context``, or a ``stream`` that has, a reset of that closes the handle.
    """

    _resource: Resource | None = None

    @property
    def closed(self) -> bool:
        """Whether it has been closed, or its device has been reset since it was made."""
        return self._resource is None or _was_reset(self._resource)

    def close(self) -> None:
        """Release the resource. Work that is already queued is unaffected, and closing twice is harmless."""
        resource, self._resource = self._resource, None
        if resource is not None and not _was_reset(resource) and not process.forked:
            self._release(resource)

    def _release(self, resource: Resource) -> None:
        """Do what dropping the reference does not."""

    def _open(self) -> Resource:
        if self._resource is None:
            raise ClosedError(f"this {type(self).__name__} is closed; make a new one")
        if _was_reset(self._resource):
            raise ClosedError(f"this {type(self).__name__} was made before its device was reset; make a new one")
        return self._resource

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError(f"a {type(self).__name__} cannot be copied or pickled; share the object itself")


class CountedHandle(Handle[Resource]):
    """One whose resource others may keep too. That is destroyed at its context's first use after all have let go."""

    def close(self) -> None:
        """Release it, once no array, handle or queued work needs it. Closing twice is harmless."""
        context = None if self.closed or process.forked else getattr(self._resource, "context", None)
        super().close()
        if context is not None:
            context.activate()


class RawHandle(CountedHandle[Owned]):
    """A handle of the driver's, ours or wrapped. One that depends on it keeps its ``Owned``, so either may close first.

    A subclass sets ``_resource = Owned(context, handle, destroy, *keeps)``, and its ``wrap`` calls ``_wrapping``.
    """

    @classmethod
    def _wrapping(cls, context: Any, kind: Any, raw: Any, owner: object = None) -> Self:
        """Return an instance that never destroys ``kind(raw)``, and keeps ``owner`` alive. Skips ``__init__``."""
        wrapped = cls.__new__(cls)
        wrapped._resource = Owned(context, kind(raw_address(raw, cls.__name__)), None, raw, lasting(owner))
        return wrapped

    @classmethod
    def _wrapping_on(cls, device: "Device", kind: str, raw: Any, owner: object) -> Self:
        """As ``_wrapping``, for one that has a ``device``. ``kind`` is the name of the bindings' type."""
        context = get_context(device.ordinal)
        wrapped: Any = cls._wrapping(context, getattr(context.cuda, kind), raw, owner)
        wrapped.device = device
        return wrapped

    @property
    def raw(self) -> int:
        """The driver's handle."""
        return self._open().raw

    def _activated(self) -> Owned:
        """Return the resource, with its context current."""
        resource = self._open()
        resource.context.activate()
        return resource

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {'closed' if self.closed else hex(self.raw)}>"


def _was_reset(resource: object) -> bool:
    context = getattr(resource, "context", None) or getattr(getattr(resource, "stream", None), "context", None)
    return getattr(context, "dead", False)


def lasting(owner: object) -> object:
    """Return what a wrapper keeps of its ``owner``. If that is one of our handles, closing it then harms nothing."""
    return (owner, owner._resource) if isinstance(owner, Handle) else owner


def raw_value(raw: Any, kind: str) -> int:
    """Check a handle made elsewhere: an integer, or an object of ``cuda.bindings``."""
    if type(raw).__module__.startswith("cuda.bindings") and hasattr(raw, "__int__"):
        raw = int(raw)
    return whole_number(raw, f"the raw value of a {kind}", 1, MOST_UINT64)


def raw_address(raw: Any, kind: str) -> int:
    """As ``raw_value``, for a handle that the driver follows as a pointer, so that an ordinal would crash it."""
    number = raw_value(raw, kind)
    if number < _LOWEST_ADDRESS:
        raise ArgumentError(f"{number} is not the raw value of a {kind}, which is an address")
    return number


def choice(value: Any, name: str, choices: Mapping[Any, T], how_many: str = "one") -> T:
    """Check an argument that names one of a few things."""
    if not isinstance(value, str | Integral | None) or value not in choices:
        raise ArgumentError(f"{name} must be {how_many} of {', '.join(map(repr, choices))}, not {value!r}")
    return choices[value]


def chosen(names: Any, table: Mapping[str, T], what: str) -> list[T]:
    """Check an argument that is one or more of a table's names, and return their values."""
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    return list({name: choice(name, what, table, "one or more") for name in listed or [[]]}.values())
