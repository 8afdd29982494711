"""Matrix products through cuBLAS, or through our own kernels for integers and for stacks of small matrices.

cuBLAS is column-major, so it sees a row-major matrix as its transpose. ``out = a @ b`` is asked for as
``out.T = b.T @ a.T``, which needs no copy.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda import dtypes
from baracuda._backends.cuda.card import Card
from baracuda._backends.cuda.cublas_handle import cublas_handle, start_cublas, workspace_bytes
from baracuda._backends.cuda.integer_matmul import plan_integer_product, tiling_pays
from baracuda._backends.cuda.small_matmul import is_small_stack, plan_small_products
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda.bindings import cublas
from baracuda.bindings.cublas import ComputeType, DataType, Operation
from baracuda.errors import ArgumentError, DTypeError

_INT32_MAX = 2**31 - 1

DATA_TYPES = {
    np.dtype(np.int8): DataType.R_8I,
    dtypes.INT32: DataType.R_32I,
    np.dtype("float8_e4m3fn"): DataType.R_8F_E4M3,
    np.dtype("float8_e5m2"): DataType.R_8F_E5M2,
    dtypes.FLOAT16: DataType.R_16F,
    dtypes.BFLOAT16: DataType.R_16BF,
    dtypes.FLOAT32: DataType.R_32F,
    dtypes.FLOAT64: DataType.R_64F,
    dtypes.COMPLEX64: DataType.C_32F,
    dtypes.COMPLEX128: DataType.C_64F,
}


def compute_type(dtype: dtypes.DType, tf32: bool) -> tuple[ComputeType, dtypes.DType]:
    """Return how operands of this dtype are multiplied, and the dtype of the sums, which alpha and beta share."""
    if dtypes.kind(dtype) == "i":
        return ComputeType.COMPUTE_32I, dtypes.INT32
    if dtype in (dtypes.FLOAT64, dtypes.COMPLEX128):
        return ComputeType.COMPUTE_64F, dtype
    if dtype.itemsize < 4:
        return ComputeType.COMPUTE_32F, dtypes.FLOAT32
    return ComputeType.COMPUTE_32F_FAST_TF32 if tf32 else ComputeType.COMPUTE_32F, dtype


class Matrix(NamedTuple):
    column_major: bool
    leading: int


class Axis(NamedTuple):
    """A batch axis, and each operand's stride along it in elements."""

    length: int
    out: int
    a: int
    b: int


class Product(NamedTuple):
    """One cuBLAS call over ``batch``, repeated for every index of ``loops``."""

    m: int
    n: int
    k: int
    a: Matrix
    b: Matrix
    out_leading: int
    batch: Axis
    loops: tuple[Axis, ...]

    def offsets(self) -> Iterator[tuple[int, int, int]]:
        """Yield where each call's out, a and b start, in elements."""
        for index in itertools.product(*(range(axis.length) for axis in self.loops)):
            out = a = b = 0
            for position, axis in zip(index, self.loops, strict=True):
                out, a, b = out + position * axis.out, a + position * axis.a, b + position * axis.b
            yield out, a, b

    @property
    def work(self) -> int:
        """The multiplications in one call."""
        return self.m * self.n * self.k * self.batch.length

    @property
    def calls(self) -> int:
        return math.prod(axis.length for axis in self.loops)

    def fits_32_bits(self) -> bool:
        sizes = (self.m, self.n, self.k, self.a.leading, self.b.leading, self.out_leading, self.batch.length)
        return max(sizes) <= _INT32_MAX


def as_matrix(rows: int, columns: int, row_stride: int, column_stride: int) -> Matrix | None:
    # The stride of an axis of length 1 means nothing, but cuBLAS checks it all the same.
    if (columns == 1 or column_stride == 1) and (rows == 1 or row_stride >= columns):
        return Matrix(False, columns if rows == 1 else row_stride)
    if (rows == 1 or row_stride == 1) and (columns == 1 or column_stride >= rows):
        return Matrix(True, rows if columns == 1 else column_stride)
    return None


