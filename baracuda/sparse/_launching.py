"""Launching the kernels of ``kernels/sparse/``, and the form in which they take their operands."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.operands import is_aligned
from baracuda._backends.launching import job_launcher
from baracuda._compiler.layout import intern
from baracuda._rounding import ceil_div
from baracuda._routines.arguments import check_fits
from baracuda.dtypes import DType

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

THREADS = 256
PACK_BYTES = 16


class Csr(NamedTuple):
    values: DeviceArray
    indices: DeviceArray
    indptr: DeviceArray


def launcher(
    gpu: "Gpu", file: str, job: str, function: str, total: int, fields: Sequence[int], block: int = THREADS
) -> Callable[..., None]:
    """Return a ``job_launcher`` of at least ``total`` threads."""
    return job_launcher(gpu, f"sparse/{file}.cuh", "sparse", job, function, fields, ceil_div(total, block), block)


def pack_width(dtype: DType, length: int) -> int:
    """Return how many elements to load at once from rows of this length."""
    return min(PACK_BYTES // dtype.itemsize, length & -length, 4)


def packed(array: DeviceArray, dtype: DType, aligned: bool = True) -> DeviceArray:
    """Return the array, or a copy, in C order and this dtype, and unless told otherwise aligned for wide loads."""
    layout = array._layout
    if layout.dtype == dtype and layout.c_contiguous and (not aligned or is_aligned(array, PACK_BYTES)):
        return array
    return copy(array, check_fits(intern(layout.engine, dtype, layout.shape)))
