"""How many neighbouring elements a thread of a map takes, and how many such runs."""

from typing import NamedTuple

from baracuda._backends.cuda.packs import PACK_BYTES, Access, Lead, Packing, accesses, lead_for
from baracuda._compiler.kernel import Form, Kernel, Role, Structure

# A thread takes several elements to keep enough memory in flight, while its code stays within this many instructions.
INSTRUCTIONS = 700
_BYTES_IN_FLIGHT = 32  # loaded and stored; more is slower
_LONG_COMPUTATION = 20
_GATHER_SCALE = 2
_MOST_ELEMENTS = 16  # that a thread moves singly
# Narrower accesses than this are bound by their number, not by memory.
WORD = 4
_LONGEST_STEP = 4


class Moving(NamedTuple):
    """An access that changes along the run."""

    packing: Packing
    itemsize: int
    step: int | None  # None unless it is short and the source knows it
    stored: bool
    looked_up: bool  # whether an index array decides it for each element of the run
    indirect: bool  # whether one has any say in it


def moving(structure: Structure, packs: dict[Access, Packing], variable: int, counted: int) -> list[Moving]:
    """``counted`` is the variable itself, or FLAT where runs cross the ends of its loop."""
    found = []
    every = accesses(structure)
    for number, (binding, index) in enumerate(every):
        packing, stored = packs[binding, index], number >= len(every) - len(structure.stores)
        if variable in structure.nodes[index].variables:
            step = packing.step(structure, counted)
            looked_up = any(
                structure.nodes[each].role is Role.LOAD and variable in structure.nodes[each].variables
                for each in (structure.reachable([index]) if step is None or counted != variable else ())
            )
            short = step if step and abs(step) <= _LONGEST_STEP else None
            indirect = any(structure.nodes[each].role is Role.LOOKUP for each in structure.nodes[index].arguments)
            found.append(Moving(packing, structure.bindings[binding].itemsize, short, stored, looked_up, indirect))
    return found


def widest_run(moves: list[Moving]) -> int:
    """Return the lanes that give the narrowest access whole packs, as far as the others stay coalesced."""
    regular = [each for each in moves if not each.looked_up]
    lanes = PACK_BYTES // min((each.itemsize for each in regular), default=WORD)
    for each in regular:
        if each.step is None:
            # Each of its loads then has a warp's lanes a run apart, and so touches more lines of the cache.
            lanes = min(lanes, max(1, WORD // each.itemsize))
        else:
            lanes = min(lanes, (1 if each.stored else 2) * PACK_BYTES // each.itemsize)
    return lanes


def choose_lead(kernel: Kernel, moves: list[Moving], variable: int, lanes: int) -> Lead:
    stores = [each for each in moves if each.stored]
    if lanes == 1 or not stores:
        return Lead(variable)
    return lead_for(kernel, min(stores, key=lambda each: each.itemsize).packing, variable, lanes)


def stores_whole(moves: list[Moving], lanes: int, unrolled: int = 1) -> bool:
    """Whether runs fill the packs that they store. Parts of a sector cost as much to store as all of it.

    The accesses are aligned, and each is repeated ``unrolled`` times.
    """
    stores = [each for each in moves if each.stored and not each.looked_up]
    for packing, itemsize, step, *_ in stores:
        family = [each.packing.offset for each in stores if each.packing[:3] == packing[:3]]
        if step is None or packing.width < min(lanes, PACK_BYTES // itemsize):
            return False
        if abs(step) > 1:
            if len(family) * unrolled < abs(step):
                return False
        elif (packing.phase + packing.offset + (step < 0)) % min(lanes, packing.width):
            return False
    return True


def repeats_for(moves: list[Moving], lanes: int, cost: int, least: int = 1) -> int:
    """Return how many runs a thread takes, each of which costs ``lanes * cost`` instructions."""
    streams = {(each.packing.root, each.stored): each.itemsize for each in moves if not each.looked_up}
    moved = lanes * sum(streams.values())
    singly = lanes == 1 or any(each.step is None for each in moves)
    repeats = least
    # While a thread computes, or waits for the index of a gather, it has none of these loads in flight.
    gathers = any(each.indirect and not each.stored for each in moves)
    wanted = _BYTES_IN_FLIGHT * (2 if cost >= _LONG_COMPUTATION else _GATHER_SCALE if gathers else 1)
    while repeats * moved < wanted and repeats * (lanes if singly else 4) < _MOST_ELEMENTS:
        repeats *= 2
    while repeats > 1 and repeats * lanes * cost > INSTRUCTIONS:
        repeats //= 2
    return repeats


def may_reread(structure: Structure) -> bool:
    """Whether a thread may compute rounds that are not its own, from what their owners may have overwritten."""
    return structure.form is Form.MAP and not any(
        node.role is Role.LOOKUP and node.variables.issuperset(structure.outer) for node in structure.nodes
    )
