"""The order in which a GPU combines a reduction's elements, and how its threads are arranged to do so.

A team of lanes works on each result. In a step, each lane takes several packs, a team's width apart, and adds up their
elements in order; that total joins the lane's own. Elements past the last whole pack are dealt out to the lanes of the
last split. Lanes are then combined in pairs. A long reduction is split among blocks, whose results are combined in a
tree: the last block of each branch to finish goes on, in an order that does not depend on which it is.
"""

from typing import NamedTuple

from baracuda._backends.cuda.emitter import THREADS
from baracuda._backends.cuda.packs import PACK_BYTES
from baracuda._compiler.site import Site
from baracuda._compiler.target import SHORT_REDUCTION, Order, reduction_geometry
from baracuda._rounding import ceil_div, power_of_two

PARTIAL_ROUNDS = 4  # results of other blocks that a lane takes at each level of the tree
MAX_PACK = 8
_WARP = 32
_WORD = 4
_ROUNDS = 4
_MAX_ROUNDS = 16
_VECTOR_ROUNDS = 8
_BYTES_IN_FLIGHT = 64
_SECTOR_BYTES = 32
_LINE_BYTES = 128
# Enough blocks to fill a large GPU. It is not read from the device, so that results are the same on all.
_BLOCKS = 1024
_FEW_BLOCKS = 256  # one or two for each multiprocessor
_ROW_BLOCKS = 1024
_VECTOR_BLOCKS = 512
_SCALAR_BLOCKS = 1024
_WAVES = 4  # of those blocks, so that the last wave is a small part of the whole
_MIN_STEPS = 4
_MAX_STEPS = 64  # a longer run of additions in sequence would be less accurate than pairwise summation


class _Teams(NamedTuple):
    lanes: int
    pack: int
    rounds: int
    columns: int  # teams whose threads are interleaved
    results: int  # of each team
    blocks: int  # that fill the GPU


def reduction_order(site: Site) -> Order:
    axes, length, width = reduction_geometry(site, site.detail)
    if length <= SHORT_REDUCTION:
        return Order(axes, length)
    read, outputs = site.reads[0], site.out.size
    if width > 1:
        teams = _across(length, width, outputs, read.dtype.itemsize)
    elif len(axes) == 1 and abs(read.strides[axes[0]]) >= _SECTOR_BYTES:
        teams = _apart(length)
    else:
        teams = _along(length, outputs, read.dtype.itemsize)
    lanes, pack, rounds, columns, results, enough = teams
    step = lanes * pack * rounds
    blocks = ceil_div(outputs, results * THREADS // lanes)
    steps = _MAX_STEPS if 2 * blocks >= _BLOCKS else ceil_div(length, step * max(2, enough // blocks))
    # What is split anyway is spread over the whole GPU, since the elements may be dear to compute.
    fewest = _MIN_STEPS if length <= step * _MIN_STEPS else min(_MIN_STEPS, length * blocks // (step * _FEW_BLOCKS))
    chunk = step * max(fewest, min(_MAX_STEPS, steps))
    return Order(axes, length, lanes, pack, chunk, width > 1, length <= chunk, (columns, results), rounds)


def _along(length: int, rows: int, itemsize: int) -> _Teams:
    """Neighbours in memory belong to one result."""
    pack, nbytes = min(MAX_PACK, PACK_BYTES // itemsize), length * itemsize
    # Where rows are many a lane takes a cache line's worth, so that less of its time goes on combining lanes.
    # A team still loads a whole line at once, unless its rows are odd, and so pass through shared memory.
    together = 2 if nbytes % PACK_BYTES else _LINE_BYTES // (pack * itemsize)
    wanted = max(together, nbytes // _LINE_BYTES, _BLOCKS * THREADS // rows)
    lanes = min(THREADS, power_of_two(min(wanted, ceil_div(length // pack, _ROUNDS))))
    return _Teams(lanes, pack, _ROUNDS, 1, 1, _ROW_BLOCKS)


def _apart(length: int) -> _Teams:
    """No two elements share a sector, so packs gain nothing, and many lanes keep a warp's loads close together."""
    rounds = _ROUNDS if length > 2 * THREADS else 2
    return _Teams(min(THREADS, power_of_two(ceil_div(length, rounds))), 1, rounds, 1, 1, _ROW_BLOCKS)


def _across(length: int, width: int, outputs: int, itemsize: int) -> _Teams:
    """Neighbours in memory belong to different results."""
    pack, results = 1, min(MAX_PACK, PACK_BYTES // itemsize)
    if width < MAX_PACK and (width <= 4 or width % results):
        results, pack = width, ceil_div(_WORD, itemsize)  # so that a thread's lines are whole words
    elif itemsize >= _WORD:  # narrower elements must move several at a time, even where that takes shifting
        results = min(results, width & -width)
    nbytes = results * pack * itemsize
    rounds = max(_ROUNDS, power_of_two(min(_BYTES_IN_FLIGHT // nbytes, _MAX_ROUNDS) + 1) // 2)
    blocks = _VECTOR_BLOCKS if results == width else _SCALAR_BLOCKS
    if results * pack > 2 * MAX_PACK:
        rounds, blocks = rounds // 2, _BLOCKS
    elif nbytes == PACK_BYTES and itemsize >= _WORD:
        rounds, blocks = _VECTOR_ROUNDS, _VECTOR_BLOCKS

    items, width = ceil_div(outputs, results), power_of_two(ceil_div(width, results))
    columns = width if width <= 2 * _WARP else _WARP
    while columns * nbytes >= _LINE_BYTES and 2 * ceil_div(items, columns) * columns > 3 * items:
        columns //= 2  # a third of them would be idle
    # As few lanes as keep a warp's loads together, fill the GPU, and leave the reduction unsplit.
    steps = ceil_div(length, pack * rounds)
    together = _WARP // columns if columns > 1 else max(_ROUNDS, min(_WARP, steps // 2))
    wanted = max(together, _WAVES * _BLOCKS * THREADS // items, ceil_div(steps, _MAX_STEPS))
    lanes = min(THREADS // columns, power_of_two(min(wanted, steps)))
    return _Teams(lanes, pack, rounds, min(width, THREADS // lanes), results, blocks)


def tree_levels(order: Order) -> list[int]:
    """Return how many partial results of one item each level of the tree has, down to the last one."""
    counts = [order.splits]
    while counts[-1] > 1:
        counts.append(ceil_div(counts[-1], order.lanes * PARTIAL_ROUNDS))
    return counts
