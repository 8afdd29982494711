"""The CPU back end: compiled, vectorized loops on all cores for large work, and NumPy for small work."""

from __future__ import annotations  # or each closure would build and keep its own

import ctypes
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._backends.cpu import memory, threads, toolchain
from baracuda._backends.cpu.interpreter import interpret
from baracuda._backends.cpu.maps import Schedule, schedule_map, schedule_scan
from baracuda._backends.cpu.reductions import order_of, schedule_reduction
from baracuda._backends.protocol import Direct, Program, StoppedCompiling
from baracuda._compiler.generic import Formula, generic_kernel
from baracuda._compiler.kernel import Form, Kernel
from baracuda._compiler.layout import Layout
from baracuda._compiler.site import Kind, Site
from baracuda._compiler.target import Target
from baracuda._host import total_memory
from baracuda._rounding import ceil_div
from baracuda.dtypes import DType, kind
from baracuda.errors import UnavailableError

# NumPy and compiled code differ in last bits, so which one runs an entry rests on its size alone.
COMPILE_FROM = 1 << 16
_BYTES_PER_OPERATION = 0.5
# Waking another core is worth it for about this many (vectorized) instructions' worth of elements.
_GRAIN_COST = 1 << 18


class CpuBackend:
    ordered_scatter = True
    seconds_per_element = 1e-9

    def __init__(self, jit: str) -> None:
        if jit == "always" and toolchain.find_compiler() is None:
            raise UnavailableError("BARACUDA_CPU_JIT=always needs a C++ compiler: install g++ or clang++, or set CXX")
        self.total_memory = total_memory()
        self.target = Target(order_of, self._opaque, _BYTES_PER_OPERATION, compiled_from=COMPILE_FROM * (jit == "auto"))
        self.pool = memory.pool
        self.allocate = memory.allocate
        self.release_memory = memory.release
        self._jit = jit
        self._warned = False

    def _compiles(self, work: int) -> bool:
        if self._jit != "auto":
            return self._jit == "always"
        if work < COMPILE_FROM:
            return False
        found = toolchain.find_compiler() is not None
        if not found and not self._warned:
            self._warned = True
            warnings.warn(
                "no C++ compiler was found that works, so operations run one by one through NumPy. To fuse them, "
                "install g++ or clang++, and have room in the temporary folder; or set BARACUDA_CPU_JIT=never",
                stacklevel=1,
            )
        return found

    def _opaque(self, site: Site) -> bool:
        return site.kind is Kind.CALL or not self._compiles(site.work)

    def activate(self) -> None:
        """There are no contexts or streams."""

    def acquire(self, block: Any) -> None:
        """Work is done by the time that its launch returns."""

    def synchronize(self) -> None:
        """Work is done by the time that its launch returns."""

    def upload(self, block: Any, host: np.ndarray) -> None:
        block.array[: host.nbytes] = host.reshape(-1).view(np.uint8)

    def download(self, host: np.ndarray, block: Any, offset: int) -> None:
        host.reshape(-1).view(np.uint8)[:] = block.array[offset : offset + host.nbytes]

    def fuses_at_once(self, work: int) -> bool:
        return True

    def multiplies(self, dtype: DType, m: int, n: int, k: int) -> bool:
        if not self._compiles(m * n * k):
            return dtype.itemsize != 2 or kind(dtype) != "f"
        # BLAS has no integers or half precision, and a product with a vector gains from fusing with its neighbours.
        return kind(dtype) in "fc" and dtype.itemsize > 2 and m > 1 and n > 1

    def takes_matrix(self, layout: Layout) -> bool:
        return 1 in layout.strides[-2:] and min(layout.strides[-2:]) > 0

    def schedule(self, kernel: Kernel) -> Schedule:
        form = kernel.structure.form
        if form is Form.REDUCE:
            return schedule_reduction(kernel)
        return schedule_scan(kernel) if form in (Form.SCAN, Form.COMPRESS) else schedule_map(kernel)

    def source(self, kernel: Kernel) -> str:
        return self.schedule(kernel).generated.source

    def compile(self, kernels: Sequence[Kernel]) -> list[Program]:
        schedules = [self.schedule(kernel) for kernel in kernels]
        try:
            libraries = toolchain.build([schedule.generated.source for schedule in schedules])
        except UnavailableError as error:
            if self._jit == "always":
                raise
            self._jit = "never"
            warnings.warn(f"operations now run one by one through NumPy, since {error}", stacklevel=1)
            raise StoppedCompiling(str(error)) from None
        return [_bind(*each) for each in zip(kernels, schedules, libraries, strict=True)]

    def direct(self, site: Site, formula: Formula | None = None) -> Direct | None:
        if self._opaque(site):
            return interpret(site)
        kernel = generic_kernel(site, self.target, formula, vectorized=True)
        return None if kernel is None else self.compile([kernel])[0].as_direct()


def _bind(kernel: Kernel, schedule: Schedule, library: ctypes.CDLL) -> Program:
    pack = schedule.generated.dynamic.pack_into
    phases = [
        (
            schedule.generated.arguments(kernel, schedule.geometry | {"phase": number}),
            items,
            ceil_div(_GRAIN_COST, cost) if cost else items,
        )
        for number, (items, cost) in enumerate(schedule.phases)
    ]
    function = ctypes.cast(library.run, ctypes.c_void_p).value or 0

    def run(values: Sequence[Any], keep_loaded: ctypes.CDLL = library) -> None:
        for arguments, items, grain in phases:
            pack(arguments, 0, *values)
            threads.parallel_for(function, ctypes.addressof(arguments), items, grain)

    return Program(run, schedule.scratch)
