"""CUDA schedules for maps that read memory in another order than they write it.

A block takes a box of the loops. It copies the loads concerned to shared memory in their own order, and then computes
in the order of the stores. The box is a square if two loops are long enough, and otherwise has sides along several.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from baracuda._backends.cuda import runs
from baracuda._backends.cuda.emitter import BLOCK, THREAD, THREADS, CudaEmitter, Schedule, is_wide
from baracuda._backends.cuda.narrow_transposes import schedule_narrow_transpose
from baracuda._compiler import ir
from baracuda._compiler.code import both
from baracuda._compiler.emitter import Emitter, Place, Point, Static
from baracuda._compiler.generated import generate
from baracuda._compiler.kernel import Form, Kernel, Role, Structure
from baracuda._rounding import ceil_div

_SHARED_BYTES = 40 << 10
_LONG_RUN = 128  # bytes that are read as they are
_FEW_STREAMS = 8  # a warp reads from this many places at once with no loss
_FULL = 0.8  # the share of their squares that loops must fill
_SHAPES = ((64, 64), (32, 64), (16, 128), (32, 32))  # down and along, from the best
_STORE_WEIGHT = 2  # how much longer a box's runs of stores are than its runs of loads
_ITEMS = 8  # for each thread, in a box
# With this many bits of a side's reciprocal, a product divides any count of a box's elements exactly, within 32 bits.
_POINT = 21


class _Transposed(NamedTuple):
    order: tuple[int, ...]  # the variables, from the fastest in memory
    staged: tuple[int, ...]  # the loads that have this order
    gathered: bool  # whether an index array picks along the first


class _Square(NamedTuple):
    wide: bool
    down: int  # the variable along which the staged loads are contiguous
    staged: tuple[int, ...]
    height: int
    width: int
    rotated: bool  # whether each row's threads begin where a line of the cache does
    downwards: bool  # whether blocks follow each other down, so that the rows that they gather from stay in the cache


class _Box(NamedTuple):
    wide: bool
    order: tuple[int, ...]  # the variables along which it has sides, from the fastest in the staged loads
    staged: tuple[int, ...]
    items: int
    downwards: bool


def schedule_tiles(kernel: Kernel, cost: int) -> Schedule | None:
    structure = kernel.structure
    if structure.form is not Form.MAP or 2 * cost > runs.INSTRUCTIONS or not (found := _find_transposed(kernel)):
        return None
    order, staged, gathered = found
    down, along = order[0], structure.outer[-1]
    sizes = [structure.nodes[each].dtype.itemsize for each in staged]
    if down != along and not gathered and (narrow := schedule_narrow_transpose(kernel, cost, down)):
        return narrow
    for height, width in _SHAPES if down != along else ():
        counts = ceil_div(kernel.extent(down), height), ceil_div(kernel.extent(along), width)
        full = kernel.extent(down, along) >= _FULL * math.prod(counts) * height * width
        items = height * width // THREADS
        if not (
            full
            and (height > 16 or min(sizes) >= runs.WORD)
            and (items == 4 or (items * sum(sizes) <= 64 and items * cost <= runs.INSTRUCTIONS))
        ):
            continue
        store = structure.stores[0]
        itemsize, pitch = structure.bindings[store.binding].itemsize, structure.step(store.index, down)
        rotated = width > 32 and itemsize == runs.WORD and kernel.value(pitch or 0) * itemsize % 32 > 0
        fitting = _fitting(staged, sizes, width * (height + 1))
        square = _Square(is_wide(kernel), down, fitting, height, width, rotated, gathered)
        blocks = kernel.extent(*structure.outer) // kernel.extent(down, along) * math.prod(counts)
        geometry = {"tiles_down": counts[0], "tiles_along": counts[1]}
        return Schedule(generate(_write_square, structure, square), blocks, geometry)

    items = (
        _ITEMS
        if (sum(sizes) <= 8 if down != along else sum(sizes) < runs.WORD) and _ITEMS * cost <= runs.INSTRUCTIONS
        else _ITEMS // 2
    )
    sides = _choose_sides(kernel, order, items * THREADS)
    order = tuple(each for each in order if sides[each] > 1)
    geometry = {"volume": math.prod(sides.values())}
    pitch = blocks = 1
    for each in order:
        geometry |= {f"side_{each}": sides[each], f"pitch_{each}": pitch}
        pitch = pitch * sides[each] | (pitch * sides[each] >= _FEW_STREAMS)  # odd, so that a column lies in many banks
    for each in structure.outer:
        geometry[f"boxes_{each}"] = ceil_div(kernel.extent(each), sides[each])
        blocks *= geometry[f"boxes_{each}"]
    assert sum(geometry[f"pitch_{each}"] * (sides[each] - 1) for each in order) < _room(items)
    box = _Box(is_wide(kernel), order, _fitting(staged, sizes, _room(items)), items, gathered)
    return Schedule(generate(_write_box, structure, box), blocks, geometry)


def _room(items: int) -> int:
    """Return the elements of a box in shared memory, with the gaps that make its pitches odd."""
    return items * THREADS * 5 // 4


def _reciprocal(side: int) -> int:
    return ceil_div(1 << _POINT, side)


def _fitting(staged: tuple[int, ...], sizes: list[int], length: int) -> tuple[int, ...]:
    return tuple(each for count, each in enumerate(staged, 1) if sum(sizes[:count]) * length <= _SHARED_BYTES)


def _find_transposed(kernel: Kernel) -> _Transposed | None:
    """Return the first order in which loads would waste what they fetch, if they were made in the stores' order."""
    structure, nodes = kernel.structure, kernel.structure.nodes
    found: dict[tuple[int, ...], list[int]] = {}
    for number, node in enumerate(nodes):
        if node.role is not Role.LOAD or structure.outer[-1] not in node.variables:
            continue
        index = nodes[node.arguments[0]]
        steps = {}
        for argument, coefficient in zip(index.arguments, index.detail[1:], strict=True):
            # A roll leaves neighbours together, and an index array at least keeps them within their row.
            if nodes[argument].role not in (Role.QUOTIENT, Role.REMAINDER) and len(nodes[argument].variables) == 1:
                steps[min(nodes[argument].variables)] = abs(kernel.value(coefficient))
        if steps.keys() != node.variables or not node.variables.issubset(structure.outer):
            continue
        stored = [each for each in reversed(structure.outer) if each in steps]
        loaded = sorted(stored, key=steps.__getitem__)
        depth = next((depth for depth, each in enumerate(stored) if each != loaded[depth]), None)
        if (
            depth is None
            or steps[loaded[depth]] * node.dtype.itemsize >= _LONG_RUN
            or steps[loaded[depth]] == steps[stored[depth]]
        ):
            continue
        if kernel.extent(*structure.outer[structure.outer.index(loaded[depth]) + 1 :]) > _FEW_STREAMS * kernel.extent(
            *stored[:depth]
        ):
            found.setdefault((*loaded, *(each for each in structure.outer if each not in steps)), []).append(number)
    if not found:
        return None
    order = next(iter(found))
    staged = tuple(sorted(number for each in found if each[0] == order[0] for number in found[each]))
    gathered = any(nodes[each].role is Role.LOOKUP for each in structure.reachable(list(staged)))
    return _Transposed(order, staged, gathered)


