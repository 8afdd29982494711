"""NVTX: named ranges and marks on the timelines of Nsight Systems and Nsight Compute.

>>> from baracuda.cuda import nvtx
>>> with nvtx.range("load", color=0x76B900):
...     nvtx.mark("half way")

With no such tool attached they do nothing, and need neither a GPU nor the library. Under one, each launches the
pending array operations, so that kernels fall in the range that recorded them.
"""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from typing import Any

from baracuda._routines.arguments import whole_number
from baracuda.bindings import nvtx
from baracuda.cuda import _ordering
from baracuda.errors import ArgumentError, ArgumentTypeError

__all__ = ["Span", "is_attached", "mark", "pop", "push", "range"]

_OPAQUE = 0xFF000000


def is_attached() -> bool:
    """Tell whether a tool is taking this process's ranges."""
    return bool(os.environ.get("NVTX_INJECTION64_PATH"))


def mark(message: str, *, color: int | None = None, domain: str | None = None) -> None:
    """Mark a moment. ``color`` is 0xRRGGBB; a ``domain`` has a row of its own on the timeline."""
    _call("MarkEx", domain, _attributes(message, color))


def push(message: str, *, color: int | None = None, domain: str | None = None) -> None:
    """Begin a range, nested in this thread's open one."""
    _call("RangePushEx", domain, _attributes(message, color))


def pop(*, domain: str | None = None) -> None:
    """End this thread's innermost range."""
    _call("RangePop", domain)


@contextlib.contextmanager
def range(message: str, *, color: int | None = None, domain: str | None = None) -> Iterator[None]:
    """A range around a ``with`` block, or as a decorator, around each call of a function."""
    push(message, color=color, domain=domain)
    try:
        yield
    finally:
        pop(domain=domain)


class Span:
    """A range that begins now, and need not nest: ``end`` may be called in any order, and from any thread."""

    def __init__(self, message: str, *, color: int | None = None, domain: str | None = None) -> None:
        self._domain = domain
        self._id = _call("RangeStartEx", domain, _attributes(message, color))

    def end(self) -> None:
        """End the range. Doing so again is harmless."""
        started, self._id = self._id, None
        if started is not None:
            _call("RangeEnd", self._domain, started)


def _call(function: str, domain: str | None, *arguments: Any) -> Any:
    name = None if domain is None else _encoded(domain, "a domain")
    if not is_attached():
        return None
    try:
        _ordering.issue_everywhere()
    finally:  # a failure must not leave a range open
        first = () if name is None else (_domain(name),)
        result = getattr(nvtx.library(), f"nvtx{'Domain' if first else ''}{function}")(*first, *arguments)
    return result


@functools.lru_cache(maxsize=256)
def _domain(name: bytes) -> int:
    return nvtx.library().nvtxDomainCreateA(name)


def _encoded(text: str, what: str) -> bytes:
    if not isinstance(text, str):
        raise ArgumentTypeError(f"{what} must be a str, not {type(text).__name__}")
    return text.replace("\0", "\\0").encode(errors="replace")


def _attributes(message: str, color: int | None) -> nvtx.EventAttributes:
    attributes = nvtx.EventAttributes(nvtx.VERSION, ctypes.sizeof(nvtx.EventAttributes))
    attributes.messageType, attributes.message = nvtx.MESSAGE_TYPE_ASCII, _encoded(message, "a message")
    if color is not None:
        if whole_number(color, "a color") >> 24:
            raise ArgumentError(f"a color is 0xRRGGBB, which {color:#x} is too large to be")
        attributes.colorType, attributes.color = nvtx.COLOR_ARGB, _OPAQUE | int(color)
    return attributes
