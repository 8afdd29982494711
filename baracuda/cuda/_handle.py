"""What the public handles have in common."""

import operator
from typing import Any, Generic, NoReturn, Self, TypeVar

from baracuda.errors import ArgumentError, ArgumentTypeError, ClosedError

Resource = TypeVar("Resource")


class Handle(Generic[Resource]):
    """Owns a resource until ``close()``, the end of a ``with`` block, or the loss of its last reference."""

    _resource: Resource | None = None

    @property
    def closed(self) -> bool:
        return self._resource is None

    def close(self) -> None:
        """Release the resource. Work that is already queued is unaffected, and closing twice is harmless."""
        resource, self._resource = self._resource, None
        if resource is not None:
            self._release(resource)

    def _release(self, resource: Resource) -> None:
        """Do what dropping the reference does not."""

    def _open(self) -> Resource:
        if self._resource is None:
            raise ClosedError(f"this {type(self).__name__} is closed; make a new one")
        return self._resource

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError(f"a {type(self).__name__} cannot be copied or pickled; share the object itself")


def whole_number(value: Any, name: str, least: int = 0) -> int:
    """Check an argument that counts something."""
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be an integer, not {value!r}") from None
    if number < least:
        raise ArgumentError(f"{name} must be at least {least}, not {number}")
    return number
