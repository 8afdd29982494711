"""CUDA arrays, and the textures and surfaces through which kernels reach them."""

import gc

import numpy as np
import pytest

from baracuda import cuda, errors
from tests.cuda.kernel_support import on_gpu

pytestmark = pytest.mark.gpu

SOURCE = """
#define SAMPLE(name, type, call) \\
    extern "C" __global__ void name(cudaTextureObject_t t, const float* at, void* out) { \\
        const float* p = at + 4 * threadIdx.x; \\
        ((type*)out)[threadIdx.x] = call; \\
    }
SAMPLE(fetch, float, tex1Dfetch<float>(t, (int)p[0]))
SAMPLE(line, float, tex1D<float>(t, p[0]))
SAMPLE(plane, float, tex2D<float>(t, p[0], p[1]))
SAMPLE(whole, int, tex2D<int>(t, p[0], p[1]))
SAMPLE(colour, float4, tex2D<float4>(t, p[0], p[1]))
SAMPLE(gather, float4, tex2Dgather<float4>(t, p[0], p[1]))
SAMPLE(volume, float, tex3D<float>(t, p[0], p[1], p[2]))
SAMPLE(lines, float, tex1DLayered<float>(t, p[0], (int)p[1]))
SAMPLE(planes, float, tex2DLayered<float>(t, p[0], p[1], (int)p[2]))
SAMPLE(cube, float, texCubemap<float>(t, p[0], p[1], p[2]))
SAMPLE(cubes, float, texCubemapLayered<float>(t, p[0], p[1], p[2], (int)p[3]))
SAMPLE(detail, float, tex2DLod<float>(t, p[0], p[1], p[2]))

extern "C" __global__ void twice(cudaSurfaceObject_t s, int kind) {
    int x = threadIdx.x * sizeof(float), y = threadIdx.y, z = threadIdx.z;
    if (kind == 0) surf1Dwrite(2 * surf1Dread<float>(s, x), s, x);
    if (kind == 1) surf2Dwrite(2 * surf2Dread<float>(s, x, y), s, x, y);
    if (kind == 2) surf3Dwrite(2 * surf3Dread<float>(s, x, y, z), s, x, y, z);
    if (kind == 3) surf1DLayeredwrite(2 * surf1DLayeredread<float>(s, x, y), s, x, y);
    if (kind == 4) surf2DLayeredwrite(2 * surf2DLayeredread<float>(s, x, y, z), s, x, y, z);
}
struct Material { float gain; cudaTextureObject_t texture; };
extern "C" __global__ void late(Material m, float* out) {
    for (long long start = clock64(); clock64() - start < 50000000;) {}
    *out = m.gain * tex2D<float>(m.texture, 1, 1);
}
"""
MATERIAL = np.dtype([("gain", "f4"), ("texture", "u8")], align=True)


@pytest.fixture(scope="module")
def module():
    return cuda.Module(cuda.compile_source(SOURCE))


@pytest.fixture
def sample(module):
    def sample(name, texture, *points, dtype=np.float32):
        at = np.float32([(*np.atleast_1d(point), 0, 0, 0)[:4] for point in points])
        out = on_gpu(np.zeros((len(at), 4) if name in ("colour", "gather") else len(at), dtype))
        module.kernel(name).launch(1, len(at), texture, on_gpu(at), out)
        return out.get().tolist()

    return sample


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def texture_of(host, layered=False, **options):
    return cuda.Texture(cuda.CudaArray.from_array(on_gpu(host), layered=layered), **options)


def test_copies_in_and_out():
    for shape, options in [
        ((7,), {}),
        ((5, 7), {}),
        ((3, 5, 7), {}),
        ((5, 7), {"layered": True}),
        ((3, 5, 7), {"layered": True}),
        ((6, 5, 5), {"cubemap": True}),
    ]:
        for dtype, channels in [("f4", ()), ("u1", (4,)), ("f2", (2,)), ("i2", ())]:
            host = ramp(*shape, *channels, dtype=dtype)
            array = cuda.CudaArray.from_array(host, channels=(*channels, 1)[0], **options)
            assert (array.shape, array.dtype) == (shape, dtype)
            np.testing.assert_array_equal(array.to_array().get(), host)
            part, origin = (slice(1, 3),) * len(shape), (1,) * len(shape)
            array.copy_from(on_gpu(host)[::-1][part], origin)
            host[part] = host[::-1][part].copy()
            out = on_gpu(np.zeros_like(host))
            array.copy_to(out[part], origin)
            np.testing.assert_array_equal(array.to_array().get(), host)
            np.testing.assert_array_equal(out.get()[part], host[part])
            assert not out.get()[0].any()


