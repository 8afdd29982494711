"""GDeflate, Bitcomp, ANS and Cascaded on a GPU, in the container.

Three of them have no published definition to check a chunk against. So the guard is a CRC of the compressed bytes,
which is verified before nvCOMP reads any.
"""

import contextlib
from collections.abc import Iterator

import numpy as np

from baracuda._rounding import ceil_div
from baracuda.compress import _container as container
from baracuda.compress._checksums import crc32
from baracuda.compress._chunks import Chunks
from baracuda.compress._container import CRC_BYTES, HEADER, Header
from baracuda.compress._formats import CHUNK, Codec, Damage
from baracuda.compress._nvcomp import Method, Nvcomp
from baracuda.compress._streams import Streams
from baracuda.compress._work import ALIGNMENT, Spans, rounded, totals
from baracuda.errors import UnavailableError

_SPELLINGS = {"gdeflate": "Gdeflate", "bitcomp": "Bitcomp", "ans": "ANS", "cascaded": "Cascaded"}


def write(codec: Codec, elements: tuple[str, int], work: Nvcomp, buffers: Spans, level: int | None) -> Spans:
    chunks = Chunks(work, buffers, None if level == 0 else Method(_SPELLINGS[codec.name], level, *elements))
    data, zeros = chunks.smaller(), work.constant(bytes(ALIGNMENT)).addresses
    counts = ceil_div(buffers.lengths, CHUNK)
    lengths = container.container_length(counts, totals(chunks.owners, rounded(data.lengths), chunks.count))
    fixed = Header(*elements, work.version, CHUNK, 0, 0).pack(codec)[:-16]
    headers = work.records(fixed, (buffers.lengths, 8), (lengths, 8))
    tables = Spans(work.records((data.lengths, 4)).addresses[chunks.first], 4 * counts)
    openings = work.packed(headers, tables, Spans(zeros, -tables.lengths % ALIGNMENT))
    results = chunks.join(openings, data, Spans(zeros, -data.lengths % ALIGNMENT), trailer=Spans(zeros, CRC_BYTES))
    covered = Spans(results.addresses, results.lengths - CRC_BYTES)
    crcs = work.queue_crc(covered) + CRC_BYTES * np.arange(chunks.count)
    work.copy(Spans(crcs, np.full(chunks.count, CRC_BYTES)), covered.addresses + covered.lengths)
    return results


@contextlib.contextmanager
def _blaming(index: int) -> Iterator[None]:
    try:
        yield
    except Damage as damage:
        damage.index = index
        raise


def read(codec: Codec, streams: Streams) -> Spans:
    work, (addresses, lengths) = streams.work, streams.spans
    heads, at, headers = work.read(Spans(addresses, np.minimum(lengths, HEADER.size))).tobytes(), 0, []
    for index, length in enumerate(lengths.tolist()):
        with _blaming(index):
            headers.append(container.read_header(heads[at : at + min(length, HEADER.size)], length, codec))
        at += HEADER.size
    stated = work.read(Spans(addresses + lengths - CRC_BYTES, CRC_BYTES)).view("<u4").astype(np.int64)
    streams.verify(crc32, Spans(addresses, lengths - CRC_BYTES), stated, streams.all)
    streams.allowance.check(sum(each.size for each in headers))
    for index, header in enumerate(headers):
        with _blaming(index):
            container.check_table_fits(header)
        # nvCOMP 6 cannot read some of what 5 wrote, and its decoders do not all notice.
        if codec.name != "gdeflate" and (major := header.nvcomp_version // 1000) != work.version // 1000:
            raise UnavailableError(
                f"this {codec.name} data was written by nvCOMP {major}, and nvCOMP {work.version // 1000} may not read "
                f"it; install version {major} of nvidia-libnvcomp-cu13 or -cu12 to decompress it"
            )

    counts = np.array([each.chunks for each in headers])
    tables = np.split(work.read(Spans(addresses + HEADER.size, 4 * counts)), 4 * np.cumsum(counts[:-1]))
    located = []
    for index, (header, table) in enumerate(zip(headers, tables, strict=True)):
        with _blaming(index):
            located.append(container.locate_chunks(header, table))
    offsets, packed, sizes = map(np.concatenate, zip(*located, strict=True))
    owners = np.repeat(streams.all, counts)
    results, targets = streams.place(owners, sizes)
    pieces = Spans(addresses[owners] + offsets, packed)
    # Cascaded takes elements of one width at a time.
    types = np.array([ord(each.kind) << 8 | each.width for each in headers])[owners]
    for each in np.unique(types):
        rows = types == each
        method = Method(_SPELLINGS[codec.name])
        streams.decode(method, pieces.take(rows), targets.take(rows), owners[rows], (packed == sizes)[rows])
    return results
