"""The standard formats, to and from the CPU's libraries."""

import gzip
import io
import struct
import warnings
import zlib

import numpy as np
import pytest

import baracuda as bc
from baracuda import config
from baracuda.compress import _gpu, _nvcomp, compress, compress_batch, decompress, decompress_batch
from baracuda.errors import ExchangeError, FormatError
from tests.compress.peers import (
    READERS,
    STANDARD,
    WRITERS,
    flushed,
    lz4,
    mixed,
    noise,
    skippable,
    streamed_zstd,
    text,
    zstandard,
)

pytestmark = pytest.mark.filterwarnings("error")


def on_device(data):
    return bc.asarray(np.frombuffer(data, np.uint8))


def as_bytes(arrays):
    return [each.get().tobytes() for each in arrays]


def buffers():
    edges = [text(70_000)[:n] for n in (1, 12, 13, 255, 65_520, 65_521, 65_536, 65_537)]
    return [b"", *edges, mixed(), noise(15), noise(270), b"", bytes(131_072)]


@pytest.mark.parametrize("codec", STANDARD)
def test_the_libraries_read_ours(place, codec):
    plain = buffers()
    packed = compress_batch([on_device(each) for each in plain], codec)
    assert [READERS[codec](ours, len(each)) for ours, each in zip(as_bytes(packed), plain, strict=True)] == plain
    assert packed[7].size < 55_000 and packed[-1].size < 8000
    assert as_bytes(decompress_batch(packed, codec)) == plain


@pytest.mark.parametrize("codec", STANDARD)
def test_we_read_the_libraries(place, codec):
    plain = buffers()
    assert as_bytes(decompress_batch([on_device(WRITERS[codec](each)) for each in plain], codec)) == plain


@pytest.mark.parametrize("codec", STANDARD)
def test_one_buffer_at_any_alignment(place, codec):
    data = text(3000)
    for skipped in (1, 2, 3):
        packed = compress(on_device(data)[skipped:], codec).get().tobytes()
        assert READERS[codec](packed, 3000 - skipped) == data[skipped:]
        assert decompress(on_device(bytes(skipped) + packed)[skipped:], codec).get().tobytes() == data[skipped:]
    assert decompress(compress(b"", codec), codec).shape == (0,)


@pytest.mark.parametrize("codec", [each for each in STANDARD if each != "lz4_block"])
def test_a_long_stream_of_ours_is_read_in_parallel_wherever_it_was_written(gpu_place, codec, first_warning):
    data = (text(70_000) + noise(200_000)) * 2 + noise(1_100_000, 1) + text(70_000, 1)
    packed = [compress(data, codec), compress(data, codec, device="cpu").to_device(bc.empty(0).device)]
    assert min(each.size for each in packed) > 1 << 20
    assert [READERS[codec](each, len(data)) for each in as_bytes(packed)] == [data] * 2
    assert as_bytes(decompress_batch(packed, codec)) == [data] * 2


def test_zstd_is_one_frame_that_states_its_size(place):
    data = text(70_000) * 16
    assert zstandard.decompress(compress(data, "zstd").get().tobytes()) == data


