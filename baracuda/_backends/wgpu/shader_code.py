"""Writing and launching a shader that is no schedule of a planned kernel."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from baracuda._backends.wgpu.queue import Queue
from baracuda._backends.wgpu.render import render
from baracuda._backends.wgpu.schedules import THREADS, each_thread
from baracuda._backends.wgpu.shader import Shader
from baracuda._compiler import ir
from baracuda._compiler.code import Code
from baracuda._compiler.ir import Expression
from baracuda._rounding import ceil_div
from baracuda.dtypes import BOOL, INT32, DType


class ShaderCode(Code):
    """Parameters are made as they are named."""

    def __init__(self) -> None:
        super().__init__()
        self.parameters: dict[str, ir.Parameter] = {}
        self.routines: tuple[ir.Routine, ...] = ()

    def number(self, name: str, type_: ir.Type = ir.INDEX) -> Expression:
        return self.parameters.setdefault(name, ir.Parameter(type_, False, name))

    def at(self, name: str, dtype: DType, place: Expression) -> Expression:
        return ir.element(self.number(name, ir.Pointer(dtype)), place)

    @contextlib.contextmanager
    def places(self, width: str) -> Iterator[tuple[Expression, Expression, Expression]]:
        """Give a thread's number, and its row and column in rows of this width."""
        with each_thread(self, self.number("threads")) as thread:
            row = self.let(thread // self.number(width))
            yield thread, row, self.let(thread - row * self.number(width))


def sorted_place(
    code: ShaderCode, key_at: Callable[[Expression], Expression], count: Expression, key: Expression, right: Expression
) -> Expression:
    """Return how many of ``count`` sorted keys go before ``key``. If ``right``, equal ones do."""
    low, high = code.variable(ir.index(0)), code.variable(count)
    with code.loop(0, 32):
        with code.when(high <= low):
            code.add(ir.Break())
        middle = code.let(low + (high - low) // 2)
        other = code.let(key_at(middle))
        not_after = ir.call(BOOL, "op::logical_not", ir.call(BOOL, "op::sorts_before", key, other))
        with code.when(ir.select(right, not_after, ir.call(BOOL, "op::sorts_before", other, key))):
            code.assign(low, middle + 1)
        with code.otherwise():
            code.assign(high, middle)
    return low


@functools.lru_cache(256)
def launcher(queue: Queue, write: Callable[..., None], *choices: Any) -> Callable[..., None]:
    """Return ``launch(threads=..., ...)``. A buffer is small enough for 32-bit indices."""
    code = ShaderCode()
    write(code, *choices)
    function = ir.Function(list(code.parameters.values()), code.body, INT32, [], routines=code.routines)
    shader = Shader(queue, render(function, queue.adapter.library))
    return lambda **values: shader.launch((ceil_div(values["threads"], THREADS), 1, 1), (THREADS, 1, 1), values)
