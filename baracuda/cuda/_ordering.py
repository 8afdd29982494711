"""Orders direct use of a device with the array operations that are pending on it."""

import contextlib
from collections.abc import Sequence
from typing import Any, cast

from baracuda._backends.cuda.card import Card
from baracuda._driver.device import Context, get_context
from baracuda._engine.devices import get_engine, open_engines
from baracuda._engine.engine import Engine
from baracuda._interrupts import locked


def activate(ordinal: int) -> Context:
    """Return the device's context, made current on this thread."""
    context = get_context(ordinal)
    context.activate()
    return context


def issue(ordinal: int) -> Context:
    """Launch the device's pending array operations on the current stream, and return its context, made current."""
    for engine in open_engines():
        if engine.name == f"cuda:{ordinal}":
            engine.issue()
    return activate(ordinal)


def after_wait(ordinal: int) -> None:
    """Print and raise what Python kernels have logged on the device, and raise the failure of a collective."""
    for engine in open_engines():
        if engine.after_wait is not None and engine.name == f"cuda:{ordinal}":
            engine.after_wait()
        if (doubts := engine.doubts) is not None and engine.name == f"cuda:{ordinal}":
            with engine.lock:
                doubts.report()


def issue_everywhere() -> None:
    """Launch the pending array operations of every GPU."""
    for engine in _on_gpus():
        engine.issue()


def synchronize_everywhere() -> None:
    for engine in _on_gpus():
        engine.synchronize()


def _on_gpus() -> list[Engine]:
    return [engine for engine in open_engines() if engine.name.startswith("cuda")]


def access(ordinal: int, buffers: Sequence[Any] = ()) -> contextlib.AbstractContextManager[Card]:
    """Hold the device's lock, with the buffers ready to be read and written on the current stream."""
    engine = get_engine(f"cuda:{ordinal}")

    def prepare() -> Card:
        engine.expose(list(buffers))
        card: Card = cast(Any, engine.backend).gpu
        card.activate()
        return card

    return locked(engine.lock, prepare)
