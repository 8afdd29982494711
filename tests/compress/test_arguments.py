"""What the functions take and give, and their order with other work."""

import sys
import zlib

import numpy as np
import pytest

import baracuda as bc
from baracuda.compress import compress, compress_batch, crc32, crc32_batch, decompress, decompress_batch
from baracuda.errors import ArgumentError, ArgumentTypeError, CaptureError, ShapeError, UnavailableError
from tests.compress.peers import noise, text

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def test_arrays_are_taken_in_c_order(place):
    views = [VALUES, VALUES.T, VALUES[:, ::-1, 1], VALUES[0, 0, :1].reshape(()), VALUES[:0], VALUES > 5]
    ours = bc.asarray(VALUES)
    arrays = [ours, ours.T, ours[:, ::-1, 1], ours[0, 0, 0], ours[:0], ours > 5]
    others = [VALUES.astype(">f8"), np.array(["text"]), np.array([("a", 1)], "S3,i4"), np.array([1], "M8[s]")]
    packed = compress_batch([*views, *arrays, *others, ours[ours > 5], [1, 2], np.int16(3)], "zlib")
    expected = [*views, *views, *others, VALUES[VALUES > 5], np.array([1, 2]), np.int16(3)]
    assert [zlib.decompress(each.get()) for each in packed] == [each.tobytes() for each in expected]
    assert {(each.dtype, each.ndim, each.device) for each in packed} == {(np.dtype("u1"), 1, ours.device)}


def test_anything_like_bytes(place):
    packed = zlib.compress(b"abc")
    spread = memoryview(np.repeat(np.frombuffer(packed, np.uint8), 2).tobytes())[::2]
    results = decompress_batch([packed, bytearray(packed), memoryview(packed), spread, np.frombuffer(packed, np.int8)])
    assert [each.get().tobytes() for each in results] == [b"abc"] * 5
    assert compress_batch([]) == decompress_batch(iter([])) == []


def test_dtype_and_shape(place):
    packed = compress(VALUES)
    for shape in ((2, 3, 4), (-1, 4), 24, None):
        result = decompress(packed, dtype=np.float32, shape=shape)
        np.testing.assert_array_equal(result.get(), VALUES.reshape(shape or -1), strict=True)
    rows = decompress_batch(compress_batch(bc.asarray(VALUES)), dtype="f4", shape=(3, 4))
    rows[0] += 1
    np.testing.assert_array_equal(bc.stack(rows).get(), VALUES + np.float32([1, 0])[:, None, None])
    assert decompress(compress(b"\0\1\7"), dtype=bool).get().tobytes() == b"\0\1\1"
    assert decompress(compress(b""), dtype="f8", shape=(0, 3)).shape == (0, 3)
    for options in ({"shape": (5, 5)}, {"shape": (-1, 7)}, {"shape": (-1, 0)}, {"shape": (-1, -1)}, {"shape": -2}):
        with pytest.raises(ShapeError):
            decompress(packed, **options)
    with pytest.raises(ShapeError, match="3 bytes, which are not whole elements of int16"):
        decompress(compress(b"abc"), dtype="i2")


def test_crc32(place):
    data = [b"", b"a", text(999), noise(70_001)]
    assert crc32_batch(data).get().tolist() == [zlib.crc32(each) for each in data]
    assert crc32_batch([]).dtype == crc32(b"").dtype == np.uint32
    assert crc32(bc.asarray(VALUES).T) == zlib.crc32(VALUES.T.tobytes())
    assert crc32(data[3], crc32(data[2])) == zlib.crc32(data[2] + data[3])
    assert crc32(b"", 77) == 77


def test_crc32_of_long_and_short_buffers_together(gpu):
    data = [b"a", noise(5_000_001), b"", text(999), noise(9_000_000)]
    assert crc32_batch(data).get().tolist() == [zlib.crc32(each) for each in data]


def test_pending_work_comes_first_and_later_writes_change_nothing(place):
    x = bc.arange(1000) * 2
    x[::2] += 1
    expected = (np.arange(1000) * 2 + (np.arange(1000) + 1) % 2).tobytes()
    packed, crc = compress(x, "lz4"), crc32(x)
    x[:] = 0
    result = decompress(packed)
    packed[:] = 0
    assert result.get().tobytes() == expected and crc == zlib.crc32(expected)


def test_on_the_current_stream(gpu):
    first, second = bc.cuda.Stream(), bc.cuda.Stream()
    with first:
        x = bc.arange(1 << 24) // 5
        for _ in range(20):
            x = bc.sort(x)
    with second:
        packed = compress(x, "lz4")
    with first:
        assert bool((decompress(packed, dtype=x.dtype) == bc.arange(1 << 24) // 5).all())


def test_a_graph_cannot_hold_it(gpu):
    x = bc.arange(100)
    with pytest.raises(CaptureError), bc.cuda.Graph().capture():
        compress(x)
    assert decompress(compress(x), dtype=x.dtype).tolist() == list(range(100))


def test_launches_and_transfers_do_not_grow_with_the_batch(gpu_place):
    arrays = [bc.asarray(np.frombuffer(text(70_000, seed % 3), np.uint8)) for seed in range(8)]
    counts = []
    for batch in (arrays[:2], arrays):
        with bc.profile() as profile:
            decompress_batch(compress_batch(batch, "gzip"), "gzip")
        counts.append((profile.launches, profile.transfers, profile.waits))
    assert counts[0] == counts[1] and profile.waits


def test_bad_arguments():
    for call, error, message in (
        (lambda: compress(b"", "brotli"), ArgumentError, "one of lz4"),
        (lambda: compress(b"", 6), ArgumentTypeError, "one of lz4"),
        (lambda: compress("text"), ArgumentTypeError, "not str"),
        (lambda: compress(np.array([None])), TypeError, "object"),
        (lambda: compress(b"", "gzip", level=10), ArgumentError, "from -1 to 9"),
        (lambda: compress(b"", "gzip", level=1.5), TypeError, "integer"),
        (lambda: compress(b"", "snappy", level=1), ArgumentError, "no levels"),
        (lambda: compress_batch(b"abc"), ArgumentTypeError, "a list"),
        (lambda: decompress(b"", max_bytes=-1), ArgumentError, "negative"),
        (lambda: compress(bc.empty(1 << 31, "u1", device="cpu"), "lz4_block"), ArgumentError, "use lz4"),
    ):
        with pytest.raises(error, match=message):
            call()


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "zstandard", None)
    with pytest.raises(UnavailableError, match="pip install zstandard"):
        compress(b"", "zstd", device="cpu")
    assert zlib.decompress(compress(b"a", "ZLIB", device="cpu").get()) == b"a"
