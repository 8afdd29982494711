"""Tensor maps: their rules, which need no GPU, and copies through them."""

import itertools

import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors
from baracuda._driver.owned import Owned
from baracuda.cuda import TensorMap
from tests.cuda.kernel_support import needs_hopper, on_gpu

SOURCE = """
struct alignas(64) Map { unsigned long long opaque[16]; };

// Loads one box from the coordinates c, and copies shared memory to out as it is.
#define LOAD(name, instruction, operands) \\
    extern "C" __global__ void name(const __grid_constant__ Map map, const int* c, int bytes, char* out) { \\
        __shared__ alignas(1024) char box[4096]; \\
        __shared__ unsigned long long barrier; \\
        unsigned to = __cvta_generic_to_shared(box), done = __cvta_generic_to_shared(&barrier), ready = 0; \\
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;" :: "r"(done) : "memory"); \\
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(done), "r"(bytes) : "memory"); \\
        asm volatile("cp.async.bulk.tensor." instruction ".mbarrier::complete_tx::bytes [%0], " operands ";" \\
                     :: "r"(to), "l"(&map), "r"(done), "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]), \\
                        "h"((short)c[4]), "h"((short)c[5]) : "memory"); \\
        for (int tries = 0; tries < 100000 && !ready; tries++) \\
            asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], 0;" \\
                         "selp.u32 %0, 1, 0, p; }" : "=r"(ready) : "r"(done) : "memory"); \\
        for (int i = 0; i < bytes; i++) out[i] = ready ? box[i] : -1; \\
    }
LOAD(load1, "1d.shared::cluster.global", "[%1, {%3}], [%2]")
LOAD(load2, "2d.shared::cluster.global", "[%1, {%3, %4}], [%2]")
LOAD(load3, "3d.shared::cluster.global", "[%1, {%3, %4, %5}], [%2]")
LOAD(load5, "5d.shared::cluster.global", "[%1, {%3, %4, %5, %6, %7}], [%2]")
LOAD(unfold, "4d.shared::cluster.global.im2col", "[%1, {%3, %4, %5, %6}], [%2], {%8, %9}")

extern "C" __global__ void store(const __grid_constant__ Map map, int x, int y) {
    __shared__ alignas(128) float box[8];
    for (int i = 0; i < 8; i++) box[i] = i + 1;
    asm volatile("fence.proxy.async; cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 :: "l"(&map), "r"(x), "r"(y), "r"((unsigned)__cvta_generic_to_shared(box)) : "memory");
}
"""


@pytest.fixture(scope="module")
def module():
    return cuda.Module(cuda.compile_source(SOURCE))


@pytest.fixture
def load(module):
    def load(tensor_map, dtype, *origin, name=None, offsets=()):
        at = on_gpu(np.int32([*origin[::-1], *offsets[::-1], 0, 0, 0, 0, 0]))
        out = on_gpu(np.zeros(tensor_map.box_bytes, np.uint8))
        module.kernel(name or f"load{len(origin)}").launch(1, 1, tensor_map, at, np.int32(out.size), out)
        return out.get().view(dtype)

    return load


def ramp(*shape, dtype=np.float32):
    return np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)


