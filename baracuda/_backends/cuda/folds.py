"""Launching the procedures of ``_backends/folds.py``. The kernels are ``kernels/fold.cuh``."""

import ctypes
from collections.abc import Sequence
from typing import Any

from baracuda._backends.cuda.gpu import Gpu
from baracuda._backends.folds import FAN, Step
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._compiler.render import render_routine
from baracuda._rounding import ceil_div
from baracuda.dtypes import FACTS, FLOAT8, kind

_THREADS = 128
_ADDRESSES = 5  # the leading members of Fold
# An operation dearer than this hides a load by itself, and would be slow to compile many times over.
_MAX_BATCHED_COST = 8
_BATCH = FAN - 1  # so that one batch makes an element of the tree


def plan_reduce(gpu: Gpu, out: Layout, values: Layout, *rest: Any) -> Task:
    *arrays, step = rest
    return _plan(
        gpu, out, values, step, f"fold_rows<Step, {int(len(arrays) > 0)}, {int(len(arrays) > 1)}, 0>", out.size
    )


def plan_accumulate(gpu: Gpu, out: Layout, values: Layout, step: Step) -> Task:
    return _plan(gpu, out, values, step, "fold_rows<Step, 0, 0, 1>", out.size // out.shape[1])


def plan_segments(gpu: Gpu, out: Layout, values: Layout, starts: Layout, step: Step, levels: int) -> Task:
    outer, length, inner = values.shape
    sizes = [outer * (length // FAN**level) * inner for level in range(1, levels + 1)]
    return _plan(gpu, out, values, step, "fold_segments<Step>", out.size, sizes)


def plan_runs(gpu: Gpu, out: Layout, values: Layout, keys: Layout, before: Layout, step: Step) -> Task:
    return _plan(gpu, out, values, step, "fold_runs<Step>", out.size)


def _plan(
    gpu: Gpu, out: Layout, values: Layout, step: Step, function: str, threads: int, tree: Sequence[int] = ()
) -> Task:
    """``tree`` has the size of each level that must be built first."""
    functions = [function, "build_level<Step>"] if tree else [function]
    kernels = gpu.build([_source(each, step, out, values) for each in functions])
    arguments = (ctypes.c_uint64 * 10)(*[0] * _ADDRESSES, *values.shape, out.shape[1])
    builds = [gpu.launcher(kernels[1], ceil_div(size, _THREADS), _THREADS, arguments) for size in tree]
    launch = gpu.launcher(kernels[0], ceil_div(threads, _THREADS), _THREADS, arguments)

    def run(*addresses: int) -> None:
        *arrays, scratch = addresses
        arguments[: len(arrays)] = [*arrays]
        arguments[_ADDRESSES - 1] = scratch
        for level, build in enumerate(builds, 1):
            arguments[-1] = level
            build()
        launch()

    return Task(run, sum(tree) * out.dtype.itemsize, len(tree) + 1)


def _source(function: str, step: Step, out: Layout, values: Layout) -> str:
    op, dtypes = step.op, (out.dtype, values.dtype, step.dtype)
    state, value, operand = (FACTS[each].c_name for each in dtypes)
    is_complex = any(kind(each) == "c" for each in dtypes)
    float8 = "float8.h" if any(each in FLOAT8 for each in dtypes) else None
    headers: tuple[str | None, ...] = ("prelude.h", "complex.h" if is_complex else None, float8, op.header, "fold.cuh")
    headers += tuple(header for routine in op.routines for header in routine.headers)
    operands = ", ".join((f"cast<{operand}>(state)", "value")[: op.arity])
    return "".join(f'#include "{header}"\n' for header in headers if header) + (
        f"{''.join(map(render_routine, op.routines))}using namespace bc;\n"
        "struct Step {\n"
        f"    using State = {state};\n"
        f"    using Value = {value};\n"
        f"    static constexpr int batch = {_BATCH if op.cost <= _MAX_BATCHED_COST else 2};\n"
        "    static BC_INLINE State apply(State state, Value value) {\n"
        f"        return cast<State>(op::{op.name}({operands}));\n"
        "    }\n"
        "};\n"
        f'extern "C" __global__ void __launch_bounds__({_THREADS}) run(Fold job) {{ {function}(job); }}\n'
    )
