"""The WebGPU back end: every kernel is generated, as WGSL."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._backends.protocol import Direct, Program
from baracuda._backends.wgpu import support
from baracuda._backends.wgpu.adapter import Adapter
from baracuda._backends.wgpu.procedures import PLANS
from baracuda._backends.wgpu.queue import Queue
from baracuda._backends.wgpu.render import render
from baracuda._backends.wgpu.schedules import THREADS, Writer, order_of, schedule
from baracuda._backends.wgpu.shader import Shader, source_of
from baracuda._compiler.generic import Formula, generic_kernel
from baracuda._compiler.kernel import Kernel, Structure
from baracuda._compiler.layout import Layout
from baracuda._compiler.site import Kind, Site
from baracuda._compiler.target import Target
from baracuda._host import total_memory
from baracuda._rounding import ceil_div
from baracuda.dtypes import DType

_BYTES_PER_OPERATION = 0.15
_FUSE_FROM = 1 << 14
_MAX_SHADERS = 1024
_BLOCK = (THREADS, 1, 1)


class WgpuBackend:
    ordered_scatter = False
    seconds_per_element = 1e-9

    def __init__(self, adapter: Adapter, fuse_from: int = _FUSE_FROM) -> None:
        self.adapter = adapter
        self.queue = Queue(adapter)
        self.pool = self.queue.pool
        self.total_memory = total_memory()  # WebGPU does not tell the device's
        self.target = Target(order_of, lambda site: site.kind is Kind.CALL, _BYTES_PER_OPERATION)
        self.activate = self.queue.check_process
        self.allocate = self.pool.allocate
        self.synchronize = self.queue.synchronize
        self.release_memory = self.pool.release
        self.vet = functools.partial(support.check_site, adapter)
        self._fuse_from = fuse_from
        self._shader = functools.lru_cache(_MAX_SHADERS)(self._write)

    def acquire(self, block: Any) -> None:
        """There is only one queue."""

    def upload(self, block: Any, host: np.ndarray) -> None:
        support.check_dtype(self.adapter, host.dtype)
        self.queue.upload(self.pool.live[block.ptr].buffer, host.reshape(-1).view(np.uint8))

    def download(self, host: np.ndarray, block: Any, offset: int) -> None:
        self.queue.download(host.reshape(-1).view(np.uint8), self.pool.live[block.ptr].buffer, offset)

    def fuses_at_once(self, work: int) -> bool:
        return work >= self._fuse_from

    def multiplies(self, dtype: DType, m: int, n: int, k: int) -> bool:
        return False

    def takes_matrix(self, layout: Layout) -> bool:
        return False

    def _write(self, structure: Structure, writer: Writer, depth: int, index_dtype: DType) -> Shader:
        return Shader(self.queue, render(writer(structure, depth).function(index_dtype, THREADS), self.adapter.library))

    def source(self, kernel: Kernel) -> str:
        return source_of(self.adapter, self._shader(kernel.structure, *schedule(kernel)[:3]).body, _BLOCK)

    def compile(self, kernels: Sequence[Kernel]) -> list[Program]:
        return list(map(self._bind, kernels))

    def _bind(self, kernel: Kernel) -> Program:
        structure, chosen = kernel.structure, schedule(kernel)
        shader = self._shader(structure, *chosen[:3])
        names = [f"m{i}" for i in range(len(structure.bindings))]
        names += ["scratch", *(f"s{i}" for i in range(len(structure.scalars)))]
        statics = {f"n{slot}": size for slot, size in enumerate(kernel.sizes)}
        statics |= {f"f{slot}": value for slot, value in enumerate(kernel.fixed)}

        def run(arguments: Sequence[Any]) -> None:
            values = statics | dict(zip(names, arguments, strict=True))
            for threads, geometry, arrays in chosen.dispatches:
                values |= geometry | {name: values["scratch"] + start for name, start in arrays.items()}
                shader.launch((ceil_div(threads, THREADS), 1, 1), _BLOCK, values | {"threads": threads})

        return Program(run, chosen.scratch, len(chosen.dispatches))

    def direct(self, site: Site, formula: Formula | None = None) -> Direct | None:
        if site.kind is Kind.CALL:
            task = PLANS[site.op.name](self.queue, site.out, *site.layouts, *site.detail)
            return Program(lambda addresses: task.run(*addresses), task.scratch, task.launches).as_direct()
        kernel = generic_kernel(site, self.target, formula)
        return None if kernel is None else self._bind(kernel).as_direct()
