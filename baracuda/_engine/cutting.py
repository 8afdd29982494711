"""Where to cut a full tape, so that a loop gives the same segment every time, and little is stored just for the cut."""

from itertools import accumulate
from operator import attrgetter, itemgetter
from typing import Any

from baracuda._compiler import liveness
from baracuda._compiler.overwriting import MAX_PARTS
from baracuda._compiler.site import Site
from baracuda._engine.buffer import Buffer, TapeEntry

_MAX_REMEMBERED = 256
_DRIFTING_SIZES = 16  # more than the levels of a grid have
_SITE, _OP, _WORK = itemgetter(0), attrgetter("op"), attrgetter("work")


class Cutter:
    def __init__(self) -> None:
        self._known: dict[tuple[Site, ...], int] = {}

    def cut(self, tape: list[TapeEntry], opening: int) -> int:
        """Return how many entries to run. A loop's next round starts where that many opening entries come again."""
        entries = tape[:]
        sites = list(map(_SITE, entries))
        key = tuple(sites)
        if known := self._known.get(key):
            return known
        ops = list(map(_OP, sites))
        count = _recurrence(sites, opening)
        # A loop whose sizes change has new sites in each round, but the same operations, and so the same kernels.
        if not count and (count := _recurrence(ops, opening)) and _drifts(sites):
            return count
        count = count or _landmark(ops, opening)
        if any(site.work >= liveness.PARK_FROM for site in sites):
            crossing = _crossing_bytes(entries)
            places = range(len(entries) - opening, len(entries) // 3, -1)
            best = min(places, key=crossing.__getitem__, default=count)
            count = best if crossing[best] < crossing[count] else count
        if len(self._known) >= _MAX_REMEMBERED:
            self._known.clear()
        self._known[key] = count
        return count


def _drifts(sites: list[Site]) -> bool:
    return len(set(sites)) > len(sites) // 2 or len(set(map(_WORK, sites))) >= _DRIFTING_SIZES


def _crossing_bytes(entries: list[TapeEntry]) -> list[int]:
    """Return, for a cut before each entry, the bytes of the values that are made before it and needed after."""
    made: dict[Buffer, int] = {}
    needed: dict[Buffer, int] = {}
    changes = [0] * (len(entries) + 2)
    parts: dict[Buffer, tuple[int, int]] = {}  # the latest update of a small part of each, and its offset
    for place, (site, out, inputs, offsets, _) in enumerate(entries):
        for buffer in (out, *inputs):
            needed[buffer] = place
        if site.fresh:
            made[out] = place
        elif 2 * site.out.nbytes <= out.layout.nbytes <= MAX_PARTS * site.out.nbytes:
            # Planes that are replaced one after another should stay together.
            before, offset = parts.get(out, (place, 0))
            if offset <= offsets[0]:
                changes[before + 1] += out.layout.nbytes
                changes[place + 1] -= out.layout.nbytes
            parts[out] = place, offsets[0]
    for buffer, place in made.items():
        # Of the values that are alive, the latest may yet be used. Older ones are more likely a loop's history.
        end = len(entries) if 3 * place > 2 * len(entries) and buffer() is not None else needed[buffer]
        changes[place + 1] += buffer.layout.nbytes
        changes[end + 1] -= buffer.layout.nbytes
    return list(accumulate(changes))


def _recurrence(items: list[Any], length: int) -> int:
    """Return the last place at which the opening items come again, or 0 if none is worth a flush."""
    opening = items[:length]
    for start in range(len(items) - length, len(items) // 4, -1):
        if items[start] is opening[0] and items[start : start + length] == opening:
            return start
    return 0


def _landmark(ops: list[Any], length: int) -> int:
    """Return a place that the operations after it single out.

    A loop whose body outruns the tape is then cut at the same few places in each round, wherever the tape began.
    """
    names = [getattr(op, "name", "") for op in ops]
    places = range(len(ops) - length, len(ops) // 2, -1)
    return min(places, key=lambda start: names[start : start + length], default=len(ops))
