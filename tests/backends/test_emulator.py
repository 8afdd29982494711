import ctypes
import struct

import numpy as np
import pytest

from baracuda._backends.cpu import toolchain
from tests.emulator import Emulator, KernelFault

pytestmark = pytest.mark.skipif(toolchain.find_compiler() is None, reason="needs a C++ compiler")

BLOCKS, THREADS = 3, 96
INDEX = np.arange(BLOCKS * THREADS)
THREAD, LANE = INDEX % THREADS, INDEX % 32

# name: (statements that set `result`, its value in every thread)
VALID = {
    "indices": ("result = index + 1000 * gridDim.x;", INDEX + 1000 * BLOCKS),
    "barrier": (
        "shared[thread] = index; __syncthreads(); result = shared[blockDim.x - 1 - thread];",
        INDEX.reshape(BLOCKS, -1)[:, ::-1].ravel(),
    ),
    "barrier_votes": (
        "result = __syncthreads_count(thread < 7) + 10 * !!__syncthreads_or(thread == 40);"
        "result += 100 * !!__syncthreads_and(thread != 3);",
        17,
    ),
    "barrier_after_exits": ("if (thread < 40) result = __syncthreads_count(1); else return;", 40 * (THREAD < 40)),
    "broadcast": ("result = __shfl_sync(~0u, index, 11, 8);", INDEX // 8 * 8 + 3),
    "up": ("result = __shfl_up_sync(~0u, index, 3, 16);", np.where(LANE % 16 >= 3, INDEX - 3, INDEX)),
    "down": ("result = __shfl_down_sync(~0u, index + 0.5, 5) * 2;", 2 * np.where(LANE < 27, INDEX + 5, INDEX) + 1),
    "xor": ("result = __shfl_xor_sync(~0u, (long long)index << 33, 9) >> 33;", INDEX ^ 9),
    "xor_in_segments": ("result = __shfl_xor_sync(~0u, index, 8, 8);", INDEX & ~8),
    "half_warps": ("result = __shfl_xor_sync(lane < 16 ? 0xffff : 0xffff0000, index, 1);", INDEX ^ 1),
    "ballot": ("result = __ballot_sync(~0u, lane % 4 == 1);", 0x22222222),
    "ballot_after_exits": ("if (lane < 4) result = __ballot_sync(~0u, 1); else return;", 15 * (LANE < 4)),
    "any_all": ("result = !!__any_sync(~0u, thread == 1) + 2 * !!__all_sync(~0u, thread > 0);", 1 + (THREAD >= 32)),
    "match": ("result = __match_any_sync(~0u, lane % 4);", 0x11111111 << LANE % 4),
    "atomics": (
        "if (thread == 0) shared[0] = shared[1] = shared[2] = 0; __syncthreads();"
        "atomicAdd(shared, 2); atomicMax(shared + 1, thread); atomicInc((unsigned*)shared + 2, 9); __syncthreads();"
        "result = shared[0] + 1000 * shared[1] + 100000 * shared[2];",
        2 * THREADS + 1000 * (THREADS - 1) + 100000 * (THREADS % 10),
    ),
    "waiting": (
        "if (thread == 0) shared[0] = 0; __syncthreads(); if (thread == 50) atomicExch(shared, 5);"
        "while (!(result = atomicAdd(shared, 0))) __nanosleep(20);",
        5,
    ),
    "bits": (
        "result = __popc(index) + 100 * __clz(index) + 10000 * __ffs(index) + __umul64hi(1ull << 63, 2000000);",
        [i.bit_count() + 100 * (32 - i.bit_length()) + 10000 * (i & -i).bit_length() + 10**6 for i in INDEX.tolist()],
    ),
}
FAULTY = {
    "divergent": ("if (lane == 0) __syncthreads(); else __syncwarp();", "deadlock"),
    "endless_wait": ("while (*(volatile long long*)arguments.out == 0) __nanosleep(20);", "deadlock"),
    "outside_mask": ("__syncwarp(1);", "mask"),
    "misaligned": ("*(uint4*)(arguments.out + 1) = make_uint4(1, 2, 3, 4);", "misaligned"),
    "overrun": ("arguments.out[gridDim.x * blockDim.x] = 1;", "wrote after"),
    "underrun": ("arguments.out[-1] = 1;", "wrote before"),
}
CASES = VALID | FAULTY
SWITCH = "\n".join(f"case {number}: {{ {code} break; }}" for number, (code, _) in enumerate(CASES.values()))
SOURCE = f"""
struct Arguments {{ long long* out; int which; }};
extern "C" __global__ void __launch_bounds__({THREADS}) run(Arguments arguments) {{
    __shared__ int shared[{THREADS}];
    const int thread = threadIdx.x, lane = thread % warpSize, index = blockIdx.x * blockDim.x + thread;
    long long result = 0;
    switch (arguments.which) {{ {SWITCH} }}
    arguments.out[index] = result;
}}
"""


def run_case(gpu, name):
    result = np.empty(BLOCKS * THREADS, np.int64)
    block = gpu.allocate(result.nbytes)
    gpu.clear(block.ptr, block.nbytes)
    arguments = ctypes.create_string_buffer(16)
    launch = gpu.launcher(gpu.build([SOURCE])[0], BLOCKS, THREADS, arguments)
    struct.pack_into("Pi", arguments, 0, block.ptr, list(CASES).index(name))
    launch()
    gpu.synchronize()
    gpu.download(result, block.ptr)
    return result


@pytest.mark.parametrize("name", VALID)
@pytest.mark.parametrize("flags", [(), ("-DBC_USE_UCONTEXT",)], ids=["default", "ucontext"])
def test_primitives(name, flags):
    np.testing.assert_array_equal(run_case(Emulator(flags=flags), name), VALID[name][1])


@pytest.mark.gpu
@pytest.mark.parametrize("name", VALID)
def test_a_card_gives_the_same_answers(name):
    from baracuda._backends.cuda.card import Card

    card = Card(0)
    card.activate()
    np.testing.assert_array_equal(run_case(card, name), VALID[name][1])


@pytest.mark.parametrize("name", FAULTY)
def test_faults_are_reported_and_survived(name):
    compiler = toolchain.find_compiler()
    if name == "misaligned" and ("-nodefaultlibs" not in compiler.flags or "clang" in compiler.version):
        pytest.skip("alignment is not checked with this compiler")
    gpu = Emulator()
    with pytest.raises(KernelFault, match=FAULTY[name][1]):
        run_case(gpu, name)
    np.testing.assert_array_equal(run_case(gpu, "barrier"), VALID["barrier"][1])


def test_a_stray_write_is_found_when_the_block_is_freed():
    gpu = Emulator()
    block = gpu.allocate(10)
    gpu.clear(block.ptr, 11)
    del block
    with pytest.raises(KernelFault, match="after a block of 10 bytes"):
        gpu.synchronize()


def test_fresh_memory_is_aligned_garbage():
    gpu = Emulator()
    block = gpu.allocate(100)
    host = np.zeros(100, np.uint8)
    gpu.download(host, block.ptr)
    assert block.ptr % 256 == 0
    assert host.all()
