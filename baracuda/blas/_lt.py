"""One product on cuBLASLt: laying the operands out as its kernels need, and choosing among those kernels."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, copy, full
from baracuda._backends.cuda.cublas_handle import workspace_bytes
from baracuda._backends.cuda.matmul import arrange, compute_type
from baracuda._backends.launching import kernel_only
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._driver.event import Event
from baracuda._rounding import round_up
from baracuda._routines.arguments import CACHE_SIZE
from baracuda.blas import _lt_library
from baracuda.blas._lt_library import ALIGNMENT, Algorithm, Problem, plan_lt
from baracuda.blas._storage import dense, flipped, is_matrix, leading, leans_to_columns, once, stacked, unrepeated
from baracuda.dtypes import DType

# From this many multiplications, tensor cores gain more from aligned rows than the copies cost.
_PADDED_FROM = 1 << 32
_TIMED_RUNS = 4
_TIMED_ROUNDS = 2


MATMUL = kernel_only("matmul", plan_lt)

# Given the problem, its candidates, and a way to time them, return the algorithm to use.
Chooser = Callable[[Problem, Sequence[Algorithm], Callable[[Algorithm], float]], Algorithm]


class Request(NamedTuple):
    dtype: DType  # of the result
    activation: str | None
    tf32: bool


class _Arrangement(NamedTuple):
    packed: tuple[Layout | None, Layout | None]  # what each operand is first copied to, with zeros to fill it
    out: Layout  # it may have more columns than the result
    problem: Problem


def multiply(
    a: DeviceArray,
    b: DeviceArray,
    alpha: float,
    scale: DeviceArray | None,
    bias: DeviceArray | None,
    request: Request,
    choose: Chooser | None,
) -> DeviceArray | None:
    """Return ``activation(alpha * scale * a @ b + bias)``, or None if the library has no kernel for it on this card.

    The operands have the same leading axes, and are not empty. A bias is a row, or has the result's shape.
    """
    bias_rank = 0 if bias is None else min(bias.ndim, 2)
    found = _arrangement(a._layout, b._layout, _alignment(a), _alignment(b), bias_rank, scale is not None, request)
    if found is None:
        return None
    (a_packed, b_packed), out, problem = found
    candidates = _lt_library.algorithms(out.engine.backend.gpu, problem)
    if not candidates:
        return None

    batch, n = a.shape[:-2], b.shape[-1]
    operands = [
        x if packed is None else stacked(_padded(unrepeated(x), packed), batch)
        for x, packed in ((a, a_packed), (b, b_packed))
    ]
    if bias is not None:
        operands.append(_aligned(bias, out if bias_rank == 2 else intern(out.engine, out.dtype, out.shape[-1:])))
    if scale is not None:
        operands.append(_aligned(scale, scale._layout))
    number = compute_type(a.dtype, request.tf32)[1].type(alpha)
    if choose is None:
        algorithm = candidates[0]
    else:
        algorithm = choose(problem, candidates, lambda each: _milliseconds(out, operands, number, problem, each))
    result = primitives.call(MATMUL, out, operands, problem, algorithm, scalars=(number,))
    return result if out.shape[-1] == n else copy(result[..., :n])


def _alignment(x: DeviceArray) -> int:
    """Our own memory is aligned, so only foreign memory, which exists from the start, can add to the offset."""
    block = x._buffer.block
    return math.gcd(ALIGNMENT, x._offset + (0 if block is None else block.ptr))


def _aligned(x: DeviceArray, layout: Layout) -> DeviceArray:
    fits = x.dtype == layout.dtype and x._layout.same_elements(layout) and _alignment(x) == ALIGNMENT
    return x if fits else _padded(x, layout)


def _padded(x: DeviceArray, layout: Layout) -> DeviceArray:
    if x.shape == layout.shape:
        return copy(x, layout)
    whole = full(layout, 0)
    assign(whole._view(layout.restride(x.shape, layout.strides)), x)
    return whole


def _rounded(length: int, dtype: DType) -> int:
    return round_up(length, ALIGNMENT // dtype.itemsize)


def _stack_alignment(layout: Layout, first: int) -> int:
    steps = [stride for n, stride in zip(layout.shape[:-2], layout.strides, strict=False) if n > 1]
    return math.gcd(first, *[step * layout.dtype.itemsize for step in steps])


@functools.lru_cache(CACHE_SIZE)
def _arrangement(
    a: Layout, b: Layout, a_alignment: int, b_alignment: int, bias_rank: int, scaled: bool, request: Request
) -> _Arrangement | None:
    (*batch, m, k), n, dtype = a.shape, b.shape[-1], a.dtype
    # The kernels for 8 bits need the summed axis to be contiguous in both operands, and everything to be aligned.
    strict = dtype.itemsize == 1
    aligning = strict or ((dtype.itemsize == 2 or request.tf32) and a.size * n >= _PADDED_FROM)
    if aligning:
        k, n = _rounded(k, dtype), _rounded(n, dtype)

    def arranged(x: Layout, alignment: int, core: Shape, by_columns: bool) -> tuple[Layout | None, Layout, int]:
        alignment = _stack_alignment(x, alignment)
        if not strict:
            by_columns = not leading(flipped(x)) if is_matrix(x) else leans_to_columns(x)
        step = leading(x if by_columns else flipped(x)) * dtype.itemsize
        if step and x.shape[-2:] == core and not (aligning and math.gcd(alignment, step) < ALIGNMENT):
            return None, x, alignment
        by_columns = by_columns and not (aligning and core[0] != _rounded(core[0], dtype))
        packed = dense(x.engine, x.dtype, once(x).shape[:-2] + core, by_columns)
        return packed, packed.broadcast((*batch, *core)), _stack_alignment(packed, ALIGNMENT)

    a_packed, left, a_alignment = arranged(a, a_alignment, (m, k), False)
    b_packed, right, b_alignment = arranged(b, b_alignment, (k, n), True)
    out = intern(a.engine, request.dtype, (*batch, m, n))
    product = arrange(out.shape, k, out.strides, left.strides, right.strides)
    if not product.fits_32_bits():
        return None
    alignments = _stack_alignment(out, ALIGNMENT), a_alignment, b_alignment
    workspace = workspace_bytes(a.engine.backend.gpu, product.work)
    options = (bias_rank, scaled, request.activation, request.tf32, workspace)
    return _Arrangement((a_packed, b_packed), out, Problem(product, (out.dtype, dtype, b.dtype), alignments, *options))


def _milliseconds(
    out: Layout, operands: Sequence[DeviceArray], alpha: np.generic, problem: Problem, algorithm: Algorithm
) -> float:
    """Run an algorithm outside the tape, so that only its own time is counted, and wait."""
    engine = out.engine
    card = engine.backend.gpu
    with engine.access([each._buffer for each in operands]):
        task = plan_lt(card, out, problem, algorithm)
        result, scratch = card.allocate(out.nbytes), card.allocate(max(task.scratch, 1))
        arguments = (result.ptr, *[each._address() for each in operands], alpha, scratch.ptr)
        task.run(*arguments)
        marks = [Event(card.context, timing=True) for _ in range(_TIMED_ROUNDS + 1)]
        marks[0].record(card.stream)
        for mark in marks[1:]:
            for _ in range(_TIMED_RUNS):
                task.run(*arguments)
            mark.record(card.stream)
        marks[-1].synchronize()
        return min(map(Event.milliseconds_since, marks[1:], marks)) / _TIMED_RUNS
