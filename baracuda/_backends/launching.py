"""Building and launching a hand-written kernel whose one argument is a struct of 64-bit words."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from baracuda import _counters
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda.dtypes import FACTS, DType

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu


@functools.lru_cache(1024)
def instance(template: str, *parameters: DType | int | str) -> str:
    """Spell a template with its parameters, which are dtypes, numbers, and names of our own."""
    words = (
        each if isinstance(each, str) else str(int(each)) if isinstance(each, int) else FACTS[each].c_name
        for each in parameters
    )
    return f"{template}<{', '.join(words)}>"


def divisor(value: int, bits: int = 32) -> tuple[int, int, int]:
    """Return a value with the multiplier and the shift that divide by it, as ``kernels/addressing.cuh`` explains."""
    shift = (value - 1).bit_length()
    return value, (((1 << shift) - value) << bits) // value + 1, shift


def job_launcher(
    gpu: "Gpu",
    header: str,
    namespace: str,
    job: str,
    function: str,
    fields: Sequence[int],
    blocks: int,
    threads: int,
    most_threads: int | None = None,
) -> Callable[..., None]:
    """Return ``run(*addresses)``, whose threads call ``function`` with the struct ``job``, from a file of ``kernels/``.

    The struct holds ``fields``, with the addresses in place of the first. Launches with blocks of several sizes share
    one compile if they give the same ``most_threads``.
    """
    bound = most_threads or threads
    source = (
        f'#include "{header}"\nusing namespace {namespace};\n'
        f'extern "C" __global__ void __launch_bounds__({bound}) run({job} job) {{ {function}(job); }}\n'
    )
    arguments = (ctypes.c_int64 * len(fields))(*fields)
    launch = gpu.launcher(gpu.build([source])[0], blocks, threads, arguments)

    def run(*addresses: int) -> None:
        arguments[: len(addresses)] = list(addresses)
        launch()

    return run


def read_back(gpu: "Gpu", host: np.ndarray, address: int, name: str) -> None:
    """Fill ``host`` with what kernels that were launched outside the engine found, so that a profile sees the wait."""
    if _counters.listeners:
        with _counters.timed("wait", "wait for a value"):
            if (stream := gpu.activate()) is not None:
                stream.synchronize()
    with _counters.timed("transfer", name, host.nbytes):
        gpu.download(host, address)
    _counters.report("transfer", host.nbytes)


def kernel_only(name: str, plan: Callable[..., Task]) -> Procedure:
    """Return a procedure that is recorded only where kernels run."""
    return Procedure(name, NotImplemented, plan)
