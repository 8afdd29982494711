import threading

import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors
from baracuda._driver import features
from tests.driver.support import run_python

pytestmark = pytest.mark.gpu

WHERE = r"""
extern "C" __global__ void where(int* used) {
    unsigned multiprocessor;
    asm("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
    used[multiprocessor] = 1;
}
"""


def test_attributes_and_limits():
    device = cuda.Device()
    attributes = device.attributes()
    assert len(attributes) > 100
    assert attributes["multiprocessor_count"] == device.multiprocessors
    assert f":{attributes['pci_bus_id']:02x}:" in device.pci_bus_id.lower()
    assert len(device.uuid) == 40
    size = device.limit("stack_size")
    device.set_limit("stack_size", size + 256)
    assert cuda.Context.primary().limit("stack_size") == size + 256
    device.set_limit("stack_size", size)
    for call in (lambda: device.limit("patience"), lambda: device.set_limit("stack_size", 1 << 40)):
        with pytest.raises(errors.ArgumentError):
            call()
    assert not device.can_access_peer(device)
    with pytest.raises(errors.DeviceError, match="own peer"):
        device.enable_peer_access(device)


def test_a_missing_feature_names_what_it_needs():
    for needs, words in [
        ({"cuda": (99, 1)}, "CUDA 99.1"),
        ({"names": ["cuNothing"]}, "cuda-bindings that has cuNothing"),
        ({"capability": (99, 0)}, "compute capability 99.0"),
        ({"attribute": "TCC_DRIVER"}, "tcc_driver"),
    ]:
        with pytest.raises(errors.UnavailableError, match=f"this needs .*{words}"):
            features.require("this", **needs)


def test_the_runtime_api_shares_our_device_memory_streams_and_events():
    from cuda.bindings import runtime

    cuda.set_device(0)
    assert runtime.cudaGetDevice() == (0, cuda.get_device())
    assert runtime.cudaGetDeviceCount() == (0, cuda.device_count())
    assert runtime.cudaMemGetInfo()[2] == cuda.mem_info()[1]
    _, ptr = runtime.cudaMalloc(64)
    stream = cuda.Stream()
    x = cuda.Memory.wrap(ptr, 64).array()
    x[...] = 1
    written = cuda.Event().record()
    assert runtime.cudaStreamWaitEvent(stream.raw, written.raw, 0) == (0,)
    assert runtime.cudaMemsetAsync(ptr, 3, 32, stream.raw) == (0,)
    with stream:
        assert int(x.sum()) == 128
    del x
    assert runtime.cudaFree(ptr) == (0,)


def test_an_explicit_context_has_its_own_settings_and_arrays():
    primary, context = cuda.Context.primary(), cuda.Context(scheduling="block")
    cuda.set_device(0)
    with context:
        assert cuda.Context.current() == context != primary
    assert cuda.Context.current() == primary
    assert (primary.is_primary, context.is_primary, context.scheduling) == (True, False, "block")
    context.scheduling, context.cache_preference = "yield", "shared"
    context.set_limit("printf_fifo_size", 4 << 20)
    assert (context.scheduling, context.cache_preference) == ("yield", "shared")
    assert context.limit("printf_fifo_size") == 4 << 20 != primary.limit("printf_fifo_size")

    host = np.arange(64.0 * 64).reshape(64, 64) % 7
    here = bc.asarray(host, device=primary) + 1
    there = here.T.to_device(context)
    here[...] = 0
    product = there @ there
    cuda.copy_peer(here, product)
    product[...] = 0
    context.synchronize()
    np.testing.assert_array_equal(here.get(), (host + 1).T @ (host + 1).T)
    cuda.copy_peer(here[::2, 0], there[0, :32], cuda.Stream())
    np.testing.assert_array_equal(here[::2, 0].get(), host[:32, 0] + 1)
    with pytest.raises(errors.ExchangeError, match="explicit"):
        there.__dlpack__()
    with pytest.raises(errors.DeviceError):
        there + here

    context.close()
    for call in (there.get, lambda: there + 1, lambda: bc.ones(2, device=context), context.synchronize):
        with pytest.raises(errors.ClosedError):
            call()
    assert float(here[1, 1]) == ((host + 1).T @ (host + 1).T)[1, 1]


def test_closing_a_context_ends_its_copying_threads():
    context, before = cuda.Context(), set(threading.enumerate())
    assert bc.asarray(np.ones(1 << 20), device=context).get().all()
    context.close()
    assert set(threading.enumerate()) <= before


def test_a_context_made_elsewhere_is_used_and_not_destroyed():
    made = cuda.Context()
    made.set_limit("printf_fifo_size", 4 << 20)
    wrapped = cuda.Context.wrap(made.raw)
    wrapped.synchronize()
    assert (wrapped == made, wrapped.limit("printf_fifo_size"), str(wrapped)) == (True, 4 << 20, str(made))
    wrapped.close()
    assert made.limit("printf_fifo_size") == 4 << 20
    made.close()


