"""Whether a segment is worth planning and compiling, or should run entry by entry."""

import time

_MAX_SEEN = 4096
# Planning and compiling may take this many seconds at once, and beyond that this share of the time.
_ALLOWANCE = 30.0
_SHARE = 0.25
# Work with a loop this long draws on its own allowance, so that many small programs cannot starve it.
_HUGE = 1 << 20
# With no allowance left, work is fused once it has cost about as much unfused as a compile does.
_COMPILE_SECONDS = 0.1
_SECONDS_PER_ENTRY = 1e-5
_SECONDS_PER_ELEMENT = 1e-11


class Tiers:
    """The choice never changes a result, so it may rest on history and on the clock."""

    def __init__(self) -> None:
        self._seen: dict[int, int] = {}
        self._credit = {False: _ALLOWANCE, True: _ALLOWANCE}
        self._updated = time.monotonic()

    def should_fuse(self, key_hash: int, works: list[int], at_once: bool) -> bool:
        """``works`` are the entries' loop lengths; ``at_once`` is the back end's view of the longest."""
        if len(self._seen) >= _MAX_SEEN:
            self._seen.clear()
        seen = self._seen[key_hash] = self._seen.get(key_hash, 0) + 1
        now = time.monotonic()
        for account, credit in self._credit.items():
            self._credit[account] = min(_ALLOWANCE, credit + _SHARE * (now - self._updated))
        self._updated = now
        if (at_once or seen > 1) and self._credit[max(works) >= _HUGE] > 0:
            return True
        return seen * (len(works) * _SECONDS_PER_ENTRY + sum(works) * _SECONDS_PER_ELEMENT) >= _COMPILE_SECONDS

    def charge(self, works: list[int], seconds: float) -> None:
        self._credit[max(works) >= _HUGE] -= seconds
