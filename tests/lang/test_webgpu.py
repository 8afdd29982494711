"""What is WebGPU's own in Python kernels: threads kept in step, memory as words, and the limits."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import lang
from baracuda._engine.devices import get_engine
from baracuda.errors import ArgumentError, KernelCompileError, LaunchError, UnsupportedError
from tests.backends.webgpu import default_to
from tests.compare import assert_same, sample

wgpu, small, plain = (default_to(f"wgpu/{name}") for name in ("eager", "small", "plain"))


def test_threads_may_return_before_a_loop_of_barriers(wgpu):
    @bc.kernel
    def rotate(x, rounds):
        ring, i = lang.shared_array(40, x.dtype), lang.thread_index()
        if i < 24:
            return
        own = x[i - 24]
        for step in range(100):
            if step == rounds:
                break
            if step % 2:
                continue
            ring[i - 24] = own
            lang.barrier()
            own = ring[(i - 23) % 40]
            lang.barrier()
        x[i - 24] = own

    x = bc.arange(40, dtype=np.int8)
    rotate[1, 64](x, 13)
    assert_same(x.get(), np.roll(np.arange(40, dtype=np.int8), -7))


def test_each_warp_may_go_its_own_way(wgpu):
    @bc.kernel
    def diverge(out, votes):
        warp, lane, value = lang.warp_index(), lang.lane_index(), np.float64(lang.thread_index())
        if warp == 1:
            value = lang.warp_sum(value)
        else:
            for _ in range(warp + 1):
                value = lang.shuffle_down(value, 1)
        out[warp, lane], votes[warp, lane] = value, lang.ballot(lane % (warp + 2) == 0)

    out, votes = bc.zeros((3, 32)), bc.zeros((3, 32), np.uint32)
    diverge[1, 96](out, votes)
    lanes = np.arange(32.0)
    assert_same(out.get(), np.stack([np.minimum(lanes + 1, 31), np.full(32, 1520.0), np.minimum(lanes + 3, 31) + 64]))
    assert votes.get().T.tolist() == [[0x55555555, 0x49249249, 0x11111111]] * 32


def test_a_failed_thread_stores_nothing_and_blocks_no_barrier(wgpu):
    @bc.kernel
    def stray(x, out):
        i = lang.thread_index()
        value = x[i + 1]
        for _ in range(3):
            value += lang.barrier_count(True)
        out[i] = value

    @bc.kernel
    def litter(out):
        shared = lang.shared_array(64, np.int32)
        shared[lang.thread_index()] = 12345
        lang.barrier()
        out[0] = shared[1]

    x, out = bc.zeros(64, np.int32), bc.zeros(64, np.int32)
    litter[64, 64](out)  # the count must not rest on shared memory starting as zeros
    with pytest.raises(IndexError, match=r"64.*thread \(63, 0, 0\)"):
        stray[1, 64](x, out)
        bc.synchronize()
    assert out.get().tolist() == [189] * 63 + [0]


def test_no_thread_waits_for_one_that_has_failed(wgpu):
    @bc.kernel
    def add_under_a_lock(lock, x, impatient):
        rounds, done = 0, False
        while not done:
            if (rounds := rounds + 1) > 20_000:  # so that a fault fails the test, and does not hang it
                impatient[0], done = 1, True
            elif lang.atomic_cas(lock, 0, 0, 1) == 0:
                x[lang.thread_index() + 4] += 1
                lang.atomic_store(lock, 0, 0)
                done = True

    lock, x, impatient = (bc.zeros(n, np.int32) for n in (1, 4, 1))
    # Only the software driver is known to give each of a block's threads its turn.
    threads = 4 if get_engine().backend.adapter.caps_loops else 1
    with pytest.raises(IndexError):
        for _ in range(2):
            add_under_a_lock[1, threads](lock, x, impatient)
        bc.synchronize()
    assert (lock.item(), impatient.item()) == (1, 0)


@pytest.mark.parametrize("dtype", ["int16", "int32", "uint64", "float16", "float64"])
def test_atomics_in_buffers_and_shared_memory(wgpu, dtype):
    @bc.kernel
    def tally(x, out):
        own, i = lang.shared_array(3, x.dtype), lang.global_index()
        if lang.thread_index() < 3:
            own[lang.thread_index()] = 0
        lang.barrier()
        lang.atomic_add(own, i % 3, x[i])
        lang.atomic_min(out, 3, x[i])
        lang.atomic_max(out, 4, x[i])
        if lang.atomic_cas(out, 5, 0, 7) == 0:
            lang.atomic_add(out, 6, 1)
        lang.barrier()
        if lang.thread_index() < 3:
            lang.atomic_add(out, lang.thread_index(), own[lang.thread_index()])

    host = sample(384, dtype)
    out = bc.zeros(7, dtype)
    tally[3, 128](bc.asarray(host), out)
    assert out.get().tolist() == [*host.reshape(-1, 3).sum(0), host.min(), host.max(), 7, 1]


def test_arguments_may_share_a_buffer(wgpu):
    @bc.kernel
    def through(a, b, c):
        i = lang.global_index()
        a[i] = 5
        c[i] = b[-1 - i] + 1

    x, apart = bc.zeros(16, np.int32), bc.zeros(8, np.int32)
    through[1, 8](x[:8], x[7::-1], x[8:])
    through[1, 8](apart, x[:7:-1], x[:8])
    assert x.get().tolist() == [7] * 8 + [6] * 8


def test_a_grid_past_the_limit_is_split(small):
    @bc.kernel
    def number(out):
        out[lang.block_index(1), lang.global_index()] = lang.block_index(1) * lang.global_size() + lang.global_index()

    out = bc.zeros((7, 24), np.int16)
    number[(12, 7), 2](out)
    assert_same(out.get(), np.arange(7 * 24, dtype=np.int16).reshape(7, 24))


def test_loops_that_the_driver_cuts_short_are_an_error(wgpu):
    if not get_engine().backend.adapter.caps_loops:
        pytest.skip("this driver has no cap")

    @bc.kernel
    def count(out, n):
        for i in range(n):
            out[0] += i & 1

    out = bc.zeros(1, np.int32)
    with pytest.raises(LaunchError, match="65,535 rounds"):
        count[1, 1](out, 70_000)
        bc.synchronize()
    out[0] = 0
    count[1, 1](out, 65_000)
    assert out.get().tolist() == [32_500]


def test_a_ufuncs_loops_in_a_sum_stay_below_the_cap(wgpu):
    @bc.ufunc
    def odd_ones(n):
        count = np.int32(0)
        for i in range(n):
            count += i & 1
        return count

    assert odd_ones(bc.full(300, 3000, np.int32)).sum() == 300 * 1500


def test_a_ufunc_folds_in_order(wgpu):
    digits = bc.ufunc(lambda number, digit: 10 * number + digit)
    assert digits.accumulate(bc.arange(1, 5)).tolist() == [1, 12, 123, 1234]


def test_many_checks_in_a_row_do_not_nest(wgpu):
    @bc.kernel
    def checked(x, places):
        for i in lang.unroll(range(45)):
            x[places[i]] += 1

    x = bc.zeros(2, np.int32)
    checked[1, 1](x, bc.arange(45, dtype=np.int32) % 2)
    assert x.get().tolist() == [23, 22]


def test_printing_every_width(wgpu, capsys):
    @bc.kernel
    def show(a, b, c):
        print(a[0], b[0], c[0], a[0] < 0, a.size)

    show[1, 1](bc.asarray([-3], np.int8), bc.asarray([0.5], np.float16), bc.asarray([1 + 2j]))
    bc.synchronize()
    assert capsys.readouterr().out == "-3 0.5 (1+2j) True 1\n"


def test_constants_are_not_simplified_away(wgpu):
    @bc.kernel
    def by_zero(x, out):
        i = lang.global_index()
        out[0, i], out[1, i], out[2, i] = x[i] / 0.0, x[i] * 0.0, x[i] + 0.0

    host = np.array([-2, -0.0, np.inf, np.nan], np.float32)
    out = bc.zeros((3, 4), np.float32)
    by_zero[1, 4](bc.asarray(host), out)
    with np.errstate(all="ignore"):
        assert_same(out.get(), np.stack([host / 0, host * 0, host + 0]))


def test_fma_rounds_once(wgpu):
    @bc.kernel
    def fused(x, y):
        x[0], y[0] = lang.fma(x[0], x[0], np.float32(-1)), lang.fma(y[0], y[0], -1.0)

    x, y = bc.asarray([1 + 2**-13], np.float32), bc.asarray([1 + 2**-30])
    fused[1, 1](x, y)
    assert (x.item(), y.item()) == (2**-12 + 2**-26, 2**-29 + 2**-60)


def test_python_numbers_are_32_bit_where_there_are_no_others(plain):
    @bc.kernel
    def scale(a, x):
        for i in range(lang.global_index(), x.size, lang.global_size()):
            x[i] = x[i] * a + i / 2

    x = bc.ones(100, np.float32)
    scale[2, 8](3.0, x)
    assert_same(x.get(), 3 + np.arange(100, dtype=np.float32) / 2)


def test_a_block_may_fill_its_shared_memory(wgpu):
    length = get_engine().backend.adapter.limits["max-compute-workgroup-storage-size"] // 4

    @bc.kernel
    def fill(x):
        shared = lang.shared_array(length, np.float32)
        shared[-1] = 2
        lang.barrier()
        x[0] = shared[-1]

    x = bc.zeros(1, np.float32)
    fill[1, 1](x)
    assert x.item() == 2


def test_what_is_lacking_is_named(wgpu):
    @bc.kernel
    def fenced(x):
        lang.fence()

    @bc.kernel
    def bessel(x):
        x[0] = bc.special.j0(x[0])

    @bc.kernel
    def exits(x):
        for i in lang.unroll(range(70)):
            if x[0] == i:
                return
            x[1] += 1

    @bc.kernel
    def table(x):
        own = lang.local_array(1025, np.int8)
        own[int(x[0])] = 1
        x[1] = own[0]

    @bc.kernel
    def fine(x):
        x[0] = 1

    x = bc.zeros(2)
    for kernel, words in ((fenced, "wgpu lacks fences"), (bessel, "wgpu lacks j0 of float64")):
        with pytest.raises(KernelCompileError, match=words):
            kernel[1, 1](x)
    with pytest.raises(ArgumentError, match="block"):
        fine[1, 2048](x)
    if get_engine().backend.adapter.nesting:
        with pytest.raises(UnsupportedError, match="nests 71"):
            exits[1, 1](x)
        with pytest.raises(UnsupportedError, match="local array of 1,025"):
            table[1, 1](x)
    fine[1, 1](x)
    assert "@compute" in fine.source
    assert x.get().tolist() == [1, 0]
