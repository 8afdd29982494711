"""Generic maps, reductions and selections, which take any sizes.

A loop whose sizes change has new sites at every step. So all that does not depend on sizes is done once for each
kernel, and a site is only its numbers. Kernels are few: every index has 64 bits, and a map has at least two loops.
"""

from __future__ import annotations  # or each closure would build and keep its own

import ctypes
from collections.abc import Callable, Sequence
from operator import add, attrgetter, itemgetter
from typing import Any

from baracuda._backends.cuda.compress import compress_launch, compress_order, runs_together, schedule_compress
from baracuda._backends.cuda.emitter import BLOCK, THREAD, THREADS, CudaEmitter
from baracuda._backends.cuda.gpu import Gpu
from baracuda._backends.cuda.reduction_order import reduction_order
from baracuda._backends.cuda.reductions import GEOMETRY, reduction_launch, schedule_reduction
from baracuda._backends.protocol import Block, Direct, Sizeless
from baracuda._compiler import ir
from baracuda._compiler.by_size import remember
from baracuda._compiler.emitter import Emitter
from baracuda._compiler.generated import Generated, generate
from baracuda._compiler.generic import Formula, Terms, loop_nest, structure_of, terms_of
from baracuda._compiler.kernel import Kernel, Structure
from baracuda._compiler.site import Kind, Site
from baracuda._compiler.target import SHORT_REDUCTION, Order

_MAX_KERNELS = 2048
_ANY_REACH = 1 << 62
_MAP = Kind.MAP
_POINTER = attrgetter("ptr")

Numbers = tuple[Any, ...]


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

    def statics(self, numbers: list[Any]) -> Numbers:
        """Return the arguments that follow the scalars."""
        for convert, place in self._conversions:
            numbers.append(convert(numbers[place]))
        return self._pick(numbers)

    def bind(self, numbers: list[Any], grid: int, scratch: int = 0, tickets: Block | None = None) -> Direct:
        return Direct(_Launch(self, self.statics(numbers), grid, tickets), scratch)