def test_green_contexts_keep_work_to_their_multiprocessors():
    """In a process of its own: on Hopper, each gets two more once any module with dynamic parallelism is loaded."""
    if reason := features.lacking(cuda=(12, 5)):
        pytest.skip(f"green contexts need {reason}")
    run_python(f"from {__name__} import check_green_contexts; check_green_contexts()")


def check_green_contexts():
    where = cuda.Module(WHERE).kernel("where")
    parts = cuda.GreenContext.partition([16, None, 3])
    seen = []
    for green in [*parts, cuda.GreenContext(10)]:
        used = bc.zeros(512, np.int32, device="cuda")
        where.launch(20_000, 256, used, stream=green.stream(-1))
        green.synchronize()
        seen.append(set(np.flatnonzero(used.get())))
        assert len(seen[-1]) == green.multiprocessors
    assert len(seen[0] | seen[1] | seen[2]) == sum(map(len, seen[:3])) == cuda.Device().multiprocessors
    assert len(seen[0]) >= 16
    assert cuda.GreenContext(cuda.Device().multiprocessors).multiprocessors == cuda.Device().multiprocessors
    for counts in ([100_000], [None, None], [0]):
        with pytest.raises(errors.ArgumentError):
            cuda.GreenContext.partition(counts)
    with pytest.raises(errors.ArgumentError, match="priorities"):
        green.stream(1)


def test_array_code_runs_in_a_green_context():
    if reason := features.lacking(cuda=(12, 5)):
        pytest.skip(f"green contexts need {reason}")
    host = np.random.default_rng(0).integers(0, 9, (512, 512)).astype(float)
    x = bc.asarray(host, device="cuda") + 1
    with cuda.GreenContext(8) as green:
        start = cuda.Event().record()
        results = [x @ x, x.cumsum(), bc.sort(x, axis=None), x.sum()]
        assert start.elapsed_time(cuda.Event().record()) > 0
    stream = cuda.GreenContext.wrap(green.raw, owner=green).stream()
    green.close()
    with cuda.Stream.wrap(stream.raw):
        results.append(x * 2)
    host += 1
    for got, expected in zip(
        results, [host @ host, host.cumsum(), np.sort(host, None), host.sum(), host * 2], strict=True
    ):
        np.testing.assert_array_equal(got.get(), expected)


def test_after_a_reset_old_things_raise_and_new_ones_work():
    printed = run_python(
        """
        import gc, numpy as np, pytest, baracuda as bc
        from baracuda import cuda, errors
        from tests.cuda.test_lifetimes import one_of_each

        source = 'extern "C" __global__ void one(double* x) { *x = 1; }'

        def work():
            a = bc.eye(40) * 2
            results = [(a @ a).sum(), bc.linalg.solve(a, a[0])[0], bc.fft.fft(a[0])[1].real, bc.random.random() < 1]
            cuda.Module(source).kernel("one").launch(1, 1, a, stream=cuda.Stream.default())
            return [*map(float, results), float(a[0, 0])]

        device, answers = cuda.Device(), work()
        old, host = bc.arange(4.0), cuda.pinned_empty(3)
        with pytest.raises(errors.ExchangeError, match="1 NumPy"):
            device.reset()
        assert float(old.sum()) == 6
        del host
        pending, kernel = old + 1, cuda.Module(source).kernel("one")
        pool, elsewhere = cuda.MemoryPool(), bc.ones(2, device=cuda.Context())
        arrays = [old, pending, elsewhere, pool.empty(2), cuda.GrowableArray(9).array, cuda.share(bc.ones(2))]
        graph, counter = cuda.Graph(), bc.zeros(2)
        with graph.capture():
            counter += 1
        graph.launch()
        handles = [pool, graph, *one_of_each()]
        exported = old.__dlpack__()
        with cuda.Stream():
            device.reset()
        assert work() == answers == [160, 1, 2, 1, 1]
        new, fresh = bc.ones(4), cuda.Module(source).kernel("one")
        calls = [graph.launch, lambda: new + old, lambda: kernel.launch(1, 1, new), lambda: fresh.launch(1, 1, old)]
        calls += [call for x in arrays for call in (x.get, x.sum, x.__dlpack__, lambda x=x: x.fill(0))]
        calls += [lambda handle=handle: handle.raw for handle in handles]
        for call in calls:
            with pytest.raises(errors.ClosedError, match="reset"):
                call()
        for handle in handles[::2]:
            handle.close()
        del calls, arrays, handles, exported, old, pending, kernel, pool, graph
        gc.collect()
        cuda.download(bc.ones(1 << 22))  # nobody can read its pinned array, so that does not stand in the way
        device.reset()
        print(float(bc.ones(4).sum()) == 4)
        """,
        BARACUDA_DEVICE="cuda",
    )
    assert printed.strip() == "True"
