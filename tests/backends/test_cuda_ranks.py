import numpy as np
import pytest

from baracuda import dtypes
from baracuda._backends.cuda import ranks
from baracuda._backends.ordering import ARGPARTITION, MAX_RANKS, PARTITION, SEARCH, SELECT, sortable
from baracuda._compiler.layout import intern
from tests.backends.test_cuda_sort import CompilingOnly, awkward
from tests.backends.test_cuda_sort import card as card
from tests.backends.test_cuda_sort import gpu as gpu
from tests.compare import assert_same
from tests.driver.support import needs_nvrtc
from tests.emulator import Emulator

ONE_BLOCK, SEVERAL_BLOCKS = (3, 9001), (2, 50_003)


def layout(shape, dtype):
    return intern(None, np.dtype(dtype), shape)


def run(gpu, procedure, out, inputs, *settings):
    """On a GPU, run twice: timing must not matter, nor what the first run left in the scratch memory."""
    task = procedure.on_cuda(gpu, out, *[layout(each.shape, each.dtype) for each in inputs], *settings)
    blocks = [gpu.allocate(max(size, 1)) for size in (out.nbytes, *[each.nbytes for each in inputs], task.scratch)]
    for block, each in zip(blocks[1:], inputs, strict=False):
        gpu.upload(block.ptr, np.ascontiguousarray(each))
    results = np.empty((1 if isinstance(gpu, Emulator) else 2, *out.shape), out.dtype)
    for result in results:
        gpu.clear(blocks[0].ptr, out.nbytes)
        task.run(*[block.ptr for block in blocks])
        gpu.synchronize()
        gpu.download(result, blocks[0].ptr)
    assert results[0].tobytes() == results[-1].tobytes()
    return results[0]


def check_select(gpu, data, wanted):
    found = run(gpu, SELECT, layout((len(data), wanted.shape[-1]), data.dtype), (data, wanted))
    with np.errstate(invalid="ignore"):
        expected = np.take_along_axis(np.sort(sortable(data)), np.broadcast_to(wanted, found.shape), 1)
        np.testing.assert_array_equal(sortable(found), expected)


def check_search(gpu, ordered, values, side, result=dtypes.INT64):
    out, compared = layout(values.shape, result), np.result_type(ordered, values)
    with np.errstate(invalid="ignore"):
        expected = [np.searchsorted(*pair, side) for pair in zip(ordered, values, strict=True)]
    assert_same(run(gpu, SEARCH, out, (ordered, values), compared, side), np.array(expected, result))


def some_ranks(length, shape):
    wanted = np.random.default_rng(1).integers(0, length, shape)
    wanted[..., :3] = [0, length - 1, length // 2]
    return wanted


@pytest.mark.parametrize("dtype", ["bool", "int64", "bfloat16", "float32", "float64"])
def test_select_in_each_order(gpu, dtype):
    for shape in ONE_BLOCK, SEVERAL_BLOCKS:
        check_select(gpu, awkward(np.dtype(dtype), shape), some_ranks(shape[1], (shape[0], 5)))


DISTRIBUTIONS = {
    "smooth": lambda rng, shape: rng.normal(size=shape),
    "constant": lambda rng, shape: np.full(shape, 2.5),
    "few": lambda rng, shape: rng.integers(-2, 3, shape) * 1.0,
    "close": lambda rng, shape: 1 + rng.integers(0, 300, shape) * 2.0**-52,
    # The candidates lie together, so that one block has no room for its share.
    "sorted": lambda rng, shape: np.sort(rng.random(shape)),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("shape", [(2, 1), ONE_BLOCK, SEVERAL_BLOCKS], ids=str)
def test_select_from_each_distribution(gpu, name, shape):
    data = DISTRIBUTIONS[name](np.random.default_rng(0), shape)
    check_select(gpu, data, np.array([shape[1] // 2]))
    check_select(gpu, data, some_ranks(shape[1], MAX_RANKS))


def test_select_keeps_the_sign_of_zero(gpu):
    data = np.float32([[-0.0] * 9, [0.0] * 9])
    assert_same(run(gpu, SELECT, layout((2, 1), np.float32), (data, np.array([4]))), data[:, :1])


@pytest.mark.parametrize(
    ("first", "second", "side"),
    [("f4", "f4", "left"), ("f2", "f2", "right"), ("c8", "c16", "right"), ("i1", "u4", "left")],
)
def test_search(gpu, first, second, side):
    for length in 1, 2, 3, 64, 777:
        ordered = np.sort(awkward(np.dtype(first), (1, length)), kind="stable")
        check_search(gpu, ordered, awkward(np.dtype(second), (1, 2100)), side)


def test_search_in_many_rows_with_wide_indices(gpu, monkeypatch):
    monkeypatch.setattr(ranks, "_NARROW_SIZE", 0)
    data = awkward(dtypes.INT32, (30, 250))
    check_search(gpu, np.sort(data[:, :200]), data[:, 150:], "right", dtypes.UINT8)


def check_argpartition(gpu, data, wanted):
    indices = run(gpu, ARGPARTITION, layout(data.shape, dtypes.INT64), (data, wanted))
    assert (np.sort(indices) == np.arange(data.shape[1])).all()
    found, ordered = np.take_along_axis(data, indices, 1), np.sort(data)
    np.testing.assert_array_equal(found[:, wanted], ordered[:, wanted])
    for part, expected in zip(np.split(found, wanted, 1), np.split(ordered, wanted, 1), strict=True):
        np.testing.assert_array_equal(np.sort(part), expected)


def test_partitions(gpu):
    data = awkward(dtypes.FLOAT32, ONE_BLOCK)
    check_argpartition(gpu, data, np.sort(some_ranks(data.shape[1], MAX_RANKS)))
    short = data[:, :9]
    found = run(gpu, PARTITION, layout(short.shape, short.dtype), (short, np.array([4])))
    np.testing.assert_array_equal(found, np.sort(short))


@pytest.mark.parametrize(("arch", "dtype"), [("sm_75", "float16"), ("sm_90", "float64"), ("sm_120", "int32")])
@needs_nvrtc
def test_nvrtc_compiles_every_kernel(arch, dtype):
    gpu, data = CompilingOnly(arch), layout((2, 1 << 20), dtype)
    ranks.plan_select(gpu, data, layout((3,), dtypes.INT64))
    ranks.plan_search(gpu, layout(data.shape, dtypes.UINT8), data, data, data.dtype, "graded")
    ranks.plan_search(gpu, layout(data.shape, dtypes.INT64), layout((9,), bool), data, dtypes.COMPLEX128, "right")
    assert len(gpu.images) == 3
    assert all(gpu.images)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [dtypes.FLOAT32, dtypes.FLOAT64], ids=str)
@pytest.mark.parametrize("shape", [(1, 10_000_019), (37, 100_003), (900, 9000)], ids=str)
def test_enough_work_for_blocks_to_overlap(card, shape, dtype):
    for data in awkward(dtype, shape), np.random.default_rng(0).normal(size=shape).astype(dtype):
        check_select(card, data, some_ranks(shape[1], (shape[0], 7)))
    check_argpartition(card, data, np.array([10, shape[1] // 2]))
