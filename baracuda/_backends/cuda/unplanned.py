"""Generic maps and reductions, bound to a new site in a few microseconds.

A loop whose sizes change has new sites at every step. So all that does not depend on sizes is done once for each
kernel, and a site is only its numbers. Kernels are few: every index has 64 bits, and a map has at least two loops.
"""

import ctypes
from collections.abc import Callable, Sequence
from operator import add, attrgetter, itemgetter
from typing import Any

from baracuda._backends.cuda.emitter import BLOCK, THREAD, THREADS, CudaEmitter
from baracuda._backends.cuda.gpu import Gpu
from baracuda._backends.cuda.reduction_order import reduction_order
from baracuda._backends.cuda.reductions import reduction_launch, schedule_reduction
from baracuda._backends.protocol import Block, Direct
from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter
from baracuda._compiler.generated import Generated, generate
from baracuda._compiler.generic import Formula, loop_nest, structure_of
from baracuda._compiler.kernel import Kernel, Structure
from baracuda._compiler.site import Kind, Site
from baracuda._compiler.target import Order

_MAX_KERNELS = 2048
_ANY_REACH = 1 << 62
_MAP = Kind.MAP
_POINTER = attrgetter("ptr")


class _Kernel:
    """A loaded kernel. Its numbers are the sizes, the fixed scalars, and then the schedule's geometry."""

    def __init__(self, gpu: Gpu, generated: Generated, names: list[str], state_bytes: int) -> None:
        self.state_bytes = state_bytes  # of a reduction
        whole = generated.whole()
        self.arguments = (ctypes.c_uint64 * ((whole.size + 15) // 16 * 2))()
        self.pack = whole.pack_into
        self.launch = gpu.launcher(gpu.build([generated.source])[0], 1, THREADS, self.arguments)
        self.acquire = gpu.acquire
        self._conversions = [(convert, names.index(key)) for key, convert in generated.statics if convert]
        converted = iter(range(len(names), len(names) + len(self._conversions)))
        self._pick = itemgetter(
            *[next(converted) if convert else names.index(key) for key, convert in generated.statics]
        )

    def bind(self, numbers: tuple[Any, ...], grid: int, scratch: int = 0, tickets: Block | None = None) -> Direct:
        for convert, place in self._conversions:
            numbers += (convert(numbers[place]),)
        return Direct(_Launch(self, self._pick(numbers), grid, tickets), scratch)


class _Launch:
    """One object where a closure would be several, since the garbage collector visits all that a site keeps."""

    __slots__ = ("_grid", "_kernel", "_statics", "_tickets")

    def __init__(self, kernel: _Kernel, statics: tuple[Any, ...], grid: int, tickets: Block | None) -> None:
        self._kernel = kernel
        self._statics = statics
        self._grid = grid
        self._tickets = tickets

    def __call__(self, blocks: Sequence[Block], offsets: Sequence[int], scalars: Sequence[Any], scratch: int) -> None:
        kernel = self._kernel
        if self._tickets is not None:
            kernel.acquire(self._tickets)
        kernel.pack(kernel.arguments, 0, *map(add, map(_POINTER, blocks), offsets), scratch, *scalars, *self._statics)
        kernel.launch(self._grid)


class Unplanned:
    def __init__(self, gpu: Gpu, reserve_tickets: Callable[[int], Block]) -> None:
        self._gpu = gpu
        self._reserve_tickets = reserve_tickets
        self._kernels: dict[Any, _Kernel] = {}

    def direct(self, site: Site, formula: Formula) -> Direct:
        terms, layouts, fixed = formula
        items = site.out.size
        order = None if site.kind is _MAP else reduction_order(site)
        outer, inner, sizes = loop_nest(site, terms[-1], layouts, order, 1 if order else 2)
        if order is None or order.short:
            key = terms, outer, inner, 0
            kernel = self._kernels.get(key) or self._build(key, sizes, fixed, None)
            return kernel.bind((*sizes, *fixed, items), -(-items // THREADS))

        key = terms, outer, inner, order.pack
        kernel = self._kernels.get(key) or self._build(key, sizes, fixed, order)
        grid, geometry, scratch, _, count = reduction_launch(order, items, kernel.state_bytes, 1)
        tickets = self._reserve_tickets(count) if count else None
        return kernel.bind((*sizes, *fixed, *geometry.values(), tickets.ptr if tickets else 0), grid, scratch, tickets)

    def _build(self, key: Any, sizes: tuple[int, ...], fixed: tuple[Any, ...], order: Order | None) -> _Kernel:
        terms, outer, inner, _ = key
        structure = structure_of(terms, outer, inner, order is not None)
        names = [*(f"n{slot}" for slot in range(len(sizes))), *(f"f{slot}" for slot in range(len(fixed)))]
        if order is None:
            kernel = _Kernel(self._gpu, generate(_write_map, structure, None), [*names, "total"], 0)
        else:
            schedule = schedule_reduction(Kernel(structure, sizes, fixed, (), order, _ANY_REACH), specialize=False)
            names += [*schedule.geometry, "tickets"]
            kernel = _Kernel(self._gpu, schedule.generated, names, structure.state_bytes())
        if len(self._kernels) >= _MAX_KERNELS:
            self._kernels.clear()
        self._kernels[key] = kernel
        return kernel


def _write_map(structure: Structure, _: None) -> tuple[Emitter, ir.Function]:
    emitter = CudaEmitter(structure, True)
    flat = emitter.code.let(BLOCK * THREADS + THREAD)
    with emitter.code.when(flat < emitter.static("total")):
        emitter.run_map([emitter.decode(flat, structure.outer)])
    return emitter.done()
