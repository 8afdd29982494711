"""Launchers for ``kernels/linalg.cuh``."""

import ctypes
from collections.abc import Callable

from baracuda._backends.cuda.gpu import Gpu
from baracuda.dtypes import FACTS, DType

_THREADS = 128


def _for_each_item(gpu: Gpu, job: str, function: str, pointers: int, *sizes: int) -> Callable[..., None]:
    """The struct ``job`` holds that many pointers, which the result takes, and then ``sizes``, with the count last."""
    source = (
        '#include "linalg.cuh"\n'
        "using namespace linalg;\n"
        f'extern "C" __global__ void run({job} job) {{ {function}(job); }}\n'
    )
    arguments = (ctypes.c_uint64 * (pointers + len(sizes)))(*[0] * pointers, *sizes)
    launch = gpu.launcher(gpu.build([source])[0], -(-sizes[-1] // _THREADS), _THREADS, arguments)

    def run(*addresses: int) -> None:
        arguments[:pointers] = list(addresses)
        launch()

    return run


def address_lister(gpu: Gpu, step: int, count: int) -> Callable[..., None]:
    """Return ``run(out, first)``, which writes the addresses of matrices that are ``step`` bytes apart."""
    return _for_each_item(gpu, "Addresses", "list_addresses", 2, step, count)


def pivot_confiner(gpu: Gpu, dtype: DType, n: int, count: int) -> Callable[..., None]:
    """Return ``run(pivots)``, which makes each pivot that names no row name its own."""
    return _for_each_item(gpu, "Pivots", f"confine_pivots<{FACTS[dtype].c_name}>", 1, n, n * count)


def nan_restorer(gpu: Gpu, dtype: DType, n: int, count: int) -> Callable[..., None]:
    """Return ``run(info, factors, matrices)``, which puts back the NaNs that factorizing lost."""
    return _for_each_item(gpu, "Statuses", f"restore_nans<{FACTS[dtype].c_name}>", 3, n, n * n * count)


def determinant_reader(gpu: Gpu, dtype: DType, pivot_dtype: DType, n: int, count: int) -> Callable[..., None]:
    """Return ``run(signs, logarithms, info, factors, pivots)``."""
    function = f"read_determinants<{FACTS[dtype].c_name}, {FACTS[pivot_dtype].c_name}>"
    return _for_each_item(gpu, "Determinants", function, 5, n, count)
