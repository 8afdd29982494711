"""What a kernel's source may assume of its addresses, and how neighbouring elements therefore move together.

Accesses that are a few rows or elements apart in one array (the slices of a stencil, the columns of a table) are all
addressed from one binding. A thread then loads each element once, and joins its stores.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from baracuda._compiler.kernel import Kernel, Number, Role, Structure
from baracuda._compiler.target import ROW_END

PACK_BYTES = 16
Access = tuple[int, int]  # a binding and an index node
# Stands for a binding, where positions come in aligned runs as the elements of an array would.
POSITIONS = -1
_MOST_SHARED = 4
# Stands for a variable: the number of the round, in loops that an access walks through as if they were one.
FLAT = -1
# A distance between accesses goes into the source, so a loop over lags must soon be out of reach.
_PAIR_REACH = 2
_FAMILY_REACH = 8
# An index from the root exceeds the kernel's own by the distance, which must not take it past 32 bits.
_SHORT_DISTANCE = 1 << 22
_SHORT_REACH = 1 << 30
_UNALIGNED_BYTES = 64


class Term(NamedTuple):
    argument: int
    coefficient: Number
    shift: int = 0  # added to the argument


class Packing(NamedTuple):
    """The address is the root binding's, plus the constant, the terms and the offset, in elements."""

    root: int
    constant: Number
    terms: tuple[Term, ...]
    offset: int = 0
    # Without the offset, and without the terms whose coefficients are in the source, it is ``phase`` modulo ``width``.
    width: int = 1
    phase: int = 0

    def step(self, structure: Structure, variable: int) -> int | None:
        """Return how far the address moves with a variable, if the source knows."""
        step: Number = 0
        for argument, coefficient, _ in self.terms:
            if argument == variable:
                step = coefficient
            elif argument != FLAT and variable in structure.nodes[argument].variables:
                return None
        return step if isinstance(step, int) else None


Packs = tuple[tuple[Access, Packing], ...]


class Lead(NamedTuple):
    """Where runs along a variable begin, so that one store is aligned: at ``head`` less the skew, modulo the period."""

    variable: int
    head: int = 0
    period: int = 1
    skew: tuple[Term, ...] = ()
    sign: int = 1  # of the skew


def accesses(structure: Structure) -> list[Access]:
    loads = [(node.detail, node.arguments[0]) for node in structure.nodes if node.role is Role.LOAD]
    return loads + [(store.binding, store.index) for store in structure.stores]


def _shared_positions(structure: Structure) -> list[Access]:
    nodes = structure.nodes
    firsts = [nodes[node.arguments[0]] for node in nodes if node.role is Role.APPLY and node.detail.share > 1]
    return [(POSITIONS, node.arguments[0]) for node in firsts if node.role is Role.POSITION]


def find_packs(kernel: Kernel) -> dict[Access, Packing]:
    """A generic kernel, which serves any addresses, has none."""
    return align(kernel, describe(kernel)) if kernel.alignments else {}


def straighten(kernel: Kernel, variable: int) -> tuple[dict[int, int], range]:
    """Return the indices that wrap or clamp a variable near its ends, what each adds to it elsewhere, and where."""
    nodes = kernel.structure.nodes
    shifts, start, stop = {}, 0, kernel.extent(variable)
    for number, node in enumerate(nodes):
        if node.role in (Role.WRAP, Role.CLAMP) and (moved := nodes[node.arguments[0]]).arguments == (variable,):
            shift, length = kernel.value(moved.detail[0]), kernel.value(node.detail)
            shift -= length if node.role is Role.WRAP and 2 * shift > length else 0
            if moved.detail[1] == 1 and abs(shift) <= ROW_END and length - shift >= kernel.extent(variable) - ROW_END:
                shifts[number], start, stop = shift, max(start, -shift), min(stop, length - shift)
    return shifts, range(start, stop)