def _choose_sides(kernel: Kernel, order: Sequence[int], volume: int) -> dict[int, int]:
    """Return a box in which both orders have long runs: the shorter of the two grows for as long as it can."""
    sides = dict.fromkeys(order, 1)
    weight = _STORE_WEIGHT * (2 if order[0] == kernel.structure.outer[-1] else 1)  # a short last axis starts both runs

    def run_of(variables: Sequence[int]) -> tuple[int, int]:
        end = next((each for each in variables if sides[each] < kernel.extent(each)), variables[-1])
        return math.prod(sides[each] for each in variables[: variables.index(end) + 1]), end

    def grown(variable: int) -> int:
        extent, side = kernel.extent(variable), sides[variable]
        longest = min(extent, volume // (math.prod(sides.values()) // side))
        # A loop that is nearly covered is covered, and a longer one is cut evenly.
        wanted = longest if 3 * side >= extent else min(2 * side, longest)
        if extent > 8 * wanted:
            return max(side, wanted - wanted % 8 if wanted > 8 else wanted)  # whole sectors, of most dtypes
        return max(side, ceil_div(extent, ceil_div(extent, wanted)))

    while True:
        (stored, stored_end), (loaded, loaded_end) = map(run_of, (kernel.structure.outer[::-1], order))
        ends = (stored_end, loaded_end) if stored < weight * loaded else (loaded_end, stored_end)
        if (growing := next((end for end in ends if grown(end) > sides[end]), None)) is None:
            return sides
        sides[growing] = grown(growing)


def _stage(
    emitter: CudaEmitter,
    staged: Sequence[int],
    length: int,
    loading: Sequence[tuple[Place, ir.Expression]],
    computing: Sequence[tuple[Place, ir.Expression]],
) -> None:
    """Load at the first places, and have the values at the second. Each place comes with its slot in shared memory."""
    structure, code = emitter.structure, emitter.code
    tiles = [code.array(structure.nodes[each].dtype, length, shared=True) for each in staged]
    emitter.evaluate(staged, [place for place, _ in loading])
    for number, tile in zip(staged, tiles, strict=True):
        for place, slot in loading:
            code.assign(ir.element(tile, slot), emitter.value(number, place))
    # The other loads start before the barrier, so that they are in flight together with the staged ones.
    plain = [
        number
        for number, node in enumerate(structure.nodes)
        if node.role is Role.LOAD and not set(structure.reachable([number])) & set(staged)
    ]
    emitter.evaluate(plain, [place for place, _ in computing])
    code.add(ir.Barrier())
    for number, tile in zip(staged, tiles, strict=True):
        for place, slot in computing:
            emitter.define(number, place, code.let(ir.element(tile, slot)))


def _write_square(structure: Structure, choice: _Square) -> tuple[Emitter, ir.Function]:
    emitter = CudaEmitter(structure, choice.wide)
    code, down, along = emitter.code, choice.down, structure.outer[-1]
    sides, names = {down: choice.height, along: choice.width}, {down: "tiles_down", along: "tiles_along"}
    corners, rest = {}, code.let(BLOCK)
    for variable in (down, along) if choice.downwards else (along, down):
        rest, tile = emitter.divide(rest, emitter.static(names[variable]))
        corners[variable] = code.let(tile * sides[variable])
    outer = emitter.decode(rest, [each for each in structure.outer[:-1] if each != down])

    def offsets(fast: int, slow: int) -> list[dict[int, ir.Expression]]:
        lane, steps = code.let(THREAD % sides[fast]), range(0, sides[slow], THREADS // sides[fast])
        return [{fast: lane, slow: code.let(THREAD // sides[fast] + step)} for step in steps]

    @functools.cache
    def point(variable: int, offset: ir.Expression) -> Point:
        """A thread past the edge loads the last element again, so that no load needs a branch."""
        return Point(code.let(ir.least(corners[variable] + offset, emitter.extent(variable) - 1)))

    def visit(at: dict[int, ir.Expression]) -> tuple[Place, ir.Expression]:
        # A column of shared memory is one element longer than the tile's, so that a row lies in many banks.
        return outer | {each: point(each, at[each]) for each in at}, at[along] * (choice.height + 1) + at[down]

    computing = offsets(along, down)
    for at in computing if choice.rotated else ():
        first = outer | {down: point(down, at[down]), along: Point(corners[along])}
        at[along] = code.let(at[along] - emitter.index(structure.stores[0].index, first) & choice.width - 1)
    visits = list(map(visit, computing))
    _stage(emitter, choice.staged, choice.width * (choice.height + 1), list(map(visit, offsets(down, along))), visits)
    guards = [both(*(corners[each] + at[each] < emitter.extent(each) for each in at)) for at in computing]
    emitter.run_map([place for place, _ in visits], guards)
    return emitter.done()


def _write_box(structure: Structure, choice: _Box) -> tuple[Emitter, ir.Function]:
    emitter = CudaEmitter(structure, choice.wide)
    code, volume = emitter.code, emitter.static("volume")
    corner, rest = {}, code.let(BLOCK)
    walk = sorted(structure.outer, key=lambda each: choice.downwards and each == choice.order[0])
    for variable in reversed(walk):
        rest, box = (rest, rest) if variable == walk[0] else emitter.divide(rest, emitter.static(f"boxes_{variable}"))
        corner[variable] = Point(
            code.let(box * emitter.static(f"side_{variable}") if variable in choice.order else box)
        )
    lasts = {each: code.let(emitter.extent(each) - 1) for each in choice.order}

    def divide(count: ir.Expression, variable: int) -> tuple[ir.Expression, ir.Expression]:
        name = f"side_{variable}"
        quotient = code.let(count * emitter.static(f"{name}_reciprocal", Static(name, _reciprocal)) >> _POINT)
        return quotient, code.let(count - quotient * emitter.static(name))

    def visit(order: Sequence[int], item: int) -> tuple[Place, ir.Expression, ir.Expression]:
        """Return a thread's place, its slot, and whether it is real. If not, it repeats a real one."""
        count = THREAD + item * THREADS
        place, slot, real = dict(corner), ir.index(0), count < volume
        rest = code.let(ir.least(count, volume - 1))
        for variable in order:
            rest, offset = (rest, rest) if variable == order[-1] else divide(rest, variable)
            position = code.let(corner[variable].value() + offset)
            real = real & (position <= lasts[variable])
            place[variable] = Point(code.let(ir.least(position, lasts[variable])))
            slot = slot + (offset if variable == choice.order[0] else offset * emitter.static(f"pitch_{variable}"))
        return place, code.let(slot), real

    loading = [visit(choice.order, item)[:2] for item in range(choice.items)]
    stored = [each for each in reversed(structure.outer) if each in choice.order]
    computing = [visit(stored, item) for item in range(choice.items)]
    _stage(emitter, choice.staged, _room(choice.items), loading, [each[:2] for each in computing])
    emitter.run_map([each[0] for each in computing], [each[2] for each in computing])
    return emitter.done()
