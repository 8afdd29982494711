"""What the plans of the filters' kernels share: the sizes of tiles, and launches. See ``kernels/ndimage/tiles.cuh``."""

import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from baracuda._backends.launching import divisor, instance, job_launcher
from baracuda._compiler.layout import Layout
from baracuda._rounding import ceil_div, round_up
from baracuda.dtypes import INT32, INT64, DType
from baracuda.ndimage._operands import step_through

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

THREADS = 256
MOST_THREADS = 320
TILE_ROWS = 8
RUN_LENGTH = 9
MOST_CHANNELS = 8
SHARED_BYTES = 48 << 10
LONGEST_AXIS = 1 << 29  # of a tiled kernel, whose indices along an axis have 32 bits
# Less work than this is done sooner than it is launched. It goes to kernels whose source holds no sizes.
TILED_FROM = 1 << 15
_CACHED_BYTES = 8 << 20

_as_double, _as_word = struct.Struct("d").pack, struct.Struct("q").unpack


def bits_of(cval: float) -> int:
    word: int = _as_word(_as_double(cval))[0]
    return word


def whole_warps(threads: int) -> int:
    return round_up(threads, 32)


def index_type(size: int, taps: int) -> DType:
    return INT32 if 2 * size + taps + THREADS < 1 << 31 else INT64


def register_type(dtype: DType) -> str:
    return instance("Promoted", dtype)


def entries_type(working: DType, weights: Layout) -> str:
    step = step_through(weights)
    assert step is not None
    return instance("Entries", register_type(working), weights.dtype, step)


class Columns(NamedTuple):
    """How the rows of an array are cut into tiles."""

    each: int
    tiles: int
    threads: int

    @property
    def most_threads(self) -> int:
        return next(bound for bound in (64, 160, MOST_THREADS) if self.threads <= bound)


def cut_columns(width: int, halo: int, channels: int, most_threads: int = MOST_THREADS) -> Columns:
    """Return tiles with a thread for each column and for those that its windows reach, and one for each run."""
    # Tiles that begin at a multiple of 32 pixels begin at a sector of memory, whatever their dtype.
    room = min(most_threads - halo, most_threads // TILE_ROWS // channels * RUN_LENGTH * channels)
    unit = channels * next(pixels for pixels in (32, 8, 1) if pixels == 1 or 4 * pixels * channels <= room)
    if width > room:
        room = unit * ceil_div(width, unit * ceil_div(width, room // unit * unit))
    each = min(width, room)
    runs = TILE_ROWS * channels * ceil_div(each, RUN_LENGTH * channels)
    return Columns(each, ceil_div(width, each), whole_warps(max(each + halo, runs)))


def even_columns(width: int) -> Columns:
    """Return tiles with a thread for each column, and no others."""
    each = whole_warps(ceil_div(width, ceil_div(width, THREADS)))
    return Columns(each, ceil_div(width, each), each)


def passes_fields(
    down: Sequence[int], across: Sequence[int], width: int, columns: Columns, rows: int, itemsize: int, per_set: int
) -> tuple[int, ...]:
    """Return the fields of the job ``Passes`` for tiles, given those of its two lines."""
    height, taps = down[:2]
    rows_first = taps > 1 and width * itemsize * (taps + rows) > _CACHED_BYTES
    first, second = (ceil_div(height, rows), columns.tiles)[:: 1 if rows_first else -1]
    return *(0,) * 5, *down, *across, width, columns.each, per_set, *divisor(first), *divisor(second), rows_first, 0


def launcher(
    gpu: "Gpu",
    header: str,
    job: str,
    function: str,
    fields: Sequence[int],
    blocks: int,
    threads: int,
    most_threads: int = THREADS,
) -> Callable[..., None]:
    return job_launcher(gpu, f"ndimage/{header}", "filtering", job, function, fields, blocks, threads, most_threads)
