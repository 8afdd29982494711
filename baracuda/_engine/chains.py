"""Fusion that costs no planning: a temporary that one entry reads, element for element, is computed inside it.

That covers most of what one statement does, such as ``a[k:] -= b[k:] * c`` or a product with a vector.
"""

import time
from collections.abc import Callable, Sequence
from operator import itemgetter
from sys import is_finalizing
from typing import Any

from baracuda._backends.protocol import Backend, Direct
from baracuda._compiler.generic import Terms, fixed_scalars, terms_of
from baracuda._compiler.layout import MAX_CACHED, Layout, may_overlap
from baracuda._compiler.site import Kind, Site
from baracuda._engine.buffer import Buffer, Mark, TapeEntry, collector

_MAX_TERMS = 32
_BINDING_SECONDS = 2e-3  # a chain that takes longer than this to bind has been compiled
_SITE = itemgetter(0)
_MAP, _REDUCE = Kind.MAP, Kind.REDUCE

# The entries in the order of their terms; the terms; and the buffers, offsets, layouts and scalars that those take.
# The offsets begin with that of the last entry's output.
Chain = tuple[tuple[TapeEntry, ...], Terms, tuple[Buffer, ...], tuple[int, ...], tuple[Layout, ...], tuple[Any, ...]]


class ChainKernels:
    """A way to run each chain that has been met lately. ``spend`` is told the seconds that a compile took."""

    def __init__(self, backend: Backend, spend: Callable[[float], None]) -> None:
        self._backend = backend
        self._spend = spend
        self._directs: dict[tuple[Any, ...], Direct] = {}  # by a chain's terms and sites

    def clear(self) -> None:
        self._directs.clear()

    def direct(self, chain: Chain) -> Direct:
        members, terms, _, _, layouts, _ = chain
        key = (*terms, *map(_SITE, members))
        if (direct := self._directs.get(key)) is not None:
            return direct
        fixed: tuple[Any, ...] = ()
        for site in key[len(terms) :]:
            if site.terms[-1].fixes:
                fixed += fixed_scalars(site)
        start = time.perf_counter()
        direct = self._backend.direct(key[-1], (terms, layouts, fixed))
        assert direct is not None
        if (seconds := time.perf_counter() - start) > _BINDING_SECONDS:
            self._spend(seconds)
        if len(self._directs) >= MAX_CACHED:
            self._directs.clear()
        self._directs[key] = direct
        return direct


def find_chains(
    tape: list[TapeEntry], count: int, wanted: Sequence[Buffer], opaque: Callable[[Site], bool]
) -> list[Chain]:
    """Return the first ``count`` entries as chains, in an order in which they can run, less those that are unused."""
    entries = tape[:count]
    temporaries, unused = _temporaries(entries, tape, wanted)
    waiting: dict[Buffer, Chain] = {}
    unread = waiting.keys().isdisjoint
    chains: list[Chain] = []
    for entry in entries:
        site, out, inputs, offsets, scalars = entry
        if out in unused and site.fresh:
            continue
        terms = site.terms
        if terms is None:
            plain = site.kind is _REDUCE or (site.kind is _MAP and not site.detail)
            terms = site.terms = terms_of(site) if plain else ()
        if unread(inputs):
            link: Chain = (entry,), terms, inputs, offsets, site.layouts, scalars
        else:
            link = _absorb(entry, () if opaque(site) else terms, waiting, chains)
        if not site.fresh:
            if waiting:  # they may read what this overwrites
                chains += waiting.values()
                waiting.clear()
        elif out in temporaries and terms and terms[-1].inlines and len(link[1]) < _MAX_TERMS and not opaque(site):
            waiting[out] = link
            continue
        chains.append(link)
    chains += waiting.values()
    return chains


def _temporaries(
    entries: list[TapeEntry], tape: list[TapeEntry], wanted: Sequence[Buffer]
) -> tuple[set[Buffer], set[Buffer]]:
    """Of the outputs that no array can read, return those that one other entry uses, once; and the unused."""
    # As in a Signature, liveness is read before the rest of the tape.
    dead = [entry[1] for entry in entries if entry[1]() is None and entry[0].fresh]
    if collector.args[0] == "start" or is_finalizing():
        return set(), set()
    used = [*wanted, *wanted]
    for site, out, inputs, _, _ in tape[:]:
        used += inputs
        if not site.fresh:
            used.append(out)
    once, unused = set(), set(dead)
    for buffer in used:
        if buffer in unused:
            unused.remove(buffer)
            once.add(buffer)
        else:
            once.discard(buffer)
    return once, unused


def _absorb(entry: TapeEntry, own: Terms, waiting: dict[Buffer, Chain], chains: list[Chain]) -> Chain:
    """Return the chain that ends in ``entry``. The temporaries that it cannot compute join ``chains``."""
    site, out, inputs, starts, own_scalars = entry
    members: tuple[TapeEntry, ...] = ()
    terms: Terms = ()
    buffers: tuple[Buffer, ...] = ()
    layouts: tuple[Layout, ...] = ()
    scalars: tuple[Any, ...] = ()
    offsets = starts[:1]
    place = 0
    for layout in site.layouts:
        buffer = inputs[place]
        place += 1
        if buffer in waiting:
            link = waiting.pop(buffer)
            made = link[0][-1][0].out
            aligned = layout is made or (not made.shape and layout.dtype is made.dtype)
            if own and aligned and (site.fresh or _spares(link, out, starts[0], site.out)):
                members += link[0]
                terms += link[1]
                buffers += link[2]
                offsets += link[3][1:]
                layouts += link[4]
                scalars += link[5]
                continue
            chains.append(link)
        terms += (None,)
        buffers += (buffer,)
        offsets += (starts[place],)
        layouts += (layout,)
    return (*members, entry), terms + own[-1:], buffers, offsets, layouts, scalars + own_scalars


def _spares(link: Chain, out: Buffer, start: int, written: Layout) -> bool:
    """Whether each element of a view can be written while the chain is still computing the others."""
    if out.shared or out.note is Mark.BORROWED:
        return False
    if out in link[2]:
        for buffer, offset, layout in zip(link[2], link[3][1:], link[4], strict=True):
            same = offset == start and layout is written
            if buffer is out and not same and may_overlap(layout, offset, written, start):
                return False
    return True
