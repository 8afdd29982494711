"""The procedures that WebGPU has: those that sort, search and fold, and joining and convolving."""

import functools
import math
from collections.abc import Callable
from typing import Any

from baracuda._backends.protocol import Task
from baracuda._backends.wgpu import folds
from baracuda._backends.wgpu.queue import Queue
from baracuda._backends.wgpu.schedules import Scratch, each_thread
from baracuda._backends.wgpu.shader_code import ShaderCode, launcher, sorted_place
from baracuda._compiler import ir
from baracuda._compiler.layout import Layout
from baracuda._rounding import ceil_div
from baracuda.dtypes import INT64, DType

_TERMS = 1 << 12  # of a convolution, that one dispatch adds to each sum


def _write_merge(code: ShaderCode, dtype: DType, indices: bool) -> None:
    """Merge neighbouring sorted runs. Each element finds its own place, by searching the other run."""
    length, width = code.number("length"), code.number("width")
    with code.places("length") as (thread, row, column):
        run = code.let(column // width)
        second = code.let((run % 2).equals(1))
        other = code.let(ir.select(second, run - 1, run + 1) * width)
        count = code.let(ir.select(other < length, ir.least(width, length - other), 0))
        key = code.let(code.at("keys", dtype, thread))
        before = sorted_place(code, lambda i: code.at("keys", dtype, row * length + other + i), count, key, second)
        place = code.let(ir.select(second, thread - width, thread) + before)
        code.assign(code.at("new_keys", dtype, place), key)
        if indices:
            index = ir.select(width.equals(1), ir.cast(column, INT64), code.at("order", INT64, thread))
            code.assign(code.at("new_order", INT64, place), index)


def _plan_sort(queue: Queue, out: Layout, values: Layout, *ranks: Layout, indices: bool = False) -> Task:
    merge = launcher(queue, _write_merge, values.dtype, indices)
    size, length = values.size, values.shape[-1]
    passes = max(1, (length - 1).bit_length())
    scratch = Scratch()
    spare_results = scratch.take(size, out.dtype)
    spare_keys = [scratch.take(size if indices else 0, values.dtype) for _ in range(2)]

    def run(result: int, keys: int, *rest: int) -> None:
        order = result
        for step in range(passes):
            new = result if (passes - step) % 2 else rest[-1] + spare_results
            new_keys = rest[-1] + spare_keys[step % 2] if indices else new
            merge(
                threads=size, length=length, width=1 << step, keys=keys, new_keys=new_keys, order=order, new_order=new
            )
            keys, order = new_keys, new

    return Task(run, scratch.size, passes)


def _write_search(code: ShaderCode, out: DType, ordered: DType, values: DType, compared: DType) -> None:
    length = code.number("length")
    with code.places("width") as (thread, row, _):
        key = code.let(ir.cast(code.at("values", values, thread), compared))
        right = code.number("right").equals(1)
        place = sorted_place(
            code, lambda i: ir.cast(code.at("ordered", ordered, row * length + i), compared), length, key, right
        )
        code.assign(code.at("out", out, thread), ir.cast(place, out))


def _plan_search(queue: Queue, out: Layout, ordered: Layout, values: Layout, compared: DType, side: str) -> Task:
    search = launcher(queue, _write_search, out.dtype, ordered.dtype, values.dtype, compared)
    length = ordered.shape[-1]
    sizes = {
        "threads": out.size,
        "length": length,
        "width": out.size * length // ordered.size,
        "right": side == "right",
    }
    return Task(lambda out, ordered, values, _: search(out=out, ordered=ordered, values=values, **sizes))


def _write_pick(code: ShaderCode, dtype: DType) -> None:
    with code.places("width") as (thread, row, column):
        rank = ir.cast(code.at("ranks", INT64, row * code.number("step") + column), ir.INDEX)
        code.assign(code.at("out", dtype, thread), code.at("ordered", dtype, row * code.number("length") + rank))


def _plan_select(queue: Queue, out: Layout, values: Layout, ranks: Layout) -> Task:
    sort, pick = _plan_sort(queue, values, values), launcher(queue, _write_pick, out.dtype)
    width = out.shape[-1]
    sizes = {"threads": out.size, "width": width, "length": values.shape[-1], "step": width * (ranks.size > width)}

    def run(out: int, values: int, ranks: int, scratch: int) -> None:
        sort.run(scratch + sort.scratch, values, scratch)
        pick(out=out, ordered=scratch + sort.scratch, ranks=ranks, **sizes)

    return Task(run, sort.scratch + values.nbytes, sort.launches + 1)


def _write_join(code: ShaderCode, dtype: DType) -> None:
    with code.places("width") as (thread, row, column):
        place = row * code.number("step") + code.number("start") + column
        code.assign(code.at("out", dtype, place), code.at("piece", dtype, thread))


def _plan_join(queue: Queue, out: Layout, *operands: Any) -> Task:
    *pieces, axis = operands
    join, inner = launcher(queue, _write_join, out.dtype), math.prod(out.shape[axis + 1 :])

    def run(result: int, *addresses: int) -> None:
        start = 0
        for piece, address in zip(pieces, addresses, strict=False):
            width = piece.shape[axis] * inner
            join(threads=piece.size, width=width, step=out.shape[axis] * inner, start=start, out=result, piece=address)
            start += width

    return Task(run, 0, len(pieces))


def _write_convolve(code: ShaderCode, dtype: DType) -> None:
    first = code.number("first")
    with each_thread(code, code.number("threads")) as thread:
        out, end = code.at("out", dtype, thread), code.let(thread + code.number("skipped"))
        zero = ir.Literal(dtype, False, 0)
        total = code.variable(zero)
        lowest = code.let(end + 1 - code.number("length"))
        with code.loop(ir.select(first < lowest, lowest, first), code.let(ir.least(code.number("stop"), end + 1))) as k:
            sample = code.at("signal", dtype, (end - k) * code.number("signal_step"))
            term = ir.call(dtype, "op::multiply", sample, code.at("weights", dtype, k * code.number("weight_step")))
            code.assign(total, ir.call(dtype, "op::add", total, term))
        code.assign(out, ir.call(dtype, "op::add", ir.select(first.equals(0), zero, out), total))


def _plan_convolve(queue: Queue, out: Layout, signal: Layout, weights: Layout, mode: str) -> Task:
    convolve, terms = launcher(queue, _write_convolve, out.dtype), weights.size
    sizes = {"threads": out.size, "length": signal.size, "skipped": (signal.size + terms - 1 - out.size) // 2}
    sizes |= {"signal_step": signal.strides[0], "weight_step": weights.strides[0]}

    def run(out: int, signal: int, weights: int, scratch: int) -> None:
        for first in range(0, terms, _TERMS):
            convolve(out=out, signal=signal, weights=weights, first=first, stop=min(first + _TERMS, terms), **sizes)

    return Task(run, 0, ceil_div(terms, _TERMS))


# By the procedure's name. A sorted row is partitioned at every rank.
PLANS: dict[str, Callable[..., Task]] = {
    "sort": _plan_sort,
    "partition": _plan_sort,
    "argsort": functools.partial(_plan_sort, indices=True),
    "argpartition": functools.partial(_plan_sort, indices=True),
    "search": _plan_search,
    "select": _plan_select,
    "reduce in order": folds.plan_reduce,
    "accumulate in order": folds.plan_accumulate,
    "reduceat": folds.plan_segments,
    "at in order": folds.plan_runs,
    "join": _plan_join,
    "convolve": _plan_convolve,
}
