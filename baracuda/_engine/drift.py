"""Recognizing a loop whose sizes change at every step, such as one over ``a[k:, k:]``, from its sites alone."""

from collections import Counter
from itertools import pairwise
from operator import attrgetter
from typing import Any

from baracuda._compiler.site import Site

_MAX_SEGMENTS = 1 << 15
_MAX_OUTLINES = 1024
# In one segment, a loop shows as few pairs of operations for its length, with one operation at many similar sizes.
_ENTRIES_PER_PAIR = 4
_SIZES_IN_A_SEGMENT = 8
_SIZES_IN_AN_OCTAVE = 5  # the levels of a grid have fewer
# Across segments, it shows as this many of one outline in a row, each with a size that the one before lacked.
_STREAK = 4
_STREAK_GAP = 16  # in flushes
# A segment that comes again within this many drifting ones may be where a loop has settled, or a short program rerun.
_SOON = 4
_LEAST_PATIENCE = 2
# Generic kernels can be several times slower than planned ones. With this many elements for each entry, and as many
# for two more, that matters beside the cost of planning. Such work has the least patience, and may come again later.
_LARGE = 1 << 20
_SOON_IF_LARGE = 12

_OP, _WORK = attrgetter("op"), attrgetter("work")

_Outline = frozenset[tuple[Any, Any]]  # the pairs of operations that follow one another


class Sighting:
    """What is known of one sequence of sites."""

    __slots__ = ("count", "patience", "soon", "turn", "work")

    def __init__(self, works: list[int], patience: int) -> None:
        self.work = sum(works)
        large = self.work >= _LARGE * (len(works) + 2)
        # It drifts until it has come again soon this many times.
        self.patience = min(patience, _LEAST_PATIENCE) if large else patience
        self.soon = _SOON_IF_LARGE if large else _SOON
        self.count = self.turn = 0


class Drift:
    def __init__(self) -> None:
        self._flushes = 0
        self._turns = 0  # the flushes that have drifted
        self._sightings: dict[int, Sighting] = {}
        # Its length, last flush and last sizes; and until it is long enough to drift, its segments.
        self._streaks: dict[_Outline, tuple[int, int, set[int], tuple[Sighting, ...]]] = {}
        self._previous: _Outline = frozenset()  # of the last new segment, if that held a loop

    def see(self, sites: list[Site]) -> Sighting:
        self._flushes += 1
        works = list(map(_WORK, sites))
        key = hash((*sites, *works))  # a site that has been forgotten may pass its identity on to another
        sighting = self._sightings.get(key)
        if sighting is None:
            if len(self._sightings) >= _MAX_SEGMENTS:
                self._sightings.clear()
            sighting = self._sightings[key] = self._sight(list(map(_OP, sites)), works)
        elif sighting.patience and self._turns - sighting.turn < sighting.soon:
            sighting.patience -= 1
        sighting.count += 1
        if sighting.patience:
            sighting.turn = self._turns = self._turns + 1
        return sighting

    def _sight(self, ops: list[Any], works: list[int]) -> Sighting:
        """Judge a new segment. The longer a loop has drifted, the slower it is to settle."""
        outline = frozenset(pairwise([*ops, ops[0]]))
        previous, self._previous = self._previous, frozenset()
        sizes = set(works)
        looping = len(sizes) >= _SIZES_IN_A_SEGMENT and len(ops) >= _ENTRIES_PER_PAIR * len(outline)
        if looping and (outline == previous or _has_similar_sizes(ops, works)):
            self._previous = outline
            return Sighting(works, _LEAST_PATIENCE)
        if previous and 2 * len(outline & previous) > len(outline):
            return Sighting(works, _LEAST_PATIENCE)  # the last steps of that loop

        length, flush, before, opening = self._streaks.get(outline) or (0, 0, sizes, ())
        if self._flushes - flush > _STREAK_GAP or not max(before) < 2 * max(sizes) + 16 < 4 * max(before) + 48:
            length, opening = 0, ()
        length += not length or not sizes <= before
        if len(self._streaks) >= _MAX_OUTLINES:
            self._streaks.clear()
        sighting = Sighting(works, length if length >= _STREAK else 0)
        if length < _STREAK:
            opening = (*opening[-_STREAK:], sighting)
        elif opening:
            for each in opening:  # or they would be planned when the loop is run again
                if each.count == 1 and each.soon == _SOON:
                    each.patience, each.turn = _STREAK, self._turns
            opening = ()
        self._streaks[outline] = length, self._flushes, sizes, opening
        return sighting


def _has_similar_sizes(ops: list[Any], works: list[int]) -> bool:
    distinct = set(zip(ops, works, strict=True))
    counts = Counter([op for op, _ in distinct])
    octaves = Counter([(op, work.bit_length()) for op, work in distinct])
    return any(n >= _SIZES_IN_AN_OCTAVE and counts[op] >= _SIZES_IN_A_SEGMENT for (op, _), n in octaves.items())