def test_each_rule_is_named():
    def zeros(*shape, dtype=np.float32):
        return bc.asarray(np.zeros(shape, dtype), device="cpu")

    x, images, small = zeros(8, 64), zeros(2, 4, 4, 8), zeros(2, 96, dtype=np.uint8)
    wide = {"interleave": 32, "swizzle": 32}
    for words, call in [
        ("tensorRank", lambda: TensorMap.tiled(zeros(*[4] * 6), [4] * 6)),
        ("tensorRank", lambda: TensorMap.tiled(x, (4, 4), interleave=16)),
        ("tensorRank", lambda: TensorMap.im2col(x, channels=4, pixels=4)),
        ("globalDim", lambda: TensorMap.tiled(x[:0], (4, 4))),
        ("globalDim", lambda: TensorMap.tiled(small, (1, 128), element="16u4_align16b")),
        ("globalStrides", lambda: TensorMap.tiled(zeros(8, 6), (4, 4))),
        ("globalStrides", lambda: TensorMap.tiled(x[::-1], (4, 4))),
        ("multiples of 32", lambda: TensorMap.tiled(zeros(2, 2, 36)[..., :32].reshape(2, 2, 4, 8), (1, 1, 4), **wide)),
        ("is a cell", lambda: TensorMap.tiled(images, (1, 1, 4), interleave=16)),
        ("one slice", lambda: TensorMap.tiled(images, (1, 2, 4), **wide)),
        ("one slice", lambda: TensorMap.im2col(images, channels=4, pixels=4, **wide)),
        ("contiguous", lambda: TensorMap.tiled(images[:, :, ::2], (1, 1, 4), **wide)),
        ("contiguous", lambda: TensorMap.tiled(x.T, (4, 4))),
        ("boxDim", lambda: TensorMap.tiled(x, (257, 4))),
        ("boxDim", lambda: TensorMap.tiled(x, (0, 4))),
        ("boxDim", lambda: TensorMap.tiled(x, 4)),
        ("multiple of 4, which is 16 bytes", lambda: TensorMap.tiled(x, (4, 6))),
        ("must be 128", lambda: TensorMap.tiled(small, (1, 64), element="16u6_align16b")),
        ("swizzle's 64", lambda: TensorMap.tiled(x, (4, 32), swizzle=64)),
        ("swizzle must be", lambda: TensorMap.tiled(x, (4, 4), swizzle=16)),
        ("needs swizzle=32", lambda: TensorMap.tiled(images, (1, 1, 4), interleave=32)),
        ("elementStrides", lambda: TensorMap.tiled(x, (4, 4), steps=(9, 1))),
        ("elementStrides", lambda: TensorMap.tiled(x, (4, 4), steps=(1, 2))),
        ("oobFill", lambda: TensorMap.tiled(small, (1, 16), fill="nan")),
        ("8 bytes", lambda: TensorMap.tiled(zeros(4, dtype=complex), 1)),
        ("held in an array of float32", lambda: TensorMap.tiled(small, (1, 16), element="tfloat32")),
        ("channelsPerPixel", lambda: TensorMap.im2col(images, channels=260, pixels=4)),
        ("pixelsPerColumn", lambda: TensorMap.im2col(images, channels=4, pixels=1025)),
        ("pixelBoxLowerCorner", lambda: TensorMap.im2col(images, channels=4, pixels=4, lower=-129)),
        ("pixelBoxUpperCorner", lambda: TensorMap.im2col(images, channels=4, pixels=4, upper=(0, 128))),
        ("no pixel", lambda: TensorMap.im2col(images, channels=4, pixels=4, lower=2, upper=-2)),
        ("ndarray", lambda: TensorMap.tiled(np.zeros(4), 4)),
        ("on cpu", lambda: TensorMap.tiled(x, (4, 4))),
    ]:
        with pytest.raises(errors.Error, match=words):
            call()


@pytest.mark.gpu
@needs_hopper
def test_tiles_are_loaded(load):
    for dtype in ("f4", "f8", "f2", "i1", "i4", "c8"):
        host = ramp(6, 64, dtype=dtype)
        tiles = TensorMap.tiled(on_gpu(host)[:, :48], (3, 32), l2_promotion=128)
        np.testing.assert_array_equal(load(tiles, dtype, 1, 16), host[1:4, 16:48].ravel())
        np.testing.assert_array_equal(load(tiles, dtype, -1, 32), np.pad(host[:2, 32:48], ((1, 0), (0, 16))).ravel())
    host = ramp(3, 2, 3, 4, 8)
    x = on_gpu(host)
    np.testing.assert_array_equal(load(TensorMap.tiled(x.ravel(), 8), "f4", 4), host.ravel()[4:12])
    deep = TensorMap.tiled(x, (2, 1, 3, 4, 4), steps=(1, 1, 2, 3, 1))
    np.testing.assert_array_equal(load(deep, "f4", 1, 1, 0, 0, 4), host[1:, 1, ::2, ::3, 4:].ravel())
    turned = TensorMap.tiled(x[0, 0].transpose(1, 0, 2), (4, 3, 8))
    np.testing.assert_array_equal(load(turned, "f4", 0, 0, 0), host[0, 0].transpose(1, 0, 2).ravel())
    edge = load(TensorMap.tiled(x[0, 0, 0, :1, :3], (1, 4), fill="nan"), "f4", 0, 0)
    np.testing.assert_array_equal(edge, [1, 2, 3, np.nan])
    rounded = load(TensorMap.tiled(on_gpu(np.full(4, 1 + 2**-20, "f4")), 4, element="tfloat32"), "f4", 0)
    assert rounded.tolist() == [1] * 4
    with pytest.raises(errors.ArgumentError, match="globalAddress"):
        TensorMap.tiled(x.ravel()[1:], 4)
    with pytest.raises(errors.ArgumentError, match="shared memory"):
        TensorMap.tiled(x, (256, 256, 1, 1, 4))