def usable(rows: int, columns: int, row_stride: int, column_stride: int) -> bool:
    """Tell whether cuBLAS can read a matrix with these strides, in elements, without a copy."""
    return as_matrix(rows, columns, row_stride, column_stride) is not None


def multiplies(dtype: dtypes.DType, m: int, n: int, k: int) -> bool:
    """Tell whether ``plan_matmul`` is faster than a generated sum of products, and raise if it would lack cuBLAS."""
    if dtypes.kind(dtype) not in "fc":
        return tiling_pays(m, n, k)
    # A product with a vector is bound by memory, so it gains from fusing with its neighbours.
    if dtype.itemsize == 1 or m == 1 or n == 1:
        return False
    if k > _INT32_MAX:  # cuBLAS's 64-bit kernels do not share such a sum out, and take a hundred times as long
        return False
    cublas.library()
    return True


def _merge(axes: list[Axis]) -> list[Axis]:
    merged: list[Axis] = []
    for axis in sorted((axis for axis in axes if axis.length != 1), key=lambda axis: -axis.out):
        if merged and merged[-1][1:] == tuple(axis.length * stride for stride in axis[1:]):
            axis = axis._replace(length=axis.length * merged.pop().length)
        merged.append(axis)
    return merged


def arrange(
    shape: Sequence[int], k: int, out_strides: Sequence[int], a_strides: Sequence[int], b_strides: Sequence[int]
) -> Product:
    """Express a batched product in as few cuBLAS calls as its strides allow."""
    *batch_shape, m, n = shape
    a = as_matrix(m, k, *a_strides[-2:])
    b = as_matrix(k, n, *b_strides[-2:])
    out = as_matrix(m, n, *out_strides[-2:])
    if a is None or b is None or out is None or out.column_major:
        raise ArgumentError(
            f"cuBLAS cannot multiply {m}x{k} by {k}x{n} with strides {tuple(a_strides[-2:])} and "
            f"{tuple(b_strides[-2:])} into strides {tuple(out_strides[-2:])}; copy the operands first"
        )
    axes = _merge([Axis(*axis) for axis in zip(batch_shape, out_strides, a_strides, b_strides, strict=False)])

    # A stack of matrices times one matrix is one tall product, which fills the card better.
    if axes and not a.column_major and axes[-1][1:] == (m * out.leading, m * a.leading, 0):
        m *= axes.pop().length

    # cuBLAS's reference does not promise that a batch stride may be negative, so such an axis is looped over.
    forward = [axis for axis in axes if min(axis) >= 0]
    batch = max(forward, default=Axis(1, 0, 0, 0))
    return Product(m, n, k, a, b, out.leading, batch, tuple(axis for axis in axes if axis is not batch))


def plan_matmul(
    card: Card,
    dtype: dtypes.DType,
    shape: Sequence[int],
    k: int,
    out_strides: Sequence[int],
    a_strides: Sequence[int],
    b_strides: Sequence[int],
) -> Task:
    """Plan ``out = a @ b``, to be run as ``run(out, a, b, scratch)``.

    ``shape`` is the output's, ``(batch..., m, n)``, and no size is 0. Strides are in elements and of that same rank,
    with 0 along a broadcast batch axis. Both operands are ``usable``, and the output is a new, C-ordered array.
    """
    product = arrange(shape, k, out_strides, a_strides, b_strides)
    if dtypes.kind(dtype) not in "fc":
        return looped(product, plan_integer_product(card, dtype, product), dtype, dtype)
    m, n, batch = product.m, product.n, product.batch
    if is_small_stack(dtype, m, n, k, batch.length) and (product.out_leading, batch.out) == (n, m * n):
        return looped(product, plan_small_products(card, dtype, product), dtype, dtype)
    if dtype.itemsize == 1:
        raise DTypeError(f"cuBLAS does not multiply {dtype}; convert to a wider dtype")
    task = _plan_product(card, product, dtype, dtype, (False, False), False)
    gemm, wide = task.run, compute_type(dtype, False)[1].type
    one, zero = wide(1).tobytes(), wide(0).tobytes()
    return task._replace(run=lambda out, a, b, scratch: gemm(out, a, b, one, zero, scratch))


