"""Errors that depend on values. Ordinarily the host waits to find out; a captured graph finds out at each replay."""

import contextlib
from contextlib import AbstractContextManager
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply, full
from baracuda._compiler.layout import intern
from baracuda._engine.engine import Engine
from baracuda._engine.profile import calling_line
from baracuda._ops.table import OPS
from baracuda.dtypes import INT32, INT64
from baracuda.errors import Error


def section_of(engine: Engine) -> Any:
    """Return the ``Section`` that this thread is capturing, or None. It waits for another thread's to end."""
    if engine.capture is None:
        return None
    with engine.lock:
        return engine.capture


def outside_capture(engine: Engine) -> AbstractContextManager[None]:
    """Return a context for computing what is then cached, from arrays that never change. No graph records it."""
    section = section_of(engine)
    return contextlib.nullcontext() if section is None else section.aside()


def raise_if(condition: DeviceArray, error: Error) -> None:
    """Raise if a 0-d array is nonzero: after waiting for it, or from the launch of the graph that is being captured."""
    section = section_of(condition._layout.engine)
    if section is None:
        if condition:
            raise error
        return
    footprint = section.footprint
    if footprint.word is None:
        with section.aside():
            footprint.word = full(intern(section.engine, INT32, (1,)), 0)
    line = calling_line()
    error.add_note(f"Found when a graph was replayed. It was captured at {line[0]}, line {line[1]}")
    footprint.errors.append(error)
    word = footprint.word
    apply(OPS["where"], ((word == 0) & (condition != 0), len(footprint.errors), word), word)


def confined(index: DeviceArray, length: int) -> tuple[DeviceArray, DeviceArray]:
    """Return indices that are safe for an axis which is not empty, and which of them needed no change."""
    index = apply(OPS["copy"], (index,), None, INT64, "unsafe")
    valid = (index >= -length) & (index < length)
    return apply(OPS["where"], (valid, index, 0)), valid
