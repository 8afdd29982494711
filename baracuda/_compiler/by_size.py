"""The caches that are keyed by sizes: of layouts, of sites, and of what follows from those.

Each is a plain ``dict``, which its module reads by itself and fills through ``remember``. A journal of the latest
entries lets the engine take back what a long loop makes for sizes that may never come again. Python's collector would
otherwise spend up to half of the loop's time walking it.

Losing an entry costs time, and must never change a result. So threads may race here, and no lock is taken.
"""

import itertools
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")

# The bound on each cache. A loop whose slices change size fills a few entries at each step, and if it is run again and
# again, it is fastest when they are all still there.
MAX_CACHED = 1 << 15
# The bound on all of them, which a loop of many kinds of step would otherwise go on filling, one after another.
MAX_IN_ALL = 1 << 17
_COUNTED_EVERY = 1 << 10  # entries of one cache
# Such a loop keeps this many entries in all at once, so a short one is at full speed the second time. The rest are
# judged in batches.
_SPARED = 1 << 12
_BATCH = 1 << 7
_MAX_FORGOTTEN = 1 << 16

_journal: deque[dict[Any, Any]] = deque(maxlen=_SPARED)  # the cache of each entry that is not yet there to stay
new_layouts: deque[Hashable] = deque(maxlen=_SPARED)  # the parts of each layout among those
_forgotten: set[int] = set()  # the hashes of those that have been taken back
_forgotten_again: set[int] = set()
_large: dict[int, dict[Any, Any]] = {}  # by its id, each cache that has been counted
_turns = itertools.count()
_spared = False  # whether the loop under way has had its share


def remember(cache: dict[Any, Any], key: Any, value: _Value) -> _Value:
    """Add an entry for a key that the cache lacks, and return the value."""
    if (length := len(cache)) >= MAX_CACHED:
        cache.clear()
    elif length and not length % _COUNTED_EVERY:
        _count(cache)
    cache[key] = value
    _journal.append(cache)
    return value


def _count(cache: dict[Any, Any]) -> None:
    _large[id(cache)] = cache
    caches = list(_large.values())
    if sum(map(len, caches)) >= MAX_IN_ALL:
        _large.clear()
        for each in caches:
            each.clear()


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
    """Take back the latest entries of work that drifts, unless most of their layouts have been taken back before.

    A loop's second run keeps every other batch, and its third the rest, so that neither bears all of the collecting.
    """
    if len(_journal) < (_BATCH if _spared else _SPARED):
        return
    layouts = set(map(hash, new_layouts.copy()))
    if _spared and not _mostly_in(layouts, _forgotten_again):
        if not _mostly_in(layouts, _forgotten):
            _take_back(layouts, _forgotten)
        elif next(_turns) % 2:
            _take_back(layouts, _forgotten_again)
    keep(drifting=True)


def _mostly_in(layouts: set[int], known: set[int]) -> bool:
    return 4 * len(layouts - known) <= len(layouts)


def _take_back(layouts: set[int], known: set[int]) -> None:
    if len(known) >= _MAX_FORGOTTEN:
        known.clear()
    known |= layouts
    # A cache's last entry is its newest. It has fewer than are listed if it has been cleared meanwhile.
    deque(map(dict.popitem, filter(None, _journal.copy())), maxlen=0)
