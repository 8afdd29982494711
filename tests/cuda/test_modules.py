"""Loading code in each of its forms, and what a module holds."""

import gc

import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors
from baracuda._driver import status
from tests.cuda.kernel_support import needs_nvfatbin, needs_nvjitlink, on_gpu

pytestmark = pytest.mark.gpu

SOURCE = """
#include "step.h"
__constant__ float weights[2][3];
__device__ int calls = 5;
namespace physics {
__device__ double gravity = 9.8;
__global__ void weigh(float* out) { out[threadIdx.x] = weights[1][threadIdx.x] * STEP; atomicAdd(&calls, 1); }
}
template <class T, int N> __global__ void fill(T* out, T value) { out[threadIdx.x] = value * N; }
"""
OPTIONS = {"headers": {"step.h": "#define STEP 2"}, "names": ["fill<short, 3>", "fill<double, 2>"]}
ADD = 'extern "C" __global__ void add(int* x, int n) { x[threadIdx.x] += n; }'
CALLER = (
    'extern __device__ int twice(int); extern "C" __global__ void add(int* x, int n) { x[threadIdx.x] += twice(n); }'
)


def added(code):
    x = on_gpu(np.int32([1, 2]))
    code.kernel("add").launch(1, 2, x, np.int32(10))
    return x.get().tolist()


@pytest.mark.parametrize("kind", [cuda.Module, cuda.Library])
def test_templates_namespaces_and_variables(kind):
    code = kind(SOURCE, **OPTIONS)
    shorts = on_gpu(np.zeros(2, np.int16))
    code.kernel("fill<short, 3>").launch(1, 2, shorts, 7)
    assert shorts.get().tolist() == [21, 21]
    with pytest.raises(errors.DTypeError, match="float64"):
        code.kernel("fill<double, 2>").launch(1, 2, shorts, 7)
    with pytest.raises(errors.ArgumentError, match="names="):
        code.kernel("fill<int, 1>")

    weights, calls, out = code.variable("weights"), code.variable("calls"), on_gpu(np.zeros(3, np.float32))
    assert (weights.shape, weights.dtype, calls.shape, calls.dtype) == ((2, 3), np.float32, (), np.int32)
    weigh = code.kernel("physics::weigh")
    for step in range(3):
        weights[...] = on_gpu(np.arange(6, dtype=np.float32)).reshape(2, 3) + step
        before = calls + 0
        weigh.launch(1, 3, out, stream=cuda.Stream() if step == 2 else None)
        assert (int(before), int(calls)) == (5 + 3 * step, 8 + 3 * step)
        assert out.get().tolist() == [2 * (n + step) for n in (3, 4, 5)]
    assert float(code.variable("physics::gravity")) == 9.8
    assert code.variable("weights", np.int32).shape == (6,)
    with pytest.raises(errors.ShapeError):
        code.variable("calls", np.float64)
    with pytest.raises(errors.ArgumentError, match="no variable"):
        code.variable("absent")

    code.close()
    with pytest.raises(errors.ClosedError):
        weigh.launch(1, 3, out)
    del code, weigh
    gc.collect()
    calls += 1
    assert int(calls) == 15


def test_an_image_keeps_its_names():
    module = cuda.Module(cuda.compile_source(SOURCE, **OPTIONS))
    out = on_gpu(np.zeros(1))
    module.kernel("fill<double, 2>").launch(1, 1, out, np.float64(1.5))
    assert out.get().tolist() == [3]
    assert module.variable("calls").get().tolist() == [5, 0, 0, 0]
    if cuda.driver_version() >= (12, 4):
        assert module.kernel_names() == ["_ZN7physics5weighEPf", "fill<double, 2>", "fill<short, 3>"]
        assert module.kernel("fill<short, 3>").parameter_sizes == (8, 2)


