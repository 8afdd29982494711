"""The CUDA schedule for a sequence of small maps: one block runs each in turn, with a barrier between."""

from baracuda._backends.cuda.emitter import THREAD, CudaEmitter, Schedule, is_wide
from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter
from baracuda._compiler.generated import generate
from baracuda._compiler.kernel import Kernel, Structure
from baracuda.dtypes import INT32, INT64

_FEW_THREADS, _MANY_THREADS = 256, 1024


def schedule_sequence(kernel: Kernel) -> Schedule:
    totals = [kernel.extent(*phase.outer) for phase in kernel.structure.phases()]
    threads = _FEW_THREADS if max(totals) <= _FEW_THREADS else _MANY_THREADS
    geometry = {f"total{number}": total for number, total in enumerate(totals)}
    return Schedule(generate(_write, kernel.structure, (is_wide(kernel), threads)), 1, geometry, threads=threads)


def _write(structure: Structure, choice: tuple[bool, int]) -> tuple[Emitter, ir.Function]:
    wide, threads = choice
    emitter = CudaEmitter(structure, wide)
    for number, phase in enumerate(structure.phases()):
        if number:
            emitter.code.add(ir.Barrier())
        emitter.structure = phase
        with emitter.code.loop(THREAD, emitter.static(f"total{number}"), threads, "rolled") as flat:
            emitter.run_map([emitter.decode(flat, phase.outer)])
    return emitter, emitter.function(INT64 if wide else INT32, threads)
