"""The CUDA schedule for scans and for compressing by a mask: one pass, in an order that does not depend on timing.

A team of lanes takes a tile of one row at a time, each lane a run of neighbours. A long row's tiles go to separate
blocks, which learn what precedes them from ``look_back`` in kernels/scan.cuh.
"""

import math
from typing import NamedTuple

from baracuda._backends.cuda.emitter import (
    BLOCK,
    THREAD,
    THREADS,
    CudaEmitter,
    Packs,
    Schedule,
    ceil_div,
    find_packs,
    is_wide,
    power_of_two,
)
from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Place
from baracuda._compiler.generated import generate
from baracuda._compiler.kernel import Form, Kernel, Structure
from baracuda._compiler.site import Kind, Site
from baracuda._compiler.target import Order, reduction_geometry
from baracuda._ops.reductions import SUM
from baracuda.dtypes import BOOL, INT32, INT64, UINT32, UINT64

_RUN_BYTES = 128
_MAX_RUN = 16
_MANY_ROWS = 1024  # this many fill a GPU with no row split
_HEADER_BYTES = 16  # of the scratch, for the counter that numbers the blocks
_LEVELS = 7  # of the board, as in kernels/scan.cuh


def scan_order(site: Site) -> Order:
    pack = min(_MAX_RUN, _RUN_BYTES // site.out.dtype.itemsize)
    if site.kind is Kind.COMPRESS:
        axes = tuple(axis for axis, n in enumerate(site.shape) if n > 1)
        return Order(axes, math.prod(site.shape), THREADS, pack, THREADS * pack)
    axes, length, width = reduction_geometry(site, (site.detail,))
    rows = site.work // length
    if width >= 8 and (rows >= _MANY_ROWS or length <= THREADS * pack):
        pack = min(pack, 8)
        members = min(power_of_two(width), 32 if rows >= 8 * _MANY_ROWS else 8)
        return Order(axes, length, min(THREADS // members, power_of_two(ceil_div(length, pack))), pack, length, True)
    pack = min(pack, 4) if length <= 64 else pack
    lanes = min(THREADS, power_of_two(ceil_div(length, pack)))
    return Order(axes, length, lanes, pack, length if rows >= _MANY_ROWS else lanes * pack)


class _Choice(NamedTuple):
    wide: bool
    packs: Packs
    across: bool
    pack: int
    together: bool  # whether a lane's elements differ only in the last inner variable


def schedule_scan(kernel: Kernel) -> Schedule:
    structure, order = kernel.structure, kernel.order
    assert order is not None
    inner = structure.inner
    together = len(inner) == 1 or (len(inner) > 1 and kernel.extent(inner[-1]) % order.pack == 0)
    choice = _Choice(is_wide(kernel), tuple(find_packs(kernel).items()), order.across, order.pack, together)
    items = kernel.extent(*structure.outer)
    blocks = ceil_div(items, THREADS // order.lanes)
    state_bytes = 8 if structure.form is Form.COMPRESS else structure.bindings[structure.stores[0].binding].itemsize
    board = (order.splits + order.splits // 31 + _LEVELS) * ceil_div(state_bytes, 4)
    scratch = _HEADER_BYTES + 8 * board * items if order.splits > 1 else 0
    geometry = {
        "items": items,
        "blocks": blocks,
        "lane_bits": order.lanes.bit_length() - 1,
        "length": order.length,
        "chunk": order.chunk,
        "splits": order.splits,
        "board": board,
    }
    return Schedule(generate(_write, structure, choice), blocks * order.splits, geometry, scratch, scratch)


def _write(structure: Structure, choice: _Choice) -> tuple[Emitter, ir.Function]:
    emitter = CudaEmitter(structure, choice.wide, choice.packs)
    emitter.headers.append("scan.cuh")
    code, pack = emitter.code, choice.pack
    (store,) = structure.stores
    compressing = structure.form is Form.COMPRESS
    if compressing:
        assert store.condition is not None
        reducer, scanned = ir.Reducer(SUM, INT64 if choice.wide else INT32), store.condition
    else:
        reducer, scanned = emitter.reducer(store.value), structure.nodes[store.value].arguments[0]
    neutral = ir.method(reducer, "neutral")

    splits, length = emitter.static("splits"), emitter.static("length")
    is_split = code.let(ir.index(1) < splits)
    turn = code.variable(BLOCK)
    with code.when(is_split):
        counter = ir.Reinterpret(ir.Pointer(UINT32), False, emitter.scratch, ir.index(0))
        code.assign(turn, ir.call(ir.INDEX, "take_turn", counter))
    split, block = emitter.divide(turn, emitter.static("blocks"))
    team = emitter.team(block, choice.across)
    outer = emitter.decode(team.item, structure.outer)
    begin = code.let(split * emitter.static("chunk"))
    end = code.let(ir.least(begin + emitter.static("chunk"), length))
    carry = code.variable(neutral)

    dtype = structure.bindings[store.binding]
    # A lane's elements are neighbours, so they pass through shared memory to be stored side by side.
    # Each lane's run is one longer than it need be, to spread the lanes over the banks.
    staged = None if choice.across else code.array(dtype, THREADS * (pack + 1), shared=True)

    with code.loop(begin, end, team.lanes * pack, "rolled") as start:
        first = code.let(start + team.lane * pack)
        totals = [code.variable(ir.Literal(BOOL, False, 0) if compressing else neutral) for _ in range(pack)]
        kept = [code.variable(ir.Literal(dtype, False, 0)) for _ in totals if compressing]

        def fetch(inner: list[Place], lanes: range) -> None:
            places = [outer | each for each in inner]
            emitter.evaluate([scanned, store.value] if compressing else [scanned], places)
            for lane, place in zip(lanes, places, strict=True):
                code.assign(totals[lane], emitter.value(scanned, place))
                if compressing:
                    code.assign(kept[lane], emitter.value(store.value, place))

        with code.when(first + pack <= end):
            fetch(emitter.neighbours(first, structure.inner, pack, choice.together), range(pack))
        with code.otherwise():
            for lane in range(pack - 1):
                with code.when(first + lane < end):
                    fetch([emitter.decode(first + lane, structure.inner)], range(lane, lane + 1))
        if compressing:
            own = code.let(sum((ir.call(ir.INDEX, "cast", each, generics=(ir.INDEX,)) for each in totals), ir.index(0)))
        else:
            for lane in range(1, pack):
                code.assign(totals[lane], ir.method(reducer, "combine", totals[lane - 1], totals[lane]))
            own = totals[-1]

        total = code.variable(neutral)
        before = code.let(ir.call(reducer, "scan_lanes", own, team.first, team.end, total, generics=(reducer,)))
        if staged is not None:
            code.add(ir.Barrier())  # the tile before this one has been stored
            place = code.variable(before) if compressing else THREAD * (pack + 1)
            for lane, running in enumerate(totals):
                with code.when(running if compressing else None):
                    if compressing:
                        code.assign(ir.element(staged, place), kept[lane])
                        code.assign(place, place + 1)
                    else:
                        code.assign(ir.element(staged, place + lane), ir.method(reducer, "combine", before, running))
        with code.when(is_split):
            board = ir.Reinterpret(ir.Pointer(UINT64), False, emitter.scratch, ir.index(_HEADER_BYTES))
            row = board + team.item * emitter.static("board")
            code.assign(carry, ir.call(reducer, "look_back", total, split, splits, row, generics=(reducer,)))
        if staged is not None:
            code.add(ir.Barrier())

        if compressing:
            assert staged is not None
            with code.loop(THREAD, total, THREADS) as place:
                code.assign(ir.element(emitter.bindings[store.binding], carry + place), ir.element(staged, place))
            return emitter.done()
        for lane in range(pack):
            if staged is None:
                position, running = first + lane, ir.method(reducer, "combine", before, totals[lane])
            else:
                offset = code.let(team.lane + team.lanes * lane)
                position = start + offset
                running = ir.element(staged, (THREAD - team.lane) * (pack + 1) + offset + offset // pack)
            with code.when((position < end) & team.real):
                index = emitter.index(store.index, outer | emitter.decode(position, structure.inner))
                target = ir.element(emitter.bindings[store.binding], index)
                code.assign(target, ir.method(reducer, "combine", carry, running))
        code.assign(carry, ir.method(reducer, "combine", carry, total))
    return emitter.done()
