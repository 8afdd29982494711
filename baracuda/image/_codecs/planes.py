"""Where a JPEG's components lie in device memory, and the launch that makes pixels of them.

The kernel is ``kernels/image/jpeg_planes.cuh``.
"""

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from baracuda import _counters
from baracuda._backends.launching import job_launcher
from baracuda.image._codecs.markers import Frame
from baracuda.image._codecs.pictures import Picture

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_TILE, _THREADS = 32, 256
_ROW_ALIGNMENT = 64
_PICTURE = struct.Struct("q12i" + "q6i" * 4)
_NO_PLANE = (0,) * 7


class Plane(NamedTuple):
    start: int
    pitch: int
    height: int
    width: int
    down: int  # the image's pixels to each sample
    across: int
    unused: int = 0


def lay_out(frame: Frame, start: int) -> tuple[list[Plane], int]:
    """Place a frame's planes from ``start`` on, each with room for whole MCUs, and return them and their end."""
    most_down, most_across = frame.most
    units_down, units_across = -(-frame.height // (8 * most_down)), -(-frame.width // (8 * most_across))
    planes = []
    for component, (down, across) in enumerate(frame.sampling):
        pitch = -(-units_across * 8 * across // _ROW_ALIGNMENT) * _ROW_ALIGNMENT
        planes.append(Plane(start, pitch, *frame.plane(component), most_down // down, most_across // across))
        start += pitch * units_down * 8 * down
    return planes, start


def assemble(gpu: "Gpu", out: int, samples: int, work: Sequence[tuple[Picture, list[Plane], int]]) -> None:
    """Queue the making of each picture, from its planes in ``samples``, at its offset in ``out``."""
    rows, tiles = [], 0
    for picture, planes, offset in work:
        assert picture.jpeg
        frame, turn = picture.jpeg.frame, picture.turn
        top, left, height, width = picture.region
        row, column = (left, top) if turn.swapped else (top, left)
        rows.append(
            _PICTURE.pack(
                *(offset, tiles, picture.jpeg.colours, height, width, picture.channels, picture.mode == "CMYK"),
                *(picture.planar, turn.swapped),
                *((frame.height - 1 - row, -1) if turn.rows_reversed else (row, 1)),
                *((frame.width - 1 - column, -1) if turn.columns_reversed else (column, 1)),
                *sum(planes, ()),
                *_NO_PLANE * (4 - len(planes)),
            )
        )
        tiles += -(-height // _TILE) * -(-width // _TILE)
    packed = np.frombuffer(b"".join(rows), np.uint8)
    table = gpu.allocate(packed.nbytes)
    gpu.upload(table.ptr, packed)
    launch = job_launcher(
        gpu, "image/jpeg_planes.cuh", "jpeg", "Job", "assemble", [0, 0, 0, len(rows)], tiles, _THREADS
    )
    with _counters.timed("kernel", "JPEG planes to pixels", stream=gpu.activate()):
        launch(out, samples, table.ptr)
    _counters.report("launches")