def test_each_kind_of_array_is_sampled(sample):
    assert sample("line", texture_of(ramp(8), filter="linear"), 2.5, 3.0) == [2, 2.5]
    assert sample("plane", texture_of(ramp(3, 4, dtype="f2"), filter="linear"), (1.5, 2.5), (1, 1)) == [9, 2.5]
    assert sample("volume", texture_of(ramp(2, 3, 4), filter="linear"), (3.5, 0.5, 1.5), (1, 1, 1)) == [15, 8.5]
    assert sample("lines", texture_of(ramp(3, 4), True), (1, 2)) == [9]
    assert sample("planes", texture_of(ramp(2, 3, 4), True), (3, 2, 1)) == [23]
    cube = cuda.Texture(cuda.CudaArray.from_array(ramp(6, 1, 1), cubemap=True), normalized=True, seamless=True)
    assert sample("cube", cube, (1, 0, 0), (-1, 0, 0), (0, 0, -1)) == [0, 1, 5]
    cubes = cuda.Texture(cuda.CudaArray.from_array(ramp(12, 1, 1), cubemap=True, layered=True), normalized=True)
    assert sample("cubes", cubes, (0, 1, 0, 1)) == [8]
    corners = sample("gather", cuda.Texture(cuda.CudaArray.from_array(ramp(3, 4), gather=True)), (1, 1))
    assert sorted(corners[0]) == [0, 1, 4, 5]


def test_address_and_read_modes(sample):
    host = ramp(2, 4) + 1
    outside = [(-0.375, 0.25), (1.375, 0.25)]
    for address, expected in {"clamp": [1, 4], "wrap": [3, 2], "mirror": [2, 3], "border": [-7, -7]}.items():
        assert sample("plane", texture_of(host, address=address, normalized=True, border=-7), *outside) == expected
    assert sample("plane", texture_of(host, address=("border", "clamp"), border=9), (-3, 0), (0, -3)) == [1, 9]
    assert sample("whole", texture_of(-ramp(2, 4, dtype="i2")), (3, 1), dtype=np.int32) == [-7]
    pixels = cuda.CudaArray.from_array(np.uint8([[[0, 51, 255, 102]]]), channels=4)
    np.testing.assert_allclose(sample("colour", cuda.Texture(pixels, as_float=True), (0, 0)), [[0, 0.2, 1, 0.4]], 1e-6)
    decoded = sample("colour", cuda.Texture(pixels, as_float=True, srgb=True), (0, 0))
    np.testing.assert_allclose(decoded, [[0, 0.0331, 1, 0.4]], atol=1e-3)


def test_mipmaps(sample, module):
    mipmap = cuda.MipmappedArray((8, 5), surface=True)
    assert [mipmap.level(n).shape for n in range(mipmap.levels)] == [(8, 5), (4, 2), (2, 1), (1, 1)]
    for n in range(mipmap.levels):
        mipmap.level(n).copy_from(np.full(mipmap.level(n).shape, 10 * n, np.float32))
    module.kernel("twice").launch(1, 1, cuda.Surface(mipmap.level(3)), np.int32(1))
    at = [(0.5, 0.5, level) for level in (0, 1, 1.5, 3)]
    assert sample("detail", cuda.Texture(mipmap, mipmap_filter="linear"), *at) == [0, 10, 15, 60]
    assert sample("detail", cuda.Texture(mipmap, mipmap_range=(1, 2)), at[0], at[3]) == [10, 20]
    wrapped, level = cuda.MipmappedArray.wrap(mipmap.raw), mipmap.level(1)
    assert (wrapped.shape, wrapped.levels) == ((8, 5), 4)
    mipmap.close()
    assert level.to_array().get().tolist() == [[10, 10]] * 4
    assert cuda.MipmappedArray((3, 8), layered=True).level(1).shape == (3, 4)


def test_surfaces_are_read_and_written(module):
    for kind, shape in enumerate([(4,), (3, 4), (2, 3, 4), (3, 4), (2, 3, 4)]):
        array = cuda.CudaArray.from_array(on_gpu(ramp(*shape)) + 1, surface=True, layered=kind > 2)
        with cuda.Surface(array) as surface:
            for stream in (None, None, cuda.Stream()):
                module.kernel("twice").launch(1, shape[::-1], surface, np.int32(kind), stream=stream)
        np.testing.assert_array_equal(array.to_array().get(), 8 * (ramp(*shape) + 1))


def test_ordinary_arrays_are_read_in_place(sample):
    vectors = [on_gpu(ramp(10)) + n for n in range(8)]  # the pool aligns only some of them as textures need
    for n, vector in enumerate(vectors):
        texture = cuda.Texture(vector)
        assert sample("fetch", texture, 0, 9) == [n, n + 9]
        vector[9] = -1
        assert sample("fetch", texture, 0, 9) == [n, -1]
    padded = on_gpu(ramp(3, 8))
    assert sample("plane", cuda.Texture(padded[:, :5], filter="linear"), (1, 1), (99, 2.5)) == [4.5, 20]
    assert sample("colour", cuda.Texture(padded.reshape(3, 2, 4), channels=4), (1, 2)) == [[20, 21, 22, 23]]


