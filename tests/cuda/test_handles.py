import copy
import gc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors
from baracuda._driver.device import get_context
from tests.driver.support import run_python

MAKERS = {
    "stream": cuda.Stream,
    "event": cuda.Event,
    "memory": lambda: cuda.Memory(100),
    "pinned": lambda: cuda.PinnedMemory(100),
    "module": lambda: cuda.Module('extern "C" __global__ void nothing() {}'),
}


def test_importing_loads_no_cuda_library():
    assert run_python("import sys, baracuda.cuda; print('cuda.bindings.driver' in sys.modules)").strip() == "False"


@pytest.mark.skipif(cuda.device_count() > 0, reason="there is a GPU")
@pytest.mark.parametrize("make", [cuda.Device, *MAKERS.values()], ids=["device", *MAKERS])
def test_with_no_gpu_the_error_says_what_to_do(make):
    assert not cuda.is_available()
    with pytest.raises(errors.UnavailableError, match=r"install|nvidia-smi"):
        make()


def test_bad_arguments_are_refused():
    for call, error in [
        (lambda: cuda.Device("cpu"), errors.DeviceError),
        (lambda: cuda.Device(0.5), errors.ArgumentTypeError),
        (lambda: cuda.Memory(-1), errors.ArgumentError),
        (lambda: cuda.Module(None), errors.ArgumentTypeError),
        (lambda: cuda.Stream.wrap("stream"), errors.ArgumentTypeError),
        (lambda: cuda.Stream.wrap(-2), errors.ArgumentError),
        (lambda: cuda.pinned_empty((2, -2)), errors.ArgumentError),
        (lambda: cuda.pinned_empty(2, object), errors.DTypeError),
    ]:
        with pytest.raises(error):
            call()


@pytest.mark.gpu
def test_device():
    device = cuda.Device()
    assert device == cuda.Device(0) == cuda.Device("cuda:0") == cuda.Device(device)
    assert device.name.isprintable()
    assert device.arch == "sm_{}{}".format(*device.compute_capability)
    assert device.attribute("warp_size") == 32
    assert device.multiprocessors > 0
    with device:
        assert bc.asarray([1], device=device).device == str(device)
    with pytest.raises(errors.DeviceError, match="visible"):
        cuda.Device(cuda.device_count())
    with pytest.raises(errors.ArgumentError, match="colour"):
        device.attribute("colour")


@pytest.mark.gpu
def test_memory_info_follows_the_pool():
    device = cuda.Device()
    gc.collect()
    device.close()
    before = device.memory_info()
    assert 0 < before.free <= before.total
    with cuda.Memory(64 << 20):
        assert device.memory_info().used == before.used + (64 << 20)
    assert device.memory_info().cached == before.cached + (64 << 20)
    device.release_memory()
    assert device.memory_info().cached == before.cached


@pytest.mark.gpu
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_every_handle_has_a_raw_value_until_it_is_closed(make):
    with make() as handle:
        assert handle.raw > 2
        assert hex(handle.raw) in repr(handle)
        with pytest.raises(errors.ArgumentTypeError):
            copy.copy(handle)
    assert handle.closed is not isinstance(handle, cuda.Stream)
    handle.close()
    handle.close()
    with pytest.raises(errors.ClosedError):
        _ = handle.raw
    with pytest.raises(errors.ClosedError), handle:
        pass


@pytest.mark.gpu
def test_with_makes_a_stream_current_on_this_thread_only():
    outer, inner, default = cuda.Stream(), cuda.Stream(), cuda.Stream.default()
    x = bc.asarray(np.arange(5), device="cuda:0")
    for _ in range(2):
        with outer, ThreadPoolExecutor(1) as thread:
            x += 1
            with inner:
                assert cuda.Stream.current() is inner
                x *= 2
            assert cuda.Stream.current() is outer
            assert x._buffer.block.stream.raw == inner.raw
            assert thread.submit(cuda.Stream.current).result() is default
    default.close()
    assert cuda.Stream.current().__cuda_stream__() == (0, 1)
    assert x.get().tolist() == [6, 10, 14, 18, 22]


@pytest.mark.gpu
def test_a_stream_can_be_closed_while_it_is_current():
    with cuda.Stream() as stream:
        x = bc.asarray(np.arange(3), device="cuda:0") + 1
        stream.close()
        assert cuda.Stream.current() is cuda.Stream.default()
        y = x * 2
    assert y.get().tolist() == [2, 4, 6]


@pytest.mark.gpu
def test_closing_a_wrapper_leaves_the_stream():
    original = cuda.Stream()
    for spelling in (SimpleNamespace(__cuda_stream__=original.__cuda_stream__), original.raw):
        with cuda.Stream.wrap(spelling) as wrapper:
            assert wrapper.raw == original.raw
            x = bc.asarray(np.arange(3), device="cuda:0") + 1
        wrapper.close()
        original.synchronize()
        assert x.get().tolist() == [1, 2, 3]
    assert cuda.Stream.wrap(original) is original
    assert cuda.Stream.wrap(0) is cuda.Stream.default()


@pytest.mark.gpu
def test_only_recorded_timing_events_can_be_timed():
    for start in (cuda.Event(), cuda.Event(timing=False).record()):
        with pytest.raises(errors.ArgumentError, match="timing=True"):
            start.elapsed_time(cuda.Event().record())


@pytest.mark.gpu
def test_a_pinned_array_outlives_its_handle():
    with cuda.PinnedMemory(24) as memory:
        view = memory.view(np.float32)
    view[:] = 3
    other = cuda.pinned_empty((2, 3), np.float32)
    with cuda.Memory(24) as device_memory:
        device_memory.copy_from(view)
        device_memory.copy_to(other)
        with pytest.raises(errors.ShapeError):
            device_memory.copy_from(np.zeros(4))
        with pytest.raises(errors.ArgumentError, match="contiguous"):
            device_memory.copy_to(other.T)
    assert other.tolist() == [[3] * 3] * 2
    assert cuda.pinned_empty(0).shape == (0,)


@pytest.mark.gpu
def test_dropped_streams_and_their_memory_do_not_pile_up():
    context = get_context(0)
    streams, reserved = len(context.streams), context.pool.reserved_bytes
    for _ in range(200):
        with cuda.Stream() as stream:
            cuda.Memory(8 << 20)
            stream.record()
        del stream
        cuda.Device().synchronize()
    assert len(context.streams) <= streams
    assert context.pool.reserved_bytes <= reserved + (64 << 20)


@pytest.mark.gpu
def test_exit_with_live_handles_is_silent():
    printed = run_python("""
        from baracuda import cuda
        kernel = cuda.Module('extern "C" __global__ void nothing() {}').kernel("nothing")
        live = [cuda.Stream().__enter__(), cuda.Event().record(), cuda.Memory(8), cuda.pinned_empty(8)]
        live.append(live)
        kernel.launch(1, 1)
        print("done")
    """)
    assert printed.strip() == "done"
