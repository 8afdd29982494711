"""Building and launching the kernels of ``kernels/sparse/`` that multiply."""

import ctypes
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import intern
from baracuda._routines.arguments import check_fits
from baracuda.dtypes import FACTS, DType

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

THREADS = 256
PACK_BYTES = 16


def spelled(template: str, *parameters: DType | int) -> str:
    """Return a template's name with its parameters."""
    return f"{template}<{', '.join(str(each) if isinstance(each, int) else FACTS[each].c_name for each in parameters)}>"


def launcher(
    gpu: "Gpu", file: str, job: str, function: str, total: int, fields: Sequence[int], block: int = THREADS
) -> Callable[..., None]:
    """Return ``run(*first_fields)``, which has at least ``total`` threads call ``function`` with the struct ``job``.

    That struct holds 64-bit words: those given to ``run``, in place of the first of ``fields``, and then the rest.
    """
    source = (
        f'#include "sparse/{file}.cuh"\nusing namespace sparse;\n'
        f'extern "C" __global__ void __launch_bounds__({block}) run({job} job) {{ {function}(job); }}\n'
    )
    arguments = (ctypes.c_int64 * len(fields))(*fields)
    launch = gpu.launcher(gpu.build([source])[0], -(-total // block), block, arguments)

    def run(*first_fields: Any) -> None:
        arguments[: len(first_fields)] = first_fields
        launch()

    return run


def gpu_procedure(name: str, on_cuda: Callable[..., Task]) -> Procedure:
    """Return a procedure that is recorded only where kernels run."""

    def on_host(*_: Any) -> NoReturn:
        raise AssertionError(f"{name} has no form for the CPU")

    return Procedure(name, on_host, on_cuda)


def pack_width(dtype: DType, length: int) -> int:
    """Return how many elements to load at once from rows of this length."""
    return min(PACK_BYTES // dtype.itemsize, length & -length, 4)


def packed(array: DeviceArray, dtype: DType, aligned: bool = True) -> DeviceArray:
    """Return the array, or a copy, in C order and this dtype, and unless told otherwise aligned for wide loads."""
    layout = array._layout
    if layout.dtype == dtype and layout.c_contiguous:
        block = array._buffer.block
        if not aligned or not (array._offset + (block.ptr if block else 0)) % PACK_BYTES:
            return array
    return copy(array, check_fits(intern(layout.engine, dtype, layout.shape)))