def test_a_stencil_does_not_swap_the_memory_behind_a_texture(sample):
    host = ramp(512, 512) % 7
    x = on_gpu(host) + 0
    texture = cuda.Texture(x)
    for _ in range(3):
        for each in (x, host):
            each[1:-1] = each[2:] + each[:-2]
        assert sample("plane", texture, (5, 9)) == [host[9, 5]]
    buffer = x._buffer
    del x, each
    others = [on_gpu(np.zeros_like(host)) for _ in range(3)]
    assert sample("plane", texture, (5, 9)) == [host[9, 5]] != [others[0][9, 5].item()]
    texture.close()
    assert not buffer.shared


def test_everything_may_be_dropped_while_a_launch_is_queued(module):
    out = on_gpu(np.float32([0]))
    array = cuda.CudaArray.from_array(ramp(2, 2))
    texture = cuda.Texture(array)
    module.kernel("late").launch(1, 1, cuda.Struct(MATERIAL, gain=2, texture=texture), out, stream=cuda.Stream())
    array.copy_from(np.zeros((2, 2), np.float32))
    array.close()
    texture.close()
    gc.collect()
    cuda.Texture(cuda.CudaArray.from_array(-ramp(2, 2)))
    assert out.item() == 6
    with pytest.raises(errors.ClosedError):
        module.kernel("plane").launch(1, 1, texture, out, out)


def test_a_graph_keeps_the_textures_and_copies_that_it_captured(module):
    x, at, out = on_gpu(ramp(2, 8)), on_gpu(np.float32([1, 1, 0, 0])), on_gpu(np.zeros(2, np.float32))
    array, plane = cuda.CudaArray((2, 8)), module.kernel("plane")
    textures = [cuda.Texture(array), cuda.Texture(x)]
    with (graph := cuda.Graph()).capture():
        array.copy_from(x * 2)
        for index, texture in enumerate(textures):
            plane.launch(1, 1, texture, at, out[index:])
    for handle in (array, *textures):
        handle.close()
    for value in (10, 11):
        x += 1
        graph.launch()
        assert out.get().tolist() == [2 * value, value]


def test_handles_made_elsewhere_are_wrapped(sample, module):
    array = cuda.CudaArray.from_array(ramp(2, 4), surface=True)
    texture, surface = cuda.Texture(array), cuda.Surface(array)
    with cuda.CudaArray.wrap(array.raw) as wrapped:
        assert (wrapped.shape, wrapped.dtype, wrapped.surface) == ((2, 4), np.float32, True)
    with cuda.Surface.wrap(surface.raw, owner=array) as wrapped:
        module.kernel("twice").launch(1, (4, 2), wrapped, np.int32(1))
    with cuda.Texture.wrap(texture.raw, owner=array) as wrapped:
        assert sample("plane", wrapped, (3, 1)) == [14]
    assert sample("plane", texture, (3, 1)) == [14]


def test_mistakes_are_named():
    array, whole, x = cuda.CudaArray((4, 4)), cuda.CudaArray((4, 4), np.int32), on_gpu(ramp(4, 8))
    for words, call in {
        "float64": lambda: cuda.CudaArray(4, np.float64),
        "channels": lambda: cuda.CudaArray(4, channels=3),
        "limit": lambda: cuda.CudaArray((2, 1 << 20)),
        "surface3d": lambda: cuda.CudaArray((20000, 1, 1), surface=True),
        "cubemap": lambda: cuda.CudaArray((6, 2, 3), cubemap=True),
        "at most 3 levels": lambda: cuda.MipmappedArray(4, levels=4),
        "origin": lambda: array.copy_from(x),
        "do not lie": lambda: array.copy_to(x[:2, :2], (3, 0)),
        "astype": lambda: whole.copy_from(x[:, :4]),
        "surface=True": lambda: cuda.Surface(array),
        "normalized=True": lambda: cuda.Texture(array, address="wrap"),
        "'point', 'linear'": lambda: cuda.Texture(array, filter="cubic"),
        "needs floats": lambda: cuda.Texture(whole, filter="linear"),
        "8 or 16": lambda: cuda.Texture(whole, as_float=True),
        "contiguous": lambda: cuda.Texture(x.T),
        "pitched": lambda: cuda.Texture(on_gpu(ramp(4, 5))),
        "begin at": lambda: cuda.Texture(x[1:]),
        "by index": lambda: cuda.Texture(x[0], filter="linear"),
        "on cpu": lambda: cuda.Texture(x.to_device("cpu")),
    }.items():
        with pytest.raises(errors.Error, match=words):
            call()