def test_zstd_chunks_that_use_the_distances_that_a_frame_starts_with_still_shrink(gpu_place):
    generator, size = np.random.default_rng(0), 3 << 16
    arrays = [
        np.full(size // 4, 1.5, "f4"),
        np.full(size // 8, 1.1),
        np.arange(size // 8),
        generator.random(size) < 0.01,
    ]
    arrays += [np.repeat(generator.integers(0, 99, size // 50, "u1"), 50), (b"\0" * 99 + text(65_437)) * 2]
    for each, packed in zip(arrays, as_bytes(compress_batch(arrays, "zstd")), strict=True):
        assert zstandard.decompress(packed) == bytes(each)
        assert len(packed) < 100 + 1.6 * len(zstandard.compress(bytes(each[: len(each) // 3]))) * 3


def named_gzip(data):
    """With every optional field."""
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\x03\x00abc" + b"name\0" + b"comment\0"
    return header + struct.pack("<H", zlib.crc32(header) & 0xFFFF) + WRITERS["gzip"](data)[10:]


def test_kinds_of_gzip(place):
    data = text(70_000)
    markers, inner = b"\0\0\xff\xff" * 300, WRITERS["gzip"](text(500))
    strategies = [zlib.compressobj(6, 8, 31, 8, each) for each in (zlib.Z_FIXED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE)]
    cases = [
        (named_gzip(data), data),
        (WRITERS["gzip"](data[:9]) + WRITERS["gzip"](b"") + bytes(7) + named_gzip(data) + bytes(99), data[:9] + data),
        (b"".join(WRITERS["gzip"](data[at : at + 700]) for at in range(0, 70_000, 700)), data),
        *((flushed(data, 9000, mode), data) for mode in (zlib.Z_FULL_FLUSH, zlib.Z_SYNC_FLUSH, zlib.Z_PARTIAL_FLUSH)),
        *((gzip.compress(each, 0), each) for each in (data, markers, inner * 3)),
        *((writer.compress(data) + writer.flush(), data) for writer in strategies),
    ]
    packed, plain = zip(*cases, strict=True)
    assert as_bytes(decompress_batch(map(on_device, packed))) == list(plain)


def test_gzip_that_is_all_false_markers(place):
    data = b"\0\0\xff\xff" * 20_000
    assert decompress(on_device(gzip.compress(data, 0))).get().tobytes() == data
    assert gzip.decompress(compress(data, "gzip", level=0).get().tobytes()) == data


def test_kinds_of_zstd(place):
    data, floats = text(70_000) * 3, np.random.default_rng(0).normal(size=40_000).astype(np.float16).tobytes()
    small = bytes(np.random.default_rng(0).integers(0, 7, 3000, np.uint8))
    cases = [
        *((zstandard.compress(each, level), each) for level in (-5, 1, 7, 16) for each in (data, floats, small)),
        (zstandard.ZstdCompressor(write_checksum=True).compress(data), data),
        (streamed_zstd(data, 3000, write_checksum=True), data),
        (streamed_zstd(mixed(), 20_000, level=9), mixed()),
        (streamed_zstd(b"", 1), b""),
        (skippable(b"x") + WRITERS["zstd"](data) + skippable(b"") + streamed_zstd(small, 100), data + small),
        (skippable(b"only"), b""),
    ]
    packed, plain = zip(*cases, strict=True)
    assert as_bytes(decompress_batch(map(on_device, packed))) == list(plain)


def test_kinds_of_lz4(place):
    data, write = mixed() + text(70_000), lz4.frame.compress
    cases = [
        (write(data, block_linked=linked, store_size=sized, content_checksum=sized, block_checksum=not sized), data)
        for linked in (True, False)
        for sized in (True, False)
    ]
    cases += [
        (write(data, 9, lz4.frame.BLOCKSIZE_MAX4MB), data),
        (skippable(b"x") + write(data) + write(b"") + skippable(b"") + write(data[:99]), data + data[:99]),
        *((write(data[:n], content_checksum=True), data[:n]) for n in (0, 3, 15, 16, 17, 2047, 2048, 2064, 4099)),
    ]
    packed, plain = zip(*cases, strict=True)
    assert as_bytes(decompress_batch(map(on_device, packed))) == list(plain)


def test_kinds_of_snappy(place):
    data = text(70_000)
    framed = WRITERS["snappy_framed"](data)
    padded = framed + b"\xfe\x02\0\0ab" + b"\x80\0\0\0" + framed
    wide = b"\x0a\xfc\x01\0\0\0ab\x1f\x02\0\0\0"  # a literal and a copy, each with four bytes of length or distance
    assert as_bytes(decompress_batch([padded, on_device(wide), on_device(framed)], "snappy")) == [
        data * 2,
        b"ab" * 5,
        data,
    ]


def test_long_raw_snappy_is_cut_into_pieces_unless_they_refer_to_each_other(gpu_place, first_warning, monkeypatch):
    monkeypatch.setattr(_gpu, "longest_piece", lambda total: 5000)
    plain = [mixed(), text(900), text(70_000) * 3, bytes(1 << 20)]
    packed = [on_device(WRITERS["snappy"](each)) for each in plain]
    literal = b"\xf8" + (199_999).to_bytes(3, "little") + noise(200_000)
    packed.append(on_device(b"\xc0\x9a\x0c" + literal))
    assert as_bytes(decompress_batch(packed, "snappy")) == [*plain, noise(200_000)]
    with pytest.warns(UserWarning, match="on the host"):
        linked = decompress(on_device(b"\xc4\x9a\x0c" + literal + b"\x01\x04"), "snappy")
    assert linked.get().tobytes() == noise(200_000) + noise(200_000)[-4:]
    for wrong in (packed[0][:-1], packed[2][:50_000], bc.concatenate([packed[0], packed[1]])):
        with pytest.raises(FormatError):
            decompress(wrong, "snappy")


def test_formats_are_told_apart_by_their_signatures(place):
    names = ("gzip", "zstd", "zlib", "lz4", "snappy_framed", "zstd")
    packed = [WRITERS[name](name.encode() * 9) for name in names]
    packed[::2] = map(on_device, packed[::2])
    assert as_bytes(decompress_batch(packed)) == [name.encode() * 9 for name in names]


def test_pyarrow_reads_and_writes_the_same_formats(place):
    pyarrow, data = pytest.importorskip("pyarrow"), text(70_000) * 16
    for name in ("gzip", "zstd", "lz4", "lz4_raw", "snappy"):
        assert pyarrow.decompress(compress(data, name).get(), len(data), name, asbytes=True) == data
        assert decompress(pyarrow.compress(data[:99_000], name), name).get().tobytes() == data[:99_000]


@pytest.mark.parametrize("codec", ["lz4", "lz4_block", "zstd", "gzip"])
def test_a_long_serial_stream_goes_to_the_host_and_says_so(gpu_place, codec, first_warning, monkeypatch):
    monkeypatch.setattr(_gpu, "longest_piece", lambda total: 50_000)
    plain = [text(900), text(70_000) * 2 + text(70_000, 1) + text(70_000, 2), text(800)]
    packed = [WRITERS[codec](each) for each in plain]
    assert as_bytes(decompress_batch(packed, codec)) == plain  # which were on the host already
    with pytest.warns(UserWarning, match="decompress runs on the host"):
        assert as_bytes(decompress_batch(map(on_device, packed), codec)) == plain
    with warnings.catch_warnings(action="error"):
        decompress(on_device(packed[1]), codec)
    monkeypatch.setattr(config, "host_copies", lambda: "error")
    with pytest.raises(ExchangeError, match="host"):
        decompress(on_device(packed[1]), codec)


@pytest.mark.parametrize("codec", ["gzip", "zstd", "lz4", "lz4_block"])
def test_levels(place, codec):
    data = text(70_000)
    packed = as_bytes([compress(data, codec, level=level) for level in (0, 1, 3, 6, 9)])
    assert [READERS[codec](each, len(data)) for each in packed] == [data] * 5
    assert len(packed[-1]) <= len(packed[1])
    assert (len(packed[0]) > len(data)) == (codec == "gzip")


def test_python_opens_our_gzip_as_a_file(place):
    with gzip.open(io.BytesIO(compress(mixed(), "gzip").get().tobytes())) as file:
        assert file.read() == mixed()


@pytest.mark.parametrize("codec", STANDARD)
def test_more_chunks_than_one_call_of_nvcomp_takes(gpu, codec, monkeypatch):
    monkeypatch.setattr(_nvcomp, "_MOST_CHUNKS", 3)
    plain = [mixed(), text(70_000)]
    packed = compress_batch(plain, codec)
    assert [READERS[codec](ours, len(each)) for ours, each in zip(as_bytes(packed), plain, strict=True)] == plain
    assert as_bytes(decompress_batch(packed, codec)) == plain
