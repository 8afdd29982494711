"""Data that is cut short, corrupt or too large gives a typed error, and the next call works."""

import struct
import tracemalloc
import zlib

import numpy as np
import pytest

import baracuda as bc
from baracuda.compress import _calls, _cpu, compress, decompress, decompress_batch
from baracuda.errors import FormatError, LimitError
from tests.compress.peers import NVIDIAS, STANDARD, WRITERS, flushed, lz4, noise, streamed_zstd, text, zstandard

DATA = text(1500) + noise(40) + bytes(300)
UNCHECKED = ("lz4_block", "snappy", "deflate")  # these have no room for a checksum


def outcome(packed, codec, **options):
    try:
        return decompress(packed, codec, **options).get().tobytes()
    except (FormatError, LimitError):
        return None


def flips(packed, count, seed=0):
    """Each of the first and last bytes, and then others, with one bit changed."""
    generator = np.random.default_rng(seed)
    for at in [*range(16), *range(-8, 0), *generator.integers(0, len(packed), count)]:
        changed = bytearray(packed)
        changed[at] ^= 1 << generator.integers(8)
        yield bytes(changed)


def written(place, codec):
    if codec in NVIDIAS and place == "cpu":
        pytest.skip("for a GPU")
    return compress(DATA, codec).get().tobytes()


