"""CUDA schedules for maps and scatters: a plain one, tiles for transposes, and a histogram in shared memory."""

from collections.abc import Callable
from typing import NamedTuple

from baracuda._backends.cuda.emitter import (
    BLOCK,
    THREAD,
    THREADS,
    CudaEmitter,
    Packs,
    Schedule,
    accesses,
    ceil_div,
    find_packs,
    is_wide,
    packed_lanes,
)
from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Place, Point
from baracuda._compiler.generated import generate
from baracuda._compiler.kernel import Form, Kernel, Role, Structure
from baracuda._ops.reductions import SUM
from baracuda.dtypes import UINT32, kind

# A thread takes several elements to keep enough loads in flight, while its code stays within this many instructions.
_INSTRUCTIONS = 700
_BYTES_IN_FLIGHT = 32
_SHARED_BYTES = 40 << 10
_MIN_TILED_EXTENT = 16
_BINS = 4096
_BLOCKS_PER_MULTIPROCESSOR = 6


class _Plain(NamedTuple):
    wide: bool
    packs: Packs
    lanes: int  # neighbours that a thread takes
    repeats: int  # runs of those, a block's width apart
    histogram: bool


class _Tiled(NamedTuple):
    wide: bool
    variable: int  # the one along which the staged loads are contiguous
    staged: tuple[int, ...]
    side: int


def schedule_map(kernel: Kernel, multiprocessors: int, specialize: bool = True) -> Schedule:
    structure = kernel.structure
    total = kernel.extent(*structure.outer)
    if not specialize:
        choice = _Plain(is_wide(kernel), (), 1, 1, False)
        return Schedule(generate(_write_plain, structure, choice), ceil_div(total, THREADS), {"total": total})
    cost = max(structure.cost(), 1)
    if tiled := _choose_tiles(kernel, cost):
        down, along = (ceil_div(kernel.extent(each), tiled.side) for each in (tiled.variable, structure.outer[-1]))
        blocks = total // kernel.extent(tiled.variable, structure.outer[-1]) * down * along
        return Schedule(generate(_write_tiled, structure, tiled), blocks, {"tiles_down": down, "tiles_along": along})

    packs = find_packs(kernel)
    lanes = packed_lanes(kernel, packs, accesses(structure), structure.outer[-1]) if structure.outer else 1
    while lanes > 1 and (
        lanes * cost > _INSTRUCTIONS or (len(structure.outer) > 1 and kernel.extent(structure.outer[-1]) % lanes)
    ):
        lanes //= 2
    loaded = sum(node.dtype.itemsize for node in structure.nodes if node.role is Role.LOAD and node.variables)
    repeats = 4 if lanes == 1 else 2 if lanes * loaded < _BYTES_IN_FLIGHT else 1
    if not structure.outer or structure.inner or any(node.role is Role.FOLD for node in structure.nodes):
        repeats = 1
    while repeats > 1 and repeats * lanes * cost > _INSTRUCTIONS:
        repeats //= 2
    blocks = ceil_div(total, THREADS * lanes * repeats)
    histogram = structure.stores[0].combine is SUM and 0 < kernel.span <= _BINS and total < 1 << 32
    if histogram:
        blocks = min(blocks, multiprocessors * _BLOCKS_PER_MULTIPROCESSOR)
    choice = _Plain(is_wide(kernel), tuple(packs.items()), lanes, repeats, histogram)
    geometry = {"total": total, "bins": kernel.span, "blocks": blocks}
    return Schedule(generate(_write_plain, structure, choice), blocks, geometry)


def _write_plain(structure: Structure, choice: _Plain) -> tuple[Emitter, ir.Function]:
    emitter = CudaEmitter(structure, choice.wide, choice.packs)
    code, total = emitter.code, emitter.static("total")
    tile = THREADS * choice.lanes * choice.repeats

    def run_tile(start: ir.Expression, run: Callable[[list[Place]], None]) -> None:
        if tile == THREADS:
            with code.when(start + THREAD < total):
                run([emitter.decode(start + THREAD, structure.outer)])
            return
        with code.when(start + tile <= total):
            firsts = [start + (THREAD + repeat * THREADS) * choice.lanes for repeat in range(choice.repeats)]
            run([place for first in firsts for place in emitter.neighbours(first, structure.outer, choice.lanes)])
        with code.otherwise(), code.loop(start + THREAD, total, THREADS, "rolled") as flat:
            run([emitter.decode(flat, structure.outer)])

    if not choice.histogram:
        run_tile(code.let(BLOCK * tile), emitter.run_map)
        return emitter.done()

    (store,) = structure.stores
    dtype = structure.bindings[store.binding]
    # Counting in 32 bits is one instruction, where adding 64 is a loop.
    counting = kind(dtype) in "iu" and not structure.nodes[store.value].variables
    bins = code.array(UINT32 if counting else dtype, _BINS, shared=True)

    def count(places: list[Place]) -> None:
        emitter.evaluate(emitter.roots([store]), places)
        for place in places:
            amount = ir.Literal(UINT32, False, 1) if counting else emitter.value(store.value, place)
            condition = None if store.condition is None else emitter.value(store.condition, place)
            emitter.write(store, ir.element(bins, emitter.index(store.index, place)), amount, condition)

    with code.loop(THREAD, emitter.static("bins"), THREADS) as place:
        code.assign(ir.element(bins, place), 0)
    code.add(ir.Barrier())
    with code.loop(BLOCK * tile, total, emitter.static("blocks") * tile) as start:
        run_tile(start, count)
    code.add(ir.Barrier())
    with code.loop(THREAD, emitter.static("bins"), THREADS) as place:
        amount = code.let(ir.call(dtype, "cast", ir.element(bins, place), generics=(dtype,)))
        if counting:
            emitter.evaluate([store.value], [{}])
            amount = ir.call(dtype, "op::multiply", amount, emitter.value(store.value, {}))
        # Adding zero would change a -0.0, and a GPU's atomics flush subnormals.
        used = ir.element(bins, place).equals(0).equals(0)
        emitter.write(store, ir.element(emitter.bindings[store.binding], place), amount, used)
    return emitter.done()


