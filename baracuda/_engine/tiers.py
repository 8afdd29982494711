"""Whether a segment is worth planning and compiling, or should run on generic kernels."""

import enum
import time
from collections.abc import Sequence

from baracuda._compiler.site import Site
from baracuda._engine.drift import Drift

_MAX_SEEN = 4096
# Planning and compiling may take this many seconds at once, and beyond that this share of the time.
_ALLOWANCE = 30.0
_SHARE = 0.25
# Work with a loop this long draws on its own allowance, so that many small programs cannot starve it.
_HUGE = 1 << 20
# With no allowance left, work is fused once it has cost about as much unfused as a compile does.
_COMPILE_SECONDS = 0.1
_SECONDS_PER_ENTRY = 1e-5
# Planning takes this long for each entry, and as long as two more entries to begin.
_PLANNING_SECONDS = 4e-4
# An outline drifts once its plans that ran only once have taken as long as compiling the generic kernels would.
_MAX_WASTED_SECONDS = 0.2
# Even then, a segment is planned when it comes a third time, with so few others unplanned that all can be. That ends
# when such plans have wasted this many times as much.
_FEW = 12
_SECOND_CHANCES = 5
# A plan saves this long for each entry over chains, and this share of the time for each element.
_SAVED_PER_ENTRY = 4e-6
_SAVED_SHARE = 0.5
# Small work is planned the second time if it comes within this many segments, or has this many entries. Otherwise it
# may be an expression that has come again by chance, so it waits until it is familiar.
_RECENT = 32
_NO_COINCIDENCE = 24
_FAMILIAR_FROM = 4
_SCALED_FROM = 1 << 13  # elements


class Verdict(enum.Enum):
    """What a segment's sites say of it."""

    OPEN = "open"  # it is for ``should_fuse`` to decide
    FAMILIAR = "familiar"  # the same; but if it is not planned, it has come often enough to run as chains
    DRIFTING = "drifting"  # it should run as chains


class Tiers:
    """The choice never changes a result, so it may rest on history and on the clock.

    A segment's outline is its operations in order. A loop whose sizes or offsets change at every step gives ever new
    segments of one outline, which is said to drift. Each of those is planned only when that is sure to pay. Changing
    sizes show in the sites, and other changes only in the plans that are never used again.
    """

    def __init__(self, seconds_per_element: float) -> None:
        self._seconds_per_element = seconds_per_element
        self._seen: dict[int, tuple[int, int]] = {}  # how often, and when last
        self._asked = 0
        self._wasted: dict[int, float] = {}  # by outline
        self._credit = {False: _ALLOWANCE, True: _ALLOWANCE}
        self._updated = time.monotonic()
        self._drift = Drift()

    def judge(self, sites: list[Site]) -> Verdict:
        sighting = self._drift.see(sites)
        if sighting.count < _FAMILIAR_FROM and not sighting.patience:
            return Verdict.OPEN
        if self._credit[False] <= 0:  # chains must be compiled too
            return Verdict.OPEN
        saving = len(sites) * _SAVED_PER_ENTRY + sighting.work * self._seconds_per_element * _SAVED_SHARE
        if sighting.patience and sighting.count * saving < _planning_seconds(len(sites)):
            self._asked += 1  # what came before it is that much less recent
            return Verdict.DRIFTING
        return Verdict.FAMILIAR

    def spend(self, seconds: float) -> None:
        """Count the compiling of a chain."""
        self._earn()
        self._credit[False] -= seconds

    def should_fuse(self, key_hash: int, outline: int, works: list[int], at_once: bool) -> bool:
        """``works`` are the entries' loop lengths; ``at_once`` is the back end's view of the longest."""
        if len(self._seen) >= _MAX_SEEN:
            self._seen.clear()
        seen, last = self._seen.get(key_hash, (0, -_RECENT))
        seen += 1
        self._asked += 1
        self._seen[key_hash] = seen, self._asked
        self._earn()
        unfused = seen * (len(works) * _SECONDS_PER_ENTRY + sum(works) * self._seconds_per_element)
        if (wasted := self._wasted.get(outline, 0)) >= _MAX_WASTED_SECONDS:
            settled = seen >= 3 and self._asked - last <= _FEW and wasted < _SECOND_CHANCES * _MAX_WASTED_SECONDS
            promising = settled or unfused >= _planning_seconds(len(works))
        else:
            in_a_loop = self._asked - last <= _RECENT or len(works) >= _NO_COINCIDENCE
            promising = at_once or seen >= (2 if in_a_loop else _FAMILIAR_FROM)
        return (promising and self._credit[max(works) >= _HUGE] > 0) or unfused >= _COMPILE_SECONDS

    def _earn(self) -> None:
        now = time.monotonic()
        for account, credit in self._credit.items():
            self._credit[account] = min(_ALLOWANCE, credit + _SHARE * (now - self._updated))
        self._updated = now

    def charge(self, outline: int, works: list[int], seconds: float) -> None:
        """Count a new plan, which is a waste until ``refund``."""
        self._credit[max(works) >= _HUGE] -= seconds
        if len(self._wasted) >= _MAX_SEEN:
            self._wasted.clear()
        self._wasted[outline] = self._wasted.get(outline, 0) + _planning_seconds(len(works))

    def refund(self, outline: int, entries: int) -> None:
        """Note that a plan has been used again. What drifts stays so, or each rerun of its loop would plan more."""
        if wasted := self._wasted.get(outline):
            least = _MAX_WASTED_SECONDS if wasted >= _MAX_WASTED_SECONDS else 0
            self._wasted[outline] = max(least, wasted - _planning_seconds(entries))


def outline_of(sites: Sequence[Site], windows: int) -> int:
    """Large work has an outline for each fourfold size, so that a program is not blamed for its run at another."""
    scale = max([_SCALED_FROM, *[site.work for site in sites]]).bit_length() // 2
    return hash((windows, scale, *[id(site.op) for site in sites]))


def _planning_seconds(entries: int) -> float:
    return (entries + 2) * _PLANNING_SECONDS
