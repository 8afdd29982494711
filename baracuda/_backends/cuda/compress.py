"""The CUDA schedule for compressing by a mask, in one pass.

A block turns its tile of the mask into bits, lists the positions of those that are set, and learns from the earlier
tiles where its output starts. Only then does it compute values, so those that are not chosen cost nothing.
"""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from baracuda._backends.cuda.emitter import THREAD, THREADS, CudaEmitter, Schedule, finding_cost, is_wide
from baracuda._backends.cuda.packs import Packs, find_packs
from baracuda._backends.cuda.scans import board_bytes, board_words, take_turn
from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Place
from baracuda._compiler.generated import generate
from baracuda._compiler.ir import Expression
from baracuda._compiler.kernel import Kernel, Role, Structure
from baracuda._compiler.site import Site
from baracuda._compiler.target import Order
from baracuda._rounding import ceil_div
from baracuda.dtypes import UINT8

_RUN = 8  # neighbours, whose flags make a byte
_TILE = 32 * THREADS  # kernels/scan.cuh gives each thread a word of flags
_BYTES_IN_FLIGHT = 64
_BATCH = 8
_INSTRUCTIONS = 1000


def compress_order(site: Site) -> Order:
    return Order(tuple(axis for axis, n in enumerate(site.shape) if n > 1), math.prod(site.shape), chunk=_TILE)


class _Choice(NamedTuple):
    wide: bool
    packs: Packs
    together: bool  # whether a run's elements differ only in the last inner variable
    deep: bool  # whether places take so much finding that few may be written out


def schedule_compress(kernel: Kernel) -> Schedule:
    inner, order = kernel.structure.inner, kernel.order
    assert order is not None
    together = bool(inner) and runs_together(len(inner), kernel.extent(inner[-1]))
    choice = _Choice(is_wide(kernel), tuple(find_packs(kernel).items()), together, finding_cost(kernel) > 0)
    splits, scratch = compress_launch(order.length, choice.wide)
    geometry = {"length": order.length, "splits": splits}
    return Schedule(generate(_write, kernel.structure, choice), splits, geometry, scratch, scratch)


def runs_together(loops: int, last_extent: int) -> bool:
    return loops == 1 or last_extent % _RUN == 0


def compress_launch(length: int, wide: bool) -> tuple[int, int]:
    """Return the blocks to launch, and the bytes of scratch, which must be zero."""
    splits = ceil_div(length, _TILE)
    return splits, board_bytes(splits, board_words(splits, 8 if wide else 4))


def _write(structure: Structure, choice: _Choice) -> tuple[Emitter, ir.Function]:
    emitter = CudaEmitter(structure, choice.wide, choice.packs)
    code, length = emitter.code, emitter.static("length")
    (store,) = structure.stores
    condition = store.condition
    assert condition is not None
    flags = code.array(UINT8, _TILE // _RUN, shared=True)
    chosen = code.array(np.dtype(np.uint16), _TILE + _TILE // 32, shared=True)
    turn, board = take_turn(emitter)
    start = code.let(turn * _TILE)

    def bits(places: list[Place]) -> Expression:
        each = (ir.select(emitter.value(condition, place), 1 << bit, 0) for bit, place in enumerate(places))
        return sum(each, ir.index(0))

    tested = (structure.nodes[each] for each in structure.reachable([condition]))
    loaded = sum(node.dtype.itemsize for node in tested if node.role is Role.LOAD)
    light = not choice.deep and _RUN * 4 * structure.cost() <= _INSTRUCTIONS
    runs = 1 if not light or loaded * _RUN >= _BYTES_IN_FLIGHT else 2 if loaded > 2 else 4
    with code.loop(THREAD, _TILE // _RUN, THREADS * runs, "rolled") as first:
        numbers = [code.let(first + THREADS * i) for i in range(runs)]
        if not choice.deep:
            with code.when(start + (numbers[-1] + 1) * _RUN <= length):
                batch = [emitter.neighbours(start + n * _RUN, structure.inner, _RUN, choice.together) for n in numbers]
                emitter.evaluate([condition], [place for run in batch for place in run])
                for number, run in zip(numbers, batch, strict=True):
                    code.assign(ir.element(flags, number), bits(run))
        rest = contextlib.nullcontext() if choice.deep else code.otherwise()
        with rest, code.loop(first, numbers[-1] + 1, THREADS, "rolled") as number:
            byte, origin = code.variable(ir.index(0)), code.let(start + number * _RUN)
            with code.loop(origin, ir.least(origin + _RUN, length), 1, "rolled") as position:
                place = emitter.decode(position, structure.inner)
                emitter.evaluate([condition], [place])
                code.assign(byte, byte + (bits([place]) << (position - origin)))
            code.assign(ir.element(flags, number), byte)

    before = code.variable(ir.index(0))
    total = code.let(ir.call(ir.INDEX, "list_chosen", flags, chosen, turn, emitter.static("splits"), board, before))
    count = _BATCH if light and structure.bindings[store.binding].itemsize <= 8 else _BATCH // 4
    with code.loop(THREAD, total, THREADS * count, "rolled") as first:
        ranks = [code.let(first + THREADS * i) for i in range(count)]
        slots = (ir.call(ir.INDEX, "list_slot", ir.least(rank, total - 1)) for rank in ranks)
        places = [emitter.decode(start + ir.element(chosen, slot), structure.inner) for slot in slots]
        emitter.evaluate([store.value], places)
        for rank, place in zip(ranks, places, strict=True):
            with code.when(rank < total):
                code.assign(
                    ir.element(emitter.bindings[store.binding], before + rank), emitter.value(store.value, place)
                )
    return emitter.done()