def _choose_tiles(kernel: Kernel, cost: int) -> _Tiled | None:
    """Stage the loads that are contiguous along another loop than the stores are, if there are any."""
    structure = kernel.structure
    if structure.form is not Form.MAP or structure.inner or len(structure.outer) < 2 or 4 * cost > 2 * _INSTRUCTIONS:
        return None
    *others, last = structure.outer
    if kernel.extent(last) < _MIN_TILED_EXTENT:
        return None
    for variable in reversed(others):
        staged = []
        for number, node in enumerate(structure.nodes):
            if node.role is Role.LOAD and all(
                each in structure.outer for each in structure.nodes[node.arguments[0]].arguments
            ):
                down, along = (kernel.value(structure.step(node.arguments[0], each) or 0) for each in (variable, last))
                if 0 < abs(down) <= 2 and abs(along) >= _MIN_TILED_EXTENT:
                    staged.append(number)
        if staged and kernel.extent(variable) >= _MIN_TILED_EXTENT:
            width = sum(structure.nodes[each].dtype.itemsize for each in staged)
            roomy = min(kernel.extent(variable), kernel.extent(last)) >= 256
            side = 64 if roomy and width <= 4 and 16 * cost <= _INSTRUCTIONS else 32
            while sum(structure.nodes[each].dtype.itemsize for each in staged) * side * (side + 1) > _SHARED_BYTES:
                staged.pop()
            return _Tiled(is_wide(kernel), variable, tuple(staged), side)
    return None


def _write_tiled(structure: Structure, choice: _Tiled) -> tuple[Emitter, ir.Function]:
    emitter = CudaEmitter(structure, choice.wide)
    code, side = emitter.code, choice.side
    down, along = choice.variable, structure.outer[-1]
    rest, tile_along = emitter.divide(BLOCK, emitter.static("tiles_along"))
    rest, tile_down = emitter.divide(rest, emitter.static("tiles_down"))
    outer = emitter.decode(rest, [each for each in structure.outer[:-1] if each != down])
    corners = {down: code.let(tile_down * side), along: code.let(tile_along * side)}
    fast = code.let(THREAD % side)
    slow = [code.let(THREAD // side + step) for step in range(0, side, THREADS // side)]

    def point(variable: int, offset: ir.Expression) -> Point:
        """A thread past the edge loads the last element again, so that no load needs a branch."""
        return Point(code.let(ir.least(corners[variable] + offset, emitter.extent(variable) - 1)))

    # A row is one element longer than the tile, so that a column lies in many banks.
    tiles = [code.array(structure.nodes[each].dtype, side * (side + 1), shared=True) for each in choice.staged]
    contiguous = point(down, fast)
    loading = [outer | {down: contiguous, along: point(along, offset)} for offset in slow]
    emitter.evaluate(choice.staged, loading)
    for number, tile in zip(choice.staged, tiles, strict=True):
        for offset, place in zip(slow, loading, strict=True):
            code.assign(ir.element(tile, offset * (side + 1) + fast), emitter.value(number, place))

    contiguous = point(along, fast)
    places = [outer | {along: contiguous, down: point(down, offset)} for offset in slow]
    # The other loads start before the barrier, so that they are in flight together with the staged ones.
    plain = [
        number
        for number, node in enumerate(structure.nodes)
        if node.role is Role.LOAD and not set(structure.reachable([number])) & set(choice.staged)
    ]
    emitter.evaluate(plain, places)
    code.add(ir.Barrier())
    for number, tile in zip(choice.staged, tiles, strict=True):
        for offset, place in zip(slow, places, strict=True):
            emitter.define(number, place, code.let(ir.element(tile, fast * (side + 1) + offset)))
    inside = code.let(corners[along] + fast < emitter.extent(along))
    emitter.run_map(places, [inside & (corners[down] + offset < emitter.extent(down)) for offset in slow])
    return emitter.done()
