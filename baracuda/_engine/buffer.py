"""The storage behind an array and its views."""

import enum
import gc
import weakref
from typing import Any, NamedTuple

from baracuda._compiler.layout import Layout
from baracuda._compiler.site import Site


class Mark(enum.Enum):
    BLANK = "blank"  # it has no memory, and nothing has been written to it
    BORROWED = "borrowed"  # its memory is another library's, but may be used lazily for now
    CAPTURED = "captured"  # a graph holds the address of its memory


class Failure(NamedTuple):
    cause: BaseException


class Buffer(weakref.ref[Any]):
    """Elements that have no memory until something must be stored in them.

    A buffer is a weak reference to the array that it was made for, which every view of it keeps alive. So calling
    it tells whether any array can still read it, at no cost to the recording of an operation.
    """

    __slots__ = ("__weakref__", "block", "layout", "note", "reach", "scope", "seen", "shared", "version")
    __hash__ = object.__hash__
    __eq__ = object.__eq__
    __ne__ = object.__ne__

    block: Any  # a Block, or None
    layout: Layout  # dense, and covers all of it
    note: Any  # None, a Mark, a Failure, or the Recipe of a value that was left pending
    shared: int  # how many others hold its address; while any does, work on it is not deferred
    version: int  # counts the writes recorded
    # What is known of its integers, at some version. These are unset until then, which costs recording nothing.
    reach: tuple[int, dict[Any, int]]  # see ``_array/reach.py``
    seen: tuple[Any, int]  # a view's stamp, and the one element that was read from it
    scope: Any  # the last ``Scope`` to write it, and unset if none has


# The garbage collector clears weak references before it runs finalizers, which may still use the arrays. So no buffer
# counts as dead while ``collector.args[0]`` is "start", nor at exit, when no callback is told. An exception is a
# record whose setter is written in C: a callback in Python would now and then swallow a Ctrl-C.
collector = BaseException("stop")
gc.callbacks.append(collector.__init__)  # type: ignore[misc]


def new_buffer(owner: Any, layout: Layout, block: Any = None, note: Any = None) -> Buffer:
    buffer = Buffer(owner)
    buffer.block = block
    buffer.layout = layout
    buffer.note = note
    buffer.shared = buffer.version = 0
    if (capture := getattr(layout.engine, "capture", None)) is not None:
        capture.adopt(buffer)
    return buffer


def temporary(layout: Layout) -> Buffer:
    """Return a buffer that no array can read."""
    return new_buffer(set(), layout)


# The site, the output, the array inputs, the byte offsets of the output and those inputs, and the scalars.
TapeEntry = tuple[Site, Buffer, tuple[Buffer, ...], tuple[int, ...], tuple[Any, ...]]
