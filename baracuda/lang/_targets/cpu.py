"""Python kernels on the CPU: compiled by the system's compiler, and run by ``kernels/lang/cpu_launch.h``."""

import ctypes
import math
import signal
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._backends.cpu import threads, toolchain
from baracuda._compiler.render import render_kernel
from baracuda._engine.engine import Engine
from baracuda.errors import DeadlockError, LaunchError
from baracuda.lang import _log
from baracuda.lang._targets.limits import check_shape
from baracuda.lang._targets.packing import Arguments
from baracuda.lang._targets.protocol import Dialect, Shape, Translation
from baracuda.lang._targets.waiting import with_turns

# A GPU's limit, so that what runs here runs there.
_SHARED_BYTES = 227 << 10
_STACK_BYTES = (64 << 10) + 320  # not a power of two, or all stacks would share a few cache sets
_COLLECTIVE = ("lang::barrier", "lang::shuffle", "lang::ballot", "lang::sync_warp", "lang::tile")

_Triple = ctypes.c_uint32 * 3


class Job(ctypes.Structure):
    _fields_ = (
        ("arguments", ctypes.c_void_p),
        ("parallel_for", ctypes.c_void_p),
        ("stack_bytes", ctypes.c_uint64),
        ("grid", _Triple),
        ("block", _Triple),
        ("workers", ctypes.c_int32),
        ("interruptible", ctypes.c_int32),
        ("failure", ctypes.c_char_p),
        ("failed_block", _Triple),
        ("failed_thread", _Triple),
        ("barriers", ctypes.c_uint32 * 2),
        ("busy", ctypes.c_int32),
        ("stalled", ctypes.c_int32),
        ("next_block", ctypes.c_uint64),
    )


class CpuTarget:
    dialect = Dialect("the CPU", frozenset({"warps", "pointers", "interrupts", "tiles", "async copies"}))

    def __init__(self) -> None:
        self._log = np.zeros(_log.WORDS, np.uint32)

    def source(self, translation: Translation) -> str:
        body, spins = with_turns(translation.function.body)
        settings = {
            "BC_FIBERS": spins or any(name.startswith(_COLLECTIVE) for name in translation.calls),
            "BC_SPINS": spins,
            "BC_DYNAMIC_SHARED": _SHARED_BYTES,
        }
        kernel = render_kernel(translation.function._replace(body=body), "lang/cpu.h")
        defines = "".join(f"#define {name} {value:d}\n" for name, value in settings.items())
        return f'{defines}{kernel}\n#include "lang/cpu_launch.h"\n'

    def compile(self, translation: Translation, source: str) -> ctypes.CDLL:
        return toolchain.build([source])[0]

    def load(self, translation: Translation, image: ctypes.CDLL) -> "CpuProgram":
        return CpuProgram(translation, image, self._log)


class CpuProgram:
    def __init__(self, translation: Translation, library: ctypes.CDLL, log: np.ndarray) -> None:
        self._name = translation.name
        self._barriers = list(translation.notes.barriers.values())
        self._shared_bytes = _SHARED_BYTES - translation.shared_bytes
        self._stack_bytes = _STACK_BYTES + 2 * translation.local_bytes
        self._library = library
        self._log = log
        self._arguments = Arguments(translation, log.ctypes.data)

    def launch(self, shape: Shape, arrays: Sequence[DeviceArray], scalars: Sequence[Any]) -> None:
        check_shape(shape, "the CPU", self._name, self._shared_bytes)
        self._arguments.fill(arrays, scalars)
        workers = min(threads.usable_cores(), math.prod(shape.grid))
        pool = threads.pool_address() if workers > 1 else None
        # Any other handler might not raise, and the kernel would then seem to have finished.
        interruptible = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        interruptible &= threading.current_thread() is threading.main_thread()
        job = Job(self._arguments.address, pool, self._stack_bytes, shape.grid, shape.block, workers, interruptible)
        try:
            self._library.launch(ctypes.byref(job))
        finally:
            if self._log[0] or self._log[1]:
                _log.deliver(self._log)  # an error comes first, since it may be why the other threads wait
        if job.failure:
            reason = job.failure.decode()
            places = tuple(self._barriers[number - 1][-1] for number in job.barriers if number)
            text = _log.describe(reason, self._name, tuple(job.failed_thread), tuple(job.failed_block), places)
            raise (DeadlockError if reason.startswith("deadlock") else LaunchError)(text)


def open_target(engine: Engine) -> CpuTarget:
    return CpuTarget()
