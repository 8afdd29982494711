"""What the planner must know of a back end."""

from collections.abc import Callable
from typing import NamedTuple

from baracuda._compiler.site import Site

# A reduction this short is a plain loop, in order, wherever its result is needed.
SHORT_REDUCTION = 32
ROW_END = 4  # elements; see ``Target.keeps_row_ends``


class Order(NamedTuple):
    """The order in which a reduction or scan combines its elements.

    It follows from the site alone, and every schedule keeps to it, so that fusion never changes a bit.
    The elements, taken with ``axes`` from slowest to fastest, are cut into runs of ``chunk``. Within a run they
    are dealt out, ``pack`` at a time, to ``lanes`` accumulators. A back end defines the rest.
    """

    axes: tuple[int, ...]
    length: int
    lanes: int = 1
    pack: int = 1
    chunk: int = SHORT_REDUCTION
    across: bool = False  # neighbours in memory belong to different results
    revisits: bool = False  # one group of threads sees all of a result's elements, and can go over them again
    tile: tuple[int, int] = (1, 1)  # the results that threads take together: groups, and neighbours in each group
    rounds: int = 1  # packs that an accumulator adds up by themselves, before they join its total

    @property
    def splits(self) -> int:
        return -(-self.length // self.chunk)

    @property
    def short(self) -> bool:
        return self.length <= SHORT_REDUCTION


class Target(NamedTuple):
    order: Callable[[Site], Order]
    opaque: Callable[[Site], bool]  # whether a site must run by itself, and not in a generated kernel
    bytes_per_operation: float  # the memory traffic that takes as long as one float32 instruction
    one_pass_variance: bool = False  # whether its extra arithmetic costs less than a second pass over memory
    queued: bool = False  # whether launches go into a queue, so that each costs microseconds and a wait costs more
    split_from: int = 1 << 12  # the elements from which a map gains by leaving its edges to another kernel
    keeps_row_ends: bool = False  # whether a map's schedule sees to indices that wrap or clamp at the ends of its rows
    park_scale: int = 1  # how much longer a value can be, than on a CPU, and yet cost less to store than a recipe does
    compiled_from: int = 0  # if smaller work is left to NumPy, whose last bits can differ


def reduction_geometry(site: Site, axes: tuple[int, ...]) -> tuple[tuple[int, ...], int, int]:
    """Return the reduced axes in the order to visit them, their total length, and the width of the input.

    The width is the number of results whose elements lie between two neighbours of one result.
    """
    layout = site.reads[0]
    if len(axes) == 1 and len(layout.shape) <= 2:  # as below, in a quarter of the time
        length, along = layout.shape[axes[0]], abs(layout.strides[axes[0]])
        if length <= 1:
            return (), length, 1
        other = axes[0] - 1  # the same axis, in a vector
        return tuple(axes), length, layout.shape[other] if 0 < abs(layout.strides[other]) < along else 1
    reduced = [axis for axis in axes if layout.shape[axis] > 1]
    if not site.op.positional:  # a position counts in C order
        reduced.sort(key=lambda axis: -abs(layout.strides[axis]))
    length = width = 1
    step = min((abs(layout.strides[axis]) for axis in reduced if layout.strides[axis]), default=None)
    for axis, (n, stride) in enumerate(zip(layout.shape, layout.strides, strict=True)):
        if axis in axes:
            length *= n
        elif step and 0 < abs(stride) < step:
            width *= n
    return tuple(reduced), length, width
