"""What a forward pass leaves for its backward pass."""

from typing import Any

from baracuda.errors import ArgumentError, ArgumentTypeError


class Saved:
    """What ``f(..., save=True)`` returns last, to be given to ``f_backward(..., saved=...)``. It is opaque."""

    __module__ = "baracuda.dnn"
    __slots__ = ("_contents", "_signature")

    def __init__(self, signature: tuple[Any, ...], *contents: Any) -> None:
        """The signature is the function's name, and then whatever must be the same in both passes."""
        self._signature, self._contents = signature, contents

    def __repr__(self) -> str:
        return f"<saved by {self._signature[0]}>"

    def __reduce__(self) -> Any:
        raise ArgumentTypeError("what a forward pass saved cannot be pickled or copied; keep its arguments instead")


def contents(saved: Any, signature: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return what was saved, if that was by a call with this signature."""
    if not isinstance(saved, Saved):
        raise ArgumentTypeError(
            f"saved must be the last result of {signature[0]}(..., save=True), not {type(saved).__name__}"
        )
    if saved._signature != signature:
        raise ArgumentError(
            f"saved is from another call, of {saved._signature[0]}: give {signature[0]}_backward the arguments of "
            "the forward pass that returned it"
        )
    return saved._contents