@needs_nvjitlink
@needs_nvfatbin
@pytest.mark.parametrize("kind", [cuda.Module, cuda.Library])
def test_every_form_loads_from_bytes_and_from_a_file(kind, tmp_path):
    ptx = cuda.compile_source(ADD, arch="compute_75")
    images = [
        cuda.compile_source(ADD),
        ptx,
        cuda.compile_source(ADD, arch=["sm_75", cuda.Device().arch]),
        cuda.make_fatbin([ptx]),
        cuda.compile_source(ADD, options=["-dlto"]),
        cuda.compile_source(ADD, options=["-rdc=true"]),
    ]
    for image in images:
        (tmp_path / "code").write_bytes(image)
        assert added(kind(bytes(image))) == added(kind(tmp_path / "code")) == [11, 12], image
    (tmp_path / "add.cu").write_text(ADD)
    assert added(kind(tmp_path / "add.cu")) == added(kind(ptx.decode())) == [11, 12]


@needs_nvjitlink
@pytest.mark.parametrize("option", ["-rdc=true", "-dlto"])
def test_linked_code_runs(option):
    parts = [
        cuda.compile_source(s, options=[option]) for s in (CALLER, "__device__ int twice(int n) { return 2 * n; }")
    ]
    assert added(cuda.Module(cuda.link(parts))) == [21, 22]


@needs_nvjitlink
def test_a_kernel_launches_a_kernel():
    source = """
    __global__ void child(int* x, int n) { x[threadIdx.x] += n; }
    extern "C" __global__ void add(int* x, int n) { if (threadIdx.x == 0) child<<<1, 2>>>(x, n); }
    """
    try:
        module = cuda.Module(source, options=["-rdc=true"])
    except errors.UnavailableError as error:
        pytest.skip(str(error))
    assert added(module) == [11, 12]


@pytest.mark.parametrize("kind", [cuda.Module, cuda.Library])
def test_wrong_images_are_refused(kind):
    cubin, ptx = cuda.compile_source(ADD), cuda.compile_source(ADD, arch="compute_75")
    other = cuda.compile_source(ADD, arch="sm_90" if cuda.Device().compute_capability < (9, 0) else "sm_75")
    for image, words in [(cubin[:-9], "cut short"), (ptx[:-20], "(?s)PTX.*line"), (other, "no code"), (b"", "not a")]:
        with pytest.raises(errors.ImageError, match=words):
            kind(image).kernel("add")
    assert added(kind(cubin)) == [11, 12]


def test_handles_made_elsewhere_are_wrapped_and_left_alone():
    driver, image = status.driver(), cuda.compile_source(ADD)
    bc.zeros(1, device="cuda:0").get()
    module = status.check(driver.cuModuleLoadData(image), "loading")
    function = status.check(driver.cuModuleGetFunction(module, b"add"), "finding")
    library = status.check(driver.cuLibraryLoadData(image, [], [], 0, [], [], 0), "loading")
    for kind, raw in [(cuda.Module, module), (cuda.Library, library)] * 2:
        with kind.wrap(raw) as wrapped:
            assert (wrapped.raw, added(wrapped)) == (int(raw), [11, 12])
    kernel, x = cuda.Kernel.wrap(int(function)), on_gpu(np.int32([1]))
    kernel.launch(1, 1, x, np.int32(2))
    assert (kernel.raw, x.get().tolist()) == (int(function), [3])
    for kind in cuda.Module, cuda.Library, cuda.Kernel, cuda.Graph, cuda.CudaArray, cuda.MipmappedArray:
        with pytest.raises(errors.ArgumentError, match="an address"):
            kind.wrap(1)
    status.check(driver.cuModuleUnload(module), "unloading")
    status.check(driver.cuLibraryUnload(library), "unloading")


def test_a_wrapper_outlives_the_close_of_its_owner():
    first, second, x = cuda.Module(ADD), cuda.Module(ADD), on_gpu(np.int32([1]))
    own = second.kernel("add")
    module, kernel = cuda.Module.wrap(first.raw, owner=first), cuda.Kernel.wrap(own.raw, owner=own)
    first.close()
    second.close()
    kernel.launch(1, 1, x, np.int32(2))
    assert (added(module), x.item()) == ([11, 12], 3)
