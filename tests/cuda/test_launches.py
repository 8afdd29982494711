"""Launches that repeat, structs, occupancy, and cooperative and cluster launches."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors
from tests.cuda.kernel_support import needs_hopper, on_gpu

pytestmark = pytest.mark.gpu

SOURCE = """
extern "C" __global__ void mixed(double* out, signed char a, float b, unsigned short c, double d, bool e,
                                 const float* maybe, long long f) {
    *out += a + b + c + d + e + f + (maybe ? *maybe : 0.5);
}
struct View { const float* data; int count; };
struct Job { char tag; View in[2]; float3 scale; double* out; };
extern "C" __global__ void job(Job j) {
    for (View v : j.in) for (int i = 0; i < v.count; i++) *j.out += v.data[i] * j.scale.z + j.tag;
}
extern "C" __global__ void last(const float4* x, float* out) { float4 v = *x; *out += v.w; }
extern "C" __global__ void rows(float* x, int pitch) { x[blockIdx.x * pitch + threadIdx.x] = 1; }
extern "C" __global__ void __launch_bounds__(256) roomy(int* out) {
    extern __shared__ int room[];
    room[threadIdx.x] = *out;
    __syncthreads();
    *out = room[0];
}
"""
COOPERATIVE = """
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
extern "C" __global__ void everyone(int* count, int* seen) {
    atomicAdd(count, 1);
    cg::this_grid().sync();
    seen[blockIdx.x] = *(volatile int*)count;
}
"""
CLUSTERS = """
__device__ void pass_round(int* out) {
    __shared__ int mine;
    mine = blockIdx.x;
    __cluster_barrier_arrive(); __cluster_barrier_wait();
    unsigned next = (__clusterRelativeBlockRank() + 1) % __clusterSizeInBlocks();
    out[blockIdx.x] = *(int*)__cluster_map_shared_rank(&mine, next);
    __cluster_barrier_arrive(); __cluster_barrier_wait();
}
extern "C" __global__ void any_size(int* out) { pass_round(out); }
extern "C" __global__ void __cluster_dims__(2, 1, 1) pairs(int* out) { pass_round(out); }
"""
VIEW = np.dtype([("data", np.uintp), ("count", np.int32)], align=True)
JOB = np.dtype([("tag", "i1"), ("in", VIEW, 2), ("scale", "f4", 3), ("out", np.uintp)], align=True)


@pytest.fixture(scope="module")
def module():
    return cuda.Module(SOURCE)


def test_a_repeated_launch_is_packed_ordered_and_checked_like_the_first(module):
    mixed, out, expected = module.kernel("mixed"), on_gpu(np.zeros(1)), 0
    for step in range(4):
        pending = on_gpu(np.float32([1, 2])) + step
        earlier, before = out + 0, expected
        for maybe, value in [(pending[1:], 2 + step), (None, 0.5), (pending[:0], 0.5)]:
            mixed.launch((1, 1), 1, out, -step, step / 4, np.int64(60000), 2, True, maybe, 2**40 * step)
            expected += -step + step / 4 + 60003 + value + 2**40 * step
        assert (earlier.item(), out.item()) == (before, expected)
    for maybe, error in [(pending[::-1], errors.ArgumentError), (pending.to_device("cpu"), errors.DeviceError)]:
        with pytest.raises(error):
            mixed.launch((1, 1), 1, out, 0, 0.0, np.int64(0), 2, True, maybe, 0)
    good = [out, 1, 1.0, np.int64(1), 2, True, None, 1]
    for index, bad, error in [(1, 128, errors.RangeError), (3, np.int64(-1), errors.RangeError), (1, 1.0, TypeError)]:
        with pytest.raises(error):
            mixed.launch(1, 1, *good[:index], bad, *good[index + 1 :])
    for grid, block in [(1.0, 1), ((1, 1.0), 1), (1, 2000), (1, (64, 64)), ((1, 2**16), 1), (-1, 1)]:
        with pytest.raises((errors.ArgumentError, errors.ArgumentTypeError)):
            mixed.launch(grid, block, *good)
    mixed.launch(0, 1, *good)
    assert out.item() == expected
    with bc.profile() as profile:
        mixed.launch(1, 1, out, 1, 1e300, *good[3:])
    assert (profile.launches, out.item()) == (1, np.inf)


def test_a_misaligned_view_never_reaches_the_kernel(module):
    last, x, out = module.kernel("last"), on_gpu(np.arange(16, dtype="f4")), on_gpu(np.zeros(1, "f4"))
    for start in 0, 4, 8, 12:  # the later launches take the short way
        with pytest.raises(errors.ArgumentError, match="multiple of 16"):
            last.launch(1, 1, x[1:], out)
        last.launch(1, 1, x[start:], out)
    assert out.item() == 3 + 7 + 11 + 15


def test_a_struct_carries_arrays(module):
    kernel, out = module.kernel("job"), on_gpu(np.zeros(1))
    first, second = on_gpu(np.float32([1, 2])), on_gpu(np.float32([3, 4, 5]))
    views = [{"data": first + 1, "count": 2}, cuda.Struct(VIEW, data=second, count=3)]
    job = cuda.Struct(JOB, tag=1, scale=(0, 0, 10), out=out, **{"in": views})
    kernel.launch(1, 1, job)
    assert out.item() == 175
    second *= 2
    kernel.launch(1, 1, job.replace(tag=0))
    assert out.item() == 175 + 290

    with pytest.raises(errors.DTypeError, match=r"'out'.*pointer to float64"):
        kernel.launch(1, 1, job.replace(out=first))
    with pytest.raises(errors.DeviceError):
        kernel.launch(1, 1, job.replace(out=out.to_device("cpu")))
    with pytest.raises(errors.DTypeError, match="align=True"):
        kernel.launch(1, 1, cuda.Struct(VIEW, data=None, count=0))
    swapped = np.dtype([("tag", "i1"), ("in", VIEW, 2), ("out", np.uintp), ("scale", "f4", 3)], align=True)
    for wrong in (cuda.Struct(swapped, **job._fields), np.zeros((), swapped)[()]):
        with pytest.raises(errors.DTypeError, match="offset"):
            kernel.launch(1, 1, wrong)


def test_a_strided_array_is_passed_only_on_request(module):
    x = on_gpu(np.zeros((2, 4), np.float32))
    with pytest.raises(errors.ArgumentError, match="pointer"):
        module.kernel("rows").launch(2, 2, x[:, 1:3], 4)
    module.kernel("rows").launch(2, 2, cuda.pointer(x[:, 1:3]), 4)
    assert x.get().tolist() == [[0, 1, 1, 0]] * 2


def test_attributes_and_occupancy(module):
    kernel, device = module.kernel("roomy"), cuda.Device()
    assert kernel.attribute("max_threads_per_block") == kernel.max_threads_per_block == 256
    assert 0 < kernel.attribute("num_regs") <= 32
    full = kernel.occupancy((16, 16))
    assert full.blocks_per_multiprocessor * 256 == device.attribute("max_threads_per_multiprocessor")
    assert (full.fraction, full.blocks) == (1, full.blocks_per_multiprocessor * device.multiprocessors)
    assert kernel.best_occupancy() == full
    assert kernel.best_occupancy(max_block=100).block <= 100
    assert kernel.best_occupancy(lambda threads: 0 if threads <= 128 else 40_000).block == 128
    room = kernel.available_shared_memory(256, 2)
    assert [kernel.occupancy(256, room + more).blocks_per_multiprocessor for more in (0, 1)] == [2, 1]

    kernel.set_attribute("preferred_shared_memory_carveout", 50)
    assert kernel.attribute("preferred_shared_memory_carveout") == 50
    kernel.set_attribute("max_dynamic_shared_size_bytes", 0)
    x = on_gpu(np.int32([3]))
    for nbytes in (1024, kernel.available_shared_memory(256)):
        kernel.launch(1, 256, x, shared_memory=nbytes)
    assert x.item() == 3
    for call in (lambda: kernel.set_attribute("num_regs", 1), lambda: kernel.attribute("colour")):
        with pytest.raises(errors.ArgumentError):
            call()


def test_a_cooperative_grid_synchronizes():
    kernel = cuda.Module(COOPERATIVE).kernel("everyone")
    blocks = kernel.occupancy(128).blocks
    count, seen = on_gpu(np.int32([0])), on_gpu(np.zeros(blocks, np.int32))
    for times in (1, 2, 3):
        kernel.launch(blocks, 128, count, seen, cooperative=True)
        assert set(seen.get()) == {times * blocks * 128}
    with pytest.raises(errors.ArgumentError, match=f"holds {blocks} "):
        kernel.launch(blocks + 1, 128, count, seen, cooperative=True)


@needs_hopper
def test_the_blocks_of_a_cluster_share_memory():
    module = cuda.Module(CLUSTERS)
    any_size, pairs = module.kernel("any_size"), module.kernel("pairs")
    most = any_size.max_cluster_size(1)
    assert most >= 8
    assert any_size.max_active_clusters(4, 1) > any_size.max_active_clusters(8, 1) > 0
    assert pairs.max_cluster_size(1) == 2
    for kernel, size, options in [
        (any_size, 4, {"cluster": 4}),
        (any_size, most, {"cluster": most}),
        (any_size, 2, {"cluster": 2, "cooperative": True}),
        (pairs, 2, {}),
        (pairs, 2, {"cluster": 2}),
    ] * 2:
        out = on_gpu(np.zeros((3, size), np.int32))
        kernel.launch(3 * size, 1, out, **options)
        np.testing.assert_array_equal(out.get(), np.roll(np.arange(3 * size).reshape(3, size), -1, 1))
    for kernel, grid, cluster in [(any_size, 6, 4), (any_size, 64, 64), (pairs, 3, None), (pairs, 4, 4)]:
        with pytest.raises(errors.ArgumentError, match="cluster"):
            kernel.launch(grid, 1, out, cluster=cluster)
