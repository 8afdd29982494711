import ctypes

import numpy as np
import pytest

from baracuda import dtypes
from baracuda._backends.cpu import toolchain
from baracuda._backends.cuda import sort
from baracuda._driver import nvrtc
from baracuda.errors import UnavailableError
from tests.compare import DTYPES
from tests.emulator import Emulator

BOTH_RESULTS = pytest.mark.parametrize("indices", [False, True], ids=["values", "indices"])
MARGIN = 64


@pytest.fixture(scope="module")
def card():
    from baracuda._backends.cuda.card import Card

    card = Card(0)
    card.activate()
    return card


@pytest.fixture(params=["emulator", pytest.param("card", marks=pytest.mark.gpu)])
def gpu(request):
    if request.param == "card":
        return request.getfixturevalue("card")
    if toolchain.find_compiler() is None:
        pytest.skip("needs a C++ compiler")
    return Emulator()


def awkward(dtype, shape):
    """Random bits, of which half are replaced by a few special values, so that there are many ties."""
    rng = np.random.default_rng(7)
    size, kind = int(np.prod(shape)), dtypes.kind(dtype)
    if kind == "b":
        return rng.random(shape) < 0.5
    if kind == "c":
        return awkward(np.dtype(f"f{dtype.itemsize // 2}"), (2 * size,)).view(dtype).reshape(shape)
    word = np.dtype(f"u{dtype.itemsize}")
    ones = np.iinfo(word).max
    special = np.array([0, 1, ones, ones >> 1, (ones >> 1) + 1], word)
    if kind == "f":
        infinities = np.array([np.inf, -np.inf], dtype).view(word)
        special = np.concatenate([special, infinities - 1, infinities, infinities + 1])
    bits = rng.integers(0, ones, size, word, endpoint=True)
    return np.where(rng.random(size) < 0.5, rng.choice(special, size), bits).view(dtype).reshape(shape)


def sort_on(gpu, data, indices):
    """Sort with both arrays one element off their blocks' alignment, and check that nothing else is written."""
    task = sort.plan_sort(gpu, data.dtype, *data.shape, indices)
    result = np.full(data.size + 1 + MARGIN, 1, np.int64 if indices else data.dtype)
    source, out = gpu.allocate(data.nbytes + data.itemsize), gpu.allocate(result.nbytes)
    scratch = gpu.allocate(max(task.scratch, 1))
    gpu.upload(source.ptr + data.itemsize, data)
    gpu.upload(out.ptr, result)
    task.run(out.ptr + result.itemsize, source.ptr + data.itemsize, scratch.ptr)
    gpu.synchronize()
    after = np.empty_like(data)
    gpu.download(after, source.ptr + data.itemsize)
    gpu.download(result, out.ptr)
    assert np.array_equal(after.view(np.uint8), data.view(np.uint8))
    assert result[0] == 1 and (result[-MARGIN:] == 1).all()
    return result[1:-MARGIN].reshape(data.shape)


def check(gpu, data, indices):
    with np.errstate(invalid="ignore"):
        comparable = data.astype(np.float32) if data.dtype == dtypes.BFLOAT16 else data  # its own sort ignores NaN
    order = np.argsort(comparable, axis=1, kind="stable")
    expected = order if indices else np.take_along_axis(data, order, axis=1)
    assert np.array_equal(sort_on(gpu, data, indices).view(np.uint8), expected.view(np.uint8)), data.shape


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(gpu, dtype):
    # Each case costs a compile, and a dtype's order is the same code for values as for indices.
    check(gpu, awkward(dtype, (70, 19)), indices=True)
    check(gpu, awkward(dtype, (5, 700)), indices=False)
    check(gpu, awkward(dtype, (1, 11_000)), indices=dtypes.kind(dtype) != "i")


