"""Each back end's way to compile and launch a Python kernel, in a file that has the back end's name."""

import atexit
import contextlib
import functools
import importlib
import os
import sys
from types import ModuleType

from baracuda._engine.engine import Engine
from baracuda.errors import ArgumentError, ClosedError, UnsupportedError
from baracuda.lang._targets.protocol import Target

_BACK_ENDS = ("cpu", "cuda", "wgpu", "hip")
_ARCHITECTURES = {"sm_": "cuda", "compute_": "cuda", "gfx": "hip"}

_targets: dict[Engine, Target] = {}


@functools.cache
def back_end(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def target_of(engine: Engine) -> Target:
    with engine.lock:
        if (target := _targets.get(engine)) is None:
            name = next((each for each in _BACK_ENDS if engine.name.startswith(each)), None)
            if name is None:
                raise UnsupportedError(f"Python kernels do not run on {engine.name}")
            target = _targets[engine] = back_end(name).open_target(engine)
            if name != "cpu":
                atexit.register(last_wait, engine, os.getpid())
        return target


def last_wait(engine: Engine, process: int) -> None:
    """Show what kernels have printed, and their error, if a program that went well ends without waiting for them."""
    if process != os.getpid() or hasattr(sys, "last_value") or not engine.lock.acquire(timeout=1):
        return
    try:
        with contextlib.suppress(ClosedError):
            engine.check_open()
            engine.backend.activate()
            engine.backend.synchronize()
            if engine.after_wait is not None:
                engine.after_wait()
    finally:
        engine.lock.release()


def compiler_for(arch: str) -> Target:
    """Return a target that compiles for an architecture, and needs no device."""
    for prefix, name in _ARCHITECTURES.items():
        if str(arch).startswith(prefix):
            target: Target = back_end(name).compiler_for(arch)
            return target
    raise ArgumentError(f"{arch!r} is not an architecture; give one such as 'sm_90' or 'gfx90a'")
