"""One plan for all the rounds of a loop whose views move, as ``x - x[i]`` and ``d[:, k] + d[k]`` do.

When segments differ only in their offsets, the views of a buffer that have moved together form a window. The key then
counts their offsets from the window's base, which is an argument of the launch. The planner takes a window to overlap
everything else in its buffer.
"""

from collections import Counter
from typing import Any

from baracuda._compiler.segment import ALIGNMENT, WINDOW, Segment
from baracuda._engine.signature import Signature

_MAX_LOOPS = 256
_MAX_LESSONS = 2
# Views that only go round this few places get a plan for each, which may fuse more, once they have come this often.
_FEW_PLACES = 8
_PROMOTE_FROM = 16
# A pending value must be stored if a window is on it. It may be this large, or as large as something that is stored.
_MAX_STORED_BYTES = 1 << 20


class _Loop:
    def __init__(self, offsets: tuple[int, ...]) -> None:
        self.offsets = offsets  # the latest that were compared
        self.windows = [0] * len(offsets)  # each view's number; 0 if it has never moved
        self.firsts: list[int] = []  # each window's first view
        self.visits: Counter[tuple[int, ...]] = Counter()
        self.refused = False
        self.hindering = True  # whether a plan that knew the places might fuse more
        self.lessons = 0

    def learn(self, segment: Segment, offsets: tuple[int, ...]) -> None:
        """Divide the windows, so that the views of each have all moved equally.

        Views that keep coming apart, as in nested loops, get a window for each place.
        """
        views = [view for entry in segment.entries() for view in (entry.out, *entry.reads)]
        numbers: dict[tuple[int, ...], int] = {}
        self.firsts = []
        apart = self.lessons >= _MAX_LESSONS
        known = max(self.windows)
        for place, (view, now, before) in enumerate(zip(views, offsets, self.offsets, strict=True)):
            if self.windows[place] or now != before:
                kind = view.buffer, self.windows[place], now - before, now if apart else 0
                number = numbers.setdefault(kind, len(numbers) + 1)
                self.windows[place] = number
                if number > len(self.firsts):
                    self.firsts.append(place)
        self.offsets = offsets
        self.lessons += len(numbers) > known

        stored = {each.number: each.layout.nbytes for each in segment.existing if each.alignment is not None}
        made = {out: site.out.nbytes for site, out in zip(segment.sites, segment.outputs, strict=True) if site.fresh}
        most = max([_MAX_STORED_BYTES, *stored.values()])
        self.refused = any(buffer not in stored and made.get(buffer, most + 1) > most for buffer, *_ in numbers)
        parts = Counter(buffer for buffer, _ in set(zip([view.buffer for view in views], self.windows, strict=True)))
        written = set(segment.outputs)
        self.hindering = any(each not in stored or (each in written and parts[each] > 1) for each, *_ in numbers)

    def relative(self, offsets: tuple[int, ...]) -> tuple[tuple[int, ...], list[int]]:
        """Return the offsets as a key has them, and each window's base."""
        bases = [0, *(offsets[first] - offsets[first] % ALIGNMENT for first in self.firsts)]
        shifts = [number * WINDOW - base for number, base in enumerate(bases)]
        return tuple([offset + shifts[number] for offset, number in zip(offsets, self.windows, strict=True)]), bases


class Windows:
    def __init__(self) -> None:
        self._loops: dict[int, _Loop] = {}  # by the hash of a key without its offsets

    def loosen(self, signature: Signature, *planned: dict[Any, Any], promoting: bool = True) -> bool:
        """Give windows to a signature whose key has no plan, if segments like it have had other offsets.

        Return whether it was left without them only because its place has earned a plan.
        """
        key = signature.key
        before, after = key[:3], key[4:]
        offsets = key[3] or (0,) * (len(key[1]) + len(key[2]))
        outline = hash((before, after))
        loop = self._loops.get(outline)
        if loop is None or len(loop.offsets) != len(offsets):
            if len(self._loops) >= _MAX_LOOPS:
                self._loops.clear()
            self._loops[outline] = _Loop(offsets)
            return False
        if promoting and loop.hindering and len(loop.visits) <= _FEW_PLACES:
            loop.visits[offsets] += 1
            if loop.visits[offsets] > _PROMOTE_FROM:
                return True
        if loop.refused:
            return False
        relative, bases = loop.relative(offsets)
        if not loop.firsts or not any((*before, relative, *after) in each for each in planned):
            # Offsets that differ by less are the few alignments of views that the signature has followed already.
            if any(abs(now - then) >= ALIGNMENT for now, then in zip(offsets, loop.offsets, strict=True)):
                loop.learn(signature.segment(), offsets)
            if loop.refused or not loop.firsts:
                return False
            relative, bases = loop.relative(offsets)
        signature.key, signature.windows = (*before, relative, *after), bases
        signature.provisional = loop.hindering and len(loop.visits) <= _FEW_PLACES
        return False
