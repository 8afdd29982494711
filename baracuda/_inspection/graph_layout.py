"""Placing a graph in rows, so that every edge runs downwards and none passes behind a node."""

import dataclasses
import statistics

from baracuda._inspection.graph import Node

_GAP = 14
_SWEEPS = 4


@dataclasses.dataclass(eq=False)
class Place:
    """Where a node is, or where its edges pass through a row below it."""

    node: Node | None
    width: float
    above: list["Place"] = dataclasses.field(default_factory=list)
    below: list["Place"] = dataclasses.field(default_factory=list)
    x: float = 0.0  # of its middle


@dataclasses.dataclass
class Row:
    launch: int
    inside: bool  # whether it is part of that launch, or holds the inputs before it
    places: list[Place] = dataclasses.field(default_factory=list)


def arrange(nodes: list[Node], widths: dict[Node, float]) -> list[Row]:
    """Return the rows from top to bottom. The leftmost edge of any place is at zero."""
    depths: dict[Node, tuple[int, int]] = {}
    for node in nodes:
        inner = [depths[each][1] for each in node.sources if each.launch == node.launch]
        depths[node] = node.launch, 0 if node.is_input else 1 + max(inner, default=0)
    numbers = {depth: number for number, depth in enumerate(sorted(set(depths.values())))}
    rows = [Row(launch, depth > 0) for launch, depth in numbers]

    # Each node's place, and those that carry its value down through the next rows. All its readers share them.
    trails: dict[Node, list[Place]] = {}
    for node in nodes:
        row = numbers[depths[node]]
        trails[node] = [Place(node, widths[node])]
        rows[row].places.append(trails[node][0])
        for source in node.sources:
            trail, top = trails[source], numbers[depths[source]]
            while top + len(trail) < row:
                trail.append(Place(None, 0))
                rows[top + len(trail) - 1].places.append(trail[-1])
                _link(*trail[-2:])
            _link(trail[row - top - 1], trails[node][0])

    for sweep in range(2 * _SWEEPS + 1):
        for each in rows if sweep % 2 == 0 else reversed(rows):
            _settle(each.places, downwards=sweep % 2 == 0)
    left = min(place.x - place.width / 2 for each in rows for place in each.places)
    for each in rows:
        for place in each.places:
            place.x -= left
    return rows


def _link(upper: Place, lower: Place) -> None:
    upper.below.append(lower)
    lower.above.append(upper)


def _settle(places: list[Place], downwards: bool) -> None:
    """Move a row's places as near to their neighbours in the last row as they can be without touching."""
    wishes = {}
    for place in places:
        neighbours = place.above if downwards else place.below
        wishes[place] = statistics.fmean(each.x for each in neighbours) if neighbours else place.x
    places.sort(key=wishes.__getitem__)

    # Packed tight, each would lie at its offset. Runs that want to overlap move together, by their mean wish.
    offsets, edge = [], 0.0
    for place in places:
        offsets.append(edge + place.width / 2)
        edge += place.width + _GAP
    runs: list[list[float]] = []
    for place, offset in zip(places, offsets, strict=True):
        runs.append([wishes[place] - offset])
        while len(runs) > 1 and statistics.fmean(runs[-2]) > statistics.fmean(runs[-1]):
            last = runs.pop()
            runs[-1] += last
    shifts = [statistics.fmean(run) for run in runs for _ in run]
    for place, offset, shift in zip(places, offsets, shifts, strict=True):
        place.x = offset + shift
