"""Shared memory, barriers, warps and atomics."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import lang
from baracuda.errors import DeadlockError
from tests.lang.support import translate

TILE = 8


@bc.kernel
def matmul(a, b, c):
    left, right = lang.shared_array((TILE, TILE), a.dtype), lang.shared_array((TILE, TILE), b.dtype)
    (column, row), x, y = lang.grid(2), lang.thread_index(0), lang.thread_index(1)
    total = 0
    for start in range(0, a.shape[1], TILE):
        left[y, x] = a[row, start + x] if row < a.shape[0] and start + x < a.shape[1] else 0
        right[y, x] = b[start + y, column] if start + y < b.shape[0] and column < b.shape[1] else 0
        lang.barrier()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        lang.barrier()
    if row < c.shape[0] and column < c.shape[1]:
        c[row, column] = total


def test_tiled_matmul(kernel_device):
    a, b = (
        np.random.default_rng(n).integers(-9, 9, shape).astype(np.float32)
        for n, shape in enumerate([(19, 21), (21, 13)])
    )
    c = bc.zeros((19, 13), np.float32)
    matmul.launch((13, 19), block=(TILE, TILE))(bc.asarray(a), bc.asarray(b), c)
    np.testing.assert_array_equal(c.get(), a @ b)


def test_dynamic_shared_memory_and_counting_barriers(kernel_device):
    @bc.kernel
    def reverse(x, facts):
        t, size = lang.thread_index(), lang.block_size()
        kept = lang.dynamic_shared_array(x.dtype, (2, size), offset=8)
        kept[1, t] = x[lang.global_index()]
        positive = lang.barrier_count(kept[1, t] > 0)
        x[lang.global_index()] = kept[1, -1 - t]
        some, every = lang.barrier_any(t == 5), lang.barrier_all(t < size - 1)
        if t == 0:
            facts[lang.block_index()] = positive, some, every, len(lang.dynamic_shared_array(x.dtype))

    x, facts = bc.arange(-10, 70, dtype=np.int32), bc.zeros((2, 4), np.int32)
    reverse[2, 40, None, 328](x, facts)
    np.testing.assert_array_equal(x.get(), np.arange(-10, 70).reshape(2, 40)[:, ::-1].ravel())
    assert facts.tolist() == [[29, 1, 0, 82], [40, 1, 0, 82]]
    with pytest.raises(IndexError, match="does not fit in shared_memory"):
        reverse[2, 40, None, 324](x, facts)
        bc.synchronize()


def test_warps(kernel_device):
    @bc.kernel
    def exchange(out):
        t, lane = lang.thread_rank(), lang.lane_index()
        value = np.int32(t * t % 37)
        out[0, t], out[1, t] = lang.shuffle((value, t), 3)
        out[2, t] = lang.shuffle_up(value, 2)
        out[3, t] = lang.shuffle_xor(np.float32(value), 5)
        out[4, t] = lang.ballot(value % 2) >> 8
        out[5, t] = lang.warp_any(value == 36) + 2 * lang.warp_all(t < 40) + 4 * lang.warp_index()
        out[6, t] = lang.warp_sum(value) + 1000 * lang.warp_sum(value > 9)
        out[7, t] = lang.warp_reduce((value, t), max)[1] + 100 * lang.warp_min(value + 1)
        lang.sync_warp()
        if lane % 2:
            out[8, t] = lang.warp_max(value, mask=0xAAAAAAAA)
        if t < 32:
            out[9, t] = lang.shuffle_down(value, 30)

    out = bc.zeros((10, 48), np.int32)
    exchange[1, (8, 6)](out)
    wanted = np.zeros((10, 48), np.int32)
    for number, first in enumerate((0, 32)):
        t = np.arange(first, min(first + 32, 48))
        value, lane = t * t % 37, t - first
        wanted[0, t], wanted[1, t] = value[3], t[3]
        wanted[2, t], wanted[3, t] = value[np.where(lane < 2, lane, lane - 2)], value[lane ^ 5]
        wanted[4, t] = (value % 2 << lane).sum() >> 8
        wanted[5, t] = (value == 36).any() + 2 * (t < 40).all() + 4 * number
        wanted[6, t] = value.sum() + 1000 * (value > 9).sum()
        wanted[7, t] = max(zip(value, t, strict=True))[1] + 100 * (value.min() + 1)
        wanted[8, t[1::2]] = value[1::2].max()
    wanted[9, :32] = np.r_[30, 31, 2:32] ** 2 % 37
    np.testing.assert_array_equal(out.get(), wanted)


@bc.kernel
def contend(tickets, *targets):
    i = lang.global_index()
    tickets[lang.atomic_add(targets[0], 7, 1)] += 1
    for x in targets:
        lang.atomic_add(x, 0, i % 2)
        lang.atomic_sub(x, 1, i % 4 == 0)
        lang.atomic_max(x, 2, i % 100)
        lang.atomic_min(x, -6, i % 100 + 3)
        if lang.atomic_cas(x, 4, 0, 9) == 0:
            lang.atomic_store(x, 8, lang.atomic_exchange(x, 5, 6) + lang.atomic_load(x, 4))
        if np.issubdtype(x.dtype, np.integer):
            lang.atomic_or(x, 6, 1 << i % 3)
            lang.atomic_and(x, 3, 127)
            lang.atomic_xor(x, 5, 0)


def check_atomics(*dtypes):
    start = [0, 256, 0, 50, 0, 2, 0, 0, 0]
    tickets, targets = bc.zeros(512, np.int32), [bc.asarray(np.array(start, dtype)) for dtype in dtypes]
    contend[8, 64](tickets, *targets)
    assert tickets.tolist() == [1] * 512
    for x in targets:
        assert x.tolist() == [256, 128, 99, 3, 9, 6, 7 * (x.dtype.kind in "iu"), 512 * (x is targets[0]), 11], x.dtype


def test_atomics(kernel_device):
    check_atomics(np.int32, np.uint32, np.float32)


def test_atomics_of_other_widths(full_device):
    check_atomics(np.int64, np.uint64, np.float64, np.int16, np.float16, bc.bfloat16)


@bc.kernel
def wait_for(flag, setter, total):
    if lang.global_index() == setter:
        lang.atomic_store(flag, 0, 1)
    while lang.atomic_load(flag, 0) == 0:
        pass
    while lang.atomic_cas(flag, 1, 0, 1) != 0:
        pass
    lang.fence()
    lang.atomic_store(total, 0, lang.atomic_load(total, 0) + 1)
    lang.fence()
    lang.atomic_store(flag, 1, 0)


def test_threads_can_wait_for_each_other(full_device):
    total = bc.zeros(1, np.int32)
    wait_for[3, 64](bc.zeros(2, np.int32), 40, total)
    assert total.tolist() == [192]


def test_waiting_for_nobody_is_an_error(on_cpu):
    with pytest.raises(DeadlockError, match="no running thread"):
        wait_for[3, 64](bc.zeros(2, np.int32), -1, bc.zeros(1, np.int32))


def test_a_divergent_barrier_is_an_error(on_cpu):
    @bc.kernel
    def diverge(how, out):
        t = lang.thread_index()
        if how == 0 and t >= 48:
            return
        if how == 1 and t % 2:
            lang.syncthreads()
        elif how == 2 and t % 2:
            lang.sync_warp()
        else:
            out[0] = lang.barrier_count(True)

    out = bc.zeros(1, int)
    with pytest.raises(DeadlockError, match=r"(?s)different barriers.*barrier_count.*syncthreads"):
        diverge[1, 64](1, out)
    with pytest.raises(DeadlockError):
        diverge[4, 64](2, out)
    diverge[1, 64](0, out)
    assert out.tolist() == [48]


def test_only_kernels_that_wait_use_fibers(on_cpu):
    from baracuda.lang._targets.cpu import CpuTarget

    def count(x):
        i = lang.global_index()
        while i < x.size:
            lang.atomic_add(x, 0, 1)
            i += lang.global_size()

    x = np.zeros(3)
    assert "BC_FIBERS 0" in CpuTarget().source(translate(count, x))
    assert "BC_FIBERS 1" in CpuTarget().source(translate(lambda x: lang.barrier(), x))


def test_fma_and_bit_cast(kernel_device):
    @bc.kernel
    def residual(x, out):
        out[0] = lang.fma(x, x, -(x * x))
        out[1] = lang.bit_cast(lang.bit_cast(x, np.uint32) ^ 0x80000000, np.float32)

    x, out = np.float32(1 + 2**-13), bc.zeros(2, np.float32)
    residual[1, 1](x, out)
    assert out.tolist() == [2**-26, -x]
