"""Building and launching the kernels of ``kernels/dnn/``."""

import ctypes
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda.dtypes import FACTS

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

WARP = 32
THREADS = 256


def instance(template: str, *parameters: Any) -> str:
    """Spell a template with its parameters, which are dtypes, numbers, and names of our own."""
    words = (
        each if isinstance(each, str) else int(each) if isinstance(each, int) else FACTS[each].c_name
        for each in parameters
    )
    return f"{template}<{', '.join(map(str, words))}>"


def launcher(
    gpu: "Gpu",
    family: str,
    function: str,
    fields: Sequence[int],
    blocks: int,
    threads: int = THREADS,
    most: int = THREADS,
) -> Callable[..., None]:
    """Return ``run(*addresses)``. The family's ``Job`` is these 64-bit fields, with the addresses as the first."""
    source = (
        f'#include "dnn/{family}.cuh"\nusing namespace {family};\n'
        f'extern "C" __global__ void __launch_bounds__({most}) run(Job job) {{ {function}(job); }}\n'
    )
    job = (ctypes.c_int64 * len(fields))(*fields)
    launch = gpu.launcher(gpu.build([source])[0], blocks, threads, job)

    def run(*addresses: int) -> None:
        job[: len(addresses)] = list(addresses)
        launch()

    return run


def kernel_only(name: str, plan: Callable[..., Task]) -> Procedure:
    """Return a procedure for which array code stands in where no kernels run."""
    return Procedure(name, NotImplemented, plan)
