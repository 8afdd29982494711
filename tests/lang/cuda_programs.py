"""Programs for CUDA's own hardware, each of which checks its results. ``python -m`` this runs those that are named.

A fault in one could hang a GPU or destroy its context, so there each has a process to itself.
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import baracuda as bc
from baracuda import errors, lang

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def whole_numbers(shape, dtype, seed=0):
    """Products of these are exact in every dtype."""
    return np.random.default_rng(seed).integers(0 if dtype == np.uint8 else -4, 5, shape).astype(dtype)


def assert_fails(launch, error, match):
    with pytest.raises(error, match=match) as caught:
        launch()
        bc.synchronize()
    assert 'cuda_programs.py", line' in str(caught.value)
    assert bc.arange(5).sum().item() == 10


def staged(matrix, swizzled=False):
    copy = lang.shared_array(matrix.shape, matrix.dtype, 1024 if swizzled else 16)
    for k in range(lang.thread_index(), copy.size, lang.block_size()):
        i, j = divmod(k, copy.shape[1])
        copy[i, lang.swizzle(copy, i, j) if swizzled else j] = matrix[i, j]
    lang.barrier()
    return copy


@bc.kernel
def products(pairs, out):
    for n, (a, b) in enumerate(pairs):
        x, y = lang.load_tile(staged(a), (32, 32)), lang.load_tile(staged(b.T).T, (32, 8), order="F")
        lang.store_tile(out[n], lang.mma(x, y, lang.mma(x, y, tf32=True), tf32=True))


def factors(dtypes):
    return [(whole_numbers((32, 32), dtype), whole_numbers((32, 8), dtype, 1)) for dtype in dtypes]


DTYPES = (np.float16, bc.bfloat16, np.float32, np.float64, np.int8, np.uint8, bc.float8_e4m3fn, bc.float8_e5m2)


def tile_dtypes():
    old = bc.zeros(1).device.startswith("cuda") and bc.cuda.Device().compute_capability < (8, 9)
    pairs = factors(DTYPES[:-2] if old else DTYPES)
    out = bc.zeros((len(pairs), 32, 8))
    products[1, 32](pairs, out)
    assert_array_equal(out.get(), [2 * a.astype(float) @ b.astype(float) for a, b in pairs])


@bc.kernel
def layouts(x, out, edge):
    plain, twisted, narrow = staged(x), staged(x, True), staged(x[:, :16], True)
    loaded = (
        lang.load_tile(x, (16, 16), (3, 5)),
        lang.load_tile(plain, (16, 16), (3, 5)),
        lang.load_tile(plain, (16, 16), (3, 8), order="F"),
        lang.load_tile(twisted, (16, 16), (3, 8), swizzled=True),
        lang.load_tile(twisted.T, (16, 16), (16, 1), swizzled=True).T,
        lang.load_tile(twisted, (16, 16), (3, 5), order="F", swizzled=True),
        lang.load_tile(narrow, (16, 16), (8, 0), swizzled=True),
        lang.load_tile(x, (16, 16), (-2, 20), fill=7),
    )
    for n, tile in enumerate(loaded):
        lang.store_tile(out[n], tile)
    square, counted = loaded[0], lang.tile((16, 16), np.float32, lambda i, j: 16 * i + j)
    lang.store_tile(out[8], square.T @ square * 2 - counted)
    lang.store_tile(out[9], lang.mma(counted.map(min, 3).astype(x.dtype), square, 1 - counted))
    for (i, j), value in zip(loaded[2].positions, loaded[2].values, strict=True):
        out[10, i, j] = value
    lang.barrier()
    lang.store_tile(twisted, lang.load_tile(plain, (8, 8), (0, 8)), (16, 24), swizzled=True)
    lang.barrier()
    lang.store_tile(edge, lang.load_tile(twisted, (8, 24), (16, 8), swizzled=True), (-1, -14), clip=True)


def tile_layouts():
    x = whole_numbers((24, 32), np.float16)
    out, edge = bc.zeros((11, 16, 16), np.float32), bc.zeros((5, 7), np.float32)
    layouts[1, 32](x, out, edge)
    padded, counted = np.pad(x.astype(float), 16, constant_values=7), np.arange(256).reshape(16, 16)
    corners = (3, 5), (3, 5), (3, 8), (3, 8), (1, 16), (3, 5), (8, 0), (-2, 20)
    tiles = [padded[16 + i : 32 + i, 16 + j : 32 + j] for i, j in corners]
    tiles += [2 * tiles[0].T @ tiles[0] - counted, np.minimum(counted, 3) @ tiles[0] + 1 - counted, tiles[2]]
    assert_array_equal(out.get(), tiles)
    assert_array_equal(edge.get(), np.hstack([x[17:22, 22:24], x[1:6, 8:13]]))


@bc.kernel
def gather(x, out, start, row):
    kept = lang.shared_array((32, 4), x.dtype)
    i = lang.thread_index()
    lang.copy_async(kept[i], x[start + 4 * i :])
    lang.wait_copies()
    lang.copy_async(kept[i, 3:], x[1:], 1)
    lang.commit_copies()
    lang.wait_copies(0)
    lang.barrier()
    lang.store_tile(out, lang.load_tile(kept.reshape(16, 8), (8, 8), (row, 0)), (row, 0))


def asynchronous_copies():
    x, out = bc.arange(1, 91, dtype=np.float32), bc.zeros((16, 8), np.float32)
    for row in (0, 8):
        gather[1, 32](x, out, 4, row)
    wanted = np.pad(np.arange(5, 91), (0, 42)).reshape(32, 4)
    wanted[:, 3] = 2
    assert_array_equal(out.get().reshape(32, 4), wanted)
    assert_fails(lambda: gather[1, 32](x, out, 1, 0), ValueError, "source of copy_async must begin at a multiple of 16")
    assert_fails(
        lambda: gather[1, 32](x, out, 0, 9), IndexError, "a tile of 8 from index 9 is out of bounds for axis 0"
    )


def matmul(shape, **options):
    m, k, n = shape
    a, b = whole_numbers((m, k), bc.bfloat16), whole_numbers((k, n), bc.bfloat16, 1)
    c = bc.zeros((m, n), np.float32)
    example("tensor_cores")["multiplier"](bc.asarray(a), bc.asarray(b), c, **options)()
    assert_array_equal(c.get(), a.astype(np.float32) @ b.astype(np.float32))


def matmul_by_warps():
    matmul((128, 256, 128), warpgroups=False, down=1, across=2, stages=3)


def matmul_by_warpgroups():
    matmul((1100, 600, 328), warpgroups=True)


@bc.kernel
def transposed_products(a, b, out):
    x, y = staged(a, True), staged(b, True)
    lang.fence_async()
    lang.barrier()
    lang.store_tile(out[0], lang.warpgroup_mma(x, y.T), (16 * lang.warp_index(), 0))
    lang.store_tile(out[1], lang.warpgroup_mma(x.T, y.T), (16 * lang.warp_index(), 0))


def warpgroups():
    a, b, out = whole_numbers((64, 64), np.float16), whole_numbers((24, 64), np.float16, 1), bc.zeros((2, 64, 24))
    transposed_products[1, 128](a, b, out)
    assert_array_equal(out.get(), [a.astype(float) @ b.T, a.T.astype(float) @ b.T])


@bc.kernel
def neighbours(out, step, broken):
    own = lang.shared_array(64, np.int32)
    block = lang.block_index(1) * lang.grid_size(0) + lang.block_index(0)
    own[lang.thread_index() + 64 * (block == broken)] = block
    lang.cluster_arrive()
    lang.cluster_wait()
    theirs = lang.cluster_shared(own, lang.cluster_rank() ^ step)
    for _ in range(3):
        lang.ptx("nanosleep.u32 200000;")  # by when a block that has failed would be gone
        seen = theirs[5]
        lang.cluster_barrier()
    sizes = lang.cluster_size(), lang.cluster_size(1), lang.cluster_count(0)
    out[block] = seen, lang.cluster_rank(1), lang.cluster_index(0), *sizes


def clusters():
    out, launch = bc.zeros((8, 6), np.int32), neighbours.configure((4, 2), 64, cluster=(2, 2))
    launch(out, 1, -1)
    assert out.tolist() == [[block ^ 1, block // 4, block % 4 // 2, 4, 2, 2] for block in range(8)]
    assert_fails(lambda: launch(out, 4, -1), IndexError, "rank [4-7] is out of bounds for a cluster of 4 blocks")
    assert_fails(lambda: launch(out, 1, 2), IndexError, "out of bounds for axis 0 of 'own'")


@bc.kernel
def relay(x, out):
    """The first block loads for both. Each then changes its copy, and sends that to the other, which stores it."""
    own, sent = lang.shared_array(64, x.dtype), lang.shared_array(64, x.dtype)
    barriers, rank, leads = lang.mbarrier(1, 2), lang.cluster_rank(), lang.thread_index() == 0
    lang.cluster_barrier()
    if leads:
        barriers[0].arrive(own.nbytes)
        barriers[1].arrive(own.nbytes, rank=1 - rank)
        if rank == 0:
            lang.copy_bulk(own, x, barriers[0], multicast=0b11)
    barriers[0].wait()
    own[lang.thread_index()] *= rank + 2
    lang.fence_async()
    lang.barrier()
    if leads:
        lang.copy_bulk(lang.cluster_shared(sent, 1 - rank), own, barriers[1])
        barriers[1].wait()
        assert barriers[1].test(0)
        lang.copy_bulk(out[rank], sent)
        lang.commit_stores()
        lang.wait_stores(0)
    lang.cluster_barrier()


@bc.kernel
def fetch(x, missing):
    kept, done = lang.shared_array(64, x.dtype), lang.mbarrier()
    if lang.thread_index() == 0:
        done.arrive(kept.nbytes + missing)
        lang.copy_bulk(kept, x, done)
    done.wait(timeout=0.1)


def bulk_copies():
    x, out = bc.arange(68, dtype=np.int32), bc.zeros((2, 64), np.int32)
    relay.configure(2, 64, cluster=2)(x[4:], out)
    assert_array_equal(out.get(), np.arange(4, 68) * [[3], [2]])
    assert_fails(lambda: fetch[1, 64](x[:64], 16), errors.DeadlockError, "an mbarrier lacked arrivals or bytes")
    assert_fails(lambda: fetch[1, 64](x[1:65], 0), ValueError, "must begin at a multiple of 16")
    assert_fails(lambda: fetch[1, 64](x, 0), ValueError, "cannot copy 68 elements into 64 places")


@bc.kernel
def load_box(source, at, out, offsets=None):
    box, done = lang.shared_array(source.box, source.dtype, 1024), lang.mbarrier()
    if lang.thread_index() == 0:
        done.arrive(source.box_bytes)
        lang.tma_load(box, source, at, done, offsets=offsets)
    done.wait(timeout=0.1)
    for i in range(len(box)):
        for j in range(lang.thread_index(), box.shape[1], 32):
            out[i, j] = box[i, lang.swizzle(box, i, j) if source.swizzle else j]


@bc.kernel
def fill_box(destination, at):
    box = lang.shared_array(destination.box, destination.dtype, 128)
    box.fill(9)
    lang.fence_async("all")
    lang.tma_store(destination, at, box)
    lang.wait_stores()


def tensor_maps():
    host = np.arange(20 * 40, dtype=np.float32).reshape(20, 40)
    x = bc.asarray(host)
    for swizzle in (32, 64, 128):
        out, source = (
            bc.zeros((16, swizzle // 4), np.float32),
            bc.cuda.TensorMap.tiled(x, (16, swizzle // 4), swizzle=swizzle),
        )
        x += 1
        host += 1
        load_box[1, 32](source, (-2, 12), out)
        assert_array_equal(out.get(), np.pad(host, ((2, 0), (0, 8)))[:16, 12 : 12 + swizzle // 4])
    assert_fails(lambda: load_box[1, 32](source, (0, 1), out), ValueError, "last coordinate must be a multiple of 4")
    source.close()
    with pytest.raises(errors.ClosedError):
        load_box[1, 32](source, (0, 0), out)

    destination, before = bc.cuda.TensorMap.tiled(x, (4, 8)), x * 2
    fill_box[1, 1](destination, (18, 36))
    assert_array_equal(before.get(), host * 2)
    host[18:, 36:] = 9
    assert_array_equal((x + 1).get(), host + 1)
    assert_fails(lambda: fill_box[1, 1](destination, (-1, 0)), ValueError, "coordinate must be from 0")


def im2col():
    images, out = np.arange(5 * 6 * 4, dtype=np.float32).reshape(1, 5, 6, 4), bc.zeros((12, 4), np.float32)
    source = bc.cuda.TensorMap.im2col(bc.asarray(images), channels=4, pixels=12, lower=-1, upper=-1)
    load_box[1, 32](source, (0, -1, -1, 0), out, (2, 0))
    assert_array_equal(out.get(), np.pad(images[0], ((1, 1), (1, 1), (0, 0)))[2:4, :6].reshape(12, 4))


@bc.kernel
def instructions(x, out):
    i, kept = lang.thread_index(), lang.shared_array(32, np.float64)
    lang.ptx('st.shared.f64 [%0], %1; // "); \\ ??/', None, kept[i:], x[i])
    half = lang.ptx("add.f16 %0, %1, %1;", np.float16, np.float16(kept[i]))
    odd, lane = lang.ptx("mov.u32 %1, %laneid;\nand.b32 %0, %1, %2;", (bool, np.int32), 1)
    wide = lang.ptx("shl.b64 %0, %1, %2;", np.int64, np.int64(-i), 40)
    lang.ptx("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p st.f64 [%0], %2; }", None, out[i, 3:], odd, x[i])
    out[i, :3] = half, lane, wide


def inline_ptx():
    i, out = np.arange(32), bc.zeros((32, 4))
    instructions[1, 32](bc.asarray(i / 2), out)
    assert_array_equal(out.get().T, [i, i, -i << 40, i / 2 * (i % 2)])


LIBRARY = """
extern "C" __device__ void scale(double* values, long count, bool negate, double factor) {
    for (long k = 0; k < count; ++k) values[k] *= negate ? -factor : factor;
}
extern "C" __device__ unsigned char first_byte(const void* memory) { return *(const unsigned char*)memory; }
"""
scale = lang.Extern("scale", None, [lang.Pointer(np.float64), np.int64, bool, np.float64], LIBRARY)
first_byte = lang.Extern("first_byte", np.uint8, [lang.Pointer(np.int32, readonly=True)], LIBRARY)
CUBE = 'extern "C" __device__ float cube(float x) { return x * x * x; }'


@bc.kernel
def call(function, x):
    i, own = lang.thread_index(), np.full(1, 258, np.int32)
    scale(x[i], x.shape[1], i > 0, function(first_byte(own)))


def cube_for(arch):
    return lang.Extern("cube", np.float32, [np.float32], bc.cuda.compile_source(CUBE, arch=arch, options=["-dlto"]))


def linking():
    x = bc.ones((2, 3))
    before = x + 1
    call[1, 2](cube_for(bc.cuda.Device().arch), x)
    assert_allclose(x.get(), [[8] * 3, [-8] * 3], rtol=0)
    assert_array_equal(before.get(), np.full((2, 3), 2))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
