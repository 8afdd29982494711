"""CUDA schedules for transposes of 1- and 2-byte elements, which are too many to pass through shared memory singly.

A thread loads the columns of a small square as packs, and has its rows as packs. If those are not aligned in memory, a
block collects them in shared memory. Its tile then overlaps the next one by a sector, so that each row can be stored
in whole sectors wherever it begins.
"""

from typing import NamedTuple

from baracuda._backends.cuda import runs
from baracuda._backends.cuda.emitter import BLOCK, THREAD, THREADS, CudaEmitter, Schedule, is_wide
from baracuda._backends.cuda.packs import PACK_BYTES, Packs, find_packs
from baracuda._backends.cuda.rows import schedule_small_squares
from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Point
from baracuda._compiler.generated import generate
from baracuda._compiler.kernel import Kernel, Role, Structure
from baracuda._rounding import ceil_div
from baracuda.dtypes import UINT32

_SQUARE_BYTES = 8  # in each row and column of a thread's square
_DOWN = 8  # squares in a tile's column
_ALONG = THREADS // _DOWN
_SECTOR = 32
_WRITERS = 16  # threads for each row, as in kernels/tile_rows.cuh


class _Overlapping(NamedTuple):
    wide: bool
    packs: Packs
    down: int
    side: int


def schedule_narrow_transpose(kernel: Kernel, cost: int, down: int) -> Schedule | None:
    """Some loads are contiguous along ``down``."""
    structure, along = kernel.structure, kernel.structure.outer[-1]
    widest = max(dtype.itemsize for dtype in structure.bindings)
    side = _SQUARE_BYTES // widest
    while 2 * side * side * cost > runs.INSTRUCTIONS:
        side //= 2
    plain = runs.may_reread(structure) and all(node.role is not Role.FOLD for node in structure.nodes)
    if widest >= runs.WORD or side * widest < runs.WORD or not plain or kernel.extent(down) < 4 * side:
        return None
    if kernel.extent(along) >= 4 * side and (aligned := schedule_small_squares(kernel, down, side)):
        return aligned
    (store, *others), height, width = structure.stores, _DOWN * side, _ALONG * side
    if others or store.condition is not None or structure.step(store.index, along) != 1:
        return None
    if kernel.extent(down) < height or kernel.extent(along) < width:
        return None
    advance = width - _SECTOR // structure.bindings[store.binding].itemsize
    counts = ceil_div(kernel.extent(down), height), ceil_div(kernel.extent(along) - width, advance) + 1
    choice = _Overlapping(is_wide(kernel), tuple(find_packs(kernel).items()), down, side)
    blocks = kernel.extent(*structure.outer) // kernel.extent(down, along) * counts[0] * counts[1]
    return Schedule(generate(_write, structure, choice), blocks, {"tiles_down": counts[0], "tiles_along": counts[1]})


def _write(structure: Structure, choice: _Overlapping) -> tuple[Emitter, ir.Function]:
    emitter = CudaEmitter(structure, choice.wide, choice.packs)
    emitter.headers.append("tile_rows.cuh")
    code, side, down, along = emitter.code, choice.side, choice.down, structure.outer[-1]
    (store,) = structure.stores
    dtype, height, width = structure.bindings[store.binding], _DOWN * side, _ALONG * side
    advance, pitch = width - _SECTOR // dtype.itemsize, width + PACK_BYTES // dtype.itemsize
    rest, tile_along = emitter.divide(BLOCK, emitter.static("tiles_along"))
    rest, tile_down = emitter.divide(rest, emitter.static("tiles_down"))
    outer = emitter.decode(rest, [each for each in structure.outer[:-1] if each != down])
    # The last tiles move back to end with the array, and store only what the others do not.
    top = code.let(ir.least(tile_down * height, emitter.extent(down) - height))
    left = code.let(ir.least(tile_along * advance, emitter.extent(along) - width))

    rows, columns = code.let(top + THREAD % _DOWN * side), code.let(left + THREAD // _DOWN * side)
    square = [[outer | {down: Point(rows, i), along: Point(columns, j)} for j in range(side)] for i in range(side)]
    emitter.evaluate([store.value], [place for row in square for place in row])
    chunks = code.array(ir.Pack(UINT32, 4), height * pitch * dtype.itemsize // PACK_BYTES, shared=True)
    tile = code.let(ir.call(ir.Pointer(dtype), "as_elements", chunks, generics=(dtype,)))
    for number, row in enumerate(square):
        # The rows that a warp stores at once are neighbours in shared memory, and so begin in different banks.
        address = tile + ((THREAD % _DOWN + number * _DOWN) * pitch + THREAD // _DOWN * side)
        emitter.store_pack(address, [emitter.value(store.value, place) for place in row])
    code.add(ir.Barrier())

    is_last = code.let((tile_along + 1).equals(emitter.static("tiles_along")))
    ends = code.let(tile_along * advance - left), code.let(ir.select(is_last, width, advance))
    with code.loop(THREAD // _WRITERS, height, THREADS // _WRITERS, "rolled") as slot:
        line = code.let(top + slot % _DOWN * side + slot // _DOWN)
        with code.when(tile_down * height <= line):
            start = emitter.index(store.index, outer | {down: Point(line), along: Point(left)})
            where = tile + slot * pitch, emitter.bindings[store.binding] + start
            flags = tile_along.equals(0), is_last
            code.add(ir.Evaluate(ir.call(None, "write_tile_row", *where, *ends, *flags, THREAD % _WRITERS)))
    return emitter.done()
