import gc
import itertools

import numpy as np
import pytest

from baracuda import cuda
from baracuda._driver import device, memory
from baracuda._driver.stream import Stream
from baracuda.errors import OutOfMemoryError
from tests.cuda.slow import held
from tests.driver.support import reports

MIB = 1 << 20


def test_rounding_is_aligned_and_wastes_little():
    for nbytes in [0, 1, 256, 257, MIB, MIB + 1, *(int(2**x) for x in np.random.default_rng(0).uniform(0, 40, 2000))]:
        size = memory.rounded(nbytes)
        assert size % memory.ALIGNMENT == 0
        assert memory.rounded(size) == size
        assert 0 <= size - nbytes <= max(nbytes // 8, 256 if nbytes <= MIB else 2 * MIB)


def test_there_are_few_small_sizes():
    assert len({memory.rounded(nbytes) for nbytes in range(1, MIB, 97)}) <= 80


@pytest.fixture
def context():
    context = device.get_context(0)
    gc.collect()
    context.activate()
    context.pool.release()
    return context


@pytest.mark.gpu
@pytest.mark.parametrize("nbytes", [0, 1, 1000, MIB, 5 * MIB])
def test_a_dropped_block_is_reused_and_reported(context, nbytes):
    with reports("memory") as amounts:
        ptr = context.pool.allocate(nbytes, context.legacy).ptr
    assert amounts == [nbytes, -nbytes]
    assert ptr % 256 == 0
    assert context.pool.allocate(nbytes, context.legacy).ptr == ptr


@pytest.mark.gpu
def test_small_blocks_share_slabs_without_overlap_and_survive_a_release(context):
    pool = context.pool
    before = pool.reserved_bytes
    sizes = np.random.default_rng(0).integers(1, 4000, 5000).tolist()
    blocks = [pool.allocate(nbytes, context.legacy) for nbytes in sizes]
    assert pool.reserved_bytes - before <= 4 * memory.SLAB_BYTES

    del blocks[::2]
    pool.release()
    blocks += [pool.allocate(nbytes, context.legacy) for nbytes in sizes]
    spans = sorted((block.ptr, block.ptr + block.nbytes) for block in blocks)
    assert all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))

    blocks.clear()
    pool.release()
    assert pool.reserved_bytes == before


@pytest.mark.gpu
def test_the_cache_is_bounded_while_sizes_keep_changing(context, monkeypatch):
    pool = context.pool
    limit = pool.cached_bytes() + 64 * MIB
    monkeypatch.setattr(pool, "cache_limit", limit)
    for nbytes in range(1000, 50 * MIB, 100_003):
        block = pool.allocate(nbytes, context.legacy)
        assert pool.cached_bytes() <= limit + memory.SLAB_BYTES
        del block


@pytest.mark.gpu
def test_a_busy_stream_keeps_its_blocks_until_it_closes(context):
    pool = context.pool
    stream = Stream.create(context)
    live = pool.allocate(7 * MIB, stream)
    addresses = {live.ptr, pool.allocate(7 * MIB, stream).ptr}
    with held(cuda.Stream.wrap(stream.raw)):
        other = pool.allocate(7 * MIB, context.legacy)
    assert other.ptr not in addresses

    stream.close()
    del live
    again = [pool.allocate(7 * MIB, context.legacy) for _ in range(2)]
    assert {block.ptr for block in again} == addresses


@pytest.mark.gpu
def test_exhaustion_collects_garbage_before_it_raises(context):
    pool = context.pool
    free, total = context.memory_info()
    nbytes = free * 6 // 10
    gc.disable()
    try:
        cycle = [pool.allocate(nbytes, context.legacy)]
        cycle.append(cycle)
        del cycle
        block = pool.allocate(nbytes, context.legacy)
    finally:
        gc.enable()
    for too_much in (nbytes, total + 1, 1 << 70):
        with pytest.raises(OutOfMemoryError, match=r"cannot allocate .* GiB on cuda:0: .* are free"):
            pool.allocate(too_much, context.legacy)
    del block
    gc.collect()
    pool.release()
    assert pool.reserved_bytes < nbytes
