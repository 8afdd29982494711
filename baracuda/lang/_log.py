"""What kernels tell the host: the first error since the last wait, and what they printed.

A log is an array of 32-bit words, which ``kernels/lang/common.h`` fills. Each error and message has the number of its
site, which is the host's knowledge of the statement that made it.
"""

import collections
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from baracuda.dtypes import DType
from baracuda.errors import LaunchError

WORDS = 1 << 18
HEADER = 16
_ERROR, _PRINTED = 0, 1
_BLOCK, _THREAD, _DETAILS = slice(2, 5), slice(5, 8), slice(8, 12)
_SITES_KEPT = 1024


class Place(NamedTuple):
    filename: str
    lineno: int
    function: str
    text: str

    def __str__(self) -> str:
        return f'  File "{self.filename}", line {self.lineno}, in {self.function}\n    {self.text}'


class Site(NamedTuple):
    """``text`` makes the message from the values that were logged, which have these ``dtypes``."""

    text: Callable[[Iterator[Any]], Any]
    dtypes: tuple[DType, ...]
    error: type[Exception] | None
    places: tuple[Place, ...]  # the calls that led there, outermost first


class Sites:
    """One kernel's sites, numbered from ``first``. They outlive it for a while, since its launches may."""

    _all: ClassVar[weakref.WeakValueDictionary[int, "Sites"]] = weakref.WeakValueDictionary()
    _recent: ClassVar[collections.deque["Sites"]] = collections.deque(maxlen=_SITES_KEPT)
    _lock = threading.Lock()
    _next = 1

    def __init__(self, kernel: str, sites: list[Site]) -> None:
        self.kernel, self.sites = kernel, sites
        with self._lock:
            self.first = Sites._next if Sites._next + len(sites) < 1 << 32 else 1
            Sites._next = self.first + len(sites)
            self._all.update(dict.fromkeys(range(self.first, Sites._next), self))
            self._recent.append(self)

    @classmethod
    def find(cls, number: int) -> tuple[str, Site] | None:
        owner = cls._all.get(number)
        return None if owner is None else (owner.kernel, owner.sites[number - owner.first])


def deliver(words: np.ndarray) -> None:
    """Print a log's messages, empty it, and raise its error. No kernel may be writing to it."""
    header, printed = words[:HEADER].copy(), int(words[_PRINTED])
    messages = words[HEADER : HEADER + printed].copy()
    words[: HEADER + printed] = 0
    if printed:
        print("".join(_messages(messages)), end="")
    if header[_ERROR]:
        raise _error(header)
    if printed > len(messages):
        warnings.warn(
            f"kernels printed more than {4 * WORDS:,} bytes between two waits; the rest is lost", stacklevel=2
        )


def _messages(words: np.ndarray) -> Iterator[str]:
    position = 0
    while position < len(words) and (found := Sites.find(int(words[position]))):
        position += 1
        values = []
        for dtype in found[1].dtypes:
            values.append(np.frombuffer(words, dtype, 1, 4 * position)[0])
            position += -(-dtype.itemsize // 4)
        yield found[1].text(iter(values))


def _error(header: np.ndarray) -> Exception:
    found = Sites.find(int(header[_ERROR]))
    if found is None:
        return LaunchError("a kernel that has since been deleted met an error")
    kernel, (text, dtypes, error, places) = found
    details = header[_DETAILS].view(np.int64)
    values = [np.frombuffer(detail.tobytes(), dtype, 1)[0] for detail, dtype in zip(details, dtypes, strict=False)]
    thread, block = (tuple(header[part].tolist()) for part in (_THREAD, _BLOCK))
    assert error is not None
    return error(describe(text(iter(values)), kernel, thread, block, places))


def describe(what: str, kernel: str, thread: tuple[int, ...], block: tuple[int, ...], places: tuple[Place, ...]) -> str:
    return located(what, f"in thread {thread} of block {block} of kernel {kernel!r}", places)


def located(what: str, where: str, places: tuple[Place, ...]) -> str:
    """Return an error's text, with the user's lines that led to it."""
    line = f" at line {places[-1].lineno}" if places else ""
    return "\n".join([f"{what}{line}, {where}", *map(str, places)])
