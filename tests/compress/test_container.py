"""NVIDIA's own formats, and the stored formats that are ours."""

import struct
import zlib

import numpy as np
import pytest

import baracuda as bc
from baracuda.bindings import nvcomp
from baracuda.compress import compress, compress_batch, decompress, decompress_batch
from baracuda.errors import FormatError, LimitError, UnavailableError, UnsupportedError
from tests.compress.peers import NVIDIAS, mixed, noise, text


def container(codec, chunks, size, kind=b"u", width=1, library=6000, version=1):
    """Written from the table in docs/compress.md."""
    parts = [struct.pack(f"<{len(chunks)}I", *map(len, chunks)), *chunks]
    body = b"".join(each + bytes(-len(each) % 16) for each in parts)
    fields = (version, 1 + NVIDIAS.index(codec), kind, width, library, 65536, size, 32 + len(body) + 4)
    covered = b"\x89BCZ" + struct.pack("<BBcBIIQQ", *fields) + body
    return covered + struct.pack("<I", zlib.crc32(covered))


@pytest.fixture
def cpu_gdeflate():
    try:
        nvcomp._cpu_library()
    except UnavailableError:
        pytest.skip("nvCOMP is not installed")


# As version 1 wrote them. These never change.
STORED_GDEFLATE = bytes.fromhex(
    "8942435a0101750100000000000001008403000000000000e400000000000000b00000000000000000000000000000004b02000089000000"
    "4500000089000000c9000000a500000029000000890000000a00000049000000a377030c0000000000000000000000000000000000000000"
    "0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"
    "0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"
    "9231ce4d"
)
STORED_ZSTD_CRC = b"\x28\xb5\x2f\xfd\x20\x03\x19\0\0abc" + bytes.fromhex("5b2a4d180800000042434331c2412435")


def test_stored_samples(place, cpu_gdeflate):
    if place != "kernels":  # which has no GDeflate
        assert decompress(STORED_GDEFLATE).get().tobytes() == b"baracuda " * 100
    assert decompress(STORED_ZSTD_CRC).get().tobytes() == b"abc"
    with pytest.raises(FormatError, match="checksum"):
        decompress(STORED_ZSTD_CRC.replace(b"abc", b"abd"))


def test_the_layout_is_as_documented(place, cpu_gdeflate):
    data, library = noise(65536 + 21), {"cpu": 0, "kernels": 6000, "cuda": nvcomp.version()}[place]
    expected = container("gdeflate", [data[:65536], data[65536:]], len(data), library=library)
    assert compress(data, "gdeflate").get().tobytes() == expected
    assert compress(b"", "gdeflate").get().tobytes() == container("gdeflate", [], 0, library=library)
    assert decompress(expected).get().tobytes() == data


@pytest.mark.parametrize("codec", NVIDIAS)
def test_every_kind_of_element(gpu_place, codec):
    dtypes = ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16")
    values = np.random.default_rng(0).integers(0, 9, 20_001).cumsum() // 700
    arrays = [values[:size].astype(dtype) for dtype in dtypes for size in (0, 1, 7, 20_001)]
    arrays += [np.frombuffer(mixed()[:-3], dtype) for dtype in ("u1", "i4", "f2", "f4")]
    packed = compress_batch([bc.asarray(each) for each in arrays], codec)
    assert [each.get().tobytes() for each in decompress_batch(packed)] == [each.tobytes() for each in arrays]
    assert packed[4 * dtypes.index("i4") + 3].size < 40_000
    odd = bc.asarray(values)[1:]
    assert np.array_equal(decompress(compress(odd, codec), dtype=odd.dtype).get(), values[1:])


def test_gdeflate_passes_between_the_cpu_and_a_gpu(gpu, cpu_gdeflate):
    for level in (None, 0, 1, 4, 9):
        for here, there in (("cpu", "cuda"), ("cuda", "cpu")):
            packed = compress(mixed(), "gdeflate", level=level, device=here)
            assert decompress(packed, device=there).get().tobytes() == mixed()


def test_gdeflate_on_the_cpu(cpu_gdeflate):
    packed = compress(mixed() * 3, "gdeflate", device="cpu")
    assert packed.size < 600_000
    assert decompress(packed).get().tobytes() == mixed() * 3
    with pytest.raises(FormatError, match="checksum"):
        decompress(STORED_GDEFLATE[:60] + b"\x55" + STORED_GDEFLATE[61:], device="cpu")


@pytest.mark.parametrize("codec", NVIDIAS[1:])
def test_the_cpu_says_what_it_lacks(codec):
    with pytest.raises(UnsupportedError, match="only on an NVIDIA GPU"):
        compress(text(99), codec, device="cpu")
    with pytest.raises(UnsupportedError, match=codec):
        decompress(container(codec, [b"abc"], 3), device="cpu")


def test_what_a_checksum_cannot_catch(place, cpu_gdeflate):
    with pytest.raises(FormatError, match="version 2"):
        decompress(container("gdeflate", [b"abc"], 3, version=2))
    with pytest.raises(LimitError):
        decompress(container("gdeflate", [b"abc"], 1 << 50))
    for chunks, size in (([b"abc"], 1 << 29), ([b"abcd"], 3), ([b"abc", b"d"], 3), ([b""], 3), ([b"abc"], 0)):
        with pytest.raises(FormatError, match="corrupt"):
            decompress(container("gdeflate", chunks, size))


def test_another_version_of_nvcomp_is_refused(gpu_place):
    with pytest.raises(UnavailableError, match="written by nvCOMP 4"):
        decompress(container("ans", [b"abc"], 3, library=4200))
    with pytest.raises(FormatError):
        decompress(container("ans", [b"abc"], 3), "bitcomp")