@pytest.mark.gpu
@needs_hopper
def test_swizzles_permute_16_byte_chunks(load):
    for span in (32, 64, 128):
        host = ramp(16, span // 4)
        chunks = np.arange(host.nbytes // 16)
        expected = host.reshape(-1, 4)[chunks ^ (chunks // 8 % (span // 16))]
        tiles = TensorMap.tiled(on_gpu(host), host.shape, swizzle=span)
        np.testing.assert_array_equal(load(tiles, "f4", 0, 0), expected.ravel())


@pytest.mark.gpu
@needs_hopper
def test_im2col_unfolds_a_convolution(load):
    host = ramp(2, 4, 5, 8)
    padded = np.pad(host, ((0, 0), (1, 1), (0, 0), (0, 0)))
    columns = TensorMap.im2col(on_gpu(host), channels=4, pixels=32, lower=(-1, 0), upper=(-1, -1))
    for dy, dx in itertools.product(range(3), range(2)):
        got = load(columns, "f4", 0, -1, 0, 4, name="unfold", offsets=(dy, dx))
        np.testing.assert_array_equal(got, padded[:, dy : dy + 4, dx : dx + 4, 4:].ravel())


@pytest.mark.gpu
@needs_hopper
def test_interleaved_maps_count_cells(load):
    for dtype, interleave in itertools.product(("f2", "f4"), (16, 32)):
        size = np.dtype(dtype).itemsize
        host, width = ramp(2, 2, 3, 9, interleave // size, dtype=dtype), 16 // size
        x, options = on_gpu(host), {"interleave": interleave, "swizzle": 32 if interleave == 32 else None}

        def unswizzled(got, interleave=interleave):
            chunks = np.arange(got.nbytes // 16)
            return got.reshape(len(chunks), -1)[chunks ^ (chunks // 8 % (interleave // 16))].ravel()

        got = load(TensorMap.tiled(x[:, :, 1], (2, 1, width), **options), dtype, 0, 1, 6)
        expected = np.pad(host[:, 1, 1, 6:], ((0, 0), (0, width - 3), (0, 0)))
        np.testing.assert_array_equal(unswizzled(got), expected.ravel())
        columns = TensorMap.im2col(x, channels=host.shape[-1], pixels=12, **options)
        got = load(columns, dtype, 1, 1, 0, 2, name="unfold")
        np.testing.assert_array_equal(unswizzled(got), host[1, 1].reshape(27, -1)[2:14].ravel())


@pytest.mark.gpu
@needs_hopper
def test_dropped_maps_leave_nothing():
    def handles():
        for _ in range(2):  # a handle may first have to wait for its stream
            cuda.Device().synchronize()
        return len(Owned._endings)

    x, before = on_gpu(ramp(8, 8)), handles()
    for _ in range(10_000):
        TensorMap.tiled(x, (2, 4))
    assert handles() <= before
    assert not x._buffer.shared


@pytest.mark.gpu
@needs_hopper
def test_a_map_holds_its_array_in_place_and_in_order(load, module):
    host = ramp(256, 256) % 5
    x = on_gpu(host) + 0
    tiles = TensorMap.tiled(x, (2, 4))
    for each in (x, host) * 3:
        each[1:-1] = each[2:] + each[:-2]
    for row in (3, 7):
        earlier, before = x * 1, host.copy()
        module.kernel("store").launch(1, 1, tiles, np.int32(8), np.int32(row))
        host[row : row + 2, 8:12] = ramp(2, 4)
        np.testing.assert_array_equal(earlier.get(), before)
        np.testing.assert_array_equal(x.get(), host)
    wrapped = TensorMap.wrap(bytes(tiles), x)
    wrapped.box_bytes = tiles.box_bytes
    tiles.close()
    del x, each
    on_gpu(np.zeros_like(host))
    np.testing.assert_array_equal(load(wrapped, "f4", 6, 8), host[6:8, 8:12].ravel())
    with pytest.raises(errors.ArgumentTypeError, match="by value"):
        module.kernel("load1").launch(1, 1, wrapped, wrapped, np.int32(0), None)
