"""The CUDA schedule for maps whose threads each go along a short row: a fold, or what follows one."""

from typing import NamedTuple

from baracuda._backends.cuda.emitter import THREAD, THREADS, CudaEmitter, Schedule, is_wide
from baracuda._backends.cuda.packs import Packs, find_packs
from baracuda._backends.cuda.staging import Buffer, Stage, find_spans, plan_buffers
from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Point
from baracuda._compiler.generated import generate
from baracuda._compiler.kernel import Form, Kernel, Structure
from baracuda._rounding import ceil_div

_MAX_SHARED_BYTES = 48 << 10
_SHARED_BYTES = 34 << 10  # before gaps and rounding
_TILE_BYTES = 16 << 10  # enough in flight, with room for a full multiprocessor of blocks
_BLOCKS = 512  # tiles are smaller where there would be fewer
_MIN_WORK = 1 << 15  # rows; fewer take no longer than the launch either way


class _Choice(NamedTuple):
    wide: bool
    packs: Packs
    buffers: tuple[Buffer, ...]


def schedule_short_rows(kernel: Kernel) -> Schedule | None:
    """Return None unless the kernel has short rows that lie close together."""
    structure = kernel.structure
    if structure.form is not Form.MAP or kernel.extent(*structure.outer) < _MIN_WORK:
        return None
    spans = find_spans(kernel)
    per_round = sum(span.nbytes for span in spans)
    if not 0 < per_round <= _TILE_BYTES:
        return None
    extent, items = kernel.extent(structure.outer[0]), kernel.extent(*structure.outer[1:])
    # A whole number of items for each thread, as nearly as may be.
    each = min(_TILE_BYTES * items // per_round, extent * items // _BLOCKS) // THREADS
    rounds = max(1, min(max(1, each) * THREADS // items, _SHARED_BYTES // per_round))
    buffers, geometry = plan_buffers(kernel, spans, rounds, _MAX_SHARED_BYTES)
    if not buffers:
        return None
    choice = _Choice(is_wide(kernel), tuple(find_packs(kernel._replace(origins=())).items()), buffers)
    return Schedule(generate(_write, structure, choice), ceil_div(extent, rounds), geometry | {"items": items})


def _write(structure: Structure, choice: _Choice) -> tuple[Emitter, ir.Function]:
    emitter = CudaEmitter(structure, choice.wide, choice.packs)
    code, items = emitter.code, emitter.static("items")
    slowest, *others = structure.outer
    stage = Stage(emitter, choice.buffers)
    with code.loop(THREAD, stage.rounds * items, THREADS, "rolled") as item:
        own, rest = emitter.divide(item, items) if others else (item, ir.index(0))
        stage.enter(own)
        emitter.run_map([emitter.decode(rest, others) | {slowest: Point(code.let(stage.first + own))}])
    stage.finish()
    return emitter.done()