@pytest.mark.parametrize("codec", STANDARD + NVIDIAS)
def test_cut_short(place, codec):
    packed = written(place, codec)
    for length in (*range(1, 10), 11, 15, 19, 33, len(packed) // 2, *range(len(packed) - 9, len(packed))):
        if codec == "lz4_block":  # which may end after any run of literals
            assert DATA.startswith(outcome(packed[:length], codec) or b"")
        else:
            with pytest.raises(FormatError, match=f"as {codec}"):
                decompress(packed[:length], codec)
    assert outcome(packed, codec) == DATA


@pytest.mark.parametrize("codec", [each for each in STANDARD + NVIDIAS if each not in UNCHECKED])
def test_a_changed_bit_never_changes_what_we_wrote(place, codec):
    packed = written(place, codec)
    outcomes = [outcome(each, codec) for each in flips(packed, 20)]
    assert set(outcomes) <= {None, DATA} and outcomes.count(None) > 30
    assert outcome(packed, codec) == DATA


FOREIGN = {
    **{name: (name, WRITERS[name](DATA)) for name in ("lz4", "zstd", *UNCHECKED)},
    "zstd-blocks": ("zstd", streamed_zstd(text(4000), 800, level=19)),
    "deflate-flushed": ("deflate", flushed(DATA, 500, zlib.Z_FULL_FLUSH, -15)),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_without_a_checksum_the_gpu_refuses_all_that_the_cpu_does(gpu_place, name):
    codec, packed = FOREIGN[name]
    refused = 0
    for each in flips(packed, 400 if gpu_place == "cuda" else 60):
        ours = outcome(each, codec)
        refused += ours is None
        assert ours in (None, outcome(each, codec, device="cpu"))
    assert refused > 5


@pytest.mark.parametrize("codec", STANDARD + NVIDIAS)
def test_other_data(place, codec):
    packed = written(place, codec)
    for wrong in (b"\xff" * 300, packed + b"\xf7more", *([b""] * (codec != "snappy_framed"))):
        with pytest.raises(FormatError):
            decompress(wrong, codec)
    with pytest.raises(FormatError, match="buffer 2 of the batch"):
        decompress_batch([packed, packed, b"\xff" * 300, packed], codec)


def test_stated_checksums_are_verified(place):
    long = compress(text(70_000) * 16, "zstd").get().tobytes()
    hashed = zstandard.ZstdCompressor(write_checksum=True).compress(DATA)
    cases = [
        (each, -1) for each in (long, hashed, lz4.frame.compress(DATA, content_checksum=True), zlib.compress(DATA))
    ]
    cases += [(WRITERS["gzip"](DATA), -5), (WRITERS["snappy_framed"](DATA), 14)]
    cases += [(lz4.frame.compress(DATA, block_checksum=True), -5), (lz4.frame.compress(DATA), 14)]
    for packed, at in cases:
        changed = bytearray(packed)
        changed[at] ^= 1
        with pytest.raises(FormatError, match="checksum"):
            decompress(changed)


def test_a_dictionary_is_refused_by_name(place):
    writer = zlib.compressobj(zdict=DATA)
    frame = b"\x28\xb5\x2f\xfd\x21\x07\x00\x01\x00\x00"
    for packed in (writer.compress(DATA) + writer.flush(), frame):
        with pytest.raises(FormatError, match="dictionary"):
            decompress(packed)


def test_an_unknown_format_asks_for_the_codec(place):
    with pytest.raises(FormatError, match="name the codec"):
        decompress(WRITERS["snappy"](DATA))


@pytest.mark.parametrize("codec", STANDARD)
def test_the_limit(place, codec):
    packed = WRITERS[codec](bytes(300_000))
    assert decompress(packed, codec, max_bytes=300_000).size == 300_000
    for limit in (0, 299_999):
        with pytest.raises(LimitError, match="max_bytes="):
            decompress(packed, codec, max_bytes=limit)
    with pytest.raises(LimitError, match="limit is 500,000"):
        decompress_batch([packed, packed], codec, max_bytes=500_000)


def test_an_absurd_size_is_refused_before_anything_is_allocated(place):
    frames = [b"\x28\xb5\x2f\xfd\xc0\x38" + struct.pack("<Q", size) + b"\x01\0\0" for size in (1 << 40, 1 << 63)]
    writer = lz4.frame.LZ4FrameCompressor()
    claims = [("zstd", each) for each in frames] + [("lz4", writer.begin(1 << 40) + bytes(4))]
    with bc.profile() as profile:
        for codec, packed in (*claims, ("snappy", b"\xff\xff\xff\xff\x0f\0a")):
            with pytest.raises(LimitError, match="1,073,741,824"):
                decompress(packed, codec)
    assert profile.peak_bytes < 1 << 20


def test_a_bomb_that_states_no_size(place):
    run = struct.pack("<I", 1 << 20 | 2)[:3] + b"a"  # 128 KiB of one letter
    with pytest.raises(LimitError):
        decompress(b"\x28\xb5\x2f\xfd\x00\x38" + run * 2000 + b"\x01\0\0", max_bytes=1 << 20)
    with pytest.raises(LimitError):
        decompress(b"\x1fa\x01\0" + b"\xff" * 20_000 + b"\0\x50aaaaa", "lz4_block", max_bytes=1 << 20)
    with pytest.raises(LimitError):  # the most that a block can make without a 255, and one byte too many
        decompress(b"\x10a\x01\0" + b"\x0f\x01\0\xfe" * 500 + b"\x50aaaaa", "lz4_block", max_bytes=273 * 500 + 9)


@pytest.mark.parametrize("codec", ["zstd", "gzip", "lz4"])
def test_the_cpu_keeps_little_of_a_bomb(codec, monkeypatch):
    monkeypatch.setattr(_calls, "_USUAL_SIZE", 0)
    monkeypatch.setattr(_calls, "_USUAL_RATIO", 8)
    monkeypatch.setattr(_cpu, "_STEP", 1 << 16)
    member, size = WRITERS[codec](bytes(1 << 17)), 1 << 22
    bomb = member * 32
    decompress(member, device="cpu")  # so that what a first call imports is not counted
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match=f"limit is {size - 1:,}"):
            decompress(bomb, max_bytes=size - 1, device="cpu")
        assert tracemalloc.get_traced_memory()[1] < size / 4
    finally:
        tracemalloc.stop()
    assert decompress(bomb, max_bytes=size, device="cpu").get().tobytes() == bytes(size)
    with pytest.raises(FormatError, match="buffer 1 of the batch"):
        decompress_batch([member * 16, b"\xff" * 9 + member], codec, max_bytes=size, device="cpu")


def test_the_cpu_believes_the_size_that_ends_a_gzip_bomb(monkeypatch):
    monkeypatch.setattr(_calls, "_USUAL_SIZE", 0)
    monkeypatch.setattr(_cpu, "_STEP", 1 << 16)
    claim = struct.pack("<I", 4_000_000_000)
    with pytest.raises(LimitError, match="4,000,000,000 bytes"):
        decompress(WRITERS["gzip"](bytes(1 << 18))[:-4] + claim, max_bytes=1 << 17, device="cpu")
    with pytest.raises(FormatError):
        decompress(WRITERS["gzip"](noise(2000))[:1000] + claim, max_bytes=1 << 17, device="cpu")
