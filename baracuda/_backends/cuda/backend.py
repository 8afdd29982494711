"""The CUDA back end: chooses each kernel's schedule, and binds it for launching."""

from __future__ import annotations  # or each closure would build and keep its own

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._backends.cuda.compress import compress_order, schedule_compress
from baracuda._backends.cuda.emitter import Schedule
from baracuda._backends.cuda.gpu import Gpu
from baracuda._backends.cuda.maps import schedule_map
from baracuda._backends.cuda.reduction_order import reduction_order
from baracuda._backends.cuda.reductions import schedule_reduction
from baracuda._backends.cuda.scans import scan_order, schedule_scan
from baracuda._backends.cuda.sequences import schedule_sequence
from baracuda._backends.cuda.short_rows import schedule_short_rows
from baracuda._backends.cuda.unplanned import Unplanned
from baracuda._backends.protocol import Block, Direct, Pool, Program
from baracuda._compiler.generic import Formula, formula_of, generic_kernel
from baracuda._compiler.kernel import Form, Kernel
from baracuda._compiler.layout import Layout
from baracuda._compiler.site import Kind, Site, Source
from baracuda._compiler.target import Order, Target
from baracuda.dtypes import DType, from_argument

# Below this many elements a kernel takes no longer than its launch, so fusing pays only if the work comes again.
_FUSE_FROM = 1 << 14
_BYTES_PER_OPERATION = 0.15
_SPLIT_FROM = 1 << 21
_MIN_TICKETS = 1024
_MAX_WIDE_COMPRESS = 1 << 20  # past this, 32-bit indices save more time than binding such a kernel takes
# The host takes as long to keep and revive a recipe as a GPU does to store a million elements.
_PARK_SCALE = 64


def _order(site: Site) -> Order:
    if site.kind is Kind.REDUCE:
        return reduction_order(site)
    return scan_order(site) if site.kind is Kind.SCAN else compress_order(site)


