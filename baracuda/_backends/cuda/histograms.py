"""Scatters of many values into few places, whose writes would queue for the same lines of the cache.

Values that combine do so in a block's shared memory, and the block then passes its bins on. One value that is written
again and again is stored only where it is not yet found.
"""

import contextlib
from collections.abc import Callable, Iterator

from baracuda._backends.cuda.emitter import THREAD, THREADS, CudaEmitter
from baracuda._compiler import ir
from baracuda._compiler.emitter import Place
from baracuda._compiler.kernel import Form, Kernel, Structure
from baracuda._ops.reductions import SUM
from baracuda.dtypes import FLOAT32, FLOAT64, UINT32, DType, kind

_BINS = 4096
_MOST_BYTES = 48_000  # a kernel may declare 48 KiB. With more than _BINS it takes this, and fewer blocks fit at once
_BLOCKS_PER_MULTIPROCESSOR, _LARGE_BLOCKS_PER_MULTIPROCESSOR = 6, 4
_WARP = 32
# Copies of a bin pay only where a block has this many values for each.
_VALUES_PER_COPY = 4
_WRITES_PER_MARK = 64


def shared_bins(kernel: Kernel, multiprocessors: int) -> int:
    """Return how many bins a block should declare, or 0 if this is no histogram that fits."""
    structure = kernel.structure
    countable = multiprocessors * _LARGE_BLOCKS_PER_MULTIPROCESSOR << 31  # a block counts in 32 bits
    if structure.stores[0].combine is None or not kernel.span or kernel.extent(*structure.outer) > countable:
        return 0
    most = _MOST_BYTES // _bin_dtype(structure).itemsize
    return _BINS if kernel.span <= _BINS else most if kernel.span <= most else 0


def _counts(structure: Structure) -> bool:
    (store,) = structure.stores
    integers = kind(structure.bindings[store.binding]) in "iu"
    return store.combine is SUM and integers and not structure.nodes[store.value].variables


def _bin_dtype(structure: Structure) -> DType:
    """Counting in 32 bits is one instruction, where adding 64 is a loop."""
    return UINT32 if _counts(structure) else structure.bindings[structure.stores[0].binding]


def marks_few_places(kernel: Kernel) -> bool:
    structure = kernel.structure
    store = structure.stores[0]
    if structure.form is not Form.SCATTER or store.combine is not None or structure.nodes[store.value].variables:
        return False
    dtype = structure.bindings[store.binding]
    crowded = 0 < kernel.span * _WRITES_PER_MARK <= kernel.extent(*structure.outer)
    return crowded and (kind(dtype) in "biu" or dtype in (FLOAT32, FLOAT64))


def mark(emitter: CudaEmitter, places: list[Place]) -> None:
    """Scatter at these places, as ``marks_few_places`` allows."""
    code, (store,) = emitter.code, emitter.structure.stores
    emitter.headers.append("atomics.cuh")
    emitter.evaluate(emitter.roots([store]), places)
    for place in places:
        address = emitter.bindings[store.binding] + emitter.index(store.index, place)
        value = emitter.value(store.value, place)
        with code.when(None if store.condition is None else emitter.value(store.condition, place)):
            code.add(ir.Evaluate(ir.call(None, "store_unless_found", address, value)))


def histogram_geometry(kernel: Kernel, turns: int, multiprocessors: int) -> dict[str, int]:
    """With few bins each has copies, so that the threads of a warp do not wait for each other."""
    each = _BLOCKS_PER_MULTIPROCESSOR if kernel.span <= _BINS else _LARGE_BLOCKS_PER_MULTIPROCESSOR
    blocks = min(turns, multiprocessors * each)
    room = min(_BINS, kernel.extent(*kernel.structure.outer) // (blocks * _VALUES_PER_COPY))
    copies = max(1, min(_WARP, room // kernel.span))
    return {"blocks": blocks, "bins": kernel.span, "copy_bits": copies.bit_length() - 1}


@contextlib.contextmanager
def in_shared_bins(emitter: CudaEmitter, count: int) -> Iterator[Callable[[list[Place]], None]]:
    """Give the function that scatters at some places."""
    structure, code = emitter.structure, emitter.code
    (store,) = structure.stores
    dtype, bits = structure.bindings[store.binding], emitter.static("copy_bits")
    counting = _counts(structure)
    reducer = ir.Reducer(store.combine, _bin_dtype(structure))
    emitter.headers.append("reductions.h")
    bins = code.array(reducer.dtype, count, shared=True)
    last_copy = code.let((ir.index(1) << bits) - 1)

    def scatter(places: list[Place]) -> None:
        emitter.evaluate(emitter.roots([store]), places)
        for place in places:
            amount = ir.Literal(UINT32, False, 1) if counting else emitter.value(store.value, place)
            condition = None if store.condition is None else emitter.value(store.condition, place)
            slot = (emitter.index(store.index, place) << bits) + (THREAD & last_copy)
            emitter.write(store, ir.element(bins, slot), amount, condition)

    start = code.let(ir.method(reducer, "start"))
    with code.loop(THREAD, emitter.static("bins") << bits, THREADS) as slot:
        code.assign(ir.element(bins, slot), start)
    code.add(ir.Barrier())
    yield scatter
    code.add(ir.Barrier())
    with code.loop(THREAD, emitter.static("bins"), THREADS) as place:
        total = code.variable(start)
        with code.loop(0, last_copy + 1, 1, "rolled") as copy:
            slot = (place << bits) + (place + copy & last_copy)  # each thread begins in another bank
            code.assign(total, ir.method(reducer, "combine", total, ir.element(bins, slot)))
        amount = code.let(ir.cast(total, dtype))
        if counting:
            emitter.evaluate([store.value], [{}])
            amount = ir.call(dtype, "op::multiply", amount, emitter.value(store.value, {}))
        # Adding zero would change a -0.0, and a GPU's atomics flush subnormals.
        used = total.equals(start).equals(0)
        emitter.write(store, ir.element(emitter.bindings[store.binding], place), amount, used)
