"""Dividing one allocation into parts, since a procedure has one output and one piece of scratch."""

import itertools
from collections.abc import Callable, Iterable, Sequence

from baracuda._backends.protocol import Task
from baracuda._driver.memory import ALIGNMENT
from baracuda._rounding import round_up


def sections(sizes: Iterable[int]) -> list[int]:
    """Return where each of these numbers of bytes starts when all are aligned as allocations are, and then the end."""
    return list(itertools.accumulate((round_up(size, ALIGNMENT) for size in sizes), initial=0))


def carving(run: Callable[..., None], sizes: Sequence[int], launches: int = 1) -> Task:
    """Return the task that gives ``run`` the address of a piece of the scratch for each size, in place of it."""
    *offsets, total = sections(sizes)

    def carve(*addresses: int) -> None:
        run(*addresses[:-1], *[addresses[-1] + offset for offset in offsets])

    return Task(carve, total, launches)
