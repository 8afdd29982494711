"""Matrix products of integers and booleans. The kernel is ``kernels/integer_matmul.cuh``."""

import ctypes
from typing import TYPE_CHECKING

from baracuda._backends.cuda.gpu import Gpu
from baracuda._backends.protocol import Task
from baracuda._rounding import ceil_div
from baracuda.dtypes import BOOL, DType

if TYPE_CHECKING:
    from baracuda._backends.cuda.matmul import Product

_TILE = 64
_THREADS = 256
# One block sums all the terms of its tile, so a long sum needs enough tiles to fill the card.
_LEAST_SIDE = 64
_LEAST_TERMS = 16
_MANY_TERMS = 256
_MANY_OUTPUTS = 1 << 18


def tiling_pays(m: int, n: int, k: int) -> bool:
    """Whether this kernel is faster than a generated sum of products."""
    return min(m, n) >= _LEAST_SIDE and k >= _LEAST_TERMS and (k <= _MANY_TERMS or m * n >= _MANY_OUTPUTS)


def plan_integer_product(gpu: Gpu, dtype: DType, product: "Product") -> Task:
    """Plan one call of ``product``, by ``run(out, a, b, scratch)``."""
    m, n, k, a, b, out_leading, batch, _ = product
    bits, along_terms = 8 * dtype.itemsize, (not a.column_major, b.column_major)
    options = ", ".join(str(each).lower() for each in (dtype == BOOL, *along_terms))
    source = (
        '#include "integer_matmul.cuh"\n'
        "using namespace integer_matmul;\n"
        f'extern "C" __global__ void __launch_bounds__({_THREADS}) run(Job job) {{\n'
        f"    multiply<u{bits}, u{max(bits, 32)}, {options}>(job);\n"
        "}\n"
    )
    a_strides, b_strides = (
        (x.leading, 1) if along else (1, x.leading) for x, along in zip((a, b), along_terms, strict=True)
    )
    arguments = (ctypes.c_int64 * 14)(
        0, 0, m, *a_strides, batch.a, 0, n, *b_strides, batch.b, k, out_leading, batch.out
    )
    blocks = ceil_div(m, _TILE) * ceil_div(n, _TILE) * batch.length
    launch = gpu.launcher(gpu.build([source])[0], blocks, _THREADS, arguments)

    def run(out: int, a: int, b: int, scratch: int) -> None:
        arguments[0], arguments[1], arguments[6] = out, a, b
        launch()

    return Task(run)
