"""The procedures of ``_backends/folds.py``. A thread folds a stretch of one column, a window at each dispatch."""

from collections.abc import Callable
from typing import Any

from baracuda._backends.folds import FAN, Step
from baracuda._backends.protocol import Task
from baracuda._backends.wgpu.queue import Queue
from baracuda._backends.wgpu.schedules import ROUNDS, Scratch, rounds_of
from baracuda._backends.wgpu.shader_code import ShaderCode, launcher, sorted_place
from baracuda._compiler import ir
from baracuda._compiler.ir import Expression
from baracuda._compiler.layout import Layout
from baracuda._ops.typing_rules import resolve
from baracuda.dtypes import BOOL, INT64, DType


def _apply(code: ShaderCode, step: Step, state: Expression, value: Expression) -> None:
    operands = (ir.cast(state, step.dtype), value)[: step.op.arity]
    code.routines = routines = step.op.routines
    result = routines[-1].result if routines else resolve(step.op, tuple(each.type for each in operands))[-1]
    code.assign(state, ir.cast(ir.call(result, f"op::{step.op.name}", *operands), state.type))


def _window(code: ShaderCode, begin: Expression, end: Expression) -> tuple[Expression, Expression]:
    start = code.let(begin + code.number("done"))
    return start, code.let(start + ir.least(end - start, code.number("window")))


def _by_windows(
    launch: Callable[..., None], step: Step, values: Layout, out: Layout, threads: int, *names: str
) -> Task:
    """``names`` are those of the arrays that follow the values."""
    _, length, inner = values.shape
    window = ROUNDS // (2 + rounds_of(step.op))
    sizes = {"threads": threads, "length": length, "inner": inner, "count": out.shape[1], "window": window}
    turns = range(0, max(length, 1), window)

    def run(*addresses: int) -> None:
        for done in turns:
            launch(done=done, **sizes, **dict(zip(("out", "values", *names), addresses, strict=False)))

    return Task(run, 0, len(turns))


def _write_rows(
    code: ShaderCode, step: Step, dtype: DType, values: DType, seeded: bool, masked: bool, running: bool
) -> None:
    length, inner = code.number("length"), code.number("inner")
    with code.places("inner") as (thread, outer, column):
        first = code.let(outer * length * inner + column)
        start, stop = _window(code, ir.index(int(not seeded)), length)
        state = code.variable(
            code.at("seed", dtype, ir.index(0)) if seeded else ir.cast(code.at("values", values, first), dtype)
        )
        last = code.at("out", dtype, first + (start - 1) * inner if running else thread)
        with code.when(code.number("done").equals(0)):
            code.assign(last, state)
        with code.otherwise():
            code.assign(state, last)
        with code.loop(start, stop) as row:
            place = code.let(first + row * inner)
            with code.when(code.at("mask", BOOL, place) if masked else None):
                _apply(code, step, state, code.at("values", values, place))
            if running:
                code.assign(code.at("out", dtype, place), state)
        if not running:
            code.assign(last, state)


def plan_reduce(queue: Queue, out: Layout, values: Layout, *rest: Any) -> Task:
    *arrays, step = rest
    launch = launcher(queue, _write_rows, step, out.dtype, values.dtype, len(arrays) > 0, len(arrays) > 1, False)
    return _by_windows(launch, step, values, out, out.size, "seed", "mask")


