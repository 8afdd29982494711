"""Products of stacks of small matrices, which would waste cuBLAS's tiles. The kernel is ``small_matmul.cuh``."""

import ctypes
from typing import TYPE_CHECKING

from baracuda._backends.cuda.gpu import Gpu
from baracuda._backends.protocol import Task
from baracuda._rounding import ceil_div, round_up
from baracuda.dtypes import FACTS, FLOAT32, FLOAT64, DType

if TYPE_CHECKING:
    from baracuda._backends.cuda.matmul import Matrix, Product

_THREADS = 128
_WIDTH = 4
_ROW_BYTES = 32  # of one column of a thread's sums
_SHARED_BYTES = 36 << 10
_LONGEST_SIDES = {FLOAT32: 32, FLOAT64: 24}  # past that, cuBLAS gains from the tensor cores for doubles
# Each shape is compiled, which only a long stack repays.
_LEAST_MATRICES = 4096


def is_small_stack(dtype: DType, m: int, n: int, k: int, count: int) -> bool:
    return count >= _LEAST_MATRICES and max(m, n, k) <= _LONGEST_SIDES.get(dtype, 0)


def plan_small_products(gpu: Gpu, dtype: DType, product: "Product") -> Task:
    """Plan one call of ``product``, by ``run(out, a, b, scratch)``. The results follow one another in a new array."""
    m, n, k, a, b, _, batch, _ = product
    bands, across = ceil_div(m * dtype.itemsize, _ROW_BYTES), ceil_div(n, _WIDTH)
    pair_quads = (round_up(m, bands) * (ceil_div(k, _WIDTH) | 1) + k * across) | 1
    group = min(_THREADS // (bands * across), _SHARED_BYTES // (pair_quads * _WIDTH * dtype.itemsize))

    def share(rows: int, columns: int, matrix: "Matrix", stride: int) -> str:
        packed = (matrix.leading, stride) == (rows if matrix.column_major else columns, rows * columns)
        return f"Share<T, {group}, {rows}, {columns}, {int(matrix.column_major)}, {int(packed)}>"

    shares = f"{share(m, k, a, batch.a)}, {share(k, n, b, batch.b)}"
    source = (
        '#include "small_matmul.cuh"\n'
        "using namespace small_matmul;\n"
        f"using T = {FACTS[dtype].c_name};\n"
        f'extern "C" __global__ void __launch_bounds__({_THREADS}) run(Job job) {{\n'
        f"    multiply<T, {m}, {n}, {k}, {group}, {bands}, {shares}>(job);\n"
        "}\n"
    )
    arguments = (ctypes.c_int64 * 8)(0, 0, a.leading, batch.a, 0, b.leading, batch.b, batch.length)
    launch = gpu.launcher(gpu.build([source])[0], ceil_div(batch.length, group), _THREADS, arguments)

    def run(out: int, a: int, b: int, scratch: int) -> None:
        arguments[0], arguments[1], arguments[4] = out, a, b
        launch()

    return Task(run)
