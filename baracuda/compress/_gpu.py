"""Compressing and decompressing vectors of bytes on a GPU."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.transfer import upload
from baracuda._compiler.layout import intern
from baracuda._engine.engine import Engine
from baracuda._interrupts import guarded_context
from baracuda.compress import _deflate, _lz4, _nvidia, _snappy, _zstd
from baracuda.compress._deflate import Wrapper
from baracuda.compress._formats import SIGNATURE_BYTES, Allowance, Codec, Damage
from baracuda.compress._nvcomp import Nvcomp
from baracuda.compress._streams import ForHost, Streams, longest_piece
from baracuda.compress._work import Spans, before, rounded
from baracuda.dtypes import UINT8, UINT32

Source = DeviceArray | np.ndarray  # contiguous, in C order

_WRAPPERS = {"deflate": Wrapper.BARE, "zlib": Wrapper.ZLIB, "gzip": Wrapper.GZIP}
_WRITERS: dict[str, Callable[[Nvcomp, Spans, int | None], Spans]] = {
    "lz4": _lz4.write_frames,
    "lz4_block": _lz4.write_block,
    "snappy": _snappy.write_raw,
    "snappy_framed": _snappy.write_framed,
    "zstd": _zstd.write,
    **{name: partial(_deflate.write, wrapper) for name, wrapper in _WRAPPERS.items()},
}
_READERS: dict[str, Callable[[Streams], Spans]] = {
    "lz4": _lz4.read_frames,
    "lz4_block": _lz4.read_block,
    "snappy": _snappy.read_raw,
    "snappy_framed": _snappy.read_framed,
    "zstd": _zstd.read,
    **{name: partial(_deflate.read, wrapper) for name, wrapper in _WRAPPERS.items()},
}
_MOST_GATHERED = 1 << 20  # a copy to the device takes as long to start as this many bytes take to gather


def _uploaded(engine: Engine, sources: Sequence[Source]) -> tuple[list[DeviceArray], list[int]]:
    """Return an array on the device that holds each source, and the offset in it. Small ones travel together."""
    small = [i for i, each in enumerate(sources) if isinstance(each, np.ndarray) and each.nbytes <= _MOST_GATHERED]
    room = rounded(np.array([sources[i].nbytes for i in small], np.int64))
    offsets, gathered = dict(zip(small, before(room).tolist(), strict=True)), np.empty(room.sum(), np.uint8)
    for index, offset in offsets.items():
        gathered[offset : offset + sources[index].nbytes] = sources[index].view(np.uint8)
    shared = upload(gathered, engine)
    arrays = [
        shared if i in offsets else each if isinstance(each, DeviceArray) else upload(each.view(np.uint8), engine)
        for i, each in enumerate(sources)
    ]
    return arrays, [offsets.get(i, 0) for i in range(len(sources))]


@guarded_context
def _working(engine: Engine, sources: Sequence[Source]) -> Iterator[tuple[Nvcomp, Spans]]:
    """Give the sources' bytes on the device, after all that is pending on them, for use on the current stream."""
    with engine.lock:
        if engine.capture is not None:
            raise engine.capture.refusal()
        work = Nvcomp(engine)
        arrays, offsets = _uploaded(engine, sources)
        engine.expose(list({id(each._buffer): each._buffer for each in arrays if each.size}.values()), writes=False)
        addresses = np.array([each._address() if each.size else 0 for each in arrays], np.int64) + offsets
        try:
            yield work, Spans(addresses, np.array([each.nbytes for each in sources], np.int64))
        finally:
            work.blocks.clear()  # a traceback would keep them


def _as_arrays(work: Nvcomp, spans: Spans) -> list[DeviceArray]:
    engine, block = work.engine, work.release(spans.addresses[0])
    offsets, lengths = (spans.addresses - block.ptr).tolist(), spans.lengths.tolist()
    if not any(lengths):
        return [upload(np.empty(0, np.uint8), engine) for _ in lengths]
    whole = DeviceArray._over(intern(engine, UINT8, (offsets[-1] + lengths[-1],)), block)
    if len(lengths) == 1:
        return [whole]
    return [whole._view(intern(engine, UINT8, (n,)), at if n else 0) for at, n in zip(offsets, lengths, strict=True)]


def compress(
    engine: Engine, sources: Sequence[Source], codec: Codec, level: int | None, elements: tuple[str, int]
) -> list[DeviceArray]:
    write = partial(_nvidia.write, codec, elements) if codec.number else _WRITERS[codec.name]
    with _working(engine, sources) as (work, spans):
        return _as_arrays(work, write(work, spans, level))


def decompress(
    engine: Engine, sources: Sequence[Source], codec: Codec, allowance: Allowance
) -> list[DeviceArray | None]:
    """Return None in place of each that is better left to the host."""
    read = partial(_nvidia.read, codec) if codec.number else _READERS[codec.name]
    results: list[DeviceArray | None] = [None] * len(sources)
    with _working(engine, sources) as (work, spans):
        rows, longest = np.arange(len(sources)), longest_piece(int(spans.lengths.sum()))
        while rows.size:
            try:
                made = read(Streams(work, spans.take(rows), allowance, longest))
            except ForHost as serial:
                rows = np.delete(rows, serial.indices)
            except Damage as damage:
                damage.index = int(rows[damage.index])
                raise
            else:
                allowance.spend(int(made.lengths.sum()))
                for row, array in zip(rows.tolist(), _as_arrays(work, made), strict=True):
                    results[row] = array
                break
    return results


def crc32(engine: Engine, sources: Sequence[Source], value: int) -> DeviceArray:
    with _working(engine, sources) as (work, spans):
        block = work.release(work.queue_crc(spans, value=value))
        return DeviceArray._over(intern(engine, UINT32, (len(sources),)), block)


def heads(engine: Engine, sources: Sequence[DeviceArray]) -> list[bytes]:
    """Return enough of the start of each to tell its format."""
    with _working(engine, sources) as (work, spans):
        lengths = np.minimum(spans.lengths, SIGNATURE_BYTES)
        found = work.read(Spans(spans.addresses, lengths)).tobytes()
    return [found[at : at + n] for at, n in zip(before(lengths).tolist(), lengths.tolist(), strict=True)]
