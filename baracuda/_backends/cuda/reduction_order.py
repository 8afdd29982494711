"""The order in which a GPU combines a reduction's elements, and how its threads are arranged to do so.

A team of lanes works on each result. In a step, each lane takes several packs, a team's width apart, and adds up their
elements in order; that total joins the lane's own. Elements past the last whole pack are dealt out to the lanes of the
last split. Lanes are then combined in pairs. A long reduction is split among blocks, whose results are combined in a
tree: the last block of each branch to finish goes on, in an order that does not depend on which it is.
"""

from baracuda._backends.cuda.emitter import THREADS, ceil_div, power_of_two
from baracuda._backends.cuda.packs import PACK_BYTES
from baracuda._compiler.site import Site
from baracuda._compiler.target import SHORT_REDUCTION, Order, reduction_geometry

PARTIAL_ROUNDS = 4  # results of other blocks that a lane takes at each level of the tree
WHOLE_AXIS = 4  # a thread works on all the results along an axis this short
MAX_PACK = 8
_WARP = 32
_WORD = 4
_LANE_BYTES = 128
_SEGMENT_BYTES = 64  # that neighbouring threads should load together
_ACROSS_BLOCKS = 512
_VECTOR_ROUNDS = 8
_NARROWING = True
_SCALAR_FROM = 4
BYTES_IN_FLIGHT = 64
_MIN_ROUNDS, _MAX_ROUNDS = 4, 16
# Enough blocks to fill a large GPU. It is not read from the device, so that results are the same on all.
_BLOCKS = 1024
_WAVES = 4  # of those blocks, so that the last wave is a small part of the whole
_MIN_STEPS = 4
_MAX_STEPS = 64  # a longer run of additions in sequence would be less accurate than pairwise summation


def reduction_order(site: Site) -> Order:
    axes, length, width = reduction_geometry(site, site.detail)
    if length <= SHORT_REDUCTION:
        return Order(axes, length)
    itemsize = site.layouts[0].dtype.itemsize
    pack, items = min(MAX_PACK, PACK_BYTES // itemsize), site.out.size
    across = width > 1
    if not across:
        rounds, columns, results = _MIN_ROUNDS, 1, 1
        lanes = min(THREADS, power_of_two(ceil_div(length // pack, rounds)))
        # Where rows are many, a lane takes more of one, so that less of its time goes on combining lanes.
        fewer = max(_SEGMENT_BYTES // (pack * itemsize), _BLOCKS * THREADS // items, length * itemsize // _LANE_BYTES)
        lanes = min(lanes, power_of_two(fewer))
    else:
        # A thread's neighbours in memory belong to different results.
        if width <= (WHOLE_AXIS if itemsize >= _WORD else MAX_PACK):
            results, pack = width, max(1, _WORD // itemsize // ceil_div(width, WHOLE_AXIS))
        else:
            # Narrow elements must move several at a time, even where that takes shifting.
            results, pack = pack if itemsize < _SCALAR_FROM else min(pack, width & -width), 1
        items, width = ceil_div(items, results), power_of_two(ceil_div(width, results))
        rounds = min(BYTES_IN_FLIGHT // (results * pack * itemsize), _MAX_ROUNDS)
        rounds = max(_MIN_ROUNDS, power_of_two(rounds + 1) // 2)
        if results * itemsize == PACK_BYTES and itemsize >= _WORD:
            rounds = _VECTOR_ROUNDS
        columns = width if width <= 2 * _WARP else _WARP
        # A block with a third of its columns idle is narrowed.
        fewest = ceil_div(_SEGMENT_BYTES, results * itemsize)
        while _NARROWING and columns >= 2 * fewest and 2 * ceil_div(items, columns) * columns > 3 * items:
            columns //= 2
        # As few lanes as keep a warp's loads together, fill the GPU, and leave the reduction unsplit.
        steps = ceil_div(length, pack * rounds)
        together = _WARP // columns if columns > 1 else max(_MIN_ROUNDS, min(_WARP, steps // 2))
        wanted = max(together, _WAVES * _BLOCKS * THREADS // items, ceil_div(steps, _MAX_STEPS))
        lanes = min(THREADS // columns, power_of_two(min(wanted, steps)))
        columns = min(width, THREADS // lanes)
    step = lanes * pack * rounds
    blocks = ceil_div(items, THREADS // lanes)
    enough = _ACROSS_BLOCKS if across else _BLOCKS
    steps = _MAX_STEPS if 2 * blocks >= _BLOCKS else ceil_div(length, step * max(2, enough // blocks))
    chunk = step * max(_MIN_STEPS, min(_MAX_STEPS, steps))
    tile = columns, results
    return Order(axes, length, lanes, pack, chunk, across, length <= chunk, tile, rounds)


def tree_levels(order: Order) -> list[int]:
    """Return how many partial results of one item each level of the tree has, down to the last one."""
    counts = [order.splits]
    while counts[-1] > 1:
        counts.append(ceil_div(counts[-1], order.lanes * PARTIAL_ROUNDS))
    return counts