def plan_accumulate(queue: Queue, out: Layout, values: Layout, step: Step) -> Task:
    launch = launcher(queue, _write_rows, step, out.dtype, values.dtype, False, False, True)
    return _by_windows(launch, step, values, out, out.size // out.shape[1])


def _write_runs(code: ShaderCode, step: Step, dtype: DType, values: DType) -> None:
    with code.places("inner") as (thread, row, column):
        key, out = code.let(code.at("keys", INT64, row)), code.at("out", dtype, thread)
        begin, end = (
            sorted_place(
                code, lambda i: code.at("keys", INT64, i), code.number("length"), key, ir.Literal(BOOL, False, right)
            )
            for right in (0, 1)
        )
        state = code.variable(ir.select(code.number("done").equals(0), code.at("before", dtype, thread), out))
        with code.when(row.equals(begin)), code.loop(*_window(code, begin, end)) as each:
            _apply(code, step, state, code.at("values", values, each * code.number("inner") + column))
        code.assign(out, state)


def plan_runs(queue: Queue, out: Layout, values: Layout, keys: Layout, before: Layout, step: Step) -> Task:
    launch = launcher(queue, _write_runs, step, out.dtype, values.dtype)
    return _by_windows(launch, step, values, out, out.size, "keys", "before")


def _write_level(code: ShaderCode, step: Step, dtype: DType) -> None:
    inner, count = code.number("inner"), code.number("count")
    with code.places("inner") as (thread, row, column):
        first = code.let((row // count * code.number("length") + row % count * FAN) * inner + column)
        state = code.variable(code.at("below", dtype, first))
        with code.loop(1, FAN) as each:
            _apply(code, step, state, code.at("below", dtype, first + each * inner))
        code.assign(code.at("level", dtype, thread), state)


def _write_segments(code: ShaderCode, step: Step, dtype: DType, levels: int) -> None:
    """A long segment takes its ends from one level of the tree, and its middle from the level above."""
    length, inner, count = code.number("length"), code.number("inner"), code.number("count")

    def element(level: int, position: Expression) -> Expression:
        place = (outer * (length // FAN**level) + position) * inner + column
        return code.at(f"level{level}" if level else "values", dtype, place)

    def fold(level: int, begin: Expression, end: Expression) -> None:
        with code.loop(begin, end) as position:
            _apply(code, step, state, element(level, position))

    def climb(level: int, begin: Expression, end: Expression) -> None:
        if level == levels:
            fold(level, begin, end)
            return
        far = code.let(ir.index(2 * FAN) <= end - begin)
        low, high = (code.let(ir.select(far, each // FAN, 0)) for each in (begin + (FAN - 1), end))
        fold(level, begin, code.let(low * FAN))
        climb(level + 1, low, high)
        fold(level, ir.select(far, high * FAN, begin), end)

    with code.places("inner") as (thread, row, column):
        outer, segment = code.let(row // count), code.let(row % count)
        begin = code.let(ir.cast(code.at("starts", INT64, segment), ir.INDEX))
        following = ir.cast(code.at("starts", INT64, ir.least(segment + 1, count - 1)), ir.INDEX)
        end, out = code.let(ir.select(segment + 1 < count, following, length)), code.at("out", dtype, thread)
        state = code.variable(ir.select(code.number("done").equals(0), element(0, begin), out))
        climb(0, *((code.let(begin + 1), end) if levels else _window(code, begin + 1, end)))
        code.assign(out, state)


def plan_segments(queue: Queue, out: Layout, values: Layout, starts: Layout, step: Step, levels: int) -> Task:
    launch = launcher(queue, _write_segments, step, out.dtype, levels)
    if not levels:
        return _by_windows(launch, step, values, out, out.size, "starts")
    build, scratch = launcher(queue, _write_level, step, out.dtype), Scratch()
    outer, length, inner = values.shape
    offsets = [scratch.take(outer * (length // FAN**level) * inner, out.dtype) for level in range(1, levels + 1)]

    def run(result: int, below: int, starts: int, tree: int) -> None:
        arrays = {"out": result, "values": below, "starts": starts}
        for level, offset in enumerate(offsets, 1):
            count, own = length // FAN**level, tree + offset
            sizes = {"threads": outer * count * inner, "length": length // FAN ** (level - 1), "count": count}
            build(inner=inner, below=below, level=own, **sizes)
            arrays[f"level{level}"] = below = own
        launch(threads=out.size, length=length, inner=inner, count=out.shape[1], done=0, **arrays)

    return Task(run, scratch.size, levels + 1)