def plan_gemm(card: Card, out: Layout, a: Layout, b: Layout, conjugate_a: bool, conjugate_b: bool, tf32: bool) -> Task:
    """Plan ``out = alpha * a @ b + beta * out``, to be run as ``run(out, a, b, alpha, beta, scratch)``.

    The layouts are as for ``plan_matmul``. An operand that is conjugated is not stored by rows.
    """
    product = arrange(out.shape, a.shape[-1], out.strides, a.strides, b.strides)
    task = _plan_product(card, product, a.dtype, out.dtype, (conjugate_a, conjugate_b), tf32)
    gemm = task.run
    return task._replace(
        run=lambda out, a, b, alpha, beta, scratch: gemm(out, a, b, alpha.tobytes(), beta.tobytes(), scratch)
    )


def _plan_product(
    card: Card,
    product: Product,
    dtype: dtypes.DType,
    out_dtype: dtypes.DType,
    conjugates: tuple[bool, bool],
    tf32: bool,
) -> Task:
    """The task takes the bytes of alpha and beta. TF32 is asked for in the call, so it never stays on the handle."""
    batch = product.batch
    batched = batch.length > 1
    name = ("cublasGemmStridedBatchedEx" if batched else "cublasGemmEx") + ("" if product.fits_32_bits() else "_64")
    gemm = getattr(cublas.library(), name)
    start_cublas(card)

    def layout(dtype: dtypes.DType, leading: int, stride: int) -> tuple[int, ...]:
        return (int(DATA_TYPES[dtype]), leading, stride) if batched else (int(DATA_TYPES[dtype]), leading)

    def operation(matrix: Matrix, conjugate: bool) -> int:
        assert matrix.column_major or not conjugate
        return int(Operation.C if conjugate else Operation.T if matrix.column_major else Operation.N)

    operations = operation(product.b, conjugates[1]), operation(product.a, conjugates[0])
    problem = (*operations, product.n, product.m, product.k)
    after_b, after_a = layout(dtype, product.b.leading, batch.b), layout(dtype, product.a.leading, batch.a)
    count = (batch.length,) if batched else ()
    method = int(compute_type(dtype, tf32)[0]), int(cublas.GemmAlgo.DEFAULT)
    after_out = (*layout(out_dtype, product.out_leading, batch.out), *count, *method)
    workspace = workspace_bytes(card, product.work)
    action = f"multiplying {product.m}x{product.k} by {product.k}x{product.n} in {dtype}"

    def run(out: int, a: int, b: int, alpha: bytes, beta: bytes, scratch: int) -> None:
        handle = cublas_handle(card, scratch, workspace)
        if status := gemm(handle, *problem, alpha, b, *after_b, a, *after_a, beta, out, *after_out):
            cublas.check(status, action)

    return looped(product, Task(run, workspace), dtype, out_dtype)


def looped(product: Product, task: Task, dtype: dtypes.DType, out_dtype: dtypes.DType) -> Task:
    """Repeat the task for one call over the axes that no single stride covers."""
    if not product.loops:
        return task
    run_once, size, out_size = task.run, dtype.itemsize, out_dtype.itemsize

    def run(out: int, a: int, b: int, *rest: Any) -> None:
        for out_offset, a_offset, b_offset in product.offsets():
            run_once(out + out_offset * out_size, a + a_offset * size, b + b_offset * size, *rest)

    return Task(run, task.scratch, product.calls)
