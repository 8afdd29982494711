"""Kernel times from CUDA's events."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._driver import stopwatch
from baracuda._driver.device import get_context
from baracuda._driver.status import check
from baracuda._engine import profile
from tests.inspection.test_profiling import slices_of

pytestmark = pytest.mark.gpu

SPIN = """
extern "C" __global__ void spin(long long nanoseconds) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < nanoseconds);
}
"""


@pytest.fixture
def x():
    """An array whose update in place is compiled already."""
    array = bc.zeros(1 << 16, "f4", device="cuda")
    for _ in range(2):
        bc.synchronize()
        array += 0
    bc.synchronize()
    return array


def step(x):
    x += 1
    x._layout.engine.issue()


def test_a_kernels_time_is_the_devices_and_the_host_does_not_wait_for_it(x):
    spin = bc.cuda.Module(SPIN).kernel("spin")
    with bc.profile() as p:
        spin.launch(1, 1, 300_000_000)
        step(x)
    assert not bc.cuda.Stream.current().query()
    quick, slow = p.lines
    assert slow.kernel_seconds >= 0.29 > quick.kernel_seconds > 0
    assert p.waits == 0


def test_streams_have_tracks_of_their_own(x):
    with bc.profile() as p:
        step(x)
        stream = bc.cuda.Stream()
        with stream:
            step(x)
        name = f"stream {stream.raw:#x}"
        stream.synchronize()
        stream.close()
    tracks = slices_of(p)
    (first,), (second,) = tracks[x.device, "default stream"], tracks[x.device, name]
    assert first["ts"] < second["ts"]
    assert p.waits == 1


def test_events_are_read_as_they_gather(x):
    watch = profile._stopwatch(get_context(0))
    with bc.profile() as p:
        for _ in range(1500):
            step(x)
            x._layout.engine.synchronize()
        assert len(watch._unread) <= stopwatch._BATCH
    assert p.kernel_bytes == 1500 * 2 * x.nbytes
    assert not watch._unread


def test_a_capture_is_counted_and_left_whole(x):
    cuda = get_context(0).cuda
    stream = bc.cuda.Stream()
    with stream, bc.profile() as p:
        step(x)
        handle = cuda.CUstream(stream.raw)
        check(cuda.cuStreamBeginCapture(handle, cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL), "capturing")
        try:
            step(x)
            assert (p.launches, p.kernel_bytes) == (2, 2 * x.nbytes)
        finally:
            graph = check(cuda.cuStreamEndCapture(handle), "capturing")
        assert cuda.cuGraphGetNodes(graph)[2] == 1
        executable = check(cuda.cuGraphInstantiate(graph, 0), "instantiating")
        check(cuda.cuGraphLaunch(executable, handle), "launching")
    np.testing.assert_array_equal(x.get(), 2)
    cuda.cuGraphExecDestroy(executable)
    cuda.cuGraphDestroy(graph)


def test_timeit_waits_for_the_device(x):
    spin = bc.cuda.Module(SPIN).kernel("spin")
    assert bc.timeit(spin.launch, 1, 1, 5_000_000, number=2, repeat=2).best >= 0.0049
