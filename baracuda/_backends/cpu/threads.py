"""Runs a compiled loop on all usable cores. The pool itself is ``kernels/thread_pool.cpp``."""

import ctypes
import functools
from collections.abc import Callable

from baracuda._host import usable_cores
from baracuda.errors import UnavailableError

_run_range = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_longlong, ctypes.c_longlong)

_pools: list[ctypes.CDLL] = []  # never unloaded, since their workers never end


def parallel_for(function_address: int, arguments_address: int, items: int, grain: int) -> None:
    """Call ``void f(const void* arguments, long long begin, long long end)`` on ranges that cover ``range(items)``.

    Every range starts at a multiple of ``grain`` and, unless it is the only one, holds at least ``grain`` items.
    Returns when all are done. The interpreter lock is released meanwhile.
    """
    try:
        pool = _pool() if items > grain else None
    except UnavailableError:  # the disk has filled since the loop itself was compiled
        pool = None
    if pool:
        pool(function_address, arguments_address, items, grain, usable_cores())
    elif items > 0:
        _run_range(function_address)(arguments_address, 0, items)


def pool_address() -> int:
    """Return the address of ``parallel_for`` in ``kernels/thread_pool.cpp``, for compiled code to call."""
    return ctypes.cast(_pool(), ctypes.c_void_p).value or 0  # type: ignore[arg-type]


@functools.cache
def _pool() -> Callable[[int, int, int, int, int], None]:
    from baracuda._backends.cpu import toolchain  # which a process that only uses a GPU need not load

    _pools.extend(toolchain.build(['#include "thread_pool.cpp"\n'], ["-pthread", "-lpthread"]))
    entry = _pools[0].parallel_for
    entry.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_longlong, ctypes.c_longlong, ctypes.c_int)
    entry.restype = None
    return entry
