"""Errors that depend on values. Ordinarily the host waits to find out; a captured graph finds out at each replay."""

import contextlib
import functools
import operator
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, cast

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply, full
from baracuda._compiler.layout import Shape, intern
from baracuda._engine.engine import Engine
from baracuda._engine.profile import calling_line
from baracuda._ops.table import OPS
from baracuda.dtypes import INT32, INT64


def section_of(engine: Engine) -> Any:
    """Return the ``Section`` that this thread is capturing, or None. It waits for another thread's to end."""
    if engine.capture is None:
        return None
    with engine.lock:
        return engine.capture


def is_captured(array: DeviceArray) -> bool:
    """Whether work on an array is going into a graph, so that the host cannot have its value."""
    return section_of(array._layout.engine) is not None


def outside_capture(*arrays: DeviceArray) -> AbstractContextManager[None]:
    """Return a context for computing what is then cached, from arrays that never change. No graph records it."""
    section = section_of(arrays[0]._layout.engine)
    if section is None or any(section.computes(each._buffer) for each in arrays):
        return contextlib.nullcontext()
    return cast(AbstractContextManager[None], section.aside())


def raise_if(condition: DeviceArray, error: Exception) -> None:
    """Raise if an array of one element is not zero: after waiting, or at each replay of a graph that is captured."""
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
    apply(OPS["where"], ((word == 0) & (condition.reshape(1) != 0), len(footprint.errors), word), word)


def refuse_indices(bad: DeviceArray, error: Exception) -> None:
    """As ``raise_if``, in a capture. The graph goes on, so its later gathers and scatters are ``confined``."""
    raise_if(bad, error)
    section_of(bad._layout.engine).footprint.unchecked_indices = True


def has_unchecked_indices(engine: Engine) -> bool:
    """Whether a graph is being captured that goes on after an index is found to be out of range."""
    return engine.capture is not None and (section := section_of(engine)) and section.footprint.unchecked_indices


def confined(indices: Sequence[DeviceArray], lengths: Shape) -> tuple[list[DeviceArray], DeviceArray]:
    """Return indices that are safe for axes of these lengths, and where none of them had to be changed."""
    safe, valid = [], []
    for index, length in zip(indices, lengths, strict=True):
        wide = apply(OPS["copy"], (index,), None, INT64, "unsafe")
        valid.append((wide >= -length) & (wide < length))
        safe.append(apply(OPS["where"], (valid[-1], wide, 0)))
    return safe, functools.reduce(operator.and_, valid)