def describe(kernel: Kernel, flat: Sequence[int] = (), straight: dict[int, int] | None = None) -> dict[Access, Packing]:
    """Return each access's address, with nothing yet said of its alignment.

    FLAT counts the rounds of ``flat``. ``straight`` is from ``straighten``, for places that keep to its range.
    """
    structure, nodes = kernel.structure, kernel.structure.nodes
    packs = {}
    for binding, index in accesses(structure) + _shared_positions(structure):
        constant, *coefficients = nodes[index].detail
        terms = dict(zip(nodes[index].arguments, coefficients, strict=True))
        offset = 0
        for bent, shift in (straight or {}).items():
            (variable,) = nodes[bent].variables
            if isinstance(terms.get(bent), int) and variable not in terms:
                terms[variable] = terms.pop(bent)
                offset += terms[variable] * shift
        if len(flat) > 1 and isinstance(step := terms.get(flat[-1]), int):
            strides = (step * kernel.extent(*flat[number + 1 :]) for number in range(len(flat)))
            if all(kernel.value(terms.get(each, 0)) == stride for each, stride in zip(flat, strides, strict=True)):
                terms = {each: terms[each] for each in terms if each not in flat} | {FLAT: step}
        packs[binding, index] = Packing(binding, constant, tuple(Term(*each) for each in sorted(terms.items())), offset)
    if kernel.origins:
        _relate(kernel, packs)
    return packs


