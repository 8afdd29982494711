import gc
import os

import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors

pytestmark = pytest.mark.gpu

MIB = 1 << 20
COUNT = 4096
FILL = 'extern "C" __global__ void fill(float* x) { x[blockIdx.x * 256 + threadIdx.x] = threadIdx.x; }'


def external(nbytes):
    physical = cuda.PhysicalMemory(nbytes, shareable=True)
    descriptor = physical.export()
    try:
        return cuda.ExternalMemory(descriptor, physical.nbytes).map(0, nbytes)
    finally:
        os.close(descriptor)


def wrapped(nbytes):
    with cuda.IpcMemory(nbytes) as original:
        return cuda.Memory.wrap(original.raw, nbytes, owner=original)


KINDS = {
    "pooled": cuda.Memory,
    "wrapped": wrapped,
    "pinned": cuda.PinnedMemory,
    "write-combined": lambda nbytes: cuda.PinnedMemory(nbytes, write_combined=True),
    "registered": lambda nbytes: cuda.RegisteredMemory(np.empty(nbytes // 8)),
    "managed": cuda.ManagedMemory,
    "stream-ordered": lambda nbytes: cuda.MemoryPool().allocate(nbytes),
    "virtual": lambda nbytes: cuda.VirtualMemory(1 << 30, nbytes),
    "ipc": cuda.IpcMemory,
    "external": external,
}


@pytest.fixture(scope="module")
def fill():
    return cuda.Module(FILL).kernel("fill")


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_each_kind_backs_an_array_that_outlives_it(make, fill):
    expected = np.arange(COUNT, dtype=np.float32) % 256
    with make(4 * COUNT) as memory:
        x, again = memory.array(COUNT, np.float32), memory.array((2, 2), np.float32, offset=4, strides=(32, 4))
        before = (x.fill(7), x + 1)[1]
        fill.launch(COUNT // 256, 256, memory)
        assert x.__cuda_array_interface__["data"][0] == memory.raw
        with pytest.raises(errors.ShapeError):
            memory.array(memory.nbytes + 1)
        with pytest.raises(errors.ArgumentError, match="aligned"):
            memory.array(1, np.float32, offset=2)
    del memory
    gc.collect(0)
    with cuda.Stream():
        x[1:] = x[:-1] * 2
    expected[1:] = expected[:-1] * 2
    np.testing.assert_array_equal(x.get(), expected)
    assert again.get().tolist() == [[0, 2], [16, 18]]
    assert set(before.get()) == {8}


def test_memory_is_copied_from_and_to_device_arrays():
    host = np.arange(12.0).reshape(3, 4)
    x, y, back = bc.asarray(host, device="cuda") + 1, bc.zeros((6, 4), device="cuda"), np.zeros((4, 3))
    with cuda.Memory(100) as memory:
        memory.copy_from(x.T)
        x[...] = 0
        before = y + 1
        memory.copy_to(y[::2])
        memory.copy_to(back)
        with pytest.raises(errors.ShapeError):
            memory.copy_from(y)
    np.testing.assert_array_equal(back, host.T + 1)
    np.testing.assert_array_equal(y.get()[::2], back.reshape(3, 4))
    assert (before.get() == 1).all()
    assert cuda.device_view(x) is x


def test_an_address_that_cuda_does_not_know_is_refused():
    memory, host = cuda.IpcMemory(100), np.zeros(8)
    for call in (
        lambda: cuda.Memory.wrap(host.ctypes.data, 8),
        lambda: cuda.Memory.wrap(memory.raw, 1 << 40),
        lambda: cuda.PinnedMemory.wrap(memory.raw, 8),
        lambda: cuda.device_view(host),
        lambda: cuda.host_view(bc.zeros(3, device="cuda")),
        lambda: cuda.prefetch(memory),
        lambda: cuda.ManagedMemory.wrap(memory.raw, 8),
        lambda: cuda.advise(host, "read_mostly"),
    ):
        with pytest.raises(errors.ArgumentError):
            call()


def test_host_and_device_see_the_same_pinned_elements():
    host = cuda.pinned_empty((4, 6), np.int32)
    host[...] = np.arange(24).reshape(4, 6)
    expected = host.copy()
    x = cuda.device_view(host[::-1, 1::2])
    x *= 3
    expected[::-1, 1::2] *= 3
    back = cuda.host_view(x.T)
    assert np.shares_memory(back, host)
    np.testing.assert_array_equal(back, expected[::-1, 1::2].T)
    np.testing.assert_array_equal(host, expected)
    assert cuda.PinnedMemory.wrap(host.ctypes.data, 8, host).view(np.int32).tolist() == [0, 3]


def test_an_array_stays_registered_while_a_device_array_views_it():
    host = np.asfortranarray(np.arange(6000.0).reshape(60, 100))
    with cuda.RegisteredMemory(host) as registered:
        assert np.shares_memory(registered.view(np.float64), host)
        x = cuda.device_view(host[10:])
        with pytest.raises(errors.ArgumentError, match="pinned already"):
            cuda.RegisteredMemory(host[:, 50:])
    x += 1
    assert float(x.sum()) == host[10:].sum() == np.arange(1000.0, 6000).sum() + 5000
    del x
    cuda.Device().synchronize()
    with pytest.raises(errors.ArgumentError, match="cannot reach"):
        cuda.device_view(host)
    with pytest.raises(errors.ArgumentError, match="contiguous"):
        cuda.RegisteredMemory(host[::2])


def test_a_partly_registered_array_is_still_copied():
    for count in (1 << 15, 1 << 20):
        host = np.arange(float(count))
        for part in (host[: count // 2], host[count // 2 :], host[count // 4 : count // 2]):
            with cuda.RegisteredMemory(part):
                np.testing.assert_array_equal(bc.asarray(host, device="cuda").get(), host)
                x, expected = cuda.upload(host) + 1, host + 1
                cuda.download(x, out=host).result()
                np.testing.assert_array_equal(host, expected)
                cuda.copy_pitched(x[::2], host[1::2])
                cuda.copy_pitched(host.reshape(-1, 64)[:, :32], (x * 0).reshape(-1, 64)[:, :32])
                assert (float(x[-2]), host[-33], host[-32]) == (expected[-1], 0, expected[-32])


def test_an_array_whose_ends_are_registered_separately_is_still_copied():
    host = np.arange(float(1 << 16))
    with cuda.RegisteredMemory(host[: 1 << 14]), cuda.RegisteredMemory(host[-1 << 14 :]):
        cuda.download(cuda.upload(host) + 1, out=host).result()
    np.testing.assert_array_equal(host, np.arange(1.0, 1 + (1 << 16)))


def test_a_registered_array_that_is_read_only_stays_so(fill):
    host = np.arange(4096, dtype=np.float32)
    host.flags.writeable = False
    try:
        memory = cuda.RegisteredMemory(host)
    except errors.UnavailableError as error:
        pytest.skip(str(error))
    with memory:
        for x in (memory.array(dtype=np.float32), cuda.device_view(host)):
            assert float(x.max()) == 4095
            with pytest.raises(errors.ReadOnlyError):
                x[0] = 1
        with pytest.raises(errors.ReadOnlyError):
            fill.launch(1, 256, memory)


def test_the_host_cannot_view_memory_during_a_capture():
    memory, graph = cuda.ManagedMemory(32), cuda.Graph()
    x = memory.array(4, float)
    x[...] = 1
    with graph.capture():
        x += 1
        for call in (memory.view, lambda: cuda.host_view(x), lambda: cuda.prefetch(x)):
            with pytest.raises(errors.CaptureError):
                call()
    graph.launch()
    assert cuda.host_view(x).tolist() == [2] * 4


def test_managed_memory_takes_advice_and_prefetches():
    x = cuda.managed_empty(MIB // 4, np.float32)
    host = cuda.host_view(x)
    host[:] = 2
    assert cuda.advice_of(x) == (False, None, (), None)
    half = x[: x.size // 2]
    cuda.advise(half, "read_mostly")
    cuda.advise(host, "preferred_location", "cpu")
    cuda.advise(x, "accessed_by")
    cuda.prefetch(x, stream=cuda.Stream())
    x += 1
    assert cuda.advice_of(half) == (True, "cpu", (x.device,), x.device)
    assert not cuda.advice_of(x).read_mostly
    cuda.advise(x, "preferred_location", unset=True)
    cuda.prefetch(x, "cpu")
    assert cuda.advice_of(x)[1::2] == (None, "cpu")
    assert set(cuda.host_view(x)) == {3}
    with cuda.ManagedMemory(16) as memory:
        memory.array(dtype=np.int32)[...] = 5
        cuda.prefetch(memory, "cpu")
        view = cuda.ManagedMemory.wrap(memory.raw, 16, owner=memory).view(np.int32)
    assert view.tolist() == [5] * 4
    with pytest.raises(errors.ArgumentError, match="read_mostly"):
        cuda.advise(x, "hurry")


def test_a_pool_reuses_memory_in_stream_order():
    pool, stream = cuda.MemoryPool(max_bytes=256 * MIB), cuda.Stream()
    assert pool.release_threshold is None
    for round in range(20):
        x = pool.empty(4 * MIB, np.float32, stream)
        x[...] = round
        x[1:] += x[:-1]
        assert pool.use().used == 16 * MIB
        total = x[-2:].sum()
        assert float(total) == 4 * round
        del x
        cuda.Device().synchronize()
    assert pool.use().used == 0
    assert pool.use().peak_used == 16 * MIB <= pool.use().reserved
    pool.trim()
    pool.reset_peaks()
    assert pool.use() == (0, 0, 0, 0)
    pool.release_threshold = MIB
    assert cuda.MemoryPool.wrap(pool.raw, owner=pool).release_threshold == MIB
    for nbytes in (1 << 30, 1 << 50, 1 << 70):
        with pytest.raises(errors.OutOfMemoryError):
            pool.allocate(nbytes)
    assert cuda.MemoryPool.default().empty((0, 3)).get().shape == (0, 3)


def test_the_default_pool_is_the_runtimes():
    from cuda.bindings import runtime

    pool, stream = cuda.MemoryPool.default(), cuda.Stream()
    cuda.Device().synchronize()
    before = pool.use().used
    _, ptr = runtime.cudaMallocAsync(MIB, stream.raw)
    assert pool.use().used == before + MIB
    with stream:
        x = cuda.Memory.wrap(ptr, MIB).array()
        x[...] = 3
        assert int(x.sum()) == 3 * MIB
    assert runtime.cudaFreeAsync(ptr, stream.raw) == (0,)


def test_work_on_a_pools_array_fuses_and_leaves_it_in_place():
    x = cuda.MemoryPool().empty(1 << 16, np.float32)
    x[...] = 1
    bc.synchronize()
    address = x._address()
    with bc.profile() as profile:
        x += 1
        x *= 3
        bc.synchronize()
    assert (profile.launches, x._address(), set(x.get())) == (1, address, {6})


def test_a_growable_array_in_memory_made_elsewhere():
    memory = cuda.Memory(48)
    table = memory.array((4, 3), np.float32)
    table[...] = 5
    grown = cuda.GrowableArray.wrap(memory.raw, (1, 3), np.float32, max_rows=4, owner=memory)
    memory.close()
    grown.append(grown.array[0] + 1)
    grown.resize(3)
    assert (grown.raw, len(grown), table[:, 0].tolist()) == (table._address(), 3, [5, 6, 0, 5])
    with pytest.raises(errors.OutOfMemoryError, match="at most 4"):
        grown.resize(5)
    with pytest.raises(errors.ShapeError):
        cuda.GrowableArray.wrap(grown.raw, (5, 3), np.float32, max_rows=4)


def test_a_growable_array_never_moves():
    rng = np.random.default_rng(0)
    grown, expected = cuda.GrowableArray((2, 3), np.float32), np.zeros((2, 3), np.float32)
    first, address = grown.array, grown.raw
    for count in (1, 200_000, 0, 400_000):
        rows = rng.random((count, 3), np.float32)
        grown.extend(rows)
        first += 1
        expected[:2] += 1
        expected = np.concatenate([expected, rows])
    grown.extend(grown.array[:5] * 2)
    grown.append([1, 2, 3])
    np.testing.assert_array_equal(grown.array.get(), np.vstack([expected, expected[:5] * 2, [1, 2, 3]]))
    assert grown.array._address() == grown.raw == address
    assert first.base.get().size >= grown.array.size
    grown.resize(1)
    grown.resize(3)
    with pytest.raises(errors.ShapeError):
        grown.append([1, 2])
    with pytest.raises(errors.OutOfMemoryError):
        grown.resize(1 << 50)
    grown.close()
    assert first.get().tolist() == [[4] * 3, [0] * 3]
    with pytest.raises(errors.OutOfMemoryError, match="at most 2"):
        cuda.GrowableArray(0, max_rows=2).extend([1, 2, 3])
    assert cuda.GrowableArray(0).array.get().shape == (0,)


def test_one_physical_memory_can_be_mapped_twice_and_exported():
    with cuda.PhysicalMemory(1, shareable=True) as physical:
        page, descriptor = physical.nbytes, physical.export()
        ring = cuda.VirtualMemory(3 * page)
        ring.append(physical)
        ring.append(cuda.PhysicalMemory.wrap(physical.raw, page, owner=physical))
    imported = cuda.PhysicalMemory.from_descriptor(descriptor, page)
    ring.append(imported)
    os.close(descriptor)
    descriptor = imported.export()
    with cuda.ExternalMemory(descriptor, page) as original:
        wrapper = cuda.ExternalMemory.wrap(original.raw, page, owner=original)
    seen_from_outside = wrapper.map().array()
    os.close(descriptor)
    x = ring.array()
    x[page - 2 : page + 2] = bc.asarray([1, 2, 3, 4], device="cuda")
    assert x[:2].get().tolist() == x[2 * page :][:2].get().tolist() == [3, 4]
    assert seen_from_outside[-2:].get().tolist() == [1, 2]
    with pytest.raises(errors.OutOfMemoryError, match="capacity"):
        ring.grow(3 * page + 1)
    with pytest.raises(errors.ArgumentError, match="shareable"):
        cuda.PhysicalMemory(1).export()
    with pytest.raises(errors.OutOfMemoryError):
        cuda.PhysicalMemory(1 << 50)


def test_a_file_that_is_not_memory_is_refused_and_stays_open():
    with open(__file__, "rb") as file:
        with pytest.raises(errors.ExchangeError):
            cuda.ExternalMemory(file.fileno(), 2 * MIB)
        with pytest.raises(errors.ExchangeError):
            cuda.ExternalSemaphore(file.fileno())
        with pytest.raises(errors.DriverError):
            cuda.PhysicalMemory.from_descriptor(file.fileno(), 2 * MIB)
        assert file.read(6) == b"import"
    assert int(bc.arange(4, device="cuda").sum()) == 6


def test_pitched_arrays_and_copies():
    host = np.arange(5 * 7 * 33, dtype=np.float32).reshape(5, 7, 33)
    x = cuda.pitched_empty(host.shape, host.dtype)
    assert x.strides[1] % cuda.Device().attribute("texture_pitch_alignment") == 0
    cuda.copy_pitched(x, host)
    np.testing.assert_array_equal((x + 1).get(), host + 1)
    for index in (np.s_[1:4, 2:5, 3:30], np.s_[:, ::2, ::3], np.s_[2, 3], np.s_[:, :, 4], np.s_[0, 0, 0, ...]):
        y, back, expected = bc.zeros(host.shape, np.float32, device="cuda"), np.zeros_like(host), np.zeros_like(host)
        expected[index] = host[index]
        cuda.copy_pitched(y[index], x[index], cuda.Stream())
        cuda.copy_pitched(back[index].T, y[index].T)
        np.testing.assert_array_equal(y.get(), expected)
        np.testing.assert_array_equal(back, expected)
    for call, error in [
        (lambda: cuda.copy_pitched(x, host[::-1]), errors.ArgumentError),
        (lambda: cuda.copy_pitched(x[1:], x[:-1]), errors.ArgumentError),
        (lambda: cuda.copy_pitched(x, host[1:]), errors.ShapeError),
        (lambda: cuda.copy_pitched(x, host.astype(int)), errors.DTypeError),
    ]:
        with pytest.raises(error):
            call()
