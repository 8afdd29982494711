"""The CUDA forms of ``_direct``. See ``_packing.Packed`` for their arguments."""

import math
from typing import Any

from baracuda._backends.cuda.gpu import Gpu
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._rounding import ceil_div
from baracuda.dtypes import DType
from baracuda.solver._arguments import double_dtype
from baracuda.solver._direct import stack_strides
from baracuda.solver._kernels import c_name, launcher
from baracuda.solver._methods import TINY

# Each thread factorizes a matrix for itself, and then solves for at most this many columns.
_COLUMNS_PER_THREAD = TINY


def _task(gpu: Gpu, function: str, settings: str, working: DType, strides: list[Any], *operands: Layout) -> Task:
    """``strides`` are those of the result and of each operand. The last operand has the columns to solve for."""
    a, columns = operands[0], operands[-1].shape[-1]
    sharers = ceil_div(columns, _COLUMNS_PER_THREAD)
    total = math.prod(a.shape[:-2]) * sharers
    sizes = [step for each in (*strides, strides[-1])[:3] for step in each]
    call = f"{function}<{c_name(working)}, {c_name(a.dtype)}, {a.shape[-1]}{settings}>"
    launch = launcher(gpu, "tiny", "Tiny", call, 4, (*sizes, columns, sharers, total), total)
    return Task(lambda out, faults, *rest: launch(out, faults, rest[0], rest[-2]))


def plan_solve(gpu: Gpu, out: Layout, a: Layout, b: Layout, working: DType) -> Task:
    return _task(gpu, "solve", ", false", working, [stack_strides(each) for each in (out, a, b)], a, b)


def plan_inverse(gpu: Gpu, out: Layout, a: Layout, working: DType) -> Task:
    return _task(gpu, "solve", ", true", working, [stack_strides(out), stack_strides(a)], a)


def plan_determinant(gpu: Gpu, out: Layout, a: Layout, working: DType, logarithmic: bool) -> Task:
    settings = f", {c_name(double_dtype(working))}, {c_name(out.dtype)}, {str(logarithmic).lower()}"
    return _task(gpu, "determinant", settings, working, [(1, out.size // 2, 0), stack_strides(a)], a)


def plan_cholesky(gpu: Gpu, out: Layout, a: Layout, working: DType, lower: bool) -> Task:
    strides: list[Any] = [stack_strides(out), stack_strides(a)]
    if not lower:  # the upper factor of a matrix is the transpose of the lower factor of its transpose
        strides = [(between, across, down) for between, down, across in strides]
    return _task(gpu, "cholesky", "", working, strides, a)