def _relate(kernel: Kernel, packs: dict[Access, Packing]) -> None:
    """Address each access from the middle one of those that walk through its array in the same way, if it is near."""
    families: dict[object, list[Access]] = {}
    for access, (binding, constant, terms, _, _, _) in packs.items():
        if binding != POSITIONS:
            key = kernel.origins[binding][0], kernel.structure.bindings[binding], constant, terms
            families.setdefault(key, []).append(access)
    for members in families.values():
        bindings = sorted({binding for binding, _ in members}, key=lambda binding: kernel.origins[binding][1])
        reach = _PAIR_REACH if len(bindings) == 2 else _FAMILY_REACH
        root = bindings[(len(bindings) - 1) // 2]
        for access in members if len(bindings) > 1 else ():
            distance, rest = divmod(
                kernel.origins[access[0]][1] - kernel.origins[root][1], kernel.structure.bindings[root].itemsize
            )
            if not rest and abs(distance) <= (kernel.reach if kernel.reach < _SHORT_REACH else _SHORT_DISTANCE):
                packs[access] = _moved(kernel, packs[access], root, distance, reach)


def _moved(kernel: Kernel, packing: Packing, root: int, distance: int, reach: int) -> Packing:
    shifts = {}
    for argument, coefficient, _ in sorted(packing.terms, key=lambda term: -abs(kernel.value(term.coefficient))):
        if not isinstance(coefficient, int) and kernel.structure.nodes[argument].role is Role.VARIABLE:
            shifts[argument] = round(distance / kernel.value(coefficient))
            distance -= shifts[argument] * kernel.value(coefficient)
    steps = [abs(term.coefficient) for term in packing.terms if isinstance(term.coefficient, int)]
    if abs(distance) > max([reach, *steps]) or any(abs(shift) > reach for shift in shifts.values()):
        return packing
    terms = tuple(term._replace(shift=shifts.get(term.argument, 0)) for term in packing.terms)
    return Packing(root, packing.constant, terms, packing.offset + distance)


def _itemsize(kernel: Kernel, packing: Packing) -> int:
    return PACK_BYTES // _MOST_SHARED if packing.root == POSITIONS else kernel.structure.bindings[packing.root].itemsize


def _address(kernel: Kernel, packing: Packing) -> int:
    """Return the address, modulo a pack's bytes, where every argument is zero. It leaves out the offset."""
    elements = kernel.value(packing.constant) + sum(kernel.value(each) * shift for _, each, shift in packing.terms)
    return elements * _itemsize(kernel, packing) + (0 if packing.root == POSITIONS else kernel.alignments[packing.root])


def lead_for(kernel: Kernel, packing: Packing, variable: int, lanes: int) -> Lead:
    """Return where runs must begin for this store to be aligned."""
    step, itemsize = packing.step(kernel.structure, variable), _itemsize(kernel, packing)
    first, rest = divmod(_address(kernel, packing), itemsize)
    if step not in (1, -1) or rest:
        return Lead(variable)
    period, first = min(lanes, PACK_BYTES // itemsize), first + packing.offset
    skew = tuple(
        each for each in packing.terms if each.argument != variable and kernel.value(each.coefficient) % period
    )
    return Lead(variable, (-first if step == 1 else first + 1) % period, period, skew, step)


def align(kernel: Kernel, packs: dict[Access, Packing], lead: Lead | None = None) -> dict[Access, Packing]:
    """Return the accesses with their alignments, given where runs begin."""
    aligned = {}
    # Where there are several accesses to share a pack, or they are spread through it, it pays to know their phase.
    shared = {packing.root for (binding, _), packing in packs.items() if packing.root != binding or packing.offset}
    for access, packing in packs.items():
        itemsize, address = _itemsize(kernel, packing), _address(kernel, packing)
        strides = {each: kernel.value(stride) for each, stride, _ in packing.terms if not isinstance(stride, int)}
        steps = {each: step for each, step, _ in packing.terms if isinstance(step, int)}
        bits = PACK_BYTES
        if lead and (step := steps.get(lead.variable, 0)):
            address += step * lead.head * itemsize
            bits |= step * lead.period * itemsize if lead.period > 1 else 0
            for argument, coefficient, _ in lead.skew:
                own = strides.get(argument, steps.get(argument, 0))
                strides[argument] = own - step * lead.sign * kernel.value(coefficient)
        for stride in strides.values():
            bits |= stride * itemsize
        if address % itemsize:
            bits |= itemsize
        elif packing.root not in shared and all(abs(step) == 1 for step in steps.values()):
            backwards = address + itemsize if -1 in steps.values() else address
            bits |= backwards
        width = (bits & -bits) // itemsize
        aligned[access] = packing._replace(width=width, phase=address // itemsize % width)
    return aligned


class Move(NamedTuple):
    first: int
    count: int  # type: ignore[assignment]
    unit: int = 0  # if it is not aligned: the bytes in each of the aligned loads that it is cut out of


def plan_loads(offsets: list[int], width: int, phase: int, itemsize: int) -> list[Move]:
    """Return the fewest moves that cover these offsets from an address that is ``phase`` modulo ``width``."""
    moves = []
    for near in _clusters(offsets, itemsize):
        aligned = []
        for _, members in itertools.groupby(near, lambda offset: (phase + offset) // width):
            low, *others = (phase + offset for offset in members)
            count = 1 << (low ^ max(others, default=low)).bit_length()
            aligned.append(Move(low - low % count - phase, count))
        count = near[-1] - near[0] + 1
        unit = next((each for each in (4, 8) if count * itemsize <= each), PACK_BYTES)
        units = -((1 - count) * itemsize // unit) + 1
        if itemsize == 1 and count > PACK_BYTES:  # the selects that whole packs need would cost more than further loads
            unit = PACK_BYTES // 2
        moves += [Move(near[0], count, unit)] if itemsize <= 4 and 2 * units <= len(aligned) else aligned
    return moves


def _clusters(offsets: list[int], itemsize: int) -> Iterator[list[int]]:
    near = offsets[:1]
    for offset in offsets[1:]:
        if (offset - near[-1]) * itemsize > PACK_BYTES or (offset - near[0]) * itemsize >= _UNALIGNED_BYTES:
            yield near
            near = []
        near.append(offset)
    yield near


def plan_stores(offsets: list[int], width: int, phase: int) -> Iterator[tuple[int, int]]:
    """Yield the first offset and the count of each of the fewest aligned moves that store these and no others."""
    done = 0
    while done < len(offsets):
        first, count = offsets[done], width
        while (phase + first) % count or offsets[done + count - 1 : done + count] != [first + count - 1]:
            count //= 2
        yield first, count
        done += count
