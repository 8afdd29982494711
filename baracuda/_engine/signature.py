"""From tape entries to the key under which their plan is cached.

``unrolling`` tests a tape against one key without making another, so what is added to a key must be added there.
"""

from collections.abc import Sequence
from itertools import chain, repeat
from operator import call, is_not
from sys import is_finalizing
from typing import Any

from baracuda._compiler.segment import ALIGNMENT, Demand, Existing, Segment
from baracuda._engine.buffer import Buffer, Failure, Mark, TapeEntry, collector

_flatten = chain.from_iterable


class Signature:
    """A segment's key, with the buffers and scalars that the key leaves out."""

    __slots__ = ("bases", "buffers", "entries", "irregular", "key", "provisional", "scalars", "windows")

    def __init__(
        self, entries: list[TapeEntry], tape: list[TapeEntry], wanted: Sequence[Buffer], demand: Demand
    ) -> None:
        """``entries`` are the first of ``tape``, to which other threads may be adding."""
        sites, outputs, inputs, offsets, scalars = zip(*entries, strict=True)
        flat_inputs = tuple(_flatten(inputs))
        self.entries = entries
        self.scalars: list[Any] = list(_flatten(scalars))
        self.buffers = buffers = list(dict.fromkeys(flat_inputs + outputs))
        numbers = dict(zip(buffers, range(len(buffers)), strict=True))
        number = numbers.__getitem__

        # Liveness is read first: whatever is recorded after the tape is read had its arrays alive until then.
        live = list(map(is_not, map(call, buffers), repeat(None)))
        if collector.args[0] == "start" or is_finalizing():
            live = [True] * len(live)
        for later in tape[len(entries) :]:
            for buffer in (later[1], *later[2]):
                if buffer in numbers:
                    live[numbers[buffer]] = True

        self.windows: Sequence[int] = ()  # their bases, if the key has been given any
        self.provisional = False  # whether its views may yet get plans for their places, instead of windows
        self.bases: dict[Buffer, int] = {}
        flat_offsets = tuple(_flatten(offsets))
        flat_offsets = self._rebase() if any(flat_offsets) else ()

        self.irregular = False  # whether some buffer has failed
        existing = []
        for buffer in [each for each in buffers if each.block is not None or each.note is not None]:
            block, note = buffer.block, buffer.note
            if note is not None and type(note) is not Mark:
                if type(note) is not Failure:
                    continue  # a recipe, in a preview that has its entries
                self.irregular = True
            alignment = None if block is None else block.ptr % ALIGNMENT
            pinned = buffer.shared > 0 or note is Mark.BORROWED or note is Mark.CAPTURED
            existing.append((number(buffer), buffer.layout, alignment, pinned, self.bases.get(buffer, -1) >= 0))

        self.key: tuple[Any, ...] = (
            sites,
            tuple(map(number, outputs)),
            tuple(map(number, flat_inputs)),
            flat_offsets,
            tuple(existing),
            tuple(live),
            tuple([numbers[each] for each in wanted if each in numbers]),
            demand,
        )

    @classmethod
    def of_one(cls, entry: TapeEntry) -> "Signature":
        """Return the signature of an entry that runs alone, with all of its buffers taken to be live."""
        return cls([entry], [entry, entry], (entry[1],), Demand.ALL)

    def _rebase(self) -> tuple[int, ...]:
        """Count offsets in a stored buffer from its first view if all are small, so that a loop over rows repeats."""
        bases = self.bases
        views = []
        for site, out, inputs, offsets, _ in self.entries:
            for buffer, offset, layout in zip((out, *inputs), offsets, (site.out, *site.layouts), strict=True):
                if buffer.block is None or 2 * layout.nbytes >= buffer.layout.nbytes:
                    bases[buffer] = -1
                elif buffer not in bases:
                    bases[buffer] = offset - offset % ALIGNMENT
                views.append((buffer, offset))
        return tuple([offset - base if (base := bases[buffer]) > 0 else offset for buffer, offset in views])

    def segment(self) -> Segment:
        segment = Segment(*self.key)
        return segment._replace(existing=tuple(Existing(*each) for each in segment.existing))
