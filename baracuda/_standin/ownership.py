"""Whose code is whose: the user's, which has hooks; the parts of Python that need none; and libraries."""

import functools
import sys
from types import FrameType
from typing import Any

HOOKS = "__baracuda__"  # the global by which rewritten code reaches ``hooks``, and is known

# These parts of the standard library only hold their arguments, or use them as Python code would.
TAKE_STAND_INS = frozenset(
    """
    abc argparse asyncio bisect builtins cmath collections concurrent contextlib copy dataclasses datetime decimal enum
    fractions functools heapq itertools logging math operator queue random re statistics string sys threading time
    timeit typing warnings weakref
    """.split()  # noqa: SIM905
)
_MAX_REMEMBERED = 4096


def is_users(namespace: dict[str, Any]) -> bool:
    return HOOKS in namespace


@functools.lru_cache(_MAX_REMEMBERED)
def is_tolerant(module: Any) -> bool:
    return type(module) is str and module.partition(".")[0].lstrip("_") in TAKE_STAND_INS


def takes_stand_ins(frame: FrameType) -> bool:
    return HOOKS in frame.f_globals or is_tolerant(frame.f_globals.get("__name__"))


def class_takes_stand_ins(cls: type) -> bool:
    """Whether the class is made of nothing but the user's code and the tolerant parts of the standard library."""
    for each in cls.__mro__:
        module = each.__module__
        if not is_tolerant(module) and HOOKS not in getattr(sys.modules.get(module), "__dict__", ()):
            return False
    return cls not in (memoryview, bytes, bytearray)
