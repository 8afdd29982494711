"""The caches that are keyed by sizes: of layouts, of sites, and of what follows from those.

Each is a plain ``dict``, which its module reads by itself and fills through ``remember``. A journal of the latest
entries lets the engine take back what a long loop makes for sizes that may never come again. Python's collector would
otherwise spend up to half of the loop's time walking it.

Losing an entry costs time, and must never change a result. So threads may race here, and no lock is taken.
"""

from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")

# The bound on each cache. A loop whose slices change size fills a few entries at each step, and if it is run again and
# again, it is fastest when they are all still there.
MAX_CACHED = 1 << 15
# Such a loop keeps this many entries in all at once, so a short one is at full speed the second time. The rest go in
# batches.
_SPARED = 1 << 12
_BATCH = 1 << 7
_MAX_FORGOTTEN = 1 << 17

_journal: deque[dict[Any, Any]] = deque(maxlen=_SPARED)  # the cache of each entry that is not yet there to stay
new_layouts: deque[Hashable] = deque(maxlen=_SPARED)  # the parts of each layout among those
_forgotten: set[int] = set()  # hashes of such parts
_spared = False  # whether the loop under way has had its share


def remember(cache: dict[Any, Any], key: Any, value: _Value) -> _Value:
    """Add an entry for a key that the cache lacks, and return the value."""
    if len(cache) >= MAX_CACHED:
        cache.clear()
    cache[key] = value
    _journal.append(cache)
    return value


class Memo(dict[Any, _Value], Generic[_Value]):
    """Decorates a function, which is then used as ``function[a, b]``, or ``function[a,]``."""

    __slots__ = ("_function",)

    def __init__(self, function: Callable[..., _Value]) -> None:
        self._function = function

    def __missing__(self, key: tuple[Any, ...]) -> _Value:
        return remember(self, key, self._function(*key))


def keep(drifting: bool = False) -> None:
    """Let the entries so far stay. The engine calls this after work whose sizes hold still."""
    global _spared
    _spared = drifting
    _journal.clear()
    new_layouts.clear()


def forget_if_new() -> None:
    """Take back the latest entries, unless most of their layouts have been taken back before. For work that drifts."""
    if len(_journal) < (_BATCH if _spared else _SPARED):
        return
    layouts = set(map(hash, new_layouts.copy()))
    if _spared and 4 * len(layouts - _forgotten) > len(layouts):
        if len(_forgotten) >= _MAX_FORGOTTEN:
            _forgotten.clear()
        _forgotten.update(layouts)
        # A cache's last entry is its newest. It has fewer than are listed if it has been cleared meanwhile.
        deque(map(dict.popitem, filter(None, _journal.copy())), maxlen=0)
    keep(drifting=True)
