import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors
from tests.cuda.kernel_support import on_gpu
from tests.driver.support import needs_nvrtc, run_python

SOURCE = """
extern "C" __global__ void scale(float* x, float factor, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) x[i] *= factor;
}
extern "C" __global__ void slow_store(int* out, int value) {
    for (long long start = clock64(); clock64() - start < 200000000;) {}
    *out = value;
}
extern "C" __global__ void through_shared(int* out, int last) {
    extern __shared__ int room[];
    volatile int* slot = room + last;
    *slot = gridDim.z * 100 + blockDim.y;
    *out = *slot;
}
extern "C" __global__ void nothing() {}
"""


@pytest.fixture(scope="module")
def module():
    return cuda.Module(SOURCE)


@needs_nvrtc
def test_source_compiles_with_no_gpu():
    assert cuda.compile_source(SOURCE, arch="sm_90").startswith(b"\x7fELF")
    assert b".entry scale" in cuda.compile_source(SOURCE, arch="compute_80")
    with pytest.raises(errors.CompileError, match=r"kernel\.cu\(2\).*oops"):
        cuda.compile_source("\n__global__ void f() { oops; }", arch="sm_90")


@needs_nvrtc
def test_a_change_to_a_users_header_is_seen(tmp_path):
    for name in ("before", "after"):
        (tmp_path / "name.h").write_text(f"#define NAME {name}")
        source = '#include "name.h"\n__global__ void NAME() {}'
        assert name.encode() in cuda.compile_source(source, arch="sm_90", options=[f"-I{tmp_path}"])


@pytest.mark.parametrize(("source", "options"), [(b"", ()), ("", "-G"), ("", [1]), ("a\0b", ())])
def test_bad_compiler_input_is_refused(source, options):
    with pytest.raises((errors.ArgumentTypeError, errors.ArgumentError)):
        cuda.compile_source(source, arch="sm_90", options=options)


def test_the_example_runs_with_or_without_a_gpu():
    printed = run_python("import runpy; runpy.run_path('docs/examples/squares.py', run_name='__main__')")
    assert ("998001" if cuda.is_available() else "No GPU") in printed


@pytest.mark.gpu
def test_a_launch_is_ordered_with_pending_work(module):
    host = np.arange(1000, dtype=np.float32)
    x = on_gpu(host) + 1
    earlier = x * 2
    with bc.profile() as profile:
        module.kernel("scale").launch(4, 256, x[10:], 3, 990)
    assert profile.launches >= 1
    np.testing.assert_array_equal(earlier.get(), (host + 1) * 2)
    np.testing.assert_array_equal((x - 1).get(), (host + 1) * np.where(host < 10, 1, 3) - 1)


@pytest.mark.gpu
def test_arrays_and_memory_follow_a_launch_on_another_stream(module):
    slow_store, stream = module.kernel("slow_store"), cuda.Stream()
    x = on_gpu(np.int32([0]))
    slow_store.launch(1, 1, x, 7, stream=stream)
    assert cuda.Stream.current() is cuda.Stream.default()
    assert x.get().tolist() == [7]

    host = np.int32([0])
    with cuda.Memory(4) as memory:
        memory.copy_from(host)
        slow_store.launch(1, 1, memory, 8, stream=stream)
        stream.close()
        memory.copy_to(host)
    assert host.tolist() == [8]


@pytest.mark.gpu
def test_events_order_and_time_streams(module):
    first, second = cuda.Stream(), cuda.Stream()
    with cuda.PinnedMemory(4) as memory:
        seen = memory.view(np.int32)
        seen[0] = 0
        start = first.record()
        module.kernel("slow_store").launch(1, 1, memory, 9, stream=first)
        end = first.record()
        second.wait(first)
        second.synchronize()
        assert seen[0] == 9
    assert end.query()
    assert second.query()
    assert start.elapsed_time(end) > 0


@pytest.mark.gpu
def test_three_dimensions_and_more_than_the_default_shared_memory(module):
    out = on_gpu(np.int32([0]))
    nbytes = cuda.Device().attribute("max_shared_memory_per_block_optin")
    module.kernel("through_shared").launch((1, 2, 3), (2, 4), out, nbytes // 4 - 1, shared_memory=nbytes)
    assert out.get().tolist() == [304]


@pytest.mark.gpu
@pytest.mark.parametrize("ptx", [False, True])
def test_an_image_is_checked_by_size(ptx):
    if cuda.driver_version() < (12, 4):
        pytest.skip("the driver cannot tell a kernel's parameters")
    image = cuda.compile_source(SOURCE, arch="compute_75" if ptx else None)
    scale = cuda.Module(image).kernel("scale")
    x = on_gpu(np.ones(4, np.float32))
    for arguments in [(x, np.float64(2), np.int32(4)), (x, 2.0, np.int32(4)), (x, np.float32(2))]:
        with pytest.raises(errors.ArgumentTypeError):
            scale.launch(1, 4, *arguments)
    scale.launch(1, 4, x, np.float32(2), np.int32(4))
    assert x.get().tolist() == [2] * 4


@pytest.mark.gpu
def test_bad_launches_raise_and_leave_the_device_usable(module):
    scale = module.kernel("scale")
    x = on_gpu(np.ones(4, np.float32))
    for grid, block in [(-1, 1), (2**31, 1), ((1, 2**16), 1), ((1,) * 4, 1), ((), 1), (1, 0), (1, (64, 64))]:
        with pytest.raises(errors.ArgumentError):
            scale.launch(grid, block, x, 2, 4)
    for arguments in [(x, 2), (x, 2, 4, 4), (4, 2, x), (np.ones(4, np.float32), 2, 4), (on_gpu(np.ones(4)), 2, 4)]:
        with pytest.raises(errors.ArgumentTypeError):
            scale.launch(1, 4, *arguments)
    with pytest.raises(errors.ArgumentTypeError, match="integer"):
        scale.launch(1.5, 4, x, 2, 4)
    with pytest.raises(errors.ArgumentError, match="shared_memory"):
        scale.launch(1, 4, x, 2, 4, shared_memory=1 << 30)
    with pytest.raises(errors.DeviceError, match="cpu"):
        scale.launch(1, 4, x.to_device("cpu"), 2, 4)
    with pytest.raises(errors.ArgumentError, match="extern"):
        module.kernel("absent")
    with pytest.raises(errors.DriverError):
        cuda.Module(b"this is neither a cubin nor PTX")

    scale.launch(0, 4, x, 2, 4)
    scale.launch(1, 4, x[:0], 2, 0)
    scale.launch(1, 4, None, 2, 0)
    module.kernel("nothing").launch(1, 1)
    assert x.get().tolist() == [1] * 4


@pytest.mark.gpu
def test_closing_a_module_lets_its_launches_finish():
    x = on_gpu(np.int32([0]))
    with cuda.Module(SOURCE) as module:
        slow_store = module.kernel("slow_store")
        assert slow_store.raw
        slow_store.launch(1, 1, x, 5)
    assert x.get().tolist() == [5]
    with pytest.raises(errors.ClosedError):
        slow_store.launch(1, 1, x, 5)
