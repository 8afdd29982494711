"""The bytes that a launch must read and write, counting each once. A profile divides them by its time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from baracuda._compiler.kernel import Kernel, Role
from baracuda._compiler.layout import Layout
from baracuda._compiler.site import Kind, Site


def site_traffic(site: Site, places: Sequence[Any], layouts: Sequence[Layout] | None = None) -> int:
    """For an entry, or a chain that reads these layouts. ``places`` are equal for inputs at the same address."""
    layouts = site.layouts if layouts is None else layouts
    counts = {(place, layout): layout.distinct for place, layout in zip(places, layouts, strict=True)}
    if site.kind is Kind.GATHER:
        source = next(iter(counts))
        counts[source] = min(counts[source], site.work)
    written = min(site.out.distinct, site.work) * site.out.dtype.itemsize
    return written + sum(count * layout.dtype.itemsize for (_, layout), count in counts.items())


def kernel_traffic(kernel: Kernel, bindings: Sequence[tuple[int, int]], sizes: Sequence[int]) -> int:
    """``bindings`` are a slot and a byte offset each, and ``sizes`` the slots' bytes."""
    structure = kernel.structure
    loads = [(node.detail, node.arguments[0]) for node in structure.nodes if node.role is Role.LOAD]
    stores = [(store.binding, store.index) for store in structure.stores]
    return _touched(kernel, loads, bindings, sizes) + _touched(kernel, stores, bindings, sizes)


def _touched(
    kernel: Kernel, accesses: list[tuple[int, int]], bindings: Sequence[tuple[int, int]], sizes: Sequence[int]
) -> int:
    """The accesses to one slot, such as a stencil's, touch no more than the stretch of it in which they all lie."""
    totals: defaultdict[int, int] = defaultdict(int)
    ends: defaultdict[int, list[int]] = defaultdict(list)
    for binding, index in accesses:
        slot, offset = bindings[binding]
        itemsize = kernel.structure.bindings[binding].itemsize
        totals[slot] += kernel.extent(*kernel.structure.nodes[index].variables) * itemsize
        low, high = _bounds(kernel, index)
        ends[slot] += (offset + low * itemsize, offset + (high + 1) * itemsize)
    return sum(min(total, max(ends[slot]) - min(ends[slot]), sizes[slot]) for slot, total in totals.items())


def _bounds(kernel: Kernel, index: int) -> tuple[int, int]:
    """Return the least and greatest value of an index."""
    node = kernel.structure.nodes[index]
    if node.role is Role.QUOTIENT:
        return 0, _bounds(kernel, node.arguments[0])[1] // kernel.value(node.detail)
    if node.role is not Role.SUM:
        return 0, kernel.value(node.detail) - 1
    low = high = kernel.value(node.detail[0])
    for argument, coefficient in zip(node.arguments, node.detail[1:], strict=True):
        extremes = [kernel.value(coefficient) * end for end in _bounds(kernel, argument)]
        low, high = low + min(extremes), high + max(extremes)
    return low, high