@BOTH_RESULTS
@pytest.mark.parametrize("length", [1, 2, 31, 48, 49, 511, 512, 513, 4096, 4097, 8192, 8193, 14_336, 14_337, 26_000])
def test_lengths_around_each_boundary(gpu, length, indices):
    for rows in (1, 20_000 // length + 3):
        check(gpu, awkward(dtypes.FLOAT32, (rows, length)), indices)


def test_as_many_rows_as_a_block_can_hold(gpu):
    check(gpu, awkward(np.dtype(np.uint8), (300 * gpu.multiprocessors, 33)), indices=False)


@BOTH_RESULTS
@pytest.mark.parametrize("varying", [0, 0xFF, 0x100, 0x3FF, 0xFF0000FF, 0xFFFFFF00], ids=hex)
def test_constant_digits_are_skipped_correctly(gpu, varying, indices):
    for shape in ((6, 300), (2, 11_000)):
        noise = np.random.default_rng(1).integers(0, 1 << 32, shape, np.uint32)
        check(gpu, (noise & np.uint32(varying) ^ np.uint32(0x12345678)).view(np.int32), indices)


@BOTH_RESULTS
def test_a_digit_that_varies_in_one_element_of_one_row(gpu, indices):
    data = np.arange(3, dtype=np.int32).repeat(9000).reshape(3, -1)
    data[2, -1] = 2 - (1 << 31)
    check(gpu, data, indices)


@BOTH_RESULTS
@pytest.mark.parametrize("dtype", [dtypes.FLOAT32, dtypes.COMPLEX128], ids=str)
def test_64_bit_positions(gpu, dtype, indices, monkeypatch):
    monkeypatch.setattr(sort, "_NARROW_LENGTH", 0)
    check(gpu, awkward(dtype, (2, 11_000)), indices)


LOOK_BACK = """
#include "sort_long.cuh"
struct Arguments { unsigned* words; unsigned long long tile, passes_done; };
extern "C" __global__ void run(Arguments job) {
    const sorting::Status<unsigned> status = {job.words + job.tile, 1, unsigned(job.passes_done)};
    job.words[job.tile] = status.look_back<4>(job.tile);
}
"""


@pytest.mark.parametrize("passes_done", [0, 1, 2])
@pytest.mark.parametrize("finished", [1, 2, 6, 7, 10])
def test_looking_back_past_unfinished_tiles(gpu, finished, passes_done):
    """Emulated blocks run in turn, so no whole sort gets there."""
    counts = np.arange(1, 12)
    words = np.where(np.arange(11) < finished, counts.cumsum() + (2 << 30), counts + (1 << 30))
    words = (words + (passes_done << 31)).astype(np.uint32)
    block = gpu.allocate(words.nbytes)
    gpu.upload(block.ptr, words)
    gpu.launcher(gpu.build([LOOK_BACK])[0], 1, 1, (ctypes.c_uint64 * 3)(block.ptr, 10, passes_done))()
    gpu.download(words, block.ptr)
    assert words[10] == counts[:10].sum()


class CompilingOnly:
    multiprocessors = 1

    def __init__(self, arch):
        self.arch = arch
        self.images = []

    def build(self, sources):
        self.images += nvrtc.compile_many(sources, self.arch)
        return sources

    def launcher(self, *_):
        return None


@pytest.mark.parametrize(
    ("arch", "dtype", "indices", "longest"),
    [
        ("sm_75", "float16", True, 1 << 20),
        ("sm_90", "float32", False, 1 << 20),
        ("sm_90", "complex128", True, 1 << 33),
        ("sm_120", "int64", False, 1 << 20),
    ],
)
def test_nvrtc_compiles_every_kernel(arch, dtype, indices, longest):
    try:
        nvrtc.version()
    except UnavailableError:
        pytest.skip("needs NVRTC")
    gpu = CompilingOnly(arch)
    for length in (5, 1000, longest):
        sort.plan_sort(gpu, np.dtype(dtype), 1, length, indices)
    assert len(gpu.images) == 5
    assert all(gpu.images)


@pytest.mark.gpu
@BOTH_RESULTS
@pytest.mark.parametrize("dtype", [dtypes.FLOAT32, dtypes.INT64], ids=str)
@pytest.mark.parametrize("shape", [(1, 5_000_011), (37, 100_003), (400, 9000), (3000, 1000), (1_000_003, 3)], ids=str)
def test_enough_work_for_blocks_to_overlap(card, shape, dtype, indices):
    check(card, awkward(dtype, shape), indices)


@pytest.mark.gpu
def test_more_elements_than_an_int_can_count(card):
    piece = awkward(np.dtype(np.uint8), (1 << 24,))
    repeats = 130
    length = repeats * piece.size
    if card.total_memory < 4 * length:
        pytest.skip("needs more memory")
    task = sort.plan_sort(card, piece.dtype, 1, length, False)
    source, out, scratch = card.allocate(length), card.allocate(length), card.allocate(task.scratch)
    for repeat in range(repeats):
        card.upload(source.ptr + repeat * piece.size, piece)
    task.run(out.ptr, source.ptr, scratch.ptr)
    ends = np.bincount(piece).cumsum() * repeats
    pair = np.empty(2, np.uint8)
    for value, end in enumerate(ends[:-1].tolist()):
        card.download(pair, out.ptr + end - 1)
        assert pair.tolist() == [value, value + 1]
