"""Device names, the default device, and the one engine that each device has."""

import contextlib
import functools
import importlib
import os
import re
import threading
import warnings
from types import ModuleType
from typing import Any

from baracuda import config
from baracuda._engine.engine import Engine
from baracuda._interrupts import keep_interrupts
from baracuda.errors import DeviceError

_engines: dict[str, Engine] = {}
_opening = threading.RLock()
_default: str | None = None


def get_engine(device: Any = None) -> Engine:
    """Return the engine of a device: a name, a ``bc.cuda.Device``, or None for the default."""
    if device is None:
        device = _default or _choose_default()
    name = device if type(device) is str else str(device)
    engine = _engines.get(name)
    if engine is None:
        if name == "cuda":
            return get_engine(f"cuda:{_driver_devices().current_ordinal()}")
        if name == "hip":
            return get_engine("hip:0")
        with _opening:
            engine = _engines.get(name) or _engines.setdefault(name, _capped(_open(name)))
    return engine


def set_default(device: str) -> None:
    """Make a device the default for all threads, whatever ``BARACUDA_DEVICE`` says."""
    global _default
    get_engine(device)
    _default = device


@functools.cache
def _driver_devices() -> ModuleType:
    """An import statement would double the time of ``zeros``, each time that it ran."""
    return importlib.import_module("baracuda._driver.device")


def open_engines() -> list[Engine]:
    return list(_engines.values())


def synchronize() -> None:
    """Run all pending work on every device, and wait for it to end."""
    for engine in open_engines():
        engine.synchronize()


def _open(name: str) -> Engine:
    keep_interrupts()
    if name == "cpu":
        from baracuda._backends.cpu.backend import CpuBackend

        return Engine(name, CpuBackend(config.cpu_jit()))
    if match := re.fullmatch(r"cuda:(0|[1-9][0-9]{0,3})(/[0-9]+)?", name):
        from baracuda._driver.device import open_explicit, starting

        with contextlib.nullcontext() if match[2] else starting(int(match[1])):
            from baracuda._backends.cuda.backend import CudaBackend
            from baracuda._backends.cuda.card import Card

            return Engine(name, CudaBackend(Card(int(match[1]), open_explicit(name) if match[2] else None)))
    if match := re.fullmatch(r"hip:(0|[1-9][0-9]{0,3})", name):
        from baracuda._backends.hip.backend import HipBackend
        from baracuda._backends.hip.card import AmdCard

        return Engine(name, HipBackend(AmdCard(int(match[1]))))
    if name == "wgpu":
        from baracuda._backends.wgpu.adapter import Adapter
        from baracuda._backends.wgpu.backend import WgpuBackend

        return Engine(name, WgpuBackend(Adapter()))
    raise DeviceError(f"{name!r} is not a device; use 'cpu', 'cuda', 'cuda:N', 'wgpu', 'hip' or 'hip:N'")


def _capped(engine: Engine) -> Engine:
    engine.cap_memory(config.memory_limit(engine.backend.total_memory))
    return engine


def _choose_default() -> str:
    global _default
    name = config.device()
    if name is None:
        from baracuda._driver.device import unusable_reason
        from baracuda._driver.hardware import gpus_are_hidden, has_gpu

        reason = unusable_reason()
        name = "cuda" if reason is None else "cpu"
        if reason is not None and not gpus_are_hidden() and has_gpu():
            warnings.warn(
                f"this machine has an NVIDIA GPU, but arrays will be on the CPU: {reason}. `baracuda doctor` tells "
                "more, and BARACUDA_DEVICE=cpu silences this",
                stacklevel=2,
            )
    _default = name
    return name


def _before_fork() -> None:
    # A child must not inherit a lock held by a thread that it lacks, nor a half-finished flush.
    _opening.acquire()
    for engine in _engines.values():
        engine.lock.acquire()


def _after_fork() -> None:
    for engine in _engines.values():
        engine.lock.release()
    _opening.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
