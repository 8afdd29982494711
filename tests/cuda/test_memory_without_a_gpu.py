"""The parts of contexts and memory that are plain logic."""

import gc
import itertools
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors
from baracuda._backends.cpu.backend import CpuBackend
from baracuda._driver.owned import Owned
from baracuda._engine import devices
from baracuda._engine.engine import Engine
from baracuda._engine.retirement import retire
from baracuda.cuda._pitched import rectangles
from tests.cuda.test_peers import ADD, BROADCAST
from tests.driver.support import needs_nvrtc


def test_rectangles_cover_just_the_elements_of_both_sides():
    rng = np.random.default_rng(0)
    for _ in range(300):
        shape = tuple(rng.integers(1, 5, rng.integers(0, 5)))
        order, views = rng.permutation(len(shape)), []
        for _ in range(2):
            steps = rng.choice([1, 1, 2], len(shape))
            padded = [n * step + rng.choice([0, 0, 1]) for n, step in zip(shape, steps, strict=True)]
            offsets = np.arange(np.prod(padded, dtype=int), dtype=np.int16).reshape(padded) * np.int16(2)
            index = [slice(0, n * step, step) for n, step in zip(shape, steps, strict=True)]
            views.append(np.asarray(offsets)[*index, ...].transpose(order))
        to, source = views
        width, rows, planes, outer = rectangles(to.shape, 2, to.strides, source.strides)
        for side in (1, 2):
            assert rows[side] >= width
            assert planes[side] % rows[side] == 0
            assert planes[side] >= rows[side] * rows.length
        axes = [[(n * axis.to, n * axis.source) for n in range(axis.length)] for axis in (rows, planes, *outer)]
        copied = [np.sum(steps, axis=0) + at for steps in itertools.product(*axes) for at in range(0, width, 2)]
        assert sorted(map(tuple, copied)) == sorted(zip(to.flat, source.flat, strict=True))
    assert rectangles((4, 5, 6), 4, (120, 24, 4), (120, 24, 4)).width == 480
    for backward in ((-24, 4), (0, 4)):
        with pytest.raises(errors.ArgumentError, match="forward"):
            rectangles((5, 6), 4, (24, 4), backward)


def test_a_handle_is_destroyed_before_what_it_keeps_even_in_a_cycle():
    context, destroyed = SimpleNamespace(chores=deque(), bind=lambda: None), []
    parent = Owned(context, "parent", destroyed.append)
    cycle = [parent, Owned(context, "child", destroyed.append, parent), Owned(context, "wrapped")]
    cycle.append(cycle)
    del parent, cycle
    gc.collect(1)
    assert not destroyed
    while context.chores:
        context.chores.popleft()()
    assert destroyed == ["child", "parent"]


def test_the_arrays_of_a_retired_engine_raise_at_once(monkeypatch):
    def work():
        a = bc.eye(4) * 2
        for _ in range(3):
            a += bc.zeros(4) + bc.arange(4.0)[1:].sum() * 0
        return [float(each) for each in ((a @ a).sum(), bc.linalg.det(a), bc.fft.fft(a[0])[1].real, a[a > 0].sum())]

    monkeypatch.setattr(devices, "_default", "cpu")
    monkeypatch.setitem(devices._engines, "cpu", Engine("cpu", CpuBackend("never")))
    answers, old = work(), bc.arange(4.0)
    pending, selected = old + 1, old[old > 1]
    retire(old._layout.engine, "it was reset")
    assert work() == answers
    new = bc.ones(4)
    calls = [old.get, pending.get, selected.get, old.sum, old.__dlpack__, lambda: old + 1, lambda: old.fill(0)]
    calls += [lambda: new + old, lambda: bc.concatenate([new, old]), lambda: old @ old, lambda: bc.ones_like(old)]
    calls += [lambda: new._layout.engine.expose([old._buffer]), lambda: new.__setitem__(..., old)]
    for call in calls:
        with pytest.raises(errors.ClosedError, match="it was reset"):
            call()
    bc.synchronize()


def test_bad_arguments_are_refused_before_the_device_is_asked():
    host, on_cpu = np.zeros(4), bc.zeros(4, device="cpu")
    for call, error in [
        (lambda: cuda.Context(scheduling="nap"), errors.ArgumentError),
        (lambda: cuda.Context.wrap(0), errors.ArgumentError),
        (lambda: cuda.Context.wrap(1), errors.ArgumentError),
        (lambda: cuda.Stream.wrap(3), errors.ArgumentError),
        (lambda: cuda.Event.wrap(1), errors.ArgumentError),
        (lambda: cuda.Event.wrap(SimpleNamespace(ptr=1 << 40, __cuda_stream__=None)), errors.ArgumentTypeError),
        (lambda: cuda.device_view(on_cpu), errors.DeviceError),
        (lambda: cuda.GreenContext(0), errors.ArgumentError),
        (lambda: cuda.GreenContext.partition(8), errors.ArgumentTypeError),
        (lambda: cuda.Memory.wrap(1 << 64, 1), errors.ArgumentError),
        (lambda: cuda.MemoryPool(max_bytes=0.5), errors.ArgumentTypeError),
        (lambda: cuda.VirtualMemory(0), errors.ArgumentError),
        (lambda: cuda.PhysicalMemory.from_descriptor(1 << 40, 1), errors.ArgumentError),
        (lambda: cuda.RegisteredMemory([1.0]), errors.ArgumentTypeError),
        (lambda: cuda.RegisteredMemory(host[::2]), errors.ArgumentError),
        (lambda: cuda.device_view(host.astype(object)), errors.DTypeError),
        (lambda: cuda.device_view(host.astype(host.dtype.newbyteorder())), errors.DTypeError),
        (lambda: cuda.host_view(on_cpu), errors.DeviceError),
        (lambda: cuda.share(host), errors.ArgumentTypeError),
        (lambda: cuda.prefetch("pages"), errors.ArgumentTypeError),
        (lambda: cuda.IpcMemory.open("handle"), errors.ArgumentTypeError),
        (lambda: cuda.copy_pitched(host, host), errors.ArgumentTypeError),
        (lambda: cuda.copy_peer(on_cpu, on_cpu[1:]), errors.ShapeError),
        (lambda: cuda.Multicast(1, "cuda:0"), errors.ArgumentTypeError),
        (lambda: cuda.GraphicsResource.image(1, "canvas"), errors.ArgumentError),
    ]:
        with pytest.raises(error):
            call()


@needs_nvrtc
def test_the_kernels_that_need_several_gpus_compile():
    image = cuda.compile_source(ADD + BROADCAST, arch="sm_90")
    assert (image.kind, b".text.add" in image, b".text.store" in image) == ("cubin", True, True)


@pytest.mark.skipif(cuda.device_count() > 0, reason="there is a GPU")
def test_with_no_gpu_the_error_says_what_to_do():
    sized = [cuda.GreenContext, cuda.ManagedMemory, cuda.managed_empty, cuda.VirtualMemory, cuda.PhysicalMemory]
    sized += [cuda.GrowableArray, cuda.IpcMemory, cuda.GraphicsResource, cuda.ExternalSemaphore, cuda.pitched_empty]
    for make, arguments in [
        *(
            (make, ())
            for make in (cuda.Context, cuda.Context.current, cuda.MemoryPool, cuda.SharedEvent, cuda.mem_info)
        ),
        *((make, (8,)) for make in sized),
    ]:
        with pytest.raises(errors.UnavailableError, match=r"install|nvidia-smi"):
            make(*arguments)
