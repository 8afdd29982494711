"""What every handle promises: it leaks nothing, closes in any order, and is silent at exit."""

import gc
import os
import random
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors
from baracuda._driver.device import get_context
from baracuda._driver.owned import Owned
from tests.driver.support import run_python

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

SOURCE = 'extern "C" __global__ void nothing(void* x) {}'
CYCLES = 10_000
FEW = 40  # for those that take a system call or several

# How to make each handle, given those that it may depend on, and how many times to.
HANDLES = {
    "stream": (lambda on: cuda.Stream(), CYCLES),
    "wrapped stream": (lambda on: cuda.Stream.wrap(SimpleNamespace(ptr=on.stream.raw, owner=on.stream)), CYCLES),
    "event": (lambda on: cuda.Event().record(), CYCLES),
    "wrapped event": (lambda on: cuda.Event.wrap(on.event.raw, owner=on.event), CYCLES),
    "memory": (lambda on: cuda.Memory(1000), CYCLES),
    "wrapped memory": (lambda on: cuda.Memory.wrap(on.memory.raw, 8, owner=on.memory), CYCLES),
    "pool's memory": (lambda on: on.pool.allocate(1000), CYCLES),
    "pinned memory": (lambda on: cuda.PinnedMemory(1000), CYCLES),
    "primary context": (lambda on: cuda.Context.primary(), CYCLES),
    "texture": (lambda on: cuda.Texture(on.texels), CYCLES),
    "surface": (lambda on: cuda.Surface(on.texels), CYCLES),
    "graph": (lambda on: cuda.Graph(), CYCLES),
    "pool": (lambda on: cuda.MemoryPool(), FEW),
    "green stream": (lambda on: on.green.stream(), FEW),
    "green context": (lambda on: cuda.GreenContext(8), 4),
    "module": (lambda on: cuda.Module(on.image), FEW),
    "CUDA array": (lambda on: cuda.CudaArray((4, 4)), FEW),
    "registered memory": (lambda on: cuda.RegisteredMemory(np.empty(1 << 14)), FEW),
    "managed memory": (lambda on: cuda.ManagedMemory(1000), FEW),
    "physical memory": (lambda on: cuda.PhysicalMemory(1, shareable=True), FEW),
    "virtual memory": (lambda on: cuda.VirtualMemory(1 << 30, 1), FEW),
    "growable array": (lambda on: cuda.GrowableArray(4), FEW),
    "IPC memory": (lambda on: cuda.IpcMemory(1), FEW),
    "shared event": (lambda on: cuda.SharedEvent(), FEW),
}


# The driver's functions that make and destroy the handles which are too small for a leak to show in the census.
CALLS = {
    "stream": ("cuStreamCreateWithPriority", "cuStreamDestroy"),
    "event": ("cuEventCreate", "cuEventDestroy"),
    "pool's memory": ("cuMemAllocFromPoolAsync", "cuMemFreeAsync"),
    "pinned memory": ("cuMemHostAlloc", "cuMemFreeHost"),
    "texture": ("cuTexObjectCreate", "cuTexObjectDestroy"),
    "surface": ("cuSurfObjectCreate", "cuSurfObjectDestroy"),
    "graph": ("cuGraphCreate", "cuGraphDestroy"),
}


class Ledger:
    """Passes calls on to the driver, and notes which handles it has given out and not had back.

    The values alone would not tell, since CUDA does not promise to use one again.
    """

    def __init__(self, monkeypatch, create, destroy):
        driver = get_context(0).cuda
        self.made, self.outstanding, self.refusals = 0, set(), set()
        self._create, self._destroy = getattr(driver, create), getattr(driver, destroy)
        monkeypatch.setattr(driver, create, self.create)
        monkeypatch.setattr(driver, destroy, self.destroy)

    def create(self, *arguments):
        status, handle = self._create(*arguments)
        if not status:
            self.made += 1
            self.outstanding.add(int(handle))
        return status, handle

    def destroy(self, handle, *arguments):
        (status,) = self._destroy(handle, *arguments)
        if status:
            self.refusals.add(status)
        else:
            self.outstanding.discard(int(handle))
        return (status,)


def foundations():
    return SimpleNamespace(
        stream=cuda.Stream(),
        event=cuda.Event(),
        memory=cuda.Memory(8),
        pool=cuda.MemoryPool(),
        green=cuda.GreenContext(8),
        texels=cuda.CudaArray((4, 4), surface=True),
        image=cuda.compile_source(SOURCE, arch=cuda.Device().arch),
    )


