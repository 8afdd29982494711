"""The CUDA schedule for maps whose threads each go along a short row: a fold, or what follows one.

Neighbouring threads are then a row apart in memory. So a block first copies all of its rows to shared memory, and
collects there what it stores along them.
"""

import math
from typing import Any, NamedTuple

from baracuda._backends.cuda.emitter import (
    BLOCK,
    THREAD,
    THREADS,
    CudaEmitter,
    Schedule,
    ceil_div,
    is_wide,
    power_of_two,
)
from baracuda._backends.cuda.packs import PACK_BYTES, Access, Packs, accesses, find_packs
from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Point
from baracuda._compiler.generated import generate
from baracuda._compiler.kernel import Form, Kernel, Role, Structure
from baracuda.dtypes import UINT32

_MAX_SHARED_BYTES = 48 << 10
_SHARED_BYTES = 34 << 10  # before gaps and rounding
_CROWDED = 64
_TILE_BYTES = 16 << 10  # enough in flight, with room for a full multiprocessor of blocks
_SPARE_BYTES = 2 * PACK_BYTES
_MIN_WORK = 1 << 15  # rows; fewer take no longer than the launch either way
_ENABLED = True


class _Span(NamedTuple):
    """The elements of a binding that one round of the slowest loop touches, relative to that round's own."""

    binding: int
    step: int  # from one round to the next
    low: int
    length: int
    stored: bool


class _Buffer(NamedTuple):
    binding: int
    nbytes: int
    row: int  # as in kernels/staging.cuh
    stored: bool


class _Choice(NamedTuple):
    wide: bool
    packs: Packs
    buffers: tuple[_Buffer, ...]


def schedule_short_rows(kernel: Kernel) -> Schedule | None:
    """Return None unless the kernel has short rows that lie close together."""
    structure = kernel.structure
    if not _ENABLED or structure.form is not Form.MAP or kernel.extent(*structure.outer) < _MIN_WORK:
        return None
    slowest, *others = structure.outer
    along = [each for each in accesses(structure) if not structure.nodes[each[1]].variables <= set(structure.outer)]
    spans = [span for binding in sorted({binding for binding, _ in along}) if (span := _span(kernel, binding))]
    sizes = [structure.bindings[span.binding].itemsize for span in spans]
    per_round = sum(max(abs(span.step), span.length) * size for span, size in zip(spans, sizes, strict=True))
    if not spans or per_round > _TILE_BYTES:
        return None
    items = kernel.extent(*others)
    # A whole number of items for each thread, as nearly as may be.
    rounds = max(1, _TILE_BYTES * items // per_round // THREADS) * THREADS // items
    rounds = max(1, min(rounds, _SHARED_BYTES // per_round, ceil_div(kernel.extent(slowest), 512)))
    geometry = {"rounds": rounds, "items": items}
    buffers = []
    for span, size in zip(spans, sizes, strict=True):
        geometry |= {f"{name}{span.binding}": getattr(span, name) for name in ("step", "low", "length")}
        # Rows a multiple of 64 bytes apart would crowd into a few banks.
        aligned = (kernel.alignments[span.binding] + span.low * size) % PACK_BYTES == 0
        gaps = aligned and not others and span.length <= span.step and span.step * size % _CROWDED == 0
        nbytes = ((rounds - 1) * abs(span.step) + span.length) * size + gaps * rounds * PACK_BYTES
        grain = max(256, power_of_two(nbytes) // 8)  # so that few sizes are compiled
        nbytes = ceil_div(nbytes, grain) * grain + _SPARE_BYTES
        buffers.append(_Buffer(span.binding, nbytes, gaps * span.step * size // PACK_BYTES, span.stored))
    if sum(each.nbytes for each in buffers) > _MAX_SHARED_BYTES:
        return None
    # Each binding has a span of its own, so none may be addressed from another.
    choice = _Choice(is_wide(kernel), tuple(find_packs(kernel._replace(origins=())).items()), tuple(buffers))
    return Schedule(generate(_write, structure, choice), ceil_div(kernel.extent(slowest), rounds), geometry)


def _span(kernel: Kernel, binding: int) -> _Span | None:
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
    return _Span(binding, step, min(lows), length, bool(stores))


def _write(structure: Structure, choice: _Choice) -> tuple[Emitter, ir.Function]:
    emitter = CudaEmitter(structure, choice.wide, choice.packs)
    emitter.headers.append("staging.cuh")
    code, static = emitter.code, emitter.static
    slowest, *others = structure.outer
    first = code.let(BLOCK * static("rounds"))
    rounds = code.let(ir.least(static("rounds"), emitter.extent(slowest) - first))

    written, copies = [], {}
    for binding, nbytes, row, stored in choice.buffers:
        shared = code.array(ir.Pack(UINT32, 4), nbytes // PACK_BYTES, shared=True)
        ends = [code.let(each * static(f"step{binding}")) for each in (first, first + rounds - 1)]
        start = code.let(ir.least(*ends))
        count = (ends[0] - start) + (ends[1] - start) + static(f"length{binding}")
        start = code.let(start + static(f"low{binding}"))
        address = code.let(emitter.bindings[binding] + start)
        move = ir.call(None, "write_span" if stored else "fetch_span", shared, address, count, generics=(THREADS, row))
        if stored:
            written.append(move)
        else:
            code.add(ir.Evaluate(move))
        gap = PACK_BYTES // structure.bindings[binding].itemsize if row else 0
        copies[binding] = code.let(ir.call(address.type, "staged", shared, address) - start), gap
    code.add(ir.Evaluate(ir.call(None, "await_spans")))

    # While the rounds are written, a staged binding stands for its copy.
    bindings: list[Any] = emitter.bindings
    parameters = list(bindings)
    with code.loop(THREAD, rounds * static("items") if others else rounds, THREADS, "rolled") as item:
        own, rest = emitter.divide(item, static("items")) if others else (item, ir.index(0))
        for binding, (copy, gap) in copies.items():
            bindings[binding] = code.let(copy + own * gap)
        emitter.run_map([emitter.decode(rest, others) | {slowest: Point(code.let(first + own))}])
    if written:
        code.add(ir.Barrier())
    for move in written:
        code.add(ir.Evaluate(move))
    emitter.bindings = parameters
    return emitter.done()
