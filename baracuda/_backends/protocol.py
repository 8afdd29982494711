"""What the engine asks of a back end."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol


class Block(Protocol):
    """Device memory. It goes back to its pool, or to its foreign owner, when the last reference is dropped."""

    ptr: int
    nbytes: int
    stream: Any  # the stream that used it last; None where there are no streams


class Task(NamedTuple):
    """Work that is compiled and sized, so that running it only launches.

    ``run`` takes the address of each operand's first element (the output's first), then the address of
    ``scratch`` bytes of memory, which is aligned to 256 bytes and holds garbage.
    """

    run: Callable[..., None]
    scratch: int = 0
    launches: int = 1
