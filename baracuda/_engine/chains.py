"""Fusion that costs no planning: a temporary that one entry reads, element for element, is computed inside it.

That covers most of what one statement does, such as ``a[k:] -= b[k:] * c`` or a product with a vector.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import compress, repeat
from operator import call, iadd, is_not, itemgetter
from sys import is_finalizing

from baracuda._compiler.generic import Terms, terms_of
from baracuda._compiler.layout import Layout, may_overlap
from baracuda._compiler.site import Kind, Site
from baracuda._engine.buffer import Buffer, Mark, TapeEntry, collector

_MAX_TERMS = 32
_OUTPUT, _INPUTS = itemgetter(1), itemgetter(2)
_MAP, _REDUCE = Kind.MAP, Kind.REDUCE
_LOAD = (None,)

# The entries in the order of their terms, and the terms. A lone entry that cannot be in a chain has none.
Chain = tuple[tuple[TapeEntry, ...], Terms]


def alone(entry: TapeEntry) -> Chain:
    terms = entry[0].terms
    return (entry,), _note_terms(entry[0]) if terms is None else terms


def _note_terms(site: Site) -> Terms:
    plain = site.kind is _REDUCE or (site.kind is _MAP and not site.detail)
    site.terms = terms_of(site) if plain else ()
    return site.terms


def find_chains(
    tape: list[TapeEntry], count: int, wanted: Sequence[Buffer], opaque: Callable[[Site], bool] | None
) -> list[Chain]:
    """Return the first ``count`` entries as chains, in an order in which they can run, less those that are unused.

    ``opaque`` is the target's, or None if no map or reduction is.
    """
    entries = tape[:count]
    mentions = _mentions(entries, tape, wanted)
    waiting: dict[Buffer, Chain] = {}
    unread = waiting.keys().isdisjoint
    chains: list[Chain] = []
    for entry in entries:
        site, out, inputs, offsets, _ = entry
        readers = mentions[out] - 1 if site.fresh else None
        if readers == 0:
            continue
        terms = site.terms
        if terms is None:
            terms = _note_terms(site)
        if opaque is not None and opaque(site):
            terms = ()
        if unread(inputs):
            link: Chain = (entry,), terms
        else:
            members: tuple[TapeEntry, ...] = ()
            own, terms = terms[-1:], ()
            place = 0
            for buffer in inputs:
                if buffer in waiting:
                    link = waiting.pop(buffer)
                    made, layout = link[0][-1][0].out, site.reads[place]
                    aligned = layout is made and made.shape == site.shape if made.shape else layout.dtype is made.dtype
                    if own and aligned and (site.fresh or _spares(link[0], out, offsets[0], site.out)):
                        members += link[0]
                        terms += link[1]
                    else:
                        chains.append(link)
                        terms += _LOAD
                else:
                    terms += _LOAD
                place += 1  # noqa: SIM113 (this is faster)
            terms = own and terms + own
            link = members + (entry,), terms  # noqa: RUF005 (unpacking takes twice as long)
        if readers == 1 and terms and terms[-1].inlines and len(terms) < _MAX_TERMS:
            waiting[out] = link
            continue
        if waiting and not site.fresh:  # they may read what this overwrites
            chains += waiting.values()
            waiting.clear()
        chains.append(link)
    chains += waiting.values()
    return chains


def _mentions(entries: list[TapeEntry], tape: list[TapeEntry], wanted: Sequence[Buffer]) -> Counter[Buffer]:
    """Count how often the tape names each buffer. One that is wanted, or that an array can read, gets two more."""
    # As in a Signature, liveness is read before the rest of the tape.
    outputs = list(map(_OUTPUT, entries))
    live = [*wanted, *compress(outputs, map(is_not, map(call, outputs), repeat(None)))]
    if collector.args[0] == "start" or is_finalizing():
        live = outputs
    whole = tape[:]
    return Counter(reduce(iadd, map(_INPUTS, whole), [*live, *live, *map(_OUTPUT, whole)]))


def _spares(members: tuple[TapeEntry, ...], out: Buffer, start: int, written: Layout) -> bool:
    """Whether each element of a view can be written while these entries are still computing the others."""
    if out.shared or out.note is Mark.BORROWED:
        return False
    for site, _, inputs, offsets, _ in members:
        if out in inputs:
            for place, layout in enumerate(site.reads):
                if inputs[place] is out:
                    offset = offsets[place + 1]
                    if (offset != start or layout is not written) and may_overlap(layout, offset, written, start):
                        return False
    return True
