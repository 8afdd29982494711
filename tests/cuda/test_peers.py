import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors
from baracuda._driver import features
from tests.cuda.slow import held

pytestmark = pytest.mark.gpu
needs_two = pytest.mark.skipif(cuda.device_count() < 2, reason="needs two GPUs")

ADD = 'extern "C" __global__ void add(int* x) { x[threadIdx.x] += 1; }'
BROADCAST = r"""
extern "C" __global__ void store(unsigned* all) {
    asm volatile("multimem.st.relaxed.sys.global.u32 [%0], %1;" :: "l"(all + threadIdx.x), "r"(threadIdx.x) : "memory");
    asm volatile("fence.proxy.alias;" ::: "memory");
}
"""


@needs_two
def test_copies_between_gpus_are_ordered_with_the_work_on_both():
    host = np.arange(1 << 20).reshape(1024, -1)
    x = bc.asarray(host, device="cuda:0") + 1
    y = x.T.to_device("cuda:1")
    x[...] = 0
    cuda.copy_peer(x, y * 2)
    np.testing.assert_array_equal(x.get(), (host.T + 1) * 2)


@needs_two
def test_a_kernel_reaches_a_peers_memory():
    first, second = cuda.Device(0), cuda.Device(1)
    if not first.can_access_peer(second):
        pytest.skip("the first two GPUs are not peers")
    assert first.peer_attribute(second, "access_supported") == 1
    add = cuda.Module(ADD, device=first).kernel("add")
    first.enable_peer_access(second)
    first.enable_peer_access(second)
    theirs = bc.arange(32, dtype=np.int32, device=second) * 2
    view = cuda.device_view(theirs, first)
    add.launch(1, 32, view)
    assert (view.device, int(view[3])) == ("cuda:0", 7)
    assert theirs.get().tolist() == list(range(1, 65, 2))
    pool, virtual = cuda.MemoryPool(second), cuda.VirtualMemory(128, 128, second)
    pool.grant(first)
    virtual.grant(first)
    for memory in (cuda.Memory(128, second), pool.allocate(128), virtual):
        x = memory.array(32, np.int32)
        x[...] = 4
        second.synchronize()
        add.launch(1, 32, cuda.Memory.wrap(memory.raw, 128, first, owner=memory))
        first.synchronize()
        assert set(x.get()) == {5}
    first.disable_peer_access(second)
    with pytest.raises(errors.DeviceError, match="enable_peer_access"):
        cuda.device_view(theirs, first)


@needs_two
def test_a_default_stream_waits_for_another_gpus_stream():
    ours = cuda.Stream.default(1)
    cuda.Device(1).synchronize()
    with held(theirs := cuda.Stream(0)):
        ours.wait(theirs)
        assert not ours.query()
    ours.synchronize()


@needs_two
def test_one_multicast_store_reaches_every_gpu():
    if reason := features.lacking(cuda=(12, 1), attribute="MULTICAST_SUPPORTED"):
        pytest.skip(f"multicast needs {reason}")
    with cuda.Multicast(128, [0, 1]) as team:
        copies, everywhere = [team.local(device).array(32, np.uint32) for device in team.devices], team.broadcast(0)
    with pytest.raises(errors.ArgumentError, match="multimem"):
        everywhere.array()
    cuda.Module(BROADCAST, device=0).kernel("store").launch(1, 32, everywhere)
    cuda.Device(0).synchronize()
    assert [each.get().tolist() for each in copies] == [list(range(32))] * 2


def test_multicast_on_one_gpu_is_refused():
    with pytest.raises((errors.UnavailableError, errors.ArgumentError), match=r"multicast needs|2 or more"):
        cuda.Multicast(128, [0])
