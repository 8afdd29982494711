"""A rendered function as WebGPU's pipelines, and their launch."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from baracuda import _counters
from baracuda._backends.wgpu.adapter import Adapter
from baracuda._backends.wgpu.memory import Allocation, Block
from baracuda._backends.wgpu.queue import Queue
from baracuda._backends.wgpu.render import HEADER, Body
from baracuda._backends.wgpu.storage import FIRST_BINDING, Placement, buffer_definitions
from baracuda._rounding import ceil_div
from baracuda._shortage import describe
from baracuda.errors import CompileError, LaunchError, UnsupportedError

Triple = tuple[int, int, int]

_MAX_VARIANTS = 32
_LOOP = re.compile(r"\b(loop|while|for)\b")
_ENTRY = """
@group(0) @binding(0) var<uniform> p: Arguments;
const block_size = vec3<u32>{block};
const block_threads = block_size.x * block_size.y * block_size.z;

@compute @workgroup_size{block}
fn main(@builtin(local_invocation_id) inner: vec3<u32>, @builtin(workgroup_id) outer: vec3<u32>) {{
    zero = p.zero;
    other_zero = p.other_zero;
    thread_index = inner;
    block_index = p.first_block + outer;
    thread_rank = (inner.z * block_size.y + inner.y) * block_size.x + inner.x;
    {steps}
}}

"""


def source_of(adapter: Adapter, body: Body, block: Triple, placement: Placement | None = None) -> str:
    """Return a whole shader. With no ``placement``, each pointer has a buffer of its own."""
    count = len(body.pointers)
    placement = placement or Placement(tuple(range(count)), (1,) * count)
    own = body.definitions | buffer_definitions(body.pointers, placement, adapter.page_bytes)
    steps = ["begin_votes();"] * body.counts_votes + ["run();"] + ["log_failure();"] * body.fails
    if adapter.caps_loops and _LOOP.search(body.text + adapter.library.link(body.text, own)):
        steps.append("check_loops();")
    text = body.text + _ENTRY.format(block=block, steps="\n    ".join(steps))
    return text + adapter.library.link(text, own)


class _Pipeline(NamedTuple):
    handle: Any
    layout: Any
    logs: bool


class Shader:
    """A pipeline is made for each size of block and each placement, at its first launch."""

    def __init__(self, queue: Queue, body: Body) -> None:
        self.body = body
        self._queue = queue
        self._adapter = queue.adapter
        self._pipelines: dict[tuple[Triple, Placement], _Pipeline] = {}

    def launch(self, grid: Triple, block: Triple, values: Mapping[str, Any]) -> None:
        """``values`` has each pointer's address and each scalar, by name."""
        places = [self._queue.pool.locate(values[name]) for name in self.body.pointers]
        scalars = [values[name] for name in self.body.scalars]
        blocks = list(dict.fromkeys(each for each, _ in places))
        if sum(map(self._pages, blocks)) <= self._adapter.bindings:
            self._dispatch(grid, block, places, scalars)
            return
        # The smallest buffers are copied into one, and those that are written are copied back.
        starts, room = self._pack(blocks)
        together, _ = self._queue.pool.locate(room.ptr)
        uses = zip(places, self.body.pointers.values(), strict=True)
        written = {each for (each, _), use in uses if use.written and each in starts}
        self._queue.copy((each.buffer, 0, together.buffer, start, each.nbytes) for each, start in starts.items())
        moved = [(together, starts[each] + offset) if each in starts else (each, offset) for each, offset in places]
        self._dispatch(grid, block, moved, scalars)
        self._queue.copy((together.buffer, starts[each], each.buffer, 0, each.nbytes) for each in written)

    def _pages(self, block: Allocation) -> int:
        return ceil_div(block.nbytes, self._adapter.page_bytes)

    def _pack(self, blocks: list[Allocation]) -> tuple[dict[Allocation, int], Block]:
        adapter = self._adapter
        starts, size, others = {}, 0, sum(map(self._pages, blocks))
        for block in sorted(blocks, key=attrgetter("nbytes")):
            starts[block] = size
            size, others = size + block.nbytes, others - self._pages(block)
            if others + ceil_div(size, adapter.page_bytes) <= adapter.bindings and size <= adapter.largest_buffer:
                return starts, self._queue.pool.allocate(size)
        raise UnsupportedError(
            f"a kernel on wgpu reaches at most {adapter.bindings} pieces of memory of {describe(adapter.page_bytes)} "
            f"each, and this one's {len(blocks)} arrays take {describe(size)}; work in smaller pieces"
        )

    def _dispatch(
        self, grid: Triple, block: Triple, places: list[tuple[Allocation, int]], scalars: Sequence[Any]
    ) -> None:
        numbers: dict[Allocation, int] = {}
        buffers = tuple([numbers.setdefault(each, len(numbers)) for each, _ in places])
        key = block, Placement(buffers, tuple(map(self._pages, numbers)))
        pipeline = self._pipelines.get(key) or self._build(*key)

        page = self._adapter.page_bytes
        pages = [
            {"buffer": each.buffer, "offset": start, "size": min(page, each.nbytes - start)}
            for each in numbers
            for start in range(0, each.nbytes, page)
        ]
        entries = [{"binding": binding, "resource": each} for binding, each in enumerate(pages, FIRST_BINDING)]
        arguments = self.body.arguments.pack(*[offset % (1 << 32) for _, offset in places], *scalars)
        most = self._adapter.limits["max-compute-workgroups-per-dimension"]
        for first in itertools.product(*[range(0, n, most) for n in grid]):
            counts = [min(most, n - start) for n, start in zip(grid, first, strict=True)]
            packed = HEADER.pack(*first, *grid) + arguments
            try:
                self._queue.dispatch(pipeline.handle, pipeline.layout, entries, packed, counts, pipeline.logs)
            except self._adapter.failures as error:
                raise LaunchError(f"WebGPU refused a launch: {error}") from None

    def _build(self, block: Triple, placement: Placement) -> _Pipeline:
        device = self._adapter.device
        source = source_of(self._adapter, self.body, block, placement)
        kinds = ["uniform"] + ["storage"] * (1 + sum(placement.pages))
        entries = [{"binding": i, "visibility": "COMPUTE", "buffer": {"type": kind}} for i, kind in enumerate(kinds)]
        try:
            with _counters.timed("compile", "compile"):
                layout = device.create_bind_group_layout(entries=entries)
                handle = device.create_compute_pipeline(
                    layout=device.create_pipeline_layout(bind_group_layouts=[layout]),
                    compute={"module": device.create_shader_module(code=source), "entry_point": "main"},
                )
        except self._adapter.failures as error:
            raise CompileError(
                f"WebGPU refused a shader for blocks of {math.prod(block)} threads", str(error)
            ) from None
        _counters.report("compiles")
        if len(self._pipelines) >= _MAX_VARIANTS:
            del self._pipelines[next(iter(self._pipelines))]
        pipeline = self._pipelines[block, placement] = _Pipeline(handle, layout, "journal" in source)
        return pipeline