class _Launch:
    """One object where a closure would be several, since the garbage collector visits all that a site keeps."""

    __slots__ = ("_grid", "_kernel", "_statics", "_tickets")

    def __init__(self, kernel: _Kernel, statics: Numbers, grid: int, tickets: Block | None) -> None:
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
        self._kernels: dict[Any, _Kernel] = {}  # by the terms, the outer and inner loops, and a reduction's pack
        self._launches: dict[Site, tuple[int, int, Numbers, int, int]] = {}  # a reduction's pack, and its launch

    def direct(self, site: Site, formula: Formula) -> Direct:
        terms, layouts, fixed = formula
        items = site.out.size
        order = None if site.kind is _MAP else reduction_order(site)
        outer, inner, sizes = loop_nest(site, terms[-1], layouts, order, 1 if order else 2)
        if order is None or order.short:
            key = terms, outer, inner, 0
            kernel = self._kernels.get(key) or self._build(key, sizes, fixed, None)
            return kernel.bind([*sizes, *fixed, items], -(-items // THREADS))

        key = terms, outer, inner, order.pack
        kernel = self._kernels.get(key) or self._build(key, sizes, fixed, order)
        grid, geometry, scratch, count = reduction_launch(order, items, kernel.state_bytes)
        tickets = self._reserve_tickets(count) if count else None
        return kernel.bind([*sizes, *fixed, *geometry, tickets.ptr if tickets else 0], grid, scratch, tickets)

    def compress(self, site: Site) -> Direct:
        terms, (values, condition) = terms_of(site), site.reads
        sizes: Numbers
        if len(site.shape) == 1:
            inner, sizes = 1, (site.work, 0, values.along, condition.along)
        else:
            _, inner, sizes = loop_nest(site, terms[-1], site.reads, compress_order(site))
        key = terms, 0, inner, runs_together(inner, sizes[-4])
        kernel = self._kernels.get(key) or self._build(key, sizes, (), compress_order(site))
        grid, nbytes = compress_launch(site.work, wide=True)
        launch, clear = _Launch(kernel, kernel.statics([*sizes, site.work, grid]), grid, None), self._gpu.clear

        def run(blocks: Sequence[Block], offsets: Sequence[int], scalars: Sequence[Any], scratch: int) -> None:
            clear(scratch, nbytes)
            launch(blocks, offsets, scalars, scratch)

        return Direct(run, nbytes)

    def sizeless(self, terms: Terms) -> Sizeless | None:
        """Its launches are those that ``direct`` would bind, and it leaves the building of kernels to that."""
        if terms[-1].counts:
            return None
        return self._any_map(terms) if terms[-1].kind is _MAP else self._any_reduction(terms)

    def _any_map(self, terms: Terms) -> Sizeless:
        kernels, key = self._kernels, (terms, 2, 0, 0)

        def run(site: Site, values: Numbers, down: Numbers, along: Numbers, fixed: Numbers) -> bool:
            if (kernel := kernels.get(key)) is None:
                return False
            items = site.work
            columns = site.shape[-1] if site.shape else 1
            if abs(down[0]) < abs(along[0]):
                numbers = [columns, *along, items // columns, *down, *fixed, items]
            else:
                numbers = [items // columns, *down, columns, *along, *fixed, items]
            kernel.pack(kernel.arguments, 0, *values, *kernel.statics(numbers))
            kernel.launch(-(-items // THREADS))
            return True

        return run

    def _any_reduction(self, terms: Terms) -> Sizeless:
        kernels, gpu, scratch_place = self._kernels, self._gpu, 1 + terms.count(None)

        def run(site: Site, values: Any, down: Numbers, along: Numbers, fixed: Numbers) -> bool:
            (axis,), items = site.detail, site.out.size
            length = site.shape[axis]
            if axis == len(site.shape) - 1:
                numbers = [items, *down, length, *along, *fixed]
            else:
                numbers = [items, *along, length, *down, *fixed]
            if length <= SHORT_REDUCTION:
                if (kernel := kernels.get((terms, 1, 1, 0))) is None:
                    return False
                grid = -(-items // THREADS)
                numbers.append(items)
            else:
                if (known := self._launches.get(site) or self._first_launch(site, terms)) is None:
                    return False
                pack, grid, geometry, nbytes, count = known
                if (kernel := kernels.get((terms, 1, 1, pack))) is None:
                    return False
                numbers += geometry
                if count:
                    scratch, tickets = gpu.allocate(nbytes), self._reserve_tickets(count)
                    gpu.acquire(tickets)
                    values = [*values]
                    values[scratch_place] = scratch.ptr
                numbers.append(tickets.ptr if count else 0)
            kernel.pack(kernel.arguments, 0, *values, *kernel.statics(numbers))
            kernel.launch(grid)
            return True

        return run

    def _first_launch(self, site: Site, terms: Terms) -> tuple[int, int, Numbers, int, int] | None:
        order = reduction_order(site)
        if (kernel := self._kernels.get((terms, 1, 1, order.pack))) is None:
            return None
        return remember(self._launches, site, (order.pack, *reduction_launch(order, site.out.size, kernel.state_bytes)))

    def _build(self, key: Any, sizes: Numbers, fixed: Numbers, order: Order | None) -> _Kernel:
        terms, outer, inner, _ = key
        structure = structure_of(terms, outer, inner, order is not None)
        names = [*(f"n{slot}" for slot in range(len(sizes))), *(f"f{slot}" for slot in range(len(fixed)))]
        if order is None:
            kernel = _Kernel(self._gpu, generate(_write_map, structure, None), [*names, "total"], 0)
        elif terms[-1].kind is Kind.COMPRESS:
            schedule = schedule_compress(Kernel(structure, sizes, fixed, (), order, _ANY_REACH))
            kernel = _Kernel(self._gpu, schedule.generated, [*names, *schedule.geometry], 0)
        else:
            schedule = schedule_reduction(Kernel(structure, sizes, fixed, (), order, _ANY_REACH), specialize=False)
            kernel = _Kernel(self._gpu, schedule.generated, [*names, *GEOMETRY, "tickets"], structure.state_bytes())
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
