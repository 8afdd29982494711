"""The form in which an array leaves its device, for another process or for a while.

It is the bytes that the array spans, with its strides. So a broadcast stays small, and sums keep their order.
"""

import contextvars
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof

from baracuda._array import elementwise
from baracuda._array.core import DeviceArray
from baracuda._backends.protocol import Block
from baracuda._compiler.layout import Layout, intern
from baracuda._engine.buffer import Mark
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._routines.pickling import engine_or_default
from baracuda.dtypes import as_dtype
from baracuda.errors import FormatError, OutOfMemoryError

# True while a worker that spills fetches values for its store. They then wait on the host until a task needs them.
fetching = contextvars.ContextVar("fetching", default=False)
_WORTH_WAITING = 1 << 14


class Form(NamedTuple):
    """All of an array but its elements, in types that msgpack takes."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    flags: int

    @classmethod
    def of(cls, array: DeviceArray) -> "Form":
        layout = array._layout
        return cls(layout.dtype.name, tuple(map(int, layout.shape)), tuple(map(int, layout.strides)), array._flags)

    def build(self, engine: Engine, nbytes: int, fill: Callable[[], Block]) -> DeviceArray:
        """Return the array over the block that ``fill`` gives, which holds the ``nbytes`` that it spans."""
        layout = intern(engine, as_dtype(self.dtype), tuple(self.shape), tuple(self.strides))
        if nbytes != span(layout):
            raise FormatError(
                f"an array of shape {layout.shape} and {self.dtype} needs {span(layout)} bytes, not {nbytes}"
            )
        if not nbytes:
            array = DeviceArray._over(intern(engine, layout.dtype, layout.shape), note=Mark.BLANK)
        elif layout.dense:
            array = DeviceArray._over(layout, fill())
        else:
            flat = intern(engine, layout.dtype, (nbytes // layout.dtype.itemsize,))
            array = DeviceArray._over(flat, fill())._view(layout, -layout.low)
        array._flags = self.flags
        return array


class HostCopy:
    """An array's form, and the bytes that it spans. If it is ``outgoing``, it unpickles as the array."""

    __slots__ = ("data", "form", "outgoing")

    def __init__(self, form: Form, data: np.ndarray, outgoing: bool = False) -> None:
        self.form = form
        self.data = data
        self.outgoing = outgoing

    def to_device(self, engine: Engine) -> DeviceArray:
        return self.form.build(engine, self.data.nbytes, lambda: engine.upload(self.data))

    def __reduce__(self) -> tuple[Any, ...]:
        if wait := getattr(self.data.base, "wait", None):  # a copy into pinned memory may be under way
            wait()
        return _deliver if self.outgoing else HostCopy, (self.form, self.data)


sizeof.register(HostCopy, lambda copy: copy.data.nbytes)


def span(layout: Layout) -> int:
    return layout.high - layout.low


def has_gaps(array: DeviceArray) -> bool:
    layout = array._layout
    return span(layout) > layout.distinct * layout.dtype.itemsize


def compact(array: DeviceArray) -> DeviceArray:
    """Return a copy in a buffer of its own, in which what was broadcast still is."""
    layout = array._layout
    shape = tuple(n if stride else min(n, 1) for n, stride in zip(layout.shape, layout.strides, strict=True))
    if shape == layout.shape:
        copied = elementwise.copy(array)
    else:
        copied = elementwise.copy(array._view(layout.restride(shape, layout.strides)))
        copied = copied._view(copied._layout.broadcast(layout.shape))
    copied._flags = array._flags
    return copied


def destination(device: str | None) -> Engine:
    """Return where an array arrives that was on ``device``, or on its sender's default one."""
    own = get_engine()
    if device is None or (device != "cpu" and _spills(own)):  # the sender's numbering of GPUs means nothing to a worker
        return own
    return engine_or_default(device)


def arrive(form: Form, data: np.ndarray, device: str | None = None) -> DeviceArray | HostCopy:
    """Return an array that has been received. On a worker that spills, it may start out spilled."""
    engine, copy = destination(device), HostCopy(form, data)
    may_wait = data.nbytes >= _WORTH_WAITING and _spills(engine)
    if may_wait and (fetching.get() or not _make_room(engine, data.nbytes)):
        return copy  # one ``scatter`` may bring more than the device holds
    try:
        return copy.to_device(engine)
    except OutOfMemoryError:
        if may_wait:
            return copy
        raise


def _deliver(form: Form, data: np.ndarray) -> DeviceArray | HostCopy:
    """Return an array that a worker was asked for. Unless another worker's store asked, a program is waiting for it."""
    return arrive(form, data) if fetching.get() else HostCopy(form, data).to_device(get_engine())


def _make_room(engine: Engine, nbytes: int) -> bool:
    """Spill until a block fits under the limit. Finding out by allocating would collect garbage each time."""
    pool: Any = engine.backend.pool
    while pool.limit is not None and pool.used_bytes() + nbytes * 9 // 8 > pool.limit:  # pools round sizes up
        if not any(spill() for spill in pool.spillers):
            return False
    return True


def _spills(engine: Engine) -> bool:
    return bool(getattr(engine.backend.pool, "spillers", None))
