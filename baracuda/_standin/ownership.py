"""Whose code is whose: the user's, which has hooks; the parts of Python that need none; and libraries."""

import builtins
import functools
import sys
import types
from typing import Any

HOOKS = "__baracuda__"  # the global by which rewritten code reaches ``hooks``, and is known

# These parts of the standard library only hold their arguments, or use them as Python code would.
TAKE_STAND_INS = frozenset(
    """
    abc argparse asyncio bisect builtins cmath collections contextlib copy dataclasses datetime decimal enum
    fractions functools heapq itertools logging math operator queue random re statistics string sys time
    timeit types typing warnings weakref
    """.split()  # noqa: SIM905
)
WANT_BUFFERS = (memoryview, bytes, bytearray)

_BUILTIN_CLASSES = frozenset(
    each
    for each in (*vars(builtins).values(), *vars(types).values())
    if type(each) is type and each not in WANT_BUFFERS
)
_MAX_REMEMBERED = 4096


def is_users(namespace: dict[str, Any]) -> bool:
    return HOOKS in namespace


@functools.lru_cache(_MAX_REMEMBERED)
def is_tolerant(module: Any) -> bool:
    if type(module) is not str:
        return False
    return module.partition(".")[0].lstrip("_") in TAKE_STAND_INS or module.startswith("baracuda._inspection")


def takes_stand_ins(frame: types.FrameType) -> bool:
    if HOOKS in frame.f_globals:
        return not frame.f_code.co_filename.startswith("<doctest ")  # it has a module's globals, but no hooks
    return is_tolerant(frame.f_globals.get("__name__"))


def sees_ndarrays(frame: types.FrameType) -> bool:
    """Whether ``isinstance`` is to take a stand-in for an ndarray. pytest compiles the user's tests, with no hooks."""
    return HOOKS in frame.f_globals or "@pytest_ar" in frame.f_globals or takes_stand_ins(frame)


@functools.lru_cache(_MAX_REMEMBERED)
def class_takes_stand_ins(cls: type) -> bool:
    """Whether the class is made of nothing but the user's code and the tolerant parts of the standard library."""
    for each in cls.__mro__:
        module = each.__module__
        if module == "builtins" and each not in _BUILTIN_CLASSES:
            return False  # an extension's class that names no module
        if not is_tolerant(module) and HOOKS not in getattr(sys.modules.get(module), "__dict__", ()):
            return False
    return True
