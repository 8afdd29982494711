"""The CUDA schedule for scans: one pass, in an order that does not depend on timing.

A block fills a tile in shared memory, scans it there, and stores it. It reads and writes in the order of memory, so
rows of any length and direction are coalesced. A long row's tiles go to separate blocks, which learn what precedes
them from the ``Board`` of kernels/scan.cuh.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from baracuda._backends.cuda.emitter import BLOCK, THREAD, THREADS, CudaEmitter, Schedule, finding_cost, is_wide
from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Place
from baracuda._compiler.generated import generate
from baracuda._compiler.ir import Expression
from baracuda._compiler.kernel import Kernel, Structure
from baracuda._compiler.site import Site
from baracuda._compiler.target import Order, reduction_geometry
from baracuda._rounding import ceil_div, power_of_two, round_up
from baracuda.dtypes import UINT32, UINT64, DType

_TILE_BYTES = 32 << 10
_MIN_TILE = 1024
_BLOCKS = 512  # tiles are smaller where there would be fewer
_COLUMNS = 32  # of a tile of split rows, which leaves each row 8 lanes to look back with
_BYTES_IN_FLIGHT = 64
_INSTRUCTIONS = 1000
_HEADER_BYTES = 16  # of the scratch, for the counter that numbers the blocks


def _capacity(dtype: DType) -> int:
    return _TILE_BYTES // max(4, dtype.itemsize)


def scan_order(site: Site) -> Order:
    axes, length, width = reduction_geometry(site, (site.detail,))
    capacity = _capacity(site.out.dtype)
    size = min(capacity, max(_MIN_TILE, site.work // _BLOCKS))
    columns = ceil_div(width, ceil_div(width, _COLUMNS)) if width < THREADS else _COLUMNS
    if length * columns > capacity:
        span = ceil_div(length, ceil_div(length, max(size // columns, _COLUMNS)))
        groups, span = 1, round_up(span, 32) if columns == 1 else span
    else:
        span, rows = length, size // (length | 1)
        if rows >= 2 * columns and width > columns:
            columns = (
                width if width <= min(rows, 2 * _COLUMNS) else min(THREADS, power_of_two(min(rows, width) + 1) // 2)
            )
        groups = max(1, min(rows, site.work // length) // columns)
    lanes = max(1, THREADS // power_of_two(groups * columns))
    return Order(axes, length, lanes, ceil_div(span, lanes) | 1, span, columns > 1, tile=(groups, columns))


class _Choice(NamedTuple):
    wide: bool
    across: bool
    grouped: bool
    batch: int  # elements that a thread has in flight


def schedule_scan(kernel: Kernel) -> Schedule:
    structure, order = kernel.structure, kernel.order
    assert order is not None
    groups, columns = order.tile
    itemsize = structure.bindings[structure.stores[0].binding].itemsize
    batch = _BYTES_IN_FLIGHT // max(4, itemsize)
    while batch > 1 and batch * (structure.cost() + finding_cost(kernel)) > _INSTRUCTIONS:
        batch //= 2
    items = kernel.extent(*structure.outer)
    blocks = ceil_div(items, groups * columns)
    board = board_words(order.splits, itemsize) * columns
    geometry = {
        "items": items,
        "blocks": blocks,
        "groups": groups,
        "columns": columns,
        "stride": THREADS // columns,
        "lane_bits": order.lanes.bit_length() - 1,
        "run": order.pack,
        "length": order.length,
        "chunk": order.chunk,
        "splits": order.splits,
        "board": board,
    }
    scratch = board_bytes(order.splits, board * blocks)
    choice = _Choice(is_wide(kernel), order.across, groups > 1, batch)
    return Schedule(generate(_write, structure, choice), blocks * order.splits, geometry, scratch, scratch)


def board_words(tiles: int, itemsize: int) -> int:
    """Return the room for one row's totals. Each level is at most an eighth as long as the one below."""
    return (tiles + tiles // 7) * ceil_div(itemsize, 4)


def board_bytes(tiles: int, words: int) -> int:
    return _HEADER_BYTES + 8 * words if tiles > 1 else 0


def take_turn(emitter: CudaEmitter) -> tuple[Expression, Expression]:
    """Return the block's number in the order of starting, and the address of the boards."""
    code = emitter.code
    emitter.headers.append("scan.cuh")
    turn = code.variable(BLOCK)
    with code.when(ir.index(1) < emitter.static("splits")):
        counter = ir.Reinterpret(ir.Pointer(UINT32), False, emitter.scratch, ir.index(0))
        code.assign(turn, ir.call(ir.INDEX, "take_turn", counter))
    return turn, ir.Reinterpret(ir.Pointer(UINT64), False, emitter.scratch, ir.index(_HEADER_BYTES))


class _Element(NamedTuple):
    inside: Expression  # whether it is in the tile; one that is not has the place of one that is
    real: Expression  # whether it is in the array too
    place: Place
    slot: Expression


def _write(structure: Structure, choice: _Choice) -> tuple[Emitter, ir.Function]:
    emitter = CudaEmitter(structure, choice.wide)
    code, static = emitter.code, emitter.static
    (store,) = structure.stores
    reducer, scanned = emitter.reducer(store.value), structure.nodes[store.value].arguments[0]
    dtype = structure.bindings[store.binding]
    tile = code.array(dtype, _capacity(dtype), shared=True)

    turn, boards = take_turn(emitter)
    split, block = emitter.divide(turn, static("blocks"))
    begin = code.let(split * static("chunk"))
    length = code.let(ir.least(static("chunk"), static("length") - begin))
    groups = static("groups") if choice.grouped else ir.index(1)
    pitch = code.let(length // 2 * 2 + 1)  # odd, to spread the rows over the banks
    # A thread keeps to one column, and goes down the tile's lines.
    lines = code.let(groups * length)
    columns, stride, first, column = ir.index(1), ir.index(THREADS), ir.index(THREAD), ir.index(0)
    if choice.across:
        columns, stride = static("columns"), static("stride")
        first, column = emitter.divide(THREAD, columns)
        first = code.let(ir.select(first < stride, first, lines))
    corner = code.let(block * groups * columns + column)

    def locate(line: Expression) -> _Element:
        group, position = ir.index(0), code.let(ir.least(line, lines - 1))
        if choice.grouped:
            group, position = emitter.divide(position, static("length"))
        item = code.let(corner + group * columns)
        place = emitter.decode(ir.least(item, static("items") - 1), structure.outer)
        place |= emitter.decode(begin + position, structure.inner)
        inside = code.let(line < lines)
        return _Element(inside, inside & (item < static("items")), place, (group * pitch + position) * columns + column)

    @contextlib.contextmanager
    def batches(count: int) -> Iterator[list[_Element]]:
        with code.loop(first, lines, stride * count, "rolled") as line:
            yield [locate(line + stride * i) for i in range(count)]

    with batches(choice.batch) as batch:
        emitter.evaluate([scanned], [each.place for each in batch])
        for each in batch:
            with code.when(each.inside):
                code.assign(ir.element(tile, each.slot), emitter.value(scanned, each.place))
    shape = groups, pitch, columns, length, static("run"), static("lane_bits")
    board = boards + block * static("board")
    code.add(ir.Evaluate(ir.call(None, "scan_tile", tile, *shape, split, static("splits"), board, generics=(reducer,))))
    with batches(4) as batch:
        values = [code.let(ir.element(tile, each.slot)) for each in batch]
        for each, value in zip(batch, values, strict=True):
            with code.when(each.real):
                code.assign(ir.element(emitter.bindings[store.binding], emitter.index(store.index, each.place)), value)
    return emitter.done()