class CudaBackend:
    ordered_scatter = False
    seconds_per_element = 1e-11

    def __init__(self, gpu: Gpu, fuse_from: int = _FUSE_FROM) -> None:
        self.gpu = gpu
        self.total_memory = gpu.total_memory
        self.target = Target(
            _order,
            lambda site: site.kind is Kind.CALL,
            _BYTES_PER_OPERATION,
            one_pass_variance=True,
            queued=True,
            split_from=_SPLIT_FROM,
            keeps_row_ends=True,
            park_scale=_PARK_SCALE,
        )
        self.activate = gpu.activate
        self.allocate = gpu.allocate
        self.acquire = gpu.acquire
        self.synchronize = gpu.synchronize
        self.release_memory = gpu.release_memory
        self._fuse_from = fuse_from
        self._tickets: Block | None = None
        self._unplanned = Unplanned(gpu, self._reserve_tickets)
        self.sizeless = self._unplanned.sizeless
        # What a plan keeps on the device must be there whether or not a graph that is being captured is ever launched.
        self._aside = getattr(gpu, "aside", contextlib.nullcontext)
        # Host memory that kernels can write to, and a way to copy from it. See ``_engine/landing.py``.
        self.landing, self.copy_landed = getattr(gpu, "landing", None), getattr(gpu, "copy_landed", None)
        self._has_cublas = hasattr(gpu, "context")

    @property
    def pool(self) -> Pool:
        return self.gpu.pool

    def upload(self, block: Block, host: np.ndarray) -> None:
        self.gpu.upload(block.ptr, host)

    def download(self, host: np.ndarray, block: Block, offset: int) -> None:
        self.gpu.download(host, block.ptr + offset)

    def fuses_at_once(self, work: int) -> bool:
        return work >= self._fuse_from

    def multiplies(self, dtype: DType, m: int, n: int, k: int) -> bool:
        if (m == 1 or n == 1) and dtype.kind in "fc":
            return False  # as ``multiplies`` would say, and this way a product with a vector imports nothing
        from baracuda._backends.cuda.matmul import multiplies

        return self._has_cublas and multiplies(dtype, m, n, k)

    def takes_matrix(self, layout: Layout) -> bool:
        from baracuda._backends.cuda.matmul import usable

        return usable(*layout.shape[-2:], *layout.strides[-2:])

    def schedule(self, kernel: Kernel, specialize: bool = True) -> Schedule:
        form = kernel.structure.form
        if form is Form.REDUCE:
            return schedule_reduction(kernel, specialize)
        if form is Form.SEQUENCE:
            return schedule_sequence(kernel)
        if form is Form.SCAN:
            return schedule_scan(kernel)
        if form is Form.COMPRESS:
            return schedule_compress(kernel)
        if specialize and (staged := schedule_short_rows(kernel)):
            return staged
        return schedule_map(kernel, self.gpu.multiprocessors, specialize)

    def source(self, kernel: Kernel) -> str:
        return self.schedule(kernel).generated.source

    def compile(self, kernels: Sequence[Kernel], specialize: bool = True) -> list[Program]:
        # The rounds of a loop have equal kernels.
        schedule: Callable[..., Schedule] = functools.cache(self.schedule) if len(kernels) > 1 else self.schedule
        schedules = [schedule(kernel, specialize) for kernel in kernels]
        built = self.gpu.build([schedule.generated.source for schedule in schedules])
        return [self._bind(*each) for each in zip(kernels, schedules, built, strict=True)]

    def _bind(self, kernel: Kernel, schedule: Schedule, function: Any) -> Program:
        gpu = self.gpu
        tickets = self._reserve_tickets(schedule.tickets) if schedule.tickets else None
        arguments = schedule.generated.arguments(kernel, schedule.geometry | {"tickets": tickets.ptr if tickets else 0})
        launch = gpu.launcher(function, schedule.blocks, schedule.threads, arguments)
        pack = schedule.generated.dynamic.pack_into
        cleared, scratch = schedule.cleared, len(kernel.structure.bindings)

        def run(values: Sequence[Any]) -> None:
            if tickets is not None:
                gpu.acquire(tickets)
            if cleared:
                gpu.clear(values[scratch], cleared)
            pack(arguments, 0, *values)
            launch()

        return Program(run, schedule.scratch)

    def _reserve_tickets(self, count: int) -> Block:
        """Return counters that all split reductions share. Each leaves them zero, so none needs to clear them."""
        if self._tickets is None or self._tickets.nbytes < 4 * count:
            with self._aside():
                tickets = self.gpu.allocate(4 * max(2 * count, _MIN_TICKETS))
                self.gpu.clear(tickets.ptr, tickets.nbytes)
            self._tickets = tickets
        return self._tickets

    def direct(self, site: Site, formula: Formula | None = None) -> Direct | None:
        if formula or site.kind is Kind.REDUCE or (site.kind is Kind.MAP and not site.detail):
            return self._unplanned.direct(site, formula or formula_of(site))
        if site.kind is Kind.COMPRESS and site.work <= _MAX_WIDE_COMPRESS:
            return self._unplanned.compress(site)
        if site.kind is Kind.CALL:
            with self._aside():
                task = site.op.on_cuda(self.gpu, site.out, *site.layouts, *site.detail)
            dtypes = [each.dtype for each in site.inputs if each.source is Source.SCALAR]

            def call(blocks: Sequence[Block], offsets: Sequence[int], scalars: Sequence[Any], scratch: int) -> None:
                addresses = [block.ptr + offset for block, offset in zip(blocks, offsets, strict=True)]
                task.run(*addresses, *map(from_argument, scalars, dtypes), scratch)

            return Direct(call, task.scratch, task.launches)

        kernel = generic_kernel(site, self.target)
        return None if kernel is None else self.compile([kernel], specialize=False)[0].as_direct()
