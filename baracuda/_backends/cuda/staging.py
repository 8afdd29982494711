"""Passing short rows through shared memory, where neighbouring threads would otherwise be a row apart in memory.

A block takes several rounds of a kernel's slowest loop. It first copies all that they load along their rows, and
collects what they store along them.
"""

import math
from typing import Any, NamedTuple

from baracuda._backends.cuda.emitter import BLOCK, THREADS, CudaEmitter
from baracuda._backends.cuda.packs import PACK_BYTES, Access, accesses
from baracuda._compiler import ir
from baracuda._compiler.ir import Expression
from baracuda._compiler.kernel import Kernel, Role
from baracuda._rounding import power_of_two, round_up
from baracuda.dtypes import UINT32

_SPARE_BYTES = 2 * PACK_BYTES
_CROWDED = 64  # rows a multiple of this many bytes apart would crowd into a few banks


class Span(NamedTuple):
    """The elements of a binding that one round of the slowest loop touches, relative to that round's own."""

    binding: int
    step: int  # from one round to the next
    low: int
    length: int
    stored: bool
    itemsize: int

    @property
    def nbytes(self) -> int:
        return max(abs(self.step), self.length) * self.itemsize


class Buffer(NamedTuple):
    binding: int
    nbytes: int
    row: int  # as in kernels/staging.cuh
    stored: bool


def find_spans(kernel: Kernel) -> list[Span]:
    structure = kernel.structure
    along = [each for each in accesses(structure) if not structure.nodes[each[1]].variables <= set(structure.outer)]
    return [span for binding in sorted({binding for binding, _ in along}) if (span := _span(kernel, binding))]


def _span(kernel: Kernel, binding: int) -> Span | None:
    """Return None unless a block would use most of the span, or for a store, all of it."""
    structure = kernel.structure
    slowest = structure.outer[0]
    used: list[Access] = [each for each in accesses(structure) if each[0] == binding]
    stores = [store for store in structure.stores if store.binding == binding]
    steps, lows, highs, counts = set(), [], [], []
    for _, index in used:
        node = structure.nodes[index]
        if any(structure.nodes[each].role is not Role.VARIABLE for each in node.arguments):
            return None
        constant, *scales = map(kernel.value, node.detail)
        terms = dict(zip(node.arguments, scales, strict=True))
        steps.add(terms.pop(slowest, 0))
        reaches = [scale * (kernel.extent(variable) - 1) for variable, scale in terms.items()]
        lows.append(constant + sum(each for each in reaches if each < 0))
        highs.append(constant + sum(each for each in reaches if each > 0))
        counts.append(math.prod(kernel.extent(variable) for variable, scale in terms.items() if scale))
    step, length = steps.pop(), max(highs) - min(lows) + 1
    if steps or not step or abs(step) > 2 * max(counts):
        return None
    if stores and (len(used) > 1 or stores[0].condition is not None or not abs(step) == length == counts[0]):
        return None
    return Span(binding, step, min(lows), length, bool(stores), structure.bindings[binding].itemsize)


def plan_buffers(
    kernel: Kernel, spans: list[Span], rounds: int, room: int
) -> tuple[tuple[Buffer, ...], dict[str, int]]:
    """Return the buffers for blocks of this many rounds and their geometry, or none if they exceed ``room``."""
    buffers, geometry = [], {"staged_rounds": rounds}
    for span in spans:
        geometry |= {f"{name}{span.binding}": getattr(span, name) for name in ("step", "low", "length")}
        pitch = span.step * span.itemsize
        aligned = (kernel.alignments[span.binding] + span.low * span.itemsize) % PACK_BYTES == 0
        gaps = aligned and len(kernel.structure.outer) == 1 and span.length <= span.step and pitch % _CROWDED == 0
        nbytes = (rounds - 1) * abs(pitch) + span.length * span.itemsize + gaps * rounds * PACK_BYTES
        grain = max(256, power_of_two(nbytes) // 8)  # so that few sizes are compiled
        nbytes = round_up(nbytes, grain) + _SPARE_BYTES
        buffers.append(Buffer(span.binding, nbytes, gaps * pitch // PACK_BYTES, span.stored))
    return (tuple(buffers), geometry) if sum(each.nbytes for each in buffers) <= room else ((), {})


class Stage:
    """Fetches a block's spans. Its packs must be found with no ``origins``: no binding may stand for another."""

    def __init__(self, emitter: CudaEmitter, buffers: tuple[Buffer, ...]) -> None:
        code, static, structure = emitter.code, emitter.static, emitter.structure
        emitter.headers.append("staging.cuh")
        self._code = code
        self._bindings: list[Any] = emitter.bindings
        self._parameters = list(emitter.bindings)
        self._copies, self._writes = {}, []
        self.first = code.let(BLOCK * static("staged_rounds"))
        self.rounds = code.let(ir.least(static("staged_rounds"), emitter.extent(structure.outer[0]) - self.first))
        for binding, nbytes, row, stored in buffers:
            shared = code.array(ir.Pack(UINT32, 4), nbytes // PACK_BYTES, shared=True)
            ends = [code.let(each * static(f"step{binding}")) for each in (self.first, self.first + self.rounds - 1)]
            start = code.let(ir.least(*ends))
            count = (ends[0] - start) + (ends[1] - start) + static(f"length{binding}")
            start = code.let(start + static(f"low{binding}"))
            address = code.let(emitter.bindings[binding] + start)
            name = "write_span" if stored else "fetch_span"
            move = ir.Evaluate(ir.call(None, name, shared, address, count, generics=(THREADS, row)))
            if stored:
                self._writes.append(move)
            else:
                code.add(move)
            gap = PACK_BYTES // structure.bindings[binding].itemsize if row else 0
            self._copies[binding] = code.let(ir.call(address.type, "staged", shared, address) - start), gap
        code.add(ir.Evaluate(ir.call(None, "await_spans")))

    def enter(self, own: Expression) -> None:
        """Let each staged binding stand for its copy, in the block's round with this number."""
        for binding, (copy, gap) in self._copies.items():
            self._bindings[binding] = self._code.let(copy + own * gap)

    def finish(self) -> None:
        self._bindings[:] = self._parameters
        if self._writes:
            self._code.add(ir.Barrier())
        for move in self._writes:
            self._code.add(move)