def one_of_each():
    on = foundations()
    made = [make(on) for make, _ in HANDLES.values()]
    return [*made, on.stream, on.event, on.memory, on.pool, on.green, on.texels]


@pytest.fixture(scope="module")
def on():
    return foundations()


def settle():
    for _ in range(2):  # a handle may first have to wait for its stream
        cuda.Device().synchronize()


def census():
    """Count what this process holds. The device's free memory would count other processes' too."""
    settle()
    context = get_context(0)
    held = len(Owned._endings), len(context.streams), len(context._held), context.pool.used_bytes()
    with open("/proc/self/statm") as file:
        resident = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return np.array([*held, len(os.listdir("/proc/self/fd")), sys.getallocatedblocks(), resident])


@pytest.mark.parametrize("kind", HANDLES)
def test_making_and_dropping_leaks_nothing(kind, on, monkeypatch):
    make, cycles = HANDLES[kind]
    for _ in range(cycles // 20 + 1):
        make(on)
    before, retired = census(), any(get_context(0).retired_streams.values())
    ledger = Ledger(monkeypatch, *CALLS[kind]) if kind in CALLS else None
    for cycle in range(cycles):
        make(on)
        if cycle % 100 == 0:
            settle()
    grown = census() - before
    if kind == "green context":  # driver 580 keeps 1.6 MB of each, with bare calls of the bindings too
        grown[-1] = 0
    assert (grown <= [0, 0, 0, 0, 0, 1000, 4 << 20]).all(), grown
    if ledger is not None:
        assert (len(ledger.outstanding), ledger.refusals) == (0, set())
        assert ledger.made >= cycles or (kind == "stream" and retired)  # a stream that a library has used serves again


def test_handles_close_in_any_order_with_work_queued():
    kernel = cuda.Module(SOURCE).kernel("nothing")
    for seed in range(4):
        handles = one_of_each()
        arrays = [each.array()[:8] for each in handles if isinstance(each, cuda.Memory | cuda.PinnedMemory)]
        for stream, array in zip([each for each in handles if isinstance(each, cuda.Stream)] * 9, arrays, strict=False):
            with stream:
                array[...] = seed
                kernel.launch(1, 1, array)
        del stream
        random.Random(seed).shuffle(handles)
        while handles:
            handle = handles.pop()
            if len(handles) % 3:
                handle.close()
                assert handle.closed
        del handle
        gc.collect(1)
        assert {value for array in arrays for value in array.get().tolist()} == {seed}


def test_exit_and_fork_with_live_handles_are_silent():
    printed = run_python("""
        import gc, os, sys
        from tests.cuda.test_lifetimes import bc, cuda, one_of_each

        live = [one_of_each(), bc.ones(2, device=cuda.Context()) + 1, cuda.share(bc.ones(2, device="cuda"))]
        live += [live, cuda.host_view(cuda.managed_empty(2)), cuda.GreenContext(8).__enter__()]
        if not os.fork():
            for handle in live[0][::2]:
                handle.close()
            del live, handle
            gc.collect()
            os._exit(0)
        print(os.wait()[1], float(live[1].sum()), float(live[2].sum()))
    """)
    assert printed.split() == ["0", "4.0", "2.0"]


def test_a_graph_goes_on_writing_to_each_kind_of_memory():
    grown, pinned = cuda.GrowableArray(4), cuda.PinnedMemory(32)
    arrays = [grown.array, cuda.MemoryPool().empty(4), pinned.array(4, float), cuda.share(bc.ones(4, device="cuda"))]
    arrays += [cuda.pitched_empty((1, 4))[0], bc.ones(4, device="cuda")]
    for x in arrays:
        x[...] = 1
    graph, host = cuda.Graph(), np.zeros(4)
    with cuda.RegisteredMemory(host), graph.capture():
        for x in arrays:
            x *= 3
        cuda.download(x, out=host)
    grown.resize(1 << 20)
    pinned.close()
    with pytest.raises(errors.ExchangeError, match="graph"):
        cuda.share(arrays[-1])
    graph.launch()
    graph.launch()
    graph.synchronize()
    assert [x.get().tolist() for x in arrays] == [host.tolist()] * 6 == [[9] * 4] * 6
