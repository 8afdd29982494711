"""Scatters that combine many values into few places: a block does so in shared memory, and then passes its bins on."""

import contextlib
from collections.abc import Callable, Iterator

from baracuda._backends.cuda.emitter import THREAD, THREADS, CudaEmitter
from baracuda._compiler import ir
from baracuda._compiler.emitter import Place
from baracuda._compiler.kernel import Kernel
from baracuda._ops.reductions import SUM
from baracuda.dtypes import UINT32, kind

_BINS = 4096
_BLOCKS_PER_MULTIPROCESSOR = 6
_WARP = 32
# Copies of a bin pay only where a block has this many values for each.
_VALUES_PER_COPY = 4


def suits_histogram(kernel: Kernel) -> bool:
    structure = kernel.structure
    combines = structure.stores[0].combine is not None
    return combines and 0 < kernel.span <= _BINS and kernel.extent(*structure.outer) < 1 << 32


def histogram_geometry(kernel: Kernel, turns: int, multiprocessors: int) -> dict[str, int]:
    """With few bins each has copies, so that the threads of a warp do not wait for each other."""
    blocks = min(turns, multiprocessors * _BLOCKS_PER_MULTIPROCESSOR)
    room = min(_BINS, kernel.extent(*kernel.structure.outer) // (blocks * _VALUES_PER_COPY))
    copies = max(1, min(_WARP, room // kernel.span))
    return {"blocks": blocks, "bins": kernel.span, "copy_bits": copies.bit_length() - 1}


@contextlib.contextmanager
def in_shared_bins(emitter: CudaEmitter) -> Iterator[Callable[[list[Place]], None]]:
    """Give the function that scatters at some places."""
    structure, code = emitter.structure, emitter.code
    (store,) = structure.stores
    dtype, bits = structure.bindings[store.binding], emitter.static("copy_bits")
    # Counting in 32 bits is one instruction, where adding 64 is a loop.
    counting = store.combine is SUM and kind(dtype) in "iu" and not structure.nodes[store.value].variables
    reducer = ir.Reducer(store.combine, UINT32 if counting else dtype)
    emitter.headers.append("reductions.h")
    bins = code.array(reducer.dtype, _BINS, shared=True)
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
        amount = code.let(ir.call(dtype, "cast", total, generics=(dtype,)))
        if counting:
            emitter.evaluate([store.value], [{}])
            amount = ir.call(dtype, "op::multiply", amount, emitter.value(store.value, {}))
        # Adding zero would change a -0.0, and a GPU's atomics flush subnormals.
        used = total.equals(start).equals(0)
        emitter.write(store, ir.element(emitter.bindings[store.binding], place), amount, used)
