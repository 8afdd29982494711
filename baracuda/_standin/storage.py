"""Where the elements of a stand-in and of its views are, and how they move between the host and the device.

They are in one place at a time. Code that is given a real ndarray may keep it, and read or write it at any moment, so
the elements then stay on the host until the last such reference is gone. Reference counts say when that is.
"""

import contextlib
import gc
import os
import threading
from sys import getrefcount
from typing import Any

import numpy as np

from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.transfer import upload
from baracuda._compiler.layout import intern
from baracuda._engine.devices import get_engine, synchronize
from baracuda._standin import policy
from baracuda.errors import Error, OutOfMemoryError

# Elements leave the device once small operations on them have cost about as much as the move does: this many, and
# one more for each so many bytes.
_PATIENCE = 32
_BYTES_PER_OPERATION = 1 << 17
# An array that needs more of the device's memory than one part in this many leaves no room to work on it.
_LARGEST_SHARE = 4

# Held to move elements or to write them, so that no thread writes to the place that they have just left.
lock = threading.RLock()
_device_used = False


class Storage:
    """``whole`` is an ndarray that owns its memory, or the DeviceArray that a buffer was made for."""

    __slots__ = ("fixed", "spent", "token", "whole")

    def __init__(self, whole: Any, token: object = None) -> None:
        self.whole = whole
        # New at each move. On the host, whatever holds it also holds exactly one reference to ``whole``.
        self.token = token
        self.spent = 0  # small operations on the device since the last large one
        self.fixed = False  # whether someone has its address on the host, which no reference count shows

    @property
    def on_device(self) -> bool:
        return type(self.whole) is not np.ndarray

    @property
    def is_large(self) -> bool:
        return is_large(self.whole)

    @property
    def is_lent(self) -> bool:
        """Whether anything but stand-ins can reach the elements, which are on the host."""
        return self.fixed or getrefcount(self.whole) > getrefcount(self.token)

    def charge(self) -> bool:
        """Count a small operation on the device, and return whether the elements are still worth keeping there."""
        self.spent += 1
        return self.spent <= _PATIENCE or (self.spent - _PATIENCE) * _BYTES_PER_OPERATION <= self.whole.nbytes

    def move_to_host(self) -> None:
        with lock:
            if self.on_device:
                layout = self.whole._buffer.layout
                if not layout.c_contiguous:
                    layout = intern(layout.engine, layout.dtype, (layout.size,))
                self.whole, self.token = self.whole._view(layout, 0).get(), object()

    def move_to_device(self) -> bool:
        """Return whether the elements are now on the device. The caller holds the lock."""
        if self.on_device:
            return True
        if self.is_lent or not fits(self.whole.nbytes):
            return False
        try:
            self.whole, self.token = upload(self.whole, get_engine()), object()
        except OutOfMemoryError:
            return False
        note_device_use()
        return True

    def view_like(self, old: Any) -> Any:
        """Return a view of the elements where they are, given the same view of where they were."""
        if type(old) is np.ndarray:
            offset = 0 if old.base is None else _address(old) - _address(old.base)
            read_only = not old.flags.writeable
        else:
            offset, read_only = old._offset, old._flags & READ_ONLY
        whole, dtype, shape, strides = self.whole, old.dtype, old.shape, old.strides
        if not old.size:
            offset = 0
        if not (offset or read_only) and (dtype, shape, strides) == (whole.dtype, whole.shape, whole.strides):
            return whole
        if type(whole) is np.ndarray:
            view = np.ndarray(shape, dtype, whole, offset, strides)
            view.flags.writeable = not read_only
            return view
        layout = intern(whole._layout.engine, dtype, shape, tuple(step // dtype.itemsize for step in strides))
        return whole._view(layout, offset, READ_ONLY if read_only else 0)


def is_large(array: Any) -> bool:
    """A selection by a mask counts as large, since asking for its size would make it wait."""
    return (type(array) is not np.ndarray and type(array) is not DeviceArray) or array.size >= policy.min_size


def fits(nbytes: int) -> bool:
    return nbytes * _LARGEST_SHARE <= get_engine().backend.total_memory


def note_device_use() -> None:
    global _device_used
    _device_used = True


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def finish_work() -> None:
    if _device_used:
        synchronize()


def move_all_to_host() -> None:
    global _device_used
    with lock:
        for each in gc.get_objects() if _device_used else ():
            if type(each) is Storage:
                with contextlib.suppress(Error):  # one that was never computed tells whoever reads it
                    each.move_to_host()
        _device_used = False


def _before_fork() -> None:
    """A child cannot use the GPU, so it inherits every array on the host."""
    lock.acquire()
    move_all_to_host()


def _in_child() -> None:
    lock._at_fork_reinit()  # type: ignore[attr-defined]
    policy.use_device(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=lock.release, after_in_child=_in_child)
